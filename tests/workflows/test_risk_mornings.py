"""`msbench risk` over many mornings: the answer for the book as held, and a record that lasts."""

import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.errors import InputError
from msbench.risk import EWMA
from msbench.workflows.risk import risk
from tests.workflows.prices import load, market, noted, prices_of

FILES = Path(__file__).parent / "mornings"
RETURNS = market(days=260, assets=5, seed=3000)[0]
PRICES = prices_of(RETURNS)
WEIGHTS = {"A0": 0.6, "A1": 0.4}
LONG = pytest.mark.long


def run(out, prices, **options):
    method = {} if "model" in options else {"method": "ewma"}
    return risk(prices, out=out, **{"report": False, **method, **options})


def by_date(books):
    return pd.DataFrame({PRICES.index[row]: held for row, held in books.items()}).T.fillna(0.0)


def dates_in(folder):
    return load(folder / "history.csv").index.tolist()


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=LONG) for n in range(2, 8))])
def test_given_the_whole_history_a_model_changes_no_answer(tmp_path, seed):
    rng = np.random.default_rng(seed)
    prices, end, n_assets, options = PRICES.copy(), 200, 3, {"weights": WEIGHTS}
    daily, fresh = tmp_path / "daily", tmp_path / "fresh"
    run(daily, prices.iloc[:end, :n_assets], **options)
    edits = ["correction", "asset", "weights", "dated", "benchmark", "level", "alone", "", ""]
    for edit in rng.permutation(edits):
        end += rng.integers(4)
        weights = pd.Series(rng.dirichlet(np.ones(n_assets)), prices.columns[:n_assets])
        if edit == "correction":
            prices.iloc[rng.integers(end), rng.integers(n_assets)] *= 1.03
        elif edit == "asset":
            n_assets += 1
        elif edit == "weights":
            options["weights"] = weights
        elif edit == "dated":
            trades = {prices.index[10]: pd.Series(WEIGHTS), prices.index[end - 2]: weights}
            options["weights"] = pd.DataFrame(trades).T
        elif edit == "alone":
            run(daily, prices.iloc[end - 5 : end, :n_assets], model=daily)
        elif edit:
            options[edit] = {"benchmark": "A2", "level": 0.95}[edit]
        carried = run(daily, prices.iloc[:end, :n_assets], model=daily, **options)
        assert carried.headline() == run(fresh, prices.iloc[:end, :n_assets], **options).headline()
        for path in fresh.glob("*.csv"):
            ours, theirs = pd.read_csv(daily / path.name), pd.read_csv(path)
            pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=2e-10)
        assert dates_in(daily) == prices.index[43:end].tolist()


@pytest.mark.parametrize("options", [{}, {"weights": WEIGHTS, "benchmark": "A2"}])
def test_a_model_that_fits_the_whole_history_learns_only_the_rest(tmp_path, monkeypatch, options):
    run(tmp_path, PRICES[:200], **options)
    whole = run(tmp_path / "whole", PRICES, **options)
    monkeypatch.setattr(EWMA, "fit", None)
    run(tmp_path, PRICES[:230], model=tmp_path, **options)
    carried = run(tmp_path, PRICES, model=tmp_path)
    assert "run-afresh" not in noted(carried)
    assert str(carried) == str(whole)


def test_a_lifted_hedge_has_its_own_tails(tmp_path):
    prices, hedged, long = (FILES / name for name in ("hedge.csv.gz", "w_hedged.csv", "w_long.csv"))
    run(tmp_path, prices, weights=hedged, end="2024-08-29", method="market-risk")
    whole = run(tmp_path / "whole", prices, weights=long, model=tmp_path)
    assert whole.figures["var_99"][1] == pytest.approx(0.0266, rel=0.03)
    new = run(tmp_path / "new", prices, weights=long, model=tmp_path, start="2024-08-29")
    assert new.figures["var_99"].tolist() == pytest.approx(
        whole.figures["var_99"].tolist(), rel=0.2
    )
    # The new book was bought at the last close, so the old one earned that day's return.
    last = pd.read_csv(prices, index_col=0).pct_change().iloc[-1]
    held = pd.read_csv(hedged, index_col=0)["weight"]
    assert new.earned.iloc[-1] == pytest.approx(last[held.index] @ held, abs=1e-9)


def test_a_corrected_price_counts_or_is_named(tmp_path):
    right = pd.read_csv(FILES / "tick_clean.csv.gz", index_col=0, parse_dates=True)
    wrong = right[:-5].copy()
    wrong.iloc[-3, 0] *= 1.3
    run(tmp_path, wrong, method="market-risk")
    whole = run(tmp_path / "whole", right, model=tmp_path)
    assert whole.figures["var_99"][1] == pytest.approx(0.0283, rel=0.03)
    assert not whole.warnings
    recent = run(tmp_path / "recent", right[-20:], model=tmp_path)
    assert f"{wrong.index[-3]:%F}" in noted(recent)["restated-history"]
    assert not run(tmp_path / "same", right[-20:], model=tmp_path / "whole").noted(
        "restated-history"
    )


def test_a_fund_that_gains_steadily_has_a_negative_value_at_risk(tmp_path):
    found = run(tmp_path, FILES / "steady_gain.csv.gz", method="market-risk")
    assert found.figures["var_99"][21] == pytest.approx(-0.0040, abs=0.0002)


def test_dated_holdings_are_scored_as_held_with_each_books_own_tails(tmp_path):
    books = {100: {"A0": 1.0, "A1": -1.0}, 150: {"A0": 1.0}, 200: {"A2": 0.5, "A3": 0.5}}
    dated = by_date(books)
    found = run(tmp_path, PRICES, weights=dated)
    assert found.history.index[0] == PRICES.index[101]
    for row, held in books.items():
        alone, rows = run(tmp_path, PRICES, weights=held), PRICES.index[row + 1 : row + 51]
        pd.testing.assert_frame_equal(found.history.loc[rows], alone.history.loc[rows], atol=2e-10)
    pd.testing.assert_frame_equal(found.figures, alone.figures)

    run(tmp_path, PRICES[:140], weights=dated, end=PRICES.index[139].date())
    later = run(tmp_path, PRICES[139:], weights=dated, model=tmp_path)
    assert later.earned.tolist() == pytest.approx(found.earned[later.earned.index].tolist())


def test_the_record_as_held_outlives_new_weights_on_the_whole_history(tmp_path):
    daily, second, third = tmp_path / "daily", {"A1": 1.0, "A2": -0.5}, {"A3": 0.7}
    run(daily, PRICES[:150], weights=WEIGHTS)
    run(daily, PRICES[149:160], weights=second, model=daily)
    run(daily, PRICES[159:170], model=daily)
    as_held = load(daily / "history.csv")["return"]
    run(daily, PRICES[:180], weights={"A4": 1.0}, model=daily)
    run(daily, PRICES[:180], weights=third, model=daily)  # The same morning, corrected.
    run(daily, PRICES[:190], weights=third, model=daily)
    assert load(daily / "books_held.csv").index.tolist() == PRICES.index[[1, 159, 179]].tolist()
    earned = run(tmp_path / "held", PRICES[:190], weights=daily / "books_held.csv").earned
    assert earned[as_held.index].tolist() == pytest.approx(as_held.tolist())
    simple = PRICES.pct_change()
    then = simple.iloc[179][list(second)] @ pd.Series(second)
    assert earned[-11:-9].tolist() == pytest.approx([then, 0.7 * simple["A3"].iloc[180]], abs=1e-9)


def test_this_mornings_holdings_are_the_book_beside_last_nights_prices(tmp_path):
    dated = by_date({100: WEIGHTS, 200: {"A2": 1.0}})
    found = run(tmp_path, PRICES[:200], weights=dated)
    assert not found.warnings
    today = run(tmp_path, PRICES[:200], weights={"A2": 1.0})
    pd.testing.assert_frame_equal(found.figures, today.figures)
    then = run(tmp_path, PRICES, weights=dated, end=PRICES.index[199].date())
    assert set(then.contributions.index) == set(WEIGHTS)
    pd.testing.assert_frame_equal(found.history, then.history)
    late = run(tmp_path, PRICES[:195], weights=dated)
    assert [each.code for each in late.warnings] == ["later-holdings"]
    assert set(late.contributions.index) == set(WEIGHTS)


def test_a_dated_benchmark_is_subtracted_as_it_stood(tmp_path):
    dated = by_date({100: {"A2": 1.0}, 200: {"A3": 1.0}})
    options = {"weights": WEIGHTS, "benchmark": dated}
    found, simple = run(tmp_path, PRICES, **options), PRICES.pct_change()
    index = pd.concat([simple["A2"][101:201], simple["A3"][201:]])
    active = (simple[list(WEIGHTS)] @ pd.Series(WEIGHTS))[101:] - index
    assert found.earned.tolist() == pytest.approx(active.tolist(), abs=1e-9)
    latest = run(tmp_path, PRICES, weights=WEIGHTS, benchmark="A3", model=tmp_path)
    pd.testing.assert_frame_equal(found.figures, latest.figures)
    assert latest.history.index[0] == PRICES.index[43]

    run(tmp_path, PRICES, end=PRICES.index[190].date(), **options)
    later = run(tmp_path, PRICES[190:], model=tmp_path, **options)
    assert later.earned.tolist() == pytest.approx(active[90:].tolist(), abs=1e-9)


def test_equal_weights_do_not_inherit_the_tails_of_an_earlier_benchmark(tmp_path):
    dated = run(tmp_path, PRICES, benchmark=by_date({100: {"A2": 1.0}, 200: {"A3": 1.0}}))
    pd.testing.assert_frame_equal(dated.figures, run(tmp_path, PRICES, benchmark="A3").figures)


def test_a_benchmark_keeps_its_errors_over_new_rows_until_it_changes(tmp_path):
    run(tmp_path, PRICES[:200], benchmark="A2")
    same = run(tmp_path, PRICES[199:201], benchmark="A2", model=tmp_path)
    assert "weights-changed" not in noted(same)
    assert str(same.figures) == str(run(tmp_path / "whole", PRICES[:201], benchmark="A2").figures)
    other = run(tmp_path, PRICES[200:202], benchmark="A3", model=tmp_path)
    assert "weights-changed" in noted(other)
    assert "tails are mostly assumed" in str(other)
    simple = PRICES.pct_change().iloc[201]
    assert other.earned.item() == pytest.approx(simple.mean() - simple["A2"], abs=1e-9)


def test_a_damaged_record_stops_new_rows_but_not_the_whole_history(tmp_path):
    run(tmp_path, PRICES[:200])
    (tmp_path / "history.csv").write_text("date;volatility\n")
    with pytest.raises(InputError, match="not as msbench wrote it"):
        run(tmp_path, PRICES[199:205], model=tmp_path)
    run(tmp_path, PRICES[:205], model=tmp_path)
    assert dates_in(tmp_path) == PRICES.index[43:205].tolist()


def test_a_newly_bought_asset_works_if_the_file_has_its_history(tmp_path):
    first = run(tmp_path, PRICES.iloc[:250, :2], weights=WEIGHTS)
    bought = {"A0": 0.5, "A4": 0.5}
    later = run(tmp_path, PRICES[100:], weights=bought, model=tmp_path)
    fresh = run(tmp_path / "fresh", PRICES[100:], weights=bought)
    pd.testing.assert_frame_equal(later.figures, fresh.figures)
    held = (RETURNS[list(WEIGHTS)] @ pd.Series(WEIGHTS))[first.history.index[0] :]
    assert load(tmp_path / "history.csv")["return"].tolist() == pytest.approx([*held], abs=1e-9)


def test_an_asset_that_the_model_lacks_needs_enough_rows_and_may_be_the_benchmark(tmp_path):
    run(tmp_path, PRICES.iloc[:250, :2], weights=WEIGHTS)
    with pytest.raises(InputError, match="at least 42 rows"):
        run(tmp_path, PRICES[245:], weights={"A4": 1.0}, model=tmp_path)
    later = run(tmp_path, PRICES[100:], benchmark="A4", model=tmp_path)
    fresh = run(tmp_path / "fresh", PRICES[100:], weights=WEIGHTS, benchmark="A4")
    pd.testing.assert_frame_equal(later.figures, fresh.figures)


@pytest.mark.parametrize("first", [0, 190, 200])
def test_a_held_asset_that_leaves_the_file_is_named(tmp_path, first):
    run(tmp_path, PRICES[:200], weights=WEIGHTS)
    later = run(tmp_path, PRICES[first:205].drop(columns="A0"), model=tmp_path)
    assert "A0" in noted(later)["held-unpriced"]
    assert dates_in(tmp_path) == PRICES.index[43:205].tolist()


def test_a_copy_of_the_model_keeps_the_record_and_a_roll_back_repeats_no_date(tmp_path):
    daily, copy = tmp_path / "daily", tmp_path / "copy.npz"
    run(daily, PRICES[:200])
    shutil.copy(daily / "model.npz", copy)
    for end in (206, 210):
        assert not run(daily, PRICES[199:end], model=copy).warnings
        assert dates_in(daily) == PRICES.index[43:end].tolist()
    run(tmp_path / "elsewhere", PRICES[209:212], model=daily)
    assert dates_in(tmp_path / "elsewhere") == PRICES.index[43:212].tolist()

    run(daily, PRICES[:200], weights=WEIGHTS)
    assert "other-record" in noted(run(daily, PRICES[199:206], model=copy))
    assert "no-record" in noted(run(tmp_path / "bare", PRICES[199:206], model=copy))


@pytest.mark.parametrize("killed", [False, pytest.param(True, marks=LONG)])
def test_an_update_may_stop_at_any_file_operation(tmp_path, monkeypatch, killed):
    """After an interrupt, one run is whole. After a kill, which allows no tidying, a model is."""

    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.glob("*.csv")}

    def stopping(operation):
        def stopped(*arguments, **keywords):
            if (call := next(calls)) == step or (killed and call > step):
                raise KeyboardInterrupt
            return operation(*arguments, **keywords)

        return stopped

    old, new = tmp_path / "old", tmp_path / "new"
    run(old, PRICES[:60])
    run(new, PRICES[59:62], model=old)
    for step in count():
        folder, calls = shutil.copytree(old, tmp_path / str(step)), count()
        with monkeypatch.context() as patch:
            for name in ("replace", "rename", "unlink", "mkdir", "rmdir"):
                patch.setattr(os, name, stopping(getattr(os, name)))
            patch.setattr(pd.DataFrame, "to_csv", stopping(pd.DataFrame.to_csv))
            try:
                run(folder, PRICES[59:62], model=folder)
                break
            except KeyboardInterrupt:
                pass
        assert killed or contents(folder) in (contents(old), contents(new))
        assert not run(folder, PRICES[59:64], model=folder).warnings
        assert dates_in(folder) == PRICES.index[43:64].tolist()
    assert step > 15


def test_the_model_holds_nothing_by_date(tmp_path):
    """Only the sorted errors grow with the history. The marks of recent moves have no sizes."""
    sizes = []
    for end in (150, 250):
        run(tmp_path, PRICES[:end])
        with np.load(tmp_path / "model.npz") as stored:
            arrays = dict(stored)
        sizes.append({name: each.size for name, each in arrays.items()})
    grown = [name for name in arrays if sizes[1][name] > sizes[0][name] and "moved" not in name]
    assert grown == ["model.1.closed", "model.21.closed"]
    assert all((np.diff(arrays[name]) >= 0).all() for name in grown)
