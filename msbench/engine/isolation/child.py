"""The process in which runs happen, so that one which hangs or crashes takes nothing with it.

It reports to its supervisor with (kind, value) messages, and sends each result at once.
"""

import gc
import multiprocessing
import os
import pickle
import platform
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name

from msbench.cube.status import Status
from msbench.engine.isolation.memory import PeakMemory
from msbench.engine.isolation.stopwatch import Stopwatch
from msbench.engine.runner import Runner
from msbench.engine.scoring import PEAK_MEMORY, Outcome, one_line
from msbench.engine.task import NotApplicable, Sample
from msbench.errors import InputError

_IDLE_SECONDS = 120
_PID = os.getpid()


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.machine()} ({get_host_cpu_name()})"


def _failure(error: BaseException, stage: str = "") -> Outcome:
    if os.getpid() != _PID:  # In a plug-in's fork, the error ends the fork as in a script.
        raise error
    if isinstance(error, NotApplicable):
        status, text = Status.SKIPPED, str(error) or "not applicable"
    elif isinstance(error, SystemExit):
        status, text = Status.CRASHED, f"exited with status {error.code}"
    else:
        status, text = Status.FAILED, f"{type(error).__name__}: {error}"
    return Outcome(int(status), one_line(stage + text))


class _Server:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.RLock()
        os.register_at_fork(after_in_child=connection.close)
        self._warm: set[int] = set()
        self._stopwatch = Stopwatch(partial(self._send, "limit"))

    def _send(self, kind: str, value: Any = None) -> None:
        if os.getpid() == _PID:  # A plug-in's forks inherit the stopwatch.
            with self._sending:
                self._connection.send_bytes(pickle.dumps((kind, value)))
        elif kind in ("ready", "result"):  # This fork has returned from the plug-in.
            sys.exit()

    def serve(self, folder: Path) -> None:
        gc.disable()
        try:
            runner = Runner(self._connection.recv(), folder)
        except Exception as error:
            self._send("refused", str(error) if isinstance(error, InputError) else repr(error))
            return
        # Frozen objects are left out of garbage collections, which would count as a run's time.
        gc.freeze()
        gc.enable()
        self._send("ready", _processor())
        with self._stopwatch.installed():
            while self._connection.poll(_IDLE_SECONDS):
                self._run_batch(runner, *self._connection.recv())
                self._send("done")

    def _run_batch(self, runner: Runner, runs: list[int], budget: float) -> None:
        """Do runs in order until the budget of seconds is spent; the client reissues the rest."""
        stop = time.monotonic() + budget
        current, previous = None, None
        for run in runs:
            seed, cell, position = runner.study.locate(run)
            if (seed, cell) != current or run == previous:  # A repeat tests the generator too.
                current, sample = (seed, cell), self._generate(runner, seed, cell)
            previous = run
            if isinstance(sample, Sample):
                outcome = self._fit(runner, sample, seed, cell, position)
            else:
                outcome = sample
            self._send("result", tuple(outcome))  # A plain tuple pickles faster.
            if time.monotonic() > stop:
                return

    def _in_stage(self, stage: str, users_code: Callable[[], Any], timeout: float | None) -> Any:
        """Run a generator or a metric, so that a hang or crash is reported as that stage's."""
        self._send("stage", stage)
        try:
            return self._stopwatch.time(users_code, timeout)[0]
        finally:
            self._send("stage", "")

    def _generate(self, runner: Runner, seed: int, cell: int) -> Sample | Outcome:
        try:
            if not runner.study.data_of(cell).code.is_plugin:
                return runner.generate(seed, cell)
            generate = partial(runner.generate, seed, cell)
            return self._in_stage("generator: ", generate, runner.study.timeout)
        except BaseException as error:
            return _failure(error, "generator: ")

    def _fit(self, runner: Runner, sample: Sample, seed: int, cell: int, position: int) -> Outcome:
        timeout = runner.study.timeout
        try:
            if runner.scorer.measures_memory and position not in self._warm:
                # A first, unmeasured run keeps compiling and importing out of the peak.
                self._stopwatch.time(runner.prepare(sample, seed, cell, position), timeout)
                self._warm.add(position)
            call = runner.prepare(sample, seed, cell, position)
            memory = PeakMemory() if runner.scorer.measures_memory else None
            result, seconds = self._stopwatch.time(call, timeout)
            if timeout is not None and seconds > timeout:
                return Outcome(int(Status.TIMEOUT), f"ran past the timeout of {timeout:g} s")
            costs = {"seconds": seconds} | ({PEAK_MEMORY: memory.megabytes()} if memory else {})
            score = partial(runner.outcome, result, sample, cell, position, costs)
            if runner.scorer.has_plugins:
                return self._in_stage("metric: ", score, timeout)
            return score()
        except BaseException as error:
            return _failure(error)


def _outlive_sigterm() -> None:
    """Ignore SIGTERM, which a queue sends to every process of a job, or a run would be "crashed".

    A plug-in's forks must still end on it. It is blocked during a fork, so that one which arrives
    before the default handler is restored is not lost.
    """

    def ignore(*_: object) -> None:
        pass

    def restore_default() -> None:
        if signal.getsignal(signal.SIGTERM) is ignore:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        let_through()

    hold = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    let_through = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])
    signal.signal(signal.SIGTERM, ignore)
    os.register_at_fork(before=hold, after_in_parent=let_through, after_in_child=restore_default)


def main() -> None:
    socket, lifeline, folder = sys.argv[1:]
    _outlive_sigterm()
    if multiprocessing.get_all_start_methods()[0] == "forkserver":
        # Linux's default from Python 3.14. Its processes lack the code that came with the study.
        multiprocessing.set_start_method("fork")
    # The lifeline closes when the worker dies. A shell then ends this process group, which
    # works even while compiled code holds the GIL.
    watchdog = 'trap "" TERM; read _; rm -rf "$0"; kill -s KILL 0'
    subprocess.Popen(["/bin/sh", "-c", watchdog, folder], stdin=int(lifeline))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # Linux: when memory runs out, take this process and not the worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    _Server(Connection(int(socket))).serve(Path(folder))


if __name__ == "__main__":
    main()
