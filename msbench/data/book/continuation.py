"""What a book takes over from the one that it follows, when a saved model meets new rows.

That is `Book.closes`, from which the first returns start, and `Book.moved`, which shows on which
days each asset trades.
"""

import numpy as np
import pandas as pd

from msbench._text import count, day
from msbench.notes import inform


def after_closes(closes: pd.Series, prices: pd.DataFrame) -> pd.DataFrame:
    """Put `closes` before the prices of the assets that have none of their own by that date."""
    lacking = prices.columns[~(prices.loc[: closes.name] > 0).any()]
    if (known := closes.reindex(lacking).dropna()).empty:
        return prices
    inform(
        "saved-prices",
        f"The first returns of {count(len(known), 'asset')} start from the saved prices of "
        f"{day(closes.name)}. If a split or dividend has restated those, give that date's row too.",
    )
    return known.to_frame().T.combine_first(prices)[prices.columns]


def after_moves(returns: pd.DataFrame, moved: pd.DataFrame | None) -> pd.DataFrame:
    """Put made-up returns before `returns`, which move when the real ones did.

    An earlier asset that the new rows lack still votes. If nothing is known, all moved last.
    """
    first = returns.index[0]
    if moved is None or not moved.columns.isin(returns.columns).any() or moved.index[0] >= first:
        moved = pd.DataFrame(1.0, [first - pd.offsets.BDay()], returns.columns)
    # The sizes differ, since equal moves would pass for a rate of interest.
    earlier = moved.mul(np.arange(1.0, len(moved) + 1), axis=0)[moved.index < first]
    assets = returns.columns.union(moved.columns, sort=False)
    return pd.concat([earlier, returns])[assets].rename_axis(returns.index.name)
