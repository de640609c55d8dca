"""Deals with the faults of real price files, and says what it did.

`clean` and `corrected` use hindsight. In `stale_days` and `clean_causally`, row t depends on rows
up to t only. All take log returns, dates by assets, with NaN where unknown.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Mask
from msbench._numerics.screen import Columns, stale_rows
from msbench._text import count, day, largest_moves, some, stretches, tally
from msbench.data._faults import Moves, middle, shifted
from msbench.errors import InputError

# A return that spans more missing rows than this says nothing about its own day.
_LONG_GAP = 5
_LARGEST_SCORE = 8
_CRASH = np.log(0.7)


@dataclass(frozen=True)
class Cleaned:
    """Complete returns, sentences on what was done, and which input values were replaced."""

    returns: pd.DataFrame
    notes: list[str]
    repaired: pd.DataFrame


def clean(returns: pd.DataFrame) -> Cleaned:
    """Return a matrix with no gaps, stale days, likely splits or bad ticks.

    Assets and dates are left out where too much would have to be made up.
    """
    notes: list[str] = []
    values = _values(returns)
    values[_after_long_gap(values)] = np.nan
    values, repaired = _correct(_like(returns, values), notes)
    stale = stale_rows(returns.to_numpy(float), hindsight=True)
    if stale.any():
        notes.append(
            f"Left out {count(stale.sum(), 'stale day')} on which prices did not move: "
            f"{stretches(returns.index, stale)}."
        )
    frame = _like(returns, values)[~stale]
    frame = _well_covered(_moving(frame, notes), notes)
    if (gaps := frame.isna()).any(axis=None):
        filled = count(gaps.sum().sum(), "missing return")
        notes.append(f"Filled {filled} from the market's move: {tally(gaps)}.")
    frame = _like(frame, _filled(_values(frame)))
    values = np.ascontiguousarray(frame)
    copies = Columns.of(values).originals(values) != np.arange(frame.shape[1])
    if copies.any():
        notes.append(f"A multiple of another asset: {some(frame.columns[copies])}.")
    return Cleaned(frame, notes, _like(returns, repaired))


def corrected(returns: pd.DataFrame) -> pd.DataFrame:
    """Return the same rows and gaps, with likely splits and bad ticks taken out."""
    return _like(returns, _correct(returns, [])[0])


def name_faults(returns: pd.DataFrame) -> list[str]:
    """Return sentences on the late listings, likely splits and bad ticks, changing nothing."""
    ticks, splits = Moves(_values(returns)).hindsight()
    notes = [
        f"Likely {fault}, left as they are: {largest_moves(returns, mask)}."
        for fault, mask in (("splits or spin-offs", splits), ("bad ticks", ticks))
        if mask.any()
    ]
    starts = returns.notna().idxmax()
    if len(late := starts[starts != returns.index[0]]):
        notes.append(
            f"Listed late: {some(f'{name} ({day(first)})' for name, first in late.items())}."
        )
    return notes


def stale_days(returns: pd.DataFrame) -> pd.Series:
    """Mark days on which nine in ten prices stand still.

    That happens by chance to one or two assets, so for them it must be the fifth day running.
    """
    return pd.Series(stale_rows(returns.to_numpy(float), hindsight=False), returns.index)


def clean_causally(returns: pd.DataFrame) -> pd.DataFrame:
    """Return the same shape with no NaN, for signals.

    A bad tick cannot be told from news on the day, so any move far from the market's is capped.
    """
    moves = Moves(_values(returns))
    cap = _LARGEST_SCORE * moves.scale
    # With few assets there is no market to measure against, and a crash must come through.
    several = (~np.isnan(moves.own)).sum(axis=1, keepdims=True) >= 5
    wild = several & (np.abs(moves.own) > cap)
    values = np.where(wild, moves.market + np.sign(moves.own) * cap, moves.returns)
    rebounds = shifted(moves.lone_ticks, 1)
    values[moves.jumps | rebounds | _after_long_gap(moves.returns)] = np.nan
    return _like(returns, _filled(values))


def usable_assets(past: pd.DataFrame) -> pd.Index:
    """Return the assets that moved through nearly all of `past` and still trade at its end."""
    known = past.notna()
    return past.columns[
        (known.mean() >= 0.6)
        & known.iloc[: _slack(len(past)) + 1].any()
        & known.iloc[-_LONG_GAP:].any()
        & _moves(past)
    ]


def _values(returns: pd.DataFrame) -> Floats:
    if returns.empty:
        raise InputError("there are no returns to clean.")
    values = returns.to_numpy(float)
    return np.where(np.isfinite(values), values, np.nan)


def _like(frame: pd.DataFrame, values: Floats | Mask) -> pd.DataFrame:
    return pd.DataFrame(values, frame.index, frame.columns)


def _correct(returns: pd.DataFrame, notes: list[str]) -> tuple[Floats, Mask]:
    moves = Moves(_values(returns))
    ticks, splits = moves.hindsight()
    rebounds = shifted(ticks, 1)
    repaired = ticks | rebounds | splits
    market = middle(np.where(repaired, np.nan, moves.returns))[:, None]
    own = moves.returns - market
    # The prices on either side of a bad tick are right, so the two days keep their sum.
    half = (own + shifted(own, -1)) / 2
    values = np.select(
        [splits, ticks, rebounds], [market, market + half, market + shifted(half, 1)], moves.returns
    )

    if splits.any():
        named = largest_moves(returns, splits)
        notes.append(f"Likely splits or spin-offs, set to the market's move: {named}.")
    crowded = ticks.sum(axis=1) >= 5
    if (lone := ticks & ~crowded[:, None]).any():
        named = largest_moves(returns, lone)
        notes.append(f"Likely bad ticks, undone the next day and smoothed out: {named}.")
    if crowded.any():
        days = (
            f"{day(returns.index[i])} ({ticks[i].sum()} assets)" for i in np.flatnonzero(crowded)
        )
        notes.append(f"Days of many bad ticks, undone next day and smoothed out: {some(days)}.")
    if (crashes := (moves.returns < _CRASH) & (moves.returns < -3 * moves.scale) & ~repaired).any():
        notes.append(f"Large falls kept as real: {largest_moves(returns, crashes)}.")
    return values, repaired


def _after_long_gap(values: Floats) -> Mask:
    known = ~np.isnan(values)
    rows = np.arange(1, len(values) + 1)[:, None]
    previous = shifted(np.maximum.accumulate(known * rows), 1)
    return known & (previous > 0) & (rows - previous > _LONG_GAP + 1)


def _filled(values: Floats) -> Floats:
    """Fill gaps with the market's move, times the asset's past sensitivity to it."""
    missing = np.isnan(values)
    market = middle(values)[:, None]
    together = np.cumsum(market * np.nan_to_num(values), axis=0)
    alone = np.cumsum(~missing * market**2, axis=0)
    measured = (np.cumsum(~missing, axis=0) >= 20) & (alone > 0)
    beta = np.divide(together, alone, out=np.ones_like(alone), where=measured)
    return np.where(missing, beta * market, values)


def _moves(frame: pd.DataFrame) -> pd.Series:
    varies = frame.max() - frame.min() > 1e-12
    return varies & ((frame == 0).sum() < 0.95 * frame.count())


def _moving(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    moving = _moves(frame)
    if not moving.any():
        raise InputError("no asset has returns that vary; the prices are constant, or too few.")
    if not moving.all():
        notes.append(f"Left out as constant, or nearly so: {some(frame.columns[~moving])}.")
    return frame.loc[:, moving]


def _slack(rows: int) -> int:
    """Return how many rows an asset may lack at either end."""
    return max(1, min(rows // 50, 20))


def _well_covered(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Keep the span that most assets cover, and the assets that cover it."""
    known = frame.notna().to_numpy()
    first, last = known.argmax(axis=0), len(known) - 1 - known[::-1].argmax(axis=0)
    slack = _slack(len(known))
    # The latest days matter most, so the span runs on while a fair share of the assets does.
    end = np.sort(last)[-max(1, len(last) // 4)]
    trading = last >= end - slack
    starts = np.unique(first[trading])
    # An asset counts for more than a day, or one long history would crowd out all others.
    assets = (trading & (first <= starts[:, None] + slack)).sum(axis=1)
    start = starts[np.argmax(assets**2 * (end - starts + 1))]
    listed = first <= start + slack
    for rows, where, edge in ((start, "before", start), (len(known) - 1 - end, "after", end)):
        if rows:
            notes.append(
                f"Left out {count(rows, 'row')} {where} {day(frame.index[edge])}, where too few "
                "of the assets have prices."
            )
    span, kept = slice(start, end + 1), listed & trading
    thin = known[span][:, kept].mean(axis=1) < 0.5
    patchy = kept & (known[span][~thin].mean(axis=0) < 0.6)
    for left_out, why, rows in (
        (~listed, "listed late", first),
        (listed & ~trading, "ending early", last),
        (patchy, "with long gaps, starting", first),
    ):
        if left_out.any():
            named = (
                f"{frame.columns[k]} ({day(frame.index[rows[k]])})"
                for k in np.flatnonzero(left_out)
            )
            notes.append(f"Left out {count(left_out.sum(), 'asset')} {why}: {some(named)}.")
    if thin.any():
        notes.append(
            f"Left out {count(thin.sum(), 'day')} on which most assets have no price: "
            f"{stretches(frame.index[span], thin)}."
        )
    if not (kept & ~patchy).any():
        raise InputError("the assets have too few dates in common; give files with one calendar.")
    return frame.iloc[span].loc[~thin, kept & ~patchy]
