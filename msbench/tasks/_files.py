"""Users' files behind the generators of every task. Each process reads a file once."""

import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from msbench._options import ReadOptions
from msbench._parameters import declared
from msbench.data.book import Book
from msbench.data.cleaning import clean
from msbench.data.returns import read_history
from msbench.engine.task import Sample

READING = declared(ReadOptions) | {
    name: declared(read_history)[name].replace(default=None, annotation=kind | None)
    for name, kind in (("calendar", str), ("repair", bool))
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A file and how to read it, as a cache key that an edit to the file changes."""

    path: Path
    options: tuple[tuple[str, Any], ...]
    stamp: tuple[int, int]

    @classmethod
    def of(cls, path: Path, params: Mapping[str, Any]) -> "Source":
        """Take the reader's options from among `params`."""
        options = tuple((name, params[name]) for name in READING if params.get(name) is not None)
        status = Path(path).stat()
        return cls(Path(path), options, (status.st_mtime_ns, status.st_size))

    @property
    def reading(self) -> dict[str, Any]:
        return dict(self.options)


def with_parameters(make: Callable[..., Sample], *others: Mapping[str, inspect.Parameter]) -> Any:
    """Declare that the `**keywords` of `make` stand for `others`, so that scenarios are checked."""
    own = inspect.signature(make).parameters.values()
    parameters = {each.name: each for each in own if each.kind != each.VAR_KEYWORD}
    for group in others:
        for name, each in group.items():
            parameters.setdefault(name, each.replace(kind=each.KEYWORD_ONLY))
    make.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    make.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return make


@lru_cache(maxsize=4)
def book_of(source: Source, causal: bool = False) -> Book:
    return read_history(source.path, **source.reading, causal=causal)


@lru_cache(maxsize=4)
def clean_returns(source: Source) -> pd.DataFrame:
    """Return complete log returns for fits, made with hindsight."""
    cleaned = clean(read_history(source.path, **source.reading))
    for note in cleaned.notes:
        logger.info(note)
    return cleaned.bounded
