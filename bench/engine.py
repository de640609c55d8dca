"""The engine's own costs: planning, one run's bookkeeping, and cube writes."""

import tempfile
from pathlib import Path

import numpy as np

import msbench
from msbench.engine.runner import Runner
from msbench.engine.scoring import Outcome
from msbench.engine.writer import Writer, prepare

from .trivial import trivial_study


class Cube:
    params = [10_000, 100_000]
    param_names = ["runs"]
    number = 1

    def setup(self, runs):
        self.folder = tempfile.TemporaryDirectory()
        self.out = Path(self.folder.name) / "cube.zarr"
        self.plan = msbench.plan(trivial_study(runs), self.out)
        self.writer = Writer(self.plan)
        scores = np.random.default_rng(0).random((runs, 1 + len(self.plan.study.metrics)))
        self.outcomes = [Outcome(1, "", row) for row in scores.tolist()]

    def teardown(self, runs):
        self.folder.cleanup()

    def write(self, runs):
        self.writer.add(np.arange(runs), self.outcomes, "any")
        self.writer.flush()

    def time_write(self, runs):
        self.write(runs)

    def peakmem_write(self, runs):
        self.write(runs)

    def time_plan_and_grow(self, runs):
        prepare(msbench.plan(trivial_study(2 * runs), self.out))


class Runs:
    def setup(self):
        self.runner = Runner(msbench.plan(trivial_study(1000)).study, None)
        self.time_a_hundred_trivial_runs()

    def time_a_hundred_trivial_runs(self):
        for seed in range(100):
            sample = self.runner.generate(seed, 0)
            result = self.runner.prepare(sample, seed, 0, 0)()
            self.runner.outcome(result, sample, 0, 0, {"seconds": 0.0})
