"""Users' files behind the generators of every task.

Each process reads a file once. The client does so while it checks a scenario, which is when the
user gets the file's notes; workers' output is discarded.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench._options import ReadOptions
from msbench._parameters import declared
from msbench._text import match_name
from msbench.data.cleaning import clean, usable_assets
from msbench.data.frequency import frequency_of
from msbench.data.public import DATA_SETS
from msbench.data.returns import read_history, read_series
from msbench.data.returns.joining import between
from msbench.errors import InputError
from msbench.tasks._public import is_snapshot, read_snapshot

READING = declared(ReadOptions) | {
    name: declared(read_history)[name].replace(default=None, annotation=kind | None)
    for name, kind in (("calendar", str), ("repair", bool))
}


@dataclass(frozen=True)
class DataFile:
    """A file and how to read it, as a cache key that an edit to the file changes."""

    path: Path
    options: tuple[tuple[str, Any], ...]
    stamp: tuple[int, int]

    @classmethod
    def of(cls, path: Path, params: Mapping[str, Any]) -> "DataFile":
        """Take the reader's options from among `params`."""
        options = tuple((name, params[name]) for name in READING if params.get(name) is not None)
        if assets := params.get("assets"):  # Only public data has this.
            options += (("assets", tuple(assets)),)
        status = Path(path).stat()
        return cls(Path(path), options, (status.st_mtime_ns, status.st_size))

    @property
    def reading(self) -> dict[str, Any]:
        return dict(self.options)

    def beside(self, path: Path) -> "DataFile":
        """Return a file of labels or levels, which shares this one's date order and encoding."""
        return self.of(path, {name: self.reading.get(name) for name in ("date_order", "encoding")})


def _public_returns(source: DataFile) -> pd.DataFrame:
    """Return log returns as they were published. A suite's data must not change with cleaning."""
    name, reading, table = source.path.stem, source.reading, read_snapshot(source.path)
    if DATA_SETS[name].holds == "levels":
        raise InputError(f"{name} is a covariate, and has no returns.")
    assets = [match_name(each, list(table), "asset") for each in reading.pop("assets", table)]
    returns = between(table[list(dict.fromkeys(assets))], ReadOptions(**reading), name)
    return np.log1p(returns.dropna(how="all").dropna(how="all", axis="columns"))


@lru_cache(maxsize=4)
def clean_returns(source: DataFile) -> pd.DataFrame:
    """Return complete log returns for fits, made with hindsight."""
    if is_snapshot(source.path):
        returns = _public_returns(source)
        return returns[usable_assets(returns)].fillna(0.0)
    return clean(read_history(source.path, **source.reading)).bounded


def sample_assets(
    source: DataFile, returns: pd.DataFrame, dims: int | None, rng: np.random.Generator
) -> pd.DataFrame:
    available = returns.shape[1]
    if dims is not None and dims > available:
        raise InputError(f"dims = {dims}, but {source.path.name} has {available} usable assets.")
    return returns.iloc[:, np.sort(rng.permutation(available)[:dims])]


@lru_cache(maxsize=4)
def _causal_returns(source: DataFile) -> pd.DataFrame:
    if is_snapshot(source.path):
        return _public_returns(source)
    if source.reading.get("repair"):
        raise InputError("repair looks at later rows, so a live study cannot use it.")
    # In a long file, the order of the assets can depend on where the file ends.
    return read_history(source.path, **source.reading, causal=True).returns.sort_index(axis=1)


def live_returns(
    source: DataFile, dims: int | None, warm_up: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return log returns with their gaps, of all assets or a sample of those in the warm-up."""
    returns = _causal_returns(source)
    if len(returns) <= warm_up:
        raise InputError(
            f"{source.path.name} has {len(returns):,} rows of returns, which leaves none to score "
            f"after a warm-up of {warm_up:,}; lower warm_up in [evaluation]."
        )
    if dims is None:
        return returns
    return sample_assets(source, returns[usable_assets(returns.iloc[:warm_up])], dims, rng)


@lru_cache(maxsize=4)
def _covariates(source: DataFile) -> pd.DataFrame:
    if is_snapshot(source.path):
        return read_snapshot(source.path)
    return read_series(source.path, **source.reading)


def known_on(dates: pd.DatetimeIndex, covariates: DataFile | None) -> pd.DataFrame:
    """Return each covariate's latest value as of each date, and NaN before its first."""
    known = pd.DataFrame(index=dates)
    for name, values in _covariates(covariates).items() if covariates else ():
        series = values.dropna()
        stamps = series.index
        # A period's figure is often dated at the period's start, when it is not yet known.
        if (stamps.day == 1).all() and (period := frequency_of(stamps).period) in "MQY":
            stamps = stamps.to_period(period).end_time.normalize()
        if stamps.is_normalized and not dates.is_normalized:
            stamps += pd.Timedelta(days=1)
        known[name] = series.set_axis(stamps).reindex(dates, method="ffill")
    return known


def on_common_days(returns: pd.DataFrame) -> pd.DataFrame:
    """Return log returns between the days on which all assets have a price and most of them moved.

    The second condition finds the holidays that a file has padded with the day before.
    """
    kept = returns.notna().all(axis=1) & ((returns != 0).mean(axis=1) > 0.5)
    next_kept = returns.index.to_series().where(kept).bfill()
    return returns.groupby(next_kept).sum()
