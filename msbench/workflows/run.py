"""Runs and plans studies, and replays single runs of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from distributed import Client
from threadpoolctl import threadpool_limits

from msbench.cube.growth import restore
from msbench.cube.privacy import masked
from msbench.cube.status import DIGEST
from msbench.engine.cluster import connect
from msbench.engine.execute import execute
from msbench.engine.isolation.stopwatch import Stopwatch
from msbench.engine.plan import Plan
from msbench.engine.plugins import contained
from msbench.engine.resolve import resolve
from msbench.engine.runner import Runner
from msbench.engine.scenario import Scenario, read_toml
from msbench.engine.study import Study
from msbench.errors import InputError, argument, local_path, unknown
from msbench.tasks import TASKS
from msbench.workflows._cubes import destination, returned
from msbench.workflows.listing import shipped

ScenarioLike = str | Path | Mapping[str, Any]


def run(
    scenario: ScenarioLike,
    out: str | Path | Literal[False] | None = None,
    client: Client | None = None,
    *,
    add: Any = (),
    seeds: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | Path | None = None,
    dashboard: bool = False,
    retry: bool = False,
    rerun: str | Sequence[str] = (),
) -> xr.Dataset:
    """Do the runs of a scenario that its cube lacks, and return the cube.

    A run that fails is recorded in the cube's `status` and raises nothing. With no cluster given, a
    local one is started and stopped.

    Parameters
    ----------
    scenario : str, Path or dict
        A TOML file, the name of a shipped scenario, or the same tables as a dict.
    out : str, Path or False, optional
        Where the cube is stored. The default is the scenario's name plus ".zarr", and False keeps
        the cube only in memory.
    client : distributed.Client, optional
        A Dask client to run on, which is left open.
    add : str, method or list of them
        Further algorithms, each labelled by its name, as "mine.py:Mine" is by `Mine`. Paths start
        in the working folder.
    seeds : int, optional
        The number of seeds, in place of the scenario's.
    workers : int, optional
        The number of local workers. The default is one for each core.
    scheduler : str, optional
        The address or scheduler file of a running Dask scheduler.
    cluster : str or Path, optional
        A cluster file, such as one for Slurm.
    dashboard : bool
        Whether to serve Dask's dashboard.
    retry : bool
        Whether to repeat the runs that failed, timed out, crashed or were lost to damage.
    rerun : str or sequence of str
        Labels whose results are discarded and redone, or "all".

    Returns
    -------
    xarray.Dataset
        The cube, with dimensions `seed`, `dataset` if there are several, the grid's axes and
        `algorithm`. It is in memory if under 50 MB, and otherwise lazy.

    Raises
    ------
    InputError
        If the scenario is invalid, or its results cannot be mixed with the cube's.
    """
    study = load_study(scenario, seeds, add)
    connection = connect(
        client, workers=workers, scheduler=scheduler, cluster=cluster, dashboard=dashboard
    )
    with destination(False if out is False else _cube_path(study, out)) as path:
        execute(study, path, connection, retry=retry, rerun=_listed(rerun))
        return returned(path, in_memory=out is False)


def plan(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    add: Any = (),
    seeds: int | None = None,
    retry: bool = False,
    rerun: str | Sequence[str] = (),
) -> Plan:
    """Check a scenario and return what `run` would do, without writing anything.

    Parameters
    ----------
    scenario : str, Path or dict
        A TOML file, the name of a shipped scenario, or the same tables as a dict.
    out : str or Path, optional
        The cube whose finished runs are subtracted. The default is as for `run`.
    add, seeds, retry, rerun
        As for `run`.

    Returns
    -------
    Plan
        The counts of runs, their batches and the Dask graph.
    """
    study = load_study(scenario, seeds, add)
    path = _cube_path(study, out)
    restore(path)
    return Plan(study, path, retry=retry, rerun=_listed(rerun))


def replay(
    scenario: ScenarioLike, /, algorithm: str, seed: int = 0, *, add: Any = (), **cell: Any
) -> dict[str, Any]:
    """Do one run in this process, where a debugger reaches it and its errors propagate.

    No timeout applies.

    Parameters
    ----------
    scenario : str, Path or dict
        A TOML file, the name of a shipped scenario, or the same tables as a dict.
    algorithm : str
        The algorithm's label, such as "mine[window=5]".
    seed : int
        The run's seed.
    add : str, method or list of them
        As for `run`.
    **cell
        A value for each axis that has several, such as `dims=100`.

    Returns
    -------
    dict
        The run's metrics and `seconds`, the generated `sample`, the algorithm's `result`, and the
        fitted `estimator`, or None if it is not one.
    """
    return find_run(scenario, algorithm, seed, cell, add)()


def find_run(
    scenario: ScenarioLike, algorithm: str, seed: int, cell: dict[str, Any], add: Any
) -> Callable[[], dict[str, Any]]:
    """Check that the run exists, and return a function that does it."""
    study = load_study(scenario, add=add)
    labels = [variant.label for variant in study.variants]
    if (algorithm := masked(algorithm)) not in labels:
        raise unknown("algorithm", algorithm, labels)
    if not 0 <= seed < 2**63:
        raise InputError(f"seed is {seed}; seeds count from 0.")
    return partial(_do_run, study, int(seed), _cell_number(study, cell), labels.index(algorithm))


def load_study(scenario: ScenarioLike, seeds: int | None = None, add: Any = ()) -> Study:
    """Return the validated study; `seeds` overrides the scenario's count."""
    if seeds is not None and seeds < 1:
        raise InputError(f"{argument('seeds')} is {seeds}; it should be at least 1.")
    if isinstance(scenario, Mapping):
        tables, name, source, folder, ours = dict(scenario), "study", "", Path(), False
    else:
        path = _find(str(scenario))
        tables, name, source = read_toml(path), path.stem, str(scenario)
        ours = path == shipped().get(source)
        # Paths in a shipped scenario name the user's files, so they start in the working folder.
        folder = Path() if ours else path.parent
    if seeds is not None:
        own = tables.get("seeds")
        tables["seeds"] = {**own, "count": seeds} if isinstance(own, Mapping) else seeds
    try:
        parsed = Scenario.parse(tables)
        return resolve(
            parsed, TASKS, name=name, source=source, folder=folder, added=_listed(add), shipped=ours
        )
    except InputError as error:
        raise InputError(f"{source or 'scenario'}: {error}") from error.__cause__


def _find(scenario: str) -> Path:
    path = Path(scenario).expanduser()
    if path.is_file():
        return path
    if scenario in shipped():
        return shipped()[scenario]
    nearby = [str(file) for file in sorted(path.parent.glob("*.toml"))]
    raise unknown("scenario file or name", scenario, [*shipped(), *nearby])


def _cube_path(study: Study, out: str | Path | None) -> Path:
    return local_path(f"{study.name}.zarr" if out is None else out)


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _do_run(study: Study, seed: int, cell: int, position: int) -> dict[str, Any]:
    runner = Runner(study, None)
    stopwatch = Stopwatch(lambda _: None)
    with threadpool_limits(1), stopwatch.installed():
        sample = runner.generate(seed, cell)
        result, seconds = stopwatch.time(runner.prepare(sample, seed, cell, position), None)
        outcome = contained(
            study.variants[position].code,
            partial(runner.scorer.outcome, result, sample, {"seconds": seconds}, catch=False),
        )
    named: dict[str, Any] = dict(zip(study.score_names, outcome.scores or [], strict=True))
    del named[DIGEST]
    if outcome.details:
        named |= outcome.details.numbers | outcome.details.daily
    estimator = getattr(result, "estimator", result if hasattr(result, "fit") else None)
    return named | {"sample": sample, "result": result, "estimator": estimator}


def _cell_number(study: Study, cell: dict[str, Any]) -> int:
    for axis in cell.keys() - study.axes.keys():
        raise unknown("axis", axis, study.axes)
    positions = []
    for axis, values in study.axes.items():
        if axis not in cell and len(values) > 1:
            raise InputError(f"say which {axis} to replay, as in {axis}={values[0]}.")
        wanted = masked(cell.get(axis, values[0]), axis)
        matches = [at for at, value in enumerate(values) if _same(value, wanted)]
        if not matches:
            raise unknown(f"value of {axis}", wanted, values)
        positions.append(matches[0])
    return int(np.ravel_multi_index(positions, study.cell_shape)) if positions else 0


def _same(value: Any, typed: Any) -> bool:
    """Compare an axis value with one that may have come from the command line as text."""
    if isinstance(value, bool):
        return str(value).lower() == str(typed).lower()
    try:
        return value == (str(typed) if isinstance(value, str) else float(typed))
    except ValueError:
        return False
