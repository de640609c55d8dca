"""How long each return lasts. Annualising and the filling of gaps follow from that."""

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers, Mask

# A first price that is repeated for longer than a month is padding before a listing.
_LONGEST_FIRST_STEP = pd.Timedelta(days=35)
# Given returns are those of a slow asset if the median of three gaps is longer than a weekend.
_LATEST_GAPS, _WEEKEND_ROWS = 3, 3


def spans_of(
    known: Mask,
    returns: pd.DataFrame,
    lengths: Floats,
    idle: Mask,
    first_prices: pd.Series | None,
) -> Floats:
    """Return the rows that each return covers, and 0 where there is none.

    `known` marks the returns, with those of any earlier book, and `idle` padding and days off.
    `lengths` is from `row_lengths`, and `first_prices` is as for `Book.of`.
    """
    dates = returns.index
    clock, since = np.append(0, lengths.cumsum()), rows_since(known)
    priced = np.ones(known.shape[1], bool)
    if first_prices is not None:
        priced, first = returns.columns.isin(first_prices.index), known.argmax(axis=0)
        listed = pd.DatetimeIndex(first_prices.reindex(returns.columns))
        at = np.flatnonzero(known.any(axis=0) & (dates[first] - listed <= _LONGEST_FIRST_STEP))
        since[first[at], at] = np.maximum(
            first[at] + 1 - dates.searchsorted(listed[at], "right"), 1
        )
    ends = np.arange(1, len(known) + 1)[:, None]
    spans = (clock[ends] - clock[ends - since]).round(9)
    for asset in np.flatnonzero((spans > 1).any(axis=0) & ~priced):
        # A return that was given as such covers the idle rows before it, but not a missing return.
        # A slow asset's return covers its whole step.
        own = spans[rows := np.flatnonzero(known[:, asset]), asset]
        slow = pd.Series(own).rolling(_LATEST_GAPS, min_periods=1).median() >= _WEEKEND_ROWS
        rested = np.diff(idle[:, asset].cumsum()[rows], prepend=0)
        spans[rows, asset] = np.where(slow, own, np.minimum(own, 1 + rested))
    return np.where(returns.isna(), 0, spans)


def rows_since(known: Mask) -> Integers:
    """Return how many rows back the previous known value is: 1 for the first, 0 where unknown.

    >>> rows_since(np.array([[False], [True], [False], [True]])).ravel().tolist()
    [0, 1, 0, 2]
    """
    rows = np.arange(1, len(known) + 1, dtype=np.int32)[:, None]
    previous = np.zeros(known.shape, np.int32)
    previous[1:] = np.maximum.accumulate(known * rows)[:-1]
    return np.where(previous > 0, rows - previous, 1) * known
