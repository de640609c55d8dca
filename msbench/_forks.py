"""Spreads independent calls over forks of this process, which start warm and share its data.

Threads would not do: fits that are made of many small NumPy calls wait for the GIL.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
_SET_PARENT_DEATH_SIGNAL, _TRIM_THRESHOLD, _MMAP_THRESHOLD = 1, -1, -3  # from C's headers
_function: Callable[[Any], Any]  # In a fork, what it calls; inherited, so it need not pickle.


@contextmanager
def forked_map(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None
) -> Iterator[Iterator[Result]]:
    """Yield `map(function, items)`, computed by so many `workers`; None is one for each core.

    Items and results must pickle. Forking is safe only on Linux and with no other thread, so
    elsewhere, as in a Dask worker or a notebook, the calls are made here. BLAS has one thread
    either way, so the number of workers changes no bit.
    """
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    may_fork = may_fork and not multiprocessing.current_process().daemon
    n_forks = min(workers or len(os.sched_getaffinity(0)), len(items)) if may_fork else 0
    with threadpool_limits(1):
        if n_forks < 2:
            yield map(function, items)
            return
        pool = ProcessPoolExecutor(
            n_forks, multiprocessing.get_context("fork"), _start, (function,)
        )
        try:
            yield pool.map(_call, items)
        except BrokenProcessPool:
            raise ChildProcessError("a worker process died, perhaps for lack of memory.") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function, libc = function, ctypes.CDLL(None)
    # The parent answers an interrupt. A worker that ended amid a result would leave it waiting.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if hasattr(libc, "mallopt"):  # glibc would give arrays back, only to fault them in again.
        libc.mallopt(_TRIM_THRESHOLD, 2**28)
        libc.mallopt(_MMAP_THRESHOLD, 2**25)


def _call(item: Any) -> Any:
    return _function(item)
