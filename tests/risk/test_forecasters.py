"""The contract that every forecaster keeps."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from msbench.errors import InputError
from msbench.risk import EWMA, FORECASTERS, IEWMA, restore
from tests.risk.markets import market, with_gaps

every = pytest.mark.parametrize("kind", FORECASTERS.values(), ids=FORECASTERS)
GAPPY = with_gaps(market())


def all_forecasts(model, returns, horizons=(1,)):
    return np.concatenate(list(model.fit(returns[:1]).forecasts(returns[1:], horizons)))


@every
def test_any_split_gives_the_same_numbers(kind):
    model = kind()
    for rows in np.split(GAPPY, [1, 2, 50, 50, 51, 130, 299]):
        model.partial_fit(rows).forecast(5)
    assert model.n_rows_ == 300
    np.testing.assert_array_equal(model.forecast(21), kind().fit(GAPPY).forecast(21))
    np.testing.assert_array_equal(model.forecast(1), model.covariance_)
    np.testing.assert_array_equal(
        model.fit(GAPPY[:99]).covariance_, kind().fit(GAPPY[:99]).covariance_
    )


@every
def test_the_future_changes_no_earlier_forecast(kind):
    changed = np.vstack([GAPPY[:200], 5 * market(60, seed=1)])
    before, after = all_forecasts(kind(), GAPPY, [1, 9]), all_forecasts(kind(), changed, [1, 9])
    np.testing.assert_array_equal(before[:200], after[:200])
    assert not np.allclose(before[200], after[200])
    np.testing.assert_array_equal(before[199, 1], kind().fit(GAPPY[:200]).forecast(9))


@every
def test_assets_that_list_later_change_nothing_before(kind):
    wider = np.column_stack([np.full((300, 45), np.nan), GAPPY])
    np.testing.assert_allclose(
        kind().fit(wider).forecast(3)[45:, 45:], kind().fit(GAPPY).forecast(3), rtol=1e-7
    )


@every
def test_a_saved_state_carries_on_and_holds_no_returns(kind):
    frame = pd.DataFrame(GAPPY, columns=list("abcde"))
    model = kind().fit(frame[:200])
    if not kind.saveable:
        with pytest.raises(InputError, match="cannot be saved"):
            model.to_arrays()
        return
    arrays = model.to_arrays()
    numbers = np.concatenate([a.ravel() for a in arrays.values() if a.dtype.kind == "f"])
    assert not np.isin(np.abs(numbers), np.abs(GAPPY)).any()
    np.savez(file := io.BytesIO(), **arrays)
    restored = restore(np.load(io.BytesIO(file.getvalue()))).partial_fit(frame.iloc[200:, ::-1])
    np.testing.assert_array_equal(restored.forecast(3), kind().fit(frame).forecast(3))
    for name in arrays:
        with pytest.raises(InputError, match="not the saved state"):
            restore(arrays | {name: np.zeros((2, 7))})


@every
def test_it_clones_and_pickles(kind):
    model = pickle.loads(pickle.dumps(clone(kind()).fit(GAPPY[:200]))).partial_fit(GAPPY[200:])
    np.testing.assert_array_equal(model.covariance_, kind().fit(GAPPY).covariance_)


@every
@pytest.mark.parametrize("unit", [1e-6, 100])
def test_units_do_not_matter(kind, unit):
    scaled = kind().fit(unit * GAPPY).forecast(5)
    np.testing.assert_allclose(scaled / unit**2, kind().fit(GAPPY).forecast(5), rtol=1e-5)


@every
def test_portfolio_variances_are_those_of_the_forecasts(kind):
    weights = np.random.default_rng(0).normal(size=(299, 5))
    forecasts = all_forecasts(kind(), GAPPY, [1, 21])
    for held in (weights, weights[0]):
        rows = np.broadcast_to(held, weights.shape)
        np.testing.assert_allclose(
            kind().fit(GAPPY[:1]).portfolio_variances(GAPPY[1:], held, [1, 21]),
            np.einsum("ti,thij,tj->th", rows, forecasts, rows),
        )


@every
def test_idle_and_repeated_columns_break_nothing(kind):
    returns = market()
    idle = np.full((300, 3), [0, np.nan, 1e-4])
    forecast = kind().fit(np.column_stack([returns, returns[:, 0], idle])).forecast(2)
    np.testing.assert_array_equal(forecast, forecast.T)
    assert np.linalg.eigvalsh(forecast)[0] > -1e-15
    assert forecast[6, 6] < 1e-6 * forecast[0, 0]
    assert forecast[0, 5] > 0.9 * forecast[0, 0]
    alone = kind().fit(returns).forecast(2)
    np.testing.assert_allclose(forecast.diagonal()[:5], alone.diagonal(), rtol=0.4)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.zeros(5), "table of rows by assets"),
        (np.zeros((0, 5)), "no rows"),
        (pd.DataFrame({"a": [0.1, np.inf]}), "a on row 1 is inf"),
        (pd.DataFrame({"date": ["2020-01-01"], "a": [0.1]}), "Dates belong in the index"),
        (100 * np.cumprod(1 + market(), axis=0), "look like prices"),
        (pd.DataFrame(market(), pd.date_range("2020", periods=300)[::-1]), "newest to oldest"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(InputError, match=message):
        EWMA().fit(rows)


def test_misuse_is_named_and_changes_nothing():
    with pytest.raises(NotFittedError):
        EWMA().forecast()
    with pytest.raises(TypeError, match="half_life"):
        FORECASTERS["market-risk"](half_life=10)
    with pytest.raises(InputError, match="half_life"):
        EWMA(0).fit(GAPPY)
    frame = pd.DataFrame(GAPPY, columns=list("abcde"))
    model = EWMA().fit(frame)
    for misuse, message in [
        (lambda: model.forecast(0), "horizon"),
        (lambda: model.partial_fit(GAPPY[:, :4]), "fitted on 5 assets"),
        (lambda: model.partial_fit(frame.drop(columns="b")), "no column for b"),
        (lambda: model.partial_fit(frame.assign(f=0)), "not fitted on f"),
        (lambda: model.portfolio_variances(frame, [1, 2]), "each of 5 assets"),
    ]:
        with pytest.raises(InputError, match=message):
            misuse()
    np.testing.assert_array_equal(model.covariance_, EWMA().fit(GAPPY).covariance_)


def test_averages_match_their_definitions():
    returns = market()
    weights = 0.5 ** (np.arange(300)[::-1] / 30)
    plain = (returns.T * weights) @ returns / weights.sum()
    np.testing.assert_allclose(EWMA(30).fit(returns).forecast(4), 4 * plain)

    deviations = np.sqrt(pd.DataFrame(GAPPY**2).ewm(halflife=10).mean().to_numpy())
    scaled = np.nan_to_num(GAPPY / deviations)
    products = (scaled.T * weights) @ scaled
    scale = deviations[-1] / np.sqrt(products.diagonal())
    np.testing.assert_allclose(
        IEWMA(10, 30).fit(GAPPY).covariance_, products * np.outer(scale, scale)
    )


@pytest.mark.parametrize("kind", FORECASTERS.values())
def test_score_and_mahalanobis_are_those_of_skfolios_base_class(kind):
    moments = pytest.importorskip("skfolio.moments")
    returns = market(300, 4)
    ours, theirs = kind().fit(returns[:280]), moments.EmpiricalCovariance().fit(returns[:280])
    assert isinstance(ours, moments.BaseCovariance)
    theirs.covariance_, theirs.location_ = ours.covariance_, ours.location_
    later = returns[280:].copy()
    later[3, 1] = later[5] = np.nan
    assert ours.score(later) == pytest.approx(theirs.score(later))
    np.testing.assert_allclose(ours.mahalanobis(later), theirs.mahalanobis(later))
    assert ours.mahalanobis(later[0]) == pytest.approx(theirs.mahalanobis(later[0]))
    assert ours.n_rows_ == 280
