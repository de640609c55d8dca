"""Which columns of a table to read. Names decide, numbers only veto, and otherwise we ask."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from msbench._text import some
from msbench.data._reader.cells import Kind
from msbench.data._reader.fields import (
    NAMES,
    Field,
    could_be_ticker,
    field_of,
    is_generic,
    is_named,
    is_vague,
    split_field,
    squash,
)
from msbench.data._reader.table import Doubt, RawTable
from msbench.data._reader.vetoes import are_assets, are_bars, are_one_asset, enclose, is_factor
from msbench.errors import InputError, argument

# Assets take one column each. Series also keep what stands beside bars. Cash is one rate.
Purpose = Literal["assets", "series", "cash"]
_Pairs = dict[int, tuple[Field, str, str]]
# Prices that differ by less than this share are quotes of one thing in like currencies.
_SAME_PRICE = 0.01
_CLOSES = (Field.ADJUSTED, Field.CLOSE, Field.RAW)


@dataclass
class ColumnChoice:
    """The columns of values and of volumes by asset, and the name of the field read."""

    values: dict[str, int]
    volumes: dict[str, int] = field(default_factory=dict)
    field: str = ""


def choose_columns(
    table: RawTable,
    numeric: list[int],
    label: str,
    chosen: str | None,
    purpose: Purpose,
    long: bool,
) -> ColumnChoice:
    """Choose among the `numeric` columns of a table whose rows are oldest first.

    `label` names the asset if the columns do not, and `chosen` is the user's choice.
    """
    names = {j: table.names[j] for j in numeric}
    if chosen == "all" and chosen not in table.names and not long:
        return ColumnChoice({name: j for j, name in names.items()})
    if purpose == "cash" and (chosen := chosen or _rate_of_cash(table, names)):
        chosen = table.names[table.find(chosen)]
        return ColumnChoice(
            {label if is_generic(chosen) else chosen: table.find(chosen)}, {}, chosen
        )
    if not long and (pairs := _fields_and_assets(table, names)):
        choice = _choose_for_each_asset(table, names, pairs, chosen)
        if not chosen and _are_bars(table, choice.values.values()):
            raise which_column(table, [names[j] for j in choice.values.values()], or_all=True)
        return choice

    fields = _one_assets_fields(table, names, long)
    readable = [j for j in fields if fields[j] <= Field.RAW and table.kind(j) == Kind.NUMBER]
    volumes = [j for j in names if fields.get(j) == Field.VOLUME or _names_volume(names[j])]
    others = [j for j in names if j not in volumes or purpose == "series"]
    if not others:
        raise InputError(f"{table.path} holds volumes but no prices.")
    if chosen or readable or len(others) == 1:
        best = (
            table.find(chosen)
            if chosen
            else min(readable, key=fields.__getitem__, default=others[0])
        )
        header = table.names[best]
        name = label if readable or is_generic(header) else header
        values = {name: best}
        if purpose == "series" and not (chosen or long):
            values |= {names[j]: j for j in names if j not in fields and j != best}
        read = header if chosen or long or name == label else ""
        return ColumnChoice(values, {name: volumes[0]} if volumes else {}, read)
    if long or (purpose != "cash" and (fields or _are_bars(table, others))):
        raise which_column(table, [names[j] for j in others], or_all=not long)
    return ColumnChoice({names[j]: j for j in others})


def which_column(table: RawTable, names: list[str], or_all: bool = False) -> Doubt:
    each = f" If each is an asset, pass {argument('value_column', 'all')}." if or_all else ""
    return Doubt(
        f"{table.path} has no column that is plainly the closing price, adjusted if any is; name "
        f"the one to read with {argument('value_column')}: {some(names, 12)}.{each}",
        value_column=names[0],
    )


def _are_bars(table: RawTable, columns: Iterable[int]) -> bool:
    return are_bars(np.column_stack([table.rough_numbers(j) for j in columns]))


def _names_volume(name: str) -> bool:
    is_field = field_of(name) == Field.VOLUME and not could_be_ticker(name)
    return is_field or bool(re.search(r"(?i)(\b|_)volume(\b|_)", name))


def _rate_of_cash(table: RawTable, names: dict[int, str]) -> str | None:
    """Return the one column that is named as cash, or else the one that is named as a rate."""
    filled = [name for j, name in names.items() if table.kind(j) == Kind.NUMBER]
    rates = [name for name in filled if is_named(name, "rate") or is_named(name, "likely_rate")]
    rates = [name for name in rates if not is_named(name, "about_a_rate")]
    named = [name for name in filled if is_named(name, "cash")] or rates
    return named[0] if len(named) == 1 else None


def _one_assets_fields(table: RawTable, names: dict[int, str], long: bool) -> dict[int, Field]:
    """Return the known fields if the columns describe one asset, and nothing if each is one."""
    if all(re.fullmatch(r"column \d+", name) for name in names.values()):
        return _without_header(table, list(names))
    fields = {j: field for j, name in names.items() if (field := field_of(name)) is not None}
    if long or len(names) == 1:
        return fields if long else {}
    # LOW, NAV, Value and Total Return are also assets. Other names are plainly fields.
    words = [j for j in fields if not could_be_ticker(names[j]) and not is_vague(names[j])]
    plain = [j for j in words if fields[j] not in (Field.TOTAL_RETURN, Field.RETURN)]
    if len(fields) == len(names) and (
        Field.VOLUME in fields.values() or not any(map(is_vague, names.values()))
    ):
        is_one = plain or {"HIGH", "LOW"} <= {*names.values()}
        numbers = [table.rough_numbers(j) for j in names]
        return fields if is_one or not are_assets(numbers) else {}
    prices = [j for j in words if fields[j] <= Field.RAW]
    if not prices:
        return {}
    is_close = any(fields[j] in _CLOSES for j in prices)
    if len(fields if is_close else words) > 1:
        return fields
    # A lone price is one more asset, unless the unknown columns describe it.
    own, *others = (table.rough_numbers(j) for j in dict.fromkeys([prices[0], *names]))
    is_one = any(are_one_asset(each, own) or (is_close and is_factor(each)) for each in others)
    return fields if is_one or _are_bars(table, names) else {}


def _without_header(table: RawTable, columns: list[int]) -> dict[int, Field]:
    """Return the fields of the first vendor's layout that the numbers do not rule out."""
    numbers = [table.rough_numbers(j) for j in columns]
    for layout in map(str.split, NAMES["headerless"].values()):
        given = dict(zip(layout, numbers, strict=False))
        if len(given) < len(layout) or not _are_bars(table, columns[: len(layout)]):
            continue
        # An open is nearer to the close before it than a close is to the open before it.
        opens, closes = given["open"], given["close"]
        in_order = np.nansum(abs(opens[1:] - closes[:-1]) - abs(closes[1:] - opens[:-1])) < 0
        if in_order and enclose(given["low"], given["high"], opens, closes):
            known = {j: field_of(word) for j, word in zip(columns, layout, strict=False)}
            return {j: known.get(j) or Field.OTHER for j in columns}
    return {}


def _fields_and_assets(table: RawTable, names: dict[int, str]) -> _Pairs:
    """Split names such as `Close SPY`, if most of the columns have such names."""
    pairs = {
        j: pair
        for j, name in names.items()
        if field_of(name) is None and (pair := split_field(name))
    }
    assets = {asset for field, asset, _ in pairs.values() if field <= Field.RAW}
    # A field counts only if an asset with a price has it, so `Open Text` can be a company.
    shared = {field for field, asset, _ in pairs.values() if asset in assets}
    pairs = {j: pair for j, pair in pairs.items() if pair[0] in shared}
    # Where no asset has two columns, `Total Return` beside `Income Return` is one more fund.
    if len(assets) == len(pairs) and any(
        field_of(name) == Field.TOTAL_RETURN for name in names.values()
    ):
        return {}
    # What every asset has beside its known fields is a field too.
    first, columns = min(assets, default=""), {name: j for j, name in names.items()}
    for name in (name for j, name in names.items() if assets and j not in pairs and first in name):
        alike = {columns.get(name.replace(first, asset, 1), -1): asset for asset in assets}
        if -1 not in alike and name != first and len(pairs) > 1:
            word = name.replace(first, "", 1).strip(" ._:/|-(),'")
            pairs = {j: (Field.OTHER, asset, word) for j, asset in alike.items()} | pairs
    return (
        dict(sorted(pairs.items()))
        if len(pairs) > len(names) / 2
        else _unknown_fields(table, names)
    )


def _unknown_fields(table: RawTable, names: dict[int, str]) -> _Pairs:
    """Split names such as `A - x`, `A - y`, `B - x`, `B - y`, if an asset's columns move as one."""
    parts = {j: re.split(" - |[_:|]", name, maxsplit=1) for j, name in names.items()}
    if not all(len(each) == 2 for each in parts.values()):
        return {}
    assets, fields = map(set, zip(*parts.values(), strict=True))
    if len(assets) * len(fields) != len(names) or len(assets) < 2:
        return {}
    first, *others = (table.rough_numbers(j) for j in names if parts[j][0] == min(assets))
    # One coin in two dollars is two assets, at much the same price.
    apart = [each for each in others if not np.allclose(each, first, _SAME_PRICE, equal_nan=True)]
    is_one = any(are_one_asset(each, first) for each in apart)
    return {j: (Field.OTHER, asset, word) for j, (asset, word) in parts.items() if is_one}


def _choose_for_each_asset(
    table: RawTable, names: dict[int, str], pairs: _Pairs, chosen: str | None
) -> ColumnChoice:
    words = {j: word for j, (_, _, word) in pairs.items()}
    if chosen:
        readable = [j for j in pairs if squash(words[j]) == squash(chosen)] or [table.find(chosen)]
    else:
        readable = [j for j in pairs if pairs[j][0] <= Field.RAW]
        readable += [j for j in names if j not in pairs and not is_generic(names[j])]
    if not readable:
        raise which_column(table, list(dict.fromkeys(words.values())), or_all=True)
    columns: dict[str, list[tuple[bool, Field, int]]] = {}
    for j in readable:
        field, asset, _ = pairs.get(j, (Field.PRICE, table.names[j], ""))
        columns.setdefault(asset, []).append((table.kind(j) == Kind.MISSING, field, j))
    values = {asset: min(options)[-1] for asset, options in columns.items()}
    volumes = {asset: j for j, (field, asset, _) in pairs.items() if field == Field.VOLUME}
    read = some(dict.fromkeys(words[j] for j in values.values() if j in words))
    return ColumnChoice(values, volumes, read)
