"""Generates a market, and runs an algorithm on it."""

import copy
import json
import pickle
import pkgutil
import random
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from msbench._parameters import declared
from msbench.engine.plugins import contained, load_plugin
from msbench.engine.scoring import NOTHING_DRAWN, Outcome, Scorer
from msbench.engine.study import Code, File, Study, canonical, digest, map_leaves, placeholder
from msbench.engine.task import Sample, Task


def _key(*parts: Any) -> int:
    return int(digest(json.dumps(canonical(parts), sort_keys=True).encode()), 16)


def _stream(key: int, *spawn_key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(key, spawn_key=spawn_key))


def _seed_globals(key: int) -> None:
    """Make plug-ins repeatable even when they draw from the global generators."""
    np.random.seed(key % 2**32)  # noqa: NPY002
    random.seed(key)


def _random_states(rng: np.random.Generator) -> Any:
    legacy: Any = np.random.get_state()  # noqa: NPY002
    spawned = getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)
    return rng.bit_generator.state, spawned, legacy[1].tobytes(), legacy[2], random.getstate()


def _hash_of(made: Any) -> str:
    with suppress(Exception):  # A market that cannot be pickled is not compared.
        return digest(pickle.dumps(made))
    return ""


class Runner:
    """Holds a study's loaded code. Files are copied into `folder`, or with None used in place."""

    def __init__(self, study: Study, folder: Path | None) -> None:
        self.study = study
        self.task: Task = pkgutil.resolve_name(study.task_address)
        self._folder = folder
        self._cell = lru_cache(4096)(self._describe_cell)
        self._makers = [self._load(data.code, self.task.generators) for data in study.datasets]
        self._methods = [self._load(v.code, self.task.algorithms) for v in study.variants]
        self._method_keys = [_key(variant.code.name) for variant in study.variants]
        plugins = {m.label: m.code for m in study.own_metrics if m.code.is_plugin}
        metrics = {label: self._load(code, {}) for label, code in plugins.items()}
        self.scorer = Scorer(study, self.task, metrics, self._local)
        # To detect whether a plug-in generator's seeds vary, two seeds of each cell are watched.
        # `_draws` holds a watched market's hash until one of its outcomes has reported it.
        self._watched: defaultdict[int, set[int]] = defaultdict(set)
        self._draws: dict[int, str] = {}

    def _load(self, code: Code, built_in: Any) -> Any:
        if code.is_plugin:
            return load_plugin(code, self._folder)
        loaded = built_in[code.name]
        for module in getattr(loaded, "requires", ()):
            import_module(module)
        return loaded

    def _local(self, value: Any) -> Any:
        return value.on_disk(self._folder) if isinstance(value, File) else value

    def _describe_cell(self, cell: int) -> tuple[dict[str, Any], int, int]:
        """Return a cell's parameters, the key of its random stream, and its data set's position."""
        params, position = self.study.cell(cell), self.study.dataset_of(cell)
        data = self.study.datasets[position]
        # A live run on a file is not seeded by the parameters, which include the file's hash and
        # its last date: its results would then depend on rows that it has not seen.
        shared = self.study.evaluation.live and data.seeds_vary in ("sample", "nothing")
        key = _key(data.code.name, {} if shared else data.keyed(params))
        return map_leaves(self._local, params), key, position

    def generator_code(self, cell: int) -> Code:
        return self.study.datasets[self._cell(cell)[2]].code

    def generate(self, seed: int, cell: int) -> Sample:
        params, key, position = self._cell(cell)
        data, maker, rng = self.study.datasets[position], self._makers[position], _stream(key, seed)
        if not data.code.is_plugin:
            if "evaluation" in declared(maker.make):
                return maker.make(rng, evaluation=self.study.evaluation_of(cell), **params)
            return maker.make(rng, **params)
        _seed_globals(key + seed)
        watch = data.seeds_vary is None and len(self._watched[cell] - {seed}) < 2
        before = _random_states(rng) if watch else None
        made = contained(data.code, partial(maker, **map_leaves(lambda v: v, params)), rng)
        self._draws.pop(cell, None)
        if watch:
            self._watched[cell].add(seed)
            self._draws[cell] = NOTHING_DRAWN if before == _random_states(rng) else _hash_of(made)
        return self.task.as_sample(made, params)

    def prepare(self, sample: Sample, seed: int, cell: int, position: int) -> Callable[[], Any]:
        """Return the call to time: one algorithm on one sample, with nothing else in it."""
        variant, method = self.study.variants[position], self._methods[position]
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
        cell_params, key, _ = self._cell(cell)
        method_key = self._method_keys[position]
        rng = _stream(key, seed, method_key)
        params = map_leaves(
            lambda v: cell_params[name] if (name := placeholder(v)) else self._local(v),
            variant.params | self.study.tuned(variant, cell),
        )
        if not variant.code.is_plugin:
            return partial(method.fit, seen, rng, **method.fixed, **params)
        _seed_globals(key + seed + method_key)
        return partial(
            contained, variant.code, self.task.call_plugin, method, copy.deepcopy(seen), rng, params
        )

    def outcome(
        self, result: Any, sample: Sample, cell: int, position: int, costs: dict[str, float]
    ) -> Outcome:
        """Score a run. `costs` has its `seconds`, and its peak memory if that was measured."""
        score = partial(self.scorer.outcome, result, sample, costs, self._draws.get(cell, ""))
        # Scoring may call a fitted plug-in, for its probabilities or its forecasts.
        plain = isinstance(result, np.ndarray)
        outcome = score() if plain else contained(self.study.variants[position].code, score)
        self._draws.pop(cell, None)
        return outcome
