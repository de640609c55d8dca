"""Before a cube grows, redoes one stored run of each plug-in and compares the scores.

A hash of the code cannot see all that a plug-in depends on, such as an environment variable or a
file that it opens. Its results do.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from msbench._arrays import Integers, Mask
from msbench.cube.contents import Contents, differ
from msbench.cube.layout import DATASET, EVERYTHING, Layout, Mixed
from msbench.cube.status import DIGEST, Status
from msbench.engine.plan import Plan, Round
from msbench.engine.scoring import Outcome
from msbench.engine.study import File
from msbench.engine.witness import warn_unrepeatable
from msbench.notes import warn


def _along(layout: Layout, dim: str, labels: Collection[Any]) -> Mask:
    """Mark the runs that have one of these labels. Without the dimension, all do."""
    chosen = np.array([label in labels for label in layout.axes[dim]] if dim in layout.axes else 1)
    return chosen.astype(bool).reshape([-1 if each == dim else 1 for each in layout.dims])


class Recheck:
    """The runs to redo. It takes their outcomes from a Dispatcher, in a Writer's place.

    `study` is the plan's, on the stored grid, since the scenario may have left those cells.
    """

    def __init__(self, plan: Plan, stored: Contents) -> None:
        self._plan, self._stored = plan, stored
        study, axes = plan.study, stored.layout.axes
        # The cube does not hold the values of files and secrets.
        grid = {
            axis: values if isinstance(values[0], File | str) else axes[axis]
            for axis, values in study.datasets[0].grid.items()
        }
        self.study = replace(
            study,
            datasets=[replace(data, grid=grid) for data in study.datasets],
            evaluation_axes={axis: axes[axis] for axis in study.evaluation_axes},
        )
        self.runs = {self._number(index): index for index in self._choose()}
        self._outcomes: dict[int, list[Outcome]] = defaultdict(list)

    def _plugins(self) -> Iterator[tuple[str, Mask]]:
        """Yield each plug-in that has runs to do, with the stored runs that it took part in."""
        plan, stored = self._plan, self._stored.layout
        pending = plan.status == Status.PENDING
        for dim, parts, records in (
            ("algorithm", plan.study.variants, plan.layout.identity.algorithms),
            ("dataset", plan.study.datasets, plan.layout.identity.all_data),
        ):
            for entry in dict.fromkeys(part.entry for part in parts if part.code.is_plugin):
                labels = {label for label, record in records.items() if record.entry == entry}
                if (pending & _along(plan.layout, dim, labels)).any():
                    yield entry or "the generator", _along(stored, dim, labels)
        for metric in plan.study.own_metrics:
            if metric.code.is_plugin and metric.label in stored.metrics:
                yield metric.label, self._stored.cube[metric.label].notnull().to_numpy()

    def _choose(self) -> list[tuple[Any, ...]]:
        plan, layout = self._plan, self._stored.layout
        kept = plan.kept[np.ix_(*plan.layout.positions(layout))]
        within_reach = results = kept & (self._stored.status == Status.OK)
        for dim, labels in self._axes().items():
            within_reach = within_reach & _along(layout, dim, set(labels))
        chosen: list[tuple[Any, ...]] = []
        for name, its_runs in self._plugins():
            usable = within_reach & its_runs
            if usable.any() and not any(usable[index] for index in chosen):
                chosen.append(np.unravel_index(usable.argmax(), usable.shape))
            elif not usable.any() and (results & its_runs).any():
                text = f"The scenario names no stored run of {name}, so a change in it goes unseen."
                warn("not-rechecked", text)
        return chosen

    def _axes(self) -> dict[str, list[Any]]:
        return self.study.axes | {"algorithm": [variant.label for variant in self.study.variants]}

    def _number(self, index: tuple[Any, ...]) -> int:
        """Return a stored run's number in `study`. It is negative for a seed before the first."""
        layout = self._stored.layout
        at = dict(zip(layout.dims, index, strict=True))
        number = layout.seeds[at["seed"]] - self.study.first_seed
        for dim, labels in self._axes().items():
            number = number * len(labels) + labels.index(layout.axes[dim][at[dim]])
        return number

    def rounds(self) -> Iterator[Round]:
        """Yield the runs. Then yield twice each that differs, to see whether it is repeatable."""
        batches = [np.array([run]) for run in self.runs]
        yield len(batches), lambda _: batches.pop()
        differing = [run for run in self.runs if self._differences(run)]
        batches += [np.array([run, run]) for run in differing]
        yield 2 * len(batches), lambda _: batches.pop()
        changes = [change for run in differing if (change := self._change(run))]
        if changes:
            lines, reruns = map(list, zip(*changes, strict=True))
            raise self._plan.refusal(Mixed(lines, reruns))

    def add(self, runs: Integers, outcomes: list[Outcome], processor: str) -> int:
        for run, outcome in zip(runs.tolist(), outcomes, strict=True):
            self._outcomes[run].append(outcome)
        return len(runs)

    def flush(self, *, if_due: bool = False) -> None:
        """Nothing is stored."""

    def _differences(self, run: int) -> dict[str, tuple[float, float]]:
        """Return each stored score that the run does not give again, with its new value."""
        layout, now = self._stored.layout, self._scores(self._outcomes[run][0])
        stored = self._stored.cube.isel(dict(zip(layout.dims, self.runs[run], strict=True)))
        untimed = [name for name, about in layout.metrics.items() if not about.get("timing")]
        before = {n: float(stored[n]) for n in [DIGEST, *untimed] if n in stored and n in now}
        return {n: (v, now[n]) for n, v in before.items() if v == v and differ(n, v, now[n])}

    def _scores(self, outcome: Outcome) -> dict[str, float]:
        names = self.study.score_names
        return dict(zip(names, outcome.scores or [np.nan] * len(names), strict=True))

    def _change(self, run: int) -> tuple[str, str] | None:
        """Return what has changed and the label to rerun, unless the run never repeats."""
        seed, cell, position = self.study.locate(run)
        data = self.study.data_of(cell)
        name, (before, now) = next(iter(self._differences(run).items()))
        reason = self._outcomes[run][0].reason
        what = rerun = self.study.variants[position].entry
        found = f"now ends in {reason}" if reason else f"gave {name} = {before:.9g}, now {now:.9g}"
        if reason.startswith("generator: ") or (name == DIGEST and not reason):
            what, found = data.code.name, found if reason else "now gives other data"
            rerun = DATASET + data.entry if data.label else EVERYTHING
        elif name not in (DIGEST, *self.study.metrics):
            what, rerun = f"the metric {name}", EVERYTHING
        if any(differ(name, now, self._scores(again)[name]) for again in self._outcomes[run]):
            warn_unrepeatable(what, f"seed {seed} differs each time, so a change in it goes unseen")
            return None
        return f"{what}: seed {seed} {found}. Has a file, variable or library changed?", rerun
