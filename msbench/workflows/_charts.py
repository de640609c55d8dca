"""Charts that the pages of several commands share."""

from typing import Any

import altair as alt
import pandas as pd

from msbench.report.style import INK, date_axis


def date_lines(
    values: pd.Series, title: str, number_format: str, colours: alt.Scale | None = None, **y: Any
) -> alt.Chart:
    """Draw values over their dates. `y` holds further properties of that channel.

    A second level of the index names each value's `line`, which needs `colours`. A third names its
    `panel`, for the caller to facet by.
    """
    levels = ["date", "line", "panel"][: values.index.nlevels]
    axis = alt.Axis(format=number_format, minExtent=44, tickCount=5)
    chart = alt.Chart(values.round(5).rename_axis(levels).reset_index(name="value"))
    tooltip = ["date:T", alt.Tooltip("value:Q", title=title, format=number_format)]
    chart = chart.mark_line(color=INK, strokeWidth=1.2, clip=True).encode(
        date_axis(), alt.Y("value:Q", title=title, axis=axis, **y), tooltip=tooltip + levels[1:2]
    )
    return chart.encode(alt.Color("line:N", scale=colours, title=None)) if colours else chart
