import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.
from threadpoolctl import threadpool_info, threadpool_limits

from msbench._threads import one_blas_thread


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
