import importlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from numba.extending import is_jitted

import msbench

INNER = """
from msbench._jit import kernel

@kernel
def scale(x):
    return {factor} * x
"""
OUTER = """
from inner import scale
from msbench._jit import kernel

@kernel
def twice(x):
    return scale(scale(x))

@kernel
def shifted(x):
    return twice(x) + 1
"""
CALL = "from outer import shifted; print(shifted(1), sum(shifted.stats.cache_misses.values()))"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "inner.py").write_text(INNER.format(factor=2))
    (tmp_path / "outer.py").write_text(OUTER)

    def start(code, cache="cache"):
        environment = os.environ | {"MSBENCH_CACHE": str(tmp_path / cache)}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", code],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )

    return start


def printed(process):
    return process.communicate(timeout=120)[0].strip()


def test_processes_compile_once_between_them_until_a_called_kernel_is_edited(start, tmp_path):
    together = [start(CALL) for _ in range(3)]
    assert sorted(map(printed, together)) == ["5 0", "5 0", "5 1"]
    (tmp_path / "inner.py").write_text(INNER.format(factor=3))
    assert printed(start(CALL)) == "10 1"


def test_kernels_run_where_the_cache_cannot_be_written(start):
    assert printed(start(CALL, cache="inner.py/cache")) == "5 1"


def test_a_forked_process_compiles_kernels_that_its_parent_imported(start):
    code = """
import multiprocessing
from outer import shifted, twice

def call(x):
    return shifted(x)

twice(1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(call, [1, 2.5]))
"""
    assert printed(start(code)) == "[5, 11.0]"


def test_only_caches_unused_for_a_month_are_pruned(start, tmp_path):
    assert printed(start(CALL)) == "5 1"
    kernels = tmp_path / "cache" / "kernels"
    in_use = set(kernels.iterdir())
    old, recent, foreign = (kernels / name for name in ("a" * 20, "b" * 20, "notes"))
    for folder, days in {old: 31, recent: 29, foreign: 31, **dict.fromkeys(in_use, 29)}.items():
        folder.mkdir(exist_ok=True)
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    assert printed(start(CALL)) == "5 0"
    assert set(kernels.iterdir()) == in_use | {recent, foreign}
    assert all(time.time() - folder.stat().st_mtime < 86_400 for folder in in_use)


@pytest.mark.parametrize("constant", ["{}", "(0, {})", "np.array([0, {}])"])
def test_an_edit_to_an_imported_constant_is_compiled_in(start, tmp_path, constant):
    use = "STEP" if constant == "{}" else "STEP[1]"
    (tmp_path / "inner.py").write_text("from steps import STEP" + INNER.format(factor=use))
    for step, expected in {2: "5 1", 3: "10 1"}.items():
        (tmp_path / "steps.py").write_text(f"import numpy as np\nSTEP = {constant.format(step)}")
        assert printed(start(CALL)) == expected
    assert printed(start(CALL)) == "10 0"


def test_reordered_fields_of_an_imported_tuple_are_compiled_in(start, tmp_path):
    inner = INNER.replace("{factor} * x", "x.a")
    (tmp_path / "inner.py").write_text("from pairs import Pair" + inner)
    code = "from inner import Pair, scale; print(scale(Pair(a=1, b=2)))"
    for fields in ("a b", "b a"):
        source = f"from collections import namedtuple\nPair = namedtuple('Pair', '{fields}')"
        (tmp_path / "pairs.py").write_text(source)
        assert printed(start(code)) == "1"


def test_kernels_change_nothing_in_numba_for_other_code(start):
    code = """
import inspect, sys, numba

numba.njit(lambda x: x + 1)(1)
modules = [module for name, module in sys.modules.items() if name.startswith("numba.core")]
classes = [each for module in modules for each in vars(module).values() if inspect.isclass(each)]

def behaviour():
    functions = {(owner, name, value) for owner in modules + classes
                 for name, value in vars(owner).items() if inspect.isfunction(value)}
    settings = {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()}
    listeners = sum(map(len, numba.core.event._registered.values()))
    return functions, settings, listeners

before = behaviour()
from outer import shifted
print(shifted(1), behaviour() == before)
"""
    assert printed(start(code)) == "5 True"


def test_no_kernel_calls_one_that_reorders_arithmetic():
    root, calls = Path(msbench.__file__).parent, []
    for path in root.rglob("*.py"):
        if "@kernel" in path.read_text():
            parts = path.relative_to(root.parent).with_suffix("").parts
            module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            for caller in filter(is_jitted, vars(module).values()):
                named = map(caller.py_func.__globals__.get, caller.py_func.__code__.co_names)
                calls += [(caller, callee) for callee in named if is_jitted(callee)]
    assert len(calls) > 50
    assert [call for call in calls if call[1].targetoptions["fastmath"]] == []


@pytest.mark.long
def test_a_seed_gives_the_same_draws_in_the_run_that_compiles_and_in_later_ones(start):
    code = """
import numpy as np
from msbench.regression import SwitchingTensorRegression
X = np.random.default_rng(0).normal(size=(300, 3, 10))
model = SwitchingTensorRegression(n_sweeps=50, max_sweeps=50, verbose=False, random_state=0)
print(model.fit(X, X[:, 0, 0] * X[:, 1, 1]).coef_.tolist())
"""
    assert printed(start(code)) == printed(start(code)) != ""


def test_kernels_are_compiled_once_where_flock_is_refused(start):
    refuse = "import fcntl\ndef refuse(*_): raise OSError(524, '')\nfcntl.flock = refuse\n"
    together = [start(refuse + CALL) for _ in range(2)]
    assert sorted(map(printed, together)) == ["5 0", "5 1"]
