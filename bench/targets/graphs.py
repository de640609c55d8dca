"""Graphs of real stocks, and the Student-t fit against its eigendecompositions and plain ADMM."""

import time
from unittest import mock

import numpy as np

from msbench.data.returns import read_returns
from msbench.graphs import GLE, NGL, PMFG, SGL, StudentLaplacian, _admm

from ..common import best_seconds, one_thread, ratio, real_data
from ..plain_admm import plain_admm


class Stocks82:
    timeout = 300

    def setup(self):
        one_thread()
        returns = read_returns(real_data("sectors82/prices.csv.gz")).to_numpy()
        self.returns = (returns - returns.mean(axis=0)) / returns.std(axis=0)
        self.tail_index = StudentLaplacian().fit(self.returns).tail_index_

    def _over_eigendecompositions(self, tail_index):
        spent = []

        def timed(matrix):
            started = time.process_time()
            result = np.linalg.eigh(matrix)
            spent.append(time.process_time() - started)
            return result

        ratios = []
        with mock.patch.object(_admm, "eigh", timed):
            for _ in range(15):
                spent.clear()
                started = time.process_time()
                StudentLaplacian(tail_index=tail_index).fit(self.returns)
                ratios.append((time.process_time() - started) / sum(spent))
        return float(np.median(ratios))

    def track_fit_over_eigendecompositions(self):
        """Target: 2. The whole default fit, checks and tail index included."""
        return self._over_eigendecompositions("auto")

    def track_fit_over_eigendecompositions_at_given_tail_index(self):
        """Target: 2."""
        return self._over_eigendecompositions(self.tail_index)

    def track_iterations_over_plain_admm(self):
        """Target: 0.5, at the residual where the plain ADMM stops."""
        _, theirs, residual = plain_admm(self.returns, self.tail_index)
        ours = StudentLaplacian(tail_index=self.tail_index, tol=residual).fit(self.returns)
        assert ours.converged_
        return ours.n_iter_ / theirs

    def track_time_over_plain_admm(self):
        """Each at its own default tolerance, of which ours is far the tighter."""
        return ratio(
            lambda: StudentLaplacian(tail_index=self.tail_index).fit(self.returns),
            lambda: plain_admm(self.returns, self.tail_index),
            repeat=2,
        )

    track_fit_over_eigendecompositions.unit = "ratio"
    track_fit_over_eigendecompositions_at_given_tail_index.unit = "ratio"
    track_iterations_over_plain_admm.unit = "ratio"
    track_time_over_plain_admm.unit = "ratio"


class Stocks470:
    timeout = 600

    def setup(self):
        one_thread()
        self.returns = read_returns(real_data("sp500/close.csv.gz")).dropna(axis=1)
        StudentLaplacian().fit(self.returns.iloc[:, :10])

    def _fit(self):
        assert StudentLaplacian().fit(self.returns).converged_

    def track_seconds(self):
        """Target: 120."""
        return best_seconds(self._fit, repeat=1)[0]

    def peakmem_fit(self):
        """Target: 1 GB, for the whole process."""
        self._fit()

    track_seconds.unit = "seconds"


class OtherMethods470:
    params = ["gle", "ngl", "sgl", "sgl in 5 parts", "pmfg of 150"]
    param_names = ["method"]
    timeout = 600

    def setup(self, method):
        one_thread()
        models = GLE(), NGL(), SGL(), SGL(5), PMFG()
        self.model = models[self.params.index(method)]
        returns = read_returns(real_data("sp500/close.csv.gz")).dropna(axis=1)
        self.returns = returns.iloc[:, :150] if isinstance(self.model, PMFG) else returns
        self.model.fit(returns.iloc[:, :20])

    def track_seconds(self, method):
        seconds = best_seconds(lambda: self.model.fit(self.returns), repeat=1)[0]
        assert self.model.converged_
        return seconds

    track_seconds.unit = "seconds"
