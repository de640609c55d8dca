"""The one Numba decorator, with a disk cache that cannot serve stale code.

Numba's own cache misses edits to a kernel or a constant that comes from another file, and its
writes are unlocked. Here each kernel file gets a folder named after everything its machine code
depends on, and one process at a time compiles into it; the others wait, then load the result.

Numba has no public hook around compiling. So this module alone takes its `global_compiler_lock`
and wraps a dispatcher's `compile`; `tests/test_jit.py` fails if either moves.
"""

import hashlib
import inspect
import logging
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import SoftFileLease
from llvmlite.binding import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted
from platformdirs import user_cache_path

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Lets sums vectorise. Unlike full fastmath, it keeps NaN and infinity meaningful.
_REORDER = ["contract", "nsz", "reassoc"]
_UNUSED_SECONDS = 30 * 86_400


def kernel(function: Any = None, *, reorder: bool = False, inline: bool = False) -> Any:
    """Compile a loop on first use, without the GIL.

    `reorder` lets it regroup arithmetic, so that sums vectorise. It is only for kernels that no
    other kernel calls. Numba optimises a callee again in each caller and runs whichever copy was
    loaded first, so results would round differently from one run to the next. A callee stays
    strict, with BLAS or explicit partial sums where speed matters, or it is `inline`, which copies
    its body into the caller and gives it the caller's arithmetic.

    Import the kernels, constants and named tuples of other files by name, at the top, so that they
    enter the key of the cache.
    """
    if function is None:
        return partial(kernel, reorder=reorder, inline=inline)
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(
        fastmath=set(_REORDER) if reorder else False,
        inline="always" if inline else "never",
        **_OPTIONS,
    )(function)
    if folder := _cache_folder(function.__module__):
        # Numba reads this setting only when caching is enabled, so other code never sees it.
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = previous
        dispatcher.compile = partial(_compile_alone, dispatcher.compile, folder)
    return dispatcher


def _compile_alone(compile_signature: Callable[..., Any], folder: Path, signature: Any) -> Any:
    # Numba's lock is taken first. In the other order, two threads could wait for each other.
    with global_compiler_lock, _lock(folder, os.getpid()):
        if not any(folder.rglob("*.nbi")):
            _explain_the_wait()
        return compile_signature(signature)


@cache
def _explain_the_wait() -> None:
    logging.getLogger(__name__).info("Compiling kernels; later runs will reuse them.")


@cache
def _lock(folder: Path, process: int) -> SoftFileLease:
    """One for each process: a kernel re-enters it to compile another, but a fork needs its own.

    A lease needs no `flock`, which some home folders refuse. It lapses by itself when its holder
    is killed on another machine, so no node waits for ever.
    """
    return SoftFileLease(folder / "lease", lease_duration=60)


def _ingredients(module_name: str) -> set[bytes]:
    """Return a module's source and constants, with those of the modules whose kernels it calls."""
    module = sys.modules[module_name]
    names = vars(module)
    constants = {pickle.dumps(item) for item in names.items() if _is_constant(item[1])}
    # Numba compiles in the position of each field of a named tuple.
    constants |= {repr(each._fields).encode() for each in names.values() if _is_record(each)}
    called = {value.__module__ for value in names.values() if is_jitted(value)} - {module_name}
    return constants.union([inspect.getsource(module).encode()], *map(_ingredients, called))


def _is_record(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, tuple) and hasattr(value, "_fields")


def _is_constant(value: object) -> bool:
    """Whether Numba would freeze this global into the machine code."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | np.number | np.ndarray)


@cache
def _cache_folder(module_name: str) -> Path | None:
    """Return a module's cache folder, or None where nothing can be written."""
    toolchain = [numba.__version__, np.__version__, sys.version, get_host_cpu_features().flatten()]
    try:
        parts = [*sorted(_ingredients(module_name)), repr([toolchain, _OPTIONS, _REORDER]).encode()]
        root = Path(os.environ.get("MSBENCH_CACHE") or user_cache_path("msbench"))
        folder = root / "kernels" / hashlib.sha256(b"\0".join(parts)).hexdigest()[:20]
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        os.utime(folder)
    except OSError:
        return None
    _prune(folder.parent)
    return folder


@cache
def _prune(kernels: Path) -> None:
    """Delete the folders that no process has imported for a month: each upgrade leaves some."""
    for folder in kernels.glob("[0-9a-f]" * 20):
        with suppress(OSError):  # Another process may be pruning too.
            if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(folder)
