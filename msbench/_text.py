"""English for notes to the user, and the comparison of names that users typed."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from msbench.errors import unknown

_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def fold(name: str) -> str:
    """Return a name without the differences that typing it again might bring.

    >>> fold("O\\u2019Neil  Inc.") == fold("o'neil inc")
    True
    """
    plain = unicodedata.normalize("NFKC", name).casefold().translate(_PUNCTUATION)
    return " ".join(plain.split()).removesuffix(".")


def asset_key(name: object) -> str:
    """Vendors write one share class as BRK.B, BRK-B or BRK/B, and spreadsheets drop leading zeros.

    >>> asset_key("BRK.B") == asset_key("brk b"), asset_key("005930") == asset_key(5930)
    (True, True)
    """
    return re.sub(r"^0+(?=\d+$)", "", re.sub(r"[-./_ ]", " ", fold(str(name))))


def match_name(name: str, names: list[str], what: str) -> str:
    """Return the one of `names` that the user means, whatever their case and spacing."""
    if name in names:
        return name
    alike = [each for each in names if fold(each) == fold(name)]
    if len(alike) != 1:
        raise unknown(what, name, names)
    return alike[0]


def count(number: int, noun: str) -> str:
    """Return a number with its noun.

    >>> count(1, "day"), count(1200, "day")
    ('1 day', '1,200 days')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Iterable[object], limit: int = 6) -> str:
    """List the first few items in words, and count the rest.

    >>> some("abc"), some("abcd", 2), some("a"), some("")
    ('a, b and c', 'a, b and 2 more', 'a', '')
    """
    names = [str(item) for item in items]
    if len(names) > limit:
        names[limit:] = [f"{len(names) - limit:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def number(value: float) -> str:
    """Return three digits, with trailing zeros so that a column lines up.

    >>> [number(value) for value in (0.5, 0.0123, -0.00096, 4e-9, 0, 12.34, 1234.5)]
    ['0.500', '0.012', '-0.00096', '4.0e-09', '0', '12.3', '1,234']
    """
    size = abs(value)
    if size >= 99.95:
        return f"{value:,.0f}" if size < 1e9 else f"{value:.2e}"
    if size < 1e-7:
        return "0" if size < 1e-15 else f"{value:.1e}"
    if size < 0.01:
        return f"{value:.{1 - int(np.floor(np.log10(size)))}f}"
    return f"{value:.3f}" if size < 9.9995 else f"{value:.1f}"


def span(low: float, high: float) -> str:
    return "\N{EN DASH}" if pd.isna(low) else f"{number(low)} to {number(high)}"


def how_well(low: float, high: float) -> str:
    """Return in words what the interval of a forecast's loss, less its rival's, says."""
    return "better" if high < 0 else "worse" if low > 0 else "neither clearly better nor worse"


def duration(seconds: float) -> str:
    """Return a time in the unit that suits it.

    >>> duration(0.01234), duration(75.0)
    ('12.3 ms', '75 s')
    """
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 999.5 else f"{seconds:,.0f} s"


def day(label: object) -> str:
    return str(label.date()) if isinstance(label, pd.Timestamp) else f"row {label}"


def date_range(dated: pd.DataFrame | pd.Series) -> str:
    return f"{day(dated.index[0])} to {day(dated.index[-1])}"


def stretches(index: pd.Index, mask: ArrayLike) -> str:
    """List the unbroken runs of marked rows.

    >>> stretches(pd.RangeIndex(5), [True, True, True, False, True])
    'row 0 to row 2 and row 4'
    """
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return some((" to ".join(dict.fromkeys(map(day, index[[a, b - 1]]))) for a, b in edges), 4)


def tally(mask: pd.DataFrame) -> str:
    """List the assets with marked cells, and how many, most first.

    >>> tally(pd.DataFrame({"A": [True, False], "B": True, "C": False}))
    'B (2) and A (1)'
    """
    sizes = mask.sum().sort_values(ascending=False, kind="stable")
    return some(f"{name} ({size})" for name, size in sizes.items() if size)


def largest_moves(returns: pd.DataFrame, mask: ArrayLike) -> str:
    """List the marked log returns, largest first, each with its asset, date and size."""
    values = returns.to_numpy()
    cells = sorted(zip(*np.nonzero(np.asarray(mask)), strict=True), key=lambda at: -abs(values[at]))
    named = (
        f"{returns.columns[j]} {day(returns.index[i])} ({np.expm1(values[i, j]):+.0%})"
        for i, j in cells
    )
    return some(named, 8)
