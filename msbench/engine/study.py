"""A validated scenario as plain data: all that a worker needs to do any of its runs."""

import hashlib
import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from msbench.cube.attributes import DataIdentity, SeedsVary
from msbench.cube.privacy import masked
from msbench.cube.status import DIGEST
from msbench.engine.task import EvaluationScheme, Metric
from msbench.errors import InputError, unknown

MAX_FILE_BYTES = 500_000_000


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@dataclass(frozen=True)
class File:
    """A data file. It travels with the study, as workers share no disk."""

    written: str
    path: Path
    digest: str
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, written: str, folder: Path) -> Self:
        """Read a file that a scenario in `folder` names."""
        path = folder / Path(written).expanduser()
        if not path.is_file():
            raise InputError(f"{path} is not a file; paths are relative to the scenario file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB a file.")
        content = path.read_bytes()
        return cls(written, path.absolute(), digest(content), content)

    def on_disk(self, folder: Path | None) -> Path:
        """Return a copy in `folder`, or with no folder the original."""
        if folder is None:
            return self.path
        copy = folder / f"msbench_{self.digest}" / self.path.name
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(self.content)
        return copy


@dataclass(frozen=True)
class Project:
    """The user's own files that a plug-in may load, by their paths below `root`.

    `modules` has each module's file, or a namespace package's folder. `key` changes with any byte.
    `libraries` has the version of each library that they import, and `packages` the exact hash of
    those that are part of the plug-in's identity.
    """

    key: str
    root: Path
    modules: dict[str, str]
    files: dict[str, bytes] = field(repr=False)
    libraries: dict[str, str]
    packages: dict[str, str]


@dataclass(frozen=True)
class Code:
    """A generator, algorithm or metric: a built-in with its version, or a plug-in with its hash.

    `origin` loads a plug-in, with the help of its `project`.
    `format_1_version` is the hash that cubes of that format recorded for the same plug-in.
    """

    name: str
    version: int | str
    origin: Callable[[], Any] | None = field(default=None, compare=False, repr=False)
    project: Project | None = field(default=None, compare=False)
    format_1_version: str | None = None

    @property
    def is_plugin(self) -> bool:
        return ":" in self.name


@dataclass(frozen=True)
class Variant:
    """One position along `algorithm`: a scenario's entry at one point of its sweep.

    `added` is the address that `--add` gave, if the scenario itself does not name the algorithm.
    `tuned` has parameters that replace `params`, by data set and then by horizon.
    """

    label: str
    entry: str
    code: Code
    params: dict[str, Any]
    swept: dict[str, Any]
    seeds: int
    tuned: dict[str, dict[str, dict[str, Any]]]
    added: str = ""


@dataclass(frozen=True)
class DataVariant:
    """One position along `dataset`, or with an empty label the scenario's `[data]`.

    A parameter that has its value in `defaults` does not seed the market. `seeds_vary` is None for
    a plug-in that does not declare it; the runs then detect it.
    """

    label: str
    entry: str
    code: Code
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    swept: dict[str, Any]
    defaults: dict[str, Any]
    seeds_vary: SeedsVary | None

    def keyed(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return those of `params` that the random stream depends on, in canonical form."""
        values = canonical(params).items()
        return {k: v for k, v in values if k not in self.defaults or v != self.defaults[k]}

    def substitutes(self, value: Any) -> list[Any]:
        """Return every value that the placeholders within `value` stand for."""
        offered = {name: [each] for name, each in self.fixed.items()} | self.grid
        names = list(filter(None, map(placeholder, leaves(value))))
        for name in [name for name in names if name not in offered]:
            owner = f"the data set {self.label}" if self.label else "the generator"
            raise unknown(f"parameter of {owner}", name, offered)
        return [each for name in names for each in offered[name]]

    @property
    def identity(self) -> DataIdentity:
        of_files = {axis: each for axis, each in self.grid.items() if isinstance(each[0], File)}
        files = {f"{axis} = {f.written}": f.digest for axis in of_files for f in of_files[axis]}
        # Unless it says otherwise, a plug-in that reads a file is assumed to sample from that file.
        reads_files = files or any(isinstance(leaf, File) for leaf in leaves(self.fixed))
        return DataIdentity(
            generator=self.code.name,
            version=self.code.version,
            params=self.keyed(self.fixed),
            files=files,
            seeds_vary=self.seeds_vary or ("sample" if reads_files else "data"),
            entry=self.entry,
            swept=self.swept,
        )


@dataclass(frozen=True)
class OwnMetric:
    """A metric that the scenario asks for: a plug-in, or a built-in with parameters."""

    label: str
    code: Code
    params: dict[str, Any]
    declared: Metric
    daily: bool = False

    @property
    def version(self) -> str:
        params = json.dumps(canonical(self.params), sort_keys=True) if self.params else ""
        return f"{self.code.name} {self.code.version} {params}".strip() + " daily" * self.daily


@dataclass(frozen=True)
class Study:
    """Runs are numbered in C order over `shape`, so counting up goes seed by seed.

    `seeds` counts them from `first_seed`. `metrics` has the versions of the task's metrics.
    `evaluation_axes` has the settings of `evaluation` that differ from cell to cell.
    """

    name: str
    source: str
    task: str
    task_address: str
    seeds: int
    first_seed: int
    timeout: float | None
    store_labels: bool
    evaluation: EvaluationScheme
    evaluation_axes: dict[str, list[Any]]
    datasets: list[DataVariant]
    variants: list[Variant]
    metrics: dict[str, int]
    own_metrics: list[OwnMetric]

    @property
    def codes(self) -> list[Code]:
        parts: list[Any] = [*self.datasets, *self.variants, *self.own_metrics]
        return [part.code for part in parts]

    @property
    def score_names(self) -> list[str]:
        """What an outcome's scores are, in order."""
        own = [metric.label for metric in self.own_metrics]
        return list(dict.fromkeys(["seconds", *self.metrics, *own, DIGEST]))

    @cached_property
    def grid(self) -> dict[str, list[Any]]:
        """The grid as the cube labels it, followed by the axes of the evaluation."""
        return {
            name: masked(as_written(values), name) if isinstance(values[0], File | str) else values
            for name, values in self.datasets[0].grid.items()
        } | self.evaluation_axes

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The axes between `seed` and `algorithm`. A cell is one value of each."""
        labels = [data.label for data in self.datasets]
        return ({"dataset": labels} if labels[0] else {}) | self.grid

    @cached_property
    def cell_shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.seeds, *self.cell_shape, len(self.variants))

    @cached_property
    def n_cells(self) -> int:
        return math.prod(self.cell_shape)

    @property
    def n_runs(self) -> int:
        return self.n_cells * sum(variant.seeds for variant in self.variants)

    def locate(self, run: int) -> tuple[int, int, int]:
        """Return a run's seed, its cell's number, and its algorithm's position."""
        market, position = divmod(run, len(self.variants))
        seed, cell = divmod(market, self.n_cells)
        return self.first_seed + seed, cell, position

    def data_of(self, cell: int) -> DataVariant:
        return self.datasets[cell * len(self.datasets) // self.n_cells]

    @cached_property
    def evaluations(self) -> list[EvaluationScheme]:
        """The evaluation at each point of its axes. Cells go through them in turn."""
        axes = self.evaluation_axes
        points = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
        return [replace(self.evaluation, **point) for point in points]

    def evaluation_of(self, cell: int) -> EvaluationScheme:
        return self.evaluations[cell % len(self.evaluations)]

    def tuned(self, variant: Variant, cell: int) -> dict[str, Any]:
        by_horizon = variant.tuned.get(self.data_of(cell).label, {})
        return by_horizon.get(str(self.evaluation_of(cell).horizon), {})

    @property
    def own_daily(self) -> dict[str, str]:
        """The long name of each daily array that the scenario's own metrics add."""
        return {f"daily_{m.label}": m.declared.long_name for m in self.own_metrics if m.daily}

    def cell(self, number: int) -> dict[str, Any]:
        """Return every generator parameter of one cell."""
        data = self.data_of(number)
        at = dict(zip(self.axes, np.unravel_index(number, self.cell_shape), strict=True))
        return data.fixed | {name: values[at[name]] for name, values in data.grid.items()}


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Return a copy of nested lists and tables with `change` applied to everything else."""
    if isinstance(value, dict):
        return {key: map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map_leaves(change, item) for item in value)
    return change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return found


def _storable(leaf: Any) -> Any:
    if isinstance(leaf, float) and not math.isfinite(leaf):
        return str(leaf)
    return leaf if isinstance(leaf, str | int | float | None) else str(leaf)


def by_name(value: Any) -> Any:
    return map_leaves(lambda v: v.written if isinstance(v, File) else v, value)


def by_content(value: Any) -> Any:
    return map_leaves(lambda v: f"file {v.digest}" if isinstance(v, File) else v, value)


def as_written(value: Any) -> Any:
    """Return parameters as JSON values, with files by the name that the scenario gave."""
    return json.loads(json.dumps(map_leaves(_storable, by_name(value))))


def int_if_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def canonical(value: Any) -> Any:
    """Return parameters as JSON values in which 1 equals 1.0 and files are known by content."""
    return as_written(map_leaves(int_if_whole, by_content(value)))


def placeholder(value: Any) -> str | None:
    """Return the parameter that a value such as "{states}" stands for."""
    if isinstance(value, str) and value[:1] + value[-1:] == "{}" and value[1:-1].isidentifier():
        return value[1:-1]
    return None
