"""Finds the Dask cluster for a study. One that we start, we stop; any other is left running."""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security, SpecCluster
from distributed.system import MEMORY_LIMIT

from msbench.engine.scenario import ClusterFile, read_toml
from msbench.errors import InputError, argument

_LOOPBACK = "127.0.0.1"
_PRIVATE_DASHBOARD = f"{_LOOPBACK}:0"

logger = logging.getLogger(__name__)


def connect(
    client: Client | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | Path | None = None,
) -> AbstractContextManager[Client]:
    """Refuse a bad choice at once, before the cube is touched. Nothing starts until entered."""
    if sum(choice is not None for choice in (client, workers, scheduler, cluster)) > 1:
        choices = ", ".join(map(argument, ("workers", "scheduler", "cluster")))
        raise InputError(f"choose only one of {choices} and, in Python, client.")
    if client is not None:
        if client.asynchronous:
            raise InputError("pass an ordinary Client, not one made with asynchronous=True.")
        return nullcontext(client)
    if scheduler is not None:
        if ":" not in scheduler and not Path(scheduler).is_file():
            named = argument("scheduler", scheduler)
            raise InputError(f"{named} is neither a file nor an address like tcp://host:8786.")
        return _join(scheduler)
    if cluster is not None:
        return _client_of(_from_file(Path(cluster), *_read_cluster_file(Path(cluster))))
    if workers is not None and workers < 1:
        raise InputError(f"{argument('workers')} is {workers}; it should be at least 1.")
    return _client_of(_local(workers or CPU_COUNT))


@contextmanager
def _client_of(cluster: AbstractContextManager[Any]) -> Iterator[Client]:
    with cluster as started, Client(started, set_as_default=False) as client:
        yield client


@contextmanager
def _join(scheduler: str) -> Iterator[Client]:
    where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    logger.info("Connecting to %s ...", scheduler)
    try:
        client = Client(**where, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {scheduler}: {error}. Check that it is running "
            "and, for tls://, that Dask's configuration names the certificates."
        ) from None
    with client:
        yield client


@contextmanager
def _local(workers: int) -> Iterator[LocalCluster]:
    """Workers only supervise; each one's runs happen in a child process.

    So they can live in this process, which starts at once and spares scripts a `__main__` guard.
    """
    own_memory_is_not_the_runs = {
        f"distributed.worker.memory.{action}": False for action in ("target", "spill", "pause")
    }
    no_profiler = {"distributed.worker.profile.enabled": False}
    with (
        dask.config.set(own_memory_is_not_the_runs | no_profiler),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host=_LOOPBACK,
            dashboard_address=_PRIVATE_DASHBOARD,
            worker_dashboard_address=_PRIVATE_DASHBOARD,
            memory_limit=MEMORY_LIMIT // workers,
            silence_logs=logging.CRITICAL,
        ) as cluster,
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


def _safe_defaults(kind: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Dask listens everywhere, unencrypted, and whoever reaches a scheduler can run code."""
    packages = {base.__module__.partition(".")[0] for base in getattr(kind, "__mro__", ())}
    if "dask_jobqueue" in packages:
        scheduler = {"dashboard_address": _PRIVATE_DASHBOARD} | options.get("scheduler_options", {})
        defaults: dict[str, Any] = {}
        if dask.config.get("distributed.comm.tls.ca-file", None):
            defaults = {"protocol": "tls://", "security": Security()}
        elif not str(options.get("protocol")).startswith("tcp"):
            # Jobs read one-off keys from temporary files that only this user can open.
            keys = str(Path.cwd())
            defaults = {"protocol": "tls://", "security": True, "shared_temp_directory": keys}
        return defaults | options | {"scheduler_options": scheduler}
    if kind is LocalCluster:
        return {"host": _LOOPBACK, "dashboard_address": _PRIVATE_DASHBOARD} | options
    return options


async def _start_workers(cluster: SpecCluster, count: int) -> None:
    """Submit the first jobs where a rejection reaches us; `scale` alone would only log it."""
    cluster.scale(count)
    await cluster


def _close(cluster: Any) -> None:
    with suppress(AssertionError):  # Dask asserts that even a job it never submitted has closed.
        cluster.close()


@contextmanager
def _from_file(path: Path, kind: Any, file: ClusterFile) -> Iterator[Any]:
    with ExitStack() as stack:
        try:
            cluster = kind(**_safe_defaults(kind, file.options))
            stack.callback(_close, cluster)
            if isinstance(cluster, SpecCluster):
                count = (len(cluster.plan) or 1) if file.workers is None else file.workers
                cluster.sync(_start_workers, cluster, count)
            elif file.workers is not None:
                cluster.scale(file.workers)
            if file.adapt is not None:
                cluster.adapt(**{"target_duration": "2s", "wait_count": 10} | file.adapt)
        except Exception as error:
            raise InputError(f"{path}: the cluster did not start: {error}") from None
        yield cluster
