import math

import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info

from woodlot.parallel import map_parts, map_threads, one_blas_thread, thread_count, work_alone


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_any_thread_can_limit_linear_algebra_after_another_has():
    def limited(_):
        with one_blas_thread():
            return blas_threads()

    before = blas_threads()

    assert [limited(0), *map_threads(limited, range(4), 2)] == [{1}] * 5
    assert blas_threads() == before


def test_a_task_of_a_cluster_keeps_to_one_thread():
    assert (work_alone(thread_count, 8), thread_count(8)) == (1, 8)


def test_parts_come_in_order_until_the_deadline():
    parts = [lambda: "a", lambda: "b"]

    assert map_parts(lambda *given: given, parts, math.inf) == [(0, "a"), (1, "b")]
    assert map_parts(lambda *given: given, parts, -math.inf) == []
