"""Predictions, neighbours and explanations for a mix of training rows and new ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Integers
from msbench.similarity.assessment import Explanation
from msbench.similarity.estimator import ForestSimilarity


@dataclass(frozen=True)
class Query:
    """Rows to put to a fitted model, and each one's position among its training rows, or -1.

    A training row is answered by the trees that left it out, and a new row by all trees.
    """

    model: ForestSimilarity
    rows: pd.DataFrame
    in_training: Integers

    def predictions(self) -> pd.DataFrame:
        """Return `ForestSimilarity.assess` for every row, and a forest's `outlier_score`."""
        parts = []
        for _, X, rows in self._parts():
            part = self.model.assess(X, rows=rows)
            if self.model.method != "boosting":
                part["outlier_score"] = self.model.outlier_scores(X)[rows]
            parts.append(part)
        return pd.concat(parts).loc[self.rows.index]

    def neighbours(self, k: int) -> pd.DataFrame:
        """Return each `row`, `neighbour` and `weight`: the `k` heaviest for a row, or all for 0."""
        parts = []
        for at, X, rows in self._parts():
            if k:
                found = self.model.neighbours(X, min(k, len(self.model.index_)), rows=rows)
                kept = found.rows >= 0
                parts.append((at[kept.nonzero()[0]], found.rows[kept], found.values[kept]))
            else:
                entries = self.model.proximity(X, rows=rows).tocoo()
                parts.append((at[entries.row], entries.col, entries.data))
        at, to, weights = map(np.concatenate, zip(*parts, strict=True))
        table = {"row": self.rows.index[at], "neighbour": self.model.index_[to], "weight": weights}
        return pd.DataFrame(table).take(np.lexsort((to, -abs(weights), at))).reset_index(drop=True)

    def explanations(self, positions: list[int]) -> list[Explanation]:
        """Explain the rows at these positions."""
        found: dict[int, Explanation] = {}
        for at, X, rows in self._parts():
            if (wanted := np.isin(at, positions)).any():
                found.update(zip(at[wanted], self.model.explain(X, rows=rows[wanted]), strict=True))
        return [found[position] for position in positions]

    def _parts(self) -> Iterator[tuple[Integers, Any, Integers]]:
        """Yield the positions of the training rows, then of the new, each with its `X` and `rows`.

        `X` holds all new rows, since the model for a row with gaps depends on the others' gaps.
        """
        if len(at := np.flatnonzero(self.in_training >= 0)):
            yield at, None, self.in_training[at]
        if len(at := np.flatnonzero(self.in_training < 0)):
            yield at, self.rows.iloc[at], np.arange(len(at))
