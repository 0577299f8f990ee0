"""Learning a Gaussian process's kernel, by Adam on the marginal likelihood of batches of rows."""

from ctypes import CFUNCTYPE, byref, c_int64, c_void_p
from dataclasses import dataclass, replace

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import expit

from woodlot.arrays import Floats
from woodlot.blend.problem import Declined, Problem
from woodlot.blend.terms import halfway_to_rank
from woodlot.models.descent import Adam
from woodlot.runtime.neighbours import Space

_MAX_COLUMNS = 40
_N_KNOTS = 33
_MIN_MISSING_SHARE = 0.01
_LEARNING_RATE = 0.12
# Below this share of the signal's variance, a float32 Cholesky factorisation can fail.
_MIN_NOISE = 2e-4


@dataclass(frozen=True)
class Observations:
    """What a process is fitted to: `values`, (rows, outputs), with about unit variance."""

    values: Floats
    noise: Floats
    """Each row's variance, up to a factor."""


def learn_kernel(
    problem: Problem, observed: Observations, n_steps: int, batch_rows: int
) -> tuple[Space, Floats]:
    """Return the learned space, and each row's noise over the signal's variance."""
    unit, shares = _unit_space(problem)
    likelihood = MarginalLikelihood(unit, shares, observed)
    located, rng = unit.locate(problem.rows.matrix), np.random.default_rng(problem.seed)
    parameters, n_rows = likelihood.parameters, located.shape[1]
    start, adam = parameters.copy(), Adam(parameters, _LEARNING_RATE)
    for step in range(n_steps):
        problem.budget.require()
        batch = rng.choice(n_rows, min(n_rows, 30 * batch_rows), replace=False)
        # A sparse sample takes fine structure for noise, so every other batch is a neighbourhood.
        if step % 2 and n_rows > 2 * batch_rows:
            near = located[:, batch] * likelihood.scales
            batch = batch[likelihood.space.squared_distances(near[:, :1], near)[0].argsort()]
        batch = batch[:batch_rows]
        gradient = likelihood.gradient(located[:, batch], batch)
        # A unit normal prior around the starting scales, of which a batch bears its share.
        gradient[:-3] += (parameters - start)[:-3] * len(batch) / n_rows
        adam.step(gradient, min(1.0, 2 * (1 - step / n_steps)))
    return likelihood.space, likelihood.noise(slice(None))


class MarginalLikelihood:
    """Twice the negative log marginal likelihood, as a function of `parameters`.

    These are the logarithms of each axis's weight, of each axis's Manhattan term, of the signal's
    variance and of the noise's, and last the logit of the smoothness.
    """

    def __init__(self, unit: Space, shares: Floats, observed: Observations) -> None:
        self._unit, self._observed, self._n_axes = unit, observed, len(shares)
        self.parameters = np.r_[np.log(shares / 2), np.full(len(shares), -1.0), 0.0, -1.5, 0.0]

    @property
    def scales(self) -> Floats:
        """(axes, 1): what stretches the unit space's coordinates into those of `space`."""
        roots = np.exp(self.parameters[: self._n_axes] / 2)
        return np.where(self._unit.mismatch > 0, 1.0, roots)[:, None]

    @property
    def space(self) -> Space:
        """The kernel at the present parameters."""
        weights, manhattan = np.exp(self.parameters[:-3]).reshape(2, -1)
        axes, scales = self._unit.axes, self.scales
        stretched = axes.values * scales.repeat(_N_KNOTS, axis=0)
        return Space(
            replace(axes, values=stretched, if_missing=axes.if_missing * scales),
            self._unit.mismatch * weights,
            bandwidth=1.0,
            manhattan=manhattan * np.sqrt(weights),
            smoothness=float(expit(self.parameters[-1])),
        )

    def noise(self, rows: NDArray[np.intp] | slice) -> Floats:
        """Return the noise of some rows over the signal's variance."""
        ratio = np.exp(self.parameters[-2] - self.parameters[-3])
        return self._observed.noise[rows] * ratio + _MIN_NOISE

    def gradient(self, located: Floats, rows: NDArray[np.intp]) -> Floats:
        """Return the gradient on some rows, which are `located` in the unit space."""
        space, points, noise = self.space, located * self.scales, self.noise(rows)
        values = (self._observed.values[rows] / np.exp(self.parameters[-3] / 2)).astype(np.float32)
        distances = np.sqrt(space.squared_distances(points, points), dtype=np.float32)
        laplace = np.exp(-distances)
        bend, smoothness = distances * laplace, space.smoothness
        factor = cholesky(laplace + smoothness * bend, noise)
        solved = lapack.spotrs(factor, values)[0]

        # The slope in each covariance below the diagonal, which stands for its mirror image too.
        slopes = np.tril(_in_place("spotri", factor).T * values.shape[1] - np.dot(solved, solved.T))
        by_noise = slopes.diagonal() @ (noise - _MIN_NOISE)
        by_signal = values.size - np.vdot(values, solved) - by_noise
        by_smoothness = 2 * np.vdot(slopes, bend) * smoothness * (1 - smoothness)
        slopes *= laplace
        slopes *= (smoothness - 1) / np.maximum(distances, 1e-3) - smoothness
        by_square, by_manhattan = space.weighted_gaps(points, points, slopes).sum(axis=2)
        return np.r_[by_square + by_manhattan, by_manhattan, by_signal, by_noise, by_smoothness]


def cholesky(similarities: Floats, noise: Floats) -> Floats:
    """Return the upper factor of float32 `similarities` plus `noise`, overwriting the first."""
    similarities.flat[:: len(noise) + 1] += noise
    return _in_place("spotrf", np.asfortranarray(similarities.T, np.float32))


def _in_place(routine: str, upper: Floats) -> Floats:
    """Call LAPACK on an upper triangle. SciPy's wrappers would hold the GIL meanwhile."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", routine)
    size, failed = byref(c_int64(len(upper))), c_int64()
    CFUNCTYPE(None, *[c_void_p] * 5)(address)(b"U", size, upper.ctypes.data, size, byref(failed))
    if failed:
        raise Declined
    return upper


def _unit_space(problem: Problem) -> tuple[Space, Floats]:
    """Return axes along which two rows lie about 1 apart, and each one's share of importance.

    A number that is often missing has a second axis, which tells only that.
    """
    axes, no_knots = [], np.zeros(_N_KNOTS)
    for column, importance in zip(*problem.important_columns(_MAX_COLUMNS), strict=True):
        values = problem.rows.matrix[:, column]
        if problem.n_levels[column]:
            axes.append((column, 1.0, no_knots, no_knots, -1.0, importance))
            continue
        present = np.sort(values[np.isfinite(values)])
        if len(present) and present[0] < present[-1]:
            knots = np.quantile(present, np.linspace(0, 1, _N_KNOTS))
            places = halfway_to_rank(present, knots) / np.sqrt(2)
            axes.append((column, 0.0, knots, places, places[_N_KNOTS // 2], importance))
        if len(present) < (1 - _MIN_MISSING_SHARE) * len(values):
            axes.append((column, 0.0, no_knots, no_knots, 1.0, importance / 2))
    if not axes:
        raise Declined
    columns, mismatch, knots, places, if_missing, sizes = map(np.array, zip(*axes, strict=True))
    space, shares = Space.of(columns, mismatch, knots, places, 1.0), np.sqrt(sizes)
    curves = replace(space.axes, if_missing=if_missing[:, None])
    return replace(space, axes=curves), shares / shares.sum()
