"""A monitor between two runs: its file, and whether new rows carry on from it."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import pandas as pd
from pydantic import FiniteFloat, PositiveInt

from msbench._text import count, day, some
from msbench.data.book import Book
from msbench.data.frequency import longest_step, row_name
from msbench.errors import Caution, InputError, argument
from msbench.risk.methods import restore
from msbench.risk.tails import Errors
from msbench.workflows import _archive
from msbench.workflows._output import PathName
from msbench.workflows.risk.monitor import AVERAGE, MODEL, Monitor

_LONGEST_HOLIDAY = 2  # weekdays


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
class SavedModel:
    """A monitor, and how its book ended: each asset's last price, but no row of returns."""

    monitor: Monitor
    periods_per_year: int
    fitted_to: pd.Timestamp
    last_dates: pd.Series
    closes: pd.Series
    units: str | None
    calendar: str | None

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
        return cls(
            monitor,
            header.periods_per_year,
            pd.Timestamp(header.fitted_to),
            pd.to_datetime(pd.Series(header.last_dates, assets)),
            pd.Series(header.closes, assets, float),
            header.units,
            header.calendar,
        )

    def check(self, book: Book) -> list[str]:
        """Refuse a book that does not carry on from the model's, and note lesser differences."""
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

        notes: list[str] = []
        if len(unused := book.returns.columns.difference(assets, sort=False)):
            notes.append(f"Not in the model, so left out: {some(unused)}.")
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


def _errors(arrays: _archive.Arrays) -> Errors:
    windows = (arrays[name] for name in ("closed", "open_sums", "open_variances"))
    return Errors(int(arrays["horizon"]), int(arrays["n_rows"]), *windows)
