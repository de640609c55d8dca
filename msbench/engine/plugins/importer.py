"""Imports a project from the bytes that were hashed, apart from all other code.

Two projects may each have a module called `utils`, and a notebook may hold an older one. So a
project's modules are in `sys.modules` only while its code runs. A process for each project would
not avoid that: one run may use a generator, an algorithm and a metric from three projects, and
`replay`, `discover` and `backtest` load plug-ins in the user's own process.
"""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from multiprocessing import active_children
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from msbench.engine.plugins.libraries import is_sent
from msbench.engine.study import Code, Project

_importers: dict[str, "ProjectImporter"] = {}  # by the project's key


def importer_for(project: Project, folder: Path | None) -> "ProjectImporter":
    """Return the importer that all the plug-ins of a project share."""
    known = _importers.get(project.key)
    if known is None or known.made_for != (folder, sys.path):
        _importers[project.key] = ProjectImporter(project, folder)
    return _importers[project.key]


def contained(code: Code, users_code: Callable[..., Any], *arguments: Any) -> Any:
    """Call with a loaded plug-in's modules in place, then restore the error and warning filters."""
    importer = _importers.get(code.project.key) if code.project else None
    with importer.active() if importer else nullcontext(), np.errstate(), warnings.catch_warnings():
        return users_code(*arguments)


class _BytesLoader(SourceFileLoader):
    def __init__(self, name: str, path: Path, content: bytes) -> None:
        super().__init__(name, str(path))
        self._content = content

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._content, self.path)


class ProjectImporter:
    """A finder for `sys.meta_path`. It copies the files to `folder`, or with None leaves them.

    `path` is the project's `sys.path`, with whatever its code has added.
    """

    def __init__(self, project: Project, folder: Path | None) -> None:
        self.made_for = folder, sys.path[:]
        self.modules: dict[str, ModuleType] = {}
        self._project, self._is_copy = project, folder is not None
        self._names = set(project.modules)
        self._origins = {name: project.root / file for name, file in project.modules.items()}
        self._helpers: set[object] = set()
        root = project.root if folder is None else folder / f"msbench_{project.key}"
        self._places = {file: root / file for file in (*project.files, *project.modules.values())}
        tops = {name: Path(file) for name, file in project.modules.items() if "." not in name}
        self._roots = [str((root / top).parents[top.stem == "__init__"]) for top in tops.values()]
        self.path = sys.path + self._roots
        if self._is_copy:
            self._write_copy(tops)

    def _write_copy(self, tops: dict[str, Path]) -> None:
        """Helper processes have no such finder, so the copy must import by the path alone."""
        for name, top in tops.items():  # A file named like a library has another module name.
            if top.suffix == ".py" and top.stem != "__init__":
                self._places[str(top)] = self._places[str(top)].with_stem(name)
        for file, content in self._project.files.items():
            self._places[file].parent.mkdir(parents=True, exist_ok=True)
            self._places[file].write_bytes(content)
        invalidate_caches()
        self.path = self._roots + sys.path
        for other in _importers.values():  # Then one pool of joblib can serve all the projects.
            self.path += other._roots
            other.path += self._roots

    @contextmanager
    def active(self) -> Iterator[None]:
        if self in sys.meta_path:
            yield
            return
        if self._has_foreign_helpers() and self._clashes():
            self.stop_foreign_pool()
        displaced, path = self._swap_in(self.modules), sys.path
        sys.path = self.path
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self.path, sys.path = sys.path, path
            self.modules, self._helpers = self._swap_in(displaced), set(active_children())

    def _swap_in(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        """Put `modules` in place of those with the project's names, and return the latter."""
        self._names.update(modules)
        removed = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(modules)
        return removed

    def _has_foreign_helpers(self) -> bool:
        return bool(self._roots) and not self._helpers.issuperset(active_children())

    def _clashes(self) -> bool:
        """Say whether another project has a different module under one of this one's names."""
        modules = (pair for other in _importers.values() for pair in other._origins.items())
        return any(self._origins.get(name, file) != file for name, file in modules)

    def stop_foreign_pool(self) -> None:
        """joblib's processes outlive a call, with the path and modules of whoever started them."""
        if self._has_foreign_helpers():
            from joblib.externals.loky import get_reusable_executor

            get_reusable_executor().shutdown()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (file := self._project.modules.get(name)) is None:
            self._notice_unlisted(name)
            return None
        place = self._places[file]
        if (content := self._project.files.get(file)) is None:  # A namespace package.
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(place)]
            return spec
        loader = _BytesLoader(name, place, content) if place.suffix == ".py" else None
        return spec_from_file_location(name, place, loader=loader)

    def _notice_unlisted(self, name: str) -> None:
        """Keep a user's module that the hash does not cover off workers, and out of the session."""
        spec = None if "." in name else PathFinder.find_spec(name)
        is_own = spec is not None and is_sent(spec)
        if self._is_copy and is_own and spec and spec.origin:
            raise ImportError(
                f"{Path(spec.origin).name} was not sent with the study, as no import names "
                f"{name}; add `import {name}` to the plug-in."
            )
        if is_own or name.partition(".")[0] in self._names:
            self._names.add(name)
