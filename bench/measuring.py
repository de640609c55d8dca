"""Runs asv on commits of the repository in the working folder, and reads what it found."""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Reading(NamedTuple):
    value: float | None  # None if the benchmark failed, and NaN if it skipped
    timed: bool
    unit: str
    version: str  # asv's hash of the benchmark's source


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True).strip()


def asv(*arguments, check=True, stdout=None, **settings):
    """Run asv with `settings` in place of those in asv.conf.json."""
    config = json.loads(Path("asv.conf.json").read_text()) | settings
    # asv reads paths from where its configuration is.
    with tempfile.NamedTemporaryFile("w", dir=".", prefix=".asv-", suffix=".json") as file:
        file.write(json.dumps(config, default=str))
        file.flush()
        sys.stdout.flush()
        command = [sys.executable, "-m", "asv", *arguments, "--config", file.name]
        subprocess.run(command, check=check, stdout=stdout)


def matching(pattern):
    """Select the quick benchmarks whose names hold a regular expression."""
    return [rf"^(?!targets\.).*({pattern})"]


def exactly(names):
    return [f"^{re.escape(name)}$" for name in names]


def run(commits, suite, selection, results, *options):
    """Run the selected benchmarks of the commit `suite` on each commit, into `results`."""
    with tempfile.TemporaryDirectory() as folder:
        git("archive", "--output", f"{folder}/bench.tar", suite, "bench")
        subprocess.run(["tar", "-xf", "bench.tar"], cwd=folder, check=True)
        Path(folder, "commits").write_text("\n".join(dict.fromkeys(commits)))
        asv("machine", "--yes", stdout=subprocess.DEVNULL)
        asv(
            "run",
            f"HASHFILE:{folder}/commits",
            "--launch-method=forkserver",
            "--show-stderr",
            *options,
            *(f"--bench={pattern}" for pattern in selection),
            check=False,  # Failures are in the results.
            benchmark_dir=f"{folder}/bench",
            branches=[suite],  # where asv looks for benchmarks if the first commit lacks a module
            results_dir=results,
        )


def read(results, commit, selection):
    """Return a commit's readings by name, such as `risk.Walk.time_walk('dcc')`."""
    readings = {}
    for path in Path(results).glob(f"*/{commit[:8]}-*.json"):
        benchmarks = json.loads(Path(results, "benchmarks.json").read_text())
        content = json.loads(path.read_text())
        for key, row in content["results"].items():
            result = dict(zip(content["result_columns"], row, strict=False))
            timed, unit = benchmarks[key]["type"] == "time", benchmarks[key]["unit"]
            columns = (result.get(name) or itertools.repeat(None) for name in ("result", "samples"))
            cases = itertools.product(*result["params"])
            for case, value, samples in zip(cases, *columns, strict=False):
                name = f"{key}({', '.join(case)})" if case else key
                if any(re.search(pattern, name) for pattern in selection):
                    # Noise only adds time, so the fastest sample is the truest.
                    best = min(samples) if samples else value
                    readings[name] = Reading(best, timed, unit, result["version"])
    return readings


def measure(commits, suite, selection, thorough=False):
    """Return each commit's readings. A `thorough` timing takes samples for a whole second."""
    sampling = ["--attribute=repeat=(1,1000,1.0)"] if thorough else []
    with tempfile.TemporaryDirectory() as results:
        run(commits, suite, selection, results, "--record-samples", *sampling)
        return {commit: read(results, commit, selection) for commit in commits}
