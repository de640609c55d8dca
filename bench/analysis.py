"""Statistics over a cube of the published grid."""

import numpy as np

from msbench import analysis

from .common import one_thread
from .made_up import dated_cube, study


class Statistics:
    params = [10, 100]
    param_names = ["seeds"]

    def setup(self, seeds):
        one_thread()
        self.cube = study(seeds, [*"abcdefg", "ceiling"])

    def time_summary(self, seeds):
        self.cube.msbench.summary()

    def time_leaderboard(self, seeds):
        self.cube.msbench.leaderboard()

    def time_all_pairs(self, seeds):
        self.cube.msbench.differences(by=None)

    def time_compare(self, seeds):
        analysis.compare(self.cube, self.cube)


class Days:
    """Ten forecasters on eight histories."""

    params = [500, 5000]
    param_names = ["days"]

    def setup(self, days):
        one_thread()
        daily = np.random.default_rng(0).normal(size=(1, 8, 10, days))
        self.cube = dated_cube(daily, list("abcdefghij"), {"dataset": list("stuvwxyz")})

    def time_leaderboard(self, days):
        self.cube.msbench.leaderboard()
