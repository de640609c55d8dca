import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import msbench
from msbench.data.tensors import coefficient_pattern, simulate_regression
from msbench.engine.task import NotApplicable
from msbench.errors import InputError
from msbench.tasks.regression import TASK


def generate(**params):
    defaults = {"rows": 300, "size": 4, "test_rows": 100}
    return TASK.generators["tensor"].make(np.random.default_rng(0), **defaults | params)


def scores(name, sample):
    algorithm = TASK.algorithms[name]
    params = {"n_sweeps": 2000, "n_chains": 2} if algorithm.parameters else {}
    given = sample if algorithm.sees_truth else sample.observed
    fit = algorithm.fit(given, np.random.default_rng(0), **algorithm.fixed, **params)
    return TASK.score(fit, sample, 1.0)


def test_the_generator_is_pinned_to_its_version():
    total = generate(patterns="random/ring", autocorrelation=0.5).observed.y.sum()
    assert (TASK.generators["tensor"].version, total) == (1, pytest.approx(-13.3784319))


# The samplers' tolerances allow for a chain that takes another course on another processor.
@pytest.mark.parametrize(
    ("name", "version", "tolerance", "expected"),
    [
        (
            "switching-tensor",
            4,
            0.1,
            {
                "coef_mse": 0.006,
                "ari": 0.832,
                "state_accuracy": 0.957,
                "forecast_mse": 2.88,
                "forecast_coverage": 0.82,
            },
        ),
        (
            "tensor",
            4,
            0.1,
            {
                "coef_mse": 0.15,
                "state_accuracy": 0.64,
                "forecast_mse": 5.06,
                "forecast_coverage": 0.74,
            },
        ),
        (
            "least-squares",
            1,
            0.001,
            {
                "coef_mse": 0.1496,
                "state_accuracy": 0.64,
                "coef_coverage": 0.4375,
                "forecast_mse": 5.001,
                "forecast_coverage": 0.75,
            },
        ),
        (
            "lasso",
            3,
            0.001,
            {
                "coef_mse": 0.151,
                "state_accuracy": 0.64,
                "forecast_mse": 5.123,
                "forecast_coverage": 0.78,
            },
        ),
        ("lasso-true-states", 3, 0.001, {"coef_mse": 0.007207, "ari": 1.0, "state_accuracy": 1.0}),
    ],
)
def test_results_are_pinned_to_their_version(name, version, tolerance, expected):
    found = scores(name, generate())
    assert TASK.algorithms[name].version == version
    assert {metric.version for metric in TASK.metrics.values()} == {1}
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=tolerance)


def test_the_simulator_has_the_moments_asked_for():
    data = simulate_regression(
        np.random.default_rng(0),
        patterns="cross/block/ring",
        rows=30_000,
        size=3,
        order=3,
        autocorrelation=0.6,
    )
    errors = data.y[:, 0] - (data.X * data.coef[0, data.labels]).sum(axis=(1, 2, 3))
    variances = [errors[data.labels == state].var() for state in range(3)]
    assert variances == pytest.approx([2, 0.2**0.5, 0.1], rel=0.05)
    assert np.mean(np.diff(data.labels) == 0) == pytest.approx(0.95, abs=0.005)
    assert [data.X.var(), np.mean(data.X[1:] * data.X[:-1])] == pytest.approx([1, 0.6], abs=0.01)
    pattern = coefficient_pattern("random", 12, 2, 3, np.random.default_rng(0))
    assert np.linalg.matrix_rank(pattern) == 3


def test_least_squares_is_skipped_without_enough_rows():
    with pytest.raises(NotApplicable, match="needs 18 rows"):
        scores("least-squares", generate(rows=17))


def test_plugins_are_scored_like_built_ins():
    sample, rng = generate(equations=2), np.random.default_rng(0)
    fit = TASK.call_plugin(LinearRegression, sample.observed, rng, {})
    ours, theirs = scores("least-squares", sample), TASK.score(fit, sample, 1.0)
    for metric in ("coef_mse", "forecast_mse"):
        assert theirs[metric] == pytest.approx(ours[metric])

    def swapped(X, y, n_states, rng):
        return sample.truth.coef[:, ::-1], 1 - sample.truth.labels

    found = TASK.score(TASK.call_plugin(swapped, sample.observed, rng, {}), sample, 1.0)
    assert (found["coef_mse"], found["ari"], found["state_accuracy"]) == (0, 1, 1)
    with pytest.raises(InputError, match="coefficients must be"):
        TASK.call_plugin(lambda *_: np.zeros(16), sample.observed, rng, {})


def test_a_users_generator_needs_no_truth():
    data = simulate_regression(np.random.default_rng(0), rows=100, size=3)
    sample = TASK.as_sample((data.X, data.y[:, 0]), {})
    found = scores("lasso", sample)
    assert len(sample.observed.y) == 80
    assert "forecast_mse" in found
    assert "coef_mse" not in found


@pytest.mark.parametrize("name", ["regression", "regression-ranks"])
def test_shipped_scenarios_are_valid(cli, name, tmp_path):
    assert cli("run", name, "--dry-run", "--out", tmp_path / "cube.zarr").code == 0


@pytest.mark.long
def test_a_study_runs_on_the_engine(tmp_path):
    scenario = tmp_path / "study.toml"
    scenario.write_text(
        'task = "regression"\nseeds = 2\n[data]\ngenerator = "tensor"\nsize = 4\n'
        "[algorithms.switching-tensor]\nparams = { n_sweeps = 200 }\n[algorithms.lasso]\n"
    )
    cube = msbench.run(scenario, out=tmp_path / "cube.zarr", workers=1)
    errors = cube["coef_mse"].mean("seed")
    assert errors.sel(algorithm="switching-tensor") < errors.sel(algorithm="lasso") / 10
