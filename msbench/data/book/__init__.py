"""A book of assets: their returns as given, on one calendar, and what is doubtful about them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Mask
from msbench._numerics.screen import mostly_still, rows_still
from msbench._text import count, day, largest_moves, match_name, some, stretches, tally
from msbench.data import frequency
from msbench.data.book.calendar import KEPT_DATES, TradingCalendar, compounded
from msbench.data.book.continuation import after_moves
from msbench.data.book.faults import Faults, Moves, too_coarse, unit_changes
from msbench.data.book.spans import spans_of
from msbench.errors import InputError, NoTradingDay, argument
from msbench.notes import Note, inform, keeps_notes, warn

# The return over a gap of more rows than this says little about its own day, so fits spread it.
LONG_GAP = 5
# The weekdays in the longest step that a holiday explains. The market is open on one of them.
_HOLIDAY_WEEKDAYS = frequency.LONGEST_HOLIDAY * 5 // frequency.WEEK
COARSE = "Prices too coarse, as they mostly stand still or move by one tick"
CONSTANT = "no asset has returns that vary; the prices are constant, or too few."
_PADDING = "Prices that are only carried on count as missing"


@dataclass(frozen=True)
class Book:
    """Log returns on one calendar. Reported figures come from these, and fits from `clean`.

    Attributes
    ----------
    returns : DataFrame, dates by assets
        As given, compounded over the dates that are not on the calendar. NaN where there is no
        price, or only padding. A return after a gap covers the gap.
    spans : DataFrame, dates by assets
        How many rows each return covers, and 0 where there is none. A row counts for more or less
        than 1 if it follows a hole, or comes at another frequency than the book's. Divided by
        `periods_per_year`, or in a causal book by `pace`, spans are years.
    resting : DataFrame, dates by assets
        Whether the date falls on one of the asset's weekly days off.
    last_dates : Series, by asset
        The date of the last price that is not padding, or NaT.
    end : Timestamp
        The last date that was given, on the calendar or not.
    overdue : Index
        The assets with no price on the last date, unless a holiday or a slow pace explains that.
    volume : DataFrame, dates by assets, or None
        Traded volumes, if the files had any.
    periods_per_year : int
        The rows in a year.
    notes : list of Note
        Everything that was done to the data or noticed in it; `warnings` is a part of these.
    calendar : str or None
        The asset whose dates were asked for.
    closes : Series, by asset
        The last price of each asset that was read as prices.
    units : str or None
        "percent" or "decimal", if returns were read.
    moved : DataFrame, dates by assets
        On the latest dates, on the calendar or not: 1 where a price moved, 0 where it stood
        still, and NaN where there was none.
    """

    returns: pd.DataFrame
    spans: pd.DataFrame
    resting: pd.DataFrame
    last_dates: pd.Series
    end: pd.Timestamp
    overdue: pd.Index
    volume: pd.DataFrame | None
    notes: list[Note]
    calendar: str | None
    coarse: pd.Index = field(repr=False)
    faults: Faults = field(repr=False)
    closes: pd.Series = field(default_factory=pd.Series, repr=False)
    units: str | None = None
    moved: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @classmethod
    @keeps_notes
    def of(
        cls,
        returns: pd.DataFrame,
        *,
        calendar: str | None = None,
        causal: bool = False,
        continued: bool = False,
        moved: pd.DataFrame | None = None,
        paced_by: Callable[[pd.Index], Iterable[str]] | None = None,
        pace: int | None = None,
        repair: bool = False,
        start: pd.Timestamp | None = None,
        first_prices: pd.Series | None = None,
        volume: pd.DataFrame | None = None,
        notes: Iterable[Note] = (),
    ) -> Self:
        """Put log returns on one calendar, correct changes of unit, and name the suspects.

        Parameters
        ----------
        returns : DataFrame, dates by assets
            Oldest first, NaN where unknown.
        calendar : str, optional
            The asset whose dates to keep. By default, those on which most assets trade.
        causal : bool
            Decide each row of `returns` and `spans` from that row and earlier ones, so that
            cutting the input changes no earlier row. The notes still use hindsight.
        continued : bool
            The rows follow those of a saved model, so the assets were trading before them, and a
            price that starts by standing still is no padding before a listing.
        moved : DataFrame, optional
            That of the book which these rows follow, so that its calendar carries on.
        paced_by : callable, optional
            Given the assets, it returns those that set the frequency. By default, all do.
        pace : int, optional
            The rows in a year of the book which these rows follow, whose frequency carries on.
        repair : bool
            Take out the suspected splits and bad ticks, which looks three rows ahead.
        start : Timestamp, optional
            The first date to keep. Earlier rows only help to tell the calendar.
        first_prices : Series, optional
            The date of the first price of each asset that came as prices. The others came as
            returns, so a gap in them is a return that is lost. By default, all came as prices.
        volume : DataFrame, optional
            Traded volumes, dates by assets.
        notes : iterable of Note
            What was said of the data so far.

        Returns
        -------
        Book
            The returns on their calendar.

        Examples
        --------
        >>> dates = pd.date_range("2024-01-05", periods=4)  # Friday to Monday
        >>> returns = pd.DataFrame({"stock": [0.01, None, None, 0.02], "coin": 0.03}, dates)
        >>> Book.of(returns).returns.round(2).to_numpy().tolist()
        [[0.01, 0.03], [0.02, 0.09]]
        """
        if returns.empty:
            raise InputError("there are no returns.")
        index, n_given = returns.index, len(returns)
        wanted = np.ones(n_given, bool) if start is None else index >= start
        returns = returns.set_axis(_dates(index))
        if continued or moved is not None:
            returns = after_moves(returns, moved)
        # The made-up rows before `n_earlier` only show how the assets trade.
        dates, assets, n_earlier = returns.index, returns.columns, len(returns) - n_given
        values = returns.to_numpy(float, copy=True)
        values[n_earlier:] = _in_one_unit(returns[n_earlier:], wanted)
        wanted = np.append(np.zeros(n_earlier, bool), wanted)
        schedule = TradingCalendar(values, dates, hindsight=not causal)
        coarse = too_coarse(values[n_earlier:][~schedule.weekend[n_earlier:]])
        if coarse.any():
            warn("coarse-prices", f"{COARSE}: {some(assets[coarse])}.")
        # A coarse price that stands still is a real quote. Coarseness is judged with hindsight.
        padded = schedule.carried & (causal | ~coarse) | schedule.resting & (values == 0)
        unmoved = mostly_still(values)
        values[padded] = np.nan
        paces = np.zeros(len(dates), int)
        if calendar is None:
            voters = assets.isin(paced_by(assets) if paced_by else assets)
            paces = schedule.slow_pace(voters, pace)
            trading = schedule.trading_days(values, voters, paces)
        else:
            calendar = match_name(calendar, list(assets), "asset for the calendar")
            trading = ~np.isnan(values[:, assets.get_loc(calendar)])
            if not continued:
                wanted &= (begun := _begun(returns[calendar], trading, first_prices))
                values[~begun] = np.nan

        stale = ~trading & ~schedule.weekend & unmoved & (paces == 0)
        quoted = ~np.isnan(values) & ~stale[:, None]
        # If an asset's last price is carried on, its earlier holidays are among its zeros.
        frozen = (returns.to_numpy()[-1] == 0) & ~quoted[-1] & ~schedule.resting[-1]
        late, closed = schedule.lateness(quoted & ~(frozen & (values == 0)), trading, paces[-1] > 0)
        closed |= bool(calendar)
        if not (trading & wanted).any():
            refusal = NoTradingDay(CONSTANT)
            refusal.weekend = closed
            raise refusal
        priced, rows = pd.DataFrame(quoted, dates, assets), np.flatnonzero(trading)
        _note_stale(dates[wanted], stale[wanted], (stale | trading)[wanted], closed)
        _note_dropped(priced[wanted], trading[wanted], stale[wanted], closed)

        present = ~np.isnan(compounded(values, rows))
        values[:n_earlier] = np.nan
        frame = pd.DataFrame(compounded(values, rows), dates[rows], assets, copy=False)
        del values
        kept, resting = wanted[rows], schedule.resting[rows]
        usual = frequency.usual_steps if causal else frequency.usual_step
        lengths = np.ones(len(rows))
        lengths[kept] = frequency.row_lengths(dates[rows[kept]], usual(dates[rows[kept]]))
        spans = spans_of(present, frame, lengths, padded[rows] | resting, first_prices)[kept]
        frame = frame[kept]
        faults = Moves(np.where(spans > LONG_GAP + 1, np.nan, frame)).hindsight()

        last_dates = _last_marked(priced[n_earlier:])
        if continued and first_prices is not None:
            last_dates = last_dates.fillna(first_prices)
        days_off = pd.DataFrame(resting[kept], *frame.axes)
        lacking = _lacking(last_dates, days_off)
        overdue = lacking.index.intersection(assets[late], sort=False)
        carried = padded & ~schedule.resting & ~schedule.slow & ~schedule.slow[-1]
        _note_gaps(frame, carried[rows[kept]], spans, overdue)
        faults.tell(frame, repair)
        last = f"No price on {day(frame.index[-1])}"
        if named := with_dates(lacking[overdue]):
            warn("no-last-price", f"{last}; the last ones: {named}.")
        if named := with_dates(lacking.drop(overdue)):
            inform("no-price-due", f"{last}, as on earlier holidays or between prices: {named}.")
        if repair:
            frame = faults.replace(frame, faults.repaired)
            faults = faults._replace(bounded=faults.repaired)
        frame.index = days_off.index = index[rows[kept] - n_earlier]
        return cls(
            frame,
            pd.DataFrame(spans, *frame.axes),
            days_off,
            last_dates,
            dates[-1],
            overdue,
            None if volume is None else volume.reindex_like(frame),
            list(notes),
            calendar,
            assets[coarse],
            faults,
            moved=np.sign(returns[: rows[-1] + 1][-KEPT_DATES:].abs()),
        )

    @cached_property
    def periods_per_year(self) -> int:
        """The rows in a year: 252, 365, 52 or 12 where only holidays differ, else their count."""
        return frequency.periods_per_year(self.returns.index)

    @cached_property
    def pace(self) -> pd.Series:
        """The rows in a year as known on each date, which later rows do not change."""
        return frequency.pace(self.returns.index)

    def lacking_on(self, date: pd.Timestamp) -> pd.Series:
        """Return the last dates of the assets whose price is overdue on `date`, latest first."""
        seen = _last_marked(self.returns.loc[:date].notna())
        return _lacking(self.last_dates.mask(self.last_dates > date, seen), self.resting.loc[:date])

    @property
    def warnings(self) -> list[Note]:
        return [note for note in self.notes if note.severity == "warning"]


def unpadded(path: pd.Series) -> pd.Series:
    """Return one asset's log prices without its changes of unit, nor padded ends and weekends."""
    steps = path.diff()
    values = _in_one_unit(steps.to_frame(), np.ones(len(path), bool))
    schedule = TradingCalendar(values, _dates(path.index), hindsight=True)
    quoted = ~(schedule.carried | schedule.resting | np.isnan(values))[:, 0]
    if not quoted.any():
        return path
    first, last = np.flatnonzero(quoted)[[0, -1]]
    kept = ~schedule.resting[:, 0]
    before = np.append(0, np.flatnonzero(kept[:first]))[-1]
    kept[:first], kept[before], kept[last + 1 :] = False, True, False
    if not kept.all():
        warn("padded-prices", f"{_PADDING}: {path.name} ({(~kept).sum()}).")
    return (path - (steps - values[:, 0]).fillna(0).cumsum())[kept]


def with_dates(dates: pd.Series) -> str:
    """List assets, each with its date.

    >>> with_dates(pd.Series({"A": pd.Timestamp("2020-01-31"), "B": pd.NaT}))
    'A (2020-01-31) and B'
    """
    return some(name if pd.isna(date) else f"{name} ({day(date)})" for name, date in dates.items())


def _in_one_unit(returns: pd.DataFrame, wanted: Mask) -> Floats:
    """Return a copy of the values without changes of unit, naming those in the `wanted` rows."""
    values = returns.to_numpy(float)
    values = np.where(np.isfinite(values), values, np.nan)
    changes = unit_changes(values)
    if named := largest_moves(returns, (changes != 0) & wanted[:, None]):
        warn("unit-change", f"Corrected a hundredfold or larger change of unit: {named}.")
    values -= changes
    return values


def _last_marked(marks: pd.DataFrame) -> pd.Series:
    """Return the last date that each column marks, or NaT."""
    backwards = marks.to_numpy()[::-1]
    dates = marks.index[len(marks) - 1 - backwards.argmax(axis=0)]
    return pd.Series(dates, marks.columns).rename(None).where(backwards.any(axis=0))


def _lacking(last_dates: pd.Series, resting: pd.DataFrame) -> pd.Series:
    """Return the last dates that come before their asset's last trading day, latest first.

    These are dates of prices, not of returns: a coin whose feed stops on Sunday still has a return
    on Monday's row.
    """
    due = _last_marked(~resting)
    late = last_dates.isna() | (last_dates < due)
    return last_dates[late].sort_values(ascending=False, kind="stable")


def _dates(index: pd.Index) -> pd.DatetimeIndex:
    """Rows with no dates are taken as consecutive days."""
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None)
    return pd.bdate_range("1700", periods=len(index))


def _begun(returns: pd.Series, trading: Mask, first_prices: pd.Series | None) -> Mask:
    """Mark the rows after an asset's first price. Its calendar has no dates before that."""
    name, own = returns.name, returns.index[trading]
    if len(own) < 2:
        raise InputError(f"{argument('calendar', name)}: it has too few prices that move.")
    if len(padding := returns[returns.index < own[0]].dropna()):
        first = padding.index[-1]
    elif first_prices is not None and name in first_prices:
        first = first_prices[name]
    else:
        first = own[0] - (own[1] - own[0])
    if (earlier := returns.index <= first).any():
        rows = count(earlier.sum(), "row")
        inform("before-calendar", f"Left out {rows} before {name} starts, on {day(first)}.")
    return ~earlier


def _note_stale(dates: pd.DatetimeIndex, stale: Mask, weekdays: Mask, closed: bool) -> None:
    """Vendors repeat prices over a holiday, but a feed that stops is a fault."""
    if stale.any():
        stopped = (stale[weekdays][-1] and not closed) or _outlasts_holidays(stale[weekdays])
        text = f"Left out {count(stale.sum(), 'stale day')} on which prices did not move"
        (warn if stopped else inform)("stale-days", f"{text}: {stretches(dates, stale)}.")


def _note_dropped(priced: pd.DataFrame, trading: Mask, stale: Mask, closed: bool) -> None:
    """Account for the other dates that are not on the calendar. The last may be `closed` ones."""
    dates, last = priced.index, np.flatnonzero(trading)[-1]
    if skipped := (~trading & ~stale)[:last].sum():
        inform(
            "one-calendar",
            f"One calendar: left out {count(skipped, 'date')}, whose moves count on the next date "
            f"that is kept. {argument('calendar')} names the asset whose dates to keep.",
        )
    if (later := priced.iloc[last + 1 :]).any(axis=None):
        (inform if closed else warn)(
            "after-calendar",
            f"The calendar ends on {day(dates[last])}, so the later prices of "
            f"{some(later.columns[later.any()])} do not count yet.",
        )


def _note_gaps(returns: pd.DataFrame, padded: Mask, spans: Floats, overdue: pd.Index) -> None:
    """Name the assets that miss dates, or whose price is carried on for longer than a holiday."""
    if named := tally(pd.DataFrame(np.maximum(spans - 1, 0).round().astype(int), *returns.axes)):
        inform("gaps", f"Gaps in prices, or padding: {named}. The return after a gap covers it.")
    assets = _outlasts_holidays(padded) | padded[-1] & returns.columns.isin(overdue)
    if named := tally(returns.notna().any() & pd.DataFrame(padded & assets, *returns.axes)):
        warn("padded-prices", f"{_PADDING}: {named}.")


def _outlasts_holidays(idle: Mask) -> Mask:
    """Mark the columns that are idle on more trading days running than a holiday explains."""
    return rows_still(~idle, idle).max(axis=0) >= _HOLIDAY_WEEKDAYS
