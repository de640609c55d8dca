"""The model confidence set: the algorithms that are not significantly worse than the best."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from msbench._numerics.resampling import confidence_set_p
from msbench.analysis.estimates import Evidence, estimate, joint_freedom, spread

SET_LEVEL = 0.9
_RESAMPLES = 4000
_TINY = 1e-100


def set_p(evidence: Evidence, pooled: Sequence[str], sign: int, leader: str) -> pd.Series:
    """Return the p-value at which each algorithm leaves the set, on the markets that all ran."""
    evidence = evidence.where(evidence.values.notnull().all("algorithm"))
    losses = evidence.linear(lambda each: sign * (each.sel(algorithm=leader, drop=True) - each))
    parts = spread(losses, pooled).compute()
    labels = parts.indexes["algorithm"]
    if not parts["measurable"].all():
        return pd.Series(np.nan, labels)
    by_seed = parts["by_seed"].transpose("algorithm", "seed").fillna(0).values
    by_day = parts["by_day"].transpose("algorithm", "date").values
    of_seeds, of_days = (
        scipy.spatial.distance.cdist(part, part, "sqeuclidean") for part in (by_seed, by_day)
    )
    freedom = joint_freedom(
        of_seeds, parts["seed_freedom"].values, of_days, parts["day_freedom"].values
    )
    means = parts["mean"].values
    t = (means[:, None] - means) / np.sqrt(of_seeds + of_days).clip(_TINY)

    # A disastrous day inflates a standard error as much as the gap, which would keep the worst
    # algorithm in the set. One that is behind even when forgiven such days is behind.
    forgiven = estimate(losses.capped(both=False), pooled)
    behind = (forgiven["mean"] / forgiven["error"].clip(_TINY)).values
    t[:, labels.get_loc(leader)] = np.fmax(t[:, labels.get_loc(leader)], behind)

    root = np.linalg.qr(np.hstack([by_seed, by_day]).T, mode="r")
    errors = np.random.default_rng(0).standard_normal((_RESAMPLES, len(root))) @ root
    # Rounding would set the copies of one algorithm apart, and so count them as further rivals.
    errors = errors[:, (of_seeds + of_days == 0).argmax(axis=1)]
    return pd.Series(confidence_set_p(t, errors, freedom), labels)


def in_set(p: pd.Series, level: float) -> pd.Series:
    """Mark the members of the set that holds the best with this probability. NaN is no verdict."""
    return (p >= 1 - level).astype("boolean").where(p.notna())
