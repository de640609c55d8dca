"""The tables of backtests on real prices."""

from functools import cache
from pathlib import Path

import pandas as pd

from msbench.portfolio.rules import Rules
from msbench.portfolio.statistics import sharpe_ratios
from msbench.workflows.backtest import backtest
from msbench.workflows.backtest.findings import BacktestFindings

from .real import BOOKS
from .workspace import SEED, Workspace, markdown, with_interval


@cache
def _backtests(space: Workspace) -> dict[str, BacktestFindings]:
    return {
        name: backtest(space.file(file), out="backtest", seed=SEED, hindsight=True, report=False)
        for name, file in BOOKS.items()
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
    file = space.file(BOOKS["S&P 500 stocks"])
    found = backtest(file, out="backtest", method=methods, states=2, seed=SEED, report=False)
    differences = _effects(found)["Difference"]
    table = pd.DataFrame(found.shown).assign(difference=lambda t: t["name"].map(differences))
    table = table.pivot(index="strategy", columns="method", values="difference")
    return markdown(table[methods].rename_axis("Strategy"))


def backtest_hindsight(space: Workspace) -> str:
    rows = {}
    for name, found in _backtests(space).items():
        if name == "S&P 500 stocks":  # Their last 30% is a year and a half: too short to judge by.
            continue
        [net] = found.hindsight.values()
        sharpe = sharpe_ratios(net, found.periods_per_year)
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
