"""A scored walk of each covariance forecaster, and a fit of GJR volatilities."""

from functools import cache

import numpy as np
from scipy.stats import multivariate_normal

from msbench.data.markets import clustered
from msbench.risk import FORECASTERS, GJR, walk

from .common import measured_in
from .harness import Benchmark, allocated


@cache
def market(days, assets):
    return clustered(np.random.default_rng(0), days=days, dims=assets, differ="none").returns


class Walk(Benchmark):
    params = ["market-risk", "ewma", "iewma", "cm-iewma", "dcc", "factors", "riskmetrics-2006"]
    param_names = ["method"]

    def setup(self, method):
        self.returns = market(800, 49)

    def walk(self, method):
        return walk(FORECASTERS[method](), self.returns, 500)

    def time_walk(self, method):
        self.walk(method)

    @measured_in("bytes")
    def track_memory(self, method):
        return allocated(lambda: self.walk(method))

    @measured_in("nats")
    def track_loss_to_hindsight(self, method):
        """The daily log-likelihood lost to a forecaster that has seen the scored days."""
        scored = self.returns[500:]
        hindsight = multivariate_normal(cov=scored.T @ scored / len(scored)).logpdf(scored)
        return hindsight.mean() / scored.shape[1] - self.walk(method).log_likelihood.mean()


class Volatility(Benchmark):
    def setup(self):
        self.returns = market(2500, 30)

    def time_fit_and_filter(self):
        GJR.fit(self.returns).filter(self.returns)
