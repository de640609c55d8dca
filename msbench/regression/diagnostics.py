"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021).

ArviZ gives the same figures, but is far slower and has no R-hat for one chain.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import fft, special

from msbench._arrays import Floats, Indices
from msbench._jit import kernel
from msbench.errors import InputError
from msbench.notes import Note

# Vehtari et al. advise 1.01 for a quantity. Ours bounds the largest of hundreds or thousands, and
# means that all chains together are at most 5% wider than one alone.
MAX_R_HAT = 1.05
_MIN_EFFECTIVE_SIZE = 50
_NUMBERS_AT_A_TIME = 50_000  # Blocks of this size stay in the cache.


def r_hat_and_ess(draws: ArrayLike) -> Floats:
    """Return (2, ...) from draws shaped (chain, draw, ...); NaN for a quantity that never changes.

    R-hat is how much wider all chains are together than each alone, and 1 when they agree. The
    effective size is the number of independent draws that would locate the centre as precisely.
    """
    values = np.asarray(draws, dtype=np.float64)
    if values.ndim < 2 or values.shape[1] < 4:
        raise InputError(f"need (chain, draw, ...) with at least 4 draws, got {values.shape}.")
    half = values.shape[1] // 2
    count = 2 * len(values) * half
    # Ranks are whole or, where tied, halves: a table spares most of the normal quantiles.
    table = special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    flat, found = values.reshape(*values.shape[:2], -1), []
    width = -(-_NUMBERS_AT_A_TIME // count)
    for first in range(0, flat.shape[2], width):
        block = flat[:, :, first : first + width]
        pooled = np.concatenate([block[:, :half], block[:, -half:]]).reshape(count, -1).T.copy()
        order = pooled.argsort()
        median = np.take_along_axis(pooled, order[:, count // 2 - 1 : count // 2 + 1], 1).mean(1)
        folded = np.abs(pooled - median[:, None])
        bulk, tails = (
            _normal_scores(*pair, table).reshape(len(pooled), -1, half)
            for pair in ((pooled, order), (folded, folded.argsort()))
        )
        found.append([np.fmax(_r_hat(bulk), _r_hat(tails)), _effective_size(bulk)])
    return np.concatenate(found, axis=1).reshape(2, *values.shape[2:])


@kernel
def _normal_scores(values: Floats, order: Indices, table: Floats) -> Floats:
    """Replace each row's values by the `table` entries of their ranks, averaged where tied."""
    scores = np.empty(values.shape)
    for i in range(len(values)):
        first = 0
        for last in range(values.shape[1]):
            if (
                last + 1 == values.shape[1]
                or values[i, order[i, last + 1]] > values[i, order[i, last]]
            ):
                for tied in range(first, last + 1):
                    scores[i, order[i, tied]] = table[first + last]
                first = last + 1
    return scores


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """Return the variance within chains, and the estimate that adds their disagreement."""
    within = chains.var(axis=-1, ddof=1).mean(axis=-1)
    pooled = within * (1 - 1 / chains.shape[-1]) + chains.mean(axis=-1).var(axis=-1, ddof=1)
    return within, np.where(pooled > 0, pooled, np.nan)


def _r_hat(chains: Floats) -> Floats:
    within, pooled = _variances(chains)
    with np.errstate(divide="ignore"):
        return np.sqrt(pooled / within)


def _effective_size(chains: Floats) -> Floats:
    n_chains, length = chains.shape[-2:]
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - chains.mean(axis=-1, keepdims=True), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    covariance = fft.irfft(power, padded)[..., :length] / length
    within, pooled = _variances(chains)
    correlation = 1 - (within[..., None] - covariance) / pooled[..., None]
    correlation[..., 0] = 1
    # Geyer's rule: sums of neighbouring lags count while positive, and may not rise.
    n_pairs = max((length - 1) // 2, 1)
    even = correlation[..., : 2 * n_pairs : 2]
    pairs = even + correlation[..., 1 : 2 * n_pairs : 2]
    counted = np.logical_and.accumulate(pairs > 0, axis=-1)
    counted[..., -1] = False
    total = (np.minimum.accumulate(pairs, axis=-1) * counted).sum(axis=-1)
    next_even = np.take_along_axis(even, counted.sum(axis=-1, keepdims=True), axis=-1)[..., 0]
    count = n_chains * length
    return count / np.maximum(2 * total - 1 + np.maximum(next_even, 0), 1 / np.log10(count))


def diagnose(posterior: xr.Dataset) -> xr.Dataset:
    """Return every variable's "r_hat" and "ess", along a new dimension `statistic`."""
    variables = {
        name: (("statistic", *draws.dims[2:]), r_hat_and_ess(draws))
        for name, draws in posterior.items()
    }
    coords = {
        dim: index for dim, index in posterior.indexes.items() if dim not in ("chain", "draw")
    }
    return xr.Dataset(variables, coords | {"statistic": ["r_hat", "ess"]})


def flatten(diagnostics: xr.Dataset) -> Floats:
    """Return the R-hats and effective sizes of all quantities, as two rows."""
    return np.hstack([values.to_numpy().reshape(2, -1) for values in diagnostics.values()])


def convergence_notes(diagnostics: xr.Dataset) -> list[Note]:
    """Say so if the chains disagree, or agree but hold few independent draws."""
    r_hats, sizes = flatten(diagnostics)
    if above := int((r_hats > MAX_R_HAT).sum()):
        table = diagnostics.sel(statistic="r_hat", drop=True).fillna(0)
        name = max(table, key=lambda name: float(table[name].max()))
        worst = table[name][table[name].argmax(...)] if table[name].ndim else table[name]
        place = ", ".join(f"{dim} {worst[dim].item()}" for dim in table[name].dims)
        text = (
            f"The chains disagree: R-hat exceeds {MAX_R_HAT} for {above:,} of "
            f"{(~np.isnan(r_hats)).sum():,} quantities, and reaches {float(worst):.2f} for "
            f"{name}{place and f' ({place})'}. Do not rely on these estimates. Try more sweeps, or "
            "fewer states."
        )
        return [Note("not-converged", "warning", text)]
    if (fewest := np.nanmin(sizes)) < _MIN_EFFECTIVE_SIZE:
        text = (
            f"Some quantities rest on as few as {fewest:.0f} effective draws, so their intervals "
            "are rough. More sweeps would sharpen them."
        )
        return [Note("few-draws", "warning", text)]
    return []
