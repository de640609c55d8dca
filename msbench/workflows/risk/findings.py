"""Today's figures, each asset's part in them, and the record of past forecasts."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench._numerics.resampling import mean_difference
from msbench._tables import text_table
from msbench._text import count, day, some
from msbench.data.book import with_dates
from msbench.data.frequency import row_name
from msbench.errors import InputError
from msbench.notes import Note, warn
from msbench.risk.breaches import christoffersen_p, kupiec_p
from msbench.risk.monitor import AVERAGE, MODEL, Monitor
from msbench.risk.tails import VAR_TAIL
from msbench.workflows._archive import MODEL_FILE
from msbench.workflows._findings import Files, Findings
from msbench.workflows.risk.saved_model import RiskModel

TABLES = ("risk.csv", "history.csv", "covariance.csv", "contributions.csv")
FIGURE_FORMATS = {
    "Yearly volatility": ".1%",
    "99% value at risk": ".2%",
    "97.5% expected shortfall": ".2%",
}
_FEW_MOVES = 21
# A shorter record expects under one breach, and fewer windows are too few for a block bootstrap.
_FEWEST_ROWS, _FEWEST_WINDOWS = 100, 30
_SIGNIFICANT = 0.05


def warn_of_assets(monitor: Monitor, last_dates: pd.Series, overdue: Collection[str]) -> None:
    """Name the assets whose risk is not measured as well as the others'."""
    held = monitor.held != 0
    moves, waits = (pd.Series(each, monitor.assets) for each in (monitor.moves, monitor.waits))
    if not moves[held].any():
        raise InputError("no asset that is held has prices that move, so there is no risk to find.")
    unpriced = last_dates[held & (moves > 0) & (waits > 0) & monitor.assets.isin(overdue)]
    if dates := with_dates(unpriced.sort_values(ascending=False)):
        warn("held-unpriced", f"Held with no latest price, so at their last known risk: {dates}.")
    if names := some(moves.index[held & (moves == 0)]):
        warn("held-riskless", f"Held, and counted as riskless, as they have never moved: {names}.")
    if names := some(moves.index[held & moves.between(1, _FEW_MOVES - 1)]):
        warn("held-new", f"Held with under {_FEW_MOVES} returns, so at a guessed risk: {names}.")
    if dates := with_dates(last_dates[~held & (monitor.weights is None)]):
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
    earned : Series, by date
        The book's return on this run's rows.
    notes, doubts : list of Note
        Everything that was done or noticed, and the part of it that qualifies the answer.
    """

    command = "risk"
    saved: RiskModel
    horizons: list[int]
    earned: pd.Series
    doubts: list[Note]
    earlier_history: Path | None

    @property
    def monitor(self) -> Monitor:
        return self.saved.monitor

    @property
    def row(self) -> str:
        return row_name(self.saved.periods_per_year)

    @cached_property
    def figures(self) -> pd.DataFrame:
        """By horizon: yearly `volatility`, and `var_99` and `es_975` as fractions of capital."""
        return pd.DataFrame([self._at(each) for each in self.horizons]).set_index("horizon")

    def _at(self, horizon: int) -> dict[str, float]:
        held, errors = self.monitor.held, self.monitor.errors[MODEL][horizon]
        deviation = np.sqrt(max(held @ self.monitor.covariance(horizon) @ held, 0.0))
        return {
            "horizon": horizon,
            "volatility": deviation * np.sqrt(self.saved.periods_per_year / horizon),
            "var_99": deviation * errors.value_at_risk(),
            "es_975": deviation * errors.expected_shortfall(),
        }

    @cached_property
    def next_row(self) -> dict[str, float]:
        return self._at(1)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        return self.monitor.covariance(1)

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """Euler's split of the next row's yearly volatility, largest part first."""
        held, today = self.monitor.held, self.next_row
        parts = held * (self.covariance @ held)
        share = parts / (parts.sum() or np.nan)
        table = pd.DataFrame(
            {
                "weight": held,
                "volatility": np.sqrt(np.diag(self.covariance) * self.saved.periods_per_year),
                "contribution": share * today["volatility"],
                "share": share,
                "var_99": share * today["var_99"],
            }
        )
        return table[held != 0].sort_values("contribution", ascending=False, kind="stable")

    @property
    def history(self) -> pd.DataFrame:
        """This run's rows. They are rounded, as later listings change the sums' last bits."""
        record = self.monitor.record.reindex(self.earned.index, columns=["volatility", "model_var"])
        table = record.rename(columns={"model_var": "var_99"}).assign(**{"return": self.earned})
        return table.round(10).rename_axis("date")

    @property
    def judged(self) -> bool:
        return len(self.monitor.record) >= _FEWEST_ROWS

    @property
    def percentile(self) -> float:
        """The share of past rows whose forecast volatility was below today's."""
        past = self.monitor.record["volatility"] if self.judged else pd.Series()
        return (past < self.next_row["volatility"]).mean()

    @cached_property
    def breaches(self) -> pd.DataFrame:
        """How the next row's value at risk held, for the model and for the average."""
        rows = {}
        for side in (MODEL, AVERAGE) if self.judged else ():
            breached = self.monitor.record[f"{side}_breach"].to_numpy()
            rows[side] = {
                "rows": len(breached),
                "breaches": int(breached.sum()),
                "rate": breached.mean(),
                "kupiec_p": kupiec_p(breached, VAR_TAIL),
                "christoffersen_p": christoffersen_p(breached),
            }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("forecast")

    @cached_property
    def extra_loss(self) -> pd.DataFrame:
        """By horizon, the model's mean QLIKE loss less the average's; below zero is better."""
        rows = {
            horizon: mean_difference(loss, np.zeros_like(loss))
            for horizon, loss in self.monitor.extra_loss.items()
            if len(loss) >= _FEWEST_WINDOWS and self.judged
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["estimate", "low", "high"])
        return table.rename_axis("horizon")

    @property
    def shown_figures(self) -> pd.DataFrame:
        return self.with_named_horizons(self.figures.set_axis(list(FIGURE_FORMATS), axis=1))

    def with_named_horizons(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(index=lambda rows: count(rows, self.row)).rename_axis("Horizon")

    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""
        today = self.next_row
        equal = self.monitor.weights is None and len(self.contributions) > 1
        whose = "the equal-weight" if equal else "the book's"
        first = (
            f"After {day(self.saved.fitted_to)}, {whose} volatility is {today['volatility']:.1%}"
        )
        rank = f", higher than on {self.percentile:.0%} of past {self.row}s" if self.judged else ""
        losses = [
            f"{loss:.2%} over the next {self.row if horizon == 1 else count(horizon, self.row)}"
            for horizon, loss in self.figures["var_99"].items()
        ]
        said = [f"{first} a year{rank}.", f"The 99% value at risk is {some(losses)}."]
        if len(self.contributions) > 1:
            largest = self.contributions.iloc[0]
            said[-1] += (
                f" {largest.name} is the largest source of risk, with {largest['share']:.1%} of it "
                f"from a weight of {largest['weight']:.1%}."
            )
        return [*said, *self.doubts, self._on_record()]

    def _on_record(self) -> str:
        if not self.judged:
            return "The history is too short to test past forecasts, so the tails are assumed."
        ours = self.breaches.loc[MODEL]
        how = "clearly more than" if ours["rate"] > VAR_TAIL else "clearly less than"
        how = how if ours["kupiec_p"] < _SIGNIFICANT else "in line with"
        return (
            f"In the past, the next {self.row}'s value at risk was breached on {ours['rate']:.2%} "
            f"of {count(int(ours['rows']), self.row)}, {how} the 1% intended."
            + " Breaches came in clusters."
            * bool(ours["christoffersen_p"] < _SIGNIFICANT)
        )

    def json_keys(self) -> dict[str, Any]:
        return {
            "date": self.saved.fitted_to,
            "method": self.monitor.forecaster.name,
            "risk": self.figures,
            "percentile": self.percentile,
            "contributions": self.contributions,
            "breaches": self.breaches,
            "extra_loss": self.extra_loss,
            "last_dates": self.saved.last_dates,
        }

    def files(self) -> Files:
        earlier = self.earlier_history
        history = partial(_extend, earlier, self.history) if earlier else self.history
        tables = (self.figures, history, self.covariance, self.contributions)
        model = {MODEL_FILE: self.saved.save} if self.monitor.forecaster.saveable else {}
        return dict(zip(TABLES, tables, strict=True)) | model

    def details(self) -> list[str]:
        return [text_table(self.shown_figures, FIGURE_FORMATS)]


def _extend(earlier: Path, history: pd.DataFrame, path: Path) -> None:
    """Keep the rows in the model's own folder, whose returns are stored nowhere else."""
    path.write_bytes(earlier.read_bytes())
    history.to_csv(path, mode="a", header=False, lineterminator="\n")
