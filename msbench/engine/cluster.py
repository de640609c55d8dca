"""Finds the Dask cluster for a study. One that we start, we stop; any other is left running."""

import logging
import math
import os
import pkgutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Scheduler, SpecCluster, Worker
from distributed.comm import inproc
from distributed.deploy.utils import nprocesses_nthreads
from distributed.node import ServerNode
from distributed.system import MEMORY_LIMIT

from msbench.engine import tls
from msbench.engine.jobs import JobKeeper, ReportingJob, setting
from msbench.engine.scenario import ClusterFile, read_toml
from msbench.errors import InputError, argument, refuse_windows

_LOOPBACK = "127.0.0.1"
_PRIVATE_DASHBOARD = f"{_LOOPBACK}:0"
# Batches take about two seconds, where Dask's defaults expect a longer backlog.
_PACE = {"target_duration": "2s", "wait_count": 10}

logger = logging.getLogger(__name__)


def connect(
    client: Client | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | Path | None = None,
    dashboard: bool = False,
) -> AbstractContextManager[Client]:
    """Refuse a bad choice at once, before the cube is touched. Nothing starts until entered."""
    refuse_windows()
    if sum(choice is not None for choice in (client, workers, scheduler, cluster)) > 1:
        choices = ", ".join(map(argument, ("workers", "scheduler", "cluster")))
        raise InputError(f"choose only one of {choices} and, in Python, client.")
    if dashboard and client is None and scheduler is None and find_spec("bokeh") is None:
        raise InputError(
            f"{argument('dashboard')} needs bokeh; install msbench's `dashboard` extra."
        )
    connection: AbstractContextManager[Client]
    if client is not None:
        if client.asynchronous:
            raise InputError("pass an ordinary Client, not one made with asynchronous=True.")
        connection = nullcontext(client)
    elif scheduler is not None:
        if ":" not in scheduler and not Path(scheduler).is_file():
            named = argument("scheduler", scheduler)
            raise InputError(f"{named} is neither a file nor an address like tcp://host:8786.")
        connection = _join(scheduler)
    elif cluster is not None:
        path = Path(cluster)
        connection = _client_of(_from_file(path, *_read_cluster_file(path), dashboard))
    elif workers is not None and workers < 1:
        raise InputError(f"{argument('workers')} is {workers}; it should be at least 1.")
    else:
        connection = _client_of(_local(workers or CPU_COUNT, dashboard))
    return _with_link(connection) if dashboard else connection


@contextmanager
def _with_link(connection: AbstractContextManager[Client]) -> Iterator[Client]:
    with connection as client:
        # A warning is the level that Python shows where no logging is set up, as in a notebook.
        logger.warning("Dashboard: %s", client.dashboard_link)
        yield client


@contextmanager
def _client_of(cluster: AbstractContextManager[Any]) -> Iterator[Client]:
    with cluster as started, Client(started, set_as_default=False) as client:
        yield client


@contextmanager
def _join(scheduler: str) -> Iterator[Client]:
    where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    logger.info("Connecting to %s ...", scheduler)
    try:
        # Dask asks a security loader only when it is given no certificates.
        loader = dask.config.get("distributed.client.security-loader")
        security = None if loader else tls.configured()
        client = Client(**where, security=security, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {scheduler}: {error}. Check that it is running "
            "and, for tls://, that Dask's configuration names the certificates."
        ) from None
    with client:
        yield client


class _WithoutWebServer(ServerNode):
    """Dask has no setting for this. The port is closed before it can accept anything."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        super().start_http_server([], _PRIVATE_DASHBOARD)
        self.http_server.stop()


class _QuietScheduler(_WithoutWebServer, Scheduler):
    pass


class _QuietWorker(_WithoutWebServer, Worker):
    pass


@contextmanager
def _local(workers: int, dashboard: bool) -> Iterator[SpecCluster]:
    """Workers only supervise; each one's runs happen in a child process.

    So they can live in this process, which starts at once, spares scripts a `__main__` guard, and
    needs no port. Even one on loopback would let other users of the machine run code as this one.
    """
    # A worker's own memory and profile are not those of its runs.
    unused = ("memory.target", "memory.spill", "memory.pause", "profile.enabled")
    # Dask would name in-process addresses after the route to a public host, and warn offline.
    # It has no setting for this, so here alone a private attribute is set. A test guards it.
    inproc.global_manager._ip = inproc.global_manager._ip or _LOOPBACK
    shared = {"protocol": "inproc://", "dashboard_address": _PRIVATE_DASHBOARD}
    kind = Scheduler if dashboard else _QuietScheduler
    scheduler = {"cls": kind, "options": shared | {"dashboard": dashboard}}
    size = {"nthreads": 1, "memory_limit": MEMORY_LIMIT // workers}
    specs = {number: {"cls": _QuietWorker, "options": shared | size} for number in range(workers)}
    with (
        dask.config.set({f"distributed.worker.{name}": False for name in unused}),
        SpecCluster(specs, scheduler, silence_logs=logging.CRITICAL) as cluster,
    ):
        yield cluster


def _read_cluster_file(path: Path) -> tuple[Any, ClusterFile]:
    tables = read_toml(path)
    try:
        file = ClusterFile.parse(tables)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if file.adapt is not None and file.workers is not None:
        raise InputError(f"{path}: choose a fixed number of `workers` or [adapt], not both.")
    try:
        return pkgutil.resolve_name(file.address), file
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path}: cannot load {file.address}: {error}. "
            "Slurm and PBS need msbench's `cluster` extra."
        ) from None


@contextmanager
def _from_file(path: Path, kind: Any, file: ClusterFile, dashboard: bool) -> Iterator[Any]:
    packages = {base.__module__.partition(".")[0] for base in getattr(kind, "__mro__", ())}
    start = _start_on_queue if "dask_jobqueue" in packages else _start
    with ExitStack() as stack:
        try:
            cluster = start(kind, file, dashboard, stack)
        except Exception as error:
            raise InputError(f"{path}: the cluster did not start: {error}") from None
        yield cluster


def _encryption(protocol: str | None) -> dict[str, Any]:
    """Dask listens unencrypted, and whoever reaches such a scheduler can run code."""
    if str(protocol).startswith(("tcp", "inproc")):
        return {"protocol": protocol}
    return {"protocol": "tls://", "security": tls.configured() or True}


def _start(kind: Any, file: ClusterFile, dashboard: bool, stack: ExitStack) -> Any:
    options = file.options
    if kind is LocalCluster:
        private = {"host": _LOOPBACK, "dashboard_address": _PRIVATE_DASHBOARD}
        options = private | _encryption(options.get("protocol")) | options
        if options.get("security") is True:
            options["security"] = tls.Security.temporary()
    cluster = kind(**options)
    stack.callback(_close, cluster)
    if isinstance(cluster, SpecCluster):
        count = (len(cluster.plan) or 1) if file.workers is None else file.workers
        cluster.sync(_start_workers, cluster, count)
    elif file.workers is not None:
        cluster.scale(file.workers)
    if file.adapt is not None:
        # Kubernetes and Gateway scale on their own side, and take only the bounds.
        cluster.adapt(**(_PACE if isinstance(cluster, SpecCluster) else {}) | file.adapt)
    return cluster


async def _start_workers(cluster: SpecCluster, count: int) -> None:
    """Start the first workers where an error reaches us; `scale` alone would only log it."""
    cluster.scale(count)
    await cluster


def _close(cluster: Any) -> None:
    with suppress(AssertionError):  # Dask asserts that even a worker it never started has closed.
        cluster.close()


def _start_on_queue(kind: Any, file: ClusterFile, dashboard: bool, stack: ExitStack) -> Any:
    options = {"config_name": kind.job_cls.default_config_name()} | file.options
    scheduler = _scheduler_options(options)
    if not dashboard and "dashboard_address" not in scheduler:
        options["scheduler_cls"], scheduler["dashboard"] = _QuietScheduler, False
    options["scheduler_options"] = {"dashboard_address": _PRIVATE_DASHBOARD} | scheduler

    # Jobs read one-off keys from a folder that only this user can open, and report back to it.
    shared = setting(options, "shared_temp_directory")
    parent = Path(os.path.expandvars(shared or ".")).expanduser().absolute()
    writable = shared or os.access(parent, os.W_OK)
    folder = stack.enter_context(
        TemporaryDirectory("", ".msbench-jobs-", parent if writable else None, True)
    )
    options = _encryption(options.get("protocol") or scheduler.get("protocol")) | options
    if options.get("security") is True:
        options["security"] = tls.one_off_keys(Path(folder))

    first = options.pop("n_workers", 0)
    size = {"cores": setting(options, "cores"), "memory": setting(options, "memory")}
    job = type(kind.job_cls.__name__, (ReportingJob, kind.job_cls), {})
    cluster = kind(**options | size | {"processes": 1, "job_cls": job, "folder": Path(folder)})
    stack.callback(cluster.close)

    # The file counts workers as dask-jobqueue does, with `processes` to a job.
    per_job = setting(options, "processes") or nprocesses_nthreads(size["cores"])[0]
    count = (first or 1) if file.workers is None else file.workers
    bounds = {"minimum": count, "maximum": count} if file.adapt is None else dict(file.adapt)
    if "minimum" in bounds:
        bounds["minimum"] = math.ceil(bounds["minimum"] / per_job)
    if 0 < bounds.get("maximum", 0) < math.inf:
        bounds["maximum"] = max(1, int(bounds["maximum"] // per_job), bounds.get("minimum", 0))
    cluster.job_keeper = cluster.adapt(JobKeeper, cores=size["cores"], **_PACE | bounds)
    if file.adapt and not cluster.job_keeper.maximum:
        raise InputError("the maximum in [adapt] is less than one job.")
    return cluster


def _scheduler_options(options: dict[str, Any]) -> dict[str, Any]:
    """dask-jobqueue reads its own configuration only when it is given no such options."""
    given = options.get("scheduler_options", {})
    own = setting(options | {"scheduler_options": None}, "scheduler_options") or {}
    own = {key.replace("-", "_"): value for key, value in own.items()}
    if given.keys() & {"host", "interface"}:  # Two ways to say one thing; Dask refuses both.
        own = {key: own[key] for key in own.keys() - {"host", "interface"}}
    return own | given
