"""What a plug-in can be told, and the fresh estimator that each run gets."""

import copy
import inspect
from collections.abc import Collection, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from msbench._parameters import parameters_of

# Only the first that an estimator takes is set: SpectralClustering's `n_components` counts axes.
_SYNONYMS = {"n_states": ("n_states", "n_clusters", "n_components")}


def _is_class(plugin: Any) -> bool:
    return inspect.isclass(plugin.func if isinstance(plugin, partial) else plugin)


def is_estimator(plugin: Any) -> bool:
    """Say whether a plug-in is a class or an instance to fit, and not a function to call."""
    return _is_class(plugin) or hasattr(plugin, "fit") or hasattr(plugin, "fit_predict")


def is_method(value: Any) -> bool:
    return callable(value) or is_estimator(value)


def plugin_parameters(plugin: Any) -> dict[str, inspect.Parameter]:
    """Return what `params` may set. An instance's present values stand as the defaults."""
    if _is_class(plugin) or not is_estimator(plugin):
        return parameters_of(plugin)
    declared = parameters_of(type(plugin))
    values = plugin.get_params() if hasattr(plugin, "get_params") else _attributes(plugin)
    blank = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    return {
        name: (declared.get(name) or blank("nested")).replace(default=value)
        for name, value in values.items()
    }


def _attributes(instance: Any) -> dict[str, Any]:
    return {k: getattr(instance, k) for k in parameters_of(type(instance)) if hasattr(instance, k)}


def _told_as(name: str, accepted: Collection[str]) -> str | None:
    """Return the parameter through which an estimator is told `name`, if it has one."""
    return next((each for each in _SYNONYMS.get(name, (name,)) if each in accepted), None)


def _constructor_parameters(kind: Any) -> dict[str, inspect.Parameter]:
    """Return a class's parameters. With `**keywords`, it also takes its parent's count and seed."""
    own = parameters_of(kind)
    if inspect.isclass(kind) and any(p.kind is p.VAR_KEYWORD for p in own.values()):
        inherited = _constructor_parameters(kind.__mro__[1]) if kind is not object else {}
        passed_on = inherited.keys() & {*_SYNONYMS["n_states"], "random_state"}
        return {name: inherited[name] for name in passed_on} | own
    return own


def build_estimator(
    estimator: Any, rng: np.random.Generator, params: Mapping[str, Any], **offered: Any
) -> Any:
    """Construct or copy with `params`, a `random_state` and whichever of `offered` it takes.

    An instance gets an offered value only where it has left that parameter at the default.
    """
    # An estimator that takes no seed leaves `rng` unused, and so runs once on data that is fixed.
    seed = cache(lambda: int(rng.integers(2**31)))

    def told(accepted: Collection[str]) -> dict[str, Any]:
        values = offered | ({"random_state": seed()} if "random_state" in accepted else {})
        return {key: value for name, value in values.items() if (key := _told_as(name, accepted))}

    if _is_class(estimator):
        bound = told(_constructor_parameters(estimator)) | getattr(estimator, "keywords", {})
        return estimator(**bound | dict(params))
    built = last = copy.deepcopy(estimator)
    while getattr(last, "steps", None) and hasattr(last, "named_steps"):
        last = last.steps[-1][1]
    defaults = _constructor_parameters(type(last))
    for key, value in told(defaults).items():
        if hasattr(last, key) and getattr(last, key) == defaults[key].default:
            _set(last, {key: value})
    nested = built.get_params() if hasattr(built, "get_params") else {}
    unseeded = [k for k, v in nested.items() if k.endswith("__random_state") and v is None]
    _set(built, {key: seed() + number for number, key in enumerate(unseeded, 1)} | dict(params))
    return built


def _set(instance: Any, values: Mapping[str, Any]) -> None:
    if hasattr(instance, "set_params"):
        instance.set_params(**values)
    else:
        for name, value in values.items():
            setattr(instance, name, value)
