"""The default forecaster. docs/methods/market-risk.md gives the method."""

import numpy as np

from msbench._arrays import Floats, Integers
from msbench.risk import _experts, _log_linear
from msbench.risk._market_kernels import State, advance
from msbench.risk.forecaster import Forecaster

# Where the volatility models start, in the order of their features: the mean of what they learn on
# daily stocks, funds, factors and coins.
# fmt: off
_ASSET_PRIOR = (
    0.11, 0.38, 0.6, 0.44, -0.1, -0.06, 0.45, 0.22, -0.05, -0.32, -0.36, -0.11, 0.2, -0.04,
)
_RESIDUAL_PRIOR = (0.14, 0.33, 0.57, 0.44, 0, 0, 0.58, 0.26, -0.06, -0.35, 0, 0, 0.16, 0)
_FACTOR_PRIOR = (
    -0.05, 0.38, 0.65, 0.39, -0.12, -0.07, 0.29, 0.22, 0, -0.37, -0.38, -0.12, 0.07, -0.06,
)
# fmt: on
_REST_PRIOR = (0.5, 0.1, 0, 0.4, 0, 0, 0, 0, 0, 0, 0, 0, 0.7, 0)
_PRIOR_ROWS = 50
_AFFINITY_PRIOR = (0.4, 5.0)  # a typical correlation between assets, and the rows it counts for


class MarketRisk(Forecaster):
    """A covariance forecast with nothing to tune, for one asset or a thousand.

    It splits returns into a market factor and residuals, and forecasts each one's volatility from
    its own past and the whole market's. It mixes correlations of several memories, and corrects the
    result by its own past errors. All of that is learnt row by row. The forecast is always positive
    definite, and reverts to the long run as the horizon grows.

    Examples
    --------
    >>> returns = np.random.default_rng(0).normal(0, 0.01, (300, 3))
    >>> model = MarketRisk().fit(returns)
    >>> np.sqrt(model.forecast(horizon=100).diagonal()).round(1)
    array([0.1, 0.1, 0.1])
    """

    name = "market-risk"

    def __init__(self) -> None:
        """Take no parameters. Without this, the base's `__new__` would let any through."""

    @property
    def expert_weights_(self) -> dict[str, float]:
        """The share of each part in the forecast for the next row."""
        self._require_fitted()
        names = ("fast", "medium", "slow", "scaled", "plain", "diagonal")
        return dict(zip(names, _experts.shares(self._state.log_weights).tolist(), strict=True))

    def _start(self, n_assets: int) -> State:
        n_experts = len(_experts.PRIOR_LOG_WEIGHTS)
        rows, columns = np.tril_indices(n_assets + 1)
        return State(
            assets=_log_linear.start(n_assets, _ASSET_PRIOR, _PRIOR_ROWS),
            residuals=_log_linear.start(n_assets, _RESIDUAL_PRIOR, _PRIOR_ROWS),
            factor=_log_linear.start(1, _FACTOR_PRIOR, _PRIOR_ROWS),
            rest=_log_linear.start(1, _REST_PRIOR, 10),  # a mean over assets, so less noisy
            tilt=np.array([1.0, _PRIOR_ROWS]),
            tilt_loadings=np.zeros(n_assets),
            affinities=np.tile(_AFFINITY_PRIOR, (n_assets, 1)),
            recent=np.zeros((n_assets, 2)),
            triangles=np.outer(np.full(len(_experts.DECAYS), 0.01), rows == columns),
            log_weights=_experts.PRIOR_LOG_WEIGHTS.copy(),
            information=np.zeros((n_experts, n_experts)),
            ages=np.zeros(n_assets),
            still=np.zeros(n_assets),
            clock=np.zeros(1),
        )

    def _advance(self, returns: Floats, horizons: Integers, out: Floats) -> None:
        advance(self._state, returns, horizons, out)
