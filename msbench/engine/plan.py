"""The plan: a study's runs, minus those that its cube has finished."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from msbench._arrays import Indices, Integers, Mask
from msbench.cube.contents import Contents, differ
from msbench.cube.damage import Damaged
from msbench.cube.layout import DATASET, EVERYTHING, Mixed, another_cube, check_same_study, merge
from msbench.cube.permissions import is_read_only
from msbench.cube.status import FAILURES, Status
from msbench.engine.batches import StudyGraph
from msbench.engine.provenance import layout_of, with_todays_hashes
from msbench.engine.study import Study
from msbench.engine.witness import warn_unrepeatable
from msbench.errors import InputError, argument, unknown

_NOMINAL_BATCHES = 1000
# Runs that may be done in any order: their count, and a function that gives about so many more.
Round = tuple[int, Callable[[int], Integers]]


class Plan:
    """What `run` would do. Making one reads the cube, if there is one, and writes nothing.

    Attributes
    ----------
    n_runs, n_done, n_todo : int
        How many runs the scenario asks for, how many of them the cube has, and how many remain.
    n_discarded : int
        How many results `rerun` would drop.
    graph : Dask collection
        One independent task for each batch. It has `compute` and `visualize`.
    """

    def __init__(
        self, study: Study, out: Path, *, retry: bool = False, rerun: Sequence[str] = ()
    ) -> None:
        self.study, self.out = study, out
        self.wanted = self.layout = layout_of(study)
        choices = [EVERYTHING, *(name for v in study.variants for name in (v.entry, v.label))]
        choices += [DATASET + name for d in study.datasets for name in (d.entry, d.label) if name]
        for name in rerun:
            if name not in choices:
                raise unknown(f"label for {argument('rerun')}", name, dict.fromkeys(choices))
        self.stored: Contents | None = None
        self._replaced: set[str] = set()
        n_stored = 0
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            n_stored = self._fit_into_cube(rerun, retry=retry)
        if Path.cwd().is_relative_to(out.resolve()):
            named = argument("out", str(out))
            raise InputError(f"{named} holds the current folder; name a cube, as in study.zarr.")
        self.status = np.full(self.layout.shape, Status.SKIPPED, dtype=np.int8)
        # Where `status` is a result carried over from the stored cube.
        self.kept = np.zeros(self.layout.shape, dtype=bool)
        if self.stored:
            self._carry_over(self.stored, retry=retry)
        self.n_discarded = n_stored - int(np.count_nonzero(self.status == Status.OK))
        self._positions = self.layout.positions(self.wanted)
        self._order = [self.wanted.dims.index(name) for name in self.layout.dims]
        self._todo = self._ask(retry=retry)
        self.needs_rebuild = (
            self.stored is None
            or self.stored.stale
            or bool(self._replaced)
            or self.layout != self.stored.layout
            or not np.array_equal(self.stored.status, self.status)
        )
        self._waiting = np.zeros(self._todo.shape, dtype=bool)
        self._first_scores: dict[int, list[float]] = {}
        self._unrepeatable: set[str] = set()
        self.n_runs = study.n_runs
        self.n_todo = int(np.count_nonzero(self._todo))
        self.n_done = self.n_runs - self.n_todo
        self.read_only = out.exists() and is_read_only(out)
        if self.read_only and self.n_todo:
            raise InputError(f"{out} is read-only; make it writable, or {another_cube()}.")

    def _fit_into_cube(self, rerun: Sequence[str], *, retry: bool) -> int:
        """Merge the cube's layout with the study's, and return how many results it holds."""
        try:
            stored = Contents.read(self.out, salvage=retry or EVERYTHING in rerun)
        except Damaged:
            if EVERYTHING not in rerun or not self.out.is_dir():
                raise
            return 0
        except InputError as error:
            raise InputError(f"{error} It was left as it is; {another_cube()}.") from None
        if not self.out.is_dir():
            raise InputError(f"{self.out} is a zip file; unzip it to add to it.")
        try:
            check_same_study(stored.layout, self.wanted)
            if EVERYTHING not in rerun:
                identity = stored.layout.identity
                entries = {label: each.entry for label, each in identity.algorithms.items()}
                entries |= {DATASET + k: DATASET + v.entry for k, v in identity.datasets.items()}
                # Rerunning an entry also discards the points of its sweep that are no longer named.
                self._replaced = {k for k, entry in entries.items() if k in rerun or entry in rerun}
                before = with_todays_hashes(stored.layout, self.study)
                self.stored, self.layout = stored, merge(before, self.wanted, self._replaced)
        except Mixed as error:
            raise self.refusal(error) from None
        except InputError as error:
            raise InputError(f"cannot add to {self.out}: {error}; {another_cube()}.") from None
        return int(np.count_nonzero(stored.status == Status.OK))

    def refusal(self, error: Mixed) -> InputError:
        return InputError(
            f"cannot add to {self.out}: {error}\nAdd `{argument('rerun', error.reruns)}` to "
            f"discard and replace them, or {another_cube()}."
        )

    def _carry_over(self, stored: Contents, *, retry: bool) -> None:
        finished, axes = stored.finished(), stored.layout.axes
        finished[..., np.isin(axes["algorithm"], list(self._replaced))] = False
        if stored.layout.identity.datasets:
            finished[:, [DATASET + label in self._replaced for label in axes["dataset"]]] = False
        region = np.ix_(*self.layout.positions(stored.layout))
        self.kept[region] = finished
        self.status[region] = np.where(finished, stored.status, np.int8(Status.SKIPPED))
        self._failed = np.zeros_like(self.kept)
        if retry:
            metric_failed = (stored.status == Status.OK) & (stored.cube["reason"].to_numpy() > 0)
            self._failed[region] = np.isin(stored.status, FAILURES) | metric_failed

    def _ask(self, *, retry: bool) -> Mask:
        """Mark the study's unfinished runs pending, and return them by run number."""
        region = np.ix_(*self._positions)
        status, kept = self.status[region], self.kept[region]
        limits = np.array([variant.seeds for variant in self.study.variants])
        asked = np.arange(self.study.seeds).reshape(-1, *[1] * (status.ndim - 1)) < limits
        todo = asked & (~kept | self._failed[region] if retry and self.stored else ~kept)
        status[todo], kept[todo] = Status.PENDING, False
        self.status[region], self.kept[region] = status, kept
        return todo.transpose(np.argsort(self._order)).ravel()

    def cube_index(self, runs: Integers) -> tuple[Indices, ...]:
        """Return where runs belong in the cube, whose axes may be longer and in another order."""
        index = np.unravel_index(runs, self.study.shape)
        return tuple(at[index[axis]] for at, axis in zip(self._positions, self._order, strict=True))

    def rounds(self) -> Iterator[Round]:
        """Yield the unfinished runs. On fixed data, later seeds await the first one or two."""
        todo = self._todo.reshape(self.study.seeds, len(self.study.datasets), -1)
        self._waiting = np.zeros(todo.shape, dtype=bool)
        for at in [at for at, d in enumerate(self.study.datasets) if d.seeds_vary == "nothing"]:
            trials = np.resize(self._trials, todo.shape[-1])
            self._waiting[:, at] = todo[:, at] & (todo[:, at].cumsum(axis=0) > trials)
        yield self._round(todo & ~self._waiting)
        waiting, self._waiting = self._waiting, np.zeros(todo.shape, dtype=bool)
        yield self._round(waiting)

    @cached_property
    def _trials(self) -> list[int]:
        """How many seeds of each algorithm must agree on fixed data for the rest to be copied.

        A plug-in may draw from a generator of its own, which only a second run reveals.
        """
        own_metric = any(metric.code.is_plugin for metric in self.study.own_metrics)
        return [2 if own_metric or each.code.is_plugin else 1 for each in self.study.variants]

    def take_later_seeds(self, run: int, scores: list[float]) -> Integers:
        """Return the runs that need not be done, given the untimed scores of one with no draws."""
        step, (_, _, position) = self._todo.size // self.study.seeds, self.study.locate(run)
        first = self._first_scores.setdefault(run % step, scores)
        varies, name = differ("score", first, scores).any(), self.study.variants[position].entry
        if varies and name not in self._unrepeatable:
            self._unrepeatable.add(name)
            warn_unrepeatable(name, "it gave different results on the same data")
        if name in self._unrepeatable or (first is scores and self._trials[position] > 1):
            return np.array([], dtype=np.int64)
        waiting = self._waiting.reshape(-1)[run::step]
        later = run + step * np.flatnonzero(waiting)
        waiting[:] = False
        return later

    def _round(self, todo: Mask) -> Round:
        todo, per_market, start = todo.ravel(), len(self.study.variants), 0

        def take(count: int) -> Integers:
            """Return at least `count` runs, or the last ones, without splitting a market."""
            nonlocal start
            span = 4 * count
            while len(runs := np.flatnonzero(todo[start : start + span])) < count:
                if start + span >= len(todo):
                    break
                span *= 4
            first, last = start, start + int(runs[:count].max(initial=0))
            start = (last // per_market + 1) * per_market
            return first + np.flatnonzero(todo[first:start])

        return int(np.count_nonzero(todo)), take

    def batches(self, size: int | None = None) -> Iterator[Integers]:
        """Yield the unfinished runs in batches. A real run resizes them to a few seconds' work.

        Parameters
        ----------
        size : int, optional
            About how many runs a batch holds.

        Yields
        ------
        ndarray of int
            The numbers of one batch's runs.
        """
        size = size or max(1, -(-self.n_todo // _NOMINAL_BATCHES))
        _, take = self._round(self._todo)
        while len(runs := take(size)):
            yield runs

    @cached_property
    def graph(self) -> StudyGraph:
        """The Dask graph: one independent task for each of `batches()`."""
        return StudyGraph(self.study, self.batches())

    def __str__(self) -> str:
        study = self.study
        dims = self.wanted.dims
        sizes = " x ".join(f"{n:,} {dim}" for dim, n in zip(dims, study.shape, strict=True))
        discarded = f"{argument('rerun')} discards {self.n_discarded:,} results"
        return (
            f"{study.name}: {self.n_runs:,} runs ({sizes}); "
            f"{self.n_done:,} already in {self.out}, {self.n_todo:,} to do"
            + (f"; {discarded}" if self.n_discarded else "")
        )

    def __repr__(self) -> str:
        return f"<Plan {self}>"
