"""Speed targets of TMFG-LoGo, ICC and ASPC, and what compiling their kernels costs."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd

from msbench.graphs.logo_precision import logo
from msbench.states import ICC, icc

from ..common import ratio, real_data
from ..icc_aspc import METHODS, published_market


class LogoAgainstFastTmfg:
    """Target: 0.005, on the 470 complete S&P 500 stocks. Only the rival is handed its weights."""

    timeout = 120

    def setup(self):
        try:
            from fast_tmfg import TMFG
        except ImportError:
            raise NotImplementedError("needs the rivals extra") from None
        prices = pd.read_csv(real_data("sp500/close.csv.gz"), index_col=0).dropna(axis=1)
        returns = np.log(prices).diff().iloc[1:]
        covariance, weights = returns.cov(), returns.corr() ** 2
        matrix = np.ascontiguousarray(covariance)
        self.ours = lambda: logo(matrix)
        self.theirs = lambda: TMFG().fit_transform(weights=weights, cov=covariance, output="logo")
        np.testing.assert_allclose(self.ours().toarray(), self.theirs()[2], atol=1e-6)

    def track_ratio(self):
        return ratio(self.ours, self.theirs, repeat=10)

    track_ratio.unit = "ours / theirs"


class IccIteration:
    """Target: 1. A whole fit from one random start, over one float64 X.T @ X per iteration."""

    params = (["published", "default"], [0.25, 0.5, 1.0])
    param_names = ["settings", "ics"]
    timeout = 120

    def track_ratio(self, settings, ics):
        returns = published_market(dims=750, ics=ics).returns
        options = icc.PUBLISHED if settings == "published" else {"init": "random"}
        model = ICC(2, random_state=0, **options).fit(returns)
        return ratio(lambda: model.fit(returns), lambda: returns.T @ returns, 15) / model.n_iter_

    track_ratio.unit = "products per iteration"


class AspcAgainstCorrcoef:
    """Targets: 1.5 for aspc-published and 3 for aspc, at 600 days and 750 assets."""

    params = (["aspc-published", "aspc"], [0.25, 1.0])
    param_names = ["algorithm", "ics"]
    timeout = 120

    def track_ratio(self, algorithm, ics):
        returns = published_market(dims=750, ics=ics).returns
        model = METHODS[algorithm](2).fit(returns)
        return ratio(lambda: model.fit(returns), lambda: np.corrcoef(returns), repeat=25)

    track_ratio.unit = "ours / numpy.corrcoef"


class AspcScaling:
    """Target: 130, for 6,000 days over 600 in the best order."""

    params = [0.25, 1.0]
    param_names = ["ics"]
    timeout = 120

    def track_ten_times_the_days(self, ics):
        long, short = (published_market(days=days, dims=750, ics=ics) for days in (6000, 600))
        model = METHODS["aspc"](2).fit(short.returns)
        return ratio(lambda: model.fit(long.returns), lambda: model.fit(short.returns))

    track_ten_times_the_days.unit = "long / short"


_FIRST_CALL = """
import time
import numpy as np
from msbench.graphs.logo_precision import logo
from msbench.states import ASPC, ICC, aspc, icc
from msbench._numerics.chains import viterbi
X = np.random.default_rng(0).normal(size=(60, 12))
X[:30] += X[0]
X[:, 6:] += X[:, :6]
started = time.process_time()
{call}
print(time.process_time() - started)
"""
_CALLS = {
    "logo": "logo(np.cov(X.T))",
    "viterbi": "viterbi(X, 0.0)",
    "icc": "ICC(random_state=0).fit(X)",
    "icc-published": "ICC(random_state=0, **icc.PUBLISHED).fit(X)",
    "aspc": "ASPC().fit(X)",
    "aspc-published": "ASPC(random_state=0, **aspc.PUBLISHED).fit(X)",
}


class FirstCall:
    """Processor time of the first call in a new process: compiling, or loading from the cache."""

    params = (list(_CALLS), ["empty", "filled"])
    param_names = ["kernel", "cache"]
    timeout = 600

    def track_seconds(self, kernel, cache):
        command = [sys.executable, "-c", _FIRST_CALL.format(call=_CALLS[kernel])]
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"MSBENCH_CACHE": empty} if cache == "empty" else {})
            if cache == "filled":
                subprocess.check_output(command, env=environment)
            return float(subprocess.check_output(command, env=environment))

    track_seconds.unit = "seconds"
