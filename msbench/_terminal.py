"""Keep users' text from steering the terminal."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

# Control characters other than tab and newline, the marks that reverse the direction of text, and
# the surrogates that stand for raw bytes in file names.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Spell out each character that a terminal would obey, as JSON does.

    >>> print(printable("\x1b[2JAAPL"))
    \u001b[2JAAPL
    """
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class _PlainStream:
    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        self.unfiltered.write(printable(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


@contextmanager
def plain_output() -> Iterator[None]:
    """Make `printable` whatever is written to standard output and standard error."""
    with redirect_stdout(_PlainStream(sys.stdout)), redirect_stderr(_PlainStream(sys.stderr)):
        yield


def unfiltered_stderr() -> TextIO | None:
    """Return the stream behind `plain_output`, for the progress bar's own escape codes."""
    return getattr(sys.stderr, "unfiltered", None)
