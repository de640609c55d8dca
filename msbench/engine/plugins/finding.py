"""Finds a plug-in on the client, hashes it, and gathers the files that must be sent with it."""

import inspect
import sys
from functools import partial
from pathlib import Path
from typing import Any

from msbench.engine.plugins import libraries
from msbench.engine.plugins.estimators import is_method
from msbench.engine.plugins.importer import ProjectImporter, importer_for
from msbench.engine.plugins.imports import ImportGraph, locate
from msbench.engine.plugins.loading import NamedPlugin, PickledPlugin, load_plugin
from msbench.engine.plugins.objects import pickled
from msbench.engine.plugins.source import parse_module
from msbench.engine.plugins.unsaved import refuse_unsaved
from msbench.engine.study import MAX_FILE_BYTES, Code, File, digest
from msbench.errors import InputError


def find_plugin(method: Any, folder: Path) -> tuple[Code, Any]:
    """Return a plug-in's identity and the object itself. `method` is an address or the object."""
    if not isinstance(method, str):
        code = _of_object(method)
        assert code.project is not None
        refuse_unsaved(ProjectImporter(code.project, None), code.project)
        return code, method
    where, _, name = method.rpartition(":")
    if where == "__main__":
        raise InputError(f"workers cannot import `__main__`; give `{name}` itself, without quotes.")
    search = sys.path[:]
    while True:  # Repeated if importing the plug-in puts more folders on the path.
        code = (_in_file if where.endswith(".py") else _in_module)(where, name, folder, search)
        assert code.project is not None
        importer, plugin = importer_for(code.project, None), load_plugin(code, None)
        if set(importer.path) <= set(search):
            refuse_unsaved(importer, code.project)
            return code, plugin
        search = [*importer.path, *search]


def _in_module(where: str, name: str, folder: Path, search: list[str]) -> Code:
    graph = ImportGraph([*search, folder], {})
    graph.add_import(where, defines_method=True)
    project, top = graph.project(), where.partition(".")[0]
    # Format 1 hashed only the package that is named, which is enough if nothing else counts.
    alone = all(module.partition(".")[0] == top for module, _ in graph.hashes)
    spec = locate(top, search) if alone and graph.hashes else None
    format_1 = (project.packages.get(top) or libraries.exact_digest(spec)) if spec else None
    return Code(f"{where}:{name}", graph.digest, NamedPlugin(where, where, name), project, format_1)


def _in_file(where: str, name: str, folder: Path, search: list[str]) -> Code:
    file = File.read(where, folder)
    path = file.path.resolve()
    # The folders that are its packages: those its relative imports reach, or with `__init__.py`.
    imports = parse_module(file.content).imports
    depth = max((len(each) - len(each.lstrip(".")) for each in imports), default=0)
    packages = list(path.parents[:depth])
    while (path.parents[len(packages)] / "__init__.py").is_file():
        packages.append(path.parents[len(packages)])
    module, known = path.stem.replace(".", "_"), {}
    namesake = locate(module, search)
    if namesake and not libraries.is_sent(namesake):  # As when ruptures.py wraps ruptures.
        module, known = f"{module}_plugin", {module: namesake}
    graph = ImportGraph([path.parent, path.parents[len(packages)], *search, folder], known)
    if depth:  # Relative imports work only from within a package.
        parents = []
        for package in reversed(packages):
            parents.append(package.name.replace(".", "_"))
            initial = package / "__init__.py"
            graph.add_module(".".join(parents), initial if initial.is_file() else package)
        module = ".".join([*parents, path.stem.replace(".", "_")])
    graph.add_module(module, path)
    format_1 = file.digest if len(graph.hashes) == 1 else None  # It hashed only this file.
    origin = NamedPlugin(where, module, name)
    return Code(f"{file.path.name}:{name}", graph.digest, origin, graph.project(), format_1)


def _name(method: Any) -> str:
    if isinstance(method, partial):
        return _name(method.func)
    if inspect.isroutine(method) or hasattr(method, "__qualname__"):
        return f"{getattr(method, '__module__', None)}:{method.__qualname__}"
    return f"{_name(type(method))}(...)"


def _of_object(method: Any) -> Code:
    if not is_method(method):
        raise InputError(f"give a name, a function or an estimator, not {method!r}.")
    name = _name(method)
    try:
        content, hashed, imports = pickled(method)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"with the variables it uses, it is over {MAX_FILE_BYTES // 10**6} MB")
    except Exception as error:
        variables = "`, which uses `".join(reversed(getattr(error, "__notes__", [])))
        raise InputError(
            f"{name} cannot be sent to workers: {str(error).rstrip('.')}."
            + (f" It uses `{variables}`." if variables else "")
            + " Create such things inside the method, or put it in a file and name it as "
            "file.py:name."
        ) from None
    specs = [getattr(sys.modules.get(each.partition(".")[0]), "__spec__", None) for each in imports]
    graph = ImportGraph(sys.path, {spec.name: spec for spec in specs if spec})
    if (home := name.partition(":")[0]) in imports:
        graph.add_import(home, defines_method=True)
    for module in imports:
        graph.add_import(module)
    version = digest(f"{hashed} {graph.digest}".encode())
    return Code(name, version, PickledPlugin(content, method), graph.project(salt=content))
