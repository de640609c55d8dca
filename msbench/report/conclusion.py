"""A cube's conclusion in words, claiming no more than its tests support."""

from collections import Counter

import numpy as np
import pandas as pd

from msbench._text import count, duration, number, some, span
from msbench.analysis import ranking, runs, sweeps
from msbench.analysis.confidence_sets import SET_LEVEL
from msbench.analysis.estimates import FEW_DAYS, FEW_SEEDS
from msbench.errors import argument
from msbench.report.view import ALL, JUDGED, LEVEL, CubeView, in_sentence

_MOST_CELLS = 4


def conclusion(view: CubeView) -> list[str]:
    """Return a few paragraphs, the most important first."""
    if not view.counts["ok"].any():
        return ["No run has finished successfully, so there is nothing to conclude yet."]
    option = argument("metric")
    if not view.sign:
        return [f"No value of {view.asked} is better than another. To rank, choose a {option}."]
    if view.metric is None or view.ranked.empty:
        return [
            f"No algorithm has a value of {view.asked}, so none is ranked.",
            "That is so when the data have no known truth, as with real prices. What the runs "
            f"found and what they cost is below; to rank them, choose another {option}.",
        ]
    overall = f"{_leader(view)} {_rivals(view)}"
    if view.parts:  # Their pooled mean would mix unlike questions.
        paragraphs = [
            f"On {name}, {_leader(part)} {_rivals(part)} {_judged(part)}"
            for name, part in view.parts.items()
        ]
    elif len(view.places) > 1 and len(view.ranked) > 1:
        paragraphs = [*_by_horizon(view), f"With everything pooled, {overall}"]
    else:
        paragraphs = [overall, _by_dataset(view, view.boards)]
    paragraphs += of_added(view)
    paragraphs += [part(view) for part in (_stale, _where, _cost, _tuned)]
    return [paragraph.strip() for paragraph in paragraphs if paragraph]


def cautions(view: CubeView) -> list[str]:
    """Return what a reader must know before trusting the means."""
    totals = view.counts.sum()
    planned = totals.sum() - totals["skipped"]
    notes = []
    if totals["pending"]:
        notes.append(f"{totals['pending']:,} of {planned:,} runs are still pending.")
    if failed := totals[runs.FAILURE_NAMES].sum():
        labels = view.counts.index[view.counts[runs.FAILURE_NAMES].any(axis=1)]
        note = f"{failed:,} of {planned:,} runs failed, timed out or crashed, in {some(labels)}."
        if view.metric:
            penalty = view.board.attrs["failure_counts_as"]
            value = "" if np.isnan(penalty) else f"{number(penalty)}, which is "
            note += f" Each counts as {value}no better than any finished run."
        notes.append(note)
    if view.metric:
        if unranked := [label for label in view.contenders if label not in view.ranked.index]:
            notes.append(f"Not ranked, for lack of results in some cells: {some(unranked)}.")
        cells = int(np.prod([view.cube.sizes[axis] for axis in view.axes]))
        if empty := [name for name in view.datasets if name not in view.scored_datasets]:
            judged = [name for part in view.by_generator.values() for name in part.scored_datasets]
            if unscored := [name for name in empty if name not in judged]:
                notes.append(f"No run has a value of {view.metric} on {some(unscored)}.")
            cells -= cells * len(empty) // len(view.datasets)
        if 0 < (used := view.board.attrs["cells"]) < cells:
            notes.append(f"The leaderboard covers the {used:,} of {cells:,} cells that most have.")
        notes += _few_days(view)
    if whole := view.of_all_days:
        notes.append(f"Some dates are selected, but these cover all days: {', '.join(whole)}.")
    if len(view.processors) > 1:
        notes.append(f"Times pool {len(view.processors)} processors: {some(view.processors)}.")
    return notes


def _few_days(view: CubeView) -> list[str]:
    """Name each data set whose leader would be clearly behind but for a few extreme days."""
    upsets: dict[str, str] = {}
    for at, boards in view.places.items():
        for name, board in boards.items():
            clear = board.reindex(columns=["gap_capped", "p_capped"])[board["place"] > 0]
            gaps = view.sign * clear["gap_capped"][clear["p_capped"] < 1 - LEVEL]
            if gaps.max() > 0:
                upsets.setdefault(name, f"{gaps.idxmax()} passes {board.index[0]} on {name}{at}")
    capped = f"with the {FEW_DAYS} most extreme capped, {some(upsets.values())}"
    return [f"A few days decide a result: {capped}."] if upsets else []


def of_added(view: CubeView) -> list[str]:
    """Say where each added algorithm stands: overall, at each horizon and on each kind of data."""
    horizons = {at: boards[ALL] for at, boards in view.places.items() if at}
    kinds = {f" on {name}": part.board for name, part in view.parts.items()}
    datasets = kinds or {f" on {name}": board for name, board in view.boards.items()}
    groups = [{f" of {len(view.ranked)} overall": view.board}, horizons, datasets]
    standings = ([_standing(label, boards) for boards in groups] for label in view.added)
    return [" ".join(filter(None, sentences)) for sentences in standings if any(sentences)]


def _standing(label: str, boards: dict[str, pd.DataFrame]) -> str:
    places = []
    for where, board in boards.items():
        if pd.notna(place := board.at[label, "place"]):
            behind = f", clearly behind {board.index[0]}"
            places.append(f"no. {place}{where}{behind * int(ranking.clearly_behind(board)[label])}")
    return f"{label} is {'; '.join(places)}." if places else ""


def _leader(view: CubeView) -> str:
    label, best = view.ranked.index[0], view.ranked.iloc[0]
    tied = view.ranked.index[view.ranked["place"] == 1]
    if len(view.ranked) == 1:
        subject = f"{label} has"
    else:
        subject = f"{label} leads, with" if len(tied) == 1 else f"{some(tied)} tie, with"
    if view.gains is not None and label != view.baseline:
        gain = _with_interval(view.gains.loc[label], "difference")
        return f"{subject} a gain over {view.baseline} of {gain} in {in_sentence(view.title)}."
    text = f"{subject} a mean {'rank ' * view.by_rank}of {_with_interval(best, 'mean')}"
    text += f" in {in_sentence(view.title)}"
    if view.by_rank:
        return f"{text}, over {count(len(view.scored_datasets), 'data set')}."
    if view.sign < 0:
        return f"{text}, where lower is better."
    if view.shares is not None and pd.notna(share := view.shares[label]):
        return f"{text}, {share:.0%} of the {runs.ceiling(view.cube)}."
    return f"{text}."


def _with_interval(row: pd.Series, name: str) -> str:
    interval = f" ({LEVEL:.0%} interval {span(row['low'], row['high'])})"
    return number(row[name]) + (interval if pd.notna(row["low"]) else "")


def _rivals(view: CubeView) -> str:
    rivals = view.ranked[view.ranked["place"] > 1]
    if not view.is_tested:
        if not view.shared:
            return "One seed gives no intervals and no tests: run more before trusting this."
        if view.by_rank and view.has_days:
            return "Ranks on shared days have no interval; each data set has its own below."
        where = f" in {some(view.shared)}" if len(view.shared) < len(view.scored_datasets) else ""
        return (
            f"Every seed has the same data{where}, so this has no interval and no test: "
            "the order may differ on other data."
        )
    if rivals.empty:
        return ""
    if "in_set" in rivals and rivals["in_set"].notna().all():
        members = view.ranked.index[view.ranked["in_set"]]
        held = f"only {members[0]}" if len(members) == 1 else some(members)
        held = f"all {len(members)}" if len(members) == len(view.ranked) > 2 else held
        return f"The {SET_LEVEL:.0%} model confidence set holds {held}."
    if not (beaten := ranking.clearly_behind(rivals)).all():
        is_early = view.ranked["n"].iloc[0] < FEW_SEEDS * view.board.attrs["cells"]
        subject = "So few seeds" if is_early else "These runs"
        return f"{subject} cannot tell it apart from {some(rivals.index[~beaten])}."
    others = "every other algorithm; next is " if len(rivals) > 1 else ""
    return f"It is clearly ahead of {others}{rivals.index[0]}, at {number(rivals['mean'].iloc[0])}."


def _judged(view: CubeView) -> str:
    """A method that is told how many states to find always claims them, so give the fairer rate."""
    if view.metric != "false_claim" or JUDGED not in view.metric_means:
        return ""
    rates = view.metric_means[JUDGED]
    return (
        f"With one judge testing every method's labels, the rates are from {rates.min():.3f} to "
        f"{rates.max():.3f}, and its own is {rates[view.ranked.index[0]]:.3f}."
    )


def _stale(view: CubeView) -> str:
    if (ages := runs.forecast_ages(view.cube)).empty:
        return ""
    return (
        f"Because of `refit`, the forecasts of {some(ages.index)} were up to "
        f"{count(ages.max(), 'row')} old, which counts against them."
    )


def _by_horizon(view: CubeView) -> list[str]:
    """Count first places, which one wild data set cannot swing as it can a pooled mean."""
    contests = {
        at: {name: board for name, board in boards.items() if name != ALL} or boards
        for at, boards in view.places.items()
    }
    every = [board for boards in contests.values() for board in boards.values()]
    leaders, wins = _most_often_first(every)
    each = "data set at each horizon" if view.datasets else "horizon"
    said = [f"{_come_first(leaders)} in {wins} of {len(every)} contests, one for each {each}."]
    for at, boards in contests.items():
        alone = f"{_come_first(_most_often_first(list(boards.values()))[0])}."
        said.append(f"{at.strip().capitalize()}, {_by_dataset(view, boards) or alone}")
    return said


def _most_often_first(boards: list[pd.DataFrame]) -> tuple[list[str], int]:
    wins = Counter(label for board in boards for label in board.query("place == 1").index)
    most = max(wins.values(), default=0)
    return [label for label in wins if wins[label] == most], most


def _come_first(labels: list[str]) -> str:
    return f"{some(labels)} {'comes' if len(labels) == 1 else 'each come'} first"


def _by_dataset(view: CubeView, boards: dict[str, pd.DataFrame]) -> str:
    """Say who comes first on most data sets, how surely, and who does on the others."""
    if len(boards) < 2 or len(view.ranked) < 2:
        return ""
    leaders, wins = _most_often_first(list(boards.values()))
    text = f"{_come_first(leaders)} on {wins} of {len(boards)} data sets"
    if len(leaders) > 1:
        return f"{text}."
    (leader,), clear_wins, losses = leaders, 0, []
    for name, board in boards.items():
        if leader in board.query("place == 1").index:
            rivals = board[board["place"] > 0].drop(leader)
            clear_wins += len(rivals) > 0 and ranking.clearly_behind(rivals).all()
        else:
            is_clear = ranking.clearly_behind(board, len(boards))[leader]
            losses.append(f"{board.index[0]} on {name}{' (clearly)' * int(is_clear)}")
    text += f", clearly ahead of all on {clear_wins}." if clear_wins else "."
    return f"{text} Elsewhere, the first is {some(losses)}." if losses else text


def _where(view: CubeView) -> str:
    if not view.has_grid or view.winners is None or view.winners["p_adjusted"].isna().all():
        return ""
    cells, axes = view.winners, [*view.panel_axes, view.x_axis]
    clear = cells[cells["clear"]].sort_values("margin", ascending=False)
    if clear.empty:
        return f"No algorithm is a clear winner in any one of the {len(cells):,} cells."
    among = " among the algorithms in the figures" * (len(view.shown) < len(view.contenders))
    said = [f"There is a clear winner{among} in {len(clear):,} of {len(cells):,} cells."]
    for winner, wins in clear.groupby("winner", sort=False):
        names = [f"({runs.describe(cell)})" for cell in wins[axes].to_dict("records")]
        said.append(f"{winner} wins at {some(names, _MOST_CELLS)}.")
    return " ".join(said)


def _cost(view: CubeView) -> str:
    if view.frontier is None or view.ranked.index[0] not in view.frontier.index:
        return ""
    leader = view.ranked.index[0]
    seconds = view.frontier.at[leader, "seconds"]
    text = f"A run of {leader} takes {duration(seconds)}."
    table = view.frontier
    quicker = table[
        table["on_frontier"] & (table["seconds"] < seconds / 2) & (table["seconds"] > 0)
    ]
    if not quicker.empty and not view.parts:
        label, row = quicker.index[-1], quicker.iloc[-1]
        score = f"{'a mean rank of ' * view.by_rank}{number(row['mean'])}"
        if view.gains is not None and leader != view.baseline:
            score = f"a gain of {number(view.gains.at[label, 'difference'])}"
        text += (
            f" The best choice in under half that time is {label}, which reaches {score} in "
            f"{duration(row['seconds'])}."
        )
    return text


def _tuned(view: CubeView) -> str:
    entry = runs.along_algorithm(view.cube, "entry")[view.ranked.index[0]]
    if entry not in sweeps.sweeps(view.cube):
        return ""
    text = "The leader is the best of a sweep in hindsight"
    if entry not in view.tuning.index:
        return f"{text}, with no other data to check that choice on."
    row = view.tuning.loc[entry]
    return (
        f"{text}. Choosing on half of the data picks {row['chosen']}, which scores "
        f"{number(row['held_out'])} on the other half, where the best scores "
        f"{number(row['hindsight'])}."
    )
