"""Locks where `flock` works, where it is refused, and between a machine of each kind."""

import errno
import fcntl
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from msbench._locks import locked
from msbench.errors import InputError

HOLDER = """
import fcntl, pathlib, socket, sys, time
path, flock, machine = sys.argv[1:]
def refuse(*_): raise OSError(524, "Unknown error 524")
if flock == "False": fcntl.flock = refuse
if machine == "other": socket.gethostname = lambda: "another-node"
from msbench._locks import locked
with locked(pathlib.Path(path), timeout=1, busy=""):
    print(flush=True)
    time.sleep(600)
"""


def refuse_flock(monkeypatch, number=524):
    def refuse(*_):
        raise OSError(number, "refused")

    monkeypatch.setattr(fcntl, "flock", refuse)


@pytest.fixture
def holder(tmp_path):
    with ExitStack() as stack:

        def start(flock, machine):
            command = [sys.executable, "-c", HOLDER, tmp_path / "lock", str(flock), machine]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert process.stdout.readline()
            return process

        yield start


def take(folder):
    with locked(folder / "lock", timeout=0.1, busy="Busy."):
        pass
    assert [file.name for file in folder.iterdir()] == ["lock"]


@pytest.mark.parametrize("machine", ["same", "other"])
@pytest.mark.parametrize("theirs", [True, False])
@pytest.mark.parametrize("ours", [True, False])
def test_a_lock_is_taken_over_only_from_a_holder_known_to_be_dead(
    holder, tmp_path, monkeypatch, machine, theirs, ours
):
    process = holder(theirs, machine)
    process.send_signal(signal.SIGSTOP)
    if not ours:
        refuse_flock(monkeypatch)
    with pytest.raises(InputError, match="Busy"):
        take(tmp_path)
    process.kill()
    process.wait()
    if machine == "other" and not (ours and theirs):
        with pytest.raises(InputError, match=r"delete .*lock\.holder"):
            take(tmp_path)
        (tmp_path / "lock.holder").unlink()
    take(tmp_path)


def test_a_holder_without_flock_is_safe_after_one_with_flock_died(holder, tmp_path):
    first = holder(True, "same")
    first.kill()
    first.wait()
    holder(False, "same")
    with pytest.raises(InputError, match="Busy"):
        take(tmp_path)


@pytest.mark.parametrize("number", [524, errno.ENOLCK, errno.ENOSYS])
def test_commands_work_where_flock_is_refused(cli, tmp_path, monkeypatch, number):
    monkeypatch.chdir(tmp_path)
    refuse_flock(monkeypatch, number)
    assert cli("simulate", "--days", 300, "--assets", 4, "--out", "prices.csv").code == 0
    assert cli("graph", "prices.csv", "--out", "graph", "--no-report").code == 0
    assert list((tmp_path / "graph").glob("*.csv"))
