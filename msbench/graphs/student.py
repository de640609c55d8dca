"""Laplacian learning under heavy tails."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.linalg import eigh, qr

from msbench._arrays import Floats, Integers, Labels
from msbench._numerics.student_t import fit_tail_index
from msbench._parameters import Count, Positive
from msbench.errors import InputError
from msbench.graphs._admm import Loss, solve
from msbench.graphs.estimator import LaplacianEstimator, Report, Returns, laplacian
from msbench.graphs.graph import AssetGraph

# Enough for a graph that serves only to be cut.
_ROUGH_TOL = 1e-4


class StudentLaplacian(LaplacianEstimator):
    """The graph whose Laplacian is the likeliest inverse scatter of Student-t returns.

    After Cardoso, Ying and Palomar (2021), "Graphical models in heavy-tailed markets". Wild days
    count for less, and fixed degrees leave no asset isolated. For several components, the
    connected graph is cut where that leaves it most modular, and the weights are fitted again.
    It also has the methods and fitted attributes of `GraphEstimator`.

    Parameters
    ----------
    n_components : int, default 1
        The number of connected components, at most half the assets.
    tail_index : float, "auto" or "gaussian", default "auto"
        The degrees of freedom, above 2. "auto" fits them, and "gaussian" is their limit.
    degree : float or array-like of shape (columns,), default 1
        The sum of the weights' sizes at each asset.
    signed : bool, default True
        Whether assets that move against each other are linked too, by edges of negative weight.
    standardise : bool, default True
        Whether each asset is scaled to unit variance first. If not, the returns' unit matters:
        their variance should be about ``1 / degree``.
    tol : float, default 1e-7
        The largest violation of the degrees and the KKT conditions that counts as converged.
    max_iter : int, default 2000
        The limit on iterations, for each graph fitted.

    Attributes
    ----------
    tail_index_ : float
        The degrees of freedom used, which are infinite in the Gaussian case.
    objective_ : float
        The value minimised.
    residual_ : float
        The violation that was left, at a mean degree of 1.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> returns = rng.standard_t(4, (500, 2)).repeat(3, axis=1) + rng.normal(size=(500, 6))
    >>> StudentLaplacian(n_components=2).fit(returns).labels_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        n_components: Count = 1,
        *,
        tail_index: Annotated[float, Field(gt=2)] | Literal["auto", "gaussian"] = "auto",
        degree: Positive | Sequence[Positive] | np.ndarray = 1.0,
        signed: bool = True,
        standardise: bool = True,
        tol: Positive = 1e-7,
        max_iter: Count = 2000,
    ) -> None:
        self.n_components = n_components
        self.tail_index = tail_index
        self.degree = degree
        self.signed = signed
        self.standardise = standardise
        self.tol = tol
        self.max_iter = max_iter

    def _weights(self, returns: Returns, report: Report) -> Floats:
        degrees = self._degrees(returns)
        unit = degrees.mean()
        degrees = degrees / unit
        series = returns.scaled(self.standardise)
        if self.tail_index == "auto":
            self.tail_index_ = fit_tail_index(series)
        else:
            self.tail_index_ = np.inf if self.tail_index == "gaussian" else float(self.tail_index)
        loss = Loss(series * np.sqrt(unit), self.tail_index_)

        labels = np.zeros(len(degrees), dtype=np.int64)
        if not _feasible(degrees, labels):
            raise InputError("no graph has these degrees: the largest exceeds the sum of the rest.")
        if self.n_components > 1:
            labels = self._partition(loss, degrees, labels, report)
        best = solve(loss, degrees, labels, self.tol, self.max_iter, report)
        self.n_iter_ += best.n_iter
        self.objective_ = best.objective - (len(degrees) - self.n_components) * np.log(unit)
        self.residual_ = best.residual
        self.converged_ = best.residual <= self.tol
        return best.weights * unit

    def _partition(self, loss: Loss, degrees: Floats, whole: Integers, report: Report) -> Integers:
        connected = solve(loss, degrees, whole, _ROUGH_TOL, self.max_iter, report)
        self.n_iter_ += connected.n_iter
        for cut in candidate_partitions(connected.weights, self.n_components):
            if _feasible(degrees, cut):
                return cut
        raise InputError(
            f"found no {self.n_components} components that allow these degrees: in one, the "
            "largest exceeds the sum of the rest. Ask for fewer, or for more even degrees."
        )

    def _degrees(self, returns: Returns) -> Floats:
        degrees = np.asarray(self.degree, dtype=np.float64)
        are_positive = np.all(np.isfinite(degrees) & (degrees > 0))
        if degrees.shape not in ((), (returns.n_columns,)) or not are_positive:
            raise InputError(
                f"degree must be one positive number, or one for each of the {returns.n_columns} "
                "columns."
            )
        return np.broadcast_to(degrees, returns.n_columns)[returns.columns]


def _feasible(degrees: Floats, labels: Integers) -> bool:
    return bool(np.all(2 * degrees <= np.bincount(labels, weights=degrees)[labels] + 1e-12))


def candidate_partitions(weights: Floats, count: int) -> list[Labels]:
    """Return the spectral cut and that of greedy modularity search, the more modular first."""
    graph = AssetGraph.from_matrix(weights)
    cuts = _spectral(weights, count), graph.communities(count).to_numpy()
    return sorted((_fill(cut, weights, count) for cut in cuts), key=graph.modularity, reverse=True)


def _spectral(weights: Floats, count: int) -> Labels:
    """Cluster the lowest eigenvectors by pivoted QR (Damle, Minden and Ying 2019): no seed."""
    _, embedding = eigh(laplacian(weights), subset_by_index=(0, count - 1))
    pivots = qr(embedding.T, mode="r", pivoting=True)[1][:count]
    left, _, right = np.linalg.svd(embedding[pivots].T)
    return np.abs(embedding @ left @ right).argmax(axis=1)


def _fill(cut: Labels, weights: Floats, count: int) -> Labels:
    """Give a part of under two assets those that gain most by leaving a larger one."""
    labels = cut.copy()
    while (sizes := np.bincount(labels, minlength=count)).min() < 2:
        short = sizes.argmin()
        pull = weights @ np.eye(count)[labels]
        gain = pull[:, short] - pull[np.arange(labels.size), labels]
        labels[np.where(sizes[labels] > 2, gain, -np.inf).argmax()] = short
    return labels
