"""The default forecaster."""

import numpy as np

from msbench._arrays import Floats, Integers
from msbench.risk.ewma import IEWMA

_SHRINKAGE = 0.05


class MarketRisk(IEWMA):
    """An iterated average whose correlations are shrunk towards zero."""

    name = "market-risk"
    volatility_half_life, correlation_half_life = 21, 250

    def __init__(self) -> None:
        pass

    def _advance(self, returns: Floats, horizons: Integers, out: Floats) -> None:
        super()._advance(returns, horizons, out)
        _shrink(out)

    def _forecast(self, horizon: int) -> Floats:
        return _shrink(super()._forecast(horizon))


def _shrink(covariances: Floats) -> Floats:
    covariances *= 1 - _SHRINKAGE * (1 - np.eye(covariances.shape[-1]))
    return covariances
