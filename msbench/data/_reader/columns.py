"""Which columns of a table to read, by their names and by their numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from msbench._text import some
from msbench.data._reader.bars import Bars, in_step, positive_logs
from msbench.data._reader.cells import Kind
from msbench.data._reader.fields import (
    Field,
    could_be_ticker,
    field_of,
    is_generic,
    is_vague,
    split_field,
    squash,
)
from msbench.data._reader.table import Doubt, RawTable
from msbench.errors import InputError, argument

_MARKS = " ._:/|-(),'"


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
    find_bars: Callable[[], list[Bars]],
    keep_extras: bool,
    is_long: bool,
) -> ColumnChoice:
    """Choose among the `numeric` columns. The numbers decide where the names do not."""
    keep_extras &= not is_long
    names = {j: table.names[j] for j in numeric}
    pairs = _fields_and_assets(names)
    if len(pairs) > len(names) / 2 and any(field <= Field.RAW for field, _ in pairs.values()):
        return _choose_for_each_asset(table, names, pairs, chosen)
    pairs = {} if is_long or keep_extras else _unknown_fields(table, names)
    if pairs and (chosen or not find_bars()):
        return _choose_for_each_asset(table, names, pairs, chosen)

    fields = {j: field for j, name in names.items() if (field := field_of(name)) is not None}
    if not is_long and len(names) > 1 and Field.VOLUME not in fields.values():
        fields = {j: field for j, field in fields.items() if not is_vague(names[j])}
    plain = {j: field for j, field in fields.items() if is_long or not could_be_ticker(names[j])}
    readable = [j for j in fields if fields[j] <= Field.RAW and table.kind(j) == Kind.NUMBER]
    are_fields = len(fields) + is_long > 1 and (
        len(fields) == len(names) or any(j in plain for j in readable)
    )
    if not (are_fields or keep_extras) and (lone := [j for j in readable if j in plain]):
        are_fields = any(_describes(table, j, lone[0]) for j in names if j != lone[0])
    volumes = [j for j, field in (fields if are_fields else plain).items() if field == Field.VOLUME]
    best = min(readable, key=lambda j: fields[j]) if are_fields and readable else None
    bars = find_bars() if best is None or keep_extras else []
    closes = [each.close for each in bars if each.close is not None]
    described = {*fields, *(j for each in bars for j in each.columns)}
    if chosen:
        best = table.find(chosen)
    elif best is None and len(closes) > 1 and not is_long:
        return ColumnChoice({names[j]: j for j in closes})
    elif best is None and len(closes) == len(bars) == 1:
        best, are_fields = closes[0], True
    if best is not None:
        name = label if are_fields or is_generic(table.names[best]) else table.names[best]
        extras = {names[j]: j for j in names if j not in described}
        values = {name: best} | (extras if keep_extras and not chosen else {})
        return ColumnChoice(values, {name: volumes[0]} if volumes else {}, table.names[best])

    if not keep_extras:
        volumes += [j for j in names if re.search(r"(?i)(\b|_)volume(\b|_)", names[j])]
        names = {j: name for j, name in names.items() if j not in volumes}
        if not names:
            raise InputError(f"{table.path} holds volumes but no prices.")
    if bars or (are_fields and len(plain) > 1) or (is_long and len(names) > 1):
        raise which_column(table, list(names.values()))
    if len(names) == 1:
        ((column, header),) = names.items()
        name = label if is_generic(header) else header
        read = header if name == label or is_long else ""
        return ColumnChoice({name: column}, {name: volumes[0]} if volumes else {}, read)
    return ColumnChoice({name: j for j, name in names.items()})


def which_column(table: RawTable, names: list[str]) -> Doubt:
    return Doubt(
        f"{table.path} has no column that is plainly the closing price; name the one to read "
        f"with {argument('value_column')}: {some(names)}.",
        value_column=names[0],
    )


def _describes(table: RawTable, column: int, prices: int, or_still: bool = True) -> bool:
    """Tell whether a column tracks `prices` at another level, or is a rarely changing factor."""
    other, own = (positive_logs(table.numbers(j)) for j in (column, prices))
    follows = in_step(np.diff(other), np.diff(own)) and (np.abs(other - own) > 0.01).mean() > 0.2
    return follows or (or_still and 0.9 < (np.diff(other) == 0).mean() < 1)


def _unknown_fields(table: RawTable, names: dict[int, str]) -> dict[int, tuple[Field, str]]:
    """Split names such as `A - x`, `A - y`, `B - x`, `B - y`, if an asset's columns move as one."""
    parts = {j: re.split(" - |[_:|]", name, maxsplit=1) for j, name in names.items()}
    if not all(len(each) == 2 for each in parts.values()):
        return {}
    assets, fields = map(set, zip(*parts.values(), strict=True))
    if len(assets) * len(fields) != len(names) or len(assets) < 2:
        return {}
    first, *others = (j for j in names if parts[j][0] == min(assets))
    is_one = any(_describes(table, j, first, or_still=False) for j in others)
    return {j: (Field.OTHER, asset) for j, (asset, _) in parts.items() if is_one}


def _fields_and_assets(names: dict[int, str]) -> dict[int, tuple[Field, str]]:
    """Split names such as `Close SPY`. What every asset has beside its known fields is a field."""
    pairs = {j: pair for j, name in names.items() if (pair := split_field(name))}
    assets = {asset for field, asset in pairs.values() if field <= Field.RAW}
    if not assets or (len(assets) == 1 and len(pairs) == 1):
        return pairs
    # A field counts only if an asset with a price has it, so `Open Text` can be a company.
    shared = {field for field, asset in pairs.values() if asset in assets}
    pairs = {j: pair for j, pair in pairs.items() if pair[0] in shared}
    first, columns = min(assets), {name: j for j, name in names.items()}
    for name in (name for j, name in names.items() if j not in pairs and first in name):
        alike = {columns.get(name.replace(first, asset, 1), -1): asset for asset in assets}
        if -1 not in alike and name != first:
            pairs = {j: (Field.OTHER, asset) for j, asset in alike.items()} | pairs
    return dict(sorted(pairs.items()))


def _choose_for_each_asset(
    table: RawTable, names: dict[int, str], pairs: dict[int, tuple[Field, str]], chosen: str | None
) -> ColumnChoice:
    words = {
        j: re.sub(rf"(?<![^\W_]){re.escape(asset)}(?![^\W_])", "", names[j], count=1).strip(_MARKS)
        for j, (_, asset) in pairs.items()
    }
    if chosen:
        readable = [j for j in pairs if squash(words[j]) == squash(chosen)] or [table.find(chosen)]
    else:
        readable = [j for j in pairs if pairs[j][0] <= Field.RAW]
        # Where no asset has two columns, `Total Return` beside `Real Return` is one more asset.
        one_each = len({asset for _, asset in pairs.values()}) == len(pairs)
        for j in (j for j in names if j not in pairs):
            own = field_of(names[j])
            if own is None or (one_each and (own <= Field.RAW or could_be_ticker(names[j]))):
                readable.append(j)
    if not readable:
        raise which_column(table, list(dict.fromkeys(words.values())))
    columns: dict[str, list[tuple[bool, Field, int]]] = {}
    for j in readable:
        field, asset = pairs.get(j, (Field.PRICE, table.names[j]))
        columns.setdefault(asset, []).append((table.kind(j) == Kind.MISSING, field, j))
    values = {asset: min(options)[-1] for asset, options in columns.items()}
    volumes = {asset: j for j, (field, asset) in pairs.items() if field == Field.VOLUME}
    read = some(dict.fromkeys(words[j] for j in values.values() if j in words))
    return ColumnChoice(values, volumes, read)
