"""What a command on users' files returns, from which come its text, JSON, files and page."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from msbench.notes import Note, Severity

if TYPE_CHECKING:
    from msbench.report.page import Page

# Of the JSON object. Raise it when a key changes its meaning or goes; keys may be added freely.
FORMAT = 1

# By file name: a table to write as CSV, or a function that writes to the path that it is given.
Files = Mapping[str, pd.DataFrame | Callable[[Path], object]]


@dataclass(frozen=True, kw_only=True)
class Findings(ABC):
    """What a command found. Printing it gives the command's text.

    Attributes
    ----------
    source : str
        The names of the input files.
    notes : list of Note
        Everything that was done to the data or noticed in it.
    warnings : list of Note
        The notes that cast doubt on the result.
    """

    command: ClassVar[str]
    source: str
    notes: list[Note]

    @abstractmethod
    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""

    @abstractmethod
    def details(self) -> list[str]:
        """Return the blocks of text, such as tables, that are printed under the headline."""

    @abstractmethod
    def json_keys(self) -> dict[str, Any]:
        """Return `date`, `last_dates` and the command's own keys. Values may be pandas objects."""

    @abstractmethod
    def files(self) -> Files:
        """Return the content of the output folder, without the page."""

    @property
    def failed(self) -> bool:
        """Whether the command exits 1, after it has printed and written its results."""
        return False

    @property
    def warnings(self) -> list[Note]:
        return self._notes_of("warning")

    def noted(self, *codes: str) -> list[Note]:
        """Return the notes that have one of these codes."""
        return [note for note in self.notes if note.code in codes]

    def _notes_of(self, severity: Severity) -> list[Note]:
        return [note for note in self.notes if note.severity == severity]

    def __str__(self) -> str:
        return "\n\n".join(filter(None, ["\n".join(self.headline()), *self.details()]))

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        notes = {"warnings": self.warnings, "notes": self._notes_of("info")}
        return _plain(
            {
                "command": self.command,
                "format": FORMAT,
                "headline": self.headline(),
                **self.json_keys(),
                **notes,
                "codes": {key: [note.code for note in each] for key, each in notes.items()},
            }
        )

    def page(self) -> "Page":
        """Return what `build_page` in the command's module `page` makes, followed by the notes."""
        # Imported only now, as Altair would slow every run without a report.
        page = import_module(f"msbench.workflows.{self.command}.page").build_page(self)
        if self.notes:
            page.section("What was read and changed")
        return page.notes(self.warnings, warning=True).notes(self._notes_of("info"))


def _plain(value: Any) -> Any:
    """Turn frames into lists of rows, series into objects, dates into text and NaN into None."""
    match value:
        case str():
            return str(value)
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
