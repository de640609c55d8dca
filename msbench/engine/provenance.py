"""Describes a study in the cube's terms: its layout, identity and attributes."""

import math
import pkgutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from msbench.cube.attributes import FORMAT, AlgorithmIdentity, Attributes, Identity
from msbench.cube.layout import Layout
from msbench.cube.privacy import masked
from msbench.engine.roster import FINGERPRINT
from msbench.engine.scoring import Details
from msbench.engine.study import Study, Variant, as_written, by_content, canonical
from msbench.engine.task import AT_LEAST_ZERO, Metric, Task
from msbench.notes import warn

_SECONDS = Metric("Time of the algorithm alone", "lower", timing=True, bounds=AT_LEAST_ZERO)
_OWN_NUMBER = "the method's own"  # as the version of a metric
_MOST_METRICS = 200


def _about(metric: Metric) -> dict[str, Any]:
    bounds = zip(("lower_bound", "upper_bound"), metric.bounds, strict=True)
    about: dict[str, Any] = {"long_name": metric.long_name, "better": metric.better}
    about |= {name: float(bound) for name, bound in bounds if math.isfinite(bound)}
    return about | {flag: 1 for flag in ("timing", "root_mean_square") if getattr(metric, flag)}


def _evaluation(study: Study) -> dict[str, Any]:
    settings = asdict(study.evaluation) if study.evaluation.live else {"mode": "hindsight"}
    settings.pop("horizon", None)  # It is only ever set as an axis.
    return settings


def _from_here(path: str) -> str:
    """Keep a path usable for `replay`, where it lies in the working folder."""
    return path.removeprefix(f"{Path.cwd()}/")


def secrets_of(study: Study) -> set[str]:
    """Return the values that the study's parameters name as secrets."""
    params: list[Any] = [[each.params, each.tuned] for each in study.variants]
    params += [each.params for each in study.own_metrics]
    params += [data.fixed | data.grid for data in study.datasets]
    found: set[str] = set()
    masked(params, secrets=found)
    return found


def _algorithm_identity(variant: Variant, task: Task) -> AlgorithmIdentity:
    built_in = task.algorithms.get(variant.code.name)
    tuned = {"tuned": variant.tuned} if variant.tuned else {}
    params = as_written(by_content(variant.params | tuned))
    return AlgorithmIdentity(
        method=variant.code.name,
        version=variant.code.version,
        params=built_in.recorded(params) if built_in else params,
        entry=variant.entry,
        sees_truth=bool(built_in and built_in.sees_truth),
        swept=canonical(variant.swept),
        added=_from_here(variant.added),
    )


def layout_of(study: Study) -> Layout:
    task: Task = pkgutil.resolve_name(study.task_address)
    algorithms = {variant.label: _algorithm_identity(variant, task) for variant in study.variants}
    identity = Identity(
        task=study.task,
        algorithms=algorithms,
        metrics=study.metrics | {metric.label: metric.version for metric in study.own_metrics},
        evaluation=_evaluation(study),
    ).with_data({data.label: data.identity for data in study.datasets})
    declared = {**task.metrics} | {metric.label: metric.declared for metric in study.own_metrics}
    return Layout(
        seeds=range(study.first_seed, study.first_seed + study.seeds),
        axes=study.axes | {"algorithm": list(algorithms)},
        identity=Identity(**masked(identity.model_dump(exclude_unset=True))),
        metrics={"seconds": _about(_SECONDS) | {"units": "s"}}
        | {name: _about(metric) for name, metric in declared.items()},
        steps=int(study.store_labels),
    )


def with_todays_hashes(stored: Layout, study: Study) -> Layout:
    """Format 1 hashed plug-ins differently. Give those that are unchanged today's hash."""

    def renewed(records: dict[str, Any], parts: Sequence[Any]) -> dict[str, Any]:
        today = {part.code.format_1_version: part.code.version for part in parts}
        return {k: v.replace(version=today.get(v.version, v.version)) for k, v in records.items()}

    data = renewed(stored.identity.all_data, study.datasets)
    algorithms = renewed(stored.identity.algorithms, study.variants)
    return replace(stored, identity=stored.identity.with_data(data).replace(algorithms=algorithms))


def attributes_of(study: Study) -> Attributes:
    """Return the root attributes that describe this study, run here and now."""
    data = {d.label: {"generator": d.code.name} | as_written(d.fixed) for d in study.datasets}
    scenario = {
        "task": study.task,
        "seeds": study.seeds,
        "first_seed": study.first_seed,
        "timeout": study.timeout,
        "store_labels": study.store_labels,
        "data": data.pop("", {}),
        "datasets": data,
        "evaluation": _evaluation(study),
        "grid": study.grid,
        "algorithms": {
            v.label: {"method": v.code.name, "params": as_written(v.params), "seeds": v.seeds}
            for v in study.variants
        },
    }
    libraries = {name: version(name) for name in ("dask", "distributed", "xarray", "zarr")}
    for code in study.codes:
        libraries |= code.project.libraries if code.project else {}
    return Attributes(
        msbench_format=FORMAT,
        task=study.task,
        name=study.name,
        source=masked(_from_here(study.source)),
        headline=next(iter(study.metrics)),
        scenario=masked(scenario),
        versions=FINGERPRINT | libraries,
    )


def grown_by(layout: Layout, study: Study, details: Sequence[Details | None]) -> Layout:
    """Return the layout with room for what some runs have returned."""
    task: Task = pkgutil.resolve_name(study.task_address)
    metrics, daily, steps = dict(layout.metrics), dict(layout.daily), layout.steps
    versions, calendars = dict(layout.identity.metrics), {}
    taken = {*layout.dims, *layout.descriptions()}
    for each in filter(None, details):
        for name in [name for name in each.numbers if name not in metrics]:
            if name in taken or len(metrics) >= _MOST_METRICS:
                warn("number-dropped", f"The cube has no room for a method's number called {name}.")
                continue
            metrics[name], versions[name] = _about(Metric(name, "neither")), _OWN_NUMBER
        if each.daily:
            long_names = {**task.daily, **study.own_daily}
            daily |= {name: {"long_name": long_names[name]} for name in each.daily}
            calendars[each.days.tobytes()] = each.days
        steps = max([steps, *map(len, each.paths.values())])
    dates = np.unique(np.concatenate([np.array(layout.dates, dtype=np.int64), *calendars.values()]))
    return replace(
        layout,
        identity=layout.identity.replace(metrics=versions, daily=list(daily)),
        metrics=metrics,
        steps=steps,
        daily=daily,
        dates=tuple(dates.tolist()),
    )
