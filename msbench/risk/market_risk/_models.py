"""Runs the models of the innovations, which can take back a row that proves wrong."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench.risk.forecaster import flatten
from msbench.risk.market_risk import _log_linear, _mixture
from msbench.risk.market_risk._innovations import Innovations


class Models(NamedTuple):
    mixture: _mixture.State
    specific: _log_linear.LogLinear  # what the factors of a large book leave of each asset


def start(n_assets: int, n_factors: int) -> Models:
    n_specific = n_assets if n_factors else 0
    return Models(
        _mixture.start(n_factors or n_assets),
        _log_linear.start_model(n_specific, _mixture.RESIDUAL_PRIOR, _mixture.PRIOR_ROWS),
    )


def follow(
    models: Models,
    backup: Models,
    calmed: Floats,
    factors: Floats,
    innovations: Innovations,
    n_forecasts: int,
) -> tuple[Floats, Floats]:
    """Learn the rows. Return forecasts of the series' covariances and the residuals' variances.

    A jump is learnt at once, as it may be real. If it is undone, the models go back to `backup`,
    which is from before it, and learn its row again as `calmed`.
    """
    rows, undone = innovations.rows, innovations.undone
    common = np.empty((n_forecasts, *(len(models.mixture.ages),) * 2))
    specific = np.empty((n_forecasts, 2, len(models.specific.variances)))
    # Only the last doubt before an undoing, or before the end, needs a backup.
    events = (innovations.doubts | undone).nonzero()[0].tolist()
    cuts = [row for row, after in pairwise(events) if undone[row] or undone[after]] + events[-1:]
    for cut, (first, stop) in enumerate(pairwise([0, *cuts, len(rows)])):
        if cut and undone[first]:
            _copy(backup, models)
            again = np.where(calmed[1], calmed[:1], np.nan)
            _advance(models, factors, again, common[:0], specific[:0], 0)
        if cut:
            _copy(models, backup)
            calmed[:] = np.nan_to_num(row := innovations.calmed[first]), ~np.isnan(row)
        # The forecast for the row at a cut was made before that row was seen.
        ahead = slice(first, stop + 1)
        _advance(models, factors, rows[first:stop], common[ahead], specific[ahead], min(cut, 1))
    return common, specific


def _advance(
    models: Models, factors: Floats, rows: Floats, common: Floats, specific: Floats, first: int
) -> None:
    if factors.size:
        series = np.matvec(factors[0], np.nan_to_num(rows))
        _log_linear.follow(models.specific, rows - np.vecmat(series, factors[1]), specific, first)
        rows = series
    _mixture.advance(models.mixture, rows, common, first)


def _copy(source: Models, target: Models) -> None:
    for (_, kept), (_, lost) in zip(flatten(source), flatten(target), strict=True):
        lost[...] = kept
