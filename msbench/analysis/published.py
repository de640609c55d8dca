"""The tables of Singo's dissertation on market state discovery, beside a cube's results."""

from importlib.resources import files

import pandas as pd
import xarray as xr

from msbench.analysis import means, runs
from msbench.cube.attributes import AlgorithmIdentity, Attributes

GRID = ["states", "dims", "ics"]
# What the study ran, beside the grid.
_SETTINGS = {"days": 600, "mixing": "linear", "noise": 0.01}
_OWN_CHAIN = ("transition", "mean", "sd", "path")
_TABLE_OF = {"icc": "icc", "aspc": "aspc", "icc-published": "icc", "aspc-published": "aspc"}
_COLUMNS = ["table", "replica", "published", "published_sd", "mean", "low", "high", "difference"]


def published_tables() -> pd.DataFrame:
    """Return the study's mean adjusted Rand index and its deviation, by table and cell."""
    with files(__package__).joinpath("published_ari.csv").open() as file:
        return pd.read_csv(file)


def beside_published(cube: xr.Dataset, level: float) -> pd.DataFrame:
    index = ["algorithm", *GRID]
    methods = runs.along_algorithm(cube, "method")
    methods = methods[methods.isin(list(_TABLE_OF))]
    matching = _on_published_markets(cube)
    if matching is None or methods.empty:
        return pd.DataFrame(columns=[*index, *_COLUMNS, *runs.STATUS_NAMES]).set_index(index)
    summary = means.summary(
        matching.sel(algorithm=list(methods.index)), "ari", None, level, "worst"
    )
    ours = summary.compute().to_dataframe().reset_index().dropna(subset="mean")
    ours["table"] = ours["algorithm"].map(methods.map(_TABLE_OF))
    known = Attributes.read(cube.attrs).identity.algorithms
    ours["replica"] = ours["algorithm"].map(lambda a: _is_replica(methods[a], known.get(a)))
    both = ours.astype({"ics": float}).merge(published_tables(), on=["table", *GRID])
    both["difference"] = both["mean"] - both["published"]
    return both.set_index(index).sort_index()[[*_COLUMNS, *runs.STATUS_NAMES]]


def distance_from_published(beside: pd.DataFrame) -> pd.DataFrame:
    """Return each algorithm's means over the cells, and its mean absolute difference."""
    return (
        beside.assign(distance=beside["difference"].abs())
        .groupby("algorithm")
        .agg(
            table=("table", "first"),
            replica=("replica", "first"),
            cells=("mean", "size"),
            published=("published", "mean"),
            mean=("mean", "mean"),
            mean_absolute_difference=("distance", "mean"),
            **{name: (name, "sum") for name in runs.STATUS_NAMES},
        )
    )


def _is_replica(method: str, recorded: AlgorithmIdentity | None) -> bool:
    changed = recorded.params if recorded else {}
    return method.endswith("-published") and changed in ({}, {"switch_penalty": 0})


def _on_published_markets(cube: xr.Dataset) -> xr.Dataset | None:
    """Return the part of a cube whose markets were made as the study's, over exactly its axes."""
    fixed = Attributes.read(cube.attrs).scenario.data
    if fixed.get("generator") != "noh" or "ari" not in cube:
        return None
    if any(fixed.get(name) is not None or name in cube.coords for name in _OWN_CHAIN):
        return None
    for name, value in _SETTINGS.items():
        found = cube[name].values.ravel().tolist() if name in cube.coords else [fixed.get(name)]
        if value not in found:
            return None
        if name in cube.dims:
            cube = cube.sel({name: value}, drop=True)
    for name in GRID:
        if name not in cube.coords and name not in fixed:
            return None
        if name not in cube.dims:
            cube = cube.expand_dims(name if name in cube.coords else {name: [fixed[name]]})
    return cube if set(runs.axes(cube)) == set(GRID) else None
