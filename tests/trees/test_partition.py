import numba
import numpy as np
import pytest

from woodlot.trees.growing.splitting import _partition_rows, partition
from woodlot.trees.growing.state import STATE, new_sample
from woodlot.trees.jit import new_record


@numba.njit
def move(sample, keys, node, n_left, row_by_row):
    """Processors with AVX-512 would otherwise never run the loop that all others use."""
    left = node.start + len(sample.rows) // 2
    if row_by_row:
        _partition_rows(sample, keys, node, np.uint64(left), np.uint64(left + n_left))
    else:
        partition(sample, keys, node, n_left)


@pytest.mark.parametrize("row_by_row", [False, True])
def test_rows_move_in_order_and_leave_their_neighbours_alone(row_by_row):
    rng = np.random.default_rng(0)
    for n_rows in range(1, 70):
        sample, keys = new_sample(80), rng.integers(5, size=100, dtype=np.uint32)
        for array in sample:
            array[:] = rng.permutation(len(array))
        node = new_record(STATE, start=3, n_rows=n_rows, key_offset=7, low=1, high=2)
        goes_left = np.isin(keys[7 : 7 + n_rows], [1, 2])
        expected = np.array(sample)
        order = 3 + np.argsort(~goes_left, kind="stable")
        expected[:, 3 + len(sample.rows) // 2 :][:, :n_rows] = expected[:, order]
        move(sample, keys, node, goes_left.sum(), row_by_row)
        np.testing.assert_array_equal(sample, expected)
