"""Today's figures, each asset's part in them, and the record of past forecasts."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from msbench._tables import text_table
from msbench._text import count, day, some
from msbench.data.book import with_dates
from msbench.data.frequency import row_name
from msbench.errors import InputError
from msbench.notes import Note, warn
from msbench.risk.monitor import WARM_UP, Mandate, Monitor
from msbench.risk.tails import as_loss
from msbench.risk.what_if import carried, worst_periods
from msbench.workflows._archive import MODEL_FILE
from msbench.workflows._findings import Files, Findings
from msbench.workflows.risk.record import BOOKS_FILE, HISTORY_FILE, MODEL, RECENT, Record
from msbench.workflows.risk.running import Run
from msbench.workflows.risk.saved_model import RiskModel

TABLES = (
    *("risk.csv", HISTORY_FILE, "covariance.csv", "contributions.csv"),
    *("breaches.csv", "worst.csv", "shock.csv", BOOKS_FILE),
)
MONEY = ",.0f"
# The rows in a day, a week and a month, by what a row is.
_PERIODS = {"day": (1, 5, 21), "week": (1, 4)}
_FEW_MOVES = 21
# With fewer past errors, the assumed tails have over half of the weight.
_FEW_ERRORS = 100
_SIGNIFICANT = 0.05


def warn_of_assets(monitor: Monitor, last_dates: pd.Series, overdue: Collection[str]) -> None:
    """Name the assets whose risk is not measured as well as the others'."""
    held = monitor.held != 0
    moves, waits = (pd.Series(each, monitor.assets) for each in (monitor.moves, monitor.waits))
    if monitor.mandate.benchmark is not None and not held.any():
        raise InputError("the book is its benchmark, so there is no active risk to find.")
    if not moves[held].any():
        raise InputError("no asset that is held has prices that move, so there is no risk to find.")
    unpriced = last_dates[held & (moves > 0) & (waits > 0) & monitor.assets.isin(overdue)]
    if dates := with_dates(unpriced.sort_values(ascending=False)):
        warn("held-unpriced", f"Held with no latest price, so at their last known risk: {dates}.")
    if names := some(moves.index[held & (moves == 0)]):
        warn("held-riskless", f"Held, and counted as riskless, as they have never moved: {names}.")
    if names := some(moves.index[held & moves.between(1, _FEW_MOVES - 1)]):
        warn("held-new", f"Held with under {_FEW_MOVES} returns, so at a guessed risk: {names}.")
    if dates := with_dates(last_dates[(monitor.book == 0) & (monitor.weights is None)]):
        warn("not-held", f"Left out of the equal weights, as prices ended or never move: {dates}.")


@dataclass(frozen=True)
class RiskFindings(Findings):
    """What `risk` found. Losses are positive fractions of capital, and volatilities are yearly.

    Attributes
    ----------
    figures : DataFrame, by horizon
        `volatility`, `var_99` and `es_975`, as in risk.csv.
    contributions : DataFrame, by asset
        Euler's split of the next row's volatility, largest part first.
    covariance : DataFrame, assets by assets
        The covariance of the next row's simple returns.
    history : DataFrame, by date
        The forecasts for this run's rows, and the book's return.
    breaches : DataFrame
        How the value at risk held, for the model and for an exponential average.
    extra_loss : DataFrame, by horizon
        The model's mean QLIKE loss less that average's. Below zero is better.
    record : DataFrame, by horizon
        The `rows`, `breaches` and `rate` of the value at risk, and the count in the `last_250`.
    breach_dates : DataFrame, by horizon and date
        The value at risk and the `loss` in each window that breached it.
    worst : DataFrame, by horizon
        Today's book in the worst periods of the file, as in worst.csv.
    shocked : DataFrame, by asset
        Each asset's `move` in the shock and the `loss` from it, as in shock.csv.
    beta : float
        Of the book on its benchmark, or NaN.
    earned : Series, by date
        The book's return on this run's rows.
    notes, doubts : list of Note
        Everything that was done or noticed, and the part of it that qualifies the answer.
    """

    command = "risk"
    saved: RiskModel
    run: Run
    horizons: list[int]
    shock: pd.Series
    doubts: list[Note]

    @property
    def monitor(self) -> Monitor:
        return self.saved.monitor

    @property
    def mandate(self) -> Mandate:
        return self.monitor.mandate

    @property
    def row(self) -> str:
        return row_name(self.saved.periods_per_year)

    @property
    def levels(self) -> list[str]:
        """The confidence of the value at risk and of the expected shortfall, as text."""
        return [f"{100 * (1 - tail):g}%" for tail in self.mandate.tails.values()]

    def _with_money(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        if np.isnan(capital := self.saved.capital):
            return table
        return table.assign(**{f"{name}_money": table[name] * capital for name in columns})

    def _said(self, loss: float) -> str:
        money = loss * self.saved.capital
        return f"{loss:.2%}" if np.isnan(money) else f"{loss:.2%} ({money:{MONEY}})"

    @cached_property
    def figures(self) -> pd.DataFrame:
        """By horizon: yearly `volatility`, and `var_99` and `es_975` as fractions of capital."""
        table = pd.DataFrame(map(self._at, self.horizons), pd.Index(self.horizons, name="horizon"))
        return self._with_money(table, *self.mandate.tails)

    def _at(self, horizon: int) -> dict[str, float]:
        held, errors = self.monitor.held.to_numpy(), self.monitor.errors[horizon]
        deviation = np.sqrt(max(held @ self.monitor.covariance(horizon) @ held, 0.0))
        (var, var_tail), (es, es_tail) = self.mandate.tails.items()
        tails = {var: errors.value_at_risk(var_tail), es: errors.expected_shortfall(es_tail)}
        losses = {name: float(as_loss(deviation * x, horizon, held)) for name, x in tails.items()}
        return {"volatility": deviation * np.sqrt(self.saved.periods_per_year / horizon), **losses}

    @cached_property
    def next_row(self) -> dict[str, float]:
        return self._at(1)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        return self.monitor.covariance(1)

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """Euler's split of the next row's yearly volatility, largest part first."""
        held, today, var = self.monitor.held, self.next_row, self.mandate.var
        parts = held * (self.covariance @ held)
        share = parts / (parts.sum() or np.nan)
        table = pd.DataFrame(
            {
                "weight": held,
                "volatility": np.sqrt(np.diag(self.covariance) * self.saved.periods_per_year),
                "contribution": share * today["volatility"],
                "share": share,
                var: share * today[var],
            }
        )
        table = self._with_money(table[held != 0], "weight", var)
        return table.sort_values("contribution", ascending=False, kind="stable")

    @property
    def beta(self) -> float:
        if (benchmark := self.mandate.benchmark) is None:
            return np.nan
        with_it = self.covariance @ benchmark
        return self.monitor.book @ with_it / (benchmark @ with_it or np.nan)

    @cached_property
    def worst(self) -> pd.DataFrame:
        """Empty if the file is only a few new rows, whose worst would say little."""
        returns = self.run.returns
        lengths = _PERIODS.get(self.row, (1,)) if len(returns) >= WARM_UP else ()
        return self._with_money(worst_periods(returns, self.monitor.held, lengths), "loss")

    @cached_property
    def shocked(self) -> pd.DataFrame:
        """Empty if no shock was given."""
        held = self.monitor.held
        moves = carried(self.shock, self.covariance) if len(self.shock) else held[:0]
        table = pd.DataFrame({"weight": held, "move": moves, "loss": 0 - held * moves}).dropna()
        table = table.sort_values("loss", ascending=False, kind="stable").rename_axis("asset")
        return self._with_money(table, "loss")

    @property
    def history(self) -> pd.DataFrame:
        return self.run.rows

    @property
    def earned(self) -> pd.Series:
        return self.history["return"]

    @cached_property
    def past(self) -> Record:
        return Record(self.run.record, self.mandate)

    @property
    def percentile(self) -> float:
        """The share of past rows whose forecast volatility was below today's."""
        past = self.past.rows["volatility"] if self.past.judged else pd.Series()
        return (past < self.next_row["volatility"]).mean()

    @cached_property
    def breaches(self) -> pd.DataFrame:
        return self.past.tests()

    @cached_property
    def extra_loss(self) -> pd.DataFrame:
        return self.past.extra_loss()

    @cached_property
    def record(self) -> pd.DataFrame:
        return self.past.counts(self.horizons)

    @cached_property
    def breach_dates(self) -> pd.DataFrame:
        return self.past.breach_dates(self.horizons)

    def shown(self) -> dict[str, tuple[str, str]]:
        """Return the title and the format of each column of `figures`."""
        (var, es), (var_level, es_level) = self.mandate.tails, self.levels
        active = self.mandate.benchmark is not None
        return {
            "volatility": ("Tracking error", ".2%") if active else ("Yearly volatility", ".1%"),
            var: (f"{var_level} value at risk", ".2%"),
            f"{var}_money": ("In money", MONEY),
            es: (f"{es_level} expected shortfall", ".2%"),
            f"{es}_money": ("Shortfall in money", MONEY),
        }

    def with_named_horizons(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(index=lambda rows: count(rows, self.row)).rename_axis("Horizon")

    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""
        volatility, active = self.next_row["volatility"], self.mandate.benchmark is not None
        equal = self.monitor.weights is None and len(self.contributions) > 1
        whose = "the equal-weight" if equal else "the book's"
        what = ("tracking error is {:.2%}" if active else "volatility is {:.1%}").format(volatility)
        rank = f", higher than on {self.percentile:.0%} of past {self.row}s" * self.past.judged
        losses = [
            f"{self._said(loss)} over the next {self.row if rows == 1 else count(rows, self.row)}"
            for rows, loss in self.figures[self.mandate.var].items()
        ]
        said = [
            f"After {day(self.saved.fitted_to)}, {whose} {what} a year{rank}."
            + f" Its beta on the benchmark is {self.beta:.2f}." * active,
            f"The {self.levels[0]} {'active ' * active}value at risk is {some(losses)}.",
        ]
        if len(self.contributions) > 1:
            largest = self.contributions.iloc[0]
            said[-1] += (
                f" {largest.name} is the largest source of risk, with {largest['share']:.1%} of it "
                f"from {'an active' if active else 'a'} weight of {largest['weight']:.1%}."
            )
        if len(self.shock):
            moves = some(f"{name} moves {move:+.1%}" for name, move in self.shock.items())
            loss = self.shocked["loss"].sum()
            said.append(
                f"If {moves} and the rest follow, the {'active ' * active}book "
                f"{'loses' if loss > 0 else 'gains'} {self._said(abs(loss))}."
            )
        if len(self.monitor.errors[1].closed) < _FEW_ERRORS:
            said.append("This book has few past errors, so its tails are mostly assumed.")
        return [*said, *self.doubts, self._on_record()]

    def _on_record(self) -> str:
        if not self.past.judged:
            return "The record is too short to test past forecasts."
        ours, tail = self.breaches.loc[MODEL], self.mandate.tails[self.mandate.var]
        how = "clearly more than" if ours["rate"] > tail else "clearly less than"
        how = how if ours["kupiec_p"] < _SIGNIFICANT else "in line with"
        recent = int(self.past.scored[self.mandate.breach][-RECENT:].sum())
        return (
            f"In the past, the next {self.row}'s value at risk was breached on {ours['rate']:.2%} "
            f"of {count(int(ours['rows']), self.row)}, {how} the {100 * tail:g}% intended"
            + f", and on {recent} of the last {RECENT}" * bool(ours["rows"] > RECENT)
            + "."
            + " Breaches came in clusters." * bool(ours["christoffersen_p"] < _SIGNIFICANT)
        )

    def json_keys(self) -> dict[str, Any]:
        active = self.mandate.benchmark is not None
        return {
            "date": self.saved.fitted_to,
            "method": self.monitor.forecaster.name,
            "capital": self.saved.capital,
            "risk": self.figures,
            "percentile": self.percentile,
            "tracking_error": self.next_row["volatility"] if active else None,
            "beta": self.beta,
            "contributions": self.contributions,
            "worst": self.worst,
            "shock": self.shocked,
            "shock_loss": self.shocked["loss"].sum(min_count=1),
            "breaches": self.breaches,
            "record": self.record,
            "breach_dates": self.breach_dates,
            "extra_loss": self.extra_loss,
            "last_dates": self.saved.last_dates,
        }

    def files(self) -> Files:
        always = self.figures, self.past.rows, self.covariance, self.contributions
        asked = (table if len(table) else None for table in (self.worst, self.shocked))
        tables = zip(TABLES, (*always, self.breach_dates, *asked, self.run.books), strict=True)
        model = {MODEL_FILE: self.saved.save} if self.monitor.forecaster.saveable else {}
        return {name: table for name, table in tables if table is not None} | model

    def details(self) -> list[str]:
        shown = self.shown()
        titles = {name: title for name, (title, _) in shown.items()}
        table = self.with_named_horizons(self.figures.filter(shown).rename(columns=titles))
        losses = [
            f"{self._said(worst['loss'])} over {count(rows, self.row)} to {day(worst['end'])}"
            for rows, worst in self.worst.groupby("horizon").head(1).iterrows()
        ]
        worst = f"At its worst in this file, today's book would have lost {some(losses)}."
        return [text_table(table, dict(shown.values())), worst * bool(losses)]
