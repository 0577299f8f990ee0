import math

from woodlot.parallel import map_parts, thread_count, work_alone


def test_a_task_of_a_cluster_keeps_to_one_thread():
    assert (work_alone(thread_count, 8), thread_count(8)) == (1, 8)


def test_parts_come_in_order_until_the_deadline():
    parts = [lambda: "a", lambda: "b"]

    assert map_parts(lambda *given: given, parts, math.inf) == [(0, "a"), (1, "b")]
    assert map_parts(lambda *given: given, parts, -math.inf) == []
