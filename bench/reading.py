"""Reading and cleaning a price file."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from msbench.data.cleaning import clean
from msbench.data.returns import read_history
from msbench.errors import InputError


class Prices:
    params = ["wide", "long", "frame"]
    param_names = ["layout"]

    def setup(self, layout):
        steps = np.random.default_rng(0).normal(0, 0.01, (500, 100))
        dates = pd.bdate_range("2020", periods=500, name="date")
        prices = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates).add_prefix("S").round(2)
        long = prices.rename_axis(columns="ticker").stack().rename("close")
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "prices.csv"
        (prices if layout == "wide" else long).to_csv(self.path)
        self.source = prices if layout == "frame" else self.path

    def teardown(self, layout):
        self.folder.cleanup()

    def time_read_and_clean(self, layout):
        clean(read_history(self.source))


class PackedFile:
    """A few kilobytes of Parquet that would unpack to gigabytes are refused at once."""

    def setup(self):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "prices.parquet"
        pd.DataFrame({"A": np.ones(20_000_000, np.int8)}).to_parquet(self.path)

    def teardown(self):
        self.folder.cleanup()

    def time_refusal(self):
        with suppress(InputError):
            read_history(self.path)
