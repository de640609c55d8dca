"""A monitor between two runs: its file, and how it takes in new rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, PositiveInt

from msbench._text import day, some
from msbench.data.book import Book
from msbench.notes import warn
from msbench.risk.methods import restore
from msbench.risk.monitor import AVERAGE, MODEL, Monitor
from msbench.risk.tails import Errors
from msbench.workflows import _archive
from msbench.workflows._checkpoint import BookHeader, Checkpoint

# Few dividends are a larger share of the price, so a larger restatement is taken for a correction.
_DIVIDEND = 0.05


class _RiskHeader(BookHeader):
    weights: list[FiniteFloat] | None
    horizons: list[PositiveInt]
    average_variance: FiniteFloat
    last_dates: dict[str, date]


@dataclass(frozen=True)
class RiskModel(Checkpoint):
    """A monitor after its last row. `last_dates`, `moved` and `overdue` are as in `Book`."""

    learns = True
    monitor: Monitor
    last_dates: pd.Series
    moved: pd.DataFrame
    overdue: Collection[str] = ()

    def save(self, path: Path) -> None:
        monitor = self.monitor
        header = _RiskHeader(
            **self.book_header(),
            assets=list(monitor.assets),
            weights=None if monitor.weights is None else monitor.weights.tolist(),
            horizons=monitor.horizons,
            average_variance=monitor.average_variance,
            last_dates=self.last_dates.dropna().dt.date.to_dict(),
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
        counts = {"moves": monitor.moves, "waits": monitor.waits}
        _archive.save(path, "risk", header, groups, dates=dates, **counts)

    @classmethod
    def load(cls, path: Path) -> Self:
        with _archive.opened(path, "risk") as (fields, arrays):
            header = _RiskHeader.model_validate(fields)
            assets, horizons = pd.Index(header.assets, name="asset"), header.horizons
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
                    side: {h: _errors(arrays, side, h) for h in horizons}
                    for side in (MODEL, AVERAGE)
                },
                {horizon: arrays[f"extra_loss.{horizon}"] for horizon in horizons},
                header.average_variance,
                pd.DataFrame(_archive.group(arrays, "record"), pd.DatetimeIndex(arrays["dates"])),
            )
            dates = pd.DatetimeIndex(arrays["moved.dates"])
            moved = pd.DataFrame(arrays["moved.marks"], dates, assets, float)
        last_dates = pd.to_datetime(pd.Series(header.last_dates, assets))
        return cls(monitor, last_dates, moved.where(moved >= 0), **header.checkpoint(assets))

    def after(self, book: Book, verbose: bool) -> tuple[Self, pd.Series]:
        """Learn the rows after the model's last. Return the new model and the book's returns."""
        returns, spans = self._new_rows(book)
        pace = pd.Series(self.periods_per_year, returns.index)
        earned, priced = self.monitor.follow(returns, spans, pace, verbose), returns.notna().any()
        later = replace(
            self,
            fitted_to=book.returns.index[-1],
            last_dates=self.last_dates.mask(priced, book.last_dates),
            closes=self.closes.mask(priced, book.closes),
            overdue=book.overdue,
            units=book.units,
            moved=book.moved[self.monitor.assets],
        )
        return later, earned

    def _new_rows(self, book: Book) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the log returns after the model's last date, and their spans.

        An asset's first return also takes in a move that came too late for the run before.
        """
        assets = self.monitor.assets
        known = book.returns.reindex(columns=assets)
        old, returns = known.loc[: self.fitted_to], known[known.index > self.fitted_to]
        # Returns on dates that the model has passed, but for which it had no price then.
        unseen = old.where(np.greater.outer(old.index.to_numpy(), self.last_dates.to_numpy()))
        # The part of the move since the saved prices that the new rows do not account for.
        whole_move = np.log(book.closes.reindex(assets) / self.closes)
        missed = (whole_move - returns.sum()).fillna(unseen.sum())
        from_close = self.closes.notna() & old.isna().all()
        late = (self.last_dates < self.fitted_to) & (from_close | unseen.notna().any())
        # Only a later dividend restates a price, so with no later row any change is a correction.
        restated = missed.where(~late & (missed.abs() > (_DIVIDEND if len(returns) else 1e-6)), 0.0)
        missed = missed.where(late & (missed.abs() > 1e-9), 0.0)

        first = returns.notna() & returns.notna().cumsum().eq(1)
        # Such a first return also spans the rows on which the model had no price for the asset.
        waited = np.add.outer(np.arange(1, len(returns) + 1), self.monitor.waits)
        spans = book.spans.reindex(returns.index, columns=assets, fill_value=0)
        if missed.any():
            warn(
                "late-prices",
                f"Moves up to {day(self.fitted_to)} that came too late for the model count with "
                f"the asset's next return: {_moves(missed)}. A run on the whole history puts them "
                "on their dates.",
            )
        if restated.any():
            warn(
                "restated-prices",
                f"The prices of {day(self.fitted_to)} are not those that the model learnt: "
                f"{_moves(restated)}. Unless a split or dividend explains that, run on the whole "
                "history, as a model cannot unlearn a row.",
            )
        return returns + first * missed, spans.mask(first & (from_close | late), waited)


def _moves(logs: pd.Series) -> str:
    return some(f"{name} ({np.expm1(move):+.1%})" for name, move in logs.items() if move)


def _errors(arrays: _archive.Arrays, side: str, horizon: int) -> Errors:
    own = _archive.group(arrays, f"{side}.{horizon}")
    windows = (own[name] for name in ("closed", "open_sums", "open_variances"))
    return Errors(horizon, int(own["n_rows"]), *windows)
