"""Out-of-sample forecasts on rolling origins, and their scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from msbench._numerics.resampling import diebold_mariano_p
from msbench._numerics.splits import Fold, walk_forward_folds
from msbench._progress import progress
from msbench._text import count
from msbench.notes import inform, warn
from msbench.regression.baselines import Lasso, LeastSquares, TooFewRows
from msbench.regression.covariates import Design
from msbench.regression.forecasts import forecast_table, tail_probability

NO_CHANGE = "no-change"
LEVEL = 0.9


class NoChange(BaseEstimator):
    """Forecasts a change of zero, within the range of past changes."""

    def fit(self, X: xr.DataArray, y: pd.DataFrame) -> "NoChange":
        self._past = y
        return self

    def forecast(self, X: xr.DataArray, y: Any, *, horizon: int, level: float) -> xr.Dataset:
        zero, tail = np.zeros((len(X), self._past.shape[1])), tail_probability(level)
        lower, upper = zero + np.quantile(self._past, [tail, 1 - tail], axis=0)[:, None]
        rows = X.get_index(X.dims[0])
        return forecast_table(rows, self._past.columns, mean=zero, lower=lower, upper=upper)


def _folds(design: Design, starts: ArrayLike, stop: int) -> list[Fold]:
    """The last `steps - 1` rows before an origin end after it, so they are not fitted."""
    return walk_forward_folds(range(stop), starts, gap=design.steps - 1)


def _forecast(model: Any, design: Design, fold: Fold) -> xr.Dataset:
    model.fit(design.X[fold.train], design.y[fold.train])
    later = slice(fold.train.stop, fold.test.stop)
    table = model.forecast(design.X[later], design.y[later], horizon=design.steps, level=LEVEL)
    # The fit takes overlapping targets for independent ones, so it understates the error of each
    # variable's effect and of the intercept. Each adds about its share of the independent rows.
    estimated = 1 if isinstance(model, NoChange) else 1 + design.X.shape[1]
    extra = estimated * (design.steps - 1) / len(design.y[fold.train])
    for end in ("lower", "upper"):
        table[end] = table[end] + extra * (table[end] - table["mean"])
    return table.isel(row=slice(design.steps - 1, None))


def latest_forecast(model: Any, design: Design) -> xr.Dataset:
    """Fit `model` on all that is known, and forecast from the last origin."""
    (fold,) = _folds(design, [len(design.y) - 1], len(design.y))
    return _forecast(model, design, fold)


def rolling_forecasts(
    estimator: Any,
    design: Design,
    n_origins: int,
    refits: int,
    advance: Callable[[int], None] = lambda steps: None,
) -> pd.DataFrame:
    """Forecast from the last `n_origins` origins whose outcome is known, refitting at even steps.

    Each fit sees all rows known at its first origin. Between fits, states are filtered row by row.
    """
    stop = len(design.y) - design.horizon
    starts = np.linspace(stop - n_origins, stop, refits + 1).round()
    pieces = []
    for fold in _folds(design, starts, stop):
        model = clone(estimator)
        table = _forecast(model, design, fold)[["mean", "lower", "upper"]]
        piece = table.to_dataframe(["row", "equation"]).rename_axis(["origin", "target"])
        piece.insert(0, "actual", design.y[fold.test].to_numpy().ravel())
        piece["fitted_at"] = design.y.index[fold.test.start]
        piece["converged"] = getattr(model, "converged_", True)
        pieces.append(piece)
        advance(1)
    return pd.concat(pieces).reset_index().rename(columns={"mean": "forecast"})


def compare_methods(
    model: Any, name: str, design: Design, n_origins: int, refits: int
) -> pd.DataFrame:
    """Stack the rolling forecasts of a switching regression and of its rivals, by `method`."""
    lighter = clone(model).set_params(n_chains=min(model.n_chains, 2), verbose=False)
    methods = {name: lighter, "tensor": clone(lighter).set_params(n_states=1)}
    methods |= {"least-squares": LeastSquares(), "lasso": Lasso(), NO_CHANGE: NoChange()}
    refits, pieces = min(refits, n_origins), []
    for method, estimator in methods.items():
        try:
            with progress(f"Testing {method}", refits, show=model.verbose) as advance:
                piece = rolling_forecasts(estimator, design, n_origins, refits, advance)
        except TooFewRows as error:
            inform("rival-left-out", f"Left out of the test: {error}")
            continue
        piece.insert(2, "method", method)
        pieces.append(piece)
        if unconverged := piece.loc[~piece["converged"], "fitted_at"].nunique():
            warn(
                "refits-not-converged",
                f"The chains of {method} disagree in {unconverged} of {count(refits, 'refit')}, "
                "so its scores may change with the seed.",
            )
    return pd.concat(pieces, ignore_index=True)


def score_forecasts(forecasts: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """Score each `target` and `method` of stacked rolling forecasts, also against no change.

    The interval score is the width plus a penalty for misses; lower is better.
    """
    rows = []
    for target, methods in forecasts.groupby("target", sort=False):
        for method, each in methods.groupby("method", sort=False):
            actual, errors = each["actual"], each["actual"] - each["forecast"]
            miss = (actual - actual.clip(each["lower"], each["upper"])).abs()
            width = each["upper"] - each["lower"]
            rows.append(
                {
                    "target": target,
                    "method": method,
                    "origins": len(each),
                    "mse": (errors**2).mean(),
                    "mae": errors.abs().mean(),
                    "mse_ratio": (errors**2).mean() / (actual**2).mean(),
                    "p_value": diebold_mariano_p((errors**2 - actual**2).to_numpy(), horizon),
                    "coverage": (miss == 0).mean(),
                    "interval_score": (width + miss / tail_probability(LEVEL)).mean(),
                    "converged": each["converged"].all(),
                }
            )
    return pd.DataFrame(rows)
