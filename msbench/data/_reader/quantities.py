"""Tells prices from returns and rates, and percent from decimals."""

import numpy as np
import pandas as pd

from msbench._options import Units
from msbench._text import some
from msbench.data._reader.fields import Field, field_of, is_named
from msbench.data._reader.layouts import DatedValues
from msbench.data._reader.table import Doubt
from msbench.data.frequency import DAILY, frequency_of
from msbench.errors import argument
from msbench.notes import inform, warn

# The fewest values that show how a series behaves, and that show a volume's leaps.
_ENOUGH, _ENOUGH_VOLUMES = 30, 10
# States are numbered from 0 or 1, with -1 for unknown.
_LABELS = range(-1, 7)
# Returns are negative at least this often. A level's steps are under this share of its spread.
_LOSSES, _LEVEL_STEP = 0.1, 0.5
# A typical return, even in percent, is under the first. With one loss, numbers under the second
# are still returns, and larger ones are prices with a fault. Decimals stay under the third.
_TYPICAL_RETURN, _LARGE_RETURN, _LARGE_DECIMAL = 2, 5, 0.2
# From row to row, in logs, a volume changes by more than the first, an index by less than the
# second, and a return by more than the third.
_VOLUME_STEP, _INDEX_STEP, _RETURN_STEP = 0.12, 0.15, 0.4
_LEAST_VOLUME = 1000
# Gross returns lie this near to 1. So does a pegged coin, but within the second.
_NEAR_ONE, _PEG = 0.04, 0.001
# A table with this share of volumes holds nothing else, though some may look like prices.
_MOSTLY = 0.8
# A yield in percent is under this. A policy rate moves on few rows, by steps of five basis points.
_HIGHEST_RATE, _POLICY_MOVES, _POLICY_STEP = 30, 0.2, 0.05
# A market's yield is quoted to three places at most. In a day it moves by 1.5 to 7 basis points on
# average, which is a larger share of its level than a currency or a fund of bonds moves by.
_YIELD_PLACES, _YIELD_MOVES, _YIELD_SHARE = 3, (0.015, 0.07), 0.006
# Single precision, as in Parquet and Stata files, moves a rounded number by less than this share.
_SINGLE_PRECISION = 1e-6
# Where a smaller share of a table's columns move so, they are the cheap stocks of a wide market.
_CHEAP_STOCKS = 0.04
# Yearly volatility if the numbers were decimals. Of returns in percent, only those on cash stay
# under the first. Few assets pass the second, and none the third.
_CALM, _SURELY_DECIMAL, _SURELY_PERCENT = 0.5, 1.6, 2.5
# Losses of over 100% are faults up to this share of the returns, and beyond it show percent.
_FAULTY_SHARE = 0.005
# One wild row must not set the typical size, so sizes are capped at this quantile.
_CAP = 0.99


def looks_like(column: pd.Series) -> str:
    """Return what one column's numbers behave like."""
    known = column.dropna().to_numpy()
    are_labels = np.isin(known, _LABELS).all() and 1 < len(np.unique(known)) < _LABELS.stop
    if are_labels and len(known) >= _ENOUGH:
        return "labels"
    values = known[known != 0]
    if len(values) < 2 or np.ptp(values) == 0:
        return "unknown"
    middle = np.median(values)
    spread = np.mean(np.abs(values - middle))
    change = np.mean(np.abs(np.diff(values)))
    wanders = len(values) >= _ENOUGH and change < _LEVEL_STEP * spread
    if np.mean(values < 0) > _LOSSES and (np.sum(values < 0) > 1 or middle < _LARGE_RETURN):
        return "signed levels" if wanders else "returns"
    values = values[values > 0]
    step = np.median(np.abs(np.diff(np.log(values))))
    if middle < _HIGHEST_RATE and is_named(str(column.name), "rate"):
        return "rates"
    is_count = middle >= _LEAST_VOLUME and not (values % 1).any()
    if is_count and step > _VOLUME_STEP and len(values) >= _ENOUGH_VOLUMES:
        return "volumes"
    if len(values) >= _ENOUGH and abs(middle - 1) < _NEAR_ONE and change > spread > _PEG:
        return "gross-returns"
    is_return = not wanders and values.max() < _LARGE_DECIMAL and step > _RETURN_STEP
    return "returns" if is_return else "prices"


def _is_rate(column: pd.Series) -> bool:
    """Tell whether small numbers have a rate's name, or a policy rate's rare and round steps."""
    steps = np.diff(column.dropna()) / _POLICY_STEP
    moves = steps[steps != 0]
    is_set = 1 < len(moves) < _POLICY_MOVES * len(steps) and np.allclose(moves, moves.round())
    return is_set or is_named(str(column.name), "rate", "likely_rate")


def _veto_yields(panel: DatedValues) -> None:
    """Ask about prices that are quoted, and that move, as yields do. A cheap stock can too."""
    values = panel.values
    rows_a_day = frequency_of(values.index).periods_per_year / DAILY
    moves = values.diff().abs().mean() * np.sqrt(rows_a_day)
    like = moves.between(*_YIELD_MOVES) & (moves > _YIELD_SHARE * values.abs().mean())
    is_rounded = np.isclose(values, values.round(_YIELD_PLACES), _SINGLE_PRECISION, equal_nan=True)
    like &= is_rounded.all(axis=0) & (values.count() >= _ENOUGH)
    if panel.volume is not None:
        like &= ~(panel.volume.reindex(columns=like.index) > 0).any()
    if like.mean() > _CHEAP_STOCKS:
        raise Doubt(
            f"{panel.source}: {some(like.index[like])} could be a yield in percent or a low price. "
            f"Put 'yield' in a yield's name to leave it out, or pass {argument('kind', 'prices')}.",
            kind="prices",
        )


def recognise(panel: DatedValues, has_units: bool) -> str:
    """Return a panel's quantity, "volumes", "rates" or "labels". Other columns are left out.

    `has_units` says that the user gave the units of returns, so small numbers are taken for them.
    """
    values, middle = panel.values, panel.values.median()
    looks = pd.Series({name: looks_like(column) for name, column in values.items()})
    if (looks == "labels").all():
        return "labels"
    low = looks.isin(["prices", "signed levels"]) & (middle < _HIGHEST_RATE)
    titled = is_named(panel.field, "rate") or (low.all() and is_named(panel.source, "rate"))
    looks[[name for name in low.index[low] if titled or _is_rate(values[name])]] = "rates"
    # A total return index is named like returns, but changes little from row to row.
    steps = (values.diff() / values).abs().median()
    is_index = (looks == "prices") & (values.max() >= 1) & (steps < _INDEX_STEP)
    named_returns = field_of(panel.field) in (Field.RETURN, Field.TOTAL_RETURN)
    named_returns &= has_units or is_index.sum() <= (~is_index).sum()
    votes = looks[~looks.isin(["unknown", "labels", "rates"])].value_counts()
    said_returns = named_returns or (has_units and values.abs().median().median() < _TYPICAL_RETURN)
    drifts = panel.percent_signs and set(votes.index) == {"prices"} and len(values) >= _ENOUGH
    if not said_returns and (drifts or (votes.empty and (looks == "rates").any())):
        return "rates"
    if said_returns or panel.percent_signs:
        winner = "gross-returns" if set(votes.index) == {"gross-returns"} else "returns"
    elif votes.empty:
        winner = "returns" if len(values) == 1 and (values < 0).any(axis=None) else "prices"
    elif votes.get("volumes", 0) > _MOSTLY * votes.sum():
        return "volumes"
    else:
        votes = votes.drop("volumes", errors="ignore")
        # The risk-free rate is a return that wanders like a price.
        if "returns" in votes and (middle[looks == "prices"] < _TYPICAL_RETURN).all():
            votes = votes.drop("prices", errors="ignore")
        winner = "prices" if votes.get("prices", 0) == votes.max() else votes.idxmax()
    if winner == "signed levels":
        raise not_prices(panel, "rates")
    if winner == "prices":
        odd = looks.isin(["returns", "signed levels", "volumes", "rates"])
    else:
        odd = looks.isin(["prices", "volumes", "rates"]) & (middle >= _TYPICAL_RETURN)
        odd &= not named_returns
    odd |= looks == "labels"
    if odd.any() and not odd.all():
        named = some(f"{name} ({like})" for name, like in looks[odd].items())
        note = f"{panel.source}: left out what does not look like {winner}: {named}."
        (inform if (looks[odd] == "volumes").all() else warn)("mixed-quantities", note)
        panel.values = values.loc[:, ~odd]
    if winner == "prices":
        _veto_yields(panel)
    is_log = panel.is_named("(?<![a-z])log(?![a-z])|logret|logarithm")
    return "log-returns" if winner == "returns" and is_log else winner


def not_prices(panel: DatedValues, kind: str) -> Doubt:
    held = "a yield, a spread or a cumulative return" if kind == "rates" else kind
    return Doubt(
        f"{panel.source} seems to hold {held} ({some(panel.values, 3)}). Give prices or each "
        f"period's returns, or say which these are with {argument('kind', 'prices')} or "
        f"{argument('kind', 'returns')}.",
        kind="prices",
    )


def units_of(panel: DatedValues, continued: bool = False) -> Units:
    """Return whether a panel's returns are in percent.

    `continued` rows follow returns whose units are known, and the caller compares the two.
    """
    if panel.percent_signs or panel.is_named("%|percent"):
        return "percent"
    values = panel.values.where(panel.values != 0)
    if (values < -1).sum().sum() > max(1, _FAULTY_SHARE * values.count().sum()):
        return "percent"
    typical = values.abs().clip(upper=values.abs().quantile(_CAP), axis=1).mean().median()
    per_year = frequency_of(values.index).periods_per_year
    volatility = typical * np.sqrt(np.pi / 2 * per_year)  # as for a normal variable
    # A quiet day in percent looks like a crash in decimals, and nobody rounds decimals to 1%.
    is_short = len(values) < _ENOUGH and not continued
    is_rounded = np.allclose(values, values.round(2), equal_nan=True)
    # Cash in percent would, as decimals, more than double each year with hardly a loss.
    is_steady = len(values) >= _ENOUGH and (values < 0).mean().median() < _LOSSES
    is_steady &= typical * per_year > 1
    least = 0 if is_steady else _CALM if is_short or is_rounded else _SURELY_DECIMAL
    if least < volatility < _SURELY_PERCENT:
        raise Doubt(
            f"{panel.source}: these returns have a yearly volatility of {volatility:.1f}% if they "
            f"are in percent, and {volatility:.0%} if not; pass {argument('units', 'percent')} or "
            f"{argument('units', 'decimal')}.",
            units="percent",
        )
    return "percent" if volatility >= _SURELY_PERCENT else "decimal"
