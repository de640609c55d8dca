"""Tables for readers. `columns_of` formats a frame's cells, and a renderer lays the columns out.

The renderers are `text_table` for a terminal, `marked_up` for Markdown and LaTeX, and the macro
`table` in report/templates/base.html for HTML. In each, users' labels stay text.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import pandas as pd

Format = str | Callable[[Any], str]  # a format specification such as ".1%", or a function
Markup = Literal["markdown", "latex"]

_MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After a row's closing \\, a bare [ or * would be read as that command's option.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "\N{DAGGER}": r"\dag{}",
        "\N{DOUBLE DAGGER}": r"\ddag{}",
    }
)
_SET_AS_IS = "ßæÆœŒøØłŁ£€¥§°±·\u00d7\u2013\u2014\u2018\u2019\u201c\u201d"
_GREEK = {
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa"),
    *("lambda", "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi"),
    *("omega", "Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"),
}


class Column(NamedTuple):
    """A title over formatted cells. Numeric columns align to the right."""

    title: str
    cells: Sequence[str]
    is_numeric: bool


def cell_text(value: Any) -> str:
    """Return a value in the default format of its type.

    >>> [cell_text(value) for value in (0.012345, 12345.6, 2020, True, pd.Timestamp("2020-01-02"))]
    ['0.0123', '12,346', '2020', 'yes', '2020-01-02']
    """
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}" if abs(int(value)) >= 10_000 else str(value)  # years take no comma
    if isinstance(value, Real):
        return f"{value:,.0f}" if 999.5 <= abs(float(value)) < 1e15 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
    return str(value)


def columns_of(
    frame: pd.DataFrame,
    formats: Mapping[Any, Format] | None = None,
    *,
    floats: Format = cell_text,
    index: bool | None = None,
    missing: str = "\N{EN DASH}",
    all_numeric: bool = False,
) -> list[Column]:
    """Format each column by its entry in `formats`, or else by `floats` or by its type.

    The index comes first, unless it is an unnamed one of integers; `index` overrides that.
    `all_numeric` says that the frame's texts are formatted numbers, which align to the right.
    """
    numeric = set(frame.columns if all_numeric else ())
    if index or (index is None and (frame.index.name or frame.index.dtype.kind not in "iu")):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    columns = []
    for name, values in frame.items():
        form = (formats or {}).get(name, floats if values.dtype.kind == "f" else cell_text)
        write = form if callable(form) else f"{{:{form}}}".format
        cells = [missing if pd.isna(value) is True else write(value) for value in values]
        title = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
        columns.append(Column(title, cells, name in numeric or values.dtype.kind in "iuf"))
    return columns


def text_table(
    frame: pd.DataFrame, formats: Mapping[Any, Format] | None = None, **options: Any
) -> str:
    """Return a table for a terminal. The options are those of `columns_of`.

    >>> print(text_table(pd.DataFrame({"asset": ["A", "B"], "share": [0.5, None]}), floats=".0%"))
    asset  share
    A        50%
    B          -
    """
    columns = columns_of(frame, formats, missing="-", **options)
    return "\n".join("  ".join(row).rstrip() for row in _padded_rows(columns))


def marked_up(columns: Sequence[Column], markup: Markup, *, escape: bool = True) -> str:
    """Return a Markdown or LaTeX table. Without `escape`, the cells may hold markup."""
    if escape:
        columns = [
            Column(escaped(title, markup), [escaped(cell, markup) for cell in cells], is_numeric)
            for title, cells, is_numeric in columns
        ]
    header, *body = _padded_rows(columns, narrowest=3)
    if markup == "markdown":
        rule = [
            ":".rjust(len(title), "-") if column.is_numeric else ":".ljust(len(title), "-")
            for title, column in zip(header, columns, strict=True)
        ]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))
    first, *rest = (" & ".join(row) + r" \\" for row in (header, *body))
    opening = r"\begin{tabular}{" + "".join("r" if c.is_numeric else "l" for c in columns) + "}"
    lines = [opening, r"\toprule", first, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _padded_rows(columns: Sequence[Column], narrowest: int = 0) -> list[tuple[str, ...]]:
    """Return the header and the rows, with each cell padded to its column's width."""
    padded = []
    for title, cells, is_numeric in columns:
        width = max(narrowest, len(title), *map(len, cells))
        padded.append([c.rjust(width) if is_numeric else c.ljust(width) for c in (title, *cells)])
    return list(zip(*padded, strict=True))


def escaped(text: str, markup: Markup) -> str:
    """Return text on one line, in which nothing is markup."""
    return (_markdown if markup == "markdown" else _latex)(" ".join(text.split()))


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", text).translate(_MARKDOWN_ENTITIES)


def _latex(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_LATEX)
    return re.sub(r"[^ -~]", _beyond_ascii, re.sub(r"(?<=-)-", "{}-", text))


def _beyond_ascii(match: re.Match[str]) -> str:
    """Return a character as pdfLaTeX can set it: itself, a Greek symbol, or else its code."""
    character = match[0]
    if character in _SET_AS_IS or _is_accented_latin(character):
        return character
    kind, _, name = unicodedata.name(character, "").lower().partition(" letter ")
    name = name.replace("lamda", "lambda")
    if kind.startswith("greek") and (name := name.title() if "capital" in kind else name) in _GREEK:
        return rf"$\{name}$"
    code = f"U+{ord(character):04X}"
    # XeLaTeX and LuaLaTeX set any character that the font has.
    return (
        rf"{{\ifdefined\Umathchar {character}\else {code}\fi}}" if character.isprintable() else code
    )


def _is_accented_latin(character: str) -> bool:
    """Say if a letter is an accented one of LaTeX's default fonts, which lack the ogonek."""
    parts = unicodedata.normalize("NFD", character)
    return character < "\u017f" and len(parts) > 1 and "\N{COMBINING OGONEK}" not in parts
