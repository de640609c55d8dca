"""The two models that risk systems commonly ship: statistical factors, and RiskMetrics 2006."""

from typing import Annotated

import numpy as np
from pydantic import Field

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._parameters import Count, Positive
from msbench.risk.ewma import IEWMA, IteratedSums, forecast_iterated, learn_iterated
from msbench.risk.forecaster import Forecaster

# RiskMetrics 2006's time constants over its shortest, and the one at which a weight would be zero.
_LADDER, _CUT_OFF = np.sqrt(2) ** np.arange(14), 390


class FactorModel(IEWMA):
    """The leading principal components of IEWMA's correlations, plus a diagonal.

    Parameters
    ----------
    n_factors : int
        The components that are kept. With one for each asset, this is IEWMA.
    volatility_half_life, correlation_half_life : float
        As in IEWMA.
    """

    name = "factors"

    def __init__(
        self,
        n_factors: Count = 10,
        volatility_half_life: Positive = 63,
        correlation_half_life: Positive = 250,
    ) -> None:
        super().__init__(volatility_half_life, correlation_half_life)
        self.n_factors = n_factors

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        super()._advance(returns, days, horizons, out)
        variances = np.einsum("...ii->...i", out).copy()
        scale = np.sqrt(np.where(variances > 0, variances, 1))[..., None]
        values, vectors = np.linalg.eigh(out / scale / scale.mT)
        loadings = (scale * vectors * np.sqrt(abs(values))[..., None, :])[..., -self.n_factors :]
        out[...] = loadings @ loadings.mT
        np.einsum("...ii->...i", out)[...] = variances


class RiskMetrics2006(Forecaster):
    """Zumbach's long-memory model: 14 exponential averages, whose weights fall logarithmically.

    Parameters
    ----------
    shortest : float
        The fastest average's time constant, in rows. Each next one is longer by the root of two.
    shrinkage : float
        The share by which correlations move towards zero.
    """

    name = "riskmetrics-2006"

    def __init__(
        self, shortest: Positive = 4, shrinkage: Annotated[float, Field(ge=0, le=1)] = 0.05
    ) -> None:
        self.shortest = shortest
        self.shrinkage = shrinkage

    def _start(self, n_assets: int) -> IteratedSums:
        shape = len(_LADDER), n_assets
        return IteratedSums(np.zeros(shape), np.zeros(shape), np.zeros((*shape, n_assets)))

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        decays, shares = np.exp(-1 / (self.shortest * _LADDER)), np.log(_CUT_OFF / _LADDER)
        shares /= shares.sum()
        # Each average expects to be fed the forecast. A last row sums the forecasts as they come.
        step = np.diag([*decays, 1.0])
        step[:, :-1] += np.outer([*(1 - decays), 1.0], shares)
        mixes = np.array([np.linalg.matrix_power(step, h)[-1] for h in horizons], ndmin=2)
        _advance(*self._state, decays, mixes, returns, out)
        out *= 1 - self.shrinkage * (1 - np.eye(out.shape[-1]))


@kernel
def _advance(
    weights: Floats,
    squares: Floats,
    products: Floats,
    decays: Floats,
    mixes: Floats,
    returns: Floats,
    out: Floats,
) -> None:
    out[...], one = 0, np.empty(products.shape[1:])
    for t in range(len(out)):
        for k, decay in enumerate(decays):
            for horizon in range(out.shape[1]):
                forecast_iterated(weights[k], squares[k], products[k], 1, one)
                out[t, horizon] += mixes[horizon, k] * one
            if t < len(returns):
                both = np.full(2, decay)
                learn_iterated(weights[k], squares[k], products[k], both, returns[t], False)
