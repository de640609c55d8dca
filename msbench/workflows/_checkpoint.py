"""Where a saved model's book ended, and the one check that new rows continue it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import BaseModel, FiniteFloat, PositiveInt

from msbench._text import count, day, some
from msbench.data.book import Book
from msbench.data.frequency import frequency_of, is_holiday_gap, row_name
from msbench.data.tables import Source
from msbench.errors import InputError, argument
from msbench.notes import Note, Severity, tell, warn
from msbench.workflows._inputs import read_prices

# Easter closes many markets for two weekdays. A gap that is longer by more than that than any
# in the model's last year is more often a missed run.
_LONG_WEEKEND = 2
# Fewer returns than this are too few to tell percent from decimals by their size.
_ROWS_FOR_UNITS = 20
# Read as decimals, a quiet row in percent is a crash. From this many of the model's deviations on,
# a move is about as likely to be the one as the other.
_CRASH_OR_PERCENT = 4


class BookHeader(BaseModel):
    """The fields that the headers of all models share. Format 1 ends at `fitted_to`."""

    assets: list[str]
    periods_per_year: PositiveInt
    fitted_to: date
    closes: dict[str, FiniteFloat] = {}
    units: str | None = None
    calendar: str | None = None

    def checkpoint(self, assets: pd.Index) -> dict[str, Any]:
        """Return the fields of `Checkpoint`."""
        return self.model_dump(include={"periods_per_year", "units", "calendar"}) | {
            "fitted_to": pd.Timestamp(self.fitted_to),
            "closes": pd.Series(self.closes, assets, float),
        }


@dataclass(frozen=True, kw_only=True)
class Checkpoint(ABC):
    """What every saved model remembers of its book. It holds no returns.

    Attributes
    ----------
    fitted_to : the date of the last row that the model read.
    closes : the last price of each of the model's assets, or NaN if none is known.
    units, calendar : as in `Book`.
    """

    # Whether the model keeps what it learns from new rows, so that a bad row does lasting harm.
    learns: ClassVar[bool] = False
    periods_per_year: int
    fitted_to: pd.Timestamp
    closes: pd.Series
    units: str | None
    calendar: str | None

    def book_header(self) -> dict[str, Any]:
        """Return the checkpoint as fields of `BookHeader`."""
        return {
            "periods_per_year": self.periods_per_year,
            "fitted_to": self.fitted_to.date(),
            "closes": self.closes.dropna().to_dict(),
            "units": self.units,
            "calendar": self.calendar,
        }

    def read_next(
        self, paths: Iterable[Source], reading: Mapping[str, Any], from_closes: bool
    ) -> Book:
        """Read new rows without hindsight, and refuse them unless they continue the model's book.

        With `from_closes`, a file that starts later takes its first returns from the saved prices.
        """
        options = {**reading, "calendar": reading.get("calendar") or self.calendar}
        options["pace"] = self.periods_per_year
        # Closes that are all NaN tell the reader that the earlier rows were returns.
        if from_closes or (self.units and self.closes.isna().all()):
            options["closes"] = self.closes.rename(self.fitted_to)
        book = read_prices(paths, options, causal=True, continued=True)
        self._check_kind(book, reading)
        self._check_dates(book, refuse_holes=self.learns or from_closes)
        self.note_no_new_rows(book)
        return book

    @abstractmethod
    def deviations(self) -> pd.Series:
        """Return the standard deviation of one row's return that the model expects, by asset."""

    def note_no_new_rows(self, book: Book) -> None:
        if book.end == self.fitted_to:
            warn("no-new-rows", f"No row is later than {day(book.end)}, where the model ends.")

    def leads_into(self, dates: pd.DatetimeIndex) -> bool:
        """Tell whether the dates after the model's last follow it with no hole."""
        later = dates[dates > self.fitted_to]
        return later.empty or is_holiday_gap(self.fitted_to, later[0], self.periods_per_year)

    def note_new_assets(self, book: Book, severity: Severity) -> None:
        if len(new := book.returns.columns.difference(self.closes.index, sort=False)):
            tell(Note("not-in-model", severity, f"Not in the model, so left out: {some(new)}."))

    def _check_kind(self, book: Book, reading: Mapping[str, Any]) -> None:
        """Refuse other assets, another frequency, and numbers that may have been misread."""
        if self.closes.index.intersection(book.returns.columns).empty:
            raise InputError(
                f"the prices have none of the model's assets: {some(self.closes.index)}."
            )
        saved, new = row_name(self.periods_per_year), row_name(book.periods_per_year)
        # Among few rows, a long holiday stretches the mean step between dates, but not the median.
        by_median = row_name(frequency_of(book.returns.index).periods_per_year)
        if saved not in (new, by_median) and len(book.returns) > 3:
            raise InputError(f"the model has a row a {saved}, but these are a row a {new}.")
        other_units = len({book.units, self.units} - {None}) > 1 and not reading.get("units")
        if other_units and (self.learns or len(book.returns) < _ROWS_FOR_UNITS):
            raise InputError(
                f"the model's returns were read as {self.units}, but these look like {book.units}; "
                f"say which they are with {argument('units')}."
            )
        if book.units == self.units == "decimal" and not reading.get("units"):
            times = (book.returns.abs().mean() / self.deviations().replace(0, np.nan)).median()
            if times > _CRASH_OR_PERCENT:
                raise InputError(
                    f"as decimals, these returns are {times:.0f} times the usual size; "
                    f"pass {argument('units', 'decimal')} or {argument('units', 'percent')}."
                )
        now_prices = self.closes.isna().all() and book.closes.notna().any()
        if self.learns and now_prices and not reading.get("kind"):
            raise InputError(
                "the model was fitted on returns, but these look like prices; say which they are "
                f"with {argument('kind')}."
            )

    def _check_dates(self, book: Book, refuse_holes: bool) -> None:
        """Name the rows that are missing after the model's last."""
        dates, end, row = book.returns.index, self.fitted_to, row_name(self.periods_per_year)
        if self.learns and dates[-1] < end:
            raise InputError(
                f"the model has seen rows up to {day(end)}, but these end on {day(dates[-1])}. "
                f"Leave out {argument('model')} for the answer on an earlier date."
            )
        if not self.leads_into(dates):
            hole = f"model ends on {day(end)}, and the next row is {day(dates[dates > end][0])}"
            if refuse_holes:
                raise InputError(f"the {hole}. Give the rows between them too.")
            warn("hole-after-model", f"The {hole}, so the first answers lean on old returns.")
        # A file that reaches back past the model's end shows the market's holidays itself.
        elif dates[0] > end:
            if row == "day":
                row, skipped = "weekday", len(pd.bdate_range(end, dates[0], inclusive="neither"))
            else:
                skipped = round((dates[0] - end).days * self.periods_per_year / 365) - 1
            if skipped > 0:
                earlier = book.moved[:end].index.to_numpy("datetime64[D]")
                seen = np.busday_count(earlier[:-1], earlier[1:]).max(initial=1) - 1
                usual = row == "weekday" and skipped <= seen + _LONG_WEEKEND
                text = (
                    f"No return for {count(skipped, row)} after {day(end)}, where the model ends. "
                    "Unless the market was closed, give the rows from that date on."
                )
                tell(Note("gap-after-model", "info" if usual else "warning", text))
