"""What a cube holds apart from its numbers, and the rules for fitting a study into one."""

import json
import math
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from msbench._arrays import Indices
from msbench.engine.fingerprint import FINGERPRINT
from msbench.engine.resolve import EVERYTHING, MAX_RUNS
from msbench.engine.study import File, Study, as_written, canonical
from msbench.engine.task import Task
from msbench.errors import InputError, unknown

FORMAT = 1


@dataclass(frozen=True)
class Layout:
    """`axes` has the grid's coordinates and then `algorithm`; seeds count from zero."""

    seeds: int
    axes: dict[str, list[Any]]
    identity: dict[str, Any]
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
        algorithms = [self.identity["algorithms"][label] for label in self.axes["algorithm"]]
        coordinates = {key: [a[key] for a in algorithms] for key in ("method", "entry")}
        for name in dict.fromkeys(name for a in algorithms for name in a["swept"]):
            values = [a["swept"].get(name) for a in algorithms]
            if all(value is None or type(value) in (int, float) for value in values):
                coordinates[name] = [math.nan if v is None else float(v) for v in values]
            else:
                coordinates[name] = ["" if v is None else str(v) for v in values]
        return coordinates


def layout_of(study: Study, task: Task) -> Layout:
    files = {
        f"{axis} = {file.written}": file.digest
        for axis, values in study.grid.items()
        for file in values
        if isinstance(file, File)
    }
    identity = {
        "task": study.task,
        "data": {
            "generator": study.generator.name,
            "version": study.generator.version,
            "params": canonical(study.fixed),
            "files": files,
        },
        "algorithms": {
            variant.label: {
                "method": variant.code.name,
                "version": variant.code.version,
                "params": as_written(variant.params),
                "entry": variant.entry,
                "sees_truth": getattr(task.algorithms.get(variant.code.name), "sees_truth", False),
                "swept": canonical(variant.swept),
            }
            for variant in study.variants
        },
        "metrics": study.metrics,
    }
    metrics = {
        name: {"long_name": metric.long_name, "better": metric.better}
        for name, metric in task.metrics.items()
    }
    seconds = {"long_name": "Time of the algorithm alone", "better": "lower", "units": "s"}
    axes = study.axes | {"algorithm": [variant.label for variant in study.variants]}
    return Layout(study.seeds, axes, identity, {"seconds": seconds} | metrics, study.store_labels)


def provenance(study: Study) -> dict[str, Any]:
    """Return the root attributes that describe the latest scenario run into a cube."""
    algorithms = {
        variant.label: {
            "method": variant.code.name,
            "params": as_written(variant.params),
            "seeds": variant.seeds,
        }
        for variant in study.variants
    }
    libraries = {name: version(name) for name in ("dask", "distributed", "xarray", "zarr")}
    return {
        "msbench_format": FORMAT,
        "task": study.task,
        "name": study.name,
        "source": study.source,
        "headline": next(iter(study.metrics)),
        "scenario": {
            "task": study.task,
            "seeds": study.seeds,
            "timeout": study.timeout,
            "store_labels": study.store_labels,
            "data": {"generator": study.generator.name} | as_written(study.fixed),
            "grid": study.axes,
            "algorithms": algorithms,
        },
        "versions": FINGERPRINT | libraries,
    }


def check_reruns(wanted: Layout, rerun: Sequence[str]) -> None:
    algorithms = wanted.identity["algorithms"]
    choices = dict.fromkeys([EVERYTHING, *(a["entry"] for a in algorithms.values()), *algorithms])
    for name in rerun:
        if name not in choices:
            raise unknown("label for --rerun", name, choices)


def labels_to_rerun(stored: Layout, rerun: Sequence[str]) -> set[str]:
    """Expand `--rerun` names; an entry stands for every point ever swept under it."""
    algorithms = stored.identity["algorithms"]
    return {label for label, a in algorithms.items() if {label, a["entry"]} & set(rerun)}


def check_same_study(stored: Layout, wanted: Layout) -> None:
    """Refuse what no `--rerun` can mend."""
    advice = "Choose another --out."
    if stored.identity["task"] != wanted.identity["task"]:
        raise InputError(f"it holds a study of the {stored.identity['task']} task. {advice}")
    if set(stored.axes) != set(wanted.axes):
        theirs, ours = (", ".join(layout.dims) for layout in (stored, wanted))
        raise InputError(
            f"its axes are ({theirs}) and this scenario's are ({ours}); "
            f"other axes need a new cube. {advice}"
        )


def merge(stored: Layout, wanted: Layout, replaced: Collection[str]) -> Layout:
    """Return the layout that holds both, or refuse to mix results that do not belong together."""
    old, new = stored.identity, wanted.identity
    algorithms = _as_defined_now(old["algorithms"], new["algorithms"])
    _refuse_changes(old, new | {"algorithms": algorithms}, replaced)
    identity = new | {
        "data": new["data"] | {"files": old["data"]["files"] | new["data"]["files"]},
        "algorithms": old["algorithms"] | algorithms,
        "metrics": old["metrics"] | new["metrics"],
    }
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


def _as_defined_now(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return `new`, with the stored points of its sweeps as their entries would now run them."""
    entries = {algorithm["entry"]: algorithm for algorithm in new.values()}
    points = {}
    for label, stored in old.items():
        if (entry := entries.get(stored["entry"])) is not None:
            swept = {*stored["swept"], *entry["swept"]}
            params = {key: value for key, value in entry["params"].items() if key not in swept}
            params |= {key: value for key, value in stored["params"].items() if key in swept}
            points[label] = entry | {"params": params, "swept": stored["swept"]}
    return points | new


def _union(axis: str, old: list[Any], new: list[Any]) -> list[Any]:
    values = list(dict.fromkeys([*old, *new]))
    kinds = {type(value) for value in values}
    if kinds == {str}:
        return values
    if str in kinds:
        raise InputError(f"its {axis} axis would mix text and numbers. Choose another --out.")
    return sorted(map(float, values) if float in kinds else values)


def _changes(old: dict[str, Any], new: dict[str, Any], keys: Collection[str]) -> list[str]:
    def shown(values: dict[str, Any], key: str) -> str:
        return json.dumps(values[key], sort_keys=True) if key in values else "unset"

    return [
        f"{key} was {shown(old, key)} and is now {shown(new, key)}"
        for key in sorted(keys)
        if shown(old, key) != shown(new, key)
    ]


def _code_changes(old: dict[str, Any], new: dict[str, Any], name: str) -> list[str]:
    if old[name] != new[name]:
        return _changes(old, new, [name])
    changes = _changes(old["params"], new["params"], {*old["params"], *new["params"]})
    if old["version"] != new["version"]:
        changes.append(f"the code of {new[name]} changed ({old['version']} to {new['version']})")
    return changes


def _refuse_changes(old: dict[str, Any], new: dict[str, Any], replaced: Collection[str]) -> None:
    old_files, new_files = old["data"]["files"], new["data"]["files"]
    data = _code_changes(old["data"], new["data"], "generator")
    data += _changes(old_files, new_files, old_files.keys() & new_files.keys())
    metrics = _changes(
        old["metrics"], new["metrics"], old["metrics"].keys() & new["metrics"].keys()
    )
    lines = [f"data: {c}" for c in data] + [f"version of the metric {c}" for c in metrics]
    reruns = [EVERYTHING] if lines else []
    for label, algorithm in new["algorithms"].items():
        if label in old["algorithms"] and label not in replaced:
            changes = _code_changes(old["algorithms"][label], algorithm, "method")
            lines += [f"{label}: {change}" for change in changes]
            reruns += [algorithm["entry"]] if changes and EVERYTHING not in reruns else []
    if lines:
        options = " ".join(f"--rerun {shlex.quote(name)}" for name in dict.fromkeys(reruns))
        raise InputError(
            "its results would be mixed with different ones.\n  "
            + "\n  ".join(lines)
            + f"\nAdd `{options}` to discard and replace them, or choose another --out."
        )
