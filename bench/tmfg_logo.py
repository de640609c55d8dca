"""TMFG and LoGo, over the number of assets."""

from functools import cache

import numpy as np

from msbench.data import markets
from msbench.graphs.logo_precision import logo
from msbench.graphs.tmfg import tmfg_edges

from .common import measured_in
from .harness import Benchmark


@cache
def covariance_and_weights(dims):
    returns = markets.factor(np.random.default_rng(0), dims=dims, days=600).returns
    return np.cov(returns.T), np.corrcoef(returns.T) ** 2


class TmfgLogo(Benchmark):
    params = [470, 1500]
    param_names = ["dims"]

    def setup(self, dims):
        self.covariance, self.weights = covariance_and_weights(dims)

    def time_tmfg(self, dims):
        tmfg_edges(self.weights)

    def time_logo(self, dims):
        logo(self.covariance)

    @measured_in("share")
    def track_weight_left_out(self, dims):
        """The share of the 3p - 6 largest weights' sum that the graph does not reach."""
        edges = tmfg_edges(self.weights)
        largest = np.sort(self.weights[np.triu_indices(dims, 1)])[-len(edges) :]
        return float(1 - self.weights[*edges.T].sum() / largest.sum())
