"""What a sequence of orders earns, after drift and costs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from msbench._arrays import Floats, Mask
from msbench._jit import kernel
from msbench.errors import InputError
from msbench.portfolio.rules import Rules


class Account:
    """One strategy's holdings. It starts in cash, and what is not invested earns the cash rate.

    A trade happens at the close before the day. Between trades the weights drift with prices. An
    account that loses everything returns -1 on that day and 0 ever after.

    Parameters
    ----------
    n_assets : int
        The number of assets.
    cost : float
        What is paid for each unit of wealth bought or sold, so 0.001 is ten basis points.

    Attributes
    ----------
    weights : ndarray of shape (assets,)
        The holdings after the last day, as shares of wealth.
    ruined : bool
        Whether everything has been lost.

    Examples
    --------
    >>> net, turnover = Account(2, cost=0.01).trade([[0.5, 0.5]], [[0.1, 0.3]])
    >>> net.round(4).tolist(), turnover.tolist()
    ([0.188], [1.0])
    """

    def __init__(self, n_assets: int, cost: float = 0.0) -> None:
        self.weights = np.zeros(n_assets)
        self.cost = float(cost)
        self.ruined = False

    def trade(
        self,
        targets: ArrayLike,
        returns: ArrayLike,
        trades: ArrayLike = True,
        cash: ArrayLike = 0.0,
    ) -> tuple[Floats, Floats]:
        """Hold each row of `targets` over its day.

        Parameters
        ----------
        targets : array of shape (days, assets)
            The wanted shares of wealth.
        returns : array of shape (days, assets)
            Simple returns. A missing one counts as zero.
        trades : bool or array of shape (days,)
            Where it is false, the holdings are left alone.
        cash : float or array of shape (days,)
            Each day's return on cash.

        Returns
        -------
        net, turnover : ndarray of shape (days,)
            Each day's return net of costs, and the share of wealth that was traded.
        """
        gains = np.asarray(returns, dtype=np.float64)
        wanted = np.array(targets, dtype=np.float64, order="C")
        if gains.shape != wanted.shape or gains.shape[1:] != self.weights.shape:
            raise InputError(
                f"targets {wanted.shape} and returns {gains.shape} must both be "
                f"days by {self.weights.size} assets."
            )
        days = len(gains)
        if self.ruined:
            return np.zeros(days), np.zeros(days)
        net, turnover = settle(
            self.weights,
            wanted,
            np.full(days, trades, dtype=np.bool_),
            np.ascontiguousarray(np.where(np.isnan(gains), 0.0, gains)),
            np.full(days, cash, dtype=np.float64),
            self.cost,
        )
        self.ruined = bool((net == -1.0).any())
        return net, turnover


@kernel
def settle(
    weights: Floats,
    targets: Floats,
    trades: Mask,
    returns: Floats,
    cash: Floats,
    cost: float,
) -> tuple[Floats, Floats]:
    """Return net returns and turnover, leaving the drifted holdings in `weights`.

    Sums run in column order, so assets that are not held change no bit of the result.
    """
    days, assets = returns.shape
    net = np.zeros(days)
    turnover = np.zeros(days)
    for t in range(days):
        if trades[t]:
            for i in range(assets):
                turnover[t] += abs(targets[t, i] - weights[i])
                weights[i] = targets[t, i]
        gain = cash[t]
        for i in range(assets):
            gain += weights[i] * (returns[t, i] - cash[t])
        kept = 1.0 - cost * turnover[t]
        if gain <= -1.0 or kept <= 0.0:
            net[t] = -1.0
            break
        net[t] = kept * gain - cost * turnover[t]
        for i in range(assets):
            weights[i] *= (1.0 + returns[t, i]) / (1.0 + gain)
    return net, turnover


class Ledger:
    """An account for each strategy, all trading at the prices behind one frame of log returns."""

    def __init__(self, returns: pd.DataFrame, cash: pd.Series, rules: Rules) -> None:
        self._returns, self._cash, self._hold = np.expm1(returns.astype(float)), cash, rules.hold
        self._accounts: dict[str, Account] = defaultdict(
            lambda: Account(returns.shape[1], rules.cost_bps / 1e4)
        )
        self._net: list[pd.DataFrame] = []
        self._turnover: list[pd.DataFrame] = []
        self._orders: list[tuple[pd.Index, str, Floats]] = []

    def trade(self, rows: slice, assets: pd.Index, wanted: Mapping[str, Floats]) -> None:
        """Hold the wanted weights in `assets` over the next `rows`, and sell everything else."""
        returns, cash = self._returns.iloc[rows], self._cash.iloc[rows]
        net, turnover = {}, {}
        for name, weights in wanted.items():
            targets = np.zeros(returns.shape)
            targets[:, returns.columns.get_indexer(assets)] = weights
            changed = np.append(True, (weights[1:] != weights[:-1]).any(axis=1))
            trades = changed | (self._hold == "constant-mix")
            net[name], turnover[name] = self._accounts[name].trade(targets, returns, trades, cash)
            self._orders.append((returns.index[changed], name, targets[changed]))
        self._net.append(pd.DataFrame(net, returns.index))
        self._turnover.append(pd.DataFrame(turnover, returns.index))

    @property
    def net(self) -> pd.DataFrame:
        return pd.concat(self._net)

    @property
    def turnover(self) -> pd.DataFrame:
        return pd.concat(self._turnover)

    @property
    def positions(self) -> pd.DataFrame:
        """The wanted weights by date and strategy, at each refit and wherever they change."""
        dates, names, weights = zip(*self._orders, strict=True)
        levels = [dates[0].append(list(dates[1:])), np.repeat(names, list(map(len, dates)))]
        index = pd.MultiIndex.from_arrays(levels, names=["date", "strategy"])
        return pd.DataFrame(np.vstack(weights), index, self._returns.columns).sort_index()
