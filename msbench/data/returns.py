"""Users' price and return files, as log returns by date and asset."""

import logging
from collections import Counter
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench._options import ReadOptions, Units
from msbench._parameters import check_arguments
from msbench._text import count, some, tally
from msbench.data._reader.calendar import side_by_side
from msbench.data._reader.files import MAX_CELLS, check_size
from msbench.data._reader.layouts import DatedValues, merge_repeats, to_panel
from msbench.data._reader.quantities import looks_like, recognise, units_of
from msbench.data._reader.table import Table, open_table
from msbench.data.cleaning import name_faults
from msbench.data.frequency import drop_sparse_start, follows_hole, frequency_of
from msbench.errors import InputError, argument

logger = logging.getLogger(__name__)

_MISSING_CODES = [-99.99, -999, -9999]
# A series with more zero or negative values than this is a rate or a spread, and no price.
_MOST_IMPOSSIBLE_PRICES = 3
_SUFFIXES = {".csv", ".tsv", ".txt", ".gz", ".zip", ".parquet", ".pq", ".xlsx", ".xls", ".ods"}


@dataclass(frozen=True)
class History:
    """Log returns, volumes on the same dates where given, and what the reader had to say."""

    returns: pd.DataFrame
    volume: pd.DataFrame | None
    periods_per_year: int
    notes: list[str]


def read_returns(*paths: str | PathLike[str], **options: Any) -> pd.DataFrame:
    """Return log returns, dates by assets, oldest first, from files of prices or returns.

    Unknown returns are NaN. Likely faults are logged but stay; `cleaning.clean` corrects them.
    The options are the fields of `ReadOptions`.
    """
    returns = read_history(*paths, **options).returns
    for note in name_faults(returns):
        logger.warning(note)
    return returns


def read_history(
    *paths: str | PathLike[str], keep_sparse_start: bool = False, **options: Any
) -> History:
    """Read as `read_returns` does, keeping the volumes, the frequency and the notes.

    A sparser beginning is dropped in view of the rows that follow it, unless `start` is given or
    `keep_sparse_start` is set.
    """
    settings = ReadOptions(**check_arguments(ReadOptions, options))
    panels = _read_panels(paths, settings, keep_extras=False)
    _align_periods(panels)
    prices, returns, volumes, read = [], [], [], []
    for panel in panels:
        panel.values = panel.values.mask(panel.values.isin(_MISSING_CODES))
        kind = settings.kind or recognise(panel, has_units=settings.units is not None)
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
            read.append(f"prices ({panel.field})" if panel.field else "prices")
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
    if prices:
        levels = _join(prices, notes)
        wanted = _between(levels, settings, source).index
        previous = levels.index[(levels.index < wanted[0]) & (levels > 0).any(axis=1)][-1:]
        returns.insert(0, _price_returns(levels.loc[previous.append(wanted)], notes))
    frame = _drop_empty(_between(_join(returns, notes), settings, source), source, notes)
    if settings.start is None and not keep_sparse_start:
        frame = drop_sparse_start(frame, notes)
    frequency = frequency_of(frame.index)
    if len(holes := np.flatnonzero(follows_hole(frame.index))):
        spans = (f"{frame.index[i - 1].date()} to {frame.index[i].date()}" for i in holes)
        notes.append(f"No rows from {some(spans, 3)}.")
    notes.insert(
        0,
        f"Read {source} as {frequency.name} {' and '.join(dict.fromkeys(read))}: "
        f"{count(len(frame), 'return')} of {count(frame.shape[1], 'asset')}, {_span(frame)}.",
    )
    for note in notes:
        logger.info(note)
    volume = _join(volumes, []).reindex_like(frame) if volumes else None
    if volume is not None and not (volume > 0).any(axis=None):
        volume = None
    return History(frame, volume, frequency.periods_per_year, notes)


def read_series(*paths: str | PathLike[str], **options: Any) -> pd.DataFrame:
    """Return dated series as they stand, oldest first, NaN where a series has no value."""
    settings = ReadOptions(**check_arguments(ReadOptions, options))
    panels = _read_panels(paths, settings, keep_extras=True)
    if len({frequency_of(panel.values.index).name for panel in panels}) == 1:
        _align_periods(panels)
    notes = [note for panel in panels for note in panel.notes]
    source = _source(panels)
    frame = _between(_join([panel.values for panel in panels], notes), settings, source)
    frame = _drop_empty(frame.mask(frame.isin(_MISSING_CODES)), source, notes)
    logger.info(
        f"Read {source}: {frame.shape[1]} series on {count(len(frame), 'date')}, {_span(frame)}."
    )
    for note in notes:
        logger.info(note)
    return frame


def kind_of_series(values: pd.Series) -> str:
    """Tell from its numbers whether a series is "levels", or which `Quantity` it is."""
    looks = looks_like(values)
    if looks == "gross-returns" or (looks == "returns" and (values < 0).any()):
        return looks
    return "levels" if (values <= 0).sum() > _MOST_IMPOSSIBLE_PRICES else "prices"


def units_of_series(returns: pd.Series) -> Units:
    """Tell from their name and size whether dated returns are in percent."""
    name = str(returns.name)
    return units_of(DatedValues(name, returns.to_frame(name), None, "", "", False, []))


def _read_panels(
    paths: tuple[Any, ...], settings: ReadOptions, keep_extras: bool
) -> list[DatedValues]:
    files: list[Path] = []
    for given in paths:
        for each in given if isinstance(given, list | tuple) else [given]:
            path = Path(each).expanduser()
            inside = sorted(path.glob("[!.~]*")) if path.is_dir() else []
            files += [file for file in inside if file.suffix.lower() in _SUFFIXES] or [path]
    if not files:
        raise InputError("name at least one file to read.")
    files = list(dict.fromkeys(files))
    stems = Counter(map(_stem, files))
    return [
        to_panel(
            table,
            _stem(file) if stems[_stem(file)] == 1 else f"{file.parent.name}/{_stem(file)}",
            date_column=settings.date_column,
            asset_column=settings.asset_column,
            value_column=settings.value_column,
            keep_extras=keep_extras,
        )
        for file in files
        for table in _tables(file, settings)
    ]


def _tables(path: Path, settings: ReadOptions) -> list[Table]:
    table = open_table(path, settings.table, settings.date_order, settings.decimal)
    return [table] if settings.date_column else side_by_side(table)


def _stem(path: Path) -> str:
    while path.suffix.lower() in _SUFFIXES:
        path = path.with_suffix("")
    return path.name


def _source(panels: list[DatedValues]) -> str:
    return some(dict.fromkeys(panel.source for panel in panels), 3)


def _span(frame: pd.DataFrame) -> str:
    return f"{frame.index[0].date()} to {frame.index[-1].date()}"


def _align_periods(panels: list[DatedValues]) -> None:
    """Give a week or month one date, since vendors stamp it with its first or last day."""
    found = {frequency_of(p.values.index).name: p for p in panels if len(p.values) > 2}
    if len(found) > 1:
        which = ", ".join(f"{panel.source} is {name}" for name, panel in found.items())
        raise InputError(f"the files differ in frequency: {which}. Give files of one frequency.")
    period = frequency_of(panels[0].values.index).period
    if len(panels) == 1 or period == "D":
        return
    dates = pd.DatetimeIndex(np.concatenate([panel.values.index for panel in panels]))
    latest = dates.to_series().groupby(dates.to_period(period)).max()

    def stamped(frame: pd.DataFrame) -> pd.DataFrame:
        periods = frame.index.to_period(period)
        return frame.set_axis(pd.DatetimeIndex(latest[periods])) if periods.is_unique else frame

    for panel in panels:
        panel.values = stamped(panel.values)
        panel.volume = None if panel.volume is None else stamped(panel.volume)


def _join(frames: list[pd.DataFrame], notes: list[str]) -> pd.DataFrame:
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


def _cells(mask: pd.DataFrame) -> str:
    rows, columns = np.nonzero(mask.to_numpy())
    return some(
        f"{mask.columns[j]} {mask.index[i].date()}" for i, j in zip(rows, columns, strict=True)
    )


def _log_returns(panel: DatedValues, kind: str, units: Units) -> pd.DataFrame:
    values = panel.values / 100 if units == "percent" else panel.values
    if kind == "log-returns":
        return values
    simple = values - 1 if kind == "gross-returns" else values
    if (ruin := simple <= -1).any(axis=None):
        if ruin.sum().sum() > max(2, 0.01 * simple.count().sum()):
            raise InputError(
                f"{panel.source}: read as {kind} in {units}, it has many losses of 100% or more "
                f"({_cells(ruin)}). Check {argument('kind')} and {argument('units')}; "
                "divide basis points by 100 first."
            )
        panel.notes.append(f"Losses of 100% or more read as missing: {_cells(ruin)}.")
    return np.log1p(simple.mask(ruin))


def _price_returns(prices: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if (impossible := prices <= 0).any(axis=None):
        notes.append(f"Zero or negative prices read as missing: {_cells(impossible)}.")
    known = prices.mask(impossible).dropna(how="all")
    if closed := int(prices.isna().all(axis=1).sum()):
        notes.append(f"Skipped {count(closed, 'date')} with no price at all, such as holidays.")
    logs = np.log(known)
    gaps = logs.isna() & logs.ffill().notna() & logs.bfill().notna()
    if gaps.any(axis=None):
        notes.append(
            f"Gaps in prices: {tally(gaps)}. The return after a gap is measured from the last "
            "known price."
        )
    return (logs - logs.ffill().shift()).iloc[1:]


def _between(frame: pd.DataFrame, settings: ReadOptions, source: str) -> pd.DataFrame:
    kept = frame
    if settings.start is not None:
        kept = kept[kept.index >= _period("start", settings.start).start_time]
    if settings.end is not None:
        kept = kept[kept.index <= _period("end", settings.end).end_time]
    if len(frame) and not len(kept):
        raise InputError(
            f"{argument('start')} and {argument('end')} leave nothing of {source}, "
            f"which runs {_span(frame)}."
        )
    return kept


def _period(option: str, value: str | int | date) -> pd.Period:
    text = f"{value:%Y-%m-%d}" if isinstance(value, date) else str(value)
    try:
        if text[:4].isdigit():
            return pd.Period(text)
    except ValueError:
        pass
    raise InputError(f"{argument(option, value)}: write the date as 2020-01-31, 2020-01 or 2020.")


def _drop_empty(frame: pd.DataFrame, source: str, notes: list[str]) -> pd.DataFrame:
    empty = frame.isna().all()
    if empty.all():
        raise InputError(f"{source} has too few values: a return needs prices on two dates.")
    if empty.any():
        notes.append(f"Left out for lack of values: {some(frame.columns[empty])}.")
    kept = frame.loc[:, ~empty].dropna(how="all")
    return kept.set_axis(pd.DatetimeIndex(kept.index, freq=None, name="date"))
