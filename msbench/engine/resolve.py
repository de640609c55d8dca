"""Checks a whole scenario against its task, before any work, and returns the Study."""

import inspect
import math
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msbench._parameters import declared
from msbench.cube.layout import DATASET, EVERYTHING, MAX_RUNS, RESERVED
from msbench.cube.privacy import masked
from msbench.engine.datasets import check_cells, resolve_datasets
from msbench.engine.parameters import Settable, refuse_repeats, sweep_points, within
from msbench.engine.plugins import find_plugin
from msbench.engine.scenario import AlgorithmTable, EvaluationTable, MetricTable, Scenario
from msbench.engine.scoring import MEMORY, PEAK_MEMORY, is_variable_name, wiring
from msbench.engine.study import Code, DataVariant, OwnMetric, Study, Variant, by_name, placeholder
from msbench.engine.task import Algorithm, EvaluationScheme, Metric, NotInstalled, Task
from msbench.errors import InputError, argument, unknown
from msbench.notes import inform, warn

MAX_CELLS = 1_000_000
MAX_LABELS = 10_000


def resolve(
    scenario: Scenario,
    tasks: Mapping[str, str],
    *,
    name: str,
    source: str,
    folder: Path,
    added: Sequence[Any] = (),
    shipped: bool = False,
) -> Study:
    """`tasks` gives each task's `module:name`; `folder` is where relative paths start.

    `added` are further algorithms. A `shipped` scenario goes without those that are not installed.
    """
    if scenario.task not in tasks:
        raise unknown("task", scenario.task, tasks)
    task: Task = pkgutil.resolve_name(tasks[scenario.task])
    with within("evaluation"):
        evaluation, axes = _evaluation(scenario.evaluation, task)
    _check_size(scenario, axes, len(added))
    datasets = resolve_datasets(scenario, task, folder)
    variants, own_metrics = [], []
    for label, table in scenario.algorithms.items():
        with within(f"algorithms.{label}"):
            try:
                variants += _variants(label, table, scenario.seeds.count, task, datasets, folder)
            except NotInstalled as error:
                if not shipped:
                    raise
                warn("left-out", f"Left out {label}: {error}")
    for method in added:
        address = method if isinstance(method, str) else ""
        label = address.rpartition(":")[2] or getattr(method, "__name__", type(method).__name__)
        with within(argument("add", address or label)):
            if label in {variant.entry for variant in variants}:
                raise InputError(f"the study already has an algorithm labelled {label}.")
            table = AlgorithmTable(method=method)
            [variant] = _variants(label, table, scenario.seeds.count, task, datasets, Path())
        variants.append(replace(variant, added=address))
    refuse_repeats("algorithms", [variant.label for variant in variants])
    for label, metric in scenario.metrics.items():
        with within(f"metrics.{label}"):
            own_metrics.append(_own_metric(label, metric, task, folder))
    _refuse_clashes(scenario, task, evaluation, axes)
    if scenario.store_labels and task.label_path is None:
        raise InputError(f"store_labels: the {task.name} task has no labels to store.")
    study = Study(
        name=name,
        source=source,
        task=scenario.task,
        task_address=tasks[scenario.task],
        seeds=scenario.seeds.count,
        first_seed=scenario.seeds.start,
        timeout=scenario.timeout,
        store_labels=scenario.store_labels,
        evaluation=evaluation,
        evaluation_axes=axes,
        datasets=datasets,
        variants=variants,
        metrics={key: metric.version for key, metric in task.metrics.items()},
        own_metrics=own_metrics,
    )
    check_cells(study, task)
    for variant in (each for each in variants if each.tuned):
        if not all(study.tuned(variant, cell) for cell in range(study.n_cells)):
            inform("not-tuned", f"{variant.label} is not `tuned` for every data set and horizon.")
    return study


def algorithm_parameters(algorithm: Algorithm) -> dict[str, inspect.Parameter]:
    supplied = {"random_state", *algorithm.fixed}
    if algorithm.parameters is None:
        supplied.update(list(inspect.signature(algorithm.fit).parameters)[:2])
    parameters = declared(algorithm.parameters or algorithm.fit)
    return {key: parameter for key, parameter in parameters.items() if key not in supplied}


def _check_size(scenario: Scenario, axes: dict[str, list[Any]], n_added: int) -> None:
    if not scenario.algorithms and not n_added:
        raise InputError("[algorithms] is empty; add a table such as [algorithms.NAME].")
    algorithms, datasets = (
        sum(math.prod(map(len, table.sweep.values())) for table in tables.values())
        for tables in (scenario.algorithms, scenario.datasets)
    )
    algorithms += n_added
    cells = max(datasets, 1) * math.prod(map(len, (scenario.grid | axes).values()))
    for count, limit, what in [
        (scenario.seeds.count * cells * algorithms, MAX_RUNS, "runs (seeds x grid x algorithms)"),
        (cells, MAX_CELLS, "grid cells"),
        (algorithms, MAX_LABELS, "algorithms, sweeps included"),
        (datasets, MAX_LABELS, "data sets, sweeps included"),
    ]:
        if count > limit:
            raise InputError(f"{count:,} {what} is past the limit of {limit:,}; split the study.")


def _evaluation(table: EvaluationTable, task: Task) -> tuple[EvaluationScheme, dict[str, Any]]:
    """Return the settings that all runs share, and the values of those that are axes."""
    given, axes = table.model_dump(exclude_none=True), {}
    for key in [key for key in given if isinstance(given[key], list)]:
        if (axis := key.removesuffix("s")) not in task.axes:
            raise InputError(f"the {task.name} task has no {key}.")
        if axis in given:
            raise InputError(f"set {axis} or {key}, but not both.")
        refuse_repeats(key, given[key])
        axes[axis] = sorted(given.pop(key))
    # A study with `modes` counts as live, so that its markets do not depend on which it lists.
    settings: dict[str, Any] = {"mode": "live" if "mode" in axes else task.modes[0]} | given
    if settings["mode"] not in task.modes:
        raise InputError(f"the {task.name} task has no {settings['mode']} mode.")
    evaluation = replace(EvaluationScheme(refit=task.refit), **settings)
    if not evaluation.live and len(settings) > 1:
        raise InputError(f'{list(settings)[1]} applies only with mode = "live".')
    return evaluation, axes


def _refuse_clashes(
    scenario: Scenario, task: Task, evaluation: EvaluationScheme, axes: dict[str, Any]
) -> None:
    """Axes, swept parameters and metrics share the cube's one set of names."""
    taken = RESERVED | {*task.metrics, *task.daily, *axes}
    if not scenario.datasets:
        taken -= {"dataset", "dataset_entry", "generator"}
    if not (scenario.store_labels or evaluation.live):
        taken -= {"date", "truth"}
    taken |= {f"daily_{label}" for label, table in scenario.metrics.items() if table.daily}
    for axis in taken & set(scenario.grid):
        raise InputError(f"grid.{axis}: the cube already uses the name {axis!r}.")
    taken |= set(scenario.grid)
    for label in ((taken | RESERVED) - set(task.metrics)) & set(scenario.metrics):
        raise InputError(f"metrics.{label}: the cube already uses the name {label!r}.")
    taken |= set(scenario.metrics)
    for section in ("datasets", "algorithms"):
        tables = getattr(scenario, section)
        for label, table in tables.items():
            for swept in taken & set(table.sweep):
                raise InputError(
                    f"{section}.{label}.sweep.{swept}: {swept!r} is already an axis or a variable "
                    "of the cube. Give each value an entry of its own, with `params`."
                )
        taken |= {swept for table in tables.values() for swept in table.sweep}


def _own_metric(label: str, table: MetricTable, task: Task, folder: Path) -> OwnMetric:
    if not is_variable_name(label):
        raise InputError("a metric's name is made of letters, digits, `_` and `-`.")
    method = label if table.method is None else table.method
    offered = {name: metric for name, metric in task.metrics.items() if metric.compute}
    offered[PEAK_MEMORY] = MEMORY
    if label in task.metrics and (method != label or label not in offered):
        raise InputError(
            f"the {task.name} task already has a metric {label!r}; choose another name."
        )
    if not isinstance(method, str) or ":" in method:
        settable, metric = Settable(*find_plugin(method, folder), folder), Metric(label, "neither")
    elif method in offered:
        metric = offered[method]
        own = dict(list(declared(metric.compute).items())[2:]) if metric.compute else {}
        settable = Settable(Code(method, metric.version), metric.compute, folder, own)
    else:
        raise InputError(f"{unknown('metric', method, offered)} Name your own as file.py:name.")
    params = settable.all_typed(table.params)
    if settable.code.is_plugin:
        wiring(settable.function, params, task.inputs)
    settings = table.model_dump(include={"better", "long_name"}, exclude_none=True)
    if table.bounds is not None:
        if not table.bounds[0] < table.bounds[1]:
            raise InputError("`bounds` are the least value, then the greatest; either may be inf.")
        settings["bounds"] = tuple(table.bounds)
    if table.daily and not (task.daily and settable.code.is_plugin):
        raise InputError("`daily` is for a metric of your own, in a task whose rows are days.")
    metric = replace(metric, compute=None, **settings)
    return OwnMetric(label, settable.code, params, metric, table.daily)


def _variants(
    label: str,
    table: AlgorithmTable,
    seeds: int,
    task: Task,
    datasets: list[DataVariant],
    folder: Path,
) -> list[Variant]:
    if label == EVERYTHING or label.startswith(DATASET) or not label.strip():
        raise InputError(f"choose another label; `{argument('rerun', EVERYTHING)}` needs this one.")
    method = label if table.method is None else table.method
    given, wrapped = dict(table.params), None
    if isinstance(method, str) and ":" not in method:
        settable, fixed = _built_in(method, task, folder), {}
        # Where the built-in wraps a plug-in, the run is known by that plug-in's code.
        if ":" in str(given.get(wraps := task.algorithms[method].wraps)):
            wrapped = Settable(*find_plugin(given.pop(wraps), folder), folder)
            fixed = {wraps: wrapped.code.name, method: f"version {settable.code.version}"}
            if wrapped.default_files(()) and "params" not in table.sweep:
                given.setdefault("params", {})
    else:
        settable = Settable(*find_plugin(method, folder), folder)
        fixed = settable.default_files({*given, *table.sweep})

    def typed(key: str, value: Any) -> Any:
        substitutes = [each for data in datasets for each in data.substitutes(value)]
        if placeholder(value):
            for substitute in substitutes:
                settable.typed(key, substitute)
            return value
        value = settable.typed(key, value)
        return wrapped.all_typed(value or {}) if wrapped and key == "params" else value

    params = fixed | {key: typed(key, value) for key, value in given.items()}
    if table.seeds and table.seeds > seeds:
        text = f"{label} runs on the study's {seeds} seeds, not its own {table.seeds}."
        inform("fewer-seeds", text)
    tuned = {
        data: {at: {k: typed(k, v) for k, v in each.items()} for at, each in by_horizon.items()}
        for data, by_horizon in table.tuned.items()
    }
    if tuned and table.sweep:
        raise InputError("an algorithm has `tuned` or `sweep`, but not both.")
    code, own_seeds = (wrapped or settable).code, min(table.seeds or seeds, seeds)
    return [
        Variant(masked(label + end), label, code, params | swept, by_name(swept), own_seeds, tuned)
        for end, swept in sweep_points(table.sweep, params, typed)
    ]


def _built_in(method: str, task: Task, folder: Path) -> Settable:
    if method not in task.algorithms:
        error = unknown("algorithm", method, task.algorithms)
        raise InputError(f"{error} Name your own as file.py:name.")
    algorithm = task.algorithms[method]
    algorithm.check_installed(method)
    code, function = Code(method, algorithm.version), algorithm.parameters or algorithm.fit
    return Settable(code, function, folder, algorithm_parameters(algorithm))
