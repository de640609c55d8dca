"""Markov-switching tensor regression (Casarin, Craiu and Wang 2024)."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from msbench import _options
from msbench._arrays import Floats
from msbench._parallel import one_blas_thread
from msbench._parameters import Count, Positive, Seed, check_parameters, checked
from msbench._text import count
from msbench.errors import InputError
from msbench.notes import Note, tell
from msbench.regression._inputs import read_covariates, read_targets, standardise
from msbench.regression._rounds import Round, rounds
from msbench.regression.diagnostics import MAX_R_HAT, convergence_notes, diagnose, flatten
from msbench.regression.forecasts import (
    forecast_table,
    mixture_quantile,
    state_weights,
    tail_probability,
)
from msbench.regression.prior import calibrated_prior
from msbench.regression.sampler import Chain, identify_states, stack_design

_FORECAST_DRAWS = 400
_FEW_ROWS = 10
_LONGEST_RUN = 16  # times n_sweeps


def rows_needed(shape: tuple[int, ...], n_states: int) -> int:
    """Return the fewest rows worth fitting: for each state, one per slice and ten more."""
    return n_states * (sum(shape) + _FEW_ROWS)


class SwitchingTensorRegression(RegressorMixin, BaseEstimator):
    """Regressions on a matrix or 3-way array per row, which switch together with a hidden state.

    In state k, equation l is `y = intercept[l, k] + sum(coef[l, k] * X) + normal noise`. Each
    `coef[l, k]` is shrunk towards a tensor of low rank, and the posterior is sampled by Gibbs
    sampling. Data are standardised inside, so units do not matter, and every result is in the units
    given. Check `converged_` before you use a fit.

    Parameters
    ----------
    n_states : int, default 2
        The number of states, up to 20. One state gives plain tensor regression.
    rank : int, default 3
        The number of components in each coefficient tensor. Spare ones are shrunk away.
    n_sweeps : int, default 1000
        The sweeps of each chain, doubled until the chains agree. The first half is discarded.
    max_sweeps : int, optional
        The limit on that doubling. The default is 16 times `n_sweeps`.
    n_chains : int, default 4
        The number of chains, each from its own random start.
    n_draws : int, default 500
        The most draws kept from each chain, evenly spaced.
    prior_variance : float, default 1.0
        The prior variance of one coefficient, on standardised data.
    softness : float, default 0.1
        The share of that variance which departs from low rank.
    partial_scan : bool, default True
        Whether each sweep updates only a random part of the factors.
    n_jobs : int, default 1
        The number of threads that run the chains. The draws do not depend on it.
    verbose : bool, default True
        Whether to show progress and log `notes_` as warnings.
    random_state : int or numpy.random.Generator, optional
        The seed. It gives the same draws with the same processor type and libraries.

    Attributes
    ----------
    coef_ : ndarray of shape (equations, states, p1, p2[, p3])
        The posterior mean coefficients. State 0 has the least residual variance in the first
        equation.
    intercept_ : ndarray of shape (equations, states)
        The posterior mean intercepts.
    variance_ : ndarray of shape (equations, states)
        The posterior median residual variances.
    transition_ : ndarray of shape (states, states)
        The posterior mean probability of moving from the row's state to the column's.
    state_proba_ : ndarray of shape (rows, states)
        Each row's state probabilities, given all rows.
    labels_ : ndarray of shape (rows,)
        Each row's likeliest state.
    posterior_ : xarray.Dataset
        The draws of `coef`, `intercept`, `variance`, `transition` and `log_likelihood`, by `chain`
        and `draw`, as ArviZ reads them.
    diagnostics_ : xarray.Dataset
        The same variables' "r_hat" and "ess" (bulk effective sample size), along `statistic`.
    converged_ : bool
        Whether every R-hat is at most 1.05.
    n_sweeps_ : int
        The sweeps of each chain that the fit took.
    n_restarts_ : int
        How often a chain that was stuck in a poorer fit was restarted from the best.
    notes_ : list of Note
        Sentences on anything that limits trust in the fit.

    Examples
    --------
    >>> from msbench.data.tensors import simulate_regression
    >>> data = simulate_regression(np.random.default_rng(0), rows=300, size=4)
    >>> model = SwitchingTensorRegression(n_sweeps=400, random_state=0).fit(data.X, data.y)
    >>> model.coef_.shape, model.coef_[0, 0].diagonal().round().tolist()
    ((1, 2, 4, 4), [1.0, 1.0, 1.0, 1.0])
    """

    def __init__(
        self,
        n_states: Annotated[int, Field(ge=1, le=20)] = _options.STATES,
        rank: Annotated[int, Field(ge=1, le=50)] = 3,
        *,
        n_sweeps: Annotated[int, Field(ge=8)] = 1000,
        max_sweeps: Count | None = None,
        n_chains: Count = 4,
        n_draws: Annotated[int, Field(ge=4)] = 500,
        prior_variance: Positive = 1.0,
        softness: Annotated[float, Field(ge=1e-6, lt=1)] = 0.1,
        partial_scan: bool = True,
        n_jobs: Count = 1,
        verbose: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.rank = rank
        self.n_sweeps = n_sweeps
        self.max_sweeps = max_sweeps
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.prior_variance = prior_variance
        self.softness = softness
        self.partial_scan = partial_scan
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior. Labels of xarray and pandas inputs carry over to the draws.

        Parameters
        ----------
        X : array of shape (rows, p1, p2) or (rows, p1, p2, p3), or a list of one per equation
            The covariates, in time order, with at most 4,096 in a row.
        y : array of shape (rows,) or (rows, equations)
            The targets. All equations share one chain of states.

        Returns
        -------
        self
        """
        check_parameters(self)
        covariates = read_covariates(X)
        targets = read_targets(y, covariates)
        needed = rows_needed(covariates.shape, int(self.n_states))
        if len(targets) < needed:
            raise InputError(
                f"{len(targets):,} rows are too few: {count(self.n_states, 'state')} on covariates "
                f"of shape {covariates.shape} would need at least {needed:,}. Give more rows, or "
                "ask for fewer states, variables or lags."
            )
        x_scaled, x_centre, x_multiplier = standardise(covariates.values)
        y_scaled, y_centre, y_multiplier = standardise(targets.to_numpy())
        if not y_multiplier.all():
            name = targets.columns.tolist()[y_multiplier.argmin()]
            raise InputError(f"target {name!r} never changes, so there is nothing to explain.")

        self._modes, self._flat_target = covariates.modes, np.ndim(y) == 1
        self._n_sources = len(covariates.values)
        y_spread = 1 / y_multiplier[:, None]
        # Threads within BLAS change how products round, and a chain turns that into other draws.
        with one_blas_thread():
            for latest in self._sample(stack_design(x_scaled, y_scaled), covariates.shape):
                draws = latest.draws
                self.state_proba_ = _relabel(draws)
                draws["coef"] *= y_spread[..., None] * x_multiplier[:, None, :]
                draws["intercept"] = y_centre[:, None] + y_spread * draws["intercept"]
                draws["intercept"] -= (draws["coef"] * x_centre[:, None, :]).sum(axis=-1)
                draws["variance"] *= y_spread**2
                draws["log_likelihood"] -= len(targets) * np.log(y_spread).sum()
                self.posterior_ = self._label(draws, targets.columns)
                self.diagnostics_ = diagnose(self.posterior_)
                self.converged_ = bool(np.nanmax(flatten(self.diagnostics_)[0]) <= MAX_R_HAT)
                if self.converged_:
                    break

        self.n_sweeps_, self.n_restarts_ = latest.n_sweeps, latest.n_restarts
        kept = slice(None, None, -(-len(draws["coef"]) // _FORECAST_DRAWS))
        self._forecast_draws = {name: values[kept] for name, values in draws.items()}
        self.coef_, self.intercept_, self.transition_ = (
            self.posterior_[name].to_numpy().mean(axis=(0, 1))
            for name in ("coef", "intercept", "transition")
        )
        self.variance_ = np.median(draws["variance"], axis=0)
        self.labels_ = self.state_proba_.argmax(axis=1)
        self.n_states_ = int(self.n_states)
        self.notes_ = convergence_notes(self.diagnostics_) + self._notes(x_multiplier)
        if self.verbose:
            tell(*self.notes_)
        return self

    def forecast(
        self, X: Any, y: Any = None, *, horizon: Count = 1, level: float = 0.9
    ) -> xr.Dataset:
        """Forecast the rows that directly follow the fitted ones.

        Parameters
        ----------
        X : array, or list of arrays
            The rows' covariates, laid out as in `fit`.
        y : array of shape (rows,) or (rows, equations), optional
            The rows' outcomes, with NaN where one is not known. They serve only to tell the state
            of later rows. Without them, row t is forecast t + 1 steps ahead.
        horizon : int, default 1
            Row t's forecast uses the outcomes up to row `t - horizon`.
        level : float, default 0.9
            The probability of each central interval.

        Returns
        -------
        xarray.Dataset
            `mean`, `lower` and `upper`, each shaped (row, equation) and in the units of the
            targets, and the states' `probability`, shaped (row, state).
        """
        horizon, tail = checked(type(self).forecast, "horizon", horizon), tail_probability(level)
        rows, weights, means = self._mixture(X, y, horizon)
        shares = weights.reshape(len(rows), -1) / weights.shape[1]
        spreads = np.sqrt(self._forecast_draws["variance"]).swapaxes(0, 1).reshape(len(means), -1)
        lower, upper = (
            np.column_stack(
                [mixture_quantile(shares, *each, p) for each in zip(means, spreads, strict=True)]
            )
            for p in (tail, 1 - tail)
        )
        mean, equations = np.vecdot(means, shares).T, self.posterior_.get_index("equation")
        table = forecast_table(rows, equations, mean=mean, lower=lower, upper=upper)
        table["probability"] = ("row", "state"), weights.mean(axis=1)
        return table.assign_coords(state=np.arange(self.n_states_))

    def predict(self, X: Any) -> Floats:
        """Return the mean of `forecast(X)`.

        Parameters
        ----------
        X : array, or list of arrays
            The covariates of the rows that directly follow the fitted ones.

        Returns
        -------
        ndarray of shape (rows,) or (rows, equations)
            The forecasts, shaped like the fitted targets.
        """
        rows, weights, means = self._mixture(X, None, 1)
        mean = np.vecdot(means, weights.reshape(len(rows), -1)).T / weights.shape[1]
        return mean[:, 0] if self._flat_target else mean

    def _mixture(self, X: Any, y: Any, horizon: int) -> tuple[pd.Index, Floats, Floats]:
        """Return the rows, weights (row, draw, state) and means (equation, row, draw and state)."""
        check_is_fitted(self)
        covariates = read_covariates(X, self._modes)
        draws, equations = self._forecast_draws, self.posterior_.get_index("equation")
        n_rows, (n_draws, n_equations, n_states) = len(covariates.rows), draws["variance"].shape
        known = np.full((n_rows, n_equations), np.nan)
        if y is not None:
            targets = read_targets(y, covariates, unknown_allowed=True)
            same_names = targets.columns.is_unique and set(targets.columns) == set(equations)
            known = (targets[equations] if same_names else targets).to_numpy()
        if known.shape[1] != n_equations or len(covariates.values) != self._n_sources:
            raise InputError(
                f"the fit had {count(n_equations, 'equation')} and "
                f"{count(self._n_sources, 'array')} of covariates; give the same here."
            )

        # Means are (equation, row, draw, state); variances broadcast against them.
        slopes = draws["coef"].transpose(1, 3, 0, 2).reshape(n_equations, -1, n_draws * n_states)
        means = (covariates.values @ slopes).reshape(n_equations, n_rows, n_draws, n_states)
        means += draws["intercept"].transpose(1, 0, 2)[:, None]
        variances = draws["variance"].transpose(1, 0, 2)[:, None]
        densities = np.zeros(means.shape[1:])
        for outcomes, centres, variance in zip(known.T, means, variances, strict=True):
            seen = ~np.isnan(outcomes)
            errors = outcomes[seen, None, None] - centres[seen]
            densities[seen] -= (errors**2 / variance + np.log(variance)) / 2
        weights = state_weights(draws["last_filtered"], draws["transition"], densities, horizon)
        return covariates.rows, weights, means.reshape(n_equations, n_rows, -1)

    def _sample(self, design: Floats, shape: tuple[int, ...]) -> Iterator[Round]:
        n_states, rank, n_sweeps = int(self.n_states), int(self.rank), int(self.n_sweeps)
        prior = calibrated_prior(len(shape), rank, self.prior_variance, self.softness)
        seeds = np.random.default_rng(self.random_state).integers(2**63, size=int(self.n_chains))
        chains = []
        for rng in map(np.random.default_rng, seeds):
            path = rng.integers(n_states, size=design.shape[1:2])
            chains.append(Chain(design, shape, path, n_states, rank, prior, self.partial_scan, rng))
        most = int(self.max_sweeps or _LONGEST_RUN * n_sweeps)
        return rounds(chains, n_sweeps, most, int(self.n_draws), int(self.n_jobs), self.verbose)

    def _label(self, draws: dict[str, NDArray[Any]], equations: pd.Index) -> xr.Dataset:
        states = np.arange(int(self.n_states))
        coords = {
            "chain": np.arange(int(self.n_chains)),
            "draw": np.arange(len(draws["coef"]) // int(self.n_chains)),
            "equation": equations.to_numpy(),
            "state": states,
            "next_state": states,
        } | {name: labels.to_numpy() for name, labels in self._modes.items()}
        layout = {
            "coef": ("equation", "state", *self._modes),
            "intercept": ("equation", "state"),
            "variance": ("equation", "state"),
            "transition": ("state", "next_state"),
            "log_likelihood": (),
        }
        variables = {}
        for name, own_dims in layout.items():
            dims = ("chain", "draw", *own_dims)
            variables[name] = dims, draws[name].reshape([len(coords[dim]) for dim in dims])
        return xr.Dataset(variables, coords)

    def _notes(self, x_multiplier: Floats) -> list[Note]:
        notes = []
        for state, rows in enumerate(self.state_proba_.sum(axis=0)):
            if rows < _FEW_ROWS:
                text = (
                    f"State {state} holds only {count(round(rows), 'row')}, so its coefficients "
                    "are mostly the prior's. Try fewer states."
                )
                notes.append(Note("rare-state", "warning", text))
        constant = np.flatnonzero((x_multiplier == 0).any(axis=0))
        if constant.size:
            first = pd.MultiIndex.from_product(self._modes.values()).tolist()[constant[0]]
            text = (
                f"Constant, and so given the coefficient 0: {count(constant.size, 'covariate')}; "
                f"the first is {first}."
            )
            notes.append(Note("constant-covariates", "warning", text))
        return notes


def _relabel(draws: dict[str, NDArray[Any]]) -> Floats:
    """Give the states the same names in every draw, and return each row's state probabilities."""
    best = int(draws["log_likelihood"].argmax())
    permutations, proba = identify_states(draws.pop("path"), draws["variance"][:, 0], best)
    for name, axes in {
        "coef": [2],
        "intercept": [2],
        "variance": [2],
        "transition": [1, 2],
        "last_filtered": [1],
    }.items():
        for axis in axes:
            others = [other for other in range(1, draws[name].ndim) if other != axis]
            draws[name] = np.take_along_axis(
                draws[name], np.expand_dims(permutations, others), axis
            )
    return proba
