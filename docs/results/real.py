"""The tables on real data: from a scenario where there is a task, or else from a command."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from msbench.portfolio.rules import Rules
from msbench.portfolio.statistics import qlike, sharpe_ratios
from msbench.risk import MarketRisk
from msbench.workflows.backtest import backtest
from msbench.workflows.backtest.findings import BacktestFindings
from msbench.workflows.discover import discover
from msbench.workflows.regress import regress
from msbench.workflows.risk import risk
from msbench.workflows.similar import similar

from .panels import graph_panels, risk_panels
from .workspace import Workspace, markdown, scenario_tables, with_interval

SEED = 1000
_BOOKS = {
    "US stocks and bonds": "panels/stocks_bonds_returns.csv.gz",
    "S&P 500 stocks": "sp500/long.csv.gz",
    "Ten industries": "industries/daily_percent.csv.gz",
}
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
    methods = ["ewma", "iewma", "dcc", "cm-iewma", "skfolio", "market-hmm", "market-risk"]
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


def states_real(space: Workspace) -> str:
    columns = {}
    for name, file in _BOOKS.items():
        found = discover(space.file(file), out="discover", seed=SEED, report=False)
        agreement = found.trust.agreement.groupby("changed")["agreement"].mean()
        highest = found.days["stress"] == found.days["stress"].max()
        crises = {"October 2008": "2008-10", "January 2016": "2016-01", "March 2020": "2020-03"}
        by_month = highest.groupby(highest.index.strftime("%Y-%m")).mean()
        shares = {"all days": highest.mean()} | {
            crisis: by_month[month] for crisis, month in crises.items() if month in by_month
        }
        columns[name] = {
            "Years": f"{found.days.index[0].year} to {found.days.index[-1].year}",
            "Finds": found.portrait.structure,
            "Yearly volatility by state": ", ".join(
                f"{v:.0%}" for v in found.profile["volatility"]
            ),
            "Mean correlation by state": ", ".join(
                f"{c:.2f}" for c in found.profile["correlation"]
            ),
            **{f"At the highest stress: {when}": f"{share:.0%}" for when, share in shares.items()},
            **{f"Agreement across {what}": f"{score:.2f}" for what, score in agreement.items()},
        }
    rows = max(columns.values(), key=len)
    return markdown(pd.DataFrame(columns).reindex(list(rows)).rename_axis(""))


@cache
def _backtests(space: Workspace) -> dict[str, BacktestFindings]:
    return {
        name: backtest(space.file(file), out="backtest", seed=SEED, hindsight=True, report=False)
        for name, file in _BOOKS.items()
    }


def _effects(found: BacktestFindings) -> pd.DataFrame:
    """Each strategy against its baseline, with the intervals behind the command's verdict."""
    effects = found.effects.query("prices == 'given' and measure == 'sharpe'").set_index("strategy")
    ours = found.summary.loc[effects.index]
    theirs = found.summary.loc[effects["baseline"]].set_axis(effects.index)

    def both(measure: str, form: str) -> pd.Series:
        return ours[measure].map(form.format) + " / " + theirs[measure].map(form.format)

    return pd.DataFrame(
        {
            "Sharpe ratio": both("sharpe", "{:.2f}"),
            "Difference": with_interval(
                effects["difference"], effects["low"], effects["high"], "+.2f"
            ),
            "Volatility": both("volatility", "{:.0%}"),
            "Turnover": both("yearly_turnover", "{:.0f}"),
        }
    )


def backtest_books(space: Workspace) -> str:
    tables = {name: _effects(found) for name, found in _backtests(space).items()}
    return markdown(pd.concat(tables, names=["Book", "Strategy"]))


def backtest_methods(space: Workspace) -> str:
    methods = ["icc", "aspc", "jump"]
    file = space.file(_BOOKS["S&P 500 stocks"])
    found = backtest(file, out="backtest", method=methods, states=2, seed=SEED, report=False)
    differences = _effects(found)["Difference"]
    table = pd.DataFrame(found.shown).assign(difference=lambda t: t["name"].map(differences))
    table = table.pivot(index="strategy", columns="method", values="difference")
    return markdown(table[methods].rename_axis("Strategy"))


def backtest_hindsight(space: Workspace) -> str:
    rows = {}
    for name, found in _backtests(space).items():
        [net] = found.hindsight.values()
        sharpe = sharpe_ratios(net, found.pace)
        for trial in found.shown:
            versions = [f"{trial.strategy}_looks_ahead", f"{trial.strategy}_causal", trial.baseline]
            rows[name, trial.strategy] = sharpe[versions].to_numpy()
    table = pd.DataFrame(rows, ["Looks ahead", "Causal", "No states"]).T
    return markdown(table.rename_axis(["Book", "Strategy"]), ".2f")


def backtest_overlay(space: Workspace) -> str:
    plugin = f"{Path(__file__).with_name('overlay.py')}:JumpOverlay"
    found = backtest(
        space.file("indices/sp500_total_return_close.csv.gz"),
        cash=space.file("indices/tbill13w_percent.csv.gz"),
        end=2023,
        method=[plugin, "market-hmm"],
        rules=Rules(refit_months=6, window_years=12, delay=1),
        seed=SEED,
        out="backtest",
        report=False,
    )
    names = {
        "equal_weight": "Buy and hold",
        found.label("market_or_cash", plugin): "Jump model",
        found.label("market_or_cash", "market-hmm"): "market-hmm",
        "volatility_target": "Volatility target",
    }
    formats = {"sharpe": ".2f", "volatility": ".1%", "max_drawdown": ".0%"}
    titles = {
        "sharpe": "Sharpe ratio",
        "volatility": "Volatility",
        "max_drawdown": "Worst drawdown",
    }
    table = found.summary.loc[list(names), list(formats)].rename(columns=titles)
    table.insert(1, "Difference", _effects(found)["Difference"])
    table = table.rename(index=names).rename_axis("Strategy")
    return markdown(table, {titles[name]: form for name, form in formats.items()})


def graphs_real(space: Workspace) -> str:
    graph_panels(space)
    cube = space.run("graphs-panels").mean("seed")
    weighted, binary = (
        cube[metric].to_pandas().T.map("{:.2f}".format)
        for metric in ("modularity", "binary_modularity")
    )
    table = (weighted + " / " + binary).rename(columns=str.capitalize)
    parted = cube.sel(dataset="stocks")["n_components_found"].to_series() > 1
    table["Match with sectors"] = cube["ari"].sel(dataset="stocks").to_series().where(parted)
    return markdown(table.rename_axis("Method"), {"Match with sectors": ".2f"})


@cache
def _regression_scores(space: Workspace) -> pd.DataFrame:
    vix, oil, index = (f"macro/{f}" for f in ("vix_daily.csv", "wti_daily.csv", "spx_stooq.csv.gz"))
    daily = [vix, "macro/OVXCLS.csv", oil, index, "macro/DTWEXBGS.csv"]
    monthly = [vix, oil, index, "macro/TEDRATE.csv", "macro/ecb_eurofxref_hist.csv.gz"]
    monthly.append(_BOOKS["Ten industries"])
    midas = {
        "layout": "midas",
        "good_bad": ["wti_daily"],
        "volatility": ["USD", "TEDRATE"],
        "drivers": ["vix_daily"],
        "levels": ["vix_daily", "TEDRATE"],
    }
    runs = [
        (daily, {"targets": ["vix_daily", "ovxcls"], "states": 3}),
        (monthly, {"targets": ["spx_stooq"], **midas}),
        (monthly, {"targets": ["Enrgy", "Other", "HiTec"], **midas}),
    ]
    params = {"rank": 2} | ({"n_jobs": space.workers} if space.workers else {})
    scores = pd.concat(
        regress(*map(space.file, files), out="regress", seed=SEED, params=params, **options).tables[
            "scores"
        ]
        for files, options in runs
    )
    names = ["VIX", "OVX", "S&P 500", "Energy", "Other", "High tech"]
    scores["Target"] = scores["target"].map(
        dict(zip(scores["target"].unique(), names, strict=True))
    )
    return scores


def _by_target(scores: pd.DataFrame, cells: pd.Series) -> str:
    cells = cells + np.where(scores["converged"], "", "\N{DAGGER}")
    table = scores.assign(cell=cells).pivot(index="Target", columns="method", values="cell")
    return markdown(table.loc[scores["Target"].unique(), scores["method"].unique()])


def regression_errors(space: Workspace) -> str:
    scores = _regression_scores(space).query("method != 'no change'")
    stars = np.where(scores["p_value"] < 0.05, "*", "")
    return _by_target(scores, scores["mse_ratio"].map("{:.3f}".format) + stars)


def regression_intervals(space: Workspace) -> str:
    scores = _regression_scores(space)
    coverage = scores["coverage"].map(" ({:.0%})".format)
    return _by_target(scores, scores["interval_score"].map("{:.1f}".format) + coverage)


@cache
def _bonds(space: Workspace):
    features = ["Coupon (%)", "Maturity", "Duration", "Sector", "Name", "Par Value"]
    file = space.file("bonds/lqd_early_2026.csv")
    return similar(file, "YTM (%)", id_column="CUSIP", features=features, seed=SEED).evaluation


def similarity_bonds(space: Workspace) -> str:
    found = _bonds(space).summary()
    table = found[["k"]].assign(
        RMSE=with_interval(found["rmse"], found["low"], found["high"], ".3f"),
        Excess=with_interval(found["excess"], found["excess_low"], found["excess_high"], "z.3f"),
    )
    table.loc["GAP", "Excess"] = ""
    names = {"Model": "The forest itself", "Mean": "The training mean"}
    return markdown(table.rename(index=names).rename_axis("Distance"))


def similarity_confidence(space: Workspace) -> str:
    found = _bonds(space).by_confidence()
    titles = {"confidence_score": "Mean score", "error": "Mean absolute error"}
    table = found[list(titles)].rename(columns=titles).T
    return markdown(table.rename_axis("Decile"), ".2f")
