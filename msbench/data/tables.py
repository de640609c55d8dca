"""Tables in and out: the one reader of users' files, and CSV that is safe in a spreadsheet."""

import re
from collections.abc import Collection
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd

from msbench._options import DateOrder, DecimalMark, ReadOptions
from msbench._parameters import check_arguments
from msbench.data._reader.cells import Kind
from msbench.data._reader.dates import numbered_days
from msbench.data._reader.fields import is_named
from msbench.data._reader.files import Source, path_of
from msbench.data._reader.table import RawTable, open_table, with_all_doubts
from msbench.notes import deferring

# A column with less than this share of numbers or dates is text.
_TYPED_SHARE = 0.9
# A maturity in two digits lies at most this many years back, and this many before the usual one.
_YEARS_BACK, _YEARS_BEFORE_USUAL = 35, 20
# Whole numbers are exact in a float up to about this size.
_EXACT = 1e15
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def source_name(source: Source) -> str:
    """Return what to call a file or a frame in a message."""
    return path_of(source).name


def read_table(
    path: Source,
    *,
    text: bool | Collection[str] = False,
    table: str | int | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read any table, skipping the titles, notes and footers around it.

    Parameters
    ----------
    path : str, Path or DataFrame
        The file.
    text : bool or collection of str
        The columns to keep as they are written, or True for all.
    table : str or int, optional
        The title or number of a sheet, or of one of several tables.
    date_order : "day-first", "month-first" or "year-first", optional
        How dates are written, where that is ambiguous.
    decimal : "point" or "comma", optional
        The decimal mark, where that is ambiguous.
    encoding : str, optional
        The text's encoding, in place of the one detected.

    Returns
    -------
    DataFrame
        Columns of numbers, dates and text.
    """
    options = {"table": table, "date_order": date_order, "decimal": decimal, "encoding": encoding}
    settings = ReadOptions(**check_arguments(ReadOptions, options))
    with deferring():
        return with_all_doubts(partial(_read, path, text), settings)


def _read(path: Source, text: bool | Collection[str], settings: ReadOptions) -> pd.DataFrame:
    source = open_table(path, settings)
    verbatim = source.columns if text is True else [source.find(name) for name in text or ()]
    columns = {name: _column(source, j, j in verbatim) for j, name in enumerate(source.names)}
    return pd.DataFrame(columns)


def _dates(source: RawTable, column: int) -> pd.DatetimeIndex:
    """In a column that looks ahead, as maturities do, 76 is 2076."""
    dates, year = source.dates(column), pd.Timestamp.today().year
    if is_named(source.names[column], "ahead"):
        dates = source.dates(column, year - _YEARS_BACK)
    elif not (dates.dropna().year > year).mean() > 0.5:
        return dates
    # An old file's maturities have passed, but lie no further back than most of them.
    typical = dates.to_series().dt.year.fillna(year).median()
    return source.dates(column, int(min(year, typical)) - _YEARS_BEFORE_USUAL)


def _column(source: RawTable, column: int, verbatim: bool) -> pd.Series:
    kind = Kind.TEXT if verbatim else source.kind(column, _TYPED_SHARE)
    words = source.text(column)
    if kind == Kind.MISSING:
        return pd.Series(np.nan, index=words.index)
    dates = pd.Series(_dates(source, column)) if kind == Kind.DATE else None
    if kind == Kind.NUMBER and is_named(source.names[column], "date"):
        dates = numbered_days(pd.Series(source.rough_numbers([column])[0]))
    if dates is not None:
        source.note_strays(column, dates.isna() & (source.kinds(column) > Kind.MISSING), "date")
        return dates
    # Leading zeros, or more digits than a float holds, mark an identifier.
    if kind == Kind.NUMBER and not words.str.fullmatch("0[0-9]+|[0-9]{16,}").any():
        values = pd.Series(source.numbers(column))
        are_whole = ((values % 1 == 0) & (values.abs() < _EXACT)).all()
        return values.astype(np.int64) if are_whole else values
    # NA is a bank, a country and a region, and None a fair category.
    absent = (source.kinds(column) <= Kind.MISSING) & ~words.str.fullmatch("NA|NAN|NAT|ND|None|INF")
    return words.astype(pd.StringDtype(na_value=np.nan)).mask(absent)


def as_text(value: str) -> str:
    """Return text that a spreadsheet will not run as a formula.

    >>> as_text("=1+1"), as_text("AAPL")
    ("'=1+1", 'AAPL')
    """
    return f"'{value}" if _FORMULA.match(value) else value


def write_csv(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a CSV file in which no text can be taken for a spreadsheet's formula.

    Parameters
    ----------
    frame : DataFrame
        The table. Its index is written if it has a name.
    path : str or Path
        The file.
    """
    flat = frame.reset_index(allow_duplicates=True, drop=not any(frame.index.names))
    for position, dtype in enumerate(flat.dtypes):
        if dtype.kind in "OU":
            flat.isetitem(position, flat.iloc[:, position].astype(object).map(_safe))
    flat.to_csv(path, index=False, header=[_safe(name) for name in flat], lineterminator="\n")


def _safe(value: object) -> object:
    # The csv module leaves a lone carriage return unquoted, and it would start a new row.
    return as_text(re.sub("\r\n?", "\n", value)) if isinstance(value, str) else value
