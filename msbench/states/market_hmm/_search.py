"""Choose what the states differ in, how many there are, and whether they are states at all.

Every fit has one score, its gain: the log Bayes factor over one state. States are discrete if they
also beat the alternatives that have none: volatility that clusters, and parameters that drift.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from msbench._numerics.agreement import adjusted_rand
from msbench._options import Structure
from msbench.states.market_hmm._constants import (
    DRIFT_COST,
    LEVEL_GAIN,
    MOST_GROUPS,
    ORDER_WEIGHT,
    STATE_COST,
    SURVIVAL,
    UNMISTAKABLE,
)
from msbench.states.market_hmm._correlation import GroupCorrelation, OwnFactors
from msbench.states.market_hmm._drift import lead_over_drift, leads_of_pairs
from msbench.states.market_hmm._em import Fit
from msbench.states.market_hmm._filter import Emission
from msbench.states.market_hmm._means import Means
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._volatility import Volatility


class Family(Protocol):
    """A kind of state. `gain` is in nats over the fit with `one` state."""

    name: str

    @property
    def one(self) -> Fit: ...
    def fit(self, n_states: int, fewer: Fit | None) -> Fit: ...
    def gain(self, fit: Fit) -> float: ...
    def emission(self, fit: Fit) -> Emission: ...


class Fits:
    """One family's fits, each grown from the one with a state fewer."""

    def __init__(self, family: Family) -> None:
        self.family, self.by_count = family, {1: family.one}

    def __getitem__(self, n_states: int) -> Fit:
        if n_states not in self.by_count:
            fewer = self[n_states - 1] if n_states > 2 else None
            self.by_count[n_states] = self.family.fit(n_states, fewer)
        return self.by_count[n_states]

    def gain(self, n_states: int) -> float:
        return self.family.gain(self[n_states]) - STATE_COST * (n_states - 1)


class Candidate(NamedTuple):
    """A family's best count. `gains` has each count tried, and `evidence` the best one's lead."""

    fits: Fits
    n_states: int
    gains: dict[int, float]
    evidence: float

    @property
    def gain(self) -> float:
        return self.gains[self.n_states]

    def evidences(self) -> dict[int, float]:
        """Measure every count against the alternative that the best one had to beat."""
        behind = self.gain - self.evidence
        return {1: 0.0} | {count: float(gain - behind) for count, gain in self.gains.items()}


class States(NamedTuple):
    family: Family
    fit: Fit


class Choice(NamedTuple):
    """`states` give the labels. They are `stress` itself where they differ in volatility."""

    states: States
    stress: States
    evidence: dict[int, float]
    discrete: bool
    clusters: bool


@dataclass
class Search:
    """Look for up to `most` states; if they were `asked` for, that many where the data allow."""

    panel: Panel
    structure: Structure
    most: int
    asked: bool
    most_levels: int
    max_iter: int
    rng: np.random.Generator

    def run(self) -> Choice:
        candidates = self._candidates() if self.most > 1 else []
        passed = [candidate for candidate in candidates if candidate.evidence > 0]
        best = max(passed, key=lambda candidate: candidate.gain, default=None)
        may_be_levels = self.structure in ("auto", "volatility") and self.most > 1
        # One series has no rest to show that its volatility is a continuum, so states may do.
        is_continuum = self._clusters and self._has_levels and self._market is not self._volatility

        if best and (self._clusters or not self.asked):
            states = States(best.fits.family, best.fits[best.n_states])
        elif may_be_levels and is_continuum:
            states = self._levels(self.most, fill=self.asked)
        elif (self.asked or not may_be_levels) and (plausible := self._plausible(candidates)):
            best, states = plausible
        else:
            states = self._levels(self.most if may_be_levels else 1)

        is_volatility = isinstance(states.family, Volatility) and states.fit.n_states > 1
        stress = states if is_volatility else self._levels(self.most_levels)
        best = best or max(candidates, key=lambda candidate: candidate.evidence, default=None)
        evidence = best.evidences() if best else {1: 0.0}
        return Choice(states, stress, evidence, max(evidence.values()) > 0, self._clusters)

    # Volatility: clustering, and its levels

    @cached_property
    def _volatility(self) -> Fits:
        return Fits(Volatility(self.panel, self.max_iter, whole=self.panel.days.shape[1] > 1))

    @cached_property
    def _market(self) -> Fits:
        """The market factor's own states. Among real stocks the rest keeps a calendar of its own,
        which changes with the sample of assets.
        """
        if self.panel.days.shape[1] == 1:
            return self._volatility
        return Fits(Volatility(self.panel, self.max_iter, whole=False))

    @cached_property
    def _volatility_gains(self) -> dict[int, float]:
        fits = self._volatility
        return _gains(fits, max(self.most, 2), to_beat=_clustering_gain(fits))

    @cached_property
    def _volatility_states(self) -> Candidate:
        fits = self._volatility
        return self._judged(fits, self._volatility_gains, _clustering_gain(fits))

    @cached_property
    def _clusters(self) -> bool:
        """Whether volatility varies in a way that states of volatility do not explain."""
        explained = max(0, *self._volatility_gains.values())
        return _clustering_gain(self._volatility) > explained + STATE_COST

    @cached_property
    def _has_levels(self) -> bool:
        return _clustering_gain(self._market) > STATE_COST

    def _levels(self, most: int, *, fill: bool = False) -> States:
        fits, count = self._market, most if fill else 1
        if not fill and most > 1 and self._has_levels:
            count, least = 2, LEVEL_GAIN * len(self.panel.days)
            while count < most and fits.gain(count + 1) - fits.gain(count) > least:
                count += 1
        fits = fits if count > 1 else self._volatility
        return States(fits.family, fits[count])

    # States of every kind

    def _candidates(self) -> list[Candidate]:
        """Try two states of each kind, and more of those that can still win."""
        candidates = [self._volatility_states] * (self.structure in ("auto", "volatility"))
        for fits in sorted(self._other_families(), key=lambda fits: -fits.gain(2)):
            to_beat = max((each.gain for each in candidates if each.evidence > 0), default=-np.inf)
            if self.most * fits.gain(2) > to_beat:
                gains = _gains(fits, self.most, jumps=self._clusters)
                candidates.append(self._judged(fits, gains))
        return candidates

    def _other_families(self) -> Iterator[Fits]:
        if self.structure == "volatility":
            return
        panel = self.panel.steadied(self.rng) if self._clusters else self.panel
        n_days, n_assets = panel.days.shape
        if self.structure != "correlation":
            means = Means(panel, self.max_iter, self.rng)
            yield (fits := Fits(means))
            is_settled = means.is_distinct(2) and fits.gain(2) > UNMISTAKABLE * n_days
            if is_settled or self.structure == "means" or n_assets == 1:
                return
        yield Fits(GroupCorrelation(self.panel, self.max_iter, self.rng))
        # The states share the market factor, or else every factor that towers over the others.
        market = int(panel.factors.has_market)
        for n_shared in sorted({market, max(panel.factors.n_towering, market)}):
            if n_assets - n_shared > 1:
                yield (fits := Fits(OwnFactors(panel, self.max_iter, self.rng, n_shared)))
                if fits.gain(2) > 0 or self._volatility_states.evidence > 0:
                    return

    def _judged(self, fits: Fits, gains: dict[int, float], garch: float = 0.0) -> Candidate:
        """Pick the count, and find its lead over the best alternative without states."""
        count = max(gains, key=gains.__getitem__)
        family, fit, cost = fits.family, fits[count], DRIFT_COST * (count - 1)
        evidence = gains[count] - max(garch, 0)
        if evidence > 0 and not (isinstance(family, Means) and family.is_distinct(count)):
            alone, added = lead_over_drift(fit)
            lead = alone - cost
            if count > 2 and self._clusters:
                # Enough steps fit any drift, so every pair of states must be apart.
                lead = min(lead, *(pair.alone - DRIFT_COST for pair in leads_of_pairs(fit)))
            if lead <= 0 < added - 2 * cost and self._may_drift_within(family, fit):
                lead = added - 2 * cost
            evidence = min(evidence, lead)
        return Candidate(fits, count, gains, evidence)

    def _may_drift_within(self, family: Family, fit: Fit) -> bool:
        """Whether it is enough that these states add to a drift.

        Real correlations drift within their states too, but on a long history a drift alone leaves
        something to add. So the states must be of a kind that no drift among like assets gives.
        """
        if isinstance(family, Volatility):
            return False
        if not self._clusters:
            return True
        can_halve = self.panel.days.shape[1] >= 2 * MOST_GROUPS
        if isinstance(family, GroupCorrelation):
            return family.reverses(fit) and (not can_halve or self._survive(family, fit))
        return isinstance(family, OwnFactors) and can_halve and self._survive(family, fit)

    def _survive(self, family: GroupCorrelation | OwnFactors, fit: Fit) -> bool:
        """Whether each half of the assets, searched afresh, shows the same states."""
        labels, order = fit.probabilities.argmax(axis=1), family.like_assets_together(fit)
        for half in (order[::2], order[1::2]):
            panel = Panel.of(self.panel.standardised.take(half, axis=1), self.rng)
            if isinstance(family, GroupCorrelation):
                again = Fits(GroupCorrelation(panel, self.max_iter, self.rng))
            else:
                panel = panel.steadied(self.rng) if self._clusters else panel
                n_shared = min(family.n_shared, panel.factors.rank)
                again = Fits(OwnFactors(panel, self.max_iter, self.rng, n_shared))
            if adjusted_rand(labels, again[fit.n_states].probabilities.argmax(axis=1)) < SURVIVAL:
                return False
        return True

    def _plausible(self, candidates: list[Candidate]) -> tuple[Candidate, States] | None:
        """Return the best of the states that were asked for, by their number or their kind.

        They need no proof. The gain errs low where states are faint, while the order of the days
        still tells, so that counts too; states that know nothing of it must have passed outright.
        """
        best, most = None, 0.0
        for candidate in candidates:
            fits = candidate.fits
            for count in range(2, self.most + 1) if self.asked else [candidate.n_states]:
                fit = fits[count]
                order = fit.log_likelihood - fit.shuffled
                score = fits.family.gain(fit) + ORDER_WEIGHT * order + DRIFT_COST * (count - 1)
                if score > most and (order > 0 or candidate.evidence > 0):
                    best, most = (candidate, States(fits.family, fit)), score
                elif count > 2 and score < most / 2:
                    break
        return best


def _clustering_gain(fits: Fits) -> float:
    assert isinstance(fits.family, Volatility)
    return fits.family.clustering_gain


def _gains(fits: Fits, most: int, *, to_beat: float = 0.0, jumps: bool = False) -> dict[int, float]:
    """Add states until two in a row fail, or they cannot catch up with `to_beat`.

    With `jumps`, a further state gains no more than its closest pair adds to a drift.
    """
    gains = {2: fits.gain(2)}
    step = gains[2]
    for count in range(3, most + 1):
        best = max(gains, key=gains.__getitem__)
        if gains[best] + max(step, 0) < to_beat or count > best + 2 - jumps:
            break
        step = fits.gain(count) - fits.gain(count - 1)
        if jumps and step > 0:
            step = min(
                step, min(lead.added for lead in leads_of_pairs(fits[count])) - 2 * DRIFT_COST
            )
        gains[count] = gains[count - 1] + step
    return gains
