"""Choose what the states differ in, how many there are, and whether they are states at all.

Every fit has one score, its gain: the log Bayes factor over one state. States are discrete if they
also beat the alternatives that have none: volatility that clusters, and parameters that drift.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from msbench._numerics.agreement import adjusted_rand
from msbench._options import Structure
from msbench.states.market_hmm._constants import (
    DECISIVE,
    DRIFT_COST,
    FEWEST_DAYS,
    LEVEL_GAIN,
    ORDER_WEIGHT,
    SHORTEST_SPELL,
    SHORTFALL,
    STATE_COST,
    SURVIVAL,
)
from msbench.states.market_hmm._correlation import GroupCorrelation, OwnFactors
from msbench.states.market_hmm._drift import lead_over_drift, leads_of_pairs
from msbench.states.market_hmm._em import Fit
from msbench.states.market_hmm._means import Means
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._volatility import Volatility

Pattern = Means | GroupCorrelation | OwnFactors
Family = Volatility | Pattern
Kind = TypeVar("Kind", bound=Family, covariant=True)


class Fits(Generic[Kind]):
    """One family's fits by their number of states, each grown from the one with a state fewer."""

    def __init__(self, family: Kind) -> None:
        self.family, self._made = family, {1: family.one}

    def __getitem__(self, count: int) -> Fit:
        if count not in self._made:
            self._made[count] = self.family.fit(count, self[count - 1] if count > 2 else None)
        return self._made[count]

    def gain(self, count: int) -> float:
        return self.family.gain(self[count]) - STATE_COST * (count - 1)

    def gains(self, most: int, *, to_beat: float = 0.0, apart: bool = False) -> dict[int, float]:
        """Return the gain of each count of states, adding states while they may help.

        It stops when two in a row fail to improve, or the next cannot reach `to_beat`. With
        `apart`, a further state's gain is capped by what its closest pair adds to a drift.
        """
        gains, step = {2: self.gain(2)}, self.gain(2)
        for count in range(3, most + 1):
            best = max(gains, key=gains.__getitem__)
            if gains[best] + max(step, 0) < to_beat or count > best + 2 - apart:
                break
            step = self.gain(count) - self.gain(count - 1)
            if apart and step > 0:
                closest = min(pair.added for pair in leads_of_pairs(self[count]))
                step = min(step, closest - 2 * DRIFT_COST)
            gains[count] = gains[count - 1] + step
        return gains


class Candidate(NamedTuple):
    """A family's best count of those in `gains`, and its lead over the best alternative."""

    fits: Fits[Family]
    n_states: int
    gains: dict[int, float]
    evidence: float

    @property
    def gain(self) -> float:
        return self.gains[self.n_states]

    def evidences(self) -> dict[int, float]:
        """Measure every count against the alternative that the best one had to beat."""
        others = {count: gain - self.gain + self.evidence for count, gain in self.gains.items()}
        return {1: 0.0} | {count: float(evidence) for count, evidence in others.items()}


class States(NamedTuple):
    family: Family
    fit: Fit


class Selection(NamedTuple):
    """`states` give the labels. They are `stress` itself where they differ in volatility."""

    states: States
    stress: States
    evidence: dict[int, float]


class Search:
    """Look for up to `most` states. Volatility comes first, as the rest depends on its verdict.

    `clusters` is true if volatility clusters in a way that states of volatility do not explain.
    """

    def __init__(
        self, panel: Panel, most: int, asked: bool, max_iter: int, rng: np.random.Generator
    ) -> None:
        self.panel, self.most, self.max_iter, self.rng = panel, most, max_iter, rng
        self.asked, self.bar = asked, -DRIFT_COST * asked  # a count that is given needs less proof
        self.is_series = panel.days.shape[1] == 1
        self.whole = Fits(Volatility(panel, max_iter, whole=not self.is_series))
        # Levels use the market factor alone. In real stocks the residual variance follows earnings
        # seasons and sector slumps, so it changes with the sample of assets.
        self.market = (
            self.whole if self.is_series else Fits(Volatility(panel, max_iter, whole=False))
        )
        self.has_levels = self.market.family.garch_gain > STATE_COST
        own = panel.own_clustering_gain()
        self.volatility, clustering = self._volatility_states(own)
        is_needed = clustering > max(self.volatility.gain / 2, STATE_COST)
        self.clusters = own > STATE_COST or (is_needed and self.volatility.evidence <= 0)

    def choose(self, structure: Structure, most_levels: int) -> Selection:
        """Return the best states; if they were asked for, `most` of them where the data allow."""
        asked = self.asked
        candidates = self._candidates(structure) if self.most > 1 else []
        passed = [candidate for candidate in candidates if candidate.evidence > self.bar]
        best = max(passed, key=lambda candidate: candidate.gain, default=None)
        may_be_levels = structure in ("auto", "volatility") and self.most > 1
        # Levels follow the market factor, unless states of whole-panel volatility nearly passed.
        near = self.volatility.gain - self.whole.family.garch_gain > DECISIVE
        near &= self.volatility.evidence > -2 * STATE_COST
        is_continuum = self.clusters and self.has_levels and not (near or self.is_series)
        # Under clustering, a given count is filled only from the kind of state that passed.
        kinds = [best] if best and self.clusters else candidates

        if best and not asked:
            states = States(best.fits.family, best.fits[best.n_states])
        elif may_be_levels and is_continuum and asked and not best:
            states = States(self.market.family, self.market[self.most])
        elif (asked or not may_be_levels) and (plausible := self._plausible(kinds)):
            best, states = plausible
        elif may_be_levels and near:
            states = States(self.whole.family, self.whole[self.volatility.n_states])
        else:
            states = self._levels(self.most if may_be_levels else 1)

        is_volatility = isinstance(states.family, Volatility) and states.fit.n_states > 1
        stress = states if is_volatility else self._levels(most_levels)
        best = best or max(candidates, key=lambda candidate: candidate.evidence, default=None)
        return Selection(states, stress, best.evidences() if best else {1: 0.0})

    def _volatility_states(self, own: float) -> tuple[Candidate, float]:
        """Return the best states of volatility, and the gain of GJR or stochastic volatility.

        `own` is the evidence that single assets' volatility clusters. The states must exceed it.
        """
        fits = self.whole
        gains = fits.gains(self.most, to_beat=fits.family.garch_gain)
        count = max(gains, key=gains.__getitem__)
        garch, fit = max(fits.family.garch_gain, 0.0), fits[count]
        # One series holds little information, so GJR also pays for its parameters.
        alternative = max(garch - STATE_COST * self.is_series, 0.0)
        if gains[count] > alternative:
            alternative = max(alternative, fits.family.stochastic_gain(fit) - STATE_COST)
        # A mixture gains from skew alone, so the states must also gain from the order of the days.
        evidence = min(gains[count] - alternative, fit.order_gain - STATE_COST * (count - 1))
        if evidence > 0 and count > 2:
            evidence = min(evidence, lead_over_drift(fit).alone - DRIFT_COST * (count - 1))
        return Candidate(fits, count, gains, evidence - min(own, DECISIVE)), max(garch, alternative)

    def _levels(self, most: int) -> States:
        """Return a few levels of the market's volatility, or one state if it does not vary."""
        if most == 1 or not self.has_levels:
            return States(self.whole.family, self.whole[1])
        fits, count, least = self.market, 2, LEVEL_GAIN * len(self.panel.days)
        while count < most and fits.gain(count + 1) - fits.gain(count) > least:
            count += 1
        return States(fits.family, fits[count])

    def _candidates(self, structure: Structure) -> list[Candidate]:
        """Try two states of each kind, and more of those that can still win."""
        candidates = [self.volatility] if structure in ("auto", "volatility") else []
        for fits in sorted(self._patterns(structure), key=lambda fits: -fits.gain(2)):
            to_beat = max((each.gain for each in candidates if each.evidence > 0), default=-np.inf)
            if self.most * fits.gain(2) > to_beat:
                candidates.append(self._judged(fits))
        return candidates

    def _patterns(self, structure: Structure) -> Iterator[Fits[Pattern]]:
        """Yield the families whose states differ in something other than volatility."""
        if structure == "volatility":
            return
        panel = self.panel.steadied(self.rng) if self.clusters else self.panel
        n_assets = panel.days.shape[1]
        if structure != "correlation":
            yield (means := Fits(Means(panel, self.max_iter, self.rng)))
            if structure == "means" or self.is_series or means.family.is_unmistakable(means[2]):
                return
        yield Fits(GroupCorrelation(self.panel, self.max_iter))
        if n_assets > 2:
            yield (own := Fits(OwnFactors(panel, self.max_iter, self.rng)))
            # Constant sector factors can hide a weaker change, so try again with them shared.
            is_open = own.gain(2) <= 0 and self.volatility.evidence <= 0
            if is_open and own.family.n_shared < panel.factors.n_dominant < n_assets - 1:
                yield Fits(OwnFactors(panel, self.max_iter, self.rng, panel.factors.n_dominant))

    def _judged(self, fits: Fits[Pattern]) -> Candidate:
        """Pick the count, and find its lead over one state and over a drift."""
        gains = fits.gains(self.most, apart=self.clusters)
        count = max(gains, key=gains.__getitem__)
        evidence, family = gains[count], fits.family
        is_distinct = isinstance(family, Means) and not self.clusters and family.is_distinct(count)
        if evidence > self.bar and not is_distinct:
            evidence = min(evidence, self._lead_over_drift(fits, count))
        if evidence > self.bar and self.clusters:
            is_sound = _lasts(fits[count]) and self._survive(fits, count)
            evidence = evidence if is_sound else self.bar
        return Candidate(fits, count, gains, evidence)

    def _lead_over_drift(self, fits: Fits[Pattern], count: int) -> float:
        """Return the states' lead in nats over a model in which the parameters drift.

        Where volatility clusters, states of means or of the level of correlation must beat the
        drift outright, since in real markets they always add a little. Others need only add to it.
        """
        alone = lead_over_drift(fits[count]).alone - DRIFT_COST * (count - 1)
        if self.clusters and count > 2:
            # Enough states can approximate any drift, so every pair of them must beat it.
            alone = min(alone, min(pair.alone for pair in leads_of_pairs(fits[count])) - DRIFT_COST)
        if self.clusters and not (isinstance(fits.family, OwnFactors) or _reverses(fits)):
            return alone
        two = lead_over_drift(fits[2])
        shortfall = max(-two.alone, 0)
        added = two.added - 2 * DRIFT_COST - SHORTFALL * shortfall
        # States that trail the drift by half their gain describe too little of what changes.
        return max(alone, min(added, fits.gain(2) - 2 * shortfall))

    def _survive(self, fits: Fits[Pattern], count: int) -> bool:
        """Whether each half of the assets, searched afresh, shows the same states.

        A half may lack one of two groups whose correlation changes sign, or be too small for states
        of means or factors. Such states skip the test if their gain is decisive.
        """
        by_groups = isinstance(fits.family, GroupCorrelation)
        is_spared = fits.gain(count) > DECISIVE and (_reverses(fits) or not by_groups)
        if is_spared or self.panel.days.shape[1] < 4:
            return True
        by_group = np.abs(self.panel.groups).argmax(axis=0).argsort(kind="stable")
        for half in (by_group[::2], by_group[1::2]):
            panel = Panel.of(self.panel.standardised.take(half, axis=1), self.rng)
            if isinstance(family := fits.family, GroupCorrelation):
                family = GroupCorrelation(panel, self.max_iter)
            else:
                family = type(family)(panel.steadied(self.rng), self.max_iter, self.rng)
            if adjusted_rand(fits[count].labels, Fits(family)[count].labels) < SURVIVAL:
                return False
        return True

    def _plausible(self, candidates: list[Candidate]) -> tuple[Candidate, States] | None:
        """Return the best of the states that were asked for, by their number or by their kind.

        They pay no cost per state. The gain is underestimated for faint states, so the score adds
        the gain from the order of the days, which still detects them.
        """
        best, highest = None, 0.0
        for candidate in candidates:
            for count in range(2, self.most + 1) if self.asked else [candidate.n_states]:
                family, fit = candidate.fits.family, candidate.fits[count]
                score = family.gain(fit) + ORDER_WEIGHT * fit.order_gain + DRIFT_COST * (count - 1)
                if score > highest and (fit.order_gain > 0 or candidate.evidence > 0):
                    best, highest = (candidate, States(family, fit)), score
                elif count > 2 and score < highest / 2:
                    break
        return best


def _lasts(fit: Fit) -> bool:
    spells = fit.sizes / np.maximum(fit.sizes - fit.counts.diagonal(), 1)
    return bool(fit.sizes.min() > FEWEST_DAYS and spells.min() > SHORTEST_SPELL)


def _reverses(fits: Fits[Pattern]) -> bool:
    return isinstance(fits.family, GroupCorrelation) and fits.family.reverses(fits[2])
