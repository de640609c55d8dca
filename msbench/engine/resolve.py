"""Checks a whole scenario against its task, before any work, and returns the Study."""

import inspect
import itertools
import logging
import math
import pkgutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from msbench._parameters import checked, declared
from msbench.cube.layout import EVERYTHING, MAX_RUNS
from msbench.engine.plugins import Settings, find_plugin, read_file
from msbench.engine.scenario import AlgorithmTable, Scenario
from msbench.engine.study import (
    Code,
    File,
    Study,
    Variant,
    by_name,
    canonical,
    map_leaves,
    placeholder,
)
from msbench.engine.task import Algorithm, Generator, Task
from msbench.errors import InputError, argument, unknown

MAX_CELLS = 1_000_000
MAX_ALGORITHMS = 10_000
_CUBE_NAMES = {
    *("seed", "algorithm", "method", "entry", "status", "reason", "processor", "seconds"),
    *("labels", "step"),
}

logger = logging.getLogger(__name__)


def resolve(
    scenario: Scenario, tasks: Mapping[str, str], *, name: str, source: str, folder: Path
) -> Study:
    """`tasks` gives each task's `module:name`; `folder` is where relative paths start."""
    if scenario.task not in tasks:
        raise unknown("task", scenario.task, tasks)
    _check_size(scenario)
    task: Task = pkgutil.resolve_name(tasks[scenario.task])
    generator, fixed, grid = _resolve_data(scenario, task, folder)
    values = {key: [value] for key, value in fixed.items()} | grid
    variants = []
    for label, table in scenario.algorithms.items():
        with _within(f"algorithms.{label}"):
            variants += _variants(label, table, scenario.seeds, task, values, folder)
    _refuse_repeats("algorithms", [variant.label for variant in variants])
    taken = _CUBE_NAMES | set(task.metrics)
    for axis in taken & set(grid):
        raise InputError(f"grid.{axis}: the cube already uses the name {axis!r}.")
    for label, table in scenario.algorithms.items():
        for swept in (taken | set(grid)) & set(table.sweep):
            raise InputError(
                f"algorithms.{label}.sweep.{swept}: {swept!r} is already an axis or a variable "
                "of the cube. Give each value an entry of its own, with `method` and `params`."
            )
    return Study(
        name=name,
        source=source,
        task=scenario.task,
        task_address=tasks[scenario.task],
        seeds=scenario.seeds,
        timeout=scenario.timeout,
        store_labels=_stores_labels(scenario, task),
        generator=generator,
        fixed=fixed,
        grid=grid,
        variants=variants,
        metrics={key: metric.version for key, metric in task.metrics.items()},
    )


def generator_parameters(make: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return what a scenario may set: everything after the random generator."""
    rng = next(iter(inspect.signature(make).parameters), None)
    return {key: parameter for key, parameter in declared(make).items() if key != rng}


def algorithm_parameters(algorithm: Algorithm) -> dict[str, inspect.Parameter]:
    supplied = {"random_state", *algorithm.fixed}
    if algorithm.parameters is None:
        supplied.update(list(inspect.signature(algorithm.fit).parameters)[:2])
    parameters = declared(algorithm.parameters or algorithm.fit)
    return {key: parameter for key, parameter in parameters.items() if key not in supplied}


@contextmanager
def _within(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error.__cause__


def _check_size(scenario: Scenario) -> None:
    if not scenario.algorithms:
        raise InputError("[algorithms] is empty; add a table such as [algorithms.NAME].")
    cells = math.prod(map(len, scenario.grid.values()))
    algorithms = sum(math.prod(map(len, t.sweep.values())) for t in scenario.algorithms.values())
    for count, limit, what in [
        (scenario.seeds * cells * algorithms, MAX_RUNS, "runs (seeds x grid x algorithms)"),
        (cells, MAX_CELLS, "grid cells"),
        (algorithms, MAX_ALGORITHMS, "algorithms, sweeps included"),
    ]:
        if count > limit:
            raise InputError(f"{count:,} {what} is past the limit of {limit:,}; split the study.")


def _stores_labels(scenario: Scenario, task: Task) -> bool:
    if scenario.store_labels and task.label_path is None:
        raise InputError(f"store_labels: the {task.name} task has no labels to store.")
    return scenario.store_labels


def _refuse_repeats(key: str, values: list[Any]) -> None:
    if not values:
        raise InputError(f"{key} is empty; give it at least one value.")
    value, count = Counter(map(repr, canonical(values))).most_common(1)[0]
    if count > 1:
        raise InputError(f"{key}: {value} is repeated; list each value once.")


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _mentions_path(annotation: Any) -> bool:
    return annotation is Path or any(map(_mentions_path, get_args(annotation)))


def _resolve_data(
    scenario: Scenario, task: Task, folder: Path
) -> tuple[Code, dict[str, Any], dict[str, list[Any]]]:
    given = dict(scenario.data)
    name = given.pop("generator", None)
    with _within("data.generator"):
        if not isinstance(name, str) and not callable(name):
            raise InputError(f"name one of {', '.join(task.generators)}, or a plug-in.")
        if callable(name) or ":" in name:
            code, make = find_plugin(name, folder)
            generator = Generator(make, version=0)
        elif name in task.generators:
            generator = task.generators[name]
            code = Code(name, generator.version)
        else:
            raise unknown("generator", name, task.generators)
    parameters = generator_parameters(generator.make)

    def typed(key: str, value: Any) -> Any:
        if key not in parameters:
            if _takes_any_keyword(generator.make):
                return value
            if key in Scenario.model_fields:
                raise InputError(f"`{key}` belongs at the top of the file, above any [table].")
            raise unknown(f"parameter of {name}", key, parameters)
        annotation = parameters[key].annotation
        if _mentions_path(annotation):
            checked(generator.make, key, map_leaves(_as_path, value))
            return map_leaves(lambda v: read_file(v, folder) if isinstance(v, str) else v, value)
        # A plug-in's annotations may be loose, so only plain numbers are held to them.
        if code.is_plugin and annotation not in (int, float):
            return value
        return checked(generator.make, key, value)

    with _within("data"):
        fixed = {key: typed(key, value) for key, value in given.items()}
    grid = {}
    for axis, values in scenario.grid.items():
        with _within(f"grid.{axis}"):
            if axis in given:
                raise InputError("it is also set in [data]; keep one of the two.")
            grid[axis] = _as_axis([typed(axis, value) for value in values])
        _refuse_repeats(f"grid.{axis}", grid[axis])
    for key in [key for key in parameters if key not in fixed and key not in grid]:
        default = parameters[key].default
        if default is inspect.Parameter.empty:
            raise InputError(f"data: {name} needs `{key}`; set it in [data] or [grid].")
        if default is not None and _mentions_path(parameters[key].annotation):
            fixed[key] = typed(key, map_leaves(str, default))
        elif not code.is_plugin or _is_plain(default):
            fixed[key] = default
    if generator.check is not None:
        _check_cells(generator.check, fixed, grid)
    return code, fixed, grid


def _as_path(value: Any) -> Any:
    return Path(value) if isinstance(value, str) else value


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float | None)


def _as_axis(values: list[Any]) -> list[Any]:
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        if not all(math.isfinite(value) and abs(value) < 2**63 for value in values):
            raise InputError("an axis holds finite numbers below 2^63.")
        return sorted(map(float, values) if float in kinds else values)
    if kinds not in ({str}, {bool}, {File}):
        raise InputError("an axis holds numbers, or text, or true and false; not lists or a mix.")
    return sorted(values) if kinds == {bool} else values


def _check_cells(
    check: Callable[[Mapping[str, Any]], None], fixed: dict[str, Any], grid: dict[str, list[Any]]
) -> None:
    fixed, grid = map_leaves(lambda v: v.path if isinstance(v, File) else v, [fixed, grid])
    for values in itertools.product(*grid.values()):
        cell = dict(zip(grid, values, strict=True))
        try:
            check(fixed | cell)
        except InputError as error:
            where = ", ".join(f"{key} = {value}" for key, value in cell.items())
            raise InputError(f"{f'grid at {where}' if cell else 'data'}: {error}") from None


def _variants(
    label: str,
    table: AlgorithmTable,
    seeds: int,
    task: Task,
    cell_values: dict[str, list[Any]],
    folder: Path,
) -> list[Variant]:
    if label == EVERYTHING or not label.strip():
        raise InputError(f"choose another label; `{argument('rerun', EVERYTHING)}` needs this one.")
    method = label if table.method is None else table.method
    if isinstance(method, str) and ":" not in method:
        (code, typed), files = _find_built_in(method, task), {}
    else:
        plugin = Settings(method, task.name, {*table.params, *table.sweep}, folder)
        code, typed, files = plugin.code, plugin.typed, plugin.default_files()

    def resolved(key: str, value: Any) -> Any:
        def known(leaf: Any) -> None:
            if (name := placeholder(leaf)) and name not in cell_values:
                raise unknown("generator parameter", name, cell_values)

        map_leaves(known, value)
        if name := placeholder(value):
            for substitute in cell_values[name]:
                typed(key, substitute)
            return value
        return typed(key, value)

    params = files | {key: resolved(key, value) for key, value in table.params.items()}
    sweep = {key: [resolved(key, v) for v in table.sweep[key]] for key in sorted(table.sweep)}
    for key, values in sweep.items():
        _refuse_repeats(f"sweep.{key}", values)
        if key in params:
            raise InputError(f"{key} is in both `params` and `sweep`; keep one of the two.")
    if table.seeds and table.seeds > seeds:
        logger.info("%s runs on the study's %d seeds, not its own %d.", label, seeds, table.seeds)
    own_seeds = min(table.seeds or seeds, seeds)
    points = [dict(zip(sweep, point, strict=True)) for point in itertools.product(*sweep.values())]
    return [
        Variant(label + _suffix(swept), label, code, params | swept, by_name(swept), own_seeds)
        for swept in points
    ]


def _suffix(swept: dict[str, Any]) -> str:
    settings = ",".join(f"{key}={value}" for key, value in canonical(by_name(swept)).items())
    return f"[{settings}]" if swept else ""


def _find_built_in(method: str, task: Task) -> tuple[Code, Callable[[str, Any], Any]]:
    """Return the algorithm's identity, and a function that checks and types one parameter."""
    if method not in task.algorithms:
        raise unknown("algorithm", method, task.algorithms)
    algorithm = task.algorithms[method]
    algorithm.check_installed(method)
    parameters = algorithm_parameters(algorithm)

    def typed(key: str, value: Any) -> Any:
        if key not in parameters:
            raise unknown(f"parameter of {method}", key, parameters)
        return checked(algorithm.parameters or algorithm.fit, key, value)

    return Code(method, algorithm.version), typed
