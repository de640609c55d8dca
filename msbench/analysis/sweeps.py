"""Sweeps of an algorithm's parameters, and choosing a setting on data that does not score it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from msbench.analysis import runs
from msbench.analysis.estimates import grid_mean, mean_over
from msbench.analysis.ranking import common_cells
from msbench.analysis.runs import Names
from msbench.analysis.scores import Scores, pooled_scores, ranking_scores
from msbench.cube.status import Status
from msbench.errors import InputError


def sweeps(cube: xr.Dataset) -> dict[str, list[str]]:
    """Return the labels of each scenario entry that has several."""
    entries = runs.along_algorithm(cube, "entry")
    groups = {str(entry): group.index.tolist() for entry, group in entries.groupby(entries)}
    return {entry: labels for entry, labels in groups.items() if len(labels) > 1}


def sweep_profiles(cube: xr.Dataset, board: pd.DataFrame) -> Iterator[tuple[str, pd.Series, dict]]:
    """Yield each sweep's entry, a parameter's values by label, and its others at their best."""
    swept = {name: runs.along_algorithm(cube, name) for name in runs.swept_parameters(cube)}
    parameters = pd.DataFrame(swept, runs.labels(cube))
    for entry, labels in sweeps(cube).items():
        settings = parameters.loc[board.index[board.index.isin(labels) & board["mean"].notna()]]
        settings = settings.loc[:, settings.nunique() > 1]
        for name in settings:
            others = settings.drop(columns=name)
            values = settings[name][(others == others.iloc[0]).all(axis=1)].dropna().sort_values()
            yield entry, values, others.iloc[0].to_dict()


def halves(cube: xr.Dataset, metric: str) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the data that choose a setting, and the data that score it.

    Each data set is cut by seeds if those are new data, or else by days if it has daily values.
    One that can be cut in neither way only scores.
    """
    evidence = ranking_scores(cube, metric).counted
    usable = (evidence.values.notnull() & evidence.independent).any(runs.axes(cube)).compute()
    sweeping = [usable.sel(algorithm=labels) for labels in sweeps(cube).values()]
    complete = [part.sel(algorithm=part.any("seed")).all("algorithm") for part in sweeping]
    seeds = np.flatnonzero(usable.any("algorithm") & np.all(complete, axis=0))
    half = len(seeds) // 2
    early, late = (
        cube["seed"].isin(cube["seed"].values[part]) for part in (seeds[:half], seeds[::-1][:half])
    )
    # A costly rival may have run only the first seeds. If so, choose on the later ones, which
    # leaves it seeds to be scored on.
    n_early, n_late = (int((usable & ~part).any("seed").sum()) for part in (early, late))
    chooses = late if n_late > n_early else early
    by_seeds = xr.DataArray(evidence.independent) & (len(seeds) > 1)
    by_days = ~by_seeds & (evidence.daily is not None)

    choosing = runs.skipping(cube, ~(by_days | (by_seeds & chooses)))
    scoring = runs.skipping(cube, by_seeds & chooses)
    if (daily := runs.daily(cube, metric)) is not None and by_days.any():
        scored = daily.notnull().any([d for d in daily.dims if d not in ("dataset", "date")])
        past_middle = (scored.cumsum("date") - scored.sum("date") / 2).compute()
        # The days that choose end a horizon early, so that no return is in both halves.
        choosing = _on_days(choosing, by_days, past_middle <= 1 - runs.horizon(cube))
        scoring = _on_days(scoring, by_days, past_middle > 0)
    is_left = (scoring["status"] != Status.SKIPPED).any([*runs.axes(cube), "algorithm"])
    return choosing, scoring.isel(seed=(is_left | ~chooses).values)


def _on_days(cube: xr.Dataset, cut: xr.DataArray, days: xr.DataArray) -> xr.Dataset:
    """Keep only some days of the data sets that are `cut`, and the metrics that those days give."""
    dated = [name for name in cube.data_vars if "date" in cube[name].dims]
    cube = cube.assign({name: cube[name].where(days | ~cut) for name in dated})
    for name in [name for name in runs.metrics(cube) if not runs.is_cost(cube, name)]:
        daily = runs.daily(cube, name)
        cube[name] = cube[name].where(~cut, np.nan if daily is None else mean_over(daily, ["date"]))
    return cube


def _on_common_markets(cube: xr.Dataset, metric: str, pooled: list[str]) -> Scores:
    """Return the scores of a sweep's settings on the markets that all ran, ready to be averaged."""
    scored = ranking_scores(cube, metric)
    cells, labels = common_cells(scored.values, runs.labels(cube))
    if "dataset" in pooled:
        scored = pooled_scores(cube, scored, "auto", labels)
    shared = cells & scored.values.sel(algorithm=labels).notnull().all("algorithm")
    return replace(scored, counted=scored.counted.where(shared & cube["algorithm"].isin(labels)))


def _best(cube: xr.Dataset, metric: str, pooled: list[str]) -> xr.DataArray:
    """Return the position of the best setting in each cell that is not pooled, or -1 for none."""
    scored = _on_common_markets(cube, metric, pooled)
    means = (scored.sign * grid_mean(scored.values, pooled)).reset_coords(drop=True).compute()
    return means.fillna(-np.inf).argmax("algorithm").where(means.notnull().any("algorithm"), -1)


def tuning(cube: xr.Dataset, metric: str | None, level: float) -> pd.DataFrame:
    name, axes = ranking_scores(cube, metric).name, runs.axes(cube)
    counts = runs.counts(cube, axes).compute().to_dataframe()
    needed = {"status", name, runs.daily_name(cube, name)}
    cube = cube.drop_vars(set(cube.data_vars) - needed)
    rows = {}
    for entry, labels in sweeps(cube).items():
        choosing, scoring = halves(cube.sel(algorithm=labels), name)
        chosen, best = (int(_best(half, name, axes)) for half in (choosing, scoring))
        if min(chosen, best) < 0:
            continue
        scored = _on_common_markets(scoring, name, [])
        late = scored.interval(scored.counted, axes, level).compute().to_dataframe()
        used = [_on_common_markets(choosing, name, []).values, scored.values]
        seeds = [int(values.notnull().any([*axes, "algorithm"]).sum()) for values in used]
        held_out = [labels[chosen], *late[["mean", "low", "high"]].iloc[chosen]]
        hindsight = [labels[best], late["mean"].iloc[best]]
        rows[entry] = [*held_out, *hindsight, *seeds, *counts.loc[labels[chosen]]]
    columns = ["chosen", "held_out", "low", "high", "best_in_hindsight", "hindsight"]
    columns += ["choosing_seeds", "scoring_seeds", *runs.STATUS_NAMES]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="entry"), columns)


def tuned(cube: xr.Dataset, metric: str | None, by: Names | None) -> xr.Dataset:
    name, pooled = ranking_scores(cube, metric).name, runs.pooled_axes(cube, by)
    if not (swept := sweeps(cube)):
        return cube
    choosing, scoring = halves(cube, name)
    labels = pd.Index(runs.labels(cube))
    picks = {}
    for label, entry in runs.along_algorithm(cube, "entry").items():
        if entry not in swept:
            picks[label] = xr.DataArray(labels.get_loc(label))
        elif entry not in picks:
            best = _choose(choosing.sel(algorithm=swept[entry]), name, pooled, entry)
            picks[entry] = best.copy(data=labels.get_indexer(swept[entry])[best.values])
    at = xr.concat(xr.broadcast(*picks.values()), "tuned").reset_coords(drop=True)
    result = scoring.isel(algorithm=at).rename({"chosen": "chosen_"} if "chosen" in cube else {})
    result = result.rename(algorithm="chosen").rename(tuned="algorithm")
    # What describes an entry is the same for all its settings.
    first = {axis: 0 for axis in at.dims if axis != "tuned"}
    described = {"method", "entry", "sees_truth"} & set(result.coords)
    result = result.assign_coords({key: result[key].variable.isel(first) for key in described})
    result = result.assign_coords(algorithm=np.array(list(picks), dtype=object))
    result.encoding = {}  # The stored paths are of other labels.
    return result.transpose(*cube["status"].dims, ...)


def _choose(sweep: xr.Dataset, metric: str, pooled: list[str], entry: str) -> xr.DataArray:
    """Return each cell's best setting or, where it has no data to choose on, the best overall."""
    overall = _best(sweep, metric, runs.axes(sweep))
    if overall < 0:
        cause = (
            f"it needs values of {metric} on two seeds or more"
            if runs.independent(sweep, metric).any()
            else f"every seed has the same data, and {metric} has no daily values to split in time"
        )
        raise InputError(f"no data can be held out to tune {entry}: {cause}.")
    best = _best(sweep, metric, pooled)
    return best.where(best >= 0, overall)
