"""Targets: the forecasters' speed against their peers and against a Cholesky factorisation."""

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpotrf
from threadpoolctl import threadpool_limits

from msbench.risk import CMIEWMA, MarketRisk, walk
from msbench.risk.market_risk import _mixture

from ..common import best_seconds, ratio
from ..risk import market
from ..risk_panels import skfolio


def _daily(model, rows):
    for t in range(len(rows)):
        forecast = model.partial_fit(rows[t : t + 1]).covariance_
    return forecast


class AgainstSkfolio:
    """skfolio's time over ours, for 500 days of 49 assets. Target: over 5.

    `loop` calls partial_fit and reads covariance_ each day, as skfolio must; `blocks` takes the
    same forecasts from `forecasts`.
    """

    params = ["loop", "blocks"]
    param_names = ["way"]
    timeout = 300

    def setup(self, way):
        returns = market(1000, 49)
        try:
            self.theirs = skfolio(21, 125, 10).fit(returns[:500])
        except ImportError:
            raise NotImplementedError("skfolio is not installed") from None
        self.ours, self.rows = MarketRisk().fit(returns[:500]), returns[500:]
        _daily(self.ours, self.rows[:2])

    def track_speedup(self, way):
        def ours():
            if way == "loop":
                return _daily(self.ours, self.rows)
            return sum(len(block) for block in self.ours.forecasts(self.rows))

        return ratio(lambda: _daily(self.theirs, self.rows), ours, repeat=3)

    track_speedup.unit = "times"


class AgainstCvxcovariance:
    """cvxcovariance's time over ours, for every forecast of 1,000 days. Target: over 50."""

    params = [5, 25, 49]
    param_names = ["assets"]
    timeout = 600

    def setup(self, assets):
        try:
            from cvx.covariance.combination import from_ewmas
        except ImportError:
            raise NotImplementedError("cvxcovariance is not installed") from None
        self.combine, self.returns = from_ewmas, market(1000, assets)
        CMIEWMA().fit(self.returns[:5])

    def track_speedup(self, assets):
        pairs = [(10, 21), (21, 63), (63, 125), (125, 250), (250, 500)]

        def theirs():
            frame = pd.DataFrame(self.returns)
            return list(self.combine(frame, pairs, min_periods_cov=2 * assets).solve(window=10))

        def ours():
            return list(CMIEWMA(pairs).fit(self.returns[:1]).forecasts(self.returns[1:]))

        return best_seconds(theirs, repeat=1)[0] / best_seconds(ours)[0]

    track_speedup.unit = "times"


class LargePanel:
    """A day of 315 assets, learnt and forecast, in LAPACK Cholesky factorisations. Target: under 3.

    Scoring the forecast, as `walk` does, takes one more of its own.
    """

    params = ["forecast", "scored"]
    param_names = ["day"]
    timeout = 300

    def setup(self, day):
        self.returns = market(500, 315)
        self.model = MarketRisk().fit(self.returns)
        walk(MarketRisk(), self.returns[:30], 20)

    def track_factorisations(self, day):
        matrix = np.asfortranarray(self.model.covariance_)

        def ours():
            if day == "forecast":
                return _daily(self.model, self.returns)
            return walk(MarketRisk(), self.returns, 1)

        def factorise():
            for _ in self.returns:
                dpotrf(matrix, lower=True, clean=False)

        return ratio(ours, factorise, repeat=3)

    track_factorisations.unit = "factorisations"


class Thousands:
    """A day of a large book, learnt and forecast for one portfolio, on one thread.

    Targets: at 1,200 assets, ten times faster than the method for small books, which is the
    release's; at most 2.5 times slower for twice the assets.
    """

    timeout = 600

    def setup(self):
        self.returns = market(384, 2400)
        self._days(1200, 20)

    def _days(self, assets, days=384):
        returns = self.returns[:days, :assets]
        with threadpool_limits(1):
            return MarketRisk().fit(returns[:1]).portfolio_variances(returns[1:], np.ones(assets))

    def track_speedup(self):
        def dense():
            _mixture.advance(_mixture.start(1200), returns, np.empty((0, 0, 0)), 0)

        returns = self.returns[:, :1200].copy()
        with threadpool_limits(1):
            return ratio(dense, lambda: self._days(1200), repeat=2)

    def track_twice_the_assets(self):
        return ratio(lambda: self._days(2400), lambda: self._days(1200), repeat=3)

    track_speedup.unit = track_twice_the_assets.unit = "times"


class Growth:
    """A scored walk of 315 assets over 6,700 days and a tenth of them. Targets: 12 times, 1 GB."""

    timeout = 600

    def setup(self):
        self.returns = market(6700, 315)
        walk(MarketRisk(), self.returns[:30], 20)

    def _walk(self, days):
        return walk(MarketRisk(), self.returns[:days], days // 10)

    def track_ten_times_the_days(self):
        return ratio(lambda: self._walk(6700), lambda: self._walk(670), repeat=2)

    track_ten_times_the_days.unit = "times"

    def peakmem_walk(self):
        self._walk(6700)

    def time_portfolio_history(self):
        model = MarketRisk().fit(self.returns[:1])
        model.portfolio_variances(self.returns[1:], np.full(315, 1 / 315), [1, 21])
