"""The public data sets of the suites: pinned by hash, and downloaded on first use.

They are parsed here and not by the reader of users' files, so that no change to its rules can
change a suite's data.
"""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pandas as pd
from platformdirs import user_cache_path

from msbench._progress import progress
from msbench.errors import InputError, unknown
from msbench.notes import inform

_SERVER = "https://raw.githubusercontent.com"
_SOURCES = Path(__file__).with_name("sources.csv")
# A move after a longer silence is no daily return. Iceland's krona had no rate for nine years.
_LONGEST_GAP = pd.Timedelta(days=14)


class DataSet(NamedTuple):
    """`column` is the one to take from each file of bars, which holds one asset."""

    credit: str
    holds: str = "prices"
    column: str | None = None


DATA_SETS = {
    "factors5": DataSet("Kenneth French, as used by Johansson et al. (2023)", "returns"),
    "industries10": DataSet("Kenneth French", "percent"),
    "europe25": DataSet("Kenneth French", "percent"),
    "funds18": DataSet("Johansson et al. (2023)", "returns"),
    "us74": DataSet("Boyd, Johansson, Kahn, Schiele and Schmelzer"),
    "uk64": DataSet("Yahoo, through skfolio"),
    "currencies": DataSet("the European Central Bank"),
    "world14": DataSet("Yahoo", column="Close"),
    "coins10": DataSet("Yahoo", column="Close"),
    "vix": DataSet("Cboe", "levels", "CLOSE"),
}


def folder() -> Path:
    """Return the folder that `MSBENCH_DATA` names, or else one in the user's cache."""
    return Path(os.environ.get("MSBENCH_DATA") or user_cache_path("msbench") / "data").expanduser()


def fetch(name: str) -> list[Path]:
    """Download those of a data set's files that are missing or have the wrong hash.

    Parameters
    ----------
    name : str
        The name of a public data set.

    Returns
    -------
    list of Path
        Its files.
    """
    import pooch  # Slow to import, and most studies read no public data.

    if name not in DATA_SETS:
        raise unknown("public data set", name, DATA_SETS)
    sources = pd.read_csv(_SOURCES).query("name == @name")
    files = {folder() / name / Path(row.path).name: row for row in sources.itertuples()}
    missing = {
        file: row
        for file, row in files.items()
        if not file.is_file() or pooch.file_hash(file) != row.sha256
    }
    if not missing:
        return list(files)
    size = sum(row.bytes for row in missing.values())
    inform("download", f"Fetching {name} ({size / 1e6:.1f} MB), from {DATA_SETS[name].credit}.")
    server = os.environ.get("MSBENCH_MIRROR", _SERVER).rstrip("/")
    with progress(f"Bytes of {name}", size) as advance:
        for file, row in missing.items():
            address = f"{server}/{row.repository}/{row.commit}/{quote(row.path)}"
            try:
                pooch.retrieve(address, row.sha256, file.name, file.parent)
            except (OSError, ValueError) as error:  # pooch raises the second for a wrong hash.
                raise InputError(
                    f"could not fetch {address}. Download it elsewhere, and put it in the folder "
                    f"{file.parent} as {file.name}. The cause: {error}"
                ) from None
            advance(row.bytes)
    return list(files)


def load(name: str) -> pd.DataFrame:
    """Return a public data set, downloading it the first time.

    Parameters
    ----------
    name : str
        A panel such as "uk64", or the covariate "vix".

    Returns
    -------
    DataFrame, dates by assets
        Simple returns, oldest first, or the levels of a covariate. A day without a price is NaN,
        and the next return covers it.
    """
    tables = {file.stem.removesuffix("-USD-1d"): _read(file) for file in fetch(name)}
    _, holds, column = DATA_SETS[name]
    if column is None:
        (values,) = tables.values()
    else:
        values = pd.DataFrame({asset: bars[column] for asset, bars in tables.items()}).sort_index()
        values = values.loc[values.apply(pd.Series.first_valid_index).max() :]
    if holds == "levels":
        return values.set_axis([name], axis="columns")
    if holds == "prices":
        return values.apply(_returns).reindex(values.index[1:])
    return values / 100 if holds == "percent" else values


def _read(file: Path) -> pd.DataFrame:
    table = pd.read_csv(file, index_col=0, dtype=str)
    table = table.drop(["Ticker", "Date"], errors="ignore")  # yfinance's further header rows
    dates = pd.to_datetime(table.index.astype(str).str.strip()).as_unit("us").rename("date")
    return table.astype(float).set_axis(dates).dropna(axis="columns", how="all").sort_index()


def _returns(prices: pd.Series) -> pd.Series:
    known = prices.dropna()
    return known.pct_change().where(known.index.diff() <= _LONGEST_GAP)
