"""The line through two fitted states, along which they are compared with a drift."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import minimum_spanning_tree

from msbench._arrays import Floats
from msbench.states._drift import GRID, Verdict, verdict
from msbench.states.market_hmm._em import Fit
from msbench.states.market_hmm._filter import Emission
from msbench.states.market_hmm._kernels import densities


def verdicts(emission: Emission, days: Floats, fit: Fit, retune_above: float) -> list[Verdict]:
    """Judge each state against its neighbours, on the `days` that are in one of the two.

    Neighbours are the edges of the tree that links the states that are easiest to confuse.
    """
    votes = np.sqrt(fit.density / fit.density.sum(axis=0)) + 1e-9
    votes /= np.linalg.norm(votes, axis=1, keepdims=True)
    found = []
    for pair in np.transpose(minimum_spanning_tree(np.triu(1 / (votes @ votes.T), 1)).nonzero()):
        kept = fit.probabilities[pair].sum(axis=0) > 0.5
        switches = np.count_nonzero(np.diff(fit.probabilities[pair][:, kept].argmax(axis=0)))
        up, down = (switches + 1) / (2 * fit.sizes[pair] + 2)
        table, level = along_line(emission.take(pair), days[kept])
        found.append(verdict(table + emission.floor, level, up, down, retune_above))
    return found


def along_line(pair: Emission, days: Floats) -> tuple[Floats, float]:
    """Return each day's density at each value of u over its largest, and the sum of their logs.

    In coordinates that make both states' covariances diagonal, u moves each mean and each log
    variance in proportion. Beyond the states' axes and shift, only the noise's variance changes.
    """
    diagonal = np.broadcast_to(pair.diagonal, pair.means.shape) + 1e-12
    root, ratio = np.sqrt(diagonal[0]), diagonal[1, 0] / diagonal[0, 0]
    days, shift = (days - pair.means[0]) * root, np.diff(pair.means, axis=0) * root
    basis = np.linalg.qr(np.vstack([*pair.axes / root, shift]).T)[0]
    axes, noise = pair.axes / root @ basis, np.multiply.outer([1, ratio], np.eye(basis.shape[1]))
    first, second = axes.mT * pair.gains[:, None] @ axes + noise
    ratios, turn = eigh(second, first)
    inside = days @ basis
    rest = np.maximum(np.vecdot(days, days) - np.vecdot(inside, inside), 0)
    scores, shift = (inside @ (first @ turn)).T, shift @ basis @ first @ turn
    u = GRID[:, None]
    precisions = ratios**u
    squared = precisions @ scores**2 - 2 * u * precisions * shift @ scores + ratio**u * rest
    squared += u**2 * precisions @ shift.T**2
    log_det = np.log(ratios).sum() + (pair.dims - len(ratios)) * np.log(ratio)
    found = densities(squared, pair.log_dets[0] - GRID * log_det, pair.dims, pair.dof)
    return found.relative.T.copy(), found.level
