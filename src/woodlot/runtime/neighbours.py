"""Layers that predict from a row's distance to stored training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from woodlot.arrays import Floats, require_shapes
from woodlot.runtime.layers import Layer, require_columns, require_width
from woodlot.runtime.piecewise import OWN_TERMS, Curves
from woodlot.trees.attribution import Attribution
from woodlot.trees.jit import Array, frozen, kernel

_BLOCK_ROWS = 256
_TYPICAL_ROWS = 32


@dataclass(frozen=True, eq=False)
class Space:
    """Places rows so that a column counts in their distance as much as it matters."""

    axes: Curves
    mismatch: Floats
    """For each axis, the squared distance between two levels of a category; 0 marks a number."""
    bandwidth: float

    @classmethod
    def of(
        cls, columns: Array, mismatch: Floats, knots: Floats, places: Floats, bandwidth: float
    ) -> Self:
        """Place a level at its code, and a number by its `knots`: if missing, at the middle one."""
        is_level = mismatch > 0
        codes = np.arange(knots.shape[1]) * 2.0**31
        knots, places = (np.where(is_level[:, None], codes, one) for one in (knots, places))
        if_missing = np.where(is_level, -1.0, places[:, knots.shape[1] // 2])
        return cls(Curves.of(columns, knots, places, if_missing), mismatch, bandwidth)

    def locate(self, matrix: Floats) -> Floats:
        """Return (axes, rows)."""
        return self.axes.each(matrix)[:, :, 0].T

    def similarity(self, points: Floats, others: Floats) -> Floats:
        """Return the Laplace kernel between two sets of located rows."""
        squares = np.zeros((points.shape[1], others.shape[1]))
        points, others, mismatch = (frozen(x, np.float64) for x in (points, others, self.mismatch))
        _add_squared_distances(points, others, mismatch, squares)
        return self.decay(squares)

    def decay(self, squared_distances: Floats) -> Floats:
        """Overwrite squared distances with similarities."""
        distances = np.sqrt(squared_distances, out=squared_distances)
        return np.exp(np.multiply(distances, -1 / self.bandwidth, out=distances), out=distances)


@dataclass(frozen=True, eq=False)
class Kernel(Layer):
    """`intercept` plus the similarities to `points`, (axes, points), times `coefficients`."""

    space: Space
    points: Floats
    coefficients: Floats
    intercept: Floats

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        located = self.space.locate(matrix)
        scores = np.empty((len(matrix), len(self.intercept)))
        for start in range(0, len(matrix), _BLOCK_ROWS):
            near = self.space.similarity(located[:, start : start + _BLOCK_ROWS], self._points)
            scores[start : start + _BLOCK_ROWS] = near @ self.coefficients
        return scores + self.intercept

    def width_after(self, width: int) -> int:
        require_columns(self.space.axes.columns, width)
        n_axes, n_points = len(self.space.axes.columns), len(self.coefficients)
        require_shapes(
            mismatch=(self.space.mismatch, (n_axes,)),
            points=(self.points, (n_axes, n_points)),
            coefficients=(self.coefficients, (n_points, *self.intercept.shape)),
        )
        return len(self.intercept)

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        """Share each similarity's change from a typical row's by the change in squared distance.

        The shares add up, but are not Shapley values.
        """
        space, mismatch = self.space, self.space.mismatch[:, None]

        def squares(point: Floats) -> Floats:
            gaps = self.points - point[:, None]
            return np.where(mismatch > 0, mismatch * (gaps != 0), gaps**2)

        sample = self.points.T[:: max(self.points.shape[1] // _TYPICAL_ROWS, 1)]
        typical = np.asarray(sum(map(squares, sample))) / len(sample)
        typical_near = space.decay(typical.sum(axis=0))
        values = np.zeros((*matrix.shape, len(self.intercept)))
        for row, point in enumerate(space.locate(matrix).T):
            own = squares(point)
            moved = (own - typical).sum(axis=0)
            slope = (space.decay(own.sum(axis=0)) - typical_near) / np.where(moved == 0, 1.0, moved)
            values[row, space.axes.columns] = ((own - typical) * slope) @ self.coefficients
        return Attribution(typical_near @ self.coefficients + self.intercept, values, OWN_TERMS)

    @cached_property
    def _points(self) -> Floats:
        return frozen(self.points, np.float64)


@dataclass(frozen=True, eq=False)
class Neighbours(Layer):
    """The mean of `values` over the `count` nearest of `points`, (points, inputs).

    With `n_classes`, the values are class codes, and the outputs are each class's votes.
    """

    points: Floats
    values: Floats
    count: int
    n_classes: int = 0

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        # A distance that overflows would find no neighbour.
        _, nearest = self._index.query(
            matrix.clip(-1e100, 1e100), np.arange(min(self.count, len(self.values))) + 1
        )
        found = self.values[nearest]
        if not self.n_classes:
            return found.mean(axis=1, keepdims=True)
        votes = np.zeros((len(matrix), self.n_classes))
        np.add.at(votes, (np.arange(len(matrix))[:, None], found.astype(np.intp)), 1.0)
        return votes

    def width_after(self, width: int) -> int:
        require_width(self.count > 0, self.points.shape == (*self.values.shape, width))
        return self.n_classes or 1

    @cached_property
    def _index(self) -> Any:
        # A tree settles ties row by row; batched matrix products would round them by batch size.
        from scipy.spatial import KDTree

        return KDTree(self.points)


@kernel
def _add_squared_distances(points: Array, others: Array, mismatch: Array, sums: Array) -> None:
    for row in range(points.shape[1]):
        for axis in range(len(mismatch)):
            here, cost = points[axis, row], mismatch[axis]
            for other in range(others.shape[1]):
                gap = others[axis, other] - here
                sums[row, other] += cost * (gap != 0) if cost > 0 else gap * gap
