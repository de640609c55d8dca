"""The page that `risk` writes."""

import altair as alt
import pandas as pd

from msbench._tables import Format
from msbench._text import count, day, how_well, some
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
        caption = f"The volatility forecast for each {found.row}. The dashed line is today's."
        parts = _last_year_and_all(found.past.rows)
        page.charts((_volatility(found, *part) for part in parts.items()), caption)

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
    page.text(
        f"The line is each {found.row}'s {level} value at risk, and a red dot is a loss beyond it. "
        "Grey bars are the other losses, and below zero the gains."
    )
    for title, outcomes in _last_year_and_all(found.past.outcomes(1)).items():
        page.chart(_breaches(outcomes, var).properties(title=title))
    caption = f"{100 * found.mandate.tails[var]:g}% is right. A window starts every {found.row}, "
    caption += "so at longer horizons one fall counts as several breaches."
    recent = {f"last_{RECENT}": (f"In the last {RECENT}", ",d")} if len(record) > RECENT else {}
    page.table(found.with_named_horizons(found.record), caption, shown=_COUNTS | recent)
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
    verdicts = [
        f"{how_well(low, high)} over {count(horizon, found.row)}"
        for horizon, (_, low, high) in found.extra_loss.iterrows()
    ]
    if verdicts:
        page.text(f"Beside that average, {names[MODEL]} forecast volatility {some(verdicts)}.")


def _last_year_and_all(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows under a title, after their last year if they go back well beyond it."""
    year = rows[rows.index > rows.index[-1] - pd.DateOffset(years=1)]
    whole = {f"Since {day(rows.index[0])}": rows}
    return {"The last year": year} | whole if len(rows) > 2 * len(year) else whole


def _volatility(found: RiskFindings, title: str, rows: pd.DataFrame) -> alt.TopLevelMixin:
    today = alt.Chart(pd.DataFrame({"value": [found.next_row["volatility"]]})).encode(y="value:Q")
    name, _ = found.shown()["volatility"]
    line = date_lines(thinned(rows["volatility"]), name, ".2~%").mark_line(strokeWidth=1.1)
    return alt.layer(line, today.mark_rule(color=style.INK, strokeDash=[4, 3]), title=title)


def _breaches(outcomes: pd.DataFrame, var: str) -> alt.LayerChart | alt.FacetChart:
    breaches = outcomes[outcomes["breached"]]
    # The line passes through each breached limit, so that no breach is drawn beneath it.
    limits = breaches[var].combine_first(thinned(outcomes[var])).dropna()
    line = date_lines(limits, "Value at risk", ".2~%").mark_line(strokeWidth=1.1)
    bars = date_lines(thinned(outcomes["loss"]), "Loss", ".2~%").encode(y2=alt.datum(0))
    # A model of format 2 without its history.csv has the dates of its breaches, but not the losses.
    unknown = breaches["loss"].isna()
    dots = date_lines(breaches["loss"][~unknown], "Loss", ".2~%")
    rings = date_lines(breaches[var][unknown], "Value at risk, breached by an unknown loss", ".2~%")
    layers = [
        bars.mark_rule(color=style.FAINT),
        line,
        dots.mark_circle(color=style.BAD, size=30, opacity=0.9),
        rings.mark_point(color=style.BAD, size=30),
    ]
    y = line.encoding.y.title("Loss, as a share of capital")
    return alt.layer(*(layer.encode(y=y) for layer in layers if len(layer.data)))


def _shares(parts: pd.DataFrame) -> alt.TopLevelMixin:
    largest = parts[parts.index.isin(parts["share"].abs().nlargest(_MOST_DRAWN).index)]
    kinds = {"share": "Share of risk", "weight": "Weight"}
    table = largest[list(kinds)].rename(columns=kinds).stack().reset_index(name="value")
    colours = alt.Scale(domain=list(kinds.values()), range=[style.ACCENT, style.FAINT])
    return intervals(table, "", ".1~%", colours)
