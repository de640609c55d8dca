"""Parameters are declared once, in a signature, and checked from its annotations."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from msbench.errors import InputError, argument, unknown

Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Auto = Literal["auto"]
Seed = Whole | np.random.Generator | np.random.RandomState | None
_STRICT = ConfigDict(arbitrary_types_allowed=True, strict=True)


def parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    """Return a plug-in's parameters as written. Compiled code with no signature may take any."""
    with suppress(ValueError):
        return dict(inspect.signature(function).parameters)
    return {"keywords": inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD)}


@cache
def declared(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters that a function or class takes by name, annotations evaluated."""
    annotated = function.__init__ if inspect.isclass(function) else function
    try:
        hints = get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError):  # A plug-in may annotate with names that it never imports.
        hints = {}
    return {
        name: parameter.replace(annotation=hints.get(name, Any))
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


@cache
def _adapter(function: Callable[..., Any], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(declared(function)[name].annotation, config=_STRICT)


def _literals(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _literals(part)]


def checked(function: Callable[..., Any], name: str, value: Any) -> Any:
    """Return `value` in the type that `function` declares for `name`; 1 and 1.0 are the same."""
    if isinstance(value, np.generic):
        value = value.item()
    adapter = _adapter(function, name)
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        complaints = [detail["msg"].removeprefix("Input should ") for detail in error.errors()]
    if isinstance(value, float) and value.is_integer():
        with suppress(ValidationError):
            return adapter.validate_python(int(value))
    choices = _literals(declared(function)[name].annotation)
    if isinstance(value, str) and len(choices) > 1:
        raise unknown(name, value, choices)
    wanted = " or ".join(dict.fromkeys(text for text in complaints if "instance of" not in text))
    raise InputError(f"{argument(name, value)}: it should {wanted or complaints[0]}.")


def check_parameters(estimator: Any) -> None:
    """Raise an InputError that names the first constructor argument outside its annotation."""
    kind: Any = type(estimator)
    for name in declared(kind):
        checked(kind, name, getattr(estimator, name))


def check_arguments(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return keyword arguments in their declared types, or name the first bad one."""
    for name in arguments:
        if name not in declared(function):
            raise unknown("parameter", name, declared(function))
    return {name: checked(function, name, value) for name, value in arguments.items()}
