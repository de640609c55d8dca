"""The page that `risk` writes."""

import altair as alt
import pandas as pd

from msbench._tables import Format
from msbench._text import count, day
from msbench.report import style
from msbench.report.page import Page
from msbench.report.style import thinned
from msbench.workflows._charts import date_lines, intervals
from msbench.workflows.risk.findings import MONEY, RiskFindings
from msbench.workflows.risk.record import AVERAGE, MODEL, RECENT

_MOST_DRAWN = 15
# The title and the format of each column that a table shows.
_PARTS = {
    "weight": ("Weight", ".2%"),
    "weight_money": ("Value", MONEY),
    "share": ("Share of risk", ".1%"),
    "contribution": ("Adds to volatility", ".2%"),
    "volatility": ("Own volatility", ".1%"),
}
_BREACHES = {
    "rate": ("Rate", ".2%"),
    "breaches": ("Breaches", ",d"),
    "kupiec_p": ("Rate, p", ".3f"),
    "christoffersen_p": ("Clusters, p", ".3f"),
}
_COUNTS = {
    "rows": ("Windows", ",d"),
    **{name: _BREACHES[name] for name in ("rate", "breaches")},
    f"last_{RECENT}": (f"In the last {RECENT}", ",d"),
}
_WHAT_IF: dict[str, tuple[str, Format]] = {
    "start": ("From", day),
    "end": ("To", day),
    "weight": _PARTS["weight"],
    "move": ("Move", "+.2%"),
    "loss": ("Loss", ".2%"),
    "loss_money": ("In money", MONEY),
    "priced": ("Book with prices", ".0%"),
}
_LOSSES = {"estimate": ("Extra loss", "+.3f"), "low": ("95% from", "+.3f"), "high": ("To", "+.3f")}


def build_page(found: RiskFindings) -> Page:
    method = found.monitor.forecaster.name
    held = count(len(found.contributions), "asset")
    page = Page("The book's risk", f"{found.source}: {held} held, forecast by {method}")
    page.lead(*found.headline())

    page.section("Today")
    caption = "Losses are fractions of capital, with the weights held as they are."
    if found.mandate.benchmark is not None:
        caption += " Every figure on this page is of the active book: yours less the benchmark."
    page.table(found.with_named_horizons(found.figures), caption, shown=found.shown())
    if len(found.past.rows) > 1:
        caption = f"The volatility forecast for each next {found.row}. The dashed line is today's."
        page.chart(_volatility(found), caption)

    if len(parts := found.contributions) > 1:
        page.section("Where the risk comes from")
        caption = "The largest shares of risk. All shares sum to 100%, and a hedge's is negative."
        page.chart(_shares(parts), caption)
        shown = _PARTS | {found.mandate.var: ("Adds to value at risk", ".3%")}
        page.table(parts.rename_axis("Asset"), shown=shown, folded="Every asset")

    if len(found.worst) or len(found.shocked):
        page.section("What if")
    if len(found.shocked):
        caption = "The shock, carried to the other assets through the forecast covariance."
        page.table(found.shocked.query("weight != 0").rename_axis("Asset"), caption, shown=_WHAT_IF)
    if len(found.worst):
        caption = "Today's book in its worst periods of this file. Unpriced assets add nothing."
        page.table(found.with_named_horizons(found.worst), caption, shown=_WHAT_IF)

    if found.past.judged:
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
    record, var, level = found.past.scored, found.mandate.var, found.levels[0]
    page.section("How past forecasts held")
    caption = f"The next {found.row}'s {level} value at risk, and as dots the losses beyond it."
    page.chart(_breaches(found), caption)
    caption = f"{100 * found.mandate.tails[var]:g}% is right. A window starts every {found.row}, "
    caption += "so at longer horizons one fall counts as several breaches."
    page.table(found.with_named_horizons(found.record), caption, shown=_COUNTS)
    if len(dates := found.breach_dates.reset_index("date").sort_values("date", ascending=False)):
        shown = {"date": _WHAT_IF["start"], var: ("Value at risk", ".2%"), **_WHAT_IF}
        page.table(found.with_named_horizons(dates), shown=shown, folded="Every breach")
    page.table(
        found.breaches.rename(index=names).rename_axis("Forecast"),
        f"Over {count(len(record), found.row)} from {day(record.index[0])}. A p-value "
        "under 0.05 speaks against the rate (Kupiec) or against independent breaches "
        "(Christoffersen). The average is exponential, with decay 0.94 and tails from its own past "
        "errors.",
        shown=_BREACHES,
    )
    if len(losses := found.extra_loss):
        page.table(
            found.with_named_horizons(losses),
            f"The mean QLIKE loss of {names[MODEL]}'s volatility forecasts, less the exponential "
            "average's, with intervals from a block bootstrap. Below zero is better.",
            shown=_LOSSES,
        )


def _volatility(found: RiskFindings) -> alt.TopLevelMixin:
    past = thinned(found.past.rows["volatility"], "max")
    today = alt.Chart(pd.DataFrame({"value": [found.next_row["volatility"]]})).encode(y="value:Q")
    line = date_lines(past, "Yearly volatility", ".2~%").mark_line(strokeWidth=1.1)
    return line + today.mark_rule(color=style.INK, strokeDash=[4, 3])


def _breaches(found: RiskFindings) -> alt.TopLevelMixin:
    record, var = found.past.outcomes(1), found.mandate.var
    limits = record.loc[record["breached"], var]
    # A model of format 2 without its history.csv has the dates of its breaches, but not the losses.
    losses = record["loss"][limits.index].fillna(limits)
    dots = date_lines(losses, "Loss", ".2~%").mark_circle(color=style.BAD, size=26, opacity=0.9)
    # The line passes through each breached limit, so that no breach is drawn beneath it.
    line = limits.combine_first(thinned(record[var], "max"))
    return date_lines(line, "Loss", ".2~%").mark_line(strokeWidth=1.1) + dots


def _shares(parts: pd.DataFrame) -> alt.TopLevelMixin:
    largest = parts[parts.index.isin(parts["share"].abs().nlargest(_MOST_DRAWN).index)]
    kinds = {"share": "Share of risk", "weight": "Weight"}
    table = largest[list(kinds)].rename(columns=kinds).stack().reset_index(name="value")
    colours = alt.Scale(domain=list(kinds.values()), range=[style.ACCENT, style.FAINT])
    return intervals(table.assign(low=0, high=table["value"]), "", ".1~%", colours)
