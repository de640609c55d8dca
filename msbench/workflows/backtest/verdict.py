"""The sentences that the terminal, the page and the JSON object all lead with."""

from typing import TYPE_CHECKING

import numpy as np

from msbench._text import count, some
from msbench.data.frequency import row_name
from msbench.errors import argument

if TYPE_CHECKING:
    from msbench.workflows.backtest.findings import BacktestFindings, Trial

# A drawdown is negative, so a rise in it is a gain.
GAIN = {"sharpe": 1, "volatility": -1, "max_drawdown": 1}
# A cut of this share of the worst drawdown is mentioned even if it is not significant, since a
# history holds too few crashes to show that.
_LARGE_CUT = 0.25
_MOST_DESCRIBED = 3


def verdict(found: "BacktestFindings") -> list[str]:
    row = row_name(found.book.periods_per_year)
    if not found.with_states:
        sentences = ["States did not help: no refit found more than one state."]
    elif not found.has_intervals:
        traded = count(len(found.result.net), row)
        sentences = [f"Too short to judge whether states help: only {traded} traded."]
    else:
        sentences = _on_strategies(found)
    for method in found.with_states if len(found.forecast_scores) else ():
        _, low, high = found.forecast_scores.loc[found.label("states", method)]
        how = "better" if high < 0 else "worse" if low > 0 else "neither clearly better nor worse"
        sentences.append(
            f"The states of {method} forecast the next {row}'s volatility {how} than an "
            "exponentially weighted average."
        )
    if found.bad_prices_matter:
        sentences.append("Suspected bad prices move the profit, so it is shown both ways.")
    if not 0.8 < found.periods_per_year / found.book.periods_per_year < 1.25:
        sentences.append(
            "The file changes frequency, so yearly figures use its mean of "
            f"{found.periods_per_year:.0f} rows a year; {argument('start')} picks a stretch of one "
            "frequency."
        )
    return sentences


def _on_strategies(found: "BacktestFindings") -> list[str]:
    drawdown = found.summary["max_drawdown"]
    solvent = [trial for trial in found.shown if drawdown[trial.name] > -1]
    richer = [trial for trial in solvent if _significant_gain(found, trial, "sharpe") > 0]
    calmer = [trial for trial in solvent if _significant_gain(found, trial, "volatility") > 0]
    safer = [trial for trial in solvent if _significant_gain(found, trial, "max_drawdown") > 0]
    spared = [t for t in solvent if drawdown[t.name] > (1 - _LARGE_CUT) * drawdown[t.baseline]]
    if richer:
        sentences = _on_winners(found, richer)
    elif safer or calmer:
        cut = " and ".join(["the worst drawdown"] * bool(safer) + ["volatility"] * bool(calmer))
        helped = len({*safer, *calmer})
        where = f" in {helped} of {len(found.shown)} strategies" if len(found.shown) > 1 else ""
        sentences = [
            f"Acting on states cut {cut}{where}, but raised no Sharpe ratio beyond chance."
        ]
    elif spared:
        sentences = ["Acting on states cut the worst drawdown, but by no more than chance could."]
    else:
        sentences = [
            "States did not help: no strategy that used them had a higher Sharpe ratio, a lower "
            "volatility or a smaller drawdown than the same strategy without them, beyond chance."
        ]
    notable = list(dict.fromkeys(richer + safer + spared + calmer))[:_MOST_DESCRIBED]
    sentences += [_figures(found, trial) for trial in notable]
    if notable:
        rival = found.summary.loc["volatility_target"]
        sentences.append(
            f"Volatility targeting, which needs no states, had a Sharpe ratio of "
            f"{rival['sharpe']:.2f}, a volatility of {rival['volatility']:.1%} and a worst "
            f"drawdown of {-rival['max_drawdown']:.0%}."
        )
    if poorer := [
        trial.name for trial in found.shown if _significant_gain(found, trial, "sharpe") < 0
    ]:
        sentences.append(f"States lowered the Sharpe ratio of {some(poorer)}.")
    if len(found.shown) > 1:
        methods = f" with {len(found.results)} methods" if len(found.results) > 1 else ""
        sentences.append(
            f"The 95% intervals allow for {len(found.shown)} strategies tried{methods}."
        )
    return sentences


def _significant_gain(found: "BacktestFindings", trial: "Trial", measure: str) -> int:
    """Return 1 for a gain beyond chance at both given and corrected prices, and -1 for a loss."""
    effects = found.effects
    rows = effects[(effects["strategy"] == trial.name) & (effects["measure"] == measure)]
    # Rounded, so that floating-point error between two equal strategies is no gain or loss.
    gains = GAIN[measure] * rows[["low", "high"]].to_numpy().round(9)
    return int((gains > 0).all()) - int((gains < 0).all())


def _on_winners(found: "BacktestFindings", winners: list["Trial"]) -> list[str]:
    names = [trial.name for trial in winners]
    lows = found.comparisons.groupby("strategy")["low"].min()
    best = [name for name in names if lows[name] > 0]
    rivals = f"{'equal weight' if found.market == 'equal_weight' else 'the book'} and volatility"
    tried = f" {len(names)} of {len(found.shown)} strategies," if len(found.shown) > 1 else ","
    return [
        f"States helped{tried} by a higher Sharpe ratio than without them: {', '.join(names)}.",
        f"Clearly ahead of {rivals} targeting too: {', '.join(best)}."
        if best
        else f"None was clearly ahead of both {rivals} targeting.",
    ]


def _figures(found: "BacktestFindings", trial: "Trial") -> str:
    ours, theirs = found.summary.loc[trial.name], found.summary.loc[trial.baseline]
    effects = found.effects[found.effects["prices"] == "given"]
    ends = effects[effects["strategy"] == trial.name].set_index("measure")[["low", "high"]]
    sharpe, volatility = ends.loc["sharpe"], 100 * ends.loc["volatility"]
    drawdown = -100 * ends.loc["max_drawdown"]
    text = (
        f"Against {trial.baseline}, {trial.name} took the worst drawdown from "
        f"{-theirs['max_drawdown']:.0%} to {-ours['max_drawdown']:.0%} "
        f"({drawdown['high']:+.0f} to {drawdown['low']:+.0f} points), volatility from "
        f"{theirs['volatility']:.1%} to {ours['volatility']:.1%} "
        f"({volatility['low']:+.1f} to {volatility['high']:+.1f}) and the Sharpe ratio from "
        f"{theirs['sharpe']:.2f} to {ours['sharpe']:.2f} "
        f"({sharpe['low']:+.2f} to {sharpe['high']:+.2f})."
    )
    if trial.strategy != "market_or_cash":
        return text
    result = found.results[trial.method]
    invested = result.positions.xs(trial.strategy, level="strategy").any(axis=1)
    share = invested.reindex(result.net.index, method="ffill").mean()
    return (
        f"{text} It was in cash {1 - share:.0%} of the time, which on days picked at random "
        f"would give a volatility of {np.sqrt(share) * theirs['volatility']:.1%}."
    )
