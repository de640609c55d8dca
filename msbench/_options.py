"""The choices and defaults that the command line shares with the library.

`msbench --help` imports this, so it imports nothing heavy.
"""

from dataclasses import dataclass
from datetime import date
from typing import Final, Literal

Quantity = Literal["prices", "returns", "log-returns", "gross-returns"]
Units = Literal["percent", "decimal"]
CashUnits = Literal["yearly-percent", "yearly-decimal", "period-percent", "period-decimal"]
DateOrder = Literal["day-first", "month-first", "year-first"]
DecimalMark = Literal["point", "comma"]
Hold = Literal["constant-mix", "buy-and-hold"]
LagLayout = Literal["har", "midas"]
Structure = Literal["auto", "volatility", "means", "correlation"]
Ensemble = Literal["forest", "extra-trees", "boosting"]

SEED: Final = 0
STATES: Final = 2
STATE_METHOD: Final = "market-hmm"

# simulate
GENERATOR: Final = "factor"
DAYS: Final = 1500
ASSETS: Final = 30

# risk
RISK_METHOD: Final = "market-risk"
RISK_HORIZON: Final = 21

# backtest
WARM_UP_YEARS: Final = 2.0
REFIT_MONTHS: Final = 3
WINDOW_YEARS: Final = 10.0
COST_BPS: Final = 10.0
HOLD: Final = "constant-mix"

# graph
GRAPH_METHOD: Final = "student"

# regress
LAG_LAYOUT: Final = "har"
DAILY_LAGS: Final = 44
MIDAS_LAGS: Final = 4
MIDAS_WEEKS: Final = 4
HORIZON: Final = 1
REFITS: Final = 5

# similar
ENSEMBLE: Final = "forest"
NEIGHBOURS: Final = 20


@dataclass(frozen=True)
class ReadOptions:
    """What the readers take by keyword. Each is worked out from the file when it is None."""

    kind: Quantity | None = None
    units: Units | None = None
    date_column: str | None = None
    asset_column: str | None = None
    value_column: str | None = None
    start: str | int | date | None = None
    end: str | int | date | None = None
    table: str | int | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    timezone: str | None = None
