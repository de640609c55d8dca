"""Which rows a model learns from and which it is tested on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from msbench._arrays import Floats, Indices


class Fold(NamedTuple):
    train: slice
    test: slice


def walk_forward_folds(times: ArrayLike, starts: ArrayLike, gap: float = 0) -> list[Fold]:
    """Cut rows at ascending `times` into test blocks, each from one of `starts` up to the next.

    A block trains on all rows more than `gap` before its start, which may be none. Empty blocks
    are left out. Times may be row numbers, as in this warm-up of 4 rows with a refit every 3:

    >>> folds = walk_forward_folds(range(9), range(4, 9, 3), gap=1)
    >>> [(train.stop, test.start, test.stop) for train, test in folds]
    [(3, 4, 7), (6, 7, 9)]
    """
    times, starts = np.asarray(times), np.unique(starts)
    known = times.searchsorted(starts - gap).tolist()
    edges = [*times.searchsorted(starts).tolist(), len(times)]
    return [
        Fold(slice(0, n_known), slice(first, stop))
        for n_known, first, stop in zip(known, edges[:-1], edges[1:], strict=True)
        if first < stop
    ]


def validation_folds(
    n_rows: int, n_folds: int, rng: np.random.Generator, days: Floats | None = None, gap: float = 0
) -> list[tuple[Indices, Indices]]:
    """Return (training, test) rows as scikit-learn's splitters do: shuffled, unless dated.

    With `days`, in any order, blocks of about equal size walk forward, no date is on both sides,
    and the latest block comes first. Blocks with nothing to train on are left out.

    >>> [(a.tolist(), b.tolist()) for a, b in validation_folds(6, 2, None, np.arange(6.0), gap=1)]
    [([0, 1, 2], [4, 5]), ([0], [2, 3])]
    """
    if days is None:
        fold = rng.permutation(n_rows) % n_folds
        pairs = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(n_folds)]
    else:
        order = np.argsort(days)
        starts = days[order[np.arange(1, n_folds + 1) * n_rows // (n_folds + 1)]]
        pairs = [
            (np.sort(order[train]), np.sort(order[test]))
            for train, test in reversed(walk_forward_folds(days[order], starts, gap))
        ]
    return [(train, test) for train, test in pairs if len(train) and len(test)]
