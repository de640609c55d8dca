"""The one way from prices, or from returns of any kind, to logarithms."""

import numpy as np
import pandas as pd

from msbench._options import Units
from msbench._text import some
from msbench.data._reader.layouts import DatedValues
from msbench.data._reader.quantities import looks_like, units_of
from msbench.data.book import unpadded
from msbench.errors import InputError, argument
from msbench.notes import warn

# A series with more zero or negative values than this is a rate or a spread, and no price.
_MOST_IMPOSSIBLE_PRICES = 3
# Total losses beyond this number and this share of the returns show a wrong reading.
_MOST_RUINS, _RUINED_SHARE = 2, 0.01


def log_prices(prices: pd.DataFrame, start: pd.Timestamp | None = None) -> pd.DataFrame:
    """Return the logs of the positive prices, and name the other prices from `start` on."""
    impossible = prices <= 0
    if named := _cells(impossible.loc[start:]):
        warn("impossible-prices", f"Zero or negative prices read as missing: {named}.")
    return np.log(prices.mask(impossible).dropna(how="all"))


def log_returns(
    panel: DatedValues, kind: str, units: Units | None, continued: bool = False
) -> tuple[pd.DataFrame, Units]:
    """Return a panel's returns as log returns, and their `units`, which by default are inferred."""
    units = units or ("decimal" if kind == "gross-returns" else units_of(panel, continued))
    values = panel.values / 100 if units == "percent" else panel.values
    if kind == "log-returns":
        return values, units
    simple = values - 1 if kind == "gross-returns" else values
    if named := _cells(ruin := simple <= -1):
        if ruin.sum().sum() > max(_MOST_RUINS, _RUINED_SHARE * simple.count().sum()):
            raise InputError(
                f"{panel.source}: read as {kind} in {units}, it has many losses of 100% or more "
                f"({named}). Check {argument('kind')} and {argument('units')}; "
                "divide basis points by 100 first."
            )
        warn("total-losses", f"Losses of 100% or more read as missing: {named}.")
    return np.log1p(simple.mask(ruin)), units


def described(kind: str, units: Units | None) -> str:
    """Return a quantity in words. Prices have no units.

    >>> described("returns", "decimal"), described("prices", None)
    ('simple returns in decimals', 'prices')
    """
    name = "simple returns" if kind == "returns" else kind.replace("-", " ")
    return name + {None: "", "percent": " in percent", "decimal": " in decimals"}[units]


def kind_of_series(values: pd.Series) -> str:
    """Tell from its numbers whether a series is "levels", or which `Quantity` it is."""
    looks = looks_like(values)
    if looks == "gross-returns" or (looks == "returns" and (values < 0).any()):
        return looks
    is_level = looks == "rates" or (values <= 0).sum() > _MOST_IMPOSSIBLE_PRICES
    return "levels" if is_level else "prices"


def log_path(values: pd.Series, kind: str, units: Units | None) -> tuple[pd.Series, Units | None]:
    """Return one asset's log price on the dates that it trades, and the units of any returns."""
    frame = values.to_frame(str(values.name))
    if kind == "prices":
        return unpadded(log_prices(frame).squeeze(axis=1)), None
    returns, units = log_returns(DatedValues(str(values.name), frame), kind, units)
    return unpadded(returns.squeeze(axis=1).dropna().cumsum()), units


def _cells(mask: pd.DataFrame) -> str:
    cells = np.argwhere(mask.to_numpy())
    return some(f"{mask.columns[j]} {mask.index[i].date()}" for i, j in cells)
