import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import GraphicalLasso

import msbench
from msbench.engine.task import NotApplicable, Sample
from msbench.errors import InputError
from msbench.tasks.graphs import TASK, GraphInput, TrueGraph, file, laplacian, sectors

# name: (version, result). A change of result needs a new version.
GENERATORS = {"laplacian": (1, 1.7167641), "sectors": (1, 0.214355946), "file": (3, -0.00233674965)}
ALGORITHMS = {
    "student": (3, 0.3136),
    "gaussian": (3, 0.472),
    "gle": (4, 0.5688),
    "ngl": (4, 0.6253),
    "clr": (3, 0.5521),
    "sgl": (4, 0.53),
    "mst": (2, 0.8725),
    "average-mst": (2, 0.8725),
    "pmfg": (2, 0.7258),
    "tmfg": (2, 0.6544),
}


def fit(method, sample, **params):
    algorithm = TASK.algorithms[method]
    return algorithm.fit(sample.observed, None, **algorithm.fixed, **params)


def pinned_sample():
    return laplacian(np.random.default_rng(0), assets=12, days=100, components=2)


@pytest.fixture
def files(tmp_path):
    sample = sectors(np.random.default_rng(0), assets=9, days=200)
    names = [f"S{i}" for i in range(9)]
    dates = pd.bdate_range("2020-01-01", periods=200, name="date")
    prices = pd.DataFrame(100 * np.exp(sample.observed.returns.cumsum(axis=0) / 100), dates, names)
    prices.to_csv(tmp_path / "prices.csv")
    groups = pd.DataFrame({"asset": names, "sector": [f"g{g}" for g in sample.truth.groups]})
    groups[:0:-1].to_csv(tmp_path / "groups.csv", index=False)
    return {"path": tmp_path / "prices.csv", "groups": tmp_path / "groups.csv"}


@pytest.mark.parametrize("name", TASK.generators)
def test_generators_are_pinned_to_their_versions(name, files):
    generator, params = TASK.generators[name], files | {"assets": 6, "days": 50}
    sample = generator.make(np.random.default_rng(0), **(params if name == "file" else {}))
    found = generator.version, sample.observed.returns[3, 4]
    assert found == pytest.approx(GENERATORS[name], rel=1e-6)


@pytest.mark.parametrize("name", TASK.algorithms)
def test_algorithms_are_pinned_to_their_versions(name):
    error = TASK.score(fit(name, pinned_sample()), pinned_sample(), 0)["weight_error"]
    assert (TASK.algorithms[name].version, error) == pytest.approx(ALGORITHMS[name], abs=1e-3)


def test_metrics_are_pinned_to_values_worked_by_hand():
    truth, found = np.zeros((2, 4, 4))
    truth[0, 1] = truth[2, 3] = 1
    found[0, 1], found[1, 2], found[0, 2] = 4, 2, 2
    sample = Sample(
        GraphInput(np.zeros((10, 4)), 2), TrueGraph(truth + truth.T, np.array([0, 0, 1, 1]))
    )
    expected = {
        "weight_error": (1, np.sqrt(1.5 / 2)),
        "f_score": (1, 2 / 5),
        "ari": (1, 0),
        "modularity": (1, 1 / 2 - 9 / 16 - 1 / 16),
        "binary_modularity": (1, 1 / 3 - 4 / 9 - 1 / 9),
        "n_edges": (1, 3),
        "n_components_found": (1, 2),
        "converged": (1, np.nan),
    }
    scores = TASK.score(found + found.T, sample, 0)
    for name, metric in TASK.metrics.items():
        assert (metric.version, scores[name]) == pytest.approx(expected[name], nan_ok=True)


@pytest.mark.parametrize("tail_index", [10, 1000])
def test_the_laplacian_market_has_the_covariance_it_claims_at_any_tail_index(tail_index):
    sample = laplacian(
        np.random.default_rng(0), assets=9, days=200_000, components=2, tail_index=tail_index
    )
    weights, groups = sample.truth.weights, sample.truth.groups
    assert np.allclose(weights.sum(axis=1), 1)
    expected = np.linalg.pinv(np.eye(9) - weights, rcond=1e-6) + np.equal.outer(groups, groups)
    assert np.abs(np.cov(sample.observed.returns.T) - expected).max() < 0.03


def test_a_column_left_out_does_not_shift_the_others():
    sample = sectors(np.random.default_rng(0), assets=12)
    sample.observed.returns[:, 0] = 0
    scores = TASK.score(fit("student", sample), sample, 0)
    assert (scores["n_components_found"], scores["n_edges"]) == (4, 15)
    assert scores["f_score"] == pytest.approx(2 * 15 / (15 + 18))


def test_a_file_is_scored_against_the_groups_it_has(files):
    sample = file(np.random.default_rng(0), **files)
    assert sample.observed.n_components == 3
    assert sample.truth.groups[0] == -1
    scores = TASK.score(fit("student", sample), sample, 0)
    assert scores["ari"] == 1
    assert "weight_error" not in scores


def test_a_fit_cut_short_is_scored_as_not_converged():
    sample = pinned_sample()
    assert TASK.score(fit("student", sample, max_iter=2), sample, 0)["converged"] == 0


def test_the_pmfg_is_skipped_past_its_limit():
    with pytest.raises(NotApplicable, match="tmfg"):
        fit("pmfg", sectors(np.random.default_rng(0), assets=151, days=20))


def test_plugins_may_be_functions_or_precision_estimators():
    made = sectors(np.random.default_rng(0), assets=9, tail_index=30)
    rng = np.random.default_rng(0)

    def threshold(returns, n_components, rng, level):
        return np.corrcoef(returns.T) > level

    for truth in (made.truth.weights, made.truth.groups):
        sample = TASK.as_sample((made.observed.returns, truth), {})
        assert sample.observed.n_components == 3
        for plugin, params in ((threshold, {"level": 0.25}), (GraphicalLasso, {"alpha": 0.2})):
            scores = TASK.score(TASK.call_plugin(plugin, sample.observed, rng, params), sample, 0)
            assert scores["ari"] == 1
            assert scores["modularity"] > 0.6


@pytest.mark.parametrize("result", [np.ones(12), np.tri(12), np.full((12, 12), np.nan)])
def test_a_malformed_graph_is_refused(result):
    with pytest.raises(InputError, match="a graph"):
        TASK.score(result, pinned_sample(), 0)


def test_a_scenario_with_too_many_components_is_refused_before_any_work(tmp_path):
    (path := tmp_path / "bad.toml").write_text(
        'task = "graphs"\nseeds = 1\n[data]\ngenerator = "sectors"\nassets = 6\n'
        "[grid]\ncomponents = [3, 4]\n[algorithms.student]\n"
    )
    with pytest.raises(InputError, match="4 components need 8 assets, not 6"):
        msbench.plan(path)


@pytest.mark.long
def test_the_shipped_scenario_favours_student_under_heavy_tails_only(tmp_path, cli):
    cube = msbench.run("graphs", out=tmp_path / "graphs.zarr", seeds=2, workers=1)
    error = cube["weight_error"].mean(["seed", "assets", "days", "components"]).to_pandas()
    assert (cube["status"] == 1).all()
    assert error.loc[4].idxmin() == "student"
    gain = error["gaussian"] - error["student"]
    assert gain[4] > 0.05
    assert abs(gain[30]) < 0.01
    assert cli("report", tmp_path / "graphs.zarr", "--out", tmp_path / "report.html").code == 0
