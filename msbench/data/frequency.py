"""How often the rows of a dated table come, and where they fail to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Mask
from msbench._text import count
from msbench.errors import argument

_RECENT = 250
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


def row_name(periods_per_year: int) -> str:
    """Return what one row lasts, in a word."""
    return _ROW_NAMES.get(periods_per_year, "period")


def longest_step(usual_days: float) -> float:
    """Return the most days between two rows that holidays or an uneven calendar explain."""
    return max(14, 1.5 * usual_days)


def follows_hole(dates: pd.DatetimeIndex) -> Mask:
    """Mark each date that has rows missing before it.

    >>> follows_hole(pd.date_range("2020-01", periods=6, freq="ME").delete(3)).tolist()
    [False, False, False, True, False]
    """
    steps = _steps(dates)
    usual = np.median(steps[-_RECENT:]) if len(steps) else 1
    return np.append(False, steps > longest_step(usual))


def drop_sparse_start(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop a sparser beginning, whose monthly moves would pass for wild days."""
    steps = pd.Series(_steps(frame.index))
    usual = steps.iloc[-_RECENT:].median()
    sparse = steps > max(4.5, 2.5 * usual)
    stretches = np.flatnonzero(sparse & (sparse.rolling(12).sum() >= 10))
    if not len(stretches) or stretches[-1] > len(frame) - 30:
        return frame
    kept = frame.iloc[stretches[-1] + 2 :]
    notes.append(
        f"Left out {count(len(frame) - len(kept), 'row')} before {kept.index[0].date()}, where "
        f"the dates are further apart; {argument('start')} keeps them."
    )
    return kept


def _steps(dates: pd.DatetimeIndex) -> Floats:
    return np.diff(dates) / np.timedelta64(1, "D")
