"""The files of prices that a command is given."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from msbench._text import day, some
from msbench.data.book import Book
from msbench.data.returns import read_history
from msbench.data.tables import Source, source_name
from msbench.data.weights import Holdings, WeightSource, read_holdings
from msbench.errors import InputError, argument
from msbench.notes import collecting, inform, warn

MAX_ASSETS, MAX_DAYS, MAX_RETURNS = 3_000, 100_000, 10_000_000
_LONG_WEEKEND = 5  # days from a close to the next morning, as at Easter


def read_prices(
    paths: Iterable[Source],
    reading: Mapping[str, Any],
    *,
    causal: bool = False,
    continued: bool = False,
) -> Book:
    """Read the files, and refuse a book that would take too long or too much memory."""
    book = read_history(*paths, **reading, causal=causal, continued=continued)
    days, assets = book.returns.shape
    if assets > MAX_ASSETS or days > MAX_DAYS or days * assets > MAX_RETURNS:
        raise InputError(
            f"{days:,} dates of {assets:,} assets is past the limit of {MAX_DAYS:,} dates, "
            f"{MAX_ASSETS:,} assets and {MAX_RETURNS:,} returns. Give fewer assets, "
            f"or use {argument('start')}."
        )
    return book


def holdings_by(
    end: pd.Timestamp,
    source: WeightSource,
    column: str | None,
    assets: pd.Index,
    reading: Mapping[str, Any],
) -> Holdings:
    """Read holdings with the options of the prices, and leave out those dated after `end`.

    This morning's holdings are kept, as they come with the last close's prices.
    """
    held = read_holdings(source, assets, column, reading.get("encoding"), reading.get("date_order"))
    dates = held.weights.index
    if end < dates[-1] and (dates[-1] - end).days <= _LONG_WEEKEND and not reading.get("end"):
        inform("later-holdings", f"Today's book is that of {day(dates[-1])}, after the last price.")
        return held
    if dates[0] > end:
        raise InputError(f"the holdings start on {day(dates[0])}, after the prices end.")
    if dates[-1] > end:
        (inform if reading.get("end") else warn)(
            "later-holdings", f"Holdings after {day(end)}, where the prices end, are left out."
        )
    return Holdings(held.weights.loc[:end], held.capital.loc[:end])


def read_held(
    weights: WeightSource | None,
    column: str | None,
    returns: pd.DataFrame,
    reading: Mapping[str, Any],
) -> pd.Series | None:
    """Read the weights that the user held at the end of `returns`, if there are any."""
    if weights is None:
        return None
    held = holdings_by(returns.index[-1], weights, column, returns.columns, reading).weights
    if len(held) > 1:
        inform("latest-holdings", f"The weights of {day(held.index[-1])} are used on every date.")
    return held.iloc[-1].rename("weight")


def held_first(
    weights: WeightSource | None, column: str | None, reading: Mapping[str, Any], assets: pd.Index
) -> pd.Index:
    """Return the assets of the earliest holdings, which set the book's frequency."""
    if weights is None:
        return assets
    with collecting(quiet=True):  # The command reads the holdings again, and tells their notes.
        first = holdings_by(pd.Timestamp.max, weights, column, assets, reading).weights.iloc[0]
    return first.index[first != 0]


def file_names(paths: Iterable[Source]) -> str:
    return some(map(source_name, paths), 3)
