"""Checks the parameters that a scenario sets on a generator, an algorithm or a metric."""

import inspect
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msbench._parameters import checked, declared
from msbench.cube.privacy import masked
from msbench.engine.plugins.estimators import plugin_parameters
from msbench.engine.study import Code, File, by_name, canonical, leaves, map_leaves, placeholder
from msbench.errors import InputError, unknown


class Settable:
    """What a scenario may set on `function`: `parameters`, or by default all of a plug-in's.

    A built-in's values are checked against its annotations. A plug-in's annotations may be loose or
    never evaluate, so they are only searched for `Path`. Paths are relative to `folder`.
    """

    def __init__(
        self,
        code: Code,
        function: Any,
        folder: Path,
        parameters: Mapping[str, inspect.Parameter] | None = None,
    ) -> None:
        self.code, self.function, self._folder = code, function, folder
        written = plugin_parameters(function) if code.is_plugin else {}
        self.parameters = written if parameters is None else parameters
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in written.values())
        evaluated = {}
        with suppress(TypeError, ValueError):  # Evaluating annotations sees through aliases.
            evaluated = declared(function)
        self._paths: dict[str, bool] = {}  # Whether each path parameter also takes plain text.
        for key, parameter in self.parameters.items():
            types = " ".join(str(p[key].annotation) for p in (written, evaluated) if key in p)
            if isinstance(parameter.default, Path) or re.search(r"\b(Path|PathLike)\b", types):
                self._paths[key] = re.search(r"\bstr\b", types) is not None

    def typed(self, key: str, value: Any) -> Any:
        """Return a parameter's value in its declared type, with a File for each path."""
        if key not in self.parameters and not self.takes_any:
            raise unknown(f"parameter of {self.code.name}", key, self.parameters)
        if key not in self._paths:
            return value if self.code.is_plugin else checked(self.function, key, value)
        if not self.code.is_plugin:
            checked(self.function, key, Path(value) if isinstance(value, str) else value)

        def read(leaf: Any) -> Any:
            is_path = isinstance(leaf, str) and not placeholder(leaf)
            if is_path and (not self._paths[key] or self._is(os.path.exists, leaf)):
                return File.read(leaf, self._folder)
            return leaf

        return map_leaves(read, value)

    def all_typed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the typed values, and the files that the other parameters have as defaults."""
        return self.default_files(values) | {k: self.typed(k, v) for k, v in values.items()}

    def default_files(self, given: Collection[str]) -> dict[str, Any]:
        """Return the files that are the defaults of the parameters not `given`."""
        defaults = {key: self.parameters[key].default for key in self._paths if key not in given}
        return {
            key: self.typed(key, map_leaves(os.fspath, default))
            for key, default in defaults.items()
            if {self._is(os.path.isfile, leaf) for leaf in leaves(default)} == {True}
        }

    def _is(self, test: Callable[[Path], bool], leaf: Any) -> bool:
        """Test the working folder too: a file there would otherwise be read without a hash."""
        if not (isinstance(leaf, str | Path) and leaf):
            return False
        return test(Path(leaf)) or test(self._folder / os.path.expanduser(leaf))


@contextmanager
def within(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error.__cause__


def refuse_repeats(key: str, values: list[Any]) -> None:
    if not values:
        raise InputError(f"{key} is empty; give it at least one value.")
    if set(map(type, values)) <= {int, float} and len(set(values)) == len(values):
        return  # An axis may have a million numbers.
    value, count = Counter(map(repr, canonical(values))).most_common(1)[0]
    if count > 1:
        raise InputError(f"{key}: {value} is repeated; list each value once.")


def sweep_points(
    sweep: Mapping[str, list[Any]], params: Collection[str], typed: Callable[[str, Any], Any]
) -> list[tuple[str, dict[str, Any]]]:
    """Return each combination of a sweep's values, with the suffix that it adds to a label."""
    values = {key: [typed(key, value) for value in sweep[key]] for key in sorted(sweep)}
    for key in values:
        refuse_repeats(f"sweep.{key}", values[key])
        if key in params:
            raise InputError(f"{key} is in both `params` and `sweep`; keep one of the two.")
    points = []
    for combination in itertools.product(*values.values()):
        point = dict(zip(values, combination, strict=True))
        shown = masked(canonical(by_name(point)))
        settings = ",".join(f"{key}={value}" for key, value in shown.items())
        points.append((f"[{settings}]" if point else "", point))
    return points
