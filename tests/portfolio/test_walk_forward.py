import os
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from msbench.errors import InputError
from msbench.portfolio.rules import Rules
from msbench.portfolio.walk_forward import walk_forward
from msbench.states import MarketHMM
from tests.workflows.prices import faulty_prices, market

SIMPLE, TRUTH = market(days=420)
RETURNS = np.log1p(SIMPLE)


def true_states(past):
    return SimpleNamespace(labels_=TRUTH[past.index].to_numpy())


def one_state(past):
    return SimpleNamespace(labels_=np.zeros(len(past), int))


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("row", [300, 326])  # within a quarter, and the first day of one
def test_a_day_moves_no_trade_until_it_is_known(delay, row):
    """A cut keeps its last day, so cutting alone would miss trading on the day's own return."""
    rules = Rules(warm_up_years=1, delay=delay)
    shocked = RETURNS.copy()
    shocked.iloc[row] = np.linspace(-0.12, -0.04, 8)
    plain, after = (walk_forward(each, true_states, rules) for each in (RETURNS, shocked))
    decided = ["state", "probability", "states", "ewma"]
    differs = (plain.forecasts[decided] != after.forecasts[decided]).any(axis=1)
    assert differs.idxmax() == RETURNS.index[row + 1 + delay]
    day = RETURNS.index[row]
    assert plain.turnover[:day].equals(after.turnover[:day])
    assert after.net.loc[day, "market_or_cash"] < -0.06
    assert after.net.loc[RETURNS.index[row + 1 + delay], "market_or_cash"] > -0.0011


def test_assets_and_windows_are_chosen_from_the_past():
    seen = []

    def spy(past):
        seen.append(past)
        return one_state(past)

    returns = np.log(faulty_prices()).diff()[1:]
    refits = walk_forward(returns, spy, Rules(warm_up_years=1, window_years=1)).refits
    assert refits.index.strftime("%F").tolist() == ["2021-01-04", "2021-04-02", "2021-07-02"]
    assert [past.index[-1] for past in seen] == list(refits.index - pd.offsets.BDay())
    assert all((past.index[-1] - past.index[0]).days <= 365 for past in seen)
    assert [{"A0", "A1", "A2"} & set(past) for past in seen] == [{"A2"}, {"A0"}, {"A0"}]


def test_with_one_state_each_strategy_is_its_baseline():
    net = walk_forward(RETURNS, one_state, Rules(warm_up_years=1)).net
    assert np.array_equal(net.iloc[:, :4], net.iloc[:, 4:8])


def test_buy_and_hold_trades_only_at_a_refit_or_a_change_of_state():
    result = walk_forward(RETURNS, true_states, Rules(warm_up_years=1, hold="buy-and-hold"))
    traded, states = result.turnover > 0, result.forecasts["state"]
    refit = traded.index.isin(result.refits.index)
    assert traded["equal_weight"].tolist() == refit.tolist()
    assert traded["mean_variance"].tolist() == (refit | (states != states.shift())).tolist()
    quarter = SIMPLE[result.refits.index[0] : result.refits.index[1]][:-1]
    grown = (1 + result.net.loc[quarter.index, "equal_weight"]).prod()
    assert grown == pytest.approx(0.999 * (1 + quarter).prod().mean())


def test_cash_earns_its_rate_by_the_calendar():
    result = walk_forward(RETURNS, true_states, Rules(warm_up_years=1, cash_percent=5, cost_bps=0))
    idle = result.net.loc[result.forecasts["state"] == 1, "market_or_cash"]
    nights = np.where(idle.index.day_of_week == 0, 3, 1)
    assert len(idle) > 40
    assert idle.to_numpy() == pytest.approx(1.05 ** (nights / 365.25) - 1)


def test_volatility_targeting_holds_less_in_stress_and_never_borrows():
    net = walk_forward(RETURNS, one_state, Rules(warm_up_years=1, cost_bps=0)).net
    exposure = net["volatility_target"] / net["equal_weight"]
    assert exposure.max() == pytest.approx(1)
    assert exposure[TRUTH[net.index] == 1].mean() < 0.85


def test_a_target_out_of_reach_ends_in_ruin_that_is_named():
    result = walk_forward(RETURNS, one_state, Rules(warm_up_years=1, target_percent=1000))
    assert (1 + result.net["mean_variance"]).prod() == 0
    assert any(note.code == "ruin" and "mean_variance " in note for note in result.notes)


def test_a_failed_refit_leaves_the_one_before_in_force():
    def fails_later(past):
        if len(past) > 300:
            raise InputError("too much")
        return true_states(past)

    result = walk_forward(RETURNS, fails_later, Rules(warm_up_years=1))
    once = walk_forward(RETURNS, true_states, Rules(warm_up_years=1, refit_months=99))
    assert np.allclose(result.net, once.net, atol=1e-5)
    assert (result.notes[-1].code, result.notes[-1][:2]) == ("refits-failed", "2 ")


def test_workers_change_no_bit_even_when_a_refit_fails(monkeypatch, tmp_path):
    monkeypatch.setattr("msbench._parallel._SECONDS_TO_START", 0)

    def find_states(past):
        if os.getpid() != here:
            (tmp_path / str(len(past))).touch()
        # The refits are quick, so this process waits until another has finished one.
        while waiting and os.getpid() == here and len(past) > 330 and len(os.listdir(tmp_path)) < 2:
            time.sleep(0.05)
            assert time.monotonic() < deadline
        if 330 < len(past) < 360:
            raise InputError("not now")
        return MarketHMM(2, structure="volatility", random_state=0).fit(past)

    rules = Rules(warm_up_years=1.2, refit_months=1)
    waiting, here, deadline = False, os.getpid(), time.monotonic() + 300
    alone = walk_forward(RETURNS, find_states, rules, workers=1)
    waiting = True
    shared = walk_forward(RETURNS, find_states, rules, workers=2)
    for table in ("net", "positions", "forecasts", "refits"):
        assert getattr(shared, table).equals(getattr(alone, table))
    assert shared.notes == alone.notes
    assert (shared.notes[-1].code, shared.notes[-1][:2]) == ("refits-failed", "2 ")


def test_progress_is_shown_only_on_request(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    walk_forward(RETURNS, one_state, Rules(warm_up_years=1.5))
    assert not capsys.readouterr().err
    walk_forward(RETURNS, one_state, Rules(warm_up_years=1.5), verbose=True)
    assert "Refits" in capsys.readouterr().err
