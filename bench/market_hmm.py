"""MarketHMM: time, memory and accuracy on each kind of state."""

import numpy as np

from msbench._numerics.agreement import adjusted_rand
from msbench.data import markets
from msbench.states import MarketHMM

from .common import one_thread

_MARKETS = {
    "noh": {"states": 3, "mixing": "linear", "ics": 0.25},
    "factor": {},
    "rotation": {},
    "nystrup": {},
}


def _simulate(generator, seed=0, **parameters):
    simulate = getattr(markets, generator)
    return simulate(np.random.default_rng(seed), **_MARKETS[generator], **parameters)


class Fit:
    params = (["noh", "factor", "rotation"], [100, 400])
    param_names = ["generator", "dims"]

    def setup(self, generator, dims):
        one_thread()
        self.returns = _simulate(generator, days=600, dims=dims).returns
        self.model = MarketHMM(2, random_state=0).fit(self.returns)

    def time_fit(self, generator, dims):
        self.model.fit(self.returns)

    def time_filter(self, generator, dims):
        self.model.filter_proba(self.returns)

    def peakmem_fit(self, generator, dims):
        self.model.fit(self.returns)


class Clustered:
    params = ["flip", "rotation", "none"]
    param_names = ["differ"]

    def setup(self, differ):
        one_thread()
        self.returns = markets.clustered(np.random.default_rng(0), differ=differ, days=1500).returns
        self.model = MarketHMM(random_state=0).fit(self.returns)

    def time_fit(self, differ):
        self.model.fit(self.returns)

    def time_forecast(self, differ):
        self.model.forecast_covariance(self.returns)


class Auto:
    params = list(_MARKETS)
    param_names = ["generator"]

    def setup(self, generator):
        one_thread()
        self.markets = [_simulate(generator, seed, days=600) for seed in range(2)]
        self.model = MarketHMM(random_state=0).fit(self.markets[0].returns)

    def time_fit(self, generator):
        self.model.fit(self.markets[0].returns)

    def track_error(self, generator):
        scores = [
            adjusted_rand(market.path, self.model.fit_predict(market.returns))
            for market in self.markets
        ]
        return 1 - np.mean(scores)

    track_error.unit = "1 - ARI"
