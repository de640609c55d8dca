"""Joins the series of several files on their dates, and cuts them to the period asked for."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from msbench._options import ReadOptions
from msbench._text import count, day, some
from msbench.data._reader.grids import MAX_CELLS, check_size
from msbench.data._reader.layouts import DatedValues, merge_repeats
from msbench.data.book import Book
from msbench.data.frequency import drop_sparse_start, follows_hole, frequency_of
from msbench.errors import Caution, InputError, TooFewPrices, argument

logger = logging.getLogger(__name__)

# Rows before the period asked for, which give its first returns and show each asset's week.
_LEAD = 64


class Readings(NamedTuple):
    """What was read from `source`, as `read_as` says. `returns` are log returns."""

    source: str
    read_as: str
    prices: list[pd.DataFrame]
    returns: list[pd.DataFrame]
    volumes: list[pd.DataFrame]
    units: str | None
    notes: list[str]


def joined_book(
    parts: Readings,
    settings: ReadOptions,
    book_of: Callable[..., Book],
    keep_sparse_start: bool,
    continued: bool,
    closes: pd.Series | None,
) -> Book:
    """Return what `book_of` makes of all the parts, and log its notes."""
    source, returns, notes, first_prices = parts.source, parts.returns, parts.notes, pd.Series()
    levels = pd.DataFrame(index=pd.DatetimeIndex([]))
    start = None if settings.start is None else _period("start", settings.start).start_time
    if parts.prices:
        levels = between(join(parts.prices, notes), settings, source, lead=_LEAD)
        levels = levels if closes is None else _after(closes, levels, notes)
        first_prices = (levels > 0).idxmax().where((levels > 0).any())
        returns = [_price_returns(levels, start, notes), *returns]
    frame = between(join(returns, notes), settings, source, lead=_LEAD)
    # Among a model's few new rows, an asset with no return is late rather than unknown.
    wanted = drop_empty(frame.loc[start:], source, notes, keep_assets=continued)
    if start is None and not keep_sparse_start:
        frame = wanted = drop_sparse_start(wanted, notes)
    if len(holes := np.flatnonzero(follows_hole(wanted.index))):
        spans = (f"{wanted.index[i - 1].date()} to {wanted.index[i].date()}" for i in holes)
        notes.append(Caution(f"No rows from {some(spans, 3)}."))
    volume = join(parts.volumes, []).reindex_like(wanted) if parts.volumes else None
    book = book_of(
        drop_empty(frame[wanted.columns], source, [], keep_assets=True),
        start=start,
        first_prices=first_prices,
        volume=volume if volume is not None and (volume > 0).any(axis=None) else None,
        notes=notes,
    )
    frame = book.returns
    summary = (
        f"Read {source} as {frequency_of(wanted.index).name} {parts.read_as}: "
        f"{count(len(frame), 'return')} of {count(frame.shape[1], 'asset')}, {date_range(frame)}."
    )
    for note in (notes := [summary, *book.notes]):
        logger.log(logging.WARNING if isinstance(note, Caution) else logging.INFO, note)
    last_prices = levels.where(levels > 0).loc[: frame.index[-1]].ffill().tail(1).max()
    return replace(book, notes=notes, closes=last_prices, units=parts.units)


def _after(closes: pd.Series, prices: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Start from `closes` where the file has no price of its own by their date."""
    lacking = prices.columns[~(prices.loc[: closes.name] > 0).any()]
    if (known := closes.reindex(lacking).dropna()).empty:
        return prices
    notes.append(
        f"The first returns of {count(len(known), 'asset')} start from the saved prices of "
        f"{day(closes.name)}. If a split or dividend has restated those, give that date's row too."
    )
    return known.to_frame().T.combine_first(prices)[prices.columns]


def align_periods(panels: list[DatedValues]) -> None:
    """Give a week or month one date, since vendors stamp it with its first or last day.

    That is the latest date that any file has in it. Beside daily files, only a stamp on the day
    that opens the period moves, to the last trading day, before which its close is not known.
    """
    if len(panels) == 1:
        return
    periods = [frequency_of(panel.values.index).period for panel in panels]
    daily = [panel for panel, period in zip(panels, periods, strict=True) if period == "D"]
    dates = pd.DatetimeIndex(np.concatenate([panel.values.index for panel in daily or panels]))
    dates = dates[dates.day_of_week < 5] if daily else dates
    for panel, period in zip(panels, periods, strict=True):
        own = panel.values.index
        if period == "D" or not (stamps := own.to_period(period)).is_unique:
            continue
        opens = own.day_of_week == 0 if period == "W" else own.day == 1
        if daily and not opens.all():
            continue
        latest = dates.to_series().groupby(dates.to_period(period)).max().reindex(stamps)
        moved = pd.Series(latest.to_numpy(), own).fillna(own.to_series())
        panel.values = panel.values.rename(index=moved)
        panel.volume = None if panel.volume is None else panel.volume.rename(index=moved)


def join(frames: list[pd.DataFrame], notes: list[str]) -> pd.DataFrame:
    """Put files side by side; the pieces of an asset that several hold go end to end."""
    if len(frames) == 1:
        return frames[0]
    pieces: dict[str, list[pd.Series]] = {}
    for frame in frames:
        for name, column in frame.items():
            pieces.setdefault(name, []).append(column)
    dates = np.unique(np.concatenate([frame.index for frame in frames]))
    check_size("the set of files", len(dates) * len(pieces), MAX_CELLS, "dates times assets")
    overlaps: list[str] = []
    joined = {
        name: merge_repeats(pd.concat(parts).to_frame(), f"{name}, over the files", overlaps)[name]
        for name, parts in pieces.items()
    }
    notes += overlaps[:3] + [f"Likewise for {len(overlaps) - 3} more."] * (len(overlaps) > 3)
    return pd.DataFrame(joined, index=pd.DatetimeIndex(dates))


def cells(mask: pd.DataFrame) -> str:
    rows, columns = np.nonzero(mask.to_numpy())
    return some(
        f"{mask.columns[j]} {mask.index[i].date()}" for i, j in zip(rows, columns, strict=True)
    )


def date_range(frame: pd.DataFrame) -> str:
    return f"{frame.index[0].date()} to {frame.index[-1].date()}"


def _price_returns(
    prices: pd.DataFrame, start: pd.Timestamp | None, notes: list[str]
) -> pd.DataFrame:
    """Return each log return since the last known price, and name the faults from `start` on."""
    impossible = prices <= 0
    if impossible.loc[start:].any(axis=None):
        named = cells(impossible.loc[start:])
        notes.append(Caution(f"Zero or negative prices read as missing: {named}."))
    if closed := int(prices.loc[start:].isna().all(axis=1).sum()):
        notes.append(f"Skipped {count(closed, 'date')} with no price at all, such as holidays.")
    logs = np.log(prices.mask(impossible).dropna(how="all"))
    return (logs - logs.ffill().shift()).iloc[1:]


def between(frame: pd.DataFrame, settings: ReadOptions, source: str, lead: int = 0) -> pd.DataFrame:
    """Return the rows of the period asked for, after `lead` earlier ones."""
    first, stop = 0, len(frame)
    if settings.start is not None:
        first = (frame.index < _period("start", settings.start).start_time).sum()
    if settings.end is not None:
        stop = (frame.index <= _period("end", settings.end).end_time).sum()
    if len(frame) and first >= stop:
        raise InputError(
            f"{argument('start')} and {argument('end')} leave nothing of {source}, "
            f"which runs {date_range(frame)}."
        )
    return frame.iloc[max(first - lead, 0) : stop]


def _period(option: str, value: str | int | date) -> pd.Period:
    text = f"{value:%Y-%m-%d}" if isinstance(value, date) else str(value)
    try:
        if text[:4].isdigit():
            return pd.Period(text)
    except ValueError:
        pass
    raise InputError(f"{argument(option, value)}: write the date as 2020-01-31, 2020-01 or 2020.")


def drop_empty(
    frame: pd.DataFrame, source: str, notes: list[str], keep_assets: bool = False
) -> pd.DataFrame:
    empty = frame.isna().all()
    if empty.all():
        raise TooFewPrices(
            f"{source} has too few values: a return needs prices on two dates. If they are "
            f"returns, pass {argument('kind', 'returns')} and {argument('units')}."
        )
    empty &= not keep_assets
    if empty.any():
        notes.append(Caution(f"Left out for lack of values: {some(frame.columns[empty])}."))
    kept = frame.loc[:, ~empty].dropna(how="all")
    return kept.set_axis(pd.DatetimeIndex(kept.index, freq=None, name="date"))
