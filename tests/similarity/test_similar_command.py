import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.data.bonds import simulate_bonds
from tests.browser import PHONE, check_page

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def table():
    bonds = simulate_bonds(np.random.default_rng(1000), 120, irrelevant=0)
    return bonds.table.assign(Yield=bonds.yields, Id=[f"{i:04d}" for i in range(120)])


@pytest.fixture
def similar(cli, tmp_path):
    def run(table, *options, target="yield"):
        table.to_csv(tmp_path / "bonds.csv", index=False)
        fixed = ["--target", target, "--out", tmp_path / "out", "--param", "n_estimators=25"]
        result = cli("similar", tmp_path / "bonds.csv", *fixed, *options)
        if result.code == 0:
            names = {"row": str, "neighbour": str}
            result.pairs = pd.read_csv(tmp_path / "out/neighbours.csv", dtype=names)
            result.rows = pd.read_csv(tmp_path / "out/predictions.csv", dtype=names).set_index(
                "row"
            )
        return result

    return run


@pytest.mark.parametrize("method", ["forest", "boosting"])
def test_the_written_weights_give_the_written_predictions(method, similar, table):
    table.loc[3, ["Yield", "issuer"]] = np.nan, "unseen"
    result = similar(table, "--id", "id", "--neighbours", 0, "--method", method)
    pairs = result.pairs
    assert list(pairs) == ["row", "neighbour", "weight"]
    parts = pairs["weight"] * pairs["neighbour"].map(table.set_index("Id")["Yield"])
    assert_allclose(parts.groupby(pairs["row"]).sum(), result.rows["prediction"], atol=1e-10)
    assert list(result.rows.index) == list(table["Id"])
    assert "0003" not in set(pairs["neighbour"])
    assert method == "boosting" or (pairs["row"] != pairs["neighbour"]).all()
    assert "held-out" in result.out


def test_queries_by_name_and_by_file(similar, table, tmp_path):
    named = similar(table, "--id", "Id", "--query", "0007,0002", "--neighbours", 3)
    assert list(named.pairs["row"]) == ["0007"] * 3 + ["0002"] * 3
    numbered = similar(table.drop(columns="Id"), "--query", 8, "--neighbours", 3)
    assert_allclose(numbered.pairs["weight"], named.pairs["weight"][:3])

    new = table[:1].drop(columns=["Yield"]).assign(Id="fresh", issuer="007", coupon=np.nan)
    new.rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False)
    fresh = similar(table, "--id", "Id", "--query-file", tmp_path / "new.csv")
    assert list(fresh.rows.index) == ["fresh"]
    assert table["Yield"].min() < fresh.rows["prediction"].item() < table["Yield"].max()


def test_leaks_are_named_and_used_only_on_request(similar, table):
    table["Spread, bp"] = 100 * table["Yield"] - 400
    default = similar(table)
    assert "Spread, bp (" in default.err
    assert default.rows.equals(similar(table.drop(columns="Spread, bp")).rows)
    assert "Used as asked" in similar(table, "--features", "Spread, bp", "--features", "size").err


def test_noise_is_called_noise(similar, table):
    table["Yield"] = np.random.default_rng(0).normal(size=120)
    assert similar(table).out.startswith("Nothing clearly predicts")


def test_dated_classes_walk_forward(similar, table):
    table["Date"] = pd.date_range("2020-01-01", periods=120)
    table["Grade"] = np.where(table.pop("Yield") > 5.3, "Wide", "Tight")
    table.loc[0, "Grade"] = table.loc[0, "Grade"].lower()
    result = similar(table, target="Grade")
    assert "walk forward" in result.err
    assert set(result.rows["prediction"]) == set(result.rows["actual"]) == {"Wide", "Tight"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.rename(columns={"Yield": "Yields"}), [], "did you mean 'Yields'"),
        (lambda t: t.assign(Yield=4.5), [], "'Yield' is constant"),
        (lambda t: t.assign(Yield=np.nan), [], "too few rows: 0"),
        (lambda t: t[:8], [], "too few rows: 8"),
        (lambda t: t, ["--features", "size,Yield"], "cannot also be a feature"),
        (lambda t: t, ["--features", "cupon"], "did you mean 'coupon'"),
        (lambda t: t, ["--query", "XS1"], "pass --id"),
        (lambda t: t, ["--date-column", "sector"], "not dates"),
        (lambda t: t, ["--features", "size", "--exclude", "size"], "leaves none"),
        (lambda t: t, ["--param", "method=boosting"], "set method with --method"),
        (lambda t: t, ["--param", "max_features=2"], "max_features"),
        (lambda t: t[["Id", "Yield"]], [], "no column is left"),
    ],
)
def test_bad_input_gets_a_message(change, options, message, similar, table, tmp_path):
    result = similar(change(table), *options)
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "out").exists()


def test_users_text_stays_text(similar, table, tmp_path):
    table["Id"] = [f"=HYPERLINK({i})" for i in range(120)]
    table["sector"] = table["sector"] + HOSTILE
    table[f"datum.{HOSTILE}"] = np.where(table.pop("Yield") > 5.3, "@wide", HOSTILE)
    assert similar(table, "--id", "Id", target=f"datum.{HOSTILE}").code == 0
    for name in ("neighbours.csv", "predictions.csv"):
        with open(tmp_path / "out" / name, newline="") as file:
            assert not any(cell.startswith(("=", "@")) for row in csv.reader(file) for cell in row)
    text = check_page(tmp_path / "out/report.html", width=PHONE)
    assert f"datum.{HOSTILE}" in text
    assert "=HYPERLINK(" in text
