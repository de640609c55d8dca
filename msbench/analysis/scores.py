"""A metric made ready for statistics: what a failed run counts as, and how data sets are pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from msbench._arrays import Floats
from msbench.analysis import runs
from msbench.analysis.estimates import (
    Bounds,
    Evidence,
    along,
    grid_mean,
    mean_interval,
    mean_over,
    paired_test,
)
from msbench.cube.attributes import Attributes
from msbench.cube.status import Status
from msbench.errors import InputError, unknown

Failed = Literal["worst", "drop"] | float
Pool = Literal["auto", "mean", "rank", "share"]
_TIE_SHARE = 0.01


@dataclass(frozen=True)
class Scores:
    """`counted` has a number for every run that counts; `finished` only for those that ended well.

    `penalty` is what a failure counts as in each data set and horizon, or NaN. `pool` says whether
    the numbers are the metric's own ("mean"), ranks within each market, or shares of the ceiling.
    """

    name: str
    sign: int
    counted: Evidence
    finished: xr.DataArray
    penalty: xr.DataArray
    bounds: Bounds
    pool: Pool = "mean"

    @property
    def values(self) -> xr.DataArray:
        return self.counted.values

    def interval(self, evidence: Evidence, pooled: Sequence[str], level: float) -> xr.Dataset:
        return mean_interval(evidence, pooled, level, self.bounds)

    def test(self, differences: Evidence, pooled: Sequence[str], level: float) -> xr.Dataset:
        return paired_test(differences, pooled, level, self.bounds)


def bounds_of(cube: xr.Dataset, metric: str) -> Bounds:
    declared = cube[metric].attrs
    low = declared.get("lower_bound", 0 if metric == "seconds" else -np.inf)
    # Scores near a bound count as at it, so that intervals allow for rare failures that no run
    # showed. Errors and rates are often small, so for them only the bound itself counts.
    tie_share = _TIE_SHARE if runs.direction(cube, metric) > 0 else 0.0
    return Bounds(float(low), float(declared.get("upper_bound", np.inf)), tie_share)


def scores(
    cube: xr.Dataset,
    metric: str | None,
    failed: Failed | xr.DataArray = "worst",
    *,
    to_rank: bool = False,
) -> Scores:
    """Return a metric's values, with each failed run given a value that is never an advantage.

    A metric with daily values is their mean over the selection's dates. Unless `to_rank`, `seconds`
    is plain time: a run that timed out counts as its limit, and other failures are left out.
    """
    name = runs.metric_name(cube, metric)
    sign, bounds = runs.direction(cube, name), bounds_of(cube, name)
    status, daily = runs.variable(cube, "status"), runs.daily(cube, name)
    raw = runs.finished(cube, name) if daily is None else mean_over(daily, ["date"])
    finished = raw.where(abs(raw) < np.inf)
    lost = runs.has_failed(cube) | (raw == (-np.inf if sign > 0 else np.inf))
    markets = [dim for dim in status.dims if dim not in ("dataset", "horizon", "algorithm")]

    if isinstance(failed, xr.DataArray | int | float):
        penalty = xr.DataArray(failed).astype(float)
    elif failed == "drop" or (failed == "worst" and not sign):
        penalty = xr.DataArray(np.nan)
    elif failed == "worst" and name == "seconds" and not to_rank:
        penalty = xr.DataArray(float(Attributes.read(cube.attrs).scenario.timeout or np.nan))
        lost = status == Status.TIMEOUT
    elif failed == "worst":
        penalty = _worse_than_any(finished, [*markets, "algorithm"], sign, bounds)
    else:
        raise InputError(f"failed must be 'worst', 'drop' or a number; got {failed!r}.")

    # An algorithm that never reports this metric is not scored on its failures alone.
    reports = raw.notnull().any(markets) | ~(status == Status.OK).any(markets)
    values = finished.where(~(lost & reports), penalty)
    if daily is not None:
        daily = mean_over(daily.where(finished.notnull()), ["seed"])
        # A failure trails the best run by the same amount on every day, so it is clearly behind.
        own = mean_over(daily, ["date"])
        is_best = sign * own == (sign * own).fillna(-np.inf).max("algorithm")
        trailing = mean_over((daily - own).where(is_best), ["algorithm"]) + penalty
        daily = daily.where(own.notnull(), trailing)
    counted = Evidence(values, runs.independent(cube, name), daily, runs.horizon(cube))
    return Scores(name, sign, counted, finished, penalty, bounds)


def _worse_than_any(
    finished: xr.DataArray, dims: Sequence[object], sign: int, bounds: Bounds
) -> xr.DataArray:
    """Return the poor end of a bounded metric, or its worst run if that is poorer.

    With no such end, it lies beyond the worst run by the whole range of the finished ones, so that
    a failure costs more than any one run can gain.
    """
    signed = sign * finished
    worst, best = signed.fillna(np.inf).min(dims), signed.fillna(-np.inf).max(dims)
    worst, best = worst.where(worst < np.inf), best.where(best > -np.inf)
    end = bounds.floor if sign > 0 else -bounds.high
    if np.isfinite(end):
        return sign * worst.clip(max=end)
    return sign * (worst - (best - worst).where(best > worst, np.maximum(abs(worst), 1)))


def ranking_scores(cube: xr.Dataset, metric: str | None, failed: Failed = "worst") -> Scores:
    """Return the scores of a metric that can put algorithms in order."""
    scored = scores(cube, metric, failed, to_rank=True)
    if not scored.sign:
        choices = ", ".join(name for name in runs.metrics(cube) if runs.direction(cube, name))
        raise InputError(
            f"neither a high nor a low {scored.name} is better, so it cannot rank algorithms. "
            f"These can: {choices}."
        )
    return scored


def pooled_scores(cube: xr.Dataset, scored: Scores, pool: Pool, labels: list[str]) -> Scores:
    """Return scores that can be averaged over data sets. Ranks are among `labels`."""
    if pool not in get_args(Pool):
        raise unknown("way to pool", pool, get_args(Pool))
    if pool == "share":
        return as_shares(cube, scored, None, runs.axes_within_dataset(cube))
    differs = cube.sizes.get("dataset", 1) > 1 and not has_one_scale(cube, scored.name)
    by_rank = pool == "rank" or (pool == "auto" and differs)
    return _as_ranks(cube, scored, labels) if by_rank else scored


def has_one_scale(cube: xr.Dataset, metric: str) -> bool:
    """Say if differences are comparable across data sets, as in bounded and log scores."""
    bounds = bounds_of(cube, metric)
    is_free = np.isinf([bounds.low, bounds.high]).all()
    # A selection may have left the daily values behind.
    dated = {*cube.data_vars, *Attributes.read(cube.attrs).identity.daily}
    return bounds.width > 0 or bool(is_free and f"daily_{metric}" in dated)


def _places(losses: Floats) -> Floats:
    """Rank along the last axis, with ties sharing their places; a row with a NaN is all NaN."""
    rows = pd.DataFrame(losses.reshape(prod(losses.shape[:-1]), losses.shape[-1]))
    places = rows.rank(axis=1).to_numpy().reshape(losses.shape)
    return np.where(np.isnan(losses).any(axis=-1, keepdims=True), np.nan, places)


def _as_ranks(cube: xr.Dataset, scored: Scores, labels: list[str]) -> Scores:
    """Return each run's rank on its market, if all the labels have a result; failures last."""
    loss = -scored.sign * scored.values
    loss = loss.where(~(runs.has_failed(cube) & loss.notnull()), np.inf).sel(algorithm=labels)
    places = along(["algorithm"], _places, loss) if labels else loss
    places = places.reindex_like(scored.values)
    counted = Evidence(places, scored.counted.independent)
    finished, last = places.where(scored.finished.notnull()), float(len(labels))
    return Scores(scored.name, -1, counted, finished, xr.DataArray(last), Bounds(1, last), "rank")


def as_shares(
    cube: xr.Dataset, scored: Scores, ceiling: str | None, pooled: Sequence[str]
) -> Scores:
    """Linearise the ratio to the ceiling: return values with its mean and its variance."""
    ceiling = ceiling or runs.ceiling(cube)
    if ceiling is None:
        raise InputError(
            "this selection has no `ceiling`, as no algorithm in it is told the truth; "
            "share_of_ceiling takes any other as ceiling=LABEL."
        )
    runs.check_labels(cube, [ceiling])
    best = replace(scored.counted, values=scored.finished).of(ceiling)
    ours, best = scored.counted.where(best.values.notnull()), best.where(scored.values.notnull())
    top, bottom = (ours, best) if scored.sign > 0 else (best, ours)
    whole = grid_mean(bottom.values, pooled)
    whole = whole.where(whole > 0)
    share = grid_mean(top.values, pooled) / whole
    errors = top.linear(lambda top, bottom: (top - share * bottom) / whole, bottom)  # delta method
    values = (share + errors.values).transpose(*scored.values.dims)
    nothing = xr.DataArray(np.nan)
    finished = values.where(~runs.has_failed(cube).any(["seed", *pooled]))
    counted = replace(errors, values=values)
    return Scores(scored.name, 1, counted, finished, nothing, Bounds(), "share")
