"""Finds the dates of a table's rows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from msbench._text import count, some
from msbench.data._reader.cells import Kind, date_parts
from msbench.data._reader.fields import names_dates, squash
from msbench.data._reader.table import Table
from msbench.errors import InputError, argument

_LARGEST = {"year": 2200, "quarter": 4, "month": 12, "week": 53, "day": 31, "weekday": 7}


def dated_rows(table: Table, chosen: str | None) -> tuple[Table, int, pd.DatetimeIndex]:
    """Return the rows that have a date, the position of the date column, and the dates."""
    if chosen is None and np.mean([bool(date_parts(name)) for name in table.names]) > 0.6:
        table = _transposed(table)
    when, dates = _find_dates(table, chosen)
    table, dates = _drop_undated(table, when, dates)
    return table, when, dates


def side_by_side(table: Table) -> list[Table]:
    """Split a table in which each series has its own column of dates, as terminals export."""
    kinds = [table.kind(j) for j in range(len(table.names))]
    starts = [j for j, kind in enumerate(kinds) if kind == Kind.DATE]
    if len(starts) < 2 or starts[0] > 0:
        return [table]
    parts: list[Table] = []
    for start, stop in zip(starts, [*starts[1:], len(kinds)], strict=True):
        rows = (table.vocabulary.kinds[table.codes[:, start:stop]] > Kind.MISSING).any(axis=1)
        codes = table.codes[rows, start:stop]
        if Kind.NUMBER not in kinds[start:stop] or len(pd.unique(codes[:, 0])) < 0.9 * len(codes):
            return [table]
        names, notes = table.names[start:stop], [] if parts else table.notes
        parts.append(replace(table, names=names, codes=codes, lines=table.lines[rows], notes=notes))
    return parts


def is_calendar(table: Table, column: int) -> bool:
    """Tell whether a column holds a part of the date, such as the month. DAY is also a stock."""
    if (largest := _LARGEST.get(squash(table.names[column]))) is None:
        return False
    numbers = pd.Series(table.vocabulary.point[table.codes[:, column]]).dropna()
    return bool(len(numbers) and ((numbers % 1 == 0) & (numbers <= largest)).all())


def _transposed(table: Table) -> Table:
    """Turn a table with a row for each asset and a column for each date."""
    dated = [j for j, name in enumerate(table.names) if date_parts(name)]
    words = table.vocabulary.words.drop_duplicates()
    header = words.index[pd.Index(words).get_indexer([table.names[j] for j in dated])]
    codes = np.column_stack([header.to_numpy(np.int32), table.codes[:, dated].T])
    names = ["date", *table.text(0)]
    return replace(table, names=names, codes=codes, lines=np.array(dated) + 1)


def _find_dates(table: Table, chosen: str | None) -> tuple[int, pd.DatetimeIndex]:
    every = range(len(table.names))
    named = [j for j in every if names_dates(table.names[j])]
    spelled = [j for j in every if table.kind(j) == Kind.DATE]
    # A column of listing dates may come before the one of trading days.
    spelled.sort(key=lambda j: -min(len(pd.unique(table.codes[:, j])), len(table.codes) // 100 + 2))
    for column in [table.find(chosen)] if chosen else [*spelled, *named, 0]:
        if table.kind(column) == Kind.DATE:
            dates = table.dates(column)
            if table.text(column).iloc[:50].str.fullmatch(r"\w\w?\W\w+\W\d\d").any():
                ahead = dates > pd.Timestamp.today() + pd.DateOffset(years=5)  # 55 is 1955
                dates = dates.where(~ahead, dates - pd.DateOffset(years=100))
            return column, dates
        if table.kind(column) == Kind.NUMBER:
            if not chosen and (dates := _dates_in_parts(table)) is not None:
                return column, dates
            named_so = bool(chosen) or column in named
            if (dates := _numbered_dates(table, column, named_so)) is not None:
                return column, dates
    raise InputError(
        f"{table.path} has no column of dates (its columns: {some(table.names)}). Prices need "
        f"dates such as 2020-01-31; {argument('date_column')} names their column."
    )


def _dates_in_parts(table: Table) -> pd.DatetimeIndex | None:
    """Read columns for the year, the month and perhaps the day."""
    parts = {
        squash(name): table.vocabulary.point[table.codes[:, j]]
        for j, name in enumerate(table.names)
        if is_calendar(table, j) and squash(name) in ("year", "month", "day")
    }
    if "year" not in parts or "month" not in parts:
        return None
    dates = pd.DatetimeIndex(pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce"))
    return (dates if "day" in parts else dates + pd.offsets.MonthEnd(0)).as_unit("us")


def _numbered_dates(table: Table, column: int, named: bool) -> pd.DatetimeIndex | None:
    """Read 20200131 and 202001; under a date's name also years, Excel's days and Unix times."""
    numbers = pd.Series(table.vocabulary.point[table.codes[:, column]])
    low, high = numbers.min(), numbers.max()
    whole = (numbers.dropna() % 1 == 0).all()
    digits = numbers.round().astype("Int64").astype("string") if high < 1e8 else None
    if whole and low >= 1600_01_01 and high < 2200_00_00:
        dates = pd.to_datetime(digits, format="%Y%m%d", errors="coerce")
    elif whole and low >= 1600_01 and high < 2200_00:
        dates = pd.to_datetime(digits, format="%Y%m", errors="coerce") + pd.offsets.MonthEnd(0)
    elif named and whole and low >= 1600 and high < 2200:
        dates = pd.to_datetime(digits, format="%Y") + pd.offsets.YearEnd(0)
    elif named and low >= 10_000 and high < 80_000:
        dates = pd.to_datetime(numbers, unit="D", origin="1899-12-30")
    elif named and low >= 1e8 and high < 5e18:
        seconds = numbers / 1000 ** int(np.log10(high / 5e6) // 3)
        dates = pd.to_datetime(seconds, unit="s")
    else:
        return None
    return pd.DatetimeIndex(dates).normalize().as_unit("us") if dates.notna().mean() > 0.9 else None


def _drop_undated(
    table: Table, when: int, dates: pd.DatetimeIndex
) -> tuple[Table, pd.DatetimeIndex]:
    undated = np.flatnonzero(dates.isna())
    if not len(undated):
        return table, dates
    for row in undated.tolist():
        if re.match(r"\d", table.vocabulary.words.iloc[table.codes[row, when]]):
            raise InputError(
                f"{table.path}: {table.cell(row, when)} is no date, or is not written like the "
                f"others; correct it, or check {argument('date_order')}."
            )
    table.notes.append(
        f"{table.path.name}: skipped {count(len(undated), 'row')} with no date "
        f"(row {some(table.lines[undated])})."
    )
    dated = dates.notna()
    return replace(table, codes=table.codes[dated], lines=table.lines[dated]), dates[dated]
