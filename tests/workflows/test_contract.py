"""What all six commands on users' files promise, in the terminal and in Python."""

import html
import json
import logging
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.portfolio.rules import Rules
from tests.workflows.prices import market, prices_of, save

REFERENCE = Path(__file__).parents[2] / "docs/reference"
COMMON = {"command", "format", "date", "headline", "last_dates", "warnings", "notes", "codes"}
PRICES = prices_of(market(days=320, assets=4)[0])

# Each command's options, and the same as keywords.
COMMANDS = {
    "discover": ("--no-checks --method jump", {"checks": False, "method": "jump"}),
    "risk": ("--method ewma", {"method": "ewma"}),
    "backtest": ("--method jump --warm-up-years 1", {"method": "jump", "rules": Rules(1)}),
    "graph": ("--method mst", {"method": "mst"}),
    "regress": (
        "--target A0 --lags 1 --states 1 --refits 1",
        {"targets": ["A0"], "lags": 1, "states": 1, "refits": 1},
    ),
    "similar": (
        "--target A0 --id id --param n_estimators=30",
        {"target": "A0", "id_column": "id", "params": {"n_estimators": 30}},
    ),
}


def write_input(command, path, *, doubtful):
    """A doubtful file gives one date, or one identifier, to two different rows."""
    table = PRICES
    if command == "similar":
        table = PRICES.pct_change()[1:80].set_axis(pd.Index(np.arange(79), name="id"))
    return save(
        pd.concat([table[:60], table[59:60] * 1.01, table[60:]]) if doubtful else table, path
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_a_warning_reaches_the_json_the_status_the_page_and_python(command, cli, tmp_path, caplog):
    options, keywords = COMMANDS[command]
    path, out = write_input(command, tmp_path / "in.csv", doubtful=True), tmp_path / "out"
    ran = cli(command, path, "--out", out, *options.split(), "--json", "--strict", "--no-report")
    answer = json.loads(ran.out)
    assert (ran.code, answer["command"], answer["format"]) == (3, command, 1)
    assert answer["date"] == (None if command == "similar" else f"{PRICES.index[-1]:%F}")
    assert set(answer["last_dates"].values()) == {answer["date"]} - {None}
    assert answer["warnings"]
    for key in ("warnings", "notes"):
        assert len(answer["codes"][key]) == len(answer[key]) == len(set(answer[key]))
    assert all(ran.err.count(note) == 1 for note in answer["notes"])
    documented = set(re.findall(r"`(\w+)`", (REFERENCE / f"{command}.md").read_text("utf-8")))
    assert COMMON <= answer.keys() <= COMMON | documented
    tables = {file.name: file.read_bytes() for file in out.glob("*.csv")}
    assert tables
    assert not (out / "report.html").exists()

    caplog.clear()
    workflow = getattr(import_module(f"msbench.workflows.{command}"), command)
    found = workflow(path, out=out, **keywords)
    logged = [record.code for record in caplog.records if record.levelno == logging.WARNING]
    assert logged == [note.code for note in found.warnings] == answer["codes"]["warnings"]
    in_python = found.to_dict()
    # Sentences may differ, as they name options in the terminal and keywords in Python.
    for key in answer.keys() - {"headline", "warnings", "notes"}:
        assert in_python[key] == answer[key]
    assert str(found).startswith("\n".join(found.headline()))
    assert {file.name: file.read_bytes() for file in out.glob("*.csv")} == tables
    page = html.unescape((out / "report.html").read_text("utf-8"))
    assert all(sentence in page for sentence in [*found.headline(), *found.notes])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_clean_file_passes_strict_and_bad_input_prints_no_object(command, cli, tmp_path):
    path = write_input(command, tmp_path / "in.csv", doubtful=False)
    options = "--out", tmp_path / "out", *COMMANDS[command][0].split(), "--strict", "--no-report"
    ran = cli(command, path, *options)
    assert ran.code == 0, ran.err
    refused = cli(command, tmp_path / "missing.csv", *options, "--json")
    assert (refused.code, refused.out) == (2, "")
