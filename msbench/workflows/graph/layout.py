"""Where to draw each asset of a network, and each line of a dendrogram.

NetworkX's Kamada-Kawai layout looks as good but takes ten times as long at 500 assets, and SciPy's
`dendrogram` overflows the stack on the deep trees of single linkage.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import leaves_list
from scipy.linalg import eigh
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from msbench._arrays import Floats
from msbench._parallel import one_blas_thread
from msbench.graphs.graph import AssetGraph

_NEIGHBOURS = 4
_STEPS = 120


@one_blas_thread()
def place(graph: AssetGraph, gap: tuple[float, float]) -> pd.DataFrame:
    """Return `x` and `y` from 0 to 1: linked assets close, but `gap` apart where there is room."""
    distances = _path_lengths(graph)
    # Classical scaling gives a start that needs no seed. A small offset, in another direction for
    # each asset, separates those that would coincide.
    squares = distances**2
    centred = squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares - squares.mean()
    values, vectors = eigh(centred / 2, subset_by_index=(len(squares) - 2, len(squares) - 1))
    turn = 2.4 * np.arange(len(squares))
    points = vectors * np.sqrt(values.clip(0)) + 0.05 * np.column_stack(
        [np.cos(turn), np.sin(turn)]
    )

    stiffness = np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)
    strength, totals = stiffness * distances, stiffness.sum(axis=1, keepdims=True)
    push = np.empty_like(strength)
    for _ in range(_STEPS):  # stress majorisation (Gansner, Koren and North 2004)
        np.divide(strength, cdist(points, points, out=push).clip(1e-9, out=push), out=push)
        moved = stiffness @ points - push @ points + push.sum(axis=1, keepdims=True) * points
        points = (points + 3 * moved / totals) / 4

    points = points[:, ::-1] - points.min(axis=0)[::-1]
    points /= points.max(axis=0).clip(1e-9)
    return pd.DataFrame(_spread(points, np.array(gap)), graph.assets, ["x", "y"])


def _path_lengths(graph: AssetGraph) -> Floats:
    """Return path lengths over a spanning forest and each asset's strongest few edges."""
    weights = np.abs(graph.adjacency().toarray())
    lengths = np.where(weights > 0, 2 - weights / weights.max(initial=1e-300), 0)
    strongest = weights >= np.sort(weights, axis=1)[:, -_NEIGHBOURS:][:, :1]
    backbone = strongest | (minimum_spanning_tree(lengths).toarray() > 0)
    paths = shortest_path(sparse.csr_array(lengths * backbone), directed=False)
    apart = np.isinf(paths)
    paths[apart] = max(np.quantile(paths[~apart], 0.95), 1) + 1
    return paths


def _spread(points: Floats, gap: Floats) -> Floats:
    """Push apart the points that are nearer than an ellipse of these half-axes."""
    for _ in range(_STEPS):
        one, other = KDTree(points / gap).query_pairs(1, output_type="ndarray").T
        if not len(one):
            break
        between = points[one] - points[other]
        push = (
            0.4
            * between
            * (1 / np.linalg.norm(between / gap, axis=1, keepdims=True).clip(1e-9) - 1)
        )
        np.add.at(points, one, push)
        np.add.at(points, other, -push)
        points = points.clip(0, 1)
    return points


def dendrogram_lines(linkage: Floats) -> tuple[NDArray[np.int32], pd.DataFrame]:
    """Return the leaves in order, and segments from (x, y) to (x2, y2): x is distance, y rank."""
    leaves = leaves_list(linkage)
    ranks, heights = list(np.argsort(leaves)), [0.0] * len(leaves)
    segments = []
    for left, right, height, _ in linkage:
        children = int(left), int(right)
        segments += [(heights[child], ranks[child], height, ranks[child]) for child in children]
        segments.append((height, ranks[children[0]], height, ranks[children[1]]))
        ranks.append((ranks[children[0]] + ranks[children[1]]) / 2)
        heights.append(height)
    return leaves, pd.DataFrame(segments, columns=["x", "y", "x2", "y2"])
