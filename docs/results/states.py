"""The tables of the suite `states-v1`. Each cell has a mean in hindsight, and then a live one."""

from functools import cache

import pandas as pd
import xarray as xr

from .workspace import Workspace, markdown


@cache
def _suite(space: Workspace) -> xr.Dataset:
    return space.run("states-v1").load()


def _means(space: Workspace, generator: str, metric: str) -> pd.DataFrame:
    """Return data sets by modes and algorithms, and below them their mean."""
    cube = _suite(space)
    scores = cube[metric].sel(dataset=cube["generator"] == generator).mean("seed")
    table = scores.stack(column=["mode", "algorithm"]).to_pandas().dropna(axis=1, how="all")
    table.loc["Mean"] = table.mean(skipna=False)  # A mean over fewer rows would not compare.
    return table


def _paired(means: pd.DataFrame, form: str) -> pd.DataFrame:
    text = means.map(lambda mean: format(mean, form), na_action="ignore").astype(object)
    return text["hindsight"] + " / " + text["live"]


def _accuracy(space: Workspace, generator: str, title: str) -> str:
    table = _paired(_means(space, generator, "ari"), "z.2f")
    claims = _paired(_means(space, generator, "claims_states"), ".0%")
    table.loc["States claimed"] = claims.loc["Mean"]
    return markdown(table.rename_axis(title))


def states_planted(space: Workspace) -> str:
    return _accuracy(space, "planted", "Change")


def states_claims(space: Workspace) -> str:
    table = _paired(_means(space, "stateless", "false_claim"), ".0%")
    table.index = table.index.str.removeprefix("stateless[model=").str.removesuffix("]")
    shown = table.filter(["market-hmm", "icc", "icc-steady"])
    return markdown(shown.rename_axis("Model"))


def states_currencies(space: Workspace) -> str:
    return _accuracy(space, "dated", "Regime")
