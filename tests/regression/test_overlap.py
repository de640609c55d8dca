"""Beyond one step the targets overlap, and the intervals allow for it."""

import numpy as np
import pandas as pd
import pytest

from msbench.regression import Roles, SwitchingTensorRegression, har_design
from msbench.regression.rolling import latest_forecast, rolling_forecasts
from msbench.regression.summary import summarise

CASES = [(horizon, states) for horizon in (5, 22) for states in (1, 2)]


@pytest.mark.parametrize(
    ("horizon", "states", "histories"),
    [(22, 2, 6), *(pytest.param(*case, 40, marks=pytest.mark.long) for case in CASES)],
)
def test_intervals_hold_on_random_walks(horizon, states, histories):
    rng, effects, forecasts = np.random.default_rng(2000), [], []
    options = {"n_chains": 1, "n_sweeps": 400, "max_sweeps": 400, "verbose": False}
    for seed in range(histories):
        walks = np.exp(rng.normal(0, 0.01, (1500, 3)).cumsum(axis=0))
        series = pd.DataFrame(100 * walks, pd.bdate_range("2010", periods=1500), list("abc"))
        model = SwitchingTensorRegression(states, random_state=seed, **options)
        design = har_design(series, Roles(["a"]), lags=10, horizon=horizon)
        forecasts.append(rolling_forecasts(model, design, 950, 1))
        design = har_design(series[:530], Roles(["a"]), lags=10, horizon=horizon)
        effects.append(summarise(model, design, latest_forecast(model, design))["drivers"])
    false = pd.concat(effects).eval("lower > 0 or upper < 0").mean()
    missed = pd.concat(forecasts).eval("lower > actual or upper < actual").mean()
    print(f"{horizon} steps, {states} states: {false:.1%} of effects, {missed:.1%} of outcomes")
    # These are 90% intervals, so this is as 7% is to 5%.
    assert false <= 0.14
    assert 0.05 < missed <= 0.14
