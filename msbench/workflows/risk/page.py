"""The page that `risk` writes."""

import altair as alt
import pandas as pd

from msbench._text import count, day
from msbench.report import style
from msbench.report.page import Page
from msbench.report.style import dated_chart, thinned
from msbench.risk.monitor import AVERAGE, MODEL
from msbench.workflows.risk.findings import FIGURE_FORMATS, RiskFindings

_BARS = 15
# The title and the format of each column that a table shows.
_Columns = dict[str, tuple[str, str]]
_PARTS = {
    "weight": ("Weight", ".2%"),
    "share": ("Share of risk", ".1%"),
    "contribution": ("Adds to volatility", ".2%"),
    "var_99": ("Adds to value at risk", ".3%"),
    "volatility": ("Own volatility", ".1%"),
}
_BREACHES = {
    "rate": ("Rate", ".2%"),
    "breaches": ("Breaches", ",d"),
    "kupiec_p": ("Rate, p", ".3f"),
    "christoffersen_p": ("Clusters, p", ".3f"),
}
_LOSSES = {"estimate": ("Extra loss", "+.3f"), "low": ("95% from", "+.3f"), "high": ("To", "+.3f")}


def build_page(found: RiskFindings) -> Page:
    method = found.monitor.forecaster.name
    held = count(len(found.contributions), "asset")
    page = Page("The book's risk", f"{found.source}: {held} held, forecast by {method}")
    page.lead(*found.headline())

    page.section("Today")
    caption = "Losses are fractions of capital, with the weights held as they are."
    page.table(found.shown_figures, caption, formats=FIGURE_FORMATS)
    if len(found.monitor.record):
        caption = f"The volatility forecast for each next {found.row}. The dashed line is today's."
        page.chart(_volatility(found), caption)

    if len(parts := found.contributions) > 1:
        page.section("Where the risk comes from")
        some = f" The {_BARS} largest of {len(parts):,} are shown." * (len(parts) > _BARS)
        page.chart(_shares(parts), f"Shares of risk sum to 100%, and a hedge's is negative.{some}")
        _table(page, parts.rename_axis("Asset"), _PARTS, folded="Every asset")

    if found.judged:
        _describe_record(page, found, {MODEL: method, AVERAGE: "Average"})

    page.section("Method")
    page.text(
        "Each forecast uses earlier rows only, and the returns as given. Value at risk and "
        "expected shortfall are the forecast deviation times the tails of past errors: returns "
        "over the deviations that were forecast for them. A loss unlike any in this history is "
        "not foreseen."
    )
    return page


def _describe_record(page: Page, found: RiskFindings, names: dict[str, str]) -> None:
    record = found.monitor.record
    page.section("How past forecasts held")
    caption = f"The next {found.row}'s 99% value at risk, and as dots the losses that exceeded it."
    if len(found.earned) < len(record):
        caption += " The saved model keeps no sizes of losses, so its breaches lie on the line."
    page.chart(_breaches(found), caption)
    _table(
        page,
        found.breaches.rename(index=names).rename_axis("Forecast"),
        _BREACHES,
        f"Over {count(len(record), found.row)} from {day(record.index[0])}; 1% is right. A p-value "
        "under 0.05 speaks against the rate (Kupiec) or against independent breaches "
        "(Christoffersen). The average is exponential, with decay 0.94 and tails from its own past "
        "errors.",
    )
    if len(losses := found.extra_loss):
        _table(
            page,
            found.with_named_horizons(losses),
            _LOSSES,
            f"The mean QLIKE loss of {names[MODEL]}'s volatility forecasts, less the exponential "
            "average's, with intervals from a block bootstrap. Below zero is better.",
        )


def _table(
    page: Page, table: pd.DataFrame, columns: _Columns, caption: str = "", folded: str = ""
) -> None:
    titled = table[list(columns)].rename(columns={k: title for k, (title, _) in columns.items()})
    page.table(titled, caption, formats=dict(columns.values()), folded=folded)


def _line(values: pd.Series, title: str) -> alt.Chart:
    return dated_chart(values.round(5), title, ".2~%").mark_line(strokeWidth=1.1)


def _volatility(found: RiskFindings) -> alt.TopLevelMixin:
    today = pd.DataFrame({"date": [found.saved.fitted_to], "value": found.next_row["volatility"]})
    now = alt.Chart(today).encode(y="value:Q")
    return alt.layer(
        _line(thinned(found.monitor.record["volatility"], "max"), "Yearly volatility"),
        now.mark_rule(color=style.INK, strokeDash=[4, 3]),
        now.mark_circle(color=style.INK, size=70, opacity=1).encode(x="date:T"),
    )


def _breaches(found: RiskFindings) -> alt.TopLevelMixin:
    record = found.monitor.record
    limits = record.loc[record[f"{MODEL}_breach"], f"{MODEL}_var"]
    losses = (-found.earned).reindex(limits.index).fillna(limits)
    frame = pd.DataFrame({"value": losses, "limit": limits}).round(5).rename_axis("date")
    marks = (
        alt.Chart(frame.reset_index())
        .mark_circle(color=style.BAD, size=26, opacity=0.9)
        .encode(
            x="date:T",
            y="value:Q",
            tooltip=[
                "date:T",
                alt.Tooltip("value:Q", title="Loss", format=".2%"),
                alt.Tooltip("limit:Q", title="Value at risk", format=".2%"),
            ],
        )
    )
    # The line passes through each breached limit, so that no breach is drawn beneath it.
    line = limits.combine_first(thinned(record[f"{MODEL}_var"], "max"))
    return alt.layer(_line(line, "Loss"), marks)


def _shares(parts: pd.DataFrame) -> alt.Chart:
    largest = parts[parts.index.isin(parts["share"].abs().nlargest(_BARS).index)]
    kinds = {"share": "Share of risk", "weight": "Weight"}
    frame = largest[list(kinds)].rename(columns=kinds).round(5).rename_axis("asset").reset_index()
    colours = alt.Scale(domain=list(kinds.values()), range=[style.ACCENT, style.FAINT])
    return (
        alt.Chart(frame.melt("asset", var_name="kind"))
        .mark_bar()
        .encode(
            y=alt.Y("asset:N", sort=None, title=None),
            yOffset=alt.YOffset("kind:N", sort=None),
            x=alt.X("value:Q", title=None, axis=alt.Axis(format="~%", tickCount=6)),
            color=alt.Color("kind:N", scale=colours, title=None),
            tooltip=["asset:N", "kind:N", alt.Tooltip("value:Q", format=".2%")],
        )
        .properties(height=28 * len(largest))
    )
