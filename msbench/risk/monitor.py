"""One portfolio's risk, followed row by row, and the record of what was forecast for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers, Mask
from msbench._progress import progress
from msbench._text import count
from msbench.data.frequency import YEAR, rank
from msbench.data.weights import UNDATED
from msbench.errors import InputError
from msbench.risk.forecaster import Forecaster
from msbench.risk.tails import ES_TAIL, VAR_TAIL, Errors, as_loss

WARM_UP = 42  # rows that are learnt but not scored, as the first forecasts are poor
GONE = 63  # rows without a price, after which an asset adds nothing to the history
# Each book's tails cost a pass over the history, so in the record a book borrows those of an
# earlier one until this share of its gross weight has been traded. Today's book never borrows.
_SAME_TAILS = 0.05
_BOOKS_AT_ONCE = 64  # bounds the memory for a block of forecasts


@dataclass(frozen=True)
class Mandate:
    """What is measured.

    Attributes
    ----------
    horizons : the rows ahead, in order from 1.
    level : the confidence of both tail figures, or None for 99% and 97.5%.
    benchmarks : weights by date, as in `Holdings`, which are subtracted from the book's.
    """

    horizons: list[int]
    level: float | None
    benchmarks: pd.DataFrame | None

    @property
    def benchmark(self) -> pd.Series | None:
        return None if self.benchmarks is None else self.benchmarks.iloc[-1]

    @property
    def tails(self) -> dict[str, float]:
        """The chance in the tail of the value at risk and of the expected shortfall, by column.

        >>> list(Mandate([1], None, None).tails), Mandate([1], 0.95, None).tails
        (['var_99', 'es_975'], {'var_95': 0.05, 'es_95': 0.05})
        """
        tails = [round(1 - self.level, 9)] * 2 if self.level else [VAR_TAIL, ES_TAIL]
        levels = (f"{100 * (1 - tail):g}".replace(".", "") for tail in tails)
        return dict(zip(map("{}_{}".format, ("var", "es"), levels), tails, strict=True))

    @property
    def var(self) -> str:
        return next(iter(self.tails))

    def var_at(self, horizon: int) -> str:
        return self.var if horizon == 1 else f"{self.var}_{horizon}"

    @property
    def breach(self) -> str:
        return self.var.replace("var", "breach")


@dataclass
class Monitor:
    """A forecaster, and the past errors of its forecasts for today's book. It keeps no dates.

    Attributes
    ----------
    weights : by asset, or None for equal weights over the assets that are trading.
    moves, waits : for each asset, the rows on which it moved, and those since it last did.
    errors : by horizon.
    unchanged : for how many of the latest rows the book was today's.
    """

    forecaster: Forecaster
    assets: pd.Index
    mandate: Mandate
    weights: pd.Series | None
    moves: Integers
    waits: Integers
    errors: dict[int, Errors]
    unchanged: int = 0

    @classmethod
    def over(
        cls,
        forecaster: Forecaster,
        mandate: Mandate,
        returns: pd.DataFrame,
        spans: pd.DataFrame,
        pace: pd.Series,
        holdings: pd.DataFrame | None,
        verbose: bool,
    ) -> tuple[Self, pd.DataFrame]:
        """Start and `follow` a whole history. Only the record outlives a change of frequency."""
        if len(returns) < WARM_UP:
            raise InputError(
                f"a forecast of risk needs at least {WARM_UP} rows of returns, but there "
                f"are only {count(len(returns), 'row')}."
            )
        ranks, records = rank(YEAR / pace), []
        assets, none = returns.columns.rename("asset"), np.zeros(returns.shape[1], np.int64)
        changes = WARM_UP + 1 + np.flatnonzero(np.diff(ranks[WARM_UP:]))
        for first, stop in pairwise([WARM_UP, *changes, len(returns)]):
            past, rows = slice(first - WARM_UP, first), slice(first, stop)
            # Spans count the rows of their own date's pace, which the very first row lacks.
            now = min(first, stop - 1)
            ratio = np.where(ranks == ranks[now], 1, pace.iloc[now] / pace)
            ratio[0] = 1
            monitor = cls(forecaster, assets, mandate, None, none, none, _no_errors(mandate))
            forecaster.fit(monitor._prepare(returns[past], spans[past].mul(ratio[past], axis=0))[0])
            records += [monitor.follow(returns[rows], spans[rows], pace[rows], holdings, verbose)]
        return monitor, pd.concat(records)

    @property
    def book(self) -> pd.Series:
        """The weights for the next row. The user's are kept however old an asset's last price."""
        if self.weights is not None:
            return self.weights
        return pd.Series(_equal((self.moves > 0) & (self.waits <= GONE)), self.assets)

    @property
    def held(self) -> pd.Series:
        """The weights whose risk is measured: the book's, less the benchmark's."""
        return self.book if self.mandate.benchmark is None else self.book - self.mandate.benchmark

    @property
    def always_held(self) -> bool:
        return self.unchanged == self.forecaster.n_rows_ - WARM_UP

    def covariance(self, horizon: int) -> pd.DataFrame:
        """Return the forecast for the next rows. An asset that has never moved has no risk."""
        moved = self.moves > 0
        forecast = self.forecaster.forecast(horizon) * np.outer(moved, moved)
        return pd.DataFrame(forecast, self.assets, self.assets)

    def follow(
        self,
        returns: pd.DataFrame,
        spans: pd.DataFrame,
        pace: pd.Series,
        holdings: pd.DataFrame | None,
        verbose: bool,
        mandate: Mandate | None = None,
    ) -> pd.DataFrame:
        """Forecast and then learn each row of log returns, and return the rows of history.csv.

        `holdings` has the weights at the close of its dates, which earn the returns after them.
        Without it the book stays as it is. A new `mandate` must have the same horizons. Each
        book's tails come from its own errors, and another benchmark makes another book.
        """
        before, (rows, trading, late) = self.held.to_numpy(), self._prepare(returns, spans)
        self.mandate = mandate = mandate or self.mandate
        if holdings is not None:
            self.weights = holdings.iloc[-1].rename(None)
            held = _held_before(returns.index, holdings)
        else:
            held = _equal(trading) if self.weights is None else np.tile(self.book, (len(spans), 1))
        if mandate.benchmarks is not None:
            held = held - _held_before(returns.index, mandate.benchmarks)
        held, today = np.nan_to_num(held), self.held.to_numpy()
        # With no trades there is one book, whose errors are those of the weights as held.
        traded = holdings is not None or is_dated(mandate.benchmarks)
        books, bounds = _books(held, today) if traded else (held[:0], [0, len(held)])
        if len(books) and _turnover(before, books[0]):
            self.errors = _no_errors(mandate)
        differs = np.flatnonzero((np.vstack([before, held]) != today).any(axis=1))
        self.unchanged = int(len(held) - (differs[-1] if len(differs) else -self.unchanged))

        simple = np.nan_to_num(np.expm1(returns.to_numpy()))
        earned = np.column_stack([np.vecdot(held, simple), simple @ books.T])
        # A row after a hole is as long as its shortest return, and the forecast is of one row.
        per_row = earned / np.sqrt(spans[spans > 0].min(axis=1).fillna(1).to_numpy())[:, None]
        variances, of_late = self._variances(rows, (trading, trading & late), held, books, verbose)
        # On one leg's holiday and the row after, a hedge shows moves that its holder never bore.
        per_row[of_late[:, 0] > variances[:, 0]] = np.nan
        deviations, limits = np.sqrt(variances[..., 0]), {}
        for column, horizon in enumerate(mandate.horizons):
            errors, tails = self.errors[horizon], np.empty(len(held))
            for book, (first, stop) in enumerate(pairwise(bounds), start=min(len(books), 1)):
                own = per_row[:stop, book], variances[:stop, column, book]
                self.errors[horizon], running = errors.follow(*own, mandate.tails[mandate.var])
                errors, tails[first:stop] = Errors(horizon), running[first:]
            limits[mandate.var_at(horizon)] = as_loss(tails * deviations[:, column], horizon, held)
        limit = limits.pop(mandate.var)
        record = {
            "volatility": deviations[:, 0] * np.sqrt(pace),
            mandate.var: limit,
            "return": earned[:, 0],
            mandate.breach: np.where(np.isnan(per_row[:, 0]), np.nan, -per_row[:, 0] > limit),
            **limits,
            **{f"deviation_{h}": deviations[:, j] for j, h in enumerate(mandate.horizons)},
        }
        # Rounded, as later listings change the sums' last bits.
        return pd.DataFrame(record)[deviations[:, 0] > 0].round(10).rename_axis("date")

    def _variances(
        self,
        returns: pd.DataFrame,
        masks: Sequence[Mask],
        held: Floats,
        books: Floats,
        verbose: bool,
    ) -> Floats:
        """Learn the rows. Return variances by mask, row, horizon and book, with `held` first."""
        horizons = self.mandate.horizons
        variances = np.empty((len(masks), len(returns), len(horizons), 1 + len(books)))
        with progress("Rows", len(returns), show=verbose) as advance:
            for rows, variances_of in self.forecaster.variances(returns, horizons):
                for out, assets in zip(variances, masks, strict=True):
                    out[rows, :, :1] = variances_of((held[rows] * assets[rows])[:, None])
                    for part in range(0, len(books), _BOOKS_AT_ONCE):
                        some = books[part : part + _BOOKS_AT_ONCE] * assets[rows, None]
                        out[rows, :, 1 + part : 1 + part + _BOOKS_AT_ONCE] = variances_of(some)
                advance(rows.stop - rows.start)
        return np.maximum(variances, 0, out=variances)

    def _prepare(self, logs: pd.DataFrame, spans: pd.DataFrame) -> tuple[pd.DataFrame, Mask, Mask]:
        """Update `moves` and `waits`. Return the forecaster's rows, and two masks of the assets.

        The rows are simple returns. One that covers more rows than the forecaster knows of is
        scaled down to fit. The masks mark who traded before each row, and who did not move on it
        or on the one before.
        """
        returns = logs.to_numpy()
        moved, rows = np.abs(returns) > 0, np.arange(len(returns) + 1)[:, None]
        moves = np.vstack([self.moves, moved]).cumsum(axis=0)
        moved_at = np.vstack([-self.waits, np.where(moved, rows[1:], -self.waits)])
        waits = rows - np.maximum.accumulate(moved_at)
        self.moves, self.waits = moves[-1].copy(), waits[-1].copy()
        lengths = np.where(spans > 0, spans, 1)
        if self.forecaster.bridges_gaps:
            lengths = lengths / np.clip(lengths, 1, waits[:-1] + 1)
        simple = pd.DataFrame(np.expm1(returns / np.sqrt(lengths)), logs.index, copy=False)
        return simple, ((moves > 0) & (waits <= GONE))[:-1], waits[:-1] + waits[1:] > 0


def _no_errors(mandate: Mandate) -> dict[int, Errors]:
    return {horizon: Errors(horizon) for horizon in mandate.horizons}


def is_dated(weights: pd.DataFrame | None) -> bool:
    return weights is not None and weights.index[-1] != UNDATED


def _held_before(dates: pd.Index, holdings: pd.DataFrame) -> Floats:
    """Return the weights that earn each date's return, which are NaN until the holdings start."""
    latest = holdings.index.searchsorted(dates) - 1
    return np.where((latest >= 0)[:, None], holdings.to_numpy()[latest], np.nan)


def _equal(trading: Mask) -> Floats:
    return trading / np.maximum(trading.sum(axis=-1, keepdims=True), 1)


def _turnover(first: Floats, second: Floats) -> float:
    """Return the share of gross weight that differs. Size alone does not change a book's errors."""
    first, second = (each / (np.abs(each).sum() or 1) for each in (first, second))
    return round(float(np.abs(first - second).sum()), 12)


def _books(held: Floats, today: Floats) -> tuple[Floats, list[int]]:
    """Return the books whose tails the rows use, ending with today's, and the rows between them."""
    held, starts = np.vstack([held, today]), [0]
    for row in 1 + np.flatnonzero(np.diff(held, axis=0).any(axis=1)):
        if _turnover(held[starts[-1]], held[row]) > _SAME_TAILS:
            starts.append(int(row))
    if _turnover(held[starts[-1]], today):
        starts.append(len(held) - 1)
    return held[starts], [*starts, len(held) - 1]
