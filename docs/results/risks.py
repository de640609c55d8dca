"""The tables of risk forecasts on the eight real panels."""

from functools import cache

import numpy as np
import pandas as pd
import xarray as xr

from msbench.risk import MarketRisk
from msbench.risk.scores import qlike
from msbench.workflows.risk import risk

from .panels import risk_panels
from .workspace import Workspace, markdown, scenario_tables

# The half-lives of variances and of correlations
_SKFOLIO = [(21, 63), (21, 125), (63, 250), (125, 500)]


def _skfolio() -> dict[str, dict[str, object]]:
    """Its target is an enumeration, which a scenario's file cannot spell."""
    from skfolio.moments import RegimeAdjustedEWCovariance, RegimeAdjustmentTarget

    return {
        f"skfolio-{variance}-{correlation}": {
            "method": RegimeAdjustedEWCovariance(
                half_life=variance,
                corr_half_life=correlation,
                regime_half_life=10,
                min_observations=min(correlation, 250),  # so that it is ready after the warm-up
                regime_target=RegimeAdjustmentTarget.MAHALANOBIS,
            )
        }
        for variance, correlation in _SKFOLIO
    }


@cache
def _best_forecasts(space: Workspace) -> xr.Dataset:
    """Return the panels' cube with each method at its best setting on each panel, in hindsight."""
    risk_panels(space)
    algorithms = scenario_tables("risk-panels")["algorithms"] | _skfolio()
    cube = space.run("risk-panels", algorithms=algorithms).load()
    methods = ["market-risk", "skfolio", "cm-iewma", "iewma", "dcc", "market-hmm", "ewma"]
    scores = cube["log_likelihood"].mean("seed").to_pandas()
    parts = []
    for panel, row in scores.iterrows():
        best = [row[row.index.str.startswith(method)].idxmax() for method in methods]
        part = cube.sel(dataset=[panel], algorithm=best)
        swept = {name for name in part.coords if part[name].dims == ("algorithm",)}
        parts.append(part.drop_vars(swept - {"sees_truth"}).assign_coords(algorithm=methods))
    return xr.concat(parts, "dataset", data_vars="minimal", coords="minimal", compat="override")


def risk_gains(space: Workspace) -> str:
    cube = _best_forecasts(space)
    gains = cube.msbench.differences("ewma", by="dataset")["difference"].to_pandas()
    gains = gains.drop(columns="ewma", errors="ignore")
    in_set = cube.msbench.confidence_set(by="dataset")["in_set"].unstack("algorithm")
    cells = gains.map("{:z.3f}".format) + in_set.reindex_like(gains).map(lambda kept: "*" * kept)
    cells.loc["Mean"] = gains.mean().map("{:z.3f}".format)
    return markdown(cells.rename_axis("Panel"))


def risk_portfolios(space: Workspace) -> str:
    cube = _best_forecasts(space).mean("seed")
    volatility = cube["min_variance_volatility"]
    columns = {
        "Volatility over that of ewma": volatility / volatility.sel(algorithm="ewma"),
        "Realised over forecast volatility": cube["bias"],
    }
    table = pd.DataFrame({name: each.mean("dataset").to_series() for name, each in columns.items()})
    return markdown(table.rename_axis("Method"), ".2f")


def risk_horizons(space: Workspace) -> str:
    """The task scores one row ahead only, so this walks MarketRisk itself."""
    warm_up, horizons = scenario_tables("risk-panels")["evaluation"]["warm_up"], [1, 5, 21, 63]
    gains = {}
    for name, returns in risk_panels(space).items():
        squares = returns.mean(axis=1) ** 2
        weights = np.full(returns.shape[1], 1 / returns.shape[1])
        model = MarketRisk().fit(returns[:warm_up])
        ours = model.portfolio_variances(returns[warm_up:], weights, horizons) / horizons
        averages = [
            squares.ewm(halflife=half_life).mean().to_numpy()[warm_up - 1 :]
            for half_life in (5, 10, 21, 63, 125, 250, 500, 1000)
        ]
        gains[name] = []
        for horizon, forecast in zip(horizons, ours.T, strict=True):
            realised = squares.rolling(horizon).mean().to_numpy()[warm_up + horizon - 1 :] ** 0.5
            own, *rivals = (
                qlike(v[: len(realised)], realised).mean() for v in [forecast, *averages]
            )
            gains[name].append(min(rivals) - own)
    days = pd.Index(horizons, name="Days ahead")
    by_panel = pd.DataFrame(gains, days)
    table = by_panel.agg(["mean", "min", "max"], axis=1).map("{:+.3f}".format)
    table.columns = ["Mean gain", "Worst panel", "Best panel"]
    return markdown(table.assign(**{"Panels won": (by_panel > 0).sum(axis=1)}))


def risk_books(space: Workspace) -> str:
    rows = {}
    for name, returns in risk_panels(space).items():
        signs = pd.Series(np.resize([1.0, -1.0], returns.shape[1]), returns.columns)
        books = {"equal": None, "long-short": signs / signs.groupby(signs).transform("size")}
        for book, weights in books.items():
            found = risk(
                returns, out="risk", weights=weights, report=False, kind="returns", units="decimal"
            )
            breaches, losses = found.breaches.loc["model"], found.extra_loss["estimate"]
            rows[name, book] = [
                *breaches[["rate", "kupiec_p", "christoffersen_p"]],
                *-losses[[1, 21]],
            ]
    formats = {"Breaches": ".2%", "Kupiec p": ".2f", "Christoffersen p": ".2f"}
    formats |= {"Gain, 1 day": "+.3f", "Gain, 21 days": "+.3f"}
    table = pd.DataFrame(rows, list(formats)).T.rename_axis(["Panel", "Book"])
    return markdown(table, formats)
