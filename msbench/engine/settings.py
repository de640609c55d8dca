"""Checks that the tables of data sets, algorithms and metrics share."""

import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from msbench.engine.study import by_name, canonical
from msbench.errors import InputError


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


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def mentions_path(annotation: Any) -> bool:
    return annotation is Path or any(map(mentions_path, get_args(annotation)))


def sweep_points(
    sweep: Mapping[str, list[Any]],
    params: Collection[str],
    typed: Callable[[str, Any], Any],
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
        settings = ",".join(f"{key}={value}" for key, value in canonical(by_name(point)).items())
        points.append((f"[{settings}]" if point else "", point))
    return points
