"""A cube's conclusion in words, claiming no more than its tests support."""

import numpy as np
import pandas as pd

from msbench._text import duration, listed, number, span
from msbench.analysis import ranking, runs
from msbench.errors import argument
from msbench.report.view import LEVEL, CubeView

_FEW_SEEDS = 5


def conclusion(view: CubeView) -> list[str]:
    """Return a few paragraphs, the most important first."""
    if not view.counts["ok"].any():
        return ["No run has finished successfully, so there is nothing to conclude yet."]
    option = argument("metric")
    if not view.sign:
        return [f"No value of {view.asked} is better than another. To rank, choose a {option}."]
    if view.metric is None or view.ranked.empty:
        return [
            f"No algorithm has a value of {view.asked}, so none is ranked.",
            "That is so when the data have no known truth, as with real prices. What the runs "
            f"found and what they cost is below; to rank them, choose another {option}.",
        ]
    paragraphs = [f"{_leader(view)} {_rivals(view)}", _where(view), _cost(view), _tuned(view)]
    return [paragraph.strip() for paragraph in paragraphs if paragraph]


def cautions(view: CubeView) -> list[str]:
    """Return what a reader must know before trusting the means."""
    totals = view.counts.sum()
    planned = totals.sum() - totals["skipped"]
    notes = []
    if totals["pending"]:
        notes.append(f"{totals['pending']:,} of {planned:,} runs are still pending.")
    if failed := totals[runs.FAILURE_NAMES].sum():
        labels = view.counts.index[view.counts[runs.FAILURE_NAMES].any(axis=1)]
        note = f"{failed:,} of {planned:,} runs failed, timed out or crashed, in {listed(labels)}."
        if view.metric:
            penalty = number(view.board.attrs["failure_counts_as"])
            note += f" Each counts as {penalty}, which is no better than any finished run."
        notes.append(note)
    if view.metric:
        if unranked := [label for label in view.contenders if label not in view.ranked.index]:
            notes.append(f"Not ranked, for lack of results in some cells: {listed(unranked)}.")
        cells = int(np.prod([view.cube.sizes[axis] for axis in view.axes]))
        if 0 < (used := view.board.attrs["cells"]) < cells:
            notes.append(f"The leaderboard covers the {used:,} of {cells:,} cells that most have.")
    if len(view.processors) > 1:
        notes.append(f"Times pool {len(view.processors)} processors: {listed(view.processors)}.")
    return notes


def _leader(view: CubeView) -> str:
    label, best = view.ranked.index[0], view.ranked.iloc[0]
    tied = view.ranked.index[view.ranked["place"] == 1]
    if len(view.ranked) == 1:
        subject = f"{label} has"
    else:
        subject = f"{label} leads, with" if len(tied) == 1 else f"{listed(tied)} tie, with"
    text = f"{subject} a mean of {number(best['mean'])}"
    if pd.notna(best["low"]):
        text += f" ({LEVEL:.0%} interval {span(best['low'], best['high'])})"
    text += f" in {_in_sentence(view.title)}"
    if view.sign < 0:
        return f"{text}, where lower is better."
    if view.shares is not None and pd.notna(share := view.shares[label]):
        return f"{text}, {share:.0%} of the {runs.ceiling(view.cube)}."
    return f"{text}."


def _rivals(view: CubeView) -> str:
    rivals = view.ranked[view.ranked["place"] > 1]
    if pd.isna(view.ranked["low"].iloc[0]):
        return "One seed gives no intervals and no tests: run more before trusting this."
    if rivals.empty:
        return ""
    beaten = ranking.clearly_behind(rivals, view.sign, LEVEL)
    if not beaten.all():
        is_early = view.ranked["n"].iloc[0] < _FEW_SEEDS * view.board.attrs["cells"]
        subject = "So few seeds" if is_early else "These runs"
        return f"{subject} cannot tell it apart from {listed(rivals.index[~beaten])}."
    others = "every other algorithm; next is " if len(rivals) > 1 else ""
    return f"It is clearly ahead of {others}{rivals.index[0]}, at {number(rivals['mean'].iloc[0])}."


def _where(view: CubeView) -> str:
    if view.winners is None:
        return ""
    leader, cells = view.ranked.index[0], view.winners
    clear = cells[cells["clear"]]
    if clear.empty:
        return f"No algorithm is a clear winner in any one of the {len(cells):,} cells."
    (first, most), *rest = clear["winner"].value_counts().items()
    wins = [f"{first} is the clear winner in {most:,}", *(f"{a} in {n:,}" for a, n in rest)]
    among = " among the algorithms in the figures" * (len(view.shown) < len(view.contenders))
    text = f"Of {len(cells):,} cells, {listed(wins)}{among}."
    if not (upsets := clear[clear["winner"] != leader]).empty:
        upset = upsets.loc[upsets["margin"].idxmax()]
        cell = runs.describe({a: upset[a] for a in [*view.panel_axes, view.x_axis]})
        text += f" The leader is not best everywhere: at {cell}, use {upset['winner']}."
    return text


def _cost(view: CubeView) -> str:
    if view.frontier is None or view.ranked.index[0] not in view.frontier.index:
        return ""
    leader = view.ranked.index[0]
    seconds = view.frontier.at[leader, "seconds"]
    text = f"A run of {leader} takes {duration(seconds)}."
    table = view.frontier
    quicker = table[
        table["on_frontier"] & (table["seconds"] < seconds / 2) & (table["seconds"] > 0)
    ]
    if not quicker.empty:
        label, row = quicker.index[-1], quicker.iloc[-1]
        text += (
            f" The best choice in under half that time is {label}, which reaches "
            f"{number(row['mean'])} in {duration(row['seconds'])}."
        )
    return text


def _tuned(view: CubeView) -> str:
    entry = runs.along_algorithm(view.cube, "entry")[view.ranked.index[0]]
    if entry not in view.tuning.index:
        return ""
    row = view.tuning.loc[entry]
    return (
        f"The leader is the best of a sweep in hindsight. Choosing on half of the seeds picks "
        f"{row['chosen']}, which scores {number(row['held_out'])} on the other half."
    )


def _in_sentence(title: str) -> str:
    """Return a title without its leading capital, unless that starts an acronym or a symbol."""
    first = title.replace("-", " ").split(" ", 1)[0]
    return title[0].lower() + title[1:] if first[1:].isalpha() and first[1:].islower() else title
