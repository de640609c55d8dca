"""MarketHMM: time, memory and accuracy on each kind of state."""

from functools import cache

import numpy as np
from sklearn.metrics import adjusted_rand_score

from msbench.data import markets
from msbench.states import MarketHMM

from .common import measured_in
from .harness import Benchmark, allocated

_MARKETS = {
    "noh": {"states": 3, "mixing": "linear", "ics": 0.25},
    "factor": {},
    "rotation": {},
    "nystrup": {},
}


@cache
def _simulate(generator, seed=0, **parameters):
    simulate = getattr(markets, generator)
    return simulate(np.random.default_rng(seed), **_MARKETS[generator], **parameters)


@cache
def _fitted(generator):
    returns = _simulate(generator, days=600, dims=300).returns
    return MarketHMM(2, random_state=0).fit(returns), returns


@cache
def _clustered(differ):
    returns = markets.clustered(np.random.default_rng(0), differ=differ, days=1500).returns
    return MarketHMM(random_state=0).fit(returns), returns


class Fit(Benchmark):
    params = ["noh", "factor", "rotation"]
    param_names = ["generator"]

    def setup(self, generator):
        self.model, self.returns = _fitted(generator)

    def time_fit(self, generator):
        self.model.fit(self.returns)

    def time_filter(self, generator):
        self.model.filter_proba(self.returns)

    @measured_in("bytes")
    def track_memory(self, generator):
        return allocated(lambda: self.model.fit(self.returns))


class Clustered(Benchmark):
    """The number of states is chosen, where volatility clusters."""

    params = ["flip", "none"]
    param_names = ["differ"]

    def setup(self, differ):
        self.model, self.returns = _clustered(differ)

    def time_fit(self, differ):
        self.model.fit(self.returns)

    def time_forecast(self, differ):
        self.model.forecast_covariance(self.returns)


class Accuracy(Benchmark):
    params = list(_MARKETS)
    param_names = ["generator"]

    @measured_in("1 - ARI")
    def track_one_minus_ari(self, generator):
        model = MarketHMM(random_state=0)
        drawn = [_simulate(generator, seed, days=600) for seed in range(2)]
        return 1 - np.mean(
            [adjusted_rand_score(m.path, model.fit_predict(m.returns)) for m in drawn]
        )
