"""How every figure looks: colours, chart defaults, and saving as PNG, PDF or SVG.

Users' text belongs in a chart's *data*, never in a field name or an expression: pass long-form
frames whose column names are your own (`asset`, `value`), and Vega keeps every value as text.
"""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import psutil

from msbench.errors import InputError

INK = "#1c2530"
MUTED = "#5b6675"
FAINT = "#c5ccd6"
BAD = "#c2372e"
# The first seven follow Okabe and Ito, so colour-blind readers can tell them apart.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9",
    "#6a3d9a", "#8c564b", "#9aa312", "#e7298a", "#17405c", "#7fcdbb",
    "#fb9a99", "#7a0c2e", "#b39ddb", "#3d6b1f", "#d9c27a", "#00b3c7",
)  # fmt: skip
ACCENT = PALETTE[0]
_CALM_TO_STRESSED = ("#3b83bd", "#6fbfa8", "#e9c046", "#ee8a3a", "#c8372d", "#6d1a45")
_STATE_STEPS = {1: [0], 2: [0, 4], 3: [0, 2, 4], 4: [0, 1, 3, 4], 5: range(5), 6: range(6)}

_FIGURE_WIDTH = 720
# Vega looks text up in plain JavaScript objects, which all have these keys already.
_INHERITED_KEYS = frozenset({
    "constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString",
    "toString", "valueOf", "__proto__", "__defineGetter__", "__defineSetter__",
    "__lookupGetter__", "__lookupSetter__",
})  # fmt: skip
_LABELS = {"labelColor": MUTED, "labelFontSize": 12, "titleColor": INK, "titleFontSize": 12}
_CONFIG: dict[str, Any] = {
    "font": "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "aria": False,
    "view": {"stroke": None, "continuousHeight": 260},
    "title": {"anchor": "start", "color": INK, "fontSize": 14, "subtitleColor": MUTED},
    "axis": _LABELS
    | {
        "domainColor": FAINT,
        "tickColor": FAINT,
        "gridColor": "#edf0f4",
        "titleFontWeight": "normal",
        "labelOverlap": True,
        "labelSeparation": 6,
    },
    "axisYBand": {"labelOverlap": False},
    "legend": _LABELS | {"orient": "top", "labelColor": INK, "labelLimit": 280, "symbolOpacity": 1},
    "header": _LABELS | {"labelColor": INK, "labelFontWeight": "bold", "labelPadding": 4},
    "mark": {"color": ACCENT},
    "text": {"color": INK},
    "line": {"strokeWidth": 1.8},
    "range": {"category": list(PALETTE)},
}


def colour_scale(names: Iterable[Any]) -> alt.Scale:
    """Return a scale that ties each name to a colour. Share it between the figures of a page."""
    domain = list(names)
    return alt.Scale(domain=domain, range=[PALETTE[i % len(PALETTE)] for i in range(len(domain))])


def tight_scale(*, log: bool) -> alt.Scale:
    """Return a scale that ends where the data do."""
    return alt.Scale(type="log", nice=False) if log else alt.Scale(zero=False, nice=False)


def on_log_scale(channel: Any, values: pd.Series) -> Any:
    """Put a channel on a logarithmic scale, with round ticks that are few enough to be labelled."""
    low, high = values.min() / 1.2, values.max() * 1.2
    multiples = (1,) if high / low > 300 else (1, 3) if high / low > 30 else (1, 2, 5)
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    ticks = [multiple * 10.0**power for power in powers for multiple in multiples]
    scaled = channel.scale(type="log", domain=[low, high], nice=False)
    return scaled.axis(values=[tick for tick in ticks if low <= tick <= high], format=",~g")


def state_colours(n_states: int) -> list[str]:
    """Return a colour for each state, from calm blue to stressed red.

    >>> state_colours(2)
    ['#3b83bd', '#c8372d']
    """
    if n_states in _STATE_STEPS:
        return [_CALM_TO_STRESSED[step] for step in _STATE_STEPS[n_states]]
    return ramp(_CALM_TO_STRESSED, n_states)


def ramp(stops: Sequence[str], steps: int) -> list[str]:
    """Return colours evenly spaced along a line through the `stops`.

    >>> ramp(["#000000", "#0000fe"], 3)
    ['#000000', '#00007f', '#0000fe']
    """
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    at = np.linspace(0, len(stops) - 1, steps)
    mixed = np.array([np.interp(at, range(len(stops)), channel) for channel in channels])
    return [f"#{colour.tobytes().hex()}" for colour in mixed.T.round().astype(np.uint8)]


def state_scale(names: Iterable[Any]) -> alt.Scale:
    """Return the colour scale for states, given their values in the data, calmest first."""
    domain = list(names)
    return alt.Scale(domain=domain, range=state_colours(len(domain)))


def _config(chart: Any) -> dict[str, Any]:
    """Return the house style, overlaid with the chart's own."""
    own = {} if chart.config is alt.Undefined else chart.config.to_dict()
    return own | {
        key: value | own.get(key, {}) if isinstance(value, dict) else own.get(key, value)
        for key, value in _CONFIG.items()
    }


def _without_inherited_keys(part: Any) -> Any:
    """Add an invisible character to each text that Vega would take for a JavaScript built-in."""
    if isinstance(part, str):
        return f"{part}\N{WORD JOINER}" if part in _INHERITED_KEYS else part
    if isinstance(part, dict):
        return {key: _without_inherited_keys(value) for key, value in part.items()}
    return [_without_inherited_keys(item) for item in part] if isinstance(part, list) else part


def specification(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """Return the chart's Vega-Lite specification, with its data inline and the house style."""
    with alt.data_transformers.enable("default", max_rows=None):
        return _without_inherited_keys(chart.to_dict(validate=False)) | {"config": _config(chart)}


def standalone(chart: Any) -> Any:
    """Return a chart in the house style and at a fixed width, for a notebook or a file."""
    columns = getattr(chart, "columns", None)
    width = _FIGURE_WIDTH // (columns if isinstance(columns, int) else 1)
    config = _config(chart)
    config["view"] = {"continuousWidth": width, "discreteWidth": width} | config["view"]
    config["legend"] = {"columns": 5} | config["legend"]
    return chart.configure(**config)


_ENGINE_TRIAL = """
import resource, sys, vl_convert
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
vl_convert.vegalite_to_svg({"mark": "point"})
"""


@cache
def _check_engine() -> None:
    """Refuse to start vl-convert's JavaScript engine where it would abort the process.

    It reserves over 64 GB of addresses, so under a limit it is first tried in another process.
    """
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else None
    if limit is None or limit == psutil.RLIM_INFINITY:
        return
    trial = [sys.executable, "-c", _ENGINE_TRIAL, str(limit - process.memory_info().vms)]
    if subprocess.run(trial, capture_output=True).returncode:
        raise InputError(
            f"cannot save figures as PNG, PDF or SVG under `ulimit -v` of {limit / 2**30:.3g} GB: "
            "the program that draws them reserves more address space than that. Lift the limit, "
            "or save them on another machine. HTML reports work under the limit."
        )


def save(chart: alt.TopLevelMixin, path: str | Path) -> Path:
    """Write a chart to a file, in the style of the reports.

    Parameters
    ----------
    chart : Altair chart
        One of `figures`, or your own.
    path : str or Path
        The file, whose suffix chooses PNG, PDF or SVG.

    Returns
    -------
    Path
        The file written.
    """
    import vl_convert

    _check_engine()
    path = Path(path)
    spec = specification(standalone(chart))
    # vl-convert draws with its newest Vega-Lite, as it may not have the one that Altair names.
    options: dict[str, Any] = {"allowed_base_urls": []}
    match path.suffix.lower():
        case ".png":
            content = vl_convert.vegalite_to_png(spec, scale=2, **options)
        case ".pdf":
            content = vl_convert.vegalite_to_pdf(spec, **options)
        case ".svg":
            content = vl_convert.vegalite_to_svg(spec, **options).encode()
        case _:
            raise InputError(f"cannot save a figure as {path.name!r}; use .png, .pdf or .svg.")
    path.write_bytes(content)
    return path


# Every label carries its year, since crowded labels are dropped.
_DATE_LABEL = (
    "timeFormat(datum.value, "
    "date(datum.value) > 1 ? '%e %b %Y' : month(datum.value) > 0 ? '%b %Y' : '%Y')"
)


def thinned(line: pd.Series, stretches: int = 750) -> pd.Series:
    """Keep a line's ends, and the lowest and the highest row in each of so many stretches.

    Every value stays on its own date, and no peak or crash is lost.

    >>> thinned(pd.Series([3, 9, 4, 1, 5, 6, 7, 8]), stretches=1).to_dict()
    {0: 3, 1: 9, 3: 1, 7: 8}
    """
    known = line.dropna()
    rows = np.arange(len(known))
    groups = known.set_axis(rows).groupby(rows * stretches // max(len(rows), stretches))
    return known.iloc[np.unique([*rows[:1], *groups.idxmin(), *groups.idxmax(), *rows[-1:]])]


def thinned_lines(lines: pd.DataFrame, stretches: int) -> pd.Series:
    """Return every column `thinned`, indexed by date and then by column."""
    stacked = pd.concat({name: thinned(line, stretches) for name, line in lines.items()})
    return stacked.reorder_levels([-1, *range(lines.columns.nlevels)])


def date_axis(field: str = "date") -> alt.X:
    axis = alt.Axis(grid=False, labelExpr=_DATE_LABEL, tickCount=5)
    return alt.X(f"{field}:T", title=None, axis=axis)


def date_tooltip(field: str = "date") -> alt.Tooltip:
    return alt.Tooltip(f"{field}:T", format="%Y-%m-%d")
