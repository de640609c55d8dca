from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cophenet

from msbench.errors import InputError
from msbench.graphs import MST, PMFG, TMFG, AverageMST, StudentLaplacian, edge_reliability
from msbench.graphs._planarity import keep_planar
from msbench.tasks.graphs import sectors


def market(assets, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(80, 3)) @ rng.normal(size=(3, assets)) + rng.normal(size=(80, assets))


def pairs(model):
    return set(map(tuple, model.graph_.pairs.tolist()))


@pytest.mark.parametrize("seed", range(3))
def test_the_mst_and_its_dendrogram_match_networkx(seed):
    X = market(15, seed)
    distances = np.sqrt(2 * (1 - np.corrcoef(X.T)).clip(0))
    tree = nx.minimum_spanning_tree(nx.from_numpy_array(distances))
    model = MST().fit(X)
    assert pairs(model) == {tuple(sorted(edge)) for edge in tree.edges}
    assert np.allclose(model.graph_.weights, np.corrcoef(X.T)[tuple(model.graph_.pairs.T)])
    longest_steps = [
        max(distances[step] for step in nx.utils.pairwise(nx.shortest_path(tree, *ends)))
        for ends in combinations(range(15), 2)
    ]
    assert np.allclose(cophenet(model.linkage_), longest_steps)


@pytest.mark.parametrize("seed", range(3))
def test_the_average_tree_joins_merging_clusters_by_their_closest_link(seed):
    X = market(15, seed)
    distances = np.sqrt(2 * (1 - np.corrcoef(X.T)).clip(0))
    clusters, expected = [[asset] for asset in range(15)], set()
    while len(clusters) > 1:
        a, b = min(combinations(clusters, 2), key=lambda two: distances[np.ix_(*two)].mean())
        expected.add(tuple(sorted(min(product(a, b), key=lambda pair: distances[pair]))))
        clusters = [each for each in clusters if each not in (a, b)] + [a + b]
    assert pairs(AverageMST().fit(X)) == expected


@pytest.mark.parametrize("estimator", [PMFG(), TMFG(), TMFG(squared=False)], ids=repr)
@pytest.mark.parametrize("assets", [3, 4, 5, 11, 24])
def test_planar_graphs_are_planar_with_3p_minus_6_edges(estimator, assets):
    network = estimator.fit(market(assets)).to_networkx()
    assert nx.is_planar(network)
    assert network.number_of_edges() == 3 * assets - 6


def test_the_pmfg_holds_the_mst_and_refuses_only_what_stronger_edges_forbid():
    X = market(12)
    correlation, kept = np.corrcoef(X.T), pairs(PMFG().fit(X))
    assert pairs(MST().fit(X)) < kept
    for pair in set(combinations(range(12), 2)) - kept:
        stronger = [edge for edge in kept if correlation[edge] > correlation[pair]]
        assert not nx.is_planar(nx.Graph([*stronger, pair]))


def test_the_pmfg_points_to_the_tmfg_past_its_limit():
    with pytest.raises(InputError, match=r"limited to 150 assets.*TMFG"):
        PMFG().fit(market(151))


def test_reliability_is_the_share_of_resamples_with_the_edge():
    frame = pd.DataFrame(market(7), columns=list("GFEDCBA")).assign(F=0.0)
    rng, seen = np.random.default_rng(5), []
    for _ in range(20):
        seen.append(MST().fit(frame.iloc[rng.integers(80, size=80)]).to_networkx())
    edges = edge_reliability(MST(), frame, 20, random_state=5)
    expected = [
        np.mean([tree.has_edge(*edge) for tree in seen])
        for edge in edges[["source", "target"]].values
    ]
    assert edges["reliability"].tolist() == pytest.approx(expected)
    assert edges["reliability"].min() < 1
    assert edge_reliability(MST(), frame, 20, random_state=5, n_jobs=3).equals(edges)


def test_edges_within_groups_are_more_reliable_than_those_between():
    sample = sectors(np.random.default_rng(0), assets=9, days=300)
    edges = edge_reliability(StudentLaplacian(), sample.observed.returns, 15, random_state=0)
    within = sample.truth.groups[edges["source"]] == sample.truth.groups[edges["target"]]
    assert edges["reliability"][within].min() == 1
    assert edges["reliability"][~within].median() < 1


@pytest.mark.parametrize("n_vertices", [5, 6, 8, 11, 16, 22])
def test_planar_filtering_matches_networkx(n_vertices):
    every = np.column_stack(np.triu_indices(n_vertices, 1))
    for rng in map(np.random.default_rng, range(1 + 400 // len(every))):
        pairs, network, expected = rng.permutation(every), nx.Graph(), []
        for pair in pairs.tolist():
            network.add_edge(*pair)
            expected.append(nx.is_planar(network))
            if not expected[-1]:
                network.remove_edge(*pair)
        assert keep_planar(pairs, n_vertices, len(pairs)).tolist() == expected
