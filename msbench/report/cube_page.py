"""The report of a cube: the conclusion, then the evidence for it."""

from typing import Any

import pandas as pd

from msbench._text import count, duration, number, some
from msbench.analysis import means, published, runs, timing
from msbench.report import over_time, standings
from msbench.report._columns import INTERVAL, add_table, spans, with_intervals
from msbench.report.conclusion import cautions, conclusion
from msbench.report.figures import Charts
from msbench.report.page import Page
from msbench.report.view import LEVEL, CubeView

_AXES = {
    "states": "the number of true states",
    "dims": "the number of assets",
    "ics": "the intra-cluster strength (how alike the days of one state are, so more is easier)",
    "horizon": "the number of rows that a forecast covers",
    "mode": "hindsight if a method sees all the data, or live if it sees only the past",
}


def cube_page(view: CubeView, charts: Charts) -> Page:
    page = Page(view.attributes.name or "Benchmark report", _subtitle(view))
    page.lead(*conclusion(view)).notes(cautions(view), warning=True)
    if meanings := [f"{axis} is {_AXES[axis]}" for axis in view.varying_axes if axis in _AXES]:
        page.text(f"Here {some(meanings)}.")
    if "leaderboard" in charts:
        standings.add_generators(page, view)
        standings.add_leaderboard(page, view, charts)
        standings.add_datasets(page, view, charts)
        over_time.add_days(page, view, charts)
        if view.has_grid:
            _winners(page, view, charts)
            _accuracy(page, view, charts)
        _sweeps(page, view, charts)
    over_time.add_states(page, view, charts)
    _other_metrics(page, view)
    _time(page, view, charts)
    _failures(page, view)
    _published(page, view, charts)
    _provenance(page, view)
    return page


def _subtitle(view: CubeView) -> str:
    sizes = view.cube.sizes
    parts = [count(sizes["algorithm"], "algorithm"), count(sizes["seed"], "seed")]
    if view.datasets:
        parts.insert(1, count(sizes["dataset"], "data set"))
    if axes := [axis for axis in view.varying_axes if axis != "dataset"]:
        parts.append(" \N{MULTIPLICATION SIGN} ".join(f"{a} ({sizes[a]})" for a in axes))
    coords, known = view.cube.coords, ("dataset", "horizon", *view.attributes.scenario.grid)
    if only := {a: coords[a].item() for a in known if a in coords and coords[a].size == 1}:
        parts.append(runs.describe(only))
    parts.append(f"{count(view.counts['ok'].sum(), 'run')} finished")
    parts[-1] += ", none failed" * view.failures.empty
    task = f"Task: {view.attributes.task or 'unknown'}"
    task += f", {some(view.modes)}" * view.is_live
    return " \N{MIDDLE DOT} ".join([task, *parts])


def _averaged(view: CubeView, kept: list[Any]) -> str:
    rest = [axis for axis in view.varying_axes if axis not in kept]
    return f" Averaged over {some(rest)}." if rest else ""


def _accuracy(page: Page, view: CubeView, charts: Charts) -> None:
    if "accuracy" not in charts:
        return
    caption = (
        f"{view.title}. Bands show the doubt that comes from the spread of the "
        f"runs. Point at a dot for its {INTERVAL}, which also allows for a failure that no run "
        "had. Click the legend to pick out algorithms, and again to let them go."
    )
    if view.counts[runs.FAILURE_NAMES].any(axis=None):
        caption += " A cross marks a mean that includes failures."
    caption += _averaged(view, [view.x_axis, *view.panel_axes])
    page.section("Across the grid").chart(charts["accuracy"], caption)


def _winners(page: Page, view: CubeView, charts: Charts) -> None:
    if "winners" not in charts:
        return
    caption = (
        "The best algorithm in each cell, and its mean. A solid tile is a clear win over every "
        "rival, corrected for the number of cells; a pale one could be chance, or is untested."
    )
    caption += _averaged(view, [view.x_axis, *view.panel_axes])
    page.section("Who wins where").chart(charts["winners"], caption)


def _sweeps(page: Page, view: CubeView, charts: Charts) -> None:
    curves = [chart for name, chart in charts.items() if name.startswith("sweep-")]
    if not curves:
        return
    page.section("Swept parameters").charts(curves, with_intervals(view, "Means over the grid"))
    if not (tuning := view.tuning).empty:
        columns = {
            "Chosen": tuning["chosen"],
            "Held out": tuning["held_out"],
            INTERVAL: spans(tuning),
            "Best in hindsight": tuning["best_in_hindsight"],
            "Its score": tuning["hindsight"],
        }
        caption = (
            "Chosen on the first half of the data; both scores are on the second. The "
            "held-out score is what tuning can be expected to give."
        )
        add_table(page, view, pd.DataFrame(columns), caption, tuning, index=False)


def _other_metrics(page: Page, view: CubeView) -> None:
    names = [name for name in view.metric_means if name not in (view.metric, standings.OWN_FILTER)]
    if not names:
        return
    order = view.board.index if view.metric else view.counts.index
    table = pd.DataFrame(_metric_column(view, name, []) for name in names).T.loc[order]
    page.section("Other metrics" if view.metric else "Metrics")
    caption = f"Means of the finished runs alone{', over all data sets' * bool(view.datasets)}."
    add_table(page, view, table, caption, view.counts)
    if view.datasets:
        table = pd.concat([_metric_column(view, name, ["dataset"]) for name in names], axis=1)
        table = table.loc[view.datasets, order, :].dropna(how="all")
        table = table.rename_axis(["Data set", "Algorithm"])
        page.table(table, floats=number, folded="By data set")


def _metric_column(view: CubeView, name: str, by: list[str]) -> pd.Series:
    """Return a metric's means under its title. Several p-values have no useful mean."""
    cube, title = view.cube, runs.long_name(view.cube, name)
    title += ", all days" * (name in view.of_all_days)
    averaged = ["seed", *runs.pooled_axes(cube, by)]
    if name.endswith("_p") and any(cube.sizes[dim] > 1 for dim in averaged):
        cube = cube.assign({name: (cube[name] < 1 - LEVEL).where(cube[name].notnull())})
        title += f": share under {1 - LEVEL:.2f}"
    elif not by:
        return view.metric_means[name].rename(title)
    return means.finished_mean(cube, name, by).to_series().rename(title)


def _time(page: Page, view: CubeView, charts: Charts) -> None:
    if not view.is_timed:
        return
    page.section("Time")
    if "frontier" in charts:
        caption = "The line joins the algorithms that no other beats on both counts."
        page.chart(charts["frontier"], caption)
    if "time" in charts and view.has_grid:
        caption = "Along each axis, averaged over the others. A timeout counts as its limit."
        page.chart(charts["time"], caption)

    seconds = view.summary("seconds", []).set_index("algorithm")["mean"]
    times = {"Time per run": seconds}
    caption = f"On {view.processors[0]}." if len(view.processors) == 1 else ""
    if len(view.processors) > 1:
        caption = "Each processor's column covers only the runs that it was given."
        times = {"All processors": seconds}
        for model in view.processors:
            part = timing.on_processor(view.cube, model)
            times[model] = means.finished_mean(part, "seconds").to_series()
    powers = {
        f"Power of {axis}": view.scaling.loc[axis, "exponent"]
        for axis in timing.size_axes(view.cube)
        if view.has_grid
    }
    if not powers and len(times) == 1 and "frontier" in charts:  # The table would add nothing.
        return
    if powers:
        caption += " Time grows as an axis to the power shown: 1 is linear, and 2 quadratic."
    table = pd.DataFrame(times | powers).loc[seconds.dropna().sort_values().index]
    formats = dict.fromkeys(times, duration)
    add_table(page, view, table, caption, view.counts, formats=formats, floats="z.2f")


def _failures(page: Page, view: CubeView) -> None:
    if view.failures.empty:
        return
    page.section("Failures")
    table = view.failures[["algorithm", "status", "runs", "message", "first"]]
    table = table.rename(columns=str.capitalize).rename(columns={"First": "First at"})
    caption = "Errors that differ only in their numbers are grouped."
    add_table(page, view, table, caption, max_rows=200)


def _published(page: Page, view: CubeView, charts: Charts) -> None:
    if view.published.empty:
        return
    distance = published.distance_from_published(view.published)
    titles = {"table": "Table", "cells": "Cells", "published": "Published", "mean": "Ours"}
    titles["mean_absolute_difference"] = "Mean absolute difference"
    page.section("Published tables").text(
        "These markets are made as in Singo's dissertation on market state discovery. Its results "
        "for 3 to 5 states rest on few data sets and on chains that it does not print, so expect "
        "agreement in pattern, not in digits."
    )
    caption = "Mean adjusted Rand index."
    if improved := distance.index[~distance["replica"]].tolist():
        caption += (
            f" Not a replica of the published method, and so meant to differ: {some(improved)}."
        )
    table = distance[list(titles)].rename(columns=titles)
    add_table(page, view, table, caption, distance, floats="z.3f")
    page.chart(charts["published"], "Each dot is a cell. On the line, ours equals the published.")
    cells = view.published
    columns = {
        "Published": cells["published"],
        "Its deviation": cells["published_sd"],
        "Ours": cells["mean"],
        INTERVAL: spans(cells),
        "Difference": cells["difference"],
    }
    formats = dict.fromkeys(["Published", "Ours", "Difference"], "z.3f")
    add_table(page, view, pd.DataFrame(columns), "", cells, formats=formats, folded="Cell by cell")


def _provenance(page: Page, view: CubeView) -> None:
    cube, scenario = view.cube, view.attributes.scenario
    sources = {
        f"Data set {label}": scenario.datasets.get(label, {}) for label in runs.datasets(cube)
    }
    facts = {
        title: runs.describe({name: value for name, value in data.items() if value is not None})
        for title, data in (sources or {"Data": scenario.data}).items()
    }
    if view.is_live:
        facts["Evaluation"] = runs.describe(view.evaluation)
    selected = [name for name in scenario.grid if name in cube.coords]
    for axis in dict.fromkeys([*selected, *runs.axes_within_dataset(cube)]):
        values = [runs.value_text(value) for value in cube[axis].values.ravel().tolist()]
        facts[f"Axis {axis}"] = ", ".join(
            values if len(values) < 30 else [*values[:3], "...", values[-1]]
        )
    facts["Time limit"] = duration(scenario.timeout) if scenario.timeout else "none"
    facts["Processors"] = "; ".join(view.processors)
    latest, earlier = view.attributes.versions.items(), view.attributes.earlier_versions
    facts["Versions"] = ", ".join(f"{k} {v}" for k, v in latest)
    if others := {f"{k} {v}" for each in earlier for k, v in each.items() - latest}:
        facts["Versions of some other runs"] = ", ".join(sorted(others))
    table = pd.DataFrame(facts.items(), columns=["What", "Value"])
    page.section("Provenance").table(table, folded="Data, settings and versions")
    rows = [
        (label, algorithm.method, str(algorithm.version), runs.describe(algorithm.params))
        for label, algorithm in view.attributes.identity.algorithms.items()
        if label in view.counts.index
    ]
    table = pd.DataFrame(rows, columns=["Algorithm", "Method", "Version", "Parameters"])
    add_table(page, view, table, folded="Algorithms and their parameters")
