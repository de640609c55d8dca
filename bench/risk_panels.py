"""The eight real panels on which risk forecasts are compared, and the rivals' settings."""

import pandas as pd

from .common import real_data

ROWS, WARM_UP = 4000, 500
CURRENCIES = ["USD", "JPY", "GBP", "SEK", "NOK", "AUD", "CAD", "NZD", "PLN", "HUF", "ZAR", "KRW"]


def _read(name):
    table = pd.read_csv(real_data(f"{name}.csv.gz"), index_col=0)
    return table.set_axis(pd.to_datetime(table.index.astype(str))).sort_index()


PANELS = {
    "5 factors": lambda: _read("panels/factors_returns").drop(columns="RF"),
    "10 industries": lambda: _read("industries/daily_percent") / 100,
    "12 currencies": lambda: _read("macro/ecb_eurofxref_hist")[CURRENCIES].dropna().pct_change(),
    "19 funds": lambda: _read("panels/etf19_prices").pct_change(),
    "30 coins": lambda: _read("panels/crypto30_prices").pct_change(),
    "49 industries": lambda: _read("panels/industries49_percent") / 100,
    "64 UK stocks": lambda: _read("panels/ftse64_prices").ffill().pct_change(),
    "100 US stocks": lambda: (
        _read("panels/us315_percent").sample(100, axis=1, random_state=0) / 100
    ),
}


def panel(name):
    """Return a panel's last complete rows of simple returns."""
    return PANELS[name]().dropna().iloc[-ROWS:]


def skfolio(variance, correlation, scale):
    """Return skfolio's strongest forecaster, with these three half-lives."""
    from skfolio.moments import RegimeAdjustedEWCovariance, RegimeAdjustmentTarget

    return RegimeAdjustedEWCovariance(
        half_life=variance,
        corr_half_life=correlation,
        regime_half_life=scale,
        regime_target=RegimeAdjustmentTarget.MAHALANOBIS,
    )
