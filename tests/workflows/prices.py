"""Small price files with known states, and the faults of real ones."""

import numpy as np
import pandas as pd


def market(days=400, assets=8, seed=1000):
    """Return simple returns, and states that alternate between 60 calm days and 30 stressed."""
    rng = np.random.default_rng(seed)
    dates = pd.bdate_range("2020-01-02", periods=days, name="date")
    states = pd.Series(np.arange(days) % 90 >= 60, dates).astype(int)
    moves = rng.normal(size=(days, 1)) + rng.normal(size=(days, assets))
    names = [f"A{number}" for number in range(assets)]
    return pd.DataFrame(moves, dates, names).mul(0.005 + 0.01 * states, axis=0), states


def prices_of(returns):
    start = pd.DataFrame(0.0, [returns.index[0] - pd.offsets.BDay()], returns.columns)
    return 100 * (1 + pd.concat([start, returns])).cumprod().rename_axis("date")


def faulty_prices():
    """Return prices whose faults all come after a one-year warm-up, or matter only then."""
    prices = prices_of(market(days=420, assets=10)[0])
    prices.iloc[:50, 0] = np.nan  # usable from the second refit
    prices.iloc[:380, 1] = np.nan  # absent from early cuts
    prices.iloc[300:, 2] = np.nan
    prices.iloc[280:284, 3] = np.nan
    prices.iloc[290:, 4] /= 2
    prices.iloc[324, 5] *= 3  # the last day before a refit
    prices.iloc[340:347] = prices.iloc[340].to_numpy()
    prices.iloc[400:] *= 0.6
    return prices


def noted(found):
    """Return the text of a command's notes, by code."""
    return {note.code: note.text for note in found.notes}


def save(frame, path):
    frame.to_csv(path)
    return path


def load(path):
    return pd.read_csv(path, index_col="date", parse_dates=True)
