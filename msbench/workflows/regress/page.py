"""The page that `regress` writes."""

import altair as alt
import pandas as pd

from msbench._text import count
from msbench.errors import argument
from msbench.regression.diagnostics import MAX_R_HAT
from msbench.regression.rolling import LEVEL, NO_CHANGE
from msbench.report.page import Page
from msbench.report.style import (
    MUTED,
    colour_scale,
    state_colours,
    state_scale,
    thinned_lines,
)
from msbench.workflows._charts import date_lines, intervals, tooltips
from msbench.workflows.regress.findings import SCORES, RegressionFindings

_STRETCHES = 250
_AREA_POINTS = 1500
_TRACE_POINTS = 250


def build_page(found: RegressionFindings) -> Page:
    design, tables = found.design, found.tables
    dates = tables["states"]["date"]
    names = ", ".join(map(str, design.targets))
    size = " by ".join(map(str, design.X.shape[1:]))
    page = Page(
        f"What predicts {names}"
        if design.horizon
        else f"What moves {names} in the same {design.step}",
        f"{found.source}: {count(len(dates), 'row')} of {size} covariates, {dates.min().date()} to "
        f"{dates.max().date()}",
    )
    page.lead(*found.headline())
    _out_of_sample(page, found)
    if found.model.n_states_ > 1:
        _states(page, found)
    _drivers(page, found)
    _sampler(page, found)
    return page


def _state_names(found: RegressionFindings) -> list[str]:
    return [f"State {state}" for state in range(found.model.n_states_)]


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(state="State " + table["state"].astype(str))


def _out_of_sample(page: Page, found: RegressionFindings) -> None:
    rolling, scores = found.tables["rolling"], found.tables["scores"]
    given = "" if found.design.horizon else " and the drivers' next moves"
    page.section("Out of sample").text(
        f"Every method forecasts from each origin between {rolling['origin'].min().date()} and "
        f"{rolling['origin'].max().date()}, with only what was known then{given}. It is fitted "
        f"{count(rolling['fitted_at'].nunique(), 'time')} along the way. p tests whether its "
        "squared error differs from that of no change (Diebold-Mariano). The interval score adds "
        "a penalty for misses to the interval's width, so lower is better."
    )
    colours = colour_scale(name for name in scores["method"].unique() if name != NO_CHANGE)
    for target, own in rolling.groupby("target", sort=False):
        page.heading(str(target)).table(scores[scores["target"] == target], shown=SCORES)
        losses = own.assign(loss=(own["actual"] - own["forecast"]) ** 2)
        totals = losses.pivot(index="origin", columns="method", values="loss").cumsum()
        baseline = totals.pop(NO_CHANGE)
        excess = totals.sub(baseline, axis=0) / baseline.iloc[-1]
        points = thinned_lines(excess, _STRETCHES)
        lines = date_lines(points, "Squared error beyond no change", "+.1~%", colours)
        # One method far off would flatten the rest.
        typical = 4 * excess.abs().max().median()
        if excess.max(axis=None) > typical:
            lines.encoding.y.scale = alt.Scale(domainMax=float(typical))
        page.chart(
            lines + alt.Chart().mark_rule(color=MUTED).encode(y=alt.datum(0)),
            "Running total, as a share of no change's whole error. Below zero is better, and a "
            "method far behind runs off the top.",
        )


def _states(page: Page, found: RegressionFindings) -> None:
    names, states = _state_names(found), found.tables["states"]
    proba = states.set_index("date").filter(like="probability_").set_axis(names, axis=1)
    # Evenly spaced rows keep each state's share of the area, which extremes would not.
    drawn = proba[:: -(len(proba) // _AREA_POINTS + 1)]
    chart = date_lines(drawn.stack(), "Probability", ".0%", state_scale(names))
    page.section("States").chart(
        chart.mark_area(interpolate="step-before").properties(height=180),
        f"Given the whole history. State 0 leaves the least of "
        f"{next(iter(found.design.targets))} unexplained.",
    )
    shown = {
        "state": ("State", ""),
        "target": ("Target", ""),
        "share": ("Share of rows", ".0%"),
        "expected_duration": (f"Lasts ({found.design.step}s)", ",.1f"),
        "residual_sd": ("Residual s.d.", ".3g"),
    }
    colours = dict(zip(names, state_colours(len(names)), strict=True))
    page.table(_named(found.tables["state_summary"]), shown=shown, colours=colours)


def _drivers(page: Page, found: RegressionFindings) -> None:
    if found.design.horizon:
        page.section("Predictors").text(
            "These are past moves, and say what tends to follow them. The sign may be the opposite "
            f"of that within the same {found.design.step}, which {argument('horizon', 0)} shows."
        )
    else:
        page.section("Drivers")
    page.text(
        "An effect is the change in the target's expected move when a covariate is one standard "
        "deviation higher: in percent for a price or a return, and in its own units for a level."
    )
    end = "the origin" if found.design.horizon else f"the {found.design.step} explained"
    names, variables = _state_names(found), found.design.X["variable"].to_numpy().tolist()
    rows = alt.Y("variable:N", sort=variables, title=None, axis={"labelLimit": 170})
    for target in found.design.targets:
        drivers, cells = (
            _named(table[table["target"] == target])
            for table in (found.tables["drivers"], found.tables["coefficients"])
        )
        effects = drivers[["variable", "state", "mean", "lower", "upper"]]
        page.heading(str(target)).chart(
            intervals(effects, "Effect", ".3~g", state_scale(names)),
            f"All of a variable's lags together, with {LEVEL:.0%} intervals.",
        )
        title = f"Window, in {found.design.step}s up to {end}"
        if "week" in cells:
            cells["lag"] = cells["week"] + cells["week"].max() * (cells["period"] - 1)
            title = f"Week, counting back from {end}"
        maps = [
            _map(own, rows, title).properties(title=str(state))
            for state, own in cells.groupby("state", sort=False)
        ]
        page.chart(
            alt.vconcat(*maps).resolve_scale(color="independent"),
            f"Each lag's effect. A dot marks a coefficient whose {LEVEL:.0%} interval excludes "
            "zero; some will by chance. Each state has its own colour scale.",
        )


def _map(cells: pd.DataFrame, rows: alt.Y, title: str) -> alt.LayerChart:
    reach = float(cells["effect"].abs().max()) or 1.0
    shown = cells[["variable", "lag", "effect", "mean", "lower", "upper"]]
    base = alt.Chart(shown.rename(columns={"mean": "coefficient"}), height=alt.Step(20)).encode(
        alt.X("lag:O", title=title, axis={"labelAngle": 0}),
        rows,
        tooltip=["variable:N", "lag:O", *tooltips("effect", "coefficient", "lower", "upper")],
    )
    scale = alt.Scale(scheme="redblue", domain=[-reach, reach], reverse=True)
    legend = alt.Legend(format=".2~g", orient="right", gradientLength=80, gradientThickness=10)
    colour = alt.Color("effect:Q", scale=scale, title=None, legend=legend)
    dots = base.transform_filter("datum.lower > 0 || datum.upper < 0")
    return base.mark_rect().encode(colour) + dots.mark_circle(
        color="black", stroke="white", strokeWidth=1, size=30, opacity=1
    )


def _sampler(page: Page, found: RegressionFindings) -> None:
    model = found.model
    posterior = model.posterior_.thin(draw=-(-model.posterior_.sizes["draw"] // _TRACE_POINTS))
    traces = {"Log likelihood": posterior["log_likelihood"]}
    for state in range(model.n_states_):
        variance = posterior["variance"].isel(equation=0, state=state, drop=True)
        traces[f"Residual s.d., state {state}"] = variance**0.5
    r_hats = model.diagnostics_["coef"].sel(statistic="r_hat", drop=True).fillna(0)
    traces["Least settled coefficient"] = posterior["coef"][r_hats.argmax(...)]
    long = pd.concat({name: trace.to_series() for name, trace in traces.items()}, names=["panel"])
    chart = (
        alt.Chart(long.reset_index(name="value"), height=120)
        .mark_line(strokeWidth=0.8, opacity=0.8)
        .encode(
            alt.X("draw:Q", title="Draw"),
            alt.Y("value:Q", title=None, scale={"zero": False}),
            alt.Color("chain:N", title="Chain"),
            tooltip=["chain:N", "draw:Q", *tooltips("value")],
        )
        .facet(alt.Facet("panel:N", title=None, sort=list(traces)), columns=2)
        .resolve_scale(y="independent")
    )
    restarts = f"Restarts of a stuck chain from the best one: {model.n_restarts_}. "
    page.section("Sampler").chart(
        chart,
        f"{count(model.n_chains, 'chain')} of {model.n_sweeps_:,} sweeps, the first half "
        f"discarded. {restarts if model.n_restarts_ else ''}"
        "Chains that agree overlap without trends. Residuals are the first target's.",
    )
    diagnostics = {
        "Largest R-hat": model.diagnostics_.sel(statistic="r_hat").max(),
        "Fewest effective draws": model.diagnostics_.sel(statistic="ess").min(),
    }
    table = pd.DataFrame({k: v.to_dataarray().to_series() for k, v in diagnostics.items()})
    page.table(
        table.rename_axis("Quantity"),
        f"R-hat above {MAX_R_HAT} means that the chains disagree.",
        formats=dict(zip(diagnostics, (".3f", ",.0f"), strict=True)),
    )
