"""What a cube holds apart from its numbers, and the rules for fitting two of them together."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from msbench._arrays import Indices
from msbench.cube.attributes import AlgorithmIdentity, DataIdentity, Identity
from msbench.errors import InputError, argument

MAX_RUNS = 50_000_000
EVERYTHING = "all"  # as a label to rerun


@dataclass(frozen=True)
class Layout:
    """`axes` has the grid's coordinates and then `algorithm`; seeds count from zero."""

    seeds: int
    axes: dict[str, list[Any]]
    identity: Identity
    metrics: dict[str, dict[str, str]]
    has_labels: bool

    @property
    def dims(self) -> tuple[str, ...]:
        return ("seed", *self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.seeds, *map(len, self.axes.values()))

    def positions(self, part: "Layout") -> list[Indices]:
        """Return where each of `part`'s coordinates lies here, along each axis after `seed`."""
        lookups = {name: {v: i for i, v in enumerate(values)} for name, values in self.axes.items()}
        return [np.array([at[v] for v in part.axes[name]]) for name, at in lookups.items()]

    def algorithm_coordinates(self) -> dict[str, list[Any]]:
        algorithms = [self.identity.algorithms[label] for label in self.axes["algorithm"]]
        coordinates = {key: [getattr(a, key) for a in algorithms] for key in ("method", "entry")}
        for name in dict.fromkeys(name for a in algorithms for name in a.swept):
            values = [a.swept.get(name) for a in algorithms]
            if all(value is None or type(value) in (int, float) for value in values):
                coordinates[name] = [math.nan if v is None else float(v) for v in values]
            else:
                coordinates[name] = ["" if v is None else str(v) for v in values]
        return coordinates


def another_cube() -> str:
    return f"choose another {argument('out')}"


def check_same_study(stored: Layout, wanted: Layout) -> None:
    """Refuse what no rerun can mend."""
    if (task := stored.identity.task) != wanted.identity.task:
        raise InputError(f"it holds a study of the {task} task; {another_cube()}.")
    if set(stored.axes) != set(wanted.axes):
        theirs, ours = (", ".join(layout.dims) for layout in (stored, wanted))
        raise InputError(
            f"its axes are ({theirs}) and this scenario's are ({ours}). "
            f"Other axes need a new cube; {another_cube()}."
        )


def merge(stored: Layout, wanted: Layout, replaced: Collection[str]) -> Layout:
    """Return the layout that holds both, or refuse to mix results that do not belong together."""
    old, new = stored.identity, wanted.identity
    algorithms = _as_defined_now(old, new)
    _refuse_changes(old, new.replace(algorithms=algorithms), replaced)
    identity = new.replace(
        data=new.data.replace(files=old.data.files | new.data.files),
        algorithms=old.algorithms | algorithms,
        metrics=old.metrics | new.metrics,
    )
    merged = Layout(
        seeds=max(stored.seeds, wanted.seeds),
        axes={
            name: _union(name, values, wanted.axes[name]) for name, values in stored.axes.items()
        },
        identity=identity,
        metrics=stored.metrics | wanted.metrics,
        has_labels=stored.has_labels or wanted.has_labels,
    )
    if (size := math.prod(merged.shape)) > MAX_RUNS:
        raise InputError(f"it would grow to {size:,} runs, past the limit of {MAX_RUNS:,}.")
    return merged


def _as_defined_now(old: Identity, new: Identity) -> dict[str, AlgorithmIdentity]:
    """Return the new algorithms, and the stored points of their sweeps as they would now run."""
    entries = {algorithm.entry: algorithm for algorithm in new.algorithms.values()}
    points = {}
    for label, stored in old.algorithms.items():
        if (entry := entries.get(stored.entry)) is not None:
            swept = {*stored.swept, *entry.swept}
            params = {key: value for key, value in entry.params.items() if key not in swept}
            params |= {key: value for key, value in stored.params.items() if key in swept}
            points[label] = entry.replace(params=params, swept=stored.swept)
    return points | new.algorithms


def _union(axis: str, old: list[Any], new: list[Any]) -> list[Any]:
    values = list(dict.fromkeys([*old, *new]))
    kinds = {type(value) for value in values}
    if kinds == {str}:
        return values
    if str in kinds:
        raise InputError(f"its {axis} axis would mix text and numbers; {another_cube()}.")
    return sorted(map(float, values) if float in kinds else values)


def _changes(old: dict[str, Any], new: dict[str, Any], keys: Collection[str]) -> list[str]:
    def shown(values: dict[str, Any], key: str) -> str:
        return json.dumps(values[key], sort_keys=True) if key in values else "unset"

    return [
        f"{key} was {shown(old, key)} and is now {shown(new, key)}"
        for key in sorted(keys)
        if shown(old, key) != shown(new, key)
    ]


def _code_changes(
    old: DataIdentity | AlgorithmIdentity, new: DataIdentity | AlgorithmIdentity, kind: str
) -> list[str]:
    if other_code := _changes(dict(old), dict(new), [kind]):
        return other_code
    changes = _changes(old.params, new.params, {*old.params, *new.params})
    if old.version != new.version:
        changes.append(f"the code of {getattr(new, kind)} changed ({old.version} to {new.version})")
    return changes


def _refuse_changes(old: Identity, new: Identity, replaced: Collection[str]) -> None:
    data = _code_changes(old.data, new.data, "generator")
    data += _changes(old.data.files, new.data.files, old.data.files.keys() & new.data.files.keys())
    metrics = _changes(old.metrics, new.metrics, old.metrics.keys() & new.metrics.keys())
    lines = [f"data: {c}" for c in data] + [f"version of the metric {c}" for c in metrics]
    reruns = [EVERYTHING] if lines else []
    for label, algorithm in new.algorithms.items():
        if label in old.algorithms and label not in replaced:
            changes = _code_changes(old.algorithms[label], algorithm, "method")
            lines += [f"{label}: {change}" for change in changes]
            reruns += [algorithm.entry] if changes and EVERYTHING not in reruns else []
    if lines:
        rerun = argument("rerun", list(dict.fromkeys(reruns)))
        raise InputError(
            "its results would be mixed with different ones.\n  "
            + "\n  ".join(lines)
            + f"\nAdd `{rerun}` to discard and replace them, or {another_cube()}."
        )
