"""Takes splits out of raw prices, by the factors or the returns that a vendor gives beside them."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from msbench._text import largest_moves
from msbench.data._reader.fields import FACTOR_POWERS, squash
from msbench.data._reader.table import Table

# A price and a vendor's return that part by more than this show a split or a spin-off.
_APART = 0.04


def adjusted(
    table: Table, prices: pd.DataFrame, others: Mapping[int, Callable[[], pd.DataFrame]]
) -> pd.DataFrame:
    """Return the prices adjusted. `others` arrange the table's other columns like them."""
    factors = [j for j in others if squash(table.names[j]) in FACTOR_POWERS]
    for j in factors:
        factor = others[j]()
        power = FACTOR_POWERS[squash(table.names[j])]
        prices = prices * factor.where(factor > 0).ffill().bfill().fillna(1) ** power
        table.notes.append(f"{table.path.name}: adjusted the prices by {table.names[j]}.")
    for j in [] if factors else others:
        if table.text(j).iloc[:5000].str.startswith(("-", "\u2212", "(")).mean() > 0.1:
            prices = _follow_returns(table, prices, others[j](), table.names[j])
    return prices


def _follow_returns(
    table: Table, prices: pd.DataFrame, given: pd.DataFrame, name: str
) -> pd.DataFrame:
    """Where `given` is the prices' own return on most rows, believe it on the others."""
    own = np.log(prices.where(prices > 0)).diff()
    # After missing rows the price has moved more than the vendor's one return.
    days = prices.index.to_series().diff().dt.days
    own = own.where(days <= max(4, 1.2 * days.median()), axis=0)
    for unit in (1, 100):
        theirs = np.log1p((given / unit).where(given / unit > -1))
        gap = theirs - own
        if gap.abs().median().median() < 0.03 * own.abs().mean().median():
            splits = (gap.abs() > _APART) & (theirs.abs() < own.abs())
            if splits.any(axis=None):
                table.notes.append(
                    f"{table.path.name}: took the return from {name!r} where the price jumps "
                    f"without it: {largest_moves(own, splits)}."
                )
            return prices * np.exp(gap.where(splits, 0).cumsum())
    return prices
