"""The sampler's speed targets, at 12x12 coefficients, two states and rank 3."""

from functools import partial

import numpy as np

from msbench.data.tensors import simulate_regression
from msbench.regression import SwitchingTensorRegression

from ..common import best_seconds, ratio
from ..regression import settled_chain


def track_seconds_for_3000_sweeps():
    """A whole fit of one chain on 800 rows, diagnostics included. Target: 10 s."""
    data = simulate_regression(np.random.default_rng(0))
    model = SwitchingTensorRegression(n_chains=1, verbose=False, random_state=0)
    model.set_params(n_sweeps=8, max_sweeps=8).fit(data.X, data.y)
    model.set_params(n_sweeps=3000, max_sweeps=3000)
    return best_seconds(lambda: model.fit(data.X, data.y), repeat=2)[0]


def track_seconds_until_chains_agree():
    """A default fit of four chains on 800 rows, on one thread."""
    data = simulate_regression(np.random.default_rng(0))
    model = SwitchingTensorRegression(verbose=False, random_state=0)
    return best_seconds(lambda: model.fit(data.X, data.y), repeat=2)[0]


def track_sweep_cost_at_ten_times_the_rows():
    """A sweep on 8,000 rows over one on 800. Target: at most 10, which is linear."""
    return ratio(*(partial(settled_chain(rows).sweep, 100) for rows in (8000, 800)))


track_seconds_for_3000_sweeps.unit = "seconds"
track_seconds_for_3000_sweeps.timeout = 300
track_seconds_until_chains_agree.unit = "seconds"
track_seconds_until_chains_agree.timeout = 300
track_sweep_cost_at_ten_times_the_rows.unit = "ratio"
track_sweep_cost_at_ten_times_the_rows.timeout = 300
