"""ICC and ASPC: time, memory and accuracy. Compilation is timed in targets/icc_aspc.py."""

from functools import cache

import numpy as np
from sklearn.metrics import adjusted_rand_score

from msbench.data import markets
from msbench.states import ASPC, ICC, aspc, icc

from .common import measured_in
from .harness import Benchmark, allocated

METHODS = {
    "icc": lambda n_states: ICC(n_states, random_state=0),
    "icc-published": lambda n_states: ICC(n_states, random_state=0, **icc.PUBLISHED),
    "aspc": lambda n_states: ASPC(n_states),
    "aspc-published": lambda n_states: ASPC(n_states, random_state=0, **aspc.PUBLISHED),
}


@cache
def published_market(seed=0, **cell):
    return markets.noh(np.random.default_rng(seed), mixing="linear", **cell)


class Merging(Benchmark):
    params = ["best", "random"]
    param_names = ["order"]

    def setup(self, order):
        self.returns = published_market(days=2000, dims=100, ics=0.5).returns

    def time_fit(self, order):
        ASPC(2, order, random_state=0).fit(self.returns)


class Fit(Benchmark):
    params = list(METHODS)
    param_names = ["algorithm"]

    def setup(self, algorithm):
        self.returns = published_market(states=3, dims=500, ics=0.5).returns

    def time_fit(self, algorithm):
        METHODS[algorithm](3).fit(self.returns)

    @measured_in("bytes")
    def track_memory(self, algorithm):
        return allocated(lambda: self.time_fit(algorithm))


def _one_minus_ari(model, simulations):
    scores = [adjusted_rand_score(model.fit(s.returns).labels_, s.path) for s in simulations]
    return 1 - float(np.mean(scores))


class AccuracyOnMeans(Benchmark):
    params = list(METHODS)
    param_names = ["algorithm"]

    @measured_in("1 - ARI")
    def track_one_minus_ari(self, algorithm):
        simulations = [published_market(seed, states=3, dims=100, ics=0.5) for seed in range(12)]
        return _one_minus_ari(METHODS[algorithm](3), simulations)


class AccuracyOnCovariances(Benchmark):
    params = ["factor", "rotation"]
    param_names = ["generator"]

    @measured_in("1 - ARI")
    def track_icc_one_minus_ari(self, generator):
        make = getattr(markets, generator)
        simulations = [make(np.random.default_rng(seed)) for seed in range(6)]
        return _one_minus_ari(METHODS["icc"](2), simulations)
