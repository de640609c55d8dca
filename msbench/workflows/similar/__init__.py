"""`msbench similar`: neighbours, predictions and confidence for the rows of a user's table."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from msbench import _options
from msbench._arrays import Floats, Integers
from msbench._parameters import Whole, check_arguments
from msbench._text import count, fold, match_name, some
from msbench.data.tables import Source, read_table, source_name
from msbench.errors import InputError, argument, unknown
from msbench.similarity import ForestSimilarity, evaluate
from msbench.similarity.encoding import Target
from msbench.similarity.screening import ColumnRoles, assign_roles, listed, screen_features
from msbench.tasks._methods import refuse_params
from msbench.workflows._output import Output, PathName
from msbench.workflows.similar.findings import Example, SimilarityFindings
from msbench.workflows.similar.page import similar_page

logger = logging.getLogger(__name__)

MIN_ROWS = 30
MAX_ROWS = 200_000
MAX_FEATURES = 500
_MAX_PAIRS = 20_000_000
_FILES = ("neighbours.csv", "predictions.csv", "distances.csv")


def similar(
    path: Source,
    target: str,
    *,
    out: PathName | None = None,
    id_column: str | None = None,
    features: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    query: str | Sequence[str] = (),
    query_file: Source | None = None,
    neighbours: Whole = _options.NEIGHBOURS,
    date_column: str | None = None,
    method: str = _options.ENSEMBLE,
    params: Mapping[str, Any] | None = None,
    tune: Whole = 0,
    seed: Whole = _options.SEED,
    verbose: bool = False,
    **reading: Any,
) -> SimilarityFindings:
    """Learn similarity from a table's target, test it on held-out rows, and explain rows by it.

    A row with a target is explained by the trees that left it out. Rows without one, and those
    of `query_file`, are explained by all trees. `verbose` shows progress, and `reading` holds the
    options of `read_table`.
    """
    check_arguments(similar, {"neighbours": neighbours, "tune": tune, "seed": seed})
    refuse_params(params or {}, method="method", random_state="seed")
    output = None if out is None else Output("similar", out, _FILES, [path, query_file])
    settings = {"method": method, "random_state": seed, **(params or {})}
    model = ForestSimilarity(**check_arguments(ForestSimilarity, settings))
    notes: list[str] = []
    table = _read(path, id_column, reading)
    roles = assign_roles(table, target, features, exclude, date_column, id_column)
    if (width := len(roles.features) or table.shape[1] - len(roles.reserved)) > MAX_FEATURES:
        raise InputError(
            f"{width:,} features are past the limit of {MAX_FEATURES}; see {argument('features')}."
        )
    table[roles.target] = _one_spelling(table[roles.target], notes)
    known = _with_target(table, roles, notes)
    labels = Target(known[roles.target], len(known), model.problem)
    screening = screen_features(known, labels, roles)
    chosen = screening.features
    notes += screening.notes
    if query_file is None:
        asked = _select(table, query)
        inside = known.index.get_indexer(asked.index)
    else:
        asked = _select(_new_rows(query_file, id_column, known, chosen, roles, reading), query)
        inside = np.full(len(asked), -1)
    if len(asked) * min(neighbours or len(known), len(known)) > _MAX_PAIRS:
        raise InputError(
            f"neighbours.csv could pass {_MAX_PAIRS:,} rows; use {argument('query')}, "
            f"or fewer {argument('neighbours')}."
        )
    if model.method == "boosting" and (inside >= 0).any():
        notes.append("Boosting leaves no row out, so a row with a target helps to predict itself.")
    logger.info(
        f"Read {source_name(path)}: learning {roles.target!r} from {count(len(known), 'row')} "
        f"and {count(len(chosen), 'feature')} ({some(chosen, 12)})."
    )
    for note in notes:
        logger.warning(note)

    X, y, dates = known[chosen], known[roles.target], known[roles.date] if roles.date else None
    evaluation = evaluate(model, X, y, dates=dates, n_trials=tune, verbose=verbose)
    model = evaluation.model.fit(X, y, dates)
    predictions, pairs = _explain(model, asked[chosen], inside, neighbours)
    predictions.insert(0, "actual", asked.get(roles.target, np.nan))
    if blank := int(predictions["prediction"].isna().sum()):
        notes.append(f"No tree left out {count(blank, 'row')}; raise n_estimators to explain them.")
        logger.warning(notes[-1])

    findings = SimilarityFindings(
        source=source_name(path),
        target=roles.target,
        date=roles.date,
        training=known[[roles.target, *chosen]],
        model=model,
        evaluation=evaluation,
        predictions=predictions,
        neighbours=pairs,
        examples=_examples(model, asked[chosen], inside, predictions, chosen_by_user=bool(query)),
        notes=notes,
        uses_leak=screening.uses_leak,
    )
    if output is not None:
        tables = pairs, predictions, evaluation.curves()
        output.write(similar_page(findings), dict(zip(_FILES, tables, strict=True)))
    return findings


def _read(path: Source, id_column: str | None, reading: Mapping[str, Any]) -> pd.DataFrame:
    """Return the table, indexed by a distinct name for each row."""
    table = read_table(path, text=[id_column] if id_column else False, **reading)
    if len(table) > MAX_ROWS:
        raise InputError(f"{path} has {len(table):,} rows, past the limit of {MAX_ROWS:,}.")
    numbers = pd.RangeIndex(1, len(table) + 1, name="row")
    if id_column is None:
        return table.set_axis(numbers)
    ids = table[match_name(id_column, list(table), "column")].set_axis(numbers)
    if (unclear := ids.isna() | ids.duplicated(keep=False)).any():
        ids = ids.mask(unclear, ids.fillna("") + " #" + numbers.astype(str)).str.strip()
        logger.warning(
            f"{ids.name} is blank or repeated in {count(unclear.sum(), 'row')}, so the row's "
            f"number is added: {some(ids[unclear], 3)}."
        )
        if not ids.is_unique:
            raise InputError(
                f"{id_column} cannot tell the rows apart; choose another {argument('id_column')}."
            )
    return table.set_axis(pd.Index(ids, name="row"))


def _one_spelling(classes: pd.Series, notes: list[str]) -> pd.Series:
    """Let `Yes` and `yes` be one class."""
    if classes.dtype.kind != "O":
        return classes
    usual: dict[str, str] = {}
    spelling = {name: usual.setdefault(fold(name), name) for name in classes.value_counts().index}
    if changed := [f"{name!r} as {to!r}" for name, to in spelling.items() if name != to]:
        notes.append(f"In {classes.name}, read {some(changed)}.")
    return classes.map(spelling)


def _with_target(table: pd.DataFrame, roles: ColumnRoles, notes: list[str]) -> pd.DataFrame:
    known = table.dropna(subset=roles.target)
    if len(known) < MIN_ROWS:
        raise InputError(
            f"too few rows: {len(known)} have a value of {roles.target!r}, and learning and "
            f"testing need at least {MIN_ROWS}."
        )
    if len(known) < len(table):
        notes.append(
            f"No {roles.target} in {count(len(table) - len(known), 'row')}: not learned from."
        )
    if roles.date:
        if len(undated := known.index[known[roles.date].isna()]):
            raise InputError(f"{roles.date} is missing in row {some(undated)}; each row needs one.")
        notes.append(
            f"Rows are dated by {roles.date}, so tests walk forward. The neighbours of the "
            "table's own rows may still come from later dates."
        )
    return known


def _new_rows(
    path: Source,
    id_column: str | None,
    known: pd.DataFrame,
    features: list[str],
    roles: ColumnRoles,
    reading: Mapping[str, Any],
) -> pd.DataFrame:
    """Return the rows of a second file, under the names and types of the first."""
    reading = {**reading, "table": None}
    verbatim = read_table(path, text=True, **reading)
    names = {
        name: match_name(name, list(verbatim), f"column of {source_name(path)}")
        for name in features
    }
    if fold(roles.target) in map(fold, verbatim):
        names[roles.target] = match_name(roles.target, list(verbatim), "column")
    has_id = id_column is not None and fold(id_column) in map(fold, verbatim)
    table = _read(path, id_column if has_id else None, reading)
    # A few rows may look like numbers where the whole column is text.
    columns = {
        ours: verbatim[theirs].set_axis(table.index)
        if known[ours].dtype.kind == "O"
        else table[theirs]
        for ours, theirs in names.items()
    }
    return pd.DataFrame(columns)


def _select(table: pd.DataFrame, query: str | Sequence[str]) -> pd.DataFrame:
    if not query:
        return table
    names = table.index.astype(str)
    positions = []
    for name in listed(query, names):
        # A repeated identifier stands for all of its rows.
        found = (
            np.flatnonzero(names == name)
            if name in names
            else np.flatnonzero([fold(each.rsplit(" #", 1)[0]) == fold(name) for each in names])
        )
        if not len(found):
            numbered = table.index.dtype.kind != "O"
            hint = f" To name rows by a column, pass {argument('id_column')}." if numbered else ""
            raise InputError(f"{argument('query')}: {unknown('row', name, names)}{hint}")
        positions += list(found)
    return table.iloc[list(dict.fromkeys(positions))]


def _explain(
    model: ForestSimilarity, asked: pd.DataFrame, inside: Integers, k: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return predictions and neighbours. `inside` is each row's place in training, or -1."""
    assessed, pairs, outside = [], [], inside < 0
    for chosen, new in ((~outside, None), (outside, asked[outside])):
        if not chosen.any():
            continue
        picked = inside[chosen] if new is None else np.arange(len(new))
        summary = model.assess(new)
        if model.method != "boosting":
            summary["outlier_score"] = model.outlier_scores(new)
        assessed.append(summary.iloc[picked])
        rows, columns, weights = _weights(model, new, picked, k)
        position = np.flatnonzero(chosen)[rows]
        pairs.append(pd.DataFrame({"at": position, "to": columns, "weight": weights}))
    every = pd.concat(pairs)
    every = every.iloc[np.lexsort((every["to"], -every["weight"].abs(), every["at"]))]
    named = {
        "row": asked.index[every["at"]],
        "neighbour": model.index_[every["to"]],
        "weight": every["weight"].to_numpy(),
    }
    return pd.concat(assessed).loc[asked.index], pd.DataFrame(named)


def _weights(
    model: ForestSimilarity, new: Any, picked: Integers, k: int
) -> tuple[Integers, Integers, Floats]:
    if not k:
        entries = model.proximity(new, rows=picked).tocoo()
        return entries.row, entries.col, entries.data
    found = model.neighbours(new, min(k, len(model.index_)))
    rows, slots = np.nonzero(found.rows[picked] >= 0)
    return rows, found.rows[picked][rows, slots], found.values[picked][rows, slots]


def _examples(
    model: ForestSimilarity,
    asked: pd.DataFrame,
    inside: Integers,
    predictions: pd.DataFrame,
    chosen_by_user: bool,
) -> list[Example]:
    """Explain the rows that were asked for, or else the surest, a typical and the least sure."""
    scores = predictions["confidence_score"].reset_index(drop=True).dropna()
    if chosen_by_user or len(scores) <= 3:
        picks = dict.fromkeys(scores.index[:8], "")
    else:
        ranked = scores.sort_values(kind="stable").index[[0, len(scores) // 2, -1]]
        picks = dict(zip(ranked, ("The surest", "A typical one", "The least sure"), strict=True))
    examples = []
    for position, why in picks.items():
        row = asked.iloc[[position]]
        (explanation,) = (
            model.explain(row) if inside[position] < 0 else model.explain(rows=[inside[position]])
        )
        examples.append(Example(why, row, predictions.iloc[position], explanation))
    return examples
