"""The one Numba decorator, with a disk cache that cannot serve stale code.

Numba's own cache misses edits to a kernel called from another file, and its writes are unlocked.
Here each kernel file gets a folder named after everything its machine code depends on, and one
process at a time compiles into it; the others wait, then load the result.
"""

import hashlib
import inspect
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from llvmlite.binding import Linkage, get_host_cpu_features
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from msbench._cache import cache_root

# Lets sums vectorise. Unlike full fastmath, it keeps NaN and infinity meaningful.
_REORDER = {"reassoc", "contract", "nsz"}
_UNUSED_SECONDS = 30 * 86_400


def kernel(function: Any = None, *, reorder: bool = False, inline: bool = False) -> Any:
    """Compile a loop on first use, without the GIL; `reorder` lets it regroup arithmetic.

    Import kernels of other files by name, at the top, so that their source enters the cache key.
    """
    if function is None:
        return partial(kernel, reorder=reorder, inline=inline)
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(
        nogil=True,
        error_model="numpy",
        fastmath=_REORDER if reorder else False,
        inline="always" if inline else "never",
        no_cfunc_wrapper=True,  # Only a kernel that is passed as an argument needs one.
    )(function)
    folder = _cache_folder(function.__module__)
    if folder is not None:
        previous = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder)
        try:
            dispatcher._cache = _Cache(function)
        finally:
            numba.config.CACHE_DIR = previous
        dispatcher.compile = partial(_compile_alone, dispatcher.compile, folder)
    return dispatcher


class _Cache(FunctionCache):
    """Loads machine code without first setting up the compiler, which takes 0.15 s."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _bind_own_callees(library: Any) -> None:
    """Make a kernel call its own copies of other kernels, not whichever the process loaded first.

    Each copy is optimised again and may round differently, so a seed's results would otherwise
    differ between the run that compiles and later ones.
    """
    defined = [each for each in library._final_module.functions if not each.is_declaration]
    if any(each.name.startswith("_ZN7msbench") for each in defined):
        library._finalized = True
        library._get_module_for_linking()  # Numba keeps this, for callers to share callees.
        library._finalized = False
        for each in defined:
            if each.linkage == Linkage.linkonce_odr and each.name.startswith("_ZN"):
                each.linkage = Linkage.internal
    super(JITCodeLibrary, library)._finalize_final_module()


JITCodeLibrary._finalize_final_module = _bind_own_callees


class _OnFirstCompile(event.Listener):
    """Acts once, when one of our kernels has to be compiled rather than loaded."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._actions = [action]

    def on_start(self, started: event.Event) -> None:
        if self._actions and str(started.data["dispatcher"].__module__).startswith("msbench."):
            self._actions.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


def _explain_the_wait() -> None:
    logging.getLogger(__name__).info("Compiling kernels; later runs will reuse them.")


event.register("numba:compile", _OnFirstCompile(_explain_the_wait))


@contextmanager
def compiling_ahead(rehearsal: Callable[[], object]) -> Iterator[None]:
    """If the block has to compile, let a second process call `rehearsal` meanwhile.

    Numba compiles on one core. The rehearsal caches the kernels that the block needs later.
    """
    name = f"{rehearsal.__module__}:{rehearsal.__name__}"
    code = f"import gc, pkgutil; gc.disable(); pkgutil.resolve_name({name!r})()"

    def start() -> None:
        command, quiet = [sys.executable, "-P", "-c", code], subprocess.DEVNULL
        with suppress(OSError):  # The block then compiles them itself.
            helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
            ending.enter_context(helper)
            ending.callback(helper.kill)

    with ExitStack() as ending, event.install_listener("numba:compile", _OnFirstCompile(start)):
        yield


def _compile_alone(compile_signature: Callable[..., Any], folder: Path, signature: Any) -> Any:
    with global_compiler_lock, _lock(folder, os.getpid()):
        return compile_signature(signature)


@cache
def _lock(folder: Path, process: int) -> FileLock:
    """One for each process: a kernel re-enters it to compile another, but a fork needs its own."""
    return FileLock(folder / "lock")


def _sources(module_name: str) -> set[str]:
    """Return a module's source, with that of every module whose kernels it imports."""
    module = sys.modules[module_name]
    imported = {
        value.py_func.__module__ for value in vars(module).values() if hasattr(value, "py_func")
    }
    return {inspect.getsource(module)}.union(*map(_sources, imported - {module_name}))


@cache
def _cache_folder(module_name: str) -> Path | None:
    """Return a module's cache folder, or None where nothing can be written."""
    toolchain = [numba.__version__, np.__version__, sys.version, get_host_cpu_features().flatten()]
    try:
        parts = [*sorted(_sources(module_name) | _sources(__name__)), *toolchain]
        key = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]
        folder = cache_root() / "kernels" / key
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
