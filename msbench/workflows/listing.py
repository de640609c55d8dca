"""Lists the shipped scenarios, and each task's generators, algorithms and metrics."""

import inspect
import json
import pkgutil
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

import msbench
from msbench.errors import unknown
from msbench.tasks import TASKS

_INDENT = 24


def _scenario_folder() -> Path:
    package = Path(msbench.__file__).parent
    # Inside the package in a wheel; beside it in a checkout.
    inside = package / "scenarios"
    return inside if inside.is_dir() else package.parent / "scenarios"


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_scenario_folder().glob("*.toml"))}


def _entry(name: str, *paragraphs: str) -> str:
    lines = [line for text in paragraphs for line in textwrap.wrap(text, 100 - _INDENT)]
    return f"  {name} ".ljust(_INDENT) + f"\n{' ' * _INDENT}".join(lines)


def _signature(parameters: Mapping[str, inspect.Parameter]) -> str:
    def shown(name: str, default: object) -> str:
        if default is inspect.Parameter.empty:
            return f"{name} (required)"
        return name if default is None else f"{name}={json.dumps(default, default=str)}"

    listed = ", ".join(shown(name, parameter.default) for name, parameter in parameters.items())
    return f"({listed})" if listed else ""


def _describe(task_name: str) -> Iterator[str]:
    from msbench.engine.datasets import generator_parameters
    from msbench.engine.resolve import algorithm_parameters

    task = pkgutil.resolve_name(TASKS[task_name])
    yield f"\nGenerators of the {task.name} task"
    for name, generator in task.generators.items():
        summary = (inspect.getdoc(generator.make) or "").partition("\n")[0]
        yield _entry(name, summary, _signature(generator_parameters(generator.make)))
    yield f"\nAlgorithms of the {task.name} task"
    for name, algorithm in task.algorithms.items():
        yield _entry(name, algorithm.summary, _signature(algorithm_parameters(algorithm)))
    yield f"\nMetrics of the {task.name} task"
    for name, metric in task.metrics.items():
        better = "" if metric.better == "neither" else f"; {metric.better} is better"
        yield _entry(name, metric.long_name + better)


def listing(task: str | None = None) -> str:
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    lines = [f"Scenarios, whose files are in {_scenario_folder()}"]
    for name, path in shipped().items():
        lines.append(_entry(name, path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")))
    for name in [task] if task else TASKS:
        lines.extend(_describe(name))
    return "\n".join(lines)
