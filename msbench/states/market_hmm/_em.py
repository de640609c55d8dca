"""Expectation-maximisation over the hidden chain, whatever the states differ in, and its starts.

Arrays are states by days, since NumPy is several times slower along a short last axis.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import exp
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import entr

from msbench._arrays import Floats, Indices, Mask
from msbench._numerics.chains import forward_backward
from msbench._numerics.kmeans import descend, spread_centres
from msbench._numerics.student_t import HEAVIEST
from msbench.risk.factor_garch import FITTING_DOF
from msbench.states.market_hmm import _kernels as kernels
from msbench.states.market_hmm._constants import (
    DISTINCT_DOUBT,
    LASTING,
    PRIOR_DAYS,
    SPELL,
    TOLERANCE,
    TRIAL_STEPS,
)

ENOUGH_STEPS = 100  # for one state, or for a start
_NORMAL_DOF = 1e4


class Distances(NamedTuple):
    """Each day's squared Mahalanobis distance from each state, and the parameters behind it."""

    squared: Floats
    log_dets: Floats
    dims: int
    parameters: Any


@dataclass(frozen=True)
class Fit:
    """The current estimate of EM. Log-likelihoods are net of the cost of learning the transitions.

    `weights` are `probabilities` times the Student-t weights, which are small on wild days.
    `shuffled` is the log-likelihood that the same states give to days in random order.
    `density` is each day's in each state, over its largest.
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
    density: Floats = field(default_factory=lambda: np.empty((0, 0)))
    n_iter: int = 0
    converged: bool = False

    @classmethod
    def start(cls, probabilities: Floats, like: "Fit | None" = None) -> "Fit":
        """Start from a guess at the path, with the tails of a one-state fit if there is one."""
        counts = probabilities[:, :-1] @ probabilities[:, 1:].T
        if like is None:
            return cls(probabilities, probabilities, counts, FITTING_DOF)
        return cls(probabilities, probabilities * like.weights, counts, like.dof)

    def restarted(self) -> "Fit":
        """Return the same path as a start for another model."""
        return Fit(self.probabilities, self.weights, self.counts, self.dof)

    @property
    def n_states(self) -> int:
        return len(self.counts)

    @property
    def n_days(self) -> int:
        return self.probabilities.shape[1]

    @cached_property
    def labels(self) -> Indices:
        return self.probabilities.argmax(axis=0)

    @cached_property
    def sizes(self) -> Floats:
        """The expected number of days in each state."""
        return self.counts.sum(axis=0) + self.probabilities[:, 0]

    @cached_property
    def totals(self) -> Floats:
        """Each state's sum of `weights`; never zero."""
        return self.weights.sum(axis=1) + 1e-9

    @property
    def shares(self) -> Floats:
        return (self.sizes + 1) / (self.n_days + self.n_states)

    @property
    def transition(self) -> Floats:
        return kernels.estimate_transition(self.counts, SPELL, LASTING)[0]

    @property
    def order_gain(self) -> float:
        """The nats gained by knowing the days' order, which a mere mixture does not use."""
        return self.log_likelihood - self.shuffled

    @property
    def is_distinct(self) -> bool:
        """Whether the days fall into clusters so far apart that their order is not needed."""
        odds = self.shares[:, None] * self.density
        doubt = entr(odds / odds.sum(axis=0)).sum()
        return bool(doubt < DISTINCT_DOUBT * self.n_days * entr(self.shares).sum())

    def variances(self, squared: Floats, dims: int) -> Floats:
        """Return each state's variance per dimension, from squared distances."""
        sums = np.vecdot(self.weights, squared) / dims
        own = np.log(np.maximum(sums, 1e-12 * sums.sum() + 1e-100) / self.totals)
        pooled = self.sizes @ own / self.sizes.sum()
        return np.exp((self.sizes * own + PRIOR_DAYS * pooled) / (self.sizes + PRIOR_DAYS))

    def pooled_variance(self, squared: Floats, dims: int) -> float:
        """Return one variance per dimension for all states."""
        return float(np.vdot(self.weights, squared) / dims / self.totals.sum()) + 1e-100


Step = Callable[[Fit], Distances]


def em_step(step: Step, fit: Fit) -> Fit:
    """Estimate the states from `fit` (M step), then the days' probabilities (E step)."""
    squared, log_dets, dims, parameters = step(fit)
    transition, cost = kernels.estimate_transition(fit.counts, SPELL, LASTING)
    shares = fit.shares
    ratios, logs, gaps, density, level = kernels.densities(squared, log_dets, dims, fit.dof)
    smoothed, counts, chain = forward_backward(density, transition, shares)
    weights, change = kernels.weigh_days(ratios, logs, smoothed, dims, fit.dof)
    dof = min(max(fit.dof * exp(change), HEAVIEST), _NORMAL_DOF)
    shuffled = level + np.log(shares @ density).sum()
    path_cost = np.vdot(smoothed, gaps) - chain + cost
    bound = level + np.vdot(fit.probabilities, gaps) - fit.path_cost
    total = level + chain - cost
    return Fit(
        smoothed, weights, counts, dof, total, shuffled, path_cost, bound, parameters, density
    )


def _halfway(old: Fit, new: Fit) -> Fit:
    parts = ("probabilities", "weights", "counts", "path_cost")
    return replace(new, **{name: (getattr(old, name) + getattr(new, name)) / 2 for name in parts})


def run_em(step: Step, fit: Fit, max_iter: int, *, left_out: bool = False) -> Fit:
    """Take EM steps until the likelihood stops rising.

    With `left_out`, each day is scored against estimates that exclude it. Full steps can then
    oscillate and the likelihood may dip, so it takes half steps and waits longer before stopping.
    """
    tolerance = TOLERANCE * max(fit.n_days, 1000) * (4 if left_out else 1)
    best, idle = -np.inf, 0
    for n_iter in range(1, max_iter + 1):
        new = em_step(step, fit)
        fit = _halfway(fit, new) if left_out and fit.parameters is not None else new
        idle = 0 if fit.log_likelihood > best + tolerance else idle + 1
        best = max(best, fit.log_likelihood)
        if idle == (4 if left_out else 2):
            return replace(fit, n_iter=n_iter, converged=True)
    return replace(fit, n_iter=max_iter)


def best_of_starts(
    step: Step, starts: Iterable[Fit], max_iter: int, *, left_out: bool = False
) -> Fit:
    """Run each start for a few iterations, and the likeliest to the end."""
    trials = (
        run_em(step, start, min(TRIAL_STEPS, max_iter), left_out=left_out) for start in starts
    )
    leader = max(trials, key=lambda fit: fit.log_likelihood)
    return leader if leader.converged else run_em(step, leader, max_iter, left_out=left_out)


def one_student(squared: Floats, dims: int) -> Fit:
    """Fit the scale and the tails of one Student-t to the days' squared distances."""

    def step(fit: Fit) -> Distances:
        variance = fit.pooled_variance(squared, dims)
        return Distances(squared[None] / variance, np.log([variance]) * dims, dims, None)

    return run_em(step, Fit.start(np.ones((1, len(squared)))), max_iter=20)


def smooth(values: Floats, width: int) -> Floats:
    """Average down the rows with a triangular window that reaches `width` days either side."""
    once = uniform_filter1d(values, width, axis=0, output=np.empty_like(values))
    return uniform_filter1d(once, width, axis=0, output=once)


def clusters(points: Floats, n_states: int, rng: np.random.Generator, tries: int = 3) -> Floats:
    """Return the best of a few k-means clusterings, as probabilities."""
    points = np.ascontiguousarray(points)
    results = [
        descend(points, spread_centres(points, int(draws[0] * len(points)), draws[1:]), 0.0, 6)
        for draws in rng.random((tries, n_states))
    ]
    return one_hot(min(results, key=lambda result: result.objective).path, n_states)


def one_hot(labels: Indices, n_states: int) -> Floats:
    """Return labels as probabilities of 0 or 1, states by days."""
    return (labels == np.arange(n_states)[:, None]).astype(np.float64)


def cut_at_quantiles(level: Floats, shares: Floats) -> Floats:
    """Cut the days into states at these quantiles of `level`."""
    return one_hot((level > np.quantile(level, shares)[:, None]).sum(axis=0), len(shares) + 1)


def split(fit: Fit, state: int, leaving: Mask) -> Floats:
    """Move the days of `state` that are `leaving` to a new state."""
    grown = np.vstack([fit.probabilities, fit.probabilities[state] * leaving])
    grown[state] -= grown[-1]
    return grown


def splits(points: Floats, fit: Fit, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield each way to gain a state by clustering one state's days in two."""
    for state in np.flatnonzero(np.bincount(fit.labels) >= 6).tolist():
        members = fit.labels == state
        leaving = np.zeros(len(points), dtype=bool)
        leaving[members] = clusters(points[members], 2, rng, tries=2)[1] > 0
        yield split(fit, state, leaving)
