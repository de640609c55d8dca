"""The tables on simulated data, and the README's figure. Each comes from a shipped scenario."""

from functools import cache
from pathlib import Path

import xarray as xr

from msbench.report.figures import figures, save

from .workspace import Workspace, markdown, scenario_tables


def _table(cube: xr.Dataset, metric: str | None = None, digits: int = 2, **layout: object) -> str:
    return cube.msbench.table(metric=metric, bold="best", intervals=False, digits=digits, **layout)


def states_simulated(space: Workspace) -> str:
    labels = ["market-hmm", "icc", "aspc", "jump", "hmm"]
    labels += ["icc-steady", "jump-steady", "hmm-steady", "ceiling"]
    return _table(space.run("leaderboard").sel(algorithm=labels), rows="dataset", overall=True)


def accuracy(space: Workspace, path: Path) -> None:
    labels = ["market-hmm", "hmm", "icc", "aspc", "aspc-published", "icc-published", "ceiling"]
    grid = scenario_tables("noh")["grid"] | {"states": [2, 3, 5], "dims": [100]}
    cube = space.run("noh", grid=grid, algorithms={label: {} for label in labels})
    save(figures(cube.sel(dims=100))["accuracy"], path)


@cache
def _published(space: Workspace) -> xr.Dataset:
    return space.run("published")


def published_distance(space: Workspace) -> str:
    cube = _published(space)
    titles = {"mean": "Our mean", "published": "Published mean"}
    titles["mean_absolute_difference"] = "Mean absolute difference"
    table = cube.msbench.published_distance()[list(titles)].rename(columns=titles)
    by_states = cube.msbench.published()["difference"].abs().groupby(["algorithm", "states"]).mean()
    table = table.join(by_states.unstack().rename(columns="At {} states".format))
    return markdown(table.rename_axis("Replica"), ".2f")


def published_cells(space: Workspace) -> str:
    cells = _published(space).msbench.published().xs(750, level="dims")[["mean", "published"]]
    text = cells.apply(lambda cell: "{:z.2f} / {:z.2f}".format(*cell), axis=1).unstack("ics")
    text = text.loc[["icc-published", "aspc-published"]]
    return markdown(text.rename(columns="ICS {:g}".format).rename_axis(["Replica", "States"]))


def penalty(space: Workspace) -> str:
    return _table(space.run("penalty"), columns="ics")


def graphs_tails(space: Workspace) -> str:
    return _table(space.run("graphs").sel(tail_index=[3, 4, 30]), columns="tail_index")


def graphs_edges(space: Workspace) -> str:
    return _table(space.run("graphs").sel(tail_index=4), "f_score", rows="metric")


def graphs_uneven(space: Workspace) -> str:
    return _table(space.run("graphs-uneven").sel(tail_index=4), rows="unevenness")


def regression_coefficients(space: Workspace) -> str:
    return _table(space.run("regression"), rows=["patterns", "coefficient_noise"], digits=3)


def similarity_simulated(space: Workspace) -> str:
    return _table(space.run("similarity").sel(irrelevant=[0, 16]), rows=["irrelevant", "missing"])
