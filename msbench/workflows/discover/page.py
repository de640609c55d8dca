"""The page that `discover` writes."""

import altair as alt
import numpy as np
import pandas as pd

from msbench._text import count
from msbench.report import style
from msbench.report.page import Page, titled
from msbench.report.style import thinned
from msbench.states.evidence import STRONG
from msbench.states.figures import spells
from msbench.states.summary import STRUCTURES
from msbench.workflows._charts import date_lines, growth_lines
from msbench.workflows.discover.findings import Discovery
from msbench.workflows.discover.trust import Trust

_RECENT_ROWS = 250
_MOST_NAMED = 10
# States of structure get other colours than stress does, so that none of them looks like a crisis.
_STRUCTURE_RAMP = ("#2a9d78", "#9aa5b1", "#7a3fb0")
_FORMATS = dict.fromkeys(["Share", "Mean", "Volatility"], ".1%")
_FORMATS |= dict.fromkeys(["Mean spell", "Live spell"], ".1f")


def build_page(found: Discovery) -> Page:
    dates, colours = found.states.index, _state_colours(found)
    method = f"a saved {found.saved.method} model" if found.saved else found.model.method
    page = Page(
        "Levels of volatility" if found.summary.levels else "Market states",
        f"{found.source}: {count(len(found.assets), 'asset')}, {dates[0].date()} to "
        f"{dates[-1].date()}, by {method}",
    )
    page.lead(*found.headline())
    page.text(found.caveat())
    if len(dates) > 1:
        _show_history(page, found, colours)
    _describe_states(page, found, colours)
    if found.trust is not None:
        _describe_trust(page, found.trust)
    return page


def _state_colours(found: Discovery) -> dict[str, str]:
    """Colour the states in the order of what they differ in."""
    summary, profile = found.summary, found.profile.reindex(range(found.n_states))
    if summary.structure in STRUCTURES:
        figure = "mean" if summary.structure == "means" else "correlation"
        colours = style.ramp(_STRUCTURE_RAMP, found.n_states)
    else:
        figure, colours = "volatility", style.state_colours(found.n_states)
    if profile[figure].notna().all():
        colours = [colours[rank] for rank in profile[figure].argsort().argsort()]
    return dict(zip(summary.labels, colours, strict=True))


def _show_history(page: Page, found: Discovery, colours: dict[str, str]) -> None:
    days, row, whose = found.days, found.row, found.market_name
    market, stress, noun = days["market"], days["stress"], found.summary.noun
    page.section("History")
    shading = _shading(found.states, colours)
    what = "the equal-weight average of" if whose == "market" else "your weights times"
    page.chart(
        shading + _growth(market),
        f"{noun.title()}s{'' if found.saved else ' in hindsight'}, shaded over the {whose}: {what} "
        "the returns as given.",
    )
    if found.n_used > 1:
        page.notes(found.summary.legend)
    if len(days) > 4 * _RECENT_ROWS:
        page.chart(
            _shading(found.states.tail(_RECENT_ROWS), colours) + _growth(market.tail(_RECENT_ROWS)),
            f"The last {count(_RECENT_ROWS, row)}, close up.",
        )
    if stress.notna().all() and stress.ne(found.states).any():
        ramp = style.state_colours(max(stress.max() + 1, len(found.summary.stress_volatility)))
        levels = {f"Stress {level}": colour for level, colour in enumerate(ramp)}
        page.chart(
            _shading(stress, levels) + _moves(market),
            f"Stress, the level of volatility, shaded over the {whose}'s return each {row}.",
        )
    else:
        page.chart(shading + _moves(market), f"The {whose}'s return each {row}.")
    if found.book.volume is not None:
        total = found.book.volume.reindex(days.index).sum(axis=1, min_count=1)
        page.chart(
            shading + _low_chart(total / total.median(), "Volume", ".2~f"),
            f"Units traded over all assets, as a multiple of the median, {total.median():,.0f}.",
        )
    if found.n_used > 1:
        page.chart(
            _low_chart(found.probabilities[found.n_used - 1], "Probability", ".2f"),
            f"The probability of {noun} {found.n_used - 1}.",
        )


def _describe_states(page: Page, found: Discovery, colours: dict[str, str]) -> None:
    row, noun = found.row, found.summary.noun
    names = dict(enumerate(colours))

    def named(table: pd.DataFrame) -> pd.DataFrame:
        table = titled(table.assign(state=table["state"].map(names)))
        headings = {"State": noun.title(), "Days": f"{row.title()}s", "Strength": "Strength g"}
        return table.rename(columns=headings)

    page.section(f"The {noun}s")
    own = found.saved and found.has_own_figures
    page.table(
        named(found.profile.drop(columns="description").reset_index()),
        f"{'From the fit of the saved model. ' if own else ''}Mean, volatility and Sharpe ratio "
        f"are the {found.market_name}'s, per year, with cash at zero. Correlation is the mean over "
        f"pairs of assets. A spell is an unbroken run of {row}s in one {noun}; a live spell is "
        "one as it was seen at the time, without hindsight.",
        formats=_FORMATS,
        floats=".2f",
        colours=colours,
    )
    if "strength" in found.profile:
        page.text(
            "The strength g says how alike ASPC finds a state's days. Singo's study doubts states "
            "with g near or below 0.25, but that is no general test: true states can be weaker."
        )
    page.table(
        named(found.by_asset),
        "assets.csv has every row.",
        formats=_FORMATS,
        floats=".2f",
        folded=f"Each asset's figures in each {noun}",
        max_rows=3000,
    )
    if found.n_states == 1:
        return
    page.heading("Transitions")
    if found.n_states <= _MOST_NAMED:
        targets = [f"To {noun} {state}" for state in names]
        page.table(
            pd.DataFrame(found.transition, pd.Index(list(colours), name="From"), targets),
            f"The probability of each {noun} on the next {row}.",
            floats=".1%",
            colours=colours,
        )
    page.table(
        named(spells(found.states)[::-1]), colours=colours, folded="Every spell, latest first"
    )


def _describe_trust(page: Page, trust: Trust) -> None:
    page.section("How far to trust it")
    if trust.evidence:
        scores = pd.Series(trust.evidence).sort_index().rename_axis("States")
        page.table(
            scores.where(np.isfinite).reset_index(name="Evidence for them"),
            "How much better so many states explain the returns than volatility and correlations "
            "that only wander. Markets without states score above 0 about once in twenty, and "
            f"above {STRONG:g} about once in a hundred. A dash means that no model of the returns "
            "reproduces the labels.",
            floats=",.1f",
        )
    if len(trust.agreement):
        agrees = np.where(trust.agreement["agrees_on_latest"], "agrees", "disagrees")
        table = trust.agreement.drop(columns=["latest_state", "agrees_on_latest"])
        page.table(
            titled(table.assign(latest_date=agrees).rename(columns={"states": "labels"})),
            "Each row fits again with one thing changed. Agreement is the adjusted Rand index with "
            "the labels above: 0 for chance, 1 for identical. Methods look for different things, "
            "so they agree less than seeds should.",
            floats=".2f",
        )


def _shading(states: pd.Series, colours: dict[str, str]) -> alt.Chart:
    stretches, names = spells(states), list(colours)
    # Each spell is shaded from the close before its first return.
    stretches["from"] = stretches["end"].shift(fill_value=states.index[0])
    stretches["state"] = np.array(names)[stretches["state"]]
    scale = alt.Scale(domain=names, range=list(colours.values()))
    legend = alt.Legend(title=None) if len(names) <= _MOST_NAMED else None
    bands = alt.Chart(stretches).mark_rect(opacity=0.3)
    return bands.encode(
        style.date_axis("from"),
        alt.X2("end:T"),
        alt.Color("state:N", scale=scale, legend=legend),
        tooltip=["state:N", *map(style.date_tooltip, ("start", "end")), "length:Q"],
    )


def _growth(market: pd.Series) -> alt.Chart:
    return growth_lines(thinned((1 + market).cumprod()))


def _low_chart(values: pd.Series, title: str, number_format: str) -> alt.Chart:
    return date_lines(thinned(values), title, number_format).properties(height=120)


def _moves(market: pd.Series) -> alt.Chart:
    chart = date_lines(thinned(market), "Return", ".2~%").encode(y2=alt.datum(0))
    return chart.mark_rule(color=style.INK).properties(height=160)
