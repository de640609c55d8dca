import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
from threadpoolctl import threadpool_info

from msbench._forks import forked_map
from msbench.errors import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_results_keep_their_order_and_blas_has_one_thread(may_fork):
    def slow_first(number):
        time.sleep(0.1 * (number == 0))
        return number, os.getpid(), max(pool["num_threads"] for pool in threadpool_info())

    with forked_map(slow_first, range(7), 3) as results:
        numbers, processes, threads = zip(*results, strict=True)
    assert numbers == tuple(range(7))
    assert os.getpid() not in processes
    assert set(threads) == {1}


def test_an_error_comes_in_its_turn_and_ends_the_workers(may_fork):
    def fail_at_two(number):
        if number == 2:
            raise InputError("two")
        return number

    before = set(multiprocessing.active_children())
    with forked_map(fail_at_two, range(6), 2) as results:
        assert [next(results), next(results)] == [0, 1]
        with pytest.raises(InputError, match="two"):
            next(results)
    assert set(multiprocessing.active_children()) <= before


def test_an_interrupt_ends_the_calls_that_are_running_and_starts_no_more(may_fork, tmp_path):
    def slow_but_for_the_first(number):
        time.sleep(20 * bool(number))
        (tmp_path / str(number)).touch()

    with suppress(KeyboardInterrupt), forked_map(slow_but_for_the_first, range(6), 2) as results:
        next(results)
        raise KeyboardInterrupt
    assert [file.name for file in tmp_path.iterdir()] == ["0"]


def test_a_worker_that_is_killed_is_reported(may_fork):
    here = os.getpid()

    def die(_):
        assert os.getpid() != here
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ChildProcessError, match="died"), forked_map(die, range(2), 2) as results:
        next(results)


def test_workers_end_with_a_parent_that_is_killed():
    code = """if True:
        import time
        from msbench._forks import forked_map
        with forked_map(lambda _: print(flush=True) or time.sleep(60), range(2), 2) as results:
            next(results)
    """
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b"\n\n"
        parent.kill()
        parent.communicate(timeout=30)  # The pipe closes once no worker holds it.


def test_a_process_with_other_threads_does_not_fork():
    done = threading.Event()
    threading.Thread(target=done.wait, daemon=True).start()
    with forked_map(lambda _: os.getpid(), range(4), 2) as results:
        done.set()
        assert set(results) == {os.getpid()}
