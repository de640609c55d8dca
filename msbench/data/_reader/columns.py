"""Which columns of a table to read. Names decide, numbers only veto, and otherwise we ask."""

import re
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from msbench._text import some
from msbench.data._reader import fields, vetoes
from msbench.data._reader.cells import Kind
from msbench.data._reader.fields import Field, field_of, is_generic, is_named, squash
from msbench.data._reader.table import Doubt, RawTable
from msbench.errors import InputError, argument

# Assets take one column each. Series also keep what stands beside bars. Cash is one rate.
Purpose = Literal["assets", "series", "cash"]
# Prices that differ by less than this share are quotes of one thing in like currencies.
_SAME_PRICE = 0.01


class Role(NamedTuple):
    """What a column holds and of which asset, with the words of its name that say what."""

    field: Field
    asset: str
    words: str = ""


def find_roles(
    table: RawTable, names: dict[int, str], label: str, purpose: Purpose, long: bool
) -> dict[int, Role]:
    """Return the role of each column in `names`. `label` names the asset if they do not.

    The table's rows are oldest first.
    """
    if not long and (roles := _of_several_assets(table, names)):
        unread = {j: Role(Field.OTHER, label, names[j]) for j in names if is_generic(names[j])}
        return {j: Role(Field.PRICE, name) for j, name in names.items()} | unread | roles
    volumes = {j for j in names if fields.names_volume(names[j]) and purpose != "series"}
    if not (others := [j for j in names if j not in volumes]):
        raise InputError(f"{table.path} holds volumes but no prices.")
    if len(others) == 1:
        name = names[others[0]]
        is_field = long or is_generic(name) or (volumes and field_of(name) is not None)
        sole = Role(Field.PRICE, label, name) if is_field else Role(Field.PRICE, name)
        return {j: sole._replace(field=Field.VOLUME) if j in volumes else sole for j in names}
    known = _of_one_asset(table, names, long)
    if long or (known and purpose != "series"):
        known = {j: known.get(j, Field.OTHER) for j in names}
    known |= dict.fromkeys(volumes, Field.VOLUME)
    roles = {j: Role(field, label, names[j]) for j, field in known.items()}
    return roles | {j: Role(Field.PRICE, names[j]) for j in names if j not in roles}


def choose_columns(table: RawTable, roles: dict[int, Role], chosen: str | None) -> dict[str, int]:
    """Return each asset's column: the one that the user has `chosen`, or else its best field."""
    if chosen:
        fitting = [j for j in roles if table.names[j] == chosen]
        fitting = fitting or [j for j in roles if squash(roles[j].words) == squash(chosen) != ""]
        if not {*(fitting := fitting or [table.find(chosen)])} <= {*roles}:
            raise InputError(f"{table.path}: column {chosen!r} holds no series of numbers.")
    elif not (fitting := [j for j in roles if roles[j].field <= Field.RAW]):
        raise which_column(table, [role.words for role in roles.values()])
    best: dict[str, int] = {}
    for j in sorted(fitting, key=lambda j: (table.kind(j) == Kind.MISSING, roles[j].field)):
        best.setdefault(roles[j].asset, j)
    return {roles[j].asset: best[roles[j].asset] for j in fitting}


def which_column(table: RawTable, names: list[str]) -> Doubt:
    return Doubt(
        f"{table.path} has no column that is plainly the closing price, adjusted if any is; name "
        f"the one to read with {argument('value_column')}: {some(dict.fromkeys(names), 12)}. If "
        f"each is an asset, pass {argument('value_column', 'all')}.",
        value_column=names[0],
    )


def rate_of_cash(names: list[str]) -> str | None:
    """Return the one name that is that of cash, or else the one that is that of a rate."""
    rates = [name for name in names if is_named(name, "rate", "likely_rate")]
    rates = [name for name in rates if not is_named(name, "about_a_rate")]
    named = [name for name in names if is_named(name, "cash")] or rates
    return named[0] if len(named) == 1 else None


def _of_one_asset(table: RawTable, names: dict[int, str], long: bool) -> dict[int, Field]:
    """Return the known fields if the columns describe one asset, and nothing if each is one."""
    known = {j: field for j, name in names.items() if (field := field_of(name)) is not None}
    if long:
        return known
    if all(re.fullmatch(r"column \d+", name) for name in names.values()):
        return _without_header(table, list(names))
    # LOW, NAV and Value are also assets, so they count as fields only beside plainer names.
    vague = [j for j in known if fields.is_vague(names[j])]
    plain = {j: known[j] for j in known if j not in vague and not fields.could_be_ticker(names[j])}
    prices = [j for j in plain if plain[j] <= Field.RAW]
    is_close = {Field.ADJUSTED, Field.CLOSE, Field.RAW} & {*plain.values()}
    if len(known) == len(names) and (not vague or Field.VOLUME in known.values()):
        is_plain = {*plain.values()} - {Field.TOTAL_RETURN, Field.RETURN}
        is_one = is_plain or {"HIGH", "LOW"} <= {*names.values()}
        is_one = is_one or not all(map(vetoes.could_be_price, table.rough_numbers(names)))
    elif not prices:
        return {}
    else:
        is_one = len(known if is_close else plain) > 1
    # Otherwise each column is an asset, unless the numbers forbid it.
    columns = dict.fromkeys([*prices, *names])
    return known if is_one or vetoes.are_related(table.rough_numbers(columns)) else {}


def _without_header(table: RawTable, columns: list[int]) -> dict[int, Field]:
    """Return the fields of the first vendor's layout that the numbers do not rule out."""
    for layout in map(str.split, fields.NAMES["headerless"].values()):
        given = dict(zip(layout, columns, strict=False))
        if len(given) == len(layout):
            bars = table.rough_numbers(given[word] for word in ("open", "high", "low", "close"))
            if vetoes.are_open_high_low_close(bars):
                known = {j: field_of(word) or Field.OTHER for word, j in given.items()}
                return dict.fromkeys(columns, Field.OTHER) | known
    return {}


def _of_several_assets(table: RawTable, names: dict[int, str]) -> dict[int, Role]:
    """Split names such as `Close SPY`, if most of the columns have such names."""
    roles = {j: Role(*parts) for j in names if (parts := fields.split_field(names[j]))}
    assets = {role.asset for role in roles.values() if role.field <= Field.RAW}
    # A field counts only if an asset with a price has it, so `Open Text` can be a company.
    shared = {role.field for role in roles.values() if role.asset in assets}
    roles = {j: role for j, role in roles.items() if role.field in shared}
    # Where no asset has two columns, `Income Return` is a fund if `Total Return` stands beside it,
    # or if it holds prices.
    returns = [j for j in roles if roles[j].field == Field.RETURN]
    are_prices = returns and not (table.rough_numbers(returns) < 1).any()
    has_total = Field.TOTAL_RETURN in map(field_of, names.values())
    if len(assets) == len(roles) and (are_prices or has_total):
        return {}
    # What every asset has beside its known fields is a field too.
    first, columns = min(assets, default=""), {name: j for j, name in names.items()}
    unsplit = [names[j] for j in names if j not in roles and first in names[j]]
    for name in unsplit if len(roles) > 1 else ():
        alike = {columns.get(name.replace(first, asset, 1), -1): asset for asset in assets}
        if -1 not in alike and name != first:
            words = name.replace(first, "", 1).strip(" ._:/|-(),'")
            roles = {j: Role(Field.OTHER, asset, words) for j, asset in alike.items()} | roles
    # `LOW_CLOSE` could be a field, but beside `IBM_CLOSE` it is a ticker's.
    of_first = [j for j in roles if roles[j].asset == first]
    for ticker, j in product(fields.WORDS["tickers"], of_first):
        if (twin := columns.get(names[j].replace(first, ticker, 1))) is not None:
            roles.setdefault(twin, roles[j]._replace(asset=ticker))
    return roles if len(roles) > len(names) / 2 else _with_unknown_fields(table, names)


def _with_unknown_fields(table: RawTable, names: dict[int, str]) -> dict[int, Role]:
    """Split names such as `A - x`, `A - y`, `B - x`, `B - y`, if an asset's columns move as one."""
    parts = {j: re.split(" - |[_:|]", name, maxsplit=1) for j, name in names.items()}
    roles = {j: Role(Field.OTHER, *each) for j, each in parts.items() if len(each) == 2}
    assets, words = {role.asset for role in roles.values()}, {role.words for role in roles.values()}
    if not len(assets) * len(words) == len(roles) == len(names) or len(assets) < 2:
        return {}
    first, *others = table.rough_numbers(j for j in roles if roles[j].asset == min(assets))
    apart = [each for each in others if not np.allclose(each, first, _SAME_PRICE, equal_nan=True)]
    return roles if any(vetoes.move_as_one(each, first) for each in apart) else {}
