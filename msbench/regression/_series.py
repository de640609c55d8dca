"""Dated series of mixed kinds: their roles, one calendar, and scales that can be regressed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from msbench._options import Quantity, Units
from msbench._text import fold, match_name, some
from msbench.data.frequency import frequency_of, row_name
from msbench.data.returns.conversion import described, kind_of_series, log_path
from msbench.errors import InputError, argument
from msbench.notes import inform

Form = Literal["price", "return", "level"]
# Words in the name of a file or a column that do not say which series it holds.
_FILLER = {
    "daily", "weekly", "monthly", "adj", "close", "last", "price", "prices", "value",
    "data", "history", "historical",
}  # fmt: skip


@dataclass(frozen=True)
class Roles:
    """What each series does in `har_design` and `midas_design`.

    Parameters
    ----------
    targets : sequence of str
        The series to explain.
    drivers : sequence of str, optional
        The series that enter by their return over a window or, if they are levels, by their mean.
        By default these are all series that are not under `volatility` or `good_bad`.
    levels : sequence of str, optional
        The series to take as they stand, and not as prices or returns.
    volatility : sequence of str, optional
        The series that enter by the root of their summed squared changes over a window.
    good_bad : sequence of str, optional
        The series that enter in that way as two variables, one for rises and one for falls.
    kind : {"prices", "returns", "log-returns", "gross-returns"}, optional
        What the series that are not levels hold. By default their numbers tell.
    units : {"percent", "decimal"}, optional
        The units of returns. By default their size tells.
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


@dataclass(frozen=True)
class Series:
    """One series on its own dates.

    `path` is a level as it stands, or 100 times the log of a price or of compounded returns. So
    its change between any two dates is a difference, or a log return in percent.
    """

    path: pd.Series
    form: Form


def prepare_series(frame: pd.DataFrame, roles: Roles) -> dict[str, Series]:
    """Return the path of each series that has a role, and note how they were taken."""
    used = dict.fromkeys([*roles.targets, *roles.drivers, *roles.volatility, *roles.good_bad])
    series: dict[str, Series] = {}
    readings: dict[str, list[str]] = {}
    for name, column in frame[list(used)].sort_index().tz_localize(None).items():
        values = _known_values(name, column)
        kind = "levels" if name in roles.levels else roles.kind or kind_of_series(values)
        if kind == "levels":
            series[name], reading = Series(values, "level"), kind
        elif kind == "prices" and (values > 0).sum() < 2:
            raise InputError(
                f"{name} is not positive, so it is no price; pass {argument('levels', [name])}."
            )
        else:
            path, units = log_path(values, kind, roles.units)
            series[name] = Series(100 * path, "return" if units else "price")
            reading = f"{described(kind, units)}, entering as log returns in percent"
        readings.setdefault(reading, []).append(name)
    for reading, names in readings.items():
        inform("series-taken-as", f"Taken as {reading}: {some(names, 12)}.")
    return series


def _known_values(name: str, column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "iufb":
        raise InputError(f"{name} is not numeric.")
    values = column.dropna().astype(np.float64)
    if np.isinf(values).any():
        raise InputError(f"{name} is infinite on {np.isinf(values).idxmax().date()}.")
    if values.nunique() < 2:
        raise InputError(f"{name} has fewer than two different values; leave it out.")
    return values


def is_fast(dates: pd.DatetimeIndex) -> bool:
    return frequency_of(dates).periods_per_year >= 52


def opens_weeks(dates: pd.DatetimeIndex) -> bool:
    return frequency_of(dates).name == "weekly" and dates.day_of_week.isin([0, 6]).mean() > 0.5


def step_name(dates: pd.DatetimeIndex) -> str:
    return row_name(frequency_of(dates).periods_per_year)


def shared_span(series: dict[str, Series]) -> tuple[pd.Timestamp, pd.Timestamp]:
    firsts = pd.Series({name: each.path.index[0] for name, each in series.items()})
    lasts = pd.Series({name: each.path.index[-1] for name, each in series.items()})
    starts = f"{firsts.idxmax()} starts on {firsts.max().date()}"
    ends = f"{lasts.idxmin()} ends on {lasts.min().date()}"
    if firsts.max() >= lasts.min():
        raise InputError(f"the series do not overlap: {ends}, and {starts}.")
    limits = [starts] * (firsts.nunique() > 1) + [ends] * (lasts.nunique() > 1)
    if limits:
        why = ", and ".join(limits)
        inform("shared-span", f"Only the span that all series cover is used: {why}.")
    return firsts.max(), lasts.min()


def shared_calendar(
    series: dict[str, Series], first: pd.Timestamp, last: pd.Timestamp
) -> pd.DatetimeIndex:
    own = {name: each.path[first:last].index for name, each in series.items()}
    shared = reduce(pd.Index.intersection, own.values())
    every = reduce(pd.Index.union, own.values())
    if len(shared) < 2:
        raise InputError(
            f"{some(own)} have no two dates in common between {first.date()} and {last.date()}."
        )
    if lost := len(every) - len(shared):
        lacking = {name: len(every) - len(dates) for name, dates in own.items()}
        worst = sorted(filter(lacking.get, lacking), key=lambda name: -lacking[name])
        inform(
            "shared-calendar",
            f"Calendars differ: {lost:,} of {len(every):,} dates ({lost / len(every):.1%}) are "
            f"left out because a series lacks them ({some(f'{n} {lacking[n]:,}' for n in worst)}). "
            "Returns span those dates.",
        )
    return shared
