"""The law of markets whose volatility clusters, and whose correlations may drift."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from msbench._arrays import Floats, Integers
from msbench.data.market_model import MarkovChain, Simulation, TrueModel, autoregression, t_scales
from msbench.errors import InputError

_STOCKS, _STOCKS_AND_BONDS = 60, 6


class Garch(NamedTuple):
    """A GJR-GARCH variance whose long-run level is 1. Each series may have its own weights."""

    reaction: float | Floats
    leverage: float | Floats
    memory: float | Floats

    def deviations(self, shocks: Floats) -> Floats:
        """Return each day's deviation, from the unit shocks (days by series) before it."""
        persistence = self.reaction + self.leverage / 2 + self.memory
        if (highest := np.max(persistence)) >= 1:
            raise InputError(
                f"reaction + leverage / 2 + memory is {highest:g}; it must be below 1, "
                "or the variance has no long-run level."
            )
        growth = (self.reaction + self.leverage * (shocks < 0)) * shocks**2 + self.memory
        variances = np.ones_like(shocks)
        for day in range(1, len(shocks)):
            variances[day] = 1 - persistence + growth[day - 1] * variances[day - 1]
        return np.sqrt(variances)


def gamma_spells(
    n_states: int, mean: float, shape: float, days: int, rng: np.random.Generator
) -> Integers:
    """Return a path whose spells have gamma lengths; each next state is any of the others."""
    lengths = np.rint(rng.gamma(shape, mean / shape, days)).clip(1, days).astype(np.int64)
    states = (rng.integers(n_states) + rng.integers(1, max(n_states, 2), days).cumsum()) % n_states
    return states[np.searchsorted(lengths.cumsum(), np.arange(days), side="right")]


class FactorStructure(NamedTuple):
    """A factor model for each state, at long-run volatility.

    The factors' shocks are `mixing[k]` times independent ones, so its rows have unit length.
    """

    means: Floats  # states by assets
    loadings: Floats  # states by assets by factors
    mixing: Floats  # states by factors by factors
    noise: Floats  # assets

    @classmethod
    def stocks(cls, n_states: int, dims: int | None, rng: np.random.Generator) -> Self:
        """Return one market factor, with states that are all alike."""
        dims = dims or _STOCKS
        loadings = np.tile(0.009 * rng.uniform(0.5, 1.5, (dims, 1)), (n_states, 1, 1))
        noise = rng.uniform(0.008, 0.02, dims)
        return cls(np.zeros((n_states, dims)), loadings, np.ones((n_states, 1, 1)), noise)

    @classmethod
    def flip(cls, n_states: int, dims: int | None, correlation: float) -> Self:
        """Return stocks, then as many bonds, whose factors' correlation rises with the state."""
        dims = dims or _STOCKS_AND_BONDS
        if dims < 2:
            raise InputError("a flip of correlation needs at least 2 assets.")
        loadings = np.diag([0.01, 0.004])[2 * np.arange(dims) // dims]
        levels = np.linspace(-correlation, correlation, n_states) * (n_states > 1)
        mixing = np.array([[[1, 0], [level, np.sqrt(1 - level**2)]] for level in levels])
        by_state = np.tile(loadings, (n_states, 1, 1))
        return cls(np.zeros((n_states, dims)), by_state, mixing, 0.4 * loadings.sum(axis=1))

    def with_groups(self, groups: int, volatility: float, rng: np.random.Generator) -> Self:
        """Add a factor for each group, into which each state deals the assets anew."""
        n_states, dims = self.means.shape
        members = np.array([rng.permutation(dims) % groups for _ in range(n_states)])
        loadings = np.concatenate([self.loadings, volatility * np.eye(groups)[members]], axis=2)
        mixing = np.tile(np.eye(loadings.shape[2]), (n_states, 1, 1))
        return self._replace(loadings=loadings, mixing=mixing)

    def simulate(
        self,
        chain: MarkovChain,
        path: Integers,
        dof: float,
        factor_garch: Garch,
        noise_garch: Garch,
        rng: np.random.Generator,
        drift: float = 0.0,
        half_life: float = 1.0,
    ) -> Simulation:
        """Draw returns along `path`. Each entry of `mixing` wanders with deviation `drift`."""
        days, (_, dims, n_factors) = len(path), self.loadings.shape
        scale = t_scales(dof, days, rng)
        independent = scale * rng.standard_normal((days, n_factors))
        own = scale * rng.standard_normal((days, dims))
        wander = drift * rng.standard_normal((days, n_factors, n_factors))
        autoregression(wander, 0.5 ** (1 / half_life))
        shocks = np.einsum("tij,tj->ti", _unit_rows(self.mixing[path] + wander), independent)
        deviations, noise = factor_garch.deviations(shocks), noise_garch.deviations(own)
        noise *= self.noise
        returns, factors = self.means[path] + noise * own, deviations * shocks
        for state, loadings in enumerate(self.loadings):
            returns[path == state] += factors[path == state] @ loadings.T
        model = ClusteredModel(chain, self, dof, deviations, noise, wander)
        return Simulation(returns, path, model)


def _unit_rows(matrices: Floats) -> Floats:
    return matrices / np.linalg.norm(matrices, axis=-1, keepdims=True)


@dataclass(frozen=True)
class ClusteredModel(TrueModel):
    """A structure, and what it needs to give each day's density: the deviations and the drift."""

    structure: FactorStructure
    dof: float
    factor_deviations: Floats  # days by factors
    noise: Floats  # days by assets
    wander: Floats  # days by factors by factors

    def log_density(self, returns: Floats) -> Floats:
        days, dims = returns.shape
        precision = self.noise[:days] ** -2
        columns = []
        for mean, loadings, mixing in zip(*self.structure[:3], strict=True):
            # Woodbury's identity, in terms of the independent shocks.
            root = self.factor_deviations[:days, :, None] * _unit_rows(mixing + self.wander[:days])
            gram = np.tensordot(precision, loadings[:, :, None] * loadings[:, None], 1)
            core = np.eye(len(mixing)) + root.transpose(0, 2, 1) @ gram @ root
            weighted = (returns - mean) * precision
            pull = np.einsum("ti,tij->tj", weighted @ loadings, root)
            distance = np.einsum("ti,ti->t", weighted, returns - mean)
            distance -= np.einsum("tj,tj->t", pull, np.linalg.solve(core, pull[..., None])[..., 0])
            misfit = (self.dof + dims) * np.log1p(distance / (self.dof - 2))
            columns.append(-(misfit + np.linalg.slogdet(core)[1]) / 2)
        return np.column_stack(columns)
