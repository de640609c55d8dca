"""Finds returns that are more likely faults of the data than moves of the market.

All values are log returns, dates by assets. An asset's usual deviation uses earlier rows only.
Large moves are rare, so each test first picks their cells, which halves its time.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from msbench._arrays import Floats, Indices, Mask
from msbench._text import day, largest_moves, some
from msbench.errors import argument
from msbench.notes import inform, warn

# A usual deviation is that of the last quarter, and this guess until an asset has moved ten times.
_WINDOW, _FEWEST_MOVES, _FIRST_SCALE = 60, 10, 0.02
_NO_MOVE = 1e-12  # a smaller move is an error of rounding
# The standard deviation of a normal variable over the geometric mean and median of its size.
_OVER_GEOMETRIC_MEAN, _OVER_MEDIAN = 1.887, 1.483
# A fall to this share of the price, and by so many deviations, is named even if it is no suspect.
_CRASH, _CRASH_SCORE = np.log(0.7), 3
# A factor of ten may be a split, so a change of unit is a hundredfold at least. Neither the rest of
# its move nor the move before may be more than ordinary.
_LEAST_UNIT, _ORDINARY = np.log(100), 0.25
# Fits cap a suspected split at four usual deviations. Filters cannot see the days after it, so they
# cap every move at eight.
_SUSPECT_SCORE, _LARGEST_SCORE = 4, 8
# With fewer assets the median is no market, and a cap around it would hide a crash.
_FEWEST_FOR_MARKET = 5
# A coarse price stands still after this share of its moves, and too often for chance. Its
# moves are a few ticks each, so under this share of them differ in size.
_COARSE_SHARE, _COARSE_RESTS, _COARSE_SIZES = 0.3, 10, 0.5

# Sizes are log returns, and scores are in usual deviations. Real moves are seldom both large and
# out of character, so the smaller a suspect is, the higher its score must be.
_TICK_SIZES, _TICK_SCORES = np.array([0.03, 0.15, 0.6]), np.array([25, 12, 6])
# The next row leaves at most this share of a bad tick, and at least this share is not the market's.
_LEFT_OVER, _OWN_SHARE = 0.15, 0.7
_SHAKEN_SCORE = 6  # after a move with this score, a swing is part of a real shock
_CROWD = 5  # from so many bad ticks on one day, the note names the day and not the assets

# A wrong day of a vendor's shows as large moves of many assets, each mostly taken back. Once the
# day is found, lesser reversals on it count too. The market's own moves must not be large.
_LARGE_SCORE, _REVERSAL_SCORE, _LESSER_SCORE = 3, 2, 1
_MANY_ASSETS, _MANY_SHARE = 8, 0.02  # more reversals than chance gives
# A sector that rebounds does so in one direction, and moves on news continue about as often as
# they reverse. So this share must go each way, and at most this share may continue.
_EACH_WAY, _MOST_CONTINUING = 1 / 8, 1 / 5

_LEAST_SPLIT = 0.35  # a little under a split of three for two, the smallest that is common
# A whole ratio is evidence itself, so a low score will do. The day's own move may hide the ratio by
# a few deviations, up to a size that keeps the ratios apart.
_SPLIT_RATIOS, _RATIO_SCORE, _SLACK_SCORE, _SLACK_SIZE = np.log([2, 3, 4, 5]), 6, 3, 0.05
# Stocks do fall by a third, so a split of three for two must be exact and far from usual.
_THREE_FOR_TWO, _EXACT_SCORE, _RARE_SCORE = np.log(1.5), 2, 30
# Sound stocks seldom fall by 42% or rise over fivefold in a day, so such moves need no ratio.
_ANY_FALL, _ANY_RISE, _WILD_SCORE = -0.55, 1.7, 12
# A split is followed by calm rows, and a real collapse is not. Their mean move is calm if it is
# below this score, or small beside the jump.
_CALM_ROWS, _CALM_SCORE, _CALM_SHARE = 3, 2.5, 1 / 12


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

    It comes from the geometric mean of the moves' sizes, which a few wild ones barely affect. Rows
    with no move are skipped, and while a window has too few moves, the last value holds.
    """
    logs = pd.DataFrame(np.log(np.where((sizes := np.abs(values)) > _NO_MOVE, sizes, np.nan)))
    means = logs.rolling(_WINDOW, min_periods=_FEWEST_MOVES).mean().ffill().shift().to_numpy()
    return np.where(np.isnan(means), first, _OVER_GEOMETRIC_MEAN * np.exp(means))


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
    rows, columns = np.nonzero(np.abs(values) > _TICK_SIZES[0])
    moves = values[rows, columns]
    undone = np.abs(moves + _later(values, rows, columns)) < _LEFT_OVER * np.abs(moves)
    rows, columns, size = rows[undone], columns[undone], np.abs(moves[undone])
    usual = _usual_size(values)
    wild = size / usual[rows, columns] > _TICK_SCORES[_TICK_SIZES.searchsorted(size) - 1]
    before, usual_before = (_later(each, rows, columns, -1) for each in (values, usual))
    return _marked(values, rows, columns, wild & ~(np.abs(before) > _SHAKEN_SCORE * usual_before))


def unit_changes(values: Floats) -> Floats:
    """Return the part of each return that is a change of unit, as from pence to pounds, or 0.

    That is a power of ten, from 100 up. The rest of the return must be ordinary, and so must the
    return before it, which rules out the last day of a collapse. No later row is used.
    """
    found = np.zeros(values.shape)
    assets = (np.abs(values) > _LEAST_UNIT - _ORDINARY).any(axis=0)
    if assets.any():
        values = values[:, assets]
        changes = np.nan_to_num(np.log(10) * np.round(values / np.log(10)))
        changes[np.abs(changes) < _LEAST_UNIT - _ORDINARY] = 0
        rest = np.abs(values - changes)
        before = pd.DataFrame(rest).ffill().shift().to_numpy()
        ordinary = np.minimum(_LARGEST_SCORE * _usual_size(values), _ORDINARY)
        found[:, assets] = np.where((rest > ordinary) | (before > _ORDINARY), 0, changes)
    return found


def too_coarse(values: Floats) -> Mask:
    """Mark the assets whose tick is so large that they often stand still, and repeat moves."""
    moved = np.abs(values) > 0
    rests = (moved[:-1] & (values[1:] == 0)).sum(axis=0)
    coarse = rests > np.maximum(_COARSE_SHARE * moved.sum(axis=0), _COARSE_RESTS)
    for asset in np.flatnonzero(coarse):
        sizes = np.abs(values[moved[:, asset], asset]).round(9)
        coarse[asset] = len(np.unique(sizes)) < _COARSE_SIZES * len(sizes)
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
        counts = self.ticks.sum(axis=1)
        crowded = counts >= _CROWD
        days = (f"{day(returns.index[t])} ({counts[t]} assets)" for t in np.flatnonzero(crowded))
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
        large = np.minimum(np.abs(self.own), np.abs(self.returns)) > _LEAST_SPLIT
        own, scale = self.own[large], self.scale[large]
        score, miss = np.abs(own) / scale, np.abs(np.abs(own)[:, None] - _SPLIT_RATIOS).min(axis=1)
        whole = (miss < np.minimum(_SLACK_SCORE * scale, _SLACK_SIZE)) & (score > _RATIO_SCORE)
        exact = (np.abs(own + _THREE_FOR_TWO) < _EXACT_SCORE * scale) & (score > _RARE_SCORE)
        wild = ((own < _ANY_FALL) | (own > _ANY_RISE)) & (score > _WILD_SCORE)
        large[large] = whole | exact | wild
        return large

    @cached_property
    def lone_ticks(self) -> Mask:
        """Wild moves out of calm that the next row undoes. Known only on that next row."""
        # Most of the move must be the asset's own: in a panic, risky assets swing with the market.
        alone = _spikes(self.returns)
        alone[alone] = np.abs(self.own[alone]) > _OWN_SHARE * np.abs(self.returns[alone])
        known = ~np.isnan(self.returns)
        return alone | _spikes(self.market) & known & shifted(known, -1)

    @cached_property
    def shared_ticks(self) -> Mask:
        """Moves undone on the next row, on a quiet day when that befalls many assets both ways."""
        # How much of each large move the next row takes back, in usual deviations.
        rows, columns = np.nonzero(np.abs(self.own) > _LARGE_SCORE * self.scale)
        own = self.own[rows, columns]
        back = -np.sign(own) * _later(self.own, rows, columns) / self.scale[rows, columns]
        undone = back > _REVERSAL_SCORE
        count = partial(np.bincount, rows, minlength=len(self.own))
        reversals, rises = count(undone), count(undone & (own > 0))
        many = reversals >= np.maximum(_MANY_ASSETS, _MANY_SHARE * (~np.isnan(self.own)).sum(1))
        one_sided = np.minimum(rises, reversals - rises) < _EACH_WAY * reversals
        news = count(back < -_REVERSAL_SCORE) > _MOST_CONTINUING * reversals
        market = np.abs(self.market)
        quiet = np.maximum(market, shifted(market, -1)) < _LARGE_SCORE * _usual_size(self.market)
        faulty = many & quiet[:, 0] & ~one_sided & ~news
        # A faulty day can make the day before look faulty too, so the worse of the two counts.
        faulty &= reversals >= shifted(faulty * reversals, -1)
        return _marked(self.own, rows, columns, faulty[rows] & (back > _LESSER_SCORE))

    def hindsight(self) -> Faults:
        """Find the bad ticks and the likely splits, looking up to three rows ahead."""
        ticks = self.shared_ticks | self.lone_ticks & ~shifted(self.shared_ticks, -1)
        ticks &= ~shifted(ticks, 1)
        rebounds = shifted(ticks, 1)
        rows, columns = at = np.nonzero(self.jumps & ~ticks & ~rebounds)
        aftermath = sum(
            np.nan_to_num(np.abs(_later(self.own, rows, columns, ahead)))
            * (_later(self.jumps, rows, columns, ahead) == 0)
            for ahead in range(1, _CALM_ROWS + 1)
        )
        calm = np.maximum(_CALM_SCORE * self.scale[at], _CALM_SHARE * np.abs(self.own[at]))
        splits = _marked(self.own, rows, columns, aftermath / _CALM_ROWS < calm)
        suspects = ticks | rebounds | splits
        crashes = (self.returns < _CRASH) & ~suspects
        crashes[crashes] = self.returns[crashes] < -_CRASH_SCORE * self.scale[crashes]

        rows, columns = at = np.nonzero(suspects)
        market, days = np.zeros(len(suspects)), suspects.any(axis=1)
        market[days] = middle(np.where(suspects[days], np.nan, self.returns[days]))
        # The prices on either side of a bad tick are right, so the two days keep their sum.
        pair = np.minimum(rows + ticks[at] - rebounds[at], len(market) - 1)
        own = self.returns[at] - market[rows] + self.returns[pair, columns] - market[pair]
        smoothed = market[rows] + own / 2
        capped = _capped(self.returns[at], self.market[rows, 0], _SUSPECT_SCORE * self.scale[at])
        repaired, bounded = np.where(splits[at], [market[rows], capped], smoothed)
        return Faults(ticks, splits, crashes, repaired, bounded)

    def bounded_causally(self) -> Floats:
        """Cap any move far from the market's, since a bad tick looks like news on its day."""
        several = (~np.isnan(self.own)).sum(axis=1, keepdims=True) >= _FEWEST_FOR_MARKET
        capped = _capped(self.returns, self.market, _LARGEST_SCORE * self.scale)
        wild = np.where(several | self.jumps, capped, self.returns)
        return np.where(shifted(self.lone_ticks, 1), self.market, wild)
