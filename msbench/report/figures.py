"""The figures of a cube's report, as Altair charts.

charts = figures(msbench.open("published.zarr"))
charts["accuracy"]                                    # shows in a notebook
save(charts["accuracy"], "accuracy.pdf")              # or .png, .svg
"""

from itertools import islice
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from msbench.analysis import means, published, runs, sweeps, timing
from msbench.analysis.scores import has_one_scale
from msbench.report import _encodings as enc
from msbench.report import over_time
from msbench.report._encodings import COUNTS, MOST_TICKS
from msbench.report.style import FAINT, INK, MUTED, on_log_scale, save, standalone
from msbench.report.view import MEAN_RANK, CubeView, with_gains

__all__ = ["figures", "save"]

Charts = dict[str, Any]
_TILE = 36
_TILE_WIDTH = 65
_DETECTION = ("false_alarms", "detection_delay")
_TIE = 0.001  # of the best mean
_MOST_SWEEPS = 12


def figures(cube: xr.Dataset, metric: str | None = None) -> Charts:
    """Return every figure that applies to a cube.

    Parameters
    ----------
    cube : xarray.Dataset
        A cube, or a selection of one.
    metric : str, optional
        The metric. The default is the task's headline.

    Returns
    -------
    dict
        Altair charts by name, such as "accuracy" and "leaderboard".
    """
    return {name: standalone(chart) for name, chart in all_figures(CubeView(cube, metric)).items()}


def all_figures(view: CubeView) -> Charts:
    charts: Charts = {}
    if view.metric and view.shown:
        charts["leaderboard"] = _leaderboard(view)
        if view.dataset_standings:
            charts["datasets"] = _datasets(view)
        if view.x_axis and view.has_curves:
            charts["accuracy"] = _accuracy(view, view.x_axis)
        if view.x_axis and view.winners is not None:
            charts["winners"] = _winners(view, view.winners, view.x_axis)
        if view.ranks is not None:
            charts["ranks"] = _ranks(view, view.ranks)
        charts |= over_time.daily_figures(view) | _sweeps(view)
        if view.frontier is not None:
            charts["frontier"] = _frontier(view, with_gains(view.frontier, view.gains))
    if view.is_live and view.shown and set(_DETECTION) <= set(view.metric_means):
        charts["detection"] = _detection(view)
    if view.shown and view.paths is not None and (states := over_time.states(view, view.paths)):
        charts["states"] = states
    if view.is_timed and view.shown and (axes := timing.size_axes(view.cube)):
        charts["time"] = _time(view, axes)
    if not view.published.empty:
        charts["published"] = _published(view)
    return charts


def _leaderboard(view: CubeView) -> Any:
    rows = _drawn(view, with_gains(view.board, view.gains))
    scale = enc.value_scale(view, rows) if view.gains is None else None
    return enc.intervals(view, rows, _overall_title(view), scale, are_gains=scale is None)


def _overall_title(view: CubeView) -> str:
    if view.gains is not None:
        return f"Gain over {view.baseline}"
    return MEAN_RANK if view.by_rank else enc.short_title(view)


def _drawn(view: CubeView, board: pd.DataFrame) -> pd.DataFrame:
    labels = [label for label in view.board.index if label in view.colours]
    return board.loc[labels, ["mean", "low", "high", *COUNTS]].dropna(subset="mean").reset_index()


def _datasets(view: CubeView) -> Any:
    rows = pd.concat(
        _drawn(view, board).assign(panel=name) for name, board in view.dataset_standings.items()
    )
    title = f"Gain over {view.baseline}" if view.baseline else enc.short_title(view)
    chart = enc.intervals(view, rows, title, are_gains=view.baseline is not None)
    return enc.by_dataset(view, chart, rows, "x")


def _ranks(view: CubeView, ranks: pd.DataFrame) -> Any:
    mean, half = ranks["mean_rank"], ranks["critical_difference"] / 2
    rows = ranks[COUNTS].assign(mean=mean, low=mean - half, high=mean + half).reset_index()
    scale = alt.Scale(domain=[0.8, len(rows) + 0.2], clamp=True, nice=False)
    return enc.intervals(view, rows, MEAN_RANK, scale)


def _detection(view: CubeView) -> Any:
    live = view.cube.sel(mode=["live"]) if "mode" in view.cube.dims else view.cube
    table = pd.DataFrame({name: means.finished_mean(live, name).to_series() for name in _DETECTION})
    rows = table.loc[table.index.isin(view.colours)].dropna().reset_index()
    x, y = (runs.long_name(view.cube, name) for name in _DETECTION)
    dots = enc.chart(rows).mark_circle(size=110, opacity=1)
    return dots.encode(
        x=alt.X(f"{_DETECTION[0]}:Q", title=x).axis(tickCount=6),
        y=alt.Y(f"{_DETECTION[1]}:Q", title=y).axis(tickCount=5),
        color=enc.colour(view, rows),
        tooltip=["algorithm:N", *enc.numbers(*_DETECTION)],
    )


def _accuracy(view: CubeView, x_axis: str) -> Any:
    table = view.summary(view.metric, [*view.panel_axes, x_axis])
    table = enc.with_ends(table, *view.spread([*view.panel_axes, x_axis]))
    rows = enc.curve_rows(view, table, x_axis, view.panel_axes)
    x, place = enc.x_channel(view.drawn_values(x_axis), x_axis)
    rows["x"], rows["oracle"] = place(rows["x"]), rows["algorithm"].isin(view.oracles)
    y, _ = enc.y_channels(view, rows, enc.short_title(view))
    ends = {"y": alt.Y("start:Q", title=enc.short_title(view)), "y2": "end:Q"}
    own_scales = "dataset" in view.panel_axes and not has_one_scale(view.cube, view.asked)
    if own_scales:
        y = y.scale(alt.Scale(zero=False))
    picked, opacity = enc.pickable()
    base = alt.Chart().encode(x=x, color=enc.colour(view, rows), opacity=opacity(1))
    dots = base.mark_point(filled=True).encode(
        y=y,
        shape=alt.condition("datum.failures > 0", alt.value("cross"), alt.value("circle")),
        size=alt.condition("datum.failures > 0", alt.value(90), alt.value(26)),
        tooltip=enc.tooltip("algorithm:N", "cell:N"),
    )
    if view.cube[x_axis].dtype.kind in "iuf":
        tint = 0.15 if len(view.colours) < 5 else 0.09
        bands = base.mark_area().encode(**ends, opacity=opacity(tint))
        dashes = alt.condition("datum.oracle", alt.value([4, 3]), alt.value([1, 0]))
        layers = [bands, base.mark_line().encode(y=y, strokeDash=dashes), dots]
    else:
        rows["slot"] = rows["algorithm"].map(list(view.colours).index)
        offset = alt.XOffset("slot:O", sort="ascending")
        bars = base.mark_rule().encode(**ends)
        layers = [layer.encode(xOffset=offset) for layer in (bars, dots)]
    layers[0] = layers[0].add_params(picked)  # only the first layer's legend takes clicks
    chart = alt.layer(*layers, data=enc.rounded(rows), height=150 if view.panel_axes else 320)
    chart = enc.in_panels(view, chart, rows, view.panel_axes)
    return chart.resolve_scale(y="independent") if own_scales else chart


def _winners(view: CubeView, winners: pd.DataFrame, x_axis: str) -> Any:
    facets, down = view.panel_axes[:-1], view.panel_axes[-1:]
    winners = winners[winners[x_axis].isin(view.drawn_values(x_axis))]
    is_tie = winners["margin"] <= _TIE * winners["mean"].abs()
    rows = winners[["winner", "mean", "runner_up", "margin", "clear", *COUNTS]].assign(
        x=winners[x_axis].map(runs.value_text),
        y=enc.cell_names(winners, down, names=False),
        panel=enc.cell_names(winners, facets),
        cell=enc.cell_names(winners, [*view.panel_axes, x_axis]),
        algorithm=winners["winner"].where(winners["clear"] | ~is_tie),
    )
    runner_up = alt.Tooltip("runner_up:N", title="runner-up")
    hover: list[Any] = ["cell:N", "winner:N", *enc.numbers("mean"), runner_up]
    y = alt.Y("y:O").scale(domain=list(rows["y"].unique()))
    base = alt.Chart().encode(
        x=enc.steps(view.drawn_values(x_axis), x_axis),
        y=y.title(down[0]) if down else y.axis(None),
        tooltip=[*hover, *enc.numbers("margin"), "clear:N", *(f"{name}:Q" for name in COUNTS)],
    )
    tile = base.mark_rect(stroke="white", strokeWidth=2)
    ties = tile.transform_filter("datum.algorithm == null").encode(color=alt.value("#edf0f4"))
    won = tile.transform_filter("datum.algorithm != null").encode(
        color=enc.colour(view, rows),
        fillOpacity=alt.condition("datum.clear", alt.value(1), alt.value(0.3)),
    )
    layers = [ties, won]
    if rows["x"].nunique() <= MOST_TICKS:
        rows["label"], rows["value"] = rows["algorithm"].fillna("tie"), rows["mean"].map(enc.short)
        rows["ink"] = np.where(
            rows["clear"], rows["algorithm"].map(view.colours).map(enc.ink_on, "ignore"), INK
        )
        words = base.encode(color=alt.Color("ink:N", scale=None))
        fit = alt.ExprRef("bandwidth('x') - 5")
        layers.append(words.mark_text(fontSize=10, dy=-7, limit=fit).encode(text="label:N"))
        layers.append(words.mark_text(fontSize=11, dy=7).encode(text="value:N"))
    chart = alt.layer(*layers, data=enc.rounded(rows), height=_TILE * rows["y"].nunique())
    return enc.in_panels(
        view, chart, rows, facets, _TILE_WIDTH * min(rows["x"].nunique(), MOST_TICKS)
    )


def _sweeps(view: CubeView) -> Charts:
    charts = {}
    for entry, values, held in islice(sweeps.sweep_profiles(view.cube, view.board), _MOST_SWEEPS):
        title = f"{entry} at {runs.describe(held)}" if held else entry
        board = with_gains(view.board, view.gains).loc[values.index]
        charts[f"sweep-{entry}-{values.name}"] = _sweep(view, board, values, title)
    return charts


def _sweep(view: CubeView, board: pd.DataFrame, values: pd.Series, title: str) -> Any:
    x, place = enc.x_channel(values.tolist(), str(values.name))
    rows = board[["mean", "low", "high", *COUNTS]].reset_index()
    rows["x"] = place(values).to_numpy()
    rows["colour"] = rows["algorithm"].map(view.colours).fillna(MUTED)
    base = enc.chart(rows).encode(x=x)
    y, low = enc.y_channels(view, rows, _overall_title(view))
    marks = base.encode(color=alt.Color("colour:N", scale=None), tooltip=enc.tooltip("algorithm:N"))
    layers = [
        marks.mark_rule(strokeWidth=2).encode(y=low, y2="high:Q"),
        marks.mark_circle(size=70, opacity=1).encode(y=y),
    ]
    if values.dtype.kind in "iuf":
        layers.insert(0, base.mark_line(color=FAINT).encode(y=y))
    return alt.layer(*layers).properties(height=200, title=alt.Title(title, limit=300))


def _frontier(view: CubeView, frontier: pd.DataFrame) -> Any:
    rows = frontier[frontier["seconds"] > 0].reset_index()
    rows["shown"] = rows["algorithm"].isin(view.shown)
    rows["beyond"] = (rows["mean"] < -enc.reach(rows)) & (view.gains is not None)
    y, low = enc.y_channels(view, rows[~rows["beyond"]], _overall_title(view))
    x = on_log_scale(alt.X("seconds:Q", title="Seconds per run"), rows["seconds"])
    base = enc.chart(rows).encode(x=x, y=y)
    hover = enc.tooltip("algorithm:N", *enc.numbers("seconds"))
    best, hidden = base.transform_filter("datum.on_frontier"), base.transform_filter("!datum.shown")
    steps = best.mark_line(color=FAINT, interpolate="step-after")
    rest = hidden.mark_circle(color=FAINT, size=40).encode(tooltip=hover)
    marks = base.transform_filter("datum.shown").encode(color=enc.colour(view, rows), tooltip=hover)
    bars = marks.mark_rule().encode(y=low, y2="high:Q")
    shape = alt.condition("datum.beyond", alt.value("triangle-down"), alt.value("circle"))
    dots = marks.mark_point(filled=True, size=110, opacity=1).encode(shape=shape)
    return alt.layer(steps, rest, bars, dots)


def _time(view: CubeView, axes: list[str]) -> Any:
    rows = pd.concat(
        enc.curve_rows(view, view.summary("seconds", [axis]), axis, []).assign(panel=axis)
        for axis in axes
    )
    rows = rows[(rows["mean"] > 0) & ~rows["algorithm"].isin(view.oracles)]
    rows = rows.assign(order=rows["x"], x=rows["x"].map(runs.value_text))
    x = alt.X("x:O", title=None, sort=alt.EncodingSortField("order", op="min")).scale(padding=0.3)
    lines = enc.chart(rows).mark_line(point=True)
    lines = lines.encode(
        x=x.axis(labelAngle=0),
        y=on_log_scale(alt.Y("mean:Q", title="Seconds per run"), rows["mean"]),
        color=enc.colour(view, rows),
        tooltip=enc.tooltip("algorithm:N", "cell:N"),
    )
    panels = alt.Facet("panel:N", title=None, sort=axes).header(labelOrient="bottom")
    chart = lines.properties(height=220).facet(panels, columns=min(len(axes), 3))
    return chart.resolve_scale(x="independent")


def _published(view: CubeView) -> Any:
    table = view.published.reset_index()
    rows = table[["algorithm", "published", "mean", "low", "high", *COUNTS]]
    rows = rows.assign(cell=enc.cell_names(table, published.GRID))
    scale = alt.Scale(domain=[-0.03, 1.03], clamp=True, nice=False)
    diagonal = alt.Chart(pd.DataFrame({"published": [0, 1], "mean": [0, 1]})).mark_line(color=FAINT)
    dots = enc.chart(rows).mark_circle(size=55, opacity=0.8)
    hover = enc.tooltip("algorithm:N", "cell:N", "published:Q")
    x = alt.X("published:Q", title="Published adjusted Rand index", scale=scale).axis(tickCount=5)
    y = alt.Y("mean:Q", title="Ours", scale=scale).axis(tickCount=5)
    layers = alt.layer(diagonal, dots.encode(color=enc.colour(view, rows), tooltip=hover))
    return layers.encode(x=x, y=y).properties(height=320)
