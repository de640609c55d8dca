"""Checks what a scenario sets on a plug-in algorithm, and reads the files among it."""

import inspect
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from msbench._parameters import declared
from msbench.engine.plugins.estimators import (
    constructor_parameters,
    plugin_parameters,
    told_as,
)
from msbench.engine.plugins.finding import find_plugin, read_file
from msbench.engine.study import File, map_leaves, placeholder
from msbench.errors import unknown


class Settings:
    """`given` are the parameters that the scenario sets."""

    def __init__(self, method: Any, task: str, given: Collection[str], folder: Path) -> None:
        self.code, plugin = find_plugin(method, folder)
        self.loaded, self._given, self._folder = plugin, given, folder
        self._parameters = plugin_parameters(plugin)
        self._annotations = {key: str(p.annotation) for key, p in self._parameters.items()}
        with suppress(TypeError, ValueError):  # Evaluating them sees through aliases.
            for key, parameter in declared(plugin).items():
                self._annotations[key] = f"{self._annotations.get(key)} {parameter.annotation}"
        if task == "states" and inspect.isclass(plugin):
            accepted = constructor_parameters(plugin).keys() - {*given}
            # Runs in a cube of format 1 were told only these, and only if they were named.
            told = {"n_states", "random_state"} & self._parameters.keys()
            count = told_as("n_states", constructor_parameters(plugin))
            if ({count, "random_state"} & accepted) - told:
                self.code = replace(self.code, format_1_version=None)

    def typed(self, key: str, value: Any) -> Any:
        """Return a parameter's value, with a File for each path."""
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self._parameters.values())
        if key not in self._parameters and not takes_any:
            raise unknown(f"parameter of {self.code.name}", key, self._parameters)
        if not self._takes_paths(key):
            return value
        or_text = re.search(r"\bstr\b", self._annotations[key])

        def read(leaf: Any) -> Any:
            if not isinstance(leaf, str) or placeholder(leaf):
                return leaf
            if or_text and not (
                leaf and (os.path.exists(leaf) or os.path.exists(self._place(leaf)))
            ):
                return leaf
            return read_file(leaf, self._folder)

        return map_leaves(read, value)

    def default_files(self) -> dict[str, File]:
        """Return the files that parameters name without the scenario setting them."""
        return {
            key: read_file(os.fspath(parameter.default), self._folder)
            for key, parameter in self._parameters.items()
            if key not in self._given
            and self._takes_paths(key)
            and isinstance(parameter.default, str | Path)
            and os.path.isfile(self._place(parameter.default))
        }

    def _place(self, written: str | Path) -> Path:
        return self._folder / os.path.expanduser(written)

    def _takes_paths(self, key: str) -> bool:
        return key in self._parameters and (
            isinstance(self._parameters[key].default, Path)
            or re.search(r"\b(Path|PathLike)\b", self._annotations[key]) is not None
        )
