"""The columns and phrases that the sections of a cube's report share."""

import pandas as pd

from msbench._text import span
from msbench.report.view import LEVEL, CubeView

INTERVAL = f"{LEVEL:.0%} interval"
_COUNT_TITLES = {"ok": "OK", "failed": "Failed", "timeout": "Timed out", "crashed": "Crashed"}
_COUNT_TITLES |= {"pending": "Pending", "skipped": "Skipped"}


def with_counts(table: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the count of runs of each status that occurs, and always of failures."""
    titles = {n: t for n, t in _COUNT_TITLES.items() if n in ("ok", "failed") or counts[n].any()}
    beside = counts[list(titles)].rename(columns=titles).reindex(table.index)
    return pd.concat([table, beside], axis=1)


def spans(table: pd.DataFrame, low: str = "low", high: str = "high") -> list[str]:
    return [span(*ends) for ends in zip(table[low], table[high], strict=True)]


def with_intervals(view: CubeView, what: str) -> str:
    some_lack = view.shared and not view.has_days
    return f"{what}, with {INTERVAL}s{' where the seeds are new data' if some_lack else ''}."
