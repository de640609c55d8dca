"""Loads a plug-in in the process where it is to run."""

import io
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from msbench.engine.plugins.estimators import is_method
from msbench.engine.plugins.importer import contained, importer_for
from msbench.engine.plugins.libraries import exact_digest, holds_installed_code
from msbench.engine.study import Code, Project
from msbench.errors import InputError, unknown


@dataclass(frozen=True)
class NamedPlugin:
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
class PickledPlugin:
    """A plug-in that was given as an object. `content` is what `objects.pickled` returned.

    The process that gave it uses the `original`, since unpickling would redefine the user's own
    classes. Elsewhere, `main` stands in for the notebook, where `multiprocessing` looks up names.
    """

    content: bytes
    original: Any = None
    main: ModuleType | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return PickledPlugin, (self.content,)

    def __call__(self) -> Any:
        if self.original is None:
            # cloudpickle redefines a class that it has loaded before, which would bind the first
            # plug-in's class to the second one's globals. It has no public way to forget classes.
            cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
            unpickler = pickle.Unpickler(io.BytesIO(self.content))
            try:
                self.original, by_value = unpickler.load(), unpickler.load()
            except (Exception, SystemExit) as error:
                why = f"{type(error).__name__}: {error}"
                raise InputError(f"it cannot load a method that was sent to it ({why})") from error
            self.main = ModuleType("__main__")
            for name, member in by_value.items():
                member.__module__ = "__main__"
                setattr(self.main, name, member)
        return self.original


def load_plugin(code: Code, folder: Path | None) -> Any:
    """Return the plug-in itself. Its files are copied into `folder`, or with None used in place.

    `code` is plain data, so any process can load it.
    """
    assert code.origin is not None
    assert code.project is not None
    if isinstance(code.origin, PickledPlugin) and folder is None:
        return code.origin()
    importer = importer_for(code.project, folder)
    importer.stop_foreign_pool()
    if folder is not None:
        _vet_libraries(code.project)
    plugin = contained(code, code.origin)
    # Libraries stay imported, so any of their folders that they put on the path must stay too.
    sys.path += [p for p in importer.path if p not in sys.path and holds_installed_code(Path(p))]
    if isinstance(code.origin, PickledPlugin) and code.origin.main:
        importer.modules["__main__"] = code.origin.main
    return plugin


def _vet_libraries(project: Project) -> None:
    """Refuse this worker if it has other versions. It may lack a library that no run imports."""
    from msbench.engine.roster import vet  # Importing it hashes all our source, which takes time.

    for name, version in project.libraries.items():
        with suppress(metadata.PackageNotFoundError):
            vet({name: version}, {name: metadata.version(name)})
    for top, source in project.packages.items():
        if spec := find_spec(top):
            vet({f"source of {top}": source}, {f"source of {top}": exact_digest(spec)})
