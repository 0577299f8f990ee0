"""Trees packed for prediction and storage."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from woodlot.errors import WoodlotError
from woodlot.parallel import map_threads, thread_count
from woodlot.trees.jit import Array, frozen
from woodlot.trees.nodes import CENTRE, COLUMN_SHIFT, COVER, IMPURITY, LEVEL_LIST, LOW_HALF, NODE
from woodlot.trees.packing import are_sound, pack, unpack
from woodlot.trees.tree import Tree
from woodlot.trees.walking import Packed, walk_block

_WALKS_WORTH_A_THREAD = 20_000
_BLOCK_BYTES = 1 << 22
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
    def merge(cls, parts: Sequence["Ensemble"], *, consume: bool = False) -> "Ensemble":
        """Join ensembles, in order. The result is the same however the trees were divided.

        With `consume`, each part is emptied once it is copied, so that memory does not double.
        """
        first = parts[0]
        for part in parts[1:]:
            if (part.average, part.n_outputs) != (first.average, first.n_outputs) or not (
                np.array_equal(part.n_levels, first.n_levels)
            ):
                raise WoodlotError("Only trees over the same columns and classes can be merged.")
        if len(parts) == 1:
            return first
        node_starts = _join_starts([part.node_starts for part in parts])
        value_starts = _join_starts([part.value_starts for part in parts])
        sizes = [(len(part.nodes), len(part.listed_levels)) for part in parts]
        names = ("nodes", "stats", "values", "listed_levels")
        nodes, stats, values, listed = (_join(parts, name, consume) for name in names)
        start = n_before = 0
        for n_nodes, n_listed in sizes if len(listed) else ():
            own = nodes[start : start + n_nodes]
            own[own[:, 1] & LEVEL_LIST != 0, 0] += n_before << 32
            start, n_before = start + n_nodes, n_before + n_listed
        starts = node_starts, value_starts
        return cls(nodes, stats, values, listed, *starts, first.n_levels, first.average)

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
        return unpack(one.nodes, one.stats, one.values, one.listed_levels, one.n_levels)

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
        sums = np.zeros((len(matrix), self.n_outputs))
        self._walk(matrix, n_jobs, skipped, sums, _NO_LEAVES)
        return sums

    def apply(self, matrix: Array, n_jobs: int | None = None) -> Array:
        """Return (n_rows, n_trees): the leaf that each row reaches in each tree."""
        leaves = np.empty((len(matrix), self.n_trees), np.int64)
        self._walk(matrix, n_jobs, _NO_SKIPS, _NO_SUMS, leaves)
        return leaves

    def _walk(
        self, matrix: Array, n_jobs: int | None, skipped: Array, sums: Array, leaves: Array
    ) -> None:
        if matrix.ndim != 2 or matrix.shape[1] != len(self.n_levels):
            raise WoodlotError(f"The trees need {len(self.n_levels)} columns, not {matrix.shape}.")
        packed, has_levels, n_rows = self.packed, bool(self.n_levels.any()), len(matrix)
        n_threads = thread_count(n_jobs) if n_rows * self.n_trees > _WALKS_WORTH_A_THREAD else 1
        # A block should stay in the cache while all trees read it, and end soon after Ctrl-C.
        most = min(_BLOCK_BYTES // (8 * matrix.shape[1]), 4_000_000 // self.n_trees) + 1
        n_blocks = n_threads * (n_rows // (most * n_threads) + 1)
        step = 8 * (n_rows // (8 * n_blocks) + 1)

        def walk(start: int) -> None:
            rows = slice(start, start + step)
            block = frozen(matrix[rows], np.float64)
            skips = frozen(skipped[:, start // 8 : rows.stop // 8])
            walk_block(packed, has_levels, block, skips, sums[rows], leaves[rows])

        map_threads(walk, range(0, n_rows, step), n_threads)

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
        layouts = [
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
            and are_sound(self.packed, frozen(self.n_levels), np.zeros(len(self.nodes), np.bool_))
        )
        if not is_sound:
            raise ValueError("the trees are damaged")


def _are_starts(starts: Array, stop: int, least: int) -> bool:
    in_range = starts[0] == starts.min() == 0 and starts[-1] == starts.max() == stop
    return bool(in_range and np.diff(starts).min() >= least)


def _join_starts(starts: list[Array]) -> Array:
    return np.concatenate([[0], *map(np.diff, starts)]).cumsum()


def _join(parts: Sequence[Ensemble], name: str, consume: bool) -> Array:
    shapes = [getattr(part, name).shape for part in parts]
    dtype = np.result_type(*{getattr(part, name).dtype for part in parts})
    # Of the statistics, keep the columns that every part has.
    width = min(shape[1:] for shape in shapes)
    joined = np.empty((sum(shape[0] for shape in shapes), *width), dtype)
    start = 0
    for part, (length, *_) in zip(parts, shapes, strict=True):
        joined[start : start + length] = getattr(part, name)[:, *map(slice, width)]
        start += length
        if consume:
            setattr(part, name, joined[:0])
    return joined
