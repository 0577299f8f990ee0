"""A boosting run, which its caller advances some rounds at a time."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from woodlot.parallel import map_threads, thread_count
from woodlot.trees.boosting import state
from woodlot.trees.boosting.codes import Codes
from woodlot.trees.boosting.loop import GROW, N_STAGES, SET_VALUES, boost
from woodlot.trees.boosting.losses import Loss
from woodlot.trees.boosting.packing import pack_rounds
from woodlot.trees.boosting.state import BLOCK_ROWS, Rounds, Rows, Sample, Scratch
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.jit import Array, new_record
from woodlot.trees.routing import MAX_LEAVES, MOVE, N_CODES
from woodlot.trees.simd import WIDTH, aligned_zeros

_BLOCKS_WORTH_A_THREAD = 6
_CELLS_PER_CALL = 200_000_000
_MOST_ROUNDS_PER_CALL = 25
# On a logarithmic scale, a Newton step from a tiny hessian would overshoot without bound.
_MAX_LOG_STEP = 4.0


@dataclass(frozen=True)
class Settings:
    """How each tree is grown.

    Attributes:
        free_leaves: Beyond this many leaves, a split must gain clearly more than noise would.
        min_leaf: The least rows in a leaf, estimated from its share of the hessian.
        row_share, column_share: The shares that each tree's splits are chosen on.
        random_cuts: Try a number only around one random quantile of each leaf.
        group_penalty: What a split into groups of levels forfeits for each level beyond two, in
            gains of a split on noise. If it is infinite, levels split off one at a time.
        left_out: Columns that no tree may use.
    """

    learning_rate: float = 0.1
    max_leaves: int = 31
    free_leaves: int = MAX_LEAVES
    max_depth: int = MAX_LEAVES
    min_leaf: float = 20
    l2: float = 0.0
    row_share: float = 1.0
    column_share: float = 1.0
    random_cuts: bool = False
    group_penalty: float = 1.0
    left_out: tuple[int, ...] = ()


class Booster:
    """Boosts on the rows of positive weight, and keeps the scores of all rows up to date.

    Args:
        weights: Averaging about 1. Rows of weight 0 are held out.
        scores: (n_rows, n_outputs) to go on from, in place of the best constant.
    """

    def __init__(
        self,
        codes: Codes,
        targets: Array,
        weights: Array,
        loss: Loss,
        settings: Settings,
        seed: int,
        scores: Array | None = None,
    ) -> None:
        targets = np.asarray(targets, np.float64)
        self.codes, self.loss, self.settings, self._targets = codes, loss, settings, targets
        self._start = loss.best_constant(targets, weights)
        targets, self._offset, self._unit = loss.standardise(targets, weights, self._start)
        self._rows = _new_rows(codes, loss.n_outputs, settings.max_leaves)
        self._rows.targets[: codes.n_rows], self._rows.terms[: codes.n_rows] = targets, weights
        self._scores = self._rows.scores.reshape(loss.n_outputs, -1)[:, : codes.n_rows]
        self._scores.T[:] = (
            (self._start if scores is None else scores) - self._offset
        ) / self._unit
        if scores is not None:
            self._start = np.zeros(loss.n_outputs)
        self._columns = np.delete(np.arange(len(codes.kinds)), list(settings.left_out))
        self._sample = _new_sample(len(self._rows.targets))
        self._scratch = _new_scratch(codes.kinds, settings.max_leaves)
        self._tree, self._random = new_record(state.TREE), np.random.default_rng(seed)
        is_linear = loss.kind in (state.SQUARED, state.QUANTILE)
        self._rules = new_record(
            state.RULES,
            loss=loss.kind,
            shape=loss.shape,
            n_outputs=loss.n_outputs,
            max_step=np.inf if is_linear else _MAX_LOG_STEP,
            **{
                name: value
                for name, value in vars(settings).items()
                if name in (state.RULES.names or ())
            },
        )
        self._history: list[Rounds] = []
        self.n_rounds = 0

    def advance(self, n_rounds: int, n_jobs: int | None = 1) -> None:
        """Add `n_rounds` trees: the same ones on any number of threads."""
        # Short calls let Ctrl-C act, and keep the typical residual up to date.
        step = int(np.clip(_CELLS_PER_CALL // self.codes.by_row.size, 1, _MOST_ROUNDS_PER_CALL))
        for done in range(0, n_rounds, step):
            self._run(min(step, n_rounds - done), n_jobs)

    def _run(self, n_rounds: int, n_jobs: int | None) -> None:
        if self.loss.kind == state.QUANTILE:
            self._rules["spread"] = self._typical_residual()
        rounds, n_blocks = self._draw(n_rounds), len(self._rows.blocks)
        working = self._sample, self._scratch, self._rules, self._tree
        run = partial(boost, self._rows, self.codes.kinds, *working, rounds)
        n_threads = min(thread_count(n_jobs), n_blocks // _BLOCKS_WORTH_A_THREAD)
        if n_threads <= 1:
            run((0, n_rounds * N_STAGES), (0, n_blocks))
        else:
            shares = list(pairwise(n_blocks * i // n_threads for i in range(n_threads + 1)))
            for step in range(n_rounds * N_STAGES):
                is_shared = step % N_STAGES not in (GROW, SET_VALUES)
                map_threads(
                    partial(run, (step, step + 1)), shares if is_shared else [(0, 0)], n_threads
                )
        self._history.append(rounds)
        self.n_rounds += n_rounds

    def scores(self, rows: Array | slice) -> Array:
        """Return the (n_outputs, n_rows) scores of some rows, to about six digits."""
        return self._scores[:, rows].astype(np.float64) * self._unit + self._offset

    def loss_on(self, rows: Array, weights: Array) -> float:
        """Return the weighted mean loss of some rows."""
        losses = self.loss.of_rows(self._targets[rows], self.scores(rows))
        return float(losses @ (weights / weights.sum()))

    def gains(self, n_rounds: int) -> Array:
        """Return the sum of each column's gains in the first `n_rounds` trees."""
        splits = np.concatenate([rounds.splits for rounds in self._history])[:n_rounds].ravel()
        return np.bincount(splits["column"], splits["gain"], len(self.codes.kinds))

    def ensemble(self, n_rounds: int) -> Ensemble:
        """Return the first `n_rounds` trees, with the starting constant added to the first."""
        rounds = Rounds(
            *(np.concatenate(part)[:n_rounds] for part in zip(*self._history, strict=True))
        )
        return pack_rounds(rounds, self.codes, self._unit, self._start)

    def _typical_residual(self) -> float:
        rows = np.flatnonzero(self._rows.terms[: self.codes.n_rows])
        rows = rows[:: len(rows) // BLOCK_ROWS + 1]
        sizes = np.abs(self._rows.targets[rows] - self._scores[0, rows])
        return max(float(np.median(sizes)), 0.01 * float(sizes.mean()), 1e-6)

    def _draw(self, n_rounds: int) -> Rounds:
        n_outputs, n_leaves, usable = self.loss.n_outputs, self.settings.max_leaves, self._columns
        draws = self._random.random((n_rounds, len(usable) + n_outputs + 1))
        n_drawn = max(1, round(self.settings.column_share * len(usable)))
        chosen = usable[draws[:, : len(usable)].argsort(axis=1)[:, :n_drawn]]
        is_drawn = np.zeros((n_rounds, len(self.codes.kinds)), np.bool_)
        is_drawn[np.arange(n_rounds)[:, None], chosen] = True
        # With many classes, each tree's splits tell a random half of them from the rest.
        directions = draws[:, len(usable) : -1].argsort(axis=1) < n_outputs // 2
        return Rounds(
            is_drawn,
            np.ascontiguousarray(directions, np.float32),
            (draws[:, -1] * 2.0**53).astype(np.int64) * 0x5851F42D4C957F2D,
            np.empty(n_rounds, np.int64),
            np.zeros((n_rounds, n_leaves), state.SPLIT),
            np.empty((n_rounds, n_leaves), np.int64),
            np.empty((n_rounds, 1 + n_outputs, n_leaves), np.float32),
        )


def _new_rows(codes: Codes, n_outputs: int, max_leaves: int) -> Rows:
    n_rows, n_summed = len(codes.by_row), 1 + 2 * n_outputs
    n_blocks = -(-n_rows // BLOCK_ROWS)
    return Rows(
        codes.by_column,
        codes.by_row,
        aligned_zeros(n_rows, np.float32),
        aligned_zeros(n_outputs * n_rows, np.float32),
        aligned_zeros((n_summed + 2) * n_rows, np.float32),
        aligned_zeros(n_rows, np.uint8),
        np.empty((n_blocks, n_summed, state.COPIES * max_leaves), np.float32),
        np.empty(n_blocks, state.BLOCK),
    )


def _new_sample(n_rows: int) -> Sample:
    halves = np.empty(2 * n_rows, np.uint32), np.empty(2 * n_rows, np.int64)
    return Sample(*halves, np.empty(n_rows, np.uint32), aligned_zeros(2 * n_rows, np.float32))


def _new_scratch(kinds: Array, max_leaves: int) -> Scratch:
    n_bins = int((kinds["n_codes"] + WIDTH).sum())
    return Scratch(
        stream=np.empty(1, np.uint64),
        columns=np.empty(len(kinds), np.uint32),
        starts=np.empty(len(kinds) + 1, np.uint64),
        histogram=aligned_zeros(n_bins, np.int64),
        planes=aligned_zeros(2 * n_bins * max_leaves + WIDTH),
        ratios=aligned_zeros(N_CODES, np.float32),
        goes_left=np.empty(N_CODES, np.uint8),
        leaves=np.empty(max_leaves, state.LEAF),
        moves=np.empty(max_leaves * N_CODES // 2, MOVE),
    )
