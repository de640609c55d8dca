"""Portfolio weights, accounting, and the filter that is built from labels."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from msbench.data.markets import factor, rotation
from msbench.portfolio.accounting import Account
from msbench.portfolio.strategies import StatePortfolios
from msbench.states.label_filter import LabelFilter

from .harness import Benchmark


class Portfolios(Benchmark):
    params = [30, 400]
    param_names = ["assets"]

    def setup(self, assets):
        self.market = factor(np.random.default_rng(0), dims=assets)
        self.targets = np.full(self.market.returns.shape, 1 / assets)

    def time_weights(self, assets):
        StatePortfolios(self.market.returns, self.market.path, 2, None).with_states(np.arange(2))

    def time_accounting(self, assets):
        Account(assets, cost=0.001).trade(self.targets, self.market.returns)

    def time_label_filter(self, assets):
        LabelFilter().fit(self.market.returns, self.market.path).filter_proba(self.market.returns)


class LabelFilterError(Benchmark):
    params = ["factor", "rotation"]
    param_names = ["market"]
    unit = "1 - ARI"

    def track_new_days(self, market):
        make = {"factor": factor, "rotation": rotation}[market]
        drawn = make(np.random.default_rng(0), dims=100, days=2000)
        model = LabelFilter().fit(drawn.returns[:1000], drawn.path[:1000])
        found = model.filter_proba(drawn.returns)[1000:].argmax(axis=1)
        return 1 - adjusted_rand_score(drawn.path[1000:], found)
