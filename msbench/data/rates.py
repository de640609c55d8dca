"""A user's series of interest rates, as what cash earns between the dates of a book."""

import re
from typing import get_args

import numpy as np
import pandas as pd

from msbench._options import CashUnits, DateOrder, ReadOptions
from msbench._parameters import checked
from msbench._text import date_range, some, stretches
from msbench.data._reader.fields import is_named
from msbench.data._reader.files import Source
from msbench.data._reader.layouts import DatedValues
from msbench.data._reader.sources import read_panels
from msbench.data.frequency import YEAR, Frequency, frequency_of, longest_step
from msbench.errors import InputError, argument
from msbench.notes import Note, deferring, warn

# A reading is likely if it puts the series' high yearly rates between these.
_LOWEST, _HIGHEST = 0.003, 0.25
# The quantile that stands for those high rates, and the most that high inflation brings.
_HIGH, _INFLATED = 0.95, 0.6
# Rates in percent are quoted to so many places at most. A period's return, as a fraction, has more.
_QUOTED_PLACES = 3
# An index of what cash has grown to, such as SOFR's, creeps up from 1: over more rows than the
# first, it rises on this share of them, and stays under the third.
_INDEX_ROWS, _INDEX_RISES, _INDEX_TOP = 20, 0.9, 1.5


def read_cash(
    source: Source,
    dates: pd.DatetimeIndex,
    *,
    units: CashUnits | None = None,
    column: str | None = None,
    notes: list[Note] | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
) -> pd.Series:
    """Read rates or returns on cash, and return what cash earns between the given dates.

    A yearly rate accrues from the last quote known on the earlier date. Returns of cash are
    compounded, or where they come less often than `dates`, the last one known accrues likewise.

    Parameters
    ----------
    source : str, Path, DataFrame or Series
        One dated series, or a table with a column named RF or cash, or one named as a rate.
    dates : DatetimeIndex
        The dates of the prices.
    units : str, optional
        "yearly-percent", "yearly-decimal", "period-percent" or "period-decimal".
    column : str, optional
        The column to read, where the names do not settle it.
    notes : list of Note, optional
        A list to which an account of what was read is added. That is logged too.
    encoding, date_order
        As for `read_table`.

    Returns
    -------
    Series, by date
        The simple return of cash since the date before, and 0 on the first.
    """
    settings = ReadOptions(value_column=column, encoding=encoding, date_order=date_order)
    with deferring(notes) as said:
        panel, *others = read_panels((source,), settings, "cash")
        frame = panel.values.dropna(how="all", axis=1)
        if others or frame.shape[1] != 1:
            names = some(name for each in (panel, *others) for name in each.values)
            raise InputError(
                f"{panel.source} holds several series ({names}); keep one, or name its column "
                f"with {argument('cash_column')}."
            )
        quotes = frame.iloc[:, 0].dropna()
        units = checked(read_cash, "units", units) or _units(panel, quotes)
        earned, yearly = _accrued(quotes, units, dates, panel.source)
        summary = (
            f"Read {panel.source} ({quotes.name}) as cash in {units}, {date_range(quotes)}: "
            f"{yearly:.2%} a year on average."
        )
        said.insert(0, Note("read-cash", "info", summary))
    return earned.rename("cash")


def _accrued(
    quotes: pd.Series, units: CashUnits, dates: pd.DatetimeIndex, source: str
) -> tuple[pd.Series, float]:
    """Return the simple return of cash up to each date, and the quotes' average yearly rate."""
    frequency = frequency_of(quotes.index)
    values = quotes / 100 if units.endswith("percent") else quotes
    if (values <= -1).any():
        raise InputError(f"{source}: as {units}, cash loses all on {values.idxmin().date()}.")
    growth, is_yearly = np.log1p(values), units.startswith("yearly")
    if frequency.period in "MQY" and (quotes.index.day == 1).all():
        # A month's average or return is often dated on its first day, when it is not yet known.
        growth.index = quotes.index.to_period(frequency.period).end_time.normalize()
    rates = growth if is_yearly else growth * frequency.periods_per_year

    previous = dates[:1].append(dates[:-1])
    patience = pd.Timedelta(days=float(longest_step(YEAR / frequency.periods_per_year)))
    if rates.index[0] > dates[0] + patience:
        raise InputError(
            f"{source} starts on {quotes.index[0].date()}, and the prices on "
            f"{dates[0].date()}; give earlier rates, or a later {argument('start')}."
        )
    years = (dates - previous) / pd.Timedelta(days=YEAR)
    earned = rates.reindex(previous, method="ffill").set_axis(dates) * years
    stale = rates.reindex(previous, method="ffill", tolerance=patience).isna().to_numpy()
    stale = stale & (previous > rates.index[0])
    if not is_yearly:
        earned = _compounded(growth, frequency, dates).mask(stale).fillna(earned)
    earned.iloc[0] = 0.0

    if stale.any():
        when = stretches(dates, stale)
        warn("stale-rate", f"{source} has no recent rate for {when}; the last one holds.")
    if earned.isna().any():
        when = stretches(dates, earned.isna())
        warn("no-rate", f"{source} has no rate yet for {when}; cash earns nothing.")
    return np.expm1(earned.fillna(0)), np.expm1(rates.mean())


def _compounded(growth: pd.Series, frequency: Frequency, dates: pd.DatetimeIndex) -> pd.Series:
    """Return the log return between dates, NaN where the returns of cash cannot tell it."""
    pace = frequency_of(dates)
    if pace.period != "D" and pace == frequency:  # one month, however each file stamps it
        by_period = growth.groupby(growth.index.to_period(pace.period)).sum()
        return by_period.reindex(dates.to_period(pace.period)).set_axis(dates)
    if frequency.period != "D" and frequency.periods_per_year < pace.periods_per_year:
        return pd.Series(np.nan, dates)
    total = growth.cumsum().reindex(dates, method="ffill").fillna(0)
    return total.diff().where(dates <= growth.index[-1])


def _units(panel: DatedValues, quotes: pd.Series) -> CashUnits:
    """Return the one reading that the names allow and that gives a likely rate."""
    label = f"{quotes.name} {panel.field}".lower()
    frequency = frequency_of(quotes.index)
    high, per_year = quotes.abs().quantile(_HIGH), frequency.periods_per_year
    sizes = (high / 100, high, high * per_year / 100, high * per_year)
    yearly = dict(zip(get_args(CashUnits), sizes, strict=True))
    likely = [units for units, rate in yearly.items() if _LOWEST <= rate <= _HIGHEST]
    # Rates near zero, or of high inflation, are quoted in percent too, to a few places.
    is_quoted = np.allclose(quotes, quotes.round(_QUOTED_PLACES), rtol=0, atol=1e-9)
    if not high or (is_quoted and high < 100 * _LOWEST) or _HIGHEST < high / 100 < _INFLATED:
        likely.insert(0, "yearly-percent")
    # A month's return on cash is also called a rate, and so is a day's "risk-free rate".
    is_rate = is_named(str(quotes.name), "rate") or ("rate" in label and frequency.period == "D")
    is_rate &= not is_named(label, "maybe_periodic")
    if "return" in label or "Mkt-RF" in panel.unread:
        hints = ["period"]
    else:
        hints = ["yearly"] if re.search(r"year|annual|p\.a", label) or is_rate else []
    if panel.percent_signs or re.search("%|percent|pct", label):
        hints.append("percent")
    fitting = [units for units in likely if all(hint in units for hint in hints)]
    rises = len(quotes) > _INDEX_ROWS and (quotes.diff() > 0).mean() > _INDEX_RISES
    is_index = rises and 1 <= quotes.min() < high < _INDEX_TOP
    if len(fitting) == 1 and not is_index:
        return fitting[0]
    choices = ", ".join(
        f"{argument('cash_units', units)} ({yearly[units]:.2%} a year)"
        for units in (fitting if len(fitting) > 1 else yearly)
    )
    raise InputError(
        f"{panel.source}: values up to {high:.3g} could be yearly rates or each period's returns, "
        f"in percent or as fractions; prices will not do. Pass one of {choices}."
    )
