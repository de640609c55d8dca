"""Joins cubes that hold parts of one study."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr

from msbench._arrays import Mask
from msbench.analysis.runs import describe, metrics
from msbench.cube import layout as layouts
from msbench.cube.attributes import Attributes
from msbench.cube.contents import Contents, differ, rebuild, reshape
from msbench.cube.growth import restore, sole_writer
from msbench.cube.layout import Layout, Mixed, another_cube
from msbench.cube.seeds import with_seeds_compared
from msbench.cube.status import DIGEST, Status
from msbench.cube.store import Store
from msbench.errors import InputError, local_path
from msbench.workflows._cubes import destination, returned

logger = logging.getLogger(__name__)


def merge(
    cubes: Iterable[str | Path | xr.Dataset], out: str | Path | Literal[False] = False
) -> xr.Dataset:
    """Write the runs of several cubes into a new one, and return it. The parts are left alone.

    Parameters
    ----------
    cubes : list of str, Path or xarray.Dataset
        The parts. They may be split by seeds, data sets, grid values or algorithms, and may overlap
        where they agree.
    out : str, Path or False
        Where the new cube is stored, which must not exist yet. False keeps it only in memory.

    Returns
    -------
    xarray.Dataset
        The merged cube.
    """
    if isinstance(cubes, str | Path | xr.Dataset) or not (cubes := list(cubes)):
        raise InputError("give a list of the cubes to merge.")
    names = [f"cube {i}" if isinstance(c, xr.Dataset) else str(c) for i, c in enumerate(cubes, 1)]
    parts = [_read(cube, name) for cube, name in zip(cubes, names, strict=True)]
    for smaller, larger in itertools.permutations(range(len(parts)), 2):
        parts[smaller] = _as_in_grown_copy(parts[smaller], parts[larger])
    layout = _common_layout(parts, names)
    for (one, first), (other, second) in itertools.combinations(zip(parts, names, strict=True), 2):
        _refuse_disagreement(one, other, f"{first} and {second}")
    for part, name in zip(parts, names, strict=True):
        if added := sorted(set(metrics(part.cube)) - set(part.layout.metrics)):
            logger.warning("Left out of the merge: %s, added to %s by you.", ", ".join(added), name)
    status, masks = _choose_runs(parts, layout)
    with destination(out) as path:
        stored = [local_path(cube) for cube in cubes if not isinstance(cube, xr.Dataset)]
        mode = 0o777
        for folder in filter(Path.is_dir, stored):
            if folder.resolve() in path.resolve().parents:
                raise InputError(f"{path} lies inside {folder}; {another_cube()}.")
            mode &= folder.stat().st_mode | 0o700
        with sole_writer(path):
            if path.exists() and not (path.is_dir() and not any(path.iterdir())):
                raise InputError(f"{path} exists, and merging replaces nothing; {another_cube()}.")
            path.mkdir(mode, exist_ok=True)  # Grant no permission that a part lacks.
            sources = list(zip(parts, masks, strict=True))
            rebuild(path, layout, _attributes(parts, layout), status, sources)
            if (seen := with_seeds_compared(layout, Store(path), layout.identity)) != layout:
                reshape(path, seen)
        return returned(path, in_memory=out is False)


def _read(cube: str | Path | xr.Dataset, name: str) -> Contents:
    if isinstance(cube, xr.Dataset):
        return Contents.of(cube, name)
    restore(path := local_path(cube))
    return Contents.read(path)


def _as_in_grown_copy(part: Contents, other: Contents) -> Contents:
    """Give a part the versions of another that has all of its results, since it adds none.

    Releases have hashed plug-ins differently. The results themselves are compared later.
    """
    ours, theirs = part.layout, other.layout
    if ours.axes.keys() != theirs.axes.keys():
        return part
    ok = [each.cube["status"].reset_coords(drop=True) == Status.OK for each in (part, other)]
    shared = xr.align(*ok)
    if (shared[0] & shared[1]).sum() < ok[0].sum():
        return part

    def renewed(records: dict[str, Any], newer: dict[str, Any]) -> dict[str, Any]:
        return {k: v.replace(version=newer.get(k, v).version) for k, v in records.items()}

    identity = ours.identity.with_data(renewed(ours.identity.all_data, theirs.identity.all_data))
    algorithms = renewed(identity.algorithms, theirs.identity.algorithms)
    return replace(part, layout=replace(ours, identity=identity.replace(algorithms=algorithms)))


def _refuse_disagreement(first: Contents, second: Contents, names: str) -> None:
    """Refuse two parts that differ in the data of a market, or in a score of a finished run."""
    if DIGEST in first.cube and DIGEST in second.cube:
        digests = (each.cube[DIGEST].max("algorithm") for each in (first, second))
        for market, _, _ in _first_difference(*xr.align(*digests)):
            raise InputError(f"cannot merge {names}: they had different data at {market}.")
    shared = [name for name in first.layout.metrics if name in second.layout.metrics]
    scores = [name for name in shared if not first.layout.metrics[name].get("timing")]
    one, other = xr.align(*(part.cube[["status", *scores]] for part in (first, second)))
    both = (one["status"] == Status.OK) & (other["status"] == Status.OK)
    for name in scores if both.any() else ():
        for run, a, b in _first_difference(one[name].where(both), other[name]):
            raise InputError(
                f"cannot merge {names}: both have the run {run}, but its {name} is {a:g} in one "
                f"and {b:g} in the other. Select the runs to keep, and merge the selections."
            )


def _first_difference(one: xr.DataArray, other: xr.DataArray) -> Iterator[tuple[str, float, float]]:
    """Yield the first place, if any, where both have a value and they differ, with those values."""
    a, b = one.to_numpy(), other.transpose(*one.dims).to_numpy()
    for place in np.argwhere(differ(str(one.name), a, b) & ~np.isnan(a) & ~np.isnan(b))[:1]:
        labels = {dim: one[dim][at].item() for dim, at in zip(one.dims, place, strict=True)}
        yield describe(labels), a[*place], b[*place]


def _common_layout(parts: list[Contents], names: list[str]) -> Layout:
    layout = parts[0].layout
    for at, part in enumerate(parts):
        try:
            layouts.check_same_study(layout, part.layout)
            for name in layout.metrics.keys() & part.layout.metrics.keys():
                is_own = isinstance(layout.identity.metrics.get(name), str)
                for key in ("better", "lower_bound", "upper_bound") if is_own else ("better",):
                    one, other = (e.metrics[name].get(key, "unset") for e in (layout, part.layout))
                    if one != other:
                        raise InputError(f"for {name}, `{key}` is {one} there and {other} here")
            for label, data in part.layout.identity.all_data.items():
                said = {layout.identity.all_data.get(label, data).seeds_vary, data.seeds_vary}
                if said == {"data", "sample"}:
                    raise InputError(f"they differ on `seeds_vary` of {label or 'the data'}")
            layout = layouts.merge(layout, part.layout)
        except InputError as error:
            earlier = " and ".join(names[:at])
            message = f"cannot merge {names[at]} into {earlier}: {error}"
            if isinstance(error, Mixed) and len({each.stale for each in parts[: at + 1]}) > 1:
                message += (
                    "\nFormat 1 hashed plug-ins differently. If the code is the same, first run "
                    "the older cube's scenario into it, which upgrades it."
                )
            raise InputError(message) from None
    return layout


def _choose_runs(parts: list[Contents], layout: Layout) -> tuple[Any, list[Mask]]:
    """Return the merged status, and the runs taken from each part. A result beats a failure.

    Every part that has a run's result is read, since only one may hold some metric or the labels.
    """
    status = np.full((len(parts), *layout.shape), Status.SKIPPED, dtype=np.int8)
    finished = np.zeros(status.shape, dtype=bool)
    for at, part in enumerate(parts):
        region = np.ix_(*layout.positions(part.layout))
        status[at][region] = part.aligned(part.status, layout)
        finished[at][region] = part.aligned(part.finished(), layout)
    preferred = [status == Status.OK, finished, status == Status.PENDING]
    source = np.select(preferred, np.array([3, 2, 1], dtype=np.int8)).argmax(axis=0)
    masks = [preferred[0][at] | (finished[at] & (source == at)) for at in range(len(parts))]
    return np.take_along_axis(status, source[None], axis=0)[0], masks


def _attributes(parts: list[Contents], layout: Layout) -> Attributes:
    """Describe the whole as one scenario, and keep what each part said of itself."""
    records = [part.attributes for part in parts]
    first, scenarios = records[0], [record.scenario for record in records]
    seeds = layouts.as_array(layout.seeds)
    algorithms = {}
    for label in layout.axes["algorithm"]:
        if asked := [
            (s.first_seed, s.algorithms[label]) for s in scenarios if label in s.algorithms
        ]:
            covered = np.any([(at <= seeds) & (seeds < at + a.seeds) for at, a in asked], axis=0)
            algorithms[label] = asked[0][1].replace(seeds=int(covered.sum()))
    timeouts = [scenario.timeout for scenario in scenarios if scenario.timeout is not None]
    scenario = first.scenario.replace(
        seeds=len(seeds),
        first_seed=int(seeds[0]),
        timeout=max(timeouts, default=None),
        store_labels=bool(layout.steps),
        datasets={label: data for s in scenarios for label, data in s.datasets.items()},
        grid={axis: layout.axes[axis] for axis in first.scenario.grid},
        algorithms=algorithms,
    )
    versions = [v for record in records for v in (record.versions, *record.earlier_versions)]
    distinct = [each for at, each in enumerate(versions) if each not in versions[:at]]
    origins = []
    for record in records:
        own = record.model_dump(exclude={"msbench_format", "identity", "axes", "merged_from"})
        origins += [*record.merged_from, own]
    return first.replace(scenario=scenario, earlier_versions=distinct[1:], merged_from=origins)
