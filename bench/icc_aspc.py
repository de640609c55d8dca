"""ICC, ASPC and the kernels under them. Compilation is timed in targets/icc_aspc.py."""

import numpy as np

from msbench._numerics.agreement import adjusted_rand
from msbench._numerics.chains import viterbi
from msbench._numerics.screen import Names
from msbench.data import markets
from msbench.states import ASPC, ICC, aspc, icc
from msbench.states._base import prepare
from msbench.states.icc._model import CostModel, CostOptions

from .common import one_thread

METHODS = {
    "icc": lambda n_states: ICC(n_states, random_state=0),
    "icc-published": lambda n_states: ICC(n_states, random_state=0, **icc.PUBLISHED),
    "aspc": lambda n_states: ASPC(n_states),
    "aspc-published": lambda n_states: ASPC(n_states, random_state=0, **aspc.PUBLISHED),
}


def published_market(seed=0, **cell):
    return markets.noh(np.random.default_rng(seed), mixing="linear", **cell)


class Paths:
    params = ([600, 60_000], [2, 8])
    param_names = ["days", "states"]

    def setup(self, days, states):
        self.costs = np.random.default_rng(0).random((days, states))
        self.paths = [viterbi(self.costs, penalty)[0] for penalty in (0, 1)]
        adjusted_rand(*self.paths)

    def time_viterbi(self, days, states):
        viterbi(self.costs, 1)

    def time_adjusted_rand(self, days, states):
        adjusted_rand(*self.paths)


class Steps:
    params = ([600, 6000], [100, 750])
    param_names = ["days", "dims"]

    def setup(self, days, dims):
        one_thread()
        self.market = published_market(days=days, dims=dims)
        self.prepared = prepare(self.market.returns, 2, Names())
        self.time_state_costs(days, dims)

    def time_prepare(self, days, dims):
        prepare(self.market.returns, 2, Names())

    def time_state_costs(self, days, dims):
        options = CostOptions(
            likelihood=True, sparse=True, absolute=False, heavy_tails=True, ridge=True
        )
        CostModel(self.prepared, 2, options).estimate(self.market.path)


class Merging:
    params = ([300, 1000, 3000], ["best", "random"])
    param_names = ["days", "order"]

    def setup(self, days, order):
        one_thread()
        self.returns = published_market(days=days, dims=100, ics=0.5).returns
        self.model = ASPC(2, order, random_state=0).fit(self.returns)

    def time_fit(self, days, order):
        self.model.fit(self.returns)

    def peakmem_fit(self, days, order):
        self.model.fit(self.returns)


class Fit:
    params = (list(METHODS), [100, 750])
    param_names = ["algorithm", "dims"]

    def setup(self, algorithm, dims):
        one_thread()
        self.returns = published_market(states=3, dims=dims, ics=0.5).returns
        self.model = METHODS[algorithm](3).fit(self.returns)

    def time_fit(self, algorithm, dims):
        self.model.fit(self.returns)

    def peakmem_fit(self, algorithm, dims):
        self.model.fit(self.returns)


def _one_minus_ari(model, simulations):
    scores = [adjusted_rand(model.fit(s.returns).labels_, s.path) for s in simulations]
    return 1 - float(np.mean(scores))


class AccuracyOnMeans:
    params = list(METHODS)
    param_names = ["algorithm"]

    def track_one_minus_ari(self, algorithm):
        simulations = [published_market(seed, states=3, dims=100, ics=0.5) for seed in range(12)]
        return _one_minus_ari(METHODS[algorithm](3), simulations)

    track_one_minus_ari.unit = "1 - ARI"


class AccuracyOnCovariances:
    params = ["factor", "rotation"]
    param_names = ["generator"]

    def track_icc_one_minus_ari(self, generator):
        make = getattr(markets, generator)
        simulations = [make(np.random.default_rng(seed)) for seed in range(6)]
        return _one_minus_ari(METHODS["icc"](2), simulations)

    track_icc_one_minus_ari.unit = "1 - ARI"
