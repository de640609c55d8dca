"""How a run reaches today: over the whole history, or from a saved model over new rows.

Given the whole history, a saved model only saves time, and is set aside unless it learnt the same
rows for the same book.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from msbench import _options
from msbench._text import day, match_name, some
from msbench.data.book import Book
from msbench.data.tables import Source, as_text
from msbench.data.weights import UNDATED, Holdings, WeightSource
from msbench.errors import InputError, NoTradingDay, argument
from msbench.notes import Note, collecting, inform, tell, warn
from msbench.risk.forecaster import Forecaster
from msbench.risk.monitor import WARM_UP, Mandate, Monitor, is_dated
from msbench.workflows._inputs import held_first, holdings_by, read_prices
from msbench.workflows.risk.record import BOOKS_FILE, HISTORY_FILE, read_record
from msbench.workflows.risk.saved_model import RiskModel, digest, digest_of_rows


class Run(NamedTuple):
    """The final model, the whole `record`, this run's `rows` of it, and the file's `returns`.

    `books` are the weights that the runs ended with. They outlast a record that is written anew.
    """

    model: RiskModel
    record: pd.DataFrame
    rows: pd.DataFrame
    returns: pd.DataFrame
    books: pd.DataFrame | None = None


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
        if self.saved is None or (weights := _undated(assets, self.saved.monitor.weights)) is None:
            return None
        return Holdings(weights, pd.Series([self.saved.capital]))

    def mandate(self, assets: pd.Index, end: pd.Timestamp, pace: int) -> Mandate:
        month = max(min(round(pace / 12), _options.RISK_HORIZON), 1)
        usual = self.saved.monitor.mandate if self.saved else Mandate([month], None, None)
        given = self.benchmark
        if isinstance(given, str) and (given in assets or not Path(given).expanduser().is_file()):
            name = match_name(given, list(assets), f"asset or file for {argument('benchmark')}")
            benchmarks = _undated(assets, pd.Series({name: 1.0}))
        elif given is not None:
            benchmarks = holdings_by(end, given, None, assets, self.reading).weights
        else:
            benchmarks = _undated(assets, usual.benchmark)
        horizons = sorted({1, *(self.horizons or usual.horizons)})
        return Mandate(horizons, self.level or usual.level, benchmarks)


def afresh(request: Request, forecaster: Forecaster) -> Run:
    book = request.read()
    return _over_all_rows(request, book, forecaster, *_holdings_and_mandate(request, book))


def carry_on(request: Request, saved: RiskModel, folders: Sequence[Path]) -> Run:
    """Bring a model up to date. Its record is the first history.csv among `folders`."""
    books = _with_book(read_record(BOOKS_FILE, folders), saved)  # The update changes the monitor.
    run = _update(request, saved, folders)
    return run._replace(books=_with_book(books, run.model))


def _update(request: Request, saved: RiskModel, folders: Sequence[Path]) -> Run:
    book, end, forecaster = None, saved.fitted_to, saved.monitor.forecaster
    # Files that are no history on their own are read again below, which says what is wrong.
    with collecting(quiet=True) as said, suppress(InputError):
        held, mandate = _holdings_and_mandate(request, read := request.read())
        known = read.returns.columns.isin(saved.monitor.assets).any()
        book = read if known and read.end >= end else None
    if book and book.returns.index[0] <= saved.fitted_from and len(book.returns) >= WARM_UP:
        tell(*said)
        saved.note_no_new_rows(book)
        if why := _why_afresh(request, saved, book, held, mandate, folders):
            kept = f"{BOOKS_FILE} keeps the books that you held"
            inform("run-afresh", f"Ran on the whole history, as {why}. Its record is new; {kept}.")
        earlier = None if why else _earlier_record(saved, folders)
        return _over_all_rows(request, book, forecaster, held, mandate, earlier)
    if book and held and book.returns.index[0] <= end and saved.leads_into(book.returns.index):
        needed = pd.concat([held.weights, mandate.benchmarks]).any()
        if lacking := some(needed.index[needed].difference(saved.monitor.assets)):
            tell(*said)
            inform("run-afresh", f"The model lacks {lacking}, so forecasts start with this file.")
            weights = _after_model(saved.monitor.book, held.weights, book.returns.index[-1])
            run = _over_all_rows(request, book, forecaster, held._replace(weights=weights), mandate)
            model = replace(run.model, rows_digest=None, fitted_from=saved.fitted_from)
            rows = run.rows[run.rows.index > end]
            return Run(model, _joined(_earlier_record(saved, folders), rows), rows, run.returns)
    return _over_new_rows(request, saved, _earlier_record(saved, folders))


def _holdings_and_mandate(request: Request, book: Book) -> tuple[Holdings | None, Mandate]:
    # In a long file, the order of the assets can depend on where the file ends.
    assets, end = book.returns.columns.sort_values(), book.returns.index[-1]
    return request.holdings(assets, end), request.mandate(assets, end, int(book.pace.iloc[-1]))


def _why_afresh(
    request: Request,
    saved: RiskModel,
    book: Book,
    held: Holdings | None,
    mandate: Mandate,
    folders: Sequence[Path],
) -> str:
    """Say why carrying on might not give the answer of a fresh run, or return nothing."""
    monitor, own, end = saved.monitor, saved.monitor.mandate, saved.fitted_to
    if saved.rows_digest is None:
        return "the model cannot show that it learnt these rows"
    if saved.rows_digest != digest_of_rows(book, end):
        return f"the rows up to {day(end)} are not those that the model learnt"
    if book.pace[end:].nunique() > 1:
        return "the number of rows in a year has changed"
    if not _same(held.weights if held else None, monitor.weights):
        return "the holdings are dated, or are not the model's"
    if not _same(mandate.benchmarks, own.benchmark):
        return "the benchmark is dated, or is not the model's"
    if not (monitor.always_held or request.weights is request.benchmark is None):
        return "the model has held other books"
    if (mandate.horizons, mandate.level) != (own.horizons, own.level):
        return "the horizons or the level are not the model's"
    with suppress(InputError):
        if digest(read_record(HISTORY_FILE, folders).loc[:end]) == saved.record_digest:
            return ""
    return f"the model's {HISTORY_FILE} is missing or has changed"


def _over_all_rows(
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
    if (benchmarks := mandate.benchmarks) is not None:
        benchmarks = _after_model(own.benchmark, benchmarks, end)
    mandate = Mandate(own.horizons, mandate.level, benchmarks)
    if request.weights is not None and held is not None:
        weights = _after_model(monitor.book, held.weights, end)
        saved = replace(saved, capital=held.capital.iloc[-1])
    before, verbose = monitor.held, request.verbose
    if book is None:
        rows = monitor.follow(returns, returns, returns.sum(axis=1), weights, verbose, mandate)
        saved = replace(saved, rows_digest=None)
    else:
        saved, rows = saved.after(book, weights, mandate, verbose)
    if (weights is not None or is_dated(benchmarks)) and not monitor.held.equals(before):
        inform("weights-changed", "The book has changed; the whole history gives it its own tails.")
    return Run(saved, _joined(earlier, rows), rows, returns)


def _earlier_record(saved: RiskModel, folders: Sequence[Path]) -> pd.DataFrame:
    """Return the record up to the model's last date. A later run may have added to its file."""
    record = read_record(HISTORY_FILE, folders).loc[: saved.fitted_to]
    if saved.old_record is not None:
        return record.combine_first(saved.old_record)
    if digest(record) != saved.record_digest and len(record):
        warn("other-record", f"{HISTORY_FILE} is carried on, but was not written with this model.")
    elif digest(record) != saved.record_digest:
        inform("no-record", f"The model's {HISTORY_FILE} is not here, so the record starts anew.")
    return record


def _with_book(books: pd.DataFrame, model: RiskModel) -> pd.DataFrame:
    """Add the model's book to those that earlier runs ended with."""
    since = model.fitted_from if books.empty and model.monitor.always_held else model.fitted_to
    books = _changes(books, model.monitor.book.rename(as_text).round(10).to_frame(since).T)
    return books.loc[:, books.any()].rename_axis("date")


def _joined(earlier: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([earlier, rows])[rows.columns.union(earlier.columns, sort=False)]


def _after_model(old: pd.Series | None, weights: pd.DataFrame, end: pd.Timestamp) -> pd.DataFrame:
    """Put the model's weights before the new. Undated ones start at the last close."""
    first = pd.DataFrame({UNDATED: old}, weights.columns, dtype=float).T
    return _changes(first, weights.rename(index={UNDATED: end}))


def _changes(earlier: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """Return the weights on each date that they changed. Those `given` overrule earlier ones."""
    books = pd.concat([earlier[earlier.index < given.index[0]], given]).fillna(0.0)
    return books[books.diff().ne(0).any(axis=1)]


def _undated(assets: pd.Index, weights: pd.Series | None) -> pd.DataFrame | None:
    """Return undated weights on a file's assets, which must include those that are held."""
    if weights is not None and len(lacking := weights.index[weights != 0].difference(assets)):
        raise InputError(f"the prices lack {some(lacking)}.")
    return None if weights is None else weights.reindex(assets).fillna(0.0).to_frame(UNDATED).T


def _same(given: pd.DataFrame | None, own: pd.Series | None) -> bool:
    return given is own if given is None or own is None else given.equals(own.to_frame(UNDATED).T)
