"""Compare two commits side by side. Exit 1 if NEW is worse, and 2 if it cannot be measured."""

import argparse
import itertools
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field

from . import measuring
from .measuring import Reading, exactly, git, matching

SLOWER = 1.25
# Noise can hide a slowdown as well as fake one, so a smaller gap is enough to be timed again.
SUSPECT = 1.1
PASSES = 5
# Memory and accuracy repeat, so they are held more tightly, after one pass.
LARGER, ROUNDING = 1.1, 1e-6
# Only the worst suspects are timed at once, so that a slowdown of everything is soon reported.
AT_ONCE = 20


def measured(reading):
    return reading is not None and reading.value is not None and not math.isnan(reading.value)


@dataclass
class Pair:
    """A benchmark's readings on the two commits, one for each pass."""

    base: list[Reading | None] = field(default_factory=list)
    new: list[Reading | None] = field(default_factory=list)

    @property
    def best(self):
        return tuple(min(reading.value for reading in side) for side in (self.base, self.new))

    @property
    def ratio(self):
        """For a timing, the lower of two estimates: one lucky pass fools only the first."""
        base, new = self.best
        if not self.new[0].timed:
            return 1 + (new - base) / max(abs(base), ROUNDING)
        ratios = [b.value / a.value for a, b in zip(self.base, self.new, strict=True)]
        return min(new / base, statistics.median(ratios))

    @property
    def verdict(self):
        if not all(map(measured, self.new)):
            skips = self.new[-1] is not None and self.new[-1].value is not None
            return "skipped" if skips and not measured(self.base[0]) else "failed"
        if not all(map(measured, self.base)):
            return "new"
        passes, timed = len(self.new), self.new[0].timed
        limit = SLOWER if timed else LARGER
        if timed and passes < PASSES and self.ratio > (SUSPECT if passes < 3 else SLOWER):
            return "suspect"
        return "worse" if self.ratio > limit else "better" if self.ratio < 1 / limit else "same"


def one_pass(base, new, selection, number, measure):
    """Return both commits' readings of NEW's benchmarks. The commits take turns to go first."""
    found = measure([base, new] if number % 2 else [new, base], new, selection, number > 0)
    before, after = found[base], found[new]
    # One new import stops a whole module on the base, whose own copy still runs what is unchanged.
    if lost := [name for name in after if measured(after[name]) and not measured(before.get(name))]:
        own = measure([base], base, exactly(lost), number > 0)[base]
        before |= {name: each for name, each in own.items() if each.version == after[name].version}
    return before, after


def compare(base, new, selection, measure=measuring.measure):
    """Return a `Pair` for each benchmark, timing suspects again until one is worse or none is."""
    pairs = defaultdict(Pair)
    for number in itertools.count():
        before, after = one_pass(base, new, selection, number, measure)
        asked = [name for name in pairs if exactly([name])[0] in selection]
        for name in asked or after:
            pairs[name].base.append(before.get(name))
            pairs[name].new.append(after.get(name))
        suspects = [name for name, pair in pairs.items() if pair.verdict == "suspect"]
        if not suspects or any(p.verdict == "worse" and p.new[0].timed for p in pairs.values()):
            return dict(pairs)
        selection = exactly(sorted(suspects, key=lambda name: -pairs[name].ratio)[:AT_ONCE])


HEADINGS = {
    "new": "New, or not runnable on the base",
    "skipped": "Skipped",
    "better": "Better",
    "suspect": "Perhaps slower, but not timed again",
    "worse": "WORSE",
    "failed": "FAILED on the new commit",
}


def report(pairs):
    """Print every change, the worst last, and return the exit status."""
    groups = defaultdict(list)
    for name, pair in sorted(pairs.items()):
        if pair.verdict in ("better", "suspect", "worse"):
            base, new = pair.best
            change = f", {new / base:.2f} times" if base > 0 else ""
            name += f": {base:.3g} to {new:.3g} {pair.new[0].unit}{change}"
        groups[pair.verdict].append(name)
    for verdict, heading in HEADINGS.items():
        if verdict in groups:
            print(f"\n{heading}:", *groups[verdict], sep="\n  ")
    counts = ", ".join(f"{len(names)} {verdict}" for verdict, names in groups.items())
    print(f"\n{counts or 'Nothing was measured: no benchmark matches, or the build failed'}.")
    return 2 if "failed" in groups or not pairs else int("worse" in groups)


def commit(name):
    try:
        return git("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
    except subprocess.CalledProcessError:
        raise argparse.ArgumentTypeError(f"{name} is not a commit") from None


def main():
    parser = argparse.ArgumentParser("bench/compare", description=__doc__)
    parser.add_argument("base", type=commit)
    parser.add_argument("new", type=commit, help="its benchmarks are run on both commits")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    given = parser.parse_args()
    pairs = compare(given.base, given.new, matching(given.pattern))
    status = report(pairs)
    if not given.pattern and {pair.verdict for pair in pairs.values()} == {"new"}:
        print("Nothing was compared: the base runs no benchmark at all.")
        return 2
    return status


if __name__ == "__main__":
    sys.exit(main())
