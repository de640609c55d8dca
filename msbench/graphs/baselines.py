"""The Gaussian and geometric methods that Student-t Laplacian learning is measured against."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.cluster.hierarchy import cut_tree, single
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import squareform

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench._parameters import Count, NonNegative, Positive
from msbench.graphs._admm import balance
from msbench.graphs.estimator import LaplacianEstimator, Returns, laplacian, pair_variances


class GLE(LaplacianEstimator):
    """The likeliest connected Laplacian of Gaussian returns (Zhao et al. 2019).

    It minimises tr(SL) - logdet(L + J) + 2 alpha sum(w), one edge at a time. `alpha` shrinks the
    weights, but does not reliably remove edges. `tol` bounds the KKT residual, with each edge's
    weight and gradient measured against its own cost.
    """

    def __init__(
        self,
        alpha: NonNegative = 0.0,
        *,
        signed: bool = True,
        standardise: bool = True,
        tol: Positive = 1e-5,
        max_iter: Count = 2000,
    ) -> None:
        self.alpha = alpha
        self.signed = signed
        self.standardise = standardise
        self.tol = tol
        self.max_iter = max_iter

    def _weights(self, returns: Returns) -> Floats:
        costs = pair_variances(returns.covariance(self.standardise)) + 2 * self.alpha
        weights, self.n_iter_, self.converged_ = _descend(
            _best_tree(costs), lambda _: costs, self.tol, self.max_iter
        )
        return weights


class NGL(LaplacianEstimator):
    """GLE with the minimax concave penalty, which does remove edges (Ying et al. 2020).

    The penalty's slope is max(0, alpha - w / gamma). The search starts from the GLE graph.
    """

    def __init__(
        self,
        alpha: NonNegative = 0.25,
        *,
        gamma: Annotated[Positive, Field(gt=1)] = 1.01,
        signed: bool = True,
        standardise: bool = True,
        tol: Positive = 1e-5,
        max_iter: Count = 2000,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.signed = signed
        self.standardise = standardise
        self.tol = tol
        self.max_iter = max_iter

    def _weights(self, returns: Returns) -> Floats:
        costs = pair_variances(returns.covariance(self.standardise))
        start, _, _ = _descend(_best_tree(costs), lambda _: costs, 1e-2, self.max_iter)
        weights, self.n_iter_, self.converged_ = _descend(
            start,
            lambda weights: costs + 2 * np.maximum(0, self.alpha - weights / self.gamma),
            self.tol,
            self.max_iter,
        )
        return weights


class CLR(LaplacianEstimator):
    """The graph of `n_components` nearest to a nearest-neighbour graph (Nie et al. 2016).

    Each asset starts with links to `n_neighbours` others. A penalty on links across the Laplacian's
    lowest eigenvectors is doubled or halved until the count of components is right.
    """

    _fewest_assets = 3

    def __init__(
        self,
        n_components: Count = 1,
        *,
        n_neighbours: Count = 5,
        signed: bool = True,
        standardise: bool = True,
        max_iter: Count = 200,
    ) -> None:
        self.n_components = n_components
        self.n_neighbours = n_neighbours
        self.signed = signed
        self.standardise = standardise
        self.max_iter = max_iter

    def _weights(self, returns: Returns) -> Floats:
        distances = pair_variances(returns.covariance(self.standardise))
        np.fill_diagonal(distances, np.inf)
        beyond = np.sort(distances, axis=1)[:, [min(self.n_neighbours, len(distances) - 2)]]
        # The nudge keeps a link for an asset whose neighbours are all equally far.
        affinity = np.maximum(beyond * (1 + 1e-14) - distances, 0)
        affinity /= affinity.sum(axis=1, keepdims=True)
        np.fill_diagonal(affinity, -np.inf)

        weights = _symmetric(affinity)
        embedding = self._embedding(weights)
        penalty = 1.0
        self.converged_ = False
        while not self.converged_ and self.n_iter_ < self.max_iter:
            self.n_iter_ += 1
            spread = pair_variances(embedding @ embedding.T)
            weights = _symmetric(_onto_simplex(affinity - penalty / 2 * spread))
            found = connected_components(weights > 0, directed=False, return_labels=False)
            self.converged_ = found == self.n_components
            if found < self.n_components:
                penalty, embedding = min(penalty * 2, 1e6), self._embedding(weights)
            else:
                penalty /= 2
        return weights

    def _embedding(self, weights: Floats) -> Floats:
        return eigh(laplacian(weights), subset_by_index=(0, self.n_components - 1))[1]


class SGL(LaplacianEstimator):
    """The Gaussian Laplacian, pulled towards `n_components` zero eigenvalues (Kumar et al. 2019).

    It minimises tr(SL) - sum(log l) + beta/2 |L - U diag(l) U'|^2, starting from the GLE graph.
    Nothing bounds the degrees, so a component is often one isolated asset. `tol` bounds the
    projected gradient.
    """

    def __init__(
        self,
        n_components: Count = 1,
        *,
        beta: Positive = 1e4,
        signed: bool = True,
        standardise: bool = True,
        tol: Positive = 1e-3,
        max_iter: Count = 10_000,
    ) -> None:
        self.n_components = n_components
        self.beta = beta
        self.signed = signed
        self.standardise = standardise
        self.tol = tol
        self.max_iter = max_iter

    def _weights(self, returns: Returns) -> Floats:
        costs = pair_variances(returns.covariance(self.standardise))
        weights, _, _ = _descend(_best_tree(costs), lambda _: costs, 1e-2, self.max_iter)
        pull = costs / (2 * self.beta)
        np.fill_diagonal(pull, np.inf)
        shifts = np.zeros(len(costs))
        ahead, streak = weights, 0
        self.converged_ = False
        while not self.converged_ and self.n_iter_ < self.max_iter:
            self.n_iter_ += 1
            values, vectors = np.linalg.eigh(laplacian(ahead))
            values, vectors = values[self.n_components :], vectors[:, self.n_components :]
            root = vectors * np.sqrt((values + np.sqrt(values**2 + 4 / self.beta)) / 2)
            target = root @ root.T
            previous, weights = weights, np.empty_like(weights)
            precision = 1e-2 * self.tol / self.beta
            balance(-target - pull, target.diagonal().copy(), 2.0, shifts, precision, weights)
            self.converged_ = bool(2 * self.beta * np.abs(weights - ahead).max() <= self.tol)
            # Steps are of size 1 / beta, so they need momentum, which restarts on turning uphill.
            streak = streak + 1 if np.vdot(weights - ahead, weights - previous) > 0 else 0
            ahead = weights + streak / (streak + 3) * (weights - previous)
        return _cut_weakest(weights, self.n_components)


def _cut_weakest(weights: Floats, count: int) -> Floats:
    """Remove the faint links, of the order of 1 / beta, that a finite penalty leaves."""
    if connected_components(weights > 0, return_labels=False) >= count:
        return weights
    labels = cut_tree(single(squareform(weights.max() - weights, checks=False)), count)
    return weights * (labels == labels.T)


def _best_tree(costs: Floats) -> Floats:
    """Return the likeliest Laplacian among trees, as a sparse start."""
    tree = minimum_spanning_tree(costs / costs.max() + 1).toarray() > 0
    return np.divide(1, costs, out=np.zeros_like(costs), where=tree | tree.T)


def _descend(
    weights: Floats, costs_at: Callable[[Floats], Floats], tol: float, max_iter: int
) -> tuple[Floats, int, bool]:
    """Sweep the edges until the KKT conditions hold; return the sweeps and whether they do."""
    upper = np.triu_indices(len(weights), 1)
    for n_iter in range(max_iter):
        costs = costs_at(weights)
        inverse = np.linalg.inv(laplacian(weights) + np.median(weights.sum(axis=1)) / len(weights))
        slopes = 1 - pair_variances(inverse)[upper] / costs[upper]
        residual = np.abs(np.minimum((weights * costs)[upper], slopes)).max()
        if residual <= tol:
            return weights, n_iter, True
        sweep_edges(weights, inverse, costs, 0.05 * min(residual, 1))
    return weights, max_iter, False


def _symmetric(rows: Floats) -> Floats:
    return np.maximum(rows + rows.T, 0) / 2


def _onto_simplex(rows: Floats) -> Floats:
    """Return the nearest rows that are non-negative and sum to 1."""
    levels = (np.cumsum(-np.sort(-rows, axis=1), axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - levels.max(axis=1, keepdims=True), 0)


@kernel(reorder=True)
def sweep_edges(weights: Floats, inverse: Floats, costs: Floats, skip_below: float) -> None:
    """Give each edge in turn the weight that minimises sum(costs * weights) - logdet(L + J).

    `inverse` is that of L + J, and is kept so by rank-one updates.
    """
    n_assets = len(weights)
    column = np.empty(n_assets)
    for i in range(n_assets):
        for j in range(i):
            resistance = inverse[i, i] + inverse[j, j] - 2 * inverse[i, j]
            change = max(1 / costs[i, j] - 1 / resistance, -weights[i, j])
            removes = weights[i, j] > 0 and change == -weights[i, j]
            if abs(change) * costs[i, j] <= skip_below and not removes:
                continue
            weights[i, j] += change
            weights[j, i] = weights[i, j]
            for a in range(n_assets):
                column[a] = inverse[i, a] - inverse[j, a]
            gain = change / (1 + change * resistance)
            for a in range(n_assets):
                scaled = gain * column[a]
                for b in range(n_assets):
                    inverse[a, b] -= scaled * column[b]
