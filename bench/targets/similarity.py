"""GAP proximities should cost less than the forest, and 100,000 rows should fit in 2 GB."""

import resource
import sys

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

from msbench.data.bonds import simulate_bonds
from msbench.similarity import ForestSimilarity, Proximities

from ..common import one_thread, ratio

SETTINGS = {"max_features": 0.5, "min_samples_leaf": 3, "random_state": 0}


def _fitted(rows):
    one_thread()
    bonds = simulate_bonds(np.random.default_rng(0), rows)
    return ForestSimilarity(n_estimators=100, random_state=0).fit(bonds.table, bonds.yields)


def track_gap_over_fitting():
    """The whole GAP matrix of 7,500 rows and 100 trees, from scikit-learn. Target: under 1."""
    model = _fitted(7500)
    X, y = model.encoder_.training, model.target_.values
    forest = RandomForestRegressor(100, **SETTINGS).fit(X, y)
    return ratio(
        lambda: Proximities(forest, X, y).matrix(), lambda: clone(forest).fit(X, y), repeat=2
    )


track_gap_over_fitting.unit = "ratio"
track_gap_over_fitting.timeout = 300


def track_fit_over_scikit_learn(method):
    """Fitting 50 trees to 10,000 encoded rows, on one thread. Ours includes its checks."""
    one_thread()
    bonds = simulate_bonds(np.random.default_rng(0), 10_000)
    ours = ForestSimilarity(method, 50, **SETTINGS).fit(bonds.table, bonds.yields)
    X, y = np.nan_to_num(ours.encoder_.training), bonds.yields
    theirs = {
        "forest": RandomForestRegressor(50, **SETTINGS),
        "boosting": GradientBoostingRegressor(n_estimators=50, max_depth=4, **SETTINGS),
    }[method]
    return ratio(lambda: ours.fit(X, y), lambda: theirs.fit(X, y), repeat=2)


track_fit_over_scikit_learn.params = ["forest", "boosting"]
track_fit_over_scikit_learn.param_names = ["method"]
track_fit_over_scikit_learn.unit = "ratio"


def track_peak_memory_of_top_20():
    """The whole process, with 100 trees and 100,000 rows. Target: under 2 GB."""
    _fitted(100_000).neighbours(k=20)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


track_peak_memory_of_top_20.unit = "bytes"
track_peak_memory_of_top_20.timeout = 1200
