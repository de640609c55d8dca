"""The page that `backtest` writes."""

import altair as alt
import numpy as np
import pandas as pd

from msbench._text import some
from msbench.data.frequency import row_name
from msbench.portfolio.statistics import drawdown, wealth
from msbench.report import style
from msbench.report.page import Page, titled
from msbench.report.style import thinned
from msbench.workflows._charts import date_lines, growth_scale, intervals
from msbench.workflows.backtest.findings import BacktestFindings
from msbench.workflows.backtest.verdict import GAIN

_POINTS = 400
_GAINS = {
    "sharpe": ("Sharpe ratio gained", ".2~f"),
    "volatility": ("Volatility saved", ".1~%"),
    "max_drawdown": ("Worst drawdown saved", ".1~%"),
}
_COLUMNS = {
    "sharpe": ("Sharpe", ".2f"),
    "yearly_return": ("Return", ".1%"),
    "volatility": ("Volatility", ".1%"),
    "max_drawdown": ("Worst drawdown", ".1%"),
    "yearly_turnover": ("Turnover", ".1f"),
    "yearly_return_corrected": ("Return, corrected", ".1%"),
    "sharpe_corrected": ("Sharpe, corrected", ".2f"),
}
_INTERVAL = {"low": "95% from", "high": "To"}


def build_page(found: BacktestFindings) -> Page:
    result = found.result
    dates = result.net.index
    page = Page(
        "Would states have helped?",
        f"{found.source}: traded from {dates[0].date()} to {dates[-1].date()}, "
        f"on states by {some(found.methods)}",
    )
    page.lead(*found.headline())
    _describe_returns(page, found)
    _describe_differences(page, found)
    _describe_forecasts(page, found)
    if found.hindsight:
        _describe_hindsight(page, found)
    _describe_rules(page, found)
    return page


def _describe_returns(page: Page, found: BacktestFindings) -> None:
    table = found.shown_summary.rename_axis("Strategy")
    caption = "Per year and net of costs. Turnover is wealth bought plus sold."
    if found.bad_prices_matter:
        caption += (
            " Corrected: the same orders, with likely splits and bad ticks taken out of the "
            "prices in hindsight. The charts use the prices as given."
        )
    page.section("Returns").table(table, caption, shown=_COLUMNS)
    grown = thinned(wealth(found.net["given"][table.index]), "last", _POINTS)
    scale = growth_scale(grown)
    page.heading("Wealth").chart(_panels(found, grown, "Growth of 1", ",.3~r", scale=scale))
    losses = thinned(drawdown(found.net["given"]), "min", _POINTS)
    page.heading("Drawdown").chart(_panels(found, losses, "Below the peak", ".0%"))
    traded = thinned(found.turnover.cumsum(), "last", _POINTS)
    page.heading("Turnover").chart(_panels(found, traded, "Wealth traded so far", ",.3~r"))


def _describe_differences(page: Page, found: BacktestFindings) -> None:
    page.section("Is the difference real?")
    effects = found.effects
    page.text(
        "Each strategy stands against itself without states, and a gain lies to the right. The 95% "
        "intervals come from a block bootstrap, and hold for all the strategies of a chart at "
        "once. One that crosses zero could be chance."
    )
    colours = style.colour_scale(f"Prices as {each}" for each in effects["prices"].unique())
    for measure, (title, number_format) in _GAINS.items():
        own = effects[effects["measure"] == measure]
        gains = GAIN[measure] * own[["difference", "low", "high"]]
        table = pd.concat([own["strategy"], "Prices as " + own["prices"], gains], axis=1)
        page.chart(intervals(table, title, number_format, colours))
    table = found.comparisons
    shown = table["prices"].isin(effects["prices"]) & table["strategy"].isin(effects["strategy"])
    page.table(
        titled(table[shown].rename(columns=_INTERVAL)),
        "Each interval here stands alone, with no allowance for the number of comparisons.",
        floats="+.2f",
        folded="Every strategy against every baseline",
    )


def _describe_forecasts(page: Page, found: BacktestFindings) -> None:
    if found.forecast_scores.empty:
        return
    names = {found.label("states", method): method for method in found.results}
    names["ewma"] = "Weighted average"
    yearly = np.sqrt(found.forecasts[list(names)] * found.periods_per_year).rename(columns=names)
    colours = _colours(found, names["ewma"])
    page.section("Volatility forecasts")
    page.chart(
        date_lines(thinned(yearly, "mean").stack(), "Yearly volatility", ".1~%", colours),
        f"The volatility of {'equal weights' if found.market == 'equal_weight' else 'the book'}, "
        f"forecast a {row_name(found.book.periods_per_year)} ahead.",
    )
    titles = {"estimate": "Extra loss"} | _INTERVAL
    scores = found.forecast_scores.rename(index=names | {"constant": "Constant"}, columns=titles)
    page.table(
        scores.rename_axis("Forecast"),
        "Mean QLIKE loss, less that of an exponentially weighted average with decay 0.94. "
        "Below zero is better than that average.",
        floats="+.3f",
    )


def _describe_hindsight(page: Page, found: BacktestFindings) -> None:
    net = next(iter(found.hindsight.values()))
    warning = (
        "This experiment looks ahead: each day's state comes from a fit on the whole sample. "
        "Nobody could have earned its first column. The causal one knows only the past."
    )
    page.section("The published 70/30 experiment").notes([warning], warning=True)
    page.table(
        titled(found.hindsight_scores).rename_axis("Strategy"),
        f"Sharpe ratios from {net.index[0].date()}, of portfolios estimated once before then.",
        floats=".2f",
    )


def _describe_rules(page: Page, found: BacktestFindings) -> None:
    rules = found.result.rules
    target = "past mean" if rules.target_percent is None else f"{rules.target_percent:g}%"
    cash = (1 + found.result.cash).prod() ** (found.periods_per_year / len(found.result.cash)) - 1
    page.section("Rules")
    page.facts(
        {
            "Warm-up, years": f"{rules.warm_up_years:g}",
            "Refit, months": rules.refit_months,
            "Window, years": f"{rules.window_years:g}",
            "Cost, basis points": f"{rules.cost_bps:g}",
            "Cash, mean rate": f"{cash:.1%}",
            "Target": target,
            "Delay, rows": rules.delay,
            "Holding": rules.hold,
        }
    )
    page.text(
        "Assets, cleaning, states and weights are all decided from earlier rows. Cleaning shapes "
        "signals only: profit comes from the prices as given, and a missing return counts as zero. "
        "Short sales pay no borrowing fee. If the file holds only assets that survived to its "
        "end, every strategy looks better than it would have been."
    )
    page.table(
        titled(found.refits).rename_axis("Traded from"), folded="What each refit used and found"
    )


def _colours(found: BacktestFindings, *others: str) -> alt.Scale:
    """Give each method one colour through the page, and keep grey for what has no states."""
    roles = list(found.results)
    own = style.colour_scale(roles)["range"]
    return alt.Scale(domain=[*roles, *others], range=[*own, *(style.INK, "#9aa5b1")[: len(others)]])


def _panels(
    found: BacktestFindings, values: pd.DataFrame, title: str, number_format: str, **y: alt.Scale
) -> alt.FacetChart:
    """Draw each strategy's methods beside its baseline, a panel for each strategy."""
    baselines = {trial.strategy: trial.baseline for trial in found.shown}
    lines = [(trial.strategy, trial.method, trial.name) for trial in found.shown]
    lines += [(name, "Without states", baseline) for name, baseline in baselines.items()]
    lines.append(("market_or_cash", "Volatility target", "volatility_target"))
    stacked = pd.concat({(role, panel): values[column] for panel, role, column in lines})
    colours = _colours(found, "Without states", "Volatility target")
    chart = date_lines(stacked.reorder_levels([2, 0, 1]), title, number_format, colours, **y)
    return chart.properties(height=160 if len(baselines) > 1 else 240).facet(
        alt.Facet("panel:N", sort=list(baselines), title=None), columns=min(len(baselines), 2)
    )
