"""Checks a built-in algorithm and its parameters where a command or a wrapper names it."""

from collections.abc import Collection, Mapping
from typing import Any

from msbench._parameters import check_arguments
from msbench.engine.task import Algorithm
from msbench.errors import InputError, argument, unknown


def refuse_params(params: Collection[str], **options: str) -> None:
    """Refuse each parameter that is named here, and point to the option that sets it."""
    for name, option in options.items():
        if name in params:
            raise InputError(f"set {name} with {argument(option)}, not with {argument('params')}.")


def check_method(
    name: str, params: Mapping[str, Any], algorithms: Mapping[str, Algorithm]
) -> dict[str, Any]:
    """Return `params` in the types that the built-in method declares."""
    usable = {label: each for label, each in algorithms.items() if not each.sees_truth}
    if name not in usable:
        raise unknown("method", name, usable)
    algorithm = usable[name]
    algorithm.check_installed(name)
    for parameter in params.keys() & algorithm.fixed.keys():
        raise InputError(f"{name} fixes {parameter} at {algorithm.fixed[parameter]!r}.")
    return check_arguments(algorithm.parameters or algorithm.fit, params)


def describe_method(name: str, params: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{parameter}={value}" for parameter, value in params.items())
    return f"{name} ({settings})" if settings else name
