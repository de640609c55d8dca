"""Users' price and return files, as log returns by date and asset."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from msbench._options import ReadOptions, Units
from msbench._parameters import check_arguments
from msbench._text import count, some
from msbench.data._reader.files import Source
from msbench.data._reader.layouts import DatedValues
from msbench.data._reader.quantities import looks_like, recognise, units_of
from msbench.data._reader.sources import read_panels
from msbench.data._reader.table import with_all_doubts
from msbench.data.book import Book, with_dates
from msbench.data.frequency import frequency_of
from msbench.data.returns.joining import (
    Readings,
    align_periods,
    between,
    cells,
    date_range,
    drop_empty,
    join,
    joined_book,
)
from msbench.errors import Caution, InputError, argument

logger = logging.getLogger(__name__)

# A series with more zero or negative values than this is a rate or a spread, and no price.
_MOST_IMPOSSIBLE_PRICES = 3
# This many returns may well all be gains, and then they look like prices.
_GAINS_RUNNING = 5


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
        logger.warning(f"Listed late: {with_dates(late)}.")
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
    **options: Any,
) -> Book:
    """Read as `read_returns` does, keeping the volumes, the frequency and the notes.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of prices or returns.
    calendar, repair, causal, continued, moved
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
    parts = with_all_doubts(partial(_read_parts, paths, after_returns), settings)
    book_of = partial(
        Book.of, calendar=calendar, causal=causal, continued=continued, moved=moved, repair=repair
    )
    return joined_book(parts, settings, book_of, keep_sparse_start or causal, continued, closes)


def _read_parts(paths: tuple[Source, ...], after_returns: bool, settings: ReadOptions) -> Readings:
    panels = read_panels(paths, settings, keep_extras=False)
    align_periods(panels)
    prices, returns, volumes, read = [], [], [], []
    units = None
    for panel in panels:
        expected = after_returns and len(panel.values) <= _GAINS_RUNNING
        kind = settings.kind or recognise(panel, has_units=expected or settings.units is not None)
        if kind == "labels":
            panel.notes.append(f"Left out {panel.source}, which holds labels.")
            continue
        if kind == "volumes":
            volumes.append(panel.values)
            continue
        if panel.volume is not None:
            volumes.append(panel.volume)
        if kind == "prices":
            prices.append(panel.values)
            name = "prices"
        else:
            units = settings.units or ("decimal" if kind == "gross-returns" else units_of(panel))
            returns.append(_log_returns(panel, kind, units))
            name = "simple returns" if kind == "returns" else kind.replace("-", " ")
            name += " in percent" if units == "percent" else " in decimals"
        read.append(f"{name} ({panel.field})" if panel.field else name)
    source = _source(panels)
    if not read:
        held = "volumes" if volumes else "labels"
        raise InputError(
            f"{source} seems to hold {held}; if they are prices, pass {argument('kind', 'prices')}."
        )
    if settings.units and not returns:
        raise InputError(
            f"{argument('units')} is for returns, but {source} seems to hold prices; drop "
            f"{argument('units')}, or pass {argument('kind', 'returns')}."
        )

    notes = [note for panel in panels for note in panel.notes]
    return Readings(
        source, " and ".join(dict.fromkeys(read)), prices, returns, volumes, units, notes
    )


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
    panels = with_all_doubts(partial(read_panels, paths, keep_extras=True), settings)
    if len({frequency_of(panel.values.index).name for panel in panels}) == 1:
        align_periods(panels)
    notes = [note for panel in panels for note in panel.notes]
    source = _source(panels)
    frame = between(join([panel.values for panel in panels], notes), settings, source)
    frame = drop_empty(frame, source, notes)
    size = f"{frame.shape[1]} series on {count(len(frame), 'date')}"
    logger.info(f"Read {source}: {size}, {date_range(frame)}.")
    for note in notes:
        logger.info(note)
    return frame


def kind_of_series(values: pd.Series) -> str:
    """Tell from its numbers whether a series is "levels", or which `Quantity` it is."""
    looks = looks_like(values)
    if looks == "gross-returns" or (looks == "returns" and (values < 0).any()):
        return looks
    is_level = looks == "rates" or (values <= 0).sum() > _MOST_IMPOSSIBLE_PRICES
    return "levels" if is_level else "prices"


def units_of_series(returns: pd.Series) -> Units:
    """Tell from their name and size whether dated returns are in percent."""
    name = str(returns.name)
    return units_of(DatedValues(name, returns.to_frame(name), None, "", False, []))


def _source(panels: list[DatedValues]) -> str:
    return some(dict.fromkeys(panel.source for panel in panels), 3)


def _log_returns(panel: DatedValues, kind: str, units: Units) -> pd.DataFrame:
    values = panel.values / 100 if units == "percent" else panel.values
    if kind == "log-returns":
        return values
    simple = values - 1 if kind == "gross-returns" else values
    if (ruin := simple <= -1).any(axis=None):
        if ruin.sum().sum() > max(2, 0.01 * simple.count().sum()):
            raise InputError(
                f"{panel.source}: read as {kind} in {units}, it has many losses of 100% or more "
                f"({cells(ruin)}). Check {argument('kind')} and {argument('units')}; "
                "divide basis points by 100 first."
            )
        panel.notes.append(Caution(f"Losses of 100% or more read as missing: {cells(ruin)}."))
    return np.log1p(simple.mask(ruin))
