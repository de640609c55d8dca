"""The benchmark scripts, with real git repositories and, under `long`, real asv."""

import itertools
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "msbench"
version = "1"
"""
TOY = """
import time
def wait(): time.sleep({seconds})
def error(): return {error}
"""
SUITE = """
from msbench import {names}
def time_wait(): wait()
time_wait.rounds = 1
def track_error(): return error()
"""


class Repository:
    def __init__(self, path, *copied):
        self.path = path
        for name in copied:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, path / name)
        self.git("init", "--initial-branch=main")

    def run(self, *command):
        return subprocess.run(command, cwd=self.path, capture_output=True, text=True)

    def git(self, *arguments):
        done = self.run("git", "-c", "user.name=Test", "-c", "user.email=", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")


def test_the_history_branch_keeps_the_results_of_runs_that_overlap(tmp_path):
    subprocess.run(["git", "init", "--quiet", "--bare", tmp_path / "origin"], check=True)
    first, second, third = (Repository(tmp_path / name, ".ci/history-branch") for name in "abc")
    for clone in (first, second, third):
        clone.commit({})
        clone.git("remote", "add", "origin", tmp_path / "origin")
    for clone in (first, second):
        assert clone.run(".ci/history-branch", "fetch").returncode == 0
    for name, clone in {"a": first, "b": second}.items():
        clone.write({f".asv/history/results/{name}.json": "{}", ".asv/history/anchors.json": name})
        assert clone.run(".ci/history-branch", "push").returncode == 0

    assert third.run(".ci/history-branch", "fetch").returncode == 0
    kept = {path.name: path.read_text() for path in third.path.glob(".asv/history/**/*.json")}
    assert kept == {"a.json": "{}", "b.json": "{}", "anchors.json": "b"}

    third.git("remote", "set-url", "origin", tmp_path / "missing")
    assert third.run(".ci/history-branch", "fetch").returncode != 0


def test_the_mixes_of_floors_part_every_pair_both_ways():
    mixes = runpy.run_path(ROOT / ".ci/floors.py")["mixes"](list(range(30)))
    assert len(mixes) == 9
    for old, new in itertools.permutations(range(30), 2):
        assert any(old in mix and new not in mix for mix in mixes)


def test_the_pythons_that_the_readme_names_are_the_ones_checked():
    pythons = runpy.run_path(ROOT / ".ci/wheels.py")["PYTHONS"]
    assert f"Python {pythons[0]} to {pythons[-1]}" in (ROOT / "README.md").read_text()
    workflow = (ROOT / ".github/workflows/ci.yml").read_text()
    assert f'python: ["{pythons[0]}", "{pythons[-1]}"]' in workflow


def test_a_waiting_run_of_the_site_keeps_its_place():
    workflow = yaml.safe_load((ROOT / ".github/workflows/site.yml").read_text())
    assert workflow["concurrency"] == {"group": "site", "queue": "max"}


@pytest.mark.long
def test_the_clock_counts_sleep():
    script = "from bench.harness import *; t = clock(); time.sleep(0.2); print(clock() - t)"
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)) > 0.19


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """A project that only sleeps, under the real scripts and configuration."""
    scripts = ["compare", "history", "__init__.py", "comparison.py", "drift.py", "measuring.py"]
    copied = [".gitignore", "asv.conf.json", *(f"bench/{name}" for name in scripts)]
    project = Repository(tmp_path_factory.mktemp("toy"), *copied)
    project.write({"pyproject.toml": PROJECT})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
        patch.delenv("PYTHONPATH", raising=False)
        yield project


def change(toy, seconds=0.05, error=0.1, added=None):
    code, suite = TOY.format(seconds=seconds, error=error), SUITE.format(names="error, wait")
    if added:
        code += f"def added(): return {added}\n"
        suite = SUITE.format(names="added, error, wait") + "def track_added(): return added()\n"
    return toy.commit({"msbench/__init__.py": code, "bench/toy.py": suite})


@pytest.mark.long
@pytest.mark.parametrize(
    ("changes", "status", "summary"),
    [
        ({}, 0, "2 same."),
        ({"added": "1"}, 0, "1 new"),
        ({"added": "1", "seconds": 0.1, "error": 0.2}, 1, "2 worse, 1 new."),
        ({"added": "1 / 0"}, 2, "1 failed"),
    ],
)
def test_compare(toy, changes, status, summary):
    done = toy.run("bench/compare", change(toy), change(toy, **changes))
    assert done.returncode == status, done.stdout + done.stderr
    assert summary in done.stdout.splitlines()[-1]


@pytest.mark.long
def test_a_base_that_does_not_build_is_no_pass(toy):
    broken = toy.commit({"pyproject.toml": PROJECT + "["})
    toy.write({"pyproject.toml": PROJECT})
    done = toy.run("bench/compare", broken, change(toy))
    assert (done.returncode, "Nothing was compared" in done.stdout) == (2, True), done.stdout


@pytest.mark.long
def test_history_sees_losses_pile_up_until_they_are_accepted(toy):
    statuses = []
    for error, options in [(0.1, []), (0.107, []), (0.114, []), (0.114, ["--accept=error"])]:
        change(toy, error=error)
        statuses.append(toy.run("bench/history", ".asv/history", "track", *options).returncode)
    assert statuses == [0, 0, 1, 0]
    (graph,) = toy.path.glob(".asv/history/html/graphs/branch-main/**/toy.track_error.json")
    assert [value for _, value in json.loads(graph.read_text())] == [0.1, 0.107, 0.114, 0.114]
