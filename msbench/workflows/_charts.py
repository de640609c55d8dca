"""Charts that the pages of several commands share."""

from typing import Any

import altair as alt
import pandas as pd

from msbench.report.style import INK, MUTED, date_axis, date_tooltip, on_log_scale, tight_scale


def date_lines(
    values: pd.Series, title: str, number_format: str, colours: alt.Scale | None = None
) -> alt.Chart:
    """Draw values over their dates.

    A second level of the index names each value's `line`, which needs `colours`. A third names its
    `panel`, for the caller to facet by.
    """
    levels = ["date", "line", "panel"][: values.index.nlevels]
    axis = alt.Axis(format=number_format, minExtent=44, tickCount=5)
    chart = alt.Chart(values.rename_axis(levels).reset_index(name="value"))
    value = alt.Tooltip("value:Q", title=title, format=number_format)
    chart = chart.mark_line(color=INK, strokeWidth=1.2, clip=True).encode(
        date_axis(),
        alt.Y("value:Q", title=title, axis=axis),
        tooltip=[date_tooltip(), value, *levels[1:2]],
    )
    return chart.encode(alt.Color("line:N", scale=colours, title=None)) if colours else chart


def growth_lines(grown: pd.Series, colours: alt.Scale | None = None) -> alt.Chart:
    """Draw wealth, on a logarithmic scale if it spans a factor of five and stays positive."""
    chart = date_lines(grown, "Growth of 1", ",.4~r", colours)
    y = chart.encoding.y
    is_wide = 0 < 5 * grown.min() < grown.max()
    return chart.encode(y=on_log_scale(y, grown) if is_wide else y.scale(tight_scale(log=False)))


def intervals(table: pd.DataFrame, title: str, number_format: str, colours: alt.Scale) -> Any:
    """Draw estimates as dots on their intervals, beside a line at zero.

    The columns are, in order: the row's label, the group that sets the colour, the estimate, and
    the two ends. Without those, each bar runs from zero to its dot.
    """
    numbers = ["value", "low", "high"][: table.shape[1] - 2]
    frame = table.set_axis(["row", "group", *numbers], axis=1)
    if "low" not in frame:
        frame = frame.assign(low=0, high=frame["value"])
    legend = alt.Legend(title=None) if len(colours["domain"]) > 1 else None
    base = alt.Chart(frame, height=alt.Step(16)).encode(
        alt.Y("row:N", sort=None, title=None, axis=alt.Axis(labelLimit=190)),
        alt.YOffset("group:N", sort=colours["domain"]),
        alt.Color("group:N", scale=colours, legend=legend),
        tooltip=["row:N", "group:N", *tooltips(*numbers, number_format=number_format)],
    )
    x = alt.X("low:Q", title=title, axis=alt.Axis(format=number_format, tickCount=6))
    return (
        base.mark_rule(strokeWidth=2).encode(x, x2="high:Q")
        + base.mark_circle(size=70, opacity=1).encode(x="value:Q")
        + alt.Chart().mark_rule(color=MUTED).encode(x=alt.datum(0))
    )


def tooltips(*fields: str, number_format: str = ".3~g") -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{field}:Q", format=number_format) for field in fields]
