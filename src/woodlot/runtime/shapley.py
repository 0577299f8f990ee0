"""Shapley values of any function, estimated from its outputs alone."""

from collections.abc import Callable

import numpy as np

from woodlot.arrays import Floats
from woodlot.trees.attribution import Attribution

N_BACKGROUND_ROWS = 16
_CELLS_A_CALL = 2_000_000


def sampled_shapley(
    function: Callable[[Floats], Floats], matrix: Floats, background: Floats
) -> Attribution:
    """Turn each background row into each row of `matrix`, one column at a time.

    Every background row has one fixed order of columns, and every second order reverses the one
    before it. The steps add up exactly, and a column that `function` ignores gets nothing.
    """
    n_starts, n_columns = background.shape
    turns = np.random.default_rng(0).random((n_starts, n_columns)).argsort(axis=1)
    turns[1::2] = n_columns - 1 - turns[: n_starts - 1 : 2]
    is_changed = turns[:, None, :] <= np.arange(n_columns)[:, None]
    starts = function(background)
    values = np.empty((*matrix.shape, starts.shape[1]))
    n_rows = max(_CELLS_A_CALL // is_changed.size, 1)
    for first in range(0, len(matrix), n_rows):
        mixed = np.where(
            is_changed, matrix[first : first + n_rows, None, None], background[:, None]
        )
        outputs = function(mixed.reshape(-1, n_columns)).reshape(*mixed.shape[:3], -1)
        steps = np.diff(outputs - starts[:, None], axis=2, prepend=0.0)
        by_column = np.take_along_axis(steps, turns[None, :, :, None], axis=2)
        values[first : first + n_rows] = by_column.mean(axis=1)
    return Attribution(starts.mean(axis=0), values, "sampled Shapley values")


def background_of(matrix: Floats) -> Floats:
    """Return evenly spaced rows."""
    return matrix[:: -(-len(matrix) // N_BACKGROUND_ROWS)].copy()
