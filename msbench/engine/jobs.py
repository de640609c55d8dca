"""Keeps a batch queue, such as Slurm or PBS, supplied with the jobs that a study can use.

Dask's own scaling counts workers. So it cancels a queued job that holds more workers than it wants
just now, and never replaces a job of several workers. This counts whole jobs.
"""

import asyncio
import copy
import itertools
import logging
import math
import os
import re
import shlex
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Adaptive

_MOST_FAILURES_IN_A_ROW = 3
_LONGEST_PAUSE = 300.0
# Sites ask that their queue be polled sparingly.
_SECONDS_BETWEEN_INQUIRIES = 30.0
_SLURM_ENDINGS = "BOOT_FAIL,CANCELLED,COMPLETED,DEADLINE,FAILED,NODE_FAIL,OUT_OF_MEMORY,TIMEOUT"
_LOG_LINES = 12

logger = logging.getLogger(__name__)


def _quoted(path: Any) -> Any:
    """Quote a real path for the shell. Other text, such as $TMPDIR, is the shell's to expand."""
    return shlex.quote(path) if isinstance(path, str) and os.path.exists(path) else path


@dataclass
class _Job:
    """`handle` is dask-jobqueue's. `seen` is when the job last had a worker, if it ever did."""

    handle: Any
    folder: Path
    seen: float | None = None
    ending: str = ""
    last_log: str = ""

    def owns(self, worker: Any) -> bool:
        return f"{worker.name}-".startswith(f"{self.handle.name}-")

    def ended(self) -> str:
        """Say how the job ended, or nothing if it is not known to have."""
        with suppress(OSError):
            if status := (self.folder / f"{self.handle.name}.status").read_text().strip():
                return f"exit status {status}"
        return self.ending

    def log(self) -> str:
        """Return the last lines of the job's standard error, or else of the queue's log of it."""
        number = re.compile(rf"(-|\.[eo]|^){re.escape(self.handle.job_id)}(\.|$)")
        queues = Path(self.handle.log_directory or ".").glob(f"*{self.handle.job_id}*")
        files = [self.folder / f"{self.handle.name}.log"]
        for file in files + sorted(file for file in queues if number.search(file.name)):
            with suppress(OSError):
                if lines := file.read_text(errors="replace").strip().splitlines():
                    return "".join(f"\n    {line}" for line in lines[-_LOG_LINES:])
        return ""


def new_job(cluster: Any, name: str, folder: Path) -> Any:
    """Return an unsubmitted job, with its paths quoted, that reports its fate to `folder`."""
    options = dict(cluster.new_spec["options"])

    def setting(key: str) -> Any:
        configured = dask.config.get(f"jobqueue.{options['config_name']}.{key}", None)
        return configured if options.get(key) is None else options[key]

    options["python"] = _quoted(setting("python") or sys.executable)
    options["local_directory"] = _quoted(setting("local_directory"))
    if options["security"]:
        security = options["security"] = copy.copy(options["security"])
        for key in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
            setattr(security, key, _quoted(getattr(security, key)))
    address = cluster.scheduler.contact_address or cluster.scheduler.address
    job = cluster.job_cls(address, name=name, **options)
    if job.job_header and (logs := job.log_directory):
        job.job_header = job.job_header.replace(f" {logs}/", f" {_quoted(logs)}/")
    if job.job_header and re.search(r"\b(ba|z)sh\b", job.shebang):
        log, status = (shlex.quote(str(folder / f"{name}.{end}")) for end in ("log", "status"))
        report = f"exec 2> >(tee {log} >&2)\ntrap {shlex.quote(f'echo $? >{status}')} EXIT"
        # The queue reads directives up to the first command, and a prologue may hold some.
        prologue = list(filter(None, job._job_script_prologue))
        directives = list(itertools.takewhile(lambda line: line.startswith("#"), prologue))
        job._job_script_prologue = [*directives, report, *prologue[len(directives) :]]
    return job


class JobKeeper(Adaptive):
    """Submits, replaces and cancels the jobs of a dask-jobqueue cluster, on its event loop.

    The dispatcher keeps `runs_left` and `seconds_per_run` up to date. It stops the study once
    `failure` says why no job gives a worker.
    """

    cluster: Any

    def __init__(
        self,
        cluster: Any,
        *,
        folder: Path,
        minimum: int,
        maximum: float,
        interval: str | None = None,
        wait_count: int | None = None,
        target_duration: str | None = None,
    ) -> None:
        self.runs_left, self.seconds_per_run, self.failure = 1, 0.0, ""
        self._folder = folder
        self._jobs: list[_Job] = []
        self._names = (f"job-{number}" for number in itertools.count())
        self._per_job = new_job(cluster, "job", folder).worker_processes
        self._busy = asyncio.Lock()
        self._failures = self._surplus_count = 0
        self._paused_until = 0.0
        self._inquired = time.monotonic()
        self._closed = False
        super().__init__(cluster, interval, minimum, maximum, wait_count, target_duration)

    async def begin(self) -> None:
        """Submit the first job where a rejection reaches the user at once."""
        async with self._busy:
            if not self._jobs and await self._wanted():
                await self._submit()

    async def cancel_all(self) -> None:
        self._closed = True
        async with self._busy:
            await asyncio.gather(*map(self._cancel, list(self._jobs)))

    async def adapt(self) -> None:
        if self._busy.locked() or self._closed or self.failure:
            return
        async with self._busy:
            await self._inquire()
            await self._drop_ended()
            wanted = await self._wanted()
            await self._cancel_surplus(len(self._jobs) - wanted)
            if self._failures and not self.cluster.scheduler.workers:
                wanted = min(wanted, 1)  # One at a time, until one works or the study gives up.
            while len(self._jobs) < wanted and time.monotonic() > self._paused_until:
                if self._closed or self.failure:
                    return
                try:
                    await self._submit()
                except (RuntimeError, ValueError, OSError) as error:
                    self._fail(f"the queue refused a job: {error}")

    def _workers(self, job: _Job) -> list[Any]:
        return [worker for worker in self.cluster.scheduler.workers.values() if job.owns(worker)]

    async def _wanted(self) -> int:
        """Ask at once for all that the work left can use, as each step costs a wait in the queue.

        Dask's own target covers runs so long that none has been timed yet.
        """
        by_work = self.runs_left * min(1.0, self.seconds_per_run / self.target_duration)
        workers = max(1, by_work, await self.target())
        most = self.maximum if math.isinf(self.maximum) else self.maximum // self._per_job
        jobs = min(math.ceil(workers / self._per_job), max(most, min(1, self.maximum)))
        return int(max(jobs, math.ceil(self.minimum / self._per_job)))

    async def _submit(self) -> None:
        handle = await new_job(self.cluster, next(self._names), self._folder)
        self._jobs.append(_Job(handle, self._folder))

    async def _cancel(self, job: _Job) -> None:
        self._jobs.remove(job)
        with suppress(OSError):
            await job.handle.close()

    async def _drop_ended(self) -> None:
        # A nanny may be about to restart a worker that has just gone.
        grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        for job in list(self._jobs):
            if self._workers(job):
                if job.seen is None:
                    self._failures = 0
                job.seen = time.monotonic()
            elif job.seen is not None:
                if job.ended() or time.monotonic() - job.seen > grace:
                    await self._cancel(job)
            elif ending := job.ended():
                said = job.log() or " It left no log that can be read from here."
                await self._cancel(job)
                self._fail(
                    f"job {job.handle.job_id} ended before its workers joined ({ending}).{said}"
                )

    async def _cancel_surplus(self, surplus: int) -> None:
        """Give up the newest queued or idle jobs, once that has been due a while."""
        self._surplus_count = self._surplus_count + 1 if surplus > 0 else 0
        if surplus > 0 and self._surplus_count >= self.wait_count:
            spare = [job for job in self._jobs if not any(w.processing for w in self._workers(job))]
            for job in sorted(spare, key=lambda job: job.seen is None)[-surplus:]:
                addresses = [worker.address for worker in self._workers(job)]
                if addresses:
                    await self.cluster.scheduler.retire_workers(addresses, close_workers=True)
                await self._cancel(job)

    async def _inquire(self) -> None:
        """Look into jobs that have given no worker: they may be stuck, or never have run."""
        waiting = {job.handle.job_id: job for job in self._jobs if job.seen is None}
        if not waiting or time.monotonic() - self._inquired < _SECONDS_BETWEEN_INQUIRIES:
            return
        self._inquired = time.monotonic()
        for number, job in waiting.items():
            before, job.last_log = job.last_log, job.log()
            if job.last_log and not before and not job.ended() and not self._workers(job):
                logger.warning("Job %s has no worker yet. Its log ends:%s", number, job.last_log)
        if self.cluster.job_cls.submit_command == "sbatch":
            command = ["squeue", "--noheader", "--format=%i %T, %r", f"--states={_SLURM_ENDINGS}"]
            with suppress(RuntimeError, OSError):  # Only an answer counts against a job.
                answer = await self.cluster.job_cls._call([*command, f"--jobs={','.join(waiting)}"])
                for number, state, reason in re.findall(r"^(\d+) (\w+), (.*)", answer, re.M):
                    if number in waiting and state in _SLURM_ENDINGS.split(","):
                        waiting[number].ending = f"Slurm says {state}, reason {reason}"

    def _fail(self, why: str) -> None:
        self._failures += 1
        self._paused_until = time.monotonic() + min(2.0 ** min(self._failures, 9), _LONGEST_PAUSE)
        if self._failures >= _MOST_FAILURES_IN_A_ROW and not self._jobs:
            self.failure = f"{self._failures} jobs in a row gave no worker; {why}"
        elif self._failures == 1:
            logger.warning("%s%s", why[0].upper(), why[1:])
