"""Tables as CSV, Markdown and LaTeX, in which labels and messages stay text."""

import re
import unicodedata
from io import StringIO
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import xarray as xr

from msbench._text import padded
from msbench.data.tables import write_csv
from msbench.errors import InputError, unknown

TableFormat = Literal["csv", "markdown", "latex"]
SUFFIXES: dict[str, TableFormat] = {".csv": "csv", ".md": "markdown", ".tex": "latex"}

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


def format_table(
    table: pd.DataFrame | xr.Dataset, form: TableFormat = "markdown", *, digits: int = 3
) -> str:
    r"""Return any result of the analysis as text.

    Parameters
    ----------
    table : DataFrame or xarray.Dataset
        The result.
    form : "markdown", "latex" or "csv"
        The format. LaTeX needs the booktabs package.
    digits : int
        The digits shown. CSV keeps them all.

    Returns
    -------
    str
        The table.

    Examples
    --------
    >>> print(format_table(pd.DataFrame({"label": ["a|b"], "mean": [0.12345]})), end="")
    | label |  mean |
    | :---- | ----: |
    | a\|b  | 0.123 |
    """
    frame = _flat(table)
    if form == "csv":
        text: Any = StringIO()
        write_csv(frame, text)
        return text.getvalue()
    rows = [list(frame.columns), *frame.itertuples(index=False)]
    cells = [[escaped(_text(cell, digits), form) for cell in row] for row in rows]
    return ruled(cells, [dtype.kind in "iuf" for dtype in frame.dtypes], form)


def escaped(text: str, form: TableFormat) -> str:
    """Return text on one line, in which nothing is markup."""
    if form not in SUFFIXES.values():
        raise unknown("table format", form, SUFFIXES.values())
    return (_markdown if form == "markdown" else _latex)(" ".join(text.split()))


def ruled(cells: list[list[str]], is_numeric: list[bool], form: TableFormat) -> str:
    """Return escaped cells, the header first, as a Markdown or LaTeX table."""
    header, *body = padded(cells, is_numeric, narrowest=3)
    if form == "markdown":
        dashes = ["-" * (len(title) - 1) for title in header]
        rule = [f"{d}:" if right else f":{d}" for d, right in zip(dashes, is_numeric, strict=True)]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))
    first, *rest = (" & ".join(row) + r" \\" for row in (header, *body))
    opening = r"\begin{tabular}{" + "".join("r" if right else "l" for right in is_numeric) + "}"
    lines = [opening, r"\toprule", first, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def write_table(table: pd.DataFrame | xr.Dataset, path: str | Path, *, digits: int = 3) -> Path:
    """Write any result of the analysis to a file.

    Parameters
    ----------
    table : DataFrame or xarray.Dataset
        The result.
    path : str or Path
        The file, whose suffix (.csv, .md or .tex) chooses the format.
    digits : int
        The digits shown. CSV keeps them all.

    Returns
    -------
    Path
        The file written.
    """
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot save a table as {path.name!r}; use .csv, .md or .tex.")
    text = format_table(table, SUFFIXES[path.suffix.lower()], digits=digits)
    path.write_text(text, encoding="utf-8")
    return path


def _flat(table: pd.DataFrame | xr.Dataset) -> pd.DataFrame:
    if isinstance(table, xr.Dataset):
        table = table.compute()
        table = table.to_dataframe() if table.dims else table.to_pandas().to_frame().T
    plain_index = table.index.name is None and table.index.dtype.kind in "iu"
    return table.reset_index(drop=plain_index).rename(columns=str)


def _text(cell: Any, digits: int) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        large = 10**digits - 0.5 <= abs(float(cell)) < 1e15
        return f"{cell:.0f}" if large else f"{cell:.{digits}g}"
    return str(cell)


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
