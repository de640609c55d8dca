import numpy as np
import pandas as pd
import pytest

from msbench.errors import InputError
from msbench.regression import LeastSquares, Roles, har_design, midas_design
from msbench.regression.rolling import rolling_forecasts, score_forecasts

ROLES = Roles(["stock"], ["stock", "fear"], ["fear"], volatility=["fear"], good_bad=["oil"])


@pytest.fixture
def frame():
    dates = pd.bdate_range("2018-01-01", periods=600)
    steps = np.random.default_rng(0).normal(0, 0.01, (600, 3))
    return pd.DataFrame(50 * np.exp(steps.cumsum(axis=0)), dates, ["stock", "fear", "oil"])


def window_values(frame, start, stop):
    inside = (frame.index > start) & (frame.index <= stop)
    returns = 100 * np.log(frame).diff()[inside]
    return [
        returns["stock"].sum(),
        frame["fear"][inside].mean(),
        np.linalg.norm(frame["fear"].diff()[inside]),
        np.linalg.norm(returns["oil"].clip(lower=0)),
        np.linalg.norm(returns["oil"].clip(upper=0)),
    ]


def test_har_matches_plain_windows(frame):
    design = har_design(frame, ROLES, lags=10, horizon=3)
    origin = frame.index[100]
    for lag in (1, 4, 10):
        expected = window_values(frame, frame.index[100 - lag], origin)
        np.testing.assert_allclose(design.X.sel(origin=origin, lag=lag), expected, atol=1e-9)
    change = 100 * np.log(frame["stock"].iloc[103] / frame["stock"].iloc[100])
    assert design.y.loc[origin, "stock"] == pytest.approx(change)
    assert design.y["stock"].isna().tolist() == [False] * 587 + [True] * 3


@pytest.mark.parametrize("build", [har_design, midas_design])
def test_at_a_horizon_of_zero_only_the_other_series_reach_into_the_change(frame, build):
    same, ahead = (build(frame, ROLES, horizon=horizon) for horizon in (0, 1))
    pd.testing.assert_frame_equal(same.y, ahead.y[:-1])
    np.testing.assert_array_equal(same.X[:, 0], ahead.X[:-1, 0])
    np.testing.assert_array_equal(same.X[:, 1:], ahead.X[1:, 1:])


def test_midas_matches_plain_windows(frame):
    design = midas_design(frame, ROLES)
    origin, following = design.y.index[5:7]
    assert (following - origin).days == 28
    assert design.y.index[-1] == frame.index[-1]
    for week, period, days_back in [(1, 1, 0), (3, 1, 14), (2, 4, 91)]:
        stop = origin - pd.Timedelta(days=days_back)
        expected = window_values(frame, stop - pd.Timedelta(days=7), stop)
        found = design.X.sel(origin=origin, week=week, period=period)
        np.testing.assert_allclose(found, expected, atol=1e-9)
    change = 100 * np.log(frame["stock"][following] / frame["stock"][origin])
    assert design.y.loc[origin, "stock"] == pytest.approx(change)


@pytest.mark.parametrize(
    ("build", "target_dates"),
    [(har_design, "B"), (midas_design, "B"), (midas_design, "W-TUE"), (midas_design, "BME")],
)
def test_no_covariate_sees_the_period_that_it_forecasts(frame, build, target_dates):
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.03)
    frame["stock"] = frame["stock"].asfreq(target_dates)
    roles = Roles(["stock"], levels=["fear"], good_bad=["oil"])
    before = build(frame, roles)
    for row in (3, len(before.y) // 2):
        origin = before.y.index[row]
        assert not np.isnan(frame["stock"][origin])
        changed = frame.copy()
        changed[changed.index > origin] *= 1.5
        after = build(changed, roles)
        np.testing.assert_array_equal(after.X[: row + 1], before.X[: row + 1])
        assert after.y.iloc[row, 0] == pytest.approx(before.y.iloc[row, 0] + 100 * np.log(1.5))


def test_a_weeks_close_dated_on_its_monday_is_not_known_on_wednesday(frame):
    frame = frame[:"2020-04-15"]
    closes = frame["oil"].resample("W-MON", closed="left", label="left").last()
    design = midas_design(frame.assign(oil=closes), Roles("stock", ["oil"], ["oil"]))
    latest = design.X.sel(origin="2020-04-15", week=1, period=1).item()
    assert latest == pytest.approx(frame["oil"]["2020-04-10"])


@pytest.mark.parametrize("scale", [1, 100])
def test_returns_give_what_their_prices_give_across_missing_dates(frame, scale):
    frame.iloc[[50, 51, 300], 2] = np.nan
    returns = frame.assign(stock=scale * frame["stock"].pct_change())
    ours, theirs = (har_design(each[1:], ROLES) for each in (returns, frame))
    np.testing.assert_allclose(ours.X, theirs.X, atol=1e-9)
    np.testing.assert_allclose(ours.y, theirs.y, atol=1e-9)
    assert (
        "3 of 599 dates (0.5%) are left out because a series lacks them (oil 3)" in ours.notes[-1]
    )


def test_padding_and_a_change_of_unit_change_no_covariate(frame):
    frame.iloc[:40, 2] = frame.iloc[-30:, 2] = np.nan
    padded = frame.asfreq("D").assign(
        stock=lambda f: f["stock"].ffill() / np.where(f.index.year > 2018, 100, 1),
        oil=lambda f: f["oil"].ffill().bfill(),
    )
    ours, theirs = (har_design(each, Roles("stock", ["oil"])) for each in (padded, frame))
    np.testing.assert_allclose(ours.X, theirs.X, atol=1e-9)
    np.testing.assert_allclose(ours.y, theirs.y, atol=1e-9)


def test_a_negative_price_is_named_and_bridged(frame):
    frame.loc["2019-04-22", "oil"] = -36.98
    design = har_design(frame, Roles("oil"))
    assert any(n.code == "impossible-prices" and "2019-04-22" in n for n in design.notes)
    change = 100 * np.log(frame["oil"]["2019-04-23"] / frame["oil"]["2019-04-19"])
    assert design.y.loc["2019-04-19", "oil"] == pytest.approx(change)
    assert np.isfinite(design.X).all()


def test_a_spread_that_crosses_zero_is_a_level(frame):
    frame["fear"] -= frame["fear"].quantile(0.05)
    design = har_design(frame, Roles("fear"))
    assert design.y.iloc[0, 0] == pytest.approx(frame["fear"].diff().iloc[45])


@pytest.mark.parametrize("build", [har_design, midas_design])
def test_no_row_reaches_across_a_long_gap(frame, build):
    frame.iloc[300:340, 0] = np.nan
    frame.iloc[340:, 0] *= 100
    design = build(frame, ROLES)
    assert design.X.sel(variable="stock return").max() < 100
    assert design.y["stock"].max() < 100
    assert design.notes[-1].code == "rows-across-gaps"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.assign(oil=f["oil"].asfreq("BME")), "oil is monthly.*layout = 'midas'"),
        (lambda f: f.assign(oil=f["oil"][:100], fear=f["fear"][200:]), "do not overlap"),
        (lambda f: f[:40], "40 dates, too few for 44 lags"),
        (lambda f: f.assign(oil=1.0), "oil has fewer than two different values"),
        (lambda f: f.rename(columns={"stock": "stocks"}), "did you mean 'stocks'"),
        (lambda f: f.reset_index(drop=True), "indexed by date"),
    ],
)
def test_unusable_series_are_named(frame, spoil, message):
    with pytest.raises(InputError, match=message):
        har_design(spoil(frame), ROLES)


@pytest.mark.parametrize("horizon", [1, 4])
def test_rolling_forecasts_do_not_see_past_their_origin(frame, horizon):
    def forecasts(series):
        design = har_design(series, ROLES, lags=3, horizon=horizon)
        return rolling_forecasts(LeastSquares(), design, 60, 3).set_index("origin")

    before = forecasts(frame)
    refit = before["fitted_at"].unique()[1]
    frame[frame.index > refit] *= 1.5
    moved = (forecasts(frame)["forecast"] - before["forecast"]).abs()
    assert len(before) == 60
    assert moved[:refit].max() < 1e-12 < moved[refit:].iloc[1]


def test_scores_of_a_worked_example():
    columns = {"actual": [1.0, -3.0], "forecast": [0.0, -1.0], "lower": -2.0, "upper": 2.0}
    table = pd.DataFrame(columns).assign(target="a", method="m", converged=True)
    row = score_forecasts(table, 1).iloc[0]
    found = row[["mse", "mae", "mse_ratio", "coverage", "interval_score"]].tolist()
    assert found == pytest.approx([2.5, 1.5, 0.5, 0.5, 14])


def test_a_series_answers_to_its_name_without_filler_words():
    walks = 100 + np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=0)
    names = ["vix_daily", "oil_daily", "oil prices"]
    files = pd.DataFrame(walks, pd.bdate_range("2020", periods=60), names)
    for name in ("VIX", "vix_daily.csv"):
        assert list(har_design(files, Roles([name]), lags=2).targets) == ["vix_daily"]
    for name, message in {"oil": "unknown", "vix_weekly": "unknown", "CLOSE": "file's"}.items():
        with pytest.raises(InputError, match=message):
            har_design(files, Roles([name]), lags=2)
