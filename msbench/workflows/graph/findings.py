"""What `msbench graph` found, as tables and in words."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from msbench._numerics.agreement import adjusted_rand
from msbench._tables import text_table
from msbench._text import count, some
from msbench.graphs import AssetGraph, GraphEstimator
from msbench.graphs.by_state import StateGraph
from msbench.graphs.correlations import Correlations
from msbench.workflows._findings import Files, Findings

FILES = (
    *("graph.graphml", "edges.csv", "nodes.csv"),
    *("state_edges.csv", "state_nodes.csv", "state_summary.csv"),
)


@dataclass(frozen=True)
class GraphFindings(Findings):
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
    """

    command = "graph"
    method: str
    last_dates: pd.Series
    dates: pd.DatetimeIndex
    given: pd.DataFrame
    model: GraphEstimator
    fitted_edges: pd.DataFrame
    tree: Any
    groups: pd.Series | None
    states: list[StateGraph]

    @cached_property
    def correlations(self) -> Correlations:
        return Correlations(self.given[self.graph.assets])

    @cached_property
    def edges(self) -> pd.DataFrame:
        return self.fitted_edges.assign(correlation=self.correlations.of(self.fitted_edges))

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
                "days": len(state.dates),
                "mean_correlation": Correlations(
                    self.given.loc[state.dates, state.model.graph_.assets]
                ).mean(),
                "edges": len(state.model.graph_.pairs),
                "modularity": state.model.graph_.modularity(self.partition),
                "overlap": state.overlap,
                "overlap_by_chance": state.chance,
                "converged": state.model.converged_,
            }
            for state in self.states
        ]
        return pd.DataFrame(rows)

    @cached_property
    def members(self) -> list[pd.Index]:
        """The assets of each part of `partition` that has several, the most typical first."""
        matrix = self.correlations.matrix
        parts = (part.index for _, part in self.partition.groupby(self.partition))
        typical = (matrix.loc[part, part].abs().sum() for part in parts if len(part) > 1)
        return [each.sort_values(ascending=False, kind="stable").index for each in typical]

    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""
        sentences = [*self._movers(), *self._shape(), *self._contrasts()]
        if len(left_out := self.last_dates.index.difference(self.graph.assets, sort=False)):
            sentences.append(f"Left out of the graph, as the notes explain: {some(left_out)}.")
        return sentences + self.noted("not-converged", "fixed-weights")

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
            named = "; ".join(some(part, 8) for part in self.members[:6])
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

    def _contrasts(self) -> list[str]:
        means = self.state_summary.get("mean_correlation")
        return [
            f"From {self.states[0].name} to {state.name}, the mean correlation goes from "
            f"{means[0]:.2f} to {means[at]:.2f}, and {state.overlap:.0%} of the weight stays on "
            f"the same edges; with the dates shuffled, {state.chance:.0%} would."
            for at, state in enumerate(self.states[1:], 1)
        ]

    def details(self) -> list[str]:
        closest = self.edges.sort_values("correlation", key=abs, ascending=False, kind="stable")
        table = text_table(closest.head(5), floats=".3f", index=False)
        return [f"The links of strongest correlation:\n{table}"]

    def json_keys(self) -> dict[str, Any]:
        return {
            "date": self.dates[-1],
            "last_dates": self.last_dates,
            "method": self.method,
            "converged": self.model.converged_,
            "modularity": self.graph.modularity(self.partition),
            "ari": self.ari,
            "nodes": self.nodes,
            "edges": self.edges,
            "states": self.state_summary,
        }

    def files(self) -> Files:
        contents = [self._write_graphml, self.edges, self.nodes]
        if self.states:
            contents += [self.state_edges, self.state_nodes, self.state_summary]
        return dict(zip(FILES, contents, strict=False))

    def _write_graphml(self, path: Path) -> None:
        """Write both tables as one graph, without the control characters that XML forbids."""
        edges, nodes = (
            table.replace(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", regex=True)
            for table in (self.edges, self.nodes)
        )
        network = nx.Graph()
        for asset, row in nodes.set_index("asset").iterrows():
            network.add_node(asset, **row.dropna().to_dict())
        network.update(nx.from_pandas_edgelist(edges, edge_attr=True))
        nx.write_graphml_xml(network, path)

    def _stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        labels = [state.label for state in self.states]
        return pd.concat(tables, keys=labels, names=["state"]).droplevel(1).reset_index()
