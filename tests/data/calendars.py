"""Books whose assets keep different calendars, with gaps and padding."""

import numpy as np
import pandas as pd

WEEKS = {"stock": (0, 1, 2, 3, 4), "gulf": (6, 0, 1, 2, 3), "coin": tuple(range(7))}


def walk(dates, rng, volatility=0.2):
    """Return prices that move at this yearly volatility, however many dates a year has."""
    per_year = len(dates) * 365.25 / (dates[-1] - dates[0]).days
    moves = rng.normal(0, volatility / np.sqrt(per_year), len(dates))
    return pd.Series(100 * np.exp(moves.cumsum()), dates)


def log_returns(prices):
    logs = np.log(prices)
    return (logs - logs.ffill().shift()).iloc[1:]


def random_book(seed, years=3, whole=False):
    """Return a table of prices, and each asset's own. `whole` ones neither list late nor end."""
    rng = np.random.default_rng(seed)
    days = pd.date_range("2019-01-01", periods=365 * years + rng.integers(7), name="date")
    holidays = {market: rng.random(len(days)) < 0.03 for market in ("stock", "gulf")}
    own, columns = {}, {}
    for number in range(rng.integers(2, 8)):
        market = rng.choice(list(WEEKS), p=[0.5, 0.15, 0.35])
        trades = days.day_of_week.isin(WEEKS[market]) & ~holidays.get(market, np.False_)
        series = walk(days[trades], rng, rng.uniform(0.05, 0.6))
        known = rng.random(len(series)) > rng.choice([0, 0.02, 0.1])
        if rng.random() < 0.3:
            known[(halt := rng.integers(50, len(series) - 80)) : halt + 20] = False
        if number and not whole:
            known[: rng.choice([0, 0, 90])] = known[len(known) - rng.choice([0, 0, 90]) :] = False
        own[name := f"{market}{number}"] = series = series[known]
        columns[name] = series.reindex(days).ffill().bfill() if rng.random() < 0.4 else series
    return pd.DataFrame(columns).rename_axis("date"), own
