"""How often the rows of a dated table come, how long each lasts, and where some are missing."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from msbench._arrays import Floats, Integers, Mask
from msbench._text import count, day
from msbench.errors import argument
from msbench.notes import inform

DAILY = 252  # trading days in a year
WEEK, YEAR = 7, 365.25  # days
# The most days that a holiday puts between two trading dates. The Lunar New Year puts eleven.
LONGEST_HOLIDAY = 14
# A step of one and a half usual ones is nearer to two of them than to one.
_SKIPPED = 1.5
# A table's frequency is that of its median step among this many. A new frequency thus takes over
# after 43 rows, which are enough to start a forecast of risk on.
_RECENT = 85
# The median of this many steps follows a new frequency from its third row, and no holiday moves it.
_LATEST = 5
# Holidays take up to 6% of a year's rows, and the weekday of the first shifts the count by three.
_HOLIDAY_SHARE, _WEEKDAY_SHIFT = 0.06, 3
# Two rows in seven fall on weekends if a market never closes, and one if it opens on Saturdays.
_WEEKEND_SHARE = 0.25
# Another frequency has steps of twice or half the length, on ten of twelve rows running. Steps
# count as a weekend's three days at least, so that all daily ones are alike.
_OTHER_RATIO, _OTHER_ROWS, _OF_ROWS, _WEEKEND = 2, 10, 12, 3
# A new frequency has taken over once it has this many rows, or has lasted longer than the old.
_FEWEST_LEFT = 30


class Frequency(NamedTuple):
    name: str
    periods_per_year: int
    period: str
    row: str


_FREQUENCIES = (
    Frequency("daily", DAILY, "D", "day"),
    Frequency("weekly", 52, "W", "week"),
    Frequency("fortnightly", 26, "W", "fortnight"),
    Frequency("monthly", 12, "M", "month"),
    Frequency("quarterly", 4, "Q", "quarter"),
    Frequency("yearly", 1, "Y", "year"),
)
# The step in days from which each frequency gives way to the next: about midway between the two.
_BOUNDS = (5, 11, 20, 50, 200)
_ROW_NAMES = {365: "day"} | {each.periods_per_year: each.row for each in _FREQUENCIES}


def rank(days: ArrayLike) -> Integers:
    """Return the frequency of steps of these lengths: 0 for daily, 1 for weekly, and so on."""
    return np.searchsorted(_BOUNDS, np.asarray(days), "right")


def latest_steps(days: Floats) -> Floats:
    """Return the median of the last few steps up to each of these day numbers, at first one day.

    >>> latest_steps(np.array([0, 7, 14, 21, 35, 42])).tolist()
    [1.0, 1.0, 1.0, 7.0, 7.0, 7.0]
    """
    steps = np.append(np.ones(_LATEST), np.diff(days))
    return np.sort(np.lib.stride_tricks.sliding_window_view(steps, _LATEST))[:, _LATEST // 2]


def usual_step(dates: pd.DatetimeIndex) -> float:
    """Return the days from one row to the next, judging by the latest."""
    return float(np.median(_steps(dates[-_RECENT - 1 :]))) if len(dates) > 1 else 1.0


def usual_steps(dates: pd.DatetimeIndex) -> Floats:
    """Return `usual_step` as known on each date."""
    return np.append(1, pd.Series(_steps(dates)).rolling(_RECENT, min_periods=1).median())


def frequency_of(dates: pd.DatetimeIndex) -> Frequency:
    """Return how often the dates come, judging by the latest."""
    found, weekend = _FREQUENCIES[rank(usual_step(dates))], dates[-_RECENT:].day_of_week >= 5
    every_day = found.period == "D" and len(dates) >= WEEK and weekend.mean() > _WEEKEND_SHARE
    return found._replace(periods_per_year=365) if every_day else found


def row_lengths(dates: pd.DatetimeIndex, usual: Floats | float) -> Floats:
    """Return how many rows of the `usual` days each row stands for, judging by those up to it.

    That is exactly 1, unless rows are missing before it, or it is among rows of another frequency.

    >>> dates = pd.date_range("2020-01", periods=6, freq="ME").delete(3)
    >>> row_lengths(dates, usual=30).round().tolist()
    [1.0, 1.0, 1.0, 2.0, 1.0]
    """
    steps, latest = np.append(0, _steps(dates)), latest_steps(day_numbers(dates))
    other = (rank(latest) != rank(usual)) & (rank(steps) != rank(usual))
    other[:_LATEST] = False  # too few steps to tell
    return np.where(other | (steps > longest_step(usual)), steps / _row_days(usual), 1.0)


def periods_per_year(dates: pd.DatetimeIndex) -> int:
    """Return how many rows make a year, not counting holes or rows of an earlier frequency.

    >>> every_day = pd.date_range("2000", "2024")
    >>> [periods_per_year(every_day[every_day.day_of_week < days]) for days in (4, 5, 6, 7)]
    [209, 252, 313, 365]
    """
    steps = _steps(dates)[row_lengths(dates, usual := usual_step(dates))[1:] == 1]
    return int(_customary(len(steps), steps.sum(), usual))


def pace(dates: pd.DatetimeIndex) -> pd.Series:
    """Return how many rows make a year on each date, judging by the year up to it."""
    usual = usual_steps(dates)
    steps = pd.Series(np.append(np.nan, _steps(dates)), dates).where(row_lengths(dates, usual) == 1)
    year = steps.groupby(rank(usual)).rolling("366D").agg(["count", "sum"]).droplevel(0).loc[dates]
    return pd.Series(_customary(year["count"], year["sum"], usual), dates)


def _row_days(usual: Floats | float) -> Floats:
    """Return the days that a row lasts on average. A daily one has its share of the weekends."""
    return np.where(rank(usual), usual, YEAR / DAILY)


def _customary(rows: Any, days: Any, usual: Floats | float) -> Integers:
    """Return rows a year: the customary number where only holidays part the two, else the count."""
    measured = YEAR / np.where(rows > 0, days / np.maximum(rows, 1), _row_days(usual))
    customary = _nearest(measured)
    close = np.abs(rows - customary * days / YEAR) <= _HOLIDAY_SHARE * rows + _WEEKDAY_SHIFT
    return np.where(close, customary, np.maximum(measured.round(), 1)).astype(np.int64)


def _nearest(rows_a_year: ArrayLike) -> Integers:
    customary = np.array(list(_ROW_NAMES))
    return customary[np.abs(np.log(np.divide.outer(rows_a_year, customary))).argmin(axis=-1)]


def row_name(periods_per_year: int) -> str:
    """Return what one row lasts, in a word."""
    return _ROW_NAMES[int(_nearest(periods_per_year))]


def longest_step(usual_days: ArrayLike) -> Floats:
    """Return the most days between two rows that holidays or an uneven calendar explain."""
    return np.maximum(LONGEST_HOLIDAY, np.multiply(_SKIPPED, usual_days))


def is_holiday_gap(earlier: pd.Timestamp, later: pd.Timestamp, periods_per_year: int) -> bool:
    """Tell whether two dates can be consecutive rows, with at most holidays between them.

    >>> before_easter = pd.Timestamp("2024-03-28")
    >>> [is_holiday_gap(before_easter, pd.Timestamp(2024, 4, day), 252) for day in (2, 15)]
    [True, False]
    """
    return bool((later - earlier).days <= longest_step(YEAR / periods_per_year))


def follows_hole(dates: pd.DatetimeIndex) -> Mask:
    """Mark each date that has rows missing before it.

    >>> follows_hole(pd.date_range("2020-01", periods=6, freq="ME").delete(3)).tolist()
    [False, False, False, True, False]
    """
    return np.append(False, _steps(dates) > longest_step(usual_step(dates)))


def drop_sparse_start(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop a beginning of another frequency: among daily returns, a month's looks like a crash."""
    steps = np.log(np.maximum(_steps(frame.index), _WEEKEND))
    usual = np.log(max(usual_step(frame.index[-_FEWEST_LEFT:]), _WEEKEND))
    other = pd.Series(np.abs(steps - usual) > np.log(_OTHER_RATIO))
    stretches = np.flatnonzero(other & (other.rolling(_OF_ROWS).sum() >= _OTHER_ROWS))
    kept = frame.iloc[stretches[-1] + 2 :] if len(stretches) else frame[:0]
    brief = kept.empty or np.ptp(kept.index) < np.ptp(frame.index) / 2
    if brief and len(kept) < _FEWEST_LEFT:
        return frame
    inform(
        "sparse-start",
        f"Left out {count(len(frame) - len(kept), 'row')} before {day(kept.index[0])}, which come "
        f"at another frequency; {argument('start')} keeps them.",
    )
    return kept


def day_numbers(dates: pd.DatetimeIndex) -> Floats:
    return np.append(0, _steps(dates).cumsum())


def _steps(dates: pd.DatetimeIndex) -> Floats:
    return np.diff(dates) / np.timedelta64(1, "D")
