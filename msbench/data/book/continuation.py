"""What a book takes over from the one that it follows, when a saved model meets new rows.

That is `Book.closes`, from which the first returns start, and `Book.moved`, which shows on which
days each asset trades.
"""

import numpy as np
import pandas as pd

from msbench._text import count, day
from msbench.notes import inform

_KEPT_DATES = 64  # enough to tell each asset's days off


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


def with_same_assets(returns: pd.DataFrame, moved: pd.DataFrame) -> list[pd.DataFrame]:
    """Give both frames the same columns. An earlier asset that the new rows lack still votes."""
    if moved.columns.isin(returns.columns).any():
        returns = returns.reindex(columns=returns.columns.union(moved.columns, sort=False))
    return [returns, moved.reindex(columns=returns.columns)]


def earlier_moves(
    first: pd.Timestamp, n_assets: int, moved: pd.DataFrame | None, continued: bool
) -> pd.DataFrame | None:
    """Return made-up returns from before the date `first`, which move when the real ones did."""
    if moved is not None and len(moved := moved[moved.index < first]):
        # The sizes differ, since equal moves would pass for a rate of interest.
        return moved * np.arange(1.0, len(moved) + 1)[:, None]
    return pd.DataFrame(np.ones((1, n_assets)), [first - pd.offsets.BDay()]) if continued else None


def latest_moves(returns: pd.DataFrame, before: pd.DataFrame | None) -> pd.DataFrame:
    """Return `Book.moved`, reaching back into that of the book `before` if the rows are few."""
    moved = np.sign(returns[-_KEPT_DATES:].abs())
    if before is None:
        return moved
    return pd.concat([before[before.index < moved.index[0]], moved])[-_KEPT_DATES:]
