"""Layers that predict from a row's distance to stored training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from woodlot.arrays import Floats, require_shapes
from woodlot.runtime.layers import Layer, require_columns, require_width
from woodlot.runtime.piecewise import OWN_TERMS, Curves
from woodlot.runtime.shapley import background_of, sampled_shapley
from woodlot.trees.attribution import Attribution
from woodlot.trees.jit import Array, frozen, kernel

_BLOCK_ROWS = 64
_TYPICAL_ROWS = 32


@dataclass(frozen=True, eq=False)
class Space:
    """Places rows so that a column counts in their distance as much as it matters.

    An axis adds `gap * (gap + manhattan)` to a squared distance if it is a number, and its
    `mismatch` if it is a category and the levels differ. With `r` the distance over `bandwidth`,
    the similarity is `exp(-r) * (1 + smoothness * r)`: Laplace's kernel at 0, Matérn's 3/2 at 1.
    """

    axes: Curves
    mismatch: Floats
    """For each axis; 0 marks a number."""
    bandwidth: float
    manhattan: Floats | None = None
    """For each axis; None is all zeros."""
    smoothness: float = 0.0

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

    def squared_distances(self, points: Floats, others: Floats) -> Floats:
        """Return (points, others) for two sets of located rows."""
        squares = np.zeros((points.shape[1], others.shape[1]))
        _add_squared_distances(frozen(points, float), frozen(others, float), *self._costs, squares)
        return squares

    def weighted_gaps(self, points: Floats, others: Floats, weights: Floats) -> Floats:
        """Sum each axis's parts of the squared distances, times `weights`, over `points`.

        Return (2, axes, others): the squared gaps or mismatches, then the Manhattan terms.
        """
        sums = np.zeros((2, *others.shape))
        points, others, weights = (frozen(array, float) for array in (points, others, weights))
        _add_weighted_gaps(points, others, weights, *self._costs, sums[0], sums[1])
        return sums

    def decay(self, squared_distances: Floats) -> Floats:
        """Turn squared distances into similarities, overwriting them."""
        ratios = np.sqrt(squared_distances, out=squared_distances)
        ratios *= -1 / self.bandwidth
        similarities = np.exp(ratios)
        ratios *= -self.smoothness
        ratios += 1
        return np.multiply(similarities, ratios, out=ratios)

    @cached_property
    def _costs(self) -> tuple[Floats, Floats]:
        manhattan = np.zeros(len(self.mismatch)) if self.manhattan is None else self.manhattan
        return frozen(self.mismatch, float), frozen(manhattan, float)


@dataclass(frozen=True, eq=False)
class Kernel(Layer):
    """`intercept` plus the similarities to `points`, (axes, points), times `coefficients`.

    With `centres`, (axes, cells), the points are cut into as many equal runs, and a row sees only
    the run of its nearest centre.
    """

    space: Space
    points: Floats
    coefficients: Floats
    intercept: Floats
    centres: Floats | None = None

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        return self._scores(self.space.locate(matrix))

    def width_after(self, width: int) -> int:
        space, centres = self.space, self.centres
        require_columns(space.axes.columns, width)
        n_axes, n_points = len(space.axes.columns), len(self.coefficients)
        require_shapes(
            mismatch=(space.mismatch, (n_axes,)),
            manhattan=(space.mismatch if space.manhattan is None else space.manhattan, (n_axes,)),
            points=(self.points, (n_axes, n_points)),
            coefficients=(self.coefficients, (n_points, *self.intercept.shape)),
        )
        if centres is not None:
            require_shapes(centres=(centres, (n_axes, centres.shape[-1])))
            require_width(centres.size > 0 and n_points % centres.shape[1] == 0)
        return len(self.intercept)

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        """Share each similarity's change from a typical row's by the change in squared distance.

        The shares add up, but are not Shapley values. A cell's typical row is its centre, and
        sampled Shapley values lead from the base to there.
        """
        space, located = self.space, self.space.locate(matrix)
        base, to_typical, _ = self._to_typical
        by_axis = np.empty((len(matrix), len(located), len(self.intercept)))
        for cell, rows in self._blocks(located):
            (points, coefficients), typical = self._cells[cell], self._typical_gaps[cell]
            squares, typical_squares = (
                space.squared_distances(points, located[:, rows]),
                typical.sum(0),
            )
            moved = squares - typical_squares[:, None]
            slopes = space.decay(squares) - space.decay(typical_squares)[:, None]
            slopes /= np.where(moved == 0, 1.0, moved)
            for output, column in enumerate(coefficients.T):
                weights = slopes * column[:, None]
                own = space.weighted_gaps(points, located[:, rows], weights).sum(axis=0)
                by_axis[rows, :, output] = (own - typical @ weights).T + to_typical[cell, :, output]
        owners = np.eye(matrix.shape[1])[:, space.axes.columns]
        return Attribution(base, owners @ by_axis, OWN_TERMS)

    def _scores(self, located: Floats) -> Floats:
        scores = np.empty((located.shape[1], len(self.intercept)))
        for cell, rows in self._blocks(located):
            points, coefficients = self._cells[cell]
            squares = self.space.squared_distances(located[:, rows], points)
            scores[rows] = self.space.decay(squares) @ coefficients
        return scores + self.intercept

    def _blocks(self, located: Floats) -> Iterator[tuple[int, Array]]:
        """Yield a cell and the positions of its rows, few enough to stay in the cache."""
        cells = np.zeros(located.shape[1], np.intp)
        if self.centres is not None:
            cells = self.space.squared_distances(self.centres, located).argmin(axis=0)
        for cell in np.flatnonzero(np.bincount(cells)).tolist():
            rows = np.flatnonzero(cells == cell)
            for start in range(0, len(rows), _BLOCK_ROWS):
                yield cell, rows[start : start + _BLOCK_ROWS]

    @cached_property
    def _cells(self) -> list[tuple[Floats, Floats]]:
        n_cells = 1 if self.centres is None else self.centres.shape[1]
        runs = (frozen(run, float) for run in np.split(self.points, n_cells, axis=1))
        return list(zip(runs, np.split(self.coefficients, n_cells), strict=True))

    @cached_property
    def _typical_gaps(self) -> list[Floats]:
        """For each cell, (axes, points): the parts of a typical row's squared distances."""
        spaced = self.points[:, :: max(self.points.shape[1] // _TYPICAL_ROWS, 1)]
        samples = [spaced] if self.centres is None else np.hsplit(self.centres, len(self._cells))
        return [
            self.space.weighted_gaps(
                sample, points, np.full((sample.shape[1], points.shape[1]), 1 / sample.shape[1])
            ).sum(axis=0)
            for sample, (points, _) in zip(samples, self._cells, strict=True)
        ]

    @cached_property
    def _to_typical(self) -> Attribution:
        """The base, and each axis's part in the way from there to each cell's typical row."""
        if self.centres is not None:
            background = background_of(self.points.T)
            return sampled_shapley(lambda rows: self._scores(rows.T), self.centres.T, background)
        base = self.space.decay(self._typical_gaps[0].sum(axis=0)) @ self.coefficients
        no_way = np.zeros((1, len(self.points), len(base)))
        return Attribution(base + self.intercept, no_way, OWN_TERMS)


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
def _add_squared_distances(
    points: Array, others: Array, mismatch: Array, manhattan: Array, sums: Array
) -> None:
    for row in range(points.shape[1]):
        for axis in range(len(mismatch)):
            here, cost, linear = points[axis, row], mismatch[axis], manhattan[axis]
            for other in range(others.shape[1]):
                gap = abs(others[axis, other] - here)
                sums[row, other] += cost * (gap != 0) if cost > 0 else gap * (gap + linear)


@kernel
def _add_weighted_gaps(
    points: Array,
    others: Array,
    weights: Array,
    mismatch: Array,
    manhattan: Array,
    squares: Array,
    sizes: Array,
) -> None:
    for row in range(points.shape[1]):
        for axis in range(len(mismatch)):
            here, cost, linear = points[axis, row], mismatch[axis], manhattan[axis]
            for other in range(others.shape[1]):
                gap, weight = abs(others[axis, other] - here), weights[row, other]
                if cost > 0:
                    squares[axis, other] += weight * cost * (gap != 0)
                else:
                    squares[axis, other] += weight * gap * gap
                    sizes[axis, other] += weight * gap * linear
