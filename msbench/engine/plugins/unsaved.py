"""Finds values that were set in memory on a user's module, which workers import from its file."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from msbench.engine.plugins.importer import ProjectImporter
from msbench.engine.plugins.objects import calling_modules, hash_of_value
from msbench.engine.study import Project
from msbench.errors import InputError


def _values(module: ModuleType) -> dict[str, str]:
    """Return a hash of each variable, and of each attribute of the classes that it defines."""
    variables = dict(vars(module))
    for name, kind in vars(module).items():
        if isinstance(kind, type) and kind.__module__ == module.__name__:
            variables |= {f"{name}.{key}": value for key, value in vars(kind).items()}
    hashes = {}
    for name in [name for name in variables if not name.endswith("__")]:
        with suppress(Exception):  # A lock or a connection has no value to compare.
            hashes[name] = hash_of_value(variables[name])
    return hashes


def _as_saved(importer: ProjectImporter, name: str) -> dict[str, str]:
    with suppress(Exception, SystemExit), importer.active():  # A run will report the error.
        return _values(import_module(name))
    return {}


def refuse_unsaved(importer: ProjectImporter, project: Project) -> None:
    """Compare each of the project's modules that this session has imported with a fresh import."""
    names = {os.path.realpath(project.root / file): name for name, file in project.modules.items()}
    base_names = {os.path.basename(file) for file in project.modules.values()}
    callers = calling_modules()  # Importing one might start the study again.
    for held_as, module in list(sys.modules.items()):
        file = str(vars(module).get("__file__")) if isinstance(module, ModuleType) else ""
        if held_as in callers or os.path.basename(file) not in base_names:
            continue
        if name := names.get(os.path.realpath(file)):
            held, saved = _values(module), _as_saved(importer, name)
            changed = [key for key in saved if held.get(key, saved[key]) != saved[key]]
            # A value such as the time of day differs at each import, and was not set by hand.
            again = _as_saved(ProjectImporter(project, None), name) if changed else {}
            for key in [key for key in changed if again.get(key) == saved[key]]:
                raise InputError(
                    f"{held_as}.{key} has another value in memory than {os.path.basename(file)} "
                    "gives it, and workers import the file. Pass the value in `params`, or save "
                    f"it in the file and call importlib.reload({held_as})."
                )
