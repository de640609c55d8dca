"""Simulated markets with known states. In each, `states=1` gives a market with none.

>>> market = factor(np.random.default_rng(0), states=3, dims=20, days=250)
>>> market.returns.shape, market.path.shape, market.ceiling().shape
((250, 20), (250,), (250,))
"""

from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import scipy
from pydantic import Field

from msbench._arrays import Floats
from msbench._parameters import Count, Finite, Fraction, NonNegative, Positive
from msbench.data.market_model import MarketModel, MarkovChain, Simulation
from msbench.data.markets.clustered_model import FactorStructure, Garch, gamma_spells
from msbench.errors import InputError

Dof = Annotated[float, Field(gt=2, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]
UpToThree = Annotated[int, Field(ge=1, le=3)]
Mixing = Literal["ansatz", "linear"]


class NohChain(NamedTuple):
    """A transition matrix, and the mean and deviation that each state's vector is drawn with."""

    transition: list[list[float]]
    mean: list[float]
    sd: list[float]


# Two states: as in Singo's study. More: Gaussian HMMs of the mean S&P 500 return, 2013 to 2018.
NOH_CHAINS = {
    1: NohChain([[1.0]], [0.0007], [0.005]),
    2: NohChain([[0.93, 0.07], [0.04, 0.96]], [-0.0004, 0.0007], [0.012, 0.005]),
    3: NohChain(
        [[0.91, 0.0, 0.09], [0.033, 0.967, 0.0], [0.123, 0.813, 0.064]],
        [-0.0015, 0.0008, 0.0121],
        [0.013, 0.0052, 0.0016],
    ),
    4: NohChain(
        [
            [0.921, 0.0, 0.0, 0.079],
            [0.0, 0.836, 0.13, 0.034],
            [0.245, 0.562, 0.024, 0.169],
            [0.0, 0.967, 0.0, 0.033],
        ],
        [-0.0007, 0.001, -0.0099, 0.0117],
        [0.0124, 0.0039, 0.0036, 0.002],
    ),
    5: NohChain(
        [
            [0.921, 0.0, 0.0, 0.0, 0.079],
            [0.0, 0.886, 0.114, 0.0, 0.0],
            [0.182, 0.037, 0.006, 0.496, 0.279],
            [0.012, 0.0, 0.106, 0.426, 0.456],
            [0.0, 0.459, 0.073, 0.378, 0.09],
        ],
        [-0.0009, 0.0008, -0.0109, -0.001, 0.0102],
        [0.0135, 0.004, 0.004, 0.0034, 0.0026],
    ),
}

_NYSTRUP_TRANSITION = [[0.9903, 0.0047, 0.0050], [0.0157, 0.9666, 0.0177], [0.0284, 0.0300, 0.9416]]
_HARDY_TRANSITION = [[0.9629, 0.0185, 0.0186], [0.0618, 0.8764, 0.0618], [0.1051, 0.1050, 0.7899]]
_HARDY_MEANS = np.array([0.0123, 0.0, -0.0157])
_HARDY_DEVIATIONS = np.array([0.0347, 0.05, 0.0778])
_DAYS_A_MONTH = 20
_KEPT_OF_THREE = {1: [1], 2: [0, 2], 3: [0, 1, 2]}


def noh_chain(states: int, **parts: Any) -> NohChain:
    """Return the shipped chain of `states` states, with any part replaced by the one given."""
    given = {name: part for name, part in parts.items() if part is not None}
    for name, part in given.items():
        if len(part) != states:
            raise InputError(f"{name} is for {len(part)} states, but states = {states}.")
    if states not in NOH_CHAINS and len(given) < len(NohChain._fields):
        raise InputError(
            f"states = {states}: noh ships chains of up to {max(NOH_CHAINS)} states. "
            "For more, give transition, mean and sd."
        )
    return NOH_CHAINS[states]._replace(**given) if states in NOH_CHAINS else NohChain(**given)


def noh(
    rng: np.random.Generator,
    *,
    states: Count = 2,
    dims: Count = 100,
    ics: Fraction = 0.5,
    days: Count = 600,
    mixing: Mixing = "ansatz",
    noise: Positive = 0.01,
    transition: list[list[Fraction]] | None = None,
    mean: list[Finite] | None = None,
    sd: list[NonNegative] | None = None,
) -> Simulation:
    """States differ in their mean vector only, by the intra-cluster strength `ics` (Noh 2000).

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    states, dims, days : int
        The numbers of states, assets and rows.
    ics : float
        The strength of the states' signal, from 0 to 1.
    mixing : "ansatz" or "linear"
        How signal and noise are weighted. The published study ran "linear".
    noise : float
        The standard deviation of the noise.
    transition : list of lists of float, optional
        The transition matrix, in place of the shipped one.
    mean, sd : list of float, optional
        For each state, the mean and deviation that its vector is drawn with.

    Returns
    -------
    Simulation
        The returns, shaped (days, dims), with the true states and the true model.
    """
    chain = noh_chain(states, transition=transition, mean=mean, sd=sd)
    vectors = rng.normal(chain.mean, chain.sd, (dims, states)).T
    if mixing == "ansatz":
        signal_weight, noise_weight = np.sqrt(ics / (1 + ics)), np.sqrt(1 / (1 + ics))
    else:
        signal_weight, noise_weight = ics, np.sqrt(1 + ics**2)
    return MarketModel(
        MarkovChain.from_state_zero(chain.transition),
        means=np.ascontiguousarray(signal_weight * vectors),
        noise=np.full((states, dims), noise_weight * noise),
    ).simulate(days, rng)


def factor(
    rng: np.random.Generator,
    *,
    states: Count = 2,
    dims: Count = 100,
    separation: NonNegative = 1.5,
    days: Count = 1000,
    stay: Fraction = 0.97,
    dof: Dof = 5.0,
    sectors: Count = 10,
    market_volatility: NonNegative = 0.005,
    sector_volatility: NonNegative = 0.004,
    asset_volatility: Positive = 0.01,
    beta_spread: NonNegative = 0.3,
    volatility_spread: NonNegative = 0.0,
) -> Simulation:
    """States differ in volatility: each step up multiplies the market's by 1 + `separation`.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    states, dims, days : int
        The numbers of states, assets and rows.
    separation : float
        How far apart the states' volatilities are.
    stay : float
        The probability of staying in a state from one day to the next.
    dof : float
        The degrees of freedom of the Student-t tails.
    sectors : int
        The number of equal sectors, each with a factor of its own.
    market_volatility, sector_volatility, asset_volatility : float
        The daily deviations of the factors and of each asset's own noise, in the calmest state.
    beta_spread : float
        The standard deviation of the assets' betas, whose mean is 1.
    volatility_spread : float
        The log deviation of a random size that multiplies each asset's returns.

    Returns
    -------
    Simulation
        The returns, shaped (days, dims), with the true states and the true model.
    """
    steps = np.arange(states)[:, None]
    betas = rng.normal(1, beta_spread, dims)
    sizes = rng.lognormal(0, volatility_spread, dims)
    loadings = np.empty((states, dims, 1 + sectors))
    loadings[:, :, 0] = market_volatility * (1 + separation) ** steps * betas
    loadings[:, :, 1:] = sector_volatility * np.eye(sectors)[np.arange(dims) * sectors // dims]
    return MarketModel(
        MarkovChain.sticky(states, stay),
        means=np.zeros((states, dims)),
        noise=asset_volatility * (1 + separation / 4) ** steps * sizes,
        loadings=loadings * sizes[:, None],
        dof=dof,
    ).simulate(days, rng)


def rotation(
    rng: np.random.Generator,
    *,
    states: Count = 2,
    dims: Count = 100,
    separation: Share = 0.1,
    days: Count = 1000,
    stay: Fraction = 0.97,
    dof: Dof = 5.0,
    groups: Count = 5,
    asset_volatility: Positive = 0.01,
    market_volatility: NonNegative = 0.0,
    volatility_spread: NonNegative = 0.0,
) -> Simulation:
    """States differ in which assets move together; `separation` is the correlation in a group.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    states, dims, days : int
        The numbers of states, assets and rows.
    separation : float
        The correlation between two assets of one group.
    stay : float
        The probability of staying in a state from one day to the next.
    dof : float
        The degrees of freedom of the Student-t tails.
    groups : int
        The number of equal groups into which each state deals the assets.
    asset_volatility, market_volatility : float
        The daily deviations of an asset, and of a further factor that all states share.
    volatility_spread : float
        The log deviation of a random size that multiplies each asset's returns.

    Returns
    -------
    Simulation
        The returns, shaped (days, dims), with the true states and the true model.
    """
    members = np.array([rng.permutation(dims) % groups for _ in range(states)])
    sizes = rng.lognormal(0, volatility_spread, dims)
    loadings = np.empty((states, dims, 1 + groups))
    loadings[:, :, 0] = market_volatility
    loadings[:, :, 1:] = asset_volatility * np.sqrt(separation) * np.eye(groups)[members]
    return MarketModel(
        MarkovChain.sticky(states, stay),
        means=np.zeros((states, dims)),
        noise=np.tile(asset_volatility * np.sqrt(1 - separation) * sizes, (states, 1)),
        loadings=loadings * sizes[:, None],
        dof=dof,
    ).simulate(days, rng)


def nystrup(
    rng: np.random.Generator,
    *,
    states: UpToThree = 3,
    dims: Count = 60,
    mu: NonNegative = 0.5,
    days: Count = 500,
    informative: Count = 15,
) -> Simulation:
    """Unit normals; the first `informative` have mean mu, 0 or -mu (Nystrup et al. 2021).

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    states, dims, days : int
        The numbers of states (at most 3), features and rows.
    mu : float
        The distance between neighbouring states' means.
    informative : int
        How many features differ between states.

    Returns
    -------
    Simulation
        The returns, shaped (days, dims), with the true states and the true model.
    """
    means = np.zeros((states, dims))
    means[:, :informative] = np.array([mu, 0, -mu])[_KEPT_OF_THREE[states], None]
    chain = MarkovChain.stationary(_with_fewer_states(_NYSTRUP_TRANSITION, states))
    return MarketModel(chain, means, noise=np.ones((states, dims))).simulate(days, rng)


def hardy(rng: np.random.Generator, *, states: UpToThree = 3, days: Count = 1000) -> Simulation:
    """One daily series with bull, middle and bear states, after Hardy's (2001) monthly model.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    states, days : int
        The numbers of states (at most 3) and rows.

    Returns
    -------
    Simulation
        The returns, shaped (days, 1), with the true states and the true model.
    """
    kept = _KEPT_OF_THREE[states]
    return MarketModel(
        _daily_hardy_chain(states),
        means=_HARDY_MEANS[kept, None] / _DAYS_A_MONTH,
        noise=_HARDY_DEVIATIONS[kept, None] / np.sqrt(_DAYS_A_MONTH),
    ).simulate(days, rng)


@cache
def _daily_hardy_chain(states: int) -> MarkovChain:
    monthly = _with_fewer_states(_HARDY_TRANSITION, states)
    return MarkovChain.stationary(scipy.linalg.fractional_matrix_power(monthly, 1 / _DAYS_A_MONTH))


def _with_fewer_states(transition: list[list[float]], states: int) -> Floats:
    """Two states are the outer ones of three, with the same spell lengths."""
    first, last = transition[0][0], transition[2][2]
    by_count = {1: [[1.0]], 2: [[first, 1 - first], [1 - last, last]], 3: transition}
    return np.array(by_count[states])


def clustered(
    rng: np.random.Generator,
    *,
    differ: Literal["none", "flip", "rotation", "means"] = "flip",
    states: Count = 2,
    dims: Count | None = None,
    days: Count = 2500,
    stay: Fraction = 0.994,
    dof: Dof = 8.0,
    correlation: Share = 0.4,
    groups: Count = 5,
    group_volatility: NonNegative = 0.005,
    shift: NonNegative = 0.15,
    factor_reaction: Share = 0.02,
    factor_leverage: Share = 0.10,
    factor_memory: Share = 0.91,
    noise_reaction: Share = 0.05,
    noise_memory: Share = 0.92,
) -> Simulation:
    """Volatility clusters in every factor and asset; `differ` says what the states change.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    differ : "none", "flip", "rotation" or "means"
        Nothing, the sign of the correlation between two halves of the assets, which assets move
        together, or the means.
    states, dims, days : int
        The numbers of states, assets and rows. By default there are 6 assets for "flip", and
        otherwise 60.
    stay : float
        The probability of staying in a state from one day to the next.
    dof : float
        The degrees of freedom of the Student-t tails.
    correlation : float
        For "flip", the factors' correlation runs from minus this to this.
    groups, group_volatility : int, float
        For "rotation", the number of groups and the daily deviation of each one's factor.
    shift : float
        For "means", the deviation of the means, as a multiple of that of the noise.
    factor_reaction, factor_leverage, factor_memory : float
        The GJR-GARCH coefficients of the factors.
    noise_reaction, noise_memory : float
        The GARCH coefficients of each asset's own noise.

    Returns
    -------
    Simulation
        The returns, shaped (days, dims), with the true states and the true model.
    """
    chain = MarkovChain.sticky(1 if differ == "none" else states, stay)
    if differ == "flip":
        layout = FactorStructure.flip(chain.n_states, dims, correlation)
    else:
        layout = FactorStructure.stocks(chain.n_states, dims, rng)
    if differ == "rotation":
        layout = layout.with_groups(groups, group_volatility, rng)
    if differ == "means":
        layout = layout._replace(means=shift * layout.noise * rng.normal(size=layout.means.shape))
    factor_garch = Garch(factor_reaction, factor_leverage, factor_memory)
    noise_garch = Garch(noise_reaction, 0.0, noise_memory)
    return layout.simulate(chain, chain.draw(days, rng), dof, factor_garch, noise_garch, rng)


def drifting(
    rng: np.random.Generator,
    *,
    differ: Literal["flip", "rotation"] = "rotation",
    states: Count = 2,
    dims: Count | None = None,
    days: Count = 2500,
    stay: Share = 0.994,
    regularity: Positive = 4.0,
    drift: NonNegative = 0.25,
    half_life: Positive = 125.0,
) -> Simulation:
    """Like `clustered`, but spells are not geometric, and correlations drift within the states.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    differ, states, dims, days
        As for `clustered`.
    stay : float
        Spells last 1 / (1 - `stay`) days on average.
    regularity : float
        The shape of the gamma distribution of the spells' lengths.
    drift, half_life : float
        Each factor's shock takes on a wandering share of the others'. These are the deviation of
        that share and its half-life in days.

    Returns
    -------
    Simulation
        The returns, shaped (days, dims), with the true states and the true model.
    """
    chain = MarkovChain.sticky(states, stay)
    if differ == "flip":
        layout = FactorStructure.flip(states, dims, 0.4)
    else:
        layout = FactorStructure.stocks(states, dims, rng).with_groups(5, 0.005, rng)
    path = gamma_spells(states, 1 / (1 - stay), regularity, days, rng)
    garch = Garch(0.02, 0.10, 0.91), Garch(0.05, 0.0, 0.92)
    return layout.simulate(chain, path, 8.0, *garch, rng, drift, half_life)
