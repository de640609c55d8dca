"""Graphs that keep the strongest correlations a tree, or a plane, can hold.

An edge's weight is the correlation of its two assets.
"""

from typing import ClassVar

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from msbench.errors import InputError
from msbench.graphs._planarity import keep_planar
from msbench.graphs.estimator import GraphEstimator, Report, Returns
from msbench.graphs.graph import AssetGraph
from msbench.graphs.tmfg import tmfg_edges

PMFG_MOST_ASSETS = 150


class _LinkageTree(GraphEstimator):
    """Joins each pair of merging clusters by their closest link."""

    _linkage: ClassVar[str]

    def _learn(self, returns: Returns, report: Report) -> AssetGraph:
        distances = np.sqrt(2 * (1 - returns.correlation))
        self.linkage_ = linkage(squareform(distances, checks=False), self._linkage)
        clusters = {asset: [asset] for asset in range(len(distances))}
        pairs = []
        for merged, children in enumerate(self.linkage_[:, :2].astype(int), start=len(distances)):
            left, right = (clusters.pop(child) for child in children)
            row, column = divmod(int(distances[np.ix_(left, right)].argmin()), len(right))
            pairs.append((left[row], right[column]))
            clusters[merged] = left + right
        return AssetGraph.from_pairs(pairs, returns.correlation, returns.assets)


class MST(_LinkageTree):
    """The minimum spanning tree of the distance sqrt(2 (1 - correlation)) (Mantegna 1999).

    An edge's weight is its correlation. It has the methods and attributes of `GraphEstimator`.

    Attributes
    ----------
    linkage_ : ndarray of shape (assets - 1, 4)
        The single-linkage dendrogram of `graph_.assets`, in SciPy's format.
    """

    _linkage = "single"


class AverageMST(_LinkageTree):
    """The average-linkage minimum spanning tree (Tumminello et al. 2007).

    An edge's weight is its correlation. It has the methods and attributes of `GraphEstimator`.

    Attributes
    ----------
    linkage_ : ndarray of shape (assets - 1, 4)
        The average-linkage dendrogram of `graph_.assets`, in SciPy's format.
    """

    _linkage = "average"


class PMFG(GraphEstimator):
    """The planar maximally filtered graph (Tumminello et al. 2005), for up to 150 assets.

    Edges are added from the most correlated down while the graph stays planar, to 3p - 6. Nearly
    every pair costs a planarity test, so the time grows as the cube of the assets.
    """

    def _learn(self, returns: Returns, report: Report) -> AssetGraph:
        n_assets = len(returns.assets)
        if n_assets > PMFG_MOST_ASSETS:
            raise InputError(
                f"PMFG is limited to {PMFG_MOST_ASSETS} assets, as its time grows with their cube, "
                f"and there are {n_assets:,}. TMFG gives a similar planar graph at any size."
            )
        upper = np.triu_indices(n_assets, 1)
        pairs = np.column_stack(upper)[np.argsort(-returns.correlation[upper], kind="stable")]
        kept = keep_planar(pairs, n_assets, max(3 * n_assets - 6, 1))
        return AssetGraph.from_pairs(pairs[kept], returns.correlation, returns.assets)


class TMFG(GraphEstimator):
    """The triangulated maximally filtered graph (Massara et al. 2016): planar, with 3p - 6 edges.

    An edge's weight is its correlation. It has the methods and attributes of `GraphEstimator`.

    Parameters
    ----------
    squared : bool, default True
        Whether it grows on the squared correlation, as LoGo does, so that assets that move against
        each other may be joined. If not, it grows on the correlation, like `PMFG`.
    """

    def __init__(self, *, squared: bool = True) -> None:
        self.squared = squared

    def _learn(self, returns: Returns, report: Report) -> AssetGraph:
        closeness = returns.correlation**2 if self.squared else returns.correlation
        return AssetGraph.from_pairs(tmfg_edges(closeness), returns.correlation, returns.assets)
