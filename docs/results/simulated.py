"""The tables on simulated data, and the README's figure. Each comes from a shipped scenario."""

from functools import cache
from pathlib import Path

import pandas as pd
import xarray as xr

from msbench.report.figures import figures, save

from .workspace import Workspace, markdown, scenario_tables


def _table(cube: xr.Dataset, metric: str | None = None, digits: int = 2, **layout: object) -> str:
    return cube.msbench.table(metric=metric, bold="best", intervals=False, digits=digits, **layout)


def _means(cube: xr.Dataset, metrics: dict[str, str], by: tuple[str, ...] = ()) -> pd.DataFrame:
    """Return the means of `metrics`, under their titles."""
    return pd.DataFrame(
        {
            title: cube.msbench.summary(metric, by=by)["mean"].to_series()
            for metric, title in metrics.items()
        }
    )


@cache
def _leaderboard(space: Workspace) -> xr.Dataset:
    return space.run("leaderboard")


def states_defaults(space: Workspace) -> str:
    labels = ["market-hmm", "icc", "aspc", "jump", "sparse-jump", "kmeans", "gmm", "hmm", "ceiling"]
    return _table(_leaderboard(space).sel(algorithm=labels), rows="dataset", overall=True)


def states_steady(space: Workspace) -> str:
    labels = ["market-hmm", "icc-steady", "jump-steady", "hmm-steady", "correlation-kmeans"]
    return _table(_leaderboard(space).sel(algorithm=labels), rows="dataset", overall=True)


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


def _beside_published(space: Workspace, label: str) -> str:
    cells = _published(space).msbench.published().loc[label, ["mean", "published"]]
    text = cells.apply(lambda cell: "{:z.2f} / {:z.2f}".format(*cell), axis=1).unstack("ics")
    return markdown(text.rename(columns="ICS {:g}".format).rename_axis(["States", "Assets"]))


def published_icc(space: Workspace) -> str:
    return _beside_published(space, "icc-published")


def published_aspc(space: Workspace) -> str:
    return _beside_published(space, "aspc-published")


def penalty(space: Workspace) -> str:
    return _table(space.run("penalty"), columns="ics")


def graphs_tails(space: Workspace) -> str:
    return _table(space.run("graphs"), columns="tail_index")


def graphs_edges(space: Workspace) -> str:
    return _table(space.run("graphs").sel(tail_index=4), "f_score", rows="metric")


def graphs_uneven(space: Workspace) -> str:
    return _table(space.run("graphs-uneven").sel(tail_index=4), rows="unevenness")


def regression_coefficients(space: Workspace) -> str:
    return _table(space.run("regression"), rows=["patterns", "coefficient_noise"], digits=3)


def regression_sampler(space: Workspace) -> str:
    cube = space.run("regression").sel(algorithm=["switching-tensor"])
    metrics = {
        "state_accuracy": "States right",
        "coef_coverage": "Coefficient coverage",
        "forecast_coverage": "Forecast coverage",
    }
    by = ("patterns", "coefficient_noise")
    table = _means(cube, metrics, by).droplevel("algorithm")
    agree = (cube["r_hat"] <= 1.05).to_series()
    table["Chains agree"] = agree.groupby(list(by)).mean()
    return markdown(table.rename_axis(["Patterns", "Noise"]), ".0%")


def similarity_simulated(space: Workspace) -> str:
    return _table(space.run("similarity"), rows=["irrelevant", "missing"])
