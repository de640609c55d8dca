"""The plan: a study's runs, minus those that its cube has finished."""

import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Indices, Integers, Mask
from msbench.cube.attributes import (
    FORMAT,
    AlgorithmIdentity,
    Attributes,
    DataIdentity,
    Identity,
    LatestAlgorithm,
    LatestScenario,
)
from msbench.cube.layout import EVERYTHING, Layout, another_cube, check_same_study, merge
from msbench.cube.opening import check_is_cube
from msbench.cube.status import FAILURES, Status
from msbench.cube.store import Store
from msbench.engine.batches import StudyGraph
from msbench.engine.roster import FINGERPRINT
from msbench.engine.study import File, Study, as_written, by_content, canonical
from msbench.engine.task import Task
from msbench.errors import InputError, argument, unknown

_NOMINAL_BATCHES = 1000


def _identity(study: Study, task: Task) -> Identity:
    files = {
        f"{axis} = {file.written}": file.digest
        for axis, values in study.grid.items()
        for file in values
        if isinstance(file, File)
    }
    code, params = study.generator, canonical(study.fixed)
    data = DataIdentity(generator=code.name, version=code.version, params=params, files=files)
    algorithms = {
        variant.label: AlgorithmIdentity(
            method=variant.code.name,
            version=variant.code.version,
            params=as_written(by_content(variant.params)),
            entry=variant.entry,
            sees_truth=getattr(task.algorithms.get(variant.code.name), "sees_truth", False),
            swept=canonical(variant.swept),
        )
        for variant in study.variants
    }
    return Identity(task=study.task, data=data, algorithms=algorithms, metrics=study.metrics)


def _with_todays_hashes(stored: Identity, study: Study) -> Identity:
    """Format 1 knew plug-ins by another hash. Where that proves them unchanged, replace it."""
    today = {(c.name, c.format_1_version): c.version for c in study.codes if c.format_1_version}
    data = stored.data
    return stored.replace(
        data=data.replace(version=today.get((data.generator, data.version), data.version)),
        algorithms={
            label: a.replace(version=today.get((a.method, a.version), a.version))
            for label, a in stored.algorithms.items()
        },
    )


def _layout(study: Study) -> Layout:
    task: Task = pkgutil.resolve_name(study.task_address)
    seconds = {"long_name": "Time of the algorithm alone", "better": "lower", "units": "s"}
    metrics = {"seconds": seconds} | {
        name: {"long_name": metric.long_name, "better": metric.better}
        for name, metric in task.metrics.items()
    }
    axes = study.axes | {"algorithm": [variant.label for variant in study.variants]}
    return Layout(study.seeds, axes, _identity(study, task), metrics, study.store_labels)


class Plan:
    """What `run` would do. Making one reads the cube, if there is one, and writes nothing.

    `n_runs` are asked for, `n_done` of them are in the cube, and `n_todo` remain. `rerun` would
    drop `n_discarded` results.
    """

    def __init__(
        self, study: Study, out: Path, *, retry: bool = False, rerun: Sequence[str] = ()
    ) -> None:
        self.study, self.out = study, out
        self._wanted = self.layout = _layout(study)
        labels = [variant.label for variant in study.variants]
        choices = dict.fromkeys([EVERYTHING, *(v.entry for v in study.variants), *labels])
        for name in rerun:
            if name not in choices:
                raise unknown(f"label for {argument('rerun')}", name, choices)
        self.stored: Layout | None = None
        self._replaced: set[str] = set()
        n_stored = 0
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            n_stored = self._fit_into_cube(rerun)
        if Path.cwd().is_relative_to(out.resolve()):
            named = argument("out", str(out))
            raise InputError(f"{named} holds the current folder; name a cube, as in study.zarr.")
        self.status = np.full(self.layout.shape, Status.SKIPPED, dtype=np.int8)
        # Where `status` is a result carried over from the stored cube.
        self.kept = np.zeros(self.layout.shape, dtype=bool)
        before = self._carry_over() if self.stored else None
        self.n_discarded = n_stored - int(np.count_nonzero(self.status == Status.OK))
        self._positions = self.layout.positions(self._wanted)
        self._order = [self._wanted.dims.index(name) for name in self.layout.dims]
        self._todo = self._ask(retry=retry)
        self.needs_rebuild = self.layout != self.stored or not np.array_equal(before, self.status)
        self.needs_rebuild |= bool(self._replaced)
        self.n_runs = study.n_runs
        self.n_todo = int(np.count_nonzero(self._todo))
        self.n_done = self.n_runs - self.n_todo

    def _fit_into_cube(self, rerun: Sequence[str]) -> int:
        """Merge the cube's layout with the study's, and return how many results it holds."""
        try:
            check_is_cube(self.out)
            store = Store(self.out)
            stored = store.layout()
            stored = replace(stored, identity=_with_todays_hashes(stored.identity, self.study))
        except InputError as error:
            raise InputError(f"{error} It was left as it is; {another_cube()}.") from None
        try:
            check_same_study(stored, self._wanted)
            if EVERYTHING not in rerun:
                # An entry stands for every point ever swept under it.
                known = stored.identity.algorithms
                self._replaced = {k for k in known if k in rerun or known[k].entry in rerun}
                self.stored, self.layout = stored, merge(stored, self._wanted, self._replaced)
        except InputError as error:
            raise InputError(f"cannot add to {self.out}: {error}") from None
        return int(np.count_nonzero(store["status"][:] == Status.OK))

    def _carry_over(self) -> NDArray[np.int8]:
        assert self.stored is not None
        store = Store(self.out)
        status = store["status"][:]
        # A skipped run has a reason when it was tried and did not apply.
        finished = (status != Status.PENDING) & (
            (status != Status.SKIPPED) | (store["reason"][:] > 0)
        )
        finished[..., np.isin(self.stored.axes["algorithm"], list(self._replaced))] = False
        region = np.ix_(np.arange(self.stored.seeds), *self.layout.positions(self.stored))
        self.kept[region] = finished
        self.status[region] = np.where(finished, status, np.int8(Status.SKIPPED))
        return status

    def _ask(self, *, retry: bool) -> Mask:
        """Mark the study's unfinished runs pending, and return them by run number."""
        seeds = np.arange(self.study.seeds)
        region = np.ix_(seeds, *self._positions)
        status, kept = self.status[region], self.kept[region]
        limits = np.array([variant.seeds for variant in self.study.variants])
        asked = seeds.reshape(-1, *[1] * (status.ndim - 1)) < limits
        todo = asked & (~kept | np.isin(status, FAILURES)) if retry else asked & ~kept
        status[todo], kept[todo] = Status.PENDING, False
        self.status[region], self.kept[region] = status, kept
        return todo.transpose(np.argsort(self._order)).ravel()

    def attributes(self) -> Attributes:
        """Return the root attributes that describe this study, run here and now."""
        study = self.study
        algorithms = {
            v.label: LatestAlgorithm(method=v.code.name, params=as_written(v.params), seeds=v.seeds)
            for v in study.variants
        }
        scenario = LatestScenario(
            task=study.task,
            seeds=study.seeds,
            timeout=study.timeout,
            store_labels=study.store_labels,
            data={"generator": study.generator.name} | as_written(study.fixed),
            grid=study.axes,
            algorithms=algorithms,
        )
        libraries = {name: version(name) for name in ("dask", "distributed", "xarray", "zarr")}
        libraries |= {name: v for code in study.codes for name, v in code.libraries.items()}
        return Attributes(
            msbench_format=FORMAT,
            task=study.task,
            name=study.name,
            source=study.source,
            headline=next(iter(study.metrics)),
            scenario=scenario,
            versions=FINGERPRINT | libraries,
            identity=self.layout.identity,
        )

    def cube_index(self, runs: Integers) -> tuple[Indices, ...]:
        """Return where runs belong in the cube, whose axes may be longer and in another order."""
        index = np.unravel_index(runs, self.study.shape)
        seed, *others = (index[axis] for axis in self._order)
        return (seed, *(at[i] for at, i in zip(self._positions, others, strict=True)))

    def next_runs(self, start: int, count: int) -> Integers:
        """Return about `count` unfinished runs from number `start` on, ending with a market."""
        per_market = len(self.study.variants)
        span = 4 * count
        while True:
            runs = start + np.flatnonzero(self._todo[start : start + span])
            if len(runs) >= count:
                end = (runs[count - 1] // per_market + 1) * per_market
                return start + np.flatnonzero(self._todo[start:end])
            if start + span >= len(self._todo):
                return runs
            span *= 4

    def batches(self, size: int | None = None) -> Iterator[Integers]:
        """Yield batches of run numbers. A real run resizes them to a few seconds' work each."""
        size = size or max(1, -(-self.n_todo // _NOMINAL_BATCHES))
        start = 0
        while len(runs := self.next_runs(start, size)):
            yield runs
            start = int(runs[-1]) + 1

    @cached_property
    def n_batches(self) -> int:
        return sum(1 for _ in self.batches())

    @cached_property
    def graph(self) -> StudyGraph:
        """The Dask graph: one independent task for each of `batches()`."""
        return StudyGraph(self.study, self.batches())

    def __str__(self) -> str:
        study = self.study
        dims = self._wanted.dims
        sizes = " x ".join(f"{n:,} {dim}" for dim, n in zip(dims, study.shape, strict=True))
        discarded = f"{argument('rerun')} discards {self.n_discarded:,} results"
        return (
            f"{study.name}: {self.n_runs:,} runs ({sizes}); "
            f"{self.n_done:,} already in {self.out}, {self.n_todo:,} to do"
            + (f"; {discarded}" if self.n_discarded else "")
        )

    def __repr__(self) -> str:
        return f"<Plan {self}>"
