"""Tells the user's own code, which is sent to workers, from libraries, which they must have."""

import hashlib
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import find_spec
from pathlib import Path

from msbench.engine.plugins.source import read_source
from msbench.engine.study import Code, digest

# Every worker has these. The fingerprint holds the versions of those that can differ.
_SHARED = {"__main__", "cloudpickle", "msbench", "numba", "numpy", "pandas", "scipy", "sklearn"}


def is_shared(module: str) -> bool:
    top = module.partition(".")[0]
    return top in _SHARED or top in sys.stdlib_module_names


def _places(spec: ModuleSpec) -> list[Path]:
    """Return a package's folders, or a module's file."""
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    return list(map(Path, places))


@cache
def holds_installed_code(folder: Path) -> bool:
    return (
        not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)
        or folder.is_relative_to(Path(hashlib.__file__).parent)
        or any(folder.glob("*.dist-info/RECORD"))
    )


def is_installed(spec: ModuleSpec) -> bool:
    """Say whether a top-level module is a library. One in editable mode is the user's own."""
    places = _places(spec)
    return not places or any(holds_installed_code(p.parent) or not p.exists() for p in places)


def _files(spec: ModuleSpec, suffix: str) -> list[Path]:
    if spec.submodule_search_locations is None:
        return [file for file in _places(spec) if file.is_file() and file.name.endswith(suffix)]
    return [file for folder in _places(spec) for file in sorted(folder.rglob(f"*{suffix}"))]


def _compiled_files(spec: ModuleSpec) -> list[Path]:
    return _files(spec, EXTENSION_SUFFIXES[-1])


def is_sent(spec: ModuleSpec) -> bool:
    """Say whether a top-level module travels. A package's compiled parts might not load there."""
    if is_shared(spec.name) or is_installed(spec):
        return False
    return not (spec.origin and spec.submodule_search_locations and _compiled_files(spec))


def exact_digest(spec: ModuleSpec) -> str:
    """Hash all the Python source of a package as it is, since any of it may be called."""
    return digest(b"".join(hashlib.sha256(f.read_bytes()).digest() for f in _files(spec, ".py")))


def meaning_and_imports(spec: ModuleSpec) -> tuple[str, set[str]]:
    """Hash a package that its user may edit, and return the other packages that it imports."""
    sources = [read_source(file.read_bytes()) for file in _files(spec, ".py")]
    parts = [source.meaning for source in sources]
    parts += [digest(file.read_bytes()) for file in _compiled_files(spec)]
    imports = {name.partition(".")[0] for source in sources for name in source.imports}
    return digest(" ".join(parts).encode()), imports - {""}


@cache
def _providers(_path: tuple[str, ...]) -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def distributions(top: str) -> list[metadata.Distribution]:
    """Return the installed distributions that provide a top-level module."""
    with suppress(metadata.PackageNotFoundError, ValueError):
        return [metadata.distribution(top)]
    return list(map(metadata.distribution, _providers(tuple(sys.path)).get(top, [])))


def is_from_an_index(distribution: metadata.Distribution) -> bool:
    """Any other was installed from a folder, file or repository, and its version proves little."""
    by_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    return by_conda or distribution.read_text("direct_url.json") is None


def vet_libraries(code: Code) -> None:
    """Refuse this worker if it has other versions. It may lack a library that no run imports."""
    from msbench.engine.roster import vet  # Importing it hashes all our source.

    for name, version in code.libraries.items():
        with suppress(metadata.PackageNotFoundError):
            vet({name: version}, {name: metadata.version(name)})
    for top, source in code.packages.items():
        if spec := find_spec(top):
            vet({f"source of {top}": source}, {f"source of {top}": exact_digest(spec)})
