"""What today's book would lose in the worst periods of the past, or in a shock."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from msbench.risk.tails import log_growth

_WORST = 3


def worst_periods(returns: pd.DataFrame, held: pd.Series, lengths: Iterable[int]) -> pd.DataFrame:
    """Return the worst windows of each length that do not overlap, at constant weights.

    `returns` are log returns. A missing one counts as no move, so `priced` gives the share of the
    gross weight whose prices had begun when the window did.
    """
    growth = log_growth(np.expm1(returns).fillna(0.0) @ held)
    priced = returns.notna().cummax() @ held.abs() / held.abs().sum()
    dates, rows = returns.index, []
    for length in lengths:
        losses = -np.expm1(growth.rolling(length).sum().to_numpy())
        for _ in range(_WORST):
            if not np.isnan(losses).all():
                first = (last := int(np.nanargmax(losses))) - length + 1
                rows.append((length, dates[first], dates[last], losses[last], priced.iloc[first]))
                losses[first : last + length] = np.nan
    columns = ["horizon", "start", "end", "loss", "priced"]
    return pd.DataFrame(rows, columns=columns).set_index("horizon")


def carried(shock: pd.Series, covariance: pd.DataFrame) -> pd.Series:
    """Return each asset's expected simple return, given those of the assets in `shock`.

    >>> covariance = pd.DataFrame([[1.0, 1.0], [1.0, 4.0]], ["A", "B"], ["A", "B"])
    >>> carried(pd.Series({"B": -0.2}), covariance).tolist()
    [-0.05, -0.2]
    """
    among = covariance.loc[shock.index, shock.index]
    moves = covariance[shock.index] @ np.linalg.lstsq(among, shock)[0]
    moves[shock.index] = shock
    return moves.clip(lower=-1)  # A price cannot fall below zero.
