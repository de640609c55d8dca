"""A log-linear model of the next variance of many series, which learns as the rows come.

The log of a series' variance over its slow level is linear in its recent absolute and signed
values, and in the means of those over all series, which show a change within a day or two. The
coefficients are shared, and each series adds a small deviation of its own. After each row they take
a Newton step on the QLIKE loss.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench.risk._cholesky import dot, factorise, solve

# Averages of each series: four of absolute values, two of signed ones, then the slow level of
# absolute values and of squares. The first six, and their means over series, are the features. The
# last two features are the weight of the tails and a constant.
_DECAYS = 0.5 ** (1 / np.array([1, 4, 16, 70, 3, 15, 500, 500]))
_SIZES, _RECENT, _LEVEL, MEAN_SQUARE = 4, 6, 6, 7
_FEATURES = 2 * _RECENT + 2
_TYPICAL_TAILS = 1.9  # a daily return's mean square over its squared mean size
_FORGETTING = 0.5 ** (1 / 1000)
# How many rows it takes to outweigh a series' prior deviation of zero. Series differ most in how
# they answer a fall: stocks grow wilder, and bonds do not.
_OWN_PRIOR = np.array(2 * (4 * [1000.0] + 2 * [300.0]) + 2 * [1000.0])
_FEWEST_ROWS = 10  # before a series teaches anything
WILDEST_SQUARE = 50.0  # the largest square that counts, in variances


class LogLinear(NamedTuple):
    averages: Floats
    weights: Floats  # the sum of weights behind each average
    features: Floats
    variances: Floats
    shared: Floats
    information: Floats
    own: Floats
    own_information: Floats
    prior: Floats  # the shared coefficients' prior mean, then how many rows it counts for


def start(n_series: int, prior: Sequence[float], prior_rows: float) -> LogLinear:
    """Return a model that has seen nothing. Its variances are zero until a series moves."""
    return LogLinear(
        averages=np.zeros((n_series, len(_DECAYS))),
        weights=np.zeros((n_series, len(_DECAYS))),
        features=np.zeros((n_series, _FEATURES)),
        variances=np.zeros(n_series),
        shared=np.array(prior, dtype=np.float64),
        information=np.zeros((_FEATURES, _FEATURES)),
        own=np.zeros((n_series, _FEATURES)),
        own_information=np.zeros((n_series, _FEATURES)),
        prior=np.array([*prior, prior_rows], dtype=np.float64),
    )


@kernel
def learn(model: LogLinear, row: Floats) -> None:
    """Learn from one value of each series, and forecast the next. NaN leaves a series as it was."""
    _step_coefficients(model, row)
    averages, weights, features, own = model.averages, model.weights, model.features, model.own
    common, n_known = np.zeros(_RECENT), 0
    for i in range(len(row)):
        if np.isnan(row[i]):
            continue
        for k in range(len(_DECAYS)):
            value = row[i] if _SIZES <= k < _RECENT else abs(row[i])
            weights[i, k] = _DECAYS[k] * weights[i, k] + 1
            value = value * value if k == MEAN_SQUARE else value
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
        features[i, -2] = np.log(averages[i, MEAN_SQUARE] / level**2 / _TYPICAL_TAILS)
        features[i, -1] = 1.0
        n_known += 1
        for k in range(_RECENT):
            common[k] += features[i, k]
    for i in range(len(row) if n_known else 0):
        for k in range(_RECENT):
            features[i, _RECENT + k] = common[k] / n_known
        exponent = dot(features[i], model.shared, _FEATURES) + dot(features[i], own[i], _FEATURES)
        multiple = np.exp(min(max(exponent, -5.0), 6.0))
        model.variances[i] = _TYPICAL_TAILS * averages[i, _LEVEL] ** 2 * multiple


@kernel(reorder=True)
def _step_coefficients(model: LogLinear, row: Floats) -> None:
    """Each row counts once, however many series it has, since they move together.

    A large error also adds its own curvature to this one step, which would otherwise overshoot.
    """
    shared, information, prior = model.shared, model.information, model.prior
    own, own_information = model.own, model.own_information
    slope, n_taught = np.zeros(_FEATURES), 0
    gained, curvature = np.zeros(information.shape), np.zeros(information.shape)
    for i in range(len(row)):
        if np.isnan(row[i]) or model.weights[i, _LEVEL] < _FEWEST_ROWS or model.variances[i] == 0:
            continue
        n_taught += 1
        features = model.features[i]
        error = min(row[i] ** 2 / model.variances[i], WILDEST_SQUARE) - 1
        excess = max(error, 0.0)
        damping = excess * dot(features, features, _FEATURES)
        for a in range(_FEATURES):
            slope[a] += error * features[a]
            own_information[i, a] = _FORGETTING * own_information[i, a] + features[a] ** 2
            pull = error * features[a] - (1 - _FORGETTING) * _OWN_PRIOR[a] * own[i, a]
            own[i, a] += pull / (own_information[i, a] + _OWN_PRIOR[a] + damping)
        for a in range(_FEATURES):
            for b in range(a + 1):
                product = features[a] * features[b]
                gained[a, b] += product
                curvature[a, b] += excess * product
    if n_taught == 0:
        return
    for a in range(_FEATURES):
        for b in range(a + 1):
            information[a, b] = _FORGETTING * information[a, b] + gained[a, b] / n_taught
            curvature[a, b] = information[a, b] + curvature[a, b] / n_taught
        curvature[a, a] += prior[-1]
        slope[a] = slope[a] / n_taught - (1 - _FORGETTING) * prior[-1] * (shared[a] - prior[a])
    if factorise(curvature, gained):
        solve(gained, slope)
        for a in range(_FEATURES):
            shared[a] += slope[a]


@kernel(inline=True)
def reverted(model: LogLinear, series: int, lasting: float) -> float:
    """Return a series' variance when the share `lasting` of its departure from normal is left."""
    return lasting * model.variances[series] + (1 - lasting) * model.averages[series, MEAN_SQUARE]
