"""A cube in a few lines of text: scores, and failures by cause."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msbench._tables import text_table
from msbench.analysis import runs
from msbench.cube.attributes import Attributes
from msbench.cube.status import Status

_BESIDE_HEADLINE = ("false_claim", "own_filter")  # The headline alone would mislead.
_MOST_CELLS = 24
_MOST_COLUMNS = 8
_MOST_CAUSES = 20


def latest_study(cube: xr.Dataset) -> xr.Dataset:
    """Return the part of a cube that the scenario last run into it asked for."""
    scenario = Attributes.read(cube.attrs).scenario
    labels = scenario.grid | {"algorithm": list(scenario.algorithms)}
    labels |= {"dataset": list(scenario.datasets)} if scenario.datasets else {}
    # By position, as `sel` would take a boolean axis's labels for a mask.
    positions = {axis: cube.indexes[axis].get_indexer(labels[axis]) for axis in labels}
    first = int(np.searchsorted(cube["seed"], scenario.first_seed))
    part = cube.isel(positions | {"seed": slice(first, first + scenario.seeds)})
    seeds = [algorithm.seeds for algorithm in scenario.algorithms.values()]
    asked = part["seed"] - scenario.first_seed < xr.DataArray(seeds, dims="algorithm")
    return part.assign(status=part["status"].where(asked, np.int8(Status.SKIPPED)))


def _mean_and_sd(cube: xr.Dataset, metric: str, over: list[Any], style: str = "") -> pd.Series:
    values = runs.variable(cube, metric).where(cube["status"] == Status.OK)
    count = values.count(over)
    mean = values.sum(over) / count.where(count > 0)
    sd = (((values - mean) ** 2).sum(over) / (count - 1).where(count > 1)) ** 0.5
    # The spread of seeds that share their data says nothing of another market.
    sd = sd.where((values.isnull() | runs.independent(cube, metric)).all(over))
    means, sds = mean.to_series(), sd.to_series()
    # Daily scores such as log-likelihoods differ only in their decimals, so show three.
    style = style or (".3f" if runs.daily_name(cube, metric) else "")
    # Three digits of the largest mean, so that small errors do not all print as zero.
    largest = means[np.isfinite(means)].abs().to_numpy().max(initial=0) or 1.0
    style = style or f".{max(0, 3 - math.ceil(math.log10(largest * 0.999)))}f"
    text = [
        "-" if np.isnan(m) else f"{m:{style}}" + ("" if np.isnan(s) else f" ({s:{style}})")
        for m, s in zip(means, sds, strict=True)
    ]
    return pd.Series(text, index=means.index)


def describe_scores(cube: xr.Dataset) -> str:
    """Return mean (sd) of the headline metric and of time, with the runs behind them."""
    ok = cube["status"] == Status.OK
    attributes = Attributes.read(cube.attrs)
    headline = attributes.headline
    scored = bool(cube[headline].notnull().any())
    # Real data has no truth, so show whatever could be measured.
    metrics = attributes.identity.metrics
    wanted = [headline, *_BESIDE_HEADLINE] if scored else metrics
    names = [name for name in wanted if name in cube and cube[name].notnull().any()]
    over = [dim for dim in ok.dims if dim != "algorithm"]
    table = pd.DataFrame(
        {name: _mean_and_sd(cube, name, over) for name in names}
        | {"seconds": _mean_and_sd(cube, "seconds", over, "#.3g")}
    )
    counts = runs.counts(cube, runs.axes(cube)).compute().to_dataframe()
    counts = counts.loc[:, counts.any() | (counts.columns == "ok")]
    overall = text_table(table.join(counts), all_numeric=True)
    parts = [f"Mean (sd) of the runs that finished\n{overall}"]
    n_cells = ok.size // ok.sizes["seed"] // ok.sizes["algorithm"]
    if scored and 1 < n_cells <= _MOST_CELLS and ok.sizes["algorithm"] <= _MOST_COLUMNS:
        cells = _mean_and_sd(cube, headline, ["seed"]).unstack("algorithm")[table.index]
        by_cell = text_table(cells, all_numeric=True)
        parts.insert(0, f"{cube[headline].attrs['long_name']}: mean (sd)\n{by_cell}")
    if len(ages := runs.forecast_ages(cube)):
        parts.append(f"Forecasts of {', '.join(ages.index)} were up to {ages.max():,} rows old.")
    shared = (cube[name].notnull() & ~runs.independent(cube, name) for name in names)
    if ok.sizes["seed"] > 1 and any(values.any() for values in shared):
        parts.append("Seeds that share their data are no further evidence, so they give no sd.")
    if scored and any(algorithm.added for algorithm in attributes.identity.algorithms.values()):
        from msbench.report.conclusion import of_added  # This imports Altair.
        from msbench.report.view import CubeView

        parts += of_added(view) if (view := CubeView(cube)).metric else []
    return "\n\n".join(parts)


def describe_failures(cube: xr.Dataset, how_to_replay: Callable[..., str]) -> str:
    """Group failures by cause, each with `how_to_replay(attributes, label, run)` of its first."""
    attributes = Attributes.read(cube.attrs)
    causes = runs.causes(runs.laid_out(cube))
    lines = []
    for cause in causes.head(_MOST_CAUSES).itertuples():
        lines.append(f"{cause.algorithm}: {cause.runs:,} {cause.status}: {cause.message}")
        lines.append(f"    {how_to_replay(attributes, cause.algorithm, cause.first)}")
    if len(causes) > _MOST_CAUSES:
        lines.append(f"... and {len(causes) - _MOST_CAUSES} rarer causes")
    return "\n".join(["Failures by cause", *lines]) if lines else ""
