"""Which algorithm is best: overall, by rank, in each cell, and within a sweep."""

from collections import Counter
from collections.abc import Iterator
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from msbench.analysis import runs
from msbench.analysis.estimates import adjusted, grid_mean, holm
from msbench.analysis.runs import Names
from msbench.analysis.scores import Failed, Scores, ranking_scores, scores
from msbench.errors import InputError

_ROUNDING = 1e-12


def common_cells(values: xr.DataArray, labels: list[str]) -> tuple[xr.DataArray, list[str]]:
    """Return the cells on which to rank, and those of the labels that have results in all of them.

    They are the cells that most of the labels have. So an algorithm that ran only on the easy
    cells is not ranked, and does not shrink the grid for the others either.
    """
    present = values.sel(algorithm=labels).notnull().any("seed").compute()
    patterns = present.transpose("algorithm", ...).values.reshape(len(labels), -1)
    votes = Counter(pattern.tobytes() for pattern in patterns)
    typical = max(
        range(len(labels)),
        key=lambda i: (patterns[i].any(), votes[patterns[i].tobytes()], patterns[i].sum()),
    )
    cells = present.isel(algorithm=typical, drop=True)
    complete = patterns[:, patterns[typical]].all(axis=1) & patterns.any(axis=1)
    return cells, [labels[i] for i in np.flatnonzero(complete)]


def leaderboard(cube: xr.Dataset, metric: str | None, level: float, failed: Failed) -> pd.DataFrame:
    scored = ranking_scores(cube, metric, failed)
    axes = runs.axes(cube)
    cells, ranked = common_cells(scored.values, runs.contenders(cube))
    values = scored.values.where(cells)
    result = scored.interval(values, axes, level)
    result["mean_ok"] = grid_mean(scored.finished.where(cells), axes)
    if "seconds" in cube:
        result["seconds"] = grid_mean(scores(cube, "seconds").values.where(cells), axes)
    board = result.merge(runs.counts(cube, axes)).compute().to_dataframe()

    signed = scored.sign * board["mean"]
    board.insert(0, "place", signed[ranked].rank(ascending=False, method="min").astype("Int64"))
    order = pd.DataFrame({"unranked": board["place"].isna(), "loss": -signed})
    board = board.loc[order.sort_values(["unranked", "loss"], kind="stable").index]

    gaps = pd.DataFrame(np.nan, board.index, ["difference", "low", "high", "p"])
    if ranked:
        leader = values.sel(algorithm=board.index[0], drop=True)
        gaps = scored.test(values - leader, axes, level).compute().to_dataframe()
        gaps = gaps.drop(board.index[0]).reindex(board.index)
    # The leader is picked after the fact, so any pair might have been tested.
    pairs = comb(int(board["mean"].notna().sum()), 2)
    board.insert(4, "gap", gaps["difference"])
    board.insert(5, "gap_low", gaps["low"])
    board.insert(6, "gap_high", gaps["high"])
    board.insert(7, "p_adjusted", holm(gaps["p"].to_numpy(), pairs))
    board.attrs = {
        "metric": scored.name,
        "level": level,
        "cells": int(cells.sum()),
        "failure_counts_as": float(scored.penalty),
    }
    return board


def clearly_behind(board: pd.DataFrame, sign: int, level: float) -> pd.Series:
    """Mark the rows of a leaderboard that its leader beats by more than chance."""
    return (board["p_adjusted"] < 1 - level) & (sign * board["gap"] < 0)


def ranks(cube: xr.Dataset, metric: str | None, level: float) -> xr.Dataset:
    scored = ranking_scores(cube, metric)
    _, labels = common_cells(scored.values, runs.contenders(cube))
    if len(labels) < 2:
        raise InputError(f"ranks need two algorithms with values of {scored.name}.")
    loss = -scored.sign * scored.values.sel(algorithm=labels)
    loss = loss.where(~runs.has_failed(cube).sel(algorithm=labels), np.inf)
    places = xr.apply_ufunc(
        stats.rankdata,  # NaN throughout a market on which any algorithm has no result
        loss,
        kwargs={"axis": -1},
        input_core_dims=[["algorithm"]],
        output_core_dims=[["algorithm"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"allow_rechunk": True},
    )
    axes, k = runs.axes(cube), len(labels)
    n = places.isel(algorithm=0, drop=True).count("seed")
    n = n.where(n > 0)
    markets = n.count() ** 2 / (1 / n).sum(min_count=1)  # fewer than n.sum() if cells are uneven
    spread = stats.studentized_range.ppf(level, k, np.inf) * (k * (k + 1) / 12 / markets) ** 0.5
    result = xr.Dataset(
        {"mean_rank": grid_mean(places, axes), "critical_difference": spread, "n": n.sum()}
    )
    counts = runs.counts(cube, axes).sel(algorithm=labels)
    return result.merge(counts).assign_attrs(metric=scored.name, level=level)


def winners(
    cube: xr.Dataset, metric: str | None, by: Names | None, level: float, labels: list[str]
) -> xr.Dataset:
    scored = ranking_scores(cube, metric)
    pooled = runs.pooled_axes(cube, by)
    values = scored.values.sel(algorithm=labels)
    covered = values.notnull().any("seed").sum(pooled)
    values = values.where(covered == covered.max("algorithm"))
    signed = (scored.sign * grid_mean(values, pooled)).compute().fillna(-np.inf)
    order = xr.DataArray(np.arange(len(labels)), coords={"algorithm": labels})
    is_first = order == signed.argmax("algorithm")
    others = signed.where(~is_first, -np.inf)
    best, second = signed.max("algorithm"), others.max("algorithm")
    best, second = best.where(best > -np.inf), second.where(second > -np.inf)

    leader = values.where(is_first).sum("algorithm", min_count=1)
    p = scored.test(leader - values, pooled, level)["p"].compute()
    # To be clear it must beat every rival; one that cannot be tested is not beaten.
    p = p.fillna(1).where(others > -np.inf, 0).max("algorithm").where(second.notnull())
    margin = (best - second).where(~(best - second <= _ROUNDING), 0)
    p_adjusted = adjusted(p)
    result = xr.Dataset(
        {
            "winner": _label_of(signed, labels),
            "mean": scored.sign * best,
            "runner_up": _label_of(others, labels),
            "margin": margin,
            "p_adjusted": p_adjusted,
            "clear": (p_adjusted < 1 - level) & (margin > 0),
        }
    )
    counts = runs.counts(cube, pooled).sel(algorithm=labels).where(is_first, 0).sum("algorithm")
    return result.merge(counts.compute()).assign_attrs(metric=scored.name, level=level)


def _label_of(signed: xr.DataArray, labels: list[str]) -> xr.DataArray:
    best = signed.argmax("algorithm")
    names = best.copy(data=np.array(labels, dtype=object)[best.values[..., None]][..., 0])
    return names.where(signed.max("algorithm") > -np.inf, "")


def sweeps(cube: xr.Dataset) -> dict[str, list[str]]:
    """Return the labels of each scenario entry that has several."""
    entries = runs.along_algorithm(cube, "entry")
    groups = {str(entry): group.index.tolist() for entry, group in entries.groupby(entries)}
    return {entry: labels for entry, labels in groups.items() if len(labels) > 1}


class SweepProfile(NamedTuple):
    """One swept parameter's `values` by label, with the entry's others `held` at their best."""

    entry: str
    values: pd.Series
    held: dict[Any, Any]


def sweep_profiles(cube: xr.Dataset, board: pd.DataFrame) -> Iterator[SweepProfile]:
    """Yield a profile for each parameter that varies within a sweep, given the leaderboard."""
    parameters = pd.DataFrame(
        {name: runs.along_algorithm(cube, name) for name in runs.swept_parameters(cube)}
    )
    if parameters.empty:
        return
    for entry, labels in sweeps(cube).items():
        settings = parameters.loc[board.index[board.index.isin(labels) & board["mean"].notna()]]
        settings = settings.loc[:, settings.nunique() > 1]
        for name in settings:
            others = settings.drop(columns=name)
            values = settings[name][(others == others.iloc[0]).all(axis=1)].dropna().sort_values()
            yield SweepProfile(entry, values, others.iloc[0].to_dict())


def tuning(cube: xr.Dataset, metric: str | None, level: float) -> pd.DataFrame:
    scored = ranking_scores(cube, metric)
    counts = runs.counts(cube, runs.axes(cube)).compute().to_dataframe()
    rows = {}
    for entry, labels in sweeps(cube).items():
        if row := _tune(scored, labels, runs.axes(cube), level):
            rows[entry] = row | counts.loc[row["chosen"]].to_dict()
    columns = ["chosen", "held_out", "low", "high", "best_in_hindsight", "hindsight"]
    columns += ["choosing_seeds", "scoring_seeds", *runs.STATUS_NAMES]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="entry"), columns)


def _tune(scored: Scores, labels: list[str], axes: list[str], level: float) -> dict[str, Any]:
    cells, labels = common_cells(scored.values, labels)
    values = scored.values.sel(algorithm=labels)
    values = values.where(cells & values.notnull().all("algorithm"))
    seeds = np.flatnonzero(values.notnull().any([*axes, "algorithm"]).values)
    if len(seeds) < 2:
        return {}
    choosing, scoring = np.split(seeds, [len(seeds) // 2])
    early = grid_mean(values.isel(seed=choosing), axes).to_series()
    late = scored.interval(values.isel(seed=scoring), axes, level).compute().to_dataframe()
    chosen, best = (scored.sign * early).idxmax(), (scored.sign * late["mean"]).idxmax()
    return {
        "chosen": chosen,
        "held_out": late.at[chosen, "mean"],
        "low": late.at[chosen, "low"],
        "high": late.at[chosen, "high"],
        "best_in_hindsight": best,
        "hindsight": late.at[best, "mean"],
        "choosing_seeds": len(choosing),
        "scoring_seeds": len(scoring),
    }
