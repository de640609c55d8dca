"""The library names parameters, and only the command line spells them as options."""

import re
import subprocess
import sys

import pytest

from msbench.errors import InputError
from msbench.workflows.backtest import backtest
from msbench.workflows.discover import discover
from msbench.workflows.graph import graph
from msbench.workflows.regress import regress
from msbench.workflows.similar import similar
from msbench.workflows.simulate import simulate


@pytest.fixture
def prices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return simulate("p.csv", days=60, assets=3)[0]


@pytest.mark.parametrize(
    ("workflow", "keywords", "options", "in_python", "on_the_command_line"),
    [
        (discover, {"units": "percent"}, "--units percent", "kind = 'returns'", "--kind returns"),
        (discover, {"start": "soon"}, "--start soon", "start = 'soon':", "--start soon:"),
        (
            discover,
            {"params": {"n_states": 3}},
            "--param n_states=3",
            "with states, not with params.",
            "with --states, not with --param.",
        ),
        (backtest, {}, "", "change warm_up_years.", "change --warm-up-years."),
        (graph, {"group_column": "a"}, "--group-column a", "needs groups", "needs --groups"),
        (
            regress,
            {"targets": ["SIM0001"], "lags": 5000},
            "--target SIM0001 --lags 5000",
            "with drivers,",
            "with --driver,",
        ),
        (
            similar,
            {"target": "SIM0001", "query": "x"},
            "--target SIM0001 --query x",
            "pass id_column.",
            "pass --id.",
        ),
    ],
)
def test_each_caller_reads_its_own_spelling(
    prices, cli, workflow, keywords, options, in_python, on_the_command_line
):
    with pytest.raises(InputError, match=re.escape(in_python)):
        workflow(prices, out="out", **keywords)
    refused = cli(workflow.__name__, prices, "--out", "out", *options.split())
    assert refused.code == 2
    assert on_the_command_line in refused.err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "msbench", "backtest", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", shown.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "sklearn", "numba", "dask"}
