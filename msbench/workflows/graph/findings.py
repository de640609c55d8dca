"""What `msbench graph` found, as tables and in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from msbench._numerics.agreement import adjusted_rand
from msbench._tables import text_table
from msbench._text import count, some
from msbench.errors import argument
from msbench.graphs import AssetGraph, GraphEstimator, StudentLaplacian
from msbench.workflows.graph.correlations import Correlations


@dataclass(frozen=True)
class StateGraph:
    """One state's fit. `overlap` is with the first state's; `chance`, with their dates shuffled."""

    label: Any
    days: int
    mean_correlation: float
    model: GraphEstimator
    overlap: float
    chance: float

    @property
    def name(self) -> str:
        return f"state {self.label}"


@dataclass(frozen=True)
class GraphFindings:
    """What `graph` found.

    Attributes
    ----------
    graph : AssetGraph
        The graph over all dates.
    model : GraphEstimator
        The fitted estimator.
    edges, nodes, state_edges, state_nodes, state_summary : DataFrame
        The CSV files of those names.
    tree : GraphEstimator
        The estimator whose dendrogram is drawn.
    notes : list of str
        Everything that was done to the data or noticed in it.
    """

    source: str
    method: str
    dates: pd.DatetimeIndex
    model: GraphEstimator
    edges: pd.DataFrame
    correlations: Correlations
    tree: Any
    groups: pd.Series | None
    states: list[StateGraph]
    notes: list[str]
    left_out: Sequence[str] = ()

    @property
    def graph(self) -> AssetGraph:
        return self.model.graph_

    @cached_property
    def partition(self) -> pd.Series:
        """The groups that colour the report: the user's, or components, or else communities."""
        if self.groups is not None:
            return self.groups
        components = self.graph.components()
        return components if components.any() else self.graph.communities()

    @cached_property
    def nodes(self) -> pd.DataFrame:
        nodes = self.graph.components().to_frame()
        nodes[self.partition.name] = self.partition
        return nodes.rename_axis("asset").reset_index()

    @cached_property
    def ari(self) -> float | None:
        """How well the components match the user's groups, where both are several."""
        if self.groups is None or self.groups.nunique() < 2 or not self.nodes["component"].any():
            return None
        known = self.nodes.dropna()
        return adjusted_rand(known["component"], pd.factorize(known["group"])[0])

    @property
    def state_edges(self) -> pd.DataFrame:
        return self._stacked([state.model.graph_.edges() for state in self.states])

    @property
    def state_nodes(self) -> pd.DataFrame:
        components = [state.model.graph_.components() for state in self.states]
        return self._stacked([each.rename_axis("asset").reset_index() for each in components])

    @cached_property
    def state_summary(self) -> pd.DataFrame:
        rows = [
            {
                "state": state.label,
                "days": state.days,
                "mean_correlation": state.mean_correlation,
                "edges": len(state.model.graph_.pairs),
                "modularity": state.model.graph_.modularity(self.partition),
                "overlap": state.overlap,
                "overlap_by_chance": state.chance,
                "converged": state.model.converged_,
            }
            for state in self.states
        ]
        return pd.DataFrame(rows)

    def doubts(self) -> list[str]:
        """Name assets left out, fits that did not converge, and weights not from the returns."""
        doubts = []
        if self.left_out:
            doubts.append(f"Left out of the graph, as the notes explain: {some(self.left_out)}.")
        fits = [("all dates", self.model)] + [(state.name, state.model) for state in self.states]
        if failed := [name for name, model in fits if not model.converged_]:
            doubts.append(
                f"The fit did not converge for {some(failed)}, so the results are provisional. "
                f"Allow more iterations with {argument('params', {'max_iter': 'N'})}, or try "
                f"another {argument('method')}."
            )
        tiny = self.nodes.groupby("component")["asset"].transform("size") <= 3
        if isinstance(self.model, StudentLaplacian) and tiny.any():
            doubts.append(
                "In a component of two or three assets the fixed degrees alone set the weights, so "
                f"they say nothing about {some(self.nodes['asset'][tiny])}. "
                f"Try {argument('method', 'gle')}."
            )
        return doubts

    @cached_property
    def members(self) -> list[pd.Index]:
        """The assets of each part of `partition` that has several, the most typical first."""
        matrix = self.correlations.matrix
        parts = (part.index for _, part in self.partition.groupby(self.partition))
        typical = (matrix.loc[part, part].abs().sum() for part in parts if len(part) > 1)
        return [each.sort_values(ascending=False, kind="stable").index for each in typical]

    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""
        return [*self._movers(), *self._shape(), *map(self._contrast, self.states[1:])]

    def _movers(self) -> list[str]:
        """Say what moves with what, the strongest relation first."""
        sentences = []
        for sign, how in ((1, "most closely together"), (-1, "most against each other")):
            if pairs := self.correlations.strongest(sign, 3):
                (one, other, top), *rest = pairs
                then = ", and ".join(f"{a} and {b} ({value:+.2f})" for a, b, value in rest)
                text = f"{one} and {other} move {how} (correlation {top:+.2f})"
                sentences.append((abs(top), text + f"; then {then}" * bool(rest) + "."))
        if not sentences:
            return ["No two assets clearly move together or against each other."]
        lines = [text for _, text in sorted(sentences, reverse=True)]
        if self.groups is None and len(self.members) > 1:
            named = "; ".join(some(part, 4) for part in self.members[:6])
            lines.append(f"The largest groups of linked assets are {named}.")
        return lines

    def _shape(self) -> list[str]:
        sizes = self.nodes["component"].value_counts().tolist()
        shape = f"{len(sizes)} components (sizes {some(sizes, 12)})" if sizes[1:] else "one graph"
        kind = {"group": "Your groups", "component": "The components"}.get(
            self.partition.name, f"The {self.partition.nunique()} communities found in it"
        )
        opposed = int((self.edges["weight"] < 0).sum())
        lines = [
            f"{count(len(self.nodes), 'asset')} form {shape}, with "
            f"{count(len(self.edges), 'edge')}{f', {opposed:,} negative' * bool(opposed)}."
        ]
        weighted, binary = (
            self.graph.modularity(self.partition, weighted=w) for w in (True, False)
        )
        if self.partition.nunique() > 1 and pd.notna(weighted):
            # Groups that were fitted to the graph score above 0 even on noise.
            scale = ", where 0 is no closer than chance" * (self.groups is not None)
            lines.append(
                f"{kind} have a modularity of {weighted:.2f} by weight and {binary:.2f} by "
                f"edges{scale}."
            )
        if self.ari is not None:
            lines.append(
                f"The components match your groups with an adjusted Rand index of {self.ari:.2f}, "
                "where 1 is exact."
            )
        return lines

    def __str__(self) -> str:
        closest = self.edges.sort_values("correlation", key=abs, ascending=False, kind="stable")
        table = text_table(closest.head(5), floats=".3f", index=False)
        return "\n".join([*self.headline(), *self.doubts(), "", "The closest links:", table])

    def _contrast(self, state: StateGraph) -> str:
        first = self.states[0]
        return (
            f"From {first.name} to {state.name}, the mean correlation goes from "
            f"{first.mean_correlation:.2f} to {state.mean_correlation:.2f}, and "
            f"{state.overlap:.0%} of the weight stays on the same edges; with the dates shuffled, "
            f"{state.chance:.0%} would."
        )

    def _stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        labels = [state.label for state in self.states]
        return pd.concat(tables, keys=labels, names=["state"]).droplevel(1).reset_index()
