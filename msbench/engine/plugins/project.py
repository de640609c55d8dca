"""Gathers the files of the user's own that a plug-in may load, and the libraries that they use."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from importlib.util import resolve_name
from pathlib import Path

from msbench.engine.plugins import libraries
from msbench.engine.plugins.source import read_source
from msbench.engine.study import Project, digest
from msbench.errors import InputError

MAX_FILE_BYTES = 500_000_000


def read_limited(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for one file.")
    return path.read_bytes()


def locate(top: str, search: Sequence[str]) -> ModuleSpec | None:
    """Find a top-level module as an import would, whatever has been imported so far."""
    found = PathFinder.find_spec(top, search)
    if found and found.origin:
        return found
    hooks = [finder for finder in sys.meta_path if finder is not PathFinder]
    # All three arguments, as Python gives them: some hooks have no default for the last.
    if hooked := next(filter(None, (hook.find_spec(top, None, None) for hook in hooks)), None):
        return hooked
    if found:  # A namespace package would look its folders up again, on `sys.path`.
        folders = [os.path.join(folder, top) for folder in search]
        found.submodule_search_locations = list(filter(os.path.isdir, folders))
    return found


def _member(name: str, folders: Sequence[Path]) -> Path | None:
    """Return the file of a package's module, or the folder of a namespace package."""
    endings = [f"/__init__{suffix}" for suffix in all_suffixes()] + all_suffixes()
    files = [Path(folder, name + ending) for folder in folders for ending in endings]
    inner = [folder / name for folder in folders]
    return next(filter(os.path.isfile, files), None) or next(filter(os.path.isdir, inner), None)


class Survey:
    """Follows imports through the source, so it also finds those inside functions.

    Top-level modules that are not `known` are looked for in `search`. `libraries` gets the version
    of each library met, and `packages` the exact hash of those that count towards the identity.
    """

    def __init__(self, search: Iterable[str | Path], known: Mapping[str, ModuleSpec]) -> None:
        self._known = known
        self._search = [os.path.abspath(folder) for folder in search]
        self._modules: dict[str, Path] = {}
        self._folders: dict[str, list[Path]] = {}
        self._files: dict[Path, bytes] = {}
        self._meanings: set[tuple[str, str]] = set()
        self._met: set[str] = set()
        self.libraries: dict[str, str] = {}
        self.packages: dict[str, str] = {}

    @property
    def meaning(self) -> str:
        return digest(repr(sorted(self._meanings)).encode())

    @property
    def origins(self) -> set[str]:
        """The top-level modules, and the further files, that `meaning` covers."""
        return {name.partition(".")[0] for name, _ in self._meanings}

    def project(self) -> Project:
        places = [*self._modules.values(), *self._files]
        root = Path(os.path.commonpath([p.parent for p in places] or [Path(os.sep)]))
        modules = {name: str(path.relative_to(root)) for name, path in self._modules.items()}
        files = {str(path.relative_to(root)): content for path, content in self._files.items()}
        hashes = {name: digest(content) for name, content in files.items()}
        key = digest(repr([root, sorted(modules.items()), sorted(hashes.items())]).encode())
        return Project(key, root, modules, files)

    def add_import(self, name: str, *, holds_the_method: bool = False) -> None:
        """Add a module and its parents. Parts of `name` that are no module are left out."""
        top, *parts = name.split(".")
        if top not in self._modules and top not in self._met:
            self._add_top(top, holds_the_method=holds_the_method)
        for part in parts:
            folders = self._folders.get(top, [])
            if part == "*":  # `__all__` may list modules.
                return self._add_members(top, folders)
            top = f"{top}.{part}"
            if path := _member(part, folders):
                self.add_module(top, path)

    def add_module(self, name: str, path: Path) -> None:
        if name in self._modules:
            return
        path = self._modules[name] = Path(os.path.abspath(path))
        if path.is_dir():
            self._folders.setdefault(name, [path])
            return
        if path.name.startswith("__init__."):
            self._folders[name] = [path.parent]
        package = name if name in self._folders else name.rpartition(".")[0]
        self._add_file(name, path, package)

    def _add_top(self, top: str, *, holds_the_method: bool) -> None:
        self._met.add(top)
        if libraries.is_shared(top) and not holds_the_method:
            return
        spec = self._known.get(top) or locate(top, self._search)
        if spec is None or top in sys.stdlib_module_names:
            return
        if not libraries.is_sent(spec):
            return self._add_library(spec, holds_the_method=holds_the_method)
        if folders := spec.submodule_search_locations:
            self._folders[top] = list(map(Path, folders))
        self.add_module(top, Path(spec.origin or self._folders[top][0]))

    def _add_library(self, spec: ModuleSpec, *, holds_the_method: bool) -> None:
        shared = libraries.is_shared(spec.name)
        found = [] if shared else libraries.distributions(spec.name)
        self.libraries |= {distribution.name: distribution.version for distribution in found}
        editable = not shared and not (
            found and libraries.is_installed(spec) and all(map(libraries.is_from_an_index, found))
        )
        if not editable and not holds_the_method:
            return
        meaning = self.packages[spec.name] = libraries.exact_digest(spec)
        if editable:
            meaning, imports = libraries.meaning_and_imports(spec)
            for name in sorted(imports):
                self.add_import(name)
        self._meanings.add((spec.name, meaning))

    def _add_file(self, name: str, path: Path, package: str = "") -> None:
        content = self._files[path] = read_limited(path)
        if path.suffix != ".py":
            self._meanings.add((name, digest(content)))
            return
        source = read_source(content)
        self._meanings.add((name, source.meaning))
        self._add_named_files(path.parent, source.texts)
        for imported in sorted(source.imports):
            with suppress(ImportError):  # A relative import with no package fails when it runs.
                self.add_import(resolve_name(imported, package))
        if source.computes_imports:
            self._add_members(package, [path.parent], deep=True)

    def _add_members(self, package: str, folders: Sequence[Path], *, deep: bool = False) -> None:
        for path in sorted(path for folder in folders for path in folder.iterdir()):
            name = f"{package}.{path.stem}".lstrip(".")
            is_package = (path / "__init__.py").is_file()
            if (is_package or path.suffix == ".py") and path.stem != "__init__":
                self.add_import(name)
            if deep and is_package and name in self._folders:
                self._add_members(name, [path], deep=True)

    def _add_named_files(self, folder: Path, texts: frozenset[str]) -> None:
        """Add the files that a module names: beside it, a folder up, or in folders it names."""
        names = sorted(text for text in texts if text.strip("./"))
        named = [near / name for near in (folder, folder.parent) for name in names]
        inner = list(filter(os.path.isdir, named))
        self._search += map(os.path.abspath, inner)  # It may put them on `sys.path`.
        for path in filter(os.path.isfile, named + [d / name for d in inner for name in names]):
            path = Path(os.path.abspath(path))
            # A file named by an absolute path is read where it is.
            if path not in self._files and (path.suffix == ".py" or str(path) not in texts):
                self._add_file(f"/{path.name}", path)
