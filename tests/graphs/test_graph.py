import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from msbench.errors import InputError
from msbench.graphs import (
    CLR,
    GLE,
    MST,
    NGL,
    PMFG,
    SGL,
    TMFG,
    AssetGraph,
    AverageMST,
    StudentLaplacian,
    edge_reliability,
)
from msbench.tasks.graphs import laplacian

NAMES = list("ABCDEFGH")
RETURNS = pd.DataFrame(
    laplacian(np.random.default_rng(0), assets=8, days=120).observed.returns / 100,
    pd.bdate_range("2020-01-01", periods=120),
    NAMES,
)
every_estimator = pytest.mark.parametrize(
    "estimator",
    [
        StudentLaplacian(),
        GLE(),
        NGL(),
        CLR(),
        SGL(beta=100, tol=1e-6),
        MST(),
        AverageMST(),
        PMFG(),
        TMFG(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)


def largest_change(estimator, one, other):
    first, second = (clone(estimator).fit(X).graph_ for X in (one, other))
    return first.changes(second)["change"].abs().max()


@every_estimator
def test_an_estimator_returns_a_labelled_graph_and_leaves_its_input_alone(estimator):
    given = RETURNS.copy()
    model = clone(estimator).fit(given)
    network = model.to_networkx()
    assert given.equals(RETURNS)
    assert (model.converged_, model.notes_, model.labels_.tolist()) == (True, [], [0] * 8)
    assert list(network) == NAMES
    assert np.allclose(nx.to_numpy_array(network), model.graph_.adjacency().toarray())
    assert np.allclose(nx.laplacian_matrix(network).toarray(), model.graph_.laplacian().toarray())


@every_estimator
def test_units_and_the_order_of_columns_change_nothing(estimator):
    rescaled = (RETURNS * np.logspace(-3, 3, 8)).iloc[::-1, ::-1]
    assert largest_change(estimator, RETURNS, rescaled) < 1e-4


@every_estimator
def test_constants_copies_and_stale_days_are_left_out_and_named(estimator):
    messy = RETURNS.assign(flat=0.0, twin=3 * RETURNS["B"])[["flat", *NAMES, "twin"]]
    messy = pd.concat([messy, 0 * messy[:30]])
    model = clone(estimator).fit(messy)
    assert model.notes_ == [
        "Left out 1 constant column: flat.",
        "Left out 1 duplicated column: twin (same as B).",
        "Left out 30 stale days on which prices did not move: 2020-01-01 to 2020-02-11.",
    ]
    assert model.labels_.tolist() == [-1, *[0] * 8, -1]
    assert largest_change(estimator, RETURNS, messy) < 1e-4


@every_estimator
def test_more_assets_than_days_and_opposed_assets_work(estimator):
    X = np.random.default_rng(0).normal(size=(12, 16))
    X[:, 1] = -X[:, 0] + 1e-4 * X[:, 1]
    model = clone(estimator).fit(X)
    assert model.converged_
    assert len(model.graph_.assets) == 16


@pytest.mark.parametrize(
    "estimator",
    [StudentLaplacian(), StudentLaplacian(2), GLE(), NGL(), CLR(), SGL(beta=100)],
    ids=repr,
)
def test_turning_assets_over_changes_only_the_signs_of_their_edges(estimator):
    signs = np.random.default_rng(0).choice([-1, 1], 8)
    plain, turned = (clone(estimator).fit(X).graph_ for X in (RETURNS, RETURNS * signs))
    expected = plain.laplacian().toarray() * np.outer(signs, signs)
    assert turned.weights.min() < 0
    assert np.allclose(turned.laplacian().toarray(), expected, atol=1e-6)
    unsigned = clone(estimator).set_params(signed=False).fit(RETURNS * signs)
    assert unsigned.graph_.weights.min() > 0


def test_one_wild_day_turns_no_asset_over():
    X = RETURNS.copy()
    X.iloc[0] = 0.5 * np.resize([1, -1], 8)
    assert X.corr().at["A", "B"] < -0.7
    assert StudentLaplacian().fit(X).graph_.weights.min() > 0


def test_float32_far_from_zero_gives_the_float64_result():
    X = (RETURNS + 100).astype(np.float32)
    assert largest_change(StudentLaplacian(), X, X.astype(np.float64) - 100) < 1e-6


def test_a_constant_rate_of_interest_is_constant():
    assert MST().fit(RETURNS.assign(cash=1e-4 / 3)).notes_ == ["Left out 1 constant column: cash."]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (RETURNS.mask(RETURNS.iat[2, 3] == RETURNS), "the return at 2020-01-03, D is missing"),
        (100 * np.exp(RETURNS.cumsum()), "look like prices"),
        (RETURNS[:5], "at least 10 days"),
        (RETURNS[["A"]], "at least 2 assets, but got 1"),
        (RETURNS[["A"]].assign(B=RETURNS["A"]), r"got 1\. .*duplicated column: B \(same as A"),
        (np.ones((20, 3)), "got 0. Left out 3 constant columns"),
        (RETURNS["A"], "table of days by assets"),
        (RETURNS.reset_index(), "'index' holds datetime"),
        (RETURNS.rename(columns={"B": "A"}), "two columns are called 'A'"),
    ],
)
def test_bad_returns_get_a_message_that_names_the_cause(X, message):
    with pytest.raises(InputError, match=message):
        StudentLaplacian().fit(X)


@pytest.mark.parametrize("estimator", [StudentLaplacian, CLR, SGL])
def test_more_components_than_the_assets_allow_are_refused(estimator):
    with pytest.raises(InputError, match=r"5 components .* need at least 10 assets, but got 8"):
        estimator(5).fit(RETURNS)


@pytest.mark.parametrize(
    "estimator", [StudentLaplacian(), StudentLaplacian(2), GLE(), NGL(), CLR(4), SGL(2)], ids=repr
)
def test_a_fit_cut_short_says_so(estimator):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = clone(estimator).set_params(max_iter=1).fit(RETURNS)
    assert not model.converged_
    assert model.notes_[-1].code == "not-converged"


def test_bootstrap_fits_cut_short_are_counted():
    with pytest.warns(ConvergenceWarning) as caught:
        edges = edge_reliability(GLE(max_iter=1), RETURNS, 3, random_state=0)
    assert edges.attrs["unconverged"] == 3
    assert "3 of 3 bootstrap fits" in str(caught[-1].message)


@pytest.mark.parametrize("count", [None, 1, 2, 5])
@pytest.mark.parametrize("weighted", [True, False])
def test_communities_match_networkx(weighted, count):
    for rng in map(np.random.default_rng, range(12)):
        weights = rng.random((30, 30)) * (rng.random((30, 30)) < rng.choice([0.04, 0.15, 0.6]))
        graph = AssetGraph.from_matrix(weights)
        network = nx.from_scipy_sparse_array(graph.adjacency(weighted=weighted))
        expected = nx.community.greedy_modularity_communities(
            network, "weight", cutoff=count or 1, best_n=count
        )
        found = graph.communities(count, weighted=weighted)
        assert [set(part.index) for _, part in found.groupby(found)] == expected


@pytest.mark.parametrize("weighted", [True, False])
def test_modularity_matches_networkx(weighted):
    graph = GLE().fit(RETURNS).graph_
    groups = dict(zip(NAMES, "xxyyzzzx", strict=True))
    parts = [[name for name in NAMES if groups[name] == part] for part in "xyz"]
    weight = "weight" if weighted else None
    expected = nx.community.modularity(graph.to_networkx(), parts, weight=weight)
    for given in (groups, pd.Series(groups)[::-1], list(groups.values())):
        assert graph.modularity(given, weighted=weighted) == pytest.approx(expected)

    del groups["A"]
    without = graph.to_networkx().subgraph(groups)
    expected = nx.community.modularity(without, [parts[0][1:], *parts[1:]], weight=weight)
    assert graph.modularity(groups, weighted=weighted) == pytest.approx(expected)


def test_groups_that_match_no_asset_are_refused():
    graph = MST().fit(RETURNS).graph_
    with pytest.raises(InputError, match=r"match no asset: they name \['Z'\].*\['A', 'B', 'C'\]"):
        graph.modularity({"Z": 1})
    with pytest.raises(InputError, match="2 group labels for a graph of 8"):
        graph.modularity([0, 1])


def test_changes_and_overlap_match_edges_by_name():
    before = AssetGraph.from_matrix([[0, 1, 3], [1, 0, 0], [3, 0, 0]], ["A", "B", "C"])
    after = AssetGraph.from_matrix([[0, 1, 1], [1, 0, 0], [1, 0, 0]], ["C", "D", "A"])
    assert sorted(before.changes(after).to_numpy().tolist()) == [
        ["A", "B", 1, 0, -1],
        ["A", "C", 3, 1, -2],
        ["C", "D", 0, 1, 1],
    ]
    assert before.overlap(after) == 0.5
    assert before.overlap(AssetGraph(after.assets, after.pairs, -after.weights)) == 0


def test_logo_does_not_load_the_other_estimators():
    code = "import sys; from msbench.graphs import logo; print('networkx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
