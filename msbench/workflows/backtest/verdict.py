"""The sentences that the terminal, the page and the JSON object all lead with."""

from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from msbench._text import count, how_well, some
from msbench.data.frequency import row_name
from msbench.errors import argument

if TYPE_CHECKING:
    from msbench.workflows.backtest.findings import BacktestFindings, Trial

# A drawdown is negative, so a rise in it is a gain.
GAIN = {"sharpe": 1, "volatility": -1, "max_drawdown": 1}
STRATEGIES = {
    "minimum_variance": "holds each state's portfolio of least variance",
    "mean_variance": "holds each state's portfolio of least variance at a target return",
    "long_only": "holds each state's portfolio of least variance at a target return, never short",
    "market_or_cash": "holds the market in calm states and cash in the others",
}
_RISKS = {"max_drawdown": "the worst drawdown", "volatility": "volatility"}
_MOST_DESCRIBED = 3


def verdict(found: "BacktestFindings") -> list[str]:
    row = row_name(found.book.periods_per_year)
    if not found.with_states:
        sentences = ["No: states could not help, as no refit found more than one state."]
    elif not found.has_intervals:
        traded = count(len(found.result.net), row)
        sentences = [f"Too short to judge whether states help: only {traded} traded."]
    else:
        sentences = _on_strategies(found)
    if found.ruined:
        sentences.insert(1, f"{some(found.ruined, len(found.ruined))} lost everything.")
    for method in found.with_states if len(found.forecast_scores) else ():
        _, low, high = found.forecast_scores.loc[found.label("states", method)]
        sentences.append(
            f"The states of {method} forecast the next {row}'s volatility {how_well(low, high)} "
            "than a moving average of past volatility."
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
    solvent = [trial for trial in found.shown if trial.name not in found.ruined]
    richer = [trial for trial in solvent if _significant_gain(found, trial, "sharpe") > 0]
    poorer = [trial for trial in found.shown if _significant_gain(found, trial, "sharpe") < 0]
    safer = {
        risk: trials
        for measure, risk in _RISKS.items()
        if (trials := [each for each in solvent if _significant_gain(found, each, measure) > 0])
    }
    sentences = [_answer(found, richer, poorer)]
    if richer:
        sentences.append(_against_simpler_rules(found, richer))
    if safer:
        cuts = (f"{risk} in {_names(trials)}" for risk, trials in safer.items())
        sentences.append(f"They cut {', and '.join(cuts)}, beyond chance.")
    notable = dict.fromkeys([*richer, *chain(*safer.values()), *poorer, *found.shown[::-1]])
    sentences += [_figures(found, trial) for trial in list(notable)[:_MOST_DESCRIBED]]
    rival = found.summary.loc["volatility_target"]
    sentences.append(
        "Volatility targeting, which needs no states and holds less when the market is rough, had "
        f"a Sharpe ratio of {rival['sharpe']:.2f}, a volatility of {rival['volatility']:.1%} and a "
        f"worst drawdown of {-rival['max_drawdown']:.0%}."
    )
    if len(found.shown) > 1:
        methods = f" with {len(found.results)} methods" if len(found.results) > 1 else ""
        sentences.append(f"The tests allow for {len(found.shown)} strategies tried{methods}.")
    return sentences


def _answer(found: "BacktestFindings", richer: list["Trial"], poorer: list["Trial"]) -> str:
    """Answer by the Sharpe ratio, since anyone can cut risk by holding more cash."""
    raised, lowered = (f"the Sharpe ratio of {_names(trials)}" for trials in (richer, poorer))
    if richer and poorer:
        return f"Mixed: beyond chance, states raised {raised} and lowered {lowered}."
    if richer:
        return f"Yes: states raised {raised}, beyond chance."
    sharpe, tried = found.summary["sharpe"].round(2), len(found.shown)
    if all(sharpe[trial.name] < sharpe[trial.baseline] for trial in found.shown):
        which = {1: "the Sharpe ratio", 2: "both Sharpe ratios"}.get(tried)
        where = f" in {_names(poorer)}" * (len(poorer) < tried)
        how = f"beyond chance{where}" if poorer else "though by no more than chance could"
        return f"No: states lowered {which or f'all {tried} Sharpe ratios'}, {how}."
    if poorer:
        return f"No: beyond chance, states lowered {lowered} and raised none."
    return "No: states changed no Sharpe ratio beyond chance."


def _names(trials: list["Trial"]) -> str:
    return some((trial.name for trial in trials), len(trials))


def _significant_gain(found: "BacktestFindings", trial: "Trial", measure: str) -> int:
    """Return 1 for a gain beyond chance at both given and corrected prices, and -1 for a loss."""
    effects = found.effects
    rows = effects[(effects["strategy"] == trial.name) & (effects["measure"] == measure)]
    # Rounded, so that floating-point error between two equal strategies is no gain or loss.
    gains = GAIN[measure] * rows[["low", "high"]].to_numpy().round(9)
    return int((gains > 0).all()) - int((gains < 0).all())


def _against_simpler_rules(found: "BacktestFindings", winners: list["Trial"]) -> str:
    lows = found.comparisons.groupby("strategy")["low"].min()
    rivals = f"{'equal weight' if found.market == 'equal_weight' else 'the book'} and volatility"
    if best := [trial for trial in winners if lows[trial.name] > 0]:
        return f"Clearly ahead of {rivals} targeting too: {_names(best)}."
    return f"None was clearly ahead of both {rivals} targeting."


def _figures(found: "BacktestFindings", trial: "Trial") -> str:
    ours, theirs = found.summary.loc[trial.name], found.summary.loc[trial.baseline]
    text = (
        f"{trial.name} {STRATEGIES[trial.strategy]}. It turned 1 into "
        f"{found.grown[trial.name]:,.2f}, against {found.grown[trial.baseline]:,.2f} without "
        f"states. Its Sharpe ratio was {ours['sharpe']:.2f} against {theirs['sharpe']:.2f}, its "
        f"volatility {ours['volatility']:.1%} against {theirs['volatility']:.1%}, and its worst "
        f"drawdown {-ours['max_drawdown']:.0%} against {-theirs['max_drawdown']:.0%}."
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
