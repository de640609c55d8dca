"""A validated scenario as plain data: all that a worker needs to do any of its runs."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@dataclass(frozen=True)
class File:
    """A data file. It travels with the study, as workers share no disk."""

    written: str
    path: Path
    digest: str
    content: bytes = field(repr=False)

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
    """

    key: str
    root: Path
    modules: dict[str, str]
    files: dict[str, bytes] = field(repr=False)


@dataclass(frozen=True)
class Code:
    """A generator, algorithm or metric: a built-in with its version, or a plug-in with its hash.

    `origin` loads a plug-in, with the help of its `project`. `libraries` has the versions of those
    that it uses, and `packages` the hash of each installed one that is part of its identity.
    `format_1_version` is what cubes of that format knew the very same code by.
    """

    name: str
    version: int | str
    origin: Callable[[], Any] | None = field(default=None, compare=False, repr=False)
    project: Project | None = field(default=None, compare=False)
    libraries: dict[str, str] = field(default_factory=dict, compare=False)
    packages: dict[str, str] = field(default_factory=dict, compare=False)
    format_1_version: str | None = None

    @property
    def is_plugin(self) -> bool:
        return ":" in self.name


@dataclass(frozen=True)
class Variant:
    """One position along `algorithm`: a scenario's entry at one point of its sweep."""

    label: str
    entry: str
    code: Code
    params: dict[str, Any]
    swept: dict[str, Any]
    seeds: int


@dataclass(frozen=True)
class Study:
    """Runs are numbered in C order over `shape`, so counting up goes seed by seed."""

    name: str
    source: str
    task: str
    task_address: str
    seeds: int
    timeout: float | None
    store_labels: bool
    generator: Code
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    variants: list[Variant]
    metrics: dict[str, int]

    @property
    def codes(self) -> list[Code]:
        return [self.generator, *(variant.code for variant in self.variants)]

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.grid.values()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.seeds, *self.grid_shape, len(self.variants))

    @property
    def n_cells(self) -> int:
        return math.prod(self.grid_shape)

    @property
    def n_runs(self) -> int:
        return self.n_cells * sum(variant.seeds for variant in self.variants)

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The grid as the cube labels it."""
        return {name: as_written(values) for name, values in self.grid.items()}

    def cell(self, number: int) -> dict[str, Any]:
        """Return every generator parameter of one cell of the grid."""
        positions = np.unravel_index(number, self.grid_shape)
        axes = zip(self.grid.items(), positions, strict=True)
        return self.fixed | {name: values[at] for (name, values), at in axes}


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Return a copy of nested lists and tables with `change` applied to everything else."""
    if isinstance(value, dict):
        return {key: map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_leaves(change, item) for item in value)
    return change(value)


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


def canonical(value: Any) -> Any:
    """Return parameters as JSON values in which 1 equals 1.0 and files are known by content."""

    def leaf(item: Any) -> Any:
        return int(item) if isinstance(item, float) and item.is_integer() else item

    return as_written(map_leaves(leaf, by_content(value)))


def placeholder(value: Any) -> str | None:
    """Return the parameter that a value such as "{states}" stands for."""
    if isinstance(value, str) and value[:1] + value[-1:] == "{}" and value[1:-1].isidentifier():
        return value[1:-1]
    return None
