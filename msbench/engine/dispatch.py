"""Keeps workers fed with batches of a few seconds' work, and hands results to the writer."""

import queue
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

from msbench._arrays import Integers
from msbench.cube.status import Status
from msbench.engine.batches import Batches
from msbench.engine.isolation.worker import BatchReport, empty_report, release
from msbench.engine.plan import Round
from msbench.engine.recheck import Recheck
from msbench.engine.roster import Roster
from msbench.engine.scoring import Outcome
from msbench.engine.study import Study
from msbench.engine.writer import Writer
from msbench.errors import InputError

_BATCH_SECONDS = 2.0
# A batch that turns out slower than planned comes back early, so that results reach the cube.
_BUDGET_SECONDS = 5.0
_LARGEST_BATCH = 10_000
# The backlog is what makes an adaptive cluster ask for more workers.
_BATCHES_PER_THREAD = 4
_SECONDS_TO_WIND_DOWN = 3.0
_MOST_ERRORS_IN_A_ROW = 100


@dataclass(frozen=True)
class _Batch:
    runs: Integers
    workers: list[str] | None
    alone: bool = False


class Dispatcher:
    """`busy_seconds` is the time that workers spent on runs, out of `offered_seconds`."""

    def __init__(
        self, study: Study, client: Client, writer: Writer | Recheck, advance: Callable[[int], None]
    ) -> None:
        self._client, self._writer, self._advance = client, writer, advance
        self._batches = Batches(study)
        self._roster = Roster(client)
        self._in_flight: dict[Future, _Batch] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._returned: deque[Integers] = deque()
        self._suspects: deque[Integers] = deque()
        self._submitted = self._errors = self._done = self._unissued = self._remaining = 0
        self._batch_size = 1
        self.busy_seconds = self.offered_seconds = 0.0

    def run(self, rounds: Iterable[Round], stopping: Callable[[], bool]) -> None:
        """Do each round in turn, until `stopping()`. Whatever ends it, results are written."""
        self._share_study()
        try:
            for count, self._take in rounds:
                self._unissued = self._remaining = count
                while self._remaining:
                    if stopping():
                        return
                    started = time.monotonic()
                    self._exchange()
                    self._writer.flush(if_due=True)
                    self.offered_seconds += self._roster.threads * (time.monotonic() - started)
        finally:
            try:
                self._wind_down()
            finally:
                self._writer.flush()

    def _exchange(self) -> None:
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            self._roster.refresh()
            self._consult_queue()
            self._recall_stranded()
            self._submit()
            self._collect()
        except (OSError, ClosedClientError) as error:
            raise ConnectionError(f"lost the cluster ({error})") from error

    def _consult_queue(self) -> None:
        """Tell a batch queue's keeper how much work is left, and stop if its jobs keep dying."""
        if keeper := getattr(self._client.cluster, "job_keeper", None):
            if keeper.failure:
                raise InputError(keeper.failure)
            keeper.runs_left = self._remaining
            keeper.seconds_per_run = self.busy_seconds / max(1, self._done)

    def _share_study(self) -> None:
        """Data files go to the scheduler once; it can resend them when workers are lost."""
        if task := self._batches.shared:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._shared_study = self._client.submit(task.func, *task.args, key=task.key)

    def _submit(self) -> None:
        workers = self._roster.fit if self._roster.any_refused else None
        if workers == []:
            return
        if self._suspects:
            if not self._in_flight:
                self._send(_Batch(self._suspects[0], workers, alone=True))
            return
        window = _BATCHES_PER_THREAD * max(1, self._roster.threads)
        while len(self._in_flight) < window and (self._returned or self._unissued):
            self._send(_Batch(self._next_runs(window), workers))

    def _send(self, batch: _Batch) -> None:
        self._submitted += 1
        task = self._batches.task(self._submitted, batch.runs, _BUDGET_SECONDS)
        future = self._client.submit(
            task.func, *task.args, key=task.key, priority=-self._submitted, workers=batch.workers
        )
        self._in_flight[future] = batch
        future.add_done_callback(self._finished.put)

    def _take_back(self, future: Future) -> _Batch:
        batch = self._in_flight.pop(future)
        if batch.alone:
            self._suspects.popleft()
        return batch

    def _next_runs(self, window: int) -> Integers:
        # Batches shrink towards the end, so that all workers finish together.
        size = max(1, min(self._batch_size, self._remaining // window))
        if self._returned:
            runs = self._returned.popleft()
            if len(runs) > size:
                self._returned.appendleft(runs[size:])
            return runs[:size]
        runs = self._take(size)
        self._unissued -= len(runs)
        return runs

    def _recall_stranded(self) -> None:
        """Take back batches that were tied to workers which have all left."""
        fit = set(self._roster.fit)
        for future, batch in list(self._in_flight.items()):
            if batch.workers is not None and fit.isdisjoint(batch.workers) and not future.done():
                self._returned.append(self._take_back(future).runs)
                future.cancel()

    def _collect(self) -> None:
        try:
            future = self._finished.get(timeout=0.2)
        except queue.Empty:
            return
        if future not in self._in_flight:
            return
        batch = self._take_back(future)
        try:
            # A result is lost with its worker, and waiting for another could block for hours.
            report = future.result(timeout=30)
        except KilledWorker:
            self._narrow_down(batch)
        except Exception as error:
            self._errors += 1
            if self._errors > _MOST_ERRORS_IN_A_ROW:
                raise OSError(f"batches keep failing: {error!r}") from error
            self._returned.append(batch.runs)
            self._roster.refresh(force=True)
        else:
            self._record(batch.runs, report)
        future.release()

    def _record(self, runs: Integers, report: BatchReport) -> None:
        done = len(report["outcomes"])
        if report["refused"]:
            self._roster.refuse(report["worker"], report["refused"])
        if done < len(runs):
            self._returned.append(runs[done:])
        if done:
            self._advance(self._writer.add(runs[:done], report["outcomes"], report["processor"]))
            self._remaining -= done
            self._done += done
            self._errors = 0
        if done and report["seconds"]:
            self.busy_seconds += report["seconds"]
            ideal = int(done * _BATCH_SECONDS / report["seconds"])
            self._batch_size = max(1, min(ideal, 4 * self._batch_size, _LARGEST_BATCH))

    def _narrow_down(self, batch: _Batch) -> None:
        """Halve a batch whose workers kept dying, until one run, running alone, kills them.

        It must run alone because Dask also fails the batches that were queued on those workers.
        """
        if len(batch.runs) > 1:
            self._returned.extend(np.array_split(batch.runs, 2))
        elif not batch.alone:
            self._suspects.append(batch.runs)
        else:
            report = empty_report()
            report["outcomes"] = [Outcome(int(Status.CRASHED), "its Dask worker died each time")]
            self._record(batch.runs, report)

    def _wind_down(self) -> None:
        """End our children on the workers, and take in what their batches had finished."""
        if self._client.status != "running":
            return
        with suppress(OSError):
            self._client.run(release, self._batches.token, on_error="ignore")
            deadline = time.monotonic() + _SECONDS_TO_WIND_DOWN
            while self._in_flight and self._roster.fit and time.monotonic() < deadline:
                self._collect()
            self._client.cancel(list(self._in_flight))
