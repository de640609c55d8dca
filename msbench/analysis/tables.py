"""Tables as CSV, Markdown and LaTeX, in which labels and messages stay text."""

import re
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
    }
)


def format_table(
    table: pd.DataFrame | xr.Dataset, form: TableFormat = "markdown", *, digits: int = 3
) -> str:
    r"""Return any result as text. CSV keeps every digit; LaTeX needs the booktabs package.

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
    if form not in SUFFIXES.values():
        raise unknown("table format", form, SUFFIXES.values())
    escape = _markdown if form == "markdown" else _latex
    is_numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
    rows = [list(frame.columns), *frame.itertuples(index=False)]
    cells = [[escape(" ".join(_text(cell, digits).split())) for cell in row] for row in rows]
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
    """Write any result as .csv, .md or .tex, according to the path's suffix."""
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
    return text.translate(_LATEX)
