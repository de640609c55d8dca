"""Statistics over a cube of the published grid, and over daily scores."""

from functools import cache

import numpy as np

from msbench import analysis

from .common import measured_in
from .harness import Benchmark, allocated
from .made_up import dated_cube, study


@cache
def published_cube():
    return study(30, [*"abcdefg", "ceiling"])


class Statistics(Benchmark):
    def setup(self):
        self.cube = published_cube().copy()

    def time_summary(self):
        self.cube.msbench.summary()

    def time_leaderboard(self):
        self.cube.msbench.leaderboard()

    def time_all_pairs(self):
        self.cube.msbench.differences(by=None)

    def time_compare(self):
        analysis.compare(self.cube, self.cube)

    @measured_in("bytes")
    def track_leaderboard_memory(self):
        return allocated(self.time_leaderboard)


class Days(Benchmark):
    """Ten forecasters on eight histories."""

    def setup(self):
        daily = np.random.default_rng(0).normal(size=(1, 8, 10, 2000))
        self.cube = dated_cube(daily, list("abcdefghij"), {"dataset": list("stuvwxyz")})

    def time_leaderboard(self):
        self.cube.msbench.leaderboard()
