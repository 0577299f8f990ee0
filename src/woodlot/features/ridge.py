"""Ridge regressions for all cross-fit folds at once."""

from typing import Any

import numpy as np

from woodlot.arrays import Floats


def ridge_by_fold(
    design: Any, stack: Floats, penalties: Floats | float, diagonal: Floats, n_iterations: int
) -> Floats:
    """Return the weights (columns, by fold, outputs), by preconditioned conjugate gradients.

    `design` is a matrix or linear operator of the reference rows, and `stack` is as from
    `Training.weighted`. `penalties` and the preconditioner `diagonal` are (columns, by fold); an
    infinite diagonal leaves a column out. Each regression keeps its own step sizes, so no fold's
    weights depend on rows that it cannot see.
    """
    n_outputs, transposed = stack.shape[2] - 1, design.T
    seen, penalties, inverse = (
        np.repeat(np.broadcast_to(one, shape), n_outputs, axis=1).astype(stack.dtype)
        for one, shape in (
            (stack[:, :, 0], stack.shape[:2]),
            (np.where(np.isinf(diagonal), 0.0, penalties), diagonal.shape),
            (1 / diagonal, diagonal.shape),
        )
    )
    tiny = np.finfo(stack.dtype).tiny
    residual = transposed @ stack[:, :, 1:].reshape(len(stack), -1)
    weights, direction = np.zeros_like(residual), residual * inverse
    norm = np.einsum("wf,wf->f", residual, direction)
    for _ in range(n_iterations):
        product = transposed @ (seen * (design @ direction))
        product += penalties * direction
        step = norm / np.maximum(np.einsum("wf,wf->f", direction, product), tiny)
        weights += step * direction
        residual -= step * product
        scaled, previous = residual * inverse, norm
        norm = np.einsum("wf,wf->f", residual, scaled)
        direction *= norm / np.maximum(previous, tiny)
        direction += scaled
    return weights.reshape(*diagonal.shape, n_outputs)
