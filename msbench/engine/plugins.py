"""Users' code, named as `module:name` or `file.py:name`."""

import ast
import atexit
import hashlib
import inspect
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module, invalidate_caches
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np

from msbench.engine.study import Code, File, digest
from msbench.errors import InputError, unknown

MAX_FILE_BYTES = 500_000_000


def read_file(written: str, folder: Path) -> File:
    """Read a file that a scenario in `folder` names."""
    path = folder / Path(written).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file; paths are relative to the scenario file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for one file.")
    content = path.read_bytes()
    return File(written, path.absolute(), digest(content), content)


def find_plugin(address: str, folder: Path) -> tuple[Code, Any]:
    """Return a plug-in's identity and the object itself."""
    where, _, name = address.rpartition(":")
    if where.endswith(".py"):
        file = read_file(where, folder)
        if "." in file.path.stem:
            raise InputError(f"Python cannot import {where}; take the extra dot out of its name.")
        _refuse_neighbours(file)
        code = Code(f"{file.path.name}:{name}", file.digest, file)
        return code, load_plugin(code, None)
    if where == "__main__":
        raise InputError(f"workers cannot see `__main__`; name the file, as in mine.py:{name}.")
    plugin = load_plugin(Code(address, ""), None)
    return Code(address, package_digest(address)), plugin


def load_plugin(code: Code, folder: Path | None) -> Any:
    where, _, name = code.name.rpartition(":")
    try:
        module = _import_copy(code.file, folder) if code.file else import_module(where)
    except (Exception, SystemExit) as error:
        hint = "" if code.file else " Install it, or name a file as path/to/file.py:name."
        raise InputError(
            f"cannot import {where}: {type(error).__name__}: {error}.{hint}"
        ) from error
    if not callable(getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"function or class in {where}", name, public)
    return getattr(module, name)


def _refuse_neighbours(file: File) -> None:
    """A neighbour would be neither sent to workers nor noticed when it changes."""
    try:
        nodes = list(ast.walk(ast.parse(file.content)))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file.written} is not valid Python: {error}.") from None
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    for name in {module.partition(".")[0] for module in modules} - {"", "msbench", file.path.stem}:
        beside = file.path.parent / name
        if beside.with_suffix(".py").is_file() or (beside / "__init__.py").is_file():
            raise InputError(
                f"{file.written} imports its neighbour {name}, but a plug-in file stands alone. "
                "Merge the two, or install them as a package and name it as package.module:name."
            )


@cache
def _own_folder() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="msbench-")
    atexit.register(folder.cleanup)
    return folder


def _import_copy(file: File, folder: Path | None) -> ModuleType:
    """Import the very bytes that were hashed, from where helper processes can import them too."""
    folder = folder or Path(_own_folder().name)
    copy = file.on_disk(folder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    invalidate_caches()
    return import_module(f"{copy.parent.name}.{copy.stem}")


def package_digest(address: str) -> str:
    """Hash all the Python source of a plug-in's package, since any of it may be called."""
    package = import_module(address.partition(":")[0].partition(".")[0])
    folders = getattr(package, "__path__", [])
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    if not files and getattr(package, "__file__", None):
        files = [Path(str(package.__file__))]
    return digest(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files))


def build_estimator(
    estimator: type, rng: np.random.Generator, params: Mapping[str, Any], **offered: Any
) -> Any:
    """Construct with `params`, plus a `random_state` and whichever of `offered` it takes."""
    accepted = inspect.signature(estimator).parameters
    offered["random_state"] = int(rng.integers(2**31))
    return estimator(**{k: v for k, v in offered.items() if k in accepted} | dict(params))
