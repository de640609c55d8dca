"""The page that `backtest` writes."""

import altair as alt
import pandas as pd

from msbench._text import some
from msbench.portfolio.statistics import drawdown, wealth
from msbench.report import style
from msbench.report.page import Page, titled
from msbench.report.style import thinned_lines
from msbench.workflows._charts import date_lines, growth_lines, intervals
from msbench.workflows.backtest.findings import BacktestFindings
from msbench.workflows.backtest.verdict import GAIN, STRATEGIES

_STRETCHES = 200
_BLIND, _TARGET = "Without states", "Volatility target"
_GAINS = {
    "sharpe": ("Sharpe ratio gained", ".2~f"),
    "volatility": ("Volatility saved", ".1~%"),
    "max_drawdown": ("Worst drawdown saved", ".1~%"),
}
_COLUMNS = {
    "sharpe": ("Sharpe", ".2f"),
    "grown": ("1 became", ",.2f"),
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
    if found.has_intervals and not {each.name for each in found.shown} <= set(found.ruined):
        _describe_differences(page, found)
    if found.hindsight:
        _describe_hindsight(page, found)
    _describe_rules(page, found)
    return page


def _describe_returns(page: Page, found: BacktestFindings) -> None:
    tried = dict.fromkeys(trial.strategy for trial in found.shown)
    market = "equal weights" if found.market == "equal_weight" else "your weights"
    page.section("The strategies").notes(
        [
            *(f"{name} {STRATEGIES[name]}." for name in tried),
            *["A name that ends in no_states is the same rule, blind to states."]
            * (len(tried) > 1),
            f"{found.market} is the market: it always holds {market}.",
            "volatility_target holds less of the market when recent volatility is high.",
        ]
    )
    table = found.shown_summary.assign(grown=found.grown).rename_axis("Strategy")
    caption = (
        "Net of costs. Return, volatility and turnover are per year. The Sharpe ratio is the "
        "return over cash for each unit of volatility, a drawdown is a fall from an earlier peak, "
        "and turnover is wealth bought plus sold."
    )
    if found.bad_prices_matter:
        caption += (
            " Corrected: the same orders, with likely splits and bad ticks taken out of the "
            "prices in hindsight. The charts use the prices as given."
        )
    page.table(table, caption, shown=_COLUMNS)
    grown = growth_lines(_lines(found, wealth(found.net["given"])), _colours(found))
    page.heading("Wealth").chart(_in_panels(grown, list(tried)))
    falls = _lines(found, drawdown(found.net["given"]))
    chart = date_lines(falls, "Below the peak", ".1~%", _colours(found))
    page.heading("Drawdown").chart(_in_panels(chart, list(tried)))


def _describe_differences(page: Page, found: BacktestFindings) -> None:
    page.section("Is the difference real?")
    # A strategy's ratios mean nothing once it has lost everything.
    effects = found.effects[~found.effects["strategy"].isin(found.ruined)]
    page.text(
        "Each dot is what states changed in a strategy, and a gain lies to the right. Its bar is "
        "a 95% interval, which holds for all the strategies of a chart at once. If the bar crosses "
        "zero, the change could be chance."
    )
    colours = style.colour_scale(f"Prices as {each}" for each in effects["prices"].unique())
    for measure, (title, number_format) in _GAINS.items():
        own = effects[effects["measure"] == measure]
        ends = ["low", "high"] if GAIN[measure] > 0 else ["high", "low"]
        gains = GAIN[measure] * own[["difference", *ends]]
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


def _colours(found: BacktestFindings) -> alt.Scale:
    """Give each method a colour, and keep black and grey for what has no states."""
    own = style.colour_scale(found.results)["range"]
    return alt.Scale(domain=[*found.results, _BLIND, _TARGET], range=[*own, style.INK, "#9aa5b1"])


def _lines(found: BacktestFindings, values: pd.DataFrame) -> pd.Series:
    """Return each strategy's methods and its baseline, by date, line and strategy."""
    columns = {(_TARGET, "market_or_cash"): "volatility_target"}
    for trial in found.shown:
        columns[_BLIND, trial.strategy] = trial.baseline
        columns[trial.method, trial.strategy] = trial.name
    lines = pd.DataFrame({line: values[name] for line, name in columns.items()})
    return thinned_lines(lines, _STRETCHES)


def _in_panels(chart: alt.Chart, strategies: list[str]) -> alt.FacetChart:
    panels = alt.Facet("panel:N", sort=strategies, title=None)
    facets = chart.properties(height=200).facet(panels, columns=min(len(strategies), 2))
    return facets.resolve_axis(x="independent").properties(usermeta={"narrowestPanel": 240})
