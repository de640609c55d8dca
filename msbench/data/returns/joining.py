"""Joins the series of several files on their dates, and cuts them to the period asked for."""

from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd

from msbench._options import ReadOptions
from msbench._text import date_range, some
from msbench.data._reader.grids import MAX_CELLS, check_size
from msbench.data._reader.layouts import DatedValues, merge_repeats
from msbench.data.frequency import frequency_of
from msbench.errors import InputError, TooFewPrices, argument
from msbench.notes import Note, collecting, tell, warn


def align_periods(panels: list[DatedValues]) -> None:
    """Give a week or month one date, since vendors stamp it with its first or last day.

    That is the latest date that any file has in the period. Beside daily files, only a file that is
    stamped with first days moves, to the last trading day, which is when its close is known.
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
        panel.rename(index=pd.Series(latest.to_numpy(), own).fillna(own.to_series()))


def join(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Put files side by side; the pieces of an asset that several hold go end to end."""
    if len(frames) == 1:
        return frames[0]
    pieces: dict[str, list[pd.Series]] = {}
    for frame in frames:
        for name, column in frame.items():
            pieces.setdefault(name, []).append(column)
    dates = np.unique(np.concatenate([frame.index for frame in frames]))
    check_size("the set of files", len(dates) * len(pieces), MAX_CELLS, "dates times assets")
    joined = {}
    overlaps: dict[str, dict[str, Note]] = {}
    for name, parts in pieces.items():
        with collecting(quiet=True) as notes:
            merged = merge_repeats(pd.concat(parts).to_frame(), f"{name}, over the files")
        joined[name] = merged[name]
        for note in notes:
            overlaps.setdefault(note.code, {})[name] = note
    # One note for each code, so that a warning never hides behind a harmless overlap.
    for by_asset in overlaps.values():
        first, *others = by_asset
        note, rest = by_asset[first], f" Likewise for {some(others)}." if others else ""
        tell(Note(note.code, note.severity, note.text + rest))
    return pd.DataFrame(joined, index=pd.DatetimeIndex(dates))


def between(frame: pd.DataFrame, settings: ReadOptions, source: str, lead: int = 0) -> pd.DataFrame:
    """Return the rows of the period asked for, after `lead` earlier ones."""
    first, stop = 0, len(frame)
    if settings.start is not None:
        first = (frame.index < period("start", settings.start).start_time).sum()
    if settings.end is not None:
        stop = (frame.index <= period("end", settings.end).end_time).sum()
    if len(frame) and first >= stop:
        raise InputError(
            f"{argument('start')} and {argument('end')} leave nothing of {source}, "
            f"which runs {date_range(frame)}."
        )
    return frame.iloc[max(first - lead, 0) : stop]


def period(option: str, value: str | int | date) -> pd.Period:
    text = f"{value:%Y-%m-%d}" if isinstance(value, date) else str(value)
    with suppress(ValueError):
        if text[:4].isdigit():
            return pd.Period(text)
    raise InputError(f"{argument(option, value)}: write the date as 2020-01-31, 2020-01 or 2020.")


def drop_empty(frame: pd.DataFrame, source: str, keep_assets: bool = False) -> pd.DataFrame:
    empty = frame.isna().all()
    if empty.all():
        raise TooFewPrices(
            f"{source} has too few values: a return needs prices on two dates. If they are "
            f"returns, pass {argument('kind', 'returns')} and {argument('units')}."
        )
    empty &= not keep_assets
    if empty.any():
        warn("empty-assets", f"Left out for lack of values: {some(frame.columns[empty])}.")
    kept = frame.loc[:, ~empty].dropna(how="all")
    return kept.set_axis(pd.DatetimeIndex(kept.index, freq=None, name="date"))
