"""The scales, colours, hover values and panels that a cube's figures share."""

from collections.abc import Callable
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from msbench.analysis import runs
from msbench.report.style import INK, MUTED, tight_scale
from msbench.report.view import CubeView

COUNTS = ["ok", "failed", "timeout", "crashed", "pending"]
MOST_TICKS = 8
LABELS_ABOVE: dict[str, Any] = {
    "labelAlign": "left",
    "labelPadding": 0,
    "labelOffset": -13,
    "labelLimit": 600,
}
_WIDE_RANGE = 20
_CHARACTER = 6.3
_PAGE_WIDTH = 900
_SHORT_LABEL = 6
_SHORT_TITLE = 26
_LONG_LABEL = 22
_ROW = 24
_TALL_ROW = 36


def rounded(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with five significant digits, which halves the size of a page."""
    floats = rows.select_dtypes(float)
    return rows.assign(**{name: floats[name].map(lambda x: float(f"{x:.5g}")) for name in floats})


def chart(rows: pd.DataFrame) -> Any:
    return alt.Chart(rounded(rows))


def cell_names(table: pd.DataFrame, axes: list[str], *, names: bool = True) -> list[str]:
    cells = [dict(zip(axes, row, strict=True)) for row in table[axes].astype(object).to_numpy()]
    if names:
        return [runs.describe(cell) for cell in cells]
    return [", ".join(map(runs.value_text, cell.values())) for cell in cells]


def curve_rows(view: CubeView, table: pd.DataFrame, x_axis: str, panels: list[str]) -> pd.DataFrame:
    """Return a summary's drawn rows under column names of our own, whatever the axes are called."""
    drawn = table["algorithm"].isin(view.colours) & table[x_axis].isin(view.drawn_values(x_axis))
    table = table[drawn & table["mean"].notna()]
    # Within a cell the best comes last, and so is drawn on top.
    layer = table["algorithm"].map({label: -i for i, label in enumerate(view.colours)})
    table = table.iloc[np.lexsort([layer, table.groupby([*panels, x_axis], sort=False).ngroup()])]
    return table.filter(["algorithm", "mean", "low", "high", "start", "end", *COUNTS]).assign(
        x=table[x_axis],
        panel=cell_names(table, panels),
        cell=cell_names(table, [*panels, x_axis]),
        failures=table[runs.FAILURE_NAMES].sum(axis=1),
    )


def colour(view: CubeView, rows: pd.DataFrame, **options: Any) -> alt.Color:
    present = rows["algorithm"].dropna().unique().tolist()
    labels = [label for label in view.colours if label in present]
    labels = labels or present
    scale = alt.Scale(domain=labels, range=[view.colours.get(label, MUTED) for label in labels])
    options.setdefault("legend", alt.Legend(symbolType="circle", symbolStrokeWidth=0))
    return alt.Color("algorithm:N", scale=scale, title=None, **options)


def numbers(*names: str, style: str = ".3~r") -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{name}:Q", format=style) for name in names]


def tooltip(*first: Any) -> list[Any]:
    return [*first, *numbers("mean", "low", "high"), *(f"{name}:Q" for name in COUNTS)]


def value_scale(view: CubeView, rows: pd.DataFrame) -> alt.Scale:
    """Return a scale that fits the means, and as much of their intervals as leaves them legible."""
    least, most = rows["mean"].min(), rows["mean"].max()
    if (view.sign < 0 or most > 1) and least > 0 and most / least > _WIDE_RANGE:
        return alt.Scale(type="log", domain=[least / 1.5, most * 1.5], clamp=True, nice=False)
    room = max(most - least, 0.2 * abs(most)) or 1
    low = max(np.fmin(rows["low"].min(), least), least - room)
    high = min(np.fmax(rows["high"].max(), most), most + room)
    margin = 0.03 * ((high - low) or room)
    return alt.Scale(domain=[low - margin, high + margin], clamp=True, nice=False, zero=False)


def short_title(view: CubeView) -> str:
    return view.title if len(view.title) <= _SHORT_TITLE else view.asked


def y_channels(view: CubeView, rows: pd.DataFrame, title: str) -> tuple[alt.Y, alt.Y]:
    """Return the channels of the means and of their intervals' lower ends."""
    means = alt.Y("mean:Q", title=title, scale=value_scale(view, rows)).axis(tickCount=5)
    return means, alt.Y("low:Q", title=title)


def steps(values: list[Any], title: str, **scale: Any) -> alt.X:
    """Return an x channel with one evenly spaced step for each value, given as text."""
    texts = [runs.value_text(value) for value in values]
    angle = 0 if max(map(len, texts)) <= _SHORT_LABEL else -35
    axis = alt.Axis(labelAngle=angle, labelLimit=110, labelOverlap=len(texts) > MOST_TICKS)
    return alt.X("x:O", title=title, scale=alt.Scale(domain=texts, **scale), axis=axis)


def x_channel(values: list[Any], title: str) -> tuple[alt.X, Callable[[pd.Series], pd.Series]]:
    """Return an x channel, and the function that turns a column of values into its data."""
    array = np.array(values)
    if array.dtype.kind not in "iuf" or len(values) <= MOST_TICKS or np.isinf(array).any():
        return steps(values, title, padding=0.3), lambda column: column.map(runs.value_text)
    is_wide = array.min() > 0 and np.median(array) < array.mean() / 2
    scale = tight_scale(log=is_wide)
    return alt.X("x:Q", title=title, scale=scale).axis(tickCount=4), lambda column: column


def in_panels(
    view: CubeView, layers: Any, rows: pd.DataFrame, axes: list[str], narrowest: int = 135
) -> Any:
    if not axes:
        return layers
    names = list(rows["panel"].unique())
    panels = alt.Facet("panel:N", title=None, sort=names).header(labelLimit=300)
    narrowest = max(narrowest, min(round(_CHARACTER * max(map(len, names))), 300))
    size = view.cube.sizes[axes[-1]]
    fitting = range(max(1, _PAGE_WIDTH // narrowest), 0, -1)
    columns = next((n for n in fitting if n > 1 and size % n == 0), min(size, fitting[0]))
    return layers.facet(panels, columns=columns).properties(usermeta={"narrowestPanel": narrowest})


def by_dataset(view: CubeView, layers: Any, rows: pd.DataFrame, own_scales: str) -> Any:
    """Return a panel for each data set in the column `panel`; `own_scales` is "x", "y" or both."""
    if not view.datasets:
        return layers
    names = list(rows["panel"].unique())
    panels = alt.Facet("panel:N", title=None, sort=names).header(labelLimit=260)
    chart = layers.facet(panels, columns=2 if len(names) == 4 else min(len(names), 3))
    chart = chart.resolve_scale(**dict.fromkeys(own_scales, "independent"))
    return chart.properties(usermeta={"narrowestPanel": 240})


def with_ends(rows: pd.DataFrame, low: pd.Series, high: pd.Series) -> pd.DataFrame:
    """Add the ends of each bar or band, or else the mean, as an independent scale needs values."""
    return rows.assign(start=low.fillna(rows["mean"]), end=high.fillna(rows["mean"]))


def reach(gains: pd.DataFrame) -> float:
    """Return how far below zero a chart of gains goes, so that no poor method sets its scale."""
    typical = gains.filter(["mean", "low", "high"]).abs().max(axis=1).median()
    return 2 * max(typical, gains["mean"].max())


def pickable() -> tuple[alt.Parameter, Callable[[float], Any]]:
    """Return a selection by the legend, and an opacity that fades what it leaves out."""
    picked = alt.selection_point("picked", fields=["algorithm"], bind="legend", toggle="true")
    return picked, lambda usual: alt.condition(picked, alt.value(usual), alt.value(usual / 10))


def algorithm_rows(rows: pd.DataFrame) -> tuple[alt.Y, int]:
    """Return a y channel with a row for each algorithm, and the height that it needs."""
    labels = list(rows["algorithm"].unique())
    y = alt.Y("algorithm:N", title=None, scale=alt.Scale(domain=labels))
    axis: dict[str, Any] = {"ticks": False, "domain": False, "labelColor": INK, "labelPadding": 8}
    # A label that is too wide for a phone goes above its row.
    if max(map(len, labels), default=0) > _LONG_LABEL:
        return y.axis(**axis | LABELS_ABOVE), _TALL_ROW * len(labels)
    return y.axis(**axis), _ROW * len(labels)


def intervals(
    view: CubeView,
    rows: pd.DataFrame,
    title: str,
    scale: alt.Scale | None = None,
    *,
    are_gains: bool = False,
) -> Any:
    """Return a row for each algorithm, with a dot at its `mean` and a bar from `low` to `high`.

    A gain beyond `reach` becomes an arrow at the edge, with its value.
    """
    rows = rows.reset_index(drop=True)
    rows = with_ends(rows, rows["low"], rows["high"]).assign(at=rows["mean"])
    if are_gains:
        for _, part in rows.groupby(rows.get("panel", np.zeros(len(rows)))):
            floor = -reach(part)
            beyond = part.index[part["mean"] < floor]
            edge = min(floor, part["start"].drop(beyond).min())
            rows.loc[beyond, ["at", "start", "end"]] = edge
    y, height = algorithm_rows(rows)
    base = alt.Chart().encode(
        y=y, color=colour(view, rows, legend=None), tooltip=tooltip("algorithm:N")
    )
    scale = scale or alt.Scale(zero=are_gains, nice=False, padding=8)
    x = alt.X("at:Q", title=title, scale=scale).axis(tickCount=4 if "panel" in rows else 6)
    is_beyond = "datum.at > datum.mean"
    shape = alt.condition(is_beyond, alt.value("triangle-left"), alt.value("circle"))
    value = alt.condition(is_beyond, alt.Text("mean:Q", format=".2~r"), alt.value(""))
    layers = [
        base.mark_rule(strokeWidth=2.5).encode(x="start:Q", x2="end:Q"),
        base.mark_point(filled=True, size=80, opacity=1).encode(x=x, shape=shape),
    ]
    if are_gains:
        zero = alt.Chart().mark_rule(color=MUTED).encode(x=alt.datum(0))
        texts = base.mark_text(align="left", dx=9, fontSize=11).encode(
            x=x, text=value, color=alt.value(INK)
        )
        layers = [zero, *layers, texts]
    return alt.layer(*layers, data=rounded(rows), height=height)


def short(value: float) -> str:
    """Return a number that fits a tile."""
    if abs(value) >= 10:
        return f"{value:.0f}"
    return f"{value:.2f}" if abs(value) >= 0.095 else f"{value:.2g}"


def ink_on(background: str) -> str:
    """Return white or dark ink, whichever shows on a colour."""
    red, green, blue = bytes.fromhex(background[1:])
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 140 else "white"
