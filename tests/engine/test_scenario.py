import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import msbench
from msbench.workflows.listing import shipped
from tests.engine.support import scenario, write_scenario


def mean(**table):
    return {"algorithms": {"mean": table}}


BAD = [
    ({"seed": 3}, "unknown key 'seed'; did you mean 'seeds'"),
    ({"seeds": "3"}, "seeds = '3'"),
    ({"seeds": True}, "seeds = True"),
    ({"seeds": 0}, "greater than or equal to 1"),
    ({"timeout": -1}, "timeout = -1"),
    ({"task": "state"}, "did you mean 'states'"),
    ({"data": {}}, "data.generator: name one of numbers"),
    ({"data": {"generator": "number"}}, "did you mean 'numbers'"),
    ({"data": {"generator": "numbers", "shap": "normal"}}, "did you mean 'shape'"),
    ({"data": {"generator": "numbers", "shape": "norml"}}, "did you mean 'normal'"),
    ({"data": {"generator": "numbers", "timeout": 5}}, "belongs at the top"),
    ({"data": {"generator": "numbers", "size": 5}}, "grid.size: it is also set in [data]"),
    ({"data": {"generator": "numbers", "path": "nowhere.txt"}}, "nowhere.txt is not a file"),
    ({"grid": {"sizes": [1]}}, "did you mean 'size'"),
    ({"grid": {"size": []}}, "grid.size is empty"),
    ({"grid": {"size": 4}}, "grid.size = 4: it should be a [list]"),
    ({"grid": {"size": [4.5]}}, "size = 4.5"),
    ({"grid": {"spread": [1, 1.0]}}, "grid.spread: 1 is repeated"),
    ({"grid": {"spread": [0]}}, "greater than 0"),
    ({"grid": {"size": [1, 2], "shape": ["uniform"]}}, "grid at size = 1, shape = uniform"),
    ({"algorithms": {}}, "[algorithms] is empty"),
    ({"algorithms": {"maen": {}}}, "did you mean 'mean'"),
    ({"algorithms": {"all": {"method": "mean"}}}, "another label"),
    (mean(jitter=1), "go in `params = { jitter"),
    (mean(params={"jiter": 1}), "did you mean 'jitter'"),
    (mean(params={"jitter": "big"}), "algorithms.mean: jitter = 'big'"),
    (mean(params={"jitter": "{sise}"}), "did you mean 'size'"),
    (mean(params={"jitter": "{shape}"}), "jitter = 'normal'"),
    (mean(sweep={"jitter": [0, 0.0]}), "sweep.jitter: 0 is repeated"),
    (mean(sweep={"jitter": []}), "sweep.jitter is empty"),
    (mean(sweep={"jitter": [1]}, params={"jitter": 2}), "both"),
    (mean(method="nowhere:fit"), "cannot import nowhere"),
    (mean(method="json:dump_s"), "did you mean 'dumps'"),
    (mean(method="json:dumps", sweep={"size": [1]}), "already an axis"),
    (mean(method="textwrap:dedent", params={"txt": 1}), "did you mean 'text'"),
    ({"seeds": 10**12}, "past the limit"),
]


@pytest.mark.parametrize(("changes", "message"), BAD)
def test_bad_scenario_exits_2_before_any_work(cli, changes, message):
    outcome = cli("run", write_scenario(**changes))
    assert outcome.code == 2
    assert message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["study.toml"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--workers", 0], "at least 1"),
        (["--seeds", 0], "at least 1"),
        (["--workers", 1, "--scheduler", "tcp://127.0.0.1:1"], "only one"),
        (["--scheduler", "missing.json"], "neither a file nor an address"),
        (["--rerun", "men"], "did you mean 'mean'"),
    ],
)
def test_bad_options(cli, options, message):
    outcome = cli("run", write_scenario(), *options)
    assert (outcome.code, message in outcome.err) == (2, True)
    assert not Path("study.zarr").exists()


def test_misspelt_scenario_name(cli):
    assert "did you mean 'quickstart'" in cli("run", "quikstart").err


def test_file_as_windows_saves_it(cli):
    text = Path(write_scenario()).read_text()
    clean = cli("run", "study.toml", "--dry-run").out
    assert "24 runs" in clean
    Path("study.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert cli("run", "study.toml", "--dry-run").out == clean
    Path("study.toml").write_text(text, encoding="utf-16")
    assert "save it as UTF-8" in cli("run", "study.toml", "--dry-run").err
    Path("study.toml").write_text(text.replace('"toy"', "\u201ctoy\u201d"))
    assert "line 1" in cli("run", "study.toml", "--dry-run").err


def test_plan_covers_each_run_once_seed_by_seed():
    algorithms = {"mean": {"seeds": 2, "sweep": {"jitter": [0, 0.5]}}, "oracle": {}}
    plan = msbench.plan(scenario(seeds=5, algorithms=algorithms))
    labels = [variant.label for variant in plan.study.variants]
    assert labels == ["mean[jitter=0]", "mean[jitter=0.5]", "oracle"]
    expected = [run for run in range(5 * 4 * 3) if run < 2 * 4 * 3 or run % 3 == 2]
    for size in (1, 5, 1000):
        assert np.concatenate(list(plan.batches(size))).tolist() == expected
    assert (plan.n_runs, plan.n_todo, plan.n_done) == (36, 36, 0)
    assert len(plan.graph) == len(list(plan.batches())) == 20
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", shipped())
def test_shipped_scenarios_are_valid(name, cli, request):
    if '"public"' in shipped()[name].read_text():
        request.getfixturevalue("shared")
    if files := re.findall(r'(?m)^[^#\n]*path = "(.+?)"', shipped()[name].read_text()):
        cli("simulate", "--out", "simulated.csv", "--days", "600", "--assets", "12")
        prices = pd.read_csv("simulated.csv", index_col=0)
        Path("panels").mkdir()
        sectors = pd.Series(np.arange(12) % 3, prices.columns.rename("asset"), name="sector")
        sectors.to_csv("panels/sectors.csv")
        for file in files:
            prices.to_csv(file)
    assert msbench.plan(name).n_todo > 0


def test_published_has_the_studys_runs():
    assert msbench.plan("published").n_runs == 64 * (100 + 1000)


def test_list_names_scenarios_and_parameters(cli):
    listed = cli("list").out
    for word in ("quickstart", "noh", "mixing=", "aspc-published", "switch_penalty=", "student"):
        assert word in listed
    assert str(shipped()["quickstart"].parent) in listed
