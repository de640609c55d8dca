"""Which series is a target and which a driver, by the names that the user gave."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import pandas as pd

from msbench._text import fold, match_name, some
from msbench.data.options import Quantity, Units
from msbench.errors import InputError, argument

# Words in the name of a file or a column that do not say which series it holds.
_FILLER = {
    "daily", "weekly", "monthly", "adj", "close", "last", "price", "prices", "value",
    "data", "history", "historical",
}  # fmt: skip


@dataclass(frozen=True)
class Roles:
    """What each series does.

    `drivers` enter as returns or, if they are levels, as means. By default they are all series
    not under `volatility` or `good_bad`, which enter as realised volatility, whole or split into
    rises and falls. `levels` are taken as they stand. The others are prices or returns, told
    apart from their numbers unless `kind` and `units` say.
    """

    targets: Sequence[str]
    drivers: Sequence[str] = ()
    levels: Sequence[str] = ()
    volatility: Sequence[str] = ()
    good_bad: Sequence[str] = ()
    kind: Quantity | None = None
    units: Units | None = None


def resolve_roles(frame: pd.DataFrame, roles: Roles) -> Roles:
    """Return the roles under the frame's own names, with the default drivers filled in."""
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex):
        raise InputError("the series must be a DataFrame indexed by date.")
    if frame.index.hasnans or frame.index.has_duplicates or frame.columns.has_duplicates:
        raise InputError("the series' dates and names must each be present and appear once.")
    columns = {str(name): name for name in frame.columns}
    named = {}
    for role in fields(Roles):
        if role.name not in ("kind", "units"):
            given = getattr(roles, role.name)
            names = [given] if isinstance(given, str) else given
            matched = (columns[_match_series(str(name), list(columns))] for name in names)
            named[role.name] = list(dict.fromkeys(matched))
    if not named["targets"]:
        raise InputError(f"name {argument('targets')} from among {some(frame.columns, 20)}.")
    otherwise = named["volatility"] + named["good_bad"]
    named["drivers"] = named["drivers"] or [name for name in frame if name not in otherwise]
    return replace(roles, **named)  # type: ignore[arg-type]


def _match_series(name: str, names: list[str]) -> str:
    """Let `VIX` and `vix_daily.csv` stand for vix_daily, unless they could mean another too."""

    def essence(text: str) -> list[str]:
        return [word for word in re.split(r"[\s_.]+", fold(text)) if word not in _FILLER]

    try:
        return match_name(name, names, "series")
    except InputError:
        if not essence(name):
            raise InputError(
                f"unknown series {name!r}: a column with such a name goes by its file's. "
                f"Choices: {some(names, 20)}."
            ) from None
        # Filler may be left out or be a file's suffix, but `vix_weekly` is not vix_daily.
        stem = re.sub(r"(\.(csv|gz|parquet|xlsx))+$", "", fold(name))
        alike = [each for each in names if fold(each) == stem] or [
            each for each in names if essence(each) == re.split(r"[\s_.]+", stem)
        ]
        if len(alike) != 1:
            raise
        return alike[0]
