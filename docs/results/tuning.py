"""Choose the rivals' settings in `risk-v1`, and print them as that scenario's last tables.

    python -m docs.results.tuning               # every rival
    python -m docs.results.tuning ewma dcc      # some of them

A setting is judged on days before the panel's first scored one, by the Student-t score. The
Gaussian one lets a few crashes choose, and its choices do worse later even by its own measure. The
search starts from common values, and moves along each parameter in turn until no step gains.
"""

import json
import sys
import warnings
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from msbench.data import public
from msbench.risk import FORECASTERS
from msbench.risk.scores import DOF
from msbench.tasks._files import on_common_days
from msbench.tasks.risk.rivals import regime_adjusted

from .workspace import scenario_tables

SUITE = scenario_tables("risk-v1")
HORIZONS = SUITE["evaluation"]["horizons"]
_ROWS = 2500
_WARM_UP = 750  # or half the rows, if that is fewer
_LEAST_GAIN = 0.0005  # per asset and day; a step that gains less follows noise
_STRIDE = 4  # rows between the forecasts that are scored

_COARSE = [2, 5, 10, 21, 42, 63, 125, 250, 500, 1000, 2000, 4000, 10**6]
_FINE = sorted([*_COARSE, 15, 30, 90, 180, 350])
_PAIRS = [list(pair) for pair in pairwise([1, 2, 5, 10, 21, 63, 125, 250, 500, 1000, 2000, 4000])]
_EXPERTS = [_PAIRS[first : first + 5] for first in range(len(_PAIRS) - 4)]
# Each parameter's values, and the one that the search starts from. The grids end where a memory is
# a row or two or the whole history, or where skfolio warns against a slower regime.
GRIDS: dict[str, dict[str, tuple[list[Any], Any]]] = {
    "ewma": {"half_life": (_FINE, 125)},
    "iewma": {"volatility_half_life": (_FINE, 42), "correlation_half_life": (_FINE, 250)},
    "cm-iewma": {
        "half_lives": (_EXPERTS, _EXPERTS[3]),
        "window": ([1, 2, 5, 10, 21, 63, 125, 250, 500, 1000, 4000], 21),
    },
    "dcc": {"window": ([125, 250, 500, 1000, 4000], 4000)},
    "factors": {
        "n_factors": ([1, 2, 3, 5, 7, 10, 15, 20, 30, 50], 10),
        "volatility_half_life": (_FINE, 42),
        "correlation_half_life": (_FINE, 250),
    },
    "riskmetrics-2006": {
        "shortest": ([1, 2, 4, 8, 16, 32, 64, 128], 8),
        "shrinkage": ([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5], 0.03),
    },
    "skfolio": {
        "half_life": (_COARSE, 42),
        "corr_half_life": (_COARSE, 250),
        "regime_half_life": ([0.5, 1, 2, 5, 10, 21, 63, 125], 10),
        "hac_lags": ([0, 1, 2, 5, 10, 21], 0),
    },
}


def days_of(panel: str) -> pd.DataFrame:
    """Return a panel's simple returns as the suite has them, but from their beginning."""
    returns = public.load(panel)
    assets = SUITE["datasets"][panel]["params"].get("assets", returns.columns)
    return np.expm1(on_common_days(np.log1p(returns[assets])))


@cache
def earlier_days(panel: str) -> np.ndarray:
    """Return the last rows before those that the suite scores."""
    params, returns = SUITE["datasets"][panel]["params"], days_of(panel)
    first_scored = returns[params.get("start") :].index[SUITE["evaluation"]["warm_up"]]
    return returns[returns.index < first_scored].to_numpy()[-_ROWS:]


def likelihoods(model: Any, returns: np.ndarray) -> dict[int, float]:
    """Return the mean Student-t log-likelihood per asset at each horizon, up to a constant."""
    days: dict[int, list[float]] = {horizon: [] for horizon in HORIZONS}
    seen = 0
    warm_up = min(len(returns) // 2, _WARM_UP)
    for row in range(warm_up, len(returns), _STRIDE):
        model.partial_fit(returns[seen:row])
        seen = row
        for horizon in (each for each in HORIZONS if row + each <= len(returns)):
            own = hasattr(model, "forecast")
            root = np.linalg.cholesky(
                model.forecast(horizon) if own else horizon * model.covariance_
            )
            white = solve_triangular(root, returns[row : row + horizon].sum(axis=0), lower=True)
            misfit = (DOF + len(white)) * np.log1p(white @ white / (DOF - 2))
            days[horizon].append(-np.log(root.diagonal()).mean() - misfit / 2 / len(white))
    return {horizon: float(np.mean(values)) for horizon, values in days.items()}


def climb(score: Callable[[dict[str, Any]], float], grid: dict[str, Any], best: Any) -> Any:
    """Return the settings, reached from `best`, that no step along one parameter improves."""
    before = None
    while best != before:
        before = best
        for name, (values, _) in grid.items():
            at = values.index(best[name])
            steps = (best | {name: value} for value in values[max(at - 1, 0) : at + 2])
            least = score(best) + _LEAST_GAIN
            best = next((step for step in steps if score(step) > least), best)
    return best


def tuned(rival: str, panel: str) -> dict[int, dict[str, Any]]:
    """Return a rival's settings for each horizon."""
    build = regime_adjusted if rival == "skfolio" else FORECASTERS[rival]

    @cache
    def scores(settings: str) -> dict[int, float]:
        return likelihoods(build(**json.loads(settings)), earlier_days(panel))

    chosen, best = {}, {name: start for name, (_, start) in GRIDS[rival].items()}
    for horizon in HORIZONS:
        best = climb(lambda each, h=horizon: scores(json.dumps(each))[h], GRIDS[rival], best)
        chosen[horizon] = best
    return chosen


def main(rivals: list[str]) -> None:
    warnings.simplefilter("ignore", UserWarning)  # skfolio's, each time that it mends a matrix
    for rival in rivals or GRIDS:
        print(f"\n[algorithms.{rival}.tuned]")
        for panel in SUITE["datasets"]:
            for horizon, settings in tuned(rival, panel).items():
                cells = ", ".join(f"{name} = {value}" for name, value in settings.items())
                print(f"{panel}.{horizon} = {{ {cells} }}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
