"""`msbench risk`: its figures by hand, its causality, and a model that carries on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.errors import InputError
from msbench.risk.tails import Errors
from msbench.workflows.risk import risk
from tests.browser import LAPTOP, PHONE, check_page
from tests.workflows.prices import faulty_prices, load, market, noted, prices_of, save

RETURNS = market(days=400, assets=4)[0]
PRICES = prices_of(RETURNS)
WEIGHTS = {"A0": 0.8, "A1": 0.5, "A3": -0.4}
FILES = ("risk.csv", "covariance.csv", "contributions.csv")


def run(out, prices=PRICES, **options):
    return risk(prices, out=out, **{"report": False} | options)


def table(path):
    return pd.read_csv(path, index_col=0)


def two_assets(out, **options):
    """Run on deviations of 1% and 2% with a correlation of 0.5."""
    first, other = np.tile([[1, 1, -1, -1], [1, -1, 1, -1]], 50)
    moves = {"A": 0.01 * first, "B": 0.01 * (first + 3**0.5 * other)}
    prices = prices_of(pd.DataFrame(moves, pd.bdate_range("2020", periods=200)))
    return run(out, prices, method="ewma", params={"half_life": 1e7}, **options)


def test_contributions_by_hand(tmp_path):
    """Held at 1.5 and -0.5, the variance is 2.25 + 1 - 1.5 = 1.75 squared percent.

    The first asset gives 1.5 * (1.5 - 0.5) = 1.5 of it, and the second -0.5 * (1.5 - 2) = 0.25.
    """
    two_assets(tmp_path, weights={"A": 1.5, "B": -0.5})
    parts, total = table(tmp_path / "contributions.csv"), table(tmp_path / "risk.csv").loc[1]
    assert total["volatility"] == pytest.approx((1.75e-4 * 252) ** 0.5, 1e-4)
    assert parts["share"].tolist() == pytest.approx([1.5 / 1.75, 0.25 / 1.75], 1e-4)
    assert parts[["contribution", "var_99"]].sum().tolist() == pytest.approx(total.tolist()[:2])
    covariance = table(tmp_path / "covariance.csv").loc[["A", "B"], ["A", "B"]].to_numpy()
    assert covariance == pytest.approx(np.array([[1, 1], [1, 4]]) * 1e-4, 1e-4)


@pytest.mark.parametrize("benchmark", ["a", {"A": 1.0}])
def test_a_benchmark_by_hand(tmp_path, benchmark):
    """Half in each against A leaves -0.5 and 0.5, with a variance of 0.25 + 1 - 0.5 = 0.75.

    A gives -0.5 * (-0.5 + 0.5) = 0 of it. The book's covariance with A is 0.5 + 0.5, so beta is 1.
    """
    found = two_assets(tmp_path, benchmark=benchmark)
    answer = found.to_dict()
    assert answer["tracking_error"] == pytest.approx((0.75e-4 * 252) ** 0.5, 1e-4)
    assert answer["beta"] == pytest.approx(1, 1e-4)
    assert found.contributions["weight"].to_dict() == {"B": 0.5, "A": -0.5}
    assert found.contributions["share"].tolist() == pytest.approx([1, 0], abs=1e-4)
    assert found.earned.abs().tolist() == pytest.approx([0.005 * 3**0.5] * 158)
    assert two_assets(tmp_path, weights={"A": 1}, benchmark="B").beta == pytest.approx(0.25, 1e-4)


def test_a_shock_by_hand_and_in_money(tmp_path):
    """A's beta on B is 1 / 4, so it falls 5% when B falls 20%. That loses 300 and 800 of 10,000."""
    held = pd.DataFrame({"asset": ["A", "B"], "value": [6000, 4000]})
    found = two_assets(tmp_path, weights=held, shock={"B": -0.2})
    shocked = table(tmp_path / "shock.csv")
    assert shocked["move"].to_dict() == pytest.approx({"A": -0.05, "B": -0.2}, 1e-4)
    assert shocked["loss_money"].to_dict() == pytest.approx({"A": 300, "B": 800}, 1e-4)
    assert found.figures["var_99_money"].tolist() == pytest.approx(1e4 * found.figures["var_99"])
    both = two_assets(tmp_path, weights=held, shock={"A": 0.1, "B": -0.2})
    assert both.to_dict()["shock_loss"] == pytest.approx(0.08 - 0.06)


def test_the_worst_periods_match_windows_written_out(tmp_path):
    worst = run(tmp_path, weights=WEIGHTS, method="ewma").worst
    earned = RETURNS[list(WEIGHTS)] @ pd.Series(WEIGHTS)
    for rows in (1, 5, 21):
        losses = 1 - (1 + earned).rolling(rows).apply(np.prod)
        ours = worst.loc[rows].sort_values("start")
        assert ours["loss"].max() == pytest.approx(losses.max())
        assert ours["loss"].tolist() == pytest.approx(losses[ours["end"]].tolist())
        assert (ours["start"].to_numpy()[1:] > ours["end"].to_numpy()[:-1]).all()


def test_another_level_has_its_own_columns_and_rate(tmp_path):
    found = run(tmp_path, prices_of(market(2000, 2)[0]), level=0.95, horizon=[1, 5])
    assert found.figures.columns.tolist() == ["volatility", "var_95", "es_95"]
    assert (found.figures["es_95"] > found.figures["var_95"]).all()
    assert found.record["rate"].tolist() == pytest.approx([0.05, 0.05], abs=0.015)
    assert found.breaches.loc["model", "kupiec_p"] > 0.05


def test_a_long_only_book_cannot_lose_more_than_it_holds(tmp_path):
    logs = np.random.default_rng(1004).normal(0, 0.5, (300, 1))
    prices = prices_of(pd.DataFrame(np.expm1(logs), RETURNS.index[:300], ["A"]))
    found = run(tmp_path, prices, horizon=[1, 63], method="ewma", kind="prices")
    losses = [found.figures[["var_99", "es_975"]], found.history[["var_99", "var_99_63"]]]
    assert all(0.9 < each.max(axis=None) <= 1 for each in losses)


def test_breaches_match_windows_written_out(tmp_path):
    found = run(tmp_path, horizon=[1, 5], level=0.9, method="ewma")
    history, dates = found.history, pd.read_csv(tmp_path / "breaches.csv", parse_dates=["date"])
    for rows, column in ((1, "var_90"), (5, "var_90_5")):
        starts = range(len(history) - rows + 1)
        marks = [
            1 - (1 + found.earned[t : t + rows]).prod() > history[column].iloc[t] for t in starts
        ]
        assert dates.query("horizon == @rows")["date"].tolist() == [*history.index[starts][marks]]
        assert found.record.loc[rows, "last_250"] == sum(marks[-250:]) > 0


@pytest.mark.parametrize("horizon", [1, 3, 21])
def test_errors_match_windows_written_out_however_the_rows_are_split(horizon):
    rng = np.random.default_rng(1001)
    returns, variances = rng.normal(size=150), rng.uniform(1, 2, 150)
    errors = Errors(horizon)
    for rows in np.split(np.arange(150), [1, 2, 2, 40, 47, 149]):
        errors = errors.after(returns[rows], variances[rows])[0]
    starts = range(0, 151 - horizon, errors.step)
    slow = [returns[t : t + horizon].sum() / variances[t] ** 0.5 for t in starts]
    assert errors.closed == pytest.approx(np.sort(slow))


def test_tails_follow_the_errors_and_not_a_normal_curve():
    shocks = np.random.default_rng(1002).exponential(size=40_000) - 1
    falls, rises = (Errors(1).after(sign * shocks, np.ones(40_000))[0] for sign in (-1, 1))
    assert falls.value_at_risk() == pytest.approx(np.log(100) - 1, abs=0.1)
    assert falls.expected_shortfall() == pytest.approx(np.log(40), abs=0.1)
    assert rises.value_at_risk() == pytest.approx(0.99, abs=0.01)


def test_value_at_risk_moves_smoothly_from_one_rank_of_error_to_the_next():
    """The second worst of 101 errors would be breached twice as often as the worst of 100."""
    errors = np.random.default_rng(1003).standard_t(5, 260) * 0.6**0.5
    weight = np.arange(261) / (np.arange(261) + 100)
    slow = [
        -np.quantile(errors[:n], 0.01, method="interpolated_inverted_cdf") for n in range(1, 261)
    ]
    expected = weight * np.append(0, slow) + (1 - weight) * 2.606464
    assert Errors(1).running_value_at_risk(errors) == pytest.approx(expected)


def test_history_holds_what_was_said_the_day_before(tmp_path):
    history = run(tmp_path, weights=WEIGHTS).history
    earned = RETURNS[list(WEIGHTS)] @ pd.Series(WEIGHTS)
    assert history["return"].to_numpy() == pytest.approx(earned[history.index], abs=1e-9)
    for back in (1, 3):
        eve = run(tmp_path, PRICES[:-back], weights=WEIGHTS).figures
        said = history.iloc[-back][["volatility", "var_99", "var_99_21"]]
        assert said.tolist() == pytest.approx([eve["volatility"][1], *eve["var_99"]])


@pytest.mark.parametrize("method", ["market-risk", "ewma"])
def test_cutting_the_file_changes_no_earlier_row(tmp_path, method):
    def lines(prices):
        rows = prices.stack().dropna().rename_axis(["date", "ticker"]).rename("close")
        path = save(rows.sample(frac=1, random_state=0), tmp_path / "long.csv")
        run(tmp_path / "out", path, method=method)
        return (tmp_path / "out/history.csv").read_bytes().splitlines()

    prices = faulty_prices()
    whole = lines(prices)
    for cut in (48, 282, 291, 325, 343, 401):
        earlier = lines(prices[:cut])
        assert earlier == whole[: len(earlier)]
        assert len(earlier) > cut - 50


@pytest.mark.parametrize("overlap", [0, 1, 30])
def test_a_model_carries_on_from_new_rows_as_one_pass_would(tmp_path, overlap):
    prices = PRICES.copy()
    prices.iloc[297:302, 1] = np.nan  # a gap across the first hand-over
    whole = run(tmp_path / "whole", prices, weights=WEIGHTS)
    parts = [run(tmp_path / "daily", prices[:300], weights=WEIGHTS).history]
    for first, stop in ((300, 301), (301, 304), (304, 305), (305, 401)):
        path = save(prices[first - overlap : stop], tmp_path / "new.csv")
        later = run(tmp_path / "daily", path, model=tmp_path / "daily")
        parts.append(later.history)
        assert later.saved.last_dates["A1"] == prices["A1"][:stop].last_valid_index()
    pd.testing.assert_frame_equal(pd.concat(parts), whole.history, check_freq=False, atol=1e-10)
    for name in FILES:
        ours, theirs = (table(tmp_path / folder / name) for folder in ("daily", "whole"))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=0)
    kept = load(tmp_path / "daily/history.csv")
    pd.testing.assert_frame_equal(kept, load(tmp_path / "whole/history.csv"), atol=1e-10)
    assert later.headline() == whole.headline()
    assert later.extra_loss.to_numpy() == pytest.approx(whole.extra_loss.to_numpy())


def every_morning(tmp_path, rows, first, **options):
    """Carry a model on from each lone row, as a long file has it, and compare with one pass."""
    run(tmp_path, rows[:first], method="ewma", **options)
    for row in range(first, len(rows)):
        later = run(tmp_path, rows[row : row + 1].dropna(axis=1), model=tmp_path)
    whole = run(tmp_path / "whole", rows, method="ewma", **options)
    pd.testing.assert_frame_equal(later.figures, whole.figures, rtol=1e-9, atol=0)
    assert load(tmp_path / "history.csv").index.tolist() == whole.history.index.tolist()


@pytest.mark.parametrize("calendar", [None, "A0", "A1"])
def test_a_model_keeps_its_calendar_through_a_holiday_and_a_weekend(tmp_path, calendar):
    prices = PRICES[:152].set_axis(pd.date_range(end="2021-04-05", periods=152))
    closed = (prices.index.day_of_week > 4) | (prices.index == "2021-04-02")
    prices.loc[closed, "A0"] = np.nan  # one stock among three coins
    every_morning(tmp_path, prices, 147, calendar=calendar)


def test_assets_delisted_long_ago_have_no_say_in_a_models_calendar(tmp_path):
    prices = PRICES[:123].copy()
    prices.iloc[80:, 1:] = np.nan
    run(tmp_path, prices[:120], method="ewma")
    assert run(tmp_path, prices[120:], model=tmp_path).history.index.equals(prices.index[120:])


def test_new_returns_that_are_all_gains_are_not_taken_for_prices(tmp_path):
    returns = RETURNS[:102].copy()
    returns.iloc[100:] = [[0.010], [0.012]]
    every_morning(tmp_path, returns, 100)
    later = RETURNS[102:110] * 0 + np.linspace(0.01, 0.012, 8)[:, None]
    with pytest.raises(InputError, match="fitted on returns, but these look like prices"):
        run(tmp_path, later, model=tmp_path)


@pytest.mark.parametrize("overlap", [0, 1, 5])
def test_a_crash_whose_price_came_late_is_not_lost(tmp_path, overlap):
    prices = PRICES[:101].copy()
    prices.iloc[99:, 0] *= 0.7
    gapped = prices.copy()
    gapped.iloc[99, 0] = np.nan
    run(tmp_path, gapped[:100], method="ewma")
    later = run(tmp_path, prices[100 - overlap :], model=tmp_path)
    whole = run(tmp_path / "whole", gapped, method="ewma")
    pd.testing.assert_frame_equal(later.figures, whole.figures, rtol=1e-9, atol=0)
    assert ("late-prices" in noted(later)) == bool(overlap)


def test_a_correction_to_a_price_that_was_learnt_is_named(tmp_path):
    def warnings(prices):
        return {note.code: note for note in run(tmp_path / "out", prices, model=tmp_path).warnings}

    run(tmp_path, PRICES[:100], method="ewma")
    corrected = PRICES[98:101] * [1, 1.02, 1, 1]
    assert "A1 (+2.0%)" in warnings(corrected[:2])["restated-prices"]
    assert warnings(corrected) == {}
    assert list(warnings(PRICES[:100])) == ["no-new-rows"]
    assert "A0 (+100.0%)" in warnings(2 * PRICES[98:101])["restated-prices"]


@pytest.mark.parametrize("written", ["blank", "repeated"])
def test_one_legs_holidays_are_no_moves_of_a_hedge(tmp_path, written):
    """The legs differ by 0.15% a day, so the value at risk is 0.35%."""
    rng = np.random.default_rng(0)
    moves = rng.normal(0, 0.01, (1000, 1)) + [0, 1] * rng.normal(0, 0.0015, (1000, 2))
    prices = prices_of(pd.DataFrame(moves, pd.bdate_range("2012", periods=1000), ["home", "away"]))
    prices.iloc[30::30, 1] = np.nan
    prices = prices if written == "blank" else prices.ffill()
    found = run(tmp_path, prices, weights={"home": 1, "away": -1})
    assert found.figures.loc[1, "var_99"] == pytest.approx(0.0035, rel=0.2)
    assert found.breaches.loc["model", "rate"] < 0.02
    assert found.history["breach_99"].isna().sum() == 2 * 32
    assert run(tmp_path, prices).history["breach_99"].notna().all()


def test_a_stored_model_keeps_opening_and_giving_its_figures(tmp_path):
    """Fitted on 150 made-up rows of three assets, up to 2020-07-29.

    The forecast in its history is the one that its release gave. It then learns as today's does.
    """
    stored = Path(__file__).parent / "stored_models/risk-v2.npz"
    rows = [[100.0, 50.0, 20.0], [97.0, 49.5, 20.1]]
    prices = pd.DataFrame(rows, pd.to_datetime(["2020-07-29", "2020-07-30"]), ["A0", "A1", "A2"])
    found = run(tmp_path, prices, model=stored)
    weights = [0.8, 0.5, -0.4]
    assert found.monitor.weights.tolist() == weights
    assert len(load(tmp_path / "history.csv")) == found.breaches.loc["model", "rows"] == 109
    assert found.history.iloc[0, :3].tolist() == pytest.approx([0.11852, 0.0182598, -0.031], 1e-4)
    assert found.figures.loc[1].tolist() == pytest.approx([0.191595, 0.0401411, 0.0339199], 1e-4)
    assert found.figures.loc[21].tolist() == pytest.approx([0.186580, 0.127626, 0.133076], 1e-4)
    later = run(tmp_path, prices[:1].set_axis(pd.to_datetime(["2020-07-31"])), model=tmp_path)
    assert len(load(tmp_path / "history.csv")) == 110
    assert later.history["return"].item() == pytest.approx((prices.iloc[0] / rows[1] - 1) @ weights)


def test_a_stored_model_of_format_3_keeps_its_benchmark_level_and_capital(tmp_path):
    """Fitted by `ewma` on the first 200 prices. The file must never be regenerated."""
    found = run(
        tmp_path, PRICES[199:203], model=Path(__file__).parent / "stored_models/risk-v3.npz"
    )
    figures = found.figures[["volatility", "var_95", "es_95_money"]].to_numpy()
    expected = [[0.18297, 0.021433, 314.715], [0.18297, 0.078661, 1090.163]]
    assert figures == pytest.approx(np.array(expected), 1e-4)
    assert found.beta == pytest.approx(0.497912, 1e-4)


def test_a_model_holds_no_returns_and_takes_new_weights(tmp_path):
    run(tmp_path, PRICES[["A0"]])
    with np.load(tmp_path / "model.npz") as stored:
        numbers = np.concatenate([each.ravel() for each in stored.values() if each.dtype == float])
    for returns in (RETURNS["A0"][:-1], np.log1p(RETURNS["A0"][:-1])):
        assert not np.isclose(numbers[:, None], returns, rtol=1e-9, atol=0).any()
    before = table(tmp_path / "risk.csv")
    doubled = run(tmp_path, PRICES[["A0"]][-5:], model=tmp_path, weights={"A0": 2.0})
    assert doubled.figures.loc[1].tolist() == pytest.approx((2 * before.loc[1]).tolist())
    assert "weights-changed" in noted(doubled)


@pytest.mark.parametrize(("weights", "severity"), [(None, "warning"), ({"A0": 1}, "info")])
def test_a_new_asset_is_a_warning_if_equal_weights_would_hold_it(tmp_path, weights, severity):
    run(tmp_path, PRICES.iloc[:100, :3], method="ewma", weights=weights)
    notes = run(tmp_path, PRICES[99:102], model=tmp_path).notes
    assert [note.severity for note in notes if note.code == "not-in-model"] == [severity]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (slice(330, None), {}, "Give the rows between them"),
        (slice(200), {}, "the model has seen rows up to"),
        (slice(299, None), {"horizon": 5}, "horizons 1 and 21 only"),
        (slice(299, None), {"method": "ewma"}, "takes no method"),
        (slice(299, None), {"weights": {"A9": 1}}, "A9"),
    ],
)
def test_rows_that_do_not_carry_on_are_refused(tmp_path, rows, options, cause):
    run(tmp_path, PRICES[:300], method="ewma")
    with pytest.raises(InputError, match=cause):
        run(tmp_path, PRICES[rows], model=tmp_path, **options)


def test_a_held_asset_with_no_recent_price_stays_in_the_risk(tmp_path, cli):
    stale = PRICES.assign(A1=PRICES["A1"][:-100], FLAT=1.0)
    save(stale, tmp_path / "prices.csv")
    (tmp_path / "weights.csv").write_text("asset,weight\nA0,40%\nA1,50%\nFLAT,10%\n")
    options = ["--weights", tmp_path / "weights.csv", "--out", tmp_path / "out", "--no-report"]
    result = cli("risk", tmp_path / "prices.csv", *options, "--json", "--strict", "--horizon", 5)
    answer, last = json.loads(result.out), f"{PRICES.index[-101]:%F}"
    assert result.code == 3
    assert answer["last_dates"]["A1"] == last
    warnings = dict(zip(answer["codes"]["warnings"], answer["warnings"], strict=True))
    assert f"A1 ({last})" in warnings["held-unpriced"]
    assert "FLAT" in warnings["held-riskless"]
    assert warnings["held-unpriced"] in answer["headline"]
    shares = {row["asset"]: row["share"] for row in answer["contributions"]}
    assert (shares["A1"] > 0.3, shares["FLAT"]) == (True, 0)
    assert [row["horizon"] for row in answer["risk"]] == [5]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (30, [], "at least 42 rows"),
        (99, ["--horizon", 0], "--horizon 0"),
        (99, ["--method", "x"], "ewma"),
        (99, ["--level", 95], "--level 95"),
        (99, ["--shock", "A0=-10"], "ASSET=-10%"),
        (99, ["--shock", "A0=-110%"], "-100% or more"),
        (99, ["--shock", "A9=-1%"], "asset to shock 'A9'"),
        (99, ["--benchmark", "A9"], "--benchmark 'A9'"),
    ],
)
def test_what_cannot_be_done_is_named(cli, tmp_path, rows, options, cause):
    path = save(PRICES[:rows], tmp_path / "prices.csv")
    result = cli("risk", path, "--out", tmp_path / "out", *options)
    assert (result.code, cause in result.err) == (2, True)


def test_the_shortest_history_and_monthly_rows(tmp_path):
    shortest = run(tmp_path, PRICES[:43], report=True)
    assert shortest.history.empty
    assert (shortest.to_dict()["percentile"], shortest.to_dict()["breaches"]) == (None, [])
    assert len(run(tmp_path, PRICES[42:50], model=tmp_path).history) == 7
    months = PRICES.set_axis(pd.date_range("1990", periods=len(PRICES), freq="ME"))
    monthly = run(tmp_path, months)
    assert monthly.figures.index.tolist() == [1]
    assert "1 month" in str(monthly)


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_report_in_a_browser(tmp_path, width):
    prices = PRICES.rename(columns={"A0": "<img src=x>"})
    found = run(tmp_path, prices, shock={"<img src=x>": -0.1}, report=True)
    text = check_page(tmp_path / "report.html", width=width)
    assert text.index(found.headline()[0]) < text.index("The average is exponential")
    assert "<img src=x>" in text
    assert load(tmp_path / "history.csv").columns[:3].tolist() == ["volatility", "var_99", "return"]
