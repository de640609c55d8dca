"""From dated series to coefficients, states, forecasts and an out-of-sample test."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from joblib import cpu_count
from sklearn.base import clone

from msbench import _options
from msbench._parallel import one_blas_thread
from msbench._parameters import Count, Whole, check_arguments, check_parameters, checked
from msbench._progress import progress
from msbench._text import count
from msbench.data.returns import read_series
from msbench.data.tables import Source
from msbench.errors import InputError, argument
from msbench.regression import Lasso, LeastSquares, SwitchingTensorRegression
from msbench.regression._series import Roles
from msbench.regression.baselines import TooFewRows
from msbench.regression.covariates import Design, har_design, midas_design
from msbench.regression.estimator import rows_needed
from msbench.regression.rolling import (
    NO_CHANGE,
    NoChange,
    latest_forecast,
    rolling_forecasts,
    score_forecasts,
)
from msbench.tasks._methods import refuse_params
from msbench.workflows._output import Output, PathName
from msbench.workflows.regress.findings import RegressionFindings, summarise
from msbench.workflows.regress.page import regress_page

logger = logging.getLogger(__name__)

TABLES = ("coefficients", "drivers", "states", "state_summary", "forecasts", "rolling", "scores")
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
    design = build(read_series(*paths, **reading), roles, horizon=horizon, **sizes)
    n_origins = _count_origins(design, model.n_states)

    # The matrices are small, so more threads only wait for each other.
    with one_blas_thread():
        forecast = latest_forecast(model, design)
        rolling, notes = _test(model, design, n_origins, refits)
    tables = summarise(model, design, forecast)
    tables |= {"rolling": rolling, "scores": score_forecasts(rolling, design.steps)}
    findings = RegressionFindings(design, model, _name(model), tables, notes)
    output.write(regress_page(findings), {f"{name}.csv": tables[name] for name in TABLES})
    return findings


def _model(states: int, seed: int, params: Mapping[str, Any]) -> SwitchingTensorRegression:
    refuse_params(params, n_states="states", random_state="seed")
    model = SwitchingTensorRegression(
        checked(regress, "states", states),
        random_state=checked(regress, "seed", seed),
        **check_arguments(SwitchingTensorRegression, params),
    )
    check_parameters(model)
    return model


def _name(model: SwitchingTensorRegression) -> str:
    return "switching-tensor" if model.n_states > 1 else "tensor"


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


def _test(
    model: SwitchingTensorRegression, design: Design, n_origins: int, refits: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return every method's rolling forecasts, and notes on them."""
    lighter = clone(model).set_params(n_chains=min(model.n_chains, 2), verbose=False)
    methods = {_name(model): lighter, "tensor": clone(lighter).set_params(n_states=1)}
    methods |= {"least-squares": LeastSquares(), "lasso": Lasso(), NO_CHANGE: NoChange()}
    refits, pieces, notes = min(refits, n_origins), [], []
    for name, estimator in methods.items():
        try:
            with progress(f"Testing {name}", refits, show=model.verbose) as advance:
                piece = rolling_forecasts(estimator, design, n_origins, refits, advance)
        except TooFewRows as error:
            notes.append(f"Left out of the test: {error}")
            continue
        piece.insert(2, "method", name)
        pieces.append(piece)
        if unsettled := piece.loc[~piece["converged"], "fitted_at"].nunique():
            notes.append(
                f"The chains of {name} disagree in {unsettled} of {count(refits, 'refit')}, "
                "so its scores may change with the seed."
            )
    for note in notes:
        logger.warning(note)
    return pd.concat(pieces, ignore_index=True), notes
