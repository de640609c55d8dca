import json
import logging
from itertools import permutations
from statistics import correlation

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from msbench.graphs import StudentLaplacian
from msbench.graphs.correlations import Correlations
from msbench.tasks.graphs import TASK, sectors
from msbench.workflows.graph import graph
from msbench.workflows.graph.layout import place
from tests.browser import LAPTOP, PHONE, check_page, open_page

NAMES = ["=1+1", "<img src=x onerror=alert(1)>", "A&B", "D", "E", "F", "G", "H"]
GROUPS = ["<b>left</b>"] * 4 + ["right"] * 4


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two groups of four. In state 2, which is wilder, asset D moves with the other group."""
    rng = np.random.default_rng(0)
    states = np.repeat([0, 2, 5], [250, 145, 5])
    factors = rng.normal(size=(400, 2))
    returns = factors.repeat(4, axis=1)
    returns[states == 2, 3] = factors[states == 2, 1]
    returns = (returns + 0.6 * rng.normal(size=(400, 8))) * np.where(states == 2, 0.015, 0.01)[
        :, None
    ]
    dates = pd.bdate_range("2020-01-01", periods=400, name="date")
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, NAMES).to_csv("prices.csv")
    pd.DataFrame({"asset": NAMES, "group": GROUPS}).to_csv("groups.csv", index=False)
    pd.DataFrame({"state": states, "probability": 0.9}, dates).to_csv("states.csv")
    return tmp_path


def test_the_files_hold_the_estimators_graph_and_names_stay_text(cli, folder):
    ran = cli(
        "graph", "prices.csv", "--out", "out", "--components", 2, "--groups", "groups.csv", "--json"
    )
    answer = json.loads(ran.out)
    assert (ran.code, answer["ari"], answer["converged"]) == (0, 1, True)
    assert answer["modularity"] == pytest.approx(0.5)
    assert [node["asset"] for node in answer["nodes"]] == NAMES

    returns = np.log(pd.read_csv("prices.csv", index_col=0)).diff().dropna()
    expected = StudentLaplacian(2).fit(returns).graph_.edges()
    edges, nodes = pd.read_csv("out/edges.csv"), pd.read_csv("out/nodes.csv")
    expected["correlation"] = [returns[a].corr(returns[b]) for a, b, _ in expected.to_numpy()]
    pd.testing.assert_frame_equal(edges, expected.replace("=1+1", "'=1+1"), atol=1e-6)
    assert nodes.to_dict("list") == {
        "asset": ["'=1+1", *NAMES[1:]],
        "component": [0] * 4 + [1] * 4,
        "group": GROUPS,
    }
    network = nx.read_graphml("out/graph.graphml")
    assert network.nodes["A&B"] == {"component": 0, "group": "<b>left</b>"}
    assert network.size("weight") == pytest.approx(4)


@pytest.mark.parametrize("method", TASK.algorithms)
def test_every_method_runs(cli, folder, method):
    assert cli("graph", "prices.csv", "--out", "out", "--method", method).code == 0
    assert len(pd.read_csv("out/edges.csv")) >= 7


def codes(ran):
    return json.loads(ran.out)["codes"]


def write_book(returns):
    dates = pd.bdate_range("2020-01-01", periods=len(returns), name="date")
    (100 * np.exp(returns.cumsum() / 100)).set_axis(dates).to_csv("prices.csv")


def hedged_book():
    index, rates, *noise = np.random.default_rng(0).normal(size=(8, 600))
    drivers = {"index": index, "tech": index, "fear": -2 * index, "bond": rates, "yield": -rates}
    returns = pd.DataFrame(drivers | {"alone": 0})
    return returns + np.transpose(noise) * [0.1, 0.9, 1, 0.5, 0.5, 1]


@pytest.mark.parametrize("options", [[], ["--components", 2], ["--method", "gle"]], ids=str)
def test_hedges_are_linked_by_negative_edges_and_lead_the_report(cli, folder, options):
    write_book(hedged_book())
    ran = cli("graph", "prices.csv", "--out", "out", *options)
    against = ran.out.index("index and fear move most against each other (correlation -0.90)")
    assert against < ran.out.index("index and tech move most closely") < ran.out.index("6 assets")
    network = nx.read_graphml("out/graph.graphml")
    for one, other, sign in (("index", "fear", -1), ("bond", "yield", -1), ("index", "tech", 1)):
        assert sign * network[one][other]["weight"] > 0.2
        assert sign * network[one][other]["correlation"] > 0.6
    assert pd.read_csv("out/edges.csv")["weight"].abs().is_monotonic_decreasing


def test_an_asset_and_its_hedge_alone_make_a_graph_whose_page_shows_the_sign(cli, folder):
    write_book(hedged_book()[["index", "fear"]])
    assert cli("graph", "prices.csv", "--out", "out", "--states", "states.csv").code == 0
    assert pd.read_csv("out/edges.csv")["weight"].item() == pytest.approx(-1)
    with open_page(folder / "out/report.html") as page:
        assert page.locator(".chart").first.locator("line[stroke-dasharray='5,3']").count() == 1


def test_noise_is_not_said_to_move_together(cli, folder):
    write_book(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 12))).add_prefix("S"))
    assert cli("graph", "prices.csv", "--out", "out").out.startswith("No two assets clearly")


@pytest.mark.parametrize("missing", [0, 0.3])
def test_correlations_use_the_dates_that_both_assets_have(missing):
    returns = hedged_book().mask(np.random.default_rng(0).random((600, 6)) < missing) + 5
    matrix = Correlations(returns).matrix
    for one, other in permutations(returns, 2):
        pair = returns[[one, other]].dropna().to_numpy().T
        assert matrix.at[one, other] == pytest.approx(correlation(*pair))
    assert np.isnan(np.diag(matrix)).all()


def test_the_index_and_the_vix_share_the_heaviest_edge(cli, shared, tmp_path):
    names = ["spx_stooq.csv.gz", "vix_daily.csv", "OVXCLS.csv", "wti_daily.csv", "DTWEXBGS.csv"]
    files = [shared / "data/macro" / name for name in names]
    assert cli("graph", *files, "--start", 2008, "--end", 2025, "--out", tmp_path).code == 0
    heaviest = pd.read_csv(tmp_path / "edges.csv").iloc[0]
    assert (heaviest["source"], heaviest["target"]) == ("spx_stooq", "vix_daily")
    assert heaviest["weight"] < 0
    assert heaviest["correlation"] == pytest.approx(-0.73, abs=0.02)


def test_each_state_gets_a_graph_and_the_change_is_found(cli, folder):
    ran = cli(
        "graph", "prices.csv", "--out", "out", "--components", 2, "--states", "states.csv", "--json"
    )
    assert codes(ran)["warnings"] == ["rare-state"]
    summary = pd.read_csv("out/state_summary.csv", index_col="state")
    assert summary["days"].to_dict() == {0: 249, 2: 145}
    assert summary.at[2, "overlap"] < summary.at[2, "overlap_by_chance"] - 0.1
    component = pd.read_csv("out/state_nodes.csv", index_col=["state", "asset"])["component"]
    assert component[0, "D"] == component[0, "A&B"]
    assert component[2, "D"] == component[2, "H"]
    assert pd.read_csv("out/state_edges.csv").groupby("state").size().to_dict() == {0: 12, 2: 13}


@pytest.mark.parametrize("n_states", [1, 2])
def test_one_state_among_the_dates_gets_its_graph(cli, folder, n_states):
    states = pd.read_csv("states.csv")[: 200 * n_states]
    states.rename(columns=str.title).to_csv("states.csv", index=False)
    ran = cli(
        "graph",
        "prices.csv",
        "--out",
        "out",
        "--states",
        "states.csv",
        "--end",
        "2020-11",
        "--json",
    )
    assert "one-state" in codes(ran)["notes"]
    summary = pd.read_csv("out/state_summary.csv", index_col="state")
    assert summary["days"].to_dict() == {0: {1: 199, 2: 238}[n_states]}


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_report_draws_everything_and_names_stay_text(cli, folder, width):
    extras = "--groups", "groups.csv", "--states", "states.csv", "--bootstrap", 3
    assert cli("graph", "prices.csv", "--out", "out", *extras).code == 0
    assert pd.read_csv("out/edges.csv")["reliability"].max() == 1
    text = check_page(folder / "out/report.html", width=width)
    for expected in ("<b>left</b>", "A&B", "From state 0 to state 2", "single-linkage"):
        assert expected in text


def test_doubts_are_warnings_that_a_python_caller_sees(folder, caplog):
    prices = pd.read_csv("prices.csv", index_col="date", parse_dates=True)
    late = prices["D"].mask(prices.index < prices.index[300])
    found = graph(prices.assign(late=late), out="out", params={"max_iter": 2}, report=False)
    logged = [record.code for record in caplog.records if record.levelno == logging.WARNING]
    assert logged == [note.code for note in found.warnings]
    assert "not-converged" in logged[1:]
    assert "late" in found.warnings[0]
    assert found.noted("not-converged")[0] in found.headline()


def test_weights_that_the_degrees_dictate_are_not_passed_off_as_findings(folder):
    def doubts(**options):
        return graph("prices.csv", out="out", report=False, **options).noted("fixed-weights")

    assert not doubts()
    pd.read_csv("prices.csv", usecols=["date", "D", "G", "H"]).to_csv("prices.csv", index=False)
    assert "D, G and H" in doubts()[0]
    assert pd.read_csv("out/edges.csv")["weight"].tolist() == pytest.approx([0.5] * 3, abs=1e-5)
    assert not doubts(method="gle")


def test_constant_and_duplicated_assets_are_named_and_left_out(folder):
    prices = pd.read_csv("prices.csv", usecols=["date", "G", "H"])
    prices.assign(cash=1.0, twin=2 * prices["H"]).to_csv("prices.csv", index=False)
    found = graph("prices.csv", out="out", report=False)
    assert "twin (same as H)" in found.noted("duplicated-columns")[0]
    assert any("cash" in note for note in found.notes)
    assert any("cash and twin" in sentence for sentence in found.headline())
    assert pd.read_csv("out/nodes.csv")["asset"].tolist() == ["G", "H"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--components", 5], "need at least 10 assets, but got 8"),
        (["--components", 2, "--method", "mst"], "use one of student, gaussian, clr, sgl"),
        (["--method", "studnet"], "did you mean 'student'"),
        (["--groups", "states.csv"], "match no asset"),
        (["--states", 2], "--states takes a file"),
        (["--param", "tail_index=2"], "greater than 2"),
        (["--group-column", "x"], "needs --groups"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, folder, options, message):
    ran = cli("graph", "prices.csv", "--out", "out", *options)
    assert ran.code == 2
    assert message in ran.err
    assert not (folder / "out").exists()


def test_an_input_is_never_overwritten(cli, folder):
    before = (folder / "groups.csv").rename("nodes.csv").read_bytes()
    assert cli("graph", "prices.csv", "--out", ".", "--groups", "nodes.csv").code == 2
    assert (folder / "nodes.csv").read_bytes() == before


def test_the_layout_keeps_groups_together_and_assets_apart():
    sample = sectors(np.random.default_rng(0), assets=30)
    points = place(StudentLaplacian(3).fit(sample.observed.returns).graph_, (0.05, 0.05))
    distances = squareform(pdist(points)) + np.eye(30)
    assert distances.min() > 0.045
    assert (sample.truth.groups[distances.argmin(axis=1)] == sample.truth.groups).all()


def test_graphml_stays_valid_with_control_characters_and_missing_groups(cli, folder):
    (folder / "groups.csv").write_text("asset,group\nD,\x1b[32mgreen\nE,plain\n")
    assert cli("graph", "prices.csv", "--out", "out", "--groups", "groups.csv").code == 0
    nodes = nx.read_graphml("out/graph.graphml").nodes
    assert nodes["D"]["group"].endswith("green")
    assert nodes["H"] == {"component": 0}
