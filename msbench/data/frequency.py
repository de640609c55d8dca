"""How often the rows of a dated table come, and where they fail to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from msbench._arrays import Floats, Integers, Mask
from msbench._text import count
from msbench.errors import argument
from msbench.notes import inform

_RECENT = 250
_TRADING_DAYS = 252
# The most days that a holiday puts between two trading dates. The Lunar New Year puts eleven.
LONGEST_HOLIDAY = 14
_ROW_NAMES = {
    365: "day", 252: "day", 52: "week", 26: "fortnight", 12: "month", 4: "quarter", 1: "year",
}  # fmt: skip


@dataclass(frozen=True)
class Frequency:
    name: str
    periods_per_year: int
    period: str


def frequency_of(dates: pd.DatetimeIndex) -> Frequency:
    """Return how often the dates come, judging by the latest."""
    recent = dates[-_RECENT:]
    days = np.median(_steps(recent)) if len(recent) > 1 else 1
    if days < 5:
        every_day = len(recent) > 6 and (recent.day_of_week >= 5).mean() > 0.25
        return Frequency("daily", 365 if every_day else 252, "D")
    if days < 11:
        return Frequency("weekly", 52, "W")
    if days < 20:
        return Frequency("fortnightly", 26, "W")
    if days < 50:
        return Frequency("monthly", 12, "M")
    return Frequency("quarterly", 4, "Q") if days < 200 else Frequency("yearly", 1, "Y")


def periods_per_year(dates: pd.DatetimeIndex) -> int:
    """Return how many rows make a year, not counting holes.

    >>> every_day = pd.date_range("2000", "2024")
    >>> [periods_per_year(every_day[every_day.day_of_week < days]) for days in (4, 5, 6, 7)]
    [209, 252, 313, 365]
    """
    steps = _steps(dates)[~follows_hole(dates)[1:]]
    return int(_conventional(np.array([len(steps)]), steps.sum(keepdims=True))[0])


def pace(dates: pd.DatetimeIndex) -> pd.Series:
    """Return how many rows make a year on each date, judging by the year up to it."""
    steps = pd.Series(_steps(dates), dates[1:])
    usual = steps.rolling(_RECENT, min_periods=1).median()
    year = steps.where(steps <= longest_step(usual)).rolling("366D")
    rows = _conventional(year.count().to_numpy(), year.sum().fillna(0).to_numpy())
    return pd.Series(np.append(_TRADING_DAYS, rows), dates)


def _conventional(rows: Floats, days: Floats) -> Integers:
    """Return rows a year: the customary number where only holidays part the two, else the count."""
    measured = np.divide(
        rows * 365.25, days, out=np.full(len(rows), 1.0 * _TRADING_DAYS), where=days > 0
    )
    customary = _nearest(measured)
    # Holidays take up to 6% of the rows, and the weekday of the first shifts the count by three.
    close = np.abs(rows - customary * days / 365.25) <= 0.06 * rows + 3
    return np.where(close, customary, np.maximum(measured.round(), 1)).astype(np.int64)


def _nearest(rows_a_year: ArrayLike) -> Integers:
    customary = np.array(list(_ROW_NAMES))
    return customary[np.abs(np.log(np.divide.outer(rows_a_year, customary))).argmin(axis=-1)]


def row_name(periods_per_year: int) -> str:
    """Return what one row lasts, in a word."""
    return _ROW_NAMES[int(_nearest(periods_per_year))]


def longest_step(usual_days: ArrayLike) -> Floats:
    """Return the most days between two rows that holidays or an uneven calendar explain."""
    return np.maximum(LONGEST_HOLIDAY, np.multiply(1.5, usual_days))


def is_holiday_gap(earlier: pd.Timestamp, later: pd.Timestamp, periods_per_year: int) -> bool:
    """Tell whether two dates can be consecutive rows, with at most holidays between them.

    >>> before_easter = pd.Timestamp("2024-03-28")
    >>> [is_holiday_gap(before_easter, pd.Timestamp(2024, 4, day), 252) for day in (2, 15)]
    [True, False]
    """
    return bool((later - earlier).days <= longest_step(365 / periods_per_year))


def follows_hole(dates: pd.DatetimeIndex) -> Mask:
    """Mark each date that has rows missing before it.

    >>> follows_hole(pd.date_range("2020-01", periods=6, freq="ME").delete(3)).tolist()
    [False, False, False, True, False]
    """
    steps = _steps(dates)
    usual = np.median(steps[-_RECENT:]) if len(steps) else 1
    return np.append(False, steps > longest_step(usual))


def drop_sparse_start(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop a sparser beginning: a month's return among daily ones would look like a wild day."""
    steps = pd.Series(_steps(frame.index))
    usual = steps.iloc[-_RECENT:].median()
    sparse = steps > max(4.5, 2.5 * usual)
    stretches = np.flatnonzero(sparse & (sparse.rolling(12).sum() >= 10))
    if not len(stretches) or stretches[-1] > len(frame) - 30:
        return frame
    kept = frame.iloc[stretches[-1] + 2 :]
    inform(
        "sparse-start",
        f"Left out {count(len(frame) - len(kept), 'row')} before {kept.index[0].date()}, where "
        f"the dates are further apart; {argument('start')} keeps them.",
    )
    return kept


def _steps(dates: pd.DatetimeIndex) -> Floats:
    return np.diff(dates) / np.timedelta64(1, "D")
