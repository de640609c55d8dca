"""The tables of states, graphs, regression and similarity on real data."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from msbench.similarity.evaluation import Evaluation
from msbench.workflows.discover import discover
from msbench.workflows.regress import regress
from msbench.workflows.similar import similar

from .workspace import SEED, Workspace, markdown, with_interval

BOOKS = {
    "US stocks and bonds": "panels/stocks_bonds_returns.csv.gz",
    "S&P 500 stocks": "sp500/long.csv.gz",
    "Ten industries": "industries/daily_percent.csv.gz",
}


def states_real(space: Workspace) -> str:
    columns = {}
    for name, file in BOOKS.items():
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
            "Finds": found.summary.structure,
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


def _read(space: Workspace, name: str) -> pd.DataFrame:
    table = pd.read_csv(space.file(f"{name}.csv.gz"), index_col=0)
    return table.set_axis(pd.to_datetime(table.index.astype(str)).rename("date")).sort_index()


def _write_graph_panels(space: Workspace) -> None:
    """Write the files that the scenario `graphs-panels` names."""
    panels = {
        "stocks": _read(space, "sectors82/prices"),
        "sectors": pd.read_csv(space.file("sectors82/sectors.csv"), index_col=0),
        "currencies": _read(space, "macro/ecb_eurofxref_hist").loc["2019":"2020"].dropna(axis=1),
        "coins": _read(space, "macro/crypto_2022"),
    }
    Path("panels").mkdir(exist_ok=True)
    for name, panel in panels.items():
        panel.to_csv(f"panels/{name}.csv")


def graphs_real(space: Workspace) -> str:
    _write_graph_panels(space)
    cube = space.run("graphs-panels").sel(algorithm=["sgl", "clr", "student"]).mean("seed")
    weighted, binary = (
        cube[metric].to_pandas().T.map("{:.2f}".format)
        for metric in ("modularity", "binary_modularity")
    )
    table = (weighted + " / " + binary).rename(columns=str.capitalize)
    table["Match with sectors"] = cube["ari"].sel(dataset="stocks").to_series()
    return markdown(table.rename_axis("Method"), {"Match with sectors": ".2f"})


@cache
def _regression_scores(space: Workspace) -> pd.DataFrame:
    vix, oil, index = (f"macro/{f}" for f in ("vix_daily.csv", "wti_daily.csv", "spx_stooq.csv.gz"))
    daily = [vix, "macro/OVXCLS.csv", oil, index, "macro/DTWEXBGS.csv"]
    monthly = [vix, oil, index, "macro/TEDRATE.csv", "macro/ecb_eurofxref_hist.csv.gz"]
    monthly.append(BOOKS["Ten industries"])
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
    note = "" if scores["converged"].all() else "\n\N{DAGGER} The chains disagree.\n"
    return markdown(table.loc[scores["Target"].unique(), scores["method"].unique()]) + note


def regression_errors(space: Workspace) -> str:
    scores = _regression_scores(space)
    stars = np.where(scores["p_value"] < 0.05, "*", "")
    return _by_target(scores, scores["mse_ratio"].map("{:.3f}".format) + stars)


def regression_intervals(space: Workspace) -> str:
    scores = _regression_scores(space)
    coverage = scores["coverage"].map(" ({:.0%})".format)
    return _by_target(scores, scores["interval_score"].map("{:.1f}".format) + coverage)


@cache
def _bonds(space: Workspace) -> Evaluation:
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
    table = found[list(titles)].rename(columns=titles).iloc[::3].T
    return markdown(table.rename_axis("Decile"), ".2f")
