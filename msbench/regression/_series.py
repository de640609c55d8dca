"""Dated series of mixed kinds, put on one calendar and on scales that can be regressed."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from msbench._text import some
from msbench.data._reader.layouts import Panel
from msbench.data._reader.quantities import looks_like, units_of
from msbench.data.frequency import frequency_of, row_name
from msbench.data.options import Quantity, Units
from msbench.errors import InputError, argument

Form = Literal["price", "return", "level"]

# A series with more zero or negative values than this is a rate or a spread, and no price.
_MOST_IMPOSSIBLE_PRICES = 3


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
    levels: Collection[str] = (),
    kind: Quantity | None = None,
    units: Units | None = None,
) -> tuple[dict[str, Series], list[str]]:
    """Return each column's path, and notes on how they were read.

    Columns not among `levels` are all of the `kind` given, or are each told from their numbers.
    """
    series: dict[str, Series] = {}
    notes: list[str] = []
    readings: dict[str, list[str]] = {}
    for name, column in frame.items():
        values = _known_values(name, column)
        looks = "levels" if name in levels else kind or _recognise(values)
        if looks == "levels":
            series[name], reading = Series(values, "level"), "levels"
        elif looks == "prices":
            series[name] = Series(100 * np.log(_positive(name, values, notes)), "price")
            reading = "prices, entering as log returns in percent"
        else:
            panel = Panel(str(name), values.to_frame(str(name)), None, "", "", False, [])
            unit = units or ("decimal" if looks == "gross-returns" else units_of(panel))
            series[name] = Series(100 * _log_returns(name, values, looks, unit).cumsum(), "return")
            reading = f"{looks.replace('-', ' ')} in {unit}{'s' * (unit == 'decimal')}"
        readings.setdefault(reading, []).append(name)
    read = [f"Taken as {reading}: {some(names, 12)}." for reading, names in readings.items()]
    return series, read + notes


def _known_values(name: str, column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "iufb":
        raise InputError(f"{name} is not numeric.")
    values = column.dropna().astype(np.float64)
    if np.isinf(values).any():
        raise InputError(f"{name} is infinite on {np.isinf(values).idxmax().date()}.")
    if values.nunique() < 2:
        raise InputError(f"{name} has fewer than two different values; leave it out.")
    return values


def _recognise(values: pd.Series) -> str:
    looks = looks_like(values)
    if looks == "gross-returns" or (looks == "returns" and (values < 0).any()):
        return looks
    return "levels" if (values <= 0).sum() > _MOST_IMPOSSIBLE_PRICES else "prices"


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
