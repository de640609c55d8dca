"""The library names parameters, and only the command line spells them as options."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import msbench
from msbench.errors import InputError
from msbench.workflows.backtest import backtest
from msbench.workflows.discover import discover
from msbench.workflows.graph import graph
from msbench.workflows.regress import regress
from msbench.workflows.similar import similar
from msbench.workflows.simulate import simulate

PACKAGE = Path(msbench.__file__).parent


def flags_in(source):
    """Return the strings that name a flag, apart from docstrings and a printed replay command."""
    tree = ast.parse(source)
    allowed = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            allowed.add(node.value)
        elif isinstance(node, ast.FunctionDef) and "replay" in node.name:
            allowed.update(ast.walk(node))
    return [
        node.value
        for node in set(ast.walk(tree)) - allowed
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w-])--[a-z]", str(node.value))
    ]


def test_no_library_string_names_a_flag():
    assert flags_in('"""--out"""\nprint(f"pass --out {x}")') == ["pass --out "]
    found = {
        str(path): flags
        for path in PACKAGE.rglob("*.py")
        if path.parent != PACKAGE / "cli" and (flags := flags_in(path.read_text("utf-8")))
    }
    assert not found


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
    assert not imported & {"numpy", "pandas", "pydantic", "numba", "dask"}
