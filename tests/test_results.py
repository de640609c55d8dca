"""The command that computes the tables of docs/results.md."""

import shutil

import numpy as np
import pandas as pd
import pytest

import msbench
from docs.results import risks, workspace
from docs.results.__main__ import DOCS, MARKED, TABLES, main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the command on a copy of the page, and return the tables that changed."""
    monkeypatch.delenv("MSBENCH_SHARED", raising=False)
    page = tmp_path / "results.md"
    shutil.copy(DOCS / "results.md", page)

    def run(*arguments):
        before = page.read_text("utf-8")
        main([*arguments, "--docs", str(tmp_path), "--out", str(tmp_path), "--workers", "1"])
        after = page.read_text("utf-8")
        assert MARKED.sub("", after) == MARKED.sub("", before)
        return dict(set(MARKED.findall(after)) - set(MARKED.findall(before)))

    return run


def test_every_table_of_the_page_is_one_that_the_command_computes():
    page = (DOCS / "results.md").read_text("utf-8")
    marked = MARKED.findall(page)
    assert [name for name, _ in marked] == list(TABLES)
    assert all("\n|" in table for _, table in marked)
    assert "\n|" not in MARKED.sub("", page)


def test_a_table_is_rewritten_from_its_scenario(run, tmp_path):
    changed = run("penalty", "--seeds", "1")
    assert list(changed) == ["penalty"]
    scores = msbench.open(tmp_path / "penalty.zarr")["ari"].sel(algorithm="icc", seed=1000)
    [row] = (line for line in changed["penalty"].splitlines() if line.startswith("| icc "))
    shown = pd.to_numeric([cell.strip(" *") for cell in row.split("|")[2:-1]])
    np.testing.assert_allclose(shown, scores, atol=0.005)


@pytest.mark.long
def test_the_tables_of_risk_need_only_public_data(shared, run, tmp_path, monkeypatch):
    def smaller(name, whole=workspace.scenario_tables):
        tables = whole(name)
        tables["datasets"] = {key: tables["datasets"][key] for key in ("factors5", "coins10")}
        tables["datasets"]["factors5"]["params"]["start"] = "2018-01-02"
        kept = tables["algorithms"].keys() & {"ewma", "market-risk", "one-state", "icc"}
        return tables | {"algorithms": {key: tables["algorithms"][key] for key in sorted(kept)}}

    monkeypatch.setattr(workspace, "scenario_tables", smaller)
    monkeypatch.setattr(risks, "SUITE", smaller("risk-v1"))
    changed = run("risk")
    assert len(changed) == 5
    scores = msbench.open(tmp_path / "risk-v1.zarr")["log_likelihood"].sel(dataset="factors5")
    gains = scores.sel(algorithm="market-risk") - scores.sel(algorithm="ewma")
    assert f"{gains.sel(horizon=1).values[0]:z.3f}" in changed["risk-gains"]
    assert f"{gains.sel(horizon=63).values[0]:z.3f}" in changed["risk-horizons"]


@pytest.mark.long
def test_the_tables_of_states_need_only_public_data(shared, run, tmp_path, monkeypatch):
    def smaller(name, whole=workspace.scenario_tables):
        tables = whole(name)
        tables["datasets"] = {k: tables["datasets"][k] for k in ("flip-4", "stateless", "lats")}
        return tables | {"algorithms": {"icc": {}, "ceiling": {}}}

    monkeypatch.setattr(workspace, "scenario_tables", smaller)
    changed = run("states-planted", "states-claims", "states-currencies", "--seeds", "1")
    icc = msbench.open(tmp_path / "states-v1.zarr").sel(algorithm="icc", seed=5000)
    for table, metric, dataset, form in [
        ("states-planted", "ari", "flip-4", "{:z.2f} / {:z.2f}"),
        ("states-claims", "false_claim", "stateless[model=dcc]", "{:.0%} / {:.0%}"),
        ("states-currencies", "ari", "lats", "{:z.2f} / {:z.2f}"),
    ]:
        assert form.format(*icc[metric].sel(dataset=dataset).values) in changed[table]


def test_without_real_data_its_tables_stay_and_the_command_says_so(run, capsys):
    assert not run("backtest", "states-real", "graphs-real", "similarity-bonds")
    said = capsys.readouterr().out.splitlines()
    assert len(said) == 7
    assert all("left as it is" in line for line in said)


def test_an_unknown_name_is_refused_with_the_known_ones(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("risks")
    assert "risk-gains" in capsys.readouterr().err
