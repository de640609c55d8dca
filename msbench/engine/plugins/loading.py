"""Loads a plug-in where it is to run, and keeps what it does from other runs."""

import pickle
import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from msbench.engine.plugins.estimators import is_method
from msbench.engine.plugins.importer import Importer
from msbench.engine.plugins.libraries import holds_installed_code, vet_libraries
from msbench.engine.study import Code, Project
from msbench.errors import InputError, unknown

# Plug-ins of one project share its modules. The last to be loaded is the one that runs.
_importers: dict[str, tuple[object, Importer]] = {}


@dataclass(frozen=True)
class Named:
    """A plug-in that is imported. `where` is its module or file as the user wrote it."""

    where: str
    module: str
    name: str

    def __call__(self) -> Any:
        try:
            module = import_module(self.module)
        except (Exception, SystemExit) as error:
            top = self.module.partition(".")[0]
            absent = isinstance(error, ModuleNotFoundError) and error.name == top
            hint = " Install it, or name a file as path/to/file.py:name." if absent else ""
            raise InputError(
                f"cannot import {self.where}: {type(error).__name__}: {error}.{hint}"
            ) from error
        if not is_method(plugin := getattr(module, self.name, None)):
            public = [k for k, value in vars(module).items() if is_method(value) and k[0] != "_"]
            raise unknown(f"function or class in {self.where}", self.name, public)
        return plugin


@dataclass
class Pickled:
    """A plug-in that was given as an object. `original` stays in the process that gave it.

    Unpickling there would rewrite the user's own classes. `main` stands in for the notebook, where
    `multiprocessing` looks its functions up.
    """

    content: bytes
    original: Any = None
    main: ModuleType | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Pickled, (self.content,)

    def __call__(self) -> Any:
        if self.original is None:
            # Two plug-ins that hold one class must each get their own, or it would be rewritten.
            cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
            try:
                self.original, inline = pickle.loads(self.content)
            except (Exception, SystemExit) as error:
                why = f"{type(error).__name__}: {error}"
                raise InputError(f"it cannot load a method that was sent to it ({why})") from error
            self.main = ModuleType("__main__")
            for name, member in inline.items():
                member.__module__ = "__main__"
                setattr(self.main, name, member)
        return self.original


def importer_for(project: Project, folder: Path | None) -> Importer:
    setting = folder, sys.path[:]
    if _importers.get(project.key, (None,))[0] != setting:
        _importers[project.key] = setting, Importer(project, folder)
    return _importers[project.key][1]


def load_plugin(code: Code, folder: Path | None) -> Any:
    """Return the plug-in itself. Its files are copied into `folder`, or with None used in place."""
    assert code.origin is not None
    assert code.project is not None
    if isinstance(code.origin, Pickled) and folder is None:
        return code.origin()
    importer = importer_for(code.project, folder)
    if folder is not None:
        vet_libraries(code)
    plugin = contained(code, code.origin)
    # A library stays imported, and so needs any folder of its own that it has put on the path.
    sys.path += [p for p in importer.path if p not in sys.path and holds_installed_code(Path(p))]
    if isinstance(code.origin, Pickled) and code.origin.main:
        importer.modules["__main__"] = code.origin.main
    return plugin


def contained(code: Code, users_code: Callable[..., Any], *arguments: Any) -> Any:
    """Call with the modules of a loaded plug-in in place.

    Any change to how errors and warnings are treated, which other runs would feel, is undone.
    """
    entry = _importers.get(code.project.key) if code.project else None
    with entry[1] if entry else nullcontext(), np.errstate(), warnings.catch_warnings():
        return users_code(*arguments)
