"""Say what got better or worse between two cubes."""

from pathlib import Path
from typing import Any

import pandas as pd

from msbench import analysis
from msbench._tables import text_table
from msbench._text import duration, number, some
from msbench.analysis import Comparison
from msbench.cube.opening import load_if_small

_HEADER = ("algorithm", "measure", "before", "after", "change [interval]", "runs", "verdict")
_MOST_CELLS = 5


def compare(before: str | Path, after: str | Path, **options: Any) -> Comparison:
    """Compare the cubes at two paths. The options are those of `msbench.analysis.compare`."""
    return analysis.compare(load_if_small(before), load_if_small(after), **options)


def describe(comparison: Comparison) -> str:
    """Return the changes as a table, then the verdict in words."""
    changes = comparison.changes
    is_cell = (changes["cell"] != "") & (changes["verdict"] != "not tested")
    # Losses come first, so that a long list of cells never hides them.
    is_loss = changes.index.isin(comparison.losses.index)
    cells = pd.concat([changes[is_cell & is_loss], changes[is_cell & ~is_loss]])
    kept = cells.groupby("algorithm").head(_MOST_CELLS).index
    shown = changes[~is_cell | changes.index.isin(kept)]
    lines = [text_table(pd.DataFrame(map(_row, shown.itertuples()), columns=_HEADER))]
    if len(shown) < len(changes):
        lines.append(f"{len(changes) - len(shown):,} more single cells changed.")

    losses = comparison.losses.drop_duplicates(["algorithm", "measure"])
    named = [f"{row.algorithm} ({row.measure})" for row in losses.itertuples()]
    verdict = f"Significant loss: {some(named)}." if named else "No significant loss."
    untested = changes[(changes["verdict"] == "not tested") & (changes["measure"] != "seconds")]
    if len(untested):
        verdict += f" Changed, but not tested: {some(untested['algorithm'].unique().tolist())}."
    return "\n".join([*lines, "", *comparison.notes, verdict])


def _row(row: Any) -> tuple[str, ...]:
    is_time = row.measure == "seconds"
    level = duration if is_time else number
    change = "x{:.2f}".format if is_time else lambda x: ("+" if x > 0 else "") + number(x)
    interval = f" [{change(row.low)}, {change(row.high)}]" if pd.notna(row.low) else ""
    return (
        row.algorithm,
        f"{row.measure} at {row.cell}" if row.cell else row.measure,
        level(row.before),
        level(row.after),
        "" if row.verdict == "identical" else change(row.change) + interval,
        f"{int(row.n):,}",
        row.verdict,
    )
