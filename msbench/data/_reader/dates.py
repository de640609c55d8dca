"""Finds the dates of a table's rows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from msbench._text import count, some
from msbench.data._reader.cells import Kind, date_parts
from msbench.data._reader.fields import names_dates, squash
from msbench.data._reader.misdated import local_dates, unswapped
from msbench.data._reader.table import RawTable, is_sorted
from msbench.errors import InputError, argument

_DAY = 86_400
_LARGEST = {"year": 2200, "quarter": 4, "month": 12, "week": 53, "day": 31, "weekday": 7}
# The numbers that can be dates: years, a spreadsheet's days from 1927 to 2119, and Unix seconds
# from 1973 to 2128. Earlier seconds are small enough to be anything, and need other signs.
_YEARS, _SERIALS, _RECENT_SECONDS, _LAST_SECOND = (1600, 2200), (10_000, 80_000), 1e8, 5e9
# Rows are less than this many days apart, so a longer step is in a finer unit than seconds.
_LONGEST_STEP = 500
# Other numbers would not skip the weekends of this many rows by chance.
_WEEKS_OF_ROWS = 20
# Shares of cells: what leaves room for a few faults, for the breaks of a counter in joined files,
# and for columns of text beside a header of dates.
_NEARLY_ALL, _COUNTED, _MOST = 0.9, 0.8, 0.6
# Trading days have at least one distinct date to this many rows, and listing dates have fewer.
_ROWS_TO_A_DATE = 100
# A year of two digits is at most this far back, as the dates of prices end by next year.
_YEARS_BACK = 98
# Dates under no known name are looked for in this many columns from the left.
_LEADING_COLUMNS = 3


def dated_rows(
    table: RawTable, chosen: str | None, timezone: str | None
) -> tuple[RawTable, int, pd.DatetimeIndex]:
    """Return the rows that have a date, the position of the date column, and the dates."""
    found = _find_dates(table, chosen)
    # Names such as dec1 or Mar25 pass for dates, so a first column of dates goes before them.
    dated_names = np.mean([bool(date_parts(name)) for name in table.names]) > _MOST
    if dated_names and not chosen and not (found and (found[0] == 0 or is_sorted(found[1]))):
        table = _transposed(table)
        found = _find_dates(table, None)
    if found is None:
        raise InputError(
            f"{table.path} has no column of dates (its columns: {some(table.names)}). Prices need "
            f"dates such as 2020-01-31; {argument('date_column')} names their column."
        )
    when, stamps = found
    if (undated := stamps.isna()).any():
        if (garbled := undated & table.text(when).str.match(r"\d").to_numpy(bool)).any():
            raise InputError(
                f"{table.path}: {table.cell(garbled.argmax(), when)} is no date, or is not written "
                f"like the others; correct it, or check {argument('date_order')}."
            )
        rows, lines = count(undated.sum(), "row"), some(table.lines[undated])
        table.note("undated-rows", "warning", f"skipped {rows} with no date (row {lines})")
        table, stamps = table.rows(~undated), stamps[~undated]
    return table, when, unswapped(table, local_dates(table, when, stamps, timezone))


def side_by_side(table: RawTable) -> list[RawTable]:
    """Split a table in which each series has its own column of dates, as terminals export."""
    starts, numeric = table.of_kind(Kind.DATE), set(table.of_kind(Kind.NUMBER))
    if len(starts) < 2 or starts[0] > 0:
        return [table]
    parts: list[RawTable] = []
    for start, stop in zip(starts, [*starts[1:], len(table.names)], strict=True):
        rows = (table.vocabulary.kinds[table.codes[:, start:stop]] > Kind.MISSING).any(axis=1)
        codes = table.codes[rows, start:stop]
        dates_repeat = len(pd.unique(codes[:, 0])) < _NEARLY_ALL * len(codes)
        if dates_repeat or numeric.isdisjoint(range(start, stop)):
            return [table]
        names = table.names[start:stop]
        parts.append(replace(table, names=names, codes=codes, lines=table.lines[rows]))
    return parts


def counts_rows(table: RawTable, column: int) -> bool:
    """Tell whether a column numbers the rows, or holds a part of the date. DAY is also a stock."""
    name = squash(table.names[column])
    if name not in _LARGEST and not re.fullmatch(r"(column|unnamed)\d+|index|row|no|nr|id|", name):
        return False
    numbers = pd.Series(table.readings(column)[0]).dropna()
    # The rows may have been sorted since, or joined from files that each count their own.
    steps = (np.diff(np.sort(numbers)) == 1) | ((np.abs(np.diff(numbers)) == 1) & (name != "id"))
    counts = steps.sum() > _COUNTED * len(steps)
    fits = numbers.max() <= _LARGEST[name] if name in _LARGEST else counts
    return bool(fits and (numbers % 1 == 0).all())


def _transposed(table: RawTable) -> RawTable:
    """Turn a table with a row for each asset and a column for each date."""
    dated = [j for j, name in enumerate(table.names) if date_parts(name)]
    header = table.vocabulary.codes_of([table.names[j] for j in dated])
    codes = np.column_stack([header.to_numpy(np.int32), table.codes[:, dated].T])
    names = ["date", *table.text(0)]
    return replace(table, names=names, codes=codes, lines=np.array(dated) + 1)


def _find_dates(table: RawTable, chosen: str | None) -> tuple[int, pd.DatetimeIndex] | None:
    """Return the column and its dates, with the time of day if they are Unix times."""
    named = [j for j in table.columns if names_dates(table.names[j])]
    spelled, leading = table.of_kind(Kind.DATE), table.columns[:_LEADING_COLUMNS]
    # A column of listing dates may come before the one of trading days.
    enough = len(table.codes) // _ROWS_TO_A_DATE + 2
    spelled.sort(key=lambda j: -min(len(pd.unique(table.codes[:, j])), enough))
    for column in [table.find(chosen)] if chosen else [*spelled, *named, *leading]:
        if table.kind(column) == Kind.DATE:
            return column, table.dates(column, first_year=pd.Timestamp.today().year - _YEARS_BACK)
        if table.kind(column) == Kind.NUMBER:
            if not chosen and (dates := _dates_in_parts(table)) is not None:
                return column, dates
            named_so = bool(chosen) or column in named
            if (dates := _numbered_dates(table, column, named_so)) is not None:
                return column, dates
    return None


def _dates_in_parts(table: RawTable) -> pd.DatetimeIndex | None:
    """Read columns for the year, the month and perhaps the day."""
    parts = {
        squash(name): table.readings(j)[0]
        for j, name in enumerate(table.names)
        if squash(name) in ("year", "month", "day") and counts_rows(table, j)
    }
    if "year" not in parts or "month" not in parts:
        return None
    dates = pd.DatetimeIndex(pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce"))
    return (dates if "day" in parts else dates + pd.offsets.MonthEnd(0)).as_unit("us")


def numbered_days(numbers: pd.Series) -> pd.Series | None:
    """Return the days that numbers stand for, as 20200131 or as a spreadsheet counts them."""
    if _SERIALS[0] <= numbers.min() and numbers.max() < _SERIALS[1]:
        return pd.to_datetime(numbers // 1, unit="D", origin="1899-12-30").dt.as_unit("us")
    return _from_digits(numbers, "%Y%m%d")


def _from_digits(numbers: pd.Series, form: str) -> pd.Series | None:
    """Read whole numbers that begin with a year, and have two digits for each further part."""
    years = numbers.dropna() / 100 ** (form.count("%") - 1)
    if not (years.between(*_YEARS, "left") & (numbers.dropna() % 1 == 0)).all():
        return None
    digits = numbers.astype("Int64").astype("string")
    return pd.to_datetime(digits, format=form, errors="coerce").dt.as_unit("us")


def _numbered_dates(table: RawTable, column: int, named: bool) -> pd.DatetimeIndex | None:
    """Read 20200131, 202001, Unix times, Excel's days, and under a date's name also years."""
    numbers = pd.Series(table.readings(column)[0])
    # A spreadsheet's day numbers leave 0 and 1, on division by 7, at weekends.
    weekdays = (numbers.dropna() % 7).isin(range(2, 7)).all()
    may_be_serial = named or (weekdays and numbers.nunique() >= _WEEKS_OF_ROWS)
    dates = numbered_days(numbers) if may_be_serial else _from_digits(numbers, "%Y%m%d")
    if (months := _from_digits(numbers, "%Y%m")) is not None:
        dates = months + pd.offsets.MonthEnd(0)
    elif named and (years := _from_digits(numbers, "%Y")) is not None:
        dates = years + pd.offsets.YearEnd(0)
    elif dates is None and (seconds := _unix_seconds(numbers, named)) is not None:
        dates = pd.to_datetime(seconds.round(3), unit="s")
    is_read = dates is not None and dates.notna().mean() > _NEARLY_ALL
    return pd.DatetimeIndex(dates).as_unit("us") if is_read else None


def _unix_seconds(numbers: pd.Series, named: bool) -> pd.Series | None:
    """Return Unix times in seconds. Each may have its own unit, as where downloads were joined."""
    # Times near 1970 are small in any unit, so the unit is found from the step between rows.
    step = np.diff(np.unique(numbers.dropna())).min(initial=np.inf)
    seconds = numbers
    while np.isfinite(step) and step >= _LONGEST_STEP * _DAY:
        seconds, step = seconds / 1000, step / 1000
    for _ in ("ms", "us", "ns"):
        seconds = seconds.mask(seconds.abs() > _LAST_SECOND, seconds / 1000)
    is_recent = seconds.min() >= _RECENT_SECONDS
    on_the_minute = (seconds.dropna() % 60 == 0).mean() > _NEARLY_ALL
    is_time = (named and is_recent) or (on_the_minute and (is_recent or _DAY / 2 < step < np.inf))
    return seconds if is_time and seconds.abs().max() <= _LAST_SECOND else None
