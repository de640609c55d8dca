"""Fits the cube to a plan, then buffers results on the client and writes them, status last."""

import math
import time
from collections.abc import Sequence
from functools import cache
from itertools import chain, compress
from typing import Any

import numpy as np

from msbench._arrays import Indices, Integers
from msbench.cube.attributes import Attributes
from msbench.cube.contents import differ, rebuild, reshape
from msbench.cube.layout import EVERYTHING, PATHS, Layout
from msbench.cube.lookups import Table, checksum
from msbench.cube.privacy import masked_message
from msbench.cube.seeds import with_seeds_compared, with_seeds_vary
from msbench.cube.status import DIGEST, LOOKUPS, Status
from msbench.cube.store import Row, Store
from msbench.engine.plan import Plan
from msbench.engine.provenance import attributes_of, grown_by, secrets_of
from msbench.engine.scoring import Details, Outcome
from msbench.errors import argument
from msbench.notes import inform, warn

_MOST_BUFFERED_RUNS = 100_000
_MOST_BUFFERED_VALUES = 10_000_000
_BLANK: Row = (slice(0), [])
_OTHER_DATA = Outcome(int(Status.FAILED), "generator: this seed gave the stored runs other data")


def prepare(plan: Plan) -> None:
    """Make the cube match the plan. Needs `sole_writer`."""
    if plan.read_only:
        return
    attributes, sources = attributes_of(plan.study), []
    if plan.stored is not None:
        for partial in plan.out.rglob("*.partial"):
            partial.unlink()
        attributes = _continued(plan.stored.attributes, attributes, adding=plan.n_todo > 0)
        sources = [(plan.stored, plan.kept)]
        before = plan.stored.layout
        lacking = [m.label for m in plan.study.own_metrics if m.label not in before.metrics]
        lacking += ["stored labels"] * (plan.study.store_labels and not before.steps)
        if lacking and plan.kept.any():
            missing, rerun = " or ".join(lacking), argument("rerun", EVERYTHING)
            warn("not-computed", f"Finished runs have no {missing}; `{rerun}` computes them.")
    if plan.needs_rebuild:
        rebuild(plan.out, plan.layout, attributes, plan.status, sources)
    else:
        Store(plan.out).describe(attributes)


def _continued(stored: Attributes, new: Attributes, *, adding: bool) -> Attributes:
    """Return `new` on top of `stored`, with every set of versions that contributed results."""
    if stored.scenario.timeout != new.scenario.timeout:
        retry = argument("retry")
        inform("timeout-changed", f"The timeout has changed; earlier timeouts stand until {retry}.")
    both = stored.replace(**{name: getattr(new, name) for name in new.model_fields_set})
    before, now = stored.versions, new.versions
    if not adding or before == now:
        return both.replace(versions=before)
    moved = ", ".join(f"{k} {before.get(k)} to {v}" for k, v in now.items() if before.get(k) != v)
    inform("versions-changed", f"Changed since this cube was last written, and recorded: {moved}.")
    return both.replace(earlier_versions=[*stored.earlier_versions, before])


class Writer:
    """Needs `sole_writer`. Old results are discarded only once there is a new one to store."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._layout = plan, plan.layout
        self._tables: dict[str, Table] = {}
        if not plan.n_discarded:
            self._open()
        self._runs: list[Integers] = []
        self._outcomes: list[Outcome] = []
        self._processors: list[int] = []
        self._n_values = 0
        self._due = 0.0
        self._secrets = secrets_of(plan.study)

    def _open(self) -> None:
        prepare(self._plan)
        self._store = Store(self._plan.out)
        self._tables = {k: Table(self._store[k].attrs[table]) for k, table in LOOKUPS.items()}

    @property
    def started(self) -> bool:
        return bool(self._tables)

    def add(self, runs: Integers, outcomes: list[Outcome], processor: str) -> int:
        """Return how many runs this settles, with the later seeds that would give the same."""
        if not self.started:
            self._open()
        self._runs.append(runs)
        outcomes = self._on_the_stored_data(runs, outcomes)
        for at in [at for at, outcome in enumerate(outcomes) if outcome.any_seed]:
            copy = self._untimed(outcomes[at])
            later = self._plan.take_later_seeds(int(runs[at]), copy.scores or [])
            self._runs.append(later)
            outcomes += [copy] * len(later)
        self._outcomes += outcomes
        self._processors += [self._tables["processor"].code(processor)] * len(outcomes)
        self._n_values += sum(run.details.size for run in outcomes if run.details)
        return len(outcomes)

    def _on_the_stored_data(self, runs: Integers, outcomes: list[Outcome]) -> list[Outcome]:
        """Fail each run whose data differ from those that its market's stored runs saw."""
        seeds, *cell, _ = self._plan.cube_index(runs)
        if not self._plan.kept[seeds, *cell].any():
            return list(outcomes)
        span = slice(seeds.min(), seeds.max() + 1)
        stored = np.where(self._plan.kept[span], self._store[DIGEST][span], np.nan)
        before = np.fmax.reduce(stored, axis=-1)[seeds - span.start, *cell]
        now = np.array([outcome.scores[-1] if outcome.scores else np.nan for outcome in outcomes])
        changed = differ(DIGEST, before, now) & ~np.isnan(before + now)
        return [_OTHER_DATA if bad else each for each, bad in zip(outcomes, changed, strict=True)]

    def _untimed(self, outcome: Outcome) -> Outcome:
        """Blank the timings of an outcome to be copied, or they would count as new measurements."""
        timed = {name for name, about in self._layout.metrics.items() if about.get("timing")}
        scores = zip(self._plan.study.score_names, outcome.scores or (), strict=True)
        return outcome._replace(scores=[math.nan if name in timed else v for name, v in scores])

    def flush(self, *, if_due: bool = False) -> None:
        full = len(self._outcomes) > _MOST_BUFFERED_RUNS or self._n_values > _MOST_BUFFERED_VALUES
        if self._outcomes and (full or not if_due or time.monotonic() > self._due):
            started = time.monotonic()
            self._write()
            # Writing takes about 2% of the time, and a kill loses at most five seconds of results.
            self._due = time.monotonic() + min(5.0, 50 * (time.monotonic() - started))

    def finish(self) -> None:
        """Record whether the seeds vary, wherever several have given their data's digest."""
        if self.started:
            declared = self._plan.wanted.identity
            self._grow_to(with_seeds_compared(self._layout, self._store, declared))

    def _write(self) -> None:
        runs, study = np.concatenate(self._runs), self._plan.study
        statuses, reasons, scores, details, _, fixed = zip(*self._outcomes, strict=True)
        code = cache(lambda text: self._tables["reason"].code(masked_message(text, self._secrets)))
        codes = {
            "reason": np.array([code(reason) if reason else 0 for reason in reasons]),
            "processor": np.array(self._processors),
        }
        self._runs, self._outcomes, self._processors, self._n_values = [], [], [], 0
        if any(details) or any(fixed):
            labels = {study.data_of(study.locate(run)[1]).label for run in compress(runs, fixed)}
            layout = grown_by(self._layout, study, details)
            self._grow_to(with_seeds_vary(layout, dict.fromkeys(labels, "nothing")))
        names = study.score_names
        missing = [math.nan] * len(names)
        values = np.fromiter(chain.from_iterable(row or missing for row in scores), np.float64)
        columns: dict[str, Any] = dict(zip(names, values.reshape(len(runs), -1).T, strict=True))
        for name in self._layout.metrics.keys() - columns.keys():
            numbers = [each.numbers.get(name, math.nan) if each else math.nan for each in details]
            columns[name] = np.array(numbers)
        texts = {name: table.texts for name, table in self._tables.items()}
        self._publish(texts)
        index = self._plan.cube_index(runs)
        self._write_rows(index, details)
        columns |= codes | {"checksum": checksum(codes, texts)}
        # Resuming trusts the status alone, so it must never be ahead of the numbers.
        self._store.scatter(columns | {"status": np.array(statuses)}, index)

    def _grow_to(self, layout: Layout) -> None:
        """Make room for what is known only after a run: dates, path lengths and extra metrics."""
        if layout != self._layout:
            reshape(self._plan.out, layout)
            self._layout, self._store = layout, Store(self._plan.out)

    def _publish(self, texts: dict[str, list[str]]) -> None:
        for name, table in LOOKUPS.items():
            if len(self._store[name].attrs[table]) < len(texts[name]):
                self._store[name].attrs[table] = list(texts[name])
                self._store.consolidate()

    def _write_rows(self, index: tuple[Indices, ...], details: Sequence[Details | None]) -> None:
        if self._layout.daily:
            dates = np.array(self._layout.dates)
            places = [np.searchsorted(dates, d.days) if d and d.daily else None for d in details]
        for name in self._layout.daily:
            rows: list[Any] = [
                (at, each.daily[name]) if each and name in each.daily else _BLANK
                for each, at in zip(details, places, strict=True)
            ]
            self._store.scatter_rows(name, index, rows)
        for name in ("labels", "truth", "date") if self._layout.steps else ():
            paths = [each.paths.get(name) if each else None for each in details]
            # A failed run blanks its labels, but not the truth and dates that its market shares.
            where, nothing = (index, _BLANK) if name == "labels" else (index[:-1], None)
            rows = [nothing if path is None else (slice(len(path)), path) for path in paths]
            self._store.scatter_rows(f"{PATHS}/{name}", where, rows)
