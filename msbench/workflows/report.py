"""Write a cube's report, and on request its figures and tables as files."""

import logging
import re
from pathlib import Path

import pandas as pd
import xarray as xr

from msbench.analysis import write_table
from msbench.analysis.tables import SUFFIXES
from msbench.cube.opening import load_if_small
from msbench.errors import InputError, argument, local_path
from msbench.report.conclusion import cautions, conclusion
from msbench.report.cube_page import cube_page
from msbench.report.figures import all_figures, save
from msbench.report.view import CubeView


def report(
    cube: str | Path | xr.Dataset,
    out: str | Path,
    *,
    metric: str | None = None,
    figures: str | Path | None = None,
    tables: str | Path | None = None,
) -> list[str]:
    """Write the report of a cube, or of a selection of one, and return its conclusion.

    Parameters
    ----------
    cube : str, Path or xarray.Dataset
        The cube.
    out : str or Path
        The HTML file to write.
    metric : str, optional
        The metric to rank on. The default is the task's headline.
    figures : str or Path, optional
        A folder that gets each figure as PNG and PDF.
    tables : str or Path, optional
        A folder that gets each table as CSV, Markdown and LaTeX.

    Returns
    -------
    list of str
        The sentences of the conclusion, followed by any cautions.
    """
    out = local_path(out)
    figures, tables = (folder and local_path(folder) for folder in (figures, tables))
    dataset = cube if isinstance(cube, xr.Dataset) else load_if_small(cube)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        option = argument("out")
        raise InputError(f"{option} must name an HTML file, such as report.html; got {str(out)!r}.")
    for folder in filter(None, (out.parent, figures, tables)):
        Path(folder).mkdir(parents=True, exist_ok=True)

    view = CubeView(dataset, metric)
    charts = all_figures(view)
    if figures:
        for stem, chart in zip(_file_stems(list(charts)), charts.values(), strict=True):
            for suffix in (".png", ".pdf"):
                save(chart, Path(figures, stem + suffix))
    cube_page(view, charts).write(out)  # After the figures, which may be refused.
    if tables:
        for name, table in _tables(view).items():
            for suffix in SUFFIXES:
                write_table(table, Path(tables, name + suffix))
    logging.getLogger(__name__).info(f"Wrote {out}.")
    return [*conclusion(view), *cautions(view)]


def _file_stems(names: list[str]) -> list[str]:
    """Return a distinct, plain file name for each name, though users' labels are part of them."""
    stems: list[str] = []
    for name in names:
        stem = re.sub(r"[^\w-]+", "_", name)[:80].lower()
        stems.append(f"{stem}-{len(stems)}" if stem in stems else stem)
    return stems


def _tables(view: CubeView) -> dict[str, pd.DataFrame]:
    tables = {"counts": view.counts, "failures": view.failures, "published": view.published}
    if view.is_timed:
        tables["scaling"] = view.scaling
    if view.metric:
        tables |= {
            "leaderboard": view.board,
            "cells": view.summary(view.metric, view.axes),
            "winners": view.winners,
            "ranks": view.ranks,
            "tuning": view.tuning,
            "frontier": view.frontier,
            "datasets": pd.concat(view.boards, names=["dataset"]) if view.boards else None,
            "periods": view.periods,
            "calibration": view.calibration,
        }
    return {name: table for name, table in tables.items() if table is not None and len(table)}
