"""Generates a market, runs an algorithm on it and scores the result."""

import copy
import json
import math
import pkgutil
import random
from collections.abc import Callable
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msbench.engine.plugins import contained, load_plugin
from msbench.engine.roster import vet
from msbench.engine.study import Code, File, Study, canonical, digest, map_leaves, placeholder
from msbench.engine.task import Sample, Task


class Outcome(NamedTuple):
    """What became of one run. `scores` has the seconds, then each of the task's metrics."""

    status: int  # A Status, which would be slower to send.
    reason: str = ""
    scores: list[float] | None = None
    labels: NDArray[np.int32] | None = None


def _key(*parts: Any) -> int:
    return int(digest(json.dumps(canonical(parts), sort_keys=True).encode()), 16)


def _stream(key: int, seed: int, *more: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(key, spawn_key=(seed, *more)))


def _seed_globals(key: int) -> None:
    """Make plug-ins repeatable even when they draw from the global generators."""
    np.random.seed(key % 2**32)  # noqa: NPY002
    random.seed(key)


class Runner:
    """Holds a study's loaded code. Files are copied into `folder`, or with None used in place."""

    def __init__(self, study: Study, folder: Path | None) -> None:
        self.study = study
        self.task: Task = pkgutil.resolve_name(study.task_address)
        self._folder = folder
        self._cell = lru_cache(4096)(self._describe_cell)
        self._make = self._load(study.generator, self.task.generators)
        self._methods = [self._load(v.code, self.task.algorithms) for v in study.variants]
        self._method_keys = [_key(variant.code.name) for variant in study.variants]
        vet(study.metrics, {name: metric.version for name, metric in self.task.metrics.items()})

    def _load(self, code: Code, built_in: Any) -> Any:
        if code.is_plugin:
            return load_plugin(code, self._folder)
        loaded = built_in[code.name]
        for module in getattr(loaded, "requires", ()):
            import_module(module)
        vet({code.name: code.version}, {code.name: loaded.version})
        return loaded

    def _local(self, value: Any) -> Any:
        return value.on_disk(self._folder) if isinstance(value, File) else value

    def _describe_cell(self, cell: int) -> tuple[dict[str, Any], int]:
        params = self.study.cell(cell)
        return map_leaves(self._local, params), _key(self.study.generator.name, params)

    def generate(self, seed: int, cell: int) -> Sample:
        params, key = self._cell(cell)
        if not self.study.generator.is_plugin:
            return self._make.make(_stream(key, seed), **params)
        _seed_globals(key + seed)
        make = partial(self._make, **map_leaves(lambda v: v, params))
        return self.task.as_sample(
            contained(self.study.generator, make, _stream(key, seed)), params
        )

    def prepare(self, sample: Sample, seed: int, cell: int, position: int) -> Callable[[], Any]:
        """Return the call to time: one algorithm on one sample, with nothing else in it."""
        variant, method = self.study.variants[position], self._methods[position]
        cell_params, key = self._cell(cell)
        method_key = self._method_keys[position]
        rng = _stream(key, seed, method_key)
        params = map_leaves(
            lambda v: cell_params[name] if (name := placeholder(v)) else self._local(v),
            variant.params,
        )
        if not variant.code.is_plugin:
            seen = sample if method.sees_truth else sample.observed
            return partial(method.fit, seen, rng, **method.fixed, **params)
        _seed_globals(key + seed + method_key)
        own_copy = copy.deepcopy(sample.observed)
        return partial(
            contained, variant.code, self.task.call_plugin, method, own_copy, rng, params
        )

    def score(self, result: Any, sample: Sample, seconds: float) -> list[float]:
        """Return the seconds, then each of the task's metrics."""
        scores = self.task.score(result, sample, seconds)
        return [seconds, *(float(scores.get(name, math.nan)) for name in self.study.metrics)]
