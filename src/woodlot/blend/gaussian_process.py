"""A Gaussian process, which predicts from a row's similarity to the training rows.

It is smooth where trees are steps. Its cost is cubic in the rows, so a longer table is cut into
overlapping cells, and each cell is solved by itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from woodlot.arrays import Floats
from woodlot.blend.design import Design
from woodlot.blend.length_scales import Observations, cholesky, learn_kernel
from woodlot.blend.penalised import fit_logistic, mean_correction, training_sets
from woodlot.blend.problem import Declined, OutOfFold, Predictor, Problem, class_link
from woodlot.parallel import map_threads
from woodlot.runtime.layers import LinkName, apply_link, linked
from woodlot.runtime.neighbours import Kernel, Space

_KMEANS_ROUNDS = 6
_ROWS_TO_JUDGE = 2_500

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class ProcessSettings:
    """How much work a process gets. A table of up to twice `cell_rows` is solved exactly."""

    n_steps: int = 50
    batch_rows: int = 300
    cell_rows: int = 1_200


class _Readout(NamedTuple):
    """From the process's outputs to predictions: a matrix, a shift and a link."""

    matrix: Floats
    shift: Floats
    link: LinkName

    def apply(self, outputs: Floats) -> Floats:
        return apply_link(outputs @ self.matrix + self.shift, self.link)


def try_process(problem: Problem, settings: ProcessSettings, log_link: bool = False) -> OutOfFold:
    """Learn a kernel, then solve it for every fold. `log_link` needs a target above zero."""
    observed = _observe(problem, log_link)
    space, noise = learn_kernel(problem, observed, settings.n_steps, settings.batch_rows)
    points = space.locate(problem.rows.matrix)
    centres, cells, homes = _cut_into_cells(space, points, settings.cell_rows, problem.seed)
    n_rows, sets = len(homes), training_sets(problem)
    is_trained = [np.bincount(train, minlength=n_rows) > 0 for train in sets]
    coefficients = np.zeros((len(sets), *cells.shape, observed.values.shape[1]))
    outputs = np.zeros(observed.values.shape)

    def similarities(rows: Positions, others: Positions) -> Floats:
        squares = space.squared_distances(points[:, rows], points[:, others])
        return space.decay(squares.astype(np.float32))

    def solve_cell(cell: int) -> None:
        rows = cells[cell]
        among = similarities(rows, rows)

        def solve(fold: int) -> None:
            problem.budget.require()
            if len(at := np.flatnonzero(is_trained[fold][rows])):
                factor = cholesky(among.take(at, axis=0).take(at, axis=1), noise[rows[at]])
                coefficients[fold, cell, at] = lapack.spotrs(factor, observed.values[rows[at]])[0]

        map_threads(solve, range(len(sets)), problem.n_jobs if len(cells) == 1 else 1)
        for fold, (_, test) in enumerate(problem.folds):
            test = test[homes[test] == cell]
            near = among[test] if len(cells) == 1 else similarities(test, rows)
            outputs[test] = near @ coefficients[fold, cell].astype(np.float32)

    # A few cells show whether the rest are worth solving.
    tested = problem.tested
    n_probed = min(-(-len(cells) * _ROWS_TO_JUDGE // len(tested)), len(cells))
    map_threads(solve_cell, range(n_probed), problem.n_jobs)
    if n_probed < len(cells) and len(at := np.flatnonzero(homes[tested] < n_probed)):
        probe = _fit_readout(problem, outputs, tested[at], log_link)
        if not problem.is_helped_by(probe.apply(outputs[tested[at]]), at):
            raise Declined
    map_threads(solve_cell, range(n_probed, len(cells)), problem.n_jobs)

    readout, stored = _fit_readout(problem, outputs, tested, log_link), points[:, cells.ravel()]
    models: list[Predictor] = [
        linked(readout.link, Kernel(space, stored, each @ readout.matrix, readout.shift, centres))
        for each in coefficients.reshape(len(sets), cells.size, -1)
    ]
    return OutOfFold(readout.apply(outputs[tested]), models[-1], problem.by_fold(models))


def _observe(problem: Problem, log_link: bool) -> Observations:
    values, mean, spread = problem.numeric_target(log_link)
    return Observations((values - mean) / spread, 1 / problem.rows.weights.clip(1e-6))


def _fit_readout(problem: Problem, outputs: Floats, rows: Positions, log_link: bool) -> _Readout:
    """Fit what is free in the readout on the held-out outputs of `rows`."""
    y, weights, outputs = problem.rows.y[rows], problem.rows.weights[rows], outputs[rows]
    if problem.n_classes:
        terms = fit_logistic(Design(outputs), y, weights, problem.n_classes, penalty=0.1)
        return _Readout(terms[:-1], terms[-1], class_link(problem.n_classes))
    _, mean, spread = problem.numeric_target(log_link)
    if log_link:
        mean = mean + mean_correction(y, outputs[:, 0] * spread + mean, weights)
    return _Readout(np.array([[spread]]), mean, "log" if log_link else "identity")


def _cut_into_cells(
    space: Space, points: Floats, cell_rows: int, seed: int
) -> tuple[Floats | None, Positions, Positions]:
    """Cluster by k-means. Return the centres, each cell's rows and each row's nearest centre.

    About half of a cell's rows are its own, and the rest are those nearest to its border.
    """
    n_rows = points.shape[1]
    if n_rows <= 2 * cell_rows:
        return None, np.arange(n_rows)[None], np.zeros(n_rows, np.intp)
    rng, levels = np.random.default_rng(seed), np.flatnonzero(space.mismatch > 0)
    centres = points[:, rng.choice(n_rows, -(-2 * n_rows // cell_rows), replace=False)]
    for _ in range(_KMEANS_ROUNDS):
        homes = space.squared_distances(centres, points).argmin(axis=0)
        groups = [points[:, homes == cell] for cell in np.unique(homes)]
        centres = np.column_stack([group.mean(axis=1) for group in groups])
        for axis in levels:
            # The code of a missing level is -1.
            centres[axis] = [np.bincount(one[axis].astype(int) + 1).argmax() - 1 for one in groups]
    squares = space.squared_distances(centres, points)
    beyond_border = squares - 0.999 * squares.min(axis=0)
    cells = np.sort(beyond_border.argpartition(cell_rows, axis=1)[:, :cell_rows], axis=1)
    return centres, cells, squares.argmin(axis=0)
