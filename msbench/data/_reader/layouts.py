"""From a table in any layout (wide, long, or one asset's bars) to dates by assets."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._options import ReadOptions
from msbench._text import count, fold, some
from msbench.data._reader import columns, fields, vetoes
from msbench.data._reader.adjustments import adjusted
from msbench.data._reader.cells import Kind
from msbench.data._reader.columns import Purpose, Role
from msbench.data._reader.dates import counts_rows, dated_rows
from msbench.data._reader.fields import WORDS, Field, field_of, squash
from msbench.data._reader.grids import MAX_CELLS, MAX_COLUMNS, check_size
from msbench.data._reader.table import RawTable
from msbench.errors import InputError, argument
from msbench.notes import collecting, inform, warn

_NINES, _CRSP_CODES = fields.NAMES["missing"]["nines"], fields.NAMES["missing"]["crsp"]
_UNADJUSTED = (Field.CLOSE, Field.PRICE, Field.RAW, None)
# A code is used more often than this, and a real loss of the same size is not.
_CHANCE_USES = 2
# A table is long if it has this many rows to a date. Its column of assets then has fewer names than
# this share of the rows, and a security's number stands in at least this many rows.
_ROWS_TO_A_DATE, _MOST_NAMES, _ROWS_TO_A_CODE = 1.5, 0.9, 3
# Columns tell the rows apart equally well if their shares agree to so many places, as a few rows
# may be repeated or renamed. Then the name decides.
_SHARE_PLACES = 1
# This many dates with two different rows may be corrections, however short the table.
_CORRECTIONS = 3
# A note names every unread field of any vendor, but not each asset's open in a wide table.
_MOST_NAMED = 30


@dataclass
class DatedValues:
    """A file's numbers as they stand, oldest first. `field` is the name of the column read."""

    source: str
    values: pd.DataFrame
    volume: pd.DataFrame | None = None
    field: str = ""
    percent_signs: bool = False
    unread: tuple[str, ...] = ()

    def is_named(self, pattern: str) -> bool:
        """Tell whether the field read, or else every column, has a name like this."""
        names = [self.field] if self.field else self.values.columns
        return all(re.search(pattern, name.lower()) for name in names)

    def rename(self, **labels: object) -> None:
        """Change the `index` or the `columns`, of the volumes too."""
        self.values = self.values.rename(**labels)
        self.volume = None if self.volume is None else self.volume.rename(**labels)


def to_panel(table: RawTable, label: str, settings: ReadOptions, purpose: Purpose) -> DatedValues:
    """Arrange a table. `label` names an asset that the table does not."""
    asset_column, chosen = settings.asset_column, settings.value_column
    table, when, dates = dated_rows(table, settings.date_column, settings.timezone)
    check_size(table.path, len(table.names), MAX_COLUMNS, "assets")
    counters = [j for j in table.columns if j != when and counts_rows(table, j)]
    others = [j for j in table.columns if j != when and j not in counters]
    who = table.find(asset_column) if asset_column else _find_assets(table, others, dates)
    numeric = [j for j in others if j != who and table.kind(j) in (Kind.NUMBER, Kind.MISSING)]
    if all(table.kind(j) == Kind.MISSING for j in numeric):
        raise InputError(f"{table.path} has dates but no column of numbers.")
    if text := [table.names[j] for j in sorted({*others} - {*numeric}) if who is None]:
        table.note("text-columns", "info", f"left out columns without numbers: {some(text)}")

    in_order = table.rows(np.argsort(dates, kind="stable"))
    names = {j: table.names[j] for j in numeric}
    if purpose == "cash" and not chosen:
        chosen = columns.rate_of_cash([names[j] for j in names if table.kind(j) == Kind.NUMBER])
    if chosen == "all" and who is None:
        roles = {j: Role(Field.PRICE, name) for j, name in names.items()}
    elif purpose == "cash" and chosen:
        name = table.names[j := table.find(chosen)]
        roles = {j: Role(Field.PRICE, label if fields.is_generic(name) else name, name)}
    else:
        roles = columns.find_roles(in_order, names, label, purpose, long=who is not None)
    read = columns.choose_columns(table, roles, None if chosen == "all" else chosen)
    if purpose != "cash" and not chosen and vetoes.are_bars(in_order.rough_numbers(read.values())):
        raise columns.which_column(table, [names[j] for j in read.values()])
    volumes = {roles[j].asset: j for j in reversed(roles) if roles[j].field == Field.VOLUME}
    used = {*read.values(), *volumes.values()}
    if unread := [table.names[j] for j in numeric + counters if j not in used]:
        # The note names no file, so that a folder of like files gives it once.
        odd_first = sorted(unread, key=lambda name: bool(fields.split_field(name)))
        inform("unread-columns", f"Not read as series: {some(odd_first, _MOST_NAMED)}.")

    field = some(dict.fromkeys(roles[j].words for j in read.values() if roles[j].words))
    values = {asset: table.numbers(j) for asset, j in read.items()}
    if squash(field) in WORDS["signed"]:
        values = {asset: np.abs(numbers) for asset, numbers in values.items()}
    is_raw = field_of(field) in _UNADJUSTED and not chosen
    if is_raw and label in read and field == names[read[label]]:
        assets = np.zeros(len(dates), int) if who is None else table.codes[:, who].astype(int)
        values[label] = adjusted(table, read[label], pd.Series(values[label], dates), assets)
    frame = _without_codes(_arrange(table, values, dates, who), table)
    traded = {asset: table.numbers(j) for asset, j in volumes.items()}
    with collecting(quiet=True):  # the prices have the same repeats
        volume = _arrange(table, traded, dates, who) if traded else None
    percent = table.vocabulary.percent[table.codes[:, list(read.values())]].any()
    return DatedValues(table.path.name, frame, volume, field, bool(percent), tuple(unread))


def _without_codes(frame: pd.DataFrame, table: RawTable) -> pd.DataFrame:
    """Blank the numbers that stand for a missing value."""
    values = frame.to_numpy()
    low, uses = np.unique(values[values < -1], return_counts=True)
    # A CRSP code could be a real loss in percent. It is taken as a code if no other value is below
    # -1, or if it recurs and is below all the others.
    worst = low[~np.isin(low, _NINES + _CRSP_CODES)].min(initial=0)
    is_crsp = np.isin(low, _CRSP_CODES) & ((worst == 0) | (uses > _CHANCE_USES) & (low < worst))
    if not len(codes := low[is_crsp | np.isin(low, _NINES)]):
        return frame
    table.note("missing-value-codes", "info", f"read {some(f'{c:g}' for c in codes)} as missing")
    return frame.mask(frame.isin(codes))


def _find_assets(table: RawTable, others: list[int], dates: pd.DatetimeIndex) -> int | None:
    """Return the column that names each row's asset, if the table is long."""
    days = pd.factorize(dates)[0].astype(np.int64)
    repeats = len(days) > _ROWS_TO_A_DATE * (days.max() + 1)
    candidates = []
    for column in others:
        name, is_text = table.names[column], table.kind(column) == Kind.TEXT
        rank = [*WORDS["assets"], squash(name)].index(squash(name))
        named = rank < len(WORDS["assets"]) or re.search(r"(?i:[ _]id)$|[a-z]I[Dd]$", name)
        if (repeats and (is_text or named or _holds_codes(table, column))) or (is_text and named):
            pairs = len(pd.unique(days << 32 | table.codes[:, column]))
            if len(pd.unique(table.codes[:, column])) < max(2, _MOST_NAMES * len(days)):
                candidates.append((-round(pairs / len(days), _SHARE_PLACES), rank, column))
    return min(candidates)[-1] if candidates else None


def _holds_codes(table: RawTable, column: int) -> bool:
    """Tell whether a column holds long whole numbers that recur, as securities' numbers do."""
    distinct = pd.unique(table.codes[:, column])
    could_be_codes = 1 < len(distinct) <= len(table.codes) / _ROWS_TO_A_CODE
    if not could_be_codes or fields.names_dates(table.names[column]):
        return False
    return bool(table.vocabulary.words.take(distinct).str.fullmatch("[0-9]{4,}").all())


def _arrange(
    table: RawTable, series: dict[str, Floats], dates: pd.DatetimeIndex, who: int | None
) -> pd.DataFrame:
    numbers = np.column_stack(list(series.values()))
    if who is None:
        frame = pd.DataFrame(numbers, index=dates, columns=list(series))
        return merge_repeats(frame, table.path.name).sort_index()
    check_size(table.path, len(pd.unique(table.codes[:, who])), MAX_COLUMNS, "assets")
    assets = _one_spelling(table.text(who).astype(str), dates)
    if (nameless := (assets == "").to_numpy()).any():
        raise InputError(
            f"{table.path}: row {table.lines[nameless.argmax()]} has no {table.names[who]}."
        )
    index = pd.MultiIndex.from_arrays([dates, assets])
    check_size(table.path, int(np.prod(index.levshape)), MAX_CELLS, "dates times assets")
    long = merge_repeats(pd.DataFrame(numbers, index=index), table.path.name)
    return long[0].unstack().rename_axis(index=None, columns=None).sort_index()


def _one_spelling(assets: pd.Series, dates: pd.DatetimeIndex) -> pd.Series:
    """Join `AAPL` and `aapl`, unless they share a date: `BCpC` and `BCPC` are two securities."""
    spellings: dict[str, list[str]] = {}
    for name in assets.value_counts().index:
        spellings.setdefault(fold(name), []).append(name)
    for usual, *others in spellings.values():
        if others and dates[assets.isin([usual, *others])].is_unique:
            assets = assets.mask(assets.isin(others), usual)
            inform("asset-spellings", f"Read {some(map(repr, others))} as {usual!r}.")
    return assets


def merge_repeats(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """Leave one row for each date, or for each date and asset: the last known values."""
    repeated = frame.index.duplicated(keep=False)
    if not repeated.any():
        return frame
    levels = list(range(frame.index.nlevels))
    groups = frame[repeated].groupby(level=levels)
    differ = (groups.max() > groups.min()).any(axis=1)
    doubled = (groups.count() > 1).any(axis=1)  # not if the rows only fill each other's gaps
    merged = pd.concat([frame[~repeated], groups.last()])
    if differ.sum() > max(_CORRECTIONS, len(merged) / 2):
        raise InputError(
            f"{source} has several different rows for most dates. If they are different assets, "
            f"name their column with {argument('asset_column')}; if times of day, "
            "keep one row a day."
        )
    if (same := doubled & ~differ).any():
        inform("duplicate-dates", f"{source}: {_dates_of(same)} with equal values; kept once.")
    if differ.any():
        dates = _dates_of(differ)
        warn("conflicting-values", f"{source}: {dates} with different values; kept the last.")
    return merged


def _dates_of(repeats: pd.Series) -> str:
    days = repeats.index[repeats].get_level_values(0).unique().strftime("%Y-%m-%d")
    return f"{count(len(days), 'duplicate date')} ({some(days)})"
