"""The dated record of forecasts and returns: its file, and how well the forecasts held."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._numerics.resampling import mean_difference
from msbench.errors import InputError
from msbench.risk.breaches import christoffersen_p, kupiec_p
from msbench.risk.ewma import ewma_variance
from msbench.risk.monitor import Mandate
from msbench.risk.scores import qlike
from msbench.risk.tails import Errors, log_growth

HISTORY_FILE, BOOKS_FILE = "history.csv", "books_held.csv"
MODEL, AVERAGE = "model", "average"
RECENT = 250  # the rows over which regulators count breaches
# A shorter record expects under one breach, and fewer windows are too few for an interval.
_FEWEST_ROWS, _FEWEST_WINDOWS = 100, 30


def read_record(name: str, folders: Iterable[Path]) -> pd.DataFrame:
    """Return the rows of the first file of this name among `folders`, each date once."""
    if not (path := next(filter(Path.is_file, (each / name for each in folders)), None)):
        return pd.DataFrame(index=pd.DatetimeIndex([], name="date"))
    try:
        rows = pd.read_csv(path).set_index("date").astype(float).round(10)
        rows.index = pd.to_datetime(rows.index, format="%Y-%m-%d")
        needed = ["volatility"] if name == HISTORY_FILE else rows.columns
        return rows.dropna(subset=needed).groupby("date").last()
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not as msbench wrote it. Restore or delete it.") from error


@dataclass(frozen=True)
class Record:
    """The `rows` of history.csv, judged. Those of earlier models and levels lack some columns."""

    rows: pd.DataFrame
    mandate: Mandate

    @cached_property
    def scored(self) -> pd.DataFrame:
        return self.rows.dropna(subset=self.mandate.breach)

    @property
    def judged(self) -> bool:
        return len(self.scored) >= _FEWEST_ROWS

    def outcomes(self, horizon: int) -> pd.DataFrame:
        """By each finished window's first date: its value at risk, `loss` and `breached`."""
        rows, var = self.rows, self.rows[self.mandate.var_at(horizon)]
        if horizon == 1:
            loss, breached = -rows["return"], rows[self.mandate.breach]
        else:
            loss = -np.expm1(log_growth(rows["return"]).rolling(horizon).sum().shift(1 - horizon))
            priced = rows[self.mandate.breach].notna()
            breached = (loss > var).where(priced & priced.shift(1 - horizon, fill_value=False))
            breached = breached.where(loss.notna() & var.notna())
        table = pd.DataFrame({self.mandate.var: var, "loss": loss.round(10), "breached": breached})
        return table.dropna(subset="breached").astype({"breached": bool})

    def breach_dates(self, horizons: Iterable[int]) -> pd.DataFrame:
        tables = {horizon: self.outcomes(horizon) for horizon in horizons}
        every = pd.concat(tables, names=["horizon"])
        return every[every.pop("breached")]

    def counts(self, horizons: Iterable[int]) -> pd.DataFrame:
        """By horizon, the breaches in all finished windows and in the latest."""
        marks = {horizon: self.outcomes(horizon)["breached"] for horizon in horizons}
        rows = {h: (len(x), x.sum(), x.mean(), x[-RECENT:].sum()) for h, x in marks.items()}
        columns = ["rows", "breaches", "rate", f"last_{RECENT}"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("horizon")

    @cached_property
    def _with_average(self) -> tuple[pd.DataFrame, Floats]:
        """The rows with a return, and the forecast of an exponential average of their squares."""
        rows = self.scored.dropna(subset=["return", "deviation_1"])
        variances = rows["deviation_1"].to_numpy() ** 2
        first = variances[:1].sum()
        average = np.append(first, ewma_variance(rows["return"].to_numpy(), first))[:-1]
        # The floor keeps the average above zero when the book's value stands still for long.
        return rows, np.maximum(average, 1e-4 * variances)

    def tests(self) -> pd.DataFrame:
        """How the next row's value at risk held, for the model and for the average."""
        (rows, average), tail = self._with_average, self.mandate.tails[self.mandate.var]
        earned = rows["return"].to_numpy()
        limits = Errors(1).follow(earned, average, tail)[1] * np.sqrt(average)
        sides = {MODEL: self.scored[self.mandate.breach].to_numpy(bool), AVERAGE: -earned > limits}
        table = {
            side: {
                "rows": len(breached),
                "breaches": int(breached.sum()),
                "rate": breached.mean(),
                "kupiec_p": kupiec_p(breached, tail),
                "christoffersen_p": christoffersen_p(breached),
            }
            for side, breached in sides.items()
            if len(breached) >= _FEWEST_ROWS
        }
        return pd.DataFrame.from_dict(table, "index").rename_axis("forecast")

    def extra_loss(self) -> pd.DataFrame:
        """By horizon, the model's mean QLIKE loss less the average's; below zero is better."""
        (rows, average), table = self._with_average, {}
        for horizon in self.mandate.horizons if self.judged else ():
            ours = rows[f"deviation_{horizon}"].to_numpy() ** 2
            earned, known, errors = rows["return"].to_numpy(), ours > 0, Errors(horizon)
            windows = (errors.after(earned[known], v[known]) for v in (ours, horizon * average))
            own, rival = (qlike(variances, sums) for _, sums, variances in windows)
            if len(own) >= _FEWEST_WINDOWS:
                table[horizon] = mean_difference(own, rival)
        columns = ["estimate", "low", "high"]
        return pd.DataFrame.from_dict(table, "index", columns=columns).rename_axis("horizon")
