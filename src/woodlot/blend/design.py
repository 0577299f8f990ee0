"""A linear model's design matrix, whose indicators of rare levels are kept sparse."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from woodlot.arrays import Floats

_MAX_SPARSE_SHARE = 0.05
_MIN_SPARSE_CELLS = 100_000


@dataclass(frozen=True)
class Design:
    """The columns of `dense`, and then any of `sparse`."""

    dense: NDArray[Any]
    sparse: csr_array | None = None

    @classmethod
    def of(cls, values: NDArray[Any]) -> tuple[Self, Floats]:
        """Split columns that come commonest first. Return too what was taken off to centre each."""
        is_set = values != 0
        is_dense = np.count_nonzero(is_set, axis=0) > _MAX_SPARSE_SHARE * len(values)
        n_dense, sparse = np.flatnonzero(is_dense).max(initial=0) + 1, None
        if values[:, n_dense:].size < _MIN_SPARSE_CELLS:
            n_dense = values.shape[1]
        else:
            rare = values[:, n_dense:]
            cells = np.divmod(np.flatnonzero(is_set[:, n_dense:]), rare.shape[1])
            sparse = csr_array((rare[cells], cells), rare.shape)
        centre = np.zeros(values.shape[1])
        centre[:n_dense] = values[:, :n_dense].mean(axis=0, dtype=np.float64)
        return cls(values[:, :n_dense] - centre[:n_dense].astype(values.dtype), sparse), centre

    @property
    def n_terms(self) -> int:
        """The number of columns."""
        return int(self.dense.shape[1] + (0 if self.sparse is None else self.sparse.shape[1]))

    def take(self, rows: NDArray[Any]) -> "Design":
        """Return a copy of some rows."""
        return Design(self.dense[rows], None if self.sparse is None else self.sparse[rows])

    def times(self, coefficients: Floats) -> Floats:
        """Return each row's sums of its terms times `coefficients`, which are (terms, outputs)."""
        first, rest = np.split(coefficients.astype(self.dense.dtype), [self.dense.shape[1]])
        return self.dense @ first + (0 if self.sparse is None else self.sparse @ rest)

    def products(self, values: Floats) -> Floats:
        """Return each term's sums over the rows, times `values`, which are (rows, outputs)."""
        values = values.astype(self.dense.dtype)
        return np.vstack([one.T @ values for one in (self.dense, self.sparse) if one is not None])

    def moments(self, aim: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the terms' weighted means and, around those, their products with all and `aim`."""
        roots = np.sqrt(weights)
        dense = np.column_stack([np.ones(len(aim)), aim, self.dense]) * roots[:, None]
        gram = dense.T @ dense
        if self.sparse is not None:
            sparse = diags_array(roots) @ self.sparse
            across = sparse.T @ dense
            gram = np.block([[gram, across.T], [across, (sparse.T @ sparse).toarray()]])
        means = gram[0] / gram[0, 0]
        gram -= np.outer(means, gram[0])
        return means[2:], gram[2:, 2:], gram[2:, 1]
