"""A book's risk today, and how such forecasts have held in the past."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from msbench import _options
from msbench._parameters import check_arguments, checked
from msbench._text import some
from msbench.data.book import Book
from msbench.data.tables import Source
from msbench.data.weights import WeightSource, read_weights
from msbench.errors import InputError, argument, unknown
from msbench.risk.forecaster import Forecaster
from msbench.risk.methods import FORECASTERS
from msbench.risk.tails import Errors
from msbench.workflows._archive import MODEL_FILE, model_path
from msbench.workflows._inputs import check_units, file_names, read_prices, said
from msbench.workflows._output import Output, PathName
from msbench.workflows.risk.findings import RiskFindings, cautions
from msbench.workflows.risk.monitor import WARM_UP, Monitor
from msbench.workflows.risk.saved_model import SavedModel

if TYPE_CHECKING:
    from msbench.report.page import Page

_FILES = ("risk.csv", "history.csv", "covariance.csv", "contributions.csv")


def risk(
    *paths: Source,
    out: PathName,
    weights: WeightSource | None = None,
    horizon: Sequence[int] | int | None = None,
    method: str | None = None,
    params: Mapping[str, Any] | None = None,
    model: PathName | None = None,
    report: bool = True,
    verbose: bool = False,
    **reading: Any,
) -> RiskFindings:
    """Forecast a book's risk from price files; write tables, a model and a report to `out`.

    Parameters
    ----------
    weights : a file, or a mapping from asset to weight. By default the model's, or else equal.
    horizon : in rows. By default, one row and a month.
    method, params : a forecaster of `msbench.risk`, by name, and its parameters.
    model : an earlier run's folder or model.npz, which carries on over the rows after its last.
    report : write report.html.
    verbose : show progress.
    **reading : options of the reader.
    """
    asked = [horizon] if isinstance(horizon, int) else horizon or ()
    horizons = sorted({checked(Errors, "horizon", each) for each in asked})
    if model is not None and (method or params):
        raise InputError(
            f"{argument('model')} carries on from a saved model, so it takes no "
            f"{argument('method')} or {argument('params')}."
        )
    start = SavedModel.load(model_path(model)) if model else _forecaster(method, params or {})
    output = Output("risk", out, (*_FILES, MODEL_FILE), (*paths, weights))
    if isinstance(start, SavedModel):
        book, saved, earned = _carry_on(start, paths, reading, weights, horizons, verbose)
    else:
        book, saved, earned = _from_the_start(start, paths, reading, weights, horizons, verbose)

    monitor = saved.monitor
    doubts = cautions(monitor, saved.last_dates)
    notes = book.notes + said(doubts)
    if not monitor.forecaster.saveable:
        notes += said([f"No model is saved, as {monitor.forecaster.name} refits on past returns."])
    found = RiskFindings(
        file_names(paths), saved, horizons or monitor.horizons, earned, doubts, notes
    )
    tables = (found.figures, found.history, found.covariance, found.contributions)
    output.write(
        _page(found) if report else None,
        dict(zip(_FILES, tables, strict=True)),
        {MODEL_FILE: saved.save} if monitor.forecaster.saveable else {},
    )
    return found


def _forecaster(name: str | None, params: Mapping[str, Any]) -> Forecaster:
    if (name := name or _options.RISK_METHOD) not in FORECASTERS:
        raise unknown("method", name, FORECASTERS)
    return FORECASTERS[name](**check_arguments(FORECASTERS[name], params))


def _from_the_start(
    forecaster: Forecaster,
    paths: Sequence[Source],
    reading: Mapping[str, Any],
    weights: WeightSource | None,
    horizons: list[int],
    verbose: bool,
) -> tuple[Book, SavedModel, pd.Series]:
    book = read_prices(paths, reading, causal=True)
    # In a long file, the order of the assets can depend on where the file ends.
    assets = book.returns.columns.sort_values()
    returns, spans = book.returns[assets], book.spans[assets]
    pace = int(book.pace.iloc[-1])
    month = max(min(round(pace / 12), _options.RISK_HORIZON), 1)
    held = _held(weights, assets, book, reading)
    monitor = Monitor.start(forecaster, returns, spans, held, horizons or [month])
    earned = monitor.follow(returns[WARM_UP:], spans[WARM_UP:], book.pace[WARM_UP:], verbose)
    last_dates, closes = book.last_dates[assets], book.closes.reindex(assets)
    saved = SavedModel(
        monitor, pace, returns.index[-1], last_dates, closes, book.units, book.calendar
    )
    return book, saved, earned


def _carry_on(
    saved: SavedModel,
    paths: Sequence[Source],
    reading: Mapping[str, Any],
    weights: WeightSource | None,
    horizons: list[int],
    verbose: bool,
) -> tuple[Book, SavedModel, pd.Series]:
    monitor, assets = saved.monitor, saved.monitor.assets
    if set(horizons) - set(monitor.horizons):
        raise InputError(
            f"the model has a record of errors at the horizons {some(monitor.horizons, 20)} only. "
            f"For another {argument('horizon')}, run on the whole history."
        )
    reading = {**reading, "calendar": reading.get("calendar") or saved.calendar}
    reading["closes"] = saved.closes.rename(saved.fitted_to)
    book = read_prices(paths, reading, causal=True, continued=True)
    check_units(book, saved.units, reading)
    book.notes.extend(said(saved.check(book)))
    if (held := _held(weights, assets, book, reading)) is not None:
        if monitor.weights is None or not held.equals(monitor.weights):
            changed = "The weights have changed. The record and its tails are the earlier weights'."
            book.notes.extend(said([changed]))
        monitor.weights = held

    new = book.returns.index[book.returns.index > saved.fitted_to]
    returns = book.returns.reindex(new, columns=assets)
    spans = book.spans.reindex(new, columns=assets, fill_value=0)
    # A return from a saved price also covers the rows for which the model had been waiting.
    overlap = book.returns.loc[: saved.fitted_to].reindex(columns=assets).notna().any()
    first = returns.notna() & returns.notna().cumsum().eq(1) & (saved.closes.notna() & ~overlap)
    spans = spans.mask(first, np.add.outer(np.arange(1, len(new) + 1), monitor.waits))
    earned = monitor.follow(returns, spans, pd.Series(saved.periods_per_year, new), verbose)
    priced = returns.notna().any()
    later = replace(
        saved,
        fitted_to=book.returns.index[-1],
        last_dates=saved.last_dates.mask(priced, book.last_dates),
        closes=saved.closes.mask(priced, book.closes),
        units=book.units,
    )
    return book, later, earned


def _held(
    weights: WeightSource | None, assets: pd.Index, book: Book, reading: Mapping[str, Any]
) -> pd.Series | None:
    if weights is None:
        return None
    return read_weights(weights, assets, notes=book.notes, encoding=reading.get("encoding"))


def _page(found: RiskFindings) -> "Page":
    from msbench.workflows.risk.page import risk_page  # slow to import

    return risk_page(found)
