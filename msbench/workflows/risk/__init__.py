"""A book's risk today, and how such forecasts have held in the past."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from msbench import _options
from msbench._parameters import check_arguments, checked
from msbench._text import some
from msbench.data.tables import Source
from msbench.data.weights import WeightSource, read_weights
from msbench.errors import InputError, NoTradingDay, argument, unknown
from msbench.risk.forecaster import Forecaster
from msbench.risk.methods import FORECASTERS
from msbench.risk.monitor import WARM_UP, Monitor
from msbench.risk.tails import Errors
from msbench.workflows._archive import MODEL_FILE, model_path
from msbench.workflows._inputs import check_units, file_names, read_prices, said
from msbench.workflows._output import Output, PathName
from msbench.workflows.risk.findings import RiskFindings, cautions
from msbench.workflows.risk.saved_model import RiskModel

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
    """Forecast a book's risk from price files, as `msbench risk` does.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of prices or returns.
    out : str or Path
        The folder for the results.
    weights : str, Path, Series or mapping, optional
        Each asset's fraction of capital, negative where short. The default is the model's, or else
        equal weights.
    horizon : int or sequence of int, optional
        The rows ahead. The default is one row and a month.
    method : str, optional
        The forecaster's name. The default is "market-risk".
    params : mapping, optional
        Parameters of the forecaster.
    model : str or Path, optional
        An earlier run's folder or model.npz, which carries on over the rows after its last.
    report : bool
        Whether to write report.html.
    verbose : bool
        Whether to show progress.
    **reading
        Options of the reader, as for `read_history`.

    Returns
    -------
    RiskFindings
        Today's risk, its sources, and the record of past forecasts.
    """
    asked = [horizon] if isinstance(horizon, int) else horizon or ()
    horizons = sorted({checked(Errors, "horizon", each) for each in asked})
    if model is not None and (method or params):
        raise InputError(
            f"{argument('model')} carries on from a saved model, so it takes no "
            f"{argument('method')} or {argument('params')}."
        )
    start = RiskModel.load(model_path(model)) if model else _forecaster(method, params or {})
    output = Output("risk", out, (*_FILES, MODEL_FILE), (*paths, weights))
    if isinstance(start, RiskModel):
        notes, saved, earned = _carry_on(start, paths, reading, weights, horizons, verbose)
    else:
        notes, saved, earned = _from_the_start(start, paths, reading, weights, horizons, verbose)

    monitor = saved.monitor
    doubts = cautions(monitor, saved.last_dates)
    notes += said(doubts)
    if not monitor.forecaster.saveable:
        notes += said([f"No model is saved, as {monitor.forecaster.name} refits on past returns."])
    found = RiskFindings(
        file_names(paths), saved, horizons or monitor.horizons, earned, doubts, notes
    )
    tables = (found.figures, found.history, found.covariance, found.contributions)
    others: dict[str, Any] = {MODEL_FILE: saved.save} if monitor.forecaster.saveable else {}
    earlier = Path(out).expanduser() / "history.csv"
    if model and earlier.is_file() and earlier.parent.samefile(model_path(model).parent):
        others[earlier.name] = partial(_extend, earlier, found.history)
    output.write(_page(found) if report else None, dict(zip(_FILES, tables, strict=True)), others)
    return found


def _extend(earlier: Path, history: pd.DataFrame, path: Path) -> None:
    """Keep the rows of a model's own folder, whose returns are stored nowhere else."""
    path.write_bytes(earlier.read_bytes())
    history.to_csv(path, mode="a", header=False, lineterminator="\n")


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
) -> tuple[list[str], RiskModel, pd.Series]:
    book = read_prices(paths, reading, causal=True)
    # In a long file, the order of the assets can depend on where the file ends.
    assets = book.returns.columns.sort_values()
    returns, spans = book.returns[assets], book.spans[assets]
    pace = int(book.pace.iloc[-1])
    month = max(min(round(pace / 12), _options.RISK_HORIZON), 1)
    held = _held(weights, assets, book.notes, reading)
    monitor = Monitor.start(forecaster, returns, spans, held, horizons or [month])
    earned = monitor.follow(returns[WARM_UP:], spans[WARM_UP:], book.pace[WARM_UP:], verbose)
    last_dates, closes = book.last_dates[assets], book.closes.reindex(assets)
    end, moved = returns.index[-1], book.moved[assets]
    saved = RiskModel(monitor, pace, end, last_dates, closes, book.units, book.calendar, moved)
    return book.notes, saved, earned


def _carry_on(
    saved: RiskModel,
    paths: Sequence[Source],
    reading: Mapping[str, Any],
    weights: WeightSource | None,
    horizons: list[int],
    verbose: bool,
) -> tuple[list[str], RiskModel, pd.Series]:
    monitor, assets = saved.monitor, saved.monitor.assets
    if set(horizons) - set(monitor.horizons):
        raise InputError(
            f"the model has a record of errors at the horizons {some(monitor.horizons, 20)} only. "
            f"For another {argument('horizon')}, run on the whole history."
        )
    reading = {**reading, "calendar": reading.get("calendar") or saved.calendar}
    reading |= {"closes": saved.closes.rename(saved.fitted_to), "moved": saved.moved}
    book = None
    try:
        book = read_prices(paths, reading, causal=True, continued=True)
        check_units(book, saved.units, reading)
        notes = book.notes + said(saved.check(book, told=bool(reading.get("kind"))))
    except NoTradingDay as closed:
        notes = said([saved.waiting(closed.weekend)])
    if (held := _held(weights, assets, notes, reading)) is not None:
        if monitor.weights is None or not held.equals(monitor.weights):
            notes += said(
                ["The weights have changed. The record and its tails are the earlier weights'."]
            )
        monitor.weights = held
    if book is None:
        return notes, saved, pd.Series(index=pd.DatetimeIndex([]), dtype=float)

    returns, spans, doubts = saved.new_rows(book)
    pace = pd.Series(saved.periods_per_year, returns.index)
    earned = monitor.follow(returns, spans, pace, verbose)
    priced = returns.notna().any()
    later = replace(
        saved,
        fitted_to=book.returns.index[-1],
        last_dates=saved.last_dates.mask(priced, book.last_dates),
        closes=saved.closes.mask(priced, book.closes),
        units=book.units,
        moved=book.moved[assets],
    )
    return notes + said(doubts), later, earned


def _held(
    weights: WeightSource | None, assets: pd.Index, notes: list[str], reading: Mapping[str, Any]
) -> pd.Series | None:
    if weights is None:
        return None
    return read_weights(weights, assets, notes=notes, encoding=reading.get("encoding"))


def _page(found: RiskFindings) -> "Page":
    from msbench.workflows.risk.page import risk_page  # slow to import

    return risk_page(found)
