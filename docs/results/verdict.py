"""MarketHMM as a plug-in that also reports its verdict, which is no metric of the task."""

from msbench.states import MarketHMM


def market_hmm(returns, n_states, rng):
    model = MarketHMM(random_state=int(rng.integers(2**32))).fit(returns)
    return {"labels": model.labels_, "discrete": float(model.discrete_)}
