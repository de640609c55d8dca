"""The real panels, cut from their publishers' files into those that the scenarios name."""

from functools import cache
from pathlib import Path

import pandas as pd

from .workspace import Workspace

BOOKS = {
    "US stocks and bonds": "panels/stocks_bonds_returns.csv.gz",
    "S&P 500 stocks": "sp500/long.csv.gz",
    "Ten industries": "industries/daily_percent.csv.gz",
}
_ROWS = 4000
_CURRENCIES = ["USD", "JPY", "GBP", "SEK", "NOK", "AUD", "CAD", "NZD", "PLN", "HUF", "ZAR", "KRW"]


def _read(space: Workspace, name: str) -> pd.DataFrame:
    table = pd.read_csv(space.file(f"{name}.csv.gz"), index_col=0)
    return table.set_axis(pd.to_datetime(table.index.astype(str)).rename("date")).sort_index()


def _write(panels: dict[str, pd.DataFrame]) -> None:
    Path("panels").mkdir(exist_ok=True)
    for name, panel in panels.items():
        panel.to_csv(f"panels/{name}.csv")


@cache
def risk_panels(space: Workspace) -> dict[str, pd.DataFrame]:
    """Write and return each panel's last complete rows of simple returns."""
    stocks = _read(space, "panels/us315_percent").sample(100, axis=1, random_state=0)
    whole = {
        "5-factors": _read(space, "panels/factors_returns").drop(columns="RF"),
        "10-industries": _read(space, "industries/daily_percent") / 100,
        "12-currencies": _read(space, "macro/ecb_eurofxref_hist")[_CURRENCIES]
        .dropna()
        .pct_change(),
        "19-funds": _read(space, "panels/etf19_prices").pct_change(),
        "30-coins": _read(space, "panels/crypto30_prices").pct_change(),
        "49-industries": _read(space, "panels/industries49_percent") / 100,
        "64-uk-stocks": _read(space, "panels/ftse64_prices").ffill().pct_change(),
        "100-us-stocks": stocks / 100,
    }
    panels = {name: returns.dropna().iloc[-_ROWS:] for name, returns in whole.items()}
    _write(panels)
    return panels


def graph_panels(space: Workspace) -> None:
    """Write the prices and the stocks' sectors."""
    currencies = _read(space, "macro/ecb_eurofxref_hist").loc["2019":"2020"].dropna(axis=1)
    _write(
        {
            "stocks": _read(space, "sectors82/prices"),
            "sectors": pd.read_csv(space.file("sectors82/sectors.csv"), index_col=0),
            "currencies": currencies,
            "coins": _read(space, "macro/crypto_2022"),
        }
    )
