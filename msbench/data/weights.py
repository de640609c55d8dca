"""A user's holdings: weights or market values, on one date or many.

Names decide what a column is, and numbers can only veto that. `names.toml` has the names.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Mask
from msbench._options import DateOrder, ReadOptions
from msbench._text import asset_key, count, day, some
from msbench.data._reader.cells import Kind
from msbench.data._reader.dates import dated_rows
from msbench.data._reader.fields import role_of, says
from msbench.data._reader.files import Source
from msbench.data._reader.table import Doubt, RawTable, open_table
from msbench.errors import InputError, argument, unknown
from msbench.notes import Note, deferring

WeightSource: TypeAlias = Source | Mapping[Any, float]
_Known: TypeAlias = Mapping[str, list[str]]
# Few books hold more than this many times their capital, long and short together.
_MOST_LEVERAGE = 10
# Rounded weights miss their total, or their market values, by up to this fraction of capital.
_ROUNDING = 0.02
# The weights of one book seldom add up to more than this, and those of two accounts add up to 2.
_ONE_BOOK = 1.5
# Fractions stay within this many times the capital, each and in sum.
_LARGEST_FRACTION = 2
UNDATED = pd.Timestamp("1700-01-01")


class Holdings(NamedTuple):
    """The book at the close of each date. A book with no dates has one row, dated before any price.

    Attributes
    ----------
    weights : DataFrame, dates by assets
        Fractions of capital.
    capital : Series, by date
        In money, or NaN if only weights were given.
    """

    weights: pd.DataFrame
    capital: pd.Series


def read_weights(
    source: WeightSource | None,
    assets: Iterable[str],
    *,
    notes: list[Note] | None = None,
    encoding: str | None = None,
    weight_column: str | None = None,
) -> pd.Series:
    """Read a portfolio's latest weights. They are not rescaled, so what they leave is cash.

    Parameters
    ----------
    source : str, Path, DataFrame, Series, mapping or None
        A table of weights or market values, or weights by asset. None gives equal ones.
    assets : iterable of str
        The assets that may be held.
    notes : list of Note, optional
        A list to which an account of what was read is added. That is logged too.
    encoding : str, optional
        The text's encoding, in place of the one detected.
    weight_column : str, optional
        The column of weights or market values, where the names do not settle it.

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
    with deferring(notes):
        held = read_holdings(source, index, weight_column, encoding)
    return held.weights.iloc[-1].rename("weight")


def read_holdings(
    source: WeightSource,
    assets: pd.Index,
    weight_column: str | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
) -> Holdings:
    """Read as `read_weights` does, keeping every date and the capital."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename(weight_column or "weight").rename_axis("asset")
    known: dict[str, list[str]] = {}
    for name in assets:
        known.setdefault(_key(name), []).append(name)
    with deferring() as said:
        table = open_table(source, ReadOptions(encoding=encoding, date_order=date_order))
        if table.continued:
            raise InputError(
                f"{table.path} lists holdings in several tables. Keep one, or put them under one "
                "header, with a column for the account or the date."
            )
        table, dates = _row_per_holding(table, known, weight_column or "weight")
        lines, read = _lines(table, dates, known, weight_column)
        by_asset = lines.groupby(["date", "asset"])["weight"].sum().unstack()
        capital = lines.groupby("date")["capital"].first()
        weights = by_asset.reindex(capital.index, columns=assets.rename("asset")).fillna(0.0)
        if not weights.any(axis=None):
            raise InputError(f"{table.path} gives no asset a weight.")
        held = weights.iloc[-1]
        when = f" on {day(held.name)}, the last of {len(weights):,} dates" * (len(weights) > 1)
        summary = (
            f"Read the weights of {count((held != 0).sum(), 'asset')} from {table.path.name}, "
            f"{read}: {held[held > 0].sum():.1%} long, {held[held < 0].abs().sum():.1%} short and "
            f"{round(1 - held.sum(), 3) + 0:.1%} in cash{when}."
        )
        said.insert(0, Note("read-weights", "info", summary))
    return Holdings(weights, capital)


def _key(name: str) -> str:
    """Drop the marks of footnotes, and separators: iShares writes BRK.B as BRKB."""
    return asset_key(name.rstrip("*†‡")).replace(" ", "")


def _row_per_holding(table: RawTable, known: _Known, amount: str) -> tuple[RawTable, Any]:
    """Return a table with a header and a row for each holding, and the rows' dates.

    Where the file has no name for its numbers, they get the name `amount`.
    """
    named = np.array([_key(name) in known for name in table.names])
    numeric = np.array([table.kind(j) <= Kind.NUMBER for j in table.columns])
    header, when, dates = table.vocabulary.kinds[table.header], -1, pd.Index([UNDATED])
    if not header.any() or (named & ~numeric).any() or ((header == Kind.NUMBER) & ~named).any():
        names = [amount if each else f"column {j + 1}" for j, each in enumerate(numeric & ~named)]
        codes = np.vstack([table.header, table.codes])
        lines = np.append(table.lines[0] - 1, table.lines)
        return replace(table, names=names, codes=codes, lines=lines), UNDATED
    if named.any() or (header == Kind.DATE).any():
        if len(table.codes) > 1 or not named.any():
            table, when, dates = dated_rows(table, None, None)
        across = [j for j in table.of_kind(Kind.NUMBER) if j != when]
        assets = table.vocabulary.codes_of([table.names[j] for j in across])
        codes = np.column_stack([np.tile(assets, len(dates)), table.codes[:, across].ravel()])
        lines, given = table.lines.repeat(len(across)), codes[:, 1] != 0
        table = replace(table, names=["asset", amount], codes=codes, lines=lines).rows(given)
        return table, dates.repeat(len(across))[given] if len(dates) > 1 else UNDATED
    for j in _columns(table, "date"):
        if table.text(j)[np.isin(table.kinds(j), (Kind.DATE, Kind.NUMBER))].nunique() > 1:
            return dated_rows(table, table.names[j], None)[::2]
    return table, UNDATED


def _columns(table: RawTable, *roles: str) -> list[int]:
    return [j for j, name in enumerate(table.names) if role_of(name) in roles]


def _lines(
    table: RawTable, dates: Any, known: _Known, chosen: str | None
) -> tuple[pd.DataFrame, str]:
    """Return each line's `date`, `asset` (NaN for cash), `weight` and `capital`; and the unit."""
    found = [table.text(j).drop_duplicates().map(_key).isin(known).sum() for j in table.columns]
    named = [j for j in _columns(table, "asset") if found[j]]
    who = max(named or table.columns, key=lambda j: found[j])
    assets = table.text(who).map(_key).isin(known).to_numpy()
    accounts = any(table.text(j)[assets].nunique() > 1 for j in _columns(table, "account"))
    column, beside = _amounts(table, assets, accounts, chosen)
    is_money = table.text(column).str.contains("[$€£¥]").any()
    role = "value" if is_money else role_of(table.names[column])
    values = _numbers(replace(table, small_numbers=role == "weight"), column)
    worth = np.nan if beside is None else _numbers(table, beside)
    lines = pd.DataFrame({"amount": values, "worth": worth, "date": dates, "row": table.lines})
    kept, lines["asset"] = _holdings_among(table, who, values, known)
    table, lines = table.rows(kept), lines[kept].reset_index(drop=True)
    lines.loc[_shorts(table, lines, role), "amount"] *= -1
    held = lines.dropna(subset="asset")
    if held["date"].nunique() > 1 and held["asset"].is_unique:
        raise InputError(
            f"{table.path} has several dates but each asset once. Give the whole book on each "
            "date; or, if these are dates of purchase, rename their column."
        )
    # Money is often listed by lot or by account, but a repeated weight is a slip.
    twice = held[held.duplicated(["date", "asset"], keep=False)]
    if len(twice) and role != "value" and beside is None:
        (name, _), rows = next(iter(twice.groupby(["asset", "date"])["row"]))
        raise InputError(f"{table.path} repeats {name} (rows {some(rows)}); give it one weight.")
    if (unit := _unit(table, column, lines, role)) == "money":
        capital = _capital(table, lines, bool(chosen))
        weights = lines["amount"] / capital
    else:
        weights = lines["amount"] / (100 if unit == "percent" else 1)
        if accounts and not chosen and _totals(weights, lines).max() > _ONE_BOOK:
            raise _which(table, "the weights may be shares of each account, and not of the whole")
        capital = _totals(lines["worth"].abs(), lines) / _totals(weights.abs(), lines)
        misses = (lines["worth"].abs() / capital - weights.abs()).abs()
        if misses.max() > _ROUNDING and not chosen and table.names[column].lower() != "weight":
            raise _which(table, f"{table.names[column]!r} and the market values disagree")
        if not misses.max() <= _ROUNDING:
            capital, beside = np.nan, None
    if unread := [j for j in table.of_kind(Kind.NUMBER) if j not in (who, column, beside)]:
        table.note("unread-columns", "info", f"not read: {some(np.take(table.names, unread), 99)}")
    return lines.assign(weight=weights, capital=capital), f"in {unit} ({table.names[column]})"


def _numbers(table: RawTable, column: int) -> Floats:
    try:
        return table.numbers(column)
    except Doubt:  # Money has no third decimal, so 1,000 and 1.000 are both a thousand.
        point, comma = table.readings(column)
        return np.where(np.abs(comma) > np.abs(point), comma, point)


def _totals(values: pd.Series, lines: pd.DataFrame) -> pd.Series:
    """Return, for each line, the sum over the lines of its date."""
    return values.groupby(lines["date"]).transform("sum")


def _which(table: RawTable, why: str) -> InputError:
    names = [table.names[j] for j in table.of_kind(Kind.NUMBER)]
    return InputError(
        f"{table.path}: {why}. Name the column of weights or market values with "
        f"{argument('weight_column')}: {some(names or table.names, 20)}."
    )


def _amounts(
    table: RawTable, assets: Mask, accounts: bool, chosen: str | None
) -> tuple[int, int | None]:
    """Return the column to read, and any of market values that tells the capital beside it."""
    numeric = [j for j in table.columns if Kind.NUMBER in table.kinds(j)]
    weights = [j for j in _columns(table, "weight") if j in numeric]
    values = [j for j in _columns(table, "value") if j in numeric]
    exact = [j for j in weights if table.names[j].lower() == "weight"]
    # A share of one account among several is no weight, and brokers leave those of shorts blank.
    gaps = any((table.kinds(j)[assets] != Kind.NUMBER).any() for j in weights)
    by_name = exact or (values if values and (accounts or gaps) else weights or values)
    if len(found := [table.find(chosen)] if chosen else by_name) != 1:
        raise _which(table, "it needs a column of assets, and one named weight or value")
    return found[0], values[0] if len(values) == 1 and values != found else None


def _holdings_among(
    table: RawTable, who: int, values: Floats, known: _Known
) -> tuple[Mask, pd.Series]:
    """Mark the lines that are assets or cash, and return each line's asset, if it is one."""
    words = table.text(who)
    cash: list[str] = []
    alike = {word: known.get(_key(word), []) for word in words.unique()}
    names = words.map({w: w if w in a else a[0] for w, a in alike.items() if w in a or len(a) == 1})
    skipped = table.vocabulary.words.take(table.skipped[:, who])
    for word in (*skipped, *words[np.isnan(values)]):
        if _key(word) in known:
            raise InputError(f"{table.path}: {word} has no number for a weight; write 0 for none.")
    texts = [table.text(j) for j in _columns(table, "") if j != who and table.kind(j) == Kind.TEXT]
    # What is also said of an asset, such as its being held in "Cash", marks no line as cash.
    texts = [text.mask(text.isin(text[names.notna()]), "") for text in texts]
    kept = np.ones(len(words), bool)
    for j in _columns(table, "detail"):
        kept &= table.text(j).str.lower() != "lot"  # A position's lots are listed below it.
    for row in np.flatnonzero(names.isna()):
        word, cells = words[row], [words[row], *(text[row] for text in texts)]
        own_name = next((cell for cell in cells if cell.strip("-")), "")
        bare_sum = not word and np.isclose(values[row], np.nansum(values[:row]), rtol=_ROUNDING)
        is_cash = says(own_name, "cash_name") or any(says(cell, "cash") for cell in cells)
        # "Total cash" is the cash itself, unless it adds up lines above it.
        is_sum = bare_sum or (cash and is_cash and own_name.lower().startswith("total"))
        if is_sum or any(says(cell, "total") for cell in cells) or not np.nan_to_num(values[row]):
            kept[row] = False
        elif is_cash:
            cash.append(word if word.strip("-") else max(cells, key=len))
        else:
            error = unknown("asset", word, (name for each in known.values() for name in each))
            raise InputError(f"{table.path}, row {table.lines[row]}: {error} Name any cash 'Cash'.")
    if cash:
        table.note("cash-lines", "info", f"counted as cash: {some(dict.fromkeys(cash), 20)}")
    return np.asarray(kept), names


def _shorts(table: RawTable, lines: pd.DataFrame, amounts: str) -> pd.Index:
    """Return the lines whose amount is positive, but which a column of sides calls short."""
    positive, shorts = lines["asset"].notna() & (lines["amount"] > 0), lines.index[:0]
    for j in _columns(table, "side", "kind", "quantity", ""):
        words, role = table.text(j).str.lower()[positive], role_of(table.names[j])
        sides = {word for word in words.unique() if says(word, "long") or says(word, "short")}
        if role == "side" or (role == "kind" and any(says(w, "sold") for w in words.unique())):
            # A type that is always S may stand for stock.
            doubtful = not words.isin(sides).all() or (role == "kind" and sides == {"s"})
            shorts = shorts.union(words.index[words.isin([w for w in sides if says(w, "short")])])
        else:
            # Some brokers sign only the quantity. Beside a weight, that may be an order's.
            owed = role and amounts == "value" and (table.rough_numbers([j])[0, positive] < 0).any()
            doubtful = bool(owed) or "short" in sides
        if doubtful:
            raise InputError(
                f"{table.path}: {table.names[j]!r} may mark short positions. If so, write long or "
                "short in a column named 'side' in its place; if not, delete it."
            )
    return shorts


def _capital(table: RawTable, lines: pd.DataFrame, chosen: bool) -> pd.Series:
    """Return the sum of the market values, with cash, on each line's date."""
    for j in _columns(table, "currency"):
        if not chosen and len(mixed := table.text(j)[table.kinds(j) == Kind.TEXT].unique()) > 1:
            raise _which(table, f"the values may be in {some(mixed)}, and need one currency")
    net = _totals(lines["amount"], lines)
    if (_totals(lines["amount"].abs(), lines) > _MOST_LEVERAGE * net).any():
        raise InputError(
            f"{table.path}: the market values add up to {net.min():,.0f}, too little to be the "
            "capital. Add a line named Cash, so that all lines add up to it."
        )
    return net


def _unit(table: RawTable, column: int, lines: pd.DataFrame, role: str) -> str:
    """Go by the cells' signs, then by the header, then by what the amounts usually add up to."""
    amounts, header = lines["amount"], table.names[column].lower()
    signs = table.vocabulary.percent[table.codes[:, column]]
    if signs.any():
        if (bare := ~signs & (amounts != 0)).any():
            raise InputError(
                f"{table.path} mixes percent and fractions: {table.cell(bare.argmax(), column)} "
                "has no % sign, and others have."
            )
        return "percent"
    net, gross = _totals(amounts, lines).median(), _totals(amounts.abs(), lines).median()
    small = max(abs(net), amounts.abs().max()) <= _LARGEST_FRACTION
    as_fractions = gross <= _MOST_LEVERAGE and (abs(net - 1) <= _ROUNDING or small)
    if re.search("fraction|decimal", header):
        return "fractions"
    if re.search("%|percent|pct", header):
        # A spreadsheet stores a cell that shows 60% as 0.6, whatever its header says.
        if not as_fractions:
            return "percent"
    elif as_fractions:
        return "fractions"
    elif role == "value":
        return "money"
    elif min(abs(net - 100), abs(gross - 100), abs(net) + abs(gross - 200)) <= 100 * _ROUNDING:
        return "percent"
    elif role != "weight" and gross > 100 * _MOST_LEVERAGE:
        return "money"
    raise InputError(
        f"{table.path}: the weights add up to {net:.4g} ({gross:.4g} without their signs), so they "
        "could be in percent or fractions. Write a % sign after each, or name their column "
        "'weight (fraction)'. If they are market values, name it 'value', or where it has no name "
        f"pass {argument('weight_column', 'value')}."
    )
