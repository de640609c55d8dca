"""Checks a scenario's `[data]` or `[datasets.*]`, and its grid, against their generators."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np

from msbench._parameters import all_checked, checked, declared
from msbench.cube.attributes import SeedsVary
from msbench.engine.plugins import find_plugin, read_file
from msbench.engine.scenario import DatasetTable, Scenario
from msbench.engine.settings import (
    mentions_path,
    refuse_repeats,
    sweep_points,
    takes_any_keyword,
    within,
)
from msbench.engine.study import Code, DataVariant, File, by_name, canonical, map_leaves
from msbench.engine.task import Evaluation, Generator, Task
from msbench.errors import InputError, unknown

_MOST_CELLS_CHECKED = 2000


def generator_parameters(make: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return what a scenario may set: everything after the random generator."""
    rng = next(iter(inspect.signature(make).parameters), None)
    return {
        key: parameter
        for key, parameter in declared(make).items()
        if key != rng and parameter.annotation is not Evaluation
    }


def resolve_datasets(
    scenario: Scenario, task: Task, evaluation: Evaluation, folder: Path
) -> list[DataVariant]:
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
    for data in datasets:
        if not data.code.is_plugin:
            generator = task.generators[data.code.name]
            _check_cells(generator, data, evaluation, _MOST_CELLS_CHECKED // len(datasets) or 1)
    return datasets


class _Entry:
    """One table of data, with its generator. The label of `[data]` is empty."""

    def __init__(self, label: str, table: DatasetTable, task: Task, folder: Path) -> None:
        self._label, self._table, self._folder = label, table, folder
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
                grid[axis] = _as_axis(self._all_typed(axis, values))
            refuse_repeats(f"grid.{axis}", grid[axis])
        with within(self._key):
            given |= self._unset({*given, *grid, *table.sweep})
        defaults = {
            key: canonical(parameter.default)
            for key, parameter in self._parameters.items()
            if parameter.default is not parameter.empty and key not in self._generator.keyed
        }
        # Under [data], a plug-in keeps the markets that cubes of format 1 hold.
        if self._code.is_plugin and not self._label:
            defaults = {}
        return [
            DataVariant(
                label=self._label + suffix,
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

    def _is_held_to_annotation(self, key: str) -> bool:
        """A plug-in's annotations may be loose, so only plain numbers are held to them."""
        annotation = self._parameters[key].annotation
        return annotation in (int, float) if self._code.is_plugin else not mentions_path(annotation)

    def _typed(self, key: str, value: Any) -> Any:
        make = self._generator.make
        if key not in self._parameters:
            if takes_any_keyword(make):
                return value
            if key in Scenario.model_fields:
                raise InputError(f"`{key}` belongs at the top of the file, above any [table].")
            raise unknown(f"parameter of {self._code.name}", key, self._parameters)
        if mentions_path(self._parameters[key].annotation):
            checked(make, key, map_leaves(lambda v: Path(v) if isinstance(v, str) else v, value))
            return map_leaves(
                lambda v: read_file(v, self._folder) if isinstance(v, str) else v, value
            )
        return checked(make, key, value) if self._is_held_to_annotation(key) else value

    def _all_typed(self, key: str, values: list[Any]) -> list[Any]:
        if key in self._parameters and self._is_held_to_annotation(key):
            return all_checked(self._generator.make, key, values)
        return [self._typed(key, value) for value in values]

    def _unset(self, given: set[str]) -> dict[str, Any]:
        """Return the defaults of the parameters that the scenario does not set."""
        defaults = {}
        for key, parameter in self._parameters.items():
            default = parameter.default
            if key in given:
                continue
            if default is parameter.empty:
                where = "`params`" if self._label else "[data]"
                raise InputError(f"{self._code.name} needs `{key}`; set it in {where} or [grid].")
            if default is not None and mentions_path(parameter.annotation):
                defaults[key] = self._typed(key, map_leaves(str, default))
            elif not self._code.is_plugin or isinstance(default, str | int | float | None):
                defaults[key] = default
        return defaults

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
    generator: Generator, data: DataVariant, evaluation: Evaluation, most: int
) -> None:
    if generator.check is None:
        return
    told = {"evaluation": evaluation} if "evaluation" in declared(generator.make) else {}
    fixed = map_leaves(_as_path, data.fixed) | told
    key = f"datasets.{data.label}" if data.label else ""
    for positions in dict.fromkeys(_cells_to_check([*map(len, data.grid.values())], most)):
        cell = {k: _as_path(data.grid[k][at]) for k, at in zip(data.grid, positions, strict=True)}
        try:
            generator.check(fixed | cell)
        except InputError as error:
            at = ", ".join(f"{axis} = {value}" for axis, value in cell.items())
            where = ", ".join(filter(None, [key, at and f"grid at {at}"])) or "data"
            raise InputError(f"{where}: {error}") from None


def _as_path(value: Any) -> Any:
    return value.path if isinstance(value, File) else value


def _cells_to_check(shape: list[int], most: int) -> Iterator[tuple[int, ...]]:
    """Yield every cell of a small grid. Of a large one, yield where limits bite: its corners, and
    the edges that leave its first and its last cell."""
    if math.prod(shape) <= most:
        yield from np.ndindex(*shape)
        return
    yield from itertools.islice(itertools.product(*({0, n - 1} for n in shape)), most // 2)
    for axis, length in enumerate(shape):
        for at in np.linspace(0, length - 1, min(length, most // 4 // len(shape) + 2), dtype=int):
            for corner in ([0] * len(shape), [n - 1 for n in shape]):
                yield (*corner[:axis], int(at), *corner[axis + 1 :])
