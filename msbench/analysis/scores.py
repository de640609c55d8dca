"""A metric made ready for statistics: what a failed run counts as, and what bounds it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr

from msbench.analysis import runs
from msbench.analysis.estimates import mean_interval, paired_test
from msbench.cube.attributes import Attributes
from msbench.cube.status import Status
from msbench.errors import InputError

Failed = Literal["worst", "drop"] | float


@dataclass(frozen=True)
class Scores:
    """`values` has a number for every run that counts; `finished` only for those that ended well.

    `penalty` is what a failure counts as, or NaN. `is_score` says that the metric is, like an
    adjusted Rand index, higher-is-better and within -1 and 1; `is_positive`, that none is below 0.
    """

    name: str
    sign: int
    values: xr.DataArray
    finished: xr.DataArray
    penalty: xr.DataArray
    is_score: xr.DataArray
    is_positive: xr.DataArray

    def interval(self, values: xr.DataArray, pooled: Sequence[str], level: float) -> xr.Dataset:
        return mean_interval(
            values, pooled, level, is_score=self.is_score, is_positive=self.is_positive
        )

    def test(self, differences: xr.DataArray, pooled: Sequence[str], level: float) -> xr.Dataset:
        return paired_test(differences, pooled, level, is_score=self.is_score)


def scores(
    cube: xr.Dataset, metric: str | None, failed: Failed = "worst", *, to_rank: bool = False
) -> Scores:
    """Return a metric's values, with failures counted so that failing never pays.

    For a score, a failure counts as 0, or as the worst finished run if that is lower. For a metric
    with no such floor, it lies beyond the worst run by the whole range of the finished ones, so it
    costs more than any one run can gain. Unless `to_rank`, `seconds` is plain time: a run that
    timed out counts as its limit, and other failures are left out.
    """
    name = runs.metric_name(cube, metric)
    sign = runs.direction(cube, name)
    status = runs.variable(cube, "status")
    raw = runs.variable(cube, name).drop_attrs().astype(float).where(status == Status.OK)
    finished = raw.where(abs(raw) < np.inf)
    lowest, highest = finished.fillna(np.inf).min(), finished.fillna(-np.inf).max()
    lowest, highest = lowest.where(lowest < np.inf), highest.where(highest > -np.inf)
    is_score = (lowest >= -1) & (highest <= 1 + 1e-6) & (sign > 0)
    lost = runs.has_failed(cube) | (raw == (-np.inf if sign > 0 else np.inf))

    if failed == "drop" or (failed == "worst" and not sign):
        penalty = xr.DataArray(np.nan)
    elif failed == "worst" and name == "seconds" and not to_rank:
        penalty = xr.DataArray(float(Attributes.read(cube.attrs).scenario.timeout or np.nan))
        lost = status == Status.TIMEOUT
    elif failed == "worst":
        worst, spread = (lowest if sign > 0 else highest), highest - lowest
        beyond = worst - sign * spread.where(spread > 0, np.maximum(abs(worst), 1))
        penalty = xr.where(is_score, lowest.clip(max=0), beyond)
    elif isinstance(failed, int | float):
        penalty = xr.DataArray(float(failed))
    else:
        raise InputError(f"failed must be 'worst', 'drop' or a number; got {failed!r}.")

    # An algorithm that never reports this metric is not scored on its failures alone.
    others = ["seed", *runs.axes(cube)]
    reports = raw.notnull().any(others) | ~(status == Status.OK).any(others)
    values = finished.where(~(lost & reports), penalty)
    is_positive = ~(values < 0).any()
    return Scores(name, sign, values, finished, penalty, is_score, is_positive)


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
