"""Reading and cleaning a price file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from msbench.data.cleaning import clean
from msbench.data.returns import read_history


class Prices:
    params = ["wide", "long"]
    param_names = ["layout"]

    def setup(self, layout):
        steps = np.random.default_rng(0).normal(0, 0.01, (500, 100))
        dates = pd.bdate_range("2020", periods=500, name="date")
        prices = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates).add_prefix("S").round(2)
        long = prices.rename_axis(columns="ticker").stack().rename("close")
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "prices.csv"
        (prices if layout == "wide" else long).to_csv(self.path)

    def teardown(self, layout):
        self.folder.cleanup()

    def time_read_and_clean(self, layout):
        clean(read_history(self.path))
