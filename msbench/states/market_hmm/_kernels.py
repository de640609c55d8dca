"""Loops over a hidden chain whose days are Student-t."""

from math import exp, lgamma, log, log1p
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench._numerics.student_t import log_constant


class Densities(NamedTuple):
    """Student-t densities and their parts, states by days.

    `ratios` are 1 + distance / dof, and `logs` their logarithms. `relative` is each density divided
    by its day's largest, with a floor, and `gaps` is its logarithm without the floor. `level` is
    the sum of the days' largest log densities.
    """

    ratios: Floats
    logs: Floats
    gaps: Floats
    relative: Floats
    level: float


def densities(distances: Floats, log_dets: Floats, dims: int, dof: float) -> Densities:
    """Return the Student-t densities. It is no kernel, since only NumPy vectorises log and exp."""
    ratios = np.multiply(distances, 1 / dof, order="C")
    ratios += 1
    logs = np.log(ratios.clip(1.0, np.inf, out=ratios))
    gaps = logs * (-(dof + dims) / 2)
    gaps -= log_dets[:, None] / 2
    largest = gaps.max(axis=0)
    gaps -= largest
    level = largest.sum() + len(largest) * log_constant(dof, dims)
    relative = gaps.clip(-200.0, 0.0)
    return Densities(ratios, logs, gaps, np.exp(relative, out=relative), level)


@kernel(reorder=True)
def weigh_days(
    ratios: Floats, logs: Floats, smoothed: Floats, dims: int, dof: float
) -> tuple[Floats, float]:
    """Return probabilities times the Student-t weights, and a Newton step for log(dof).

    `ratios` are 1 + distance / dof, states by days, and `logs` their logarithms.
    """
    n_states, n_days = ratios.shape
    weights = np.empty((n_states, n_days))
    sum_logs, sum_shares, sum_spread = 0.0, 0.0, 0.0
    for k in range(n_states):
        for t in range(n_days):
            rest = 1 / ratios[k, t]
            weights[k, t] = smoothed[k, t] * rest * (1 + dims / dof)
            sum_logs += smoothed[k, t] * logs[k, t]
            sum_shares += smoothed[k, t] * (1 - rest)
            sum_spread += smoothed[k, t] * (1 - rest) * rest
    h = 0.01
    below, here = log_constant(dof * exp(-h), dims), log_constant(dof, dims)
    above = log_constant(dof * exp(h), dims)
    slope = n_days * (above - below) / (2 * h) + ((dof + dims) * sum_shares - dof * sum_logs) / 2
    curvature = n_days * (above - 2 * here + below) / h**2
    curvature += dof * (sum_shares - sum_logs / 2) - (dof + dims) * sum_spread / 2
    # The second term bounds the step, and keeps its sign where the curve is convex.
    return weights, slope / max(-curvature, abs(slope), 1e-12)


@kernel
def log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


@kernel
def estimate_transition(counts: Floats, spell: float, lasting: float) -> tuple[Floats, float]:
    """Return the posterior mean transition matrix, and the nats that it cost to learn.

    With probability `lasting` a state's spells last around `spell` days; otherwise any length.
    """
    n_states = len(counts)
    transition, cost = np.empty((n_states, n_states)), 0.0
    if n_states == 1:
        transition[0, 0] = 1.0
        return transition, cost
    for j in range(n_states):
        stays, total = counts[j, j], 0.0
        for k in range(n_states):
            total += counts[j, k]
        leaves = max(total - stays, 0.0)
        sticky = log(lasting) + log_beta(spell + stays, 1 + leaves) - log_beta(spell, 1.0)
        free = log1p(-lasting) + log_beta(1 + stays, 1 + leaves)
        marginal = np.logaddexp(sticky, free)
        belief = exp(sticky - marginal)
        leave = (1 + leaves) * (
            belief / (spell + 1 + stays + leaves) + (1 - belief) / (2 + stays + leaves)
        )
        others = (n_states - 1) / 2
        marginal += lgamma(others) - lgamma(others + leaves)
        for k in range(n_states):
            if k == j:
                transition[j, k] = 1 - leave
            else:
                transition[j, k] = leave * (counts[j, k] + 0.5) / (leaves + others)
                marginal += lgamma(counts[j, k] + 0.5) - lgamma(0.5)
            cost += counts[j, k] * log(transition[j, k])
        cost -= marginal
    return transition, cost


@kernel(reorder=True)
def clip_rows(days: Floats, multiple: float, largest: float) -> None:
    """Limit each value to `multiple` times its day's mean size (at least 1), and to `largest`."""
    for t in range(len(days)):
        day, total = days[t], 0.0
        for i in range(len(day)):
            total += abs(day[i])
        limit = min(multiple * max(total / len(day), 1.0), largest)
        for i in range(len(day)):
            day[i] = min(max(day[i], -limit), limit)
