"""Pickles and hashes the functions, classes and instances that are given as objects.

A pickle holds line numbers, file names and random tags, so its bytes cannot be the hash. Source
cannot either: a lambda or a dataclass's method has none of its own, and a file may have been edited
since it was imported. The hash therefore walks the same parts as the pickle, and reads bytecode.
"""

import dis
import hashlib
import inspect
import io
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from msbench.engine.plugins.libraries import is_installed, is_shared

_PROTOCOL = 4
_CACHED_FUNCTION = type(cache(abs))
_IDLE_INSTRUCTIONS = {"NOP", "EXTENDED_ARG"}
_INERT_ATTRIBUTES = {
    *("__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__"),
    *("__slotnames__", "_abc_impl"),
    # From Python 3.14, annotations are a function that holds the class's line number.
    *("__annotate_func__", "__annotations_cache__"),
}
# Each run seeds the global generators, so they are sent by name and never as a copy, which a frozen
# SciPy distribution would otherwise hold. The second text is only the label that cubes hashed.
_GLOBAL_GENERATORS = {
    id(pkgutil.resolve_name(name)): (name, label)
    for name, label in [
        ("numpy.random:random.__self__", "numpy.random.mtrand:_rand"),
        ("random:random.__self__", "random:_inst"),
    ]
}


def pickled(method: Any) -> tuple[bytes, str, list[str]]:
    """Return a method's pickle, its hash, and the modules that it needs to import.

    A second pickle follows the first, with the functions and classes that were sent by value. An
    error has a note for each variable on the way from its cause back to the method.
    """
    with _callers_by_value() as by_value:
        hashed, pickler = _Hasher().hash(method), _Pickler()
        pickler.dump(method)
        pickler.dump(dict(pickler.by_value))
    return pickler.stream.getvalue(), hashed, sorted(pickler.imports - by_value)


def _recached(function: Any, settings: dict[str, Any]) -> Any:
    return lru_cache(**settings)(function)


def _reduce(obj: Any) -> tuple[Any, ...] | None:
    """Return how to pickle an object that cloudpickle would refuse or send wrongly."""
    if isinstance(obj, _CACHED_FUNCTION):
        return _recached, (obj.__wrapped__, obj.cache_parameters())
    if isinstance(obj, cached_property):
        return cached_property, (obj.func,), {"attrname": obj.attrname}
    if id(obj) in _GLOBAL_GENERATORS:
        return pkgutil.resolve_name, _GLOBAL_GENERATORS[id(obj)][:1]
    return None


class _Pickler(cloudpickle.Pickler):
    """`imports` gathers the modules that loading and running will need.

    `by_value` gathers the module-level functions and classes whose code is in the pickle.
    """

    def __init__(self) -> None:
        self.stream = io.BytesIO()
        super().__init__(self.stream)
        self.imports: set[str] = set()
        self.by_value: dict[str, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        reduced = _reduce(obj) or super().reducer_override(obj)
        module = getattr(obj, "__module__", None) if callable(obj) else None
        name = getattr(obj, "__name__", "") if module else ""
        if isinstance(obj, FunctionType) and reduced is not NotImplemented:
            self.imports.update(_imports(obj))
        if isinstance(obj, ModuleType):
            self.imports.add(obj.__name__)
        elif module and reduced is NotImplemented and hasattr(obj, "__qualname__"):
            self.imports.add(module)
        elif module and getattr(sys.modules.get(module), name, 0) is obj:
            self.by_value[name] = obj
        return reduced


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of code, and of the functions and classes defined in it."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        yield from _steps(constant) if isinstance(constant, CodeType) else ()


def _imports(function: FunctionType) -> Iterator[str]:
    """Yield what a function imports. Each import follows the loads of its level and its names."""
    steps = list(_steps(function.__code__))
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            name = "." * level.argval + step.argval
            yield (module := resolve_name(name, function.__globals__.get("__package__")))
            yield from (f"{module}.{member}" for member in members.argval or ())


def calling_modules() -> set[str]:
    frames = traceback.walk_stack(inspect.currentframe())
    return {"__main__", *(frame.f_globals.get("__name__", "") for frame, _ in frames)}


@contextmanager
def _callers_by_value() -> Iterator[set[str]]:
    """Pickle by value from the user's modules that called us, and yield all such modules' names.

    Importing a caller on a worker might start the study again, and hashing its whole file would
    make any edit to it a change of the method.
    """
    callers = []
    for name in calling_modules() - cloudpickle.list_registry_pickle_by_value():
        spec = getattr(sys.modules.get(name.partition(".")[0]), "__spec__", None)
        if name in sys.modules and not is_shared(name) and not (spec and is_installed(spec)):
            callers.append(sys.modules[name])
            cloudpickle.register_pickle_by_value(callers[-1])
    try:
        yield {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    finally:
        for module in callers:
            cloudpickle.unregister_pickle_by_value(module)


class _Hasher:
    def __init__(self) -> None:
        self._pickler = _Pickler()
        self._known: dict[int, tuple[Any, str]] = {}
        self._depth = 0

    def hash(self, obj: Any) -> str:
        if obj is None or obj is ... or type(obj) in (bool, int, float, complex, str):
            return repr(obj)
        if type(obj) in (bytes, bytearray):
            return hashlib.sha256(obj).hexdigest()
        if id(obj) not in self._known:
            self._known[id(obj)] = obj, f"the object at depth {self._depth}"  # Breaks cycles.
            self._depth += 1
            text = " ".join([type(obj).__name__, *self._parts(obj)])
            self._depth -= 1
            self._known[id(obj)] = obj, self.hash(text.encode(errors="backslashreplace"))
        return self._known[id(obj)][1]

    def _parts(self, obj: Any) -> list[str]:
        if type(obj) in (list, tuple):
            return list(map(self.hash, obj))
        if type(obj) is dict:
            return [self.hash(part) for item in obj.items() for part in item]
        if isinstance(obj, set | frozenset):
            return sorted(map(self.hash, obj))
        if isinstance(obj, ModuleType | TypeVar):
            return [obj.__name__]
        if isinstance(obj, CodeType):
            return self._parts(_instructions(obj))
        if isinstance(obj, FunctionType | type):
            built_in = isinstance(obj, type) and obj.__module__ == "builtins"
            if built_in or self._pickler.reducer_override(obj) is NotImplemented:
                return [obj.__module__, obj.__qualname__]
            return self._variables(_of_class(obj) if isinstance(obj, type) else _of_function(obj))
        if type(obj).__module__.startswith("numba.") and hasattr(obj, "__wrapped__"):
            return self._parts([obj.__wrapped__, getattr(obj, "targetoptions", None)])
        if id(obj) in _GLOBAL_GENERATORS:
            return self._parts([pkgutil.resolve_name, _GLOBAL_GENERATORS[id(obj)][1:]])
        reducer = self._pickler.dispatch_table.get(type(obj))
        reduced = _reduce(obj) or (reducer(obj) if reducer else obj.__reduce_ex__(_PROTOCOL))
        if not isinstance(reduced, str):
            return self._parts([list(p) if isinstance(p, Iterator) else p for p in reduced])
        if getattr(obj, "__module__", None) == "__main__":
            raise TypeError(f"{reduced} pickles as a name, which workers do not have")
        return [reduced]

    def _variables(self, variables: dict[str, Any]) -> list[str]:
        parts = []
        for name in sorted(variables):
            try:
                parts += [name, self.hash(variables[name])]
            except Exception as error:
                if name.isidentifier():
                    error.add_note(name)
                raise
        return parts


class _ValueHasher(_Hasher):
    """Knows code by its name alone, so that two imports of a module give equal hashes."""

    def _parts(self, obj: Any) -> list[str]:
        if isinstance(obj, FunctionType):
            return [obj.__qualname__, Path(obj.__code__.co_filename).name]
        if isinstance(obj, type | ModuleType):
            return [obj.__name__.rpartition(".")[2]]
        return super()._parts(obj)


def hash_of_value(value: Any) -> str:
    return _ValueHasher().hash(value)


def _instructions(code: CodeType) -> list[Any]:
    """Return the instructions with their operands, less those that only mark a line."""
    bytecode = dis.Bytecode(code)
    steps: list[dis.Instruction] = []
    position = {}
    for step in bytecode:
        position[step.offset] = len(steps)
        steps += [step] if step.opname not in _IDLE_INSTRUCTIONS else []

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return position[step.argval]
        return code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval

    handlers = [
        [position.get(offset) for offset in (entry.start, entry.end, entry.target)]
        for entry in getattr(bytecode, "exception_entries", ())
    ]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return [counts, code.co_varnames, handlers, *((step.opname, operand(step)) for step in steps)]


def _of_function(function: FunctionType) -> dict[str, Any]:
    code, scope = function.__code__, function.__globals__
    names = [step.argval for step in _steps(code) if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    variables = {name: scope[name] for name in names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not yet assigned.
            variables[name] = cell.cell_contents
    own = code, function.__defaults__, function.__kwdefaults__, vars(function)
    return variables | {"": own}


def _of_class(kind: type) -> dict[str, Any]:
    members = {name: value for name, value in vars(kind).items() if name not in _INERT_ATTRIBUTES}
    return members | {"": (kind.__name__, kind.__bases__, type(kind))}
