"""A report keeps planted accuracy, false claims and dated regimes apart."""

import tomllib

import numpy as np
import pytest

import msbench
from msbench._text import number
from msbench.cube.status import Status
from msbench.report.conclusion import cautions, conclusion, of_added
from msbench.report.view import CubeView
from msbench.workflows.listing import shipped
from msbench.workflows.report import report
from msbench.workflows.status import describe_scores
from tests.browser import check_page


def loud(returns, n_states, rng):
    size = np.square(returns).sum(axis=1)
    return size > np.median(size)


def modest(returns, n_states, rng):
    return {"labels": loud(returns[:, :1], n_states, rng), "discrete": False}


def test_each_part_of_the_suite_is_reported_apart(shared, tmp_path):
    suite = tomllib.loads(shipped()["states-v1"].read_text("utf-8"))
    kept = ("volatility-2", "volatility-3", "stateless", "litas", "lats")
    suite["datasets"] = {name: suite["datasets"][name] for name in kept}
    suite["datasets"]["stateless"]["sweep"]["model"] = ["shuffled", "stale"]
    suite["evaluation"]["refit"] = 2000
    suite["algorithms"] = {"loud": {"method": loud}, "modest": {"method": modest}}
    cube = msbench.run(suite, out=tmp_path / "suite.zarr", seeds=2, workers=1).load()
    stateless = cube["generator"] == "stateless"
    assert (cube["ari"].isnull() == stateless).all()
    assert (cube["false_claim"].notnull() == stateless).all()
    judged = cube["judged_claim"].sel(mode="hindsight")
    assert judged.notnull().all()
    assert judged.sel(dataset=stateless).max() == 0

    view = CubeView(cube)
    parts = view.by_generator
    metrics = {name: part.metric for name, part in parts.items()}
    assert metrics == {"planted": "ari", "stateless": "false_claim", "dated": "ari"}
    assert parts["stateless"].board["mean"].to_dict() == {"modest": 0, "loud": 1}
    planted = cube["ari"].sel(dataset=list(kept[:2]), algorithm="loud").mean()
    assert parts["planted"].board.at["loud", "mean"] == pytest.approx(planted.item())
    lines = conclusion(view)
    modes = ("(hindsight),", "(live),")
    assert [line.split()[2:5:2] for line in lines[:6]] == [[n, m] for n in parts for m in modes]
    assert "interval" in lines[0].split(". ")[0]
    live = cube["ari"].sel(dataset=list(kept[:2]), mode="live").mean(["seed", "dataset"]).max()
    assert number(live.item()) in lines[1]
    assert "the rates are from 0.000 to 0.000" in lines[2]

    # An added method that lacks one market has a place wherever it lacks none.
    cube.attrs["identity"]["algorithms"]["modest"]["added"] = "mine.py:modest"
    gap = cube.copy(deep=True)
    gap["status"].loc[{"algorithm": "modest", "dataset": "lats"}] = Status.SKIPPED
    (standing,) = of_added(CubeView(gap))
    assert [name for name in (*parts, "overall") if name in standing] == ["planted", "stateless"]
    assert not cautions(view)
    assert {"false_claim", "own_filter"} <= set(describe_scores(cube).split())

    report(cube, tmp_path / "suite.html")
    section = check_page(tmp_path / "suite.html").split("By generator")[-1].split("Leaderboard")[0]
    assert "False claims of states: lower is better" in section
    assert section.count("Judged, hindsight") == 1
    assert section.count("Mean, hindsight") == section.count("Mean, live") == 3
