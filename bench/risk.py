"""A scored walk of each covariance forecaster, and a fit of GJR volatilities."""

import numpy as np

from msbench.data.markets import clustered
from msbench.risk import FORECASTERS, GJR, walk

from .common import one_thread


def market(days, assets):
    return clustered(np.random.default_rng(0), days=days, dims=assets, differ="none").returns


class Walk:
    params = list(FORECASTERS)
    param_names = ["method"]

    def setup(self, method):
        self.returns = market(1000, 49)
        one_thread()
        walk(FORECASTERS[method](), self.returns[:110], 100)

    def time_walk(self, method):
        walk(FORECASTERS[method](), self.returns, 500)


class Volatility:
    def setup(self):
        self.returns = market(2500, 60)
        self.time_fit_and_filter()

    def time_fit_and_filter(self):
        GJR.fit(self.returns).filter(self.returns)
