import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bench.made_up import cube_of, spoil, study
from msbench.cube.status import Status
from msbench.report.conclusion import cautions, conclusion
from msbench.report.figures import figures
from msbench.report.style import specification
from msbench.report.view import CubeView
from msbench.workflows.report import report
from tests.browser import LAPTOP, PHONE, check_page, open_page

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
AWKWARD = ["=SUM(A1)", "</script><img src=x onerror=alert(1)>", "50% $x_1^2$ & \\ \"q\" 'r'"]
SWEEP = ["icc[switch_penalty=0]", "icc[switch_penalty=10]"]
MESSAGE = "=cmd|<b>bold</b>\n\\input{x}"
SMALL = {"states": [2, 3], "dims": [100, 250], "ics": [0.25, 0.5]}


def stored(cube, path):
    cube.to_zarr(path, mode="w")
    return path


def awkward_study():
    cube = study(8, ["icc-published", *AWKWARD, *SWEEP, "ceiling"], SMALL)
    cube = spoil(cube, (cube["algorithm"] == AWKWARD[1]) & (cube["ics"] == 0.25), message=MESSAGE)
    return spoil(cube, (cube["seed"] == 7) & (cube["states"] == 3), Status.PENDING)


@pytest.mark.parametrize("width", [PHONE, pytest.param(LAPTOP, marks=pytest.mark.long)])
def test_the_report_opens_offline_with_labels_as_text(tmp_path, width):
    report(awkward_study(), tmp_path / "report.html")
    with open_page(tmp_path / "report.html", width=width) as page:
        text = page.inner_text("body")
        assert page.locator(".chart svg").count() == 7
        assert page.locator("img, b").count() == 0
        legend = page.locator(".chart").nth(2).locator(".role-legend-label text")
        assert set(AWKWARD) < set(legend.all_text_contents())
        faded = page.locator('.mark-line path[opacity="0.1"]')
        assert faded.count() == 0
        legend.first.click(force=True)
        faded.first.wait_for(state="attached")
        legend.first.click(force=True)
        faded.first.wait_for(state="detached")
        overflow = "boxes => Math.max(...boxes.map(box => box.scrollWidth - box.clientWidth))"
        assert page.locator(".chart").evaluate_all(overflow) == 0
    for expected in (
        *AWKWARD,
        *MESSAGE.splitlines(),
        "28 of 448 runs are still pending",
        "Published tables",
    ):
        assert expected in text


def test_an_algorithm_keeps_its_colour_in_every_figure_and_selection():
    def colours(node):
        if isinstance(node, dict):
            if node.get("field") == "algorithm" and "range" in node.get("scale", {}):
                yield from zip(node["scale"]["domain"], node["scale"]["range"], strict=True)
            node = list(node.values())
        for child in node if isinstance(node, list) else []:
            yield from colours(child)

    cube = awkward_study()
    charts = [*figures(cube).values(), *figures(cube.sel(algorithm=SWEEP, states=2)).values()]
    pairs = set(colours([specification(chart) for chart in charts]))
    assert len(pairs) == len(dict(pairs)) == len({colour for _, colour in pairs}) == 7


def test_the_command_saves_figures_and_tables(cli, tmp_path):
    cube = study(3, [AWKWARD[0], "../b[x=0]", "../b[x=1]"], {})
    path = stored(spoil(cube, cube["seed"] == 0, message=MESSAGE), tmp_path / "cube.zarr")
    files = tmp_path / "files"
    result = cli(
        "report", path, "--out", tmp_path / "r.html", "--figures", files, "--tables", files
    )
    assert result.code == 0
    assert "3 of 9 runs failed" in result.out
    assert (files / "leaderboard.png").read_bytes().startswith(b"\x89PNG")
    assert (files / "sweep-_b-x.pdf").read_bytes().startswith(b"%PDF")
    failures = pd.read_csv(files / "failures.csv")
    assert failures.loc[0, ["algorithm", "message"]].tolist() == ["'=SUM(A1)", f"'{MESSAGE}"]
    assert r"\input" not in (files / "failures.tex").read_text()
    assert "<b>" not in (files / "failures.md").read_text()


def test_compare_exits_1_on_a_loss(cli, tmp_path):
    cube = study(6, ["a", "b"], SMALL)
    before = stored(cube, tmp_path / "before.zarr")
    cube["ari"].values[..., 1] *= 0.7
    after = stored(cube, tmp_path / "after.zarr")
    lost, gained = cli("compare", before, after), cli("compare", after, before)
    assert (lost.code, lost.out.splitlines()[-1]) == (1, "Significant loss: b (ari).")
    assert (gained.code, gained.out.splitlines()[-1]) == (0, "No significant loss.")


@pytest.mark.parametrize("command", ["report", "compare"])
def test_what_is_no_usable_cube_gets_a_clear_message(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    cube = study(2, ["a"], {})
    good = stored(cube, tmp_path / "good.zarr")
    (tmp_path / "notes.csv").write_text("a,b\n")
    cases = {
        tmp_path / "missing.zarr": "missing.zarr",
        tmp_path / "notes.csv": "cube",
        stored(cube.drop_attrs(), tmp_path / "other.zarr"): "cube",
        stored(cube.assign_attrs(msbench_format=99), tmp_path / "newer.zarr"): "newer",
    }
    for path, cause in cases.items():
        result = cli(command, path, *([good] if command == "compare" else []))
        assert (result.code, result.out) == (2, "")
        assert cause in result.err
    assert not list(tmp_path.glob("*.html"))


def test_the_report_overwrites_only_html(cli, tmp_path):
    (tmp_path / "study.toml").write_text("seeds = 1")
    cube = stored(study(2, ["a"], {}), tmp_path / "cube.zarr")
    assert cli("report", cube, "--out", tmp_path / "study.toml").code == 2
    assert (tmp_path / "study.toml").read_text() == "seeds = 1"


def said(cube):
    analysed = CubeView(cube)
    return " ".join([*conclusion(analysed), *cautions(analysed)])


def test_the_conclusion_claims_only_what_the_tests_support():
    values = np.array([0.5, 0.8, 0.8, 0.9]) + np.random.default_rng(1000).normal(0, 0.01, (10, 4))
    cube = cube_of(values, [*"abc", "ceiling"])
    assert "cannot tell it apart" in said(cube)
    assert "clearly ahead of a," in said(cube.drop_sel(algorithm="c"))
    assert "89% of the ceiling" in said(cube.drop_sel(algorithm="c"))
    assert "One seed gives no intervals" in said(cube.sel(seed=0))
    assert said(cube_of(values, list("abcd"), better="lower")).startswith("a leads")


def test_clear_wins_are_named_and_perfect_runs_draw_no_band(tmp_path):
    values = np.random.default_rng(1000).normal([[0.8, 0.5], [0.6, 0.6], [0, 0]], 0.02, (10, 3, 2))
    values[:, 2] = 1
    cube = cube_of(values, ["a", "b"], {"ics": [0.25, 0.5, 1.0]})
    assert "in 1 of 3 cells. a wins at (ics=0.25)." in said(cube)
    report(cube, tmp_path / "report.html")
    assert "ics is the intra-cluster strength" in (tmp_path / "report.html").read_text("utf-8")
    (rows,) = specification(figures(cube)["accuracy"])["datasets"].values()
    rows = pd.DataFrame(rows).query("algorithm == 'a'")
    half = stats.t.ppf(0.975, 9) * stats.sem(values[..., 0])
    assert (rows["end"] - rows["start"]).tolist() == pytest.approx(2 * half, abs=1e-4)
    assert rows["low"].iloc[-1] < rows["start"].iloc[-1] == 1


def test_the_section_on_time_is_never_empty(tmp_path):
    report(study(3, ["a"], {}), tmp_path / "report.html")
    assert "Time per run" in (tmp_path / "report.html").read_text("utf-8")


def no_truth():
    cube = study(3, ["a", "b"], SMALL)
    return cube.assign(ari=cube["ari"] * np.nan, n_switches=cube["ari"].drop_attrs() * 30)


def two_processors():
    cube = study(4, ["a", "b"], SMALL)
    cube["processor"].attrs["models"].append("Chip B")
    cube["processor"][2:] = 2
    return cube


def errors_on_named_markets():
    grid = {"market.kind": ["random-walk", AWKWARD[2], "constructor"], "mean": [0.0, 1.0]}
    values = np.random.default_rng(1000).lognormal([-4, -1, 2], 0.5, (5, 3, 2, 3))
    return cube_of(values, list("abc"), grid, metric="mse", better="lower")


def barely_started():
    cube = study(5, ["a", *SWEEP], SMALL)
    return spoil(cube, (cube["seed"] > 0) | (cube["states"] > 2), Status.PENDING)


def only(status):
    cube = study(2, ["a", *SWEEP], SMALL)
    return spoil(cube, cube["seed"] >= 0, status)


def one_always_fails():
    cube = study(3, ["icc-published", *SWEEP], SMALL)
    return spoil(cube, cube["algorithm"] != SWEEP[0], Status.TIMEOUT)


MANY = [f"jump[penalty={p},width={w}]" for p in range(10) for w in (1, 2, 4)]
SHAPES = {
    "no truth": (no_truth, "No algorithm has a value of ari"),
    "two processors": (two_processors, "Times pool 2 processors"),
    "named markets": (errors_on_named_markets, "lower is better"),
    "named axis": (lambda: study(3, ["a", "constructor"], {"kind": AWKWARD}), "Across the grid"),
    "no direction": (lambda: cube_of(np.ones((2, 1)), ["a"], better="neither"), "To rank, choose"),
    "one run": (lambda: study(1, ["a"], {}), "a has a mean of"),
    "only the ceiling": (lambda: study(2, ["ceiling"], SMALL), "ceiling has a mean of"),
    "barely started": (barely_started, "covers the 4 of 8 cells"),
    "not started": (lambda: only(Status.PENDING), "nothing to conclude"),
    "all failed": (lambda: only(Status.FAILED), "48 of 48 runs failed"),
    "one always fails": (one_always_fails, "48 of 72 runs failed"),
    "many labels": (lambda: study(4, ["a", *MANY], SMALL), "Figures show 2 of the 31"),
    "many axes": (
        lambda: study(2, ["a", "b"], {**SMALL, "noise": [0.0, 1.0], "ics": np.linspace(0, 1, 90)}),
        "Averaged over noise",
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shape", "in_browser"),
    [
        *((shape, False) for shape in ("no truth", "one run", "all failed")),
        *(pytest.param(shape, True, marks=pytest.mark.long) for shape in SHAPES),
    ],
)
def test_the_report_adapts(tmp_path, shape, in_browser):
    make, expected = SHAPES[shape]
    path = tmp_path / "report.html"
    report(make(), path)
    text = check_page(path, width=PHONE) if in_browser else path.read_text().split("<footer>")[0]
    assert expected in text
    assert ">nan" not in text
    assert " nan" not in text
