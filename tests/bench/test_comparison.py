"""The decisions of bench/compare and bench/history, on made-up readings."""

import math
import re

import numpy as np
import pytest

from bench.comparison import AT_ONCE, PASSES, compare, report
from bench.drift import check_anchors
from bench.measuring import Reading, matching


class Machine:
    """Stands in for asv. `commits` holds each commit's values, and None for what fails."""

    def __init__(self, noise=lambda: 1.0, **commits):
        self.commits, self.noise, self.passes = commits, noise, []

    def __call__(self, commits, suite, selection, thorough):
        chosen = re.compile("|".join(selection))
        names = [name for name in self.commits[suite] if chosen.search(name)]
        self.passes.append(names)
        return {at: {name: self.reading(at, suite, name) for name in names} for at in commits}

    def reading(self, commit, suite, name):
        value, timed = self.commits[commit].get(name), "time_" in name
        return Reading(value * self.noise() if value and timed else value, timed, "units", "1")

    def compare(self, base="base", new="new", selection=None):
        return compare(base, new, selection or matching(""), self)

    def verdicts(self):
        return {name: pair.verdict for name, pair in self.compare().items()}


@pytest.mark.parametrize(
    ("name", "base", "new", "verdict", "status"),
    [
        ("time_fit(2, 'a+b')", 1.0, 1.3, "worse", 1),
        ("time_fit", 1.0, 1.2, "same", 0),
        ("time_fit", 1.0, 0.5, "better", 0),
        ("time_fit", None, 1.0, "new", 0),
        ("time_fit", 1.0, None, "failed", 2),
        ("time_fit", None, None, "failed", 2),
        ("track_error", 0.5, 0.6, "worse", 1),
        ("track_error", 0.0, 0.01, "worse", 1),
        ("track_error", -1.0, -0.8, "worse", 1),
        ("track_error", 0.0, 1e-12, "same", 0),
        ("track_error", 0.1, math.nan, "failed", 2),
        ("track_error", math.nan, math.nan, "skipped", 0),
    ],
)
def test_verdicts(name, base, new, verdict, status, capsys):
    pairs = Machine(base={name: base}, new={name: new}).compare()
    assert (pairs[name].verdict, report(pairs)) == (verdict, status)
    assert (name in capsys.readouterr().out) == (verdict != "same")


def test_a_new_benchmark_hides_no_slowdown():
    machine = Machine(base={"time_old": 1.0}, new={"time_old": 2.0, "time_added": 1.0})
    assert machine.verdicts() == {"time_old": "worse", "time_added": "new"}


@pytest.mark.parametrize(("version", "verdict"), [("1", "worse"), ("edited", "new")])
def test_a_module_that_the_base_cannot_import_is_run_from_the_bases_own_copy(version, verdict):
    class NewImport(Machine):
        def reading(self, commit, suite, name):
            found = super().reading(commit, suite, name)
            if suite == "base":
                return found._replace(version=version)
            return found._replace(value=None) if commit == "base" else found

    assert NewImport(base={"time_a": 1.0}, new={"time_a": 2.0}).verdicts() == {"time_a": verdict}


def test_measuring_nothing_is_no_pass():
    assert report(Machine(base={}, new={"targets.time_a": 1.0}).compare()) == 2


def test_a_suspect_that_is_not_measured_again_fails_and_ends_the_passes():
    class Breaking(Machine):
        def __call__(self, commits, suite, selection, thorough):
            found = super().__call__(commits, suite, selection, thorough)
            return {commit: {} for commit in commits} if thorough else found

    assert Breaking(base={"time_a": 1.0}, new={"time_a": 2.0}).verdicts() == {"time_a": "failed"}


def test_a_slowdown_of_everything_is_reported_without_timing_everything_again():
    base = {f"time_{n}": 1.0 for n in range(100)}
    machine = Machine(base=base, new=dict.fromkeys(base, 2.0))
    assert report(machine.compare()) == 1
    assert [len(names) for names in machine.passes] == [100] + [AT_ONCE] * (PASSES - 1)


@pytest.mark.parametrize("seed", range(10))
def test_noise_neither_fakes_nor_hides_a_slowdown(seed):
    rng = np.random.default_rng(seed)

    def noise():
        """A few percent always, and up to 70% on one timing in ten."""
        return 1 + rng.exponential(0.04) + (rng.random() < 0.1) * rng.uniform(0.2, 0.7)

    base = {f"time_{n}": 1.0 for n in range(100)}
    assert report(Machine(noise, base=base, new=base).compare()) == 0
    assert Machine(noise, base=base, new=base | {"time_7": 1.6}).verdicts()["time_7"] == "worse"


def drift(*times):
    """Return the verdict on each commit of a history after the first."""
    machine = Machine(**{f"c{n}": {"time_a": time} for n, time in enumerate(times)})
    anchors, verdicts = {"time_a": "c0"}, []
    for head in list(machine.commits)[1:]:
        pairs, anchors = check_anchors(head, anchors, machine.compare)
        verdicts += [pair.verdict for pair in pairs.values()]
    return verdicts


def test_small_slowdowns_add_up_until_they_are_mended():
    assert drift(1.0, 1.15, 1.32, 1.32, 1.0) == ["same", "worse", "worse", "same"]


def test_a_gain_cannot_be_lost_in_small_steps():
    assert drift(1.0, 0.5, 0.58, 0.67) == ["better", "same", "worse"]


def test_an_anchor_that_cannot_run_a_benchmark_is_replaced():
    assert drift(None, 1.0, 1.3) == ["new", "worse"]
