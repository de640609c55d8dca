"""Takes splits out of raw prices, by the named columns that a vendor gives beside them."""

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers
from msbench._text import some
from msbench.data._reader.columns import which_column
from msbench.data._reader.fields import Field, field_of, mentions_adjustment
from msbench.data._reader.table import RawTable
from msbench.data._reader.vetoes import in_step, positive_logs

_POWERS = {Field.MULTIPLIER: 1, Field.DIVISOR: -1}
# The smallest split, in logs: a stock dividend of 5%. New shares also move a market value, so a
# column that is no return shows only splits from 6 for 5 on, and must undo most of the jump.
_SMALLEST_SPLIT, _PLAIN_SPLIT, _LEFT_OF_JUMP = 0.04, 0.15, 1 / 3
# A row follows the one before within a long weekend, or within this many usual steps.
_LONG_WEEKEND, _USUAL_STEPS = 4, 1.2
# An adjusted close equals the raw one on the first or the last row, but for a recent dividend.
_RECENT_DIVIDEND = 0.05
# Dividends part it from the raw one by more than this, which the rounding of prices does not.
_DIVIDENDS = 0.002


def adjusted(
    table: RawTable,
    prices: Floats,
    column: int,
    others: list[int],
    dates: pd.DatetimeIndex,
    assets: Integers,
) -> Floats:
    """Return the `prices` of `column`, adjusted by `others`. `assets` tell whose each row is."""
    rows = np.lexsort((dates, assets))
    if len(rows := rows[prices[rows] > 0]) < 2:
        return prices
    logs, assets, prices = np.log(prices[rows]), assets[rows], prices.copy()
    fields = {j: field_of(table.names[j]) for j in others}
    if factors := {j: _POWERS[field] for j, field in fields.items() if field in _POWERS}:
        for j, power in factors.items():
            factor = pd.Series(positive_logs(table.numbers(j)[rows])).groupby(assets).ffill()
            prices[rows] *= np.exp(power * factor.groupby(assets).bfill().fillna(0).to_numpy())
            table.note("adjusted-prices", "info", f"adjusted the prices by {table.names[j]}")
        return prices
    # After missing rows the price has moved more than the vendor's one return.
    days = dates[rows].to_series().diff().dt.days
    follows = (days <= max(_LONG_WEEKEND, _USUAL_STEPS * days.median())).to_numpy()
    own = np.where(follows & (np.diff(assets, prepend=-1) == 0), np.diff(logs, prepend=0), np.nan)
    for j in sorted(others, key=lambda j: fields[j] is None):
        given = table.rough_numbers(j)[rows]
        theirs = np.diff(positive_logs(given), prepend=np.nan)
        if fields[j] is None and mentions_adjustment(table.names[j]) and in_step(theirs, own):
            table.note("adjusted-prices", "info", f"took {table.names[j]!r} for the adjusted price")
            return table.numbers(j)
        splits = _splits(own, given, fields[j])
        if fields[j] is None and (splits.any() or _could_be_adjusted(given, logs, own)):
            raise which_column(table, [table.names[j], table.names[column]])
        if splits.any():
            where = f"{table.names[j]!r} shows (row {some(table.lines[rows[splits != 0]])})"
            table.note("adjusted-prices", "info", f"took out the splits that {where}")
            prices[rows] *= np.exp(pd.Series(splits).groupby(assets).cumsum().to_numpy())
            break
    return prices


def _splits(own: Floats, given: Floats, field: Field | None) -> Floats:
    """Return what `given` adds to the prices' `own` log returns where it shows a split, else 0."""
    least, left = _PLAIN_SPLIT, _LEFT_OF_JUMP
    if field in (Field.RETURN, Field.CHANGE):
        theirs, least, left = positive_logs(1 + given), _SMALLEST_SPLIT, 1
        theirs = theirs if in_step(theirs, own) else positive_logs(1 + given / 100)
    elif field == Field.SPLIT:
        theirs = own + np.nan_to_num(positive_logs(given))
    elif field in (Field.MARKET_VALUE, None):
        theirs = np.diff(positive_logs(given), prepend=np.nan)
    else:
        return np.zeros_like(own)
    is_split = (np.abs(theirs - own) > least) & (np.abs(theirs) < left * np.abs(own))
    return np.where(is_split & in_step(theirs, own), theirs - own, 0)


def _could_be_adjusted(given: Floats, logs: Floats, own: Floats) -> bool:
    """Tell whether a column could be the log prices `logs` with their dividends."""
    theirs = positive_logs(given)
    gaps = (theirs - logs)[np.isfinite(theirs)]
    if not in_step(np.diff(theirs, prepend=np.nan), own):
        return False
    return bool(np.abs(gaps[[0, -1]]).min() < _RECENT_DIVIDEND and np.ptp(gaps) > _DIVIDENDS)
