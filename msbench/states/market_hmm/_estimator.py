"""The estimator: fitting, filtering, forecasts and saving."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from msbench._arrays import Floats, Integers
from msbench._numerics.screen import require_finite
from msbench._options import Structure
from msbench._parallel import one_blas_thread
from msbench._parameters import Auto, Count, Seed
from msbench.errors import InputError, argument
from msbench.notes import Note
from msbench.states._base import Prepared, StateEstimator, days_needed
from msbench.states.market_hmm._constants import ODD_DAYS, VERDICT_ODDS
from msbench.states.market_hmm._filter import Filter, standardise
from msbench.states.market_hmm._forecast import StateMoments, factor_moments
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._saving import pack, unpack
from msbench.states.market_hmm._search import Search, States
from msbench.states.market_hmm._volatility import Volatility

# The fitted attributes that are saved as they are, without their trailing underscore.
_FINDINGS = ("assets", "labels", "structure", "discrete", "levels", "converged")


class MarketHMM(StateEstimator):
    """A Student-t hidden Markov model whose states differ in mean, volatility or correlation.

    Which of these, and with "auto" how many states, is decided from the data. States must explain
    more than volatility clustering and drift do; otherwise the labels are levels of volatility. In
    every method, `X` holds returns in any unit, of shape (days, assets), oldest first. It may have
    more assets than days.

    Parameters
    ----------
    n_states : int or "auto"
        The number of states. "auto" may answer one. States that the data do not support are kept as
        spares, more volatile than any seen, and `notes_` says so.
    structure : {"auto", "volatility", "means", "correlation"}
        What the states differ in.
    max_states : int
        The most states that "auto" tries.
    max_iter : int
        The most EM iterations for each candidate.
    random_state : int or Generator, optional
        Seeds the starting points.

    Attributes
    ----------
    labels_ : ndarray of shape (days,)
        Each day's most probable state in hindsight, from 0, the calmest. A stale day has -1.
    n_states_ : int
        The number of states in the model.
    structure_ : str
        What they differ in: "market volatility", "volatility", "means", "correlation" or "none".
    discrete_ : bool
        Whether discrete states explain the data better than clustering and drift alone.
    levels_ : bool
        Whether the labels are only levels of a volatility that moves continuously.
    n_stress_levels_ : int
        The number of levels that `filter_stress` tells apart.
    transition_ : ndarray of shape (states, states)
        The probability of going from the row's state to the column's in one day.
    expected_durations_ : ndarray of shape (states,)
        Each state's mean spell in days, which is infinite for a lone state.
    evidence_ : dict of int to float
        For each number of states tried, its evidence on the scale of `judge`.
    dof_ : float
        The degrees of freedom of the tails.
    n_iter_ : int
        The EM iterations of the chosen fit, after its start was picked.
    converged_ : bool
        False if the fit stopped at its iteration limit.
    assets_ : ndarray of shape (used assets,)
        The positions of the columns that were used.
    notes_ : list of Note
        What was left out or changed, and anything to doubt.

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
        structure: Structure = "auto",
        max_states: Count = 8,
        max_iter: Count = 200,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.structure = structure
        self.max_states = max_states
        self.max_iter = max_iter
        self.random_state = random_state

    @one_blas_thread()
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the states of `X`, days by assets."""
        prepared = self._prepare(X, self.n_states)
        rng = np.random.default_rng(self.random_state)
        n_days, n_assets = prepared.returns.shape
        if self.structure == "correlation" and n_assets < 2:
            raise InputError(f'{argument("structure")} = "correlation" needs at least 2 assets.')
        asked = self.n_states != "auto"
        affordable = min(int(self.max_states), 2 * n_days // days_needed(2, n_assets))
        most = int(self.n_states) if asked else affordable

        panel = Panel.of(standardise(prepared.returns, prepared.mean, prepared.scale), rng)
        search = Search(panel, most, int(self.max_iter), rng)
        choice = search.choose(self.structure, asked, affordable)
        family, fit, _ = choice.states
        states = _calmest_first(choice.states, prepared)
        for _ in range(most - fit.n_states if asked else 0):
            states = states.with_spare_state(chance=0.01 / n_days)
        probabilities = states.smoothed(prepared.returns)
        path, n_states = probabilities.argmax(axis=1), probabilities.shape[1]
        order = prepared.order(path, n_states)
        self._set_labels(prepared, path, n_states)

        states = states.reordered(order)
        stress = (
            states if choice.stress is choice.states else _calmest_first(choice.stress, prepared)
        )
        moments = factor_moments(self._all_columns(X, prepared), probabilities[:, order], rng)
        odds = VERDICT_ODDS if search.clusters else -VERDICT_ODDS
        self._moments = StateMoments(
            *moments, odds, np.zeros(self.n_features_in_), np.empty((0, 0))
        )
        self._set_filters(states, stress)
        self.structure_ = family.name if fit.n_states > 1 else "none"
        self.evidence_, self.discrete_ = choice.evidence, max(choice.evidence.values()) > 0
        self.levels_ = "volatility" in self.structure_ and not self.discrete_
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.notes_ += self._verdict_notes(most, asked)
        return self

    def filter_proba(self, X: ArrayLike) -> Floats:
        """Return each day's state probabilities, given that day of `X` and those before it only.

        The parameters are those of `fit`, so for a test without look-ahead, fit on earlier days.

        Returns
        -------
        ndarray of shape (days, states)
            Each row sums to one.
        """
        check_is_fitted(self)
        return self._states.filtered(self._new_returns(X))

    def filter_stress(self, X: ArrayLike) -> Integers:
        """Return each day's level of volatility, given the days of `X` up to it.

        Returns
        -------
        ndarray of shape (days,)
            Levels from 0, calm, to below `n_stress_levels_`.
        """
        check_is_fitted(self)
        return self._stress.filtered(self._new_returns(X)).argmax(axis=1)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return state probabilities of shape (days, states) in hindsight, given all of `X`."""
        check_is_fitted(self)
        return self._states.smoothed(self._new_returns(X))

    def predict(self, X: ArrayLike) -> Integers:
        """Return the most probable state of each day of `X` in hindsight, of shape (days,)."""
        return self.predict_proba(X).argmax(axis=1)

    def forecast_proba(self, X: ArrayLike) -> Floats:
        """Return the state probabilities, of shape (states,), of the day after `X` ends."""
        return self.filter_proba(X)[-1] @ self.transition_

    def forecast_covariance(self, X: ArrayLike) -> Floats:
        """Return the covariance, of shape (assets, assets), of the day after `X` ends.

        It mixes the states' covariances with the forecast of `MarketRisk`, which learns from the
        rows of `X` and those given to `after`. A saved model keeps only a summary of those.
        """
        return next(self.after(X)._forecasts(0))

    def covariance_path(self, X: ArrayLike, start: int = 0) -> Iterator[Floats]:
        """Yield the covariance forecast for each row of `X` from `start` on.

        Yields
        ------
        ndarray of shape (assets, assets)
            A row's forecast, made from the rows before it.
        """
        later, n_rows = self.after(X), len(np.asarray(X)[start:])
        return islice(later._forecasts(n_rows), n_rows)

    def after(self, X: ArrayLike) -> Self:
        """Return a copy that has read `X`, and takes the rows given to it as the next ones."""
        check_is_fitted(self)
        columns, names = self._as_matrix(X, reset=False)
        require_finite(columns, names)
        returns, position = columns.take(self.assets_, axis=1), self._states.position
        filtered, states = self._states.read(returns)
        expected = np.vstack(
            [position.expected @ self._states.members, filtered[:-1] @ self.transition_]
        )
        read = np.where(position.stale(returns)[:, None], np.nan, columns), expected
        return copy(self)._set_filters(states, self._stress.read(returns)[1], *self._read, read)

    def restarted(self) -> Self:
        """Return a copy that has read nothing."""
        check_is_fitted(self)
        fresh = copy(self)._set_filters(self._states.restarted(), self._stress.restarted())
        fresh._moments = self._moments._replace(recent=np.empty((0, 0)))
        return fresh

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fitted model as plain arrays, which `numpy.savez` stores without pickle."""
        check_is_fitted(self)
        findings = {name: getattr(self, f"{name}_") for name in _FINDINGS}
        findings["column_names"] = list(getattr(self, "feature_names_in_", []))
        findings["evidence"] = list(self.evidence_.values())
        moments = reduce(StateMoments.after, (rows for rows, _ in self._read), self._moments)
        return pack(self._states, self._stress, moments, self.notes_, findings)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike]) -> Self:
        """Rebuild a fitted model from the `arrays` that any version's `to_arrays` gave."""
        states, stress, moments, notes, saved = unpack(arrays)
        self = cls(n_states=states.members.shape[1])._set_filters(states, stress)
        self._moments, self.notes_, self.n_features_in_ = moments, notes, moments.means.shape[1]
        for name in _FINDINGS:
            array = saved[name]
            setattr(self, f"{name}_", array if array.dtype.kind == "i" else array.tolist())
        if saved["column_names"].size:
            self.feature_names_in_ = saved["column_names"].astype(object)
        self.evidence_ = dict(enumerate(saved["evidence"].tolist(), start=1))
        return self

    def _set_filters(self, states: Filter, stress: Filter, *read: tuple[Floats, Floats]) -> Self:
        """`read` holds the rows of each call to `after`, and their expected state probabilities."""
        self._states, self._stress, self._read = states, stress, read
        self.n_states_, self.n_stress_levels_ = states.members.shape[1], stress.members.shape[1]
        self.transition_, self.dof_ = states.between_states, float(states.emission.dof)
        with np.errstate(divide="ignore"):
            self.expected_durations_ = 1 / (1 - np.diag(self.transition_))
        return self

    def _forecasts(self, n_rows: int) -> Iterator[Floats]:
        """Yield the forecast for each of the last `n_rows` read, and for the row after them."""
        tomorrow = self._states.position.expected @ self._states.members
        unknown = np.full((1, self.n_features_in_), np.nan), tomorrow
        returns, expected = map(np.vstack, zip(*self._read, unknown, strict=True))
        return self._moments.forecasts(returns, expected, len(returns) - 1 - n_rows)

    def _all_columns(self, X: ArrayLike, prepared: Prepared) -> Floats:
        """Put back the columns that were left out, which forecasts must cover too."""
        if len(prepared.assets) == self.n_features_in_:
            return prepared.returns
        returns = self._as_matrix(X, reset=False)[0][prepared.days]
        returns[:, prepared.assets] = prepared.returns
        return returns

    def _verdict_notes(self, most: int, asked: bool) -> Iterator[Note]:
        kind, n_used = "levels" if self.levels_ else "states", int(self.labels_.max()) + 1
        if self.structure_ == "none" and (most > 1 or not asked):
            yield Note("one-state", "info", "There is no evidence of more than one state.")
        elif self.levels_:
            text = "The labels are levels of volatility: there is no evidence of discrete states."
            yield Note("volatility-levels", "info", text)
        elif most > 1 and not self.discrete_:
            text = "These states are not claimed: markets with none often score as well."
            yield Note("weak-evidence", "warning", text)
        if n_used < self.n_states_:
            text = f"Only {n_used} of the {self.n_states_} {kind} have days."
            yield Note("fewer-states", "info", text)
        elif not asked and self.n_states_ == most > 1:
            yield Note("max-states", "info", f"No more than {most} {kind} were tried.")
        if not self.converged_:
            text = f"The fit had not converged after max_iter={self.max_iter} iterations."
            yield Note("not-converged", "warning", text)


def _calmest_first(states: States, prepared: Prepared) -> Filter:
    family, fit, account = states
    start, transition, emission = fit.shares, fit.transition, family.emission(fit)
    if account and isinstance(family, Volatility):
        places, start, transition = account.chain()
        emission = replace(family.emission(family.along(fit, places)), floor=ODD_DAYS)
    members = np.eye(fit.n_states).repeat(len(start) // fit.n_states, axis=0)
    unordered = Filter.of(prepared.mean, prepared.scale, start, transition, emission, members)
    return unordered.reordered(prepared.order(fit.labels, fit.n_states))
