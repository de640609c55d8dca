"""The rows that `similar` learns from, and those that it is asked about."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Mask
from msbench._text import count, fold, match_name, some
from msbench.data.tables import Source, read_table, source_name
from msbench.errors import InputError, argument, unknown
from msbench.notes import collecting, inform, warn
from msbench.similarity.encoding import Columns
from msbench.similarity.gaps import unusual_gaps
from msbench.similarity.screening import ColumnRoles, split_names

MIN_ROWS = 30
MAX_ROWS = 200_000
MAX_FEATURES = 500


def read_rows(path: Source, id_column: str | None, reading: Mapping[str, Any]) -> pd.DataFrame:
    """Return the table, indexed by a distinct name for each row."""
    table = read_table(path, text=[id_column] if id_column else False, **reading)
    if len(table) > MAX_ROWS:
        raise InputError(f"{path} has {len(table):,} rows, past the limit of {MAX_ROWS:,}.")
    numbers = pd.RangeIndex(1, len(table) + 1, name="row")
    if id_column is None:
        return table.set_axis(numbers)
    ids = table[match_name(id_column, list(table), "column")].set_axis(numbers)
    if (unclear := ids.isna() | ids.duplicated(keep=False)).any():
        ids = ids.mask(unclear, ids.fillna("") + " #" + numbers.astype(str)).str.strip()
        warn(
            "unclear-ids",
            f"{ids.name} is blank or repeated in {count(unclear.sum(), 'row')}, so the row's "
            f"number is added: {some(ids[unclear], 3)}.",
        )
        if not ids.is_unique:
            raise InputError(
                f"{id_column} cannot tell the rows apart; choose another {argument('id_column')}."
            )
    return table.set_axis(pd.Index(ids, name="row"))


def one_spelling(classes: pd.Series) -> pd.Series:
    """Let `Yes` and `yes` be one class."""
    if classes.dtype.kind != "O":
        return classes
    usual: dict[str, str] = {}
    spelling = {name: usual.setdefault(fold(name), name) for name in classes.value_counts().index}
    if changed := [f"{name!r} as {to!r}" for name, to in spelling.items() if name != to]:
        inform("class-spellings", f"In {classes.name}, read {some(changed)}.")
    return classes.map(spelling)


def training_rows(table: pd.DataFrame, roles: ColumnRoles) -> pd.DataFrame:
    """Return the rows that have a target, or refuse a table that cannot be learned from."""
    if (width := len(roles.features) or table.shape[1] - len(roles.reserved)) > MAX_FEATURES:
        raise InputError(
            f"{width:,} features are past the limit of {MAX_FEATURES}; see {argument('features')}."
        )
    known = table.dropna(subset=roles.target)
    if len(known) < MIN_ROWS:
        raise InputError(
            f"too few rows: {len(known)} have a value of {roles.target!r}, and learning and "
            f"testing need at least {MIN_ROWS}."
        )
    if len(known) < len(table):
        unknowns = count(len(table) - len(known), "row")
        inform("no-target", f"No {roles.target} in {unknowns}: not learned from.")
    if roles.date:
        if len(undated := known.index[known[roles.date].isna()]):
            raise InputError(f"{roles.date} is missing in row {some(undated)}; each row needs one.")
        inform(
            "dated-rows",
            f"Rows are dated by {roles.date}, so tests walk forward. The neighbours of the "
            "table's own rows may still come from later dates.",
        )
    return known


def new_rows(
    path: Source,
    id_column: str | None,
    known: pd.DataFrame,
    features: list[str],
    roles: ColumnRoles,
    reading: Mapping[str, Any],
) -> pd.DataFrame:
    """Return the rows of a second file, with the columns and types of the first.

    A column that the second file lacks is blank.
    """
    reading = {**reading, "table": None}
    with collecting(quiet=True):  # `read_rows` below tells the file's notes.
        verbatim = read_table(path, text=True, **reading)
    wanted, present = [*features, roles.target], set(map(fold, verbatim))
    names = {
        name: match_name(name, list(verbatim), f"column of {source_name(path)}")
        for name in wanted
        if fold(name) in present
    }
    has_id = id_column is not None and fold(id_column) in present
    table = read_rows(path, id_column if has_id else None, reading)
    # A few rows may look like numbers where the whole column is text.
    columns = {
        ours: verbatim[theirs].set_axis(table.index)
        if known[ours].dtype.kind == "O"
        else table[theirs]
        for ours, theirs in names.items()
    }
    return pd.DataFrame(columns, table.index).reindex(columns=wanted)


def gaps_of(training: pd.DataFrame, asked: pd.DataFrame, is_new: Mask) -> pd.DataFrame:
    """Mark the features that each row must be predicted without."""
    gaps = pd.DataFrame(False, range(len(asked)), training.columns)
    if is_new.any():
        columns = Columns(training)
        unusual = unusual_gaps(columns.gaps(training), columns.gaps(asked[is_new]))
        gaps.loc[is_new, unusual.columns] = unusual.to_numpy()
    if gaps.all(axis=None):
        raise InputError(
            f"the rows to predict have none of the features: {some(training.columns, 12)}."
        )
    return gaps


def select(table: pd.DataFrame, query: str | Sequence[str]) -> pd.DataFrame:
    if not query:
        return table
    names = table.index.astype(str)
    positions = []
    for name in split_names(query, names):
        # A repeated identifier stands for all of its rows.
        found = (
            np.flatnonzero(names == name)
            if name in names
            else np.flatnonzero([fold(each.rsplit(" #", 1)[0]) == fold(name) for each in names])
        )
        if not len(found):
            numbered = table.index.dtype.kind != "O"
            hint = f" To name rows by a column, pass {argument('id_column')}." if numbered else ""
            raise InputError(f"{argument('query')}: {unknown('row', name, names)}{hint}")
        positions += list(found)
    return table.iloc[list(dict.fromkeys(positions))]
