"""Tensor regression: the sampler, forecasts, the covariate builders, and accuracy."""

from functools import cache

import numpy as np
import pandas as pd

from msbench.data.tensors import simulate_regression
from msbench.regression import Lasso, Roles, SwitchingTensorRegression, har_design, midas_design
from msbench.regression.prior import calibrated_prior
from msbench.regression.sampler import Chain, stack_design
from msbench.tasks.regression import TASK

from .common import measured_in
from .harness import Benchmark, allocated


def settled_chain(rows, size=12, order=2):
    """Return a two-state, rank-3 chain that has left its random start behind."""
    rng = np.random.default_rng(0)
    data = simulate_regression(rng, rows=rows, size=size, order=order)
    design = stack_design(data.X.reshape(1, rows, -1), data.y / data.y.std())
    prior = calibrated_prior(order, 3, 1.0, 0.1)
    chain = Chain(design, data.X.shape[1:], data.labels, 2, 3, prior, True, rng)
    chain.sweep(30)
    return chain


class Sweeps(Benchmark):
    params = ["800x12x12", "3200x20x20", "800x5x5x5"]
    param_names = ["rows by shape"]

    def setup(self, shape):
        rows, *sizes = map(int, shape.split("x"))
        self.chain = settled_chain(rows, sizes[0], len(sizes))

    def time_20_sweeps(self, shape):
        self.chain.sweep(20)


@cache
def fitted():
    data = simulate_regression(np.random.default_rng(0))
    model = SwitchingTensorRegression(
        n_sweeps=150, max_sweeps=150, n_chains=2, verbose=False, random_state=0
    )
    return model.fit(data.X, data.y), data


class Estimator(Benchmark):
    def setup(self):
        self.model, self.data = fitted()

    def time_fit(self):
        self.model.fit(self.data.X, self.data.y)

    @measured_in("bytes")
    def track_memory(self):
        return allocated(self.time_fit)

    def time_forecast(self):
        self.model.forecast(self.data.next_X, self.data.next_y)


class Baselines(Benchmark):
    def setup(self):
        rng = np.random.default_rng(0)
        self.X = rng.normal(size=(1000, 10, 20)).cumsum(axis=2)  # nested lags, as in `har_design`
        self.y = self.X[:, 0, 0] + rng.normal(0, 5, 1000)

    def time_lasso(self):
        Lasso().fit(self.X, self.y)


class Covariates(Benchmark):
    def setup(self):
        steps = np.random.default_rng(0).normal(0, 0.01, (5000, 5))
        dates = pd.bdate_range("2000", periods=5000)
        self.frame = pd.DataFrame(50 * np.exp(steps.cumsum(axis=0)), dates, list("abcde"))
        self.roles = Roles(["a"], good_bad=["b"])

    def time_har(self):
        har_design(self.frame, self.roles)

    def time_midas(self):
        midas_design(self.frame, self.roles)


class Accuracy(Benchmark):
    def setup(self):
        rng = np.random.default_rng(0)
        sample = TASK.generators["tensor"].make(rng, patterns="antidiagonal/diagonal")
        algorithm = TASK.algorithms["switching-tensor"]
        fit = algorithm.fit(sample.observed, rng, n_sweeps=800, n_chains=1, **algorithm.fixed)
        self.scores = TASK.score(fit, sample, 1.0)

    @measured_in("mean squared error")
    def track_coefficient_mse(self):
        return self.scores["coef_mse"]

    @measured_in("1 - ARI")
    def track_one_minus_ari(self):
        return 1 - self.scores["ari"]
