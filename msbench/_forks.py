"""Spreads independent calls over forks of this process, which start warm and share its data.

Threads would not do: fits that are made of many small NumPy calls wait for the GIL.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item, Result = TypeVar("Item"), TypeVar("Result")
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings


@contextmanager
def forked_map(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None
) -> Iterator[Iterator[Result]]:
    """Yield `map(function, items)`, computed by so many `workers`; None is one for each core.

    Results must pickle. Forking is safe only on Linux and with no other thread, so elsewhere, as
    in a Dask worker or a notebook, the calls are made here. BLAS has one thread either way, so the
    number of workers changes no bit.
    """
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    may_fork = may_fork and not multiprocessing.current_process().daemon
    n_forks = min(workers or len(os.sched_getaffinity(0)), len(items)) if may_fork else 0
    with threadpool_limits(1), ExitStack() as stack:
        if n_forks < 2:
            yield map(function, items)
            return
        context = multiprocessing.get_context("fork")
        pipes: list[Connection] = []
        for first in range(n_forks):
            reading, writing = context.Pipe(duplex=False)
            pipes.append(stack.enter_context(reading))
            share = list(enumerate(items))[first::n_forks]
            fork = context.Process(target=_serve, args=(function, share, writing, pipes))
            with writing:
                fork.start()
            stack.callback(fork.join)
            stack.callback(fork.kill)
        yield _in_order(pipes, len(items))


def _serve(
    function: Callable[[Any], Any], share: list[Any], pipe: Connection, readers: list[Connection]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers it, and ends its forks.
    for reader in readers:  # Should the parent die, the next result then has nowhere to go.
        reader.close()
    with suppress(AttributeError):  # glibc would give arrays back, only to fault them in again.
        for setting, size in (_TRIM_THRESHOLD, 2**28), (_MMAP_THRESHOLD, 2**25):
            ctypes.CDLL(None).mallopt(setting, size)
    with suppress(BrokenPipeError):
        for position, item in share:
            try:
                outcome = function(item), None
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                outcome = None, error
            pipe.send((position, outcome))
        pipe.send(None)


def _in_order(pipes: list[Connection], n_items: int) -> Iterator[Any]:
    busy: list[Any] = list(pipes)
    arrived: dict[int, Any] = {}
    for position in range(n_items):
        while position not in arrived:
            pipe: Any = wait(busy)[0]
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                raise ChildProcessError(
                    "a worker process died, perhaps for lack of memory; try fewer workers."
                ) from None
            if message is None:
                busy.remove(pipe)
            else:
                arrived.update([message])
        result, error = arrived.pop(position)
        if error is not None:
            raise error
        yield result
