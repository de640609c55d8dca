"""The one screen of returns: what is refused, and which days and columns are left out.

A day is stale when nine in ten of its known prices stand still. A column is left out when it is
constant, or an exact copy of an earlier one up to shift, scale and sign. A column that only moves
against another is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from msbench._arrays import Floats, Indices, Integers, Mask
from msbench._jit import kernel
from msbench._text import count, some, stretches
from msbench.errors import InputError
from msbench.notes import Note

# A price may stand still by chance, but it is stale from this many zero returns running.
STALE_RUN = 5
# A copy's correlation with its original is this close to 1 or -1, which allows for float32.
_COPY_TOLERANCE = 1e-10
# A copy's changes from day to day also agree with its original's to within this share.
_SAME_STEP = 0.01
# A column that varies by less than this share of its size holds only errors of rounding.
_ROUNDING = 1e-11
# A day is stale if at most one price in this many moves. So few prices may all rest by chance.
_ONE_IN, _FEW_PRICES = 10, 2
# Over a week a price moves about the root of five times as far as in a day, and a return no
# further. The ratio that parts them is midway.
_WEEK, _DRIFT = 5, 1.5


@dataclass(frozen=True)
class Names:
    """What the user calls rows and columns: a DataFrame's labels, or else positions."""

    rows: Sequence[Any] | None = None
    columns: Sequence[Any] | None = None

    def row(self, position: int) -> str:
        label = position if self.rows is None else self.rows[position]
        if isinstance(label, int | np.integer):
            return f"row {label}"
        return str(label).removesuffix(" 00:00:00")

    def column(self, position: int) -> str:
        label = position if self.columns is None else self.columns[position]
        return f"column {label}" if isinstance(label, int | np.integer) else str(label)


@dataclass(frozen=True)
class ColumnStats:
    """Each column's mean, standard deviation and extremes, from one pass over complete returns."""

    mean: Floats
    scale: Floats
    low: Floats
    high: Floats
    projection: Floats  # on an arbitrary unit vector: copies share it, up to scale and sign

    @classmethod
    def of(cls, returns: Floats) -> Self:
        n_days = len(returns)
        total, squares, projection, low, high = _column_sums(returns, _probe(n_days))
        with np.errstate(invalid="ignore", over="ignore"):
            scale = np.sqrt(np.maximum(squares / n_days - (total / n_days) ** 2, 0))
            return cls(returns[0] + total / n_days, scale, low, high, projection)

    def constant(self) -> Mask:
        """Mark the columns that vary by rounding at most."""
        middle = np.sort(self.scale)[len(self.scale) // 2]
        return self.scale <= _ROUNDING * np.maximum(middle, np.abs(self.mean))

    def originals(self, returns: Floats) -> Indices:
        """Return the first column that each one copies, or else its own position."""
        with np.errstate(invalid="ignore", divide="ignore"):
            keys = np.abs(self.projection) / self.scale / np.sqrt(len(returns))
        originals = np.arange(len(keys))
        _link_copies(returns, self.mean, self.scale, keys, np.argsort(keys), originals)
        return originals


@lru_cache(maxsize=4)
def _probe(n_days: int) -> Floats:
    probe = np.sin(np.arange(n_days, dtype=np.float64) ** 2)
    probe -= probe.mean()
    return probe / (np.linalg.norm(probe) or 1)


@dataclass(frozen=True)
class Screened:
    """What is left of the input's rows (`days`) and columns (`assets`), which may be nothing.

    `returns` may be the caller's array: never edit it. `columns` describes it, unless it is empty.
    The `notes` are not yet told, since one command may fit many times.
    """

    returns: Floats
    days: Indices
    assets: Indices
    columns: ColumnStats
    notes: list[Note]


def screen(returns: Floats, names: Names, *, features: bool = False) -> Screened:
    """Refuse gaps and prices; leave out stale days, constant columns and copies, and say so.

    `returns` is days by assets, and not empty. With `features`, columns may wander like prices, and
    a day that is mostly zeros is stale only if it is all zeros.

    >>> returns = np.random.default_rng(0).normal(size=(20, 2))
    >>> screen(np.column_stack([returns, -2 * returns[:, 0]]), Names()).notes
    ['Left out 1 duplicated column: column 2 (same as column 0).']
    """
    columns = ColumnStats.of(returns)
    if not np.isfinite(columns.scale).all():
        require_finite(returns, names)
        raise InputError("the values are too large to be returns: their squares overflow.")
    if not features:
        refuse_prices(returns, columns.low > 0)
    days, assets = np.arange(len(returns)), np.arange(returns.shape[1])
    return leave_out(Screened(returns, days, assets, columns, []), names, features=features)


def leave_out(start: Screened, names: Names, *, features: bool) -> Screened:
    """Leave out columns and days in turn, since losing either can expose more of the other."""
    returns, days, assets, columns = start.returns, start.days, start.assets, start.columns
    notes = list(start.notes)
    while returns.size:
        if (idle := columns.constant()).any():
            listed = some(map(names.column, assets[idle]))
            text = f"Left out {count(idle.sum(), 'constant column')}: {listed}."
            notes.append(Note("constant-columns", "info", text))
        elif (idle := (originals := assets[columns.originals(returns)]) != assets).any():
            listed = some(
                f"{names.column(copy)} (same as {names.column(original)})"
                for copy, original in zip(assets[idle], originals[idle], strict=True)
            )
            text = f"Left out {count(idle.sum(), 'duplicated column')}: {listed}."
            notes.append(Note("duplicated-columns", "info", text))
        if idle.any():
            returns, assets = returns.compress(~idle, axis=1), assets[~idle]
        else:
            stale = stale_rows(returns, hindsight=True)
            if features:
                stale &= ~returns.any(axis=1)
            if not stale.any():
                break
            text = f"Left out {count(stale.sum(), 'stale day')} on which prices did not move"
            notes.append(Note("stale-days", "info", f"{text}: {_spells(days[stale], names)}."))
            returns, days = returns[~stale], days[~stale]
        if returns.size:
            columns = ColumnStats.of(returns)
    return Screened(returns, days, assets, columns, notes)


def stale_rows(returns: Floats, *, hindsight: bool) -> Mask:
    """Mark the days on which nine in ten prices stand still; NaN is a price that is not known.

    With one or two prices it must be the fifth day running. In `hindsight` such a run is marked
    from its first day; otherwise row t depends on rows up to t only.
    """
    known = _known_if_still(np.ascontiguousarray(returns))
    still = known >= 0
    stale = still & (
        (known == 0) | (known > _FEW_PRICES) | (rows_still(~still, still) >= STALE_RUN)
    )
    if hindsight:
        runs = np.cumsum(~still)
        return still & (np.bincount(runs, stale)[runs] > 0)
    return stale


def mostly_still(returns: Floats) -> Mask:
    """Mark the days on which nine in ten known prices stand still, however few are known."""
    return _known_if_still(np.ascontiguousarray(returns)) > 0


def rows_still(moved: Mask, still: Mask) -> NDArray[np.int32]:
    """Count the `still` rows since each price last `moved`, down the first axis. Gaps are neither.

    >>> returns = np.array([0.1, 0, np.nan, 0, 0.2, 0])
    >>> rows_still(np.abs(returns) > 0, returns == 0).tolist()
    [0, 1, 1, 2, 0, 1]
    """
    so_far = np.cumsum(still, axis=0, dtype=np.int32)
    return so_far - np.maximum.accumulate(so_far * moved, axis=0)


def require_numbers(frame: pd.DataFrame) -> None:
    for position, dtype in enumerate(frame.dtypes.tolist()):
        if dtype.kind in "iufb":
            continue
        column = frame.iloc[:, position]
        if (
            dtype.kind in "mM"
            or (pd.to_numeric(column, errors="coerce").isna() > column.isna()).any()
        ):
            raise InputError(
                f"column {column.name!r} holds {dtype} values, not returns. "
                "Dates belong in the index, and every column must be numeric."
            )


def require_finite(returns: Floats, names: Names) -> None:
    """Name the first missing or infinite value."""
    finite = np.isfinite(returns)
    if finite.all():
        return
    rows, columns = np.nonzero(~finite)
    what = "missing (NaN)" if np.isnan(returns[rows[0], columns[0]]) else "infinite"
    others = f", and {rows.size - 1:,} more are not finite" if rows.size > 1 else ""
    raise InputError(
        f"the return at {names.row(rows[0])}, {names.column(columns[0])} is {what}{others}. "
        "Fill or drop such values first; the commands do that for a file."
    )


def refuse_prices(returns: Floats, positive: Mask) -> None:
    """Refuse columns that are positive, and that move further in five rows than in one.

    Gross returns are positive too, but do not drift.
    """
    if positive.mean() <= 0.5 or len(returns) <= _WEEK:
        return
    levels = returns[:, positive]
    steps = np.diff(levels, axis=0)
    smooth = np.mean(steps**2, axis=0) < levels.var(axis=0)
    weekly = np.median(np.abs(levels[_WEEK:] - levels[:-_WEEK]), axis=0)
    drifting = weekly > _DRIFT * np.median(np.abs(steps), axis=0)
    if np.sum(smooth & drifting) > np.sum(np.ptp(returns, axis=0) > 0) / 2:
        raise InputError(
            "these look like prices, not returns: they are positive and each day is close to the "
            "last. Pass np.diff(np.log(prices), axis=0), or read a file with msbench.read_returns."
        )


def _spells(days: Indices, names: Names) -> str:
    rows = pd.RangeIndex(days[-1] + 1) if names.rows is None else pd.Index(names.rows)
    return stretches(rows, np.isin(np.arange(len(rows)), days))


@kernel
def _column_sums(returns: Floats, probe: Floats) -> Floats:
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


@kernel
def _link_copies(
    returns: Floats, mean: Floats, scale: Floats, keys: Floats, order: Indices, originals: Indices
) -> None:
    """Compare the columns whose `keys`, sorted by `order`, are as close as those of copies are."""
    # Standardised columns are sqrt(2 (1 - correlation)) apart, and their keys are no further.
    reach = np.sqrt(2 * _COPY_TOLERANCE)
    for rank in range(len(order)):
        for other in range(rank + 1, len(order)):
            if not keys[order[other]] - keys[order[rank]] <= reach:
                break
            first, later = min(order[rank], order[other]), max(order[rank], order[other])
            for sign in (1.0, -1.0):
                if first < originals[later] and _is_copy(returns, mean, scale, first, later, sign):
                    originals[later] = first


@kernel
def _is_copy(returns: Floats, mean: Floats, scale: Floats, i: int, j: int, sign: float) -> bool:
    """Tell whether two columns have a correlation of `sign`, and mostly the same daily changes.

    The changes must agree to 1% as well, since one wild day can make any correlation 1.
    """
    room, votes = 2 * _COPY_TOLERANCE * len(returns), 0
    last_a = last_b = 0.0
    for t in range(len(returns)):
        a, b = (returns[t, i] - mean[i]) / scale[i], sign * (returns[t, j] - mean[j]) / scale[j]
        room -= (a - b) ** 2
        if not room > 0:
            return False
        step_a, step_b = a - last_a, b - last_b
        if step_a or step_b:
            votes += 1 if abs(step_a - step_b) < _SAME_STEP * abs(step_a) else -1
        last_a, last_b = a, b
    return votes > 0


@kernel
def _known_if_still(returns: Floats) -> Integers:
    """Return each day's number of known prices if nine in ten stand still, and otherwise -1."""
    n_days, n_assets = returns.shape
    counts = np.empty(n_days, np.int64)
    for t in range(n_days):
        known = moved = 0
        for i in range(n_assets):
            known += returns[t, i] == returns[t, i]
            moved += abs(returns[t, i]) > 0
            if _ONE_IN * moved > n_assets:  # Most days are settled by their first few assets.
                break
        counts[t] = known if _ONE_IN * moved <= known else -1
    return counts
