"""Expectation-maximisation over the hidden chain, whatever the states differ in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp
from typing import Any, NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.chains import backward, forward
from msbench.states.market_hmm import _chain_kernels as kernels

# The prior on a state's spells: probably around this many days, but possibly as short as one.
_SPELL = 50.0
_LASTING = 0.9
_LEAST_DOF, _MOST_DOF = 2.5, 1e4
_TOLERANCE = 0.05  # nats


class Distances(NamedTuple):
    """Each day's squared Mahalanobis distance from each state, and the parameters behind it."""

    squared: Floats
    log_dets: Floats
    dims: int
    parameters: Any


@dataclass(frozen=True)
class Fit:
    """Where EM stands. Log-likelihoods are net of the cost of learning the transitions.

    `weights` are `probabilities` times the Student-t weights, which are small on wild days.
    `shuffled` is the log-likelihood that the same states give to days in random order.
    `path_cost` is the nats needed to describe the path of states: its divergence from the prior.
    `bound` is a lower bound on the log-likelihood, by the path that `parameters` came from.
    """

    probabilities: Floats
    weights: Floats
    counts: Floats
    dof: float
    log_likelihood: float = -np.inf
    shuffled: float = 0.0
    path_cost: float = np.inf
    bound: float = -np.inf
    parameters: Any = None
    n_iter: int = 0
    converged: bool = False

    @classmethod
    def start(cls, probabilities: Floats, day_weights: Floats, dof: float) -> "Fit":
        counts = probabilities[:-1].T @ probabilities[1:]
        return cls(probabilities, probabilities * day_weights[:, None], counts, dof)

    def restarted(self) -> "Fit":
        """Return the same path as a start for another model."""
        return Fit(self.probabilities, self.weights, self.counts, self.dof)

    @property
    def n_states(self) -> int:
        return len(self.counts)

    @cached_property
    def sizes(self) -> Floats:
        """The expected number of days in each state."""
        return self.counts.sum(axis=0) + self.probabilities[0]

    @cached_property
    def totals(self) -> Floats:
        """Each state's sum of `weights`; never zero."""
        return np.einsum("tk->k", self.weights) + 1e-9

    @property
    def shares(self) -> Floats:
        return (self.sizes + 1) / (len(self.probabilities) + self.n_states)

    @property
    def transition(self) -> Floats:
        return kernels.estimate_transition(self.counts, _SPELL, _LASTING)[0]

    @property
    def foresight(self) -> float:
        """The nats gained by knowing the days' order. No choice of coordinates changes it."""
        return self.log_likelihood - self.shuffled


Step = Callable[[Fit], Distances]


def advance(step: Step, fit: Fit) -> Fit:
    """Estimate the states from `fit`, then the days' probabilities from the states."""
    squared, log_dets, dims, parameters = step(fit)
    transition, cost = kernels.estimate_transition(fit.counts, _SPELL, _LASTING)
    shares = fit.shares
    density, logs, level = kernels.densities(squared, log_dets, dims, fit.dof)
    filtered, predictive = forward(density, transition, shares)
    smoothed, counts = backward(density, transition, filtered, predictive)
    chain, shuffled = kernels.log_likelihoods(density, predictive, shares)
    weights, change = kernels.weigh_days(squared, logs, smoothed, dims, fit.dof)
    dof = min(max(fit.dof * exp(change), _LEAST_DOF), _MOST_DOF)
    total = level + chain - cost
    path_cost = kernels.expected_log_density(logs, log_dets, smoothed, dims, fit.dof) - total
    before = kernels.expected_log_density(logs, log_dets, fit.probabilities, dims, fit.dof)
    return Fit(
        smoothed, weights, counts, dof, total, level + shuffled,
        path_cost, before - fit.path_cost, parameters,
    )  # fmt: skip


def _halfway(old: Fit, new: Fit) -> Fit:
    parts = ("probabilities", "weights", "counts", "path_cost")
    return replace(new, **{name: (getattr(old, name) + getattr(new, name)) / 2 for name in parts})


def climb(step: Step, fit: Fit, max_iter: int, *, left_out: bool = False) -> Fit:
    """Advance until the likelihood stops rising.

    Where each day is `left_out` of its own state's estimate, full steps can swap the states back
    and forth for ever, and the likelihood may dip; so take half steps, and wait longer.
    """
    tolerance = _TOLERANCE * max(1, len(fit.probabilities) / 1000) * (4 if left_out else 1)
    best, idle = -np.inf, 0
    for n_iter in range(1, max_iter + 1):
        new = advance(step, fit)
        fit = _halfway(fit, new) if left_out and fit.parameters is not None else new
        idle = 0 if fit.log_likelihood > best + tolerance else idle + 1
        best = max(best, fit.log_likelihood)
        if idle == (4 if left_out else 2):
            return replace(fit, n_iter=n_iter, converged=True)
    return replace(fit, n_iter=max_iter)


def race(step: Step, starts: Iterable[Fit], max_iter: int, *, heat: int, finalists: int = 1) -> Fit:
    """Run each start for `heat` iterations, and the likeliest to the end."""
    leaders: list[Fit] = []
    for start in starts:
        leaders.append(climb(step, start, min(heat, max_iter)))
        leaders = sorted(leaders, key=lambda fit: -fit.log_likelihood)[:finalists]
    finished = [fit if fit.converged else climb(step, fit, max_iter) for fit in leaders]
    return max(finished, key=lambda fit: fit.log_likelihood)
