"""Users' tables of labels: each asset's group, such as a sector, or each date's state."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from msbench._arrays import Integers
from msbench._options import DateOrder
from msbench._text import asset_key, count, day, fold, match_name, some
from msbench.data.frequency import frequency_of
from msbench.data.tables import Source, read_table, source_name
from msbench.errors import InputError, argument
from msbench.notes import inform

_GROUP_WORDS = ("group", "sector", "industry", "category", "class")


def read_groups(
    path: Source, assets: Iterable[str], column: str | None = None, encoding: str | None = None
) -> pd.Series:
    """Return each asset's group, missing where the file does not name the asset.

    The file's column of assets is the one that names most of `assets`. The groups are in `column`,
    or else in the only other column, or in the one called group, sector, industry or the like.
    """
    source, names = source_name(path), pd.Index(assets)
    table = read_table(path, text=True, encoding=encoding)
    if table.shape[1] < 2:
        raise InputError(f"{source} has one column; it needs the asset, and its group.")
    keys = names.map(asset_key)
    rows = table.map(asset_key, na_action="ignore")
    matches = pd.Series({name: keys.isin(rows[name]).sum() for name in table})
    asset_column = matches.idxmax()
    if matches.max() == 0:
        raise InputError(
            f"the groups in {source} match no asset: its first column has "
            f"{some(table.iloc[:, 0].dropna(), 3) or 'no rows'}, but the assets are "
            f"{some(names, 3)}."
        )
    group_column = _group_column(table.drop(columns=asset_column), column, source)
    pairs = table[[asset_column, group_column]].dropna().to_numpy().tolist()
    if asset_key(asset_column) in keys and asset_key(asset_column) not in set(rows[asset_column]):
        pairs.insert(0, [asset_column, group_column])  # there is no header

    spelling: dict[str, str] = {}
    exact, alike = defaultdict(set), defaultdict(set)
    for asset, group in pairs:
        exact[asset].add(label := spelling.setdefault(fold(group), group))
        alike[asset_key(asset)].add(label)
    stated = {name: sorted(exact[name] or alike[asset_key(name)]) for name in names}
    for name in [name for name in names if len(stated[name]) > 1]:
        raise InputError(f"{source} puts {name} in several groups: {some(stated[name])}.")
    groups = pd.Series([next(iter(stated[name]), None) for name in names], names, name="group")
    if groups.isna().all():
        raise InputError(f"{source}: column {group_column!r} gives no asset a group.")
    if len(lacking := names[groups.isna()]):
        named = f"{count(len(lacking), 'asset')}: {some(lacking)}"
        inform("no-group", f"{source} gives no group to {named}.")
    return groups


def _group_column(others: pd.DataFrame, column: str | None, source: str) -> str:
    if column is not None:
        return match_name(column, list(others), f"column of groups in {source}")
    by_folded = {fold(name): name for name in others}
    if len(by_folded) == 1:
        return others.columns[0]
    for word in _GROUP_WORDS:
        if word in by_folded:
            return by_folded[word]
        if len(named := [name for key, name in by_folded.items() if key.endswith(f" {word}")]) == 1:
            return named[0]
    raise InputError(
        f"{source} has several columns that could hold the groups: {some(others)}. "
        f"Name one with {argument('group_column')}."
    )


_LABEL_NAMES = ("state", "label", "regime")


def reference_states(
    path: Source,
    dates: pd.DatetimeIndex,
    column: str | None = None,
    date_order: DateOrder | None = None,
    *,
    encoding: str | None = None,
    allow_one: bool = False,
) -> pd.Categorical:
    """Return each date's state, which is missing (code -1) where the file does not say.

    The file has a column of dates and one of labels, or two columns of dates that bound spells.
    A single state is nothing to score against, so it is refused unless `allow_one`.
    """
    source, table = source_name(path), read_table(path, date_order=date_order, encoding=encoding)
    date_columns = [name for name in table if table[name].dtype.kind == "M"]
    others = [name for name in table if name not in date_columns]
    if not date_columns:
        raise InputError(f"{source} has no column of dates; write them as 2020-01-31.")
    usual = next((name for name in others if name.lower() in _LABEL_NAMES), None)
    column = match_name(column, others, f"column of labels in {source}") if column else usual
    if len(date_columns) == 2:
        plain = pd.Categorical([1] * len(table), categories=[0, 1])
        labels = _named(table[column], source) if column else plain
        states = _from_spells(table[date_columns], labels, dates, source)
        states = states if column else states.clip(0)  # outside plain spells is a state too
    elif len(date_columns) == 1 and (column or len(others) == 1):
        labels = _named(table[column or others[0]], source)
        dated = pd.Series(labels.codes, table[date_columns[0]], dtype=np.int64)
        states = _from_dated_labels(dated, dates, source)
    else:
        raise InputError(
            f"{source} should hold dates and labels, or the first and last dates of spells; "
            f"its columns are {', '.join(table)}. Name the column of labels `state`."
        )
    if np.unique(states[states >= 0]).size < (1 if allow_one else 2):
        too_few = "no state" if allow_one else "fewer than two states"
        span = f"between {day(dates[0])} and {day(dates[-1])}"
        raise InputError(f"{source} gives {too_few} {span}, the span of the returns.")
    return pd.Categorical.from_codes(states, labels.categories)


def _named(labels: pd.Series, source: str) -> pd.Categorical:
    if labels.dtype.kind == "f" and (labels.dropna() % 1 != 0).any():
        raise InputError(f"{source}: {labels.name} holds fractions, not the names of states.")
    if labels.dtype.kind == "O":
        # "Calm", "calm" and "calm." are one state, under the first spelling.
        plain = labels.str.normalize("NFKC").str.casefold().str.strip(" .")
        labels = labels.groupby(plain).transform("first")
    return pd.Categorical(labels.astype("Int64") if labels.dtype.kind == "f" else labels)


def _from_dated_labels(labels: pd.Series, dates: pd.DatetimeIndex, source: str) -> Integers:
    """A label holds until the next. The last holds for good only in a list of changes."""
    labels = labels[labels.index.notna()].sort_index(kind="stable")
    if (clashes := labels.groupby(level=0).nunique() > 1).any():
        raise InputError(f"{source} gives {clashes.idxmax().date()} more than one label.")
    labels = labels[~labels.index.duplicated()]
    if (labels.diff() != 0).all():
        return labels.reindex(dates, method="ffill", fill_value=-1).to_numpy()
    # A month's label covers that month, whether it is dated at its start or its end.
    periods = labels.index.to_period(frequency_of(labels.index).period)
    if not periods.is_unique:
        periods = labels.index.to_period("D")
    states = labels.groupby(periods.start_time).last().reindex(dates, method="ffill", fill_value=-1)
    return np.where(dates > periods[-1].end_time, -1, states)


def _from_spells(
    bounds: pd.DataFrame, labels: pd.Categorical, dates: pd.DatetimeIndex, source: str
) -> Integers:
    """A spell with no start or no end is open on that side."""
    first, last = bounds.iloc[:, 0], bounds.iloc[:, 1]
    if (first > last).sum() > (first < last).sum():
        first, last = last, first
    if (backwards := first > last).any():
        at = backwards.idxmax()
        raise InputError(f"{source}: a spell runs from {day(first[at])} back to {day(last[at])}.")
    given = pd.concat([first, last]).dropna()
    unit = "M" if given.dt.is_month_start.all() or given.dt.is_month_end.all() else "D"
    # By the NBER's convention a recession starts after its peak, and includes its trough.
    starts = (first.dt.to_period(unit) + int("peak" in str(first.name).lower())).dt.start_time
    ends = last.dt.to_period(unit).dt.end_time
    states = np.full(len(dates), -1)
    for start, end, code in zip(starts, ends, labels.codes, strict=True):
        if pd.notna(start) or pd.notna(end):
            states[~((dates < start) | (dates > end))] = code
    return states
