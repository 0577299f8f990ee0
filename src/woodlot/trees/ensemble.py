"""Trees packed for prediction and storage."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from woodlot.errors import WoodlotError
from woodlot.parallel import share_tasks, thread_count
from woodlot.trees.batch import Router
from woodlot.trees.jit import Array, frozen, is_worth_compiling
from woodlot.trees.nodes import (
    CENTRE,
    COLUMN_SHIFT,
    COVER,
    IMPURITY,
    LEVEL_LIST,
    LOW_HALF,
    NODE,
    Packed,
    leaf_values,
)
from woodlot.trees.packing import are_sound, pack, unpack
from woodlot.trees.routing import MAX_LEAVES, ROUTED_ROWS
from woodlot.trees.simd import WIDTH
from woodlot.trees.tree import Tree
from woodlot.trees.walking import walk_block, walk_uncompiled

_BLOCK_BYTES = 1 << 21
# Converting trees to moves costs about as much as walking this many rows through them.
_ROWS_WORTH_ROUTING = 2_000
_SECONDS_A_WALK_UNCOMPILED = 2e-7
_ROUTERS: "WeakKeyDictionary[Ensemble, Router]" = WeakKeyDictionary()
_NO_SKIPS = np.empty((0, 0), np.uint8)
_NO_SUMS = np.empty((0, 0))
_NO_LEAVES = np.empty((0, 0), np.int64)


@dataclass(eq=False, repr=False)
class Ensemble:
    """Any number of trees over the same columns, whose leaf values are averaged or summed.

    Matrices are (n_rows, n_columns): NaN is missing, and a category holds codes from 0.

    Attributes:
        nodes: (n_nodes, 2) int64, laid out as `woodlot.trees.nodes` describes.
        stats: For each node its cover and, if known, its rows, impurity and value.
        values: (n_values, n_outputs): the leaves' values.
        listed_levels: The runs of levels that nodes on large categories point into.
        node_starts, value_starts: Where each tree starts, and the last one ends.
        n_levels: Each column's number of levels; 0 for a number.
        average: Whether trees are averaged, as in a forest, or summed, as in boosting.
    """

    nodes: Array
    stats: Array
    values: Array
    listed_levels: Array
    node_starts: Array
    value_starts: Array
    n_levels: Array
    average: bool

    @classmethod
    def from_trees(cls, trees: Iterable[Tree], n_levels: Array, average: bool) -> "Ensemble":
        """Pack `trees`. Their nodes may be numbered anew."""
        n_levels = np.array(n_levels, np.int64)
        nodes, stats, values, listed, node_starts, value_starts = pack(list(trees), n_levels)
        return cls(nodes, stats, values, listed, node_starts, value_starts, n_levels, average)

    @classmethod
    def merge(cls, parts: Sequence["Ensemble"]) -> "Ensemble":
        """Join ensembles, in order. The result is the same however the trees were divided."""
        first = parts[0]
        if len(parts) == 1:
            return first
        for part in parts[1:]:
            if (part.average, part.n_outputs) != (first.average, first.n_outputs) or not (
                np.array_equal(part.n_levels, first.n_levels)
            ):
                raise WoodlotError("Only trees over the same columns and classes can be merged.")
        # Keep the statistics that every part has.
        width = min(part.stats.shape[1] for part in parts)
        joiner = Joiner(sum(part.n_trees for part in parts))
        for position, part in enumerate(parts):
            joiner.add(position, replace(part, stats=part.stats[:, :width]))
        return joiner.finish()

    def __repr__(self) -> str:
        return f"Ensemble({self.n_trees} trees, {len(self.nodes)} nodes)"

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.node_starts) - 1

    @property
    def n_outputs(self) -> int:
        """The number of classes, or 1."""
        return int(self.values.shape[1])

    @property
    def packed(self) -> Packed:
        """The arrays as kernels take them."""
        rest = self.values, self.listed_levels, self.node_starts, self.value_starts
        return Packed(frozen(self.nodes).view(NODE)[:, 0], *map(frozen, rest))

    def single(self, index: int) -> "Ensemble":
        """Return an ensemble of one tree that shares this one's memory."""
        index = range(self.n_trees)[index]
        nodes, values = self.node_starts[index : index + 2], self.value_starts[index : index + 2]
        return Ensemble(
            self.nodes[slice(*nodes)],
            self.stats[slice(*nodes)],
            self.values[slice(*values)],
            self.listed_levels,
            nodes - nodes[0],
            values - values[0],
            self.n_levels,
            self.average,
        )

    def tree(self, index: int) -> Tree:
        """Return one tree as plain arrays, numbered as `apply` numbers its leaves."""
        one = self.single(index)
        return unpack(one.packed, one.stats, one.n_levels)

    def trees(self) -> Iterator[Tree]:
        """Yield each tree as plain arrays."""
        return map(self.tree, range(self.n_trees))

    def predict(self, matrix: Array, n_jobs: int | None = None) -> Array:
        """Return (n_rows, n_outputs). A row's bits do not depend on the batch or the threads."""
        sums = self.sum_values(matrix, n_jobs)
        if self.average:
            sums /= self.n_trees
        return sums

    def sum_values(self, matrix: Array, n_jobs: int | None, skipped: Array = _NO_SKIPS) -> Array:
        """Sum the trees' values. `skipped` has, tree by tree, packed bits of rows to leave out."""
        self._check_width(matrix)
        sums = np.zeros((len(matrix), self.n_outputs))
        seconds = len(matrix) * self.n_trees * _SECONDS_A_WALK_UNCOMPILED
        is_large = len(matrix) >= _ROWS_WORTH_ROUTING and not len(skipped)
        if is_large and np.diff(self.node_starts).max() < 2 * MAX_LEAVES:
            self._route(matrix, n_jobs, sums)
        elif len(skipped) or is_worth_compiling(walk_block, seconds):
            self._walk(matrix, n_jobs, skipped, sums, _NO_LEAVES)
        else:
            leaves = walk_uncompiled(self.packed, np.asarray(matrix, np.float64))
            for values in leaf_values(self.packed, np.arange(self.n_trees)[:, None], leaves):
                sums += values
        return sums

    def apply(self, matrix: Array, n_jobs: int | None = None) -> Array:
        """Return (n_rows, n_trees): the leaf that each row reaches in each tree."""
        self._check_width(matrix)
        leaves = np.empty((len(matrix), self.n_trees), np.int64)
        self._walk(matrix, n_jobs, _NO_SKIPS, _NO_SUMS, leaves)
        return leaves

    def _check_width(self, matrix: Array) -> None:
        if matrix.ndim != 2 or matrix.shape[1] != len(self.n_levels):
            raise WoodlotError(f"The trees need {len(self.n_levels)} columns, not {matrix.shape}.")

    def _walk(
        self, matrix: Array, n_jobs: int | None, skipped: Array, sums: Array, leaves: Array
    ) -> None:
        packed = self.packed
        if 0 < len(packed.listed_levels) < WIDTH:
            packed = packed._replace(listed_levels=frozen(np.resize(packed.listed_levels, WIDTH)))

        def walk(rows: slice) -> None:
            block = frozen(matrix[rows], np.float64).view(np.int64)
            skips = frozen(skipped[:, rows.start // 8 : rows.stop // 8])
            walk_block(packed, block, skips, sums[rows], leaves[rows])

        self._for_blocks(walk, matrix, n_jobs, unit=8, most_walks=4_000_000)

    def _route(self, matrix: Array, n_jobs: int | None, sums: Array) -> None:
        router = _ROUTERS.get(self) or _ROUTERS.setdefault(self, Router.of(self.packed))

        def route(rows: slice) -> None:
            sums[rows] = router.sum_values(matrix[rows])

        self._for_blocks(route, matrix, n_jobs, unit=ROUTED_ROWS, most_walks=40_000_000)

    def _for_blocks(
        self,
        work: Callable[[slice], None],
        matrix: Array,
        n_jobs: int | None,
        unit: int,
        most_walks: int,
    ) -> None:
        n_rows = len(matrix)
        n_threads = thread_count(n_jobs) if n_rows * self.n_trees > most_walks // 100 else 1
        # A block should stay in the cache while all trees read it, and end soon after Ctrl-C.
        most = min(_BLOCK_BYTES // (8 * matrix.shape[1]), most_walks // self.n_trees) + 1
        n_blocks = n_threads * (n_rows // (most * n_threads) + 1)
        step = unit * (n_rows // (unit * n_blocks) + 1)
        share_tasks(work, (slice(i, i + step) for i in range(0, n_rows, step)), n_threads)

    def impurity_importances(self) -> Array:
        """Return each column's share of the drop in impurity, averaged over trees that split."""
        importances = np.zeros(len(self.n_levels))
        for index in range(self.n_trees):
            nodes = slice(*self.node_starts[index : index + 2])
            links, stats = self.nodes[nodes, 1], self.stats[nodes].astype(np.float64)
            losses, parents = stats[:, COVER] * stats[:, IMPURITY], np.flatnonzero(links)
            left = parents + (links[parents] & LOW_HALF)
            drops = np.maximum(losses[parents] - losses[left] - losses[left + 1], 0.0)
            if drops.any():
                columns = links[parents] >> COLUMN_SHIFT
                importances += np.bincount(columns, drops / drops.sum(), len(importances))
        return importances / (importances.sum() or 1.0)

    def check_loaded(self) -> None:
        """Raise ValueError unless every array is safe to hand to a kernel."""
        layouts: list[tuple[Array, int, list[type]]] = [
            (self.nodes, 2, [np.int64]),
            (self.stats, 2, [np.float32, np.float64]),
            (self.values, 2, [np.float64]),
            (self.listed_levels, 1, [np.uint32]),
            (self.node_starts, 1, [np.int64]),
            (self.value_starts, 1, [np.int64]),
            (self.n_levels, 1, [np.int64]),
        ]
        is_sound = (
            all(
                type(a) is np.ndarray and a.ndim == n and a.dtype in kinds
                for a, n, kinds in layouts
            )
            and isinstance(self.average, bool | np.bool_)
            and self.nodes.shape[1] == 2
            and len(self.stats) == len(self.nodes)
            and 0 < self.stats.shape[1] <= CENTRE + 1
            and min(self.n_trees, self.n_outputs, len(self.n_levels)) > 0
            and len(self.value_starts) == len(self.node_starts)
            and _are_starts(self.node_starts, len(self.nodes), least=1)
            and _are_starts(self.value_starts, len(self.values), least=0)
            and 0 <= self.n_levels.min() <= self.n_levels.max() <= LOW_HALF
            and np.isfinite(self.values).all()
            and self.stats[:, COVER].min() >= 0
            and are_sound(self.packed, self.n_levels)
        )
        if not is_sound:
            raise ValueError("the trees are damaged")


def _are_starts(starts: Array, stop: int, least: int) -> bool:
    in_range = starts[0] == starts.min() == 0 and starts[-1] == starts.max() == stop
    return bool(in_range and np.diff(starts).min() >= least)


class Joiner:
    """Joins ensembles as threads hand them in, so that a forest is never in memory twice."""

    def __init__(self, n_trees: int) -> None:
        self._n_trees = n_trees
        self._lock = Lock()
        self._early: dict[int, Ensemble] = {}
        self._n_parts = 0
        self._whole: Ensemble
        self._node_starts, self._value_starts, self._n_listed = [0], [0], 0

    def add(self, position: int, part: Ensemble) -> None:
        """Take the part that belongs at `position`, counted from 0."""
        with self._lock:
            self._early[position] = part
            while self._n_parts in self._early:
                self._append(self._early.pop(self._n_parts))
                self._n_parts += 1

    def finish(self) -> Ensemble:
        """Return the whole."""
        whole, n_nodes = self._whole, self._node_starts[-1]
        return replace(
            whole,
            nodes=whole.nodes[:n_nodes],
            stats=whole.stats[:n_nodes],
            values=whole.values[: self._value_starts[-1]],
            listed_levels=whole.listed_levels[: self._n_listed],
            node_starts=np.array(self._node_starts),
            value_starts=np.array(self._value_starts),
        )

    def _append(self, part: Ensemble) -> None:
        n_nodes, n_values, n_listed = self._node_starts[-1], self._value_starts[-1], self._n_listed
        self._node_starts += (n_nodes + part.node_starts[1:]).tolist()
        self._value_starts += (n_values + part.value_starts[1:]).tolist()
        self._n_listed += len(part.listed_levels)
        if self._n_parts == 0:
            self._whole = replace(part)
            return
        starts = {"nodes": n_nodes, "stats": n_nodes, "values": n_values, "listed_levels": n_listed}
        for name, start in starts.items():
            self._write(name, start, getattr(part, name))
        if n_listed and len(part.listed_levels):
            nodes = self._whole.nodes[n_nodes : self._node_starts[-1]]
            nodes[:, 0] += np.where(nodes[:, 1] & LEVEL_LIST, n_listed << 32, 0)

    def _write(self, name: str, start: int, part: Array) -> None:
        whole, stop = getattr(self._whole, name), start + len(part)
        if stop > len(whole):
            # Room that is never written to takes no memory, so the guess can be generous.
            still_to_come = self._n_trees / (len(self._node_starts) - 1) - 1
            larger = np.empty(
                (stop + int(1.3 * still_to_come * stop), *part.shape[1:]), whole.dtype
            )
            larger[:start] = whole[:start]
            setattr(self._whole, name, whole := larger)
        if len(part):
            whole[start:stop] = part
