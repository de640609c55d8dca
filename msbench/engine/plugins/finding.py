"""Finds a plug-in on the client, and settles what it is known by and what must travel with it."""

import ast
import inspect
import sys
from dataclasses import replace
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from msbench.engine.plugins import libraries
from msbench.engine.plugins.estimators import is_method
from msbench.engine.plugins.loading import Named, Pickled, importer_for, load_plugin
from msbench.engine.plugins.objects import Hasher, Pickler, Unsendable, callers_inline
from msbench.engine.plugins.project import MAX_FILE_BYTES, Survey, locate, read_limited
from msbench.engine.plugins.source import read_source
from msbench.engine.study import Code, File, digest
from msbench.errors import InputError


def read_file(written: str, folder: Path) -> File:
    """Read a file that a scenario in `folder` names."""
    path = folder / Path(written).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file; paths are relative to the scenario file.")
    content = read_limited(path)
    return File(written, path.absolute(), digest(content), content)


def find_plugin(method: Any, folder: Path) -> tuple[Code, Any]:
    """Return a plug-in's identity and the object itself. `method` is an address or the object."""
    if not isinstance(method, str):
        return _of_object(method), method
    where, _, name = method.rpartition(":")
    if where == "__main__":
        raise InputError(f"workers cannot import `__main__`; give `{name}` itself, without quotes.")
    find = _in_file if where.endswith(".py") else _in_module
    search = sys.path[:]
    while True:  # Again, if importing it puts more folders on the path.
        code = find(where, name, folder, search)
        assert code.project is not None
        importer = importer_for(code.project, None)
        before = set(sys.modules)
        try:
            plugin = load_plugin(code, None)
        finally:  # What the survey missed stays out of the user's own session.
            for stray in sys.modules.keys() - before:
                if (spec := _top_spec(stray)) and libraries.is_sent(spec):
                    importer.modules[stray] = sys.modules.pop(stray)
        if set(importer.path) <= set(search):
            return code, plugin
        search = [*importer.path, *search]


def _top_spec(module: str) -> ModuleSpec | None:
    return getattr(sys.modules.get(module.partition(".")[0]), "__spec__", None)


def _code(name: str, origin: Any, survey: Survey, format_1_version: str | None = None) -> Code:
    found = survey.project(), survey.libraries, survey.packages
    return Code(name, survey.meaning, origin, *found, format_1_version)


def _in_module(where: str, name: str, folder: Path, search: list[str]) -> Code:
    survey = Survey([*search, folder], {})
    survey.add_import(where, holds_the_method=True)
    top = where.partition(".")[0]
    spec = locate(top, search) if survey.origins == {top} else None
    earlier = (survey.packages.get(top) or libraries.exact_digest(spec)) if spec else None
    return _code(f"{where}:{name}", Named(where, where, name), survey, earlier)


def _in_file(where: str, name: str, folder: Path, search: list[str]) -> Code:
    file = read_file(where, folder)
    path = file.path.resolve()
    if "." in path.stem:
        raise InputError(f"Python cannot import {where}; take the extra dot out of its name.")
    try:
        ast.parse(file.content)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{where} is not valid Python: {error}.") from None
    depth = max((len(i) - len(i.lstrip(".")) for i in read_source(file.content).imports), default=0)
    packages = list(path.parents[:depth])
    while (path.parents[len(packages)] / "__init__.py").is_file():
        packages.append(path.parents[len(packages)])
    module, known = path.stem, {}
    namesake = locate(module, search)
    if namesake and not libraries.is_sent(namesake):  # As when ruptures.py wraps ruptures.
        module, known = f"{module}_plugin", {module: namesake}
    survey = Survey([path.parent, path.parents[len(packages)], *search, folder], known)
    if depth:  # Relative imports work only from within a package.
        parents = []
        for package in reversed(packages):
            parents.append(package.name.replace(".", "_"))
            initial = package / "__init__.py"
            survey.add_module(".".join(parents), initial if initial.is_file() else package)
        module = ".".join([*parents, path.stem])
    survey.add_module(module, path)
    earlier = file.digest if survey.origins == {module} else None
    return _code(f"{file.path.name}:{name}", Named(where, module, name), survey, earlier)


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
    with callers_inline() as inline:
        pickler = Pickler()
        try:
            meaning = Hasher().hash(method)
            pickler.dump(method)
            whole, pickler = pickler.inline, Pickler()
            pickler.dump((method, whole))
        except Exception as error:
            raise InputError(_why_unsendable(name, error)) from None
    content = pickler.stream.getvalue()
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{name} cannot be sent to workers: with the variables that it uses, it is over the "
            f"limit of {MAX_FILE_BYTES // 10**6} MB."
        )
    imports = sorted(pickler.imports - inline - {"__main__"})
    survey = Survey(sys.path, {spec.name: spec for spec in map(_top_spec, imports) if spec})
    if (home := name.partition(":")[0]) in imports:
        survey.add_import(home, holds_the_method=True)
    for module in imports:
        survey.add_import(module)
    project = survey.project()
    return replace(
        _code(name, Pickled(content, method), survey),
        version=digest(f"{meaning} {survey.meaning}".encode()),
        project=replace(project, key=digest(project.key.encode() + content)),
    )


def _why_unsendable(name: str, error: Exception) -> str:
    cause, variables = (
        (error.cause, error.variables) if isinstance(error, Unsendable) else (error, [])
    )
    through = f" It uses `{'`, which uses `'.join(variables)}`." if variables else ""
    return (
        f"{name} cannot be sent to workers: {str(cause).rstrip('.')}.{through} Create such things "
        "inside the method, or put it in a file and name it as file.py:name."
    )
