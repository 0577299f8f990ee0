"""What the grower's kernels are given, and the memory that they work in."""

from typing import NamedTuple

import numpy as np

from woodlot.trees.binning import Binned
from woodlot.trees.jit import Array, record_type
from woodlot.trees.nodes import MASK_LEVELS
from woodlot.trees.simd import WIDTH, aligned_zeros

GINI, ENTROPY, GAIN_RATIO, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(6)

NO_SPLIT = -1.0
MAX_BUCKETS = 256
COPIES = 4
MAX_ENUMERATED_LEVELS = 12
RADIX_BITS = 11
_LOCAL_BYTES = 8_000_000
# Keys start after one vector of zeros, which serve as the cut that sends only missing values left.
FIRST_KEY = WIDTH

# Where a column's keys start, the least above 0 and the largest.
Keys = tuple[int, int, int]
# A cut's gain, its last key on the left, and whether missing values go left.
Cut = tuple[float, int, bool]

RULES = record_type(
    "criterion n_classes max_depth min_split min_leaf max_features max_leaves free_levels"
    " is_exact is_random shuffles_columns balances_classes",
    "min_weight_fraction min_decrease min_gain min_risk_fraction",
)
# A node that is yet to be visited, or whose split waits for its turn.
PENDING = record_type("index start n_rows depth n_constant n_left is_local", "decrease")
# The current node, its best split so far, and the progress of the tree and of the batch.
STATE = record_type(
    "start n_rows n_constant is_local n_parts"
    " column key_offset low high pool_key"
    " tree n_pending n_waiting n_leaves n_nodes n_values n_listed first_value",
    "weight squares centre variance impurity risk weight_scale gain_scale"
    " gain threshold"
    " root_weight min_weight min_risk",
)
LEVEL = record_type("rank n_rows", "weight squares amount")


class Sample(NamedTuple):
    """A tree's rows. A node is a range of these, and its children's range is in the other half.

    Rows keep their order, so a node's classes lie in runs, called parts.
    """

    rows: Array
    weights: Array
    targets: Array


class Scratch(NamedTuple):
    """Working arrays. Those marked "zero" are left so by whoever uses them."""

    stream: Array
    columns: Array  # A permutation, the node's constant columns first.
    local_codes: Array  # The codes of one subtree's rows, side by side.
    keys: Array  # Two halves: the codes of the best column so far, and of the one on trial.
    part_starts: Array
    part_weights: Array
    # The histogram search.
    units: Array  # Weights as whole numbers.
    amounts: Array  # Weighted, centred targets as whole numbers.
    buckets: Array
    histogram: Array  # Zero.
    planes: Array
    plane_totals: Array
    means: Array
    # Sorting, and categories.
    pairs: Array
    digits: Array
    levels: Array  # Zero.
    present: Array


class Exact(NamedTuple):
    """The working arrays that only the exact search needs."""

    left_weights: Array  # By part: the left side's weights, then a row for each level.
    losses: Array


class Grown(NamedTuple):
    """The trees of a batch, as the grower writes them."""

    nodes: Array
    stats: Array
    values: Array
    listed_levels: Array
    node_starts: Array
    value_starts: Array


def new_sample(n_rows: int) -> Sample:
    """Allocate for trees of up to `n_rows` distinct rows, and a vector's reach beyond them."""
    size = 2 * (n_rows + WIDTH)
    return Sample(np.zeros(size, np.uint32), np.zeros(size), np.zeros(size))


def new_scratch(binned: Binned, n_rows: int, n_classes: int) -> Scratch:
    """Allocate for every kind of search: memory that none touches costs nothing."""
    padded = FIRST_KEY + n_rows + WIDTH
    n_parts = max(n_classes, 1)
    n_slots = max(int(binned.n_levels.max()) + 2, WIDTH)
    return Scratch(
        stream=np.empty(1, np.uint64),
        columns=np.empty(len(binned.codes), np.uint32),
        local_codes=np.empty((len(binned.codes), _local_rows(binned, n_rows)), binned.codes.dtype),
        keys=np.zeros(2 * padded, np.uint32),
        part_starts=np.empty(n_parts + 1, np.uint32),
        part_weights=np.empty(n_parts),
        units=np.zeros(padded, np.int32),
        amounts=np.zeros(padded, np.int32),
        buckets=np.empty(padded, np.uint32),
        histogram=aligned_zeros(COPIES * (2 * MAX_BUCKETS + WIDTH)),
        planes=aligned_zeros((n_parts + 2) * MAX_BUCKETS),
        plane_totals=np.empty(n_parts + 2, np.int32),
        means=aligned_zeros(MASK_LEVELS + 1).view(np.float32),
        pairs=np.empty(2 * n_rows, np.int64),
        digits=np.empty(1 << RADIX_BITS, np.uint32),
        levels=np.zeros(n_slots, LEVEL),
        present=np.empty(n_slots + 1, np.uint32),
    )


def new_exact(n_rows: int, n_classes: int) -> Exact:
    """Allocate for the exact search."""
    left_weights = np.empty((MAX_ENUMERATED_LEVELS + 1, max(n_classes, 1)))
    return Exact(left_weights, np.empty((3, n_rows + 1)))


def _local_rows(binned: Binned, n_rows: int) -> int:
    """In a table too large for the cache, the most rows of a subtree that gets its own copy."""
    if binned.codes.nbytes <= 2 * _LOCAL_BYTES:
        return 0
    return min(n_rows, _LOCAL_BYTES // binned.codes[:, 0].nbytes)
