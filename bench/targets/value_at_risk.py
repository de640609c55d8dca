"""How the forecasts of `msbench risk` held on the eight panels, for two kinds of book."""

import tempfile

import numpy as np
import pandas as pd

from msbench.workflows.risk import risk

from ..risk_panels import PANELS, panel

BOOKS = ["equal", "long-short"]


def findings(name, book):
    """The long-short book is long every other asset and short the rest, a unit on each side."""
    returns = panel(name)
    signs = pd.Series(np.resize([1.0, -1.0], returns.shape[1]), returns.columns)
    weights = None if book == "equal" else signs / signs.groupby(signs).transform("size")
    with tempfile.TemporaryDirectory() as out:
        return risk(
            returns, out=out, weights=weights, report=False, kind="returns", units="decimal"
        )


class ValueAtRisk:
    params = [list(PANELS), BOOKS]
    param_names = ["panel", "book"]
    timeout = 600

    def setup(self, name, book):
        self.found = findings(name, book)

    def track_breaches(self, name, book):
        """Target: 0.6% to 1.5% of days."""
        return 100 * self.found.breaches.loc["model", "rate"]

    def track_extra_loss_at_21_days(self, name, book):
        """Target: below zero on average."""
        return self.found.extra_loss.loc[21, "estimate"]

    track_breaches.unit = "percent"
    track_extra_loss_at_21_days.unit = "QLIKE"
