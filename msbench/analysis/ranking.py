"""Which algorithm is best: overall, by rank, and in each cell."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import comb

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from msbench.analysis import runs
from msbench.analysis.confidence_sets import SET_LEVEL, in_set, set_p
from msbench.analysis.estimates import Evidence, adjusted, check_level, corrected, grid_mean, holm
from msbench.analysis.runs import Names
from msbench.analysis.scores import Failed, Pool, Scores, pooled_scores, ranking_scores, scores
from msbench.errors import InputError

_ROUNDING = 1e-12
_GAPS = {"difference": "gap", "low": "gap_low", "high": "gap_high", "p_adjusted": "p_adjusted"}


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


def leaderboard(
    cube: xr.Dataset, metric: str | None, level: float, failed: Failed, pool: Pool = "auto"
) -> pd.DataFrame:
    own = ranking_scores(cube, metric, failed)
    axes = runs.axes(cube)
    cells, ranked = common_cells(own.values, runs.contenders(cube))
    scored = pooled_scores(cube, own, pool, ranked)
    if scored.pool == "share":
        cells, ranked = common_cells(scored.values, runs.contenders(cube))
    evidence = scored.counted.where(cells)
    result = scored.interval(evidence, axes, level)
    result["mean_ok"] = grid_mean(scored.finished.where(cells), axes)
    if "seconds" in cube:
        result["seconds"] = grid_mean(scores(cube, "seconds").values.where(cells), axes)
    board = result.merge(runs.counts(cube, axes)).compute().to_dataframe()

    signed = scored.sign * board["mean"]
    board.insert(0, "place", signed[ranked].rank(ascending=False, method="min").astype("Int64"))
    order = pd.DataFrame({"unranked": board["place"].isna(), "loss": -signed})
    board = board.loc[order.sort_values(["unranked", "loss"], kind="stable").index]

    gaps = _gaps(replace(scored, counted=evidence), board, axes, level)
    board = board.iloc[:, :4].join([gaps, board.iloc[:, 4:]])
    if len(ages := runs.forecast_ages(cube)):
        board["forecast_age"] = ages.reindex(board.index, fill_value=0)
    penalties = pd.Series(np.ravel(own.penalty)).dropna().unique().tolist()
    board.attrs = {
        "metric": scored.name,
        "level": level,
        "pool": scored.pool,
        "sign": scored.sign,
        "cells": int(cells.sum()),
        "failure_counts_as": penalties[0] if len(penalties) == 1 else np.nan,
    }
    return board


def _gaps(scored: Scores, board: pd.DataFrame, axes: list[str], level: float) -> pd.DataFrame:
    """Test each gap to the leader. It is picked after the fact, so any pair might have been."""
    leader, evidence = board.index[0], scored.counted
    behind = evidence - evidence.of(leader)
    tests = scored.test(behind, axes, level).compute().to_dataframe().drop(leader)
    p = pd.Series(holm(tests["p"].to_numpy(), comb(board["mean"].count(), 2)), tests.index)
    of_days = pd.DataFrame(index=board.index)
    if evidence.daily is not None and board["place"].count():
        ranked = evidence.of(board.index[board["place"].notna()].tolist())
        # An algorithm with no finished run cannot be the best, however noisy its stand-in scores.
        of_days["p_set"] = set_p(ranked, axes, scored.sign, leader) * (board["ok"] > 0)
        of_days["in_set"] = in_set(of_days["p_set"], SET_LEVEL)
        capped = scored.test(behind.capped(), axes, level).compute().to_dataframe()
        of_days[["gap_capped", "p_capped"]] = capped[["difference", "p"]]
        # The set already allows for every pair, and a second correction could contradict it.
        p = tests["p"].clip(lower=of_days["p_set"].fillna(p).reindex(p.index))
    return corrected(tests, p, level)[list(_GAPS)].rename(columns=_GAPS).join(of_days, how="outer")


def for_each(
    cube: xr.Dataset, by: Names, make: Callable[[xr.Dataset], pd.DataFrame]
) -> pd.DataFrame:
    """Return a table for each cell of the axes in `by`, one under another."""
    cells = [(cell, make(part)) for cell, part in runs.cells(cube, by)]
    if not (names := list(cells[0][0])):
        return cells[0][1]
    keys = [tuple(cell.values()) for cell, _ in cells]
    return pd.concat([table for _, table in cells], keys=keys, names=names)


def confidence_set(cube: xr.Dataset, metric: str | None, level: float) -> pd.DataFrame:
    check_level(level)
    name = runs.metric_name(cube, metric)
    if not runs.daily_name(cube, name):
        choices = ", ".join(each for each in runs.metrics(cube) if runs.daily_name(cube, each))
        raise InputError(
            f"a confidence set needs daily values, and this selection has none of {name}. "
            + (f"These have: {choices}." if choices else "Use the leaderboard's p_adjusted.")
        )
    board = leaderboard(cube, name, level, "worst", "mean")
    table = board[board["place"].notna()].reindex(columns=["mean", "p_set", *runs.STATUS_NAMES])
    table.insert(2, "in_set", in_set(table["p_set"], level))
    return table.rename(columns={"p_set": "p"})


def clearly_behind(board: pd.DataFrame, boards: int = 1) -> pd.Series:
    """Mark the rows that the leader beats by more than chance, in one of so many `boards`."""
    is_significant = boards * board["p_adjusted"] < 1 - board.attrs["level"]
    return is_significant & (board.attrs["sign"] * board["gap"] < 0)


def ranks(cube: xr.Dataset, metric: str | None, level: float, by: Names | None = ()) -> xr.Dataset:
    check_level(level)
    scored = ranking_scores(cube, metric)
    pooled = runs.pooled_axes(cube, by)
    if len(pooled) < len(runs.axes(cube)):
        return _ranks_by(cube, scored.name, level, pooled)
    _, labels = common_cells(scored.values, runs.contenders(cube))
    if len(labels) < 2:
        raise InputError(f"ranks need two algorithms with values of {scored.name}.")
    places = pooled_scores(cube, scored, "rank", labels).values.sel(algorithm=labels)
    k = len(labels)
    n = Evidence(places).of(labels[0]).by_market(pooled).count("seed")
    markets = (n > 0).sum() ** 2 / (1 / n.where(n > 0)).sum(min_count=1)  # under n.sum() if uneven
    spread = normal_range_quantile(level, k) * (k * (k + 1) / 12 / markets) ** 0.5
    spread = spread.where((scored.counted.independent | (n == 0)).all())
    result = xr.Dataset(
        {"mean_rank": grid_mean(places, pooled), "critical_difference": spread, "n": n.sum()}
    )
    counts = runs.counts(cube, pooled).sel(algorithm=labels)
    return result.merge(counts).assign_attrs(metric=scored.name, level=level)


def normal_range_quantile(level: float, k: int) -> float:
    """Return a quantile of the range of `k` standard normals, by quadrature and bisection.

    This is `scipy.stats.studentized_range.ppf(level, k, inf)`, whose import would add a quarter
    to the time of a small report.

    >>> round(normal_range_quantile(0.95, 2), 4)
    2.7718
    """
    least = np.linspace(-10, 10, 401)
    weights = k * np.exp(-(least**2) / 2) / np.exp(-(least**2) / 2).sum()
    low, high = 0.0, 20.0
    for _ in range(50):
        middle = (low + high) / 2
        within = scipy.special.ndtr(least + middle) - scipy.special.ndtr(least)
        low, high = (middle, high) if weights @ within ** (k - 1) < level else (low, middle)
    return high


def _ranks_by(cube: xr.Dataset, metric: str, level: float, pooled: list[str]) -> xr.Dataset:
    """Rank within each value of the axes that are kept, among the algorithms that it has."""
    axis = next(axis for axis in runs.axes(cube) if axis not in pooled)
    rest = [other for other in runs.axes(cube) if other not in (axis, *pooled)]
    parts = {}
    for cell, part in runs.cells(cube, axis):
        with suppress(InputError):  # too few results there
            parts[cell[axis]] = ranks(part, metric, level, rest)
    if not parts:
        raise InputError(f"ranks need two algorithms with values of {metric}.")
    result = xr.concat(parts.values(), pd.Index(parts, name=axis), data_vars="all", join="outer")
    present = result["algorithm"].values
    return result.reindex(algorithm=[label for label in runs.labels(cube) if label in present])


def winners(
    cube: xr.Dataset, metric: str | None, by: Names | None, level: float, labels: list[str]
) -> xr.Dataset:
    scored = ranking_scores(cube, metric)
    pooled = runs.pooled_axes(cube, by)
    if "dataset" in pooled:
        scored = pooled_scores(cube, scored, "auto", common_cells(scored.values, labels)[1])
    evidence = scored.counted.of(labels)
    covered = evidence.values.notnull().any("seed").sum(pooled)
    evidence = evidence.where(covered == covered.max("algorithm"))
    signed = (scored.sign * grid_mean(evidence.values, pooled)).compute()
    winner = signed.idxmax("algorithm", fill_value="")
    is_first = signed["algorithm"] == winner
    others, best = signed.where(~is_first), signed.fillna(-np.inf).max("algorithm")
    margin = (best - others).fillna(np.inf).min("algorithm").where(others.count("algorithm") > 0)

    leads = evidence.linear(lambda each: each.where(is_first).sum("algorithm", min_count=1) - each)
    p = scored.test(leads, pooled, level)["p"].compute().where(others.notnull())
    # A clear winner must beat every rival, and an untestable rival counts as unbeaten.
    weakest = p.fillna(others.notnull()).max("algorithm").where(p.count("algorithm") > 0)
    result = xr.Dataset(
        {
            "winner": winner,
            "mean": scored.sign * best.where(best > -np.inf),
            "runner_up": others.idxmax("algorithm", fill_value=""),
            "margin": margin.where(~(margin <= _ROUNDING), 0),
            "p_adjusted": adjusted(weakest),
        }
    )
    result["clear"] = (result["p_adjusted"] < 1 - level) & (result["margin"] > 0)
    counts = runs.counts(cube, pooled).sel(algorithm=labels).where(is_first, 0).sum("algorithm")
    return result.merge(counts.compute()).assign_attrs(metric=scored.name, level=level)
