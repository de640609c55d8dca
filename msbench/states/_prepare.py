"""Turn returns as users have them into a matrix that any state estimator can trust."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Floats, Indices, Mask
from msbench._jit import kernel
from msbench._numerics.checks import Names, refuse_prices, require_finite
from msbench._text import count, some
from msbench.errors import InputError

# A value or a day is wild when it is this many times the largest ordinary one.
_WILD = 3.0
# With few assets a day of zeros happens by chance; this many zeros in a row do not.
STALE_ZEROS = 5


@dataclass(frozen=True)
class Prepared:
    """Clean returns, and where they came from. `returns` may be the caller's array: never edit it.

    `days` and `assets` are the input's rows and columns that were kept. `mean` and `scale` are
    each kept asset's mean and standard deviation, `variance` each day's mean squared deviation.
    """

    returns: Floats
    days: Indices
    assets: Indices
    n_rows: int
    mean: Floats
    scale: Floats
    variance: Floats
    notes: list[str]

    def standardised(self) -> Floats:
        """Return a copy in which every asset has mean 0 and standard deviation 1."""
        centred = self.returns - self.mean
        centred /= self.scale
        return centred

    def order(self, labels: NDArray[np.integer], n_states: int) -> Indices:
        """Return the states from the calmest to the most volatile; any without days come last."""
        counts = np.bincount(labels, minlength=n_states)
        totals = np.bincount(labels, weights=self.variance, minlength=n_states)
        variances = np.where(counts > 0, totals / np.maximum(counts, 1), np.inf)
        return np.argsort(variances, kind="stable")

    def on_all_rows(self, values: NDArray[Any], fill: float = -1) -> NDArray[Any]:
        """Spread one value, or one row, per kept day over the input's rows."""
        spread = np.full((self.n_rows, *values.shape[1:]), fill, dtype=values.dtype)
        spread[self.days] = values
        return spread


def days_needed(n_states: int, n_assets: int) -> int:
    """Return the fewest days from which that many states are estimated.

    >>> days_needed(2, 20), days_needed(3, 1)
    (20, 15)
    """
    return max(n_states, 2) * min(max(n_assets + 2, 5), 10)


def prepare(returns: Floats, n_states: int, names: Names, *, features: bool = False) -> Prepared:
    """Refuse what cannot be fitted, leave out what says nothing, and tame lone wild values.

    With `features`, columns that wander like prices are accepted.
    """
    n_rows = len(returns)
    days, assets = np.arange(n_rows), np.arange(returns.shape[1])
    notes: list[str] = []
    _require_days(n_rows, n_rows, assets.size, n_states)
    columns = _Columns.of(returns)
    if not np.isfinite(columns.scale).all():
        require_finite(returns, names)
        raise InputError("the values are too large to be returns: their squares overflow.")
    if not features:
        refuse_prices(returns, columns.low > 0)

    # Leaving out days can make a column constant, and the other way round.
    tamed = False
    while True:
        idle = _idle_columns(returns, columns, assets, names, notes)
        if idle.all():
            raise InputError("no column varies from day to day, so there are no states to find.")
        if idle.any():
            returns, assets = returns.compress(~idle, axis=1), assets[~idle]
        elif (stale := _stale_days(returns)).any():
            notes.append(
                f"Left out {count(stale.sum(), 'stale day')} on which no price moves: "
                f"{_spells(days[stale], names)}."
            )
            returns, days = returns[~stale], days[~stale]
            _require_days(days.size, n_rows, assets.size, n_states)
        else:
            variance, suspect = _screen(returns, columns)
            if tamed or not suspect:
                return Prepared(
                    returns, days, assets, n_rows, columns.mean, columns.scale, variance, notes
                )
            returns, tamed = _tame(returns, days, assets, names, notes), True
        columns = _Columns.of(returns)


@dataclass(frozen=True)
class _Columns:
    mean: Floats
    scale: Floats
    low: Floats
    high: Floats
    projection: Floats  # on an arbitrary direction: copies of a column share it, up to scale

    @classmethod
    def of(cls, returns: Floats) -> "_Columns":
        n_days = len(returns)
        probe = np.sin(np.arange(n_days, dtype=np.float64) ** 2)
        total, squares, projection, low, high = column_sums(returns, probe - probe.mean())
        with np.errstate(invalid="ignore", over="ignore"):
            scale = np.sqrt(np.maximum(squares / n_days - (total / n_days) ** 2, 0))
            return cls(returns[0] + total / n_days, scale, low, high, projection)


def _require_days(n_days: int, n_rows: int, n_assets: int, n_states: int) -> None:
    needed = days_needed(n_states, n_assets)
    if n_days < needed:
        goal = f"{n_states} states" if n_states > 1 else "states"
        stale = f" once {count(n_rows - n_days, 'stale day')} are left out" * (n_rows > n_days)
        got = "1 sample" if n_days == 1 else n_days  # the words that scikit-learn's checks ask for
        advice = "Give a longer history" + (" or ask for fewer states" if n_states > 2 else "")
        raise InputError(
            f"finding {goal} in {count(n_assets, 'asset')} needs at least {needed} days, "
            f"but got {got}{stale}. {advice}; time runs down the rows."
        )


def _idle_columns(
    returns: Floats, columns: _Columns, assets: Indices, names: Names, notes: list[str]
) -> Mask:
    """Mark and note the columns that are constant up to rounding, or else copy an earlier one."""
    idle = columns.scale <= 1e-11 * np.maximum(np.median(columns.scale), np.abs(columns.mean))
    if idle.any():
        listed = some([names.column(asset) for asset in assets[idle]])
        notes.append(f"Left out {count(idle.sum(), 'constant column')}: {listed}.")
        return idle

    fingerprint = np.abs(columns.projection) / columns.scale / np.sqrt(len(returns))
    order = np.argsort(fingerprint)
    close = np.diff(fingerprint[order]) < 1e-9
    originals = np.arange(assets.size)
    for rank in np.flatnonzero(close):
        pair = order[rank : rank + 2]
        if np.abs(np.corrcoef(returns[:, pair].T)).min() > 1 - 1e-12:
            first, later = np.sort(originals[pair])
            originals[originals == later] = first
    idle = originals != np.arange(assets.size)
    if idle.any():
        copies = [
            f"{names.column(copy)} (same as {names.column(original)})"
            for copy, original in zip(assets[idle], assets[originals[idle]], strict=True)
        ]
        notes.append(f"Left out {count(idle.sum(), 'duplicated column')}: {some(copies)}.")
    return idle


def _stale_days(returns: Floats) -> Mask:
    still = returns[:, 0] == 0
    still[still] = ~returns[still].any(axis=1)
    spell = np.cumsum(~still)
    lengths = np.bincount(spell, weights=still)
    return still & (lengths[spell] * returns.shape[1] >= STALE_ZEROS)


def _n_lone(n_days: int) -> int:
    """How many extremes are too few to be a state. A bad price spoils two returns."""
    return 1 if n_days < 40 else max(2, n_days // 100)


def _largest_ordinary(sizes: Floats) -> Floats:
    rank = len(sizes) - 1 - _n_lone(len(sizes))
    return np.partition(sizes, rank, axis=0)[rank]


def _screen(returns: Floats, columns: _Columns) -> tuple[Floats, bool]:
    """Return each day's variance, and whether anything stands out enough for a robust look."""
    peak = np.maximum(columns.high - columns.mean, columns.mean - columns.low)
    (plain, sizes), near_peak = day_sums(
        returns, columns.mean, columns.scale**-2, (peak / _WILD) ** 2
    )
    wild_value = near_peak.min() <= _n_lone(len(returns))
    wild_day = sizes.max() > _WILD**2 * _largest_ordinary(sizes)
    return plain / returns.shape[1], bool(wild_value or wild_day)


def _tame(
    returns: Floats, days: Indices, assets: Indices, names: Names, notes: list[str]
) -> Floats:
    """Shrink wild values, then wild days, to the largest ordinary size."""
    centre = np.median(returns, axis=0)
    deviations = returns - centre
    ordinary = _largest_ordinary(np.abs(deviations))
    # A column that moves only a few times has no ordinary size to compare with.
    ordinary = np.where(ordinary > 0, ordinary, np.abs(deviations).max(axis=0))
    sizes = np.abs(deviations) / ordinary

    # On a day when most assets jump, one more jump is no bad tick.
    allowed = np.ones(len(returns))
    rows = np.flatnonzero(sizes.max(axis=1) > _WILD)
    allowed[rows] = np.maximum(1, np.median(sizes[rows], axis=1))
    rows, columns = np.nonzero(sizes > _WILD * allowed[:, None])
    excess = sizes[rows, columns] / allowed[rows]
    tamed = returns.copy()
    tamed[rows, columns] = centre[columns] + deviations[rows, columns] / excess
    sizes[rows, columns] = allowed[rows]

    day_sizes = np.linalg.norm(sizes, axis=1)
    day_excess = day_sizes / (_largest_ordinary(day_sizes) or np.inf)
    wild = np.flatnonzero(day_excess > _WILD)
    tamed[wild] = centre + (tamed[wild] - centre) / day_excess[wild, None]

    if wild.size:
        listed = some([names.row(days[t]) for t in wild[np.argsort(-day_excess[wild])]])
        notes.append(f"Shrank {count(wild.size, 'wild day')} to an ordinary size: {listed}.")
    ticks = [
        f"{names.column(assets[columns[tick]])} at {names.row(days[rows[tick]])}"
        for tick in np.argsort(-excess)
        if rows[tick] not in wild
    ]
    if ticks:
        wild_returns = count(len(ticks), "wild return")
        notes.append(f"Shrank {wild_returns} to an ordinary size: {some(ticks)}.")
    return tamed


def _spells(days: Indices, names: Names) -> str:
    spells = np.split(days, np.flatnonzero(np.diff(days) > 1) + 1)
    return some(
        [
            names.row(spell[0]) + (f" to {names.row(spell[-1])}" if spell.size > 1 else "")
            for spell in spells
        ]
    )


@kernel
def column_sums(returns: Floats, probe: Floats) -> Floats:
    """Return five rows: sum, sum of squares, product with `probe`, minimum and maximum.

    The first three are taken from the first day's value, so nothing cancels far from zero.
    """
    n_days, n_assets = returns.shape
    sums = np.zeros((5, n_assets))
    for i in range(n_assets):
        sums[3, i] = sums[4, i] = returns[0, i]
    for t in range(n_days):
        weight = probe[t]
        for i in range(n_assets):
            step = returns[t, i] - returns[0, i]
            sums[0, i] += step
            sums[1, i] += step * step
            sums[2, i] += step * weight
        for i in range(n_assets):
            value, low, high = returns[t, i], sums[3, i], sums[4, i]
            sums[3, i] = value if value < low else low
            sums[4, i] = value if value > high else high
    return sums


@kernel(reorder=True)
def day_sums(returns: Floats, mean: Floats, weight: Floats, level: Floats) -> tuple[Floats, Floats]:
    """Return each day's sum of squared deviations, plain and weighted, as two rows.

    Also count, for each asset, the days whose squared deviation reaches `level`.
    """
    n_days, n_assets = returns.shape
    sums = np.zeros((2, n_days))
    counts = np.zeros(n_assets)
    for t in range(n_days):
        plain = weighted = 0.0
        for i in range(n_assets):
            deviation = returns[t, i] - mean[i]
            square = deviation * deviation
            plain += square
            weighted += square * weight[i]
            counts[i] += 1.0 if square >= level[i] else 0.0
        sums[0, t] = plain
        sums[1, t] = weighted
    return sums, counts
