"""Check that msbench and its extras install without a compiler on every supported system.

pip takes the newest release even if it has no wheel. So the dependencies are first resolved
freely, and those very versions must then resolve to wheels alone. Needs `uv`.
"""

import itertools
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
INTEL_MAC = "x86_64-apple-darwin"
ARM_LINUX = "aarch64-manylinux_2_28"
PLATFORMS = ["x86_64-manylinux_2_28", ARM_LINUX, "aarch64-apple-darwin", INTEL_MAC]
USERS_EXTRAS = [f"--extra={name}" for name in ("cluster", "dashboard", "docs", "rivals")]
# Numba has no wheels for these.
UNSUPPORTED = {(INTEL_MAC, "3.14"), (INTEL_MAC, "3.15")}


def problem(platform, python):
    """Return why pip would have to build something, or nothing."""
    resolve = ["uv", "pip", "compile", "-q", "--python-platform", platform, "--python-version"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "15.0"}
    # asv, which is in `dev`, has no wheels for Linux on Arm.
    extras = USERS_EXTRAS if platform == ARM_LINUX else ["--all-extras"]
    pins = ""
    for arguments in ([*extras, ROOT / "pyproject.toml"], ["--only-binary", ":all:", "-"]):
        done = subprocess.run(
            [*resolve, python, *arguments],
            input=pins,
            env=environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            return done.stderr
        pins = done.stdout
    return ""


def main():
    failed = False
    for system in itertools.product(PLATFORMS, PYTHONS):
        if system not in UNSUPPORTED:
            why = problem(*system)
            print(*system, why or "has wheels", flush=True)
            failed |= bool(why)
    return failed


if __name__ == "__main__":
    sys.exit(main())
