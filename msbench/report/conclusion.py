"""A cube's conclusion in words, claiming no more than its tests support."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from msbench.analysis import runs
from msbench.report.view import LEVEL, Study

_MOST_NAMED = 4
_FEW_SEEDS = 5


def conclusion(study: Study) -> list[str]:
    """Return a few paragraphs, the most important first."""
    if not study.counts["ok"].any():
        return ["No run has finished successfully, so there is nothing to conclude yet."]
    if not study.sign:
        return [f"No value of {study.asked} is better than another. To rank, choose a --metric."]
    if study.metric is None or study.ranked.empty:
        return [
            f"No algorithm has a value of {study.asked}, so none is ranked.",
            "That is so when the data have no known truth, as with real prices. What the runs "
            "found and what they cost is below; to rank on another metric, name it with --metric.",
        ]
    paragraphs = [f"{_leader(study)} {_rivals(study)}", _where(study), _cost(study), _tuned(study)]
    return [paragraph.strip() for paragraph in paragraphs if paragraph]


def cautions(study: Study) -> list[str]:
    """Return what a reader must know before trusting the means."""
    totals = study.counts.sum()
    planned = totals.sum() - totals["skipped"]
    notes = []
    if totals["pending"]:
        notes.append(f"{totals['pending']:,} of {planned:,} runs are still pending.")
    if failed := totals[runs.FAILURE_NAMES].sum():
        labels = study.counts.index[study.counts[runs.FAILURE_NAMES].any(axis=1)]
        note = f"{failed:,} of {planned:,} runs failed, timed out or crashed, in {listed(labels)}."
        if study.metric:
            penalty = number(study.board.attrs["failure_counts_as"])
            note += f" Each counts as {penalty}, which is no better than any finished run."
        notes.append(note)
    if study.metric:
        if unranked := [label for label in study.contenders if label not in study.ranked.index]:
            notes.append(f"Not ranked, for lack of results in some cells: {listed(unranked)}.")
        cells = int(np.prod([study.cube.sizes[axis] for axis in study.axes]))
        if 0 < (used := study.board.attrs["cells"]) < cells:
            notes.append(f"The leaderboard covers the {used:,} of {cells:,} cells that most have.")
    if len(study.processors) > 1:
        notes.append(f"Times pool {len(study.processors)} processors: {listed(study.processors)}.")
    return notes


def _leader(study: Study) -> str:
    label, best = study.ranked.index[0], study.ranked.iloc[0]
    tied = study.ranked.index[study.ranked["place"] == 1]
    if len(study.ranked) == 1:
        subject = f"{label} has"
    else:
        subject = f"{label} leads, with" if len(tied) == 1 else f"{listed(tied)} tie, with"
    text = f"{subject} a mean of {number(best['mean'])}"
    if pd.notna(best["low"]):
        text += f" ({LEVEL:.0%} interval {span(best['low'], best['high'])})"
    text += f" in {_in_sentence(study.title)}"
    if study.sign < 0:
        return f"{text}, where lower is better."
    if study.shares is not None and pd.notna(share := study.shares[label]):
        return f"{text}, {share:.0%} of the ceiling."
    return f"{text}."


def _rivals(study: Study) -> str:
    rivals = study.ranked[study.ranked["place"] > 1]
    if pd.isna(study.ranked["low"].iloc[0]):
        return "One seed gives no intervals and no tests: run more before trusting this."
    if rivals.empty:
        return ""
    beaten = (rivals["p_adjusted"] < 1 - LEVEL) & (study.sign * rivals["gap"] < 0)
    if not beaten.all():
        is_early = study.ranked["n"].iloc[0] < _FEW_SEEDS * study.board.attrs["cells"]
        subject = "So few seeds" if is_early else "These runs"
        return f"{subject} cannot tell it apart from {listed(rivals.index[~beaten])}."
    others = "every other algorithm; next is " if len(rivals) > 1 else ""
    return f"It is clearly ahead of {others}{rivals.index[0]}, at {number(rivals['mean'].iloc[0])}."


def _where(study: Study) -> str:
    if study.winners is None:
        return ""
    leader, cells = study.ranked.index[0], study.winners
    clear = cells[cells["clear"]]
    if clear.empty:
        return f"No algorithm is a clear winner in any one of the {len(cells):,} cells."
    (first, most), *rest = clear["winner"].value_counts().items()
    wins = [f"{first} is the clear winner in {most:,}", *(f"{a} in {n:,}" for a, n in rest)]
    among = " among the algorithms in the figures" * (len(study.shown) < len(study.contenders))
    text = f"Of {len(cells):,} cells, {listed(wins)}{among}."
    if not (upsets := clear[clear["winner"] != leader]).empty:
        upset = upsets.loc[upsets["margin"].idxmax()]
        cell = runs.describe({a: upset[a] for a in [*study.panel_axes, study.x_axis]})
        text += f" The leader is not best everywhere: at {cell}, use {upset['winner']}."
    return text


def _cost(study: Study) -> str:
    if study.frontier is None or study.ranked.index[0] not in study.frontier.index:
        return ""
    leader = study.ranked.index[0]
    seconds = study.frontier.at[leader, "seconds"]
    text = f"A run of {leader} takes {duration(seconds)}."
    table = study.frontier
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


def _tuned(study: Study) -> str:
    entry = runs.along_algorithm(study.cube, "entry")[study.ranked.index[0]]
    if entry not in study.tuning.index:
        return ""
    row = study.tuning.loc[entry]
    return (
        f"The leader is the best of a sweep in hindsight. Choosing on half of the seeds picks "
        f"{row['chosen']}, which scores {number(row['held_out'])} on the other half."
    )


def _in_sentence(title: str) -> str:
    """Return a title without its leading capital, unless that starts an acronym or a symbol."""
    first = title.replace("-", " ").split(" ", 1)[0]
    return title[0].lower() + title[1:] if first[1:].isalpha() and first[1:].islower() else title


def listed(items: Sequence[str] | pd.Index) -> str:
    """Return a list in words.

    >>> listed(["a", "b", "c"]), listed("abcdefg")
    ('a, b and c', 'a, b, c and 4 others')
    """
    names = list(items)
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def number(value: float) -> str:
    """Return three digits, with trailing zeros so that a column lines up.

    >>> [number(value) for value in (0.5, 0.0123, -0.00004, 0, 12.34, 1234.5)]
    ['0.500', '0.012', '-4.0e-05', '0', '12.3', '1,234']
    """
    size = abs(value)
    if size >= 99.95:
        return f"{value:,.0f}" if size < 1e9 else f"{value:.2e}"
    if size < 0.01:
        return "0" if size < 1e-15 else f"{value:.4f}" if size >= 0.001 else f"{value:.1e}"
    return f"{value:.3f}" if size < 9.9995 else f"{value:.1f}"


def span(low: float, high: float) -> str:
    return "\N{EN DASH}" if pd.isna(low) else f"{number(low)} to {number(high)}"


def duration(seconds: float) -> str:
    """Return a time in the unit that suits it.

    >>> duration(0.01234), duration(75.0)
    ('12.3 ms', '75 s')
    """
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 999.5 else f"{seconds:,.0f} s"
