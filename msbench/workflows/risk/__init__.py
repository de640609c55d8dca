"""A book's risk today, and how such forecasts have held in the past."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from msbench import _options
from msbench._parameters import check_arguments, checked
from msbench._text import match_name
from msbench.data.tables import Source
from msbench.data.weights import WeightSource
from msbench.errors import InputError, argument, unknown
from msbench.notes import collecting, inform
from msbench.risk.forecaster import Forecaster
from msbench.risk.methods import FORECASTERS
from msbench.risk.tails import Errors
from msbench.workflows._archive import MODEL_FILE, model_path
from msbench.workflows._inputs import file_names
from msbench.workflows._output import Output, PathName
from msbench.workflows.risk.findings import TABLES, RiskFindings, warn_of_assets
from msbench.workflows.risk.running import Request, afresh, carry_on
from msbench.workflows.risk.saved_model import RiskModel, digest


def risk(
    *paths: Source,
    out: PathName,
    weights: WeightSource | None = None,
    weight_column: str | None = None,
    benchmark: WeightSource | None = None,
    horizon: Sequence[int] | int | None = None,
    level: Annotated[float, Field(gt=0.5, lt=1)] | None = None,
    shock: Mapping[str, float] | None = None,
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
        Weights or market values, on one date or many, negative where short. The default is the
        model's, or else equal weights.
    weight_column : str, optional
        The column of `weights` to read, where the names do not settle it.
    benchmark : str, Path, Series or mapping, optional
        An asset's name, or weights. The figures are then those of the book less the benchmark.
    horizon : int or sequence of int, optional
        The rows ahead. The default is one row and a month.
    level : float, optional
        The confidence of value at risk and expected shortfall. The defaults are 0.99 and 0.975.
    shock : mapping, optional
        Simple returns by asset, which are carried to the others through the forecast covariance.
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
    level = checked(risk, "level", level)
    saved = RiskModel.load(model_path(model)) if model else None
    forecaster = _forecaster(method, params or {})
    output = Output("risk", out, (*TABLES, MODEL_FILE), (*paths, weights, benchmark))
    request = Request(
        paths, reading, weights, weight_column, benchmark, horizons, level, saved, verbose
    )
    with collecting() as notes:
        if saved and model:
            run = carry_on(request, saved, (model_path(model).parent, output.folder))
        else:
            run = afresh(request, forecaster)
        monitor = run.model.monitor
        with collecting() as doubts:
            warn_of_assets(monitor, run.model.last_dates, run.model.overdue)
        if not monitor.forecaster.saveable:
            inform("not-saved", f"No model is saved, as {forecaster.name} refits on past returns.")
    found = RiskFindings(
        replace(run.model, record_digest=digest(run.record)),
        run,
        horizons or monitor.mandate.horizons,
        _shock(shock or {}, monitor.assets),
        doubts,
        source=file_names(paths),
        notes=notes,
    )
    output.publish(found, report)
    return found


def _forecaster(name: str | None, params: Mapping[str, Any]) -> Forecaster:
    if (name := name or _options.RISK_METHOD) not in FORECASTERS:
        raise unknown("method", name, FORECASTERS)
    return FORECASTERS[name](**check_arguments(FORECASTERS[name], params))


def _shock(given: Mapping[str, float], assets: pd.Index) -> pd.Series:
    names = [match_name(str(name), list(assets), "asset to shock") for name in given]
    moves = pd.to_numeric(pd.Series(list(given.values()), names, object), errors="coerce")
    if not (moves.index.is_unique and moves.between(-1, float("inf"), "left").all()):
        raise InputError(f"{argument('shock')} needs one move for each asset, of -100% or more.")
    return moves.astype(float)
