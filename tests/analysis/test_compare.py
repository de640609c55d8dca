import numpy as np
import pytest

from bench.made_up import cube_of, spoil, study
from msbench.analysis import compare
from msbench.cube.status import Status
from msbench.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
GRID = {"dims": [100, 200, 400], "ics": [0.5, 1.0]}


def verdicts(before, after, **options):
    changes = compare(before, after, **options).changes
    changes = changes[~changes["verdict"].isin(["identical", "no clear change"])]
    return changes[["algorithm", "measure", "cell", "verdict"]].values.tolist()


def changed(cube, name, factor):
    cube = cube.copy(deep=True)
    cube[name].values *= factor
    return cube


@pytest.mark.parametrize("seeds", [1, 2, 3, 10])
def test_a_loss_and_a_gain_are_found(seeds):
    before = cube_of(
        np.random.default_rng(1000).normal(0.6, 0.03, (seeds, 3, 2, 3)), list("abc"), GRID
    )
    assert verdicts(before, changed(before, "ari", [0.8, 1, 1.1])) == [
        ["a", "ari", "", "worse"],
        ["c", "ari", "", "better"],
    ]


def test_a_larger_error_is_a_loss():
    values = np.random.default_rng(1000).normal(0.001, 0.0001, (10, 1))
    before = cube_of(values, ["a"], metric="mse", better="lower")
    assert verdicts(before, changed(before, "mse", 1.3)) == [["a", "mse", "", "worse"]]


def test_a_loss_in_one_cell_is_not_hidden_by_a_gain_in_another():
    rng = np.random.default_rng(1000)
    before, after = (
        cube_of(rng.normal(means, 0.02, (10, 2, 1)), ["a"], {"dims": [1, 2]})
        for means in ([[0.7], [0.4]], [[0.4], [0.7]])
    )
    assert compare(before, after).losses["cell"].tolist() == ["dims=1"]


@pytest.mark.parametrize("seeds", [1, 8])
def test_failures_in_every_cell_are_a_loss(seeds):
    before = study(seeds, ["a"], GRID)
    after = spoil(before, before["seed"] >= 0)
    assert "failure rate" in compare(before, after).losses["measure"].tolist()


def test_new_failures_are_a_loss():
    before = study(8, ["a", "b"], GRID)
    after = spoil(before, (before["algorithm"] == "b") & (before["ics"] == 0.5), Status.CRASHED)
    assert compare(before, after).losses["measure"].tolist() == ["ari", "failure rate"]


def test_failing_everywhere_is_a_loss():
    before = study(5, ["a"], GRID)
    after = spoil(before, before["seed"] >= 0)
    assert compare(before, after).losses["measure"].tolist() == ["ari", "failure rate"]


def test_rounding_is_no_loss():
    before = study(10, ["a"], GRID)
    assert verdicts(before, changed(before, "ari", 1 - 1e-9)) == []


def test_a_busy_machine_is_no_loss_but_a_slower_algorithm_is():
    before = study(50, ["a", "b"], GRID)
    busy = changed(
        before, "seconds", np.random.default_rng(1000).lognormal(0.3, 0.3, (50, 3, 2, 2))
    )
    assert verdicts(before, busy) == []
    assert verdicts(before, changed(before, "seconds", [1, 2])) == [["b", "seconds", "", "slower"]]
    assert verdicts(changed(before, "seconds", [1, 2]), before) == [["b", "seconds", "", "faster"]]


def test_time_is_not_judged_between_processors():
    before = study(10, ["a"], GRID)
    after = changed(before, "seconds", 5)
    after["processor"].attrs["models"] = ["", "Chip B"]
    result = compare(before, after)
    assert result.changes["verdict"].tolist() == ["identical", "not tested"]
    assert result.changes["change"].iloc[1] == pytest.approx(5)
    assert "Chip A against Chip B" in result.notes[0]


def test_runs_are_matched_by_name_and_the_rest_is_noted():
    before = study(6, list("abc"), GRID)
    after = before.sel(algorithm=["c", "a"], dims=[400, 100], seed=slice(4)).transpose()
    result = compare(before, after)
    assert set(result.changes["verdict"]) == {"identical"}
    assert [note.split(": ")[1] for note in result.notes] == [
        "seed 5.",
        "dims 200.",
        "algorithm b.",
    ]
    assert set(compare(before, before.sel(ics=0.5)).changes["verdict"]) == {"identical"}


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda cube: cube.assign_attrs(task="graphs"), "different tasks"),
        (lambda cube: cube.assign_coords(algorithm=["z"]), "no algorithm in common"),
        (lambda cube: cube.rename(ics="noise_level"), "only one of the cubes has the axis"),
        (lambda cube: spoil(cube, cube["seed"] >= 0, Status.PENDING), "no run has finished"),
    ],
)
def test_cubes_that_do_not_pair_up_are_refused(alter, message):
    before = study(3, ["a"], GRID)
    with pytest.raises(InputError, match=message):
        compare(before, alter(before))
