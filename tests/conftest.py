import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from msbench.cli import main

# No test may download anything, in this process or in any that it starts.
os.environ["MSBENCH_MIRROR"] = "no-network:"
if "MSBENCH_SHARED" in os.environ:
    os.environ["MSBENCH_DATA"] = str(Path(os.environ["MSBENCH_SHARED"], "data/public").resolve())


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference results, which the project may not ship."""
    if "MSBENCH_SHARED" not in os.environ:
        pytest.skip("MSBENCH_SHARED is unset, so real data and reference results are missing")
    return Path(os.environ["MSBENCH_SHARED"]).resolve()


@pytest.fixture
def cli(capsys):
    """Run a command in this process; returns its `code`, `out` and `err`."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code, out=out, err=err)

    return run
