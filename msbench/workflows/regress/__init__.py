"""From dated series to coefficients, states, forecasts and an out-of-sample test."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from joblib import cpu_count

from msbench import _options
from msbench._parallel import one_blas_thread
from msbench._parameters import Count, Whole, check_arguments, check_parameters, checked
from msbench._text import count
from msbench.data.returns import read_series
from msbench.data.tables import Source
from msbench.errors import InputError, argument
from msbench.notes import collecting, tell
from msbench.regression import SwitchingTensorRegression
from msbench.regression._series import Roles
from msbench.regression.covariates import Design, har_design, midas_design
from msbench.regression.estimator import rows_needed
from msbench.regression.rolling import compare_methods, latest_forecast, score_forecasts
from msbench.regression.summary import summarise
from msbench.tasks._methods import refuse_params
from msbench.workflows._inputs import file_names
from msbench.workflows._output import Output, PathName
from msbench.workflows.regress.findings import TABLES, RegressionFindings

_TEST_SHARE = 0.3
_MIN_ORIGINS = 12
_MAX_NUMBERS = 30_000_000


def regress(
    *paths: Source,
    targets: Sequence[str],
    out: PathName,
    drivers: Sequence[str] = (),
    levels: Sequence[str] = (),
    volatility: Sequence[str] = (),
    good_bad: Sequence[str] = (),
    layout: _options.LagLayout = _options.LAG_LAYOUT,
    lags: Count | None = None,
    weeks: Count | None = None,
    horizon: Whole = _options.HORIZON,
    states: Count = _options.STATES,
    refits: Count = _options.REFITS,
    seed: Whole = _options.SEED,
    params: Mapping[str, Any] | None = None,
    report: bool = True,
    verbose: bool = False,
    **reading: Any,
) -> RegressionFindings:
    """Find what predicts a series in each state, as `msbench regress` does.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of dated series.
    targets : sequence of str
        The series to explain, which share one chain of states.
    out : str or Path
        The folder for the results.
    drivers : sequence of str
        The series to explain them by. The default is all.
    levels : sequence of str
        The series to take as levels and not as prices.
    volatility, good_bad : sequence of str
        The series that enter by their volatility, as one variable or as two for rises and falls.
    layout : "har" or "midas"
        How a row's history is arranged.
    lags : int, optional
        The length of that history. The default is 44 days, 13 weeks, 12 months or 4 MIDAS periods.
    weeks : int, optional
        The weeks in a MIDAS period. The default is 4.
    horizon : int
        The steps ahead, or 0 for same-day drivers.
    states : int
        The number of states.
    refits : int
        The number of fits in the out-of-sample test.
    seed : int
        Seeds all random choices.
    params : mapping, optional
        Parameters of `SwitchingTensorRegression`. The chains share all cores unless this sets
        `n_jobs`.
    report : bool
        Whether to write report.html.
    verbose : bool
        Whether to show progress.
    **reading
        Options of the reader, as for `read_history`.

    Returns
    -------
    RegressionFindings
        The model and its tables. Check its `converged` before you use them.
    """
    layout, refits = checked(regress, "layout", layout), checked(regress, "refits", refits)
    if weeks is not None and layout != "midas":
        raise InputError(f"{argument('weeks')} belongs to {argument('layout', 'midas')}.")
    model = _model(states, seed, {"verbose": verbose, "n_jobs": cpu_count(), **(params or {})})
    output = Output("regress", out, [f"{name}.csv" for name in TABLES], paths)
    kind, units = reading.pop("kind", None), reading.pop("units", None)
    roles = Roles(targets, drivers, levels, volatility, good_bad, kind, units)
    sizes = {name: size for name, size in (("lags", lags), ("weeks", weeks)) if size is not None}
    build = har_design if layout == "har" else midas_design
    method = "switching-tensor" if model.n_states > 1 else "tensor"

    # The matrices are small, so more BLAS threads only wait for each other.
    with collecting() as notes, one_blas_thread():
        series = read_series(*paths, **reading)
        design = build(series, roles, horizon=horizon, **sizes)
        n_origins = _count_origins(design, model.n_states)
        forecast = latest_forecast(model, design)
        if not model.verbose:  # A verbose fit has told them already.
            tell(*model.notes_)
        rolling = compare_methods(model, method, design, n_origins, refits)
    tables = summarise(model, design, forecast)
    tables |= {"rolling": rolling, "scores": score_forecasts(rolling, design.steps)}
    last_dates = series.apply(pd.Series.last_valid_index)
    found = RegressionFindings(
        last_dates, design, model, method, tables, source=file_names(paths), notes=notes
    )
    output.publish(found, report)
    return found


def _model(states: int, seed: int, params: Mapping[str, Any]) -> SwitchingTensorRegression:
    refuse_params(params, n_states="states", random_state="seed")
    model = SwitchingTensorRegression(
        checked(regress, "states", states),
        random_state=checked(regress, "seed", seed),
        **check_arguments(SwitchingTensorRegression, params),
    )
    check_parameters(model)
    return model


def _count_origins(design: Design, n_states: int) -> int:
    """Return how many origins to test on, or refuse a history that is too short or too long."""
    shape, known = design.X.shape[1:], len(design.y) - design.horizon
    size = " by ".join(map(str, shape))
    if design.X.size > _MAX_NUMBERS:
        raise InputError(
            f"{known:,} rows of {size} covariates are past the limit of {_MAX_NUMBERS:,} numbers. "
            f"Use {argument('start')}, fewer {argument('lags')}, or choose series with "
            f"{argument('drivers')}."
        )
    to_fit = rows_needed(shape, n_states) + design.steps - 1
    if known < to_fit + _MIN_ORIGINS:
        raise InputError(
            f"too few rows: {known:,} are left after aligning the series and taking lags, and "
            f"{count(n_states, 'state')} on {size} covariates need {to_fit + _MIN_ORIGINS:,} "
            f"({to_fit:,} to fit and {_MIN_ORIGINS} to test). Give a longer history, or fewer "
            f"{argument('states')}, {argument('lags')} or drivers."
        )
    return min(max(round(_TEST_SHARE * known), _MIN_ORIGINS), known - to_fit)
