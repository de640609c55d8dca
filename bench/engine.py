"""The engine's own costs: planning, one run's bookkeeping, and cube writes."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import msbench
from msbench.engine.runner import Runner
from msbench.engine.scoring import Outcome
from msbench.engine.writer import Writer, prepare

from .common import measured_in
from .harness import Benchmark, allocated
from .trivial import trivial_study

RUNS = 50_000


@cache
def outcomes(n_scores):
    scores = np.random.default_rng(0).random((RUNS, n_scores))
    return [Outcome(1, "", row) for row in scores.tolist()]


class Cube(Benchmark):
    def setup(self):
        self.out = Path(tempfile.mkdtemp(dir=".")) / "cube.zarr"
        plan = msbench.plan(trivial_study(RUNS), self.out)
        self.writer, self.outcomes = Writer(plan), outcomes(len(plan.study.score_names))

    def time_write(self):
        self.writer.add(np.arange(RUNS), self.outcomes, "any")
        self.writer.flush()

    def time_plan_and_grow(self):
        prepare(msbench.plan(trivial_study(2 * RUNS), self.out))

    @measured_in("bytes")
    def track_write_memory(self):
        return allocated(self.time_write)


class Runs(Benchmark):
    def setup(self):
        self.runner = Runner(msbench.plan(trivial_study(1000)).study, None)

    def time_a_hundred_trivial_runs(self):
        for seed in range(100):
            sample = self.runner.generate(seed, 0)
            result = self.runner.prepare(sample, seed, 0, 0)()
            self.runner.outcome(result, sample, 0, 0, {"seconds": 0.0})
