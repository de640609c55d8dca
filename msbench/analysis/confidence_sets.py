"""The model confidence set: the algorithms that are not significantly worse than the best."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from msbench._numerics.resampling import confidence_set_p, resampled_errors
from msbench.analysis.estimates import Evidence, joint_freedom, spread

SET_LEVEL = 0.9
_RESAMPLES = 4000


def set_p(evidence: Evidence, pooled: Sequence[str], sign: int) -> pd.Series:
    """Return the p-value at which each algorithm leaves the set, on the markets that all ran."""
    parts = spread(evidence.where(evidence.values.notnull().all("algorithm")), pooled).compute()
    labels = parts.indexes["algorithm"]
    if not parts["measurable"].all():
        return pd.Series(np.nan, labels)
    by_seed = parts["by_seed"].transpose("seed", "algorithm").fillna(0).values
    by_day = parts["by_day"].transpose("date", "algorithm").values
    by_day = by_day[by_day.any(axis=1)]  # the days that were scored

    rng = np.random.default_rng(0)
    errors = resampled_errors(by_day, rng, _RESAMPLES)
    errors += rng.standard_normal((_RESAMPLES, len(by_seed))) @ by_seed
    of_seeds, of_days = (
        scipy.spatial.distance.cdist(part.T, part.T, "sqeuclidean") for part in (by_seed, by_day)
    )
    freedom = joint_freedom(
        of_seeds, parts["seed_freedom"].values, of_days, parts["day_freedom"].values
    )
    return pd.Series(confidence_set_p(-sign * parts["mean"].values, errors, freedom), labels)


def in_set(p: pd.Series, level: float) -> pd.Series:
    """Mark the members of the set that holds the best with this probability. NaN is no verdict."""
    return (p >= 1 - level).astype("boolean").where(p.notna())
