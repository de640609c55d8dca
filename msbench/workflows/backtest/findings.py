"""A backtest's scores: each method's strategies against the same ones without states."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from msbench._numerics.resampling import mean_difference, percentile_ends, simultaneous_ends
from msbench._tables import text_table
from msbench.data.book import Book
from msbench.portfolio.rules import rows_per_year
from msbench.portfolio.statistics import performance, resampled_performance, sharpe_ratios
from msbench.portfolio.strategies import BASELINES, BOOK
from msbench.portfolio.walk_forward import Backtest
from msbench.risk.scores import qlike
from msbench.workflows._findings import Files, Findings
from msbench.workflows.backtest.verdict import verdict

FILES = (
    *("daily.csv", "daily_corrected.csv", "signals.csv", "positions.csv", "refits.csv"),
    *("summary.csv", "comparisons.csv", "effects.csv", "hindsight.csv"),
)
# With fewer rows, a block bootstrap has too few blocks to draw from.
_FEWEST_ROWS = 30
_NOTICEABLE_PROFIT = 0.001


class Trial(NamedTuple):
    """One strategy on one method's states. `name` and `baseline` are columns of daily.csv."""

    name: str
    strategy: str
    method: str
    baseline: str


@dataclass(frozen=True)
class BacktestFindings(Findings):
    """What `backtest` found. With several methods, `long_only` is named like `long_only[icc]`.

    Attributes
    ----------
    summary, comparisons, effects, positions, refits : DataFrame
        The CSV files of those names.
    net : dict of DataFrame, dates by strategies
        Net returns, at the prices as "given" and as "corrected".
    results : mapping of Backtest
        Each method's walk forward.
    hindsight : mapping of DataFrame
        Each method's net returns in the 70/30 experiment, if that was asked for.
    """

    command = "backtest"
    book: Book
    cash: pd.Series
    methods: list[str]
    results: Mapping[str, Backtest]
    hindsight: Mapping[str, pd.DataFrame]
    seed: int

    @property
    def result(self) -> Backtest:
        """The first method's, whose dates, rules and baselines all share."""
        return next(iter(self.results.values()))

    def label(self, name: str, method: str) -> str:
        return f"{name}[{method}]" if len(self.results) > 1 else name

    def joined(
        self,
        frames: Mapping[str, pd.DataFrame],
        own: Callable[[str], bool] = BASELINES.__contains__,
    ) -> pd.DataFrame:
        """Put the methods' `own` columns side by side, and then the rest once."""
        first = next(iter(frames.values()))
        columns = {
            self.label(name, method): frame[name]
            for method, frame in frames.items()
            for name in filter(own, frame)
        }
        return pd.DataFrame(columns | {name: first[name] for name in first if not own(name)})

    def _all(self, field: str) -> pd.DataFrame:
        return self.joined({method: getattr(each, field) for method, each in self.results.items()})

    @cached_property
    def net(self) -> dict[str, pd.DataFrame]:
        """Net returns by strategy, at the prices as `given` and as `corrected`."""
        return {"given": self._all("net"), "corrected": self._all("net_corrected")}

    @cached_property
    def grown(self) -> pd.Series:
        """What each strategy turned 1 into, at the prices as given."""
        return (1 + self.net["given"]).prod()

    @property
    def ruined(self) -> list[str]:
        """The strategies that lost everything."""
        return self.grown.index[self.grown <= 0].tolist()

    @cached_property
    def turnover(self) -> pd.DataFrame:
        return self._all("turnover")

    @property
    def positions(self) -> pd.DataFrame:
        """Wanted weights by date and strategy, at each refit and wherever they change."""
        parts = []
        for method, result in self.results.items():
            own = result.positions.index.isin(list(BASELINES), level="strategy")
            names = {name: self.label(name, method) for name in BASELINES}
            rows = result.positions if result is self.result else result.positions[own]
            parts.append(rows.rename(index=names, level="strategy"))
        return pd.concat(parts).sort_index()

    @property
    def refits(self) -> pd.DataFrame:
        if len(self.results) == 1:
            return self.result.refits
        parts = [each.refits.assign(method=method) for method, each in self.results.items()]
        return pd.concat(parts).sort_index(kind="stable")

    @property
    def market(self) -> str:
        return BOOK if BOOK in self.result.net else "equal_weight"

    @cached_property
    def trials(self) -> list[Trial]:
        baselines = BASELINES | {"market_or_cash": self.market}
        return [
            Trial(self.label(strategy, method), strategy, method, baseline)
            for method in self.results
            for strategy, baseline in baselines.items()
        ]

    @cached_property
    def shown(self) -> list[Trial]:
        """The trials, less the optimisers that can only hold equal weights, as with one asset."""
        net = self.net["given"]
        return [
            trial
            for trial in self.trials
            if trial.strategy == "market_or_cash"
            or not np.allclose(net[[trial.name, trial.baseline]].T, net["equal_weight"], atol=1e-9)
        ]

    @property
    def has_intervals(self) -> bool:
        """Whether enough rows were traded for intervals."""
        return len(self.result.net) >= _FEWEST_ROWS

    @property
    def with_states(self) -> list[str]:
        """The methods that ever found more than one state."""
        return [name for name, each in self.results.items() if each.refits["states"].max() > 1]

    @cached_property
    def periods_per_year(self) -> float:
        """Rows in a year, counted from the dates, since old markets also opened on Saturdays."""
        return (
            rows_per_year(self.result.net.index)
            if self.has_intervals
            else self.book.periods_per_year
        )

    @cached_property
    def _performance(self) -> dict[str, pd.DataFrame]:
        return {
            prices: performance(net, self.turnover, self.result.cash, self.periods_per_year)
            for prices, net in self.net.items()
        }

    @cached_property
    def _resampled(self) -> dict[str, dict[str, pd.DataFrame]]:
        return {
            prices: resampled_performance(net, self.result.cash, self.periods_per_year, self._rng())
            for prices, net in self.net.items()
        }

    @cached_property
    def summary(self) -> pd.DataFrame:
        given, repaired = self._performance.values()
        return given.join(repaired[["yearly_return", "sharpe"]].add_suffix("_corrected"))

    @property
    def shown_summary(self) -> pd.DataFrame:
        """Each shown strategy's methods, then its baseline; corrected figures if they matter."""
        rows = []
        for strategy in BASELINES:
            trials = [trial for trial in self.shown if trial.strategy == strategy]
            rows += [trial.name for trial in trials] + [trial.baseline for trial in trials[:1]]
        table = self.summary.loc[[*rows, "volatility_target"]]
        return table if self.bad_prices_matter else table.filter(regex="(?<!_corrected)$")

    @cached_property
    def bad_prices_matter(self) -> bool:
        ratio = self.grown / (1 + self.net["corrected"]).prod()
        return bool((ratio - 1).abs().max() > _NOTICEABLE_PROFIT)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each strategy's Sharpe ratio less each baseline's, with an interval of its own."""
        pairs = [
            (trial.name, baseline)
            for trial in self.trials
            for baseline in dict.fromkeys((trial.baseline, self.market, "volatility_target"))
        ]
        parts = [self._differences(pairs, prices, "sharpe", percentile_ends) for prices in self.net]
        table = pd.concat(parts, ignore_index=True).drop(columns="measure")
        return table.rename(columns={"difference": "sharpe_difference"})

    @cached_property
    def effects(self) -> pd.DataFrame:
        """What states change in each measure, with intervals that hold for all trials at once."""
        pairs = [(trial.name, trial.baseline) for trial in self.shown]
        parts = [
            self._differences(pairs, prices, measure, simultaneous_ends)
            for prices in list(self.net)[: 1 + self.bad_prices_matter]
            for measure in self._resampled[prices]
        ]
        return pd.concat(parts, ignore_index=True)

    def _differences(
        self, pairs: list[tuple[str, str]], prices: str, measure: str, ends: Callable[..., Any]
    ) -> pd.DataFrame:
        ours, theirs = map(list, zip(*pairs, strict=True))
        actual, resampled = self._performance[prices][measure], self._resampled[prices][measure]
        low, high = ends(resampled[ours].to_numpy() - resampled[theirs].to_numpy())
        table = pd.DataFrame({"prices": prices, "strategy": ours, "baseline": theirs})
        return table.assign(
            measure=measure,
            difference=actual[ours].to_numpy() - actual[theirs].to_numpy(),
            low=low if self.has_intervals else np.nan,
            high=high if self.has_intervals else np.nan,
        )

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """The market's variance as forecast by `states`, `ewma` and `constant`, and its return."""
        frames = {method: each.forecasts for method, each in self.results.items()}
        return self.joined(frames, {"state", "probability", "states"}.__contains__)

    @cached_property
    def forecast_scores(self) -> pd.DataFrame:
        """Each variance forecast's mean QLIKE loss less the weighted average's; lower is better."""
        days = self.forecasts.dropna()
        if len(days) < _FEWEST_ROWS:
            return pd.DataFrame(columns=["estimate", "low", "high"])
        names = [self.label("states", method) for method in self.results]
        loss = {n: qlike(days[n].to_numpy(), days["market"].to_numpy()) for n in (*names, "ewma")}
        return pd.DataFrame([mean_difference(loss[n], loss["ewma"]) for n in names], names)

    @cached_property
    def hindsight_scores(self) -> pd.DataFrame:
        """Sharpe ratios in the 70/30 experiment."""
        rows = {}
        for trial in self.shown if self.hindsight else ():
            net = self.hindsight[trial.method]
            ratios = sharpe_ratios(net.sub(self.cash.loc[net.index], axis=0), self.periods_per_year)
            columns = [f"{trial.strategy}_looks_ahead", f"{trial.strategy}_causal", trial.baseline]
            rows[trial.name] = ratios[columns].tolist()
        columns = ["looks_ahead", "causal", "no_states"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("strategy")

    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""
        return verdict(self)

    verdict = headline

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def json_keys(self) -> dict[str, Any]:
        dates = self.result.net.index
        return {
            "date": dates[-1],
            "last_dates": self.book.last_dates,
            "traded_from": dates[0],
            "probabilities": {method: each.outlook for method, each in self.results.items()},
            "summary": self.shown_summary,
            "effects": self.effects,
        }

    def files(self) -> Files:
        signals = [
            self.label(name, each) for each in self.results for name in ("state", "probability")
        ]
        tables = [*self.net.values(), self.forecasts[signals], self.positions, self.refits]
        tables += [self.summary, self.comparisons, self.effects]
        if self.hindsight:
            own = ("_looks_ahead", "_causal")
            tables.append(self.joined(self.hindsight, lambda name: name.endswith(own)))
        return {
            name: table.round(dict.fromkeys(table.select_dtypes("float"), 12))
            for name, table in zip(FILES, tables, strict=False)
        }

    def details(self) -> list[str]:
        table = self.shown_summary.rename(columns=lambda name: name.removeprefix("yearly_"))
        percent = ("return", "volatility", "max_drawdown", "return_corrected")
        dates = self.result.net.index
        blocks = [
            f"Net of costs and per year, {dates[0].date()} to {dates[-1].date()}:\n"
            + text_table(table, dict.fromkeys(percent, ".1%"), floats=".2f"),
        ]
        if self.hindsight:
            blocks.append(
                "Sharpe ratios in the published 70/30 experiment. The first column looks ahead, "
                "and could not have been earned:\n"
                + text_table(self.hindsight_scores, floats=".2f")
            )
        return blocks
