"""`msbench similar`: neighbours, predictions and confidence for the rows of a user's table."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from msbench import _options
from msbench._arrays import Floats, Integers
from msbench._parameters import Whole, check_arguments
from msbench._text import count, some
from msbench.data.tables import Source, source_name
from msbench.errors import InputError, argument
from msbench.similarity import Explanation, ForestSimilarity, evaluate
from msbench.similarity.encoding import Target
from msbench.similarity.gaps import group_by_gaps
from msbench.similarity.screening import assign_roles, screen_features
from msbench.tasks._methods import refuse_params
from msbench.workflows._output import Output, PathName
from msbench.workflows.similar.findings import Example, SimilarityFindings
from msbench.workflows.similar.page import similar_page
from msbench.workflows.similar.rows import (
    gaps_of,
    new_rows,
    one_spelling,
    read_rows,
    select,
    with_target,
)

logger = logging.getLogger(__name__)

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
    """Find which rows of a table are alike, as `msbench similar` does.

    A row with a target is explained by the trees that left it out. Rows without one, and those of
    `query_file`, are explained by all trees, and only by the features that they have.

    Parameters
    ----------
    path : str, Path or DataFrame
        The table.
    target : str
        The column to predict.
    out : str or Path, optional
        The folder for the results. Without it, nothing is written.
    id_column : str, optional
        The column that names the rows.
    features, exclude : str or sequence of str
        The columns to learn from, or to leave out. The default is all but constants, identifiers
        and leaks.
    query : str or sequence of str
        The rows of the table to explain. The default is all.
    query_file : str, Path or DataFrame, optional
        New rows to explain.
    neighbours : int
        The neighbours kept for each row, or 0 for all.
    date_column : str, optional
        The column that says when each row was observed, which makes the tests walk forward.
    method : "forest", "extra-trees" or "boosting"
        The tree ensemble.
    params : mapping, optional
        Parameters of `ForestSimilarity`.
    tune : int
        The number of settings to try by cross-validation.
    seed : int
        Seeds all random choices.
    verbose : bool
        Whether to show progress.
    **reading
        Options of `read_table`.

    Returns
    -------
    SimilarityFindings
        The predictions, the neighbours and the held-out test.
    """
    check_arguments(similar, {"neighbours": neighbours, "tune": tune, "seed": seed})
    refuse_params(params or {}, method="method", random_state="seed")
    output = None if out is None else Output("similar", out, _FILES, [path, query_file])
    settings = {"method": method, "random_state": seed, "n_jobs": cpu_count(), "verbose": verbose}
    settings |= params or {}
    model = ForestSimilarity(**check_arguments(ForestSimilarity, settings))
    notes: list[str] = []
    table = read_rows(path, id_column, reading)
    roles = assign_roles(table, target, features, exclude, date_column, id_column)
    if (width := len(roles.features) or table.shape[1] - len(roles.reserved)) > MAX_FEATURES:
        raise InputError(
            f"{width:,} features are past the limit of {MAX_FEATURES}; see {argument('features')}."
        )
    table[roles.target] = one_spelling(table[roles.target], notes)
    known = with_target(table, roles, notes)
    labels = Target(known[roles.target], len(known), model.problem)
    screening = screen_features(known, labels, roles)
    chosen = screening.features
    notes += screening.notes
    if query_file is None:
        asked = select(table, query)
        inside = known.index.get_indexer(asked.index)
    else:
        asked = select(new_rows(query_file, id_column, known, chosen, roles, reading), query)
        inside = np.full(len(asked), -1)
    gaps = gaps_of(known[chosen], asked, (inside < 0) & model.refit)
    chosen = [name for name in chosen if not gaps[name].all()]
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
    # The test gives its rows the gaps of most of those that are asked about.
    typical = next(group for group in group_by_gaps(gaps) if not group.gaps.all(axis=None))
    evaluation = evaluate(model, typical.blank(X), y, dates=dates, n_trials=tune, verbose=verbose)
    model = evaluation.model.fit(X, y, dates)
    predictions, pairs = _explain(model, asked[chosen], inside, neighbours)
    predictions.insert(0, "actual", asked[roles.target])
    predictions["lacks"] = [", ".join(gaps.columns[row]) for row in gaps.to_numpy()]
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
        shown=predictions if query or query_file is not None else predictions[inside < 0],
        tested_without=typical.lacking,
        notes=notes,
        uses_leak=screening.uses_leak,
    )
    if output is not None:
        tables = pairs, predictions, evaluation.curves()
        output.write(similar_page(findings), dict(zip(_FILES, tables, strict=True)))
    return findings


def _explain(
    model: ForestSimilarity, asked: pd.DataFrame, inside: Integers, k: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return predictions and neighbours. `inside` is each row's place in training, or -1."""
    assessed, pairs, outside = [], [], inside < 0
    for chosen, new in ((~outside, None), (outside, asked[outside])):
        if not chosen.any():
            continue
        picked = inside[chosen] if new is None else np.arange(len(new))
        summary = model.assess(new, rows=picked)
        if model.method != "boosting":
            summary["outlier_score"] = model.outlier_scores(new)[picked]
        assessed.append(summary)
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
    found = model.neighbours(new, min(k, len(model.index_)), rows=picked)
    rows, slots = np.nonzero(found.rows >= 0)
    return rows, found.rows[rows, slots], found.values[rows, slots]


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
    # Which model suits a new row depends on the others, so all are given.
    is_new = inside < 0
    explained: dict[int, Explanation] = {}
    for new, places in ((None, inside), (asked[is_new], is_new.cumsum() - 1)):
        if wanted := [at for at in picks if is_new[at] == (new is not None)]:
            explained |= dict(zip(wanted, model.explain(new, rows=places[wanted]), strict=True))
    examples = []
    for position, why in picks.items():
        row, explanation = asked.iloc[[position]], explained[position]
        examples.append(Example(why, row, predictions.iloc[position], explanation))
    return examples
