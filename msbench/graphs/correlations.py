"""Pairwise correlations of returns with gaps, and which of them are significant."""

import numpy as np
import pandas as pd

from msbench.graphs.estimator import chance_correlation


class Correlations:
    """`matrix` has each pair's correlation over the dates that both have.

    `significant` keeps those that pass Fisher's test at 5% over all pairs, and is 0 elsewhere.
    """

    def __init__(self, returns: pd.DataFrame) -> None:
        # `DataFrame.corr` loops over pairs, which adds half to the time of `graph` on a wide book.
        present = returns.notna().to_numpy(float)
        values = (returns - returns.mean()).fillna(0).to_numpy()
        days, sums = present.T @ present, values.T @ present
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = (values**2).T @ present - sums**2 / days
            pairs = (values.T @ values - sums * sums.T / days) / np.sqrt(squares * squares.T)
            chance = chance_correlation(len(days), days)
        matrix = pd.DataFrame(pairs.clip(-1, 1), returns.columns, returns.columns)
        self.matrix = matrix.mask(np.eye(len(matrix), dtype=bool))
        self.significant = self.matrix.where(self.matrix.abs() > chance, 0)

    def mean(self) -> float:
        return float(np.nanmean(self.matrix))

    def of(self, edges: pd.DataFrame) -> np.ndarray:
        ends = (self.matrix.index.get_indexer(edges[end]) for end in ("source", "target"))
        return self.matrix.to_numpy()[tuple(ends)]

    def strongest(self, sign: int, limit: int) -> list[tuple[str, str, float]]:
        """Return the pairs that move most closely together (1) or against each other (-1)."""
        sizes, names = np.triu(sign * self.significant.to_numpy()), self.significant.index
        pairs = np.argwhere(sizes > 0)
        best = pairs[np.argsort(-sizes[tuple(pairs.T)], kind="stable")[:limit]]
        return [(names[i], names[j], sign * sizes[i, j]) for i, j in best]

    def partners(self, sign: int) -> pd.Series:
        """Name the asset that each moves most with (1) or against (-1), if significant."""
        sizes = sign * self.significant
        named = sizes.idxmax().astype(str) + (sign * sizes.max()).map(" ({:+.2f})".format)
        return named.where(sizes.max() > 0)
