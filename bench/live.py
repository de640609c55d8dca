"""Live evaluation: one run of a study that refits as the days pass, with its scoring."""

import msbench
from msbench.engine.runner import Runner

from .common import measured_in
from .harness import Benchmark

# A method with its own filter, one that is given a filter, and a risk forecast from states.
STUDIES = {
    "market-hmm": {"algorithms": {"market-hmm": {}}},
    "jump": {"algorithms": {"jump": {}}},
    "risk from icc": {"task": "risk", "algorithms": {"states": {"params": {"of": "icc"}}}},
}
MARKET = {
    "seeds": 3,
    "data": {"generator": "factor", "days": 900, "dims": 100},
    "evaluation": {"mode": "live", "warm_up": 500, "refit": 100},
}


def scores(runner, seed):
    sample = runner.generate(seed, 0)
    result = runner.prepare(sample, seed, 0, 0)()
    return runner.task.score(result, sample, 0.0)


class Run(Benchmark):
    params = list(STUDIES)
    param_names = ["study"]

    def setup(self, study):
        self.runner = Runner(msbench.plan(MARKET | STUDIES[study]).study, None)

    def time_run(self, study):
        scores(self.runner, 0)


class Accuracy(Benchmark):
    params = ["market-hmm", "jump"]
    param_names = ["study"]
    setup = Run.setup

    @measured_in("1 - ARI")
    def track_one_minus_ari(self, study):
        return 1 - sum(scores(self.runner, seed)["ari"] for seed in range(3)) / 3
