"""Puts right the dates that a time zone or a spreadsheet has moved."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from msbench._text import count
from msbench.data._reader.cells import Kind
from msbench.data._reader.table import Doubt, RawTable
from msbench.errors import InputError, argument

_CLOCK = r"(?i)[t ](\d\d?):(\d\d)(?::[\d.]+)? ?(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$"
# In half hours of UTC: midnight in Auckland, and the hour by which Sunday's markets have closed.
_AUCKLAND, _SUNDAY_CLOSE = 22, 26
# From this local hour on, a stamp is no market's close.
_EVENING = 18
# Fridays are skipped if they are under this share of the rows. Up to this many rows may fall on
# months' ends, and up to this many on weekends, for other reasons.
_STRAY_FRIDAYS, _STRAY_MONTH_ENDS, _STRAY_WEEKENDS = 0.05, 5, 3
# Swapping day and month back must put this many times fewer rows out of order.
_FEWER_TURNS = 3


def local_dates(
    table: RawTable, column: int, stamps: pd.DatetimeIndex, zone: str | None
) -> pd.DatetimeIndex:
    """Put each bar on its exchange's date. East of Greenwich, midnight is the day before in UTC."""
    positions, distinct = pd.factorize(table.codes[:, column])
    parts = table.vocabulary.words.take(distinct).str.extract(_CLOCK)
    hour, minute, hours, minutes = parts[[0, 1, 4, 5]].fillna("0").astype(int).to_numpy().T
    offsets = np.where(parts[3].isin(["-"]), -1, 1) * (60 * hours + minutes)
    dates = stamps.normalize()
    stamps += ((60 * hour + minute) % 1440)[positions].astype("timedelta64[m]")
    in_utc = stamps - offsets[positions].astype("timedelta64[m]")
    if zone is not None:
        try:
            local = in_utc.tz_localize("UTC").tz_convert(ZoneInfo(zone)).tz_localize(None)
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"{argument('timezone', zone)}: write the zone as Asia/Tokyo or UTC."
            ) from None
        return dates.where(stamps == dates, local.normalize())
    states_zone = parts[[2, 3]].notna().any(axis=None)
    is_utc = table.kind(column) == Kind.NUMBER or (states_zone and not offsets.any())
    halves = np.asarray((in_utc - in_utc.normalize()) / pd.Timedelta(minutes=30))
    early = np.zeros(len(dates), bool)
    # Look for an eastern midnight from 13:00 UTC on, when the markets that trade on Sundays have
    # closed, or from 11:00 if that stamp occurs, which is midnight in Auckland.
    earliest = _AUCKLAND if _AUCKLAND in halves else _SUNDAY_CLOSE
    for half in np.intersect1d(halves[stamps != dates], range(earliest, 48)):
        # Bars at such a midnight come on Sundays but not on Fridays, or on the eve of each month.
        own = dates[halves == half].unique()
        around = dates[np.isin(halves - half, (-2, 0, 2))].unique()  # with summer time
        sundays, fridays = around.day_of_week == 6, own.day_of_week == 4
        skips_fridays = sundays.sum() > 1 and fridays.mean() < _STRAY_FRIDAYS
        if skips_fridays or (is_utc and len(own) > _STRAY_MONTH_ENDS and own.is_month_end.all()):
            early |= halves == half
    if not is_utc and (stamps[early].hour < _EVENING).any():  # or a close, in local time
        example = table.cell(int(early.argmax()), column)
        raise Doubt(
            f"{table.path}: rows such as {example} may belong to the "
            f"next day in their exchange's time zone; name the zone, or the most eastern one, as "
            f"in {argument('timezone', 'Asia/Tokyo')}; {argument('timezone', 'UTC')} keeps them.",
            timezone="Asia/Tokyo",
        )
    if early.any():
        table.note(
            "time-zone",
            "info",
            f"moved {count(early.sum(), 'row')} such as {stamps[early][0]} to the next day, which "
            f"it was in the exchange's time zone; {argument('timezone')} names the zone instead",
        )
    return dates.where(~early, dates + pd.Timedelta(days=1))


def unswapped(table: RawTable, dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Undo a spreadsheet's swap of day and month, which affects only days up to the 12th."""
    could = dates.day <= 12
    parts = {"year": dates.year, "month": np.where(could, dates.day, 1), "day": dates.month}
    swapped = dates.where(~could, pd.DatetimeIndex(pd.to_datetime(parts)).as_unit("us"))

    def turns(days: pd.DatetimeIndex) -> int:
        steps = np.diff(days.asi8)
        return int(min((steps > 0).sum(), (steps < 0).sum()))

    # Once the rows have been sorted again, only days that fall on weekends show it.
    weekends = (dates.unique().day_of_week > 4).sum()
    by_weekends = weekends > _STRAY_WEEKENDS and swapped.day_of_week.max() <= 4
    if could.all() or not (by_weekends or _FEWER_TURNS * turns(swapped) < turns(dates)):
        return dates
    row = int(np.argmax(swapped != dates))
    table.note(
        "swapped-dates",
        "warning",
        "the order of the rows or their weekdays show that day and month were swapped in "
        f"{count((swapped != dates).sum(), 'row')}; read {dates[row].date()} in row "
        f"{table.lines[row]} as {swapped[row].date()}, and so on",
    )
    return swapped
