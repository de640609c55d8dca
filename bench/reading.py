"""Reading and cleaning a price file."""

from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd

from msbench.data.cleaning import clean
from msbench.data.returns import read_history
from msbench.errors import InputError

from .harness import Benchmark


@cache
def source(layout):
    steps = np.random.default_rng(0).normal(0, 0.01, (500, 100))
    dates = pd.bdate_range("2020", periods=500, name="date")
    prices = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates).add_prefix("S").round(2)
    if layout == "frame":
        return prices
    long = prices.rename_axis(columns="ticker").stack().rename("close")
    (prices if layout == "wide" else long).to_csv("prices.csv")
    return "prices.csv"


@cache
def packed_file():
    pd.DataFrame({"A": np.ones(20_000_000, np.int8)}).to_parquet("prices.parquet")
    return "prices.parquet"


class Prices(Benchmark):
    params = ["wide", "long", "frame"]
    param_names = ["layout"]

    def setup(self, layout):
        self.source = source(layout)

    def time_read_and_clean(self, layout):
        clean(read_history(self.source))


class PackedFile(Benchmark):
    """A few kilobytes of Parquet that would unpack to gigabytes are refused at once."""

    def setup(self):
        self.path = packed_file()

    def time_refusal(self):
        with suppress(InputError):
            read_history(self.path)
