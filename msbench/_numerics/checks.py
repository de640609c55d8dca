"""What every estimator asks of the returns that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Mask
from msbench.errors import InputError


@dataclass(frozen=True)
class Names:
    """What the user calls rows and columns: a DataFrame's labels, or else positions."""

    rows: Sequence[Any] | None = None
    columns: Sequence[Any] | None = None

    def row(self, position: int) -> str:
        label = position if self.rows is None else self.rows[position]
        if isinstance(label, int | np.integer):
            return f"row {label}"
        return str(label).removesuffix(" 00:00:00")

    def column(self, position: int) -> str:
        label = position if self.columns is None else self.columns[position]
        return f"column {label}" if isinstance(label, int | np.integer) else str(label)


def require_numbers(frame: pd.DataFrame) -> None:
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind in "iufb":
            continue
        column = frame.iloc[:, position]
        if (
            dtype.kind in "mM"
            or (pd.to_numeric(column, errors="coerce").isna() > column.isna()).any()
        ):
            raise InputError(
                f"column {name!r} holds {dtype} values, not returns. "
                "Dates belong in the index, and every column must be numeric."
            )


def require_finite(returns: Floats, names: Names) -> None:
    """Name the first missing or infinite value."""
    finite = np.isfinite(returns)
    if finite.all():
        return
    rows, columns = np.nonzero(~finite)
    what = "missing (NaN)" if np.isnan(returns[rows[0], columns[0]]) else "infinite"
    others = f", and {rows.size - 1:,} more are not finite" if rows.size > 1 else ""
    raise InputError(
        f"the return at {names.row(rows[0])}, {names.column(columns[0])} is {what}{others}. "
        "Fill or drop such values first; the commands do that for a file."
    )


def refuse_prices(returns: Floats, positive: Mask) -> None:
    """Prices are positive, and drift further in a week than in a day; shifted returns do not."""
    if positive.mean() <= 0.5:
        return
    levels = returns[:, positive]
    steps = np.diff(levels, axis=0)
    smooth = np.mean(steps**2, axis=0) < levels.var(axis=0)
    weekly = np.median(np.abs(levels[5:] - levels[:-5]), axis=0)
    drifting = weekly > 1.5 * np.median(np.abs(steps), axis=0)
    if np.sum(smooth & drifting) > np.sum(np.ptp(returns, axis=0) > 0) / 2:
        raise InputError(
            "these look like prices, not returns: they are positive and each day is close to the "
            "last. Pass np.diff(np.log(prices), axis=0), or read a file with msbench.read_returns."
        )
