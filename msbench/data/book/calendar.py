"""Which prices are only padding, and which dates are a book's trading days.

Everything is read from the rows on which each asset moves. Without `hindsight`, row t depends on
rows up to t only.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Indices, Integers, Mask
from msbench._numerics.screen import STALE_RUN, rows_still, stale_rows
from msbench.data.frequency import YEAR, day_numbers, frequency_of, latest_steps, longest_step, rank

# An asset's days off are the weekdays on which none of this many recent moves fell. A power of two.
_MEMORY = 32
_MONDAY_TO_FRIDAY = 0b0011111  # a set of weekdays, with Monday as the lowest bit
# An asset is slow when three steps running between its moves each take this many rows or more.
_SLOW_ROWS = 3
# Funds often publish a price months late, so a slow asset keeps its vote for this many steps.
_LATE_STEPS = 4
# Over a year of dates, which show each asset's frequency, its days off and its holidays.
KEPT_DATES = 400
# Weekends take up to two days of a holiday, so next year's may close two more trading days.
_MOVING_HOLIDAY = 2


class TradingCalendar(NamedTuple):
    """How assets trade, in arrays of dates by assets."""

    live: Mask  # listed, and not silent for longer than a holiday
    slow: Mask  # priced less often than the rows come, as a weekly fund in a daily book
    weekender: Mask  # a daily asset with two days off a week, so not a coin
    resting: Mask  # today is one of its days off
    extra: Mask  # it moves on what has been a day off
    carried: Mask  # the price has stood still for too long to be a quote
    vote: Integers  # the `rank` of its frequency, or -1 if it has no say in the book's

    @classmethod
    def of(cls, values: Floats, dates: pd.DatetimeIndex, hindsight: bool) -> Self:
        """Read log returns."""
        days, weekdays = day_numbers(dates), (1 << dates.day_of_week.to_numpy()).astype(np.uint8)
        arrays = np.zeros((len(cls._fields), *values.T.shape), np.int8)
        first_alike: dict[bytes, int] = {}  # Assets that move on the same rows share the work.
        for asset, returns in enumerate(np.ascontiguousarray(values.T)):
            moves, still = np.abs(returns) > 0, returns == 0
            repeats = _repeats(returns[moves])
            alike = first_alike.setdefault(np.concatenate([moves, still, repeats]).tobytes(), asset)
            if alike < asset:
                arrays[:, asset] = arrays[:, alike]
            else:
                arrays[:, asset] = _asset_calendar(moves, still, repeats, days, weekdays, hindsight)
        schedule = cls._make([*arrays[:-1].view(bool).mT, arrays[-1].T])
        # A day off on which most assets move is a special session, so the others are open too.
        schedule.resting[schedule.extra.sum(axis=1) > schedule.resting.sum(axis=1)] = False
        return schedule


def _asset_calendar(
    moved: Mask, still: Mask, repeats: Mask, days: Floats, weekdays: Integers, hindsight: bool
) -> TradingCalendar:
    """Return one asset's arrays, from the rows on which it `moved` or stood `still`."""
    moves = np.flatnonzero(moved)
    if not len(moves):
        # With hindsight, a price that never moves is cash. Without, it may be padding before a
        # listing.
        never = np.zeros_like(moved)
        return TradingCalendar._make([*[never] * 5, never if hindsight else still, never - 1])
    so_far = moved.cumsum()
    latest = np.maximum(so_far - 1, 0)
    # Each row is judged by the moves up to it. With hindsight, the first rows use the first
    # `_MEMORY` moves instead, since they have too few of their own.
    judged = np.maximum(latest, min(_MEMORY, len(moves) - 1)) if hindsight else latest
    step = latest_steps(days[moves])[judged]
    slow = _thrice(np.diff(moves, prepend=moves[0]) >= _SLOW_ROWS)[judged]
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
    carried = still & (carried | slow) & ~steady
    vote = np.where(live | slow & (silence <= _LATE_STEPS * step), own_rank, -1)
    return TradingCalendar(live, slow, weekender, resting, extra, carried, vote)


def _repeats(moves: Floats) -> Mask:
    """Mark each move that equals the two before it."""
    same = np.append([False, False], moves[1:] == moves[:-1])
    return same[1:] & same[:-1]


def _thrice(holds: Mask) -> Mask:
    """Mark where something holds for the third time running."""
    padded = np.append([False, False], holds)
    return padded[2:] & padded[1:-1] & padded[:-2]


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

    Slow assets have no vote. Nor have coins beside assets with a weekend, since a coin never closes
    and so cannot show a holiday.
    """
    brisk = schedule.live & ~schedule.slow
    closing = brisk & schedule.weekender
    voters = np.where(closing.any(axis=1, keepdims=True), closing, brisk)
    quorum = 2 * (voters & ~np.isnan(values)).sum(axis=1) >= voters.sum(axis=1)
    trading = quorum & ~days_off(schedule)
    trading &= ~stale_rows(np.where(voters, values, np.nan), hindsight=False)
    # With no voter, some price must move: the zeros of cash do not make a trading day.
    return np.where(voters.any(axis=1), trading, (np.abs(values) > 0).any(axis=1))


def slow_pace(
    schedule: TradingCalendar, voters: Mask, asked: int | None, hindsight: bool
) -> Integers:
    """Return the `rank` of the frequency that slow assets set on each date, or 0 if none do.

    That is the median voter's, or the slower of two middle ones, unless so many rows a year are
    `asked` for. With `hindsight`, the frequency of most dates holds throughout.
    """
    if asked:
        wanted = rank(YEAR / asked)
        return wanted * ((schedule.vote == wanted) & (voters | schedule.slow)).any(axis=1)
    pace, rows = np.zeros(len(schedule.vote), int), schedule.slow.any(axis=1)
    votes = np.where(voters, schedule.vote[rows], -1)
    median = np.sort(votes)[np.arange(len(votes)), -(((votes >= 0).sum(axis=1) + 1) // 2)]
    pace[rows] = median * (schedule.slow[rows] & (votes == median[:, None]) & (votes > 0)).any(
        axis=1
    )
    return np.full_like(pace, np.bincount(pace).argmax()) if hindsight else pace


def slow_days(
    values: Floats,
    schedule: TradingCalendar,
    voters: Mask,
    pace: Integers,
    dates: pd.DatetimeIndex | None,
) -> Mask:
    """Mark the dates by which most assets of this `pace` have a new price; they need not share one.

    Given the `dates`, which is hindsight, ends of weeks or months count while no such asset trades.
    """
    setters = (voters | schedule.slow) & schedule.live & (schedule.vote == pace[:, None])
    kept, fresh = np.zeros(len(values), bool), np.zeros(values.shape[1], bool)
    for row in np.flatnonzero(paced := setters.any(axis=1) & (pace > 0)):
        fresh |= np.abs(values[row]) > 0
        kept[row] = 2 * (fresh & setters[row]).sum() > setters[row].sum()
        fresh &= ~kept[row]
    if dates is not None:
        periods = dates.to_period(frequency_of(dates[kept]).period)
        kept[:-1] |= ~paced[:-1] & (periods[1:] != periods[:-1])
    return kept


def lateness(
    priced: Mask, schedule: TradingCalendar, trading: Mask, slow: bool
) -> tuple[Mask, bool]:
    """Mark the assets whose price is overdue, and tell if holidays explain any last closed dates.

    An asset may be absent about as long as it has been before. If the last date is a `trading` one,
    only such dates are a precedent. In a `slow` book, each asset has its whole step to be priced.
    """
    live = schedule.live[-KEPT_DATES:]
    priced, trading = priced[-KEPT_DATES:], trading[-KEPT_DATES:]
    absent = live & ~priced & ~schedule.resting[-KEPT_DATES:]
    waits = rows_still(priced, absent & (trading | ~trading[-1])[:, None])
    longest = (waits[:-1] * priced[1:]).max(axis=0, initial=0)
    allowed = np.where(longest, longest + _MOVING_HOLIDAY, 0)
    # A slow asset that misses one of the calendar's dates is late all the same.
    patient = slow & ~(trading[-1] & (schedule.vote[-1] > 0))
    late = ~live[-1] | (waits[-1] > allowed) & ~patient
    waiting = (waits[-1] > 0) & live[trading][-1:].any(axis=0)
    return late, bool(2 * late[waiting].sum() < max(waiting.sum(), 1))


def compounded(values: Floats, rows: Indices) -> Floats:
    """Return for each of `rows` the sum of the log returns since the one before; NaN if none."""
    if rows[-1] + 1 == len(rows):
        return values[: len(rows)]
    starts, values = np.append(0, rows[:-1] + 1), values[: rows[-1] + 1]
    known = np.logical_or.reduceat(~np.isnan(values), starts)
    return np.where(known, np.add.reduceat(np.nan_to_num(values), starts), np.nan)
