"""Takes splits out of raw prices, by whatever a vendor gives beside them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers
from msbench._text import some
from msbench.data._reader.bars import in_step, is_adjusted, positive_logs
from msbench.data._reader.fields import FACTOR_POWERS, Field, field_of, squash
from msbench.data._reader.table import RawTable
from msbench.notes import collecting


def adjusted(
    table: RawTable, prices: Floats, others: list[int], dates: pd.DatetimeIndex, assets: Integers
) -> Floats:
    """Return each row's price, adjusted by the columns `others`. `assets` tell whose it is."""
    rows = np.lexsort((dates, assets))
    if len(rows := rows[prices[rows] > 0]) < 2:
        return prices
    logs, assets, prices = np.log(prices[rows]), assets[rows], prices.copy()
    days = dates[rows].to_series().diff().dt.days
    # After missing rows the price has moved more than the vendor's one return.
    follows = (np.diff(assets, prepend=-1) == 0) & (days <= max(4, 1.2 * days.median())).to_numpy()
    factors = [j for j in others if squash(table.names[j]) in FACTOR_POWERS]
    for j in factors:
        factor = pd.Series(positive_logs(table.numbers(j)[rows])).groupby(assets).ffill()
        factor = factor.groupby(assets).bfill().fillna(0).to_numpy()
        prices[rows] *= np.exp(FACTOR_POWERS[squash(table.names[j])] * factor)
        table.note("adjusted-prices", "info", f"adjusted the prices by {table.names[j]}")
    own = np.where(follows, np.diff(logs, prepend=np.nan), np.nan)
    lenient = replace(table, small_numbers=True)
    for j in [] if factors else others:
        with collecting(quiet=True):  # stray text matters only in a column that is read
            name, given = table.names[j], lenient.numbers(j)[rows]
        if field_of(name) is None and is_adjusted(positive_logs(given), logs):
            table.note("adjusted-prices", "info", f"took {name!r} for the adjusted price")
            return table.numbers(j)
        if field_of(name) != Field.VOLUME and (splits := _splits(own, given)).any():
            lines = some(table.lines[rows[splits != 0]])
            table.note(
                "adjusted-prices", "info", f"took out the splits that {name!r} shows (row {lines})"
            )
            prices[rows] *= np.exp(pd.Series(splits).groupby(assets).cumsum().to_numpy())
            break
    return prices


def _splits(own: Floats, given: Floats) -> Floats:
    """Return what `given` adds to the prices' `own` log returns where it shows a split, else 0."""
    if (given < 0).mean() > 0.1:
        for theirs in (positive_logs(1 + given), positive_logs(1 + given / 100)):
            if in_step(theirs, own):
                gap = theirs - own
                return np.where((np.abs(gap) > 0.04) & (np.abs(theirs) < np.abs(own)), gap, 0)
        return np.zeros_like(own)
    # A value that splits leave alone, a running factor, or the ratio on the day of a split.
    # Other numbers could pass for these, so nearly all their steps must undo a jump in price.
    ratios = positive_logs(given)
    steps = np.diff(ratios, prepend=np.nan)
    for gap in map(np.nan_to_num, (steps - own, steps, -steps, ratios, -ratios)):
        large = (np.abs(gap) > 0.15) & np.isfinite(own)
        splits = large & (3 * np.abs(own + gap) < np.abs(own))
        if splits.sum() > 0.8 * large.sum() and in_step(own + gap, own):
            return np.where(splits, gap, 0)
    return np.zeros_like(own)
