"""The `ds.msbench` accessor. docs/reference/statistics.md explains the statistics."""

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
    """Statistics on any selection of a cube, reached as `cube.msbench`.

    The cells of the grid weigh equally in a mean, and every mean comes with the count of runs of
    each status. A result that is called lazy is computed only when you ask for its values.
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
        """Count the runs of each status.

        Parameters
        ----------
        by : str, sequence of str or None
            The axes to keep. None keeps all, and () averages over the whole grid.

        Returns
        -------
        xarray.Dataset
            Lazy `ok`, `failed`, `timeout`, `crashed`, `pending` and `skipped`, by algorithm.
        """
        cube = self._cube()
        return runs.counts(cube, runs.pooled_axes(cube, by))

    def failures(self) -> pd.DataFrame:
        """List the failures by algorithm and cause, which is the message but for its numbers.

        Returns
        -------
        DataFrame
            A row for each algorithm and cause, with the first run that had it.
        """
        return runs.failures(self._cube())

    def summary(
        self,
        metric: str | None = None,
        *,
        by: Names | None = None,
        level: float = 0.95,
        failed: Failed = "worst",
    ) -> xr.Dataset:
        """Average a metric, with a confidence interval.

        Parameters
        ----------
        metric : str, optional
            The metric. The default is the task's headline.
        by : str, sequence of str or None
            The axes to keep. None keeps all, and () averages over the whole grid.
        level : float
            The coverage of the intervals.
        failed : "worst", "drop" or float
            What a failed, timed-out or crashed run counts as.

        Returns
        -------
        xarray.Dataset
            Lazy `mean`, `low` and `high` by algorithm, from `n` runs in `cells` cells. `mean_ok` is
            the mean of the finished runs alone.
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
        """Test each algorithm against a baseline, on the markets that both ran.

        Parameters
        ----------
        baseline : str, optional
            An algorithm's label. Without one, every pair is tested, along a new dimension
            `baseline`.
        metric, by, level, failed
            As for `summary`.

        Returns
        -------
        xarray.Dataset
            Lazy `difference` (the algorithm minus the baseline) with its `low`, `high` and `p`.
            `p_adjusted` and `significant` are corrected for every test in the result, and an
            interval excludes zero only if it is `significant`.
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
        """Divide each mean by the ceiling's, or the ceiling's by each where lower is better.

        Parameters
        ----------
        metric, by, level
            As for `summary`.
        ceiling : str, optional
            The ceiling's label. The default is the first algorithm that is told the truth.

        Returns
        -------
        xarray.Dataset
            Lazy `share`, `low` and `high`, by algorithm.
        """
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
        """Rank the algorithms, best first.

        An algorithm has no place if it is told the truth, or lacks some of the others' cells.

        Parameters
        ----------
        metric, level, failed
            As for `summary`.
        by : str or sequence of str
            Axes whose cells each get a leaderboard of their own.
        pool : "auto", "mean", "rank" or "share"
            What is averaged: the metric, its rank on each market, or its share of the ceiling. By
            default, data sets are pooled by rank if the metric's scale may differ between them.

        Returns
        -------
        DataFrame
            By algorithm, its `place`, `mean`, `low`, `high`, paired `gap` to the leader and
            `seconds`. A metric with daily values adds `in_set` and `p_set` for the 90% model
            confidence set, and `gap_capped` and `p_capped` for the gap with five days capped.
        """
        cube = self._loaded(metric, timed=True)
        return ranking.for_each(
            cube, by, lambda part: ranking.leaderboard(part, metric, level, failed, pool)
        )

    def confidence_set(
        self, metric: str | None = None, *, by: Names = (), level: float = SET_LEVEL
    ) -> pd.DataFrame:
        """Find the model confidence set: the algorithms that the days cannot tell from the best.

        Parameters
        ----------
        metric : str, optional
            A metric with daily values. The default is the task's headline.
        by : str or sequence of str
            Axes whose cells each get a set of their own.
        level : float
            The probability that the set holds the best algorithm.

        Returns
        -------
        DataFrame
            By algorithm, `in_set` and `p`. An algorithm is in the sets whose level is over 1 - `p`.
        """
        cube = self._loaded(metric)
        return ranking.for_each(cube, by, lambda part: ranking.confidence_set(part, metric, level))

    def ranks(
        self, metric: str | None = None, *, by: Names | None = (), level: float = 0.95
    ) -> xr.Dataset:
        """Rank the algorithms on each market that all of them ran, with failed runs last.

        Parameters
        ----------
        metric, by, level
            As for `summary`.

        Returns
        -------
        xarray.Dataset
            `mean_rank` by algorithm over `n` markets, where 1 is best, and Nemenyi's
            `critical_difference`.
        """
        return ranking.ranks(self._loaded(metric), metric, level, by)

    def winners(
        self, metric: str | None = None, *, by: Names | None = None, level: float = 0.95
    ) -> xr.Dataset:
        """Find the best algorithm in each cell.

        Parameters
        ----------
        metric, by, level
            As for `summary`.

        Returns
        -------
        xarray.Dataset
            Each cell's `winner`, its `margin` over the `runner_up` (0 in a tie), and whether it is
            `clear`. A clear winner beats every rival, corrected for the number of cells.
        """
        cube = self._loaded(metric)
        return ranking.winners(cube, metric, by, level, runs.contenders(cube))

    def tuning(self, metric: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """For each sweep, choose a label on the first half of the data and score it on the rest.

        The halves are of the seeds if those are new data, or else of the days. With neither, a
        sweep has no row.

        Parameters
        ----------
        metric, level
            As for `summary`.

        Returns
        -------
        DataFrame
            By sweep, the label `chosen` and its `held_out` score, which is what tuning can be
            expected to give. `best_in_hindsight` and `hindsight` are the best on that second half.
        """
        return sweeps.tuning(self._loaded(metric), metric, level)

    def tuned(self, metric: str | None = None, *, by: Names | None = ()) -> xr.Dataset:
        """Reduce each sweep to the setting that is best on the first half of the data.

        Parameters
        ----------
        metric : str, optional
            The metric. The default is the task's headline.
        by : str, sequence of str or None
            Axes whose cells each make their own choice.

        Returns
        -------
        xarray.Dataset
            The cube's second half, with one algorithm for each sweep. The coordinate `chosen` has
            the original labels.
        """
        return sweeps.tuned(self._loaded(metric), metric, by)

    def scaling(self, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate the power of each numeric axis that the time of finished runs grows with.

        Parameters
        ----------
        level : float
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            The `exponent` and its interval, by axis and algorithm.
        """
        return timing.scaling(self._loaded("seconds"), level)

    def frontier(self, metric: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Set accuracy against time.

        Parameters
        ----------
        metric, level
            As for `summary`.

        Returns
        -------
        DataFrame
            By algorithm, the `mean`, `seconds`, and `on_frontier` if no other is better on both.
        """
        runs.metric_name(self._cube(), "seconds")
        return timing.frontier(self.leaderboard(metric, level=level))

    def on_processor(self, model: str) -> xr.Dataset:
        """Keep the runs of one processor model, so that their times can be compared.

        Parameters
        ----------
        model : str
            One of `processors`.

        Returns
        -------
        xarray.Dataset
            The lazy cube, with the runs of other processors marked as skipped.
        """
        return timing.on_processor(self._selection, model)

    def published(self, *, level: float = 0.95) -> pd.DataFrame:
        """Set the published tables of ICC and ASPC beside this cube's results.

        Parameters
        ----------
        level : float
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            A row for each algorithm and each cell whose markets were made as in the study.
        """
        return published.beside_published(self._loaded(None), level)

    def published_distance(self) -> pd.DataFrame:
        """Measure how far each algorithm is from its published table.

        Returns
        -------
        DataFrame
            The `mean_absolute_difference`, by algorithm.
        """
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
        """Typeset the leaderboard, or a paper's table of means.

        With none of `rows`, `columns`, `bold`, `baseline` and `overall`, and one metric, the table
        is the leaderboard.

        Parameters
        ----------
        form : "markdown", "latex" or "csv"
            The format.
        metric : str or sequence of str, optional
            The metrics. The default is the task's headline.
        rows, columns : str or sequence of str, optional
            "algorithm", "metric" or axes; by default algorithms by data sets. Axes that neither
            names are averaged over.
        bold : "best", optional
            Marks the best mean.
        intervals : bool
            Whether to show the intervals.
        baseline : str, optional
            Shows paired differences from this algorithm.
        overall : bool
            Whether to add the data sets pooled.
        level : float
            The coverage of the intervals.
        digits : int
            The digits shown.

        Returns
        -------
        str
            The table.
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
