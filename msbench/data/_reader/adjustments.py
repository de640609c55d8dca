"""Takes splits out of raw prices, by the named columns that a vendor gives beside them."""

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers
from msbench._text import some
from msbench.data._reader.cells import Kind
from msbench.data._reader.columns import which_column
from msbench.data._reader.fields import Field, field_of, mentions_adjustment, squash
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


def adjusted(table: RawTable, column: int, prices: pd.Series, assets: Integers) -> Floats:
    """Return the dated `prices` of `column`, adjusted by what stands beside them in the table.

    `assets` tell whose each row is.
    """
    rows, values = np.lexsort((prices.index, assets)), prices.to_numpy(copy=True)
    rows = rows[values[rows] > 0]
    logs, assets = np.log(values[rows]), assets[rows]
    others = table.of_kind(Kind.NUMBER) if len(rows) > 1 else []
    fields = {j: field_of(table.names[j]) for j in others if j != column}
    # Beside `Close`, the brackets of `Close (TR)` hold no unit, so that name is not a known one.
    twins = [j for j in fields if squash(table.names[j]) == squash(table.names[column])]
    fields |= {j: None for j in twins if fields[j] not in (Field.RAW, Field.CHANGE)}
    if factors := {j: _POWERS[field] for j, field in fields.items() if field in _POWERS}:
        for j, power in factors.items():
            factor = pd.Series(positive_logs(table.numbers(j)[rows])).groupby(assets).ffill()
            values[rows] *= np.exp(power * factor.groupby(assets).bfill().fillna(0).to_numpy())
            table.note("adjusted-prices", "info", f"adjusted the prices by {table.names[j]}")
        return values
    # After missing rows the price has moved more than the vendor's one return.
    days = prices.index[rows].to_series().diff().dt.days
    follows = (days <= max(_LONG_WEEKEND, _USUAL_STEPS * days.median())).to_numpy()
    own = np.where(follows & (np.diff(assets, prepend=-1) == 0), np.diff(logs, prepend=0), np.nan)
    for j in sorted(fields, key=lambda j: fields[j] is None):
        name, given = table.names[j], table.rough_numbers([j])[0, rows]
        splits = _splits(own, given, fields[j])
        if fields[j] is None and in_step(np.diff(positive_logs(given), prepend=np.nan), own):
            if mentions_adjustment(name):
                table.note("adjusted-prices", "info", f"took {name!r} for the adjusted price")
                return table.numbers(j)
            gaps = (positive_logs(given) - logs)[given > 0]
            meets = np.abs(gaps[[0, -1]]).min() < _RECENT_DIVIDEND
            if splits.any() or (meets and np.ptp(gaps) > _DIVIDENDS):
                raise which_column(table, [name, table.names[column]])
        if splits.any():
            where = f"{name!r} shows (row {some(table.lines[rows[splits != 0]])})"
            table.note("adjusted-prices", "info", f"took out the splits that {where}")
            values[rows] *= np.exp(pd.Series(splits).groupby(assets).cumsum().to_numpy())
            break
    return values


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
