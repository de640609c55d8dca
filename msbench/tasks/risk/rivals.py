"""Forecasters of other libraries, with settings that a scenario can spell."""

from typing import Any

from msbench._parameters import Positive, Whole


def regime_adjusted(
    *,
    half_life: Positive = 21,
    corr_half_life: Positive = 125,
    regime_half_life: Positive = 10,
    hac_lags: Whole = 0,
) -> Any:
    """Return skfolio's strongest estimator. Its default target forecasts far worse than this."""
    from skfolio.moments import RegimeAdjustedEWCovariance, RegimeAdjustmentTarget

    return RegimeAdjustedEWCovariance(
        half_life=half_life,
        corr_half_life=corr_half_life,
        regime_half_life=regime_half_life,
        hac_lags=hac_lags or None,
        regime_target=RegimeAdjustmentTarget.MAHALANOBIS,
        # By default it waits for its longer half-life, which may outlast the warm-up.
        min_observations=min(int(max(half_life, corr_half_life, 1)), 125),
    )
