import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info

from woodlot.parallel import map_threads, one_blas_thread


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_any_thread_can_limit_linear_algebra_after_another_has():
    def limited(_):
        with one_blas_thread():
            return blas_threads()

    before = blas_threads()

    assert [limited(0), *map_threads(limited, range(4), 2)] == [{1}] * 5
    assert blas_threads() == before
