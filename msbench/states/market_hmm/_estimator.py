"""The public face of the model."""

from collections.abc import Mapping
from copy import copy
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from msbench._arrays import Floats, Integers
from msbench._parameters import Auto, Count, Seed
from msbench.states._base import Prepared, StateEstimator, days_needed
from msbench.states._running import Position
from msbench.states.market_hmm._emission import Emission
from msbench.states.market_hmm._model import Model
from msbench.states.market_hmm._moments import Moments
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._saving import pack, unpack
from msbench.states.market_hmm._search import search


class MarketHMM(StateEstimator):
    """A Student-t hidden Markov model whose states differ in mean, volatility or correlation.

    Which of these, and with "auto" how many states, is decided from the data. `X` holds returns
    in any unit, days down the rows, oldest first; it may have more assets than days.

    Parameters
    ----------
    n_states : the number of states, or "auto", which may answer one. States that the data do not
        support are kept as spares, more volatile than any seen, and `notes_` says so.
    max_states : the most that "auto" tries.
    max_iter : the most EM iterations for each candidate.
    random_state : seeds the starting points.

    Attributes
    ----------
    labels_ : each day's most probable state in hindsight, from 0, the calmest; -1 if stale.
    n_states_ : the number of states in the model.
    structure_ : what they differ in: "market volatility", "volatility", "means", "correlation",
        or "none".
    transition_ : the probability of going from the row's state to the column's in one day.
    expected_durations_ : each state's mean spell in days; infinite for a lone state.
    evidence_ : for each number of states tried, nats in its favour over one state.
    dof_ : the degrees of freedom of the tails.
    n_iter_ : the EM iterations of the chosen fit, after its start was picked.
    assets_, converged_, notes_ : as for every state estimator.

    Examples
    --------
    >>> returns = np.random.default_rng(0).standard_t(5, (300, 4)) / 100
    >>> returns[100:200] *= 3
    >>> model = MarketHMM(random_state=0).fit(returns)
    >>> model.n_states_, model.labels_[[50, 150, 250]].tolist()
    (2, [0, 1, 0])
    """

    def __init__(
        self,
        n_states: Count | Auto = "auto",
        *,
        max_states: Count = 8,
        max_iter: Count = 200,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.max_states = max_states
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the states of `X`, days by assets."""
        prepared = self._prepare(X, self.n_states)
        rng = np.random.default_rng(self.random_state)
        n_days, n_assets = prepared.returns.shape
        asked = self.n_states != "auto"
        affordable = 2 * n_days // days_needed(2, n_assets)
        most = int(self.n_states) if asked else min(int(self.max_states), affordable)

        panel = Panel.of(prepared.returns, prepared.mean, prepared.scale, rng)
        family, fit, self.evidence_ = search(panel, most, asked, int(self.max_iter), rng)
        model = Model(fit.shares, fit.transition, family.emission(fit))
        model = model.reordered(prepared.order(fit.probabilities.argmax(axis=1), fit.n_states))
        n_states = most if asked else fit.n_states
        for _ in range(n_states - fit.n_states):
            model = model.with_spare_state(chance=0.01 / n_days)

        probabilities = model.smoothed(prepared.returns, Position(model.start))
        path = probabilities.argmax(axis=1)
        order = prepared.order(path, n_states)
        self._set_labels(prepared, path, n_states)
        self._set_model(model.reordered(order))
        self._moments = Moments.of(self._all_columns(X, prepared), probabilities[:, order], rng)
        self.structure_ = family.name if fit.n_states > 1 else "none"
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.notes_ += self._doubts(most, asked)
        return self

    def filter_proba(self, X: ArrayLike) -> Floats:
        """Return each day's state probabilities, given that day and those before it only.

        The parameters are those of `fit`, so for a test without look-ahead, fit on earlier days.
        """
        check_is_fitted(self)
        return self._model.filtered(self._new_returns(X), self._position)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each day's state probabilities in hindsight, given all of `X`."""
        check_is_fitted(self)
        return self._model.smoothed(self._new_returns(X), self._position)

    def predict(self, X: ArrayLike) -> Integers:
        """Return each day's most probable state in hindsight."""
        return self.predict_proba(X).argmax(axis=1)

    def forecast_proba(self, X: ArrayLike) -> Floats:
        """Return the state probabilities of the day after `X` ends."""
        return self.filter_proba(X)[-1] @ self.transition_

    def forecast_covariance(self, X: ArrayLike) -> Floats:
        """Return the covariance of the returns on the day after `X` ends, columns by columns."""
        probabilities = self.forecast_proba(X)
        return self._moments.covariance(probabilities)

    def after(self, X: ArrayLike) -> Self:
        """Return a copy that has read `X`, and takes the rows given to it as the next ones."""
        later, filtered = copy(self), self.filter_proba(X)
        later._position = self._position.after(self._new_returns(X), filtered, self.transition_)
        return later

    def restarted(self) -> Self:
        """Return a copy that has read nothing."""
        fresh = copy(self)
        fresh._position = Position(self._model.start)
        return fresh

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fitted model as plain arrays, which `numpy.savez` stores without pickle."""
        check_is_fitted(self)
        return self._position.to_arrays() | pack(
            vars(self._model.emission)
            | {f"return_{name}": value for name, value in vars(self._moments).items()}
            | {
                "start": self._model.start,
                "transition": self.transition_,
                "assets": self.assets_,
                "column_names": list(getattr(self, "feature_names_in_", [])),
                "labels": self.labels_,
                "evidence": list(self.evidence_.values()),
                "structure": self.structure_,
                "converged": self.converged_,
                "notes": self.notes_,
            }
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike]) -> Self:
        """Rebuild a fitted model from what `to_arrays` returned."""
        saved = unpack(arrays)
        parts: dict[str, Any] = {part.name: saved[part.name][()] for part in fields(Emission)}
        self = cls(n_states=len(saved["start"]))
        self._set_model(Model(saved["start"], saved["transition"], Emission(**parts)))
        self._position = Position.from_arrays(arrays, saved["start"])
        self._moments = Moments(*(saved[f"return_{part.name}"] for part in fields(Moments)))
        self.n_features_in_ = self._moments.means.shape[1]
        if saved["column_names"].size:
            self.feature_names_in_ = saved["column_names"].astype(object)
        self.assets_, self.labels_ = saved["assets"], saved["labels"]
        self.evidence_ = dict(enumerate(saved["evidence"].tolist(), start=1))
        self.structure_, self.converged_ = saved["structure"].item(), saved["converged"].item()
        self.notes_ = saved["notes"].tolist()
        return self

    def _set_model(self, model: Model) -> None:
        self._model, self._position = model, Position(model.start)
        self.n_states_ = len(model.start)
        self.transition_ = model.transition
        self.dof_ = float(model.emission.dof)
        with np.errstate(divide="ignore"):
            self.expected_durations_ = 1 / (1 - np.diag(model.transition))

    def _all_columns(self, X: ArrayLike, prepared: Prepared) -> Floats:
        """Put back the columns that were left out, which forecasts must cover too."""
        if len(prepared.assets) == self.n_features_in_:
            return prepared.returns
        returns = self._as_matrix(X, reset=False)[0][prepared.days]
        returns[:, prepared.assets] = prepared.returns
        return returns

    def _doubts(self, most: int, asked: bool) -> list[str]:
        doubts = []
        n_used = int(self.labels_.max()) + 1
        if self.structure_ == "none" and (most > 1 or not asked):
            doubts.append("There is no evidence of more than one state.")
        elif most > 1 and max(self.evidence_.values()) <= 0:
            doubts.append("The evidence for these states is weak: one state scores as well.")
        if n_used < self.n_states_:
            doubts.append(f"Only {n_used} of the {self.n_states_} states have days.")
        elif not asked and self.n_states_ == most > 1:
            doubts.append(f"No more than {most} states were tried.")
        if not self.converged_:
            doubts.append(f"The fit had not converged after max_iter={self.max_iter} iterations.")
        return doubts
