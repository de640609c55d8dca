"""The tables of risk forecasts on the public panels."""

from functools import cache

import numpy as np
import pandas as pd
import xarray as xr

from msbench.workflows.risk import risk

from .tuning import SUITE, days_of
from .workspace import Workspace, markdown

# One day decides the coins' Gaussian score, and would decide any mean that held it.
_COINS = "coins10"


@cache
def _cube(space: Workspace, scenario: str = "risk-v1") -> xr.Dataset:
    return space.run(scenario).load()


def _gains(cube: xr.Dataset, metric: str, baseline: str = "ewma") -> pd.DataFrame:
    """Return the gains at one horizon, as panels by methods."""
    means = cube[metric].mean("seed").transpose("dataset", "algorithm").to_pandas()
    return means.sub(means.pop(baseline), axis=0)


def _in_set(cube: xr.Dataset, metric: str) -> pd.DataFrame:
    return cube.msbench.confidence_set(metric, by="dataset")["in_set"].unstack("algorithm")


def _starred(cube: xr.Dataset, metric: str) -> pd.DataFrame:
    gains = _gains(cube, metric)
    stars = _in_set(cube, metric).reindex_like(gains).map(lambda kept: "*" * kept)
    return gains.map("{:z.3f}".format) + stars


def risk_gains(space: Workspace) -> str:
    cube = _cube(space).sel(horizon=1)
    cells = _starred(cube, "log_likelihood")
    mean = _gains(cube, "log_likelihood").drop(_COINS).mean()
    cells.loc["Mean without the coins"] = mean.map("{:z.3f}".format)
    cells.loc[f"{_COINS}, Student-t"] = _starred(cube, "student_log_likelihood").loc[_COINS]
    return markdown(cells.rename_axis("Panel"))


def risk_horizons(space: Workspace) -> str:
    cube, rows = _cube(space), {}
    for name, metric, panels in [
        ("Gaussian, without the coins", "log_likelihood", cube.drop_sel(dataset=_COINS)),
        ("Student-t", "student_log_likelihood", cube),
    ]:
        for horizon in (21, 63):
            part = panels.sel(horizon=horizon)
            means = _gains(part, metric).mean()
            counts = _in_set(part, metric).sum()[means.index]
            rows[name, horizon] = means.map("{:z.3f}".format) + counts.map(" ({})".format)
    return markdown(pd.DataFrame(rows).T.rename_axis(["Score", "Days"]))


def risk_portfolios(space: Workspace) -> str:
    cube = _cube(space).sel(horizon=[1, 63]).mean("seed")
    volatility = cube["min_variance_volatility"]
    measures = {
        "Volatility over that of ewma": volatility / volatility.sel(algorithm="ewma", drop=True),
        "Realised over forecast volatility": cube["bias"],
    }
    parts = {name: each.mean("dataset").to_pandas() for name, each in measures.items()}
    return markdown(pd.concat(parts).rename_axis(["Measure", "Days"]), ".2f")


def risk_states(space: Workspace) -> str:
    gains = _gains(_cube(space, "risk-panels"), "log_likelihood", "one-state")
    table = gains.loc[[_COINS]]
    table.loc["Mean without the coins"] = gains.drop(_COINS).mean()
    return markdown(table.rename_axis("Panel"), "z.3f")


def risk_books(space: Workspace) -> str:
    rows, options = {}, {"report": False, "kind": "returns", "units": "decimal"}
    for name, table in SUITE["datasets"].items():
        returns = days_of(name)[table["params"].get("start") :]
        signs = pd.Series(np.resize([1.0, -1.0], returns.shape[1]), returns.columns)
        books = {"equal": None, "long-short": signs / signs.groupby(signs).transform("size")}
        for book, weights in books.items():
            found = risk(returns, out="risk", weights=weights, horizon=[1, 10, 21], **options)
            breaches, losses = found.breaches.loc["model"], found.extra_loss["estimate"]
            rows[name, book] = [
                *breaches[["rate", "kupiec_p", "christoffersen_p"]],
                *found.record["rate"][[10, 21]],
                *-losses[[1, 21]],
            ]
    formats = {"Breaches": ".2%", "Kupiec p": ".2f", "Christoffersen p": ".2f"}
    formats |= {"10 days": ".2%", "21 days": ".2%"}
    formats |= {"Gain, 1 day": "+.3f", "Gain, 21 days": "+.3f"}
    books = pd.DataFrame(rows, list(formats)).T
    mean = books[["Breaches", "10 days", "21 days"]].mean()
    table = pd.DataFrame([mean, books.min(), books.max()], ["Mean", "Lowest", "Highest"])
    return markdown(table[list(formats)].rename_axis(f"Of {len(books)} books"), formats)
