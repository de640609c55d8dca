"""Threads for work that releases the GIL, and a limit on those that BLAS starts unasked."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

# Looking for the libraries takes longer than a small fit.
_libraries = cache(ThreadpoolController)
# The limit is the whole process's, so the first thread to enter sets it and the last lifts it.
_limit, _holders, _counting = ExitStack(), 0, Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread. NumPy's and SciPy's pools spin in each other's way between calls."""
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.

    global _holders
    with _counting:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _counting:
            _holders -= 1
            if not _holders:
                _limit.close()


def in_threads(
    work: Callable[[Any], Result], items: Iterable[Any], n_jobs: int
) -> Iterator[Result]:
    """Yield the results in order, with few of them waiting at a time."""
    if n_jobs == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(n_jobs)
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 2 * n_jobs:
                yield started.popleft().result()
        yield from (each.result() for each in started)
    finally:
        pool.shutdown(cancel_futures=True)
