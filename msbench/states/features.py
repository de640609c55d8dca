"""Features that turn a change of mean, volatility or correlation into a change of level.

k-means, mixtures and jump models see only levels. `choose_features` gives them the view of the
returns in which states persist. It uses the whole sample, so the features are not causal.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import eigh

from msbench._arrays import Floats
from msbench._numerics.averages import past_sums
from msbench._numerics.linalg import principal_components
from msbench.errors import InputError
from msbench.notes import Note

View = Literal["columns", "volatility", "correlation"]

_HALF_LIFE = 3.0  # days; of the neighbours that persistence is measured against
_BLOCK = 25  # days; alternate blocks find a direction and test it
_FACTORS_RANGE = (16, 32)
_NO_PERSISTENCE = Note(
    "weak-evidence",
    "warning",
    "Means, volatility and correlation show no sign of lasting states, so those found may be "
    "chance. MarketHMM with n_states='auto' tests whether there are any.",
)


@dataclass(frozen=True)
class Features:
    """A view's name and values (days by features), leading principal components, and notes."""

    view: View
    values: Floats
    components: Floats
    notes: list[Note]


def choose_features(standardised: Floats, n_states: int, view: View | Literal["auto"]) -> Features:
    """Return the view asked for, or else the simplest with half the best one's persistence."""
    n_days, n_assets = standardised.shape
    if view == "correlation" and n_assets < 2:
        raise InputError("correlation features need at least 2 assets.")
    chance = 3 * np.sqrt(2 / n_days)
    components = principal_components(standardised, n_states + 3)
    views: dict[View, Floats] = {"columns": _unit_variance(components)}
    if view == "auto" and _persistence(views["columns"]) >= max(0.5, chance):
        view = "columns"  # Persistence is at most 1, so no other view can have twice this.
    if view in ("auto", "volatility"):
        views["volatility"] = _day_sizes(standardised, components[:, 0])
    if view in ("auto", "correlation") and n_assets > 1:
        views["correlation"] = _factor_products(standardised, n_states)
    notes = []
    if view == "auto":
        strengths = {name: _persistence(values) for name, values in views.items()}
        best = max(strengths.values())
        by_chance = best < chance
        view = next(name for name in views if by_chance or strengths[name] >= best / 2)
        if by_chance and n_states > 1:
            notes.append(_NO_PERSISTENCE)
    if view == "columns":
        return Features(view, standardised, components, notes)
    values = views[view]
    n_kept = 1 if view == "volatility" else max(n_states - 1, 1)
    directions = _persistent_directions(values, _neighbours(values, _HALF_LIFE), n_kept)
    return Features(view, _unit_variance(values @ directions), components, notes)


def smoothed(values: Floats) -> Floats:
    """Average each day with its neighbours, at the half-life that best predicts a day left out."""

    def error(half_life: float) -> float:
        return float(np.sum((values - _neighbours(values, half_life)) ** 2))

    return moving_average(values, min(2.0 ** np.arange(-1, 5.5, 0.5), key=error))


def moving_average(values: Floats, half_life: float) -> Floats:
    """Return the two-sided exponentially weighted mean.

    >>> moving_average(np.array([[0.0], [4.0], [0.0]]), half_life=1).round(2).ravel().tolist()
    [1.14, 2.0, 1.14]
    """
    weights = _neighbour_sums(np.ones((len(values), 1)), half_life) + 1
    return (_neighbour_sums(values, half_life) + values) / weights


def _neighbours(values: Floats, half_life: float) -> Floats:
    weights = _neighbour_sums(np.ones((len(values), 1)), half_life)
    return _neighbour_sums(values, half_life) / weights


def _neighbour_sums(values: Floats, half_life: float) -> Floats:
    """Return each row's sum of all other rows, with weights that halve every `half_life` rows."""
    decays = np.full(values.shape[1], 0.5 ** (1 / half_life))
    before, after = (past_sums(np.ascontiguousarray(v), decays) for v in (values, values[::-1]))
    return np.add(before, after[::-1], out=before)


def _unit_variance(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    scale = centred.std(axis=0)
    return centred / np.where(scale > 1e-12, scale, np.inf)


def _day_sizes(standardised: Floats, market: Floats) -> Floats:
    """The size of the market's move and of the rest, on a scale that makes them near normal."""
    sizes = [np.cbrt(market**2)]
    if standardised.shape[1] > 1:
        rest = np.maximum(np.einsum("ti,ti->t", standardised, standardised) - market**2, 0)
        sizes.append(np.log(rest + 0.05 * rest.mean() + 1e-6))
    return _unit_variance(np.column_stack(sizes))


def _factor_products(standardised: Floats, n_states: int) -> Floats:
    """Each day's term of the leading factors' correlation matrix, free of the day's size."""
    count = np.clip(8 * n_states, *_FACTORS_RANGE)
    factors = principal_components(_unit_rows(standardised), count)
    # Cap each factor at the size of the third, or the market factor would hide the others.
    lengths = np.linalg.norm(factors, axis=0)
    factors = _unit_rows(factors * np.minimum(1, lengths[:3].min() / lengths))
    first, second = np.triu_indices(factors.shape[1])
    products = factors[:, first] * factors[:, second] * np.where(first == second, 1, np.sqrt(2))
    return products - products.mean(axis=0)


def _unit_rows(values: Floats) -> Floats:
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)


def _persistent_directions(values: Floats, neighbours: Floats, count: int) -> Floats:
    """Return the unit vectors along which a day covaries most with its neighbours."""
    products, size = values.T @ neighbours, values.shape[1]
    return eigh(products + products.T, subset_by_index=(max(size - count, 0), size - 1))[1]


def _persistence(values: Floats) -> float:
    """Correlate days with their neighbours, along a direction that was found on other days."""
    neighbours = _neighbours(values, _HALF_LIFE)
    even = np.arange(len(values)) // min(_BLOCK, len(values) // 2) % 2 == 0
    pairs = np.empty((len(values), 2))
    for half in (even, ~even):
        direction = _persistent_directions(values[~half], neighbours[~half], 1)[:, 0]
        pairs[half] = np.column_stack([values[half] @ direction, neighbours[half] @ direction])
    return float(_unit_variance(pairs).prod(axis=1).mean())
