"""The charts of the page that `discover` writes."""

from typing import NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from msbench.report import style
from msbench.report.style import MAX_POINTS, buckets, date_axis, dated_chart, thinned
from msbench.states.figures import spells

MAX_NAMED = 10


class Key(NamedTuple):
    """The name and the colour of each label."""

    names: list[str]
    colours: list[str]

    def colour(self) -> alt.Color:
        legend = alt.Legend(title=None) if len(self.names) <= MAX_NAMED else None
        scale = alt.Scale(domain=self.names, range=self.colours)
        return alt.Color("state:N", scale=scale, legend=legend)


def shading(states: pd.Series, key: Key) -> alt.Chart:
    stretches = spells(states)
    if len(stretches) > MAX_POINTS:
        commonest = states.groupby(buckets(states)).transform(lambda part: part.mode().iloc[0])
        stretches = spells(commonest)
    # Each spell is shaded from the close before its first return.
    stretches["from"] = stretches["end"].shift(fill_value=states.index[0])
    stretches["state"] = np.array(key.names)[stretches["state"]]
    return (
        alt.Chart(stretches)
        .mark_rect(opacity=0.3)
        .encode(
            x=date_axis("from"),
            x2="end:T",
            color=key.colour(),
            tooltip=["state:N", "start:T", "end:T", "length:Q"],
        )
    )


def cumulative(market: pd.Series) -> alt.Chart:
    grown = (1 + market).cumprod()
    scale = style.tight_scale(log=0 < 5 * grown.min() < grown.max())
    chart = dated_chart(thinned(grown, "last"), "Growth of 1", ",.4~r", scale)
    return chart.mark_line(color=style.INK, strokeWidth=1.2).properties(height=280)


def series(values: pd.Series, title: str, number_format: str) -> alt.Chart:
    chart = dated_chart(thinned(values, "mean").round(3), title, number_format)
    return chart.mark_line(color=style.INK, strokeWidth=1.2).properties(height=120)


def moves(market: pd.Series) -> alt.Chart:
    """Draw the lowest and highest return of each bucket, so that no crash is thinned away."""
    groups = market.groupby(buckets(market))
    extremes = market[market.index.isin([*groups.idxmin(), *groups.idxmax()])].round(5)
    chart = dated_chart(extremes, "Return", ".2~%").encode(y2=alt.datum(0))
    return chart.mark_rule(color=style.INK).properties(height=160)


def histogram(market: pd.Series, states: pd.Series, key: Key) -> alt.Chart:
    low, high = market.quantile([0.002, 0.998])
    edges = np.histogram_bin_edges(market, bins=60, range=(low, high + 1e-9))
    bins = np.searchsorted(edges[1:-1], market)
    counts = pd.DataFrame({"bin": bins, "order": states}).value_counts().reset_index()
    counts = counts.assign(
        low=edges[counts["bin"]],
        high=edges[counts["bin"] + 1],
        state=np.array(key.names)[counts["order"]],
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
            color=key.colour(),
            order=alt.Order("order:Q", sort="descending"),
            tooltip=["state:N", alt.Tooltip("low:Q", title="from", format=".2%"), "count:Q"],
        )
        .properties(height=180)
    )


def assets(by_asset: pd.DataFrame, key: Key) -> alt.Chart:
    by_asset = by_asset.assign(state=np.array(key.names)[by_asset["state"]])
    percent = alt.Axis(format="~%")
    return (
        alt.Chart(by_asset[["asset", "state", "mean", "volatility"]].dropna().round(4))
        .mark_circle(opacity=0.6, size=60 if by_asset["asset"].nunique() < 100 else 18)
        .encode(
            x=alt.X("volatility:Q", title="Yearly volatility", axis=percent),
            y=alt.Y("mean:Q", title="Yearly mean", axis=percent),
            color=key.colour(),
            tooltip=[
                "asset:N",
                "state:N",
                alt.Tooltip("mean:Q", format=".1%"),
                alt.Tooltip("volatility:Q", format=".1%"),
            ],
        )
    )
