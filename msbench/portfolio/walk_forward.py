"""Trades on states day by day, deciding everything from the past."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._numerics.splits import walk_forward_folds
from msbench._progress import progress
from msbench._text import count, largest_moves, some, stretches, tally
from msbench.data.cleaning import bound_causally, clean, corrected, stale_days, usable_assets
from msbench.data.frequency import drop_sparse_start
from msbench.errors import InputError, argument
from msbench.portfolio.accounting import Ledger
from msbench.portfolio.rules import YEAR, Rules
from msbench.portfolio.statistics import ewma_variance
from msbench.portfolio.strategies import StatePortfolios
from msbench.states.label_filter import LEAD_IN, FindStates, StateFilter, filter_of, follow

# A market move past both of these is named, in case it is a fault.
_WILD_SIZE, _WILD_OVER_MEDIAN = 0.1, 25


@dataclass(frozen=True)
class Backtest:
    """Frames have a row for each day traded, apart from `refits`.

    net, turnover : a column for each strategy, at the prices as given.
    net_corrected : the same orders, at prices with likely splits and bad ticks taken out.
    forecasts : what was expected of the day beforehand (`state`, its `probability`, and the
        market's variance by `states`, `ewma` and `constant`), and the `market` return that came.
    refits : by the first day it traded, what each refit used and found.
    """

    net: pd.DataFrame
    net_corrected: pd.DataFrame
    turnover: pd.DataFrame
    cash: pd.Series
    forecasts: pd.DataFrame
    refits: pd.DataFrame
    rules: Rules
    notes: list[str]


@dataclass(frozen=True)
class Refit:
    """All that one refit decides."""

    assets: pd.Index
    dates: pd.DatetimeIndex
    state_filter: StateFilter
    portfolios: StatePortfolios
    converged: bool

    @classmethod
    def fit(cls, training: pd.DataFrame, find_states: FindStates, rules: Rules) -> "Refit":
        """Find states in cleaned log returns, and a portfolio for each."""
        estimator = find_states(training)
        state_filter = filter_of(estimator, training)
        portfolios = StatePortfolios(
            np.expm1(training.to_numpy()),
            np.asarray(estimator.labels_),
            len(state_filter.transition_),
            rules.target_return(training.index),
        )
        converged = getattr(estimator, "converged_", None) is not False
        return cls(training.columns, training.index, state_filter, portfolios, converged)

    def forecast(self, returns: pd.DataFrame, rows: slice, delay: int) -> pd.DataFrame:
        """Forecast each of `rows` from the returns up to `delay` + 1 rows before it."""
        days = returns.index[rows]
        first = max(rows.start - delay - LEAD_IN, 0)
        known = returns.iloc[first : rows.start + len(days) - delay - 1][self.assets]
        filtered = follow(self.state_filter, known)
        market = _market(bound_causally(known).loc[filtered.index])
        ewma = pd.Series(ewma_variance(market, self.portfolios.market_variance), filtered.index)

        # A stale day repeats the forecast before it.
        signal_days = known.index[-len(days) :]
        transition = self.state_filter.transition_
        today = filtered.reindex(signal_days, method="ffill").fillna(1 / len(transition))
        expected = (today.to_numpy() @ np.linalg.matrix_power(transition, delay + 1)).round(9)
        ewma = ewma.reindex(signal_days, method="ffill").fillna(self.portfolios.market_variance)
        return pd.DataFrame(
            {
                "state": expected.argmax(axis=1),
                "probability": expected.max(axis=1),
                "states": expected @ self.portfolios.market_variances,
                "ewma": np.maximum(ewma.to_numpy(), 1e-4 * self.portfolios.market_variance),
                "constant": self.portfolios.market_variance,
            },
            days,
        )


def walk_forward(
    returns: pd.DataFrame,
    find_states: FindStates,
    rules: Rules | None = None,
    *,
    verbose: bool = False,
) -> Backtest:
    """Trade every strategy through uncleaned log returns, dates by assets, NaN where unknown.

    Dropping later rows changes no earlier row of `net`, `turnover` or `refits`. `verbose` shows
    progress.
    """
    rules = rules or Rules()
    dates = returns.index
    if not (isinstance(dates, pd.DatetimeIndex) and dates.is_monotonic_increasing):
        raise InputError("a backtest needs returns indexed by date, oldest first.")
    # In a long file, the order of the assets can depend on where the file ends.
    returns = returns.sort_index(axis="columns")
    folds = walk_forward_folds(range(len(dates)), rules.refit_rows(dates), gap=rules.delay)
    repaired = corrected(returns)
    as_given, as_corrected = Ledger(returns, rules), Ledger(repaired, rules)
    forecasts, refits, failures = [], {}, {}
    held = pd.DataFrame(False, dates, returns.columns)
    refit = None

    with progress("Refits", len(folds), show=verbose) as advance:
        for known, rows in folds:
            past = returns.iloc[known]
            try:
                refit = Refit.fit(_training_window(past, rules), find_states, rules)
            except InputError as error:
                if refit is None:
                    raise InputError(
                        f"in the warm-up, which ends on {past.index[-1].date()} "
                        f"(see {argument('warm_up_years')}, {argument('window_years')} and "
                        f"{argument('start')}): {error}"
                    ) from error
                failures[dates[rows.start].date()] = str(error)
            else:
                refits[dates[rows.start]] = _describe(refit)

            forecast = refit.forecast(returns, rows, rules.delay)
            wanted = refit.portfolios.with_states(forecast["state"].to_numpy())
            wanted |= refit.portfolios.without_states(len(forecast))
            wanted["volatility_target"] = refit.portfolios.volatility_target(forecast["ewma"])
            as_given.trade(rows, refit.assets, wanted)
            as_corrected.trade(rows, refit.assets, wanted)
            held.loc[forecast.index, refit.assets] = True

            outcome = repaired.iloc[rows][refit.assets]
            market = np.where(stale_days(outcome), np.nan, _market(outcome.fillna(0.0)))
            forecasts.append(forecast.assign(market=market))
            advance(1)

    refit_table = pd.DataFrame.from_dict(refits, orient="index").rename_axis("date")
    net = as_given.net
    return Backtest(
        net=net,
        net_corrected=as_corrected.net,
        turnover=as_given.turnover,
        cash=rules.cash_returns(dates).loc[net.index],
        forecasts=pd.concat(forecasts),
        refits=refit_table,
        rules=rules,
        notes=_data_notes(returns, repaired, held) + _trading_notes(net, refit_table, failures),
    )


def _training_window(past: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    age = (past.index[-1] - past.index) / YEAR
    window = drop_sparse_start(past[age <= rules.window_years], [])
    recent = window[(window.index[-1] - window.index) / YEAR <= rules.warm_up_years]
    assets = usable_assets(recent)
    if assets.empty:
        raise InputError("no asset has prices that move from its start to its end.")
    return clean(window[assets]).bounded


def _market(returns: pd.DataFrame) -> np.ndarray:
    """Return the equal-weight simple return, summing each day in the same order."""
    return np.expm1(np.ascontiguousarray(returns)).mean(axis=1)


def _describe(refit: Refit) -> dict[str, object]:
    return {
        "fitted_from": refit.dates[0],
        "fitted_to": refit.dates[-1],
        "assets": len(refit.assets),
        "states": refit.portfolios.n_seen,
        "converged": refit.converged,
    }


def _data_notes(returns: pd.DataFrame, repaired: pd.DataFrame, held: pd.DataFrame) -> list[str]:
    """Name the faults in the data. This uses hindsight, and decides nothing."""
    notes = []
    if len(never := returns.columns[~held.any()]):
        notes.append(
            f"Never held, as their prices start late, end early or do not move: {some(never)}."
        )
    if (gaps := returns.isna() & held).any(axis=None):
        counted = count(gaps.sum().sum(), "missing return")
        notes.append(f"Counted {counted} of held assets as zero: {tally(gaps)}.")
    if (stale := stale_days(returns)).any():
        notes.append(
            f"Left {count(stale.sum(), 'stale day')} out of the signals, since prices did not "
            f"move: {stretches(returns.index, stale)}."
        )
    if (suspects := (returns - repaired).abs() > 0).any(axis=None):
        named = largest_moves(returns, suspects)
        notes.append(f"Suspected splits and bad ticks, which the profit includes: {named}.")
    market = np.expm1(repaired).mean(axis=1)
    wild = market[market.abs() > max(_WILD_SIZE, _WILD_OVER_MEDIAN * market[~stale].abs().median())]
    if len(wild := wild.sort_values(key=abs, ascending=False)):
        moves = (f"{day.date()} ({move:+.0%})" for day, move in wild.items())
        notes.append(f"Wild moves of the whole market, taken as real: {some(moves)}.")
    return notes


def _trading_notes(
    net: pd.DataFrame, refits: pd.DataFrame, failures: dict[object, str]
) -> list[str]:
    notes = [
        f"{name} lost everything on {returns.idxmin().date()}, and stays at zero."
        for name, returns in net.items()
        if returns.min() == -1
    ]
    if failures:
        notes.append(
            f"{count(len(failures), 'refit')} failed, so the one before stayed in force: "
            f"{some(failures)}. The first: {next(iter(failures.values()))}"
        )
    if unfinished := int((~refits["converged"]).sum()):
        notes.append(f"{unfinished} of {count(len(refits), 'refit')} did not converge.")
    return notes


_TRAINING_SHARE = 0.7


def hindsight_experiment(
    returns: pd.DataFrame, find_states: FindStates, rules: Rules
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
    refit = Refit.fit(training, find_states, rules)
    expected = refit.forecast(returns, test, rules.delay)["state"].to_numpy()

    labels = pd.Series(find_states(whole).labels_, whole.index)
    labels = labels[labels >= 0].reindex(returns.index).ffill().bfill().astype(np.int64)
    informed = StatePortfolios(
        np.expm1(training.to_numpy()),
        labels[training.index].to_numpy(),
        labels.max() + 1,
        rules.target_return(training.index),
    )
    wanted = {
        f"{name}_{suffix}": weights
        for suffix, by_strategy in (
            ("looks_ahead", informed.with_states(labels.iloc[test].to_numpy())),
            ("causal", refit.portfolios.with_states(expected)),
        )
        for name, weights in by_strategy.items()
    }
    ledger = Ledger(returns, rules)
    ledger.trade(test, refit.assets, wanted | refit.portfolios.without_states(len(expected)))
    return ledger.net
