"""Dated series of mixed kinds: their roles, one calendar, and scales that can be regressed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from msbench._options import Quantity, Units
from msbench._text import fold, match_name, some
from msbench.data.book import unpadded
from msbench.data.frequency import frequency_of, row_name
from msbench.data.returns import kind_of_series, units_of_series
from msbench.errors import InputError, argument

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


def prepare_series(
    frame: pd.DataFrame,
    notes: list[str],
    levels: Collection[str] = (),
    kind: Quantity | None = None,
    units: Units | None = None,
) -> dict[str, Series]:
    """Return each column's path, and add notes on how they were read.

    Columns not among `levels` are all of the `kind` given, or are each told from their numbers.
    """
    series: dict[str, Series] = {}
    readings: dict[str, list[str]] = {}
    for name, column in frame.items():
        values = _known_values(name, column)
        looks = "levels" if name in levels else kind or kind_of_series(values)
        if looks == "levels":
            series[name], reading = Series(values, "level"), "levels"
        elif looks == "prices":
            path = unpadded(np.log(_positive(name, values, notes)), notes)
            series[name] = Series(100 * path, "price")
            reading = "prices, entering as log returns in percent"
        else:
            unit = units or ("decimal" if looks == "gross-returns" else units_of_series(values))
            path = unpadded(_log_returns(name, values, looks, unit).cumsum(), notes)
            series[name] = Series(100 * path, "return")
            reading = f"{looks.replace('-', ' ')} in {unit}{'s' * (unit == 'decimal')}"
        readings.setdefault(reading, []).append(name)
    notes[:0] = [f"Taken as {reading}: {some(names, 12)}." for reading, names in readings.items()]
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


def _positive(name: str, prices: pd.Series, notes: list[str]) -> pd.Series:
    impossible = prices[prices <= 0]
    if len(prices) - len(impossible) < 2:
        raise InputError(
            f"{name} is not positive, so it is no price; pass {argument('levels', [name])}."
        )
    if len(impossible):
        which = some((f"{value:g} on {day.date()}" for day, value in impossible.items()), 3)
        notes.append(
            f"{name} is zero or negative ({which}), where no return exists. It counts as missing "
            f"there, and the next return spans the gap; {argument('levels', [name])} keeps it "
            "as it stands."
        )
    return prices[prices > 0]


def _log_returns(name: str, values: pd.Series, kind: str, unit: Units) -> pd.Series:
    decimals = values / 100 if unit == "percent" else values
    if kind == "log-returns":
        return decimals
    simple = decimals - 1 if kind == "gross-returns" else decimals
    if (ruin := simple <= -1).any():
        raise InputError(
            f"{name} looks like returns, but loses 100% or more on {ruin.idxmax().date()}. "
            f"Correct that value or, if these are not returns, pass {argument('levels', [name])}."
        )
    return np.log1p(simple)


def is_fast(dates: pd.DatetimeIndex) -> bool:
    return frequency_of(dates).periods_per_year >= 52


def opens_weeks(dates: pd.DatetimeIndex) -> bool:
    return frequency_of(dates).name == "weekly" and dates.day_of_week.isin([0, 6]).mean() > 0.5


def step_name(dates: pd.DatetimeIndex) -> str:
    return row_name(frequency_of(dates).periods_per_year)


def shared_span(series: dict[str, Series], notes: list[str]) -> tuple[pd.Timestamp, pd.Timestamp]:
    firsts = pd.Series({name: each.path.index[0] for name, each in series.items()})
    lasts = pd.Series({name: each.path.index[-1] for name, each in series.items()})
    starts = f"{firsts.idxmax()} starts on {firsts.max().date()}"
    ends = f"{lasts.idxmin()} ends on {lasts.min().date()}"
    if firsts.max() >= lasts.min():
        raise InputError(f"the series do not overlap: {ends}, and {starts}.")
    limits = [starts] * (firsts.nunique() > 1) + [ends] * (lasts.nunique() > 1)
    if limits:
        notes.append(f"Only the span that all series cover is used: {', and '.join(limits)}.")
    return firsts.max(), lasts.min()


def shared_calendar(
    series: dict[str, Series],
    notes: list[str],
    span: tuple[pd.Timestamp, pd.Timestamp] | None = None,
) -> pd.DatetimeIndex:
    first, last = span or shared_span(series, notes)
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
        notes.append(
            f"Calendars differ: {lost:,} of {len(every):,} dates ({lost / len(every):.1%}) are "
            f"left out because a series lacks them ({some(f'{n} {lacking[n]:,}' for n in worst)}). "
            "Returns span those dates."
        )
    return shared
