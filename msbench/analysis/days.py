"""Statistics of daily values: cumulative gains, calm and stressed days, and calibration."""

import numpy as np
import pandas as pd
import xarray as xr

from msbench._arrays import Floats
from msbench.analysis import runs
from msbench.analysis.estimates import along, grid_mean, mean_over

RETURN, DEVIATION = "portfolio_return", "portfolio_deviation"
STRESS_DAYS = 21
STRESSED_SHARE = 0.2
_BINS = 5


def cumulative_gain(cube: xr.Dataset, metric: str, baseline: str) -> xr.DataArray:
    """Return the running sum of each algorithm's daily gain over the baseline, by data set."""
    daily = runs.daily(cube, metric)
    assert daily is not None
    gains = runs.direction(cube, metric) * (daily - daily.sel(algorithm=baseline, drop=True))
    mean = grid_mean(gains, runs.axes_within_dataset(cube)).compute()
    return mean.cumsum("date").where(mean.notnull())


def calm_and_stressed(cube: xr.Dataset, metric: str) -> dict[str, xr.Dataset]:
    """Return the cube with a metric's calm days alone, and with its stressed ones.

    Stress is judged on the days before. Judging it on a day's own return would favour any
    forecaster that always predicts high risk.
    """
    market = mean_over(runs.finished(cube, RETURN), ["algorithm"])
    stress = along(["date"], _stress_rank, market, runs.horizon(cube), vectorize=True).compute()
    name = runs.daily_name(cube, metric)
    periods = {"Calm": stress <= 1 - STRESSED_SHARE, "Stressed": stress > 1 - STRESSED_SHARE}
    return {period: cube.assign({name: cube[name].where(days)}) for period, days in periods.items()}


def _stress_rank(returns: Floats, horizon: int) -> Floats:
    """Return the share of days whose preceding month was no more volatile than each day's."""
    known = pd.Series(returns).dropna()
    before = (known**2).rolling(STRESS_DAYS, min_periods=1).mean().shift(horizon)  # of ended sums
    return before.rank(pct=True).reindex(range(len(returns))).to_numpy()


def calibration(cube: xr.Dataset) -> pd.DataFrame:
    """Return the portfolio's `forecast` and `realised` deviation, in each fifth of the forecasts.

    The days of all the selection's runs are pooled for each algorithm, scaled to one day.
    """
    names, scale = {"forecast": DEVIATION, "realised": RETURN}, runs.horizon(cube) ** 0.5
    pairs = {key: (runs.finished(cube, name) / scale).compute() for key, name in names.items()}
    tables = {}
    for label in runs.labels(cube):
        squares = {key: np.ravel(each.sel(algorithm=label)) ** 2 for key, each in pairs.items()}
        days = pd.DataFrame(squares).dropna()
        fifth = (days["forecast"].rank(method="first") - 1) * _BINS // len(days) + 1
        groups = days.groupby(fifth.astype(int).rename("fifth"))
        tables[label] = (groups.mean() ** 0.5).assign(days=groups.size())
    return pd.concat(tables, names=["algorithm"])
