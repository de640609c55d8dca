"""Makes complete matrices of returns for fits, and says what that took.

`clean` and `corrected` use hindsight. In `stale_days`, `clean_causally` and `bound_causally`, row t
depends on rows up to t only. All take log returns, dates by assets, with NaN where unknown.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers, Mask
from msbench._numerics.screen import ColumnStats, stale_rows
from msbench._text import count, day, some, stretches, tally
from msbench.data.book import COARSE, CONSTANT, LONG_GAP, Book, with_dates
from msbench.data.book.calendar import compounded
from msbench.data.book.faults import Moves, middle
from msbench.data.book.spans import rows_since
from msbench.errors import InputError, argument
from msbench.notes import Note, inform, keeps_notes, warn

# An asset with prices on fewer of the rows than this would be mostly made up.
_LEAST_COVERAGE = 0.6
# A row is thin if it would be mostly made up. Far fewer assets may have a day off, since returns
# made up on the same day of every week would become a state of their own.
_MOST_MISSING, _MOST_RESTING = 0.5, 0.1
# A beta from fewer returns than this is worse than a guess of 1.
_FEWEST_FOR_BETA = 20
# An asset is constant if its returns differ only by rounding, or if this share of them are zero.
_ROUNDING, _MOST_ZEROS = 1e-12, 0.95
# Filling a few rows costs less than losing an asset. So one may lack a month of daily rows at the
# start and a month at the end, unless that is more than a fiftieth or a tenth of all rows.
_LATE_ROWS, _LATE_SHARE, _EARLY_SHARE = 20, 0.02, 0.1
# If exactly half of the assets run on for this share of the rows, the others were delisted.
_DELISTED_SHARE = 0.2
_APART = "the assets have too few dates in common; give files with one calendar."


@dataclass(frozen=True)
class Cleaned:
    """The dates and assets that can be fitted, in three versions of their log returns.

    Attributes
    ----------
    given : DataFrame
        As in the book, with NaN where there is none. Report figures from these.
    returns : DataFrame
        The same with the gaps filled, in a way that keeps each asset's total. A date on which
        much of the book is closed would be mostly made up, so it is compounded into the next.
    bounded : DataFrame
        The same with suspected bad ticks smoothed and suspected splits capped. Fit on these.
    notes : list of Note
        What was done.
    """

    given: pd.DataFrame
    returns: pd.DataFrame
    bounded: pd.DataFrame
    notes: list[Note]


@keeps_notes
def clean(returns: Book | pd.DataFrame, *, repair: bool = False) -> Cleaned:
    """Fill the gaps of a book, leaving out assets and dates where too much would be made up.

    Parameters
    ----------
    returns : Book or DataFrame
        Log returns, dates by assets. A frame is first made a book, whose notes then lead the
        result's.
    repair : bool
        Whether to take suspected splits and bad ticks out of every version.

    Returns
    -------
    Cleaned
        The returns as given, with gaps filled, and with suspects bounded too.
    """
    book = returns if isinstance(returns, Book) else Book.of(returns, repair=repair)
    whole, faults = book.returns, book.faults
    if repair:
        whole = faults.replace(whole, faults.repaired)
    given = _well_covered(_moving(whole, book.coarse), book)
    spans = np.minimum(np.ceil(book.spans), rows_since(whole.notna().to_numpy()))
    spans = spans[given.columns].to_numpy(int)
    thin = thin_rows(given, book)
    if thin.any():
        inform(
            "thin-rows",
            f"For fits, {count(thin.sum(), 'date')} on which much of the book has no price count "
            f"with the next: {stretches(given.index, thin)}.",
        )
    if (gaps := given[~thin].isna()).any(axis=None):
        filled = count(gaps.sum().sum(), "missing return")
        inform("filled-gaps", f"For fits, filled {filled} from the market's move: {tally(gaps)}.")

    def complete(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame[given.columns]
        filled = _like(frame, _filled(_values(frame), spans, hindsight=True))
        return without_rows(filled.loc[given.index], thin)

    bounded = filled_in = complete(whole)
    if faults.suspects.any() and not repair:
        bounded = complete(faults.replace(whole, faults.bounded))
    values = np.ascontiguousarray(bounded)
    copies = ColumnStats.of(values).originals(values) != np.arange(given.shape[1])
    if copies.any():
        inform("copied-assets", f"A multiple of another asset: {some(given.columns[copies])}.")
    return Cleaned(given, filled_in, bounded, notes=[])


def thin_rows(returns: pd.DataFrame, book: Book) -> Mask:
    """Mark the rows of a part of `book` on which most assets have no price, or many a day off."""
    resting = book.resting.reindex(returns.index, columns=returns.columns, fill_value=False)
    missing = returns.isna().to_numpy().mean(axis=1)
    return (missing > _MOST_MISSING) | (resting.to_numpy().mean(axis=1) > _MOST_RESTING)


def without_rows(returns: pd.DataFrame, dropped: Mask) -> pd.DataFrame:
    """Compound the `dropped` rows into the next that is kept."""
    if dropped.all() or not dropped.any():
        return returns[~dropped]
    return _like(returns[~dropped], compounded(returns.to_numpy(), np.flatnonzero(~dropped)))


def corrected(returns: pd.DataFrame) -> pd.DataFrame:
    """Take out the suspected splits and bad ticks, with hindsight.

    Parameters
    ----------
    returns : DataFrame, dates by assets
        Log returns, oldest first, with NaN where unknown.

    Returns
    -------
    DataFrame
        The same rows, columns and gaps.
    """
    values = _values(returns)
    faults = Moves(values).hindsight()
    return faults.replace(_like(returns, values), faults.repaired)


def stale_days(returns: pd.DataFrame) -> pd.Series:
    """Mark days on which nine in ten prices stand still.

    That happens by chance to one or two assets, so for them it must be the fifth day running.

    Parameters
    ----------
    returns : DataFrame, dates by assets
        Log returns, oldest first, with NaN where unknown.

    Returns
    -------
    Series of bool, by date
        True on the stale days.
    """
    return pd.Series(stale_rows(returns.to_numpy(float), hindsight=False), returns.index)


def clean_causally(returns: pd.DataFrame) -> pd.DataFrame:
    """Fill the gaps without hindsight, keeping every move and each asset's total.

    Parameters
    ----------
    returns : DataFrame, dates by assets
        Log returns, oldest first, with NaN where unknown.

    Returns
    -------
    DataFrame
        The same rows and columns, with no NaN.
    """
    values = _values(returns)
    return _like(returns, _filled(values, rows_since(~np.isnan(values)), hindsight=False))


def bound_causally(returns: pd.DataFrame, usual: Floats | None = None) -> pd.DataFrame:
    """Fill the gaps and cap wild moves without hindsight, for filters of states.

    Parameters
    ----------
    returns : DataFrame, dates by assets
        Log returns, oldest first, with NaN where unknown.
    usual : ndarray of shape (assets,), optional
        How far each asset usually strayed from the market before the first row, if that is known.

    Returns
    -------
    DataFrame
        The same rows and columns, with no NaN.
    """
    values = _values(returns)
    spans = rows_since(~np.isnan(values))
    values[long := spans > LONG_GAP + 1] = np.nan
    bounded = Moves(values, usual).bounded_causally()
    return _like(returns, _filled(bounded, spans * ~long, hindsight=False))


def usual_moves(returns: pd.DataFrame) -> Floats:
    """Return how far each asset usually strays from the market in a row, after the last."""
    return Moves(np.vstack([_values(returns), np.zeros(returns.shape[1])])).scale[-1]


def usable_assets(past: pd.DataFrame) -> pd.Index:
    """Find the assets that moved through nearly all of a window and still trade at its end.

    Parameters
    ----------
    past : DataFrame, dates by assets
        The window's log returns, with NaN where unknown.

    Returns
    -------
    Index
        The assets' names.
    """
    known = past.notna()
    return past.columns[
        (known.mean() >= _LEAST_COVERAGE)
        & known.iloc[: _slack(len(past)) + 1].any()
        & known.iloc[-LONG_GAP:].any()
        & _moves(past)
    ]


def _values(returns: pd.DataFrame) -> Floats:
    if returns.empty:
        raise InputError("there are no returns to clean.")
    values = returns.to_numpy(float)
    return np.where(np.isfinite(values), values, np.nan)


def _like(frame: pd.DataFrame, values: Floats | Mask) -> pd.DataFrame:
    return pd.DataFrame(values, frame.index, frame.columns)


def _filled(values: Floats, spans: Integers, hindsight: bool) -> Floats:
    """Fill gaps with the market's move, times the asset's past sensitivity to it.

    What was filled in is subtracted from the return after the gap, so the total is kept. With
    `hindsight`, the rest of that return is spread evenly over a long gap.
    """
    gappy = np.isnan(values).any(axis=0)
    if not gappy.any():
        return values
    market = middle(np.where(spans > LONG_GAP + 1, np.nan, values))[:, None]
    values = values.copy()
    values[:, gappy] = _fill_from(market, values[:, gappy], spans[:, gappy], hindsight)
    return values


def _fill_from(market: Floats, values: Floats, spans: Integers, hindsight: bool) -> Floats:
    """An asset's beta comes from its earlier one-row returns, and is 1 until there are enough."""
    missing, long = np.isnan(values), spans > LONG_GAP + 1
    single = spans == 1
    together = np.cumsum(market * np.where(single, values, 0), axis=0)
    alone = np.cumsum(single * market**2, axis=0)
    measured = (np.cumsum(single, axis=0) >= _FEWEST_FOR_BETA) & (alone > 0)
    expected = market * np.divide(together, alone, out=np.ones_like(alone), where=measured)
    filled = np.where(missing, expected, values)

    rows, assets = np.nonzero(spans > 1)
    so_far = np.cumsum(np.where(missing, expected, 0), axis=0)
    before = rows - spans[rows, assets]
    filled[rows, assets] -= so_far[rows, assets] - np.where(before < 0, 0, so_far[before, assets])
    if hindsight:
        for row, asset in zip(*np.nonzero(long), strict=True):
            gap = slice(max(row - spans[row, asset] + 1, 0), row + 1)
            surprise = filled[row, asset] - expected[row, asset]
            filled[gap, asset] = expected[gap, asset] + surprise / (gap.stop - gap.start)
    return filled


def _moves(frame: pd.DataFrame) -> pd.Series:
    values = frame.to_numpy(float)
    spread = np.fmax.reduce(values, initial=-np.inf) - np.fmin.reduce(values, initial=np.inf)
    moving = (values == 0).sum(axis=0) < _MOST_ZEROS * (~np.isnan(values)).sum(axis=0)
    return pd.Series((spread > _ROUNDING) & moving, frame.columns)


def _moving(frame: pd.DataFrame, coarse: pd.Index) -> pd.DataFrame:
    if len(coarse) == frame.shape[1]:
        raise InputError(
            f"{COARSE.lower()}: {some(coarse)}. A fit would find only flat, up and down; give "
            "prices with more decimals, or a row a week."
        )
    if len(coarse):
        warn("left-out-coarse", f"Left out as too coarse: {some(coarse)}.")
    frame = frame.drop(columns=coarse)
    moving = _moves(frame)
    if not moving.any():
        raise InputError(CONSTANT)
    if not moving.all():
        constant = some(frame.columns[~moving])
        inform("left-out-constant", f"Left out as constant, or nearly so: {constant}.")
    return frame.loc[:, moving]


def _slack(rows: int) -> int:
    """Return how many rows an asset may lack at the start."""
    return max(1, min(int(_LATE_SHARE * rows), _LATE_ROWS))


def _last_row(first: Integers, last: Integers, n_rows: int) -> int:
    """Return the last row that most assets reach, so that one fresher file does not drop them."""
    rows = np.arange(n_rows)
    alive = np.sort(first).searchsorted(rows, "right") - np.sort(last).searchsorted(rows)
    most, half = rows[2 * alive > alive.max()][-1], rows[2 * alive >= alive.max()][-1]
    return half if half - most > _DELISTED_SHARE * n_rows else most


def _well_covered(frame: pd.DataFrame, book: Book) -> pd.DataFrame:
    """Keep the span that most assets cover, and the assets that cover it."""
    known = frame.notna().to_numpy()
    first, last = known.argmax(axis=0), len(known) - 1 - known[::-1].argmax(axis=0)
    dense = known.sum(axis=0) >= _LEAST_COVERAGE * (last - first + 1)
    if not dense.any():
        raise InputError(_APART)
    end = _last_row(first[dense], last[dense], len(known))
    trading = last >= end - max(1, min(int(_EARLY_SHARE * len(known)), book.periods_per_year // 12))
    starts, slack = np.unique(first[trading & dense & (first <= end)]), _slack(len(known))
    # Maximise days times assets squared. With days times assets, one long history could win alone.
    assets = (trading & dense & (first <= starts[:, None] + slack)).sum(axis=1)
    start = starts[np.argmax(assets**2 * (end - starts + 1))]
    listed = first <= min(start + slack, end)
    if start:
        inform(
            "thin-start",
            f"Left out {count(start, 'row')} before {day(frame.index[start])}, where too few of "
            "the assets have prices.",
        )
    if later := len(known) - 1 - end:
        (warn if len(book.overdue) else inform)(
            "thin-end",
            f"Left out {count(later, 'row')} after {day(frame.index[end])}, where only these "
            f"have prices: {some(frame.columns[last > end])}.",
        )
    span, kept = slice(start, end + 1), listed & trading & dense
    thin = (~known[span][:, kept]).mean(axis=1) > _MOST_MISSING
    patchy = ~dense | kept & (known[span][~thin].mean(axis=0) < _LEAST_COVERAGE)
    hint = f" {argument('calendar')} puts the book on the dates of one of them."
    for code, left_out, why, rows, advice in (
        ("left-out-late", dense & ~listed, "listed late", first, ""),
        ("left-out-early", dense & listed & ~trading, "ending early", last, ""),
        ("left-out-patchy", patchy, "with prices on too few dates, starting", first, hint),
    ):
        if left_out.any():
            named = with_dates(pd.Series(frame.index[rows], frame.columns)[left_out])
            warn(code, f"Left out {count(left_out.sum(), 'asset')} {why}: {named}.{advice}")
    if not (kept & ~patchy).any():
        raise InputError(_APART)
    return frame.iloc[span].loc[:, kept & ~patchy]
