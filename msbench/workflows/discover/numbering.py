"""Numbers for the states of a fit, which a refit on a later morning keeps.

Methods number states by volatility. Where states differ in something else, that order changes as
days are added.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from msbench.notes import inform

# States that differ in something else may still differ in volatility by this ratio, by chance.
_SAME_VOLATILITY = 1.2
# A state is established on this day of its own. Its first day may be a blip that a refit removes.
_ESTABLISHED = 20
# Two fits have found the same states if they agree on this share of their dates.
_SAME_STATES = 0.8


def stable_order(labels: pd.Series, returns: pd.DataFrame, earlier: Path) -> list[int]:
    """Return the states that have days, in the order in which to number them.

    If the `earlier` states.csv has the same states, its numbers are kept. Otherwise states of about
    the same volatility go in the order in which they became established.
    """
    variances = np.square(returns - returns.mean()).mean(axis=1).groupby(labels).mean().loc[0:]
    grades = (variances >= _SAME_VOLATILITY**2 * variances.shift()).cumsum()
    since = [np.flatnonzero(labels == state)[:_ESTABLISHED].max() for state in variances.index]
    order = np.lexsort((since, grades)).tolist()
    try:
        before = pd.read_csv(earlier, index_col="date", date_format="%Y-%m-%d", parse_dates=True)
        shared = pd.crosstab(before["state"], labels[labels >= 0])
    except (OSError, KeyError, TypeError, ValueError):
        return order
    if shared.shape == (len(order), len(order)):
        rows, kept = linear_sum_assignment(shared, maximize=True)
        if shared.to_numpy()[rows, kept].sum() >= _SAME_STATES * shared.sum(axis=None):
            if kept.tolist() != order:
                inform("kept-numbers", "The states keep their numbers from the folder's last run.")
            return kept.tolist()
    return order
