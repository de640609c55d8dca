"""Several methods, the user's weights and cash rate, and plug-ins with a filter of their own."""

import json

import numpy as np
import pandas as pd
import pytest

from msbench.portfolio.rules import Rules
from msbench.workflows.backtest import backtest
from tests.browser import PHONE, check_page
from tests.workflows.prices import load, market, prices_of, save

RETURNS, STATES = market(days=620, assets=3)
PRICES = prices_of(RETURNS)
RULES = Rules(warm_up_years=1, refit_months=6, cost_bps=0)

PLUGINS = """
import numpy as np


class Yesterday:
    '''State 0 is a day of a large move, so the numbering is not the calmest first.'''

    def fit(self, returns):
        self.level = np.quantile(np.abs(returns).mean(axis=1), 0.7)
        return self

    def size(self, returns):
        return np.abs(returns).mean(axis=1)

    def filter_proba(self, returns):
        return np.eye(2)[(self.size(returns) < self.level).astype(int)]


class Tomorrow(Yesterday):
    def size(self, returns):
        return np.append(super().size(returns)[1:], 0)


class Counts(Yesterday):
    def filter_proba(self, returns):
        return 2 * super().filter_proba(returns)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(PLUGINS)
    save(PRICES, tmp_path / "prices.csv")
    return tmp_path


def run(out, prices=PRICES, **options):
    return backtest(prices, out=out, **{"rules": RULES, "report": False} | options)


def test_a_plug_in_is_followed_by_its_own_filter(folder):
    run("out", method="own.py:Yesterday")
    signals, size = load("out/signals.csv")["state"], np.abs(np.log1p(RETURNS)).mean(axis=1)
    first, second = load("out/refits.csv").index[:2]
    level = size[size.index < first].quantile(0.7)
    served = signals[signals.index < second]
    assert served.tolist() == (size.shift() >= level)[served.index].astype(int).tolist()


@pytest.mark.parametrize(("name", "cause"), [("Tomorrow", "look-ahead"), ("Counts", "sum to 1")])
def test_a_filter_that_peeks_or_gives_no_probabilities_is_refused(folder, cli, name, cause):
    result = cli("backtest", "prices.csv", "--out", "out", "--method", f"own.py:{name}")
    assert (result.code, cause in result.err) == (2, True)
    assert not (folder / "out").exists()


def test_each_of_several_methods_trades_as_it_would_alone(folder):
    params = {"jump.switch_penalty": 5}
    both = run("both", method=["icc", "jump"], params=params, hindsight=True, report=True)
    alone = run("alone", method="jump", params=params)
    together = load("both/daily.csv").rename(columns=lambda name: name.removesuffix("[jump]"))
    assert together[alone.result.net.columns].equals(load("alone/daily.csv"))
    assert "8 strategies tried with 2 methods" in str(both)
    assert list(load("both/signals.csv"))[::2] == ["state[icc]", "state[jump]"]
    widths = [
        (effects["high"] - effects["low"])[effects["measure"] == "sharpe"].iloc[-1]
        for effects in (both.effects, alone.effects)
    ]
    assert widths[0] > widths[1]
    assert "market_or_cash[jump]" in check_page("both/report.html", width=PHONE)


def test_positions_weights_and_cash_give_the_daily_returns(folder):
    weights = {"A0": 0.9, "A2": -0.3}
    rates = pd.Series(np.linspace(1, 6, len(PRICES)), PRICES.index, name="yield")
    found = run("out", method="jump", weights=weights, cash=rates)
    daily, positions, cash = load("out/daily.csv"), load("out/positions.csv"), found.result.cash
    assert cash.sum() / len(cash) * 261 == pytest.approx(rates[daily.index].mean() / 100, 0.03)
    for strategy, rows in positions.groupby("strategy"):
        held = rows.drop(columns="strategy").reindex(daily.index, method="ffill")
        earned = (held * RETURNS.loc[daily.index]).sum(axis=1) + (1 - held.sum(axis=1)) * cash
        assert daily[strategy].to_numpy() == pytest.approx(earned, abs=1e-10)
    overlay = positions[positions["strategy"] == "market_or_cash"].drop(columns="strategy")
    assert set(map(tuple, overlay.to_numpy())) == {(0, 0, 0), (0.9, 0, -0.3)}
    assert found.effects["baseline"].iloc[-1] == "book"


def test_a_held_asset_with_no_history_is_named_as_a_warning(folder):
    late = PRICES.assign(A1=PRICES["A1"].iloc[200:])
    found = run("out", late, method="jump", weights={"A0": 0.5, "A1": 0.5})
    [note] = found.noted("weight-in-cash")
    assert note in found.warnings
    assert "A1" in note


def test_one_index_shows_only_what_differs_and_tells_of_its_lower_risk(folder):
    index = prices_of(RETURNS.mean(axis=1).add(0.001 - 0.004 * STATES).to_frame("index"))
    found = run("out", index, method="jump")
    assert list(found.shown_summary.index) == [
        *("market_or_cash", "equal_weight", "volatility_target")
    ]
    assert len(load("out/daily.csv").columns) == 9
    assert "They cut volatility in market_or_cash" in str(found)
    ours, theirs = -found.summary.loc[["market_or_cash", "equal_weight"], "max_drawdown"]
    assert f"worst drawdown {ours:.0%} against {theirs:.0%}" in str(found)


def test_json_is_alone_on_standard_output(folder, cli):
    result = cli(
        "backtest", "prices.csv", "--out", "o", "--method", "jump", "--json", "--no-report"
    )
    answer = json.loads(result.out)
    assert answer["last_dates"]["A1"] == answer["date"] == f"{PRICES.index[-1]:%F}"
    assert np.argmax(answer["probabilities"]["jump"]) == STATES.iloc[-1]
    assert not (folder / "o/report.html").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--method icc --method icc", "names a method twice"),
        ("--method icc --method jump --param sparse=true", "METHOD.sparse"),
        ("--param jump.sparse=true", "not among --method"),
        ("--cash prices.csv --cash-percent 2", "not both"),
    ],
)
def test_what_is_ambiguous_is_refused(folder, cli, options, cause):
    result = cli("backtest", "prices.csv", "--out", "out", *options.split())
    assert (result.code, cause in result.err) == (2, True)
