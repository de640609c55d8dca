"""When one of these moves, raise the algorithm's version, so that no cube mixes old and new."""

from dataclasses import replace
from functools import partial

import pytest

import msbench
from msbench.tasks.risk import ALGORITHMS
from msbench.tasks.states import TASK as STATES

PINNED = {
    "market-risk": (2, 4.116651),
    "ewma": (1, 4.115681),
    "iewma": (1, 4.119516),
    "cm-iewma": (1, 4.118920),
    "dcc": (1, 4.115748),
    "factors": (1, 4.116116),
    "riskmetrics-2006": (1, 4.117961),
    "skfolio": (1, 4.106014),
    "states": (3, 4.114364),
    "one-state": (3, 4.115003),
}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_results_are_those_of_the_version(name):
    for module in ALGORITHMS[name].requires:
        pytest.importorskip(module)
    scenario = {
        "task": "risk",
        "seeds": 1,
        "data": {"generator": "clustered", "days": 420, "dims": 6},
        "evaluation": {"warm_up": 270, "refit": 70},
        "algorithms": {name: {"params": {"of": "icc"} if name == "states" else {}}},
    }
    version, likelihood = PINNED[name]
    assert version == ALGORITHMS[name].version
    assert msbench.replay(scenario, name)["log_likelihood"] == pytest.approx(likelihood, abs=1e-5)


def test_a_run_of_states_depends_only_on_the_method_that_it_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(*methods, do=msbench.plan):
        study = {
            "task": "risk",
            "seeds": 1,
            "data": {"generator": "clustered", "days": 300, "dims": 4},
            "evaluation": {"warm_up": 270},
            "algorithms": {"states": {"sweep": {"of": list(methods)}}},
        }
        return do(study, out="study.zarr")

    def raise_version(name):
        algorithm = STATES.algorithms[name]
        newer = replace(algorithm, version=algorithm.version + 1)
        monkeypatch.setitem(STATES.algorithms, name, newer)

    plan("icc", "correlation-kmeans", do=partial(msbench.run, workers=1))
    monkeypatch.setitem(STATES.algorithms, "another", STATES.algorithms["jump"])
    raise_version("gmm")
    assert plan("icc", "correlation-kmeans").n_todo == 0
    assert plan("icc", "jump").n_todo == 1
    raise_version("icc")
    with pytest.raises(msbench.InputError, match=r"icc \(version 2\).*icc \(version 3\)"):
        plan("icc", "correlation-kmeans")
