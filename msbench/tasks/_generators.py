"""What the tasks share in turning simulators and readers into generators."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import numpy as np

from msbench.engine.task import Sample


def sampling(
    simulate: Callable[..., Any], as_sample: Callable[[Any, Mapping[str, Any]], Sample]
) -> Callable[..., Sample]:
    """Return a generator with the parameters of `simulate`, whose result `as_sample` converts."""

    @wraps(simulate)
    def make(rng: np.random.Generator, **params: Any) -> Sample:
        return as_sample(simulate(rng, **params), params)

    return make


def trial(make: Callable[..., Sample], params: Mapping[str, Any]) -> Sample:
    """Generate one sample as a check. This reads any files on the client, where notes are shown."""
    return make(np.random.default_rng(0), **params)


def with_parameters(make: Callable[..., Sample], *others: Mapping[str, inspect.Parameter]) -> Any:
    """Declare that the `**keywords` of `make` stand for `others`, so that scenarios are checked."""
    own = inspect.signature(make).parameters.values()
    parameters = {each.name: each for each in own if each.kind != each.VAR_KEYWORD}
    for group in others:
        for name, each in group.items():
            parameters.setdefault(name, each.replace(kind=each.KEYWORD_ONLY))
    make.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    make.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return make
