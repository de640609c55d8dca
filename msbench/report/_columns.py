"""The columns and phrases that the sections of a cube's report share."""

from typing import Any

import pandas as pd

from msbench._text import number, span
from msbench.report.page import Page
from msbench.report.view import LEVEL, CubeView

INTERVAL = f"{LEVEL:.0%} interval"
_COUNT_TITLES = {"ok": "OK", "failed": "Failed", "timeout": "Timed out", "crashed": "Crashed"}
_COUNT_TITLES |= {"pending": "Pending", "skipped": "Skipped"}


def add_table(
    page: Page,
    view: CubeView,
    table: pd.DataFrame,
    caption: str = "",
    counts: pd.DataFrame | None = None,
    **options: Any,
) -> None:
    """Add a table of scores, with the algorithms' colours. The options are those of `Page.table`.

    `counts` adds the runs of each status that occurs, unless every run finished.
    """
    if counts is not None:
        shown = [name for name in _COUNT_TITLES if counts[name].any()]
        if shown != ["ok"]:
            beside = counts[shown].rename(columns=_COUNT_TITLES).reindex(table.index)
            table = pd.concat([table, beside], axis=1)
    if table.index.name == "algorithm":
        table = table.rename_axis("Algorithm")
    options.setdefault("floats", number)
    page.table(table, caption, colours=view.colours, **options)


def spans(table: pd.DataFrame, low: str = "low", high: str = "high") -> list[str]:
    return [span(*ends) for ends in zip(table[low], table[high], strict=True)]


def with_intervals(view: CubeView, what: str) -> str:
    some_lack = view.shared and not view.has_days
    return f"{what}, with {INTERVAL}s{' where the seeds are new data' if some_lack else ''}."
