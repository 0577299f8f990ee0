import os
import subprocess
import sys
import threading

import pytest

from woodlot.parallel import share_tasks


def test_cores_are_counted_as_joblib_counts_them():
    script = "from woodlot.parallel import thread_count as n; print(n(None), n(-1), n(-2), n(3))"
    limited = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=limited, text=True)
    assert printed.split() == ["1", "1", "1", "3"]


def test_shared_tasks_run_once_each_even_when_nested():
    seen = []

    def outer(i):
        return share_tasks(lambda j: seen.append(10 * i + j) or 10 * i + j, range(10), 3)

    assert share_tasks(outer, range(10), 3) == [list(range(i, i + 10)) for i in range(0, 100, 10)]
    assert sorted(seen) == list(range(100))


def test_the_caller_does_not_wait_for_a_helper_that_is_not_free():
    has_begun, release = threading.Event(), threading.Event()

    def work(task):
        if task == "occupy the helper":
            has_begun.set()
            return release.wait(30)
        assert has_begun.wait(30)
        threads = share_tasks(lambda _: threading.get_ident(), range(4), 2)
        release.set()
        return set(threads)

    results = share_tasks(work, ["share more", "occupy the helper"], 2)
    assert results == [{threading.get_ident()}, True]


@pytest.mark.parametrize("failing", [0, 1, 5])
def test_an_error_in_a_shared_task_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError):
        share_tasks(lambda task: 1 / (task - failing), range(6), 2)
