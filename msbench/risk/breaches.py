"""Tests of a value at risk: is it breached as often as promised, and do the breaches cluster?

Both are exact. A year has too few breaches for the usual chi-squared approximation.
"""

import numpy as np
from scipy.special import betaln, rel_entr, softmax

from msbench._arrays import Floats, Integers, Mask


def kupiec_p(breached: Mask, promised: float) -> float:
    """Return the p-value that breaches come at the `promised` rate (Kupiec 1995).

    It is the binomial chance of a likelihood ratio at least as large as that of the record.

    >>> [round(kupiec_p(np.arange(1000) < breaches, 0.01), 3) for breaches in (10, 20)]
    [1.0, 0.006]
    """
    rows = len(breached)
    counts = np.arange(rows + 1)
    ratios = rel_entr(counts, rows * promised) + rel_entr(rows - counts, rows * (1 - promised))
    chances = softmax(_log_choose(rows, counts) + counts * np.log(promised / (1 - promised)))
    return float(chances[ratios >= ratios[breached.sum()]].sum() / chances.sum())


def christoffersen_p(breached: Mask) -> float:
    """Return the p-value that a breach makes the next no likelier (Christoffersen 1998).

    It is the chance that the same breaches, in a random order, form as few unbroken spells.
    """
    rows, breaches = len(breached), int(breached.sum())
    if not breaches:
        return 1.0
    spells = np.arange(1, min(breaches, rows - breaches + 1) + 1)
    orders = _log_choose(breaches - 1, spells - 1) + _log_choose(rows - breaches + 1, spells)
    seen = breaches - (breached[1:] & breached[:-1]).sum()
    chances = softmax(orders)
    return float(chances[spells <= seen].sum() / chances.sum())


def _log_choose(n: int, k: Integers) -> Floats:
    return -np.log(n + 1) - betaln(n - k + 1, k + 1)
