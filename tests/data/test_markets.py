import json
from itertools import groupby, product

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm, logm

from msbench.data import markets
from msbench.data.market_model import MarkovChain
from msbench.data.markets import resampling
from msbench.errors import InputError

SIMULATORS = [markets.noh, markets.factor, markets.rotation, markets.nystrup, markets.hardy]


def rng():
    return np.random.default_rng(7)


def mean_spells(path):
    spells = [(state, len(list(days))) for state, days in groupby(path.tolist())]
    return [np.mean([n for s, n in spells if s == state]) for state in range(path.max() + 1)]


def by_state(market):
    return [market.returns[market.path == state] for state in range(market.path.max() + 1)]


@pytest.mark.parametrize("states", [2, 3, 4, 5])
def test_noh_paths_follow_their_chain_from_state_zero(states):
    path = markets.noh(rng(), states=states, dims=1, days=100_000).path
    moves = np.zeros((states, states))
    np.add.at(moves, (path[:-1], path[1:]), 1)
    expected = np.array(markets.NOH_CHAINS[states].transition)
    assert path[0] == 0
    assert moves / moves.sum(axis=1, keepdims=True) == pytest.approx(expected, abs=0.025)
    assert not moves[expected == 0].any()


def test_shipped_chains_are_the_reference_ones(shared):
    for states, chain in json.loads((shared / "reference/noh-chains.json").read_text()).items():
        assert markets.NOH_CHAINS[int(states)]._asdict() == chain


@pytest.mark.parametrize(
    ("mixing", "signal", "noise"),
    [("ansatz", (0.5 / 1.5) ** 0.5, 1.5**-0.5), ("linear", 0.5, 1.25**0.5)],
)
def test_noh_mixes_signal_and_noise_as_stated(mixing, signal, noise):
    market = markets.noh(rng(), ics=0.5, dims=1500, days=1500, mixing=mixing, mean=[-0.02, 0.01])
    for days, mean, sd in zip(by_state(market), [-0.02, 0.01], [0.012, 0.005], strict=True):
        vector = days.mean(axis=0)
        assert vector.std() == pytest.approx(signal * sd, rel=0.06)
        assert vector.mean() == pytest.approx(signal * mean, rel=0.06)
        assert (days - vector).std() == pytest.approx(0.01 * noise, rel=0.005)
        assert abs(stats.kurtosis((days - vector).ravel())) < 0.03


def test_noh_takes_its_own_chain_of_any_size():
    cycle = np.roll(np.eye(6), 1, axis=1).tolist()
    market = markets.noh(
        rng(),
        states=6,
        transition=cycle,
        mean=[0, 1, 2, 3, 4, 5],
        sd=[0] * 6,
        ics=1,
        mixing="linear",
    )
    assert market.path.tolist() == list(range(6)) * 100
    assert market.returns.mean(axis=1) == pytest.approx(market.path, abs=0.01)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"states": 6}, "give transition, mean and sd"),
        ({"transition": [[1.0]]}, "transition is for 1 states, but states = 2"),
        ({"transition": [[0.5, 0.5], [1.0]]}, "rows differ in length"),
        ({"transition": [[0.5, 0.5], [0.7, 0.7]]}, "row of state 1"),
        ({"transition": [[1.0], [1.0]]}, "square"),
    ],
)
def test_a_bad_chain_is_named(params, message):
    with pytest.raises(InputError, match=message):
        markets.noh(rng(), **params)


def test_factor_has_its_covariance_in_each_state():
    market = markets.factor(
        rng(), states=3, dims=20, separation=1, days=90_000, dof=30, beta_spread=0
    )
    same_sector = np.kron(np.eye(10), np.ones((2, 2)))
    for k, days in enumerate(by_state(market)):
        expected = (0.005 * 2**k) ** 2 + 0.004**2 * same_sector + (0.01 * 1.25**k) ** 2 * np.eye(20)
        assert np.cov(days.T) == pytest.approx(expected, abs=0.035 * expected.max())
        assert np.abs(days.mean(axis=0)).max() < 6e-4


def test_factor_betas_and_asset_sizes_have_their_spread():
    model = markets.factor(rng(), dims=4000, days=1, volatility_spread=0.5).model
    sizes = model.noise[0] / 0.01
    betas = model.loadings[0, :, 0] / 0.005 / sizes
    assert [betas.mean(), betas.std(), np.log(sizes).std()] == pytest.approx(
        [1, 0.3, 0.5], abs=0.02
    )


def test_rotation_changes_only_who_moves_together():
    market = markets.rotation(rng(), dims=20, separation=0.2, days=60_000, dof=30)
    groups = []
    for days in by_state(market):
        assert days.std(axis=0) == pytest.approx(0.01, rel=0.02)
        correlation = np.corrcoef(days.T)
        together = correlation > 0.1
        assert (together.sum(axis=1) == 4).all()
        assert correlation == pytest.approx(0.2 * together + 0.8 * np.eye(20), abs=0.03)
        groups.append(together)
    assert (groups[0] != groups[1]).any()


@pytest.mark.parametrize("simulate", [markets.factor, markets.rotation])
@pytest.mark.parametrize("dof", [3, 5])
def test_tails_are_student_t_and_shared_by_a_day(simulate, dof):
    market = simulate(rng(), states=1, dims=5, days=40_000, dof=dof)
    white = np.linalg.solve(np.linalg.cholesky(market.model.covariance(0)), market.returns.T)
    ratios = (white**2).mean(axis=0) * dof / (dof - 2)
    assert stats.kstest(ratios, stats.f(5, dof).cdf).pvalue > 0.01
    assert stats.kstest(ratios, stats.f(5, dof + 1).cdf).pvalue < 0.001


@pytest.mark.parametrize("simulate", [markets.factor, markets.rotation])
@pytest.mark.parametrize(("params", "spell"), [({}, 1 / 0.03), ({"stay": 0.9}, 10)])
def test_spells_last_as_long_as_stated(simulate, params, spell):
    path = simulate(rng(), states=3, dims=1, days=150_000, **params).path
    assert mean_spells(path) == pytest.approx([spell] * 3, rel=0.08)


def test_nystrup_shifts_only_fifteen_features():
    market = markets.nystrup(rng(), dims=20, mu=0.7, days=200_000)
    for days, mean in zip(by_state(market), [0.7, 0, -0.7], strict=True):
        assert days.mean(axis=0) == pytest.approx([mean] * 15 + [0] * 5, abs=0.03)
        assert days.std(axis=0) == pytest.approx(1, abs=0.02)
    assert mean_spells(market.path) == pytest.approx([1 / 0.0097, 1 / 0.0334, 1 / 0.0584], rel=0.1)


def test_hardy_is_the_monthly_model_made_daily():
    market = markets.hardy(rng(), days=600_000)
    monthly = [[0.9629, 0.0185, 0.0186], [0.0618, 0.8764, 0.0618], [0.1051, 0.1050, 0.7899]]
    daily = expm(logm(monthly) / 20)
    assert market.model.chain.transition == pytest.approx(daily)
    assert mean_spells(market.path) == pytest.approx(1 / (1 - daily.diagonal()), rel=0.12)
    months = np.array([(20 * days.mean(), 20**0.5 * days.std()) for days in by_state(market)])
    assert months[:, 0] == pytest.approx([0.0123, 0, -0.0157], abs=0.003)
    assert months[:, 1] == pytest.approx([0.0347, 0.05, 0.0778], rel=0.01)


def test_a_stationary_chain_starts_in_proportion():
    chain, generator = MarkovChain.stationary([[0.9, 0.1], [0.3, 0.7]]), rng()
    assert np.mean([chain.draw(1, generator) for _ in range(3000)]) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("simulate", SIMULATORS)
@pytest.mark.parametrize("states", [1, 2, 3])
def test_every_market_has_forms_of_one_to_three_states(simulate, states):
    market = simulate(rng(), states=states, days=6000)
    assert np.unique(market.path).tolist() == list(range(states))
    assert np.mean(market.ceiling() == market.path) > 0.85


@pytest.mark.parametrize("simulate", SIMULATORS)
def test_the_ceiling_weighs_every_path_by_its_true_density(simulate):
    weak = {markets.noh: {"ics": 0.02}, markets.hardy: {}}.get(simulate, {"dims": 8})
    market = simulate(rng(), states=3, days=6, **weak)
    model = market.model
    laws = [
        stats.multivariate_t(mean, model.covariance(k) * (1 - 2 / model.dof), model.dof)
        if model.dof
        else stats.multivariate_normal(mean, model.covariance(k))
        for k, mean in enumerate(model.means)
    ]
    log_density = np.array([law.logpdf(market.returns) for law in laws]).T
    density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    expected, days = np.zeros((6, 3)), np.arange(6)
    for path in map(np.array, product(range(3), repeat=6)):
        prior = model.chain.start[path[0]] * model.chain.transition[path[:-1], path[1:]].prod()
        expected[days, path] += prior * density[days, path].prod()
    expected /= expected.sum(axis=1, keepdims=True)
    assert model.chain.posterior(model.log_density(market.returns)) == pytest.approx(expected)
    assert market.ceiling().tolist() == expected.argmax(axis=1).tolist()


def test_resampling_repeats_no_day_until_its_pool_is_used_up():
    pools = [np.arange(50), np.arange(100, 110)]
    path = rng().permutation([0] * 40 + [1] * 30)
    days = resampling.draw_days(pools, path, rng())
    assert np.unique(days[path == 0]).size == 40
    assert days[path == 0].max() < 50
    assert np.bincount(days[path == 1] - 100).tolist() == [3] * 10


def test_a_day_is_not_pooled_by_its_own_return():
    returns = rng().normal(size=(60, 3))
    before = resampling.trailing_volatility(returns)
    returns[40] *= 10
    after = resampling.trailing_volatility(returns)
    np.testing.assert_array_equal(before[:41], after[:41])
    assert after[41] > before[41]


def test_the_stand_in_history_has_clustered_volatility_and_heavy_tails():
    market = resampling.stand_in_history(10_000, 20, 2, rng()).mean(axis=1)
    assert market.std() == pytest.approx(0.009, rel=0.15)
    assert stats.kurtosis(market) > 1.5
    assert np.corrcoef(np.abs(market[:-10]), np.abs(market[10:]))[0, 1] > 0.1
    assert np.corrcoef(market[:-1], np.abs(market[1:]))[0, 1] < -0.02
    assert abs(np.corrcoef(market[:-1], market[1:])[0, 1]) < 0.03
