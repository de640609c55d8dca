"""Which new rows lack what the training rows have, and what to learn from for them.

A tree sends a missing value wherever the few training rows that lacked it went, or else down its
larger branch. Either biases the prediction, so such rows need trees that never had the value.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._arrays import Indices
from msbench.similarity.encoding import MIN_ROWS

# Each of the commonest patterns of gaps gets its own fit, and all rarer ones share one.
_MOST_PATTERNS = 5


@dataclass(frozen=True)
class GapGroup:
    """New rows that share a model: their positions, and which features each lacks."""

    rows: Indices
    gaps: pd.DataFrame

    @property
    def lacking(self) -> list[str]:
        """The features that any of the rows lacks."""
        return self.gaps.columns[self.gaps.any()].tolist()

    def blank(self, training: pd.DataFrame) -> pd.DataFrame:
        """Return the training rows, each with the gaps of one of these rows, picked at random."""
        picked = np.random.default_rng(0).integers(len(self.rows), size=len(training))
        gaps = self.gaps.iloc[picked].set_axis(training.index)
        if gaps.all(axis=None):  # trees need something to split; the blank rows then share a leaf
            gaps.iloc[::2] = False
        return training.mask(gaps.reindex(columns=training.columns, fill_value=False))


def unusual_gaps(training: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return the new rows' gaps, less those that trees have learned about. Both tables mark gaps.

    A gap is learned if enough training rows have it, at least half as large a share as of the new
    rows. A feature that every new row lacks is of no use, whatever training shows.
    """
    usual = (training.sum() >= MIN_ROWS) & (2 * training.mean() >= new.mean()) & ~new.all()
    return new & ~usual


def group_by_gaps(gaps: pd.DataFrame) -> list[GapGroup]:
    """Group rows by their gaps, the largest group first. Rows without any are a group too."""
    patterns, which, sizes = np.unique(gaps, axis=0, return_inverse=True, return_counts=True)
    commonest = [at for at in np.argsort(-sizes, kind="stable") if patterns[at].any()]
    which = np.where(np.isin(which, commonest[_MOST_PATTERNS:]), -1, which)
    members = [np.flatnonzero(which == at) for at in np.unique(which)]
    return [GapGroup(rows, gaps.iloc[rows]) for rows in sorted(members, key=len, reverse=True)]
