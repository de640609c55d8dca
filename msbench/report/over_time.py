"""The report's sections on daily values: gains, calibration, stress, and paths of states."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import scipy
import xarray as xr

from msbench._arrays import Integers
from msbench.analysis import days, runs
from msbench.cube.status import Status
from msbench.report import _encodings as enc
from msbench.report._columns import with_intervals
from msbench.report.page import Page
from msbench.report.style import (
    FAINT,
    INK,
    date_axis,
    date_tooltip,
    state_colours,
    thinned_lines,
    tight_scale,
)
from msbench.report.view import MOST_PANELS, CubeView

_GAIN_STRETCHES = 80
_MOST_SPELLS = 700
_STRIP = 32
_MOST_STATES = 8
_TRUTH = "True states"
_OVER_TO_UNDER = ["#5c9fd1", "#f7f7f7", "#e8736a"]
_OTHER = "no true state"


def add_days(page: Page, view: CubeView, charts: dict[str, Any]) -> None:
    at = next(iter(view.places))
    if "gain" in charts:
        caption = (
            f"The running sum of each day's gain over {view.baseline}. A steady climb is a steady "
            "gain, and a step is one episode. A line that falls far behind is cut off. Click the "
            "legend to pick out algorithms, and again to let them go."
        )
        if runs.independent(view.cube).any():
            caption += " The dates of simulated markets are nominal."
        page.section(f"Over time{at}").chart(charts["gain"], caption)
    if "periods" in charts:
        caption = (
            f"{with_intervals(view, 'Mean daily gains')} A day is stressed if the equal-weight "
            f"portfolio's volatility over the {days.STRESS_DAYS} days before it is in the top "
            f"{days.STRESSED_SHARE:.0%} of its history."
        )
        page.heading("Calm against stressed periods").chart(charts["periods"], caption)
    if "calibration" in charts:
        caption = (
            "The equal-weight portfolio's realised volatility over its forecast, with the days "
            "sorted by that forecast. 1 is right. Red understates the risk, and blue overstates it."
        )
        page.section(f"Calibration{at}").chart(charts["calibration"], caption)


def add_states(page: Page, view: CubeView, charts: dict[str, Any]) -> None:
    if "detection" in charts:
        caption = (
            "Means of the finished live runs. A method can see switches sooner by raising more "
            "false alarms; the lower left is best."
        )
        page.section("Delay against false alarms").chart(charts["detection"], caption)
    if "states" in charts:
        caption = (
            "The first market on which most runs finished. Where there is a truth, each found "
            "state has the colour of the true one that it overlaps most. A path of over "
            f"{_MOST_SPELLS} spells is drawn from evenly spaced rows."
        )
        page.section("States over time").chart(charts["states"], caption)


def daily_figures(view: CubeView) -> dict[str, Any]:
    charts = {}
    if view.baseline is not None and view.metric:
        charts["gain"] = _gain(view, days.cumulative_gain(view.drawn, view.metric, view.baseline))
    if view.periods is not None:
        charts["periods"] = _periods(view, view.periods)
    if view.calibration is not None:
        charts["calibration"] = _calibration(view, view.calibration)
    return charts


def _gain(view: CubeView, gains: xr.DataArray) -> Any:
    lines = []
    for name, part in view.panels(gains):
        table = part.transpose("date", "algorithm").to_pandas().dropna(how="all")
        gain = thinned_lines(table, _GAIN_STRETCHES).rename_axis(["date", "algorithm"])
        floor = -enc.reach(pd.DataFrame({"mean": table.max(), "low": table.min()}))
        lines.append(gain.where(gain >= floor).reset_index(name="gain").assign(panel=name))
    rows = pd.concat(lines)
    hover: list[Any] = ["algorithm:N", date_tooltip(), *enc.numbers("gain")]
    picked, opacity = enc.pickable()
    chart = enc.chart(rows).mark_line(strokeWidth=1.5).add_params(picked)
    chart = chart.encode(
        x=date_axis(),
        y=alt.Y("gain:Q", title="Cumulative gain").axis(tickCount=5),
        color=enc.colour(view, rows, legend=alt.Legend(symbolType="stroke", symbolStrokeWidth=3)),
        opacity=opacity(1),
        tooltip=hover,
    )
    return enc.by_dataset(view, chart.properties(height=200 if view.datasets else 320), rows, "xy")


def _periods(view: CubeView, periods: pd.DataFrame) -> Any:
    rows = periods.drop(view.baseline, level="algorithm").reset_index()
    rows = rows.rename(columns={"difference": "mean"})
    rows = rows[["period", "algorithm", "mean", "low", "high", *enc.COUNTS]]
    layers = enc.intervals(view, rows, f"Gain over {view.baseline}", are_gains=True)
    panels = alt.Facet("period:N", title=None)
    return layers.facet(panels, columns=2).properties(usermeta={"narrowestPanel": 260})


def _calibration(view: CubeView, table: pd.DataFrame) -> Any:
    rows = table.reset_index().rename(columns={"dataset": "panel"})
    rows = rows[(rows[["forecast", "realised"]] > 0).all(axis=1)]
    rows = rows.assign(ratio=rows["realised"] / rows["forecast"])
    hover: list[Any] = ["algorithm:N", "fifth:Q", "days:Q", *enc.numbers("ratio", style=".2f")]
    hover += enc.numbers("forecast", "realised", style=".2%")
    y, height = enc.algorithm_rows(rows)
    x = alt.X("fifth:O", title="Fifth of forecasts, calmest first").axis(labelAngle=0)
    base = alt.Chart().encode(x=x, y=y, tooltip=hover)
    scale = alt.Scale(type="log", domain=[2 / 3, 1, 3 / 2], range=_OVER_TO_UNDER, clamp=True)
    tiles = base.mark_rect(stroke="white").encode(alt.Color("ratio:Q", scale=scale, legend=None))
    ratios = base.mark_text(fontSize=11).encode(text=alt.Text("ratio:Q", format=".2f"))
    chart = alt.layer(tiles, ratios, data=enc.rounded(rows), height=height)
    return enc.by_dataset(view, chart, rows, "")


def states(view: CubeView, paths: xr.Dataset) -> Any | None:
    """Return a strip of states for the truth and each algorithm, on one market of each data set."""
    markets = {}
    for place, name in enumerate(view.datasets[:MOST_PANELS] or [""]):
        part = view.drawn.isel(dataset=place, missing_dims="ignore")
        ok = (part["status"] == Status.OK).sum("algorithm").compute()
        market = {str(dim): int(at) for dim, at in ok.argmax(ok.dims).items()}
        run = {dim: part[dim].values[at] for dim, at in market.items()}
        found = paths.isel(market | {"dataset": place}, missing_dims="ignore").compute()
        found = found if "algorithm" in found.dims else found.expand_dims("algorithm")
        if strips := _strips(found, list(view.colours)):
            markets[", ".join(filter(None, [name, runs.describe(run)]))] = pd.concat(strips)
    if not markets:
        return None
    present = {state for rows in markets.values() for state in rows["state"]}
    numbered = sorted(present - {_OTHER}, key=int)
    domain = [*numbered, *(present & {_OTHER})]
    colours = alt.Scale(domain=domain, range=[*state_colours(len(numbered)), FAINT])
    return alt.vconcat(*(_market(rows, title, colours) for title, rows in markets.items()))


def _market(spells: pd.DataFrame, title: str, colours: alt.Scale) -> Any:
    if spells["date"].notna().all():
        kind, x, ends = "T", date_axis("start"), ("date", "end_date")
    else:
        x = alt.X("start:Q", title="Row", scale=tight_scale(log=False))
        kind, x, ends = "Q", x.axis(grid=False, tickCount=6), ("row", "end_row")
    rows = spells[["algorithm", "state"]].assign(start=spells[ends[0]], end=spells[ends[1]])
    order = list(rows["algorithm"].unique())
    # Names go above their strips, so that the strips can use a phone's whole width.
    names = alt.Axis(ticks=False, domain=False, labelColor=INK, **enc.LABELS_ABOVE)
    chart = alt.Chart(rows, height=_STRIP * len(order), title=alt.Title(title, limit=330))
    return chart.mark_rect().encode(
        x=x,
        x2="end",
        y=alt.Y("algorithm:N", title=None, axis=names).scale(
            domain=order, paddingInner=0.6, paddingOuter=0.3, align=1
        ),
        color=alt.Color("state:N", title="State", scale=colours),
        tooltip=["algorithm:N", "state:N", f"start:{kind}", f"end:{kind}"],
    )


def _strips(market: xr.Dataset, labels: list[str]) -> list[pd.DataFrame]:
    """Return the spells of one market's paths. -1 marks a row with no label."""
    truth = np.ravel(market["truth"]) if "truth" in market else np.full(market.sizes["step"], -1)
    paths = {_TRUTH: truth}
    paths |= {
        label: _matched(market["labels"].sel(algorithm=label).values, truth) for label in labels
    }
    dates = np.ravel(market["date"]) if "date" in market else np.full(len(truth), "NaT", "M8[s]")
    strips = []
    for label, path in paths.items():
        if len(rows := np.flatnonzero(path != -1)):
            if np.count_nonzero(np.diff(path[rows])) > _MOST_SPELLS:
                rows = rows[np.linspace(0, len(rows) - 1, _MOST_SPELLS).astype(int)]
            drawn = path[rows]
            first = np.flatnonzero(np.diff(drawn, prepend=-1))
            start, end = rows[first], np.append(rows[first[1:]], rows[-1])
            names = np.where(drawn[first] < 0, _OTHER, drawn[first].astype(str))
            spells = {"row": start, "end_row": end, "date": dates[start], "end_date": dates[end]}
            strips.append(pd.DataFrame(spells).assign(algorithm=label, state=names))
    return strips


def _matched(found: Integers, truth: Integers) -> Integers:
    """Give each found state the number of the true one that it overlaps, and spare ones -2.

    With no truth, the commonest states keep their order and the rest are spare.
    """
    both = (found >= 0) & (truth >= 0)
    if both.any():
        overlap = pd.crosstab(found[both], truth[both])
        ours, theirs = scipy.optimize.linear_sum_assignment(overlap, maximize=True)
        names = dict(zip(overlap.index[ours], overlap.columns[theirs], strict=True))
    else:
        commonest = pd.Series(found[found >= 0]).value_counts().index[:_MOST_STATES]
        names = {state: number for number, state in enumerate(sorted(commonest))}
    return pd.Series(found).map(names | {-1: -1}).fillna(-2).to_numpy(np.int64)
