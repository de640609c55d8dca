"""A log-linear model of the next variance of many series, which learns row by row.

The log of a series' variance over its slow level is linear in its recent absolute and signed
values, and in the means of those over all series, which show a change within a day or two. The
coefficients are shared, and each series adds a small deviation of its own. They follow the rows by
Newton steps on the QLIKE loss.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench._numerics.cholesky import dot, factorise, solve

# Averages of each series: four of absolute values, two of signed ones, then the slow level of
# absolute values and of squares. The first six, and their means over series, are the features. The
# last two features are the weight of the tails and a constant.
_DECAYS = 0.5 ** (1 / np.array([1, 4, 16, 70, 3, 15, 500, 500]))
_SIZES, _RECENT, _LEVEL, _SQUARES = 4, 6, 6, 7
_FEATURES = 2 * _RECENT + 2
_TYPICAL_TAILS = 1.9  # a daily return's mean square over its squared mean size
_FORGETTING = 0.5 ** (1 / 1000)
# How many rows it takes to outweigh a series' prior deviation of zero. Series differ most in their
# response to a fall, which raises the volatility of stocks but not of bonds.
_OWN_PRIOR = np.array(2 * (4 * [1000.0] + 2 * [300.0]) + 2 * [1000.0])
_STEP_ROWS = 4  # between steps of the shared coefficients, which cost most in a small book
_FEWEST_ROWS = 10  # before a series updates the coefficients
_WILDEST = 50.0  # the largest square that counts, in variances
_IDLE = 1e-16  # the variance of a series that has had rows, and never moved


# Kernels compile far faster when they take few arrays, so `LogLinear` packs its values into two.
# These index the layers of `series`, and the extra rows of `pooled`.
_AVERAGES, _WEIGHTS, _INPUTS, _OWN, _OWN_INFORMATION = range(5)
_SHARED, _PRIOR, _PRIOR_ROWS, _WAITED, _SLOPE, _EXCESS = range(_FEATURES, _FEATURES + 6)


class LogLinear(NamedTuple):
    series: Floats  # layers by series by averages or features
    # The shared coefficients' information matrix, and three more rows. Then, since their last step:
    # the rows, the slope, and the curvature of large errors.
    pooled: Floats
    variances: Floats


def with_pending(pooled: Floats) -> Floats:
    """Add the rows that accumulate the next Newton step. Saved models of format 2 lack them."""
    return np.pad(pooled, ((0, _FEATURES + 2), (0, 0)))


def start_model(n_series: int, prior: Sequence[float], prior_rows: float) -> LogLinear:
    """Return a model that has seen nothing. Its variances are zero until a series moves."""
    pooled = with_pending(np.zeros((_WAITED, _FEATURES)))
    pooled[_SHARED] = pooled[_PRIOR] = prior
    pooled[_PRIOR_ROWS] = prior_rows
    return LogLinear(np.zeros((5, n_series, _FEATURES)), pooled, np.zeros(n_series))


@kernel
def learn(model: LogLinear, row: Floats) -> None:
    """Learn from one value of each series, and forecast the next. NaN leaves a series as it was."""
    _step_coefficients(model, row)
    series, shared = model.series, model.pooled[_SHARED]
    averages, weights, features = series[_AVERAGES], series[_WEIGHTS], series[_INPUTS]
    common, n_known = np.zeros(_RECENT), 0
    for i in range(len(row)):
        if np.isnan(row[i]):
            continue
        for k in range(len(_DECAYS)):
            value = row[i] if _SIZES <= k < _RECENT else abs(row[i])
            weights[i, k] = _DECAYS[k] * weights[i, k] + 1
            value = value * value if k == _SQUARES else value
            averages[i, k] += (value - averages[i, k]) / weights[i, k]
        level = averages[i, _LEVEL]
        if not level**2 > 0:
            continue
        # A tenth of the level is mixed in, so that a quiet spell cannot send a feature to infinity.
        for k in range(_SIZES):
            features[i, k] = np.log(0.9 * averages[i, k] / level + 0.1)
        for k in range(_SIZES, _RECENT):
            features[i, k] = (
                averages[i, k] * np.sqrt(weights[i, k]) / (2 * averages[i, 2] + 0.2 * level)
            )
        features[i, -2] = np.log(averages[i, _SQUARES] / level**2 / _TYPICAL_TAILS)
        features[i, -1] = 1.0
        n_known += 1
        for k in range(_RECENT):
            common[k] += features[i, k]
    for i in range(len(row) if n_known else 0):
        for k in range(_RECENT):
            features[i, _RECENT + k] = common[k] / n_known
        exponent = 0.0
        for a in range(_FEATURES):
            exponent += features[i, a] * (shared[a] + series[_OWN, i, a])
        multiple = np.exp(min(max(exponent, -5.0), 6.0))
        model.variances[i] = _TYPICAL_TAILS * averages[i, _LEVEL] ** 2 * multiple


@kernel
def _step_coefficients(model: LogLinear, row: Floats) -> None:
    """Take a Newton step on the QLIKE loss of this row, or save it up for the next step.

    A row counts as one observation, however many series it has, since they move together.
    A large error also adds its own curvature to this one step, which would otherwise overshoot.
    """
    series, pooled, variances = model
    own, own_information = series[_OWN], series[_OWN_INFORMATION]
    n_taught = 0
    for i in range(len(row)):
        n_taught += _teaches(series, variances, row, i)
    pooled[_WAITED, 0] += n_taught > 0
    due = pooled[_WAITED, 0] == _STEP_ROWS
    for i in range(len(row)):
        if not _teaches(series, variances, row, i):
            continue
        features = series[_INPUTS, i]
        error = min(row[i] ** 2 / variances[i], _WILDEST) - 1
        excess = max(error, 0.0)
        damping = excess * dot(features, features, _FEATURES)
        for a in range(_FEATURES):
            pooled[_SLOPE, a] += error * features[a] / n_taught
            own_information[i, a] = _FORGETTING * own_information[i, a] + features[a] ** 2
            pull = error * features[a] - (1 - _FORGETTING) * _OWN_PRIOR[a] * own[i, a]
            own[i, a] += pull / (own_information[i, a] + _OWN_PRIOR[a] + damping)
        # Features change slowly, so those of a step's last row stand for all of its rows.
        for first, weight in ((0, float(_STEP_ROWS * due)), (_EXCESS, excess)):
            for a in range(_FEATURES if weight else 0):
                share = weight * features[a] / n_taught
                for b in range(a + 1):
                    pooled[first + a, b] += share * features[b]
    if not due:
        return
    decay, curvature, slope = _FORGETTING**_STEP_ROWS, pooled[_EXCESS:], pooled[_SLOPE]
    for a in range(_FEATURES):
        for b in range(a + 1):
            curvature[a, b] += pooled[a, b]
            pooled[a, b] *= decay
        curvature[a, a] += pooled[_PRIOR_ROWS, a]
        slope[a] -= (1 - decay) * pooled[_PRIOR_ROWS, a] * (pooled[_SHARED, a] - pooled[_PRIOR, a])
    root = factorise(curvature)
    if len(root):
        solve(root, slope)
        for a in range(_FEATURES):
            pooled[_SHARED, a] += slope[a]
    pooled[_WAITED:] = 0


@kernel(inline=True)
def _teaches(series: Floats, variances: Floats, row: Floats, i: int) -> bool:
    return (
        series[_WEIGHTS, i, _LEVEL] >= _FEWEST_ROWS and variances[i] != 0 and not np.isnan(row[i])
    )


@kernel
def mean_square(model: LogLinear, series: int) -> float:
    """Return a series' variance in the long run."""
    return model.series[_AVERAGES, series, _SQUARES]


@kernel
def follow(model: LogLinear, rows: Floats, out: Floats, first: int) -> None:
    """Learn each row. From `first` on, `out[t]` gets the next and long-run variances before it."""
    for t in range(max(len(out), len(rows))):
        for i in range(out.shape[2] if first <= t < len(out) else 0):
            least = _IDLE * (model.series[_WEIGHTS, i, _LEVEL] >= _FEWEST_ROWS)
            out[t, 0, i] = max(model.variances[i], least)
            out[t, 1, i] = max(mean_square(model, i), least)
        if t < len(rows):
            learn(model, rows[t])
