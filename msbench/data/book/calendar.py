"""Which prices are only padding, and which dates are a book's trading days.

Everything is read from the rows on which each asset moves. Without `hindsight`, row t depends on
rows up to t only.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Indices, Integers, Mask
from msbench._numerics.screen import STALE_RUN, rows_still, stale_rows
from msbench.data.frequency import longest_step

# An asset's days off are the weekdays on which none of this many recent moves fell. A power of two.
_MEMORY = 32
_MONDAY_TO_FRIDAY = 0b0011111  # a set of weekdays, with Monday as the lowest bit
# An asset is slow when three steps running between its moves each take this many rows or more.
_SLOW_ROWS = 3


class TradingCalendar(NamedTuple):
    """How assets trade, as masks of dates by assets."""

    live: Mask  # listed, and not silent for longer than a holiday
    slow: Mask  # priced less often than the rows come, as a weekly fund in a daily book
    weekender: Mask  # a daily asset with two days off a week, so not a coin
    resting: Mask  # today is one of its days off
    extra: Mask  # it moves on what has been a day off
    carried: Mask  # the price has stood still for too long to be a quote

    @classmethod
    def of(
        cls, values: Floats, dates: pd.DatetimeIndex, hindsight: bool, earlier: pd.DataFrame | None
    ) -> Self:
        """Read log returns. Any `earlier` ones only show how the assets traded before them."""
        n_rows = len(values)
        if earlier is not None:
            dates, values = earlier.index.append(dates), np.vstack([earlier, values])
        days = dates.to_numpy("datetime64[D]").astype(np.int64)
        weekdays = (1 << dates.day_of_week.to_numpy()).astype(np.uint8)
        masks = np.zeros((len(cls._fields), *values.T.shape), bool)
        first_alike: dict[bytes, int] = {}  # Assets that move on the same rows share the work.
        for asset, returns in enumerate(np.ascontiguousarray(values.T)):
            moves, still = np.abs(returns) > 0, returns == 0
            repeats = _repeats(returns[moves])
            alike = first_alike.setdefault(np.concatenate([moves, still, repeats]).tobytes(), asset)
            if alike < asset:
                masks[:, asset] = masks[:, alike]
            else:
                masks[:, asset] = _asset_calendar(moves, still, repeats, days, weekdays, hindsight)
        schedule = cls(*masks.transpose(0, 2, 1)[:, len(values) - n_rows :])
        # A day off on which most assets move is a special session, so the others are open too.
        schedule.resting[schedule.extra.sum(axis=1) > schedule.resting.sum(axis=1)] = False
        return schedule


def _asset_calendar(
    moved: Mask, still: Mask, repeats: Mask, days: Integers, weekdays: Integers, hindsight: bool
) -> TradingCalendar:
    """Return one asset's masks, from the rows on which it `moved` or stood `still`."""
    moves = np.flatnonzero(moved)
    if not len(moves):
        # With hindsight, a price that never moves is cash. Without, it may be padding before a
        # listing.
        never = np.zeros_like(moved)
        return TradingCalendar(never, never, never, never, never, never if hindsight else still)
    so_far = moved.cumsum()
    latest = np.maximum(so_far - 1, 0)
    # Each row is judged by the moves up to it. With hindsight, the first rows use the first
    # `_MEMORY` moves instead, since they have too few of their own.
    judged = np.maximum(latest, min(_MEMORY, len(moves) - 1)) if hindsight else latest
    step = _usual_step(days[moves])[judged]
    slow = _usual_step(moves)[judged] >= _SLOW_ROWS

    patience = longest_step(step)
    live = (so_far > 0) & (days - days[moves][latest] <= patience)
    if hindsight:
        following = np.append(days[moves], np.inf)[so_far - moved]
        live &= slow | (following - days <= patience)

    # A delisted asset keeps its days off. Otherwise a book of stocks and coins would gain
    # weekends when its last stock ends.
    daily = (step < 5) & ~slow & (live | (judged >= _MEMORY) | hindsight)
    weeks = _trading_weekdays(weekdays[moves])
    week = weeks[judged]
    extra = daily & moved & (judged > _MEMORY // 2) & (weeks[judged - 1] & weekdays == 0)
    resting = daily & ~moved & (week & weekdays == 0)
    weekender = daily & (np.bitwise_count(week) <= 5)
    if hindsight and len(moves) < 7:  # too few to have met a weekend
        weekender &= live

    # Equal moves day after day mark a rate of interest, whose zeros are real returns.
    steady = repeats[latest] & (so_far > 0)
    idle = still & ~resting & ~steady
    if hindsight:
        carried = np.bincount(so_far, idle)[so_far] >= STALE_RUN
        live |= idle & ~carried
    else:
        carried = (so_far == 0) | (rows_still(moved, idle) >= STALE_RUN)
    return TradingCalendar(
        live, slow, weekender, resting, extra, still & (carried | slow) & ~steady
    )


def _repeats(moves: Floats) -> Mask:
    """Mark each move that equals the two before it."""
    same = np.append([False, False], moves[1:] == moves[:-1])
    return same[1:] & same[:-1]


def _usual_step(positions: Integers) -> Integers:
    """Return the least of the three steps up to each position, and 1 until there are three."""
    steps = np.append([1, 1, 1], np.diff(positions))
    return np.minimum(np.minimum(steps[2:], steps[1:-1]), steps[:-2])


def _trading_weekdays(weekdays: Integers) -> Integers:
    """Return the weekdays of the last moves up to each, as bits; at first, Monday to Friday too.

    After the first moves, a Saturday or Sunday must occur twice to count, since a single one is a
    special session. Each pass of the loop doubles the window, up to `_MEMORY`.
    """
    once, twice = weekdays.copy(), np.zeros_like(weekdays)
    once[0] |= _MONDAY_TO_FRIDAY
    for reach in 2 ** np.arange(int(np.log2(_MEMORY))):
        twice[reach:] |= twice[:-reach] | once[reach:] & once[:-reach]
        once[reach:] |= once[:-reach].copy()
    once[_MEMORY // 2 :] &= _MONDAY_TO_FRIDAY
    return once | twice


def days_off(schedule: TradingCalendar) -> Mask:
    """Mark the weekend: the dates on which at least half of the assets that have one rest."""
    resting = (schedule.resting & schedule.weekender).sum(axis=1)
    return (resting > 0) & (2 * resting >= schedule.weekender.sum(axis=1))


def trading_days(values: Floats, schedule: TradingCalendar) -> Mask:
    """Mark the dates on which half of the voting assets have a price. Padding is NaN in `values`.

    The slow assets vote if they are half of the book. Otherwise those with a weekend do, since a
    coin never closes and so cannot show a holiday.
    """
    known = ~np.isnan(values)
    slow, brisk = schedule.live & schedule.slow, schedule.live & ~schedule.slow
    closing = brisk & schedule.weekender
    voters = np.where(closing.any(axis=1, keepdims=True), closing, brisk)
    quorum = 2 * (voters & known).sum(axis=1) >= voters.sum(axis=1)
    trading = quorum & ~days_off(schedule)
    trading &= ~stale_rows(np.where(voters, values, np.nan), hindsight=False)
    # With no voter, some price must move: the zeros of cash do not make a trading day.
    trading &= voters.any(axis=1) | (np.abs(values) > 0).any(axis=1)

    # Slow assets need not share a date, so a row is kept when most have a price since the last.
    slow_rows = np.flatnonzero(slow.any(axis=1) & (slow.sum(axis=1) >= brisk.sum(axis=1)))
    fresh = np.zeros(values.shape[1], bool)
    for row in slow_rows:
        fresh |= known[row]
        trading[row] = 2 * (fresh & slow[row]).sum() > slow[row].sum()
        fresh &= ~trading[row]
    return trading


def compounded(values: Floats, rows: Indices) -> Floats:
    """Return for each of `rows` the sum of the log returns since the one before; NaN if none."""
    if rows[-1] + 1 == len(rows):
        return values[: len(rows)]
    starts, values = np.append(0, rows[:-1] + 1), values[: rows[-1] + 1]
    known = np.logical_or.reduceat(~np.isnan(values), starts)
    return np.where(known, np.add.reduceat(np.nan_to_num(values), starts), np.nan)


def rows_since(known: Mask) -> Integers:
    """Return how many rows back the previous known value is: 1 for the first, 0 where unknown.

    >>> rows_since(np.array([[False], [True], [False], [True]])).ravel().tolist()
    [0, 1, 0, 2]
    """
    rows = np.arange(1, len(known) + 1, dtype=np.int32)[:, None]
    previous = np.zeros(known.shape, np.int32)
    previous[1:] = np.maximum.accumulate(known * rows)[:-1]
    return np.where(previous > 0, rows - previous, 1) * known
