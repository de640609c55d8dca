"""Awkward returns, through the preparation that all state estimators share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from msbench._numerics.agreement import adjusted_rand
from msbench.data.markets import factor, noh
from msbench.errors import InputError
from msbench.states import ASPC, ICC
from tests.states.notes import note


@pytest.fixture(params=[ICC, ASPC])
def fit(request):
    return lambda returns, n_states=2: request.param(n_states, random_state=0).fit(returns)


@pytest.fixture
def returns(fit):
    """A market whose states the method can see: ICC's differ in volatility, ASPC's in mean."""
    rng = np.random.default_rng(0)
    values = noh(rng, dims=40, days=400, ics=1.0, mixing="linear").returns
    if isinstance(fit(values), ICC):
        calm = factor(rng, states=1, dims=40, days=400, dof=None).returns
        values = calm * (1 + np.arange(400)[:, None] // 50 % 2)
    dates = pd.bdate_range("2020-01-01", periods=400)
    return pd.DataFrame(values, dates, [f"S{asset}" for asset in range(40)])


def test_units_change_nothing(fit, returns):
    expected = fit(returns).labels_
    assert expected.max() == 1
    for unit in (100, 1e-6):
        np.testing.assert_array_equal(fit(returns * unit).labels_, expected)


def test_state_0_is_the_calmest(fit, returns):
    labels = fit(returns).labels_
    deviations = (returns - returns.mean()).to_numpy()
    assert deviations[labels == 0].std() < deviations[labels == 1].std()


@pytest.mark.parametrize("size", [-0.6, 1e6])
def test_a_wild_day_is_named_and_the_others_keep_their_states(fit, returns, size):
    expected = fit(returns).labels_
    returns.loc["2020-06-01"] = size
    model = fit(returns)
    assert np.mean(model.labels_ == expected) >= 0.99
    assert "2020-06-01" in note(model, "wild-days")


@pytest.mark.parametrize("size", [np.log(10), 1e9])
def test_a_bad_tick_is_named_and_the_other_days_keep_their_states(fit, returns, size):
    expected = fit(returns).labels_
    returns.loc["2020-06-01":"2020-06-02", "S7"] += [size, -size]
    before = returns.copy()
    model = fit(returns)
    assert np.mean(model.labels_ == expected) >= 0.99
    assert "S7 at 2020-06-01" in note(model, "wild-returns")
    pd.testing.assert_frame_equal(returns, before)


def test_stale_days_are_named_and_left_out(fit, returns):
    padded = np.insert(returns.to_numpy(), [150] * 100, 0, axis=0)
    model = fit(padded)
    expected = np.insert(fit(returns).labels_, [150] * 100, -1)
    np.testing.assert_array_equal(model.labels_, expected)
    assert "row 150 to row 249" in note(model, "stale-days")


def test_one_asset_may_close_unchanged_without_being_stale():
    returns = pd.Series(np.random.default_rng(0).normal(size=300))
    returns[[10, 50, 51]] = returns[200:220] = 0
    stale = np.flatnonzero(ICC(random_state=0).fit(returns).labels_ == -1)
    assert stale.tolist() == list(range(200, 220))


def test_constant_and_duplicated_columns_are_named_and_left_out(fit, returns):
    cash = np.diff(np.log(1.0001 ** np.arange(401)))  # constant but for rounding
    model = fit(returns.assign(idle=0.0, cash=cash, copy=returns.S3, percent=100 * returns.S3))
    np.testing.assert_array_equal(model.labels_, fit(returns).labels_)
    assert model.assets_.tolist() == list(range(40))
    assert "idle and cash" in note(model, "constant-columns")
    assert "copy (same as S3) and percent (same as S3)" in note(model, "duplicated-columns")


def test_float32_far_from_zero_gives_the_float64_result(fit, returns):
    shifted = (100 * returns + 1e4).astype(np.float32)
    labels = fit(shifted).labels_
    np.testing.assert_array_equal(labels, fit(shifted.astype(np.float64)).labels_)
    assert np.mean(labels == fit(returns).labels_) >= 0.99


def test_more_assets_than_days(fit):
    market = noh(np.random.default_rng(0), dims=750, days=250, ics=0.75, mixing="linear")
    assert adjusted_rand(fit(market.returns).labels_, market.path) == 1


@pytest.mark.parametrize(("shape", "n_states", "needed"), [((15, 20), 2, 20), ((40, 20), 15, 150)])
def test_too_few_days_are_refused_with_the_number_needed(fit, shape, n_states, needed):
    with pytest.raises(InputError, match=f"needs at least {needed} days"):
        fit(np.random.default_rng(0).normal(size=shape), n_states)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r: r.mask(r == r.iloc[3, 5]), r"at 2020-01-06, S5 is missing \(NaN\)"),
        (lambda r: r.mask(r == r.iloc[3, 5], np.inf).to_numpy(), "row 3, column 5 is infinite"),
        (lambda r: r.mask(r == r.iloc[3, 5]).astype("Float64"), "2020-01-06, S5 is missing"),
        (lambda r: 100 * np.exp(r.cumsum()), "look like prices"),
        (lambda r: r.reset_index(), "Dates belong in the index"),
        (lambda r: r.assign(name="x"), "column 'name'"),
        (lambda r: r[::-1], "oldest to newest"),
        (lambda r: r * 0, "no column varies"),
        (lambda r: r * 1e200, "too large"),
    ],
)
def test_unusable_returns_are_refused_with_the_cause(fit, returns, spoil, message):
    with pytest.raises(InputError, match=message):
        fit(spoil(returns))


def cannot_apply(estimator):
    reason = "its blobs lie in two dimensions, where days correlate by 1 or -1 and nothing between"
    return {"check_clustering": reason} if isinstance(estimator, ASPC) else {}


@parametrize_with_checks([ICC(), ASPC(2)], expected_failed_checks=cannot_apply)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
