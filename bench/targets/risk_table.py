"""Print the tables of docs/methods/risk-models.md, in a few minutes.

    MSBENCH_SHARED=... python -m bench.targets.risk_table [rivals] [horizons] [states]

It needs the `rivals` extra. Each rival has its best settings on each panel, chosen in hindsight.
"""

import sys
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from msbench.risk import CMIEWMA, DCC, EWMA, IEWMA, MarketRisk, score_forecasts, walk
from msbench.states import MarketHMM

from ..common import one_thread
from ..risk_panels import PANELS, WARM_UP, panel, skfolio

HALF_LIVES = [5, 10, 21, 63, 125, 250, 500, 1000]


def _settings(n_assets):
    pairs = list(pairwise(HALF_LIVES))
    slowest = [(125, 500, 10)] * (n_assets > 40)
    return {
        "EWMA": [EWMA(h) for h in HALF_LIVES if h > n_assets / 2],
        "IEWMA": [
            IEWMA(fast, slow)
            for fast in HALF_LIVES[1:5]
            for slow in HALF_LIVES[3:]
            if slow > n_assets
        ],
        "DCC": [DCC(window) for window in (1000, 2000, 4000)],
        "CM-IEWMA": [CMIEWMA(pairs[first : first + 5]) for first in range(3)],
        "skfolio": [skfolio(*h) for h in [(21, 63, 10), (21, 125, 10), (63, 250, 10), *slowest]],
        "MarketRisk": [MarketRisk()],
    }


def _root_mean_square(values):
    return np.sqrt(np.mean(values**2))


def rivals(returns):
    """Each method's scores against EWMA's, and its p-value in the model confidence set."""
    from arch.bootstrap import MCS

    best = {
        name: max((walk(model, returns, WARM_UP) for model in models), key=lambda s: s[0].mean())
        for name, models in _settings(returns.shape[1]).items()
    }
    losses = pd.DataFrame({name: -scores.log_likelihood for name, scores in best.items()})
    confidence_set = MCS(losses, size=0.1, reps=2000, block_size=21, seed=0)
    confidence_set.compute()
    row = {}
    for name, scores in best.items():
        least = scores.minimum_variance_return
        row["gain", name] = (losses["EWMA"] - losses[name]).mean()
        row["p-value", name] = confidence_set.pvalues.loc[name].item()
        row["volatility", name] = _root_mean_square(least) / _root_mean_square(best["EWMA"][1])
        row["bias", name] = _root_mean_square(least / np.sqrt(scores.minimum_variance_forecast))
    return row


def horizons(returns):
    """The gain in QLIKE over the best EWMA, on the mean square of equal weights' next returns."""
    squares, steps = pd.Series(returns.mean(axis=1) ** 2), [1, 5, 21, 63]
    weights = np.full(returns.shape[1], 1 / returns.shape[1])
    model = MarketRisk().fit(returns[:WARM_UP])
    ours = model.portfolio_variances(returns[WARM_UP:], weights, steps) / steps
    theirs = [squares.ewm(halflife=h).mean().to_numpy()[WARM_UP - 1 :] for h in HALF_LIVES]
    row = {}
    for step, forecast in zip(steps, ours.T, strict=True):
        realised = squares.rolling(step).mean().to_numpy()[WARM_UP + step - 1 :]
        own, *others = (
            np.mean(np.log(v[: len(realised)]) + realised / v[: len(realised)])
            for v in [forecast, *theirs]
        )
        row["QLIKE gain", step] = min(others) - own
    return row


def states(returns, refit=250):
    """What causal state probabilities add to MarketRisk's log-likelihood, at best.

    MarketHMM's probabilities for each next row weigh its states' covariances. That forecast is
    blended in, or its size against the long run's is an input to the scale. The blend's share and
    the input's coefficient are chosen in hindsight, which flatters both.
    """
    n, shares = returns.shape[1], [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
    model, blends, signals, distances = MarketRisk().fit(returns[:WARM_UP]), [], [], []
    for first in range(WARM_UP, len(returns), refit):
        past, seen = returns[:first], returns[: first + refit]
        hmm = MarketHMM(random_state=0).fit(past)
        weights = hmm.predict_proba(past)
        covariances = np.array([(past.T * w) @ past / w.sum() for w in weights.T])
        expected = hmm.filter_proba(seen)[first - 1 : -1] @ hmm.transition_
        sizes = (covariances.diagonal(axis1=1, axis2=2) / np.mean(past**2, axis=0)).mean(axis=1)
        signals.extend(np.log(expected @ sizes))
        ours = np.concatenate(list(model.forecasts(seen[first:])))[:, 0]
        theirs = np.tensordot(expected, covariances, 1)
        distances.extend(
            np.vecdot(seen[first:], np.linalg.solve(ours, seen[first:, :, None])[..., 0]) / n
        )
        mixes = ([(1 - share) * ours + share * theirs] for share in shares)
        blends.append([score_forecasts(mix, seen, first).log_likelihood for mix in mixes])
    blended = np.hstack(blends).mean(axis=1)

    def best_scale(inputs):
        def loss(coefficients):
            logs = inputs @ coefficients
            return np.mean(logs + distances * np.exp(-logs)) / 2

        return -minimize(loss, np.zeros(inputs.shape[1])).fun

    inputs = np.column_stack([np.ones(len(signals)), signals])
    return {
        ("gain from states", "blended"): blended.max() - blended[0],
        ("gain from states", "blended at 5%"): blended[3] - blended[0],
        ("gain from states", "as an input"): best_scale(inputs) - best_scale(inputs[:, :1]),
    }


def main(studies):
    one_thread()
    for study in studies:
        table = pd.DataFrame({name: study(panel(name).to_numpy()) for name in PANELS}).T
        table.loc["Mean"] = table.mean()
        for title in table.columns.unique(0):
            print(title, table[title].round(4).to_string(), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (rivals, horizons, states)}
    main([STUDIES[name] for name in sys.argv[1:] or STUDIES])
