"""A monitor between two runs: its file, and how it takes in new rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt

import msbench
from msbench._text import day, some
from msbench.data.book import Book
from msbench.data.weights import UNDATED
from msbench.notes import warn
from msbench.risk.methods import restore
from msbench.risk.monitor import Mandate, Monitor
from msbench.risk.tails import Errors
from msbench.workflows import _archive
from msbench.workflows._checkpoint import BookHeader, Checkpoint

# Few dividends are a larger share of the price, so a larger restatement is taken for a correction.
_DIVIDEND = 0.05
# A past return that differs by more than this many forecast deviations is not a matter of rounding.
_CORRECTED = 0.1


class _RiskHeader(BookHeader):
    weights: list[FiniteFloat] | None
    horizons: list[PositiveInt]
    last_dates: dict[str, date]
    # From format 3.
    level: Annotated[float, Field(gt=0.5, lt=1)] | None = None
    benchmark: list[FiniteFloat] | None = None
    capital: FiniteFloat | None = None
    unchanged: NonNegativeInt = 0
    fitted_from: date | None = None
    rows_digest: str | None = None
    record_digest: str | None = None


def digest_of_rows(book: Book, end: pd.Timestamp) -> str:
    """Return a hash of all that a monitor learns from a book up to `end`, in this release."""
    tables = (each.loc[:end].sort_index(axis=1) for each in (book.returns, book.spans))
    return digest(*tables, book.pace.loc[:end].to_frame(msbench.__version__))


def digest(*tables: pd.DataFrame) -> str:
    hashed = sha256()
    for table in tables:
        hashed.update(repr(list(table.columns)).encode())
        hashed.update(table.index.to_numpy("datetime64[D]").tobytes())
        # NaN and zero each have more than one pattern of bits.
        hashed.update((table.astype(float).fillna(np.inf).to_numpy() + 0.0).tobytes())
    return hashed.hexdigest()


@dataclass(frozen=True, kw_only=True)
class RiskModel(Checkpoint):
    """A monitor after its last row. `last_dates`, `moved` and `overdue` are as in `Book`.

    Attributes
    ----------
    capital : in money, or NaN.
    fitted_from : the date of the first row that the model read.
    rows_digest : of the rows that it learnt, or None unless one file held them all.
    record_digest : of the history.csv that was written with it.
    old_record : the forecasts and breaches that a file of format 2 holds.
    """

    learns = True
    monitor: Monitor
    last_dates: pd.Series
    moved: pd.DataFrame
    capital: float
    fitted_from: pd.Timestamp
    rows_digest: str | None
    record_digest: str | None = None
    old_record: pd.DataFrame | None = None
    overdue: Collection[str] = ()

    def deviations(self) -> pd.Series:
        return pd.Series(np.sqrt(np.diag(self.monitor.covariance(1))), self.monitor.assets)

    def save(self, path: Path) -> None:
        monitor, mandate = self.monitor, self.monitor.mandate
        header = _RiskHeader(
            **self.book_header(),
            assets=list(monitor.assets),
            weights=None if monitor.weights is None else monitor.weights.tolist(),
            horizons=mandate.horizons,
            last_dates=self.last_dates.dropna().dt.date.to_dict(),
            level=mandate.level,
            benchmark=None if mandate.benchmark is None else mandate.benchmark.tolist(),
            capital=None if np.isnan(self.capital) else self.capital,
            unchanged=monitor.unchanged,
            fitted_from=self.fitted_from.date(),
            rows_digest=self.rows_digest,
            record_digest=self.record_digest,
        )
        groups: dict[str, Any] = {
            "forecaster": monitor.forecaster.to_arrays(),
            "moved": {
                "dates": self.moved.index.to_numpy("datetime64[us]"),
                "marks": self.moved.fillna(-1).to_numpy("int8"),
            },
            **{f"model.{horizon}": vars(each) for horizon, each in monitor.errors.items()},
        }
        _archive.save(path, "risk", header, groups, moves=monitor.moves, waits=monitor.waits)

    @classmethod
    def load(cls, path: Path) -> Self:
        with _archive.opened(path, "risk") as (fields, arrays):
            header = _RiskHeader.model_validate(fields)
            assets, horizons = pd.Index(header.assets, name="asset"), header.horizons
            weights, benchmark = header.weights, header.benchmark
            benchmarks = None if benchmark is None else pd.DataFrame([benchmark], [UNDATED], assets)
            if not (len(assets),) == arrays["moves"].shape == arrays["waits"].shape:
                raise ValueError("the counts do not match the assets")
            monitor = Monitor(
                restore(_archive.group(arrays, "forecaster")),
                assets,
                Mandate(horizons, header.level, benchmarks),
                None if weights is None else pd.Series(weights, assets),
                arrays["moves"],
                arrays["waits"],
                {horizon: _errors(arrays, horizon) for horizon in horizons},
                header.unchanged,
            )
            dates = pd.DatetimeIndex(arrays["moved.dates"])
            moved = pd.DataFrame(arrays["moved.marks"], dates, assets, float)
            old = None if header.fitted_from else _old_record(arrays, header.periods_per_year)
        first = header.fitted_from or min([pd.Timestamp(header.fitted_to), *arrays["dates"][:1]])
        return cls(
            monitor=monitor,
            last_dates=pd.to_datetime(pd.Series(header.last_dates, assets)),
            moved=moved.where(moved >= 0),
            capital=header.capital or np.nan,
            fitted_from=pd.Timestamp(first),
            rows_digest=header.rows_digest,
            record_digest=header.record_digest,
            old_record=old,
            **header.checkpoint(assets),
        )

    def after(
        self, book: Book, holdings: pd.DataFrame | None, mandate: Mandate, verbose: bool
    ) -> tuple[Self, pd.DataFrame]:
        """Learn the rows after the model's last. Return the new model and their record."""
        returns, spans = self._new_rows(book)
        pace, priced = pd.Series(self.periods_per_year, returns.index), returns.notna().any()
        record = self.monitor.follow(returns, spans, pace, holdings, verbose, mandate)
        later = replace(
            self,
            fitted_to=book.returns.index[-1],
            last_dates=self.last_dates.mask(priced, book.last_dates),
            closes=self.closes.mask(priced, book.closes),
            overdue=book.overdue.union(self.monitor.assets.difference(book.moved.columns)),
            units=book.units,
            moved=book.moved.reindex(columns=self.monitor.assets),
            rows_digest=None,
        )
        return later, record

    def note_corrections(self, book: Book, record: pd.DataFrame) -> None:
        """Name the dates on which the file gives the book another return than the record has."""
        held = self.monitor.held[self.monitor.held != 0]
        old = book.returns.reindex(columns=held.index).loc[: self.fitted_to]
        earned = (np.expm1(old).fillna(0.0) @ held)[old.ffill().notna().all(axis=1)]
        rows = record.tail(self.monitor.unchanged).reindex(columns=["return", "deviation_1"])
        differs = (earned - rows["return"]).abs() / rows["deviation_1"] > _CORRECTED
        if dates := some(map(day, differs.index[differs])):
            warn(
                "restated-history",
                f"The book's returns on {dates} are not those that the model learnt. Give the "
                "whole history, as a model cannot unlearn a row.",
            )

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


def _errors(arrays: _archive.Arrays, horizon: int) -> Errors:
    own = _archive.group(arrays, f"model.{horizon}")
    windows = (own[name] for name in ("closed", "open_sums", "open_variances"))
    return Errors(horizon, int(own["n_rows"]), *windows)


def _old_record(arrays: _archive.Arrays, pace: int) -> pd.DataFrame:
    """Return the columns of history.csv that a file of format 2 holds. The returns are not."""
    names = {"volatility": "volatility", "model_var": "var_99", "model_breach": "breach_99"}
    dates = pd.DatetimeIndex(arrays["dates"], name="date")
    rows = pd.DataFrame(_archive.group(arrays, "record"), dates, list(names), float)
    return rows.rename(columns=names).assign(deviation_1=rows["volatility"] / pace**0.5).round(10)
