"""Asset graphs: time, memory and accuracy on generated markets."""

from functools import cache

import numpy as np

from msbench.graphs import MST, PMFG, TMFG, StudentLaplacian, edge_reliability
from msbench.tasks.graphs import TASK, laplacian, sectors

from .common import measured_in
from .harness import Benchmark, allocated

SETTINGS = {"ngl": {"alpha": 0.1}, "sgl": {"beta": 300.0}}
COMPONENTS = {"student": 3, "gaussian": 1, "gle": 1, "ngl": 1, "clr": 3, "sgl": 3}


def fit(method, sample):
    algorithm = TASK.algorithms[method]
    params = {"standardise": False, **algorithm.fixed, **SETTINGS.get(method, {})}
    return algorithm.fit(sample.observed, None, **params)


@cache
def sector_returns(assets):
    return sectors(np.random.default_rng(0), assets=assets, days=1000).observed.returns


class Laplacians(Benchmark):
    params = list(COMPONENTS)
    param_names = ["method"]

    def setup(self, method):
        self.sample = laplacian(np.random.default_rng(0), assets=60, components=COMPONENTS[method])

    def time_fit(self, method):
        fit(method, self.sample)

    @measured_in("relative error")
    def track_weight_error(self, method):
        return TASK.score(fit(method, self.sample), self.sample, 0)["weight_error"]


class Filtered(Benchmark):
    def setup(self):
        self.returns = sector_returns(500)

    def time_mst(self):
        MST().fit(self.returns)

    def time_tmfg(self):
        TMFG().fit(self.returns)

    def time_pmfg_of_25(self):
        PMFG().fit(self.returns[:, :25])

    def time_bootstrap_mst_of_50(self):
        edge_reliability(MST(), self.returns[:, :50], 20, random_state=0)


class Student(Benchmark):
    @measured_in("bytes")
    def track_memory(self):
        return allocated(lambda: StudentLaplacian().fit(sector_returns(80)))

    @measured_in("1 - ARI")
    def track_one_minus_ari(self):
        """Faint sectors, where a worse cut shows."""
        scores = []
        for seed in range(5):
            sample = sectors(np.random.default_rng(seed), days=150, within=0.35, between=0.25)
            scores.append(TASK.score(fit("student", sample), sample, 0)["ari"])
        return 1 - np.mean(scores)
