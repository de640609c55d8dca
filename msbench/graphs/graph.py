"""The labelled sparse graph that every estimator returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from msbench._arrays import Floats, Indices, Integers
from msbench.errors import InputError
from msbench.graphs._communities import greedy_communities

if TYPE_CHECKING:
    import networkx as nx

Groups: TypeAlias = pd.Series | Mapping[Any, Hashable] | ArrayLike


@dataclass(frozen=True, eq=False, repr=False)
class AssetGraph:
    """An undirected, weighted graph over named assets.

    Parameters
    ----------
    assets : Index
        The assets' names.
    pairs : ndarray of int, shape (edges, 2)
        Each edge's two positions in `assets`, the lower first.
    weights : ndarray of shape (edges,)
        The edges' weights, heaviest first whatever the sign. A negative one joins assets that move
        against each other.

    Examples
    --------
    >>> graph = AssetGraph.from_matrix([[0, 1, 0], [1, 0, 2], [0, 2, 0]], ["A", "B", "C"])
    >>> graph.edges()
      source target  weight
    0      B      C     2.0
    1      A      B     1.0
    """

    assets: pd.Index
    pairs: Indices
    weights: Floats

    @classmethod
    def from_pairs(cls, pairs: ArrayLike, weights: Floats, assets: Any) -> Self:
        """Join `pairs` of positions in `assets`, by their entries of the square `weights`."""
        ordered = np.sort(np.asarray(pairs, dtype=np.intp).reshape(-1, 2), axis=1)
        kept = weights[ordered[:, 0], ordered[:, 1]]
        order = np.lexsort((ordered[:, 1], ordered[:, 0], -np.abs(kept)))
        return cls(pd.Index(assets), ordered[order], kept[order])

    @classmethod
    def from_matrix(cls, weights: ArrayLike, assets: Any = None) -> Self:
        """Make an edge of each nonzero entry above the diagonal of the symmetric `weights`.

        `assets` names its rows, which are otherwise numbered from 0.
        """
        matrix = np.asarray(weights, dtype=np.float64)
        names = range(len(matrix)) if assets is None else assets
        return cls.from_pairs(np.argwhere(np.triu(matrix, 1)), matrix, names)

    def __repr__(self) -> str:
        return f"AssetGraph({len(self.assets)} assets, {len(self.pairs)} edges)"

    def edges(self) -> pd.DataFrame:
        """Return a DataFrame of `source`, `target` and `weight`, heaviest edge first."""
        source, target = (self.assets[ends] for ends in self.pairs.T)
        return pd.DataFrame({"source": source, "target": target, "weight": self.weights})

    def adjacency(self, *, weighted: bool = True) -> sparse.csr_array:
        """Return the sparse matrix of weights, assets by assets, or of ones if not `weighted`."""
        values = self.weights if weighted else np.ones(len(self.pairs))
        upper = sparse.csr_array((values, tuple(self.pairs.T)), shape=(len(self.assets),) * 2)
        return upper + upper.T

    def laplacian(self) -> sparse.csr_array:
        """Return the sparse Laplacian, assets by assets, whose degrees sum the weights' sizes."""
        adjacency = self.adjacency()
        return sparse.csr_array(sparse.diags_array(abs(adjacency).sum(axis=1)) - adjacency)

    def components(self) -> pd.Series:
        """Return a Series of each asset's connected component, where 0 is the largest."""
        _, labels = connected_components(self.adjacency(weighted=False), directed=False)
        return pd.Series(_largest_first(labels), index=self.assets, name="component")

    def communities(self, count: int | None = None, *, weighted: bool = True) -> pd.Series:
        """Return the groups that greedy modularity search finds (Clauset, Newman and Moore 2004).

        Parameters
        ----------
        count : int, optional
            The number of groups. The default is the number with the highest modularity.
        weighted : bool, default True
            Whether edges count by their weight, or all alike. A negative weight counts as zero.

        Returns
        -------
        Series
            Each asset's group, where 0 is the largest.
        """
        if count is not None and count not in range(1, len(self.assets) + 1):
            raise InputError(f"count = {count!r}: it should be from 1 to {len(self.assets)}.")
        labels = greedy_communities(self._affinity(weighted).toarray(), count and int(count))
        return pd.Series(_largest_first(labels), index=self.assets, name="community")

    def modularity(self, groups: Groups | None = None, *, weighted: bool = True) -> float:
        """Return the share of weight within groups, less what chance would put there.

        Parameters
        ----------
        groups : mapping, Series or array-like of shape (assets,), optional
            Each asset's label. Assets without one are left out. The default is `communities()`.
        weighted : bool, default True
            Whether edges count by their weight, or all alike. A negative weight counts as zero.
        """
        labels = self.align(self.communities(weighted=weighted) if groups is None else groups)
        codes, _ = pd.factorize(labels)
        known = np.flatnonzero(codes >= 0)
        codes, links = codes[known], self._affinity(weighted)[known][:, known].tocoo()
        total = links.sum()
        if total == 0:
            return np.nan
        within = links.data[codes[links.row] == codes[links.col]].sum()
        shares = np.bincount(codes[links.row], weights=links.data) / total
        return float(within / total - shares @ shares)

    def changes(self, other: "AssetGraph") -> pd.DataFrame:
        """Return a DataFrame of the edges of this graph, `before`, and of `other`, `after`.

        A missing edge has weight zero. The largest `change` comes first.
        """
        assets = self.assets.union(other.assets, sort=False)
        sides = {}
        for side, graph in (("before", self), ("after", other)):
            ends = np.sort(assets.get_indexer(graph.assets)[graph.pairs], axis=1)
            sides[side] = pd.Series(graph.weights, pd.MultiIndex.from_arrays(ends.T))
        both = pd.concat(sides, axis=1).fillna(0.0)
        source, target = (assets[both.index.get_level_values(end)] for end in (0, 1))
        table = pd.DataFrame({"source": source, "target": target} | both.to_dict("list"))
        table["change"] = table["after"] - table["before"]
        return table.sort_values("change", key=abs, ascending=False, ignore_index=True)

    def overlap(self, other: "AssetGraph") -> float:
        """Return the share of weight that `other` puts on the same edges with the same sign."""
        weights = self.changes(other)[["before", "after"]]
        shared = (weights.abs() / weights.abs().sum()).min(axis=1)
        return float(shared[weights.prod(axis=1) > 0].sum())

    def align(self, groups: Groups) -> pd.Series:
        """Return a Series of each asset's group, missing where `groups` does not name the asset."""
        if not isinstance(groups, pd.Series | Mapping):
            listed = np.asarray(groups)
            if listed.shape != self.assets.shape:
                raise InputError(
                    f"got {listed.size} group labels for a graph of {len(self.assets)} assets; "
                    "pass one for each, or a mapping from asset to group."
                )
            return pd.Series(listed, index=self.assets)
        named = pd.Series(groups)
        aligned = named.reindex(self.assets)
        if aligned.isna().all():
            raise InputError(
                f"the groups match no asset: they name {named.index[:3].tolist()}, "
                f"and the assets are called {self.assets[:3].tolist()}."
            )
        return aligned

    def to_networkx(self) -> "nx.Graph":
        """Return a `networkx.Graph` with `component` on its nodes and `weight` on its edges."""
        import networkx as nx

        network = nx.Graph()
        for asset, component in self.components().items():
            network.add_node(asset, component=component)
        network.add_weighted_edges_from(self.edges().itertuples(index=False))
        return network

    def _affinity(self, weighted: bool) -> sparse.csr_array:
        return self.adjacency(weighted=weighted).maximum(0)


def _largest_first(labels: NDArray[np.integer]) -> Integers:
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
