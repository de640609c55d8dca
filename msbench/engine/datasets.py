"""Checks a scenario's `[data]` or `[datasets.*]`, and its grid, against their generators."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

import numpy as np

from msbench._parameters import checked, declared
from msbench.cube.attributes import SeedsVary
from msbench.cube.privacy import masked
from msbench.engine.parameters import Settable, refuse_repeats, sweep_points, within
from msbench.engine.plugins import find_plugin
from msbench.engine.scenario import DatasetTable, Scenario
from msbench.engine.study import Code, DataVariant, File, Study, by_name, canonical, map_leaves
from msbench.engine.task import EvaluationScheme, Generator, Task
from msbench.errors import InputError, unknown

_MOST_CELLS_CHECKED = 2000


def generator_parameters(make: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return what a scenario may set: everything after the random generator."""
    rng = next(iter(inspect.signature(make).parameters), None)
    return {
        key: parameter
        for key, parameter in declared(make).items()
        if key != rng and parameter.annotation is not EvaluationScheme
    }


def resolve_datasets(scenario: Scenario, task: Task, folder: Path) -> list[DataVariant]:
    if scenario.data is not None and scenario.datasets:
        raise InputError("a scenario has [data] or [datasets.NAME], but not both.")
    if scenario.data is None and not scenario.datasets:
        raise InputError(f"`data` is missing; {Scenario.required}.")
    tables = dict(scenario.datasets)
    for label in [label for label in tables if not label.strip()]:
        raise InputError(f"datasets.{label!r}: choose another label.")
    if scenario.data is not None:
        params = dict(scenario.data)
        own = {key: params.pop(key, None) for key in ("generator", "seeds_vary")}
        tables[""] = DatasetTable.model_construct(params=params, **own)
    datasets = []
    for label, table in tables.items():
        datasets += _Entry(label, table, task, folder).variants(scenario.grid)
    refuse_repeats("datasets", [data.label for data in datasets])
    return datasets


def check_cells(study: Study, task: Task) -> None:
    """Let each built-in generator refuse the cells that it cannot make."""
    most = _MOST_CELLS_CHECKED // len(study.datasets) or 1
    for data in study.datasets:
        if (generator := task.generators.get(data.code.name)) and generator.check:
            told = [{"evaluation": each} for each in study.evaluations]
            for settings in told if "evaluation" in declared(generator.make) else [{}]:
                _check_cells(generator.check, data, settings, most)


class _Entry:
    """One table of data, with its generator. The label of `[data]` is empty."""

    def __init__(self, label: str, table: DatasetTable, task: Task, folder: Path) -> None:
        self._label, self._table = label, table
        self._key = f"datasets.{label}" if label else "data"
        name: Any = label or None if table.generator is None else table.generator
        with within(f"{self._key}.generator"):
            if isinstance(name, str) and ":" not in name:
                if name not in task.generators:
                    raise unknown("generator", name, task.generators)
                self._generator = task.generators[name]
                self._code = Code(name, self._generator.version)
            elif isinstance(name, str) or callable(name):
                self._code, make = find_plugin(name, folder)
                self._generator = Generator(make, version=0)
            else:
                raise InputError(f"name one of {', '.join(task.generators)}, or a plug-in.")
        self._parameters = generator_parameters(self._generator.make)
        self._settable = Settable(self._code, self._generator.make, folder, self._parameters)

    def variants(self, axes: dict[str, list[Any]]) -> list[DataVariant]:
        table = self._table
        with within(self._key):
            given = {key: self._typed(key, value) for key, value in table.params.items()}
            points = sweep_points(table.sweep, given, self._typed)
        grid = {}
        for axis, values in axes.items():
            with within(f"grid.{axis}" + (f", for {self._key}" if self._label else "")):
                if axis in given or axis in table.sweep:
                    raise InputError(f"it is also set in [{self._key}]; keep one of the two.")
                grid[axis] = _as_axis([self._typed(axis, value) for value in values])
            refuse_repeats(f"grid.{axis}", grid[axis])
        with within(self._key):
            given |= self._settable.default_files({*given, *grid, *table.sweep})
            given |= self._defaults({*given, *grid, *table.sweep})
        defaults = {
            key: canonical(parameter.default)
            for key, parameter in self._parameters.items()
            if parameter.default is not parameter.empty and key not in self._generator.keyed
        }
        # Under [data], a plug-in's defaults seed its markets too, as they did in cube format 1.
        if self._code.is_plugin and not self._label:
            defaults = {}
        return [
            DataVariant(
                label=masked(self._label + suffix),
                entry=self._label,
                code=self._code,
                fixed=given | swept,
                grid=grid,
                swept=canonical(by_name(swept)),
                defaults=defaults,
                seeds_vary=self._seeds_vary(given | swept | {k: v[0] for k, v in grid.items()}),
            )
            for suffix, swept in points
        ]

    def _typed(self, key: str, value: Any) -> Any:
        locate = self._generator.locate.get(key) if key in self._parameters else None
        if locate and isinstance(value, list):
            checked(self._generator.make, key, [Path(str(each)) for each in value])
            return [self._typed(key, each) for each in value]
        if locate and isinstance(value, str) and (path := locate(value)):
            return _located(path, value)
        if key in self._parameters:
            # A plug-in's annotations may be loose, but a count must arrive as an int.
            if self._code.is_plugin and self._parameters[key].annotation in (int, float):
                return checked(self._generator.make, key, value)
        elif key in Scenario.model_fields and not self._settable.takes_any:
            raise InputError(f"`{key}` belongs at the top of the file, above any [table].")
        return self._settable.typed(key, value)

    def _defaults(self, given: set[str]) -> dict[str, Any]:
        """Return the defaults of the parameters not `given`; of a plug-in's, only the scalars."""
        defaults = {key: p.default for key, p in self._parameters.items() if key not in given}
        for key in [key for key in defaults if defaults[key] is inspect.Parameter.empty]:
            where = "`params`" if self._label else "[data]"
            raise InputError(f"{self._code.name} needs `{key}`; set it in {where} or [grid].")
        return {
            key: default
            for key, default in defaults.items()
            if not self._code.is_plugin or isinstance(default, str | int | float | None)
        }

    def _seeds_vary(self, params: dict[str, Any]) -> SeedsVary | None:
        if not self._code.is_plugin:
            if self._table.seeds_vary is not None:
                raise InputError(f"{self._key}.seeds_vary: only a plug-in needs to be told.")
            rule = self._generator.seeds_vary
            return rule if isinstance(rule, str) else rule(params)
        varies = self._table.seeds_vary or getattr(self._generator.make, "seeds_vary", None)
        if varies not in (None, *get_args(SeedsVary)):
            raise unknown(f"seeds_vary of {self._code.name}", varies, get_args(SeedsVary))
        return varies


@cache
def _located(path: Path, name: str) -> File:
    """Data sets that name the same public data share one copy, in memory and when it is sent."""
    return replace(File.read(str(path), Path()), written=name)


def _as_axis(values: list[Any]) -> list[Any]:
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        if not all(abs(value) < 2**63 for value in values):
            raise InputError("an axis holds finite numbers below 2^63.")
        return sorted(map(float, values) if float in kinds else values)
    if kinds not in ({str}, {bool}, {File}):
        raise InputError("an axis holds numbers, or text, or true and false; not lists or a mix.")
    return sorted(values) if kinds == {bool} else values


def _check_cells(
    check: Callable[..., object], data: DataVariant, told: dict[str, Any], most: int
) -> None:
    fixed = map_leaves(_as_path, data.fixed) | told
    key = f"datasets.{data.label}" if data.label else ""
    for positions in dict.fromkeys(_cells_to_check([*map(len, data.grid.values())], most)):
        cell = {k: _as_path(data.grid[k][at]) for k, at in zip(data.grid, positions, strict=True)}
        try:
            check(fixed | cell)
        except InputError as error:
            at = ", ".join(f"{axis} = {value}" for axis, value in cell.items())
            where = ", ".join(filter(None, [key, at and f"grid at {at}"])) or "data"
            raise InputError(f"{where}: {error}") from None


def _as_path(value: Any) -> Any:
    return value.path if isinstance(value, File) else value


def _cells_to_check(shape: list[int], most: int) -> Iterator[tuple[int, ...]]:
    """Yield every cell of a small grid. Of a large one, yield its corners and its diagonal."""
    if math.prod(shape) <= most:
        yield from np.ndindex(*shape)
        return
    yield from itertools.islice(itertools.product(*({0, n - 1} for n in shape)), most // 2)
    diagonal = np.linspace(0, np.subtract(shape, 1), most // 2 + 2).round().astype(int)
    yield from map(tuple, diagonal)
