"""Which prices are only padding, and which dates are a book's trading days.

Everything is read from the rows on which each asset moves. Without `hindsight`, row t depends on
rows up to t only.
"""

from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Indices, Integers, Mask
from msbench._numerics.screen import STALE_RUN, rows_still, stale_rows
from msbench.data.frequency import (
    WEEK,
    YEAR,
    day_numbers,
    frequency_of,
    latest_steps,
    longest_step,
    rank,
)

# An asset's days off are the weekdays on which none of this many recent moves fell. A power of two.
_MEMORY = 32
_MONDAY_TO_FRIDAY = 0b0011111  # a set of weekdays, with Monday as the lowest bit
# An asset is slow when three steps running between its moves each take this many rows or more.
_SLOW_ROWS, _SLOW_STEPS = 3, 3
# So many equal moves running mark a rate of interest, whose zeros are real returns.
_EQUAL_MOVES = 3
# Funds often publish a price months late, so a slow asset keeps its vote for this many steps.
_LATE_STEPS = 4
# Over a year of dates, which show each asset's frequency, its days off and its holidays.
KEPT_DATES = 400
# Weekends take up to two days of a holiday, so next year's may close two more trading days.
_MOVING_HOLIDAY = 2


class TradingCalendar:
    """How assets trade, as read from their log returns, in arrays of dates by assets.

    Attributes
    ----------
    live : listed, and not silent for longer than a holiday.
    slow : priced less often than the rows come, as a weekly fund in a daily book.
    weekender : a daily asset with two days off a week, so not a coin.
    resting : today is one of its days off.
    carried : the price has stood still for too long to be a quote.
    vote : the `rank` of its frequency, or -1 if it has no say in the book's.
    weekend : by date, whether at least half of the assets that have a weekend rest.
    """

    def __init__(self, values: Floats, dates: pd.DatetimeIndex, hindsight: bool) -> None:
        self.dates, self.hindsight = dates, hindsight
        days, weekdays = day_numbers(dates), (1 << dates.day_of_week.to_numpy()).astype(np.uint8)
        keys, found = [], {}  # Assets that move on the same rows share the work.
        for returns in np.ascontiguousarray(values.T):
            moved, still = np.abs(returns) > 0, returns == 0
            repeats = _running(np.diff(returns[moved], prepend=np.nan) == 0, _EQUAL_MOVES - 1)
            keys.append(key := np.concatenate([moved, still, repeats]).tobytes())
            if key not in found:
                found[key] = _asset_calendar(moved, still, repeats, days, weekdays, hindsight)
        arrays = (np.array(each).T for each in zip(*map(found.get, keys), strict=True))
        self.live, self.slow, self.weekender, self.resting, extra, self.carried, self.vote = arrays
        # A day off on which most assets move is a special session, so the others are open too.
        self.resting[extra.sum(axis=1) > self.resting.sum(axis=1)] = False
        resting = (self.resting & self.weekender).sum(axis=1)
        self.weekend = (resting > 0) & (2 * resting >= self.weekender.sum(axis=1))

    def slow_pace(self, voters: Mask, asked: int | None) -> Integers:
        """Return the `rank` of the frequency that slow assets set on each date, or 0 if none do.

        That is the median voter's, or the slower of two middle ones, unless so many rows a year are
        `asked` for. With hindsight, the frequency of most dates holds throughout.
        """
        if asked:
            wanted = rank(YEAR / asked)
            return wanted * ((self.vote == wanted) & (voters | self.slow)).any(axis=1)
        votes = np.where(voters, self.vote, -1)
        slower_half = ((votes >= 0).sum(axis=1) + 1) // 2
        pace = np.sort(votes, kind="stable")[np.arange(len(votes)), -slower_half].clip(0)
        pace *= (self.slow & (votes == pace[:, None])).any(axis=1)
        return np.full_like(pace, np.bincount(pace).argmax()) if self.hindsight else pace

    def trading_days(self, values: Floats, voters: Mask, pace: Integers) -> Mask:
        """Mark the dates of the book's calendar. Padding is NaN in `values`.

        On a daily one, half of the assets that have a weekend must have a price. Coins count only
        when they are alone, since they never close and so cannot show a holiday.
        """
        brisk, moved = self.live & ~self.slow, np.abs(values) > 0
        closing = brisk & self.weekender
        counted = np.where(closing.any(axis=1, keepdims=True), closing, brisk)
        quorum = 2 * (counted & ~np.isnan(values)).sum(axis=1) >= counted.sum(axis=1)
        quorum &= ~self.weekend & ~stale_rows(np.where(counted, values, np.nan), hindsight=False)
        # If no asset counts, some price must move: the zeros of cash do not make a trading day.
        kept = np.where(counted.any(axis=1), quorum, moved.any(axis=1)) & (pace == 0)

        # Slow assets need not share a date, so a row is kept when most have moved since the last.
        setters = (voters | self.slow) & self.live & (self.vote == pace[:, None])
        fresh = np.zeros(len(voters), bool)
        for row in np.flatnonzero(paced := setters.any(axis=1) & (pace > 0)):
            fresh |= moved[row]
            kept[row] = 2 * (fresh & setters[row]).sum() > setters[row].sum()
            fresh &= ~kept[row]
        if self.hindsight and pace.any():
            # Before they list and after they end, the ends of weeks or months keep up their pace.
            periods = self.dates.to_period(frequency_of(self.dates[kept]).period)
            kept[:-1] |= ~paced[:-1] & (periods[1:] != periods[:-1])
        return kept

    def lateness(self, priced: Mask, trading: Mask, slow: bool) -> tuple[Mask, bool]:
        """Mark the assets whose price is overdue, and tell if a holiday explains any closed end.

        An asset may be absent about as long as it has been before. If the last date is a `trading`
        one, only such dates are a precedent. In a `slow` book, each asset has a whole step.
        """
        absent = self.live & ~priced & ~self.resting & (trading | ~trading[-1])[:, None]
        waits = rows_still(priced := priced[-KEPT_DATES:], absent[-KEPT_DATES:])
        longest = (waits[:-1] * priced[1:]).max(axis=0, initial=0)
        allowed = np.where(longest, longest + _MOVING_HOLIDAY, 0)
        # A slow asset that misses one of the calendar's dates is late all the same.
        patient = slow & ~(trading[-1] & (self.vote[-1] > 0))
        late = ~self.live[-1] | (waits[-1] > allowed) & ~patient
        waiting = (waits[-1] > 0) & self.live[trading][-1:].any(axis=0)
        return late, bool(2 * late[waiting].sum() < max(waiting.sum(), 1))


def _asset_calendar(
    moved: Mask, still: Mask, repeats: Mask, days: Floats, weekdays: Integers, hindsight: bool
) -> tuple[Any, ...]:
    """Return one asset's part of each array, from the rows on which it `moved` or stood `still`."""
    moves = np.flatnonzero(moved)
    if not len(moves):
        # With hindsight, a price that never moves is cash. Without, it may be padding before a
        # listing.
        never = np.zeros_like(moved)
        return never, never, never, never, never, never if hindsight else still, never - np.int8(1)
    so_far = moved.cumsum()
    latest = np.maximum(so_far - 1, 0)
    # Each row is judged by the moves up to it. With hindsight, the first rows use the first
    # `_MEMORY` moves instead, since they have too few of their own.
    judged = np.maximum(latest, min(_MEMORY, len(moves) - 1)) if hindsight else latest
    step = latest_steps(days[moves])[judged]
    slow = _running(np.diff(moves, prepend=moves[0]) >= _SLOW_ROWS, _SLOW_STEPS)[judged]
    own_rank = np.maximum(rank(step), slow)

    silence = np.where(so_far > 0, days - days[moves][latest], np.inf)
    live = silence <= longest_step(step)
    if hindsight:
        following = np.append(days[moves], days[-1])[so_far - moved]
        live &= slow | (following - days <= longest_step(step))

    # A delisted asset keeps its days off. Otherwise a book of stocks and coins would gain
    # weekends when its last stock ends.
    daily = (own_rank == 0) & (live | (judged >= _MEMORY) | hindsight)
    weeks = _trading_weekdays(weekdays[moves])
    week = weeks[judged]
    extra = daily & moved & (judged > _MEMORY // 2) & (weeks[judged - 1] & weekdays == 0)
    resting = daily & ~moved & (week & weekdays == 0)
    weekender = daily & (np.bitwise_count(week) <= _MONDAY_TO_FRIDAY.bit_count())
    if hindsight and len(moves) < WEEK:  # too few to have met a weekend
        weekender &= live

    steady = repeats[latest] & (so_far > 0)
    idle = still & ~resting & ~steady
    if hindsight:
        carried = np.bincount(so_far, idle)[so_far] >= STALE_RUN
        live |= idle & ~carried
    else:
        carried = (so_far == 0) | (rows_still(moved, idle) >= STALE_RUN)
    vote = np.where(live | slow & (silence <= _LATE_STEPS * step), own_rank, -1).astype(np.int8)
    return live, slow, weekender, resting, extra, still & (carried | slow) & ~steady, vote


def _running(holds: Mask, times: int) -> Mask:
    """Mark where something has held so many times running."""
    return rows_still(~holds, holds) >= times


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


def compounded(values: Floats, rows: Indices) -> Floats:
    """Return for each of `rows` the sum of the log returns since the one before; NaN if none."""
    if rows[-1] + 1 == len(rows):
        return values[: len(rows)]
    starts, values = np.append(0, rows[:-1] + 1), values[: rows[-1] + 1]
    known = np.logical_or.reduceat(~np.isnan(values), starts)
    return np.where(known, np.add.reduceat(np.nan_to_num(values), starts), np.nan)
