"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021).

Both take draws shaped (chain, draw, ...), and give NaN for a quantity that never changes.
ArviZ gives the same figures, but takes three times as long and has no R-hat for one chain.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import fft, special, stats

from msbench._arrays import Floats
from msbench.errors import InputError

# Vehtari et al. advise 1.01 for a quantity. Ours bounds the largest of hundreds or thousands, and
# means that all chains together are at most 5% wider than one alone.
MAX_R_HAT = 1.05
_MIN_EFFECTIVE_SIZE = 50


def _halves(draws: ArrayLike) -> Floats:
    """Return each chain's two halves as chains of their own, shaped (..., chain, draw)."""
    values = np.asarray(draws, dtype=np.float64)
    if values.ndim < 2 or values.shape[1] < 4:
        raise InputError(f"need (chain, draw, ...) with at least 4 draws, got {values.shape}.")
    half = values.shape[1] // 2
    halves = np.concatenate([values[:, :half], values[:, -half:]])
    return np.ascontiguousarray(np.moveaxis(halves, (0, 1), (-2, -1)))


def _normal_scores(chains: Floats) -> Floats:
    count = chains.shape[-2] * chains.shape[-1]
    ranks = stats.rankdata(chains.reshape(-1, count), axis=1)
    # Ranks are whole or, where tied, halves: a table spares most of the normal quantiles.
    scores = special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    return scores[(2 * ranks - 2).astype(np.intp)].reshape(chains.shape)


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """Return the variance within chains, and the estimate that adds their disagreement."""
    within = chains.var(axis=-1, ddof=1).mean(axis=-1)
    pooled = within * (1 - 1 / chains.shape[-1]) + chains.mean(axis=-1).var(axis=-1, ddof=1)
    return within, np.where(pooled > 0, pooled, np.nan)


def r_hat(draws: ArrayLike) -> Floats:
    """Return how much wider all chains are together than each alone; 1 when they agree."""
    chains = _halves(draws)
    folded = np.abs(chains - np.median(chains, axis=(-2, -1), keepdims=True))
    variances = [_variances(_normal_scores(values)) for values in (chains, folded)]
    with np.errstate(divide="ignore"):
        return np.sqrt(np.fmax(*(pooled / within for within, pooled in variances)))


def effective_size(draws: ArrayLike) -> Floats:
    """Return the number of independent draws that would locate the centre as precisely."""
    chains = _normal_scores(_halves(draws))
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
    table = xr.Dataset(coords=posterior.drop_vars(["chain", "draw"]).coords)
    for name, draws in posterior.items():
        table[name] = ("statistic", *draws.dims[2:]), [r_hat(draws), effective_size(draws)]
    return table.assign_coords(statistic=["r_hat", "ess"])


def convergence_notes(diagnostics: xr.Dataset) -> list[str]:
    """Say so if the chains disagree, or agree but hold few independent draws."""
    r_hats, sizes = (diagnostics.sel(statistic=name, drop=True) for name in ("r_hat", "ess"))
    name = max(r_hats, key=lambda name: float(r_hats[name].fillna(0).max()))
    worst = r_hats[name][r_hats[name].fillna(0).argmax(...)] if r_hats[name].ndim else r_hats[name]
    if worst > MAX_R_HAT:
        above = sum(int((values > MAX_R_HAT).sum()) for values in r_hats.values())
        count = sum(int(values.count()) for values in r_hats.values())
        place = ", ".join(f"{dim} {worst[dim].item()}" for dim in r_hats[name].dims)
        return [
            f"The chains disagree: R-hat exceeds {MAX_R_HAT} for {above:,} of {count:,} "
            f"quantities, and reaches {float(worst):.2f} for {name}{place and f' ({place})'}. "
            "Do not rely on these estimates. Try more sweeps, or fewer states."
        ]
    fewest = float(sizes.min().to_dataarray().min())
    if fewest < _MIN_EFFECTIVE_SIZE:
        return [
            f"Some quantities rest on as few as {fewest:.0f} effective draws, so their intervals "
            "are rough. More sweeps would sharpen them."
        ]
    return []
