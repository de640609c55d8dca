"""What a plug-in is known by, and that all of it reaches the process that runs it."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

import msbench
from msbench.engine.plugins import build_estimator, find_plugin
from msbench.engine.provenance import attributes_of
from msbench.tasks.states.method import Method
from tests.engine.support import ENVIRONMENT, scenario, write_scenario

USE = "def f(x, rng):\n    return x * 0 + helper.LEVEL\n"
# Each has a method, and files of which the last holds `LEVEL = 1`.
PROJECTS = {
    "beside": ("a/mine.py:f", {"a/mine.py": "import helper\n" + USE, "a/helper.py": ""}),
    "in a function": (
        "b/mine.py:f",
        {
            "b/mine.py": "def f(x, rng):\n    from helper import LEVEL\n    return x * 0 + LEVEL",
            "b/helper.py": "from deeper.inner import *",
            "b/deeper/inner.py": "",
        },
    ),
    "relative": (
        "c/models/mine.py:f",
        {
            "c/models/mine.py": "from .. import helper\n" + USE,
            "c/__init__.py": "",
            "c/helper.py": "",
        },
    ),
    "a package": (
        "d.mine:f",
        {"d/__init__.py": "", "d/mine.py": "import outside as helper\n" + USE, "outside.py": ""},
    ),
    "put on the path": (
        "e/src/mine.py:f",
        {
            "e/src/mine.py": "import os, sys\n"
            "sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))\nimport helper\n" + USE,
            "e/helper.py": "",
        },
    ),
    "by a computed name": (
        "f/mine.py:f",
        {"f/mine.py": "helper = __import__('hel' + 'per')\n" + USE, "f/helper.py": ""},
    ),
    "by its file": (
        "g/mine.py:f",
        {
            "g/mine.py": "import pathlib, runpy, types\nhelper = types.SimpleNamespace("
            "**runpy.run_path(str(pathlib.Path(__file__).parent / 'lib' / 'helper.py')))\n" + USE,
            "g/lib/helper.py": "",
        },
    ),
    "named like a library": (
        "h/psutil.py:f",
        {"h/psutil.py": "import psutil, helper\npsutil.Process\n" + USE, "h/helper.py": ""},
    ),
}


def write(files, level=None):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    if level is not None:
        Path(name).write_text(f"LEVEL = {level}")


def study(**methods):
    tables = {k: v if isinstance(v, dict) else {"method": v} for k, v in methods.items()}
    return scenario(seeds=1, grid={}, algorithms=tables)


def firsts(cube):
    assert cube["reason"].attrs["messages"] == [""]
    return cube["first"].values.ravel().tolist()


def identity(method):
    return find_plugin(method, Path())[0].version


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell in a fresh `__main__`, and returns its `method`."""

    def run(cell):
        monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
        exec(cell, vars(main))
        return main.method

    return run


def test_projects_reach_the_worker_and_keep_their_modules_apart(client):
    for level, (_, files) in enumerate(PROJECTS.values()):
        write(files, level)
    path = sys.path[:]
    cube = msbench.run(study(**{k: method for k, (method, _) in PROJECTS.items()}), client=client)
    assert firsts(cube) == list(range(len(PROJECTS)))
    assert (sys.path, "helper" in sys.modules) == (path, False)


@pytest.mark.parametrize("kind", PROJECTS)
def test_an_edited_helper_is_other_code_but_a_comment_is_not(kind):
    method, files = PROJECTS[kind]
    write(files, 1)
    before = identity(method)
    assert msbench.replay(study(m=method), "m")["first"] == 1
    write({name: f'"""Said."""\n\n{text}\n# Said.' for name, text in files.items()}, "(\n1 )  # 1")
    assert identity(method) == before
    write(files, 2)
    assert identity(method) != before
    assert msbench.replay(study(m=method), "m")["first"] == 2


POOLED = """
import joblib, helper
def level(): return helper.LEVEL
def f(x, rng): return x * 0 + joblib.Parallel(2)([joblib.delayed(level)()])[0]
"""


@pytest.mark.long
@pytest.mark.parametrize("other", ["helper", "another"])
def test_joblibs_processes_get_each_projects_own_modules(other):
    write({"a/helper_user.py": POOLED, "a/helper.py": ""}, 1)
    write({f"b/{other}_user.py": POOLED.replace("helper", other), f"b/{other}.py": ""}, 2)
    tables = study(a="a/helper_user.py:f", b=f"b/{other}_user.py:f") | {"seeds": 2}
    assert firsts(msbench.run(tables, workers=1)) == [1, 2, 1, 2]
    assert [msbench.replay(tables, label)["first"] for label in "ab"] == [1, 2]


def test_a_state_method_loads_its_plugin_again_in_a_fresh_process():
    halves = "import helper\ndef f(returns, n_states, rng): return returns[:, 0] > helper.LEVEL"
    write({"a/mine.py": halves, "a/helper.py": ""}, 1)
    sent = pickle.dumps((Method("a/mine.py:f"), pd.DataFrame([0.0, 0.0, 0.0, 9.0])))
    write({"a/helper.py": ""}, 100)
    call = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); print(*f(x).labels_)"
    labels = subprocess.check_output([sys.executable, "-c", call], input=sent, env=ENVIRONMENT)
    assert labels.split() == [b"0", b"0", b"0", b"1"]


def test_a_study_does_not_grow_over_an_edited_helper(client):
    method, files = PROJECTS["a package"]
    write(files, 1)
    msbench.run(study(m=method), client=client)
    write({"d/unused.py": "x = 1", "outside.py": "LEVEL = 1  # Unchanged."})
    assert msbench.plan(study(m=method)).n_todo == 0
    write(files, 2)
    with pytest.raises(msbench.InputError, match=r"code of d\.mine:f changed"):
        msbench.plan(study(m=method), seeds=2)


@pytest.mark.long
def test_own_code_that_no_import_names_is_never_run(monkeypatch):
    write({"mine.py": "def f(x, rng): exec('import far')", "lib/far.py": ""})
    monkeypatch.syspath_prepend("lib")
    cube = msbench.run(study(m="mine.py:f"), workers=1)
    assert "far.py was not sent with the study" in cube["reason"].attrs["messages"][1]


@pytest.mark.parametrize("by_hand", [True, False])
def test_libraries_are_recorded_and_those_installed_by_hand_are_hashed(monkeypatch, by_hand):
    info = "site-packages/tool_kit-1.2.dist-info/"
    write({info + "METADATA": "Name: tool-kit\nVersion: 1.2", info + "top_level.txt": "tool"})
    write({info + "direct_url.json": "{}"} if by_hand else {})
    write({"mine.py": "import tool as helper, joblib\n" + USE, "site-packages/tool.py": ""}, 1)
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    versions = attributes_of(msbench.plan(study(m="mine.py:f")).study).versions
    assert (versions["tool-kit"], versions["joblib"]) == ("1.2", version("joblib"))
    before = identity("mine.py:f")
    write({"site-packages/tool.py": ""}, 2)
    assert (identity("mine.py:f") != before) == by_hand
    del sys.modules["tool"]


READS = """
from __future__ import annotations
import pathlib
def given(x, rng, file: Path | None = None): return x * 0 + float(file.read_text())
def by_default(x, rng, file=pathlib.Path("one.txt")): return given(x, rng, file)
def beside(x, rng): return given(x, rng, pathlib.Path(__file__).with_name("one.txt"))
"""


class Reads:
    def __init__(self, file: Path):
        self.file = file

    def fit(self, x):
        return x * 0 + float(self.file.read_text())


def test_files_given_to_an_algorithm_travel_and_count_by_content(client):
    write({"mine.py": READS, "one.txt": "1", "two.txt": "2"})
    methods = {
        "given": {"method": "mine.py:given", "params": {"file": "one.txt"}},
        "swept": {"method": "mine.py:given", "sweep": {"file": ["one.txt", "two.txt"]}},
        "default": "mine.py:by_default",
        "beside": "mine.py:beside",
        "instance": Reads(Path("one.txt")),
    }
    cube = msbench.run(study(**methods), client=client)
    assert firsts(cube) == [1, 1, 2, 1, 1, 1]
    assert "swept[file=two.txt]" in cube["algorithm"]
    write({"one.txt": "3"})
    for label, method in methods.items():
        with pytest.raises(msbench.InputError, match="would be mixed"):
            msbench.plan(study(**{label: method}))
    with pytest.raises(msbench.InputError, match=r"absent\.txt is not a file"):
        msbench.plan(study(m={"method": "mine.py:given", "params": {"file": "absent.txt"}}))


@pytest.mark.parametrize("given", [{}, {"file": "one.txt"}])
def test_a_generators_file_counts_without_an_annotation(given):
    make = (
        "import pathlib\ndef f(rng, file=pathlib.Path('one.txt')): return [len(file.read_text())]"
    )
    write({"mine.py": make, "one.txt": "1"})
    tables = study(mean="mean") | {"data": {"generator": "mine.py:f"} | given}
    before = msbench.plan(tables).layout.identity
    write({"one.txt": "22"})
    assert msbench.plan(tables).layout.identity != before


def test_only_defaults_that_are_all_files_are_read():
    def method(
        x,
        rng,
        both: list[Path] = ("one.txt", "two.txt"),
        none: list[Path] = (),
        array: Path | np.ndarray = np.ones(2),  # noqa: B008
    ):
        return x

    write({"one.txt": "1", "two.txt": "2"})
    params = msbench.plan(study(m=method)).study.variants[0].params
    assert {key: [file.content for file in params[key]] for key in params} == {"both": [b"1", b"2"]}


def test_a_default_file_that_is_not_beside_the_scenario_is_not_read_unhashed():
    write({"far/mine.py": READS, "one.txt": "1"})
    path = write_scenario("far/study.toml", algorithms={"m": {"method": "mine.py:by_default"}})
    with pytest.raises(msbench.InputError, match=r"far/one\.txt is not a file"):
        msbench.plan(path)


def test_files_count_when_a_built_in_wraps_the_plugin():
    write({"mine.py": READS, "one.txt": "1"})
    wrapped = {"method": "states", "params": {"of": "mine.py:given", "params": {"file": "one.txt"}}}
    tables = {
        "task": "risk",
        "seeds": 1,
        "data": {"generator": "factor"},
        "algorithms": {"m": wrapped},
    }
    before = msbench.plan(tables).layout.identity
    write({"one.txt": "2"})
    assert msbench.plan(tables).layout.identity != before


CELL = """
import dataclasses, enum, functools, multiprocessing
import numba, numpy as np
from numpy.random import normal
LEVELS, NAMES = np.array([1.0, 2.0]), {"a", "b", "c"}
class Kind(enum.Enum): LOW = 0
@numba.njit
def compiled(v): return v + 10
@functools.cache
def cached(n): return cached(n - 1) if n else 100
def in_a_pool(v): return v + len(NAMES)
@dataclasses.dataclass
class Model:
    shift: float = 1000
    @functools.cached_property
    def none(self): return normal(0, 0)
    def fit(self, x):
        with multiprocessing.Pool(1) as pool: total = pool.apply(in_a_pool, [self.shift])
        return x * 0 + total + compiled(LEVELS[0]) + cached(2) + Kind.LOW.value + self.none
method = Model()
"""


def test_a_notebooks_methods_run_with_all_that_they_use(client, notebook, monkeypatch):
    write({"lib/helper.py": "LEVEL = 5\n" + USE.replace("helper.", "")})
    monkeypatch.syspath_prepend(Path("lib").absolute())
    monkeypatch.setitem(sys.modules, "helper", helper := import_module("helper"))

    def lazy(x, rng):
        import helper

        return x * 0 + helper.LEVEL

    model = notebook(CELL)
    methods = {
        "instance": {"method": model, "sweep": {"shift": [1000, 2000]}},
        "class": type(model),
        "lambda": lambda x, rng: x * 0 + helper.LEVEL,
        "partial": partial(lambda x, rng, level: x * 0 + level, level=7),
        "imported": helper.f,
        "lazy": lazy,
    }
    data = {"generator": lambda rng, size=3: rng.normal(size=size)}
    cube = msbench.run(study(**methods) | {"data": data}, client=client)
    assert firsts(cube) == [1114, 2114, 1114, 5, 7, 5, 5]
    write({"lib/helper.py": "LEVEL = 6\n" + USE.replace("helper.", "")})
    helper.LEVEL = 6  # As a reload would.
    for label in ("lambda", "imported", "lazy"):
        with pytest.raises(msbench.InputError, match="would be mixed"):
            msbench.plan(study(**{label: methods[label]}) | {"data": data})
    del sys.modules["helper"]


SHARED_CLASS = """
SEEN = []
class Counter:
    def add(self): SEEN.append(1)
def counts(x, rng):
    Counter().add()
    return x * 0 + len(SEEN)
method = counts, lambda x, rng: counts(x, rng)
"""


def test_two_objects_that_share_a_class_each_keep_their_own_globals(client, notebook):
    """This fails if cloudpickle's private table of classes is moved, or no longer cleared."""
    first, second = notebook(SHARED_CLASS)
    assert firsts(msbench.run(study(a=first, b=second), client=client)) == [1, 1]


def test_plugins_keep_the_hashes_that_released_cubes_hold(notebook):
    method, files = PROJECTS["by its file"]
    write(files, 1)
    assert identity(method) == "4f3c6be3f10dfe1f"
    if sys.version_info[:2] == (3, 11):  # Bytecode differs between versions.
        cell = "import random\nfrom random import gauss\nmethod = lambda x, rng: x + gauss()"
        assert identity(notebook(cell)) == "38398f737a2903fa"


def test_an_inline_method_is_known_by_what_it_does(notebook, monkeypatch):
    # The fit below runs in this process, where only a fork can see the notebook's functions.
    monkeypatch.setattr(multiprocessing, "Pool", multiprocessing.get_context("fork").Pool)
    before = identity(model := notebook(CELL))
    type(model)().fit(np.zeros(1))
    assert identity(model) == before
    said = CELL.replace("(self, x):", '(\n  self, x\n ):\n        """Said."""\n        # Said.')
    assert identity(notebook("\n\nunused = 1" + said.replace("v + 10", "(v +\n 10)"))) == before
    edits = {"[1.0": "[1.5", "+ 10": "- 10", "100\n": "101\n", ', "c"': "", "LOW = 0": "LOW = 1"}
    edits |= {"Model()": "Model(5)", "+ total": "- total"}
    others = {identity(notebook(CELL.replace(old, new))) for old, new in edits.items()}
    assert len(others - {before}) == len(edits)


@pytest.mark.long
def test_an_inline_method_keeps_its_identity_between_sessions():
    show = "from msbench.engine.plugins import *; print(find_plugin(method, None)[0].version)"
    Path("cell.py").write_text(CELL + show)
    first, second = (
        subprocess.check_output(
            [sys.executable, "cell.py"], env=ENVIRONMENT | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    )
    assert first == second != b""


def test_a_method_that_cannot_be_sent_names_the_cause_and_touches_no_cube():
    lock = threading.Lock()

    def guarded():
        return lock

    with pytest.raises(msbench.InputError, match=r"algorithms.m: .*lock.*`guarded`.*`lock`"):
        msbench.run(study(m=lambda x, rng: guarded()))
    with pytest.raises(msbench.InputError, match="a function or an estimator, not 3"):
        msbench.run(study(m=3))
    with pytest.raises(msbench.InputError, match="numbers, text, lists and tables"):
        msbench.run(study(m={"method": guarded, "params": {"method": guarded}}))
    assert not os.listdir()


class Narrowed(GaussianMixture):
    def __init__(self, **options):
        super().__init__(covariance_type="diag", **options)


@pytest.mark.parametrize(
    ("method", "params", "expected"),
    [
        (GaussianMixture, {}, {"n_components": 3}),
        (GaussianMixture, {"n_components": 4}, {"n_components": 4}),
        (GaussianMixture(), {}, {"n_components": 3}),
        (GaussianMixture(5, random_state=1), {}, {"n_components": 5, "random_state": 1}),
        (partial(KMeans, n_init=2), {}, {"n_clusters": 3, "n_init": 2}),
        (Narrowed, {}, {"n_components": 3}),
        (SpectralClustering, {}, {"n_clusters": 3, "n_components": None}),
    ],
)
def test_estimators_are_told_the_count_unless_it_is_set(method, params, expected):
    built = build_estimator(method, np.random.default_rng(0), params, n_states=3)
    assert {name: getattr(built, name) for name in expected} == expected
    assert built.random_state is not None


def test_a_pipeline_is_copied_seeded_and_told_in_its_last_step():
    given = make_pipeline(PCA(), KMeans())
    built = build_estimator(given, np.random.default_rng(0), {"pca__whiten": True}, n_states=3)
    assert (built[0].n_components, built[0].whiten, built[1].n_clusters) == (None, True, 3)
    assert None not in (built[0].random_state, built[1].random_state)
    assert (given[0].random_state, given[1].n_clusters) == (None, 8)


def test_library_estimators_find_as_many_states_as_the_market_has():
    for method in ("sklearn.mixture:GaussianMixture", "sklearn.cluster:KMeans", KMeans()):
        data = {"generator": "factor", "dims": 5, "days": 300, "states": 3}
        run = msbench.replay(
            {"seeds": 1, "data": data, "algorithms": {"m": {"method": method}}}, "m"
        )
        assert len(set(run["result"].labels_)) == 3


def test_format_1_grows_over_unchanged_plugins_but_not_over_runs_that_were_not_told():
    shutil.unpack_archive(Path(__file__).with_name("format-1-plugins.zip"))
    with pytest.raises(msbench.InputError, match=r"rerun = \['untold'\]"):
        msbench.run("study.toml", workers=1, seeds=2)
    old = msbench.open("study.zarr").sel(algorithm=["told"]).load()
    cube = msbench.run("study.toml", workers=1, seeds=2, rerun="untold")
    for parts in ([old, cube], [cube, old]):
        assert (
            msbench.merge(parts)["ari"].sortby("algorithm").equals(cube["ari"].sortby("algorithm"))
        )
    assert (cube["ari"].sel(algorithm=["told", "untold"]) == 1).all()
    Path("mine.py").write_text(Path("mine.py").read_text() + "# Only a comment.")
    assert msbench.plan("study.toml", seeds=2).n_todo == 0


def test_import_hooks_get_the_arguments_that_python_gives(monkeypatch):
    class Hook:
        def find_spec(self, name, path, target):
            return None

    monkeypatch.setattr(sys, "meta_path", [Hook(), *sys.meta_path])
    Path("hooked.py").write_text("def f(): return 7")
    assert find_plugin("hooked.py:f", Path())[1]() == 7


SETTINGS = """
import threading, time
LEVEL, TABLE, LOCK, STARTED = 1, {"a": [1]}, threading.Lock(), time.time()
class Model:
    scale = 1
def step(): return 0
def f(x, rng): return x * 0 + LEVEL
"""


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("helper.LEVEL = 2", "LEVEL"),
        ("helper.TABLE['a'].append(2)", "TABLE"),
        ("helper.Model.scale = 2", "Model.scale"),
        ("helper.step = lambda: 1", "step"),
    ],
)
def test_a_value_set_in_memory_on_a_module_is_refused(monkeypatch, change, name):
    write({"lib/helper.py": SETTINGS, "lib/mine.py": "import helper\n" + USE})
    monkeypatch.syspath_prepend(Path("lib").absolute())
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    helper = import_module("helper")
    methods = [helper.f, lambda x, rng: x + helper.LEVEL, "helper:f", "lib/mine.py:f"]
    try:
        assert msbench.plan(study(**dict(zip("abcd", methods, strict=True)))).n_todo == 4
        exec(change)
        for method in methods:
            with pytest.raises(msbench.InputError, match=f"helper.{name} has another value"):
                msbench.plan(study(m=method))
    finally:
        del sys.modules["helper"]
