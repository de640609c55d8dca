"""The table of a paper: algorithms against data sets, with intervals and the best in bold."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from msbench._tables import Column, Markup, escaped, marked_up
from msbench.analysis import runs
from msbench.analysis.confidence_sets import SET_LEVEL
from msbench.analysis.estimates import adjusted, corrected
from msbench.analysis.ranking import common_cells, confidence_set, for_each
from msbench.analysis.runs import Names
from msbench.analysis.scores import Scores, pooled_scores, scores
from msbench.analysis.tables import TableFormat, check_form, format_table
from msbench.errors import InputError, argument, unknown

_MOST_CELLS = 20_000
_MOST_INLINE = 3  # columns whose intervals fit beside their means on a page
_NOTES = {
    "\N{DAGGER}": "Includes failed runs, which count as no better than any finished one.",
    "\N{DOUBLE DAGGER}": "Covers fewer cells than the other algorithms' means.",
    "\N{SECTION SIGN}": f"In the {SET_LEVEL:.0%} model confidence set, so it may be the best.",
}
_FAILED, _PARTIAL, _IN_SET = _NOTES


def crossed(
    cube: xr.Dataset,
    metrics: Sequence[str | None],
    rows: Names | None,
    columns: Names | None,
    *,
    baseline: str | None,
    overall: bool,
    level: float,
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Return a row for each mean, with the names that run down the table and those across it."""
    names = list(dict.fromkeys(runs.metric_name(cube, metric) for metric in metrics))
    if "dataset" in cube.coords and "dataset" not in cube.dims and "dataset" in (rows, columns):
        cube = cube.expand_dims("dataset", axis=1)
    down, across = _sides(cube, rows, columns, len(names))
    by = [axis for axis in runs.axes(cube) if axis in (*down, *across)]
    if np.prod([len(names), *(cube.sizes[dim] for dim in [*by, "algorithm"])]) > _MOST_CELLS:
        raise InputError(f"the table would have over {_MOST_CELLS:,} cells; select fewer first.")
    if overall and "dataset" not in by:
        raise InputError(f"{argument('overall')} needs `dataset` among the rows or the columns.")
    if baseline is not None:
        runs.check_labels(cube, [baseline])

    parts = []
    for name in names:
        scored = scores(cube, name)
        together = scored
        if scored.sign and (overall or "dataset" not in by):
            ranked = common_cells(scored.values, runs.contenders(cube))[1]
            together = pooled_scores(cube, scored, "auto", ranked)
        is_rank = together.pool == "rank"
        title = f"{name}, all days" if name in runs.of_all_days(cube) else name
        if "dataset" in by:
            parts.append(_means(cube, scored, by, baseline, level).assign(metric=title))
        if overall or "dataset" not in by:
            part = _means(cube, together, [a for a in by if a != "dataset"], baseline, level)
            title += ", mean rank" * (is_rank and not overall)
            parts.append(part.assign(metric=title, dataset="Mean rank" if is_rank else "Mean"))
    cells = pd.concat(parts, ignore_index=True)
    others = [name for name in (*down, *across) if name != "algorithm"]
    cells = cells[cells.groupby(others)["mean"].transform("count") > 0]
    if cells.empty:
        raise InputError(f"no run has a value of {', '.join(names)}.")
    return cells, down, across


def _sides(
    cube: xr.Dataset, rows: Names | None, columns: Names | None, n_metrics: int
) -> tuple[list[str], list[str]]:
    """Return the names that run down and across. What must appear and is not named is added."""
    down, across = (
        [runs.axis_name(name) for name in ([side] if isinstance(side, str) else side or [])]
        for side in (rows, columns)
    )
    choices = ["algorithm", *runs.axes(cube), "metric"]
    for name in (named := [*down, *across]):
        if name not in choices:
            raise unknown("row or column", name, choices)
        if named.count(name) > 1:
            raise InputError(f"{name} is named twice among the rows and the columns.")
    if "algorithm" not in named:
        (across if down and not across else down).append("algorithm")
    if "dataset" in choices and "dataset" not in named and not (down and across):
        (across if down else down).append("dataset")
    if "metric" not in named and (n_metrics > 1 or not (down and across)):
        (across if down else down).append("metric")
    return ["horizon"] * ("horizon" in choices and not named) + down, across


def _means(
    cube: xr.Dataset, scored: Scores, by: list[str], baseline: str | None, level: float
) -> pd.DataFrame:
    pooled, evidence = runs.pooled_axes(cube, by), scored.counted
    if baseline is None:
        result = scored.interval(evidence, pooled, level)
    else:
        result = scored.test(evidence - evidence.of(baseline), pooled, level)
        others = result.where(result["algorithm"] != baseline)
        result = corrected(others, adjusted(others["p"]), level).assign(mean=result["difference"])
    mean, covered = result["mean"], scored.values.notnull().any("seed").astype(int).sum(pooled)
    competes = mean["algorithm"].isin(runs.contenders(cube))
    is_partial = covered < covered.where(competes, 0).max("algorithm")
    signed = (scored.sign * mean).where(competes & ~is_partial).fillna(-np.inf)
    size = abs(mean).fillna(0).max("algorithm")
    table = result[["mean", "low", "high"]].assign(
        best=(signed == signed.max("algorithm")) & (signed > -np.inf) & bool(scored.sign),
        failed=runs.has_failed(cube).any(["seed", *pooled]),
        partial=is_partial,
        size=xr.ones_like(size) if scored.bounds.width == 1 else size,
    )
    frame = table.compute().to_dataframe([*by, "algorithm"]).assign(in_set=False)
    if evidence.daily is not None and scored.sign and competes.sum() > 1:
        sets = for_each(cube, by, lambda part: confidence_set(part, scored.name, SET_LEVEL))
        frame["in_set"] = frame.index.isin(sets.index[sets["in_set"].fillna(False)])
    return frame.reset_index()


def typeset(
    table: tuple[pd.DataFrame, list[str], list[str]],
    form: TableFormat,
    *,
    bold: Literal["best"] | None,
    intervals: bool,
    digits: int,
) -> str:
    check_form(form)
    if bold not in ("best", None):
        raise InputError(f"bold must be 'best' or None; got {bold!r}.")
    if not 0 < digits < 16:
        raise InputError(f"{argument('digits')} must lie between 1 and 15; got {digits}.")
    found: dict[tuple[Any, ...], dict[str, Any]] = {}
    cells, down, across = table
    records = cells.to_dict("records")
    for cell in records:
        row = tuple(runs.value_text(cell[name]) for name in down)
        found.setdefault(row, {})[_title(cell, across)] = cell
    titles = list(dict.fromkeys(_title(cell, across) for cell in records))
    if form == "csv":
        parts = ["mean", "low", "high"] if intervals else ["mean"]
        header = [t if part == "mean" else f"{t} {part}" for t in titles for part in parts]
        numbers = [
            [*row, *(line.get(title, {}).get(part, np.nan) for title in titles for part in parts)]
            for row, line in found.items()
        ]
        return format_table(pd.DataFrame(numbers, columns=[*down, *header]), form)

    lines = []
    for row, line in found.items():
        names = [escaped(text, form) for text in row]
        means = [_mean(line.get(title), form, bool(bold), digits) for title in titles]
        spans = [_span(line.get(title), form, digits) if intervals else "" for title in titles]
        if form == "latex" and len(titles) > _MOST_INLINE and any(spans):
            raised = [span and rf"\raisebox{{3pt}}{span}" for span in spans]
            lines += [[*names, *means], [*[""] * len(names), *raised]]
        else:
            lines.append(
                [*names, *(" ".join(both).strip() for both in zip(means, spans, strict=True))]
            )
    columns = [
        Column(escaped(title, form), [line[at] for line in lines], at >= len(down))
        for at, title in enumerate([*down, *titles])
    ]
    text = marked_up(columns, form, escape=False)
    marks = {mark for cell in records if pd.notna(cell["mean"]) for mark in _marks(cell)}
    notes = [escaped(f"{mark} {note}", form) for mark, note in _NOTES.items() if mark in marks]
    return text + "".join(f"\n{note}\n" for note in notes)


def _title(cell: dict[Any, Any], names: list[str]) -> str:
    plain = ("algorithm", "dataset", "metric")
    return ", ".join(cell[n] if n in plain else runs.describe({n: cell[n]}) for n in names)


def _marks(cell: dict[Any, Any]) -> str:
    return _FAILED * cell["failed"] + _PARTIAL * cell["partial"] + _IN_SET * cell["in_set"]


def _mean(cell: dict[str, Any] | None, form: Markup, bold: bool, digits: int) -> str:
    if cell is None or pd.isna(cell["mean"]):
        return ""
    text = _number(cell["mean"], cell["size"], form, digits)
    if bold and cell["best"]:
        text = rf"\textbf{{{text}}}" if form == "latex" else f"**{text}**"
    return text + escaped(_marks(cell), form)


def _span(cell: dict[str, Any] | None, form: Markup, digits: int) -> str:
    if cell is None or pd.isna(cell["low"]):
        return ""
    ends = ", ".join(_number(cell[end], cell["size"], form, digits) for end in ("low", "high"))
    return rf"{{\scriptsize [{ends}]}}" if form == "latex" else f"[{ends}]"


def _number(value: float, size: float, form: Markup, digits: int) -> str:
    """Return a number with the decimals that suit those of its `size`, so that rivals line up."""
    before_point = int(np.floor(np.log10(size))) + 1 if size > 0 else 0
    decimals = digits if before_point == 1 else max(digits - before_point, 0)
    is_plain = abs(before_point) < 7
    text = f"{value:z.{decimals}f}" if is_plain else f"{value:.{digits - 1}e}"
    return text.replace("-", "$-$") if form == "latex" else text
