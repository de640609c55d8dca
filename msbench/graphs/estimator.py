"""What every graph estimator shares: checked returns in, an `AssetGraph` out."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import ndtri
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from msbench._arrays import Floats, Indices, Integers
from msbench._numerics.screen import Names, require_numbers, screen
from msbench._parallel import in_threads, one_blas_thread
from msbench._parameters import Count, Seed, check_parameters, checked
from msbench._progress import progress
from msbench.errors import InputError
from msbench.graphs.graph import AssetGraph
from msbench.notes import Note

FEWEST_DAYS = 10
# With this many assets, a factorisation takes far longer than threads lose between calls.
_BLAS_THREADS_PAY = 1000

# Takes the residual of each iteration, to show progress.
Report = Callable[[float], None]


@dataclass(frozen=True)
class Returns:
    """`series` is centred and has one row per asset; `columns` are their places in the input."""

    series: Floats
    scale: Floats
    correlation: Floats
    assets: pd.Index
    columns: Indices
    n_columns: int
    notes: list[Note]

    def scaled(self, standardise: bool) -> Floats:
        return self.series / self.scale[:, None] if standardise else self.series

    def covariance(self, standardise: bool) -> Floats:
        return self.correlation * (1.0 if standardise else np.outer(self.scale, self.scale))


def prepare(X: Any) -> Returns:
    """Refuse what is not a table of returns; drop stale days, constant columns and copies."""
    if np.ndim(X) != 2:
        raise InputError(f"returns must be a table of days by assets, got shape {np.shape(X)}.")
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False)
    require_numbers(frame)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"two columns are called {repeated!r}; give each asset its own name.")
    _require_days(len(frame))
    if frame.empty:
        raise InputError("returns must be a table of days by assets, but it has no columns.")
    values = np.ascontiguousarray(frame.to_numpy(dtype=np.float64))
    kept = screen(values, Names(frame.index, frame.columns))
    _require_days(kept.days.size)
    series = np.array(kept.returns.T, order="C")
    series -= series.mean(axis=1, keepdims=True)
    covariance = series @ series.T / kept.days.size
    scale = np.sqrt(covariance.diagonal())
    correlation = (covariance / np.outer(scale, scale)).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    assets = frame.columns.to_flat_index()[kept.assets]
    return Returns(series, scale, correlation, assets, kept.assets, frame.shape[1], kept.notes)


def _require_days(n_days: int) -> None:
    if n_days < FEWEST_DAYS:
        raise InputError(
            f"a graph needs at least {FEWEST_DAYS} days on which prices move, but got {n_days}; "
            "time runs down the rows."
        )


class GraphEstimator(BaseEstimator):
    """Base of the estimators that turn returns, days by assets, into a graph of the assets.

    Attributes
    ----------
    graph_ : AssetGraph
        The graph, without the constant and duplicated columns.
    labels_ : ndarray of int, shape (columns,)
        Each column's component, from 0, the largest. It is -1 where the column was left out.
    converged_ : bool
        False when the fit stopped short or missed the number of components, which also warns.
    n_iter_ : int
        The iterations taken, or 0 for the methods that have none.
    notes_ : list of Note
        Sentences on what was left out, and on anything to doubt.
    """

    graph_: AssetGraph
    labels_: Integers
    converged_: bool
    n_iter_: int
    notes_: list[Note]

    _fewest_assets: ClassVar[int] = 2

    def fit(self, X: Any, y: None = None, *, verbose: bool = False) -> Self:
        """Learn the graph, and return the estimator.

        Parameters
        ----------
        X : DataFrame or array of shape (days, assets)
            Returns without gaps, on at least 10 days. A DataFrame's columns name the assets.
        y : None
            Ignored.
        verbose : bool, default False
            Whether a method that iterates to a tolerance shows its progress on standard error.
        """
        check_parameters(self)
        returns = prepare(X)
        n_assets, n_components = len(returns.assets), getattr(self, "n_components", 1)
        for needed, subject in [
            (self._fewest_assets, f"{type(self).__name__} needs"),
            (2 * n_components, f"{n_components} components of two assets or more need"),
        ]:
            if n_assets < needed:
                notes = "".join(f" {note}" for note in returns.notes)
                raise InputError(f"{subject} at least {needed} assets, but got {n_assets}.{notes}")
        self.n_features_in_ = returns.n_columns
        self.converged_, self.n_iter_, self.notes_ = True, 0, list(returns.notes)
        threads = one_blas_thread() if n_assets < _BLAS_THREADS_PAY else nullcontext()
        with threads, _convergence(getattr(self, "tol", None) if verbose else None) as report:
            self.graph_ = self._learn(returns, report)
        self.labels_ = np.full(returns.n_columns, -1, dtype=np.int64)
        self.labels_[returns.columns] = self.graph_.components()
        if (found := self.labels_.max() + 1) != n_components:
            self.converged_ = False
            message = f"The number of components is {found}, not {n_components}."
            self.notes_.append(Note("component-count", "warning", message))
        if not self.converged_:
            message = (
                f"{type(self).__name__} did not converge in {self.n_iter_:,} iterations, so its "
                "edges and weights are provisional. Raise max_iter, or try another method."
            )
            self.notes_.append(Note("not-converged", "warning", message))
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: None = None) -> Integers:
        """Fit the returns `X`, days by assets, and return `labels_`. `y` is ignored."""
        return self.fit(X).labels_

    def to_networkx(self) -> Any:
        """Return the fitted graph as a `networkx.Graph`."""
        return self.graph_.to_networkx()

    def _learn(self, returns: Returns, report: Report) -> AssetGraph:
        raise NotImplementedError


@contextmanager
def _convergence(tol: float | None) -> Iterator[Report]:
    """Show what share of the digits between the first residual and `tol` has been gained."""
    if tol is None:
        yield lambda _: None
        return
    most, shown = 1e-9, 0
    with progress("Converging, in percent", 100) as advance:

        def report(residual: float) -> None:
            nonlocal most, shown
            left = np.log(np.clip(residual / tol, 1, 1e30))
            most = max(most, left)
            gained = max(int(100 * (1 - left / most)) - shown, 0)
            shown += gained
            advance(gained)

        yield report


class LaplacianEstimator(GraphEstimator):
    """Base of the estimators whose weights can only pull assets together.

    If `signed`, hedges are turned over for the fit, and their edges to the rest are negative.
    """

    signed: bool

    def _learn(self, returns: Returns, report: Report) -> AssetGraph:
        signs = orientation(returns.scaled(True)) if self.signed else np.ones(len(returns.assets))
        opposed = np.outer(signs, signs)
        turned = replace(
            returns,
            series=returns.series * signs[:, None],
            correlation=returns.correlation * opposed,
        )
        return AssetGraph.from_matrix(self._weights(turned, report) * opposed, returns.assets)

    def _weights(self, returns: Returns, report: Report) -> Floats:
        raise NotImplementedError


def orientation(series: Floats) -> Floats:
    """Return signs for the assets that make the spanning tree of strongest correlations positive.

    So each asset keeps the sign of its strongest correlation, and a pair whose sign is lost is
    weaker than every link of the tree between them. Each day of the standardised `series` is
    scaled to one length first, or a single wild day could turn an asset over. Nor does a link that
    chance could give.

    >>> common, *own = np.random.default_rng(0).normal(size=(4, 100))
    >>> orientation(np.outer([1, -1, 1], common) + own).tolist()
    [1.0, -1.0, 1.0]
    """
    correlation = np.corrcoef(series / np.linalg.norm(series, axis=0).clip(1e-12))
    tree = minimum_spanning_tree(np.triu(2 - np.abs(correlation), 1))
    order, parents = breadth_first_order(tree, 0, directed=False)
    signs = np.ones(len(correlation))
    chance = chance_correlation(*series.shape)
    for asset in order[1:]:
        if abs(link := correlation[asset, parents[asset]]) > chance:
            signs[asset] = signs[parents[asset]] * np.sign(link)
    return signs


def chance_correlation(n_assets: int, n_days: int | Floats) -> Floats:
    """Return the size that any pair of independent assets passes in one sample of twenty."""
    return np.tanh(-ndtri(0.05 / (n_assets * (n_assets - 1))) / np.sqrt(n_days - 3))


def laplacian(weights: Floats) -> Floats:
    """Return the Laplacian of a symmetric matrix of weights with a zero diagonal."""
    result = -weights
    np.fill_diagonal(result, weights.sum(axis=1))
    return result


def pair_variances(covariance: NDArray[Any]) -> Floats:
    """Return the variance of x_i - x_j for every pair. This is the adjoint of `laplacian`."""
    variances = covariance.diagonal()
    return variances[:, None] + variances - (covariance + covariance.T)


def edge_reliability(
    estimator: GraphEstimator,
    X: Any,
    n_resamples: Count = 100,
    *,
    random_state: Seed = None,
    on_resample: Callable[[int], None] | None = None,
    n_jobs: Count = 1,
) -> pd.DataFrame:
    """Return the edges of the graph of `X`, with their bootstrap `reliability`.

    That is the share of resamples of the days whose graph has the edge (Tumminello et al. 2007).

    Parameters
    ----------
    estimator : GraphEstimator
        The method and its settings. It is copied, and need not be fitted.
    X : DataFrame or array of shape (days, assets)
        Returns without gaps.
    n_resamples : int, default 100
        The number of refits.
    random_state : int or numpy.random.Generator, optional
        Seeds the resamples.
    on_resample : callable, optional
        Called with 1 after each refit, to show progress.
    n_jobs : int, default 1
        The threads for the refits, which pay from about 100 assets. Results do not depend on it.

    Returns
    -------
    DataFrame
        The columns `source`, `target`, `weight` and `reliability`. ``attrs["unconverged"]`` counts
        the refits that did not converge; if there are any, one warning says so.
    """
    n_resamples = checked(edge_reliability, "n_resamples", n_resamples)
    n_jobs = checked(edge_reliability, "n_jobs", n_jobs)
    rng = np.random.default_rng(checked(edge_reliability, "random_state", random_state))
    fitted = clone(estimator).fit(X)
    graph, returns = fitted.graph_, pd.DataFrame(X).to_numpy(dtype=np.float64)
    if hasattr(fitted, "tail_index_"):
        # Repeated days look more ordinary than they are, which would bias a refitted index.
        fitted.set_params(tail_index=fitted.tail_index_)
    first, second = np.flatnonzero(fitted.labels_ >= 0)[graph.pairs].T

    def refitted(days: Integers) -> GraphEstimator:
        try:
            return clone(fitted).fit(returns[days])
        except InputError as error:
            raise InputError(f"a resample of the days cannot be fitted: {error}") from None

    resamples = (rng.integers(len(returns), size=len(returns)) for _ in range(n_resamples))
    counts = np.zeros((returns.shape[1],) * 2)
    unconverged = 0
    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for refit in in_threads(refitted, resamples, n_jobs):
            unconverged += not refit.converged_
            counts[tuple(refit.graph_.assets.to_numpy()[refit.graph_.pairs].T)] += 1
            if on_resample:
                on_resample(1)
    if unconverged:
        message = f"{unconverged} of {n_resamples} bootstrap fits did not converge."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    edges = graph.edges().assign(reliability=counts[first, second] / n_resamples)
    edges.attrs["unconverged"] = unconverged
    return edges
