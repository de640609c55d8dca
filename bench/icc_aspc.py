"""ICC, ASPC and the kernels under them. Compilation is timed in targets/icc_aspc.py."""

from functools import cache

import numpy as np

from msbench._numerics.agreement import adjusted_rand
from msbench._numerics.chains import viterbi
from msbench._numerics.screen import Names
from msbench.data import markets
from msbench.states import ASPC, ICC, aspc, icc
from msbench.states._base import prepare
from msbench.states.icc._model import CostModel, CostOptions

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


class Paths(Benchmark):
    params = [2, 8]
    param_names = ["states"]

    def setup(self, states):
        rng = np.random.default_rng(0)
        self.costs, self.paths = (
            rng.random((200_000, states)),
            rng.integers(states, size=(2, 200_000)),
        )

    def time_viterbi(self, states):
        viterbi(self.costs, 1)

    def time_adjusted_rand(self, states):
        adjusted_rand(*self.paths)


class Steps(Benchmark):
    params = ["600x750", "6000x100"]
    param_names = ["days by assets"]

    def setup(self, shape):
        days, dims = map(int, shape.split("x"))
        self.market = published_market(days=days, dims=dims)
        self.prepared = prepare(self.market.returns, 2, Names())

    def time_prepare(self, shape):
        prepare(self.market.returns, 2, Names())

    def time_state_costs(self, shape):
        options = CostOptions(
            likelihood=True, sparse=True, absolute=False, heavy_tails=True, ridge=True
        )
        CostModel(self.prepared, 2, options).estimate(self.market.path)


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
    scores = [adjusted_rand(model.fit(s.returns).labels_, s.path) for s in simulations]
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
