"""The report of a cube: the conclusion, then the evidence for it."""

from typing import Any

import pandas as pd

from msbench._text import count
from msbench.analysis import means, published, runs, timing
from msbench.report.conclusion import cautions, conclusion, duration, listed, number, span
from msbench.report.figures import Charts
from msbench.report.page import Page
from msbench.report.view import LEVEL, Study

_INTERVAL = f"{LEVEL:.0%} interval"
_COUNT_TITLES = {"ok": "OK", "failed": "Failed", "timeout": "Timed out", "crashed": "Crashed"}
_COUNT_TITLES |= {"pending": "Pending", "skipped": "Skipped"}


def cube_page(study: Study, charts: Charts) -> Page:
    cube = study.cube
    page = Page(cube.attrs.get("name") or "Benchmark report", _subtitle(study))
    page.lead(*conclusion(study)).notes(cautions(study), warning=True)
    if "leaderboard" in charts:
        _leaderboard(page, study, charts)
        _accuracy(page, study, charts)
        _winners(page, study, charts)
        _sweeps(page, study, charts)
    _other_metrics(page, study)
    _time(page, study, charts)
    _failures(page, study)
    _published(page, study, charts)
    _provenance(page, study)
    return page


def _subtitle(study: Study) -> str:
    sizes = study.cube.sizes
    parts = [count(sizes["algorithm"], "algorithm"), count(sizes["seed"], "seed")]
    if study.axes:
        parts.append(" \N{MULTIPLICATION SIGN} ".join(f"{a} ({sizes[a]})" for a in study.axes))
    parts.append(f"{count(study.counts['ok'].sum(), 'run')} finished")
    return " \N{MIDDLE DOT} ".join([f"Task: {study.cube.attrs.get('task', 'unknown')}", *parts])


def _with_counts(table: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the count of runs of each status that occurs, and always of failures."""
    titles = {n: t for n, t in _COUNT_TITLES.items() if n in ("ok", "failed") or counts[n].any()}
    beside = counts[list(titles)].rename(columns=titles).reindex(table.index)
    return pd.concat([table, beside], axis=1)


def _spans(table: pd.DataFrame, low: str = "low", high: str = "high") -> list[str]:
    return [span(*ends) for ends in zip(table[low], table[high], strict=True)]


def _averaged(study: Study, kept: list[Any]) -> str:
    rest = [axis for axis in study.varying_axes if axis not in kept]
    return f" Averaged over {listed(rest)}." if rest else ""


def _leaderboard(page: Page, study: Study, charts: Charts) -> None:
    board = study.board
    columns = {"Mean": board["mean"], _INTERVAL: _spans(board), "Place": board["place"]}
    if board[runs.FAILURE_NAMES].any(axis=None):
        columns["Mean of OK runs"] = board["mean_ok"]
    if board["gap"].notna().any():
        columns |= {"Gap to leader": board["gap"], "p": board["p_adjusted"]}
    if study.shares is not None:
        columns["Of ceiling"] = study.shares
    if study.is_timed:
        columns["Time"] = board["seconds"]
    table = _with_counts(pd.DataFrame(columns, board.index), board).rename_axis("Algorithm")
    formats: dict[str, Any] = dict.fromkeys(["Mean", "Mean of OK runs", "Gap to leader"], number)
    formats |= {"Of ceiling": ".0%", "Time": duration}
    formats["p"] = lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"
    caption = (
        f"{study.title}: {'higher' if study.sign > 0 else 'lower'} is better. Cells weigh equally. "
        "The gap is paired, on the markets that both ran, and p is corrected for every pair."
    )
    if study.yardsticks:
        caption += f" Told the truth, and so not ranked: {listed(study.yardsticks)}."
    page.section("Leaderboard").table(table, caption, formats=formats, colours=study.colours)
    caption = f"Means with {_INTERVAL}s."
    if len(study.shown) < len(study.contenders):
        caption += (
            f" Figures show {len(study.shown)} of the {len(study.contenders)} algorithms: the "
            "leading ones, with each sweep at its best in hindsight."
        )
    page.chart(charts["leaderboard"], caption)


def _accuracy(page: Page, study: Study, charts: Charts) -> None:
    if "accuracy" not in charts:
        return
    caption = (
        f"{study.title}: means with {_INTERVAL}s, which allow for outcomes that few seeds "
        "miss. Hover for values and counts of runs; click the legend to pick out an algorithm."
    )
    if study.counts[runs.FAILURE_NAMES].any(axis=None):
        caption += " A cross marks a mean that includes failures."
    caption += _averaged(study, [study.x_axis, *study.panel_axes])
    page.section("Across the grid").chart(charts["accuracy"], caption)


def _winners(page: Page, study: Study, charts: Charts) -> None:
    if "winners" in charts or "ranks" in charts:
        page.section("Who wins where")
    if "winners" in charts:
        caption = (
            "The best algorithm in each cell, and its mean. A solid tile is a clear win over every "
            "rival, corrected for the number of cells; a pale one could be chance."
        )
        page.chart(charts["winners"], caption + _averaged(study, [study.x_axis, *study.panel_axes]))
    if study.ranks is not None:
        first = study.ranks.iloc[0]
        caption = (
            f"Ranks on the {count(int(first['n']), 'market')} that all ran, with failures last. "
            f"Each bar is as long as the critical difference, {first['critical_difference']:.2f}: "
            f"algorithms whose bars do not overlap differ at the {1 - LEVEL:.0%} level."
        )
        page.chart(charts["ranks"], caption)


def _sweeps(page: Page, study: Study, charts: Charts) -> None:
    curves = [chart for name, chart in charts.items() if name.startswith("sweep-")]
    if not curves:
        return
    page.section("Swept parameters").charts(curves, f"Means over the grid, with {_INTERVAL}s.")
    if not (tuning := study.tuning).empty:
        columns = {
            "Chosen": tuning["chosen"],
            "Held out": tuning["held_out"],
            _INTERVAL: _spans(tuning),
            "Best in hindsight": tuning["best_in_hindsight"],
            "Its score": tuning["hindsight"],
        }
        page.table(
            _with_counts(pd.DataFrame(columns), tuning),
            "Chosen on the first half of the seeds; both scores are on the second half. The "
            "held-out score is what tuning can be expected to give.",
            formats={"Held out": number, "Its score": number},
            index=False,
        )


def _other_metrics(page: Page, study: Study) -> None:
    columns = {}
    for name in runs.metrics(study.cube):
        if name not in (study.metric, "seconds"):
            mean = means.finished_mean(study.cube, name).to_series()
            if mean.notna().any():
                columns[runs.long_name(study.cube, name)] = mean
    if columns:
        order = study.board.index if study.metric else study.counts.index
        table = _with_counts(pd.DataFrame(columns).loc[order], study.counts)
        page.section("Other metrics" if study.metric else "Metrics").table(
            table.rename_axis("Algorithm"),
            "Means of the finished runs alone.",
            formats=dict.fromkeys(columns, number),
            colours=study.colours,
        )


def _time(page: Page, study: Study, charts: Charts) -> None:
    if not study.is_timed:
        return
    page.section("Time")
    if "frontier" in charts:
        caption = "The line joins the algorithms that no other beats on both counts."
        page.chart(charts["frontier"], caption)
    if "time" in charts:
        caption = "Along each axis, averaged over the others. A timeout counts as its limit."
        page.chart(charts["time"], caption)

    seconds = study.summary("seconds", []).set_index("algorithm")["mean"]
    times = {"Time per run": seconds}
    caption = f"On {study.processors[0]}." if len(study.processors) == 1 else ""
    if len(study.processors) > 1:
        caption = "Each processor's column covers only the runs that it was given."
        times = {"All processors": seconds}
        for model in study.processors:
            part = timing.on_processor(study.cube, model)
            times[model] = means.finished_mean(part, "seconds").to_series()
    powers = {
        f"Power of {axis}": study.scaling.loc[axis, "exponent"]
        for axis in timing.size_axes(study.cube)
    }
    if powers:
        caption += " Time grows as an axis to the power shown: 1 is linear, and 2 quadratic."
    table = pd.DataFrame(times | powers).loc[seconds.dropna().sort_values().index]
    page.table(
        _with_counts(table, study.counts).rename_axis("Algorithm"),
        caption,
        formats=dict.fromkeys(times, duration) | dict.fromkeys(powers, "z.2f"),
        colours=study.colours,
    )


def _failures(page: Page, study: Study) -> None:
    page.section("Failures")
    if study.failures.empty:
        page.text("No run failed, timed out or crashed.")
        return
    table = study.failures[["algorithm", "status", "runs", "message", "first"]]
    table = table.rename(columns=str.capitalize).rename(columns={"First": "First at"})
    page.table(
        table,
        "Errors that differ only in their numbers are grouped.",
        colours=study.colours,
        max_rows=200,
    )


def _published(page: Page, study: Study, charts: Charts) -> None:
    if study.published.empty:
        return
    distance = published.distance_from_published(study.published)
    titles = {"table": "Table", "cells": "Cells", "published": "Published", "mean": "Ours"}
    titles["mean_absolute_difference"] = "Mean absolute difference"
    formats = dict.fromkeys(["Published", "Ours", "Mean absolute difference", "Difference"], "z.3f")
    page.section("Published tables").text(
        "These markets are made as in Singo's dissertation on market state discovery. Its results "
        "for 3 to 5 states rest on few data sets and on chains that it does not print, so expect "
        "agreement in pattern, not in digits."
    )
    caption = "Mean adjusted Rand index."
    if improved := distance.index[~distance["replica"]].tolist():
        caption += (
            f" Not a replica of the published method, and so meant to differ: {listed(improved)}."
        )
    table = _with_counts(distance[list(titles)].rename(columns=titles), distance)
    page.table(table.rename_axis("Algorithm"), caption, formats=formats, colours=study.colours)
    page.chart(charts["published"], "Each dot is a cell. On the line, ours equals the published.")
    cells = study.published
    columns = {
        "Published": cells["published"],
        "Its deviation": cells["published_sd"],
        "Ours": cells["mean"],
        _INTERVAL: _spans(cells),
        "Difference": cells["difference"],
    }
    table = _with_counts(pd.DataFrame(columns), cells)
    page.table(table, formats=formats, colours=study.colours, folded="Cell by cell")


def _provenance(page: Page, study: Study) -> None:
    cube = study.cube
    scenario, identity = cube.attrs.get("scenario", {}), cube.attrs.get("identity", {})
    data = {name: value for name, value in scenario.get("data", {}).items() if value is not None}
    facts = {"Data": runs.describe(data)}
    selected = [name for name in scenario.get("grid", {}) if name in cube.coords]
    for axis in dict.fromkeys([*selected, *study.axes]):
        values = [runs.value_text(value) for value in cube[axis].values.ravel().tolist()]
        facts[f"Axis {axis}"] = ", ".join(
            values if len(values) < 30 else [*values[:3], "...", values[-1]]
        )
    facts["Time limit"] = duration(limit) if (limit := scenario.get("timeout")) else "none"
    facts["Processors"] = "; ".join(study.processors)
    facts["Versions"] = ", ".join(f"{k} {v}" for k, v in cube.attrs.get("versions", {}).items())
    page.section("Provenance").table(pd.DataFrame(facts.items(), columns=["What", "Value"]))
    known = identity.get("algorithms", {})
    rows = [
        (
            label,
            entry.get("method"),
            str(entry.get("version")),
            runs.describe(entry.get("params", {})),
        )
        for label, entry in known.items()
        if label in study.counts.index
    ]
    table = pd.DataFrame(rows, columns=["Algorithm", "Method", "Version", "Parameters"])
    page.table(table, colours=study.colours, folded="Algorithms and their parameters")
