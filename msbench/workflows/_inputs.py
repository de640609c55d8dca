"""What a command is given: a method with its parameters, and files of prices."""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msbench._parameters import check_arguments
from msbench._text import some
from msbench.data.book import Book
from msbench.data.returns import read_history
from msbench.data.tables import Source, source_name
from msbench.engine.task import Algorithm
from msbench.errors import Caution, InputError, argument, unknown

logger = logging.getLogger(__name__)


def refuse_params(params: Collection[str], **options: str) -> None:
    """Refuse each parameter that is named here, and point to the option that sets it."""
    for name, option in options.items():
        if name in params:
            raise InputError(f"set {name} with {argument(option)}, not with {argument('params')}.")


def check_method(
    name: str, params: Mapping[str, Any], algorithms: Mapping[str, Algorithm]
) -> dict[str, Any]:
    """Return `params` in the types that the built-in method declares."""
    usable = {label: each for label, each in algorithms.items() if not each.sees_truth}
    if name not in usable:
        raise unknown("method", name, usable)
    algorithm = usable[name]
    algorithm.check_installed(name)
    for parameter in params.keys() & algorithm.fixed.keys():
        raise InputError(f"{name} fixes {parameter} at {algorithm.fixed[parameter]!r}.")
    return check_arguments(algorithm.parameters or algorithm.fit, params)


def describe_method(name: str, params: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{parameter}={value}" for parameter, value in params.items())
    return f"{name} ({settings})" if settings else name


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


def said(notes: list[str]) -> list[str]:
    """Log notes, and return them."""
    for note in notes:
        logger.log(logging.WARNING if isinstance(note, Caution) else logging.INFO, note)
    return notes


def file_names(paths: Iterable[Source]) -> str:
    return some(map(source_name, paths), 3)
