"""The sections of a cube's report that rank algorithms: over all data sets, and on each."""

import numpy as np
import pandas as pd

from msbench._tables import Format
from msbench._text import duration, some
from msbench.analysis import means, runs
from msbench.analysis.confidence_sets import SET_LEVEL
from msbench.analysis.ranking import clearly_behind
from msbench.report._columns import INTERVAL, add_table, spans, with_intervals
from msbench.report.figures import Charts
from msbench.report.page import Page
from msbench.report.view import ALL, JUDGED, LEVEL, CubeView, in_sentence

OWN_FILTER = "own_filter"
# A method that never claims states would look flawless on false claims alone, and one that is told
# how many to find would look reckless. So each table also has one of these, with its meaning.
_CLAIMS = ("claims_states", "Claims", "runs that claim states")
_JUDGED = (JUDGED, "Judged", "runs whose labels pass one judge, the same for all methods")
_GENERATORS = {
    "planted": "Planted: known states, put into real returns",
    "stateless": "Stateless: markets with no states",
    "dated": "Dated: real regimes, whose dates are known",
}
_IN_SET = f"In the {SET_LEVEL:.0%} confidence set"


def _method(view: CubeView) -> str:
    """Return how runs were scored, and what their intervals rest on."""
    text = ""
    if view.is_live:
        text = (
            "Live, each method was fitted on the past only, and scored on the rows after a "
            f"warm-up of {view.evaluation['warm_up']:,}. "
        )
        own = view.metric_means.get(OWN_FILTER, pd.Series(dtype=float))
        if len(borrowers := own.index[own < 1]):
            text += "For want of its own, each of these got a filter built from its labels: "
            text += f"{', '.join(borrowers)}. "
    if view.has_days:
        return f"{text}Intervals and tests come from blocks of days, or from enough new markets."
    if view.shared:
        return f"{text}Seeds that share their data give no interval and no test."
    return text.strip()


def add_leaderboard(page: Page, view: CubeView, charts: Charts) -> None:
    board, mean = view.board, "Mean rank" if view.by_rank else "Mean"
    columns = {mean: board["mean"], INTERVAL: spans(board), "Place": board["place"]}
    if view.gains is not None:  # Intervals of the means mostly reflect the market, not the rivals.
        gains = view.gains.reindex(board.index)
        columns = {"Place": board["place"], mean: board["mean"], "Gain": gains["difference"]}
        columns[INTERVAL] = spans(gains)
    if "in_set" in board:
        columns[_IN_SET] = board["in_set"]
    if board[runs.FAILURE_NAMES].any(axis=None):
        columns["Mean of OK runs"] = board["mean_ok"]
    if board["gap"].notna().any():
        columns |= {"Gap to leader": board["gap"], "p": board["p_adjusted"]}
    if not view.is_tested:
        columns = {name: cells for name, cells in columns.items() if name not in (INTERVAL, "p")}
    share = f"Of {runs.ceiling(view.cube)}"
    if view.shares is not None:
        columns[share] = view.shares
    if "forecast_age" in board:
        columns["Oldest forecast, in rows"] = board["forecast_age"]
    if view.is_timed:
        columns["Time"] = board["seconds"]
    formats: dict[str, Format] = {share: ".0%", "Time": duration, "p": _p}
    caption = f"{view.title}: {'higher' if view.sign > 0 else 'lower'} is better."
    if view.gains is not None:
        caption += f" The gain is over {view.baseline}."
    if view.by_rank:
        caption += " Its scale differs between data sets, so they are pooled by rank; 1 is best."
    caption += " Cells weigh equally. The gap is paired, on the markets that both ran"
    caption += ", and p allows for every pair." if view.is_tested else "."
    if view.oracles:
        caption += f" Told the truth, and so not ranked: {some(view.oracles)}."
    page.section("Leaderboard, all pooled" if view.parts or len(view.places) > 1 else "Leaderboard")
    if method := _method(view):
        page.text(method)
    add_table(page, view, pd.DataFrame(columns, board.index), caption, board, formats=formats)
    caption = "Means" if view.gains is None else f"Paired gains over {view.baseline}"
    caption += f", with {INTERVAL}s." if view.is_tested else "."
    caption += " An arrow marks a value off the scale." * (view.gains is not None)
    if len(view.shown) < len(view.contenders):
        caption += (
            f" Figures show {len(view.shown)} of the {len(view.contenders)} algorithms: the "
            "leading ones, with each sweep at its best in hindsight."
        )
    page.chart(charts["leaderboard"], caption)


def _p(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def add_generators(page: Page, view: CubeView) -> None:
    if view.by_generator:
        page.section("By generator")
    for generator, part in view.by_generator.items():
        name, title, meaning = _CLAIMS if part.metric == view.metric else _JUDGED
        columns = {}
        for cell, cube in runs.cells(part.cube, [axis for axis in part.axes if axis == "mode"]):
            found = means.summary(cube, part.metric, (), LEVEL, "worst").compute().to_dataframe()
            mode = "".join(f", {each}" for each in cell.values())
            columns[f"Mean{mode}"] = found["mean"]
            if found["low"].notna().any():
                columns[INTERVAL + mode] = spans(found)
            if name in part.metric_means:
                columns[title + mode] = means.finished_mean(cube, name).to_series()
        table = pd.DataFrame(columns).loc[part.board["mean"].dropna().index]
        caption = (
            f"{part.title}: {'higher' if part.sign > 0 else 'lower'} is better. "
            + f"{title} is the share of {meaning}. " * (name in part.metric_means)
            + f"Means are over {', '.join(runs.datasets(part.cube))}, without any skipped runs."
        )
        add_table(page.heading(_GENERATORS.get(generator, generator)), view, table, caption)


def add_datasets(page: Page, view: CubeView, charts: Charts) -> None:
    """Rank the algorithms on each data set, and at each horizon."""
    if len(view.places) < 2 and not view.boards:
        return
    what = f"gain over {view.baseline}" if view.baseline else f"mean of {in_sentence(view.title)}"
    stars = "the model confidence set" if view.has_days else "all that are not clearly behind"
    page.section("Places").text(
        f"Each place is followed by the {what}. Where there is a test, stars mark {stars}: "
        "those that could be the best."
    )
    for at, boards in view.places.items():
        table = pd.DataFrame({name: _places(view, board) for name, board in boards.items()})
        table = table.loc[boards[ALL].index].dropna(how="all")
        if boards[ALL].attrs["pool"] == "rank":
            table = table.rename(columns={ALL: f"{ALL}, by mean rank"})
        if len(boards) > len(table):
            table = table.T.rename_axis("Data set")
        add_table(page.heading(f"Places{at}") if at else page, view, table)
    if "datasets" in charts:
        caption = with_intervals(view, f"The {what}{next(iter(view.places))}")
        page.chart(charts["datasets"], f"{caption} Each data set has its own scale.")


def _places(view: CubeView, board: pd.DataFrame) -> pd.Series:
    is_tested = board["p_adjusted"][board["place"] > 0].notna().any()
    could_be_best = board.get("in_set", ~clearly_behind(board) & is_tested)
    scores = board["mean"]
    if view.baseline and board.attrs["pool"] != "rank":
        scores = view.sign * (scores - scores[view.baseline])
    largest = np.nan_to_num(scores.abs().max()) or 1
    decimals = max(1 - int(np.floor(np.log10(largest))), 3 if largest < 10 else 0)
    stars = could_be_best.map({True: "*"}).fillna("")
    return board["place"].astype("string") + stars + scores.map(f" ({{:z,.{decimals}f}})".format)
