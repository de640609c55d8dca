import re
from io import BytesIO

import altair as alt
import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from msbench.errors import InputError
from msbench.report import style
from msbench.report.page import Page
from msbench.workflows._charts import date_lines
from tests.browser import PHONE, check_page, open_page

AWKWARD = [
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>",
    "a.b[0] \"q\" \\ 'r'",
    "{{ 7*7 }}",
]


def lines(names):
    frame = pd.DataFrame(
        [
            (name, x, x * i, f"panel {p}")
            for i, name in enumerate(names)
            for x in range(3)
            for p in range(4)
        ],
        columns=["name", "x", "y", "panel"],
    )
    colour = alt.Color("name:N", scale=style.colour_scale(names), title=None)
    chart = alt.Chart(frame).mark_line(point=True)
    return chart.encode(x="x:Q", y="y:Q", color=colour, tooltip=["name:N", "y:Q"])


def sample_page():
    page = (
        Page(AWKWARD[0], subtitle=AWKWARD[1]).lead(*AWKWARD).facts({AWKWARD[0]: 2, "Days": 25160})
    )
    page.section(AWKWARD[0]).text(AWKWARD[0]).notes(AWKWARD, warning=True)
    page.table(pd.DataFrame({name: [0.5, np.nan] for name in AWKWARD}, index=AWKWARD[:2]))
    page.chart(lines(AWKWARD), AWKWARD[0])
    page.chart(lines(list("abc")).properties(height=120).facet("panel:N", columns=4))
    return page.charts([lines(["a"]), alt.vconcat(lines(["b"]), lines(["b"]))])


def test_text_stays_text_and_charts_fit_a_phone(tmp_path):
    with open_page(sample_page().write(tmp_path / "page.html"), width=PHONE) as page:
        assert page.title() == AWKWARD[0]
        assert page.locator("img").count() == 0
        legend = page.locator(".chart").first.locator(".role-legend-label text")
        assert legend.all_text_contents() == AWKWARD
        overflow = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
        assert page.locator(".chart").evaluate_all(overflow) == [0, 0, 0, 0]
        page.locator(".mark-symbol.role-mark path").nth(11).hover(force=True)
        assert AWKWARD[0] in page.inner_text("#tooltip")


def dated_page(tmp_path):
    values = pd.Series(np.arange(100) / 100, pd.date_range("2020-01-01", periods=100))
    return Page("t").chart(date_lines(values, "Risk", ".0%")).write(tmp_path / "page.html")


def test_a_tap_near_a_line_shows_its_figures_until_a_tap_elsewhere(tmp_path):
    device = {"has_touch": True, "is_mobile": True, "timezone_id": "America/Los_Angeles"}
    with open_page(dated_page(tmp_path), width=PHONE, **device) as page:
        line, tooltip = page.locator(".mark-line path").bounding_box(), page.locator("#tooltip")
        page.touchscreen.tap(line["x"] + line["width"] - 1, line["y"] - 10)
        tooltip.wait_for()
        assert tooltip.inner_text() == "date: 2020-04-09\nRisk: 99%"
        assert tooltip.bounding_box()["x"] + tooltip.bounding_box()["width"] <= PHONE
        page.locator("h1").tap()
        tooltip.wait_for(state="hidden")


def test_charts_stay_legible_under_an_automatic_dark_theme(tmp_path):
    with open_page(dated_page(tmp_path), color_scheme="dark") as page:
        light = page.screenshot()
        devtools = page.context.new_cdp_session(page)
        devtools.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
        assert page.screenshot() == light
        # Without the page's opt-out, this browser does darken it.
        page.locator("meta[name=color-scheme]").evaluate("meta => meta.remove()")
        assert page.screenshot() != light


def test_print_keeps_tables_whole_and_headings_with_them(tmp_path):
    page = Page("t")
    for part, n_rows in enumerate([3, 9, 14, 19, 60, 17, 11, 20]):
        cells = [[f"p{part}r{row}c{column}e" for column in range(14)] for row in range(n_rows)]
        page.section(f"Section {part}").table(pd.DataFrame(cells), folded="More" * (part % 2))
    path = page.write(tmp_path / "page.html")
    with open_page(path) as opened:
        printed = PdfReader(BytesIO(opened.pdf(format="A4")))
        assert opened.locator("details[open]").count() == 0
    sheets = [sheet.extract_text() for sheet in printed.pages]
    cell = re.compile(r"p\dr\d+c\d+e")
    assert set(cell.findall("".join(sheets))) == set(cell.findall(path.read_text("utf-8")))
    for part in range(8):
        assert any(f"Section {part}" in sheet and f"p{part}r0c0e" in sheet for sheet in sheets)


def test_thinning_keeps_real_rows_and_every_stretchs_extremes():
    rng = np.random.default_rng(1000)
    line = pd.Series(rng.standard_t(3, 5000), pd.date_range("2000", periods=5000))
    kept = style.thinned(line, 50)
    assert len(kept) <= 102
    assert kept.equals(line[kept.index])
    for start in range(0, 5000, 100):
        stretch = line.iloc[start : start + 100]
        assert {stretch.idxmin(), stretch.idxmax()} <= set(kept.index)
    assert style.thinned(line.mask(line > 0), 5000).equals(line[line <= 0])


def test_the_browser_check_notices_a_console_error(tmp_path):
    (tmp_path / "page.html").write_text("<script>console.error('broken')</script>")
    with pytest.raises(AssertionError, match="broken"):
        check_page(tmp_path / "page.html")


def test_cells_are_formatted_by_kind():
    frame = pd.DataFrame(
        {
            "share": [0.256, np.nan],
            "year": [2020, 123456],
            "x": [0.012345, 12345.6],
            "ok": [True, False],
        },
        index=pd.to_datetime(["2020-01-02", "2020-01-03"]),
    )
    html = Page("t").table(frame, formats={"share": ".1%"}).html()
    for cell in (
        "2020-01-02",
        "25.6%",
        "\N{EN DASH}",
        "2020",
        "123,456",
        "0.0123",
        "12,346",
        "yes",
    ):
        assert f">{cell}</td>" in html


def test_rows_left_out_are_counted():
    html = Page("t").table(pd.DataFrame({"x": range(30)}), max_rows=10).html()
    assert html.count("<td") == 10
    assert "The first 10 of 30 rows." in html


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<svg")]
)
def test_figures_are_saved_by_suffix(tmp_path, suffix, start):
    assert style.save(lines(AWKWARD), tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_an_unknown_figure_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        style.save(lines(["a"]), tmp_path / "a.bmp")


def test_names_of_javascript_built_ins_are_drawn_as_text(tmp_path):
    names = ["constructor", "__proto__", "toString"]
    bars = (
        alt.Chart(pd.DataFrame({"name": names, "value": [1, 2, 3]}))
        .mark_bar()
        .encode(alt.X("value:Q", title="valueOf"), alt.Y("name:N", sort=names))
    )
    text = check_page(Page("Names").chart(bars).write(tmp_path / "page.html"))
    assert all(name in text for name in [*names, "valueOf"])


def test_a_page_carries_the_licences_and_the_vega_lite_that_altair_writes_for(tmp_path):
    path = Page("t").chart(lines(["a"])).write(tmp_path / "page.html")
    assert "University of Washington Interactive Data Lab" in path.read_text(encoding="utf-8")
    with open_page(path) as page:
        assert page.evaluate("vegaLite.version").split(".")[0] == alt.VEGALITE_VERSION.split(".")[0]
