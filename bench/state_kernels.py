"""The internals of the state methods, kept apart so that moving one stops no other benchmark."""

import numpy as np

from msbench._numerics.agreement import adjusted_rand
from msbench._numerics.chains import viterbi
from msbench._numerics.screen import Names
from msbench.states import ICC
from msbench.states._base import prepare
from msbench.states.icc._model import CostModel

from .harness import Benchmark
from .icc_aspc import published_market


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
        viterbi(self.costs, 1.0)

    def time_adjusted_rand(self, states):
        adjusted_rand(*self.paths)


class Preparing(Benchmark):
    """Too large for the processor's shared cache, where other programs would sway it."""

    def setup(self):
        self.returns = published_market(days=12_000, dims=750).returns

    def time_prepare(self):
        prepare(self.returns, 2, Names())


class Steps(Benchmark):
    params = ["600x750", "6000x100"]
    param_names = ["days by assets"]

    def setup(self, shape):
        days, dims = map(int, shape.split("x"))
        self.market = published_market(days=days, dims=dims)
        self.prepared = prepare(self.market.returns, 2, Names())

    def time_state_costs(self, shape):
        CostModel(self.prepared, ICC()).estimate(self.market.path)
