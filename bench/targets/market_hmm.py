"""Targets for MarketHMM: its speed, its growth with the days, and its verdicts."""

import tracemalloc

import numpy as np

from msbench.data import markets
from msbench.states import MarketHMM

from ..common import ratio

_GENERATORS = ["noh", "factor", "rotation"]


def _returns(generator, states, days):
    simulate = getattr(markets, generator)
    return simulate(np.random.default_rng(0), states=states, days=days, dims=750).returns


class AgainstHmmlearn:
    """600 days of 750 assets, at the true number of states. Target: below 3."""

    params = (_GENERATORS, [2, 3, 5])
    param_names = ["generator", "states"]
    timeout = 600

    def setup(self, generator, states):
        try:
            from hmmlearn.hmm import GaussianHMM
        except ImportError:
            raise NotImplementedError("needs the rivals extra") from None
        self.returns = _returns(generator, states, 600)
        self.percent = 100 * self.returns
        self.rival = GaussianHMM
        MarketHMM(states, random_state=0).fit(self.returns)

    def track_fit(self, generator, states):
        def ours():
            for seed in range(3):
                MarketHMM(states, random_state=seed).fit(self.returns)

        def theirs():
            for seed in range(3):
                self.rival(states, "diag", n_iter=100, random_state=seed).fit(self.percent)

        return ratio(ours, theirs, repeat=2)

    track_fit.unit = "ours / theirs"


class TenTimesTheDays:
    """6,000 days over 600, with 750 assets and two states. Target: at most 13."""

    params = [*_GENERATORS, "clustered"]
    param_names = ["generator"]
    timeout = 600

    def setup(self, generator):
        self.short, self.long = _returns(generator, 2, 600), _returns(generator, 2, 6000)
        self.fit = MarketHMM(2, random_state=0).fit
        self.fit(self.short)

    def track_time(self, generator):
        return ratio(lambda: self.fit(self.long), lambda: self.fit(self.short), repeat=3)

    def track_memory(self, generator):
        return self._peak_bytes(self.long) / self._peak_bytes(self.short)

    def _peak_bytes(self, returns):
        tracemalloc.start()
        try:
            self.fit(returns)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    track_time.unit = track_memory.unit = "long / short"


_STATELESS = {
    "clustering": (markets.clustered, {"differ": "none"}),
    "clustering, two classes": (markets.clustered, {"differ": "flip", "states": 1}),
    "drifting flip": (markets.drifting, {"differ": "flip", "states": 1}),
    "drifting groups": (markets.drifting, {"differ": "rotation", "states": 1}),
}


class FalseVerdicts:
    """Markets without states that are called discrete. Target: 0.05, or 0.1 where they drift."""

    params = list(_STATELESS)
    param_names = ["market"]
    timeout = 600

    def track_share(self, market):
        simulate, parameters = _STATELESS[market]
        drawn = (simulate(np.random.default_rng(seed), **parameters) for seed in range(1000, 1040))
        return np.mean([MarketHMM(random_state=0).fit(each.returns).discrete_ for each in drawn])

    track_share.unit = "share"
