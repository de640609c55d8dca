"""Errors that the user can put right."""

import re
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from os import PathLike
from pathlib import Path


class InputError(ValueError):
    """Bad input. The command line prints the message, with no traceback, and exits 2."""


class NoTradingDay(InputError):
    """No row is on the book's calendar. `weekend` says whether a weekend or holiday is why."""

    weekend = False


class TooFewPrices(InputError):
    """No asset has prices on two dates."""


def as_keyword(name: str, value: object = ...) -> str:
    return name if value is ... else f"{name} = {value!r}"


# The command line sets this while a command runs, to spell arguments as its options.
spelling: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=as_keyword)


def argument(name: str, value: object = ...) -> str:
    """Name a parameter in an error or a note, with a value or without, as the caller writes it.

    >>> print(f"pass {argument('kind', 'prices')}, or drop {argument('units')}.")
    pass kind = 'prices', or drop units.
    """
    return spelling.get()(name, value)


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """Return the error for a name that is not among the choices, pointing to the nearest.

    >>> print(unknown("algorithm", "ic", ["icc", "aspc"]))
    unknown algorithm 'ic'; did you mean 'icc'? Choices: icc, aspc.
    """
    names = [str(choice) for choice in choices]
    if not names:
        return InputError(f"unknown {kind} {name!r}; there are none to choose from.")
    by_lowercase = {choice.lower(): choice for choice in names}
    nearest = get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0.5)
    hint = f"; did you mean {by_lowercase[nearest[0]]!r}?" if nearest else "."
    listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
    return InputError(f"unknown {kind} {name!r}{hint} Choices: {listed}.")


def local_path(name: str | PathLike[str]) -> Path:
    """Refuse a URL, which `Path` would take for a folder with a colon in its name."""
    if not isinstance(name, str | PathLike):
        raise InputError(f"expected a path, but got {type(name).__name__}.")
    if re.match(r"[A-Za-z][\w+.-]+(::\w+)*:/", str(name)):
        raise InputError(
            f"{name} is a URL, but msbench needs a file system that can lock and rename. Use a "
            "local or mounted folder, and copy the results."
        )
    return Path(name).expanduser()


def refuse_windows() -> None:
    """Runs are isolated with process groups and signals, which Windows lacks."""
    if sys.platform == "win32":
        raise InputError("msbench runs on Linux and macOS. On Windows, install it inside WSL.")
