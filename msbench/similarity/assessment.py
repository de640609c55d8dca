"""What a row's weights on the training rows say: its prediction, and how far to trust it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from msbench._arrays import Floats, Indices
from msbench.similarity.encoding import Target

_COVERAGE = 0.95


@dataclass(frozen=True)
class Explanation:
    """One prediction as weighted training rows.

    Parameters
    ----------
    prediction : float or class
        The predicted value or class.
    confidence_score : float
        The neighbours' weighted mean held-out error. Lower is safer.
    n_neighbours : int
        How many of the heaviest neighbours carry 95% of the weight.
    neighbours : DataFrame
        Every training row with any weight, the heaviest first, under its label. The columns are
        `weight`, `target` and `contribution`, which sums to the prediction or, for classes, to the
        predicted class's probability.
    """

    prediction: Any
    confidence_score: float
    n_neighbours: int
    neighbours: pd.DataFrame

    def distribution(self) -> pd.Series:
        """Return the weight on each value of the target, as a Series in the values' order."""
        return self.neighbours.groupby("target")["weight"].sum()


def assessed(weights: csr_array, target: Target, misses: Floats, interval: bool) -> pd.DataFrame:
    """Return `ForestSimilarity.assess` for some rows. `misses` are training rows' errors or NaN."""
    # Not abs(weights), which would first sort each row.
    sizes = csr_array((np.abs(weights.data), weights.indices, weights.indptr), weights.shape)
    known = ~np.isnan(misses)
    with np.errstate(invalid="ignore"):
        score = (sizes @ np.where(known, misses, 0)) / (sizes @ known.astype(float))
    defined = np.diff(weights.indptr) > 0
    counts, limits = np.zeros(len(defined), int), np.full((len(defined), 2), np.nan)
    for row in np.flatnonzero(defined):
        span = slice(weights.indptr[row], weights.indptr[row + 1])
        shares = sizes.data[span]
        reached = np.sort(shares)[::-1].cumsum()
        counts[row] = reached.searchsorted((_COVERAGE - 1e-12) * reached[-1]) + 1
        if interval and target.classes is None:
            values = target.values[weights.indices[span]]
            order = values.argsort()
            limits[row] = values[order[shares[order].cumsum().searchsorted([0.05, 0.95])]]

    outputs = np.where(defined[:, None], weights @ target.matrix, np.nan)
    if target.classes is None:
        first = {"prediction": outputs[:, 0], "low": limits[:, 0], "high": limits[:, 1]}
    else:
        chosen = pd.Series(target.classes[likeliest(outputs)]).where(defined)
        first = {"prediction": chosen, "probability": outputs.max(axis=1)}
    return pd.DataFrame(first | {"confidence_score": score, "n_neighbours": counts})


def explained(
    weights: csr_array, summaries: pd.DataFrame, target: Target, labels: pd.Index
) -> list[Explanation]:
    """Explain each row of `weights`, given what `assessed` made of it."""
    targets = target.values if target.classes is None else target.classes[target.values]
    explanations = []
    for row, summary in enumerate(summaries.itertuples()):
        span = slice(*weights.indptr[row : row + 2])
        order = np.lexsort((weights.indices[span], -np.abs(weights.data[span])))
        rows, shares = weights.indices[span][order], weights.data[span][order]
        counted = targets[rows] if target.classes is None else targets[rows] == summary.prediction
        neighbours = pd.DataFrame(
            {"weight": shares, "target": targets[rows], "contribution": shares * counted},
            index=labels[rows],
        )
        judged = summary.prediction, summary.confidence_score, summary.n_neighbours
        explanations.append(Explanation(*judged, neighbours))
    return explanations


def likeliest(probabilities: Floats) -> Indices:
    """Return each row's class. The first wins a tie, whatever the rounding."""
    return probabilities.round(12).argmax(axis=1)


def errors(predicted: Floats, truth: Floats) -> Floats:
    """Return absolute errors or, for classes, the probability not given to the true one."""
    gaps = np.abs(predicted - truth).sum(axis=1)
    return gaps if truth.shape[1] == 1 else gaps / 2
