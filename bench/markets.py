"""The simulators, scores, jump model and rivals of the `states` task."""

import numpy as np

from msbench.data import markets
from msbench.states import JumpModel
from msbench.tasks.states import TASK

from .common import measured_in
from .harness import Benchmark


def _sample(generator, seed=0, **params):
    return TASK.generators[generator].make(np.random.default_rng(seed), **params)


class Simulate(Benchmark):
    params = ["noh", "factor", "rotation", "clustered"]
    param_names = ["generator"]

    def time_generate(self, generator):
        _sample(generator, dims=300, days=600)


class Score(Benchmark):
    params = ["noh", "factor"]
    param_names = ["generator"]

    def setup(self, generator):
        self.sample = _sample(generator, dims=300, days=600)

    def time_ceiling(self, generator):
        self.sample.truth.model.decode(self.sample.observed.returns)

    def time_score(self, generator):
        TASK.score(self.sample.truth.path, self.sample, 0.0)


class Jump(Benchmark):
    params = ([15, 300], [False, True])
    param_names = ["dims", "sparse"]

    def setup(self, dims, sparse):
        self.returns = markets.nystrup(np.random.default_rng(0), days=1000, dims=dims).returns

    def time_fit(self, dims, sparse):
        JumpModel(3, sparse=sparse, random_state=0).fit(self.returns)


class Accuracy(Benchmark):
    params = (["jump", "sparse-jump", "kmeans", "gmm"], ["factor", "nystrup"])
    param_names = ["algorithm", "generator"]

    @measured_in("1 - ARI")
    def track_one_minus_ari(self, algorithm, generator):
        method, scores = TASK.algorithms[algorithm], []
        for seed in range(4):
            sample = _sample(generator, seed)
            fitted = method.fit(sample.observed, np.random.default_rng(seed))
            scores.append(TASK.score(fitted, sample, 0.0)["ari"])
        return 1 - float(np.mean(scores))
