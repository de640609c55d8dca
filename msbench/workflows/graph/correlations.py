"""The correlations that a graph is reported with: those of the returns as given."""

import numpy as np
import pandas as pd

from msbench.graphs.estimator import chance_correlation


class Correlations:
    """`matrix` has each pair's correlation over the dates that both have.

    `clear` keeps only those that chance is unlikely to give to any pair, and is 0 elsewhere.
    """

    def __init__(self, returns: pd.DataFrame) -> None:
        # pandas gives the same by a loop over pairs, which takes many times as long.
        present = returns.notna().to_numpy(float)
        values = (returns - returns.mean()).fillna(0).to_numpy()
        days, sums = present.T @ present, values.T @ present
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = (values**2).T @ present - sums**2 / days
            matrix = (values.T @ values - sums * sums.T / days) / np.sqrt(squares * squares.T)
            chance = chance_correlation(len(days), days)
        np.fill_diagonal(matrix, np.nan)
        self.matrix = pd.DataFrame(matrix.clip(-1, 1), returns.columns, returns.columns)
        self.clear = self.matrix.where(self.matrix.abs() > chance, 0)

    def mean(self) -> float:
        return float(np.nanmean(self.matrix))

    def of(self, edges: pd.DataFrame) -> np.ndarray:
        ends = (self.matrix.index.get_indexer(edges[end]) for end in ("source", "target"))
        return self.matrix.to_numpy()[tuple(ends)]

    def strongest(self, sign: int, limit: int) -> list[tuple[str, str, float]]:
        """Return the pairs that move most closely together (1) or against each other (-1)."""
        sizes, names = np.triu(sign * self.clear.to_numpy()), self.clear.index
        pairs = np.argwhere(sizes > 0)
        best = pairs[np.argsort(-sizes[tuple(pairs.T)], kind="stable")[:limit]]
        return [(names[i], names[j], sign * sizes[i, j]) for i, j in best]

    def partners(self, sign: int) -> pd.Series:
        """Name the asset that each moves most with (1) or against (-1), where one is clear."""
        sizes = sign * self.clear
        named = sizes.idxmax().astype(str) + (sign * sizes.max()).map(" ({:+.2f})".format)
        return named.where(sizes.max() > 0)
