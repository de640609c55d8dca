"""Do the states jump, or do they only cut something that drifts into steps?

Each day's log-likelihood ratio between states measures, with noise, where the market stands between
them. If that place drifts, the ratio's best forecast is an exponential average of its past, as in a
Kalman filter. If it jumps, the states' own probabilities forecast it better. One test thus serves
every kind of state, whatever the number of assets.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.chains import forward
from msbench.states.market_hmm._em import Fit
from msbench.states.market_hmm._kernels import past_averages

_DECAYS = 0.5 ** (1 / 2 ** np.arange(-2, 9.5, 0.5))  # half-lives from a fraction of a day to 512


class Lead(NamedTuple):
    """Nats of predictive likelihood over a drift: of states `alone`, and `added` to it."""

    alone: float
    added: float


def lead_over_drift(fit: Fit) -> Lead:
    """Test the contrast in which the states differ most."""
    logs = np.log(fit.density)
    logs -= logs.mean(axis=1, keepdims=True)
    logs -= logs.mean(axis=0)
    contrast = np.linalg.eigh(logs.T @ logs)[1][:, -1]
    return _lead(logs @ contrast, _expected(fit.density, fit.transition, fit.shares)[:, 1:])


def leads_of_pairs(fit: Fit) -> list[Lead]:
    """Test each pair of states on the days that are in one of the two."""
    labels, transition, leads = fit.probabilities.argmax(axis=1), fit.transition, []
    for pair in map(list, combinations(range(fit.n_states), 2)):
        density = np.ascontiguousarray(fit.density[np.isin(labels, pair)][:, pair])
        stay, shares = transition[pair, pair], fit.shares[pair] / fit.shares[pair].sum()
        moves = np.diag(stay) + np.outer(1 - stay, shares)
        ratios = np.log(density[:, 1] / density[:, 0])
        leads.append(_lead(ratios, _expected(density, moves, shares)[:, 1:]))
    return leads


def _expected(density: Floats, transition: Floats, start: Floats) -> Floats:
    """Return each day's state probabilities, as forecast the day before."""
    return np.vstack([start, forward(density, transition, start)[0] @ transition])[:-1]


def _lead(ratios: Floats, expected: Floats) -> Lead:
    if len(ratios) < 2 or not np.ptp(ratios):
        return Lead(0.0, 0.0)
    ratios = ratios - ratios.mean()
    averages = past_averages(ratios, _DECAYS)
    states = np.linalg.qr(expected - expected.mean(axis=0))[0]
    left = ratios - states @ (ratios @ states)
    floor = 1e-9 * (ratios @ ratios)
    drift = _least_error(ratios, averages) + floor
    both = _least_error(left, averages - states @ (states.T @ averages)) + floor
    alone, added = len(ratios) / 2 * np.log(drift / np.array([left @ left + floor, both]))
    return Lead(float(alone), float(added))


def _least_error(target: Floats, candidates: Floats) -> float:
    """Return the sum of squares left by the best regression on one column."""
    sizes = np.einsum("tj,tj->j", candidates, candidates) + 1e-300
    return max(float(target @ target - np.max((target @ candidates) ** 2 / sizes)), 0.0)
