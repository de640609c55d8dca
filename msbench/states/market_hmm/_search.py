"""Choose what the states differ in, how many there are, and whether they are states at all.

Each family of states proposes a candidate. Its evidence is the lesser of its gain, which is the log
Bayes factor over one state, and its lead over a drift along the line through its states.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from msbench._options import Structure
from msbench.states._drift import Account, Verdict
from msbench.states.market_hmm._constants import (
    DRIFT_COST,
    FEWEST_DAYS,
    LEVEL_GAIN,
    LONG_HISTORY,
    NEAR_MISS,
    ODD_DAYS,
    ORDER_WEIGHT,
    RAW_COST,
    SHORTEST_SPELL,
    STATE_COST,
    SWITCH_COST,
    WITHIN_COST,
)
from msbench.states.market_hmm._correlation import Covariance, OwnFactors
from msbench.states.market_hmm._em import Fit
from msbench.states.market_hmm._line import verdicts
from msbench.states.market_hmm._means import Means
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._volatility import Volatility

Family = Volatility | Means | Covariance | OwnFactors


class Fits:
    """One family's fits by their number of states, each grown from the one with a state fewer."""

    def __init__(self, family: Family, max_iter: int) -> None:
        self.family, self.max_iter, self.made = family, max_iter, {1: family.one}
        self._verdicts: dict[tuple[int, bool], list[Verdict]] = {}

    def __getitem__(self, count: int) -> Fit:
        if count not in self.made:
            guesses = self.family.guesses(count, self[count - 1] if count > 2 else None)
            starts = (Fit.start(guess, self[1]) for guess in guesses)
            self.made[count] = self.family.fit(starts, self.max_iter)
        return self.made[count]

    def gain(self, count: int) -> float:
        return self.family.gain(self[count]) - STATE_COST * (count - 1)

    def verdicts(self, count: int, clusters: bool) -> list[Verdict]:
        if (count, clusters) not in self._verdicts:
            fit, days = self[count], self.family.panel.steadied_days()
            margin = DRIFT_COST if clusters and isinstance(self.family, Volatility) else np.inf
            emission = replace(self.family.emission(fit), floor=ODD_DAYS * clusters)
            self._verdicts[count, clusters] = verdicts(emission, days, fit, margin)
        return self._verdicts[count, clusters]

    def leads(self, count: int, clusters: bool) -> list[float]:
        """Return each pair of neighbouring states' lead over a drift, less what chance can give."""
        if not clusters:
            return [each.lead - DRIFT_COST for each in self.verdicts(count, clusters)]
        fit = self[count]
        spells = fit.sizes / np.maximum(fit.sizes - fit.counts.diagonal(), 1)
        if fit.sizes.min() < FEWEST_DAYS or spells.min() < SHORTEST_SPELL:
            return [-2 * STATE_COST]
        cost = DRIFT_COST + np.log(self.family.n_choices)
        cost += RAW_COST * (not self.family.panel.is_steadied)
        if isinstance(self.family, Volatility):
            cost *= np.sqrt(max(fit.sizes.sum() / LONG_HISTORY, 1))
        found = self.verdicts(count, clusters)
        return [each.lead - cost - SWITCH_COST * each.switches for each in found]

    def evidence(self, count: int, clusters: bool) -> float:
        gain = self.gain(count)
        if gain <= 0:
            return float(gain)
        if not (isinstance(self.family, Means) and self.family.is_distinct(count)):
            # A mixture gains from skew alone, so states must also gain from the order of the days.
            gain = min(gain, self[count].order_gain - STATE_COST * (count - 1))
        return float(min(gain, sum(self.leads(count, clusters))))

    def gains(self, most: int, clusters: bool, to_beat: float = 0.0) -> dict[int, float]:
        """Return the gain of each count of states, adding states while they may help.

        Enough states can follow any drift. So where volatility `clusters`, a further state gains no
        more than the lead of the two states that are hardest to tell apart, less its cost.
        """
        gains, step = {2: self.gain(2)}, self.gain(2)
        for count in range(3, most + 1):
            best = max(gains, key=gains.__getitem__)
            is_hopeless = gains[best] + max(step, 0) < to_beat or count > best + 2 - clusters
            if is_hopeless or (clusters and self.evidence(2, clusters) < 0):
                break
            step = self.gain(count) - self.gain(count - 1)
            if clusters and step > 0:
                step = min(step, min(self.leads(count, clusters)) - STATE_COST)
            gains[count] = gains[count - 1] + step
        return gains


class Candidate(NamedTuple):
    """A family's best count of states, and the evidence for each count that was tried."""

    fits: Fits
    n_states: int
    evidences: dict[int, float]

    @classmethod
    def of(cls, fits: Fits, most: int, clusters: bool) -> "Candidate":
        gains = fits.gains(most, clusters)
        count = max(gains, key=gains.__getitem__)
        evidence = fits.evidence(count, clusters)
        return cls(fits, count, {k: float(gains[k] - gains[count]) + evidence for k in gains})

    @property
    def evidence(self) -> float:
        return self.evidences[self.n_states]

    @property
    def gain(self) -> float:
        return self.fits.gain(self.n_states)


class States(NamedTuple):
    """With an `account`, the states are steps on top of a volatility that drifts."""

    family: Family
    fit: Fit
    account: Account | None = None


class Selection(NamedTuple):
    """`states` give the labels. They are `stress` itself where they explain the volatility."""

    states: States
    stress: States
    evidence: dict[int, float]


class Search:
    """Look for up to `most` states, or weigh given ones.

    `clusters` is true if volatility clusters in a way that states of volatility do not explain.
    """

    def __init__(self, panel: Panel, most: int, max_iter: int, rng: np.random.Generator) -> None:
        self.panel, self.most, self.max_iter, self.rng = panel, most, max_iter, rng
        self.is_series = panel.days.shape[1] == 1
        whole = Volatility(panel, whole=not self.is_series)
        # Levels use the market factor alone. In real stocks the residual variance follows earnings
        # seasons and sector slumps, so it changes with the sample of assets.
        market = whole if self.is_series else Volatility(panel, whole=False)
        self.whole = Fits(whole, max_iter)
        self.market = self.whole if self.is_series else Fits(market, max_iter)
        self.has_levels = market.garch_gain > STATE_COST
        self.clusters = panel.own_clustering_gain() > STATE_COST or self._clusters_as_a_whole(whole)

    def choose(self, structure: Structure, asked: bool, most_levels: int) -> Selection:
        """Return the best states; if they were `asked` for, `most` of them where the data allow."""
        candidates = self._candidates(structure) if self.most > 1 else []
        shown = [each for each in candidates if self._is_shown(each, asked)]
        best = max(shown, key=self._merit, default=None)
        may_be_levels = structure in ("auto", "volatility") and self.most > 1
        # Under clustering, a given count is filled only from the kind of state that passed.
        kinds = [best] if best and self.clusters else candidates
        is_continuum = self.clusters and self.has_levels and not self.is_series

        if best and not asked:
            states = States(best.fits.family, best.fits[best.n_states])
        elif asked and not best and may_be_levels and is_continuum:
            states = States(self.market.family, self.market[self.most])
        elif (asked or not may_be_levels) and (plausible := self._plausible(kinds, asked)):
            best, states = plausible
        else:
            states = self._levels(self.most if may_be_levels else 1)
        if best and self.clusters and states.fit is self.whole[2]:
            states = states._replace(account=self.whole.verdicts(2, clusters=True)[0].account)

        is_volatility = isinstance(states.family, Volatility) and states.fit.n_states > 1
        stress = states if is_volatility and not states.account else self._levels(most_levels)
        best = best or max(candidates, key=lambda candidate: candidate.evidence, default=None)
        return Selection(states, stress, {1: 0.0} | (best.evidences if best else {}))

    def _clusters_as_a_whole(self, family: Volatility) -> bool:
        """Whether states of volatility lose to GARCH, or to two states within which it drifts."""
        fits = self.whole
        garch = family.garch_gain - STATE_COST  # It pays for its parameters, as states do.
        if garch < STATE_COST:
            return False
        within = fits.verdicts(2, clusters=False)[0].log_likelihood - fits[2].log_likelihood
        rival = max(garch, fits.gain(2) + within - WITHIN_COST)
        best = max(fits.gains(self.most, False, to_beat=rival).values())
        # If GARCH gains far less than the states, their means differ too, which it cannot follow.
        return bool(rival > best and garch > best / 2)

    def _candidates(self, structure: Structure) -> list[Candidate]:
        """Try two states of each kind, and judge those that can still win."""
        whole, families = self.whole, self.families(structure)
        tried = [whole if each is whole.family else Fits(each, self.max_iter) for each in families]
        candidates: list[Candidate] = []
        for fits in sorted(tried, key=lambda fits: -fits.gain(2)):
            merits = [self._merit(each) for each in candidates if each.evidence > 0]
            if (1 if self.clusters else self.most) * fits.gain(2) > max(merits, default=-np.inf):
                candidates.append(Candidate.of(fits, self.most, self.clusters))
        return candidates

    def families(self, structure: Structure) -> Iterator[Family]:
        if structure in ("auto", "volatility"):
            yield self.whole.family
        if structure == "volatility":
            return
        panel = self.panel.steadied(self.rng) if self.clusters else self.panel
        if structure != "correlation":
            yield Means(panel, self.rng)
        if structure == "means" or self.is_series:
            return
        yield (covariance := Covariance(panel, self.rng))
        if self.clusters:  # Taking out the clustering also takes out a lasting step in one asset.
            yield Covariance(self.panel, self.rng)
        if panel.days.shape[1] > (len(covariance.points) if self.clusters else 2):
            yield OwnFactors(panel, self.rng)

    def _is_shown(self, candidate: Candidate, asked: bool) -> bool:
        """States that fall just short are still shown, if levels would be a worse description."""
        if candidate.evidence > 0 or candidate.evidence < -NEAR_MISS or candidate.gain < STATE_COST:
            return candidate.evidence > 0
        if candidate.fits is self.whole:
            return not self.clusters
        return asked or not self.has_levels or candidate.gain > self.whole.gain(2)

    def _merit(self, candidate: Candidate) -> float:
        """Under clustering much of a gain is drift, so gains do not compare between families."""
        return candidate.evidence if self.clusters else candidate.gain

    def _levels(self, most: int) -> States:
        """Return a few levels of the market's volatility, or one state if it does not vary."""
        if most == 1 or not self.has_levels:
            return States(self.whole.family, self.whole[1])
        fits, count, least = self.market, 2, LEVEL_GAIN * len(self.panel.days)
        while count < most and fits.gain(count + 1) - fits.gain(count) > least:
            count += 1
        return States(fits.family, fits[count])

    def _plausible(self, kinds: list[Candidate], asked: bool) -> tuple[Candidate, States] | None:
        """Return the best of the states that were asked for, by their number or by their kind.

        Each state earns a bonus in place of its cost. The gain is underestimated for faint states,
        so the score adds the gain from the order of the days, which still detects them.
        """
        best, highest = None, 0.0
        for candidate in kinds:
            for count in range(2, self.most + 1) if asked else [candidate.n_states]:
                family, fit = candidate.fits.family, candidate.fits[count]
                score = family.gain(fit) + ORDER_WEIGHT * fit.order_gain
                score += STATE_COST / 2 * (count - 1)
                if score > highest and (fit.order_gain > 0 or candidate.evidence > 0):
                    best, highest = (candidate, States(family, fit)), score
                elif count > 2 and score < highest / 2:
                    break
        return best
