"""Spreads independent calls over the cores, and limits the threads that BLAS starts unasked."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

# A new process takes about two seconds to import the libraries, which less work does not repay.
_SECONDS_WORTH_PROCESSES = 4.0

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
    threads. Calls are made in this process for as long as the rest look quick. BLAS has one thread
    either way, so the number of workers changes no bit.
    """
    with one_blas_thread():
        for done, item in enumerate(items, start=1):
            started = time.perf_counter()
            result = work(item)
            seconds_left = (time.perf_counter() - started) * (len(items) - done)
            yield result
            # The first call also loads the kernels, so it does not show the pace.
            if workers != 1 and done > 1 and seconds_left > _SECONDS_WORTH_PROCESSES:
                break
        else:
            return
    with parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(workers or -1, return_as="generator")
    try:
        yield from parallel(map(delayed(work), items[done:]))
    except BrokenExecutor:
        raise ChildProcessError("a worker process died, perhaps for lack of memory.") from None
