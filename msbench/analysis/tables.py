"""Tables as CSV, Markdown and LaTeX, in which labels and messages stay text."""

from functools import partial
from io import StringIO
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import xarray as xr

from msbench._tables import columns_of, marked_up
from msbench.data.tables import write_csv
from msbench.errors import InputError, unknown

TableFormat = Literal["csv", "markdown", "latex"]
SUFFIXES: dict[str, TableFormat] = {".csv": "csv", ".md": "markdown", ".tex": "latex"}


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
    check_form(form)
    frame = _flat(table)
    if form == "csv":
        text: Any = StringIO()
        write_csv(frame, text)
        return text.getvalue()
    formats = dict.fromkeys(frame, partial(_text, digits=digits))
    return marked_up(columns_of(frame, formats, missing=""), form)


def check_form(form: TableFormat) -> None:
    if form not in SUFFIXES.values():
        raise unknown("table format", form, SUFFIXES.values())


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
    """Return a cell with no thousands separators, which a paper's style may forbid."""
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        large = 10**digits - 0.5 <= abs(float(cell)) < 1e15
        return f"{cell:.0f}" if large else f"{cell:.{digits}g}"
    return str(cell)
