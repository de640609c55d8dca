"""Generates a market, and runs an algorithm on it."""

import copy
import json
import math
import pkgutil
import random
from collections.abc import Callable
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from msbench._parameters import declared
from msbench.cube.status import DIGEST
from msbench.engine.plugins import contained, load_plugin
from msbench.engine.scoring import Outcome, Scorer
from msbench.engine.study import Code, File, Study, canonical, digest, map_leaves, placeholder
from msbench.engine.task import Sample, Task
from msbench.engine.witness import Draws, data_digest


def _key(*parts: Any) -> int:
    return int(digest(json.dumps(canonical(parts), sort_keys=True).encode()), 16)


def _stream(key: int, *spawn_key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(key, spawn_key=spawn_key))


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
        self._makers = {d.label: self._load(d.code, self.task.generators) for d in study.datasets}
        self._methods = [self._load(v.code, self.task.algorithms) for v in study.variants]
        self._method_keys = [_key(variant.code.name) for variant in study.variants]
        plugins = {m.label: m.code for m in study.own_metrics if m.code.is_plugin}
        metrics = {label: self._load(code, {}) for label, code in plugins.items()}
        self.scorer = Scorer(study, self.task, metrics, self._local)
        self._watched_cells: set[int] = set()
        # These are of the latest market, and `_draws` is of the latest run.
        self._digest, self._fixed_data = math.nan, False
        self._draws: Draws | None = None

    def _load(self, code: Code, built_in: Any) -> Any:
        if code.is_plugin:
            return load_plugin(code, self._folder)
        loaded = built_in[code.name]
        for module in getattr(loaded, "requires", ()):
            import_module(module)
        return loaded

    def _local(self, value: Any) -> Any:
        return value.on_disk(self._folder) if isinstance(value, File) else value

    def _describe_cell(self, cell: int) -> tuple[dict[str, Any], int]:
        """Return a cell's parameters, and the key of its random stream."""
        params, data = self.study.cell(cell), self.study.data_of(cell)
        # A live run on a file is not seeded by the parameters, which include the file's hash and
        # its last date: its results would then depend on rows that it has not seen.
        shared = self.study.evaluation.live and data.seeds_vary in ("sample", "nothing")
        key = _key(data.code.name, {} if shared else data.keyed(params))
        return map_leaves(self._local, params), key

    def generate(self, seed: int, cell: int) -> Sample:
        (params, key), data = self._cell(cell), self.study.data_of(cell)
        maker, rng = self._makers[data.label], _stream(key, seed)
        self._fixed_data = False
        if not data.code.is_plugin:
            if "evaluation" in declared(maker.make):
                params = params | {"evaluation": self.study.evaluation_of(cell)}
            sample = maker.make(rng, **params)
            self._digest = data_digest(sample.observed)
            return sample
        _seed_globals(key + seed)
        # One market of a cell shows whether the generator draws at all.
        draws = Draws() if data.seeds_vary is None and cell not in self._watched_cells else None
        self._watched_cells.add(cell)
        make = partial(maker, **map_leaves(lambda v: v, params))
        made = contained(data.code, make, draws.watched(rng) if draws else rng)
        self._fixed_data = draws is not None and not draws.any()
        sample = self.task.as_sample(made, params)
        self._digest = data_digest(made)
        return sample

    def prepare(self, sample: Sample, seed: int, cell: int, position: int) -> Callable[[], Any]:
        """Return the call to time: one algorithm on one sample, with nothing else in it."""
        variant, method = self.study.variants[position], self._methods[position]
        is_fixed = self.study.data_of(cell).seeds_vary == "nothing"
        self._draws = Draws() if is_fixed else None
        sees_truth = not variant.code.is_plugin and method.sees_truth
        evaluation, evaluate = self.study.evaluation_of(cell), self.task.evaluate
        if evaluate is None or not evaluation.live:
            return self._fit(sample if sees_truth else sample.observed, seed, cell, position)

        def fit(seen: Any) -> Any:
            return self._fit(seen, seed, cell, position)()

        # A fitted plug-in is called again, to filter or to update.
        return partial(contained, variant.code, evaluate, fit, sample, evaluation, sees_truth)

    def _fit(self, seen: Any, seed: int, cell: int, position: int) -> Callable[[], Any]:
        variant, method = self.study.variants[position], self._methods[position]
        cell_params, key = self._cell(cell)
        method_key = self._method_keys[position]
        rng = _stream(key, seed, method_key)
        params = map_leaves(
            lambda v: cell_params[name] if (name := placeholder(v)) else self._local(v),
            variant.params | self.study.tuned(variant, cell),
        )
        # Asked first, as seeding would hide an earlier fit's draws from the global generators.
        draws = None if self._draws is None or self._draws.any() else self._draws
        if variant.code.is_plugin:
            _seed_globals(key + seed + method_key)
        rng = draws.watched(rng) if draws else rng
        if not variant.code.is_plugin:
            return partial(method.fit, seen, rng, **method.fixed, **params)
        call = partial(self.task.call_plugin, method, copy.deepcopy(seen), rng, params)
        return partial(contained, variant.code, call)

    def outcome(
        self, result: Any, sample: Sample, cell: int, position: int, costs: dict[str, float]
    ) -> Outcome:
        """Score a run. `costs` has its `seconds`, and its peak memory if that was measured."""
        costs[DIGEST] = self._digest
        score = partial(self.scorer.outcome, result, sample, costs)
        # Scoring may call a fitted plug-in, for its probabilities or its forecasts.
        plain = isinstance(result, np.ndarray)
        outcome = score() if plain else contained(self.study.variants[position].code, score)
        outcome = outcome._replace(fixed_data=True) if self._fixed_data else outcome
        return outcome._replace(any_seed=True) if self._draws and not self._draws.any() else outcome
