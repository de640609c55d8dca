import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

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


@pytest.fixture
def worth_processes(monkeypatch):
    monkeypatch.setattr("msbench._parallel._SECONDS_WORTH_PROCESSES", 0)


def test_processes_keep_the_order_and_one_blas_thread_beside_other_threads(worth_processes):
    def slow_first(number):
        time.sleep(0.1 * (number == 2))
        return number, os.getpid(), max(pool["num_threads"] for pool in threadpool_info())

    with ThreadPoolExecutor(1) as notebook:
        results = notebook.submit(list, in_processes(slow_first, range(9), 2)).result()
    numbers, processes, threads = zip(*results, strict=True)
    assert numbers == tuple(range(9))
    assert os.getpid() not in processes[2:]
    assert set(threads[2:]) == {1}


def test_an_error_in_a_process_reaches_the_caller(worth_processes):
    def fail_at_four(number):
        if number == 4:
            raise InputError("four")

    with pytest.raises(InputError, match="four"):
        list(in_processes(fail_at_four, range(6), 2))


def test_a_worker_that_is_killed_is_reported(worth_processes):
    here = os.getpid()

    def die(_):
        if os.getpid() != here:
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ChildProcessError, match="died"):
        list(in_processes(die, range(4), 2))
