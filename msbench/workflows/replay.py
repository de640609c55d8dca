"""Does one run of a study in the foreground, for debugging."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from msbench.engine.isolation.stopwatch import Stopwatch
from msbench.engine.runner import Runner
from msbench.engine.study import Study
from msbench.errors import InputError, unknown
from msbench.workflows.scenarios import ScenarioLike, load_study


def replay(scenario: ScenarioLike, /, algorithm: str, seed: int = 0, **cell: Any) -> dict[str, Any]:
    """Do one run in this process, where a debugger reaches it and its errors propagate.

    `cell` gives a value for each axis that has several. Returns the run's metrics and `seconds`,
    with the generated `sample` and the algorithm's `result`. No timeout applies.
    """
    return find_run(scenario, algorithm, seed, cell)()


def find_run(
    scenario: ScenarioLike, algorithm: str, seed: int, cell: dict[str, Any]
) -> Callable[[], dict[str, Any]]:
    """Check that the run exists, and return a function that does it."""
    study = load_study(scenario)
    labels = [variant.label for variant in study.variants]
    if algorithm not in labels:
        raise unknown("algorithm", algorithm, labels)
    if seed < 0:
        raise InputError(f"seed is {seed}; seeds count from 0.")
    return partial(_do_run, study, seed, _cell_number(study, cell), labels.index(algorithm))


def _do_run(study: Study, seed: int, cell: int, position: int) -> dict[str, Any]:
    runner = Runner(study, None)
    stopwatch = Stopwatch(lambda _: None)
    with threadpool_limits(1), stopwatch.installed():
        sample = runner.generate(seed, cell)
        result, seconds = stopwatch.time(runner.prepare(sample, seed, cell, position), None)
        scores = runner.score(result, sample, seconds)
    named = dict(zip(["seconds", *study.metrics], scores, strict=True))
    return named | {"sample": sample, "result": result}


def _cell_number(study: Study, cell: dict[str, Any]) -> int:
    for axis in cell.keys() - study.grid.keys():
        raise unknown("axis", axis, study.grid)
    positions = []
    for axis, values in study.axes.items():
        if axis not in cell and len(values) > 1:
            raise InputError(f"say which {axis} to replay, as in {axis}={values[0]}.")
        wanted = cell.get(axis, values[0])
        matches = [at for at, value in enumerate(values) if _same(value, wanted)]
        if not matches:
            raise unknown(f"value of {axis}", wanted, values)
        positions.append(matches[0])
    return int(np.ravel_multi_index(positions, study.grid_shape)) if positions else 0


def _same(value: Any, typed: Any) -> bool:
    """Compare an axis value with one that may have come from the command line as text."""
    if isinstance(value, bool):
        return str(value).lower() == str(typed).lower()
    try:
        return value == (str(typed) if isinstance(value, str) else float(typed))
    except ValueError:
        return False
