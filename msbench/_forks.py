"""Spreads independent calls over forks of this process, which start warm and share its data.

Threads would not do: fits that are made of many small NumPy calls wait for the GIL.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from joblib import cpu_count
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
    n_forks = min(workers or cpu_count(), len(items)) if may_fork else 0
    with threadpool_limits(1):
        if n_forks < 2:
            yield map(function, items)
            return
        pool = ProcessPoolExecutor(
            n_forks, multiprocessing.get_context("fork"), _start, (function,)
        )
        others = set(multiprocessing.active_children())
        waiting: deque[Future[Result]] = deque()
        try:
            waiting.extend(pool.submit(_call, item) for item in items)
            yield _in_turn(waiting)
        except BrokenProcessPool:
            raise ChildProcessError("a worker process died, perhaps for lack of memory.") from None
        finally:
            # After an error or an interrupt, nobody should wait for the calls that are left.
            while wait(waiting, timeout=0.05).not_done:
                for worker in set(multiprocessing.active_children()) - others:
                    with suppress(ProcessLookupError):
                        os.kill(worker.pid, signal.SIGUSR1)  # type: ignore[arg-type]
            pool.shutdown()


def _in_turn(waiting: deque[Future[Result]]) -> Iterator[Result]:
    while waiting:
        yield waiting[0].result()
        waiting.popleft()


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function, libc = function, ctypes.CDLL(None)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers an interrupt.
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if hasattr(libc, "mallopt"):  # glibc would give arrays back, only to fault them in again.
        libc.mallopt(_TRIM_THRESHOLD, 2**28)
        libc.mallopt(_MMAP_THRESHOLD, 2**25)


def _call(item: Any) -> Any:
    """A worker can be ended only within a call: amid a result, it would leave the pool waiting."""
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    try:
        return _function(item)
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
