"""Runs one Dask worker in each job of a batch queue, and says why a job gave no worker.

A worker only supervises child processes, so one with a thread for each core fills a job. Dask's
own scaling, which counts workers, then counts whole jobs.
"""

import asyncio
import copy
import itertools
import logging
import math
import os
import re
import shlex
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Adaptive, Status
from distributed.deploy import ProcessInterface

_MOST_FAILURES_IN_A_ROW = 3
_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 300.0
# Sites ask that their queue be polled sparingly.
_SECONDS_BETWEEN_INQUIRIES = 30.0
_SLURM_ENDINGS = "BOOT_FAIL,CANCELLED,COMPLETED,DEADLINE,FAILED,NODE_FAIL,OUT_OF_MEMORY,TIMEOUT"
_LOG_LINES = 12
# Copies standard error to {0}.log, and leaves the exit status in {0}.status. It is one line of
# plain sh, with no "$(", because HTCondor passes it to /bin/sh through its own macro expansion.
# The pause lets tee finish; waiting for it could hang, if a daemon has inherited the pipe.
_REPORT = (
    "mkfifo {0}.pipe && {{ tee {0}.log <{0}.pipe >&2 & exec 2>{0}.pipe; }}; "
    "msbench_status={0}.status; trap 'code=$?; sleep 1; echo $code >\"$msbench_status\"' EXIT"
)

logger = logging.getLogger(__name__)


def setting(options: dict[str, Any], *keys: str) -> Any:
    """Return an option as dask-jobqueue would find it. Later keys are its older names."""
    for key in keys:
        configured = dask.config.get(f"jobqueue.{options['config_name']}.{key}", None)
        if value := configured if options.get(key) is None else options[key]:
            return value
    return None


def _quoted(path: Any) -> Any:
    """Quote a real path for the shell. Other text, such as $TMPDIR, is the shell's to expand."""
    return shlex.quote(path) if isinstance(path, str) and os.path.exists(path) else path


class ReportingJob(ProcessInterface):
    """Mixed into a job class of dask-jobqueue. The job reports its fate to files in `folder`."""

    job_id: str | None
    job_header: str | None
    log_directory: str | None
    config_name: str

    def __init__(self, scheduler: str, *, folder: Path, **options: Any) -> None:
        self.joined = self.log_shown = False
        self.refusal = self.ending = ""
        self._stem = folder / uuid.uuid4().hex
        options["python"] = _quoted(setting(options, "python") or sys.executable)
        options["local_directory"] = _quoted(setting(options, "local_directory"))
        if options["security"]:
            security = options["security"] = copy.copy(options["security"])
            for key in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
                setattr(security, key, _quoted(getattr(security, key)))
        arguments = setting(options, "worker_extra_args", "extra") or []
        options["worker_extra_args"] = ["--worker-class", "msbench.engine.tls.Worker", *arguments]

        prologue = list(filter(None, setting(options, "job_script_prologue", "env_extra") or []))
        directives = [*(setting(options, "job_extra_directives", "job_extra") or []), *prologue]
        shell = re.search(r"(?m)^(?:#\$ |#PBS )?-S\s+(\S+)", "\n".join(directives))
        shebang = setting(options, "shebang") or "#!"
        if shebang != "#!" and "csh" not in (shell[1] if shell else shebang):
            # The queue reads directives up to the first command, and a prologue may hold some.
            first = len(list(itertools.takewhile(lambda line: line.startswith("#"), prologue)))
            prologue.insert(first, _REPORT.format(shlex.quote(str(self._stem))))
        super().__init__(scheduler, **options | {"job_script_prologue": prologue})

        if self.job_header and (logs := self.log_directory):
            self.job_header = self.job_header.replace(f" {logs}/", f" {_quoted(logs)}/")
        if type(self).config_name == "sge" and not shell:
            # SGE ignores the script's first line, and takes the queue's shell unless told.
            program = Path("/bin", shebang[2:].replace("/usr/bin/env", "").split()[0])
            self.job_header = f"#$ -S {program}\n{self.job_header}"

    async def start(self) -> None:
        """Keep a refusal for the keeper. Dask would only log it, and submit again without pause."""
        try:
            await super().start()
        except (RuntimeError, ValueError, OSError) as error:
            self.refusal, self.status = f"the queue refused a job: {error}", Status.running

    async def close(self) -> None:
        with suppress(OSError):
            await super().close()
        self.status = Status.closed

    def failure(self) -> str:
        """Say why this job will never give a worker, or nothing if it still may."""
        with suppress(OSError):
            if status := self._stem.with_suffix(".status").read_text().strip():
                self.ending = f"exit status {status}"
        if self.ending:
            said = self.log() or " It left no log that can be read from here."
            return f"job {self.job_id} ended before its worker joined ({self.ending}).{said}"
        return self.refusal

    def log(self) -> str:
        """Return the last lines of the job's standard error, or else of the queue's log of it."""
        number = re.compile(rf"(-|\.[eo]|^){re.escape(str(self.job_id))}(\.|$)")
        queues = Path(self.log_directory or ".").glob(f"*{self.job_id}*")
        files = sorted(file for file in queues if number.search(file.name))
        for file in [self._stem.with_suffix(".log"), *files]:
            with suppress(OSError):
                if lines := file.read_text(errors="replace").strip().splitlines():
                    return "".join(f"\n    {line}" for line in lines[-_LOG_LINES:])
        return ""


class JobKeeper(Adaptive):
    """Dask's scaling, told how much work is left, and slowed down while jobs fail.

    The dispatcher keeps `runs_left` and `seconds_per_run` up to date. It stops the study once
    `failure` says why no job gives a worker.
    """

    cluster: Any

    def __init__(self, cluster: Any, *, cores: int, **options: Any) -> None:
        self.runs_left, self.seconds_per_run, self.failure = 1, 0.0, ""
        self._cores = cores
        self._failures = 0
        self._pause, self._paused_until = _FIRST_PAUSE, 0.0
        self._inquired = time.monotonic()
        super().__init__(cluster, **options)

    async def target(self) -> int:
        """Ask at once for all that the work left can use, as each step costs a wait in the queue.

        Dask's own target covers runs so long that none has been timed yet.
        """
        threads = self.runs_left * min(1.0, self.seconds_per_run / self.target_duration)
        return max(math.ceil(threads / self._cores), await super().target() if self.observed else 1)

    async def safe_target(self) -> int:
        """After a failure, try one job at a time, with a pause, until one gives a worker."""
        await self._inquire()
        await self._drop_failed()
        wanted = await super().safe_target()
        if not self._failures:
            return wanted
        may_try = not (self.failure or self._waiting()) and time.monotonic() > self._paused_until
        return min(wanted, len(self.plan) + may_try)

    async def scale_down(self, workers: Any) -> None:
        """Dask picks any of the queued jobs. Give up the newest, which have longest to wait."""
        newest = list(self._waiting())[::-1]
        joined = [name for name in workers if name not in newest]
        await super().scale_down(joined + newest[: len(workers) - len(joined)])

    def _waiting(self) -> dict[str, ReportingJob]:
        """Return the jobs that have yet to give a worker. Dask itself replaces the others."""
        for name in self.observed & self.requested:
            if not self.cluster.workers[name].joined:
                self.cluster.workers[name].joined = True
                self._failures, self._pause = 0, _FIRST_PAUSE
        return {name: job for name, job in self.cluster.workers.items() if not job.joined}

    async def _drop_failed(self) -> None:
        failed = {name: why for name, job in self._waiting().items() if (why := job.failure())}
        if not failed:
            return
        await self.cluster.scale_down(list(failed))
        why = next(iter(failed.values()))
        self._failures += 1
        self._paused_until = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        if self._failures >= _MOST_FAILURES_IN_A_ROW and not self.plan:
            self.failure = f"{self._failures} tries in a row gave no worker; {why}"
        elif self._failures == 1:
            logger.warning("%s%s", why[0].upper(), why[1:])

    async def _inquire(self) -> None:
        """Look into jobs that have given no worker: they may be stuck, or never have run."""
        waiting = {job.job_id: job for job in self._waiting().values() if job.job_id}
        if not waiting or time.monotonic() - self._inquired < _SECONDS_BETWEEN_INQUIRIES:
            return
        self._inquired = time.monotonic()
        for number, job in waiting.items():
            if not (job.log_shown or job.failure()) and (log := job.log()):
                job.log_shown = True
                logger.warning("Job %s has no worker yet. Its log ends:%s", number, log)
        if self.cluster.job_cls.submit_command == "sbatch":
            command = ["squeue", "--noheader", "--format=%i %T, %r", f"--states={_SLURM_ENDINGS}"]
            command.append(f"--jobs={','.join(waiting)}")
            with suppress(OSError):  # Only an answer counts against a job.
                done = await asyncio.to_thread(
                    subprocess.run, command, capture_output=True, text=True
                )
                for number, state, reason in re.findall(r"(?m)^(\d+) (\w+), (.*)", done.stdout):
                    if number in waiting and state in _SLURM_ENDINGS.split(","):
                        waiting[number].ending = f"Slurm says {state}, reason {reason}"
