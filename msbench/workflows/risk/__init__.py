"""A book's risk today, and how such forecasts have held in the past."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from msbench import _options
from msbench._parameters import check_arguments, checked
from msbench._text import day, some
from msbench.data.tables import Source
from msbench.data.weights import WeightSource
from msbench.errors import InputError, NoTradingDay, argument, unknown
from msbench.notes import Note, collecting, inform, tell
from msbench.risk.forecaster import Forecaster
from msbench.risk.methods import FORECASTERS
from msbench.risk.monitor import Monitor
from msbench.risk.tails import Errors
from msbench.workflows._archive import MODEL_FILE, model_path
from msbench.workflows._inputs import file_names, held_first, read_held, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows.risk.findings import TABLES, RiskFindings, warn_of_assets
from msbench.workflows.risk.saved_model import RiskModel


def risk(
    *paths: Source,
    out: PathName,
    weights: WeightSource | None = None,
    weight_column: str | None = None,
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
    weight_column : str, optional
        The column of `weights` to read, where the names do not settle it.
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
    output = Output("risk", out, (*TABLES, MODEL_FILE), (*paths, weights))
    holdings = partial(read_held, weights, weight_column, reading=reading)
    with collecting() as notes:
        if isinstance(start, RiskModel):
            saved, earned = _carry_on(start, paths, reading, holdings, horizons, verbose)
        else:
            paced = reading | {"paced_by": partial(held_first, weights, weight_column, reading)}
            saved, earned = _from_the_start(start, paths, paced, holdings, horizons, verbose)
        with collecting() as doubts:
            warn_of_assets(saved.monitor, saved.last_dates, saved.overdue)
        if not (forecaster := saved.monitor.forecaster).saveable:
            inform("not-saved", f"No model is saved, as {forecaster.name} refits on past returns.")
    history = Path(out).expanduser() / "history.csv"
    in_place = model and history.is_file() and history.parent.samefile(model_path(model).parent)
    found = RiskFindings(
        saved,
        horizons or saved.monitor.horizons,
        earned,
        doubts,
        earlier_history=history if in_place else None,
        source=file_names(paths),
        notes=notes,
    )
    output.publish(found, report)
    return found


def _forecaster(name: str | None, params: Mapping[str, Any]) -> Forecaster:
    if (name := name or _options.RISK_METHOD) not in FORECASTERS:
        raise unknown("method", name, FORECASTERS)
    return FORECASTERS[name](**check_arguments(FORECASTERS[name], params))


def _from_the_start(
    forecaster: Forecaster,
    paths: Sequence[Source],
    reading: Mapping[str, Any],
    holdings: Callable[[pd.DataFrame], pd.Series | None],
    horizons: list[int],
    verbose: bool,
) -> tuple[RiskModel, pd.Series]:
    book = read_prices(paths, reading, causal=True)
    # In a long file, the order of the assets can depend on where the file ends.
    assets = book.returns.columns.sort_values()
    returns, spans = book.returns[assets], book.spans[assets]
    pace = int(book.pace.iloc[-1])
    month = max(min(round(pace / 12), _options.RISK_HORIZON), 1)
    held = holdings(returns)
    monitor, earned = Monitor.over(
        forecaster, returns, spans, book.pace, held, horizons or [month], verbose
    )
    saved = RiskModel(
        monitor,
        book.last_dates[assets],
        book.moved[assets],
        book.overdue,
        periods_per_year=pace,
        fitted_to=returns.index[-1],
        closes=book.closes.reindex(assets),
        units=book.units,
        calendar=book.calendar,
    )
    return saved, earned


def _carry_on(
    saved: RiskModel,
    paths: Sequence[Source],
    reading: Mapping[str, Any],
    holdings: Callable[[pd.DataFrame], pd.Series | None],
    horizons: list[int],
    verbose: bool,
) -> tuple[RiskModel, pd.Series]:
    monitor = saved.monitor
    if set(horizons) - set(monitor.horizons):
        raise InputError(
            f"the model has a record of errors at the horizons {some(monitor.horizons, 20)} only. "
            f"For another {argument('horizon')}, run on the whole history."
        )
    if (held := holdings(pd.DataFrame(0, [pd.Timestamp.max], monitor.assets))) is not None:
        if not held.equals(monitor.weights):
            inform(
                "weights-changed",
                "The weights have changed. The record and its tails are the earlier weights'.",
            )
        monitor.weights = held
    try:
        earlier = {"moved": saved.moved, "paced_by": lambda _: monitor.assets[monitor.held != 0]}
        book = saved.read_next(paths, {**reading, **earlier}, from_closes=True)
    except NoTradingDay as closed:
        # A price that is skipped counts in the next return, but a return that is skipped is lost.
        again = " Give these returns again with the next trading day's." if saved.units else ""
        text = (
            "No new row is a trading day, as too few assets have a price that moved, so the "
            f"figures are still those after {day(saved.fitted_to)}.{again}"
        )
        tell(Note("no-trading-day", "info" if closed.weekend and not again else "warning", text))
        return saved, pd.Series(index=pd.DatetimeIndex([]), dtype=float)
    # With equal weights, a run on the whole history would hold the new assets.
    saved.note_new_assets(book, "warning" if monitor.weights is None else "info")
    return saved.after(book, verbose)
