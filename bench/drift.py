"""Add HEAD to asv's history, write its site, and fail if small slowdowns have piled up.

Recorded times move with the hardware, so they decide nothing. Each benchmark is instead run side
by side with its anchor: the commit at which it was first recorded, or last became clearly better.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from . import measuring
from .comparison import compare, report
from .measuring import asv, exactly, git, matching


def record(head, selection, results, machine):
    """Keep HEAD's results under the name `machine`, and return the names that were run."""
    with tempfile.TemporaryDirectory() as fresh:
        measuring.run([head], head, selection, fresh)
        for path in Path(fresh).glob(f"*/{head[:8]}-*.json"):
            content = json.loads(path.read_text())
            # The site draws a line for each value of these, so the host and its system are cut.
            hardware = {"machine": machine, "cpu": content["params"]["cpu"]}
            content["params"] = hardware | {"python": content["python"]}
            (results / machine).mkdir(parents=True, exist_ok=True)
            (results / machine / path.name).write_text(json.dumps(content))
            (results / machine / "machine.json").write_text(json.dumps(hardware | {"version": 1}))
            listed = json.loads(Path(fresh, "benchmarks.json").read_text())
            quick = {name: each for name, each in listed.items() if not name.startswith("targets.")}
            (results / "benchmarks.json").write_text(json.dumps(quick))
        return measuring.read(fresh, head, selection)


def check_anchors(head, anchors, compare=compare):
    """Compare each benchmark with its anchor. Return the pairs, and the anchors to keep."""
    names_at, pairs, kept = defaultdict(list), {}, dict(anchors)
    for name, anchor in anchors.items():
        names_at[anchor].append(name)
    for anchor, names in names_at.items():
        found = compare(anchor, head, exactly(names))
        moved = [name for name, pair in found.items() if pair.verdict == "new"]
        if better := [name for name, pair in found.items() if pair.verdict == "better"]:
            again = compare(anchor, head, exactly(better))  # Luck must not move an anchor.
            moved += [name for name, pair in again.items() if pair.verdict == "better"]
        kept |= dict.fromkeys(moved, head)
        pairs |= {f"{name} since {anchor[:8]}": pair for name, pair in found.items()}
    return pairs, kept


def main():
    parser = argparse.ArgumentParser("bench/history", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the history, and gains html/")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--machine", default="local", help="the name to record results under")
    parser.add_argument("--accept", default="", help="move the anchors of these names to HEAD")
    parser.add_argument("--commit-url", default="#", help="what the site puts before a hash")
    given = parser.parse_args()
    head, folder = git("rev-parse", "HEAD"), given.folder.resolve()

    readings = record(head, matching(given.pattern), folder / "results", given.machine)
    if not readings:
        return report({})
    links = {"project_url": "../", "show_commit_url": given.commit_url}
    asv("publish", results_dir=folder / "results", html_dir=folder / "html", **links)

    file, ancestors = folder / "anchors.json", set(git("rev-list", "HEAD").split())
    stored = json.loads(file.read_text()) if file.exists() else {}
    anchors = {
        name: stored[name]
        for name in readings
        if stored.get(name) in ancestors and not (given.accept and re.search(given.accept, name))
    }
    pairs, kept = check_anchors(head, {name: at for name, at in anchors.items() if at != head})
    file.write_text(json.dumps(stored | dict.fromkeys(readings, head) | kept, indent=0))

    status = report(pairs) if pairs else 0
    if failed := [name for name, reading in readings.items() if reading.value is None]:
        print("\nFAILED when recorded:", *failed, sep="\n  ")
    return 2 if failed else status


if __name__ == "__main__":
    sys.exit(main())
