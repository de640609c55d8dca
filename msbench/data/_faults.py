"""Finds returns that are more likely faults of the data than moves of the market.

Sizes are log returns. A `score` is a move over the asset's usual one, from earlier rows only.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from msbench._arrays import Floats, Mask
from msbench._text import day, largest_moves, some
from msbench.errors import Caution, argument

_WINDOW = 60
_FIRST_SCALE = 0.02
# The standard deviation of a normal variable over the geometric mean and median of its size.
_OVER_GEOMETRIC_MEAN, _OVER_MEDIAN = 1.887, 1.483
_SPLIT_RATIOS = np.log([2, 3, 4, 5])
_CRASH = np.log(0.7)
_ORDINARY = 0.25
# To a fit, a suspect that calm follows is one bad day, and to a filter no move is worse than dire.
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


def _usual_size(values: Floats, first: Floats | None = None) -> Floats:
    """Return a standard deviation over the preceding rows that a few wild ones barely move."""
    sizes = pd.DataFrame(np.log(np.where(np.abs(values) > 1e-12, np.abs(values), np.nan)))
    means = sizes.rolling(_WINDOW, min_periods=10).mean().shift().ffill().to_numpy()
    first_scale = _FIRST_SCALE if first is None else first
    return np.where(np.isnan(means), first_scale, _OVER_GEOMETRIC_MEAN * np.exp(means))


def _spikes(values: Floats) -> Mask:
    size = np.abs(values)
    score = size / _usual_size(values)
    wild = (size > 0.6) & (score > 6) | (size > 0.15) & (score > 12) | (size > 0.03) & (score > 25)
    undone = np.abs(values + shifted(values, -1)) < 0.15 * size
    return wild & undone & ~(shifted(score, 1) > 6)


def unit_changes(values: Floats) -> Floats:
    """Return the part of each return that is a change of unit, as from pence to pounds, or 0.

    That is a factor of 100, 1,000 or more, which leaves an ordinary move and follows one, as the
    last day of a collapse does not. It is known on the day.
    """
    changes = np.nan_to_num(np.log(10) * np.round(values / np.log(10)))
    changes[np.abs(changes) < np.log(99)] = 0
    if changes.any():
        rest = np.abs(values - changes)
        before = pd.DataFrame(rest).ffill().shift().to_numpy()
        ordinary = np.minimum(_LARGEST_SCORE * _usual_size(values), _ORDINARY)
        changes[(rest > ordinary) | (before > _ORDINARY)] = 0
    return changes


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
    """What hindsight suspects, and the returns with the suspects `repaired`, or only `bounded`."""

    ticks: Mask  # the first row of each pair
    splits: Mask
    crashes: Mask  # large falls that are not suspected
    repaired: Floats
    bounded: Floats

    @property
    def suspects(self) -> Mask:
        return self.ticks | shifted(self.ticks, 1) | self.splits

    def named(self, returns: pd.DataFrame, repair: bool) -> list[str]:
        """Return a sentence on each kind of suspect."""
        crowded = self.ticks.sum(axis=1) >= 5
        days = (
            f"{day(returns.index[row])} ({self.ticks[row].sum()} assets)"
            for row in np.flatnonzero(crowded)
        )
        found = {
            "Possible splits or spin-offs": largest_moves(returns, self.splits),
            "Possible bad ticks, undone the next day": largest_moves(
                returns, self.ticks & ~crowded[:, None]
            ),
            "Days of many bad ticks, undone the next day": some(days),
        }
        done = "Repaired" if repair else f"Kept as given; {argument('repair', True)} takes them out"
        notes: list[str] = [
            Caution(f"{kind}: {which}. {done}.") for kind, which in found.items() if which
        ]
        if self.crashes.any():
            notes.append(f"Large falls taken as real: {largest_moves(returns, self.crashes)}.")
        return notes


class Moves:
    """Returns split into the market's move and each asset's own."""

    def __init__(self, returns: Floats, first_scale: Floats | None = None) -> None:
        self.returns = returns
        self.market = middle(returns)[:, None]
        self.own = returns - self.market
        self.scale = _usual_size(self.own, first_scale)
        # On a turbulent day every asset strays further from the market.
        turbulence = _OVER_MEDIAN * middle(np.abs(self.own) / self.scale)
        self.scale *= np.maximum(turbulence, 1)[:, None]
        self.score = self.own / self.scale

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
        # Stocks do fall by a third, so three for two must be exact and far out of character.
        three_for_two = (np.abs(own + np.log(1.5)) < 2 * scale) & (size > 30 * scale)
        any_ratio = ((own < -0.55) | (own > 1.7)) & (size > 12 * scale)
        found = np.zeros(self.own.shape, bool)
        found[rows, columns] = whole_ratio | three_for_two | any_ratio
        return found

    @cached_property
    def lone_ticks(self) -> Mask:
        """Wild moves out of calm that the next row undoes. Known only on that next row."""
        # In a panic the riskiest assets swing widely too, but with the market.
        alone = _spikes(self.returns) & (np.abs(self.own) > 0.7 * np.abs(self.returns))
        known = ~np.isnan(self.returns)
        return alone | _spikes(self.market) & known & shifted(known, -1)

    @cached_property
    def shared_ticks(self) -> Mask:
        """Moves undone on the next row, on a quiet day when that befalls many assets both ways."""
        following = shifted(self.own, -1) / self.scale
        sharp = (np.abs(self.score) > 3) & (np.abs(following) > 2)
        undone = sharp & (self.score * following < 0)
        reversals, rises = undone.sum(axis=1), (undone & (self.score > 0)).sum(axis=1)
        many = reversals >= np.maximum(8, 0.02 * (~np.isnan(self.own)).sum(axis=1))
        # News is as often followed up as undone, and a sector rebounds all one way.
        one_sided = np.minimum(rises, reversals - rises) < reversals / 8
        news = (sharp & ~undone).sum(axis=1) > reversals / 5
        market = np.abs(self.market)
        quiet = (np.maximum(market, shifted(market, -1)) < 3 * _usual_size(self.market))[:, 0]
        faulty = many & quiet & ~one_sided & ~news
        faulty &= reversals >= shifted(faulty * reversals, -1)  # the day before is not to blame
        return faulty[:, None] & (np.abs(self.score) > 3) & (following * np.sign(self.score) < -1)

    def hindsight(self) -> Faults:
        """Find the bad ticks and the likely splits, looking up to three rows ahead."""
        ticks = self.shared_ticks | self.lone_ticks & ~shifted(self.shared_ticks, -1)
        ticks &= ~shifted(ticks, 1)
        # Calm follows a split, and turmoil a collapse.
        sizes = np.where(self.jumps, 0, np.nan_to_num(np.abs(self.own)))
        aftermath = sum(shifted(sizes, -ahead) for ahead in (1, 2, 3)) / 3
        calm = aftermath < np.maximum(2.5 * self.scale, np.abs(self.own) / 12)
        rebounds = shifted(ticks, 1)
        splits = self.jumps & calm & ~ticks & ~rebounds
        suspects = ticks | rebounds | splits

        market = middle(np.where(suspects, np.nan, self.returns))[:, None]
        own = self.returns - market
        # The prices on either side of a bad tick are right, so the two days keep their sum.
        half = (own + shifted(own, -1)) / 2
        smoothed = market + np.where(ticks, half, shifted(half, 1))
        smoothed = np.where(ticks | rebounds, smoothed, self.returns)
        return Faults(
            ticks,
            splits,
            crashes=(self.returns < np.minimum(_CRASH, -3 * self.scale)) & ~suspects,
            repaired=np.where(splits, market, smoothed),
            bounded=np.where(splits, self.capped(_SUSPECT_SCORE), smoothed),
        )

    def capped(self, score: float) -> Floats:
        """Return each move cut back to so many usual deviations beyond the market's, or zero."""
        room = score * self.scale
        return np.clip(
            self.returns, np.minimum(self.market, 0) - room, np.maximum(self.market, 0) + room
        )

    def bounded_causally(self) -> Floats:
        """Cap any move far from the market's, since a bad tick looks like news on its day."""
        # With few assets there is no market to measure against, and a crash must come through.
        several = (~np.isnan(self.own)).sum(axis=1, keepdims=True) >= 5
        wild = np.where(several | self.jumps, self.capped(_LARGEST_SCORE), self.returns)
        return np.where(shifted(self.lone_ticks, 1), self.market, wild)
