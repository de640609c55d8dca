"""The `states` task: given a market's returns, label each day with its state."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from msbench._parameters import Count, NonNegative
from msbench.engine.task import Algorithm, NotApplicable, Sample, Task
from msbench.states import aspc, icc
from msbench.states.jump import JumpModel
from msbench.states.market_hmm import MarketHMM
from msbench.states.rivals import CorrelationKMeans, HMMRival, KMeansRival, MixtureRival
from msbench.tasks.states.answer import metric_inputs
from msbench.tasks.states.generators import GENERATORS
from msbench.tasks.states.live import evaluate
from msbench.tasks.states.market import StatesInput, TrueStates, as_sample, call_plugin, label_path
from msbench.tasks.states.scores import METRICS, score

__all__ = ["TASK", "StatesInput", "TrueStates"]


def _fit(estimator: type, market: StatesInput, rng: np.random.Generator, **params: Any) -> Any:
    settings = {"n_states": market.n_states, "random_state": rng} | params
    return estimator(**settings).fit(market.returns)


def _built_in(estimator: type, version: int, summary: str, **fixed: Any) -> Algorithm:
    return Algorithm(partial(_fit, estimator, **fixed), version, summary, estimator, fixed)


def _rival(estimator: type, version: int, summary: str, module: str) -> Algorithm:
    return replace(_built_in(estimator, version, summary), requires=(module,))


def _across_assets(algorithm: Algorithm, why: str) -> Algorithm:
    """Skip markets of one asset."""

    def fit(market: StatesInput, rng: np.random.Generator, **params: Any) -> Any:
        if market.returns.shape[1] == 1:
            raise NotApplicable(f"{why}, and this market has one")
        return algorithm.fit(market, rng, **params)

    return replace(algorithm, fit=fit)


def _icc_published(
    market: StatesInput,
    rng: np.random.Generator,
    *,
    n_states: Count | None = None,
    switch_penalty: NonNegative = 0.0,
) -> icc.ICC:
    settings = icc.PUBLISHED | {"switch_penalty": switch_penalty}
    return _fit(icc.ICC, market, rng, n_states=n_states or market.n_states, **settings)


def _ceiling(sample: Sample, rng: np.random.Generator) -> SimpleNamespace:
    if sample.truth is None or sample.truth.model is None:
        raise NotApplicable("this market has no true parameters to decode with")
    model = sample.truth.model
    proba = model.chain.posterior(model.log_density(sample.observed.returns))
    return SimpleNamespace(
        labels_=proba.argmax(axis=1), proba=proba, filter_proba=model.filter_proba
    )


_ASPC_NEEDS = "ASPC correlates days across assets"

ALGORITHMS = {
    "market-hmm": _built_in(MarketHMM, 4, "A robust HMM that finds what the states differ in"),
    "icc": _built_in(icc.ICC, 2, "Inverse covariance clustering"),
    "aspc": _across_assets(
        _built_in(aspc.ASPC, 2, "Agglomerative super-paramagnetic clustering of days"), _ASPC_NEEDS
    ),
    "icc-published": Algorithm(_icc_published, 2, "ICC as the published study ran it"),
    "aspc-published": _across_assets(
        _built_in(aspc.ASPC, 2, "ASPC as the published study ran it", **aspc.PUBLISHED), _ASPC_NEEDS
    ),
    "jump": _built_in(
        JumpModel, 2, "k-means with a price on each switch", sparse=False, max_features="auto"
    ),
    "sparse-jump": _built_in(JumpModel, 2, "A jump model that selects its features", sparse=True),
    "kmeans": _rival(KMeansRival, 2, "scikit-learn's k-means", "sklearn.cluster"),
    "correlation-kmeans": _across_assets(
        _rival(CorrelationKMeans, 1, "k-means on rolling correlation matrices", "sklearn.cluster"),
        "correlations need two assets",
    ),
    "gmm": _rival(MixtureRival, 2, "scikit-learn's Gaussian mixture", "sklearn.mixture"),
    "hmm": _rival(HMMRival, 2, "hmmlearn's Gaussian HMM", "hmmlearn.hmm"),
    "ceiling": Algorithm(_ceiling, 1, "Decoding with the true parameters", sees_truth=True),
}

TASK = Task(
    name="states",
    generators=GENERATORS,
    algorithms=ALGORITHMS,
    metrics=METRICS,
    score=score,
    call_plugin=call_plugin,
    as_sample=as_sample,
    label_path=label_path,
    true_path=lambda sample: None if sample.truth is None else label_path(sample.truth.path),
    metric_inputs=metric_inputs,
    inputs=("returns", "proba", "extras"),
    daily={"daily_brier": "Brier score"},
    modes=("hindsight", "live"),
    axes=("mode",),
    evaluate=evaluate,
)
