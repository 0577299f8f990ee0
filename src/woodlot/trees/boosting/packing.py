"""Turning the trees that the kernel wrote, on codes, into an ensemble on values."""

import numpy as np

from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.state import Rounds
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.jit import Array
from woodlot.trees.nodes import COLUMN_SHIFT, LEAF, MISSING_RIGHT, pure_slots
from woodlot.trees.packing import pack_levels


def pack_rounds(rounds: Rounds, codes: CodedMatrix, unit: float, start: Array) -> Ensemble:
    """Pack `rounds`, with their values multiplied by `unit` and `start` added to the first's."""
    n_leaves, numbers = rounds.n_leaves, np.arange(rounds.leaf_nodes.shape[1])
    value_starts = np.concatenate([[0], np.cumsum(n_leaves)])
    node_starts = 2 * value_starts - np.arange(len(value_starts))
    nodes, cover = (
        np.zeros((node_starts[-1], 2), np.int64),
        np.empty((node_starts[-1], 1), np.float32),
    )

    trees, leaves = np.nonzero(numbers < n_leaves[:, None])
    places = node_starts[trees] + rounds.leaf_nodes[trees, leaves]
    nodes[places, 0] = LEAF | leaves + pure_slots(len(start))
    table = rounds.values[trees, :, leaves]
    cover[places, 0], values = table[:, 0], table[:, 1:].astype(np.float64) * unit
    values[: n_leaves[0]] += start

    trees, order = np.nonzero(numbers < n_leaves[:, None] - 1)
    splits = rounds.splits.ravel().take(trees * len(numbers) + order)
    places, columns = node_starts[trees] + splits["node"], splits["column"].astype(np.int64)
    jumps = 2 * order + 1 - splits["node"]
    nodes[places, 0] = codes.meanings[columns, splits["cut"]].view(np.int64)
    nodes[places, 1] = (
        columns << COLUMN_SHIFT | splits["missing_right"] * np.int64(MISSING_RIGHT) | jumps
    )
    for step in range(n_leaves.max() - 2, -1, -1):
        roots = node_starts[:-1][n_leaves > step + 1]
        parents = roots + rounds.splits["node"][n_leaves > step + 1, step]
        cover[parents] = cover[roots + 2 * step + 1] + cover[roots + 2 * step + 2]

    askers = np.flatnonzero(codes.n_levels[columns])
    bits = np.unpackbits(splits["left_codes"][askers].view(np.uint8), bitorder="little").view(
        np.bool_
    )
    owners, left_codes = np.divmod(np.flatnonzero(bits), codes.meanings.shape[1])
    levels = np.where(left_codes, codes.meanings[columns[askers[owners]], left_codes], -1).astype(
        np.int64
    )
    listed = pack_levels(nodes, places[askers], places[askers[owners]], levels, codes.n_levels)
    return Ensemble(
        nodes, cover, values, listed, node_starts, value_starts, codes.n_levels.copy(), False
    )
