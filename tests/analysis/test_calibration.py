"""Intervals cover at their stated rate, and equal algorithms are rarely called different.

The first axis of each cube is a repetition of the whole experiment. With 2,000 of them, a rate of
95% is measured to within 1.5 points (three standard errors).
"""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import msbench
from bench.made_up import cube_of, spoil
from msbench import analysis
from msbench.cube.status import Status

TRIALS = 2000


def trials(values, labels=("a",), **options):
    grid = {"trial": np.arange(values.shape[1]), "cell": np.arange(values.shape[2])}
    return cube_of(values, list(labels), grid, **options)


def coverage(result, truth):
    covered = float(((result["low"] <= truth) & (truth <= result["high"])).mean())
    print(f"covered: {covered:.1%}")
    return covered


@pytest.mark.parametrize(("seeds", "level"), [(3, 0.95), (10, 0.95), (10, 0.8), (50, 0.95)])
def test_means_cover_at_their_level(seeds, level):
    values = np.random.default_rng(1000).normal(0.6, 0.05, (seeds, TRIALS, 1, 1))
    covered = coverage(trials(values).msbench.summary(level=level), 0.6)
    assert covered == pytest.approx(level, abs=3 * (level * (1 - level) / TRIALS) ** 0.5)


def test_a_mean_over_the_grid_covers_when_a_seed_moves_every_cell():
    rng = np.random.default_rng(1001)
    cells = np.array([0.3, 0.5, 0.7, 0.6])[:, None]
    values = cells + rng.normal(0, 0.04, (8, TRIALS, 1, 1)) + rng.normal(0, 0.02, (8, TRIALS, 4, 1))
    result = trials(values).msbench.summary(by="trial")
    assert coverage(result, cells.mean()) == pytest.approx(0.95, abs=0.015)


def test_a_mean_over_a_partial_grid_covers():
    rng = np.random.default_rng(1002)
    cells = np.array([0.3, 0.5, 0.7, 0.6])[:, None]
    cube = trials(cells + rng.normal(0, 0.05, (12, TRIALS, 4, 1)))
    seeds_done = xr.DataArray([12, 12, 5, 1], dims="cell")
    cube = spoil(cube, cube["seed"] >= seeds_done, Status.PENDING)
    assert coverage(cube.msbench.summary(by="trial"), cells.mean()) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("seeds", [5, 10, 30])
@pytest.mark.parametrize(
    ("draw", "truth", "better"),
    [
        pytest.param(lambda rng, n: rng.random(n) < 0.9, 0.9, "higher", id="rare-misses"),
        pytest.param(lambda rng, n: rng.random(n) < 0.1, 0.1, "higher", id="rare-hits"),
        pytest.param(lambda rng, n: rng.beta(4, 0.4, n), 4 / 4.4, "higher", id="near-one"),
        pytest.param(lambda rng, n: rng.exponential(3, n), 3, "lower", id="skewed-error"),
    ],
)
def test_skewed_and_bounded_metrics_cover_too(draw, truth, better, seeds):
    values = draw(np.random.default_rng(1003), (seeds, TRIALS, 1, 1))
    bounds = None if better == "higher" else {"lower_bound": 0}
    assert coverage(trials(values, better=better, bounds=bounds).msbench.summary(), truth) > 0.935


REAL_STUDY = """
seeds = 150
data = { generator = "noh", days = 600, mixing = "linear", dims = 100 }
grid = { states = [2, 3], ics = [0.25, 0.5, 0.75] }
algorithms = { icc-published = {}, aspc-published = {}, ceiling = {} }
"""


@pytest.mark.long
def test_a_few_seeds_of_a_real_study_cover_the_mean_of_all(tmp_path):
    (tmp_path / "study.toml").write_text(REAL_STUDY)
    cube = msbench.run(tmp_path / "study.toml", out=tmp_path / "study.zarr", workers=1)
    population = cube["ari"].values.reshape(150, -1)
    truth = xr.DataArray(population.mean(axis=0), dims="cell")
    for seeds in (3, 5, 10, 20):
        drawn = population[np.random.default_rng(1007).integers(150, size=(seeds, 500))]
        reach = stats.t.ppf(0.975, seeds - 1) * stats.sem(drawn)
        print(f"plain t: {np.mean(abs(drawn.mean(axis=0) - truth.values) <= reach):.1%}")
        assert 0.95 < coverage(trials(drawn[..., None]).msbench.summary(), truth) < 0.985


def test_differences_and_shares_cover():
    rng = np.random.default_rng(1004)
    shape = (8, TRIALS, 2, 2)
    values = (
        np.array([0.4, 0.5]) + rng.normal(0, 0.08, (*shape[:3], 1)) + rng.normal(0, 0.03, shape)
    )
    cube = trials(values, ["a", "ceiling"])
    assert coverage(cube.msbench.differences("a", by="trial"), 0.1) == pytest.approx(
        0.95, abs=0.015
    )
    share = cube.msbench.share_of_ceiling(by="trial").sel(algorithm="a")
    assert coverage(share, 0.8) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("seeds", [2, 3, 5, 20])
@pytest.mark.parametrize("hit_or_miss", [False, True])
def test_one_pair_of_equals_is_rarely_called_different(seeds, hit_or_miss):
    rng = np.random.default_rng(1005)
    values = rng.normal(0.5, 0.002, (seeds, TRIALS, 1, 2))
    if hit_or_miss:
        values += rng.choice([-0.49, 0.49], values.shape)
    p = trials(values, "ab").msbench.differences("a", by="trial")["p"]
    assert float((p < 0.05).mean()) < 0.065


def equals(rng):
    """Return two cubes of the same markets, on which five algorithms are equally good and fast."""
    hardness = rng.uniform(0.2, 0.8, (1, 3, 1)) + rng.normal(0, 0.05, (10, 3, 1))
    return [
        cube_of(
            hardness + rng.normal(0, 0.03, (10, 3, 5)),
            list("abcde"),
            {"dims": [1, 2, 3]},
            seconds=rng.lognormal(0, 0.3, (10, 3, 5)),
        )
        for _ in range(2)
    ]


def ranks_differ(cube, _):
    ranks = cube.msbench.ranks()
    return np.ptp(ranks["mean_rank"].values) > ranks["critical_difference"]


ALARMS = {
    "pairs": lambda cube, _: cube.msbench.differences(by=None)["significant"].any(),
    "leader": lambda cube, _: (cube.msbench.leaderboard()["p_adjusted"] < 0.05).any(),
    "ranks": ranks_differ,
    "winners": lambda cube, _: cube.msbench.winners()["clear"].any(),
    "compare": lambda *cubes: not analysis.compare(*cubes).losses.empty,
}


@pytest.mark.parametrize(
    ("alarm", "studies"),
    [("pairs", 30), *(pytest.param(name, 200, marks=pytest.mark.long) for name in ALARMS)],
)
def test_equal_algorithms_are_rarely_called_different_anywhere(alarm, studies):
    rng = np.random.default_rng(1006)
    alarms = sum(bool(ALARMS[alarm](*equals(rng))) for _ in range(studies))
    print(f"{alarm}: {alarms} of {studies}")
    assert alarms <= stats.binom.ppf(0.99, studies, 0.05)
