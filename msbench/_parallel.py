"""Spreads independent calls over the cores, and limits the threads that BLAS starts unasked."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.externals import loky
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

# What a new process takes to import the libraries. Less work than this needs no help.
_SECONDS_TO_START = 2.0
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}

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
    """Yield `map(work, items)` from threads, for work that releases the GIL.

    Few results wait at a time, whereas joblib would pile them up ahead of a slow consumer.
    """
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


def in_processes(
    work: Callable[[Any], Result], items: Sequence[Any], workers: int | None
) -> Generator[Result, None, None]:
    """Yield `map(work, items)`, from so many `workers`; None is one for each core.

    It is for fits that are made of many small NumPy calls, which would wait for the GIL in
    threads. New processes are slow to start, so this one works forward from the first item while
    they work back from the last, until they meet. A call that fails or dies elsewhere is made again
    here. BLAS has one thread everywhere, so the number of workers changes no bit.
    """
    n_others = min(workers or cpu_count(), len(items)) - 1
    pool, elsewhere = None, dict[int, Future[Result]]()
    with one_blas_thread(), ExitStack() as ending:
        for at, item in enumerate(items):
            if (future := elsewhere.get(at)) and future.done() and not future.exception():
                yield future.result()
                continue
            if pool:
                # Each has a call to make and one waiting; loky cannot be stopped with more queued.
                room = 2 * n_others - sum(not each.done() for each in elsewhere.values())
                with suppress(BrokenExecutor):
                    for last in range(len(items) - len(elsewhere) - 1, at, -1)[:room]:
                        elsewhere[last] = pool.submit(work, items[last])
            started = time.perf_counter()
            result = work(item)
            seconds_left = (time.perf_counter() - started) * (len(items) - at - 1)
            if n_others and not pool and seconds_left > _SECONDS_TO_START:
                pool = loky.ProcessPoolExecutor(n_others, env=_ONE_THREAD)
                ending.callback(pool.shutdown, kill_workers=True)
            yield result
