"""The page that `backtest` writes."""

import altair as alt
import numpy as np
import pandas as pd

from msbench.data.frequency import row_name
from msbench.portfolio.statistics import drawdown, wealth
from msbench.portfolio.strategies import BASELINES
from msbench.report import style
from msbench.report.page import Page, titled
from msbench.report.style import date_axis, thinned
from msbench.workflows.backtest.findings import BacktestFindings

_POINTS = 400
_ROLES = {
    "With states": style.PALETTE[3],
    "Without states": style.PALETTE[0],
    "Volatility target": style.PALETTE[2],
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


def backtest_page(found: BacktestFindings) -> Page:
    result = found.result
    dates = result.net.index
    page = Page(
        "Would states have helped?",
        f"{found.source}: traded from {dates[0].date()} to {dates[-1].date()}, "
        f"on states by {found.method}",
    )
    page.lead(*found.verdict())
    _describe_returns(page, found)
    _describe_differences(page, found)
    _describe_forecasts(page, found)
    if found.hindsight is not None:
        _describe_hindsight(page, found, found.hindsight)
    _describe_rules(page, found)
    return page


def _describe_returns(page: Page, found: BacktestFindings) -> None:
    result = found.result
    columns = [c for c in _COLUMNS if found.bad_prices_matter or not c.endswith("_corrected")]
    paired = [name for pair in BASELINES.items() for name in pair] + ["volatility_target"]
    table = found.summary.loc[paired, columns].rename_axis("Strategy")
    caption = "Per year and net of costs. Turnover is wealth bought plus sold."
    if found.bad_prices_matter:
        caption += (
            " Corrected: the same orders, with likely splits and bad ticks taken out of the "
            "prices in hindsight. The charts use the prices as given."
        )
    page.section("Returns")
    page.table(
        table.rename(columns={name: title for name, (title, _) in _COLUMNS.items()}),
        caption,
        formats=dict(_COLUMNS.values()),
    )
    grown = thinned(wealth(result.net), "last", _POINTS)
    wide = grown.min(axis=None) > 0 and grown.max(axis=None) > 5 * grown.min(axis=None)
    scale = style.tight_scale(log=wide)
    page.heading("Wealth").chart(_panels(grown, "Growth of 1", ",.3~r", scale))
    losses = thinned(drawdown(result.net), "min", _POINTS)
    page.heading("Drawdown").chart(_panels(losses, "Below the peak", ".0%", alt.Scale()))
    traded = thinned(result.turnover.cumsum(), "last", _POINTS)
    page.heading("Turnover").chart(_panels(traded, "Wealth traded so far", ",.3~r", alt.Scale()))


def _describe_differences(page: Page, found: BacktestFindings) -> None:
    page.section("Is the difference real?")
    shown = ["given", "corrected"] if found.bad_prices_matter else ["given"]
    paired, table = (
        frame[frame["prices"].isin(shown)] for frame in (found.against_baselines, found.comparisons)
    )
    page.chart(
        _intervals(paired),
        "Each strategy against itself without states, with 95% intervals from a block bootstrap. "
        "An interval that crosses zero could be chance.",
    )
    page.table(
        titled(table.rename(columns=_INTERVAL)),
        formats=dict.fromkeys(("Sharpe difference", *_INTERVAL.values()), "+.2f"),
        folded="Every strategy against every baseline",
    )


def _describe_forecasts(page: Page, found: BacktestFindings) -> None:
    if found.forecast_scores.empty:
        return
    names = {"states": "States", "ewma": "Weighted average", "constant": "Constant"}
    forecasts = found.result.forecasts
    yearly = np.sqrt(forecasts[["states", "ewma"]] * found.pace).rename(columns=names)
    yearly = thinned(yearly, "mean").round(4)
    colours = alt.Scale(domain=list(yearly), range=list(_ROLES.values())[:2])
    page.section("Volatility forecasts")
    page.chart(
        alt.Chart(yearly.reset_index(names="date").melt("date", var_name="forecast"))
        .mark_line(strokeWidth=1.1)
        .encode(
            x=date_axis(),
            y=alt.Y("value:Q", title="Yearly volatility", axis=alt.Axis(format="~%")),
            color=alt.Color("forecast:N", scale=colours, title=None),
            tooltip=["date:T", "forecast:N", alt.Tooltip("value:Q", format=".1%")],
        ),
        f"The equal-weight market's volatility, forecast a {row_name(found.periods_per_year)} "
        "ahead.",
    )
    titles = {"estimate": "Extra loss"} | _INTERVAL
    page.table(
        found.forecast_scores.rename(index=names, columns=titles).rename_axis("Forecast"),
        "Mean QLIKE loss, less that of an exponentially weighted average with decay 0.94. "
        "Below zero is better than that average.",
        formats=dict.fromkeys(titles.values(), "+.3f"),
    )


def _describe_hindsight(page: Page, found: BacktestFindings, net: pd.DataFrame) -> None:
    titles = {"looks_ahead": "Looks ahead", "causal": "Causal", "no_states": "Without states"}
    page.section("The published 70/30 experiment")
    page.notes(
        [
            "This experiment looks ahead: each day's state comes from a fit on the whole sample. "
            "Nobody could have earned its first column. The causal one knows only the past."
        ],
        warning=True,
    )
    page.table(
        found.hindsight_scores.rename(columns=titles).rename_axis("Strategy"),
        f"Sharpe ratios from {net.index[0].date()}, of portfolios estimated once before then.",
        formats=dict.fromkeys(titles.values(), ".2f"),
    )


def _describe_rules(page: Page, found: BacktestFindings) -> None:
    rules = found.result.rules
    target = "past mean" if rules.target_percent is None else f"{rules.target_percent:g}%"
    page.section("Rules and data")
    page.facts(
        {
            "Warm-up, years": f"{rules.warm_up_years:g}",
            "Refit, months": rules.refit_months,
            "Window, years": f"{rules.window_years:g}",
            "Cost, basis points": f"{rules.cost_bps:g}",
            "Cash": f"{rules.cash_percent:g}%",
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
    page.notes(found.notes)
    refits = titled(found.result.refits)
    page.table(refits.rename_axis("Traded from"), folded="What each refit used and found")


def _panels(
    values: pd.DataFrame, title: str, number_format: str, scale: alt.Scale
) -> alt.FacetChart:
    """Draw each strategy beside its baseline, a panel for each pair."""
    lines = [(name, "With states", name) for name in BASELINES]
    lines += [(name, "Without states", baseline) for name, baseline in BASELINES.items()]
    lines.append(("market_or_cash", "Volatility target", "volatility_target"))
    frame = pd.concat(
        pd.DataFrame({"panel": panel, "role": role, "value": values[column].round(4)})
        for panel, role, column in lines
    )
    colours = alt.Scale(domain=list(_ROLES), range=list(_ROLES.values()))
    axis = alt.Axis(format=number_format, tickCount=5)
    return (
        alt.Chart(frame.reset_index(names="date"))
        .mark_line(strokeWidth=1.3)
        .encode(
            x=date_axis(),
            y=alt.Y("value:Q", title=title, scale=scale, axis=axis),
            color=alt.Color("role:N", scale=colours, title=None),
            tooltip=["date:T", "role:N", alt.Tooltip("value:Q", title=title, format=number_format)],
        )
        .properties(height=160)
        .facet(alt.Facet("panel:N", sort=list(BASELINES), title=None), columns=2)
    )


def _intervals(table: pd.DataFrame) -> alt.TopLevelMixin:
    both_ways = table["prices"].nunique() > 1
    base = alt.Chart(table.round(3)).encode(
        y=alt.Y("strategy:N", sort=list(BASELINES), title=None),
        yOffset=alt.YOffset("prices:N", sort=["given"]),
        color=alt.Color(
            "prices:N",
            scale=style.colour_scale(table["prices"].unique()),
            legend=alt.Legend(title="Prices") if both_ways else None,
        ),
        tooltip=["strategy:N", "baseline:N", "sharpe_difference:Q", "low:Q", "high:Q"],
    )
    title = "Sharpe ratio gained by using states"
    return alt.layer(
        alt.Chart(pd.DataFrame({"zero": [0]})).mark_rule(color=style.MUTED).encode(x="zero:Q"),
        base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title=title), x2="high:Q"),
        base.mark_circle(size=70, opacity=1).encode(x="sharpe_difference:Q"),
    ).properties(height=170)
