"""A user's portfolio weights, from a file, a frame or a mapping."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._options import ReadOptions
from msbench._text import asset_key, count, some
from msbench.data._reader.blocks import TOTAL
from msbench.data._reader.cells import Kind
from msbench.data._reader.files import Source
from msbench.data._reader.table import RawTable, open_table
from msbench.errors import InputError, unknown
from msbench.notes import Note, deferring

WeightSource: TypeAlias = Source | Mapping[Any, float]
_AMOUNT = re.compile("(?i)shares|quantity|qty|units|market.?value|price")
_LONG, _SHORT = ("long", "l", "buy", ""), ("short", "s", "sell")


def read_weights(
    source: WeightSource | None,
    assets: Iterable[str],
    *,
    notes: list[Note] | None = None,
    encoding: str | None = None,
) -> pd.Series:
    """Read a portfolio's weights. They are not rescaled, so what they leave is cash.

    Parameters
    ----------
    source : str, Path, DataFrame, Series, mapping or None
        A table with the columns `asset` and `weight`, or weights by asset. None gives equal ones.
    assets : iterable of str
        The assets that may be held.
    notes : list of Note, optional
        A list to which an account of what was read is added. That is logged too.
    encoding : str, optional
        The text's encoding, in place of the one detected.

    Returns
    -------
    Series, by asset
        The fraction of capital in each of `assets`: negative if short, and 0 if not named.

    Examples
    --------
    >>> read_weights({"a": 130, "B": -30}, ["A", "B", "C"]).to_dict()
    {'A': 1.3, 'B': -0.3, 'C': 0.0}
    """
    index = pd.Index(assets, name="asset")
    if source is None:
        return pd.Series(1 / len(index), index, name="weight")
    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename("weight").rename_axis("asset")
    with deferring(notes) as said:
        held, summary = _held(open_table(source, ReadOptions(encoding=encoding)), index)
        said.insert(0, Note("read-weights", "info", summary))
    return held.reindex(index, fill_value=0.0).rename("weight")


def _held(table: RawTable, index: pd.Index) -> tuple[pd.Series, str]:
    """Return the weights that a table gives, as fractions, and a sentence that sums them up."""
    known: dict[str, list[str]] = {}
    for name in index:
        known.setdefault(asset_key(name), []).append(name)
    table = _row_per_asset(replace(table, small_numbers=True), known)
    who, column = _find_columns(table, known)
    table = _without_totals(table, who, column, known)
    for word in table.vocabulary.words.take(table.skipped[:, who]):
        if asset_key(word) in known:
            raise InputError(f"{table.path}: {word} has no number for a weight; write 0 for none.")
    names = [_match(table, row, word, known) for row, word in enumerate(table.text(who))]
    given = pd.Series(_signed(table, who, column), names)
    if len(twice := given.index[given.index.duplicated()].dropna()):
        raise InputError(
            f"{table.path} repeats {twice[0]} (rows {some(table.lines[given.index == twice[0]])}); "
            "give each asset one weight."
        )
    in_percent = _in_percent(table, column, given.to_numpy())
    held = given[given.index.notna()] / (100 if in_percent else 1)
    if not held.any():
        raise InputError(f"{table.path} gives no asset a weight.")
    return held, (
        f"Read the weights of {count(len(held), 'asset')} from {table.path.name}, in "
        f"{'percent' if in_percent else 'fractions'}: {held[held > 0].sum():.1%} long, "
        f"{held[held < 0].abs().sum():.1%} short and {round(1 - held.sum(), 3) + 0:.1%} in cash."
    )


def _row_per_asset(table: RawTable, known: Mapping[str, list[str]]) -> RawTable:
    """Return a row for each asset, from a table with no header or with a column for each asset."""
    named = np.array([asset_key(name) in known for name in table.names])
    numeric = np.array([table.kind(j) == Kind.NUMBER for j in range(len(named))])
    numbered = table.vocabulary.kinds[table.header] == Kind.NUMBER
    if (numbered & ~named).any() or (named & ~numeric).any():
        codes = np.vstack([table.header, table.codes])
        lines = np.append(table.lines[0] - 1, table.lines)
        names = [f"column {j + 1}" for j in range(len(table.names))]
        return replace(table, names=names, codes=codes, lines=lines)
    if len(table.codes) > 1 or not named.any():
        return table
    codes = np.column_stack([table.header[numeric], table.codes[0, numeric]])
    lines = table.lines.repeat(len(codes))
    return replace(table, names=["asset", "weight"], codes=codes, lines=lines)


def _find_columns(table: RawTable, known: Mapping[str, list[str]]) -> tuple[int, int]:
    """Return the column that names most assets, and the column of weights."""
    every = range(len(table.names))
    named = [j for j in every if re.search("(?i)weight|allocation", table.names[j])]
    who = max(
        (j for j in every if j not in named),
        key=lambda j: (
            sum(asset_key(word) in known for word in table.text(j).unique()),
            table.names[j].lower() == "asset",
        ),
        default=0,
    )
    exact = [j for j in named if table.names[j].lower() == "weight"]
    numeric = [j for j in every if j != who and table.kind(j) == Kind.NUMBER]
    numeric = [j for j in numeric if not _AMOUNT.search(table.names[j])]
    if len(columns := exact or named or numeric) != 1:
        raise InputError(
            f"{table.path} needs one column named asset and one named weight; "
            f"it has {some(table.names)}."
        )
    return who, columns[0]


def _without_totals(
    table: RawTable, who: int, column: int, known: Mapping[str, list[str]]
) -> RawTable:
    words, values = table.text(who), table.numbers(column)
    is_total = np.array(
        [asset_key(word) not in known and bool(TOTAL.fullmatch(word)) for word in words]
    )
    is_total[0] |= not words.iloc[0] and values[0] == 0  # pandas heads a Series with ",0"
    is_total[-1] |= not words.iloc[-1] and np.isclose(values[-1], values[:-1].sum(), rtol=0.01)
    return table.rows(~is_total)


def _match(table: RawTable, row: int, word: str, known: Mapping[str, list[str]]) -> str | None:
    """Return the asset that a row names, or None for cash."""
    alike = known.get(asset_key(word), [])
    if word in alike or len(alike) == 1:
        return word if word in alike else alike[0]
    if asset_key(word) == "cash":
        return None
    error = unknown("asset", word, (name for names in known.values() for name in names))
    raise InputError(f"{table.path}, row {table.lines[row]}: {error}")


def _signed(table: RawTable, who: int, column: int) -> Floats:
    """Return the weights, negative where a column says that the position is short."""
    values = table.numbers(column)
    if np.isnan(values).any():
        row = int(np.isnan(values).argmax())
        raise InputError(
            f"{table.path}: {table.text(who)[row]} has no number for a weight "
            f"({table.cell(row, column)}); write 0 for none."
        )
    for j in {*range(len(table.names))} - {who}:
        words = table.text(j).str.lower()
        if words.isin([*_SHORT, *_LONG]).all():
            values = np.where(words.isin(_SHORT), -np.abs(values), values)
    return values


def _in_percent(table: RawTable, column: int, weights: Floats) -> bool:
    """Go by % signs, then by the header, then by what the weights add up to."""
    signs = table.vocabulary.percent[table.codes[:, column]]
    if signs.any():
        if (bare := ~signs & (weights != 0)).any():
            raise InputError(
                f"{table.path} mixes percent and fractions: {table.cell(bare.argmax(), column)} "
                "has no % sign, and others have."
            )
        return True
    header = table.names[column].lower()
    net, gross = weights.sum(), np.abs(weights).sum()
    as_fractions = gross <= 10 and (
        abs(net - 1) <= 0.02 or (abs(net) <= 2 and np.abs(weights).max(initial=0) <= 2)
    )
    if re.search("fraction|decimal", header):
        return False
    if re.search("%|percent|pct", header):
        # A spreadsheet stores a cell that shows 60% as 0.6, whatever its header says.
        if not as_fractions:
            return True
    elif as_fractions:
        return False
    elif min(abs(net - 100), abs(gross - 100), abs(net) + abs(gross - 200)) <= 2:
        return True
    raise InputError(
        f"{table.path}: the weights add up to {net:.4g} ({gross:.4g} without their signs), so they "
        "could be in percent or fractions. Write a % sign after each, or name their column "
        "'weight (fraction)'."
    )
