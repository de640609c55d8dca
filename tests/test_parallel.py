import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.
from threadpoolctl import threadpool_info, threadpool_limits

from msbench._parallel import in_processes, in_threads, one_blas_thread
from msbench.errors import InputError


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_fits_that_overlap_in_time_keep_one_blas_thread_and_then_give_the_others_back():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        usual = blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == usual


def test_threads_run_only_a_little_ahead_of_their_consumer():
    taken = []
    results = in_threads(abs, (taken.append(number) or -number for number in range(50)), 2)
    assert (next(results), len(taken)) == (0, 5)
    assert list(results) == list(range(1, 50))


def test_quick_calls_start_no_process():
    assert set(in_processes(lambda _: os.getpid(), range(20), 2)) == {os.getpid()}


def with_help(work, folder, monkeypatch):
    """Map over six items, of which this process holds the third until another has the fifth."""
    monkeypatch.setattr("msbench._parallel._SECONDS_TO_START", 0)

    def paced(number):
        (folder / str(number)).touch()
        deadline = time.monotonic() + 60
        while number == 2 and not (folder / "4").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return work(number)

    with ThreadPoolExecutor(1) as notebook:  # Other threads do not keep the work in one process.
        return notebook.submit(list, in_processes(paced, range(6), 2)).result()


def test_processes_keep_the_order_and_one_blas_thread(tmp_path, monkeypatch):
    def report(number):
        return number, os.getpid(), max(pool["num_threads"] for pool in threadpool_info())

    numbers, processes, threads = zip(*with_help(report, tmp_path, monkeypatch), strict=True)
    assert numbers == tuple(range(6))
    assert processes[0] == os.getpid() != processes[-1]
    assert threads[-1] == 1
    assert not psutil.pid_exists(processes[-1])


def test_an_error_in_another_process_reaches_the_caller(tmp_path, monkeypatch):
    def fail_at_five(number):
        if number == 5:
            raise InputError("five")

    with pytest.raises(InputError, match="five"):
        with_help(fail_at_five, tmp_path, monkeypatch)


def test_the_work_of_a_process_that_is_killed_is_done_again(tmp_path, monkeypatch):
    here = os.getpid()

    def die_elsewhere(number):
        if number == 4 and os.getpid() != here:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    assert with_help(die_elsewhere, tmp_path, monkeypatch) == list(range(6))
