"""`msbench similar`: neighbours, predictions and confidence for the rows of a user's table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from joblib import cpu_count

from msbench import _options
from msbench._parameters import Whole, check_arguments
from msbench._text import count, some
from msbench.data.tables import Source, source_name
from msbench.errors import InputError, argument
from msbench.notes import collecting, inform, tell, warn
from msbench.similarity import ForestSimilarity, evaluate
from msbench.similarity.encoding import Target
from msbench.similarity.gaps import group_by_gaps
from msbench.similarity.queries import Query
from msbench.similarity.screening import assign_roles, screen_features
from msbench.tasks._methods import refuse_params
from msbench.workflows._output import Output, PathName
from msbench.workflows.similar.findings import FILES, SimilarityFindings
from msbench.workflows.similar.rows import (
    gaps_of,
    new_rows,
    one_spelling,
    read_rows,
    select,
    training_rows,
)

_MAX_PAIRS = 20_000_000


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
    report: bool = True,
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
    report : bool
        Whether to write report.html.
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
    output = None if out is None else Output("similar", out, FILES, [path, query_file])
    settings = {"method": method, "random_state": seed, "n_jobs": cpu_count(), "verbose": verbose}
    settings |= params or {}
    model = ForestSimilarity(**check_arguments(ForestSimilarity, settings))

    with collecting() as notes:
        table = read_rows(path, id_column, reading)
        roles = assign_roles(table, target, features, exclude, date_column, id_column)
        table[roles.target] = one_spelling(table[roles.target])
        known = training_rows(table, roles)
        y, dates = known[roles.target], known[roles.date] if roles.date else None
        chosen, screened = screen_features(known, Target(y, len(y), model.problem), roles)
        tell(*screened)
        if query_file is None:
            asked = select(table, query)
            in_training = known.index.get_indexer(asked.index)
        else:
            asked = select(new_rows(query_file, id_column, known, chosen, roles, reading), query)
            in_training = np.full(len(asked), -1)
        gaps = gaps_of(known[chosen], asked, (in_training < 0) & model.refit)
        X = known[[name for name in chosen if not gaps[name].all()]]
        if len(asked) * min(neighbours or len(X), len(X)) > _MAX_PAIRS:
            raise InputError(
                f"neighbours.csv could pass {_MAX_PAIRS:,} rows; use {argument('query')}, "
                f"or fewer {argument('neighbours')}."
            )
        inform(
            "read",
            f"Read {source_name(path)}: learning {roles.target!r} from {count(len(X), 'row')} "
            f"and {count(X.shape[1], 'feature')} ({some(X, 12)}).",
        )
        if model.method == "boosting" and (in_training >= 0).any():
            text = "Boosting leaves no row out, so a row with a target helps to predict itself."
            warn("in-sample", text)

        # The held-out test blanks the features that most of the queried rows lack.
        typical = next(group for group in group_by_gaps(gaps) if not group.gaps.all(axis=None))
        evaluation = evaluate(
            model, typical.blank(X), y, dates=dates, n_trials=tune, verbose=verbose
        )
        queried = Query(evaluation.model.fit(X, y, dates), asked[X.columns], in_training)
        predictions = queried.predictions()
        predictions.insert(0, "actual", asked[roles.target])
        predictions["lacks"] = [", ".join(gaps.columns[row]) for row in gaps.to_numpy()]
        if blank := int(predictions["prediction"].isna().sum()):
            text = f"No tree left out {count(blank, 'row')}; raise n_estimators to explain them."
            warn("unexplained-rows", text)

    found = SimilarityFindings(
        source=source_name(path),
        notes=notes,
        target=roles.target,
        date=roles.date,
        training=known[[roles.target, *X]],
        query=queried,
        evaluation=evaluation,
        predictions=predictions,
        neighbours=queried.neighbours(neighbours),
        shown=predictions if query or query_file is not None else predictions[in_training < 0],
        named_rows=bool(query),
        tested_without=typical.lacking,
    )
    if output is not None:
        output.publish(found, report)
    return found
