import numpy as np
import pandas as pd
import pytest

from msbench.portfolio.rules import Rules
from msbench.tasks.states.method import TASK
from msbench.workflows.backtest import backtest
from tests.browser import LAPTOP, PHONE, check_page
from tests.workflows.prices import faulty_prices, load, market, prices_of, save

METHODS = [name for name, each in TASK.algorithms.items() if not each.sees_truth]
ONE_YEAR = Rules(warm_up_years=1)


@pytest.fixture
def daily_rows(tmp_path):
    """Return the lines of daily.csv for a price frame."""

    def daily_rows(prices, rules=ONE_YEAR, **options):
        rows = prices.stack().dropna().rename_axis(["date", "ticker"]).rename("close")
        path = save(rows.sample(frac=1, random_state=0), tmp_path / "long.csv")
        backtest(path, out=tmp_path / "out", rules=rules, report=False, **options)
        return (tmp_path / "out/daily.csv").read_bytes().splitlines()

    return daily_rows


def check_cuts(daily_rows, prices, cuts, **options):
    header, *whole = daily_rows(prices, **options)
    for cut in cuts:
        earlier = [row for row in whole if row[:10].decode() < f"{prices.index[cut]:%F}"]
        assert daily_rows(prices[:cut], **options) == [header, *earlier]


@pytest.mark.parametrize("method", ["market-hmm", "icc"])
def test_cutting_the_file_changes_no_earlier_row(daily_rows, method):
    check_cuts(daily_rows, faulty_prices(), [291, 328], method=method)


@pytest.mark.long
@pytest.mark.parametrize("method", METHODS)
def test_cutting_at_every_fault_changes_no_earlier_row_for_any_method(daily_rows, method):
    check_cuts(daily_rows, faulty_prices(), [264, 282, 291, 302, 325, 328, 343, 401], method=method)


@pytest.mark.long
def test_cutting_under_other_rules_and_where_the_frequency_changes(daily_rows):
    rules = Rules(1, 2, 1, cash_percent=3, target_percent=8, delay=2, hold="buy-and-hold")
    check_cuts(daily_rows, faulty_prices(), [265, 326, 345], rules=rules, method="aspc", states=3)
    prices = prices_of(market(days=900)[0])
    weekly_then_daily = pd.concat([prices[:500:5], prices[500:]])
    check_cuts(daily_rows, weekly_then_daily, [80, 110, 300], method="kmeans")


@pytest.mark.long
def test_cutting_the_sp500_on_the_day_of_a_bad_tick(daily_rows, shared):
    prices = load(shared / "data/sp500/close.csv.gz")[:"2016-08"]
    check_cuts(daily_rows, prices, [prices.index.get_loc("2016-05-19") + 1], rules=Rules())


@pytest.mark.parametrize(("days", "assets"), [(250, 750), (250, 1)])
def test_more_assets_than_days_and_a_single_one(daily_rows, days, assets):
    returns = market(days, assets)[0]
    header, *rows = daily_rows(prices_of(returns), Rules(0.8, cost_bps=0))
    net = pd.DataFrame([row.split(b",")[1:] for row in rows], columns=header.split(b",")[1:])
    net = net.astype(float)
    assert np.allclose(net[b"equal_weight"], returns.mean(axis=1)[-len(net) :])
    assert net.abs().max(axis=None) < 0.06


@pytest.fixture(scope="module")
def faulty_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    prices = faulty_prices().rename(columns={"A4": "<img src=x onerror=alert(1)>"})
    prices = prices.assign(FLAT=7.0, TWIN=prices["A9"])
    path = save(prices, folder / "prices.csv")
    return backtest(path, out=folder / "out", rules=ONE_YEAR, hindsight=True), folder / "out"


def test_bad_prices_are_named_and_the_profit_is_shown_both_ways(faulty_run):
    outcome, out = faulty_run
    given, repaired = load(out / "daily.csv"), load(out / "daily_corrected.csv")
    split_day = faulty_prices().index[290]
    gap = (given - repaired).loc[split_day, "equal_weight"]
    assert gap == pytest.approx(-0.5 / 9, abs=0.003)
    assert "shown both ways" in str(outcome)
    notes = " ".join(outcome.notes)
    for named in (
        f"alert(1)> {split_day.date()}",
        "A1 and FLAT",
        "6 stale days",
        "real: 2021-07-14",
        "A2 (",
    ):
        assert named in notes


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_report_in_a_browser(faulty_run, width):
    outcome, out = faulty_run
    text = check_page(out / "report.html", width=width)
    assert text.index(outcome.verdict()[0]) < text.index("Worst drawdown")
    for phrase in ("<img src=x", "Sharpe, corrected", "looks ahead", "The causal one", "1 became"):
        assert phrase in text


def test_equal_weight_by_hand_through_the_command(cli, tmp_path):
    returns = market(days=300, assets=2)[0]
    path = save(prices_of(returns), tmp_path / "prices.csv")
    result = cli("backtest", path, "--out", tmp_path, "--warm-up-years", 1, "--cost-bps", 25)
    assert result.code == 0
    assert not result.out.startswith("Yes")
    net = load(tmp_path / "daily.csv")["equal_weight"]
    assert net.index.equals(returns["2021-01-02":].index)
    a, b = returns.loc[net.index].to_numpy().T
    traded = np.append(1, (np.abs(a - b) / (2 + a + b))[:-1])
    assert net.to_numpy() == pytest.approx((1 - 0.0025 * traded) * (1 + (a + b) / 2) - 1, abs=1e-11)


def test_noise_is_said_to_have_no_states_in_percent_as_in_decimals(tmp_path):
    noise = market(days=320)[0] * 0 + np.random.default_rng(1001).standard_t(4, (320, 8))
    percent, decimals = (
        backtest(save(noise / unit, tmp_path / "noise.csv"), out=tmp_path, rules=ONE_YEAR)
        for unit in (1, 100)
    )
    assert percent.verdict() == [
        "No: states could not help, as no refit found more than one state."
    ]
    assert np.allclose(percent.result.net, decimals.result.net)


def test_states_that_pay_are_said_to_help(tmp_path):
    returns, states = market(days=900)
    path = save(prices_of(returns.add(0.004 - 0.016 * states, axis=0)), tmp_path / "prices.csv")
    outcome = backtest(path, out=tmp_path, rules=Rules(1, 12), hindsight=True)
    assert outcome.verdict()[0].startswith("Yes")
    assert "market_or_cash" in outcome.verdict()[0]
    assert "volatility better than" in str(outcome)
    looks_ahead, causal, no_states = outcome.hindsight_scores.loc["market_or_cash"]
    assert looks_ahead > causal > no_states


@pytest.mark.parametrize(
    ("days", "options", "cause"),
    [
        (300, [], "after a warm-up of 2 years"),
        (300, ["--warm-up-years", 0.05], "needs at least 20 days"),
        (300, ["--warm-up-years", 1, "--delay", 500], "a delay of 500 rows"),
        (30, ["--cost-bps", -1], "--cost-bps -1"),
        (30, ["--refit-months", 0], "--refit-months 0"),
    ],
)
def test_what_cannot_be_done_is_named(cli, tmp_path, days, options, cause):
    path = save(prices_of(market(days)[0]), tmp_path / "prices.csv")
    result = cli("backtest", path, "--out", tmp_path / "out", *options)
    assert result.code == 2
    assert cause in result.err
