"""The page that `discover` writes."""

import numpy as np
import pandas as pd

from msbench._text import count
from msbench.report import style
from msbench.report.page import Page, titled
from msbench.states.figures import spells
from msbench.states.summary import STRUCTURES
from msbench.workflows.discover import charts
from msbench.workflows.discover.charts import MAX_NAMED, Key
from msbench.workflows.discover.findings import Discovery
from msbench.workflows.discover.trust import Trust

_RECENT_ROWS = 250
# States of structure get other colours than stress does, so that none of them looks like a crisis.
_STRUCTURE_RAMP = ("#2a9d78", "#9aa5b1", "#7a3fb0")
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


def build_page(found: Discovery) -> Page:
    dates, key = found.states.index, _state_key(found)
    method = f"a saved {found.saved.method} model" if found.saved else found.model.method
    page = Page(
        "Levels of volatility" if found.model.summary.levels else "Market states",
        f"{found.source}: {count(len(found.assets), 'asset')}, {dates[0].date()} to "
        f"{dates[-1].date()}, by {method}",
    )
    page.lead(*found.headline())
    page.text(found.caveat())
    _show_history(page, found, key)
    _describe_states(page, found, key)
    if found.trust is not None:
        _describe_trust(page, found.trust)
    return page


def _state_key(found: Discovery) -> Key:
    """Colour the states in the order of what they differ in."""
    summary, profile = found.model.summary, found.profile.reindex(range(found.n_states))
    if summary.structure in STRUCTURES:
        figure = "mean" if summary.structure == "means" else "correlation"
        colours = style.ramp(_STRUCTURE_RAMP, found.n_states)
    else:
        figure, colours = "volatility", style.state_colours(found.n_states)
    if profile[figure].notna().all():
        colours = [colours[rank] for rank in profile[figure].argsort().argsort()]
    return Key(summary.labels, colours)


def _show_history(page: Page, found: Discovery, key: Key) -> None:
    days, row, whose = found.days, found.row, found.market_name
    market, stress, noun = days["market"], days["stress"], found.model.summary.noun
    page.section("History")
    shading = charts.shading(found.states, key)
    what = "the equal-weight average of" if whose == "market" else "your weights times"
    page.chart(
        shading + charts.cumulative(market),
        f"{noun.title()}s{'' if found.saved else ' in hindsight'}, shaded over the {whose}: {what} "
        "the returns as given.",
    )
    if found.model.summary.structure in STRUCTURES:
        page.notes(found.model.summary.legend)
    if stress.notna().all() and stress.ne(found.states).any():
        levels = range(max(stress.max() + 1, len(found.model.summary.stress_volatility)))
        names = [f"Stress {level}" + " (calm)" * (not level) for level in levels]
        page.chart(
            charts.shading(stress, Key(names, style.state_colours(len(names))))
            + charts.moves(market),
            f"Stress, the level of volatility, shaded over the {whose}'s return each {row}.",
        )
    else:
        page.chart(shading + charts.moves(market), f"The {whose}'s return each {row}.")
    if found.book.volume is not None:
        total = found.book.volume.reindex(days.index).sum(axis=1, min_count=1)
        page.chart(
            shading + charts.series(total / total.median(), "Volume", ".2~f"),
            f"Units traded over all assets, as a multiple of the median, {total.median():,.0f}.",
        )
    if found.n_used > 1:
        page.chart(
            charts.series(found.probabilities[found.n_used - 1], "Probability", ".2f"),
            f"The probability of {noun} {found.n_used - 1}.",
        )
    if len(days) > 4 * _RECENT_ROWS:
        page.chart(
            charts.shading(found.states.tail(_RECENT_ROWS), key)
            + charts.cumulative(market.tail(_RECENT_ROWS)).properties(height=180),
            f"The last {count(_RECENT_ROWS, row)}, close up.",
        )
    page.chart(
        charts.histogram(market, found.states, key),
        f"How the {whose}'s returns are spread, in {row}s.",
    )


def _describe_states(page: Page, found: Discovery, key: Key) -> None:
    row, noun = found.row, found.model.summary.noun
    names = dict(enumerate(key.names))
    colours = dict(zip(key.names, key.colours, strict=True))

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
        "pairs of assets.",
        formats=_FORMATS,
        colours=colours,
    )
    if found.n_used > 1:
        page.notes(found.model.summary.legend)
    if "strength" in found.profile:
        page.text(
            "The strength g says how alike ASPC finds a state's days. Singo's study doubts states "
            "with g near or below 0.25, but that is no general test: true states can be weaker."
        )
    page.heading("By asset")
    if found.n_states <= MAX_NAMED and found.by_asset["mean"].notna().any():
        page.chart(charts.assets(found.by_asset, key), f"Each point is one asset in one {noun}.")
    page.table(
        named(found.by_asset),
        "assets.csv has every row.",
        formats=_FORMATS,
        folded=f"Each asset's figures in each {noun}",
        max_rows=3000,
    )
    if found.n_states == 1:
        return
    page.heading("Transitions")
    if found.n_states <= MAX_NAMED:
        targets = [f"To {noun} {state}" for state in names]
        page.table(
            pd.DataFrame(found.transition, pd.Index(key.names, name="From"), targets),
            f"The probability of each {noun} on the next {row}.",
            formats=dict.fromkeys(targets, ".1%"),
            colours=colours,
        )
    page.table(
        named(spells(found.states)[::-1]), colours=colours, folded="Every spell, latest first"
    )


def _describe_trust(page: Page, trust: Trust) -> None:
    page.section("How far to trust it")
    if trust.evidence:
        chosen = "no discrete states" if trust.supported == 1 else f"{trust.supported} states"
        page.table(
            pd.DataFrame(trust.evidence.items(), columns=["States", "Evidence for them"]),
            "MarketHMM's score over that of a market whose volatility clusters with no states, in "
            f"nats. It chooses {chosen}.",
            formats={"Evidence for them": ",.1f"},
        )
    if len(trust.agreement):
        agrees = np.where(trust.agreement["agrees_on_latest"], "agrees", "disagrees")
        table = trust.agreement.drop(columns=["latest_state", "agrees_on_latest"])
        page.table(
            titled(table.assign(latest_date=agrees).rename(columns={"states": "labels"})),
            "Each row fits again with one thing changed. Agreement is the adjusted Rand index with "
            "the labels above: 0 for chance, 1 for identical. Methods look for different things, "
            "so they agree less than seeds should.",
            formats=_FORMATS,
        )
