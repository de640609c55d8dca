"""Forest proximities and baseline distances, on simulated bonds."""

from functools import cache

import numpy as np

from msbench.data.bonds import simulate_bonds
from msbench.similarity import ForestSimilarity, Gower
from msbench.tasks.similarity import TASK

from .common import measured_in
from .harness import Benchmark, allocated


@cache
def bonds():
    return simulate_bonds(np.random.default_rng(0), 2000)


def forest():
    return ForestSimilarity(n_estimators=30, random_state=0).fit(bonds().table, bonds().yields)


fitted_forest = cache(forest)


class Forest(Benchmark):
    def time_fit(self):
        forest()

    @measured_in("bytes")
    def track_top_20_memory(self):
        return allocated(lambda: fitted_forest().neighbours(k=20))


class Boosting(Benchmark):
    def setup(self):
        self.model = ForestSimilarity("boosting", 50, random_state=0)
        self.model.fit(bonds().table, bonds().yields)

    def time_fit(self):
        self.model.fit(bonds().table, bonds().yields)

    def time_top_20(self):
        self.model.neighbours(k=20, rows=range(500))


class Proximity(Benchmark):
    params = ["gap", "breiman", "oob"]
    param_names = ["kind"]

    def setup(self, kind):
        self.model = fitted_forest()

    def time_matrix(self, kind):
        self.model.proximity(kind=kind)

    def time_top_20(self, kind):
        self.model.neighbours(k=20, kind=kind)


class Baseline(Benchmark):
    def setup(self):
        self.table = bonds().table
        self.gower = Gower().fit(self.table)

    def time_gower_top_20(self):
        self.gower.neighbours(self.table[:400])


class Accuracy(Benchmark):
    params = ["gap", "gower", "xing"]
    param_names = ["algorithm"]
    unit = "RMSE over the mean's"

    def track_relative_rmse(self, name):
        rng, algorithm = np.random.default_rng(0), TASK.algorithms[name]
        sample = TASK.generators["bonds"].make(rng, rows=600)
        answer = algorithm.fit(sample.observed, rng, k=15, **algorithm.fixed)
        return TASK.score(answer, sample, 0.0)["relative_rmse"]
