"""Tests of a value at risk: is it breached as often as promised, and do the breaches cluster?"""

import numpy as np
from scipy.special import chdtrc, xlogy

from msbench._arrays import Mask


def kupiec_p(breached: Mask, promised: float) -> float:
    """Return the p-value that breaches come at the `promised` rate (Kupiec 1995).

    >>> [round(kupiec_p(np.arange(1000) < breaches, 0.01), 3) for breaches in (10, 20)]
    [1.0, 0.005]
    """
    counts = np.bincount(breached, minlength=2)
    return _ratio_test(counts, counts.sum() * np.array([1 - promised, promised]))


def christoffersen_p(breached: Mask) -> float:
    """Return the p-value that a breach makes the next no likelier (Christoffersen 1998)."""
    pairs = np.bincount(2 * breached[:-1] + breached[1:], minlength=4).reshape(2, 2)
    return _ratio_test(pairs, np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / max(pairs.sum(), 1))


def _ratio_test(counts: np.ndarray, expected: np.ndarray) -> float:
    statistic = 2 * (xlogy(counts, counts) - xlogy(counts, expected)).sum()
    return float(chdtrc(1, max(statistic, 0.0)))
