"""What a cube's report shows: its metric, algorithms, colours and axes, each worked out once."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import cycle
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msbench.analysis import days, means, published, ranking, runs, sweeps, timing
from msbench.analysis.estimates import Bounds, mean_interval
from msbench.analysis.scores import bounds_of, ranking_scores, scores
from msbench.cube.attributes import Attributes
from msbench.cube.opening import stored_paths
from msbench.errors import InputError
from msbench.report.style import INK, MUTED, PALETTE

LEVEL = 0.95
ALL = "all the data"
JUDGED = "judged_claim"
MEAN_RANK = "Mean rank (1 is best)"
_MOST_LINES = 12
MOST_PANELS = 24
_MOST_POINTS = 40


def in_sentence(title: str) -> str:
    """Return a title without its leading capital, unless that starts an acronym or a symbol.

    >>> [in_sentence(title) for title in ("Log-likelihood", "Student-t score", "RMSE")]
    ['log-likelihood', 'Student-t score', 'RMSE']
    """
    return re.sub(r"^[A-Z](?=[a-z]+(?:$| |-\w\w))", lambda capital: capital[0].lower(), title)


def with_gains(board: pd.DataFrame, gains: pd.DataFrame | None) -> pd.DataFrame:
    """Return a leaderboard with any gains in place of its means."""
    if gains is None:
        return board
    return board.assign(mean=gains["difference"], low=gains["low"], high=gains["high"])


class CubeView:
    """A cube and the metric to judge it by. `metric` is None if the headline cannot rank."""

    def __init__(self, selection: xr.Dataset, metric: str | None = None) -> None:
        self.cube = cube = runs.in_memory(runs.as_cube(selection), metric)
        self.paths = stored_paths(selection)
        self.attributes = Attributes.read(cube.attrs)
        self.evaluation = self.attributes.identity.evaluation
        self.modes = np.ravel(cube.coords.get("mode", self.evaluation.get("mode"))).tolist()
        self.is_live = "live" in self.modes
        self.asked = runs.metric_name(cube, metric)
        self.sign = runs.direction(cube, self.asked)
        if metric:
            ranking_scores(cube, metric)  # It refuses a metric that cannot rank.
        self.metric = self.asked if self.sign and runs.has_values(cube, self.asked) else None
        if metric is not None and self.metric is None:
            filled = [name for name in runs.metrics(cube) if runs.has_values(cube, name)]
            raise InputError(f"no run has a value of {metric}. Filled: {', '.join(filled)}.")
        self.title = runs.long_name(cube, self.asked)
        self.axes = runs.axes(cube)
        self.datasets = runs.datasets(cube) if cube.sizes.get("dataset", 1) > 1 else []
        self.has_days = bool(self.metric and runs.daily_name(cube, self.metric))
        self.is_timed = "seconds" in cube and bool((cube["seconds"] > 0).any())

    def summary(self, metric: str | None, by: list[str]) -> pd.DataFrame:
        """Return a row for each algorithm and each cell of the axes in `by`."""
        result = means.summary(self.cube, metric, by, LEVEL, "worst")
        return result.compute().to_dataframe([*by, "algorithm"]).reset_index()

    def spread(self, by: list[str]) -> tuple[pd.Series, pd.Series]:
        """Return the ends of a plain t interval for each row of `summary`.

        The interval in `summary` also allows for unseen failures, so it is widest for perfect runs.
        """
        scored = scores(self.cube, self.metric, "worst")
        result = mean_interval(scored.counted, runs.pooled_axes(self.cube, by), LEVEL, Bounds())
        ends = result[["low", "high"]].clip(scored.bounds.low, scored.bounds.high)
        table = ends.compute().to_dataframe([*by, "algorithm"]).reset_index()
        return table["low"], table["high"]

    @cached_property
    def of_all_days(self) -> list[str]:
        return runs.of_all_days(self.cube)

    @cached_property
    def scored_datasets(self) -> list[str]:
        """The data sets on which some contender has a score, where there are several."""
        if not self.datasets:
            return []
        values = scores(self.cube, self.metric).values.sel(algorithm=runs.contenders(self.cube))
        has_any = values.notnull().any(set(values.dims) - {"dataset"}).to_series()
        return has_any.index[has_any].tolist()

    @cached_property
    def counts(self) -> pd.DataFrame:
        return runs.counts(self.cube, self.axes).compute().to_dataframe()

    @cached_property
    def board(self) -> pd.DataFrame:
        return self._board(self.cube)

    def _board(self, part: xr.Dataset) -> pd.DataFrame:
        return ranking.leaderboard(part, self.metric, LEVEL, "worst")

    @cached_property
    def ranked(self) -> pd.DataFrame:
        return self.board[self.board["place"].notna()]

    @property
    def by_rank(self) -> bool:
        """Whether the leaderboard holds mean ranks, as the metric's scale differs by data set."""
        return self.board.attrs["pool"] == "rank"

    @property
    def is_tested(self) -> bool:
        return bool(self.ranked[["low", "gap_low"]].notna().any(axis=None))

    @cached_property
    def boards(self) -> dict[str, pd.DataFrame]:
        """The leaderboard of each data set that has results, where there are several."""
        return self._boards(self.cube)

    def _boards(self, part: xr.Dataset) -> dict[str, pd.DataFrame]:
        boards = {name: self._board(part.sel(dataset=name)) for name in self.scored_datasets}
        return {name: board for name, board in boards.items() if board["place"].notna().any()}

    @cached_property
    def horizons(self) -> dict[str, xr.Dataset]:
        """The part of the cube at each horizon that has scores, under a phrase for it."""
        if self.cube.sizes.get("horizon", 1) < 2 or not self.metric:
            return {"": self.cube}
        return {
            f" at horizon {cell['horizon']}": part
            for cell, part in runs.cells(self.cube, "horizon")
            if runs.has_values(part, self.metric)
        }

    @cached_property
    def places(self) -> dict[str, dict[str, pd.DataFrame]]:
        """The leaderboard of `ALL` data sets and that of each, at each of the `horizons`."""
        if "" in self.horizons:
            return {"": {ALL: self.board} | self.boards}
        return {
            at: {ALL: self._board(part)} | self._boards(part) for at, part in self.horizons.items()
        }

    @cached_property
    def by_generator(self) -> dict[str, "CubeView"]:
        """A view of each generator's data sets, if they come in a few groups, as in a suite.

        One that lacks this view's metric is judged by the first that ranks, such as false claims.
        """
        if not self.datasets or self.by_rank or "generator" not in self.cube.coords:
            return {}
        kinds = pd.Series(self.datasets).groupby(self.cube["generator"].values, sort=False)
        ranks = [name for name in self.metric_means if runs.direction(self.cube, name)]
        views = {}
        for generator, names in kinds if 1 < len(kinds) <= len(self.datasets) / 2 else ():
            part = self.cube.sel(dataset=list(names))
            if filled := [name for name in (self.asked, *ranks) if runs.has_values(part, name)]:
                views[generator] = CubeView(part, filled[0])
        return views

    @cached_property
    def parts(self) -> dict[str, "CubeView"]:
        """A view of each of `by_generator` in each mode that ranks some algorithm, by a phrase."""
        views = {}
        for name, view in self.by_generator.items():
            for cell, part in runs.cells(view.cube, [a for a in view.varying_axes if a == "mode"]):
                if runs.has_values(part, view.asked):
                    mode = f" ({cell['mode']})" if cell else ""
                    views[f"the {name} data{mode}"] = CubeView(part, view.asked) if cell else view
        return {phrase: view for phrase, view in views.items() if not view.ranked.empty}

    @cached_property
    def shared(self) -> list[str]:
        """The data sets with results whose seeds share their data; "" stands for the only one."""
        is_shared = ~runs.independent(self.cube, self.metric)
        if not self.datasets:
            return [""] if is_shared.any() else []
        is_shared = is_shared.broadcast_like(self.cube["dataset"])
        return [name for name in self.scored_datasets if is_shared.sel(dataset=name)]

    @cached_property
    def baseline(self) -> str | None:
        """The algorithm that daily scores are compared with: the best `ewma`, or else the first.

        Algorithms that never failed are preferred.
        """
        if not self.has_days or len(self.ranked) < 2:
            return None
        is_sound = ~self.ranked[runs.FAILURE_NAMES].any(axis=1)
        labels = self.ranked.index[is_sound if is_sound.any() else slice(None)]
        methods = runs.along_algorithm(self.cube, "method")
        usual = [label for label in labels if methods[label] == "ewma"]
        return next(iter(usual or methods.index[methods.index.isin(labels)]))

    def gains_in(self, part: xr.Dataset, board: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return each algorithm's `difference` from the baseline, such that higher is better."""
        result = means.differences(part, self.baseline, self.metric, (), LEVEL, "worst")
        gains = result[["difference", "low", "high"]].compute().to_dataframe()
        if board is not None and board.index[0] != self.baseline:
            # The leader's gain is the baseline's gap, and must get the same verdict.
            gap = board.loc[self.baseline, ["gap", "gap_high", "gap_low"]]
            gains.loc[board.index[0]] = -gap.to_numpy(float)
        gains *= self.sign
        if self.sign < 0:
            gains = gains.rename(columns={"low": "high", "high": "low"})
        gains.loc[self.baseline, "difference"] = 0.0
        return gains.join(runs.counts(part, runs.axes(part)).compute().to_dataframe())

    @cached_property
    def gains(self) -> pd.DataFrame | None:
        """The paired gains over the baseline. Pairing removes the noise that the market adds."""
        if self.baseline is None or self.by_rank:
            return None
        return self.gains_in(self.cube, self.board)

    @cached_property
    def dataset_standings(self) -> dict[str, pd.DataFrame]:
        """Each drawn data set's leaderboard at the first horizon, with any gains as its means."""
        boards = next(iter(self.places.values()))
        part = next(iter(self.horizons.values()))
        return {
            name: with_gains(board, self.gains_in(part.sel(dataset=name), board))
            if self.baseline
            else board
            for name, board in boards.items()
            if name in self.drawn_datasets
        }

    @cached_property
    def periods(self) -> pd.DataFrame | None:
        """The gains of the algorithms in the figures, on calm days and on stressed ones."""
        if self.gains is None or days.RETURN not in self.cube:
            return None
        parts = days.calm_and_stressed(self.drawn, self.asked)
        tables = {period: self.gains_in(part) for period, part in parts.items()}
        return pd.concat(tables, names=["period"])

    @cached_property
    def calibration(self) -> pd.DataFrame | None:
        if days.RETURN not in self.cube or days.DEVIATION not in self.cube:
            return None
        tables = {name: days.calibration(part) for name, part in self.panels(self.drawn)}
        return pd.concat(tables, names=["dataset"])

    @cached_property
    def metric_means(self) -> dict[str, pd.Series]:
        """Each algorithm's mean of its finished runs, for every metric that has values."""
        held = [name for name in runs.metrics(self.cube) if name != "seconds"]
        declared = [name for name in self.attributes.identity.metrics if name in held]
        names = dict.fromkeys([*declared, *held])
        found = {name: means.finished_mean(self.cube, name).to_series() for name in names}
        return {name: mean for name, mean in found.items() if mean.notna().any()}

    @cached_property
    def drawn(self) -> xr.Dataset:
        """The algorithms that figures draw, at the first of any horizons."""
        return next(iter(self.horizons.values())).sel(algorithm=list(self.colours))

    @cached_property
    def drawn_datasets(self) -> list[str]:
        return (self.scored_datasets if self.metric else self.datasets)[:MOST_PANELS]

    def panels(self, values: Any) -> Iterator[tuple[str, Any]]:
        """Yield the name and the part of each data set that is drawn; a lone one has no name."""
        if self.datasets:
            yield from ((name, values.sel(dataset=name)) for name in self.drawn_datasets)
        else:
            yield "", values.squeeze("dataset") if "dataset" in values.dims else values

    @property
    def has_curves(self) -> bool:
        """Whether the metric can be drawn along an axis without averaging unlike data sets."""
        if not self.datasets:
            return True
        is_apart = "dataset" in self.panel_axes
        return self.x_axis != "dataset" and (is_apart or not self.by_rank)

    @cached_property
    def oracles(self) -> list[str]:
        """The algorithms with results that were told the truth, such as the ceiling."""
        fair = runs.contenders(self.cube)
        return [label for label in self.counts.index[self.counts["ok"] > 0] if label not in fair]

    @cached_property
    def shares(self) -> pd.Series | None:
        """Each algorithm's mean over the ceiling's, where that ratio has a meaning."""
        if runs.ceiling(self.cube) not in self.oracles or self.sign < 0:
            return None
        if bounds_of(self.cube, self.asked).low == -np.inf:  # a ratio needs a true zero
            return None
        shares = means.share_of_ceiling(self.cube, self.metric, (), LEVEL, None)
        # A share over some of the cells cannot stand beside a mean over all of them.
        whole = shares["share"].where(shares["cells"] == self.board.attrs["cells"])
        return whole.to_series() if whole.notnull().any() else None

    @cached_property
    def contenders(self) -> list[str]:
        """The contenders that have results, best first."""
        have = self.board["mean"].notna() if self.metric else self.counts["ok"] > 0
        labels = set(runs.contenders(self.cube))
        return [label for label in have.index[have] if label in labels]

    @cached_property
    def shown(self) -> list[str]:
        """The contenders that figures draw. If too many, the leading entries' best settings."""
        if len(self.contenders) <= _MOST_LINES:
            return self.contenders
        entries = runs.along_algorithm(self.cube, "entry")[self.contenders]
        leading = list(dict.fromkeys([*self.added, *entries.drop_duplicates().index]))[:_MOST_LINES]
        return [label for label in self.contenders if label in (*leading, self.baseline)]

    @cached_property
    def added(self) -> list[str]:
        """The contenders that `--add` put among those of the scenario."""
        known = self.attributes.identity.algorithms
        return [label for label in self.contenders if label in known and known[label].added]

    @cached_property
    def colours(self) -> dict[str, str]:
        """Each drawn algorithm's colour. The scenario's order keeps it the same in selections."""
        planned, known = self.attributes.scenario.algorithms, self.attributes.identity.algorithms
        labels = [label for label in planned if not (label in known and known[label].sees_truth)]
        labels += [label for label in runs.contenders(self.cube) if label not in planned]
        if len(labels) > len(PALETTE) or not set(self.shown) <= set(labels):
            labels = self.shown
        colour_of = dict(zip(labels, PALETTE, strict=False))
        return {label: colour_of[label] for label in self.shown} | dict(
            zip(self.oracles, cycle((INK, MUTED)))
        )

    @cached_property
    def varying_axes(self) -> list[str]:
        return [axis for axis in self.axes if self.cube.sizes[axis] > 1]

    @property
    def has_grid(self) -> bool:
        """Whether any axis varies but those that `places` and `parts` already tell apart."""
        apart = {"dataset", "horizon", *["mode"] * bool(self.parts)}
        return bool(set(self.varying_axes) - apart)

    @cached_property
    def x_axis(self) -> str | None:
        """The axis to draw along. Prefer any to `dataset`, then numeric, longer, later ones."""

        def fitness(axis: str) -> tuple[bool, bool, int]:
            return axis != "dataset", self.cube[axis].dtype.kind in "iuf", self.cube.sizes[axis]

        return max(reversed(self.varying_axes), key=fitness, default=None)

    @cached_property
    def panel_axes(self) -> list[str]:
        """Up to two further axes, each of whose cells gets a panel. The rest are averaged over."""
        chosen: list[str] = []
        for axis in self.varying_axes:
            panels = prod(self.cube.sizes[name] for name in [*chosen, axis])
            if axis != self.x_axis and len(chosen) < 2 and panels <= MOST_PANELS:
                chosen.append(axis)
        return chosen

    def drawn_values(self, axis: str) -> list:
        """Return an axis's values or, if it is very long, an even spread of them."""
        values = self.cube[axis].values
        positions = np.linspace(0, len(values) - 1, _MOST_POINTS).round().astype(int)
        return values[np.unique(positions)].tolist()

    @cached_property
    def winners(self) -> pd.DataFrame | None:
        if self.x_axis is None or len(self.shown) < 2:
            return None
        by = [*self.panel_axes, self.x_axis]
        result = ranking.winners(self.cube, self.metric, by, LEVEL, self.shown)
        return result.to_dataframe(by).reset_index().dropna(subset="mean")

    @cached_property
    def ranks(self) -> pd.DataFrame | None:
        labels = [label for label in self.shown if label in self.ranked.index]
        if len(labels) < 2:
            return None
        result = ranking.ranks(self.cube.sel(algorithm=labels), self.metric, LEVEL)
        table = result.compute().to_dataframe().dropna(subset="mean_rank")
        return None if table.empty else table.sort_values("mean_rank")

    @cached_property
    def tuning(self) -> pd.DataFrame:
        return sweeps.tuning(self.cube, self.metric, LEVEL)

    @cached_property
    def frontier(self) -> pd.DataFrame | None:
        if not self.is_timed or self.metric in (None, "seconds") or len(self.ranked) < 2:
            return None
        return timing.frontier(self.board)

    @cached_property
    def scaling(self) -> pd.DataFrame:
        return timing.scaling(self.cube, LEVEL)

    @cached_property
    def published(self) -> pd.DataFrame:
        """The published cells beside the replicas, or beside ICC and ASPC if no replica ran."""
        table = published.beside_published(self.cube, LEVEL)
        return table[table["replica"]] if table["replica"].any() else table

    @cached_property
    def failures(self) -> pd.DataFrame:
        return runs.failures(self.cube)

    @cached_property
    def processors(self) -> list[str]:
        return timing.processors(self.cube)
