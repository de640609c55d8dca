"""Describes in words how each state differs from the others, where chance cannot explain it."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from msbench._arrays import Floats, Indices, Mask
from msbench._text import some
from msbench.states.figures import standardised

_FEWEST_ROWS = 20
# The family-wise error rate of the tests. It is strict because the states were fitted to differ.
_FALSE_ALARMS = 1e-4
# The smallest differences worth a mention: a ratio of volatilities, and a change of correlation.
_VOLATILITY_RATIO, _NOTICEABLE = 1.25, 0.15
# Assets that correlate by this much in both sets of days are spoken of as one group.
_ALIKE = 0.6
# If this share of the pairs change sign, that is described in place of the mean change.
_COMMON = 0.1
_MOST_NAMED = 12


def describe(returns: pd.DataFrame, states: pd.Series) -> pd.Series:
    """Return for each state a clause on how its assets move, which may be empty."""
    # Clipped, so that one wild day does not pick the assets.
    scores = np.nan_to_num(standardised(returns.to_numpy())).clip(-4, 4)
    words = pd.Series("", np.unique(states), dtype=object)
    for state in words.index:
        inside = (states == state).to_numpy()
        if min(inside.sum(), (~inside).sum()) >= _FEWEST_ROWS:
            pairs = _on_pairs(returns, scores, inside)
            words[state] = pairs or _on_means(returns.columns, scores, inside)
    return words


def against_usual(volatility: pd.Series, states: pd.Series) -> pd.Series:
    """Return for each state a clause that compares its volatility with the median day's."""
    ratio = volatility / states.map(volatility).median()
    how = np.select(
        [ratio > _VOLATILITY_RATIO, ratio < 1 / _VOLATILITY_RATIO], ["above", "below"], "near"
    )
    return ("volatility is " + pd.Series(how, ratio.index) + " its usual level").where(
        ratio.notna(), ""
    )


def extremes(volatility: pd.Series) -> pd.Series:
    """Name the calmest and the most volatile state, if they differ much.

    >>> extremes(pd.Series([0.1, 0.2, 0.3])).tolist(), extremes(pd.Series([0.1, 0.11])).tolist()
    (['calmest', '', 'most volatile'], ['', ''])
    """
    words = pd.Series("", volatility.index, dtype=object)
    if volatility.max() > _VOLATILITY_RATIO * volatility.min():
        words[volatility.idxmin()], words[volatility.idxmax()] = "calmest", "most volatile"
    return words


def _named(assets: pd.Index) -> str:
    """List the assets or, if there are too many for a sentence, the most typical ones."""
    if len(assets) <= _MOST_NAMED:
        return some(assets, _MOST_NAMED)
    return f"{len(assets):,} assets led by {some(assets[:3])}"


def _threshold(tries: int, inside: Mask) -> float:
    """Return the least significant difference of mean scores, by Bonferroni's bound on `tries`."""
    return -ndtri(_FALSE_ALARMS / (2 * tries)) * np.sqrt(1 / inside.sum() + 1 / (~inside).sum())


def _correlations(scores: Floats) -> Floats:
    scores = np.nan_to_num(standardised(scores))
    return scores.T @ scores / len(scores)


def _on_pairs(returns: pd.DataFrame, scores: Floats, inside: Mask) -> str:
    """Describe the change that all pairs share, or the two groups between which it is largest."""
    if (n_assets := scores.shape[1]) < 2:
        return ""
    here, elsewhere = _correlations(scores[inside]), _correlations(scores[~inside])
    change = here - elsewhere
    n_pairs = n_assets * (n_assets - 1) // 2
    shared = change.sum() / (2 * n_pairs)
    size = np.abs(change)
    size[size < max(_NOTICEABLE, _threshold(n_pairs, inside))] = 0
    flips = (size > 0) & (here * elsewhere < -(_NOTICEABLE**2))
    if flips.mean() > _COMMON:
        size *= flips
    elif abs(shared) > max(_NOTICEABLE, _threshold(1, inside)) and n_assets > 2:
        return f"assets move {'more' if shared > 0 else 'less'} alike"
    if not size.any():
        return ""
    first, second = sorted(np.unravel_index(size.argmax(), size.shape))
    likeness = np.minimum(here, elsewhere)
    ours, theirs = (
        _group(likeness[one], (likeness[one] > likeness[other]) & (size[other] > 0))
        for one, other in ((first, second), (second, first))
    )
    correlation = (
        returns.iloc[inside, ours].mean(axis=1).corr(returns.iloc[inside, theirs].mean(axis=1))
    )
    return _pair_phrase(
        returns.columns[ours], returns.columns[theirs], correlation, elsewhere[first, second]
    )


def _group(likeness: Floats, eligible: Mask) -> Indices:
    """Return an asset and those like it, the most alike first."""
    order = np.argsort(-likeness, kind="stable")
    return order[(eligible & (likeness > _ALIKE))[order] | (order == order[0])]


def _pair_phrase(ours: pd.Index, theirs: pd.Index, correlation: float, elsewhere: float) -> str:
    """Return how two groups move.

    >>> _pair_phrase(["stocks"], ["bonds"], 0.31, -0.46)
    'stocks and bonds move together (correlation +0.31)'
    >>> _pair_phrase(["A", "B"], ["C"], -0.2, -0.6)
    'A and B move less against C (correlation -0.20)'
    """
    degree = ""
    if correlation * elsewhere > 0 and min(abs(correlation), abs(elsewhere)) > _NOTICEABLE:
        degree = "more " if abs(correlation) > abs(elsewhere) else "less "
    if abs(correlation) < _NOTICEABLE:
        alone, towards = "independently", "independently of"
    elif correlation > 0:
        alone, towards = "together", "together with"
    else:
        alone, towards = "against each other", "against"
    if len(ours) == len(theirs) == 1:
        return f"{ours[0]} and {theirs[0]} move {degree}{alone} (correlation {correlation:+.2f})"
    verb = "moves" if len(ours) == 1 else "move"
    return (
        f"{_named(ours)} {verb} {degree}{towards} {_named(theirs)} (correlation {correlation:+.2f})"
    )


def _on_means(names: pd.Index, scores: Floats, inside: Mask) -> str:
    """Name the assets that do better and worse than on other days."""
    spread = np.maximum(scores[inside].std(axis=0), scores[~inside].std(axis=0))
    gain = (scores[inside].mean(axis=0) - scores[~inside].mean(axis=0)) / np.maximum(spread, 1e-12)
    phrases = []
    for sign, how in ((1, "better"), (-1, "worse")):
        order = np.argsort(-sign * gain)
        if len(named := names[order[sign * gain[order] > _threshold(len(names), inside)]]):
            phrases.append(f"{_named(named)} {'does' if len(named) == 1 else 'do'} {how}")
    return " while ".join(phrases)
