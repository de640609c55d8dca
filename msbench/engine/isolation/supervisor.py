"""Starts a child process, feeds it runs, and stops it when one overruns its time or memory."""

import math
import os
import pickle
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any

from msbench.cube.status import Status
from msbench.engine.isolation.family import Family
from msbench.engine.roster import Refused
from msbench.engine.scoring import Outcome
from msbench.engine.study import Study

_POLL_SECONDS = 0.05
_STARTUP_SECONDS = 900
_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"),
)
_ENVIRONMENT = dict.fromkeys(_THREAD_VARIABLES, "1") | {
    "PYTHONHASHSEED": "0",
    # glibc otherwise hands each run's arrays back to the system, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


class Abandoned(Exception):
    """Nobody wants this batch any more."""


@dataclass
class Died(Exception):
    """The child ended, or was stopped, during a run."""

    status: Status
    reason: str


@dataclass(frozen=True)
class Watch:
    """The limits on a batch, which the supervisor checks while it waits."""

    memory_limit: float
    abandoned: Callable[[], bool]


class Child:
    def __init__(self, pickled_study: bytes, scratch: str | None, watch: Watch) -> None:
        study: Study = pickle.loads(pickled_study)
        self._timeout, self.n_algorithms = study.timeout, len(study.variants)
        self._folder = tempfile.TemporaryDirectory(prefix="msbench-", dir=scratch)
        self._connection, far_end = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        handles = [far_end.fileno(), lifeline.fileno()]
        module = [sys.executable, "-P", "-m", "msbench.engine.isolation.child"]
        with far_end, lifeline:
            self._process = subprocess.Popen(
                [*module, *map(str, handles), self._folder.name],
                pass_fds=handles,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._family = Family(self._process.pid)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._connection, selectors.EVENT_READ)
        self._stage = ""
        self._deadline = time.monotonic() + _STARTUP_SECONDS
        self._next_check = 0.0
        self._send(study)
        kind, value = self._receive(watch)
        if kind == "refused":
            self.close()
            raise Refused(value)
        self.processor: str = value
        self._deadline = math.inf

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, runs: list[int], budget: float, watch: Watch) -> Iterator[Outcome]:
        """Yield the outcome of each run that the budget allows, in order."""
        self._send((runs, budget))
        while (message := self._receive(watch))[0] == "result":
            yield Outcome(*message[1])

    def close(self) -> None:
        if not self._connection.closed:
            self._family.kill()
            self._process.wait()
            self._selector.close()
            self._connection.close()
            self._lifeline.close()
            self._folder.cleanup()

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # The next read reports a dead child.
            self._connection.send(message)

    def _receive(self, watch: Watch) -> tuple[str, Any]:
        try:
            while True:
                waiting = bool(self._selector.select(_POLL_SECONDS))
                if not waiting or time.monotonic() > self._next_check:
                    self._check(watch, silent=not waiting)
                if not waiting:
                    continue
                kind, value = self._read()
                if kind == "limit":
                    self._deadline = math.inf if value is None else time.monotonic() + value
                elif kind == "stage":
                    self._stage = value
                else:
                    return kind, value
        except BaseException:
            self.close()
            raise

    def _read(self) -> tuple[str, Any]:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            raise self._crash() from None

    def _check(self, watch: Watch, *, silent: bool) -> None:
        now = time.monotonic()
        self._next_check = now + _POLL_SECONDS
        if watch.abandoned():
            raise Abandoned
        if silent and not self.alive and not self._selector.select(0):
            raise self._crash()
        if now > self._deadline and not self._selector.select(0):
            limit = self._timeout or _STARTUP_SECONDS
            raise Died(Status.TIMEOUT, f"{self._stage}ran past the timeout of {limit:g} s")
        if self._family.uses_more_than(watch.memory_limit):
            share = f"{watch.memory_limit / 1e9:.2g} GB"
            raise Died(Status.CRASHED, f"{self._stage}ran out of memory: the limit is {share}")

    def _crash(self) -> Died:
        code = self._process.returncode
        if code is None or code >= 0:
            cause = f"exited with status {code}"
        elif code == -signal.SIGKILL:
            cause = "killed (SIGKILL), most often for lack of memory"
        else:
            cause = f"killed by signal {-code}: {signal.strsignal(-code)}"
        return Died(Status.CRASHED, self._stage + cause)
