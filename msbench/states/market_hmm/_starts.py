"""First guesses at each day's state."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from msbench._arrays import Floats, Mask
from msbench._numerics.kmeans import descend, spread_centres


def smooth(values: Floats, width: int) -> Floats:
    """Average down the rows with a triangular window that reaches `width` days either side."""
    once = uniform_filter1d(values, width, axis=0)
    return uniform_filter1d(once, width, axis=0, output=once)


def clusters(points: Floats, n_states: int, rng: np.random.Generator, tries: int = 3) -> Floats:
    """Return the best of a few k-means clusterings, as probabilities."""
    points = np.ascontiguousarray(points)
    results = [
        descend(points, spread_centres(points, int(draws[0] * len(points)), draws[1:]), 0.0, 6)
        for draws in rng.random((tries, n_states))
    ]
    return np.eye(n_states)[min(results, key=lambda result: result.objective).path]


def bands(level: Floats, shares: Floats) -> Floats:
    """Cut the days into states at these quantiles of `level`."""
    return np.eye(len(shares) + 1)[np.searchsorted(np.quantile(level, shares), level)]


def split(probabilities: Floats, state: int, leaving: Mask) -> Floats:
    """Move the days of `state` that are `leaving` to a new state."""
    grown = np.column_stack([probabilities, probabilities[:, state] * leaving])
    grown[leaving, state] = 0
    return grown


def splits(points: Floats, probabilities: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield each way to gain a state by clustering one state's days in two."""
    labels = probabilities.argmax(axis=1)
    for state in np.flatnonzero(np.bincount(labels) >= 6).tolist():
        members = labels == state
        leaving = np.zeros(len(points), dtype=bool)
        leaving[members] = clusters(points[members], 2, rng, tries=2)[:, 1] > 0
        yield split(probabilities, state, leaving)
