"""Runs and plans studies."""

import logging
from collections.abc import Sequence
from pathlib import Path

import xarray as xr
from distributed import Client

from msbench import analysis
from msbench.cube.growth import restore
from msbench.engine.cluster import check_choice, connect
from msbench.engine.execute import execute
from msbench.engine.plan import Plan
from msbench.engine.study import Study
from msbench.workflows.scenarios import ScenarioLike, load_study

_LARGEST_LOADED_CUBE = 50_000_000

logger = logging.getLogger(__name__)


def run(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    client: Client | None = None,
    *,
    seeds: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | Path | None = None,
    retry: bool = False,
    rerun: str | Sequence[str] = (),
) -> xr.Dataset:
    """Do the runs of a scenario that its cube lacks, and return the cube.

    `scenario` is a TOML file, a shipped scenario's name, or the same tables as a dict. The other
    arguments are the options of `msbench run`. With no cluster given, a local one is started and
    stopped. A run that fails is recorded in `status` and raises nothing. A cube under 50 MB comes
    back in memory, a larger one lazily.
    """
    study = load_study(scenario, seeds)
    path = _cube_path(study, out)
    choice = (client, workers, scheduler, None if cluster is None else Path(cluster))
    check_choice(*choice)
    effort = execute(study, path, connect(*choice), retry=retry, rerun=_listed(rerun))
    if effort.offered_seconds:
        busy = min(1.0, effort.busy_seconds / effort.offered_seconds)
        logger.info(f"Wrote {effort.n_runs:,} runs to {path}; workers were {busy:.0%} busy.")
    cube = analysis.open(path)
    return cube.load(scheduler="threads") if cube.nbytes < _LARGEST_LOADED_CUBE else cube


def plan(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    seeds: int | None = None,
    retry: bool = False,
    rerun: str | Sequence[str] = (),
) -> Plan:
    """Validate a scenario and return what `run` would do: counts, batches and the Dask graph."""
    study = load_study(scenario, seeds)
    path = _cube_path(study, out)
    restore(path)
    return Plan(study, path, retry=retry, rerun=_listed(rerun))


def _cube_path(study: Study, out: str | Path | None) -> Path:
    return Path(f"{study.name}.zarr" if out is None else out).expanduser()


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
