"""Users' price and return files, as log returns by date and asset."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from msbench._options import ReadOptions, Units
from msbench._parameters import check_arguments
from msbench._text import count, date_range, some
from msbench.data._reader.files import Source
from msbench.data._reader.layouts import DatedValues
from msbench.data._reader.quantities import not_prices, recognise
from msbench.data._reader.sources import read_panels
from msbench.data._reader.table import with_all_doubts
from msbench.data.book import Book, with_dates
from msbench.data.book.continuation import after_closes
from msbench.data.frequency import drop_sparse_start, follows_hole, frequency_of
from msbench.data.returns.conversion import described, log_prices, log_returns
from msbench.data.returns.joining import align_periods, between, drop_empty, join, period
from msbench.errors import InputError, argument
from msbench.notes import Note, collecting, deferring, inform, warn

# Rows before the period asked for, which give its first returns and show each asset's week.
_LEAD = 64
# Up to this many returns may all be gains by chance, and would then be mistaken for prices.
_GAINS_RUNNING = 5


class _Quantities(NamedTuple):
    """The tables of `source` by what they hold. `returns` are log returns."""

    source: str
    read_as: str
    prices: list[pd.DataFrame]
    returns: list[pd.DataFrame]
    volumes: list[pd.DataFrame]
    units: Units | None


def read_returns(*paths: Source, **options: Any) -> pd.DataFrame:
    """Read prices or returns from files or frames, and return log returns on one calendar.

    The returns are as given: suspected faults are logged and left in.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of prices or returns.
    **options
        As for `read_history`.

    Returns
    -------
    DataFrame, dates by assets
        Log returns, oldest first, with NaN where unknown.
    """
    returns = read_history(*paths, **options).returns
    starts = returns.notna().idxmax()
    if len(late := starts[starts != returns.index[0]]):
        warn("listed-late", f"Listed late: {with_dates(late)}.")
    return returns


def read_history(
    *paths: Source,
    calendar: str | None = None,
    repair: bool = False,
    causal: bool = False,
    continued: bool = False,
    keep_sparse_start: bool = False,
    closes: pd.Series | None = None,
    moved: pd.DataFrame | None = None,
    paced_by: Callable[[pd.Index], Iterable[str]] | None = None,
    pace: int | None = None,
    **options: Any,
) -> Book:
    """Read as `read_returns` does, keeping the volumes, the frequency and the notes.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of prices or returns.
    calendar, repair, causal, continued, moved, paced_by, pace
        As for `Book.of`.
    keep_sparse_start : bool
        Whether to keep a sparser beginning, such as monthly rows before daily ones. It is also kept
        with `start` or `causal`.
    closes : Series, optional
        Prices by asset, named by their date, from which a file that starts later takes its first
        returns. All NaN says that the earlier rows were returns.
    **options
        `start` and `end` select a period. The others overrule what the reader works out from the
        file: `kind`, `units`, `date_column`, `asset_column`, `value_column`, `table`, `date_order`,
        `decimal`, `encoding` and `timezone`.

    Returns
    -------
    Book
        The log returns, with what is known about them.
    """
    settings = ReadOptions(**check_arguments(ReadOptions, options))
    after_returns = closes is not None and closes.isna().all()
    with deferring() as notes:
        read = with_all_doubts(partial(_quantities, paths, after_returns), settings)
        start = None if settings.start is None else period("start", settings.start).start_time
        prices, returns = pd.DataFrame(index=pd.DatetimeIndex([])), read.returns
        if read.prices:
            prices = between(join(read.prices), settings, read.source, lead=_LEAD)
            prices = prices if closes is None else after_closes(closes, prices)
            returns = [_price_returns(prices, start), *returns]
        frame = between(join(returns), settings, read.source, lead=_LEAD)
        # New rows for a saved model keep their empty assets, so that those are reported as late.
        wanted = drop_empty(frame.loc[start:], read.source, keep_assets=continued)
        if start is None and not (keep_sparse_start or causal):
            frame = wanted = drop_sparse_start(wanted)
        dates, priced = wanted.index, prices > 0
        if len(holes := np.flatnonzero(follows_hole(dates))):
            spans = (f"{dates[i - 1].date()} to {dates[i].date()}" for i in holes)
            warn("missing-rows", f"No rows from {some(spans, 3)}.")
        book = Book.of(
            drop_empty(frame[wanted.columns], read.source, keep_assets=True),
            calendar=calendar,
            causal=causal,
            continued=continued,
            moved=moved,
            paced_by=paced_by,
            pace=pace,
            repair=repair,
            start=start,
            first_prices=priced.idxmax().where(priced.any()) if read.prices else pd.Series(),
            volume=_volume(read.volumes, wanted),
        )
        frame = book.returns
        size = f"{count(len(frame), 'return')} of {count(frame.shape[1], 'asset')}"
        summary = f"Read {read.source} as {frequency_of(dates).name} {read.read_as}: {size}"
        notes.insert(0, Note("read-returns", "info", f"{summary}, {date_range(frame)}."))
    last_prices = prices.where(priced).loc[: frame.index[-1]].ffill().tail(1).max()
    return replace(book, notes=notes, closes=last_prices, units=read.units)


def _quantities(
    paths: tuple[Source, ...], after_returns: bool, settings: ReadOptions
) -> _Quantities:
    panels = read_panels(paths, settings, "assets")
    align_periods(panels)
    left_out: dict[str, list[DatedValues]] = {"rates": [], "volumes": [], "labels": []}
    prices, returns, volumes, read = [], [], [], []
    units = None
    for panel in panels:
        expected = after_returns and len(panel.values) <= _GAINS_RUNNING
        kind = settings.kind or recognise(panel, has_units=expected or settings.units is not None)
        if kind in left_out:
            left_out[kind].append(panel)
            continue
        if panel.volume is not None:
            volumes.append(panel.volume)
        if kind == "prices":
            prices.append(panel.values)
        else:
            values, units = log_returns(panel, kind, settings.units, after_returns)
            returns.append(values)
        name = described(kind, None if kind == "prices" else units)
        read.append(f"{name} ({panel.field})" if panel.field else name)
    source = _source(panels)
    if not read:
        kind = next(kind for kind in left_out if left_out[kind])
        raise not_prices(left_out[kind][0], kind)
    if rates := _source(left_out["rates"]):
        warn("mixed-quantities", f"Left out {rates}, as rates or yields are no prices.")
    if labels := _source(left_out["labels"]):
        inform("labels-file", f"Left out {labels}, as labels are no prices.")
    volumes += [panel.values for panel in left_out["volumes"]]
    if settings.units and not returns:
        raise InputError(
            f"{argument('units')} is for returns, but {source} seems to hold prices; drop "
            f"{argument('units')}, or pass {argument('kind', 'returns')}."
        )
    return _Quantities(source, " and ".join(dict.fromkeys(read)), prices, returns, volumes, units)


def _price_returns(prices: pd.DataFrame, start: pd.Timestamp | None) -> pd.DataFrame:
    """Return each log return since the last known price, and name the faults from `start` on."""
    logs = log_prices(prices, start)
    if closed := int(prices.loc[start:].isna().all(axis=1).sum()):
        dates = count(closed, "date")
        inform("empty-dates", f"Skipped {dates} with no price at all, such as holidays.")
    return (logs - logs.ffill().shift()).iloc[1:]


def _volume(volumes: list[pd.DataFrame], returns: pd.DataFrame) -> pd.DataFrame | None:
    if not volumes:
        return None
    with collecting(quiet=True):  # overlaps matter only in the prices
        volume = join(volumes).reindex_like(returns)
    return volume if (volume > 0).any(axis=None) else None


def read_series(*paths: Source, **options: Any) -> pd.DataFrame:
    """Read dated series as they stand, without turning them into returns.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of dated numbers, which may be negative.
    **options
        As for `read_history`, from `start` to `timezone`.

    Returns
    -------
    DataFrame, dates by series
        Oldest first, with NaN where a series has no value.
    """
    settings = ReadOptions(**check_arguments(ReadOptions, options))
    with deferring() as notes:
        panels = with_all_doubts(partial(read_panels, paths, purpose="series"), settings)
        if len({frequency_of(panel.values.index).name for panel in panels}) == 1:
            align_periods(panels)
        source, frame = _source(panels), join([panel.values for panel in panels])
        frame = drop_empty(between(frame, settings, source), source)
        size = f"{frame.shape[1]} series on {count(len(frame), 'date')}"
        notes.insert(0, Note("read-series", "info", f"Read {source}: {size}, {date_range(frame)}."))
    return frame


def _source(panels: list[DatedValues]) -> str:
    return some(dict.fromkeys(panel.source for panel in panels), 3)
