"""Fits the cube to a plan, then buffers results on the client and writes them, status last."""

import logging
import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Integers
from msbench.cube.attributes import Attributes
from msbench.cube.growth import rebuild
from msbench.cube.layout import EVERYTHING
from msbench.cube.store import LABELS, LOOKUPS, Store
from msbench.engine.plan import Plan
from msbench.engine.runner import Outcome
from msbench.errors import argument

_MOST_BUFFERED_RUNS = 100_000
_MOST_BUFFERED_LABELS = 10_000_000
# Messages can hold a different number each time; past this many, only their kind is kept.
_MOST_MESSAGES = 2000

logger = logging.getLogger(__name__)


def prepare(plan: Plan) -> Store:
    """Make the cube match the plan, and return it ready for results. Needs `sole_writer`."""
    attributes, kept = plan.attributes(), None
    if plan.stored is not None:
        for partial in plan.out.rglob("*.partial"):
            partial.unlink()
        attributes = _continued(Store(plan.out).attributes, attributes, adding=plan.n_todo > 0)
        kept = plan.kept
        if plan.study.store_labels and not plan.stored.has_labels and kept.any():
            rerun = argument("rerun", EVERYTHING)
            logger.warning("Finished runs have no stored labels; `%s` computes them.", rerun)
    if plan.needs_rebuild:
        rebuild(plan.out, plan.layout, attributes, plan.status, kept)
    else:
        Store(plan.out, writable=True).describe(attributes)
    return Store(plan.out, writable=True)


def _continued(stored: Attributes, new: Attributes, *, adding: bool) -> Attributes:
    """Return `new` on top of `stored`, with every set of versions that contributed results."""
    if stored.scenario.timeout != new.scenario.timeout:
        logger.info("The timeout has changed; earlier timeouts stand until %s.", argument("retry"))
    both = stored.replace(**{name: getattr(new, name) for name in new.model_fields_set})
    before, now = stored.versions, new.versions
    if not adding or before == now:
        return both.replace(versions=before)
    changed = [f"{k} {before.get(k)} to {v}" for k, v in now.items() if before.get(k) != v]
    logger.info("Changed since this cube was last written, and recorded: %s.", ", ".join(changed))
    return both.replace(earlier_versions=[*stored.earlier_versions, before])


class Writer:
    """Needs `sole_writer`. Old results are discarded only once there is a new one to store."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tables: dict[str, dict[str, int]] = {}
        if not plan.n_discarded:
            self._open()
        self._runs: list[Integers] = []
        self._outcomes: list[Outcome] = []
        self._processors: list[int] = []
        self._n_labels = 0
        self._due = 0.0

    def _open(self) -> None:
        self._store = prepare(self._plan)
        for name, table in LOOKUPS.items():
            texts = self._store[name].attrs[table]
            self._tables[name] = {text: code for code, text in enumerate(texts)}

    @property
    def started(self) -> bool:
        return bool(self._tables)

    def add(self, runs: Integers, outcomes: list[Outcome], processor: str) -> None:
        if not self.started:
            self._open()
        self._runs.append(runs)
        self._outcomes += outcomes
        self._processors += [self._code("processor", processor)] * len(outcomes)
        if self._plan.study.store_labels:
            self._n_labels += sum(len(run.labels) for run in outcomes if run.labels is not None)

    def flush_if_due(self) -> None:
        full = len(self._outcomes) > _MOST_BUFFERED_RUNS or self._n_labels > _MOST_BUFFERED_LABELS
        if self._outcomes and (full or time.monotonic() > self._due):
            started = time.monotonic()
            self.flush()
            # Writing gets about a fiftieth of the time, and a kill loses at most seconds.
            self._due = time.monotonic() + min(5.0, 50 * (time.monotonic() - started))

    def flush(self) -> None:
        if not self._outcomes:
            return
        index = self._plan.cube_index(np.concatenate(self._runs))
        statuses, reasons, scores, paths = zip(*self._outcomes, strict=True)
        names = ["seconds", *self._plan.study.metrics]
        missing = [math.nan] * len(names)
        columns = dict(zip(names, np.array([row or missing for row in scores]).T, strict=True))
        columns["reason"] = np.array([self._code("reason", reason) for reason in reasons])
        columns["processor"] = np.array(self._processors)
        self._runs, self._outcomes, self._processors, self._n_labels = [], [], [], 0
        if self._plan.study.store_labels:
            columns[LABELS] = self._padded(paths)
        self._publish_tables()
        # Resuming trusts the status alone, so it must never be ahead of the numbers.
        for name, values in (columns | {"status": np.array(statuses)}).items():
            self._store.scatter(name, index, values)

    def _code(self, name: str, text: str) -> int:
        table = self._tables[name]
        if text not in table and len(table) >= _MOST_MESSAGES:
            kind = text.partition(":")[0] if len(table) < 2 * _MOST_MESSAGES else "Failure"
            text = f"{kind}: (too many different messages to keep; replay the run)"
        return table.setdefault(text, len(table))

    def _publish_tables(self) -> None:
        for name, table in LOOKUPS.items():
            if len(self._store[name].attrs[table]) < len(self._tables[name]):
                self._store[name].attrs[table] = list(self._tables[name])
                self._store.consolidate()

    def _padded(self, paths: tuple[Any, ...]) -> NDArray[np.int32]:
        array = self._store[LABELS]
        longest = max((len(path) for path in paths if path is not None), default=0)
        if longest > array.shape[-1]:
            array.resize((*array.shape[:-1], longest))
            self._store.consolidate()
        padded = np.full((len(paths), array.shape[-1]), -1, dtype=np.int32)
        for row, path in zip(padded, paths, strict=True):
            if path is not None:
                row[: len(path)] = path
        return padded
