"""Follows a plug-in's imports through its source, to find the files to send and to hash."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from importlib.util import resolve_name
from pathlib import Path

from msbench.engine.plugins import libraries
from msbench.engine.plugins.source import parse_module
from msbench.engine.study import File, Project, digest


def locate(top: str, search: Sequence[str]) -> ModuleSpec | None:
    """Find a top-level module as a first import would, ignoring `sys.modules`."""
    found = PathFinder.find_spec(top, search)
    if found and found.origin:
        return found
    # Editable installs use import hooks, some of which have no default for the third argument.
    for hook in sys.meta_path:
        if hook is not PathFinder and (hooked := hook.find_spec(top, None, None)):
            return hooked
    if found:  # A namespace package would otherwise look for its folders on `sys.path`.
        folders = [os.path.join(folder, top) for folder in search]
        found.submodule_search_locations = list(filter(os.path.isdir, folders))
    return found


def _submodule(name: str, folders: Sequence[Path]) -> Path | None:
    """Return the file of a package's module, or the folder of a namespace package."""
    endings = [f"/__init__{suffix}" for suffix in all_suffixes()] + all_suffixes()
    files = [Path(folder, name + ending) for folder in folders for ending in endings]
    inner = [folder / name for folder in folders]
    return next(filter(os.path.isfile, files), None) or next(filter(os.path.isdir, inner), None)


class ImportGraph:
    """All that some modules may import, including the imports inside their functions.

    Top-level modules that are not `known` are looked for in the folders of `search`. `hashes` pairs
    each module, data file and library that counts towards the identity with its hash.
    """

    def __init__(self, search: Iterable[str | Path], known: Mapping[str, ModuleSpec]) -> None:
        self._search, self._known = [os.path.abspath(folder) for folder in search], known
        self._modules: dict[str, Path] = {}
        self._folders: dict[str, list[Path]] = {}  # of packages
        self._files: dict[Path, bytes] = {}
        self._visited: set[str] = set()
        self._libraries: dict[str, str] = {}
        self._packages: dict[str, str] = {}
        self.hashes: set[tuple[str, str]] = set()

    @property
    def digest(self) -> str:
        return digest(repr(sorted(self.hashes)).encode())

    def project(self, salt: bytes = b"") -> Project:
        """Projects with the same files and `salt` get the same key, and so share their modules."""
        places = [*self._modules.values(), *self._files]
        root = Path(os.path.commonpath([p.parent for p in places] or [Path(os.sep)]))
        modules = {name: str(path.relative_to(root)) for name, path in self._modules.items()}
        files = {str(path.relative_to(root)): content for path, content in self._files.items()}
        hashes = {name: digest(content) for name, content in files.items()}
        key = digest(repr([root, sorted(modules.items()), sorted(hashes.items())]).encode() + salt)
        return Project(key, root, modules, files, self._libraries, self._packages)

    def add_import(self, name: str, *, defines_method: bool = False) -> None:
        """Add a module and its parents. The last parts of `name` may be attributes."""
        package, *parts = name.split(".")
        if package not in self._modules and package not in self._visited:
            self._add_top_level(package, defines_method)
        for part in parts:
            folders = self._folders.get(package, [])
            if part == "*":  # `__all__` may list modules.
                return self._add_submodules(package, folders)
            package = f"{package}.{part}"
            if path := _submodule(part, folders):
                self.add_module(package, path)

    def add_module(self, name: str, path: Path) -> None:
        if name in self._modules:
            return
        path = self._modules[name] = Path(os.path.abspath(path))
        if path.is_dir():
            self._folders.setdefault(name, [path])
            return
        if path.name.startswith("__init__."):
            self._folders[name] = [path.parent]
        self._add_file(name, path, name if name in self._folders else name.rpartition(".")[0])

    def _add_top_level(self, top: str, defines_method: bool) -> None:
        self._visited.add(top)
        if top in sys.stdlib_module_names or (libraries.is_shared(top) and not defines_method):
            return
        spec = self._known.get(top) or locate(top, self._search)
        if spec and libraries.is_sent(spec):
            if folders := spec.submodule_search_locations:
                self._folders[top] = list(map(Path, folders))
            self.add_module(top, Path(spec.origin or self._folders[top][0]))
        elif spec:
            self._add_library(spec, defines_method)

    def _add_library(self, spec: ModuleSpec, defines_method: bool) -> None:
        """Record a library's version. Hash it if it defines the method, or has no real version."""
        found = libraries.distributions(spec.name)
        self._libraries |= {distribution.name: distribution.version for distribution in found}
        released = libraries.is_released(spec, found)
        if released and not defines_method:
            return
        exact = self._packages[spec.name] = libraries.exact_digest(spec)
        hashed, imports = (exact, set()) if released else libraries.digest_and_imports(spec)
        self.hashes.add((spec.name, hashed))
        for name in sorted(imports):
            self.add_import(name)

    def _add_file(self, name: str, path: Path, package: str = "") -> None:
        content = self._files[path] = File.read(str(path), Path()).content
        if path.suffix != ".py":
            self.hashes.add((name, digest(content)))
            return
        module = parse_module(content)
        self.hashes.add((name, module.digest))
        self._add_data_files(path.parent, module.file_names)
        for imported in sorted(module.imports):
            with suppress(ImportError):  # A relative import with no package fails when it runs.
                self.add_import(resolve_name(imported, package))
        if module.computes_imports:
            self._add_submodules(package, [path.parent], deep=True)

    def _add_submodules(self, package: str, folders: Sequence[Path], *, deep: bool = False) -> None:
        for path in sorted(path for folder in folders for path in folder.iterdir()):
            name = f"{package}.{path.stem}".lstrip(".")
            is_package = (path / "__init__.py").is_file()
            if (is_package or path.suffix == ".py") and path.stem != "__init__":
                self.add_import(name)
            if deep and is_package and name in self._folders:
                self._add_submodules(name, [path], deep=True)

    def _add_data_files(self, folder: Path, names: Sequence[str]) -> None:
        """Add the files that a module names: beside it, a folder up, or in folders it names."""
        named = [near / name for near in (folder, folder.parent) for name in names]
        inner = list(filter(os.path.isdir, named))
        self._search += map(os.path.abspath, inner)  # The module may put them on `sys.path`.
        for path in filter(os.path.isfile, named + [d / name for d in inner for name in names]):
            path = Path(os.path.abspath(path))
            # Data named by an absolute path is read where it is, so a copy would go unused.
            if path not in self._files and (path.suffix == ".py" or str(path) not in names):
                self._add_file(f"/{path.name}", path)
