"""What the numbers can say against a reading that the names suggest. They choose no column."""

import numpy as np

from msbench._arrays import Floats

# Bars are looked for in the latest year of rows. Assets would pass for bars by chance in a few
# rows, or in few for their number, and two assets alone need more rows than three.
_ROWS, _FEWEST_ROWS, _ROWS_PER_COLUMN, _ROWS_FOR_A_PAIR = 250, 20, 3, 100
# Real bars have faults, in which the high is not the highest.
_FAULTY_SHARE = 0.01
# A day's range is within this many typical moves. A high's lead on the close varies by more than
# this share of its mean, and that of one fund on another of the same index by less.
_WIDEST_RANGE, _LEAST_VARIATION = 5, 0.5
# In logs, a volume leaps by more than a price does in a row, and is twenty times as large.
_LEAP, _VOLUME_ABOVE = 0.15, 3
# A factor changes with each dividend, on fewer rows than a monthly price among daily ones.
_RARELY = 0.025
# Two series of returns are the same, but for rounding, within this share of a typical move.
_ROUNDING = 0.03


def are_bars(prices: Floats) -> bool:
    """Tell whether some series of prices, oldest first, are one asset's high or low and close.

    A high stays above the close by a small gap that is new each day. Assets at like prices also
    stay in order for a while, but their gap lasts.
    """
    logs = positive_logs(prices[:, -_ROWS:])
    if _beside_a_volume(logs[(np.isfinite(logs).sum(axis=1) > 1) & ~(prices < 0).any(axis=1)]):
        return True
    logs = logs[np.isfinite(logs).sum(axis=1) >= _FEWEST_ROWS]
    if len(logs) * _ROWS_PER_COLUMN > logs.shape[1]:
        return False
    tops = np.zeros((len(logs), len(logs)), bool)
    for high, low in np.argwhere((logs[:, None] < logs).mean(axis=2) <= _FAULTY_SHARE):
        gap = (logs[high] - logs[low])[np.isfinite(logs[high] - logs[low])]
        if len(gap) >= _FEWEST_ROWS and 0 < gap.mean() < _WIDEST_RANGE * _size(np.diff(logs[low])):
            is_new = _size(np.diff(gap)) > _size(gap - gap.mean())
            tops[high, low] = is_new and gap.std() > _LEAST_VARIATION * gap.mean()
    return bool((tops if logs.shape[1] >= _ROWS_FOR_A_PAIR else tops @ tops).any())


def _beside_a_volume(logs: Floats) -> bool:
    """Tell whether prices that stay within a day's range of each other stand beside a volume."""
    leaps = np.array([_size(np.diff(each)) > _LEAP for each in logs], bool)
    if (~leaps).sum() < 2 or not (logs[leaps] > np.nanmax(logs[~leaps]) + _VOLUME_ABOVE).any():
        return False
    return _size(np.ptp(logs[~leaps], axis=0)) < _WIDEST_RANGE * _size(np.diff(logs[~leaps]))


def are_open_high_low_close(bars: Floats) -> bool:
    """An open is nearer to the close before it than a close is to the open before it."""
    opens, highs, lows, closes = bars
    faults = np.mean([(each < lows) | (each > highs) for each in (opens, closes)])
    in_order = _size(opens[1:] - closes[:-1]) < _size(closes[1:] - opens[:-1])
    return bool(faults <= _FAULTY_SHARE) and in_order and are_bars(bars)


def in_step(first: Floats, second: Floats) -> bool:
    """Tell whether two series of returns are the same on most rows, but for rounding."""
    gaps = np.abs(first - second)[np.isfinite(first - second)]
    return len(gaps) > 0 and bool(np.median(gaps) < _ROUNDING * _size(second))


def move_as_one(first: Floats, second: Floats) -> bool:
    return in_step(np.diff(positive_logs(first)), np.diff(positive_logs(second)))


def could_be_price(values: Floats) -> bool:
    return not (values < 0).any() and _size(np.diff(positive_logs(values))) < _LEAP


def are_related(series: Floats) -> bool:
    """Tell whether other series describe the first: as its bars, its value or a factor."""
    first, *others = series
    has_factor = any(0 < _moves(each) < _RARELY for each in others)
    return has_factor or any(move_as_one(each, first) for each in others) or are_bars(series)


def positive_logs(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))


def _moves(values: Floats) -> float:
    """Return the share of the known values that differ from the one before."""
    known = values[np.isfinite(values)]
    return np.count_nonzero(np.diff(known)) / max(len(known), 1)


def _size(values: Floats) -> float:
    known = np.abs(values[np.isfinite(values)])
    return float(known.mean()) if len(known) else np.nan
