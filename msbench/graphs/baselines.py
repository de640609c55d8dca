"""The Gaussian and geometric methods that Student-t Laplacian learning is measured against."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.cluster.hierarchy import cut_tree, single
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import squareform

from msbench._arrays import Floats
from msbench._parameters import Count, NonNegative, Positive
from msbench.graphs._admm import balance
from msbench.graphs._newton import Expansion, likelihood, minimise
from msbench.graphs.estimator import LaplacianEstimator, Report, Returns, laplacian, pair_variances

# Enough for a graph that serves only as a start.
_ROUGH_TOL = 1e-2
# Once the gradient is below this multiple of the mean cost, assets stop changing components.
_SETTLED_GRADIENT = 2.0
# A larger beta, per squared cost, would only shorten the steps that form the components.
_MAX_BETA = 4e4


class GLE(LaplacianEstimator):
    """The likeliest connected Laplacian of Gaussian returns (Zhao et al. 2019).

    It minimises ``tr(SL) - logdet(L + J) + 2 alpha sum(w)``. The methods and fitted attributes are
    those of `GraphEstimator`.

    Parameters
    ----------
    alpha : float, default 0
        The penalty, which shrinks the weights but does not reliably remove edges.
    signed : bool, default True
        Whether assets that move against each other are linked too, by edges of negative weight.
    standardise : bool, default True
        Whether each asset is scaled to unit variance first.
    tol : float, default 1e-5
        The largest violation of the KKT conditions that counts as converged. Each pair's weight and
        slope are measured against the variance of its spread.
    max_iter : int, default 2000
        The limit on iterations.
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

    def _weights(self, returns: Returns, report: Report) -> Floats:
        costs = pair_variances(returns.covariance(self.standardise)) + 2 * self.alpha
        weights, self.n_iter_, self.converged_ = _likeliest(costs, self.tol, self.max_iter, report)
        return weights


class NGL(LaplacianEstimator):
    """GLE with the minimax concave penalty, which does remove edges (Ying et al. 2020).

    The penalty's slope is ``max(0, alpha - w / gamma)``. The search starts from the GLE graph, and
    ends at a local minimum. The methods and fitted attributes are those of `GraphEstimator`.

    Parameters
    ----------
    alpha : float, default 0.25
        The penalty's slope at a weight of zero. A larger one leaves fewer edges.
    gamma : float, default 1.01
        A number above 1. Weights past ``alpha * gamma`` are not shrunk.
    signed : bool, default True
        Whether assets that move against each other are linked too, by edges of negative weight.
    standardise : bool, default True
        Whether each asset is scaled to unit variance first.
    tol : float, default 1e-5
        The largest violation of the KKT conditions that counts as converged. Each pair's weight and
        slope are measured against the variance of its spread.
    max_iter : int, default 2000
        The limit on iterations.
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

    def _weights(self, returns: Returns, report: Report) -> Floats:
        costs = pair_variances(returns.covariance(self.standardise))
        start, _, _ = _likeliest(costs, _ROUGH_TOL, self.max_iter, report)
        weights, self.n_iter_, self.converged_ = minimise(
            partial(self._expand, costs=costs), start, costs, self.tol, self.max_iter, report
        )
        return weights

    def _expand(self, weights: Floats, costs: Floats) -> Expansion:
        value, slopes, metrics = likelihood(weights, costs)
        capped = np.minimum(weights, self.alpha * self.gamma)
        penalty = np.vdot(capped, self.alpha - capped / (2 * self.gamma))
        return Expansion(value + penalty, slopes + 2 * (self.alpha - capped / self.gamma), metrics)


class CLR(LaplacianEstimator):
    """The graph of `n_components` nearest to a nearest-neighbour graph (Nie et al. 2016).

    A penalty on links across the Laplacian's lowest eigenvectors is doubled or halved until the
    count of components is right. The methods and fitted attributes are those of `GraphEstimator`.

    Parameters
    ----------
    n_components : int, default 1
        The number of connected components, at most half the assets.
    n_neighbours : int, default 5
        How many others each asset is linked to at the start.
    signed : bool, default True
        Whether assets that move against each other are linked too, by edges of negative weight.
    standardise : bool, default True
        Whether each asset is scaled to unit variance first.
    max_iter : int, default 200
        The limit on changes of the penalty.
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

    def _weights(self, returns: Returns, report: Report) -> Floats:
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

    It minimises ``tr(SL) - sum(log l) + beta/2 |L - U diag(l) U'|^2``, starting from the GLE graph.
    Nothing bounds the degrees, so a component is often one isolated asset. The methods and fitted
    attributes are those of `GraphEstimator`.

    Parameters
    ----------
    n_components : int, default 1
        The number of connected components, at most half the assets.
    beta : float, default 1e4
        The strength of the pull.
    signed : bool, default True
        Whether assets that move against each other are linked too, by edges of negative weight.
    standardise : bool, default True
        Whether each asset is scaled to unit variance first.
    tol : float, default 1e-3
        The largest violation of the KKT conditions that counts as converged. Each pair's weight and
        slope are measured against the variance of its spread.
    max_iter : int, default 10000
        The limit on iterations.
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

    def _weights(self, returns: Returns, report: Report) -> Floats:
        costs = pair_variances(returns.covariance(self.standardise))
        weights, _, _ = _likeliest(costs, _ROUGH_TOL, self.max_iter, lambda _: None)
        if self.n_components > 1:
            weights = self._form_components(weights, costs, report)
        left = self.max_iter - self.n_iter_
        weights, n_iter, self.converged_ = minimise(
            partial(self._expand, costs=costs), weights, costs, self.tol, left, report
        )
        self.n_iter_ += n_iter
        return _cut_weakest(weights, self.n_components)

    def _form_components(self, weights: Floats, costs: Floats, report: Report) -> Floats:
        """Take the published steps until the components have formed.

        They are far shorter than Newton's steps, which reach a worse local minimum.
        """
        unit = costs.mean()
        beta = min(self.beta, _MAX_BETA * unit**2)
        pull = costs / (2 * beta)
        np.fill_diagonal(pull, np.inf)
        shifts = np.zeros(len(costs))
        ahead, streak, residual = weights, 0, np.inf
        while residual > _SETTLED_GRADIENT and self.n_iter_ < self.max_iter:
            self.n_iter_ += 1
            values, vectors = np.linalg.eigh(laplacian(ahead))
            root = vectors[:, self.n_components :] * np.sqrt(self._wanted(values, beta))
            target = root @ root.T
            previous, weights = weights, np.empty_like(weights)
            precision = 1e-3 * unit / beta
            balance(-target - pull, target.diagonal().copy(), 2.0, shifts, precision, weights)
            residual = 2 * beta * np.abs(weights - ahead).max() / unit
            report(residual)
            # Steps are of size 1 / beta, so they need momentum, which restarts on turning uphill.
            streak = streak + 1 if np.vdot(weights - ahead, weights - previous) > 0 else 0
            ahead = weights + streak / (streak + 3) * (weights - previous)
        return weights

    def _wanted(self, values: Floats, beta: float) -> Floats:
        """Return the best l for each eigenvalue but the lowest `n_components`."""
        upper = values[self.n_components :]
        return (upper + np.sqrt(upper**2 + 4 / beta)) / 2

    def _expand(self, weights: Floats, costs: Floats) -> Expansion:
        values, vectors = np.linalg.eigh(laplacian(weights))
        low, rest = vectors[:, 1 : self.n_components], vectors[:, self.n_components :]
        excess, wanted = values[1 : self.n_components], self._wanted(values, self.beta)
        value = np.vdot(costs, weights) / 2 - np.log(wanted).sum()
        value += (wanted**-2).sum() / (2 * self.beta) + self.beta / 2 * excess @ excess
        root = rest / np.sqrt(wanted)
        slopes = costs - pair_variances(root @ root.T - self.beta * (low * excess) @ low.T)
        # Turning the low eigenvectors towards the rest is concave, and is left out.
        root = rest / (wanted**2 + 1 / self.beta) ** 0.25
        metrics = [root @ root.T, np.sqrt(self.beta) * low @ low.T]
        return Expansion(value, slopes, metrics[: self.n_components])


def _cut_weakest(weights: Floats, count: int) -> Floats:
    """Remove the faint links, of the order of 1 / beta, that a finite penalty leaves."""
    if connected_components(weights > 0, return_labels=False) >= count:
        return weights
    labels = cut_tree(single(squareform(weights.max() - weights, checks=False)), count)
    return weights * (labels == labels.T)


def _likeliest(
    costs: Floats, tol: float, max_iter: int, report: Report
) -> tuple[Floats, int, bool]:
    """Fit the GLE graph, starting from the likeliest tree, which is sparse."""
    tree = minimum_spanning_tree(costs / costs.max() + 1).toarray() > 0
    start = np.divide(1, costs, out=np.zeros_like(costs), where=tree | tree.T)
    return minimise(partial(likelihood, costs=costs), start, costs, tol, max_iter, report)


def _symmetric(rows: Floats) -> Floats:
    return np.maximum(rows + rows.T, 0) / 2


def _onto_simplex(rows: Floats) -> Floats:
    """Return the nearest rows that are non-negative and sum to 1."""
    levels = (np.cumsum(-np.sort(-rows, axis=1), axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - levels.max(axis=1, keepdims=True), 0)
