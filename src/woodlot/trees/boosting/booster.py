"""A boosting run, which its caller advances some rounds at a time."""

import time
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from woodlot.parallel import share_tasks, thread_count
from woodlot.trees.boosting import state
from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.loop import GROW, N_STAGES, SET_VALUES, boost
from woodlot.trees.boosting.losses import Loss
from woodlot.trees.boosting.packing import pack_rounds
from woodlot.trees.boosting.state import BLOCK_ROWS, Rounds, Rows, Sample, Scratch
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.jit import Array, Record, new_record
from woodlot.trees.routing import MAX_LEAVES, MOVE, N_CODES
from woodlot.trees.simd import WIDTH, aligned_zeros

_BLOCKS_WORTH_A_THREAD = 6
# Threads share a round only while the calling one has lately run for this share of the time.
_LEAST_RUNNING_SHARE, _DELAY_DECAY = 0.75, 0.9
_CELLS_PER_CALL = 200_000_000
_ROUNDS_A_DRAW = 64
# Quantile loss weights a row by one over its residual, up to a limit that is renewed this often:
# a share of the mean residual, in which an outlier counts for only so much.
_ROUNDS_A_SPREAD, _SPREAD_SHARE, _OUTLIER_UNITS = 8, 0.35, 2.0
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
        noise_gain: A split changes the steps by the share of its gain that is beyond this, in
            the same units.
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
    noise_gain: float = 0.0
    left_out: tuple[int, ...] = ()


class Booster:
    """Boosts on the rows of positive weight, and keeps the scores of all rows up to date.

    Args:
        weights: Averaging about 1. Rows of weight 0 are held out.
        scores: (n_rows, n_outputs) to go on from, in place of the best constant.
    """

    def __init__(
        self,
        codes: CodedMatrix,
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
        self._rows = _new_rows(codes, loss, settings.max_leaves)
        self._rows.targets[: codes.n_rows], self._rows.terms[: codes.n_rows] = targets, weights
        self._scores = self._rows.scores.reshape(loss.n_outputs, -1)[:, : codes.n_rows]
        first = self._start if scores is None else scores
        self._scores.T[:] = (first - self._offset) / self._unit
        if scores is not None:
            self._start = np.zeros(loss.n_outputs)
        self._columns = np.delete(np.arange(len(codes.kinds)), list(settings.left_out))
        n_usable = len(self._columns)
        self._n_drawn = min(max(1, round(settings.column_share * n_usable)), n_usable)
        self._sample = _new_sample(len(self._rows.targets), self._n_drawn)
        self._scratch = _new_scratch(codes.kinds, self._n_drawn, settings.max_leaves)
        self._tree, self._seed = new_record(state.TREE), seed
        self._rules = _rules(loss, settings)
        self._history: list[Rounds] = []
        self._delay = 0.0
        self.n_rounds = 0

    def advance(self, n_rounds: int, n_jobs: int | None = 1) -> None:
        """Add `n_rounds` trees: the same ones on any number of threads."""
        stop = self.n_rounds + n_rounds
        # Short calls let Ctrl-C act.
        most = _CELLS_PER_CALL // self.codes.by_column.size + 1
        while self.n_rounds < stop:
            first = self.n_rounds % _ROUNDS_A_DRAW
            if first == 0:
                self._history.append(self._draw())
            count = min(most, stop - self.n_rounds, _ROUNDS_A_DRAW - first)
            if self.loss.kind == state.QUANTILE:
                if first % _ROUNDS_A_SPREAD == 0:
                    self._rules["spread"] = self._spread()
                count = min(count, _ROUNDS_A_SPREAD - first % _ROUNDS_A_SPREAD)
            self._run(first * N_STAGES, (first + count) * N_STAGES, n_jobs)
            self.n_rounds += count

    def _run(self, start: int, stop: int, n_jobs: int | None) -> None:
        working = self._sample, self._scratch, self._rules, self._tree, self._history[-1]
        run = partial(boost, self._rows, self.codes.kinds, *working)
        n_blocks = len(self._rows.blocks)
        n_threads = min(thread_count(n_jobs), n_blocks // _BLOCKS_WORTH_A_THREAD)
        if n_threads <= 1:
            run((start, stop), (0, n_blocks))
            return
        bounds = [n_blocks * i // (2 * n_threads) for i in range(2 * n_threads + 1)]
        for first in range(start, stop, N_STAGES):
            clock, cpu = time.perf_counter(), time.thread_time()
            # A stage takes about a millisecond, and a helper that loses its core holds it up for
            # several. So on a busy machine, or at a CPU quota, this thread is quicker alone.
            if self._delay > 0.0:
                run((first, first + N_STAGES), (0, n_blocks))
            else:
                for stage in range(N_STAGES):
                    shares = [(0, 0)] if stage in (GROW, SET_VALUES) else pairwise(bounds)
                    share_tasks(partial(run, (first + stage, first + stage + 1)), shares, n_threads)
            elapsed, running = time.perf_counter() - clock, time.thread_time() - cpu
            self._delay = _DELAY_DECAY * self._delay + _LEAST_RUNNING_SHARE * elapsed - running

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
        fields = zip(*self._history, strict=True)
        rounds = Rounds._make(np.concatenate(parts)[:n_rounds] for parts in fields)
        return pack_rounds(rounds, self.codes, self._unit, self._start)

    def _spread(self) -> float:
        rows = np.flatnonzero(self._rows.terms[: self.codes.n_rows])
        rows = rows[:: len(rows) // BLOCK_ROWS + 1]
        sizes = np.abs(self._rows.targets[rows] - self._scores[0, rows])
        return max(_SPREAD_SHARE * float(np.minimum(sizes, _OUTLIER_UNITS).mean()), 1e-6)

    def _draw(self) -> Rounds:
        n_outputs, n_leaves, usable = self.loss.n_outputs, self.settings.max_leaves, self._columns
        n_rounds = _ROUNDS_A_DRAW
        random = np.random.default_rng([self._seed, len(self._history)])
        seeds = random.integers(2**63, size=n_rounds)
        # Column by column, so that a further column leaves the other draws as they were.
        draws = random.random((n_outputs + len(usable), n_rounds)).T
        # With many classes, each tree's splits tell a random half of them from the rest.
        directions = draws[:, :n_outputs].argsort(axis=1) < n_outputs // 2
        return Rounds(
            np.ascontiguousarray(usable[draws[:, n_outputs:].argsort(axis=1)[:, : self._n_drawn]]),
            np.ascontiguousarray(directions, np.float32),
            seeds,
            np.empty(n_rounds, np.int64),
            np.zeros((n_rounds, n_leaves), state.SPLIT),
            np.empty((n_rounds, n_leaves), np.int64),
            np.empty((n_rounds, 1 + n_outputs, n_leaves), np.float32),
        )


def _rules(loss: Loss, settings: Settings) -> Record:
    fields = vars(settings).copy()
    del fields["column_share"], fields["left_out"]
    max_step = np.inf if loss.kind in (state.SQUARED, state.QUANTILE) else _MAX_LOG_STEP
    fields |= {"loss": loss.kind, "shape": loss.shape, "n_outputs": loss.n_outputs}
    return new_record(state.RULES, max_step=max_step, **fields)


def _new_rows(codes: CodedMatrix, loss: Loss, max_leaves: int) -> Rows:
    n_rows, n_terms = codes.by_column.shape[1], 1 + 2 * loss.n_outputs
    n_blocks, n_summed = -(-n_rows // BLOCK_ROWS), n_terms - (loss.kind == state.SQUARED)
    return Rows(
        codes=codes.by_column,
        targets=aligned_zeros(n_rows, np.float32),
        scores=aligned_zeros(loss.n_outputs * n_rows, np.float32),
        terms=aligned_zeros((n_terms + 2) * n_rows, np.float32),
        leaves=aligned_zeros(n_rows, np.uint8),
        sums=np.empty((n_blocks, n_summed, state.COPIES * max_leaves), np.float32),
        blocks=np.empty(n_blocks, state.BLOCK),
    )


def _new_sample(n_rows: int, n_columns: int) -> Sample:
    """Allocate for a sample of all rows: memory that is never touched costs nothing."""
    return Sample(
        drawn=np.empty(n_rows, np.uint32),
        codes=np.empty((n_rows, n_columns), np.uint8),
        terms=np.empty(2 * n_rows, np.float32),
        places=np.empty(2 * n_rows, np.uint32),
        pairs=np.empty(2 * n_rows, np.int64),
    )


def _new_scratch(kinds: Array, n_columns: int, max_leaves: int) -> Scratch:
    n_bins = int((np.sort(kinds["n_codes"])[-n_columns:] + WIDTH).sum())
    return Scratch(
        stream=np.empty(1, np.uint64),
        kinds=np.empty(n_columns, state.COLUMN),
        starts=np.empty(n_columns + 1, np.uint64),
        histogram=aligned_zeros(n_bins, np.int64),
        planes=aligned_zeros(2 * n_bins * max_leaves + WIDTH),
        ratios=aligned_zeros(N_CODES, np.float32),
        goes_left=np.empty(N_CODES, np.uint8),
        leaves=np.empty(max_leaves, state.LEAF),
        moves=np.empty(max_leaves * N_CODES // 2, MOVE),
    )
