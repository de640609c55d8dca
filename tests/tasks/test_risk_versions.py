"""When one of these moves, raise the algorithm's version, so that no cube mixes old and new."""

import pytest

import msbench
from msbench.tasks.risk import ALGORITHMS

PINNED = {
    "market-risk": (1, 4.113654),
    "ewma": (1, 4.115681),
    "iewma": (1, 4.119516),
    "cm-iewma": (1, 4.118920),
    "dcc": (1, 4.115748),
    "states": (None, 4.080399),  # Its version follows those of the states task.
}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_results_are_those_of_the_version(name):
    scenario = {
        "task": "risk",
        "seeds": 1,
        "data": {"generator": "clustered", "days": 420, "dims": 6},
        "evaluation": {"warm_up": 270, "refit": 70},
        "algorithms": {name: {"params": {"of": "icc"} if name == "states" else {}}},
    }
    version, likelihood = PINNED[name]
    assert version in (None, ALGORITHMS[name].version)
    assert msbench.replay(scenario, name)["log_likelihood"] == pytest.approx(likelihood, abs=1e-5)
