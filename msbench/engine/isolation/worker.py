"""The Dask task: one batch of runs, done in a warm child of this worker."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypedDict

from distributed import get_worker

from msbench._arrays import Integers
from msbench.cube.status import Status
from msbench.engine.isolation.supervisor import Abandoned, Child, Died, Watch
from msbench.engine.roster import FINGERPRINT, Refused, vet
from msbench.engine.scoring import Outcome

_MEMORY_SHARE = 0.9
_FORGET_SECONDS = 600


class BatchReport(TypedDict):
    """The outcomes of a leading part of a batch; `refused` says why the worker is unfit, if it is.

    A plain dict, which the client can read even when the worker has other code.
    """

    worker: str
    outcomes: list[Outcome]
    seconds: float
    processor: str
    refused: str


def empty_report(worker: str = "") -> BatchReport:
    return BatchReport(worker=worker, outcomes=[], seconds=0.0, processor="", refused="")


@dataclass
class _Session:
    """What a worker keeps between the batches of one `msbench run`."""

    idle: list[Child] = field(default_factory=list)
    deaths: Counter[tuple[int, str]] = field(default_factory=Counter)
    released: bool = False
    used: float = field(default_factory=time.monotonic)


_sessions: dict[str, _Session] = {}
_lock = threading.Lock()


def _session(token: str) -> _Session:
    with _lock:
        for other, session in list(_sessions.items()):
            if other != token and time.monotonic() - session.used > _FORGET_SECONDS:
                _close_idle(_sessions.pop(other))  # Its client was killed.
        return _sessions.setdefault(token, _Session())


def _close_idle(session: _Session) -> None:
    while session.idle:
        session.idle.pop().close()


def release(token: str) -> None:
    """End a session's children. Batches in progress return what they have finished."""
    session = _session(token)
    with _lock:
        session.released = True
        _close_idle(session)


def run_batch(
    token: str, fingerprint: dict[str, str], study: bytes, runs: Integers, budget: float
) -> BatchReport:
    """Do runs until `budget` seconds are spent or a run dies. With an infinite budget, do all."""
    session = _session(token)
    address, scratch, watch = _surroundings(session)
    report = empty_report(address)
    try:
        vet(fingerprint, FINGERPRINT)
        start = partial(Child, study, scratch, watch)
        _supervise(session, start, runs.tolist(), budget, watch, report)
    except Abandoned:
        pass
    except Refused as refusal:
        report["refused"] = str(refusal)
    return report


def _surroundings(session: _Session) -> tuple[str, str | None, Watch]:
    """Return the worker's address, its scratch folder, and what its supervisor watches for."""

    def released() -> bool:
        session.used = time.monotonic()
        return session.released

    try:
        worker = get_worker()
    except ValueError:  # A plan's graph, on one of Dask's local schedulers.
        return "", None, Watch(math.inf, released)
    task = worker.state.tasks.get(worker.get_current_task())
    memory = worker.memory_manager.memory_limit or math.inf
    watch = Watch(
        memory_limit=_MEMORY_SHARE * memory / worker.state.nthreads,
        abandoned=lambda: released() or task is None or task.state == "cancelled",
    )
    return worker.address, worker.local_directory, watch


def _warm_child(session: _Session, start: Callable[[], Child]) -> Child:
    with _lock:
        while session.idle:
            if (child := session.idle.pop()).alive:
                return child
            child.close()
    with suppress(Died):  # One death may be an outside kill, so it gets a second try.
        return start()
    try:
        return start()
    except Died as death:
        raise Refused(f"its process for runs does not start: {death.reason}") from None


def _supervise(
    session: _Session,
    start: Callable[[], Child],
    runs: list[int],
    budget: float,
    watch: Watch,
    report: BatchReport,
) -> None:
    outcomes, suspect = report["outcomes"], None
    while len(outcomes) < len(runs) and not watch.abandoned():
        child = _warm_child(session, start)
        report["processor"], started = child.processor, time.monotonic()
        try:
            for outcome in child.run(runs[len(outcomes) :], budget, watch):
                outcomes.append(outcome)
        except Died as death:
            if len(outcomes) == len(runs):
                return
            run = runs[len(outcomes)]
            cause = (run % child.n_algorithms, death.reason)
            # An earlier run or an outside kill may be to blame, so a crash must repeat in a fresh
            # child. Once the algorithm has died this way twice, the repeat is skipped.
            if death.status == Status.CRASHED and run != suspect and session.deaths[cause] < 2:
                suspect = run
                continue
            session.deaths[cause] += 1
            outcomes.append(Outcome(int(death.status), death.reason))
        else:
            with _lock:
                session.idle.append(child)
                if session.released:
                    _close_idle(session)
        finally:
            report["seconds"] += time.monotonic() - started
        if math.isfinite(budget):
            return
