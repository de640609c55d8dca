"""Trades on states day by day, deciding everything from the past."""

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._numerics.splits import Fold, walk_forward_folds
from msbench._parallel import in_processes
from msbench._parameters import Count, checked
from msbench._progress import progress
from msbench._text import count, some, stretches, tally
from msbench.data.cleaning import clean, corrected, stale_days
from msbench.errors import InputError, argument
from msbench.notes import Note, collecting, inform, warn
from msbench.portfolio.accounting import Ledger
from msbench.portfolio.rules import YEAR, Rules
from msbench.portfolio.strategies import StatePortfolios
from msbench.risk.ewma import ewma_variance
from msbench.states.label_filter import FindStates
from msbench.states.live import LiveFilter, signal_returns, training_returns

# A market move is named as a possible fault if it exceeds both this size and this multiple of the
# median move.
_WILD_SIZE, _WILD_OVER_MEDIAN = 0.1, 25


@dataclass(frozen=True)
class Backtest:
    """What `walk_forward` traded, forecast and earned.

    Attributes
    ----------
    net, turnover : DataFrame, dates traded by strategies
        Simple returns net of costs, and the share of wealth traded, at the prices as given.
    net_corrected : DataFrame, dates traded by strategies
        The net returns of the same orders, at prices with likely splits and bad ticks taken out.
    cash : Series, by date traded
        The simple return on cash.
    forecasts : DataFrame, by date traded
        What was expected of the day beforehand (`state`, its `probability`, and the market's
        variance by `states`, `ewma` and `constant`), and the `market` return that came.
    refits : DataFrame
        What each refit used and found, by the first day that it traded.
    positions : DataFrame, dates and strategies by assets
        The wanted weights at each refit, and wherever they change.
    outlook : ndarray of shape (states,)
        Each state's probability for the row after the last.
    rules : Rules
        The rules that were followed.
    notes : list of Note
        What was noticed in the data and in the trading.
    """

    net: pd.DataFrame
    net_corrected: pd.DataFrame
    turnover: pd.DataFrame
    cash: pd.Series
    forecasts: pd.DataFrame
    refits: pd.DataFrame
    positions: pd.DataFrame
    outlook: Floats
    rules: Rules
    notes: list[Note]


@dataclass(frozen=True)
class Refit:
    """All that one refit decides."""

    assets: pd.Index
    dates: pd.DatetimeIndex
    states: LiveFilter
    portfolios: StatePortfolios
    converged: bool

    @classmethod
    def fit(
        cls, training: pd.DataFrame, find_states: FindStates, rules: Rules, book: pd.Series | None
    ) -> "Refit":
        """Find states in cleaned log returns, and a portfolio for each."""
        estimator = find_states(training)
        states = LiveFilter(estimator, training)
        portfolios = _portfolios(training, states.labels, len(states.transition), rules, book)
        converged = getattr(estimator, "converged_", None) is not False
        return cls(training.columns, training.index, states, portfolios, converged)

    def expected(self, signals: pd.DataFrame, signal_days: pd.Index, delay: int) -> Floats:
        """Return the states' probabilities `delay` + 1 rows after each of `signal_days`."""
        ahead = np.linalg.matrix_power(self.states.transition, delay + 1)
        return (self.states.follow(signals, signal_days) @ ahead).round(9)

    def forecast(
        self, returns: pd.DataFrame, signals: pd.DataFrame, rows: slice, delay: int
    ) -> pd.DataFrame:
        """Forecast each of `rows` from the signals up to `delay` + 1 rows before it."""
        days = returns.index[rows]
        signal_days = returns.index[rows.start - delay - 1 :][: len(days)]
        expected = self.expected(signals, signal_days, delay)
        known = returns.loc[signals.loc[self.dates[0] : signal_days[-1]].index]
        usual = self.portfolios.market_variance
        ewma = ewma_variance(self.market(known), usual)
        latest = known.index.searchsorted(signal_days, side="right") - 1
        return pd.DataFrame(
            {
                "state": expected.argmax(axis=1),
                "probability": expected.max(axis=1),
                "states": expected @ self.portfolios.market_variances,
                "ewma": np.maximum(ewma[latest], 1e-4 * usual),
                "constant": usual,
            },
            days,
        )

    def orders(
        self, returns: pd.DataFrame, signals: pd.DataFrame, rows: slice, delay: int
    ) -> "Orders":
        forecast = self.forecast(returns, signals, rows, delay)
        wanted = self.portfolios.with_states(forecast["state"].to_numpy())
        wanted |= self.portfolios.without_states(len(forecast))
        wanted["volatility_target"] = self.portfolios.volatility_target(forecast["ewma"].to_numpy())
        outcome = returns.iloc[rows][self.assets]
        forecast["market"] = np.where(stale_days(outcome), np.nan, self.market(outcome))
        return Orders(self, wanted, forecast)

    def market(self, returns: pd.DataFrame) -> Floats:
        """Return the market's simple return, summing each day in the same order."""
        simple = np.expm1(np.ascontiguousarray(returns[self.assets].fillna(0.0)))
        return (simple * self.portfolios.market).sum(axis=1)


class Orders(NamedTuple):
    """Each strategy's wanted weights on some rows, and the forecast with the outcome beside it."""

    refit: Refit
    wanted: dict[str, Floats]
    forecast: pd.DataFrame


def _portfolios(
    training: pd.DataFrame, labels: np.ndarray, n_states: int, rules: Rules, book: pd.Series | None
) -> StatePortfolios:
    held = None if book is None else book.reindex(training.columns, fill_value=0.0).to_numpy(float)
    target = rules.target_return(training.index)
    return StatePortfolios(np.expm1(training.to_numpy()), labels, n_states, target, held)


def walk_forward(
    returns: pd.DataFrame,
    find_states: FindStates,
    rules: Rules | None = None,
    *,
    weights: pd.Series | None = None,
    cash: pd.Series | None = None,
    workers: Count | None = 1,
    verbose: bool = False,
) -> Backtest:
    """Trade every strategy through a history, deciding everything from the past.

    Dropping later rows changes no earlier row of `net`, `turnover`, `positions` or `refits`.

    Parameters
    ----------
    returns : DataFrame, dates by assets
        Uncleaned log returns, oldest first, with NaN where unknown.
    find_states : callable
        Given a DataFrame of complete log returns, it returns a fitted estimator with `labels_`.
    rules : Rules, optional
        The costs, the windows and the timing of trades.
    weights : Series, by asset, optional
        The market's weights, in place of equal ones.
    cash : Series, by date, optional
        The simple return on cash on each date of `returns`, in place of the rules' rate.
    workers : int or None
        Processes for the refits, or None for one on each core. With several, `find_states` must
        keep nothing between calls, and both it and its estimator must pickle.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Backtest
        The returns, orders and forecasts of every strategy.
    """
    rules, workers = rules or Rules(), checked(walk_forward, "workers", workers)
    dates = returns.index
    if not (isinstance(dates, pd.DatetimeIndex) and dates.is_monotonic_increasing):
        raise InputError("a backtest needs returns indexed by date, oldest first.")
    # In a long file, the order of the assets can depend on where the file ends.
    returns = returns.sort_index(axis="columns")
    folds = walk_forward_folds(range(len(dates)), rules.refit_rows(dates), gap=rules.delay)
    cash = rules.cash_returns(dates) if cash is None else cash.loc[dates]
    repaired, signals = corrected(returns), signal_returns(returns)
    as_given, as_corrected = Ledger(returns, cash, rules), Ledger(repaired, cash, rules)
    forecasts, refits, failures = [], {}, {}
    held = np.zeros(returns.shape, dtype=bool)

    def attempt(fold: Fold) -> Orders | InputError:
        try:
            training = _training_window(returns.iloc[fold.train], rules)
            refit = Refit.fit(training, find_states, rules, weights)
        except InputError as error:
            return error
        return refit.orders(returns, signals, fold.test, rules.delay)

    attempts = in_processes(attempt, folds, workers)
    with closing(attempts), progress("Refits", len(folds), show=verbose) as advance:
        for (train, rows), orders in zip(folds, attempts, strict=True):
            if not isinstance(orders, InputError):
                refit = orders.refit
                refits[dates[rows.start]] = _describe(refit)
            elif not refits:
                raise InputError(
                    f"in the warm-up, which ends on {dates[train][-1].date()} "
                    f"(see {argument('warm_up_years')}, {argument('window_years')} and "
                    f"{argument('start')}): {orders}"
                ) from orders
            else:
                failures[dates[rows.start].date()] = str(orders)
                orders = refit.orders(returns, signals, rows, rules.delay)
            as_given.trade(rows, refit.assets, orders.wanted)
            as_corrected.trade(rows, refit.assets, orders.wanted)
            held[rows, returns.columns.get_indexer(refit.assets)] = True
            forecasts.append(orders.forecast)
            advance(1)

    holdings = pd.DataFrame(held, dates, returns.columns)
    refit_table = pd.DataFrame.from_dict(refits, orient="index").rename_axis("date")
    net = as_given.net
    with collecting() as notes:
        _note_idle_weights(weights, holdings.loc[net.index])
        _note_data(returns, repaired, holdings)
        _note_trading(net, refit_table, failures)
    return Backtest(
        net=net,
        net_corrected=as_corrected.net,
        turnover=as_given.turnover,
        cash=cash.loc[net.index],
        forecasts=pd.concat(forecasts),
        refits=refit_table,
        positions=as_given.positions,
        outlook=refit.expected(signals, dates[[-1 - rules.delay]], rules.delay)[0],
        rules=rules,
        notes=notes,
    )


def _training_window(past: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    age = (past.index[-1] - past.index) / YEAR
    return training_returns(past[age <= rules.window_years], (age <= rules.warm_up_years).sum())


def _describe(refit: Refit) -> dict[str, object]:
    return {
        "fitted_from": refit.dates[0],
        "fitted_to": refit.dates[-1],
        "assets": len(refit.assets),
        "states": refit.portfolios.n_seen,
        "converged": refit.converged,
    }


def _note_idle_weights(weights: pd.Series | None, held: pd.DataFrame) -> None:
    if weights is not None and (idle := ~held[weights.index[weights != 0]]).any(axis=None):
        warn(
            "weight-in-cash",
            "The book's weight stayed in cash for assets with too short a history, or no prices, "
            f"on this many rows: {tally(idle)}.",
        )


def _note_data(returns: pd.DataFrame, repaired: pd.DataFrame, held: pd.DataFrame) -> None:
    """Name the faults in the data. This uses hindsight, and decides nothing."""
    if never := some(returns.columns[~held.any()]):
        why = "their prices start late, end early or do not move"
        inform("never-held", f"Never held, as {why}: {never}.")
    if (gaps := returns.isna() & held).any(axis=None):
        counted = count(gaps.sum().sum(), "missing return")
        inform("missing-returns", f"Counted {counted} of held assets as zero: {tally(gaps)}.")
    if (stale := stale_days(returns)).any():
        inform(
            "stale-days",
            f"Left {count(stale.sum(), 'stale day')} out of the signals, since prices did not "
            f"move: {stretches(returns.index, stale)}.",
        )
    market = np.expm1(repaired).mean(axis=1)
    wild = market[market.abs() > max(_WILD_SIZE, _WILD_OVER_MEDIAN * market[~stale].abs().median())]
    if len(wild := wild.sort_values(key=abs, ascending=False)):
        moves = (f"{day.date()} ({move:+.0%})" for day, move in wild.items())
        inform("wild-market", f"Wild moves of the whole market, taken as real: {some(moves)}.")


def _note_trading(net: pd.DataFrame, refits: pd.DataFrame, failures: dict[object, str]) -> None:
    for name, day in net.idxmin()[net.min() == -1].items():
        inform("ruin", f"{name} lost everything on {day.date()}, and stays at zero.")
    if failures:
        warn(
            "refits-failed",
            f"{count(len(failures), 'refit')} failed, so the one before stayed in force: "
            f"{some(failures)}. The first: {next(iter(failures.values()))}",
        )
    if unconverged := int((~refits["converged"]).sum()):
        text = f"{unconverged} of {count(len(refits), 'refit')} did not converge."
        warn("refits-not-converged", text)


_TRAINING_SHARE = 0.7


def hindsight_experiment(
    returns: pd.DataFrame,
    find_states: FindStates,
    rules: Rules,
    weights: pd.Series | None,
    cash: pd.Series,
) -> pd.DataFrame:
    """Return net returns on the last 30% of days, of portfolios estimated on the first 70%.

    Columns that end in `_looks_ahead` hold the portfolio of the day's own state, taken from a fit
    on all days. Those that end in `_causal` forecast it from a fit on the first 70%. So that only
    the states differ, both use the assets that cover the whole sample.
    """
    whole = clean(returns).bounded
    returns = returns.loc[whole.index[0] : whole.index[-1], whole.columns]
    test = slice(round(_TRAINING_SHARE * len(returns)), None)
    training = clean(returns.iloc[: test.start - rules.delay]).bounded
    refit = Refit.fit(training, find_states, rules, weights)
    forecast = refit.forecast(returns, signal_returns(returns), test, rules.delay)
    expected = forecast["state"].to_numpy()

    labels = pd.Series(find_states(whole).labels_, whole.index)
    labels = labels[labels >= 0].reindex(returns.index).ffill().bfill().astype(np.int64)
    known = labels[training.index].to_numpy()
    informed = _portfolios(training, known, labels.max() + 1, rules, weights)
    wanted = {
        f"{name}_{suffix}": weights
        for suffix, by_strategy in (
            ("looks_ahead", informed.with_states(labels.iloc[test].to_numpy())),
            ("causal", refit.portfolios.with_states(expected)),
        )
        for name, weights in by_strategy.items()
    }
    ledger = Ledger(returns, cash.loc[returns.index], rules)
    ledger.trade(test, refit.assets, wanted | refit.portfolios.without_states(len(expected)))
    return ledger.net
