"""What got better or worse between two cubes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msbench._text import count
from msbench.analysis import runs
from msbench.analysis.confidence_sets import SET_LEVEL
from msbench.analysis.estimates import (
    FEW_SEEDS,
    Evidence,
    corrected,
    elementwise,
    grid_mean,
    holm,
    paired_test,
)
from msbench.analysis.ranking import confidence_set
from msbench.analysis.scores import ranking_scores, scores
from msbench.analysis.timing import processors
from msbench.cube import lookups
from msbench.cube.attributes import Attributes
from msbench.cube.status import Status
from msbench.errors import InputError, argument

_CLOCK_JITTER = 0.002  # seconds
_COLUMNS = ["algorithm", "measure", "cell", "before", "after", "change", "low", "high", "n"]
_LOSSES = ("worse", "slower")


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    changes : DataFrame
        A row for each algorithm and measure, and one for each cell that differs alone. `change` is
        after minus before; for seconds, it is the geometric mean of after over before. `verdict` is
        "better", "worse", "faster", "slower", "identical", "no clear change" or "not tested". It
        names a change exactly when `p_adjusted` is under 1 - `level`, and only then do `low` and
        `high` exclude no change.
    losses : DataFrame
        The rows of `changes` that got worse or slower.
    notes : list of str
        What was left out, and why.
    """

    changes: pd.DataFrame
    notes: list[str]

    @property
    def losses(self) -> pd.DataFrame:
        return self.changes[self.changes["verdict"].isin(_LOSSES)]


def compare(
    before: xr.Dataset,
    after: xr.Dataset,
    metric: str | None = None,
    *,
    level: float = 0.95,
    tolerance: float = 0.005,
    slowdown: float = 1.5,
) -> Comparison:
    """Compare two cubes on the runs that both have: in accuracy, failures and time.

    Parameters
    ----------
    before, after : xarray.Dataset
        The cubes, whose runs are paired by seed, cell and label.
    metric : str, optional
        The metric. The default is the task's headline.
    level : float
        The tests together have a significance level of 1 - `level`.
    tolerance : float
        The least change in accuracy that counts. It is absolute for a metric with two bounds, and
        otherwise a share of the earlier mean.
    slowdown : float
        A change in time counts only when it is significantly more than this factor. All the runs of
        a cube share one machine's load, which no number of seeds averages out.

    Returns
    -------
    Comparison
        Each change with its verdict.
    """
    if not tolerance >= 0:
        raise InputError(f"tolerance must be 0 or more; got {tolerance}.")
    if not slowdown >= 1:
        raise InputError(f"slowdown is a factor of 1 or more, such as 1.5; got {slowdown}.")
    old, new, notes = _shared(*(runs.in_memory(runs.as_cube(c), metric) for c in (before, after)))
    axes = runs.axes(old)
    overall, local = [_failures(old, new, level)], []
    if name := _accuracy_metric(old, new, metric):
        old, new = _on_shared_days(old, new, name, notes)
        whole, cells = _accuracy(old, new, name, level, tolerance, notes)
        notes += _set_changes(old, new, name) if runs.daily_name(old, name) else []
        overall.insert(0, whole)
        local = [cells] if axes else []
    else:
        notes.append(f"The headline cannot judge these cubes; choose another {argument('metric')}.")
    if "seconds" in old and "seconds" in new:
        overall.append(_time(old, new, level, slowdown, notes))

    # Half the error rate goes to whole algorithms, and half to the many single cells.
    families = 1 + len(local)
    changes = _judge(pd.concat(overall, ignore_index=True), families, level)
    for cells in local:
        cells = _judge(cells, families, level)
        # A cell is listed only if the whole algorithm's verdict does not already say as much.
        said = changes[(changes["cell"] == "") & (changes["measure"] == name)]
        usual = cells["algorithm"].map(said.set_index("algorithm")["verdict"])
        is_news = cells["verdict"].isin(["better", "worse"]) & (cells["verdict"] != usual)
        changes = pd.concat([changes, cells[is_news]], ignore_index=True)
    if old.sizes["seed"] < FEW_SEEDS and runs.independent(old).all() and "date" not in old:
        notes.append("The cubes share too few seeds for small changes to be significant.")
    order = {label: place for place, label in enumerate(runs.labels(old))}
    changes = changes.sort_values("algorithm", key=lambda labels: labels.map(order), kind="stable")
    return Comparison(changes.reset_index(drop=True), notes)


def _shared(old: xr.Dataset, new: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset, list[str]]:
    """Return both cubes cut to the same runs, with notes on what else differs."""
    tasks = [Attributes.read(cube.attrs).task or "unknown" for cube in (old, new)]
    if tasks[0] != tasks[1]:
        raise InputError(f"the cubes are of different tasks, {tasks[0]} and {tasks[1]}.")
    old, new = _without_extra_axes(old, new), _without_extra_axes(new, old)
    notes = []
    for dim in old["status"].dims:
        ours, theirs = old[dim].values.tolist(), new[dim].values.tolist()
        common = [value for value in ours if value in set(theirs)]
        if not common:
            raise InputError(f"the cubes have no {dim} in common, so no run can be compared.")
        for which, values in (("first", ours), ("second", theirs)):
            if alone := [runs.value_text(v) for v in values if v not in set(common)]:
                listed = ", ".join(alone) if len(alone) <= 8 else f"{len(alone):,} values"
                notes.append(f"Left out, as only the {which} cube has them: {dim} {listed}.")
        old, new = old.sel({dim: common}), new.sel({dim: common})
    new = new.transpose(*old["status"].dims, ...)

    first, second = _fixed_parameters(old), _fixed_parameters(new)
    if changed := [name for name in first if name in second and first[name] != second[name]]:
        listed = "; ".join(f"{name} {first[name]!r}, then {second[name]!r}" for name in changed)
        notes.append(f"The markets differ ({listed}), so a change need not be the algorithm's.")
    ran = [(cube["status"] == Status.OK) | runs.has_failed(cube) for cube in (old, new)]
    if not (ran[0] & ran[1]).any():
        raise InputError("no run has finished in both cubes.")
    if lost := int((ran[0] != ran[1]).sum()):
        notes.append(f"Left out, as they are pending or skipped in one cube: {lost:,} runs.")
    return old, new, notes


def _fixed_parameters(cube: xr.Dataset) -> dict[str, Any]:
    scenario = Attributes.read(cube.attrs).scenario
    each = {label: scenario.datasets.get(label, {}) for label in runs.datasets(cube)}
    return scenario.data | {f"{label}.{k}": v for label in each for k, v in each[label].items()}


def _without_extra_axes(cube: xr.Dataset, other: xr.Dataset) -> xr.Dataset:
    """Select, on an axis that the other cube lacks, the value at which that one was fixed."""
    for axis in set(runs.axes(cube)) - set(runs.axes(other)):
        value = other[axis].item() if axis in other.coords else _fixed_parameters(other).get(axis)
        if value not in cube[axis].values.tolist():
            raise InputError(f"only one of the cubes has the axis {axis}, so no runs pair up.")
        cube = cube.sel({axis: value}).drop_vars(axis)
    return cube


def _accuracy_metric(old: xr.Dataset, new: xr.Dataset, metric: str | None) -> str | None:
    if metric == "seconds":
        raise InputError("time is always compared; name a metric of accuracy, or none.")
    name = runs.metric_name(old, metric)
    # The later cube may have no values because every run failed, which is a loss to be found.
    has_later = name in new and (runs.has_values(new, name) or runs.has_failed(new).any())
    filled = has_later and runs.has_values(old, name)
    if metric is None:
        return name if filled and name != "seconds" and runs.direction(old, name) else None
    if not filled:
        raise InputError(f"one of the cubes has no values of {metric}.")
    return name


def _on_shared_days(
    old: xr.Dataset, new: xr.Dataset, name: str, notes: list[str]
) -> tuple[xr.Dataset, xr.Dataset]:
    """Return both cubes with a metric's daily values on the days that both scored, or with none."""
    daily = runs.daily_name(old, name) and runs.daily_name(new, name)
    if not daily:
        return old.drop_dims("date", errors="ignore"), new.drop_dims("date", errors="ignore")
    old, new = xr.align(old, new, join="outer", exclude=list(old["status"].dims))
    others = [dim for dim in old[daily].dims if dim not in ("dataset", "date")]
    was, now = (runs.variable(cube, daily).notnull().any(others).compute() for cube in (old, new))
    # A data set on which every run failed has no days of its own.
    is_alone = (was != now) & was.any("date") & now.any("date")
    if is_alone.any() and not (was & now).any():
        raise InputError("the cubes have no scored day in common, so no run can be compared.")
    if days := int(is_alone.any(set(is_alone.dims) - {"date"}).sum()):
        notes.append(f"Left out, as only one cube scored them: {count(days, 'day')}.")
    old, new = (cube.assign({daily: cube[daily].where(~is_alone)}) for cube in (old, new))
    return old, new


def _accuracy(
    old: xr.Dataset, new: xr.Dataset, name: str, level: float, tolerance: float, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of whole algorithms, and those of single cells."""
    first, second = ranking_scores(old, name), ranking_scores(new, name)
    # A failure counts the same in both cubes: the harsher of their two penalties.
    penalty: Any = first.sign * np.fmin(first.sign * first.penalty, first.sign * second.penalty)
    earlier, later = (scores(cube, name, penalty).counted for cube in (old, new))
    change = replace(later - earlier, independent=earlier.independent & later.independent)
    was, now = (part.values.where(change.values.notnull()) for part in (earlier, later))

    def table(where: xr.DataArray, pooled: list[str]) -> pd.DataFrame:
        rows = _rows(name, was.where(where), now.where(where), change.where(where), pooled, level)
        floor = tolerance * (1 if first.bounds.width > 0 else rows["before"].abs())
        p = rows["p"].clip(lower=1.0 * (rows["change"].abs() <= floor))
        return rows.assign(gain=first.sign * rows["change"], p=p)

    testable = xr.DataArray(change.independent | (change.daily is not None))
    whole = [table(testable, runs.axes(old))]
    if not testable.all() and len(untested := table(~testable, runs.axes_within_dataset(old))):
        whole.append(untested)
        notes.append(
            f"Where seeds share their data, {name} is not tested: more seeds are no more evidence."
        )
    return pd.concat(whole), table(testable, [])


def _set_changes(old: xr.Dataset, new: xr.Dataset, name: str) -> list[str]:
    """Return a note on the model confidence set of each cube."""
    sets = [confidence_set(cube, name, SET_LEVEL)["in_set"].dropna() for cube in (old, new)]
    if min(map(len, sets)) < 2:
        return []
    was, now = (", ".join(members.index[members].sort_values()) for members in sets)
    held = f"still holds {now}" if was == now else f"held {was}, and now holds {now}"
    return [f"The {SET_LEVEL:.0%} model confidence set {held}."]


def _failures(old: xr.Dataset, new: xr.Dataset, level: float) -> pd.DataFrame:
    was, now = (runs.has_failed(cube) for cube in (old, new))
    ran = (was | (old["status"] == Status.OK)) & (now | (new["status"] == Status.OK))
    was, now = (failed.where(ran.reset_coords(drop=True)) for failed in (was, now))
    rows = _rows("failure rate", was, now, Evidence(now - was), runs.axes(old), level)
    return rows.assign(gain=-rows["change"])[rows["before"] + rows["after"] > 0]


def _time(
    old: xr.Dataset, new: xr.Dataset, level: float, slowdown: float, notes: list[str]
) -> pd.DataFrame:
    was, now = (scores(cube, "seconds").finished for cube in (old, new))
    paired = (was > 0) & (now > 0)
    alike = paired & _on_same_processor(old, new)
    if unlike := int((paired & ~alike).sum()):
        models = " against ".join(", ".join(processors(cube)) for cube in (old, new))
        notes.append(f"Time is not judged on {unlike:,} runs whose processors differ ({models}).")
    judged = alike.any(["seed", *runs.axes(old)])
    used = alike | (paired & ~judged)
    was, now = was.where(used), now.where(used)

    def table(top: xr.DataArray, bottom: xr.DataArray) -> pd.DataFrame:
        ratios = Evidence(elementwise(np.log, top / bottom))
        return _rows("seconds", was, now, ratios, runs.axes(old), level)

    rows = table(now, was)
    slower = table(now, slowdown * was + _CLOCK_JITTER)
    faster = table(was, slowdown * now + _CLOCK_JITTER)
    excess = slower.where(slower["change"] > faster["change"], faster, axis=0)
    rows["p"] = excess["p"].where(excess["change"] > 0, 1).where(excess["p"].notna())
    rows["p"] = rows["p"].where(rows["algorithm"].map(judged.to_series()))
    return rows.assign(gain=-rows["change"])


def _on_same_processor(old: xr.Dataset, new: xr.Dataset) -> xr.DataArray | bool:
    if "processor" not in old or "processor" not in new:
        return True
    first, second = (runs.variable(cube, "processor").fillna(0).astype(int) for cube in (old, new))
    same = np.equal.outer(lookups.models(old), lookups.models(new))
    return elementwise(lambda was, now: same[was, now], first, second).astype(bool)


def _rows(
    measure: str,
    was: xr.DataArray,
    now: xr.DataArray,
    evidence: Evidence,
    pooled: list[str],
    level: float,
) -> pd.DataFrame:
    """Return the test of a paired change, for each algorithm and each cell that is not pooled."""
    change, test = evidence.values, paired_test(*evidence.units(pooled), level)
    test["before"], test["after"] = grid_mean(was, pooled), grid_mean(now, pooled)
    test["identical"] = ~(abs(change) > 0).any(["seed", *pooled])
    kept = [dim for dim in change.dims if dim not in ("seed", "algorithm", *pooled)]
    rows = test.compute().to_dataframe([*kept, "algorithm"])
    places = rows.index.to_frame(index=False)
    cells = [runs.describe(dict(zip(kept, at, strict=False))) for at in places.itertuples(False)]
    rows = rows.reset_index(drop=True).rename(columns={"difference": "change"})
    rows = rows.assign(algorithm=places["algorithm"], measure=measure, cell=cells)
    return rows[rows["n"] > 0]


def _judge(rows: pd.DataFrame, families: int, level: float) -> pd.DataFrame:
    # Runs that did not change cannot give a false alarm, so they do not count as tests.
    p = np.minimum(families * holm(rows["p"].where(~rows["identical"]).to_numpy(float)), 1)
    rows = corrected(rows, p, level)
    gain, is_time = rows["gain"].where(rows["significant"], 0), rows["measure"] == "seconds"
    rows.loc[np.isnan(p) & ~rows["identical"], ["low", "high"]] = np.nan
    rows.loc[is_time, ["change", "low", "high"]] = np.exp(rows[is_time][["change", "low", "high"]])
    cases = {
        "identical": rows["identical"],
        "not tested": np.isnan(p),
        "faster": is_time & (gain > 0),
        "slower": is_time & (gain < 0),
        "better": gain > 0,
        "worse": gain < 0,
    }
    verdict = np.select(list(cases.values()), list(cases), "no clear change")
    return rows[_COLUMNS].assign(p_adjusted=p, verdict=verdict)
