"""How a run's daily forecasts are summed up."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from msbench.data.frequency import periods_per_year
from msbench.engine.task import Metric, Sample
from msbench.errors import InputError
from msbench.risk.breaches import christoffersen_p, kupiec_p
from msbench.risk.scores import DailyScores, qlike, summed
from msbench.tasks._metrics import loss, probability, size

_TAIL = 0.01
_SIMULATED_YEAR = 252

METRICS = {
    "log_likelihood": Metric("Log-likelihood per asset and day", "higher"),
    "student_log_likelihood": Metric("Student-t log-likelihood per asset and day", "higher"),
    "min_variance_volatility": loss("Minimum-variance volatility, yearly", root_mean_square=True),
    "bias": size("Minimum-variance risk over its forecast"),
    "qlike": Metric("QLIKE loss of equal weights", "lower"),
    "var_breaches": probability("Breaches of the 99% value at risk"),
    "kupiec_p": probability("p-value of the number of breaches", version=2),
    "christoffersen_p": probability("p-value that breaches do not cluster", version=2),
    "forecast_age": size("Most rows that a forecast had not seen"),
}
DAILY = {
    "daily_log_likelihood": "Log-likelihood per asset",
    "daily_student_log_likelihood": "Student-t log-likelihood per asset",
    "daily_min_variance_volatility": "Size of the minimum-variance return, yearly",
    "daily_qlike": "QLIKE loss of equal weights",
    "daily_var_breaches": "Breach of the 99% value at risk",
    "portfolio_return": "Return of equal weights",
    "portfolio_deviation": "Forecast deviation of equal weights",
    "min_variance_z": "Minimum-variance return over its forecast deviation",
}


class Walked(DailyScores):
    """A run's scores, with its horizon and the most rows that any forecast had not seen."""

    horizon = 1
    age = 0


def metric_inputs(days: Walked, sample: Sample) -> dict[str, Any]:
    """Return what users' metrics may ask for, on the rows whose sums are finished."""
    returns = sample.observed
    to_end = np.arange(len(returns), 0, -1)
    rows = (to_end <= len(days.log_likelihood)) & (to_end >= days.horizon)
    result = DailyScores(*(values[: rows.sum()] for values in days))
    return {"truth": summed(returns, days.horizon)[rows], "result": result, "rows": rows}


def score(days: Walked, sample: Sample, seconds: float) -> dict[str, Any]:
    scored = np.isfinite(days.log_likelihood)
    if not scored.any():
        raise InputError("no row after the warm-up has an asset with a history to score.")
    deviation = np.sqrt(days.equal_weight_forecast)
    breached = days.equal_weight_return < ndtri(_TAIL) * deviation
    losses = {
        "log_likelihood": days.log_likelihood,
        "student_log_likelihood": days.student_log_likelihood,
        "qlike": qlike(days.equal_weight_forecast, days.equal_weight_return),
        "var_breaches": np.where(scored, breached, np.nan),
    }
    surprises = days.minimum_variance_return / np.sqrt(days.minimum_variance_forecast)
    dated = sample.dates is not None
    year = periods_per_year(pd.DatetimeIndex(sample.dates)) if dated else _SIMULATED_YEAR
    yearly = np.abs(days.minimum_variance_return) * np.sqrt(year / days.horizon)
    daily = {f"daily_{name}": values for name, values in losses.items()} | {
        "daily_min_variance_volatility": yearly,
        "portfolio_return": days.equal_weight_return,
        "portfolio_deviation": deviation,
        "min_variance_z": surprises,
    }
    # The tests of breaches assume independent rows, so they take sums that do not overlap.
    apart = breached[:: days.horizon][scored[:: days.horizon]]
    warm_up = np.full(len(sample.observed) - len(scored), np.nan)
    return {
        **{name: np.nanmean(values) for name, values in losses.items()},
        "min_variance_volatility": np.sqrt(np.nanmean(yearly**2)),
        "bias": np.sqrt(np.nanmean(surprises**2)),
        "kupiec_p": kupiec_p(apart, _TAIL),
        "christoffersen_p": christoffersen_p(apart),
        "forecast_age": days.age,
        **{name: np.append(warm_up, values) for name, values in daily.items()},
    }
