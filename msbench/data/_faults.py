"""Finds returns that are more likely faults of the data than moves of the market.

Sizes are log returns. A `score` is a move over the asset's usual one, from earlier rows only.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from msbench._arrays import Floats, Mask

_WINDOW = 60
_FIRST_SCALE = 0.02
# The standard deviation of a normal variable over the geometric mean and median of its size.
_OVER_GEOMETRIC_MEAN, _OVER_MEDIAN = 1.887, 1.483
_SPLIT_RATIOS = np.log([2, 3, 4, 5])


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


def _usual_size(values: Floats) -> Floats:
    """Return a standard deviation over the preceding rows that a few wild ones barely move."""
    sizes = pd.DataFrame(np.log(np.where(np.abs(values) > 1e-12, np.abs(values), np.nan)))
    means = sizes.rolling(_WINDOW, min_periods=10).mean().shift().ffill().to_numpy()
    return np.nan_to_num(_OVER_GEOMETRIC_MEAN * np.exp(means), nan=_FIRST_SCALE)


def _spikes(values: Floats) -> Mask:
    size = np.abs(values)
    score = size / _usual_size(values)
    wild = (size > 0.6) & (score > 6) | (size > 0.15) & (score > 12) | (size > 0.03) & (score > 25)
    undone = np.abs(values + shifted(values, -1)) < 0.15 * size
    return wild & undone & ~(shifted(score, 1) > 6)


class Faults(NamedTuple):
    ticks: Mask  # the first row of each pair
    splits: Mask


class Moves:
    """Returns split into the market's move and each asset's own."""

    def __init__(self, returns: Floats) -> None:
        self.returns = returns
        self.market = middle(returns)[:, None]
        self.own = returns - self.market
        self.scale = _usual_size(self.own)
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
        """Return the bad ticks and the likely splits."""
        ticks = self.shared_ticks | self.lone_ticks & ~shifted(self.shared_ticks, -1)
        ticks &= ~shifted(ticks, 1)
        # Calm follows a split, and turmoil a collapse.
        sizes = np.where(self.jumps, 0, np.nan_to_num(np.abs(self.own)))
        aftermath = sum(shifted(sizes, -ahead) for ahead in (1, 2, 3)) / 3
        calm = aftermath < np.maximum(2.5 * self.scale, np.abs(self.own) / 12)
        return Faults(ticks, self.jumps & calm & ~ticks & ~shifted(ticks, 1))
