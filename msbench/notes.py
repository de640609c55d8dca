"""What msbench did to a user's data or noticed in it, and how that reaches the user."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, Literal, Self, TypeVar, cast

Severity = Literal["info", "warning"]
_Maker = TypeVar("_Maker", bound=Callable[..., Any])

_LEVELS = {"info": logging.INFO, "warning": logging.WARNING}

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

    def about(self, subject: str) -> "Note":
        """Return the same note, led by what it concerns."""
        return Note(self.code, self.severity, f"{subject}: {self}")


def _log(note: Note) -> None:
    logger.log(_LEVELS[note.severity], note.text, extra={"code": note.code})


_listener: ContextVar[Callable[[Note], None]] = ContextVar("listener", default=_log)


def tell(*notes: Note) -> None:
    """Log notes at their severity, and add them to every open `collecting` block."""
    for note in notes:
        _listener.get()(note)


def inform(code: str, text: str) -> None:
    tell(Note(code, "info", text))


def warn(code: str, text: str) -> None:
    tell(Note(code, "warning", text))


@contextmanager
def collecting(*, quiet: bool = False) -> Iterator[list[Note]]:
    """Yield a list that gains each note told within the block.

    Parameters
    ----------
    quiet : bool
        Whether to keep the notes from the log and from enclosing blocks. That is for work that is
        repeated or tentative, such as the refits of a backtest.

    Examples
    --------
    >>> with collecting() as notes:
    ...     inform("sorted", "Sorted the rows by date.")
    >>> notes[0].code, notes[0].severity, notes[0].text
    ('sorted', 'info', 'Sorted the rows by date.')
    """
    collected: list[Note] = []
    outer = _listener.get()

    def collect(note: Note) -> None:
        collected.append(note)
        if not quiet:
            outer(note)

    token = _listener.set(collect)
    try:
        yield collected
    finally:
        _listener.reset(token)


@contextmanager
def deferring(account: list[Note] | None = None) -> Iterator[list[Note]]:
    """Hold back the block's notes. If it succeeds, tell each once, and add them to `account`.

    The block may edit the list that is yielded, as to put a summary first.
    """
    with collecting(quiet=True) as held:
        yield held
    held[:] = dict.fromkeys(held)
    tell(*held)
    if account is not None:
        account += held


def keeps_notes(make: _Maker) -> _Maker:
    """Decorate a function, so that the notes that it tells join its result's list of `notes`."""

    @wraps(make)
    def keeping(*args: Any, **kwargs: Any) -> Any:
        with collecting() as told:
            result = make(*args, **kwargs)
        result.notes.extend(told)
        return result

    return cast(_Maker, keeping)
