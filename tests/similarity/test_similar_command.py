import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.data.bonds import simulate_bonds
from msbench.data.tables import read_table
from msbench.workflows.similar import similar as similar_rows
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


@pytest.mark.parametrize("given_as", ["absent columns", "blank cells", "rows of the table"])
def test_new_rows_are_predicted_and_judged_by_what_they_have(given_as, similar, table, tmp_path):
    table = table.ffill().bfill()
    table["quote"] = table["Yield"] + np.random.default_rng(0).normal(0, 0.4, 120)
    old, new = table[:100], table[100:].drop(columns=["Yield", "quote"])
    new.to_csv(tmp_path / "terms.csv", index=False)
    new.assign(quote=np.nan).to_csv(tmp_path / "blank.csv", index=False)
    terms = ("--id", "Id", "--query-file", tmp_path / "terms.csv")
    good = similar(old.drop(columns="quote"), *terms)
    if given_as == "rows of the table":
        found = similar(pd.concat([old, new]), "--id", "Id")
    else:
        file = "terms.csv" if given_as == "absent columns" else "blank.csv"
        found = similar(old, "--id", "Id", "--query-file", tmp_path / file)
        assert good.out.splitlines()[1].split("RMSE")[1] in found.out
    rows = found.rows.loc[new["Id"]]
    pd.testing.assert_frame_equal(rows.drop(columns="lacks"), good.rows.drop(columns="lacks"))
    assert set(rows["lacks"]) == {"quote"}
    assert "20 rows without quote are predicted from the other features" in found.out
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for name, prediction in rows["prediction"].items():
        assert re.search(rf">{name}<(?:(?!</tr>).)*>{prediction:.4g}<", page, re.DOTALL)


def test_a_file_of_new_rows_with_no_feature_is_refused(similar, table, tmp_path):
    table[["Id"]].assign(other=1).to_csv(tmp_path / "new.csv", index=False)
    result = similar(table, "--id", "Id", "--query-file", tmp_path / "new.csv")
    assert result.code == 2
    assert "have none of the features" in result.err


@pytest.mark.long
def test_new_lqd_bonds_get_unbiased_yields_from_their_terms(shared):
    bonds = read_table(shared / "data/bonds/lqd_early_2026.csv").dropna(subset="Maturity")
    new = bonds.sample(300, random_state=0)
    terms = new[["Name", "Sector", "Par Value", "Maturity", "Coupon (%)"]]
    found = similar_rows(bonds.drop(new.index), "YTM (%)", query_file=terms).predictions
    misses = 100 * (found["prediction"] - new["YTM (%)"].to_numpy())
    assert abs(misses.mean()) < 3
    assert misses.abs().mean() < 11
    assert 100 * found["confidence_score"].mean() == pytest.approx(misses.abs().mean(), rel=0.25)


def test_leaks_are_named_and_used_only_on_request(similar, table):
    table["Spread, bp"] = 100 * table["Yield"] - 400
    default = similar(table, "--json")
    answer = json.loads(default.out)
    assert answer["codes"]["warnings"] == ["leak-left-out"]
    assert "Spread, bp (" in answer["warnings"][0]
    assert "Spread, bp" not in answer["features"]
    assert default.rows.equals(similar(table.drop(columns="Spread, bp")).rows)
    used = json.loads(
        similar(table, "--features", "Spread, bp", "--features", "size", "--json").out
    )
    assert (used["codes"]["warnings"], used["features"]) == (["leak-used"], ["Spread, bp", "size"])
    assert used["warnings"][0] in used["headline"]


def test_noise_is_called_noise(similar, table):
    table["Yield"] = np.random.default_rng(0).normal(size=120)
    assert similar(table).out.startswith("Nothing clearly predicts")


def test_dated_classes_walk_forward(similar, table):
    table["Date"] = pd.date_range("2020-01-01", periods=120)
    table["Grade"] = np.where(table.pop("Yield") > 5.3, "Wide", "Tight")
    table.loc[0, "Grade"] = table.loc[0, "Grade"].lower()
    result = similar(table, "--json", target="Grade")
    assert {"dated-rows", "class-spellings"} <= set(json.loads(result.out)["codes"]["notes"])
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
