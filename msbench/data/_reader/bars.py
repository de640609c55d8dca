"""Knows open, high, low and close by their numbers, whatever they are called."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats

_FEWEST_ROWS = 20
# Below this, one column's value is clearly known before the other's; see `_lead`.
_CLEAR_LEAD = 0.8


class Bars(NamedTuple):
    """One asset's columns. `close` is the adjusted close if there is one, and None if in doubt."""

    close: int | None
    columns: list[int]


def find_bars(numbers: dict[int, Floats], no_close: Collection[int], one_asset: bool) -> list[Bars]:
    """Return the sets of bars among the columns of `numbers`, whose rows are oldest first.

    The names rule out the columns in `no_close`. Where all columns are known to describe
    `one_asset`, no high and low are needed to show it.
    """
    logs = {j: positive_logs(values) for j, values in numbers.items() if not (values < 0).any()}
    logs = {j: values for j, values in logs.items() if np.isfinite(values).sum() > 1}
    if len(logs) < 2:
        return []
    quotes = list(logs) if one_asset else _beside_a_volume(logs)
    logs = {j: values for j, values in logs.items() if np.isfinite(values).sum() >= _FEWEST_ROWS}
    if len(logs) < 2:
        return [] if one_asset or not quotes else [Bars(None, quotes)]
    quotes = [j for j in quotes if j in logs]
    groups = _between_high_and_low(logs) or [(quotes, quotes)]
    found = []
    for inner, columns in groups:
        leads = [(_lead(logs[a], logs[b]), a) for a in {*inner} - {*no_close} for b in columns]
        lead, close = min(leads, default=(1.0, -1))
        if lead < _CLEAR_LEAD or (len(inner) > 1 and len({a for _, a in leads}) == 1):
            adjusted = [j for j in logs if is_adjusted(logs[j], logs[close])]
            found.append(Bars((adjusted or [close])[0], columns + adjusted))
        elif len(inner) > 1:
            found.append(Bars(None, columns))
    return found


def _beside_a_volume(logs: dict[int, Floats]) -> list[int]:
    """Return the prices, if they never part by more than a few days' move and have a volume."""
    prices = [j for j in logs if _size(np.diff(logs[j])) < 0.15]
    if not 1 < len(prices) < len(logs):
        return []
    quotes = np.array([logs[j] for j in prices])
    has_volume = any(np.nanmean(x) > np.nanmax(quotes) + 3 and _jumps(x) for x in logs.values())
    return prices if has_volume and _size(np.ptp(quotes, 0)) < 4 * _size(np.diff(quotes)) else []


def _between_high_and_low(logs: dict[int, Floats]) -> list[tuple[list[int], list[int]]]:
    """Return the columns that jump about between two others, without and with those two.

    Assets at similar prices also stay in order for a while, but keep their place from day to day.
    """
    columns, values = np.array(list(logs)), np.array(list(logs.values()))
    crossings = np.array([(row < values).sum(axis=1) for row in values])
    above = (crossings <= 0.01 * values.shape[1]) & (0.3 * values.shape[1] < crossings.T)
    steps = np.array([_size(np.diff(row)) for row in values])
    gaps = np.abs(np.subtract.outer(*[np.nanmean(values, axis=1)] * 2))
    near = gaps < 5 * np.minimum.outer(steps, steps)
    # Among many assets at like prices, and few rows, some would pass for bars by chance.
    near[4 * near.sum(axis=1) > values.shape[1]] = False
    groups: list[tuple[list[int], list[int]]] = []
    for high, low in np.argwhere(above & near):
        width = np.where(values[high] > values[low], values[high] - values[low], np.nan)
        between = np.flatnonzero(above[high] & above[:, low])
        inner = [int(columns[j]) for j in between if _jumps((values[j] - values[low]) / width)]
        if inner and not any({*inner} & {*taken} for _, taken in groups):
            groups.append((inner, [*inner, int(columns[high]), int(columns[low])]))
    return groups


def _jumps(place: Floats) -> bool:
    """Tell whether a series has no persistence: its steps are as large as its spread."""
    known = place[np.isfinite(place)]
    return len(known) > 1 and _size(np.diff(known)) >= _size(known - known.mean()) - 1e-9


def _lead(first: Floats, second: Floats) -> float:
    """Return how far `first` is from the next row's `second`, over the reverse.

    A close is near the next open, while an open is two days from the next close. For series of
    the same moment this is 1.
    """
    ahead, behind = _size(second[1:] - first[:-1]), _size(first[1:] - second[:-1])
    return ahead / behind if behind > 0 else 1.0


def is_adjusted(other: Floats, close: Floats) -> bool:
    """Tell whether the log prices `other` are an adjusted `close`.

    That has the same returns on most rows, starts below the close, and meets it at the end.
    """
    gap, theirs, own = (other - close)[np.isfinite(other - close)], np.diff(other), np.diff(close)
    if len(gap) < _FEWEST_ROWS or not in_step(theirs, own):
        return False
    rises = -0.05 < gap[-1] <= 0 and gap.mean() < gap[-1] - 0.05 * _size(own)
    return bool(rises and not (np.abs(theirs) > np.abs(own) + 0.15).any())


def in_step(first: Floats, second: Floats) -> bool:
    """Tell whether two series of returns are the same on most rows, but for rounding."""
    gaps = np.abs(first - second)[np.isfinite(first - second)]
    return len(gaps) > 0 and bool(np.median(gaps) < 0.03 * _size(second))


def positive_logs(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))


def _size(values: Floats) -> float:
    known = np.abs(values[np.isfinite(values)])
    return float(known.mean()) if len(known) else np.nan
