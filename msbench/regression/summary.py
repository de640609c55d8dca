"""A fitted switching regression as tables: its coefficients, states and latest forecast."""

import numpy as np
import pandas as pd
import xarray as xr

from msbench.regression.covariates import Design
from msbench.regression.diagnostics import r_hat_and_ess
from msbench.regression.estimator import SwitchingTensorRegression
from msbench.regression.forecasts import tail_probability
from msbench.regression.rolling import LEVEL


def summarise(
    model: SwitchingTensorRegression, design: Design, forecast: xr.Dataset
) -> dict[str, pd.DataFrame]:
    """Return the tables of a model fitted to every known row, and of its latest forecast."""
    posterior = model.posterior_.rename(equation="target")
    fitted = slice(len(model.labels_))
    spread = design.X[fitted].std("origin")
    widening = _for_overlap(model, design)
    coefficients = _describe(posterior["coef"], widening)
    effects = posterior["coef"].mean(("chain", "draw")) * spread
    coefficients["effect"] = effects.to_numpy().ravel()
    states = pd.DataFrame(
        {"date": design.ends[fitted], "origin": design.y.index[fitted], "state": model.labels_}
    )
    tables = {
        "coefficients": coefficients,
        # Lags overlap, so their sum is known far better than any one of them.
        "drivers": _describe((posterior["coef"] * spread).sum(design.X.dims[2:]), widening),
        "states": states.join(_probabilities(model.state_proba_)),
        "state_summary": _state_summary(model, posterior),
        "forecasts": _latest(design, forecast.isel(row=-1)),
    }
    return {name: table.assign(converged=model.converged_) for name, table in tables.items()}


def _for_overlap(model: SwitchingTensorRegression, design: Design) -> xr.DataArray:
    """Return how much wider each target's intervals must be, where its rows overlap.

    Only one row in `steps` is independent. States also mistake the lasting errors for structure,
    so the variance that counts is that of one regression for all states.
    """
    rows, shares = len(model.labels_), model.state_proba_.mean(axis=0)
    slopes = shares @ model.coef_.reshape(*model.variance_.shape, -1)
    errors = design.y[:rows].to_numpy() - design.X[:rows].to_numpy().reshape(rows, -1) @ slopes.T
    ratio = design.steps * np.maximum(errors.var(axis=0) / (model.variance_ @ shares), 1)
    return xr.DataArray(np.sqrt(ratio), dims="target") if design.steps > 1 else xr.DataArray(1)


def _describe(draws: xr.DataArray, widening: xr.DataArray) -> pd.DataFrame:
    tail, mean = tail_probability(LEVEL), draws.mean(("chain", "draw"))
    ends = np.quantile(draws.to_numpy(), [tail, 1 - tail], axis=(0, 1))
    lower, upper = ((mean + (end - mean) * widening).to_numpy() for end in ends)
    table = mean.to_dataframe("mean").reset_index()
    r_hat, ess = r_hat_and_ess(draws)
    others = {"lower": lower, "upper": upper, "r_hat": r_hat, "ess": ess}
    return table.assign(**{name: values.ravel() for name, values in others.items()})


def _probabilities(proba: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(proba).add_prefix("probability_")


def _state_summary(model: SwitchingTensorRegression, posterior: xr.Dataset) -> pd.DataFrame:
    table = posterior["intercept"].mean(("chain", "draw")).to_dataframe().reset_index()
    state = table["state"].to_numpy()
    leaving = 1 - model.transition_.diagonal()
    return table.assign(
        residual_sd=np.sqrt(model.variance_).ravel(),
        share=model.state_proba_.mean(axis=0)[state],
        expected_duration=1 / np.where(leaving > 0, leaving, np.nan)[state],
    )


def _latest(design: Design, forecast: xr.Dataset) -> pd.DataFrame:
    origin, rows = design.y.index[-1], []
    for position, (name, series) in enumerate(design.targets.items()):
        changes = np.array([forecast[part][position] for part in ("mean", "lower", "upper")])
        path = series.path[origin] + np.append(0, changes)
        values = np.full(len(path), np.nan)  # a series of returns has no value of its own
        if series.form != "return":
            values = path if series.form == "level" else np.exp(path / 100)
        unit = "change in level" if series.form == "level" else "log return in percent"
        rows.append([name, origin, design.horizon, unit, *changes, *values])
    columns = ["target", "origin", "horizon", "unit", "forecast", "lower", "upper"]
    columns += ["last_value", "value", "value_lower", "value_upper"]
    proba = np.tile(forecast["probability"], (len(rows), 1))
    return pd.DataFrame(rows, columns=columns).join(_probabilities(proba))
