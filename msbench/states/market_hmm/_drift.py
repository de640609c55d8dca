"""Test whether the market jumps between states, or drifts smoothly.

A day's "vote" is a state's probability given that day's returns alone. It is a noisy measure of
where the market lies between the states. If the market drifts, an exponential average of past votes
forecasts the next one best, as in a Kalman filter. If it jumps, the states' own filter does better.
The same test serves every kind of state and any number of assets.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.averages import past_sums
from msbench._numerics.chains import forward
from msbench.states.market_hmm._em import Fit

_DECAYS = 0.5 ** (1 / 2 ** np.arange(-2, 9.5, 0.5))  # half-lives from a fraction of a day to 512


class Lead(NamedTuple):
    """Nats of predictive likelihood over a drift: of states `alone`, and `added` to it."""

    alone: float
    added: float


def lead_over_drift(fit: Fit) -> Lead:
    """Test the contrast in which the states differ most."""
    votes = fit.density / fit.density.sum(axis=0)
    votes -= votes.mean(axis=1, keepdims=True)
    contrast = np.linalg.eigh(votes @ votes.T)[1][:, -1]
    return _lead(contrast @ votes, _expected(fit.density, fit.transition, fit.shares)[:, 1:])


def leads_of_pairs(fit: Fit) -> list[Lead]:
    """Test each pair of states on the days that are in one of the two."""
    transition, leads = fit.transition, []
    for pair in map(list, combinations(range(fit.n_states), 2)):
        density = fit.density[pair].compress(np.isin(fit.labels, pair), axis=1)
        stay, shares = transition[pair, pair], fit.shares[pair] / fit.shares[pair].sum()
        moves = np.diag(stay) + np.outer(1 - stay, shares)
        votes = density[1] / density.sum(axis=0)
        leads.append(_lead(votes, _expected(density, moves, shares)[:, 1:]))
    return leads


def _expected(density: Floats, transition: Floats, start: Floats) -> Floats:
    """Return each day's state probabilities, days by states, as forecast the day before."""
    return np.vstack([start, forward(density.T.copy(), transition, start)[0] @ transition])[:-1]


def _lead(votes: Floats, expected: Floats) -> Lead:
    if len(votes) < 2 or not np.ptp(votes):
        return Lead(0.0, 0.0)
    votes = votes - votes.mean()
    # Sums serve as averages, since a regression ignores the scale of its column.
    averages = past_sums(np.repeat(votes[:, None], len(_DECAYS), axis=1), _DECAYS)
    states = np.linalg.qr(expected - expected.mean(axis=0))[0]
    left = votes - states @ (votes @ states)
    floor = 1e-9 * (votes @ votes)
    drift = _least_error(votes, averages) + floor
    both = _least_error(left, averages - states @ (states.T @ averages)) + floor
    alone, added = len(votes) / 2 * np.log(drift / np.array([left @ left + floor, both]))
    return Lead(float(alone), float(added))


def _least_error(target: Floats, candidates: Floats) -> float:
    """Return the sum of squares left by the best regression on one column."""
    sizes = np.einsum("tj,tj->j", candidates, candidates) + 1e-300
    return max(float(target @ target - np.max((target @ candidates) ** 2 / sizes)), 0.0)
