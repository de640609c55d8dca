"""Work in blocks of rows, which bounds memory, and shares it among threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from msbench._arrays import Indices
from msbench.errors import InputError

Result = TypeVar("Result")

# Entries worked on at once.
BLOCK_ENTRIES = 500_000


def positions(rows: ArrayLike | None, n_rows: int) -> Indices:
    """Return checked positions of rows; None is all of them."""
    if rows is None:
        return np.arange(n_rows)
    wanted = np.ravel(rows)
    if (
        not wanted.size
        or wanted.dtype.kind not in "iu"
        or wanted.min() < 0
        or wanted.max() >= n_rows
    ):
        raise InputError(f"rows must be positions from 0 to {n_rows - 1}.")
    return wanted.astype(np.intp)


def in_blocks(rows: Indices, entries: ArrayLike) -> list[Indices]:
    """Split rows, in order, given the entries that each needs."""
    filled = np.broadcast_to(entries, len(rows)).cumsum() // BLOCK_ENTRIES
    return np.split(rows, np.flatnonzero(np.diff(filled)) + 1)


def in_threads(
    work: Callable[[Any], Result], items: Iterable[Any], n_jobs: int
) -> Iterator[Result]:
    """Yield the results in order, with few of them waiting at a time."""
    if n_jobs == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(n_jobs) as pool:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 2 * n_jobs:
                yield started.popleft().result()
        yield from (each.result() for each in started)
