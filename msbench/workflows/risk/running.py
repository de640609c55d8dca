"""How a run reaches today: over the whole history, or from a saved model over new rows.

Given the whole history, a saved model only saves time, and is set aside unless it learnt the same
rows for the same book.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from msbench import _options
from msbench._text import day, match_name, some
from msbench.data.book import Book
from msbench.data.tables import Source
from msbench.data.weights import UNDATED, Holdings, WeightSource
from msbench.errors import InputError, NoTradingDay, argument
from msbench.notes import Note, collecting, inform, tell, warn
from msbench.risk.forecaster import Forecaster
from msbench.risk.monitor import WARM_UP, Mandate, Monitor
from msbench.workflows._inputs import held_first, holdings_by, read_held, read_prices
from msbench.workflows.risk.record import HISTORY_FILE, read_record
from msbench.workflows.risk.saved_model import RiskModel, digest, digest_of_rows

_AS_IF_HELD = (
    "the book is not the model's, so the record now shows it as if always held. Holdings by date "
    "give the record of what you did hold"
)
_OWN_TAILS = "The old book's errors are not used for the new; the whole history gives it its own."


class Run(NamedTuple):
    """The final model, the whole `record`, this run's `rows` of it, and the file's `returns`."""

    model: RiskModel
    record: pd.DataFrame
    rows: pd.DataFrame
    returns: pd.DataFrame


@dataclass(frozen=True)
class Request:
    """The arguments of `risk`. Those left out are the `saved` model's."""

    paths: Sequence[Source]
    reading: Mapping[str, Any]
    weights: WeightSource | None
    weight_column: str | None
    benchmark: WeightSource | None
    horizons: list[int]
    level: float | None
    saved: RiskModel | None
    verbose: bool

    def read(self) -> Book:
        """Read the files as a history of their own."""
        reading = {**self.reading, "paced_by": self._pacing}
        if self.saved and self.saved.calendar:
            reading.setdefault("calendar", self.saved.calendar)
        return read_prices(self.paths, reading, causal=True)

    def _pacing(self, assets: pd.Index) -> pd.Index:
        if self.weights is None and self.saved and self.saved.monitor.weights is not None:
            return self.saved.monitor.assets[self.saved.monitor.weights != 0]
        return held_first(self.weights, self.weight_column, self.reading, assets)

    def holdings(self, assets: pd.Index, end: pd.Timestamp) -> Holdings | None:
        if self.weights is not None:
            return holdings_by(end, self.weights, self.weight_column, assets, self.reading)
        if self.saved is None or (weights := _on(assets, self.saved.monitor.weights)) is None:
            return None
        return Holdings(weights.to_frame(UNDATED).T, pd.Series([self.saved.capital]))

    def mandate(self, assets: pd.Index, end: pd.Timestamp, pace: int) -> Mandate:
        month = max(min(round(pace / 12), _options.RISK_HORIZON), 1)
        usual = self.saved.monitor.mandate if self.saved else Mandate([month], None, None)
        given = self.benchmark
        if isinstance(given, str) and (given in assets or not Path(given).expanduser().is_file()):
            name = match_name(given, list(assets), f"asset or file for {argument('benchmark')}")
            benchmark = pd.Series(assets == name, assets, float)
        elif given is not None:
            benchmark = read_held(given, None, pd.DataFrame(0, [end], assets), self.reading)
        else:
            benchmark = _on(assets, usual.benchmark)
        horizons = sorted({1, *(self.horizons or usual.horizons)})
        return Mandate(horizons, self.level or usual.level, benchmark)


def afresh(request: Request, forecaster: Forecaster) -> Run:
    book = request.read()
    return _over(request, book, forecaster, *_asked(request, book))


def carry_on(request: Request, saved: RiskModel, folders: Sequence[Path]) -> Run:
    """Bring a model up to date. Its record is the first history.csv among `folders`."""
    book, end, earlier = None, saved.fitted_to, partial(_earlier_record, saved, folders)
    forecaster = saved.monitor.forecaster
    # Files that are no history on their own are read again below, which says what is wrong.
    with collecting(quiet=True) as said, suppress(InputError):
        held, mandate = _asked(request, read := request.read())
        known = read.returns.columns.isin(saved.monitor.assets).any()
        book = read if known and len(read.returns) >= WARM_UP and read.end >= end else None
    if book is not None and book.returns.index[0] <= saved.fitted_from:
        tell(*said)
        saved.note_no_new_rows(book)
        record = None
        with collecting(quiet=True), suppress(InputError):
            record = earlier()
        if why := _unfit(request, saved, book, held, mandate, record):
            inform("run-afresh", f"Ran on the whole history, and wrote its record anew: {why}.")
        return _over(request, book, forecaster, held, mandate, None if why else record)
    if book is not None and held is not None and saved.leads_into(book.returns.index):
        bought = held.weights.columns[held.weights.any()].difference(saved.monitor.assets)
        if len(bought) and book.returns.index[0] <= end:
            tell(*said)
            inform("run-afresh", f"Ran on these rows alone, as the model lacks {some(bought)}.")
            held = held._replace(weights=_since(saved, held.weights, book.returns.index[-1]))
            run = _over(request, book, forecaster, held, mandate)
            model = replace(run.model, rows_digest=None, fitted_from=saved.fitted_from)
            rows = run.rows[run.rows.index > end]
            return Run(model, _joined(earlier(), rows), rows, run.returns)
    return _over_new_rows(request, saved, earlier())


def _asked(request: Request, book: Book) -> tuple[Holdings | None, Mandate]:
    # In a long file, the order of the assets can depend on where the file ends.
    assets, end = book.returns.columns.sort_values(), book.returns.index[-1]
    return request.holdings(assets, end), request.mandate(assets, end, int(book.pace.iloc[-1]))


def _unfit(
    request: Request,
    saved: RiskModel,
    book: Book,
    held: Holdings | None,
    mandate: Mandate,
    record: pd.DataFrame | None,
) -> str:
    """Say why carrying on might not give the answer of a fresh run, or return nothing."""
    monitor, own, end = saved.monitor, saved.monitor.mandate, saved.fitted_to
    if saved.rows_digest is None:
        return "the model cannot show that it learnt these rows"
    if saved.rows_digest != digest_of_rows(book, end):
        return f"the rows up to {day(end)} are not those that the model learnt"
    if book.pace[end:].nunique() > 1:
        return "the number of rows in a year has changed"
    if request.weights is not None and held is not None:
        always = monitor.unchanged == monitor.forecaster.n_rows_ - WARM_UP
        undated = held.weights.index[0] == UNDATED
        if not (always and undated and _same(held.weights.iloc[0], monitor.weights)):
            return "the holdings are dated" if not undated else _AS_IF_HELD
    if (mandate.horizons, mandate.level) != (own.horizons, own.level):
        return "the horizons or the level are not the model's"
    if not _same(mandate.benchmark, own.benchmark):
        return "the benchmark is not the model's"
    if record is None or digest(record) != saved.record_digest:
        return f"the model's {HISTORY_FILE} is missing or has changed"
    return ""


def _over(
    request: Request,
    book: Book,
    forecaster: Forecaster,
    held: Holdings | None,
    mandate: Mandate,
    earlier: pd.DataFrame | None = None,
) -> Run:
    """Follow the whole book. With the `earlier` record, the saved model skips the rows it knows."""
    assets, verbose = book.returns.columns.sort_values(), request.verbose
    returns, spans, pace = book.returns[assets], book.spans[assets], book.pace
    if request.saved and earlier is not None:
        monitor, new = request.saved.monitor, returns.index > request.saved.fitted_to
        rows = monitor.follow(returns[new], spans[new], pace[new], None, verbose)
        record = _joined(earlier, rows)
    else:
        weights = held.weights if held else None
        monitor, record = Monitor.over(forecaster, mandate, returns, spans, pace, weights, verbose)
    model = RiskModel(
        monitor=monitor,
        last_dates=book.last_dates[assets],
        moved=book.moved[assets],
        overdue=book.overdue,
        capital=held.capital.iloc[-1] if held else np.nan,
        fitted_from=returns.index[0],
        rows_digest=digest_of_rows(book, returns.index[-1]),
        periods_per_year=int(pace.iloc[-1]),
        fitted_to=returns.index[-1],
        closes=book.closes.reindex(assets),
        units=book.units,
        calendar=book.calendar,
    )
    return Run(model, record, record, returns)


def _over_new_rows(request: Request, saved: RiskModel, earlier: pd.DataFrame) -> Run:
    monitor, own = saved.monitor, saved.monitor.mandate
    if set(request.horizons) - set(own.horizons):
        raise InputError(
            f"the model has a record of errors at the horizons {some(own.horizons, 20)} only. "
            f"For another {argument('horizon')}, run on the whole history."
        )
    following = {"moved": saved.moved, "paced_by": lambda _: monitor.assets[monitor.book != 0]}
    try:
        book = saved.read_next(request.paths, {**request.reading, **following}, from_closes=True)
    except NoTradingDay as closed:
        # A price that is skipped counts in the next return, but a return that is skipped is lost.
        again = " Give these returns again with the next trading day's." if saved.units else ""
        text = (
            "No new row is a trading day, as too few assets have a price that moved, so the "
            f"figures are still those after {day(saved.fitted_to)}.{again}"
        )
        tell(Note("no-trading-day", "info" if closed.weekend and not again else "warning", text))
        book, returns = None, pd.DataFrame(0.0, pd.DatetimeIndex([]), monitor.assets)
    if book is not None:
        # With equal weights, a run on the whole history would hold the new assets.
        saved.note_new_assets(book, "warning" if monitor.weights is None else "info")
        saved.note_corrections(book, earlier)
        returns = book.returns.reindex(columns=monitor.assets)
    end = max([saved.fitted_to, *returns.index[-1:]])
    held, weights = request.holdings(monitor.assets, end), None
    mandate = request.mandate(monitor.assets, end, saved.periods_per_year)
    if request.weights is not None and held is not None:
        weights = _since(saved, held.weights, end)
        saved = replace(saved, capital=held.capital.iloc[-1])
    monitor.mandate, before = replace(own, level=mandate.level), monitor.book
    if book is None:
        rows = monitor.follow(returns, returns, returns.sum(axis=1), weights, request.verbose)
        saved = replace(saved, rows_digest=None)
    else:
        saved, rows = saved.after(book, weights, request.verbose)
    if mandate.benchmark is not None and not _same(mandate.benchmark, own.benchmark):
        monitor.measure_against(mandate.benchmark)
        inform("weights-changed", f"The benchmark has changed. {_OWN_TAILS}")
    if weights is not None and not _same(monitor.book, before):
        inform("weights-changed", f"The weights have changed. {_OWN_TAILS}")
    return Run(saved, _joined(earlier, rows), rows, returns)


def _earlier_record(saved: RiskModel, folders: Sequence[Path]) -> pd.DataFrame:
    """Return the record up to the model's last date. A later run may have added to its file."""
    record = pd.DataFrame(index=pd.DatetimeIndex([], name="date"))
    if paths := [folder / HISTORY_FILE for folder in folders if (folder / HISTORY_FILE).is_file()]:
        record = read_record(paths[0]).loc[: saved.fitted_to]
    if saved.old_record is not None:
        return record.combine_first(saved.old_record)
    if digest(record) != saved.record_digest:
        if len(record):
            warn("other-record", f"{paths[0]} is carried on, but was not written with this model.")
        else:
            inform(
                "no-record", f"The model's {HISTORY_FILE} is not here, so the record starts anew."
            )
    return record


def _joined(earlier: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([earlier, rows])[rows.columns.union(earlier.columns, sort=False)]


def _since(saved: RiskModel, weights: pd.DataFrame, end: pd.Timestamp) -> pd.DataFrame:
    """Put the model's book before the holdings. Undated ones start at the last close."""
    old = saved.monitor.book.reindex(weights.columns, fill_value=0.0).to_frame(UNDATED).T
    return pd.concat([old, weights.rename(index={UNDATED: end})])


def _on(assets: pd.Index, weights: pd.Series | None) -> pd.Series | None:
    """Return a saved model's weights on a file's assets, which must include those that it holds."""
    if weights is not None and len(lacking := weights.index[weights != 0].difference(assets)):
        raise InputError(f"the prices lack {some(lacking)}.")
    return None if weights is None else weights.reindex(assets, fill_value=0.0)


def _same(first: pd.Series | None, second: pd.Series | None) -> bool:
    return first is second if first is None or second is None else first.equals(second)
