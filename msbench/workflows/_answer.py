"""A command's answer as plain data, for a scheduled job to read as JSON."""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from msbench.errors import Caution

# Raised when a key changes its meaning or goes; keys may be added at any time.
FORMAT = 1


def answer(
    command: str,
    *,
    as_of: pd.Timestamp,
    headline: Iterable[str],
    last_dates: pd.Series,
    notes: Iterable[str],
    **own: Any,
) -> dict[str, Any]:
    """Return the keys that every command's answer has, around its `own`.

    Frames become lists of rows, series become objects, dates become text and NaN becomes None.
    """
    notes = list(notes)
    return _plain(
        {
            "command": command,
            "format": FORMAT,
            "date": as_of,
            "headline": list(headline),
            **own,
            "last_dates": last_dates,
            "warnings": [note for note in notes if isinstance(note, Caution)],
            "notes": [note for note in notes if not isinstance(note, Caution)],
        }
    )


def _plain(value: Any) -> Any:
    match value:
        case pd.DataFrame():
            named = any(name is not None for name in value.index.names)
            return _plain(value.reset_index(drop=not named).to_dict("records"))
        case Mapping() | pd.Series():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case list() | tuple() | np.ndarray() | pd.Index():
            return [_plain(item) for item in value]
        case _ if pd.isna(value):
            return None
        case date():
            return f"{value:%Y-%m-%d}"
        case float() | np.floating():
            return float(value) if math.isfinite(value) else None
        case np.generic():
            return value.item()
    return value
