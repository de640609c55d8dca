"""Tells prices from returns, percent from decimals, and days from months."""

import re

import numpy as np
import pandas as pd

from msbench._options import Units
from msbench._text import some
from msbench.data._reader.fields import Field, field_of, names_rate
from msbench.data._reader.layouts import DatedValues
from msbench.data._reader.table import Doubt
from msbench.data.frequency import frequency_of
from msbench.errors import argument
from msbench.notes import inform, warn

# Yearly volatility if the numbers were decimals. Few assets pass the first; none the second.
_SURELY_DECIMAL, _SURELY_PERCENT = 1.6, 2.5
_HIGHEST_RATE = 30
_MAYBE_RATE = re.compile(r"^[A-Z]+RATE$|^[Rr]ate$")


def looks_like(column: pd.Series) -> str:
    """Return what one column's numbers behave like."""
    known = column.to_numpy()
    known = known[~np.isnan(known)]
    if len(known) >= 30 and np.isin(known, range(-1, 7)).all() and 1 < len(np.unique(known)) < 7:
        return "labels"
    values = known[known != 0]
    if len(values) < 2 or np.ptp(values) == 0:
        return "unknown"
    middle = np.median(values)
    spread = np.mean(np.abs(values - middle))
    # A level's daily changes are small compared with its range, and a return's are not.
    change = np.mean(np.abs(np.diff(values)))
    wanders = len(values) >= 30 and change < 0.5 * spread
    if np.mean(values < 0) > 0.1 and (np.sum(values < 0) > 1 or middle < 5):
        return "signed levels" if wanders else "returns"
    values = values[values > 0]
    step = np.median(np.abs(np.diff(np.log(values))))
    if middle < _HIGHEST_RATE and names_rate(str(column.name)):
        return "rates"
    if middle >= 1000 and step > 0.12 and not (values % 1).any() and len(values) >= 10:
        return "volumes"
    # A pegged coin also jitters about 1, but by less.
    if len(values) >= 30 and abs(middle - 1) < 0.04 and change > spread > 0.001:
        return "gross-returns"
    return "returns" if not wanders and values.max() < 0.2 and step > 0.4 else "prices"


def recognise(panel: DatedValues, has_units: bool) -> str:
    """Return a panel's quantity, "volumes" or "labels"; columns of another kind are left out.

    `has_units` says that the user gave the units of returns, so small numbers are taken for them.
    """
    looks = pd.Series({name: looks_like(column) for name, column in panel.values.items()})
    if (looks == "labels").all():
        return "labels"
    if names_rate(panel.field):
        looks[panel.values.median() < _HIGHEST_RATE] = "rates"
    # A total return index is named like returns, but changes little from row to row.
    steps = (panel.values.diff() / panel.values).abs().median()
    is_index = (looks == "prices") & (panel.values.max() >= 1) & (steps < 0.15)
    named_returns = field_of(panel.field) in (Field.RETURN, Field.TOTAL_RETURN)
    named_returns &= has_units or not is_index.mean() > 0.5
    votes = looks[~looks.isin(["unknown", "labels", "rates"])].value_counts()
    said_returns = named_returns or (has_units and panel.values.abs().median().median() < 2)
    if votes.empty and (looks == "rates").any() and not said_returns:
        winner = "signed levels"
    elif said_returns or panel.percent_signs:
        winner = "gross-returns" if set(votes.index) == {"gross-returns"} else "returns"
        if set(votes.index) == {"prices"} and not said_returns and len(panel.values) >= 30:
            winner = "signed levels"  # yields
    elif votes.empty:
        has_a_loss = len(panel.values) == 1 and (panel.values < 0).any(axis=None)
        winner = "returns" if has_a_loss else "prices"
    elif votes.get("volumes", 0) > 0.8 * votes.sum():
        return "volumes"
    else:
        votes = votes.drop("volumes", errors="ignore")
        # The risk-free rate is a return that wanders like a price.
        small = panel.values.loc[:, looks == "prices"].median() < 2
        if "returns" in votes and small.all():
            votes = votes.drop("prices", errors="ignore")
        winner = "prices" if votes.get("prices", 0) == votes.max() else votes.idxmax()
    if winner == "signed levels":
        raise Doubt(
            f"{panel.source}: {some(looks.index[looks != 'unknown'], 3)} drifts like a price but "
            "reads like a yield, a spread or a cumulative return. Give prices or each period's "
            f"returns, or say which these are with {argument('kind', 'prices')} or "
            f"{argument('kind', 'returns')}.",
            kind="prices",
        )
    if winner == "prices":
        low = panel.values.columns[(looks == "prices") & (panel.values.median() < _HIGHEST_RATE)]
        if rates := some(name for name in low if _MAYBE_RATE.search(name)):
            doubt = f"Read {rates} as prices, which a rate of interest or a spread is not"
            warn("rate-as-price", f"{doubt}; {argument('kind', 'prices')} confirms it.")
        odd = looks.isin(["returns", "signed levels", "volumes", "rates"])
    else:
        odd = looks.isin(["prices", "volumes", "rates"]) & (panel.values.median() >= 2)
        odd &= not named_returns
    odd |= looks == "labels"
    if odd.any() and not odd.all():
        named = some(f"{name} ({like})" for name, like in looks[odd].items())
        note = f"{panel.source}: left out what does not look like {winner}: {named}."
        (inform if (looks[odd] == "volumes").all() else warn)("mixed-quantities", note)
        panel.values = panel.values.loc[:, ~odd]
    is_log = panel.is_named("(?<![a-z])log(?![a-z])|logret|logarithm")
    return "log-returns" if winner == "returns" and is_log else winner


def units_of(panel: DatedValues) -> Units:
    """Return whether a panel's returns are in percent."""
    if panel.percent_signs or panel.is_named("%|percent"):
        return "percent"
    values = panel.values.where(panel.values != 0)
    if (values < -1).sum().sum() > max(1, 0.005 * values.count().sum()):
        return "percent"
    # The mean absolute value of a normal variable is 0.8 standard deviations.
    typical = values.abs().clip(upper=values.abs().quantile(0.99), axis=1).mean().median()
    volatility = typical / 0.8 * np.sqrt(frequency_of(values.index).periods_per_year)
    if _SURELY_DECIMAL < volatility < _SURELY_PERCENT:
        raise Doubt(
            f"{panel.source}: these returns have a yearly volatility of {volatility:.1f}% if they "
            f"are in percent, and {volatility:.0%} if not; pass {argument('units', 'percent')} or "
            f"{argument('units', 'decimal')}.",
            units="percent",
        )
    return "percent" if volatility >= _SURELY_PERCENT else "decimal"
