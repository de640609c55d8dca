"""Lag (HAR) and mixed-frequency (MIDAS) covariate tensors from dated series.

A row belongs to an origin date. Each covariate summarises a window that ends on or before the
origin, and the target is a change that starts there, so no row can look ahead. The exception is
a horizon of 0, where the other series' windows end with the target's change, one step later.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from msbench import _options
from msbench._arrays import Floats
from msbench._parameters import Count, Whole, checked
from msbench._text import count, some
from msbench.data.frequency import follows_hole, frequency_of
from msbench.errors import InputError, argument
from msbench.notes import Note, inform, keeps_notes
from msbench.regression._inputs import MAX_CELLS
from msbench.regression._series import (
    Roles,
    Series,
    is_fast,
    opens_weeks,
    prepare_series,
    resolve_roles,
    shared_calendar,
    shared_span,
    step_name,
)

Dates = NDArray[np.datetime64]
Statistic = Literal["return", "mean", "volatility", "good volatility", "bad volatility"]

_WEEK = np.timedelta64(7, "D")
_HAR_LAGS = {"daily": _options.DAILY_LAGS, "weekly": 13, "fortnightly": 13, "monthly": 12}


@dataclass(frozen=True)
class Design:
    """Covariates and targets by origin, as `har_design` and `midas_design` return them.

    Attributes
    ----------
    X : xarray.DataArray of shape (origins, variables, ...)
        The covariates. Those of prices and returns are in percent.
    y : DataFrame of shape (origins, targets)
        Each target's change over the horizon: a log return in percent, or a change in level. The
        last `horizon` rows are NaN, since they are still to come.
    ends : DatetimeIndex
        The date on which each row's change is complete.
    horizon : int
        The steps ahead.
    step : str
        What one row lasts, in words.
    targets : dict
        Each target's history, by name.
    notes : list of Note
        Sentences on how the series were taken, and what was left out.
    """

    X: xr.DataArray
    y: pd.DataFrame
    ends: pd.DatetimeIndex
    horizon: int
    step: str
    targets: dict[str, Series]
    notes: list[Note]

    @property
    def steps(self) -> int:
        """The rows that a target's change lasts."""
        return max(self.horizon, 1)


@keeps_notes
def har_design(
    frame: pd.DataFrame,
    roles: Roles,
    *,
    lags: Count | None = None,
    horizon: Whole = _options.HORIZON,
) -> Design:
    """Return (origin, variable, lag) covariates; lag h covers the last h dates up to the origin.

    Only dates that all series share are used, and the targets' own history is always included.

    Parameters
    ----------
    frame : DataFrame
        Series of one frequency by date, as `read_series` returns them.
    roles : Roles
        Which series are targets and drivers, and how each is taken.
    lags : int, optional
        The number of lags. The default is 44 for daily series, 13 for weekly or fortnightly ones,
        12 for monthly ones, and otherwise 4.
    horizon : int, default 1
        The steps over which a target changes. With 0, the other series' windows reach to the end
        of the one step that is explained.

    Returns
    -------
    Design
        Covariates `X`, shaped (origin, variable, lag), and targets `y`, shaped (origin, target).
    """
    lags, horizon = checked(har_design, "lags", lags), checked(har_design, "horizon", horizon)
    roles = resolve_roles(frame, roles)
    roles = replace(roles, drivers=list(dict.fromkeys([*roles.targets, *roles.drivers])))
    series = prepare_series(frame, roles)
    frequencies = {frequency_of(each.path.index).name: name for name, each in series.items()}
    if len(frequencies) > 1:
        which = ", ".join(f"{name} is {frequency}" for frequency, name in frequencies.items())
        raise InputError(
            f"the series differ in frequency: {which}. Use {argument('layout', 'midas')} for a "
            "slow target on daily or weekly drivers, or leave the odd series out."
        )
    calendar = shared_calendar(series, *shared_span(series))
    lags = lags or _HAR_LAGS.get(frequency_of(calendar).name, 4)
    variables = _variables(series, roles, lags)
    if len(calendar) <= lags + max(horizon, 1):
        raise InputError(
            f"the series share {count(len(calendar), 'date')}, too few for {lags} lags and a "
            f"horizon of {horizon}. Give a longer history, or fewer {argument('lags')}."
        )
    aligned = {name: replace(each, path=each.path[calendar]) for name, each in series.items()}
    rows = np.arange(lags, len(calendar))[:, None]
    dates = calendar.to_numpy()
    starts, stops = dates[rows - np.arange(1, lags + 1)], dates[rows]
    values = np.stack(
        [_summarise(aligned[name].path, how, starts, stops) for name, how in variables.values()], 1
    )
    holes = follows_hole(calendar).cumsum()
    values[holes[lags:] > holes[:-lags]] = np.nan
    labels = {"variable": list(variables), "lag": np.arange(1, lags + 1)}
    targets = {name: aligned[name] for name in roles.targets}
    origins, step = calendar[lags:], step_name(calendar)
    if horizon == 0:
        values = _same_step(values, variables, roles, step)
    return _design(values, labels, origins, targets, horizon, step)


@keeps_notes
def midas_design(
    frame: pd.DataFrame,
    roles: Roles,
    *,
    weeks: Count = _options.MIDAS_WEEKS,
    lags: Count = _options.MIDAS_LAGS,
    horizon: Whole = _options.HORIZON,
) -> Design:
    """Return (origin, variable, week, period) covariates: `lags` periods of `weeks` weeks each.

    Week 1 of period 1 is the seven days that end at the origin. Each driver is summarised on its
    own calendar. Daily and weekly targets are sampled every `weeks` weeks, counting back from the
    last date; slower ones keep their dates.

    Parameters
    ----------
    frame : DataFrame
        Series by date, as `read_series` returns them. Drivers must be daily or weekly.
    roles : Roles
        Which series are targets and drivers, and how each is taken.
    weeks : int, default 4
        The number of weeks in a period.
    lags : int, default 4
        The number of periods.
    horizon : int, default 1
        The steps over which a target changes. With 0, the other series' windows reach to the end
        of the one step that is explained.

    Returns
    -------
    Design
        Covariates `X`, shaped (origin, variable, week, period), and targets `y`, shaped (origin,
        target).
    """
    weeks, lags = checked(midas_design, "weeks", weeks), checked(midas_design, "lags", lags)
    horizon = checked(midas_design, "horizon", horizon)
    by_default, roles = not roles.drivers, resolve_roles(frame, roles)
    series = prepare_series(frame, roles)
    slow = [name for name, each in series.items() if not is_fast(each.path.index)]
    if by_default:
        own = [name for name in roles.targets if name in slow]
        roles = replace(roles, drivers=[name for name in roles.drivers if name not in own])
    variables = _variables(series, roles, weeks * lags)
    drivers = {name: series[name] for name, _ in variables.values()}
    if not drivers or set(drivers) & set(slow):
        raise InputError(
            f"MIDAS needs daily or weekly drivers, and these come less often: {some(slow)}. "
            f"Choose others with {argument('drivers')}, or use {argument('layout', 'har')} "
            "on series of one frequency."
        )
    targets = {name: series[name] for name in roles.targets}
    if not all(opens_weeks(each.path.index) for each in targets.values()):
        for name in [name for name, each in drivers.items() if opens_weeks(each.path.index)]:
            drivers[name] = replace(drivers[name], path=drivers[name].path.shift(6, freq="D"))
            inform(
                "week-start-dates",
                f"{name} is dated at the start of each week, as vendors date a week's close, so "
                "each value counts as known six days later.",
            )
    first, last = shared_span(drivers | targets)
    origins = shared_calendar(targets, first, last)
    step = step_name(origins)
    if is_fast(origins):
        grid = pd.date_range(origins[-1], first, freq=f"-{7 * weeks}D")
        # Origins are dates of the targets themselves, or a window could reach into their change.
        rows = origins.searchsorted(grid, side="right") - 1
        origins = origins[np.unique(rows[rows >= 0])]
        step = "week" if weeks == 1 else f"{weeks}-week period"
    drivers_start = max(each.path.index[0] for each in drivers.values())
    origins = origins[origins >= drivers_start + _WEEK * weeks * lags]
    if len(origins) <= max(horizon, 1):
        raise InputError(
            f"the series share {first.date()} to {last.date()}, too short for {lags} periods of "
            f"{weeks} weeks and a horizon of {horizon}. Give a longer history, or fewer "
            f"{argument('lags')}."
        )
    weeks_back = np.arange(weeks)[:, None] + weeks * np.arange(lags)
    stops = origins.to_numpy()[:, None, None] - _WEEK * weeks_back
    values = np.stack(
        [_summarise(drivers[n].path, how, stops - _WEEK, stops) for n, how in variables.values()], 1
    )
    labels = {
        "variable": list(variables),
        "week": np.arange(1, weeks + 1),
        "period": np.arange(1, lags + 1),
    }
    if horizon == 0:
        values = _same_step(values, variables, roles, step)
    return _design(values, labels, origins, targets, horizon, step)


def _variables(
    series: dict[str, Series], roles: Roles, windows: int
) -> dict[str, tuple[str, Statistic]]:
    """Return each variable's label, with its series and its statistic."""
    pairs: list[tuple[str, Statistic]] = [
        (name, "mean" if series[name].form == "level" else "return") for name in roles.drivers
    ]
    pairs += [(name, "volatility") for name in roles.volatility]
    for name in roles.good_bad:
        pairs += [(name, "good volatility"), (name, "bad volatility")]
    if len(pairs) * windows > MAX_CELLS:
        raise InputError(
            f"{len(pairs):,} variables at {windows:,} lags exceed the limit of {MAX_CELLS:,} "
            f"covariates. Choose some with {argument('drivers')}, or use fewer {argument('lags')}."
        )
    return {f"{name} {how}": (name, how) for name, how in pairs}


def _summarise(path: pd.Series, how: Statistic, starts: Dates, stops: Dates) -> Floats:
    """Return the statistic over each window (start, stop], or NaN where it holds no date."""
    values, dates = path.to_numpy(), path.index.to_numpy()
    moves = np.diff(values, prepend=values[0])
    terms = {
        "return": moves,
        "mean": values,
        "volatility": moves**2,
        "good volatility": np.maximum(moves, 0) ** 2,
        "bad volatility": np.minimum(moves, 0) ** 2,
    }[how]
    before, through = (dates.searchsorted(edge, side="right") for edge in (starts, stops))
    totals, holes = np.append(0, terms.cumsum()), np.append(0, follows_hole(path.index).cumsum())
    usable = (through > before) & (holes[through] == holes[before])
    total = np.where(usable, totals[through] - totals[before], np.nan)
    if how == "mean":
        return total / (through - before)
    return total if how == "return" else np.sqrt(total)


def _same_step(
    values: Floats, variables: dict[str, tuple[str, Statistic]], roles: Roles, step: str
) -> Floats:
    """Give each row the next row's windows, except of the targets. That leaves one row fewer."""
    moved = [name not in roles.targets for name, _ in variables.values()]
    if not any(moved):
        raise InputError(
            f"{argument('horizon', 0)} explains a target by other series in the same {step}, "
            f"but there are none. Name one with {argument('drivers')}."
        )
    inform(
        "same-step",
        f"The drivers' windows include the {step} that is explained. The targets' own windows "
        "end before it.",
    )
    shifted = values[:-1].copy()
    shifted[:, moved] = values[1:, moved]
    return shifted


def _design(
    values: Floats,
    labels: dict[str, object],
    origins: pd.DatetimeIndex,
    targets: dict[str, Series],
    horizon: int,
    step: str,
) -> Design:
    """Add the targets, and drop the rows that a hole in the data touches."""
    origins, steps, rows = origins.rename("origin"), max(horizon, 1), slice(len(values))
    paths = pd.DataFrame({name: each.path[origins] for name, each in targets.items()})
    changes, ends = (paths.shift(-steps) - paths)[rows], origins.to_series().shift(-steps)[rows]
    holes = pd.Series(follows_hole(origins).cumsum())
    kept = ~np.isnan(values).reshape(len(values), -1).any(axis=1)
    kept &= ~(holes.shift(-steps) > holes).to_numpy()[rows]
    origins = origins[rows]
    if kept.sum() <= horizon:
        raise InputError("no row is free of gaps: some series lacks values for weeks at a time.")
    if not kept.all():
        dropped = origins[~kept]
        inform(
            "rows-across-gaps",
            f"Left out {count(len(dropped), 'row')}, between {dropped[0].date()} and "
            f"{dropped[-1].date()}, whose lags or target reach across a gap in the data.",
        )
    X = xr.DataArray(values[kept], {"origin": origins[kept], **labels}, ("origin", *labels))
    y = changes[kept].copy()
    y.iloc[len(y) - horizon :] = np.nan
    return Design(X, y, pd.DatetimeIndex(ends[kept], name="date"), horizon, step, targets, [])
