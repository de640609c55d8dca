"""Tells the user's own code, which is sent to workers, from libraries, which they must have."""

import hashlib
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from pathlib import Path

from msbench.engine.plugins.source import parse_module
from msbench.engine.study import digest

# Every worker has these, and `roster.FINGERPRINT` checks the versions that affect results.
_SHARED = {"__main__", "cloudpickle", "msbench", "numba", "numpy", "pandas", "scipy", "sklearn"}


def is_shared(module: str) -> bool:
    top = module.partition(".")[0]
    return top in _SHARED or top in sys.stdlib_module_names


def _places(spec: ModuleSpec) -> list[Path]:
    """Return a package's folders, or a module's file."""
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    return list(map(Path, places))


def _files(spec: ModuleSpec, suffix: str = ".py") -> list[Path]:
    if spec.submodule_search_locations is None:
        return [file for file in _places(spec) if file.is_file() and file.name.endswith(suffix)]
    return [file for folder in _places(spec) for file in sorted(folder.rglob(f"*{suffix}"))]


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


def is_sent(spec: ModuleSpec) -> bool:
    """Say whether a top-level module goes to workers. Packages with compiled parts do not."""
    if is_shared(spec.name) or is_installed(spec):
        return False
    is_package = spec.origin and spec.submodule_search_locations
    return not (is_package and _files(spec, EXTENSION_SUFFIXES[-1]))


def distributions(top: str) -> list[metadata.Distribution]:
    """Return the installed distributions that provide a top-level module, unless it is shared."""
    with suppress(metadata.PackageNotFoundError, ValueError):
        return [] if is_shared(top) else [metadata.distribution(top)]
    return list(map(metadata.distribution, _providers(tuple(sys.path)).get(top, [])))


@cache
def _providers(_path: tuple[str, ...]) -> dict[str, list[str]]:
    """The search reads every installed package's metadata, so it is done once for a `sys.path`."""
    return dict(metadata.packages_distributions())


def is_released(spec: ModuleSpec, found: list[metadata.Distribution]) -> bool:
    """Say whether a library came from an index, so that its version identifies its code.

    pip writes `direct_url.json` for an install from a folder, file or repository. conda's packages
    have that file too, from the machine that built them.
    """
    from_index = [
        (each.read_text("INSTALLER") or "").strip() == "conda"
        or each.read_text("direct_url.json") is None
        for each in found
    ]
    return is_shared(spec.name) or (bool(found) and is_installed(spec) and all(from_index))


def exact_digest(spec: ModuleSpec) -> str:
    """Hash every byte of a package's Python source."""
    return digest(b"".join(hashlib.sha256(f.read_bytes()).digest() for f in _files(spec)))


def digest_and_imports(spec: ModuleSpec) -> tuple[str, set[str]]:
    """Hash a package's code without its comments, and return the packages that it imports."""
    modules = [parse_module(file.read_bytes()) for file in _files(spec)]
    parts = [module.digest for module in modules]
    parts += [digest(file.read_bytes()) for file in _files(spec, EXTENSION_SUFFIXES[-1])]
    imports = {name.partition(".")[0] for module in modules for name in module.imports}
    return digest(" ".join(parts).encode()), imports - {""}
