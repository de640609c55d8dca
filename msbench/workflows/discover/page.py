"""The page that `discover` writes."""

import altair as alt
import numpy as np
import pandas as pd

from msbench._text import count
from msbench.data.frequency import row_name
from msbench.report import style
from msbench.report.page import Page, titled
from msbench.report.style import MAX_POINTS, buckets, date_axis, thinned
from msbench.workflows.discover.findings import Discovery, Trust, spells

_MAX_NAMED_STATES = 10
_RECENT_ROWS = 250
_FORMATS = {
    "Share": ".1%",
    "Mean spell": ".1f",
    "Mean": ".1%",
    "Volatility": ".1%",
    "Sharpe": ".2f",
    "Correlation": ".2f",
    "Market correlation": ".2f",
    "Agreement": ".2f",
}


def discover_page(found: Discovery) -> Page:
    dates, row = found.states.index, row_name(found.periods_per_year)
    page = Page(
        "Market states",
        f"{found.source}: {count(found.returns.shape[1], 'asset')}, {dates[0].date()} to "
        f"{dates[-1].date()}, by {found.method}",
    )
    page.lead(*found.headline())
    page.text(found.caveat())

    page.section("History")
    market = found.market
    shading = _shading(found.states, found)
    kind = "Hindsight states" if found.fitted_to is None else "States"
    page.chart(
        shading + _cumulative(market),
        f"{kind}, shaded over the market: the equal-weight average of the returns as given.",
    )
    page.chart(shading + _moves(market), f"The market's return each {row}.")
    if found.book.volume is not None:
        total = found.book.volume.reindex(dates).sum(axis=1, min_count=1)
        volume = _series(total / total.median(), "Volume", ".2~f")
        page.chart(
            shading + volume,
            f"Units traded over all assets, as a multiple of the median, {total.median():,.0f}.",
        )
    if found.n_used > 1:
        page.chart(
            _series(found.probabilities[found.n_used - 1], "Probability", ".2f"),
            "The probability of the most volatile state.",
        )
    if len(dates) > 4 * _RECENT_ROWS:
        page.chart(
            _shading(found.states.tail(_RECENT_ROWS), found)
            + _cumulative(market.tail(_RECENT_ROWS)).properties(height=180),
            f"The last {count(_RECENT_ROWS, row)}, close up.",
        )
    page.chart(_histogram(market, found), f"How the market's returns are spread, in {row}s.")

    _describe_states(page, found)
    if found.trust is not None:
        _describe_trust(page, found, found.trust)
    page.section("What was read and changed").notes(found.notes)
    return page


def _describe_states(page: Page, found: Discovery) -> None:
    row = row_name(found.periods_per_year)
    names = dict(enumerate(found.names))
    colours = dict(zip(found.names, style.state_colours(found.n_states), strict=True))
    page.section("The states")
    page.table(
        titled(found.profile.rename(index=names).reset_index()).rename(
            columns={"Days": f"{row.title()}s", "Strength": "Strength g"}
        ),
        "Mean, volatility and Sharpe ratio are the market's, per year, with cash at zero. "
        "Correlation is the mean over pairs of assets. States are numbered by the assets' "
        "volatility.",
        formats=_FORMATS,
        colours=colours,
    )
    if found.strengths is not None:
        page.text(
            "The strength g says how alike ASPC finds a state's days. Singo's study doubts states "
            "with g near or below 0.25, but that is no general test: true states can be weaker."
        )
    by_asset = found.by_asset.assign(state=found.by_asset["state"].map(names))
    page.heading("By asset")
    if found.n_states <= _MAX_NAMED_STATES:
        page.chart(_assets(by_asset, found), "Each point is one asset in one state.")
    page.table(
        titled(by_asset),
        "assets.csv has every row.",
        formats=_FORMATS,
        folded="Each asset's figures in each state",
        max_rows=3000,
    )
    if found.n_states == 1:
        return
    page.heading("Transitions")
    if found.n_states <= _MAX_NAMED_STATES:
        targets = [f"To state {state}" for state in names]
        page.table(
            pd.DataFrame(found.transition, pd.Index(found.names, name="From"), targets),
            f"The probability of each state on the next {row}.",
            formats=dict.fromkeys(targets, ".1%"),
            colours=colours,
        )
    latest_first = spells(found.states)[::-1]
    page.table(
        titled(latest_first.assign(state=latest_first["state"].map(names))),
        colours=colours,
        folded="Every spell, latest first",
    )


def _describe_trust(page: Page, found: Discovery, trust: Trust) -> None:
    page.section("How far to trust it")
    if trust.evidence:
        page.table(
            pd.DataFrame(trust.evidence.items(), columns=["States", "Evidence against one state"]),
            "MarketHMM's log-likelihood over that of one state, in nats, after allowing for the "
            f"further parameters. It chooses {count(trust.supported or 1, 'state')}.",
            formats={"Evidence against one state": ",.1f"},
        )
    if len(trust.agreement):
        page.table(
            titled(trust.agreement),
            "Each row finds the states again with one thing changed. Agreement is "
            "the adjusted Rand index with the states above: 0 for chance, 1 for identical. Methods "
            "look for different kinds of state, so they agree less than seeds should.",
            formats=_FORMATS,
        )


def _state_colour(found: Discovery) -> alt.Color:
    legend = alt.Legend(title=None) if found.n_states <= _MAX_NAMED_STATES else None
    return alt.Color("state:N", scale=style.state_scale(found.names), legend=legend)


def _shading(states: pd.Series, found: Discovery) -> alt.Chart:
    stretches = spells(states)
    if len(stretches) > MAX_POINTS:
        commonest = states.groupby(buckets(states)).transform(lambda part: part.mode().iloc[0])
        stretches = spells(commonest)
    # A return belongs to the time since the close before it.
    stretches["from"] = stretches["end"].shift(fill_value=states.index[0])
    stretches["state"] = np.array(found.names)[stretches["state"]]
    return (
        alt.Chart(stretches)
        .mark_rect(opacity=0.3)
        .encode(
            x=date_axis("from"),
            x2="end:T",
            color=_state_colour(found),
            tooltip=["state:N", "start:T", "end:T", "length:Q"],
        )
    )


def _cumulative(market: pd.Series) -> alt.Chart:
    grown = (1 + market).cumprod()
    scale = style.tight_scale(log=grown.max() > 5 * grown.min())
    return _line(thinned(grown, "last"), "Growth of 1", ",.4~r", scale).properties(height=280)


def _series(values: pd.Series, title: str, number_format: str) -> alt.Chart:
    points = thinned(values, "mean").round(3)
    return _line(points, title, number_format, alt.Scale()).properties(height=120)


def _line(points: pd.Series, title: str, number_format: str, scale: alt.Scale) -> alt.Chart:
    axis = alt.Axis(format=number_format, minExtent=44, tickCount=5)
    return (
        alt.Chart(pd.DataFrame({"date": points.index, "value": points.to_numpy()}))
        .mark_line(color=style.INK, strokeWidth=1.2)
        .encode(
            x=date_axis(),
            y=alt.Y("value:Q", title=title, scale=scale, axis=axis),
            tooltip=["date:T", alt.Tooltip("value:Q", title=title, format=number_format)],
        )
    )


def _moves(market: pd.Series) -> alt.Chart:
    """Draw the lowest and highest return of each bucket, so that no crash is thinned away."""
    groups = market.groupby(buckets(market))
    extremes = market[market.index.isin([*groups.idxmin(), *groups.idxmax()])].round(5)
    return (
        alt.Chart(pd.DataFrame({"date": extremes.index, "value": extremes.to_numpy()}))
        .mark_rule(color=style.INK)
        .encode(
            x=date_axis(),
            y=alt.Y("value:Q", title="Return", axis=alt.Axis(format="~%", minExtent=44)),
            y2=alt.datum(0),
            tooltip=["date:T", alt.Tooltip("value:Q", title="return", format=".2%")],
        )
        .properties(height=160)
    )


def _histogram(market: pd.Series, found: Discovery) -> alt.Chart:
    low, high = market.quantile([0.002, 0.998])
    edges = np.histogram_bin_edges(market, bins=60, range=(low, high + 1e-9))
    bins = np.searchsorted(edges[1:-1], market)
    counts = pd.DataFrame({"bin": bins, "order": found.states}).value_counts().reset_index()
    counts = counts.assign(
        low=edges[counts["bin"]],
        high=edges[counts["bin"] + 1],
        state=np.array(found.names)[counts["order"]],
    )
    return (
        alt.Chart(counts)
        .mark_bar()
        .encode(
            x=alt.X("low:Q", bin="binned", title="Return (the end bars hold all beyond them)").axis(
                format=".1%", tickCount=8
            ),
            x2="high:Q",
            y=alt.Y("count:Q", title="Count", stack="zero", axis=alt.Axis(minExtent=44)),
            color=_state_colour(found),
            order=alt.Order("order:Q", sort="descending"),
            tooltip=["state:N", alt.Tooltip("low:Q", title="from", format=".2%"), "count:Q"],
        )
        .properties(height=180)
    )


def _assets(by_asset: pd.DataFrame, found: Discovery) -> alt.Chart:
    percent = alt.Axis(format="~%")
    return (
        alt.Chart(by_asset[["asset", "state", "mean", "volatility"]].dropna().round(4))
        .mark_circle(opacity=0.6, size=60 if found.returns.shape[1] < 100 else 18)
        .encode(
            x=alt.X("volatility:Q", title="Yearly volatility", axis=percent),
            y=alt.Y("mean:Q", title="Yearly mean", axis=percent),
            color=_state_colour(found),
            tooltip=[
                "asset:N",
                "state:N",
                alt.Tooltip("mean:Q", format=".1%"),
                alt.Tooltip("volatility:Q", format=".1%"),
            ],
        )
    )
