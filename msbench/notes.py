"""What msbench did to a user's data or noticed in it, and how that reaches the user."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, Self

Severity = Literal["info", "warning"]

_LEVELS = {"info": logging.INFO, "warning": logging.WARNING}
_collectors: ContextVar[tuple[list["Note"], ...]] = ContextVar("collectors", default=())

logger = logging.getLogger(__name__)


class Note(str):
    """A sentence for the user, which prints and joins like any text.

    Attributes
    ----------
    code : str
        The kind of note, such as "stale-prices". Programs should test this, as wording may change.
    severity : {"info", "warning"}
        A warning casts doubt on a result, and fails ``--strict``.
    text : str
        The sentence.
    """

    code: str
    severity: Severity

    def __new__(cls, code: str, severity: Severity, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code, note.severity = code, severity
        return note

    def __getnewargs__(self) -> tuple[str, Severity, str]:  # type: ignore[override]
        return self.code, self.severity, self.text

    @property
    def text(self) -> str:
        return str(self)


def tell(*notes: Note) -> None:
    """Log notes at their severity, and add them to every open `collecting` block."""
    for note in notes:
        logger.log(_LEVELS[note.severity], note.text, extra={"code": note.code})
        for collected in _collectors.get():
            collected.append(note)


def inform(code: str, text: str) -> None:
    tell(Note(code, "info", text))


def warn(code: str, text: str) -> None:
    tell(Note(code, "warning", text))


@contextmanager
def collecting() -> Iterator[list[Note]]:
    """Yield a list that gains each note told within the block.

    >>> with collecting() as notes:
    ...     inform("sorted", "Sorted the rows by date.")
    >>> notes[0].code, notes[0].severity, notes[0].text
    ('sorted', 'info', 'Sorted the rows by date.')
    """
    collected: list[Note] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)
