"""The `ds.msbench` accessor. docs/reference/analysis.md explains the statistics."""

from typing import Literal

import pandas as pd
import xarray as xr

from msbench.analysis import means, paper, published, ranking, runs, sweeps, timing
from msbench.analysis.confidence_sets import SET_LEVEL
from msbench.analysis.runs import Names
from msbench.analysis.scores import Failed, Pool
from msbench.analysis.tables import TableFormat, format_table


@xr.register_dataset_accessor("msbench")
class CubeAccessor:
    """Statistics on any selection of a cube.

    `metric` defaults to the task's headline. `by` names the axes to keep: None keeps them all, and
    () averages over the whole grid, weighing cells equally. `level` is the intervals' coverage, and
    tests are at 1 - level. `failed` is what a failed, timed-out or crashed run counts as: "worst",
    "drop" or a number. Every mean comes with the count of runs of each status.
    """

    def __init__(self, selection: xr.Dataset) -> None:
        self._selection = selection

    @property
    def axes(self) -> list[str]:
        """The grid's axes."""
        return runs.axes(self._cube())

    @property
    def metrics(self) -> list[str]:
        """The metrics' names, the headline first."""
        return runs.metrics(self._cube())

    @property
    def processors(self) -> list[str]:
        """The processor models on which finished runs were timed."""
        return timing.processors(self._cube())

    def counts(self, by: Names | None = ()) -> xr.Dataset:
        """Count the runs of each status. Lazy."""
        cube = self._cube()
        return runs.counts(cube, runs.pooled_axes(cube, by))

    def failures(self) -> pd.DataFrame:
        """List the failures by algorithm and cause, each with the first run that had it."""
        return runs.failures(self._cube())

    def summary(
        self,
        metric: str | None = None,
        *,
        by: Names | None = None,
        level: float = 0.95,
        failed: Failed = "worst",
    ) -> xr.Dataset:
        """Return `mean`, `low` and `high`, from `n` runs in `cells` cells. Lazy.

        `mean_ok` is the mean of the finished runs alone.
        """
        return means.summary(self._cube(metric), metric, by, level, failed)

    def differences(
        self,
        baseline: str | None = None,
        metric: str | None = None,
        *,
        by: Names | None = (),
        level: float = 0.95,
        failed: Failed = "worst",
    ) -> xr.Dataset:
        """Return each algorithm minus the baseline, on the markets that both ran. Lazy.

        Without a baseline, every pair, along a new dimension `baseline`. `low` and `high` bound one
        `difference`; `p_adjusted` and `significant` are corrected for every test in the result.
        """
        return means.differences(self._cube(metric), baseline, metric, by, level, failed)

    def share_of_ceiling(
        self,
        metric: str | None = None,
        *,
        by: Names | None = (),
        level: float = 0.95,
        ceiling: str | None = None,
    ) -> xr.Dataset:
        """Return each mean over the ceiling's (the inverse where lower is better). Lazy."""
        return means.share_of_ceiling(self._cube(metric), metric, by, level, ceiling)

    def leaderboard(
        self,
        metric: str | None = None,
        *,
        by: Names = (),
        pool: Pool = "auto",
        level: float = 0.95,
        failed: Failed = "worst",
    ) -> pd.DataFrame:
        """Return the algorithms, best first, with each one's paired `gap` to the leader.

        One that is told the truth has no `place`, nor has one that lacks some of the others' cells.
        Each cell of the axes in `by` gets a leaderboard of its own. `pool` says what is averaged:
        the metric ("mean"), its "rank" on each market, or its "share" of the ceiling. By default,
        data sets are pooled by rank if the metric's scale may differ between them.
        """
        cube = self._loaded(metric, timed=True)
        return ranking.for_each(
            cube, by, lambda part: ranking.leaderboard(part, metric, level, failed, pool)
        )

    def confidence_set(
        self, metric: str | None = None, *, by: Names = (), level: float = SET_LEVEL
    ) -> pd.DataFrame:
        """Return which algorithms are `in_set`: those that the days cannot tell from the best.

        The set holds the best with probability `level`, and one leaves it at 1 - its `p`.
        """
        cube = self._loaded(metric)
        return ranking.for_each(cube, by, lambda part: ranking.confidence_set(part, metric, level))

    def ranks(
        self, metric: str | None = None, *, by: Names | None = (), level: float = 0.95
    ) -> xr.Dataset:
        """Return `mean_rank` on the `n` markets that all ran, and Nemenyi's `critical_difference`.

        Rank 1 is the best, and a failed run is last.
        """
        return ranking.ranks(self._loaded(metric), metric, level, by)

    def winners(
        self, metric: str | None = None, *, by: Names | None = None, level: float = 0.95
    ) -> xr.Dataset:
        """Return each cell's `winner`, its `margin` over the `runner_up`, and if it is `clear`.

        A clear winner beats every rival, corrected for the number of cells. A tie has margin 0.
        """
        cube = self._loaded(metric)
        return ranking.winners(cube, metric, by, level, runs.contenders(cube))

    def tuning(self, metric: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """For each sweep, choose a label on the first half of the data and score it on the rest.

        `held_out` is what tuning can be expected to give; `hindsight` is the best on that half. The
        halves are of the seeds if those are new data, or else of the days. With neither, a sweep
        has no row.
        """
        return sweeps.tuning(self._loaded(metric), metric, level)

    def tuned(self, metric: str | None = None, *, by: Names | None = ()) -> xr.Dataset:
        """Return the cube's second half, with each sweep reduced to the choice of its first half.

        Each cell of the axes in `by` makes its own choice, which the coordinate `chosen` names.
        """
        return sweeps.tuned(self._loaded(metric), metric, by)

    def scaling(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the power of each numeric axis that the time of finished runs grows with."""
        return timing.scaling(self._loaded("seconds"), level)

    def frontier(self, metric: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Return accuracy against time; `on_frontier` marks those that none beats on both."""
        cube = self._cube()
        runs.metric_name(cube, "seconds")
        return timing.frontier(self.leaderboard(metric, level=level))

    def on_processor(self, model: str) -> xr.Dataset:
        """Return the cube with the runs of other processors marked as skipped. Lazy."""
        return timing.on_processor(self._selection, model)

    def published(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the published tables beside ours, for the cells whose markets were made alike."""
        return published.beside_published(self._loaded(None), level)

    def published_distance(self) -> pd.DataFrame:
        """Return each algorithm's `mean_absolute_difference` from its published table."""
        return published.distance_from_published(self.published())

    def table(
        self,
        form: TableFormat = "markdown",
        metric: Names | None = None,
        *,
        rows: Names | None = None,
        columns: Names | None = None,
        bold: Literal["best"] | None = None,
        intervals: bool = True,
        baseline: str | None = None,
        overall: bool = False,
        level: float = 0.95,
        digits: int = 3,
    ) -> str:
        """Return a table as "csv", "markdown" or "latex". See also `format_table`.

        With `rows`, `columns` or `bold`, it holds means with their intervals: by default algorithms
        by data sets. Each names "algorithm", "metric" or axes, and other axes are averaged over.
        A `baseline` makes them paired differences, and `overall` adds the data sets pooled. With
        none of these, it is the leaderboard.
        """
        names = [metric] if metric is None or isinstance(metric, str) else list(metric)
        if not (rows or columns or bold or baseline or overall) and len(names) == 1:
            return format_table(self.leaderboard(names[0], level=level), form, digits=digits)
        cube = runs.in_memory(self._cube(timed="seconds" in names), *names)
        table = paper.crossed(
            cube, names, rows, columns, baseline=baseline, overall=overall, level=level
        )
        return paper.typeset(table, form, bold=bold, intervals=intervals, digits=digits)

    def _cube(self, metric: str | None = None, *, timed: bool = False) -> xr.Dataset:
        cube = runs.as_cube(self._selection)
        if timed or metric == "seconds":
            timing.announce_pooling(cube)
        return cube

    def _loaded(self, metric: str | None, *, timed: bool = False) -> xr.Dataset:
        return runs.in_memory(self._cube(metric, timed=timed), metric)
