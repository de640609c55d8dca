"""Finds returns that are more likely faults of the data than moves of the market.

All values are log returns, dates by assets. An asset's usual deviation uses earlier rows only.
Large moves are rare, so each test first picks their cells, which halves its time.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from msbench._arrays import Floats, Indices, Mask
from msbench._jit import kernel
from msbench._text import day, largest_moves, some
from msbench.errors import argument
from msbench.notes import inform, warn

_WINDOW, _FEWEST_MOVES = 60, 10
_FIRST_SCALE = 0.02  # the deviation assumed until an asset has moved often enough
_LOG_OF_NO_MOVE = np.log(1e-12)
# The standard deviation of a normal variable over the geometric mean and median of its size.
_OVER_GEOMETRIC_MEAN, _OVER_MEDIAN = 1.887, 1.483
_SPLIT_RATIOS = np.log([2, 3, 4, 5])
_CRASH = np.log(0.7)
_ORDINARY = 0.25  # the largest move that may come with or before a change of unit
# Fits cap a suspected split at four usual deviations. Filters cannot see the days after it, so they
# cap every move at eight.
_SUSPECT_SCORE, _LARGEST_SCORE = 4, 8


def middle(values: Floats) -> Floats:
    """Return each row's median, taking the smaller move of two middle ones; 0 for a lone value."""
    ordered = np.sort(values, axis=1)
    known = (~np.isnan(values)).sum(axis=1)
    rows = np.arange(len(values))
    low, high = ordered[rows, np.maximum(known - 1, 0) // 2], ordered[rows, known // 2]
    return np.where(known > 1, np.clip(0, low, high), 0.0)


def shifted(values: NDArray[Any], rows: int) -> NDArray[Any]:
    """Move rows later, or earlier if negative, leaving zeros behind."""
    moved = np.roll(values, rows, axis=0)
    moved[slice(rows) if rows > 0 else slice(rows, None)] = 0
    return moved


def _usual_size(values: Floats, first: Floats | float = _FIRST_SCALE) -> Floats:
    """Return a robust standard deviation over the preceding rows, and `first` until there is one.

    It comes from the geometric mean of the moves' sizes, which a few wild ones barely affect.
    """
    sizes = np.abs(values.T, order="C", dtype=float)
    with np.errstate(divide="ignore"):  # NumPy's logarithms are vectorised, and Numba's are not.
        logs = _mean_logs(np.log(sizes, out=sizes)).T
    return np.where(np.isnan(logs), first, _OVER_GEOMETRIC_MEAN * np.exp(logs))


@kernel
def _mean_logs(logs: Floats) -> Floats:
    """Return each asset's rolling mean over the preceding rows; `logs` is assets by dates.

    Rows with no move are skipped. While a window has too few moves, the last mean holds, or NaN.
    This takes a fifth of the time of `DataFrame.rolling`, and every refit of a backtest calls it.
    """
    means = np.empty(logs.shape)
    for asset in range(len(logs)):
        total, moves, mean = 0.0, 0, np.nan
        for row in range(logs.shape[1]):
            means[asset, row] = mean
            if row >= _WINDOW and logs[asset, row - _WINDOW] > _LOG_OF_NO_MOVE:
                total, moves = total - logs[asset, row - _WINDOW], moves - 1
            if logs[asset, row] > _LOG_OF_NO_MOVE:
                total, moves = total + logs[asset, row], moves + 1
            if moves >= _FEWEST_MOVES:
                mean = total / moves
    return means


def _later(values: NDArray[Any], rows: Indices, columns: Indices, ahead: int = 1) -> Floats:
    """Return the values so many rows after these cells, and zero past either end."""
    inside = (rows + ahead >= 0) & (rows + ahead < len(values))
    return np.where(inside, values[(rows + ahead) * inside, columns], 0)


def _marked(like: Floats, rows: Indices, columns: Indices, which: Mask) -> Mask:
    mask = np.zeros_like(like, bool)
    mask[rows[which], columns[which]] = True
    return mask


def _spikes(values: Floats) -> Mask:
    """Mark the wild moves that follow a calm row and are undone by the next."""
    rows, columns = np.nonzero(np.abs(values) > 0.03)
    moves = values[rows, columns]
    undone = np.abs(moves + _later(values, rows, columns)) < 0.15 * np.abs(moves)
    rows, columns, size = rows[undone], columns[undone], np.abs(moves[undone])
    usual = _usual_size(values)
    score = size / usual[rows, columns]
    wild = (size > 0.6) & (score > 6) | (size > 0.15) & (score > 12) | (score > 25)
    shaken = np.abs(_later(values, rows, columns, -1)) > 6 * _later(usual, rows, columns, -1)
    return _marked(values, rows, columns, wild & ~shaken)


def unit_changes(values: Floats) -> Floats:
    """Return the part of each return that is a change of unit, as from pence to pounds, or 0.

    That is a power of ten, from 100 up. The rest of the return must be ordinary, and so must the
    return before it, which rules out the last day of a collapse. No later row is used.
    """
    found = np.zeros(values.shape)
    assets = (np.abs(values) > np.log(100) - _ORDINARY).any(axis=0)
    if assets.any():
        values = values[:, assets]
        changes = np.nan_to_num(np.log(10) * np.round(values / np.log(10)))
        changes[np.abs(changes) < np.log(99)] = 0
        rest = np.abs(values - changes)
        before = pd.DataFrame(rest).ffill().shift().to_numpy()
        ordinary = np.minimum(_LARGEST_SCORE * _usual_size(values), _ORDINARY)
        found[:, assets] = np.where((rest > ordinary) | (before > _ORDINARY), 0, changes)
    return found


def too_coarse(values: Floats) -> Mask:
    """Mark the assets whose tick is so large that they often stand still, and repeat moves."""
    moved = np.abs(values) > 0
    rests = (moved[:-1] & (values[1:] == 0)).sum(axis=0)
    coarse = rests > np.maximum(0.3 * moved.sum(axis=0), 10)
    for asset in np.flatnonzero(coarse):
        sizes = np.abs(values[moved[:, asset], asset]).round(9)
        coarse[asset] = len(np.unique(sizes)) < len(sizes) / 2
    return coarse


class Faults(NamedTuple):
    """The suspect returns, as masks of dates by assets.

    `repaired` and `bounded` hold the values that replace the suspects, in row-major order.
    """

    ticks: Mask  # the first row of each pair
    splits: Mask
    crashes: Mask  # large falls that are not suspected
    repaired: Floats
    bounded: Floats

    @property
    def suspects(self) -> Mask:
        return self.ticks | shifted(self.ticks, 1) | self.splits

    def replace(self, returns: pd.DataFrame, suspects: Floats) -> pd.DataFrame:
        """Return `returns` with these values for the suspects."""
        if not len(suspects):
            return returns
        values = returns.to_numpy(float, copy=True)
        values[self.suspects] = suspects
        return pd.DataFrame(values, returns.index, returns.columns, copy=False)

    def tell(self, returns: pd.DataFrame, repair: bool) -> None:
        """Name the suspects of each kind, and the large falls that are not suspected."""
        crowded = self.ticks.sum(axis=1) >= 5
        days = (
            f"{day(returns.index[row])} ({self.ticks[row].sum()} assets)"
            for row in np.flatnonzero(crowded)
        )
        done = "Repaired" if repair else f"Kept as given; {argument('repair', True)} takes them out"
        if which := largest_moves(returns, self.splits):
            warn("suspected-splits", f"Possible splits or spin-offs: {which}. {done}.")
        if which := largest_moves(returns, self.ticks & ~crowded[:, None]):
            warn("bad-ticks", f"Possible bad ticks, undone the next day: {which}. {done}.")
        if which := some(days):
            warn("bad-tick-days", f"Days of many bad ticks, undone the next day: {which}. {done}.")
        if which := largest_moves(returns, self.crashes):
            inform("large-falls", f"Large falls taken as real: {which}.")


def _capped(returns: Floats, market: Floats, room: Floats) -> Floats:
    """Clip each return to within `room` of the range between zero and the market's return."""
    return np.clip(returns, np.minimum(market, 0) - room, np.maximum(market, 0) + room)


class Moves:
    """Returns split into the market's move and each asset's own."""

    def __init__(self, returns: Floats, first_scale: Floats | None = None) -> None:
        self.returns = returns
        self.market = middle(returns)[:, None]
        self.own = returns - self.market
        self.scale = _usual_size(self.own, _FIRST_SCALE if first_scale is None else first_scale)
        # On a turbulent day every asset strays further from the market.
        turbulence = _OVER_MEDIAN * middle(np.abs(self.own) / self.scale)
        self.scale *= np.maximum(turbulence, 1)[:, None]

    @cached_property
    def jumps(self) -> Mask:
        """Moves of one asset that look like a split or a spin-off on the day itself."""
        rows, columns = np.nonzero((np.abs(self.own) > 0.35) & (np.abs(self.returns) > 0.35))
        own, scale = self.own[rows, columns], self.scale[rows, columns]
        size = np.abs(own)
        slack = np.minimum(3 * scale, 0.05)
        whole_ratio = (np.abs(size[:, None] - _SPLIT_RATIOS).min(axis=1) < slack) & (
            size > 6 * scale
        )
        # Stocks do fall by a third, so a split of three for two must be exact and far from usual.
        three_for_two = (np.abs(own + np.log(1.5)) < 2 * scale) & (size > 30 * scale)
        any_ratio = ((own < -0.55) | (own > 1.7)) & (size > 12 * scale)
        return _marked(self.own, rows, columns, whole_ratio | three_for_two | any_ratio)

    @cached_property
    def lone_ticks(self) -> Mask:
        """Wild moves out of calm that the next row undoes. Known only on that next row."""
        # Most of the move must be the asset's own: in a panic, risky assets swing with the market.
        alone = _spikes(self.returns)
        alone[alone] = np.abs(self.own[alone]) > 0.7 * np.abs(self.returns[alone])
        known = ~np.isnan(self.returns)
        return alone | _spikes(self.market) & known & shifted(known, -1)

    @cached_property
    def shared_ticks(self) -> Mask:
        """Moves undone on the next row, on a quiet day when that befalls many assets both ways."""
        # How much of each large move the next row takes back, in usual deviations.
        rows, columns = np.nonzero(np.abs(self.own) > 3 * self.scale)
        own = self.own[rows, columns]
        back = -np.sign(own) * _later(self.own, rows, columns) / self.scale[rows, columns]
        reversals, rises, repeats = (
            np.bincount(rows[which], minlength=len(self.own))
            for which in (back > 2, (back > 2) & (own > 0), back < -2)
        )
        many = reversals >= np.maximum(8, 0.02 * (~np.isnan(self.own)).sum(axis=1))
        # Real moves differ from faults in two ways: a sector that rebounds does so in one
        # direction, and moves on news continue about as often as they reverse.
        one_sided = np.minimum(rises, reversals - rises) < reversals / 8
        news = repeats > reversals / 5
        market = np.abs(self.market)
        quiet = (np.maximum(market, shifted(market, -1)) < 3 * _usual_size(self.market))[:, 0]
        faulty = many & quiet & ~one_sided & ~news
        # A faulty day can make the day before look faulty too, so the worse of the two counts.
        faulty &= reversals >= shifted(faulty * reversals, -1)
        return _marked(self.own, rows, columns, faulty[rows] & (back > 1))

    def hindsight(self) -> Faults:
        """Find the bad ticks and the likely splits, looking up to three rows ahead."""
        ticks = self.shared_ticks | self.lone_ticks & ~shifted(self.shared_ticks, -1)
        ticks &= ~shifted(ticks, 1)
        rebounds = shifted(ticks, 1)
        # A split is followed by three calm rows, and a real collapse is not.
        rows, columns = at = np.nonzero(self.jumps & ~ticks & ~rebounds)
        aftermath = sum(
            np.nan_to_num(np.abs(_later(self.own, rows, columns, ahead)))
            * (_later(self.jumps, rows, columns, ahead) == 0)
            for ahead in (1, 2, 3)
        )
        calm = aftermath / 3 < np.maximum(2.5 * self.scale[at], np.abs(self.own[at]) / 12)
        splits = _marked(self.own, rows, columns, calm)
        suspects = ticks | rebounds | splits
        crashes = (self.returns < _CRASH) & ~suspects
        crashes[crashes] = self.returns[crashes] < -3 * self.scale[crashes]

        rows, columns = at = np.nonzero(suspects)
        market, days = np.zeros(len(suspects)), suspects.any(axis=1)
        market[days] = middle(np.where(suspects[days], np.nan, self.returns[days]))
        # The prices on either side of a bad tick are right, so the two days keep their sum.
        pair = np.minimum(rows + ticks[at] - rebounds[at], len(market) - 1)
        own = self.returns[at] - market[rows] + self.returns[pair, columns] - market[pair]
        smoothed = market[rows] + own / 2
        capped = _capped(self.returns[at], self.market[rows, 0], _SUSPECT_SCORE * self.scale[at])
        repaired, bounded = (
            np.where(splits[at], each, smoothed) for each in (market[rows], capped)
        )
        return Faults(ticks, splits, crashes, repaired, bounded)

    def bounded_causally(self) -> Floats:
        """Cap any move far from the market's, since a bad tick looks like news on its day."""
        # With fewer than five assets the median is no market, and the cap would hide a crash.
        several = (~np.isnan(self.own)).sum(axis=1, keepdims=True) >= 5
        capped = _capped(self.returns, self.market, _LARGEST_SCORE * self.scale)
        wild = np.where(several | self.jumps, capped, self.returns)
        return np.where(shifted(self.lone_ticks, 1), self.market, wild)
