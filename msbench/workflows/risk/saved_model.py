"""A monitor between two runs: its file, and whether new rows carry on from it."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, PositiveInt

from msbench._text import count, day, some
from msbench.data.book import Book
from msbench.data.frequency import longest_step, row_name
from msbench.errors import Caution, InputError, argument
from msbench.risk.methods import restore
from msbench.risk.monitor import AVERAGE, MODEL, Monitor
from msbench.risk.tails import Errors
from msbench.workflows import _archive
from msbench.workflows._output import PathName

_LONGEST_HOLIDAY = 2  # weekdays
_DIVIDEND = 0.05  # of the price; few are larger


class _Header(_archive.Header):
    assets: list[str]
    weights: list[FiniteFloat] | None
    horizons: list[PositiveInt]
    average_variance: FiniteFloat
    periods_per_year: PositiveInt
    fitted_to: date
    last_dates: dict[str, date]
    closes: dict[str, FiniteFloat]
    units: str | None
    calendar: str | None


@dataclass(frozen=True)
class RiskModel:
    """A monitor, and how its book ended: each asset's last price, but no row of returns."""

    monitor: Monitor
    periods_per_year: int
    fitted_to: pd.Timestamp
    last_dates: pd.Series
    closes: pd.Series
    units: str | None
    calendar: str | None
    moved: pd.DataFrame

    def save(self, path: PathName) -> None:
        monitor = self.monitor
        header = _Header(
            **_archive.stamp("risk"),
            assets=list(monitor.assets),
            weights=None if monitor.weights is None else monitor.weights.tolist(),
            horizons=monitor.horizons,
            average_variance=monitor.average_variance,
            periods_per_year=self.periods_per_year,
            fitted_to=self.fitted_to.date(),
            last_dates=self.last_dates.dropna().dt.date.to_dict(),
            closes=self.closes.dropna().to_dict(),
            units=self.units,
            calendar=self.calendar,
        )
        groups: dict[str, Any] = {
            "forecaster": monitor.forecaster.to_arrays(),
            "record": {name: values.to_numpy() for name, values in monitor.record.items()},
            "moved": {
                "dates": self.moved.index.to_numpy("datetime64[us]"),
                "marks": self.moved.fillna(-1).to_numpy("int8"),
            },
            "extra_loss": {str(horizon): loss for horizon, loss in monitor.extra_loss.items()},
        }
        for side, by_horizon in monitor.errors.items():
            groups |= {f"{side}.{each.horizon}": vars(each) for each in by_horizon.values()}
        dates = monitor.record.index.to_numpy("datetime64[us]")
        _archive.save(path, header, groups, dates=dates, moves=monitor.moves, waits=monitor.waits)

    @classmethod
    def load(cls, path: PathName) -> Self:
        with _archive.opened(path, "risk") as (text, arrays):
            header = _Header.model_validate_json(text)
            assets = pd.Index(header.assets, name="asset")
            forecaster = restore(_archive.group(arrays, "forecaster"))
            if not (len(assets),) == arrays["moves"].shape == arrays["waits"].shape:
                raise ValueError("the counts do not match the assets")
            monitor = Monitor(
                forecaster,
                assets,
                None if header.weights is None else pd.Series(header.weights, assets),
                arrays["moves"],
                arrays["waits"],
                {
                    side: {
                        h: _errors(_archive.group(arrays, f"{side}.{h}")) for h in header.horizons
                    }
                    for side in (MODEL, AVERAGE)
                },
                {horizon: arrays[f"extra_loss.{horizon}"] for horizon in header.horizons},
                header.average_variance,
                pd.DataFrame(_archive.group(arrays, "record"), pd.DatetimeIndex(arrays["dates"])),
            )
            moved = pd.DataFrame(
                arrays["moved.marks"], pd.DatetimeIndex(arrays["moved.dates"]), assets, float
            )
        return cls(
            monitor,
            header.periods_per_year,
            pd.Timestamp(header.fitted_to),
            pd.to_datetime(pd.Series(header.last_dates, assets)),
            pd.Series(header.closes, assets, float),
            header.units,
            header.calendar,
            moved.where(moved >= 0),
        )

    def check(self, book: Book, told: bool) -> list[str]:
        """Refuse a book that does not carry on from the model's, and note lesser differences.

        `told` is whether the user said if the files hold prices or returns.
        """
        dates, assets = book.returns.index, self.monitor.assets
        ours, theirs = row_name(book.periods_per_year), row_name(self.periods_per_year)
        if dates[-1] < self.fitted_to:
            raise InputError(
                f"the model has seen rows up to {day(self.fitted_to)}, but these end on "
                f"{day(dates[-1])}. Leave out {argument('model')} for the risk on an earlier date."
            )
        if len(later := dates[dates > self.fitted_to]) and (
            (later[0] - self.fitted_to).days > longest_step(365 / self.periods_per_year)
        ):
            raise InputError(
                f"the model ends on {day(self.fitted_to)}, and the next row is {day(later[0])}. "
                "Give the rows between them too."
            )
        # A few dates around a holiday say little about the frequency.
        if ours != theirs and len(dates) > 3:
            raise InputError(f"the model has a row a {theirs}, but these are a row a {ours}.")
        if assets.intersection(book.returns.columns).empty:
            raise InputError(f"the prices have none of the model's assets: {some(assets)}.")
        if self.closes.isna().all() and book.closes.notna().any() and not told:
            raise InputError(
                "the model was fitted on returns, but these look like prices; say which they are "
                f"with {argument('kind')}."
            )

        notes: list[str] = []
        if len(unused := book.returns.columns.difference(assets, sort=False)):
            # Equal weights would have taken them in.
            kind = Caution if self.monitor.weights is None else str
            notes.append(kind(f"Not in the model, so left out: {some(unused)}."))
        if len(later) and theirs == "day":
            skipped = len(pd.bdate_range(self.fitted_to, later[0], inclusive="neither"))
            if skipped:
                notes.append(
                    (Caution if skipped > _LONGEST_HOLIDAY else str)(
                        f"No row for {count(skipped, 'weekday')} after {day(self.fitted_to)}, "
                        "where the model ends. Unless the market was closed, give those rows too."
                    )
                )
        return notes

    def waiting(self, weekend: bool) -> str:
        """Say that the new rows hold no trading day."""
        note = (
            "No new row is a trading day, as too few assets have a price that moved, so the "
            f"figures are still those after {day(self.fitted_to)}."
        )
        if self.units:
            return Caution(f"{note} Give these returns again with the next trading day's.")
        return note if weekend else Caution(note)

    def new_rows(self, book: Book) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
        """Return the log returns after the model's last date, their spans, and any notes.

        An asset's first return also takes in a move that came too late for the run before.
        """
        assets = self.monitor.assets
        known = book.returns.reindex(columns=assets)
        old, returns = known.loc[: self.fitted_to], known[known.index > self.fitted_to]
        unseen = old.where(np.greater.outer(old.index.to_numpy(), self.last_dates.to_numpy()))
        whole_move = np.log(book.closes.reindex(assets) / self.closes)
        missed = (whole_move - returns.sum()).fillna(unseen.sum())
        anew = self.closes.notna() & old.isna().all()
        late = (self.last_dates < self.fitted_to) & (anew | unseen.notna().any())
        # Only a later dividend restates a price, so with no later row any change is a correction.
        restated = missed.where(~late & (missed.abs() > (_DIVIDEND if len(returns) else 1e-6)), 0.0)
        missed = missed.where(late & (missed.abs() > 1e-9), 0.0)

        first = returns.notna() & returns.notna().cumsum().eq(1)
        # Such a return covers the rows for which the model had been waiting.
        waited = np.add.outer(np.arange(1, len(returns) + 1), self.monitor.waits)
        spans = book.spans.reindex(returns.index, columns=assets, fill_value=0)
        spans = spans.mask(first & (anew | late), waited)
        notes: list[str] = []
        if missed.any():
            notes.append(
                Caution(
                    f"Moves up to {day(self.fitted_to)} that came too late for the model count "
                    f"with the asset's next return: {_moves(missed)}. A run on the whole history "
                    "puts them on their dates."
                )
            )
        if restated.any():
            notes.append(
                Caution(
                    f"The prices of {day(self.fitted_to)} are not those that the model learnt: "
                    f"{_moves(restated)}. Unless a split or dividend explains that, run on the "
                    "whole history, as a model cannot unlearn a row."
                )
            )
        return returns + first * missed, spans, notes


def _moves(logs: pd.Series) -> str:
    return some(f"{name} ({np.expm1(move):+.1%})" for name, move in logs.items() if move)


def _errors(arrays: _archive.Arrays) -> Errors:
    windows = (arrays[name] for name in ("closed", "open_sums", "open_variances"))
    return Errors(int(arrays["horizon"]), int(arrays["n_rows"]), *windows)
