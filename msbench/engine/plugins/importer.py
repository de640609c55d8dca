"""Imports a project from the very bytes that were hashed, apart from all other code.

Two projects may each have a module called `utils`, and a notebook may hold an older one. So a
project's modules are in `sys.modules` only while its code runs.
"""

import os
import sys
from collections.abc import Sequence
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from msbench.engine.plugins.libraries import is_sent
from msbench.engine.study import Project

# joblib keeps its processes between calls, and they keep the modules that they have imported.
_JOBLIB_POOL = "joblib.externals.loky.reusable_executor"


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: Path, content: bytes) -> None:
        super().__init__(name, str(path))
        self._content = content

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._content, self.path)


class Importer:
    """A context manager. It works on a copy in `folder`, or with None on the files where they are.

    `path` is what the project's code finds on `sys.path`, with whatever it has added itself.
    """

    def __init__(self, project: Project, folder: Path | None) -> None:
        self._project, self._folder = project, folder
        self._root = project.root if folder is None else folder / f"msbench_{project.key}"
        self.modules: dict[str, ModuleType] = {}
        self._pool: Any = None
        self._depth = 0
        self._places = {file: self._root / file for file in project.files}
        if folder is not None:
            for name, file in project.modules.items():  # A library's namesake must not hide it.
                if "." not in name and file.endswith(".py") and Path(file).stem != "__init__":
                    self._places[file] = self._places[file].with_stem(name)
            for file, place in self._places.items():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_bytes(project.files[file])
            invalidate_caches()
        tops = [self._root / path for name, path in project.modules.items() if "." not in name]
        roots = [str(top.parents[top.name.startswith("__init__.")]) for top in tops]
        # Helper processes import by path, and must meet the copies first.
        self.path = list(dict.fromkeys(sys.path + roots if folder is None else roots + sys.path))

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._swap()
            sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            sys.meta_path.remove(self)
            self._swap()

    def _swap(self) -> None:
        others = {}
        for name in (*self._project.modules, *self.modules):
            if name in sys.modules:
                others[name] = sys.modules.pop(name)
        sys.modules.update(self.modules)
        self.modules, self.path, sys.path = others, sys.path, self.path
        if pools := sys.modules.get(_JOBLIB_POOL):
            vars(pools)["_executor"], self._pool = self._pool, vars(pools).get("_executor")

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (relative := self._project.modules.get(name)) is None:
            if self._folder is not None:
                self._refuse_if_left_behind(name, path)
            return None
        place = self._places.get(relative, self._root / relative)
        if (content := self._project.files.get(relative)) is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(place)]
            return spec
        loader = _Loader(name, place, content) if place.suffix == ".py" else None
        return spec_from_file_location(name, place, loader=loader)

    def _refuse_if_left_behind(self, name: str, path: Sequence[str] | None) -> None:
        """A worker that shares the disk could import code that the identity does not cover."""
        spec = PathFinder.find_spec(name) if path is None else None
        if spec and spec.origin and is_sent(spec):
            raise ImportError(
                f"{os.path.basename(spec.origin)} was not sent with the study, as no import names "
                f"{name}; add `import {name}` to the plug-in."
            )
