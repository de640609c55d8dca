"""From a table in any layout (wide, long, or one asset's bars) to dates by assets."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._options import ReadOptions
from msbench._text import count, fold, some
from msbench.data._reader.calendar import dated_rows, is_calendar
from msbench.data._reader.cells import Kind
from msbench.data._reader.fields import (
    Field,
    asset_rank,
    could_be_ticker,
    field_of,
    is_generic,
    is_vague,
    split_field,
    squash,
)
from msbench.data._reader.grids import MAX_CELLS, MAX_COLUMNS, check_size
from msbench.data._reader.table import Table
from msbench.errors import InputError, argument


@dataclass
class DatedValues:
    """A file's numbers as they stand, oldest first. `field` is the name of the column read."""

    source: str
    values: pd.DataFrame
    volume: pd.DataFrame | None
    field: str
    title: str
    percent_signs: bool
    notes: list[str]


def to_panel(table: Table, label: str, settings: ReadOptions, keep_extras: bool) -> DatedValues:
    """Arrange a table. `label` names an asset that the table does not.

    With `keep_extras`, columns beside one asset's bars are series too.
    """
    asset_column, value_column = settings.asset_column, settings.value_column
    table, when, dates = dated_rows(table, settings.date_column)
    check_size(table.path, len(table.names), MAX_COLUMNS, "assets")
    others = [
        j
        for j in range(len(table.names))
        if j != when and not _is_counter(table, j) and not is_calendar(table, j)
    ]
    who = table.find(asset_column) if asset_column else _find_assets(table, others, dates)
    numeric = [j for j in others if j != who and table.kind(j) in (Kind.NUMBER, Kind.MISSING)]
    if all(table.kind(j) == Kind.MISSING for j in numeric):
        raise InputError(f"{table.path} has dates but no column of numbers.")
    if who is None and (text := [table.names[j] for j in sorted({*others} - {*numeric})]):
        table.notes.append(f"{table.path.name}: left out columns without numbers: {some(text)}.")

    values, volumes, field = _choose_columns(
        table, numeric, label, value_column, keep_extras and who is None, is_long=who is not None
    )
    if who is not None and len(values) > 1:
        raise InputError(
            f"{table.path} has a row for each date and {table.names[who]}; name the column to "
            f"read with {argument('value_column')}: {some(table.names[j] for j in numeric)}."
        )
    frame = _arrange(table, values, dates, who, table.notes)
    if squash(field) in ("prc", "dlyprc"):
        frame = frame.abs()  # CRSP's minus sign marks a quote midpoint
    if who is None and _are_bars(frame):
        raise InputError(
            f"{table.path} seems to hold one asset's open, high, low and close; name the close "
            f"with {argument('value_column')}: {some(frame.columns)}."
        )
    volume = _arrange(table, volumes, dates, who, []) if volumes else None
    percent = table.vocabulary.percent[table.codes[:, list(values.values())]].any()
    return DatedValues(
        table.path.name, frame, volume, field, table.title, bool(percent), table.notes
    )


def _is_counter(table: Table, column: int) -> bool:
    """Tell whether a column only numbers the rows."""
    if not re.fullmatch(r"(column|unnamed)\d+|index|row|no|nr|id|", squash(table.names[column])):
        return False
    numbers = table.vocabulary.point[table.codes[:, column]]
    steps = np.abs(np.diff(np.sort(numbers)))
    return bool(len(steps) and (numbers % 1 == 0).all() and (steps == 1).mean() > 0.8)


def _find_assets(table: Table, columns: list[int], dates: pd.DatetimeIndex) -> int | None:
    """Return the column that names each row's asset, if the table is long."""
    days = pd.factorize(dates)[0].astype(np.int64)
    repeats = len(days) > 1.5 * (days.max() + 1)
    candidates = []
    for column in columns:
        rank, kind = asset_rank(table.names[column]), table.kind(column)
        is_text = kind == Kind.TEXT
        named = rank is not None or bool(
            re.search(r"(?i:[ _]id)$|[a-z]I[Dd]$", table.names[column])
        )
        if (repeats and (is_text or named)) or (is_text and named):
            pairs = len(pd.unique(days << 32 | table.codes[:, column]))
            if len(pd.unique(table.codes[:, column])) < max(2, 0.9 * len(days)):
                candidates.append((-round(pairs / len(days), 1), rank is None, rank or 0, column))
    return min(candidates)[-1] if candidates else None


def _choose_columns(
    table: Table,
    numeric: list[int],
    label: str,
    chosen: str | None,
    keep_extras: bool,
    is_long: bool,
) -> tuple[dict[str, int], dict[str, int], str]:
    """Return the columns of values and of volumes by asset, and the name of the field read."""
    names = {j: table.names[j] for j in numeric}
    pairs = {j: pair for j, name in names.items() if (pair := split_field(name))}
    if len(pairs) > len(names) / 2 and any(field <= Field.RETURN for field, _ in pairs.values()):
        return _choose_for_each_asset(table, names, pairs, chosen)

    fields = {j: field for j, name in names.items() if (field := field_of(name)) is not None}
    if not is_long and len(names) > 1 and Field.VOLUME not in fields.values():
        fields = {j: field for j, field in fields.items() if not is_vague(names[j])}
    plain = {j: field for j, field in fields.items() if is_long or not could_be_ticker(names[j])}
    readable = [j for j in fields if fields[j] <= Field.RETURN and table.kind(j) == Kind.NUMBER]
    bars = len(fields) + is_long > 1 and (
        len(fields) == len(names) or any(j in plain for j in readable)
    )
    volumes = [j for j, field in (fields if bars else plain).items() if field == Field.VOLUME]
    if chosen or (bars and readable):
        best = table.find(chosen) if chosen else min(readable, key=lambda j: fields[j])
        name = label if bars or is_generic(table.names[best]) else table.names[best]
        extras = {} if chosen else {names[j]: j for j in names if j not in fields}
        if extras and not keep_extras:
            table.notes.append(f"{table.path.name}: read {names[best]!r}, not {some(extras)}.")
        values = {name: best} | (extras if keep_extras else {})
        return values, {name: volumes[0]} if volumes else {}, table.names[best]
    if bars and len(plain) > 1:
        raise InputError(
            f"{table.path} has no closing price; name the column to read with "
            f"{argument('value_column')}: {some(names.values())}."
        )
    if not keep_extras:
        volumes += [
            j for j in pairs if pairs[j][0] == Field.VOLUME and "volume" in squash(names[j])
        ]
        names = {j: name for j, name in names.items() if j not in volumes}
        if not names:
            raise InputError(f"{table.path} holds volumes but no prices.")
    if len(names) == 1:
        ((column, header),) = names.items()
        name = label if is_generic(header) else header
        field_read = header if name == label else ""
        return {name: column}, {name: volumes[0]} if volumes else {}, field_read
    if volumes and not keep_extras:
        table.notes.append(f"{table.path.name}: left out {some(table.names[j] for j in volumes)}.")
    return {name: j for j, name in names.items()}, {}, ""


def _choose_for_each_asset(
    table: Table, names: dict[int, str], pairs: dict[int, tuple[Field, str]], chosen: str | None
) -> tuple[dict[str, int], dict[str, int], str]:
    """Choose among columns named like `Close SPY` or `SPY.Volume`."""
    words = {
        j: names[j].replace(asset, "", 1).strip(" ._:/|-(),'") for j, (_, asset) in pairs.items()
    }
    if chosen:
        readable = [j for j in pairs if squash(words[j]) == squash(chosen)] or [table.find(chosen)]
    else:
        readable = [j for j in pairs if pairs[j][0] <= Field.RETURN]
        readable += [j for j in names if j not in pairs and field_of(names[j]) is None]
    columns: dict[str, list[tuple[bool, Field, int]]] = {}
    for j in readable:
        field, asset = pairs.get(j, (Field.PRICE, table.names[j]))
        columns.setdefault(asset, []).append((table.kind(j) == Kind.MISSING, field, j))
    values = {asset: min(options)[-1] for asset, options in columns.items()}
    priceless = [names[j] for j, (_, asset) in pairs.items() if asset not in values]
    if priceless and not chosen:
        table.notes.append(f"{table.path.name}: left out {some(priceless)}.")
    volumes = {asset: j for j, (field, asset) in pairs.items() if field == Field.VOLUME}
    return values, volumes, some(dict.fromkeys(words[j] for j in values.values() if j in words))


def _are_bars(frame: pd.DataFrame) -> bool:
    """Spot bars under unknown names: three columns stay just below one, and just above another."""
    if not 4 <= frame.shape[1] <= 8:
        return False
    columns = frame.dropna().to_numpy().T
    if columns.shape[1] < 20:
        return False
    above = np.mean(columns[:, None] >= columns, axis=2) > 0.99
    steps = np.abs(np.diff(columns)).mean(axis=1)
    near = np.abs(columns[:, None] - columns).mean(axis=2) < 3 * np.minimum.outer(steps, steps)
    bounds = above & ~above.T & near
    return bool((bounds.sum(axis=1) >= 3).any() and (bounds.sum(axis=0) >= 3).any())


def _arrange(
    table: Table,
    columns: dict[str, int],
    dates: pd.DatetimeIndex,
    who: int | None,
    notes: list[str],
) -> pd.DataFrame:
    numbers = np.column_stack([table.numbers(j) for j in columns.values()])
    if who is None:
        frame = pd.DataFrame(numbers, index=dates, columns=list(columns))
        return merge_repeats(frame, str(table.path.name), notes).sort_index()
    check_size(table.path, len(pd.unique(table.codes[:, who])), MAX_COLUMNS, "assets")
    assets = _one_spelling(table.text(who).astype(str), dates, notes)
    if (nameless := (assets == "").to_numpy()).any():
        raise InputError(
            f"{table.path}: row {table.lines[nameless.argmax()]} has no {table.names[who]}."
        )
    index = pd.MultiIndex.from_arrays([dates, assets])
    check_size(table.path, int(np.prod(index.levshape)), MAX_CELLS, "dates times assets")
    long = merge_repeats(pd.DataFrame(numbers, index=index), table.path.name, notes)
    return long[0].unstack().rename_axis(index=None, columns=None).sort_index()


def _one_spelling(assets: pd.Series, dates: pd.DatetimeIndex, notes: list[str]) -> pd.Series:
    """Join `AAPL` and `aapl`, unless they share a date: `BCpC` and `BCPC` are two securities."""
    spellings: dict[str, list[str]] = {}
    for name in assets.value_counts().index:
        spellings.setdefault(fold(name), []).append(name)
    for usual, *others in spellings.values():
        if others and dates[assets.isin([usual, *others])].is_unique:
            assets = assets.mask(assets.isin(others), usual)
            notes.append(f"Read {some(map(repr, others))} as {usual!r}.")
    return assets


def merge_repeats(frame: pd.DataFrame, source: str, notes: list[str]) -> pd.DataFrame:
    """Leave one row for each date, or for each date and asset: the last known values."""
    repeated = frame.index.duplicated(keep=False)
    if not repeated.any():
        return frame
    levels = list(range(frame.index.nlevels))
    groups = frame[repeated].groupby(level=levels)
    differ = (groups.max() > groups.min()).any(axis=1)
    merged = pd.concat([frame[~repeated], groups.last()])
    if differ.sum() > max(3, len(merged) / 2):
        raise InputError(
            f"{source} has several different rows for most dates. If they are different assets, "
            f"name their column with {argument('asset_column')}; if times of day, "
            "keep one row a day."
        )
    for same, which in ((True, differ.index[~differ]), (False, differ.index[differ])):
        if len(which):
            days = which.get_level_values(0).unique().strftime("%Y-%m-%d")
            outcome = "equal values; kept once" if same else "different values; kept the last"
            notes.append(
                f"{source}: {count(len(days), 'duplicate date')} ({some(days)}) with {outcome}."
            )
    return merged
