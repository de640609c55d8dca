"""One self-contained HTML page, built block by block. Every string given to it stays text.

    page = Page("Market states", subtitle="prices.csv, 2015 to 2024")
    page.lead("The market has been calm since 3 May.")
    page.facts({"States": 2, "Days": "2,516"})
    page.section("History")
    page.chart(alt.Chart(frame).mark_line().encode(x="date:T", y="level:Q", tooltip=[...]))
    page.table(frame, formats={"volatility": ".1%"}, caption="Annualised.")
    page.notes(model.notes_)
    page.write("report.html")

`msbench.report.style` has the colours, and says how to keep users' text safe inside a chart.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import altair as alt
import jinja2
import pandas as pd

from msbench import __version__
from msbench._tables import Format, cell_text, columns_of
from msbench.report.style import specification


class Page:
    """A report. Blocks appear in the order they are added, and each method returns the page."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self.subtitle = subtitle
        self._blocks: list[dict[str, Any]] = []

    def section(self, title: str) -> Self:
        """Start a section. With three or more, the page gets a row of links to them."""
        return self._add("section", title=title)

    def heading(self, title: str) -> Self:
        """Add a heading within a section."""
        return self._add("heading", title=title)

    def lead(self, *paragraphs: str) -> Self:
        """Add the conclusion, set apart in a box with its first paragraph in large type."""
        return self._add("lead", paragraphs=paragraphs)

    def text(self, text: str) -> Self:
        """Add a paragraph."""
        return self._add("text", text=text)

    def facts(self, facts: Mapping[str, object]) -> Self:
        """Add a row of tiles, each a short value under its name."""
        return self._add("facts", facts={name: cell_text(value) for name, value in facts.items()})

    def notes(self, notes: Iterable[str], *, warning: bool = False) -> Self:
        """Add a list of sentences, in an amber box if `warning`. An empty list adds nothing."""
        items = list(notes)
        return self._add("notes", notes=items, warning=warning) if items else self

    def table(
        self,
        frame: pd.DataFrame,
        caption: str = "",
        *,
        shown: Mapping[str, tuple[str, Format]] | None = None,
        formats: Mapping[Any, Format] | None = None,
        floats: Format = cell_text,
        index: bool | None = None,
        colours: Mapping[Any, str] | None = None,
        folded: str = "",
        max_rows: int = 500,
    ) -> Self:
        """Add a table, which scrolls within the page when it is wide or long.

        `formats` maps a column to a format specification (".1%") or a function. Other floats get
        `floats`, by default three significant digits. Midnight timestamps show as dates, and
        missing values as a dash. `shown`, in place of `formats`, picks the columns and gives each
        a title and a format; those that the frame lacks are skipped.
        The index is shown unless it is an unnamed one of integers; `index` overrides that.
        `colours` maps values of the first column shown to a swatch beside them. With `folded`,
        the table is hidden behind that line until clicked. Rows past `max_rows` are only counted.
        """
        if shown:
            titles = {name: title for name, (title, _) in shown.items()}
            frame, formats = frame.filter(shown).rename(columns=titles), dict(shown.values())
        columns = columns_of(frame.head(max_rows), formats, floats=floats, index=index)
        if len(frame) > max_rows:
            caption = f"{caption} The first {max_rows:,} of {len(frame):,} rows.".strip()
        colour_of = {cell_text(value): colour for value, colour in (colours or {}).items()}
        swatches = [colour_of.get(cell) for cell in columns[0].cells] if columns else []
        return self._add(
            "table", columns=columns, swatches=swatches, caption=caption, folded=folded
        )

    def chart(self, chart: alt.TopLevelMixin, caption: str = "") -> Self:
        """Add an Altair chart in the house style. Encode `tooltip` to give it hover values.

        Leave `width` unset, and a single, layered or vertically concatenated chart fills the page
        at any size. A wrapped facet (`.facet("panel:N", columns=3)`) shares the width between its
        panels and takes fewer columns on a phone; `usermeta={"narrowestPanel": pixels}` says when.
        Any other chart keeps its size and scrolls sideways. Legends at the top wrap to fit. All
        data is embedded: round it, and keep it to some tens of thousands of rows.
        """
        return self.charts([chart], caption)

    def charts(self, charts: Iterable[alt.TopLevelMixin], caption: str = "") -> Self:
        """Add charts side by side, or one under another on a phone."""
        return self._add("charts", specs=[specification(c) for c in charts], caption=caption)

    def html(self) -> str:
        """Return the whole page."""
        has_charts = any(block["kind"] == "charts" for block in self._blocks)
        return _template().render(
            title=self.title,
            subtitle=self.subtitle,
            blocks=self._blocks,
            vega=_vega() if has_charts else "",
            version=__version__,
        )

    def write(self, path: str | Path) -> Path:
        """Write the page, making its folder if need be, and return its path."""
        path = Path(path)
        html = self.html()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, encoding="utf-8", errors="replace")
        return path

    def _add(self, kind: str, **content: Any) -> Self:
        self._blocks.append({"kind": kind, **content})
        return self


def titled(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table whose column names read as titles: mean_spell becomes Mean spell."""
    return frame.rename(columns=lambda name: name.replace("_", " ").capitalize())


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("msbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("base.html")


@cache
def _vega() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script, headed by their licences.

    They ship with msbench because vl-convert would start a JavaScript engine to bundle them.
    """
    licences, *scripts = (
        files("msbench.report").joinpath("templates", "vega", name).read_text(encoding="utf-8")
        for name in ("LICENSES.txt", "vega.min.js", "vega-lite.min.js", "vega-embed.min.js")
    )
    return "\n".join([f"/*\n{licences}*/", *scripts])
