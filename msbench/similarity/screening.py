"""Chooses a table's features, and spots those that leak the target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._numerics.splits import validation_folds
from msbench._text import fold, match_name
from msbench.errors import InputError, argument
from msbench.notes import Note
from msbench.similarity.encoding import Columns, Target
from msbench.similarity.trees import Growth, Sorted

_DATE_NAMES = {"date", "trade date", "as of", "as of date", "timestamp", "datetime"}
_LEAKED_SHARE = 0.95
# Text that differs in more than this share of the rows is an identifier.
_UNIQUE = 0.95
_FEWEST, _MOST = 20, 3000


@dataclass(frozen=True)
class ColumnRoles:
    """What the user made of a table's columns. No `features` means all that are not `reserved`."""

    target: str
    date: str | None
    features: list[str]
    reserved: set[str]


def split_names(given: str | Sequence[str], known: Collection[str]) -> list[str]:
    """Return names given separately or between commas; a `known` name may hold a comma."""
    parts = (
        part.strip()
        for text in ([given] if isinstance(given, str) else map(str, given))
        for part in ([text] if text in known else text.split(","))
    )
    return [part for part in parts if part]


def assign_roles(
    table: pd.DataFrame,
    target: str,
    features: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    date: str | None = None,
    identifier: str | None = None,
) -> ColumnRoles:
    """Look up the columns that the user named. Rows are dated by a column plainly called so."""
    names = list(table.columns)

    def columns(given: str | Sequence[str]) -> list[str]:
        matched = (match_name(name, names, "column") for name in split_names(given, names))
        return list(dict.fromkeys(matched))

    target = match_name(target, names, "target column")
    excluded = columns(exclude)
    chosen = [name for name in columns(features) if name not in excluded]
    if columns(features) and not chosen:
        raise InputError(f"{argument('exclude')} leaves none of the {argument('features')}.")
    if target in chosen:
        raise InputError(f"the target {target!r} cannot also be a feature.")
    if date is None:
        dated = (name for name in names if fold(name.replace("_", " ")) in _DATE_NAMES)
        usable = (name for name in dated if table[name].dtype.kind == "M" and name not in excluded)
        date = next((name for name in usable if table[name].nunique() > 1), None)
    elif table[date := match_name(date, names, "date column")].dtype.kind not in "Miuf":
        raise InputError(f"{argument('date_column')}: {date!r} holds text, not dates.")
    others = [date, identifier and match_name(identifier, names, "column")]
    return ColumnRoles(target, date, chosen, {target, *excluded, *filter(None, others)})


def screen_features(
    table: pd.DataFrame, target: Target, roles: ColumnRoles
) -> tuple[list[str], list[Note]]:
    """Return the features and notes. The default is all but constants, identifiers and leaks."""
    notes = []
    candidates = [name for name in table if name not in roles.reserved or name in roles.features]
    distinct = table[candidates].nunique()
    constant = [name for name in candidates if distinct[name] < 2]
    texts = [name for name in candidates if table[name].dtype.kind in "OU"]
    unique = [name for name in texts if distinct[name] > max(1, _UNIQUE * table[name].count())]
    varied = [name for name in candidates if name not in constant]
    shares = {name: explained_alone(table[name], target) for name in varied}
    leaks = {name: share for name, share in shares.items() if share >= _LEAKED_SHARE}
    features = roles.features or [name for name in varied if name not in {*unique, *leaks}]

    for used, code in ((True, "leak-used"), (False, "leak-left-out")):
        named = [f"{name} ({s:.1%})" for name, s in leaks.items() if (name in features) == used]
        if named:
            fate = "Used as asked, so the errors may be far too small" if used else "Left out"
            text = "These all but give away the target (share explained by each alone)"
            notes.append(Note(code, "warning", f"{text}: {', '.join(named)}. {fate}."))
    for names, why in ((constant, "constant"), (unique, "different in nearly every row")):
        if names and not roles.features:
            text = f"Left out as {why}: {', '.join(names)}."
            notes.append(Note("columns-left-out", "info", text))
    if not features:
        advice = f"See {argument('features')}."
        raise InputError(" ".join(["no column is left to learn from.", *notes, advice]))
    return features, notes


def explained_alone(column: pd.Series, target: Target) -> float:
    """Return the share of the target's variance that one column predicts out of sample.

    Numeric targets are ranked, so that a few extreme ones neither hide a leak nor feign one.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(column.notna()))[:_MOST]
    outputs = target.matrix[rows]
    if target.classes is None:
        outputs = pd.DataFrame(outputs).rank().to_numpy()
    values = column.iloc[rows].to_frame()
    too_few = len(rows) < max(_FEWEST, 0.05 * min(len(column), _MOST))
    if too_few or not np.ptp(outputs, axis=0).any():
        return 0.0
    try:
        numbers, codes = Columns(values).split(values)
    except InputError:  # constant on these rows
        return 0.0
    predicted = np.empty_like(outputs)
    for known, rest in validation_folds(len(rows), 5, rng):
        if codes.size:
            levels, n_levels = codes[known, 0], codes.max() + 1
            counts = np.bincount(levels, minlength=n_levels)[codes[rest]]
            sums = np.transpose([np.bincount(levels, each, n_levels) for each in outputs[known].T])
            means = sums[codes[rest, 0]] / np.maximum(counts, 1)
            predicted[rest] = np.where(counts, means, outputs[known].mean(axis=0))
        else:
            growth = Growth(min_samples_leaf=max(1, len(rows) // 300))
            tree = growth.tree(Sorted(numbers[known]), outputs[known], rng)
            predicted[rest] = tree.values[tree.apply(numbers[rest])]
    return float(1 - ((predicted - outputs) ** 2).mean(axis=0).sum() / outputs.var(axis=0).sum())
