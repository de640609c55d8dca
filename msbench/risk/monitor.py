"""One portfolio's risk, followed row by row, with a record of how its forecasts have held."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers, Mask
from msbench._progress import progress
from msbench._text import count
from msbench.data.frequency import YEAR, rank
from msbench.errors import InputError
from msbench.risk.ewma import ewma_variance
from msbench.risk.forecaster import Forecaster
from msbench.risk.scores import qlike
from msbench.risk.tails import Errors

WARM_UP = 42  # rows that are learnt but not scored, as the first forecasts are poor
GONE = 63  # rows without a price, after which an asset adds nothing to the history
MODEL, AVERAGE = "model", "average"
_CHUNK = 250


@dataclass
class Monitor:
    """A forecaster beside an exponential average of the portfolio's squared returns.

    Attributes
    ----------
    weights : by asset, or None for equal weights over the assets that are trading.
    moves, waits : for each asset, the rows on which it moved, and those since its last price.
    errors : the past errors of `MODEL` and of `AVERAGE`, by horizon.
    extra_loss : by horizon, the model's QLIKE loss in each window less the average's.
    record : by date, the model's `volatility`, and each side's value at risk and its breaches.
    """

    forecaster: Forecaster
    assets: pd.Index
    weights: pd.Series | None
    moves: Integers
    waits: Integers
    errors: dict[str, dict[int, Errors]]
    extra_loss: dict[int, Floats]
    average_variance: float = 0.0
    record: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def start(
        cls,
        forecaster: Forecaster,
        returns: pd.DataFrame,
        spans: pd.DataFrame,
        weights: pd.Series | None,
        horizons: list[int],
    ) -> Self:
        """Learn from the first `WARM_UP` rows of log returns."""
        if len(returns) < WARM_UP:
            raise InputError(
                f"a forecast of risk needs at least {WARM_UP} rows of returns, but there "
                f"are only {count(len(returns), 'row')}."
            )
        horizons = sorted({1, *horizons})
        monitor = cls(
            forecaster.fit(_per_row(returns[:WARM_UP], spans[:WARM_UP])),
            returns.columns.rename("asset"),
            weights,
            np.zeros(returns.shape[1], np.int64),
            np.zeros(returns.shape[1], np.int64),
            {side: {each: Errors(each) for each in horizons} for side in (MODEL, AVERAGE)},
            {each: np.empty(0) for each in horizons},
        )
        monitor._trading(returns[:WARM_UP].to_numpy())
        return monitor

    @classmethod
    def over(
        cls,
        forecaster: Forecaster,
        returns: pd.DataFrame,
        spans: pd.DataFrame,
        pace: pd.Series,
        weights: pd.Series | None,
        horizons: list[int],
        verbose: bool,
    ) -> tuple[Self, pd.Series]:
        """Start and `follow` a whole history. Only the record outlives a change of frequency."""
        ranks, record, earned = rank(YEAR / pace), pd.DataFrame(), []
        changes = WARM_UP + 1 + np.flatnonzero(np.diff(ranks[WARM_UP:]))
        for first, stop in pairwise([WARM_UP, *changes, len(returns)]):
            past, rows, now = (
                slice(first - WARM_UP, first),
                slice(first, stop),
                min(first, stop - 1),
            )
            # Spans count the rows of their own date's pace, which the very first row lacks.
            ratio = np.where(ranks == ranks[now], 1, pace.iloc[now] / pace)
            ratio[0] = 1
            in_new_rows = spans[past].mul(ratio[past], axis=0)
            monitor = cls.start(forecaster, returns[past], in_new_rows, weights, horizons)
            monitor.record = record
            earned.append(monitor.follow(returns[rows], spans[rows], pace[rows], verbose))
            record = monitor.record
        return monitor, pd.concat(earned)

    @property
    def horizons(self) -> list[int]:
        return list(self.extra_loss)

    @property
    def held(self) -> pd.Series:
        """The weights for the next row. The user's are kept however old an asset's last price."""
        if self.weights is not None:
            return self.weights
        trading = (self.moves > 0) & (self.waits <= GONE)
        return pd.Series(trading / max(trading.sum(), 1), self.assets)

    def covariance(self, horizon: int) -> pd.DataFrame:
        """Return the forecast for the next rows. An asset that has never moved has no risk."""
        moved = self.moves > 0
        forecast = self.forecaster.forecast(horizon) * np.outer(moved, moved)
        return pd.DataFrame(forecast, self.assets, self.assets)

    def follow(
        self, returns: pd.DataFrame, spans: pd.DataFrame, pace: pd.Series, verbose: bool
    ) -> pd.Series:
        """Forecast and then learn each row of log returns; return the portfolio's simple ones."""
        earned, variances = np.empty(len(returns)), np.empty((len(returns), len(self.horizons)))
        with progress("Rows", len(returns), show=verbose) as advance:
            for first in range(0, len(returns), _CHUNK):
                rows = slice(first, first + _CHUNK)
                values = returns[rows].to_numpy()
                trading = self._trading(values)
                if self.weights is None:
                    held = trading / np.maximum(trading.sum(axis=1, keepdims=True), 1)
                else:
                    held = self.weights.to_numpy()
                earned[rows] = (held * np.nan_to_num(np.expm1(values))).sum(axis=1)
                variances[rows] = self.forecaster.portfolio_variances(
                    _per_row(returns[rows], spans[rows]), held * trading, self.horizons
                )
                advance(len(values))
        at_risk = variances[:, 0] > 0
        if at_risk.any():
            # A row after a hole is as long as its shortest return, and the forecast is of one row.
            per_row = earned / np.sqrt(spans[spans > 0].min(axis=1).fillna(1).to_numpy())
            self._score(per_row[at_risk], variances[at_risk], pace[at_risk])
        return pd.Series(earned, returns.index)[at_risk]

    def _trading(self, returns: Floats) -> Mask:
        """Mark the assets that were trading before each row, and update `moves` and `waits`."""
        moves = np.vstack([self.moves, np.abs(returns) > 0]).cumsum(axis=0)
        rows = np.arange(len(returns) + 1)[:, None]
        priced_at = np.vstack([-self.waits, np.where(np.isnan(returns), -self.waits, rows[1:])])
        waits = rows - np.maximum.accumulate(priced_at)
        self.moves, self.waits = moves[-1], waits[-1]
        return ((moves > 0) & (waits <= GONE))[:-1]

    def _score(self, earned: Floats, variances: Floats, pace: pd.Series) -> None:
        first = self.average_variance or variances[0, 0]
        average = np.append(first, ewma_variance(earned, first))
        self.average_variance = float(average[-1])
        # The floor keeps the average above zero when the book's value stands still for long.
        average = np.maximum(average[:-1], 1e-4 * variances[:, 0])
        forecasts = {MODEL: variances, AVERAGE: np.outer(average, self.horizons)}

        record = pd.DataFrame({"volatility": np.sqrt(variances[:, 0] * pace)})
        for side, forecast in forecasts.items():
            deviation = np.sqrt(forecast[:, 0])
            limit = self.errors[side][1].running_value_at_risk(earned / deviation)[:-1] * deviation
            record[f"{side}_var"], record[f"{side}_breach"] = limit, -earned > limit
        self.record = pd.concat([self.record, record]) if len(self.record) else record

        for column, horizon in enumerate(self.horizons):
            loss = {}
            for side, forecast in forecasts.items():
                past = self.errors[side][horizon]
                self.errors[side][horizon], sums, closed = past.after(earned, forecast[:, column])
                loss[side] = qlike(closed, sums)
            extra = loss[MODEL] - loss[AVERAGE]
            self.extra_loss[horizon] = np.append(self.extra_loss[horizon], extra)


def _per_row(returns: pd.DataFrame, spans: pd.DataFrame) -> Floats:
    """Return simple returns, with one that covers a gap scaled down to a single row's size."""
    return np.expm1(returns.to_numpy() / np.sqrt(np.where(spans > 0, spans, 1)))
