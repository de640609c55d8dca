"""The files of prices that a command is given."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from msbench._text import some
from msbench.data.book import Book
from msbench.data.returns import read_history
from msbench.data.tables import Source, source_name
from msbench.data.weights import WeightSource, read_weights
from msbench.errors import InputError, argument

MAX_ASSETS, MAX_DAYS, MAX_RETURNS = 3_000, 100_000, 10_000_000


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


def read_held(
    weights: WeightSource | None, assets: pd.Index, reading: Mapping[str, Any]
) -> pd.Series | None:
    """Read the user's weights, if there are any, in the encoding of the prices."""
    encoding = reading.get("encoding")
    return None if weights is None else read_weights(weights, assets, encoding=encoding)


def file_names(paths: Iterable[Source]) -> str:
    return some(map(source_name, paths), 3)
