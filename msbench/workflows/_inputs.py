"""The files of prices that a command is given."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from msbench._text import some
from msbench.data.book import Book
from msbench.data.returns import read_history
from msbench.data.tables import Source, source_name
from msbench.errors import Caution, InputError, argument

logger = logging.getLogger(__name__)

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


def check_units(book: Book, earlier: str | None, reading: Mapping[str, Any]) -> None:
    """Refuse new returns that seem to be in other units than a saved model's were."""
    if reading.get("units") is None and len({book.units, earlier} - {None}) > 1:
        raise InputError(
            f"the model's returns were read as {earlier}, but these look like {book.units}; "
            f"say which they are with {argument('units')}."
        )


def said(notes: list[str]) -> list[str]:
    """Log notes, and return them."""
    for note in notes:
        logger.log(logging.WARNING if isinstance(note, Caution) else logging.INFO, note)
    return notes


def file_names(paths: Iterable[Source]) -> str:
    return some(map(source_name, paths), 3)
