import shutil
from pathlib import Path

import dask
import pytest
from dask.utils import key_split

import msbench
from tests.engine.support import scenario, write_scenario


def test_the_graph_gives_the_cubes_numbers_on_any_scheduler(client):
    Path("centre.txt").write_text("7" + " " * 300_000)
    study = scenario(data={"generator": "numbers", "path": "centre.txt"})
    graph = msbench.plan(study).graph
    firsts = msbench.run(study, client=client)["first"].values.ravel().tolist()
    for reports in (graph.compute(scheduler="sync"), client.compute(graph).result()):
        assert [o.scores[2] for report in reports for o in report["outcomes"]] == firsts


def test_tasks_are_named_after_the_study(client):
    study = write_scenario("momentum.toml")
    assert set(map(key_split, msbench.plan(study).graph)) == {"momentum"}
    msbench.run(study, client=client)
    assert "momentum" in client.run_on_scheduler(
        lambda dask_scheduler: [*dask_scheduler.task_prefixes]
    )


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_the_graph_can_be_drawn():
    plan = msbench.plan(scenario())
    plan.graph.visualize("a.svg")
    dask.visualize(plan.graph, filename="b.svg")
    for name in ("a.svg", "b.svg"):
        assert Path(name).read_text().count("<ellipse") == len(list(plan.batches())) == 12
