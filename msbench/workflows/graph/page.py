"""The page that `graph` writes."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from msbench._text import count
from msbench.graphs.estimator import LaplacianEstimator
from msbench.graphs.filtered import AverageMST
from msbench.report import style
from msbench.report.page import Page, titled
from msbench.workflows.graph.findings import GraphFindings
from msbench.workflows.graph.layout import dendrogram_lines, place

_MOST_NAMED, _MOST_NAMED_LEAVES = 130, 600
_EDGES_PER_ASSET = 5
_NO_GROUP, _OTHERS = "(no group)", "(smaller ones)"


def build_page(found: GraphFindings) -> Page:
    page = Page(
        "Asset graph",
        f"{found.source}: {count(len(found.dates), 'return')}, {found.dates[0].date()} to "
        f"{found.dates[-1].date()}, by {found.method}",
    )
    page.lead(*found.headline())
    if np.isfinite(tail_index := getattr(found.model, "tail_index_", np.inf)):
        page.text(
            f"The model gives the returns a tail index of {tail_index:.3g}. The lower it is, the "
            "commoner wild days are, and the less each of them counts."
        )

    drawing = _Drawing(found)
    page.section("What moves with what")
    thinned = len(drawing.drawn(found.edges)) < len(found.edges)
    which = f"Only each asset's {_EDGES_PER_ASSET} heaviest edges are drawn. " * thinned
    page.chart(
        drawing.network(found.edges, named=True, by="correlation"),
        "Linked assets sit close together, and a stronger correlation is darker. Any dashed red "
        f"edges join assets that move against each other. {which}Point at an asset for its name.",
    )
    partners = {
        "Moves most with": found.correlations.partners(1),
        "Moves most against": found.correlations.partners(-1),
    }
    page.table(
        pd.DataFrame(partners).rename_axis("Asset"),
        "Correlations of the returns as given. A dash means none that is clear of chance.",
        max_rows=3_000,
    )
    if found.ari is not None:
        crossed = pd.crosstab(found.nodes["group"], found.nodes["component"])
        page.table(
            crossed.add_prefix("Component ").rename_axis(index="Group", columns=None),
            "How many assets of each group are in each component.",
            colours=drawing.colours,
        )
    page.table(
        titled(found.edges),
        "A correlation looks at a pair alone. A Laplacian's weight is what links the pair given "
        "all other assets, so it is large for a pair that nothing else explains."
        * isinstance(found.model, LaplacianEstimator),
        formats={"Reliability": ".0%", "Correlation": "+.2f"},
        folded="The edges, heaviest first",
    )
    page.table(titled(found.nodes), folded="The assets", max_rows=3_000)

    if found.states:
        _describe_states(page, found, drawing)
    linkage = "average" if isinstance(found.tree, AverageMST) else "single"
    return page.section("Dendrogram").chart(
        drawing.dendrogram(found.tree.linkage_),
        f"Assets join at their {linkage}-linkage distance, sqrt(2 (1 - correlation)): 0 is a "
        "perfect match, 1 a correlation of a half, 1.41 none, and 2 exact opposites.",
    )


def _describe_states(page: Page, found: GraphFindings, drawing: "_Drawing") -> None:
    first = found.states[0]
    page.section("By state").table(
        titled(found.state_summary),
        f"Overlap is the share of weight on the same edges as in {first.name}. Graphs of different "
        "dates differ by chance too: that column shuffles the dates between the two states. Only "
        "an overlap well below it is a change of structure.",
        formats={"Overlap": ".0%", "Overlap by chance": ".0%"},
        floats=".2f",
    )
    heaviest = max(np.abs(state.model.graph_.weights).max() for state in found.states)
    page.charts(
        (
            drawing.network(state.model.graph_.edges(), named=False, top=heaviest).properties(
                title=f"S{state.name[1:]}: {count(len(state.dates), 'date')}"
            )
            for state in found.states
        ),
        "Each state's graph, with the assets placed and coloured as above. Heavier is darker.",
    )
    for state in found.states[1:]:
        changes = first.model.graph_.changes(state.model.graph_).head(10)
        names = {"Before": f"In {first.name}", "After": f"In {state.name}"}
        page.heading(f"From {first.name} to {state.name}").table(
            titled(changes).rename(columns=names),
            "The largest changes of weight. Zero means that the graph has no such edge.",
            floats=".2f",
        )


class _Drawing:
    """The assets' places and colours, which every figure of the page shares."""

    def __init__(self, found: GraphFindings) -> None:
        n_assets = len(found.nodes)
        self.height = int(np.clip(75 * np.sqrt(n_assets), 240, 860))
        self.named = n_assets <= _MOST_NAMED
        name_width = 12 + 6.5 * min(found.graph.assets.str.len().to_series().quantile(0.9), 14)
        gap = (name_width, 30) if self.named else (11, 11)
        self.title = str(found.partition.name).capitalize()
        groups = found.partition.map(str, na_action="ignore")
        largest = found.partition.value_counts().index[: len(style.PALETTE)]
        coloured = list(map(str, largest.sort_values()))
        groups = groups.where(groups.isin(coloured) | groups.isna(), _OTHERS).fillna(_NO_GROUP)
        greys = {_OTHERS: style.MUTED, _NO_GROUP: style.FAINT}
        self.colours = dict(zip(coloured, style.PALETTE, strict=False)) | {
            name: grey for name, grey in greys.items() if (groups == name).any()
        }
        self.nodes = place(found.graph, (gap[0] / 900, gap[1] / self.height)).round(4)
        self.nodes = self.nodes.assign(asset=found.graph.assets, group=groups)

    def drawn(self, edges: pd.DataFrame) -> pd.DataFrame:
        """Thin a dense graph so that no asset loses all its edges."""
        if len(edges) <= 3 * len(self.nodes):
            return edges
        # The edges come heaviest first, and each counts for both of its assets.
        ends = edges[["source", "target"]].stack()
        return edges[(ends.groupby(ends).cumcount() < _EDGES_PER_ASSET).groupby(level=0).any()]

    def network(
        self, edges: pd.DataFrame, *, named: bool, by: str = "weight", top: float | None = None
    ) -> Any:
        """Draw the edges over the assets, darker `by` a column, whose value `top` is darkest."""
        shown = list(dict.fromkeys(["weight", by]))
        lines = self.drawn(edges)[::-1][["source", "target", *shown]]
        sizes = lines[by].abs().fillna(0)
        lines = lines.assign(size=sizes / (top or sizes.max()), negative=lines["weight"] < 0)
        for end, columns in (("source", ["x", "y"]), ("target", ["x2", "y2"])):
            lines[columns] = self.nodes.loc[lines[end], ["x", "y"]].to_numpy()
        scale = alt.Scale(domain=[0, 1], nice=False, padding=24 if named else 8)
        at: dict[str, Any] = {
            "x": alt.X("x:Q", axis=None, scale=scale),
            "y": alt.Y("y:Q", axis=None, scale=scale),
        }
        rules = (
            alt.Chart(lines.round(4))
            .mark_rule()
            .encode(
                **at,
                x2="x2:Q",
                y2="y2:Q",
                opacity=_by_size(alt.Opacity, 0.16, 0.9),
                strokeWidth=_by_size(alt.StrokeWidth, 0.5, 3.5 if named else 2),
                color=_by_sign(style.BAD, style.MUTED),
                strokeDash=_by_sign([5, 3], [1, 0]),
                tooltip=["source:N", "target:N", *(f"{name}:Q" for name in shown)],
            )
        )
        nodes = alt.Chart(self.nodes).encode(**at)
        # Marks shrink, and names go, where a narrow screen would pile them up.
        room = f"width * height / {len(self.nodes)}"
        dots = self._dots(nodes, alt.expr(f"clamp({room} / 25, 20, 150)"), legend=named)
        layers = [rules, dots]
        if named and self.named:
            size = alt.expr(f"clamp(width / 85, {room} > 6000 ? 11 : 6.5, 11)")
            text = nodes.encode(text="asset:N")
            look: dict[str, Any] = {"dy": -11, "fontSize": size, "limit": 110}
            halo = text.mark_text(**look, stroke="white", strokeWidth=2.5, strokeJoin="round")
            layers = [rules, halo, dots, text.mark_text(**look)]
        return alt.layer(*layers).properties(height=self.height if named else 340)

    def dendrogram(self, linkage: np.ndarray) -> Any:
        leaves, segments = dendrogram_lines(linkage)
        named = len(leaves) <= _MOST_NAMED_LEAVES
        ordered = self.nodes.iloc[leaves].assign(x=0.0, y=range(len(leaves)))
        at: dict[str, Any] = {
            "x": alt.X("x:Q", title="Distance", axis=alt.Axis(orient="top", tickCount=7)),
            "y": alt.Y(
                "y:Q", axis=None, scale=alt.Scale(domain=[len(leaves) - 0.5, -1], nice=False)
            ),
        }
        branches = alt.Chart(segments.round(4)).mark_rule(
            color=style.MUTED, strokeWidth=1 if named else 0.5
        )
        nodes = alt.Chart(ordered).encode(**at)
        layers = [
            branches.encode(**at, x2="x2:Q", y2="y2:Q"),
            self._dots(nodes, 70 if named else 30, legend=True),
        ]
        if named:
            names = nodes.mark_text(align="right", dx=-8, fontSize=10.5, limit=120)
            layers.append(names.encode(text="asset:N"))
        return alt.layer(*layers).properties(height=12 * len(leaves) + 20 if named else 1_400)

    def _dots(self, nodes: alt.Chart, size: Any, *, legend: bool) -> alt.Chart:
        scale = alt.Scale(domain=list(self.colours), range=list(self.colours.values()))
        key = alt.Legend(title=self.title, symbolSize=90) if legend else None
        marks = nodes.mark_circle(size=size, opacity=1, stroke="white", strokeWidth=0.5)
        colour = alt.Color("group:N", scale=scale, legend=key)
        return marks.encode(colour, tooltip=["asset:N", alt.Tooltip("group:N", title=self.title)])


def _by_size(channel: Any, low: float, high: float) -> Any:
    return channel("size:Q", scale=alt.Scale(domain=[0, 1], range=[low, high]), legend=None)


def _by_sign(negative: Any, positive: Any) -> Any:
    return alt.condition("datum.negative", alt.value(negative), alt.value(positive))
