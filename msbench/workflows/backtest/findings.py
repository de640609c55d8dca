"""A backtest's scores, and the verdict that the terminal and the page both lead with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from msbench._numerics.resampling import mean_difference
from msbench._text import count
from msbench.data.frequency import row_name
from msbench.errors import argument
from msbench.portfolio.rules import rows_per_year
from msbench.portfolio.statistics import (
    performance,
    qlike,
    sharpe_difference,
    sharpe_ratios,
)
from msbench.portfolio.strategies import BASELINES
from msbench.portfolio.walk_forward import Backtest

# With fewer rows, a block bootstrap has too few blocks to draw from.
_FEWEST_ROWS = 30
_NOTICEABLE_PROFIT = 0.001


@dataclass(frozen=True)
class BacktestFindings:
    source: str
    method: str
    result: Backtest
    periods_per_year: int
    notes: list[str]
    seed: int = 0
    hindsight: pd.DataFrame | None = None

    @property
    def judged(self) -> bool:
        """Whether enough rows were traded for intervals."""
        return len(self.result.net) >= _FEWEST_ROWS

    @property
    def found_states(self) -> bool:
        return bool((self.result.refits["states"] > 1).any())

    @cached_property
    def pace(self) -> float:
        """Rows in a year. Markets once opened on Saturdays, so long histories are counted."""
        dates = self.result.net.index
        return rows_per_year(dates) if self.judged else self.periods_per_year

    @cached_property
    def summary(self) -> pd.DataFrame:
        result = self.result
        table = performance(result.net, result.turnover, result.cash, self.pace)
        repaired = performance(result.net_corrected, result.turnover, result.cash, self.pace)
        return table.join(repaired[["yearly_return", "sharpe"]].add_suffix("_corrected"))

    @cached_property
    def bad_prices_matter(self) -> bool:
        ratio = (1 + self.result.net).prod() / (1 + self.result.net_corrected).prod()
        return bool((ratio - 1).abs().max() > _NOTICEABLE_PROFIT)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each strategy's Sharpe ratio less each baseline's, at given and at corrected prices."""
        rows = []
        for prices, net in (("given", self.result.net), ("corrected", self.result.net_corrected)):
            excess = net.sub(self.result.cash, axis=0)
            for strategy, own in BASELINES.items():
                for baseline in dict.fromkeys((own, "equal_weight", "volatility_target")):
                    ours, theirs = excess[[strategy, baseline]].to_numpy().T
                    difference = sharpe_difference(ours, theirs, self.pace, self._rng())
                    rows.append((prices, strategy, baseline, *difference))
        columns = ["prices", "strategy", "baseline", "sharpe_difference", "low", "high"]
        table = pd.DataFrame(rows, columns=columns)
        return table if self.judged else table.assign(low=np.nan, high=np.nan)

    @property
    def against_baselines(self) -> pd.DataFrame:
        table = self.comparisons
        return table[table["baseline"] == table["strategy"].map(BASELINES)]

    @cached_property
    def forecast_scores(self) -> pd.DataFrame:
        """Each variance forecast's mean QLIKE loss less the weighted average's; lower is better."""
        days = self.result.forecasts.dropna()
        if len(days) < _FEWEST_ROWS:
            return pd.DataFrame(columns=["estimate", "low", "high"])
        loss = {
            name: qlike(days[name].to_numpy(), days["market"].to_numpy())
            for name in ("states", "constant", "ewma")
        }
        names = ["states", "constant"]
        return pd.DataFrame(
            [mean_difference(loss[n], loss["ewma"], self._rng()) for n in names], names
        )

    @cached_property
    def hindsight_scores(self) -> pd.DataFrame:
        """Sharpe ratios in the 70/30 experiment."""
        if self.hindsight is None:
            return pd.DataFrame()
        cash = self.result.rules.cash_returns(self.hindsight.index)
        ratios = sharpe_ratios(self.hindsight.sub(cash, axis=0), self.pace)
        rows = {
            name: ratios[[f"{name}_looks_ahead", f"{name}_causal", baseline]].tolist()
            for name, baseline in BASELINES.items()
        }
        table = pd.DataFrame.from_dict(
            rows, "index", columns=["looks_ahead", "causal", "no_states"]
        )
        return table.rename_axis("strategy")

    def verdict(self) -> list[str]:
        said = self._profit_verdict()
        if self.found_states and len(self.forecast_scores):
            _, low, high = self.forecast_scores.loc["states"]
            how = "better than" if high < 0 else "worse than" if low > 0 else "about as well as"
            said.append(
                f"States forecast the next {row_name(self.periods_per_year)}'s volatility {how} "
                "an exponentially weighted average."
            )
        if self.bad_prices_matter:
            said.append("Suspected bad prices move the profit, so it is shown both ways.")
        if not 0.8 < self.pace / self.periods_per_year < 1.25:
            said.append(
                f"The file changes frequency, so yearly figures use its mean of {self.pace:.0f} "
                f"rows a year; {argument('start')} picks a stretch of one frequency."
            )
        return said

    def _profit_verdict(self) -> list[str]:
        if not self.found_states:
            return ["States did not help: no refit found more than one state."]
        if not self.judged:
            traded = count(len(self.result.net), row_name(self.periods_per_year))
            return [f"Too short to judge whether states help: only {traded} traded."]
        paired = self.against_baselines.groupby("strategy", sort=False)
        better, worse = paired["low"].min() > 0, paired["high"].max() < 0
        better &= self.summary.loc[better.index, "max_drawdown"] > -1
        said = [
            "States did not help: no strategy that used them had a higher Sharpe ratio than "
            "the same strategy without them, beyond chance."
        ]
        if better.any():
            lows = self.comparisons.groupby("strategy", sort=False)["low"].min()
            best = lows.index[lows > 0]
            said = [
                f"States helped {better.sum()} of {len(BASELINES)} strategies, by a higher Sharpe "
                f"ratio than without them: {', '.join(better.index[better])}.",
                f"Clearly ahead of equal weight and volatility targeting too: {', '.join(best)}."
                if len(best)
                else "None was clearly ahead of both equal weight and volatility targeting.",
                f"With {len(BASELINES)} tries, luck alone gives a win in up to one backtest "
                "in ten.",
            ]
        if worse.any():
            said.append(f"States did harm to: {', '.join(worse.index[worse])}.")
        return said

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def __str__(self) -> str:
        table = self.summary
        if not self.bad_prices_matter:
            table = table.drop(columns=["yearly_return_corrected", "sharpe_corrected"])
        short = {
            "yearly_return": "return",
            "max_drawdown": "drawdown",
            "yearly_turnover": "turnover",
        }
        table = table.rename(columns=short | {"yearly_return_corrected": "return_corrected"})
        percent = ("return", "volatility", "drawdown", "return_corrected")
        dates = self.result.net.index
        blocks = [
            "\n".join(self.verdict()),
            f"Net of costs and per year, {dates[0].date()} to {dates[-1].date()}:\n"
            + _text(table, dict.fromkeys(percent, "{:.1%}".format)),
        ]
        if self.hindsight is not None:
            blocks.append(
                "Sharpe ratios in the published 70/30 experiment. The first column looks ahead, "
                "and could not have been earned:\n" + _text(self.hindsight_scores, {})
            )
        return "\n\n".join(blocks)


def _text(table: pd.DataFrame, formatters: dict[str, object]) -> str:
    return table.to_string(formatters=formatters, float_format="{:.2f}".format, index_names=False)
