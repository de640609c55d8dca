"""Greedy modularity search (Clauset, Newman and Moore 2004).

It gives NetworkX's groups, but on arrays: that one's heaps take seconds on a dense graph.
"""

import numpy as np

from msbench._arrays import Floats, Indices


def greedy_communities(weights: Floats, count: int | None) -> Indices:
    """Merge the linked groups that gain most, to `count` groups or else until none gain.

    Each group is labelled by one of its members. Without any edge, every asset stands alone.
    """
    labels, left = np.arange(len(weights)), len(weights)
    if not weights.any():
        return labels
    unit = 2 / weights.sum()
    shares = weights.sum(axis=1) * unit / 2
    gains = np.where(weights > 0, unit * weights - 2 * np.outer(shares, shares), -np.inf)
    tops = gains.max(axis=1)
    while left > (count or 1) and tops.max() >= (-2 if count else 0):
        gone = tops.argmax()
        kept = gains[gone].argmax()
        one, other = gains[gone], gains[kept]
        merged = np.where(one > -np.inf, one, -2 * shares[gone] * shares)
        merged += np.where(other > -np.inf, other, -2 * shares[kept] * shares)
        linked = np.maximum(one, other)
        merged[linked == -np.inf] = merged[[gone, kept]] = -np.inf
        stale = (linked == tops) & (linked > -np.inf)
        gains[kept] = gains[:, kept] = merged
        gains[gone] = gains[:, gone] = -np.inf
        tops = np.maximum(tops, merged)
        tops[stale] = gains[stale].max(axis=1)
        shares[kept] += shares[gone]
        labels[labels == gone], left = kept, left - 1
    if count and left > count:  # No links are left, so the largest groups make one.
        largest = np.argsort(-np.bincount(labels), kind="stable")[: left - count + 1]
        labels[np.isin(labels, largest)] = largest[0]
    return labels
