"""What a cube holds apart from its numbers, and the rules for fitting two of them together."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from msbench._arrays import Indices
from msbench.cube.attributes import AlgorithmIdentity, DataIdentity, Identity
from msbench.cube.status import BOOKKEEPING, DIGEST, Status
from msbench.errors import InputError, argument

MAX_RUNS = 50_000_000
EVERYTHING = "all"  # as a label to rerun
DATASET = "datasets."  # before a data set's label, to rerun it
# The coordinates that are neither axes nor swept parameters.
DESCRIPTIVE = ("method", "entry", "sees_truth", "generator", "dataset_entry", "seeds_vary")
PATHS = "labels"  # the group of label paths
RESERVED = {
    *(*BOOKKEEPING, *DESCRIPTIVE, PATHS),
    *("seed", "dataset", "algorithm", "date", "step", "step_date", "truth", "seconds"),
}
# Dates are stored as NumPy holds them.
NO_DATE = np.iinfo(np.int64).min
DATE_UNITS = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}

_Swept = TypeVar("_Swept", AlgorithmIdentity, DataIdentity)


class Variable(NamedTuple):
    dims: tuple[str, ...]
    dtype: str
    fill: float
    attributes: Mapping[str, Any]


@dataclass(frozen=True)
class Layout:
    """`axes` has the coordinates after `seed`: any `dataset`, the grid's, and `algorithm`.

    `metrics` and `daily` have the attributes of each variable. `steps` is the length of the
    longest label path, or 0 where none are stored.
    """

    seeds: Sequence[int]
    axes: dict[str, list[Any]]
    identity: Identity
    metrics: dict[str, dict[str, Any]]
    steps: int = 0
    daily: dict[str, dict[str, Any]] = field(default_factory=dict)
    dates: Sequence[int] = ()

    @property
    def dims(self) -> tuple[str, ...]:
        return ("seed", *self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.seeds), *map(len, self.axes.values()))

    @property
    def sizes(self) -> dict[str, int]:
        runs = dict(zip(self.dims, self.shape, strict=True))
        return {"step": self.steps, "date": len(self.dates)} | runs

    def positions(self, part: "Layout") -> list[Indices]:
        """Return where each of `part`'s coordinates lies here, along each of `dims`."""
        lookups = {name: {v: i for i, v in enumerate(values)} for name, values in self.axes.items()}
        seeds = np.searchsorted(as_array(self.seeds), as_array(part.seeds))
        return [seeds, *(np.array([at[v] for v in part.axes[n]]) for n, at in lookups.items())]

    def variables(self) -> dict[str, Variable]:
        """Return every array but the coordinates, by its path in the store."""
        runs, markets = self.dims, self.dims[:-1]
        flags = {
            "long_name": "What became of the run",
            "flag_values": [int(status) for status in Status],
            "flag_meanings": " ".join(status.name.lower() for status in Status),
        }
        variables = {
            "status": Variable(runs, "int8", 0, flags),
            "reason": Variable(runs, "int16", 0, {"long_name": "Index into messages"}),
            "processor": Variable(runs, "int16", 0, {"long_name": "Index into models"}),
            "checksum": Variable(runs, "int32", 0, {"long_name": "Of the message and the model"}),
            DIGEST: Variable(runs, "float64", np.nan, {"long_name": "Of the data that it saw"}),
        }
        for name, about in self.metrics.items():
            variables[name] = Variable(runs, "float64", np.nan, about)
        for name, about in self.daily.items():
            variables[name] = Variable((*runs, "date"), "float32", np.nan, about)
        if self.steps:
            found = {"long_name": "Label path, padded with -1"}
            true = {"long_name": "True path, -1 where unknown"}
            variables |= {
                f"{PATHS}/labels": Variable((*runs, "step"), "int32", -1, found),
                f"{PATHS}/truth": Variable((*markets, "step"), "int32", -1, true),
                f"{PATHS}/date": Variable((*markets, "step"), "int64", NO_DATE, DATE_UNITS),
            }
        return variables

    def descriptions(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        """Return the dimensions and values of the coordinates that are not axes."""
        algorithms = [self.identity.algorithms[label] for label in self.axes["algorithm"]]
        along = {"algorithm": _describe(algorithms, ("method", "entry", "sees_truth"))}
        if not self.identity.datasets:
            scalars: dict[str, Any] = {"seeds_vary": ((), self.identity.data.seeds_vary)}
        else:
            datasets = [self.identity.datasets[label] for label in self.axes["dataset"]]
            along["dataset"], scalars = _describe(datasets, ("generator", "seeds_vary")), {}
            along["dataset"]["dataset_entry"] = [data.entry for data in datasets]
        return {k: ((dim,), v) for dim, each in along.items() for k, v in each.items()} | scalars


def _describe(records: list[_Swept], fields: Iterable[str]) -> dict[str, list[Any]]:
    coordinates = {key: [getattr(record, key) for record in records] for key in fields}
    for name in dict.fromkeys(name for record in records for name in record.swept):
        values = [record.swept.get(name) for record in records]
        if all(value is None or type(value) in (int, float) for value in values):
            coordinates[name] = [math.nan if v is None else float(v) for v in values]
        else:
            coordinates[name] = ["" if v is None else str(v) for v in values]
    return coordinates


def as_array(seeds: Sequence[int]) -> Indices:
    return np.arange(seeds.start, seeds.stop) if isinstance(seeds, range) else np.array(seeds)


def as_seeds(values: Indices) -> Sequence[int]:
    """Return consecutive seeds as a range, since there may be millions."""
    if (np.diff(values) == 1).all():
        return range(int(values[0]), int(values[-1]) + 1)
    return values.tolist()


def another_cube() -> str:
    return f"choose another {argument('out')}"


class Mixed(InputError):
    """`changes` say how two sets of results differ; `reruns` are the labels that they concern."""

    def __init__(self, changes: list[str], reruns: list[str]) -> None:
        super().__init__(changes, reruns)
        self.changes = changes
        self.reruns = [EVERYTHING] if EVERYTHING in reruns else list(dict.fromkeys(reruns))

    def __str__(self) -> str:
        return "\n  ".join(["its results would be mixed with different ones.", *self.changes])


def check_same_study(stored: Layout, wanted: Layout) -> None:
    """Refuse a different task or different axes, which need a new cube."""
    if (task := stored.identity.task) != wanted.identity.task:
        raise InputError(f"it holds a study of the {task} task, not {wanted.identity.task}")
    if set(stored.axes) != set(wanted.axes):
        theirs, ours = (", ".join(layout.dims) for layout in (stored, wanted))
        raise InputError(f"its axes are ({theirs}), not ({ours}). Other axes need a new cube")


def merge(stored: Layout, wanted: Layout, replaced: Collection[str] = ()) -> Layout:
    """Return the layout that holds both, or refuse to mix results that do not belong together."""
    old, new = stored.identity, wanted.identity
    new = new.replace(algorithms=_as_defined_now(old.algorithms, new.algorithms))
    if new.datasets:
        new = new.replace(datasets=_as_defined_now(old.datasets, new.datasets))
    _refuse_changes(old, new, replaced)
    data = old.all_data | new.all_data
    for label, before in old.all_data.items():
        if DATASET + label not in replaced:
            # A run may have found that the seeds all give the same data; keep that finding.
            varies = "nothing" if before.seeds_vary == "nothing" else data[label].seeds_vary
            files = before.files | data[label].files
            data[label] = data[label].replace(files=files, seeds_vary=varies)
    daily = stored.daily | wanted.daily
    identity = new.with_data(data).replace(
        algorithms=old.algorithms | new.algorithms,
        metrics=old.metrics | new.metrics,
        daily=list(daily),
    )
    merged = replace(
        stored,
        seeds=as_seeds(np.union1d(as_array(stored.seeds), as_array(wanted.seeds))),
        axes={name: _union(name, stored.axes[name], wanted.axes[name]) for name in stored.axes},
        identity=identity,
        metrics=stored.metrics | wanted.metrics,
        steps=max(stored.steps, wanted.steps),
        daily=daily,
        dates=tuple(sorted({*stored.dates, *wanted.dates})),
    )
    if (size := math.prod(merged.shape)) > MAX_RUNS:
        raise InputError(f"it would grow to {size:,} runs, past the limit of {MAX_RUNS:,}")
    swept = [
        {name for each in identity.algorithms.values() for name in each.swept},
        {name for each in data.values() for name in each.swept},
    ]
    for name in (swept[0] & swept[1]) | ((swept[0] | swept[1]) & {*merged.metrics, *daily}):
        raise InputError(f"{name!r} would name both a swept parameter and something else in it")
    return merged


def _as_defined_now(old: dict[str, _Swept], new: dict[str, _Swept]) -> dict[str, _Swept]:
    """Return the new records, plus stored sweep points that the scenario no longer lists.

    Those get their entry's current code and fixed parameters, so that a change is noticed.
    """
    entries = {record.entry: record for record in new.values()}
    points: dict[str, _Swept] = {}
    for label, stored in old.items():
        if (entry := entries.get(stored.entry)) is not None:
            swept = stored.swept.keys() | entry.swept.keys()
            params = {key: value for key, value in entry.params.items() if key not in swept}
            params |= {key: value for key, value in stored.params.items() if key in swept}
            points[label] = entry.replace(params=params, swept=stored.swept)
    return points | new


def _union(axis: str, old: list[Any], new: list[Any]) -> list[Any]:
    values = list(dict.fromkeys([*old, *new]))
    kinds = {type(value) for value in values}
    if kinds == {str}:
        return values
    if str in kinds:
        raise InputError(f"its {axis} axis would mix text and numbers")
    return sorted(map(float, values) if float in kinds else values)


def _changes(old: dict[str, Any], new: dict[str, Any], keys: Collection[str]) -> list[str]:
    def shown(values: dict[str, Any], key: str) -> str:
        return json.dumps(values[key], sort_keys=True) if key in values else "unset"

    def brief(values: dict[str, Any], key: str) -> str:
        return text if len(text := shown(values, key)) < 200 else f"{text[:90]} ... {text[-90:]}"

    return [
        f"{key} was {brief(old, key)} and is now {brief(new, key)}"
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
    evaluation = _changes(old.evaluation, new.evaluation, {*old.evaluation, *new.evaluation})
    metrics = _changes(old.metrics, new.metrics, old.metrics.keys() & new.metrics.keys())
    found = [(EVERYTHING, f"evaluation: {change}") for change in evaluation]
    found += [(EVERYTHING, f"version of the metric {change}") for change in metrics]
    for label, data in new.all_data.items():
        if (before := old.all_data.get(label)) and DATASET + label not in replaced:
            changes = _code_changes(before, data, "generator")
            changes += _changes(before.files, data.files, before.files.keys() & data.files.keys())
            rerun, name = (DATASET + data.entry, DATASET + label) if label else (EVERYTHING, "data")
            found += [(rerun, f"{name}: {change}") for change in changes]
    for label, algorithm in new.algorithms.items():
        if label in old.algorithms and label not in replaced:
            changes = _code_changes(old.algorithms[label], algorithm, "method")
            found += [(algorithm.entry, f"{label}: {change}") for change in changes]
    if found:
        raise Mixed([line for _, line in found], [rerun for rerun, _ in found])
