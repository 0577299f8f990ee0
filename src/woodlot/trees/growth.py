"""Growing a batch of trees, or a whole forest on threads or on a cluster."""

import threading
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from woodlot.parallel import active_client, map_jobs, share_tasks, thread_count
from woodlot.trees.binning import Binned
from woodlot.trees.ensemble import Ensemble, Joiner
from woodlot.trees.growing.loop import Source, grow
from woodlot.trees.growing.state import (
    ABSOLUTE_ERROR,
    ENTROPY,
    GAIN_RATIO,
    GINI,
    PENDING,
    POISSON,
    RULES,
    SQUARED_ERROR,
    STATE,
    Grown,
    new_exact,
    new_sample,
    new_scratch,
)
from woodlot.trees.jit import Array, Record, frozen, new_record
from woodlot.trees.nodes import CENTRE, NODE
from woodlot.trees.pruning import complexity_risks, impurity_risks, prune
from woodlot.trees.sampling import Bag
from woodlot.trees.tree import Tree

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "gain_ratio": GAIN_RATIO,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}
_ROWS_PER_BATCH = 150_000
_CELLS_WORTH_A_THREAD = 20_000


@dataclass(frozen=True)
class Settings:
    """How trees grow, with every share resolved to a count.

    Attributes:
        n_classes: 0 for regression.
        exact: Try every cut in float64, in place of the forest's histogram search.
        free_levels: The levels that a node may order freely; more are guarded against noise.
        balance_classes: Weight the classes equally within each tree's sample.
    """

    criterion: str
    n_classes: int
    max_features: int
    exact: bool
    free_levels: int = 4
    random_cuts: bool = False
    shuffle_columns: bool = True
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    min_gain: float = 0.0
    cp: float | None = None
    ccp_alpha: float = 0.0
    balance_classes: bool = False

    @property
    def prunes(self) -> bool:
        """Whether trees are pruned once grown."""
        return self.ccp_alpha > 0 or self.cp is not None


@dataclass(frozen=True)
class Plan:
    """All that is needed to grow any tree of one forest, here or on another machine."""

    binned: Binned
    bag: Bag
    settings: Settings
    places: Array
    rows: Array
    targets: Array
    weights: Array

    @classmethod
    def of(
        cls, binned: Binned, bag: Bag, settings: Settings, targets: Array, weights: Array | None
    ) -> "Plan":
        """`weights` count only without a bootstrap; with one, they are the bag's chances."""
        rows = _row_order(targets, settings).astype(np.uint32)
        places = np.empty_like(rows)
        places[rows] = np.arange(len(rows), dtype=np.uint32)
        own = np.empty(0) if weights is None or bag.n_draws else weights[rows]
        return cls(binned, bag, settings, places, rows, frozen(targets[rows], np.float64), own)

    @property
    def n_sampled(self) -> int:
        """The most distinct rows that one tree can have."""
        return min(self.bag.n_draws or len(self.rows), len(self.rows))


def _row_order(targets: Array, settings: Settings) -> Array:
    if settings.n_classes:
        # NumPy sorts small whole numbers in linear time.
        return np.argsort(targets.astype(np.min_scalar_type(settings.n_classes)), kind="stable")
    if settings.criterion == "absolute_error":
        return np.argsort(targets, kind="stable")
    return np.arange(len(targets))


def grow_forest(plan: Plan, trees: range, n_jobs: int | None) -> Ensemble:
    """Grow the trees of these numbers: the same bits on any threads, or on a Dask cluster."""
    client = active_client()
    if client is not None and len(trees) > 1:
        batches = _batches(trees, 2 * max(1, sum(client.nthreads().values())))
        return Ensemble.merge(map_jobs(partial(grow_batch, plan), batches, n_jobs))
    n_rows = len(trees) * plan.n_sampled
    is_small = n_rows * plan.settings.max_features < _CELLS_WORTH_A_THREAD
    n_threads = 1 if is_small else thread_count(n_jobs)
    n_rounds = -(-n_rows // (_ROWS_PER_BATCH * n_threads))
    if n_rounds * n_threads == 1:
        return grow_batch(plan, trees)
    joiner, local, stop = Joiner(len(trees)), threading.local(), threading.Event()

    def grow_part(task: tuple[int, range]) -> None:
        if not hasattr(local, "grower"):
            local.grower = _Grower(plan, len(task[1]) + 1)
        joiner.add(task[0], local.grower.grow(task[1], stop))

    try:
        share_tasks(grow_part, enumerate(_batches(trees, n_rounds * n_threads)), n_threads)
    finally:
        stop.set()
    return joiner.finish()


def grow_batch(plan: Plan, trees: range) -> Ensemble:
    """Grow the trees of these numbers on the calling thread."""
    return _Grower(plan, len(trees)).grow(trees, threading.Event())


def _batches(trees: range, count: int) -> list[range]:
    count = min(count, len(trees))
    bounds = [len(trees) * i // count for i in range(count + 1)]
    return [trees[start:stop] for start, stop in pairwise(bounds)]


class _Grower:
    """The memory that one thread grows trees in, kept from batch to batch."""

    def __init__(self, plan: Plan, n_trees: int) -> None:
        settings, n_rows, n_sampled = plan.settings, len(plan.targets), plan.n_sampled
        self.settings = settings
        self.binned = Binned(*map(frozen, plan.binned))
        self.bag = plan.bag._replace(cumulative=frozen(plan.bag.cumulative))
        ordered = plan.places, plan.rows, plan.targets, plan.weights
        tallies = np.zeros(n_rows, np.uint32), np.zeros(n_rows // 64 + 1, np.int64)
        self.source = Source._make([*map(frozen, ordered), *tallies])
        self.rules = _rules(settings, n_sampled)
        self.sample = new_sample(n_sampled)
        self.scratch = new_scratch(plan.binned, n_sampled, settings.n_classes)
        self.exact = new_exact(n_sampled, settings.n_classes) if self.rules["is_exact"] else None
        self.queue = np.empty(n_sampled + 3, PENDING)
        n_nodes = 2 * min(n_trees * n_sampled, n_sampled + _ROWS_PER_BATCH) + 2
        n_outputs = settings.n_classes or 1
        # An inner node's mean follows from its leaves, but its median does not.
        n_stats = CENTRE + (settings.criterion == "absolute_error")
        self.buffers = [
            np.empty((n_nodes, 2), np.int64),
            np.empty((n_nodes, n_stats), np.float32 if self.exact is None else np.float64),
            np.empty((n_nodes // (2 * n_outputs) + 1, n_outputs)),
            np.empty(2 * len(self.scratch.levels), np.uint32),
        ]

    def grow(self, trees: range, stop: threading.Event) -> Ensemble:
        state = new_record(STATE)
        starts = np.empty(len(trees) + 1, np.int64), np.empty(len(trees) + 1, np.int64)
        given = self.binned, self.bag, self.source, self.rules
        by_histogram = True if self.exact is None else None
        working = self.sample, self.scratch, self.exact, by_histogram
        while not grow(*given, *working, self.queue, state, self._grown(starts), trees.start):
            if stop.is_set():
                raise InterruptedError
            self._make_room(state)
        used = zip(self.buffers, _used(state), strict=True)
        nodes, stats, values, listed = (buffer[:count].copy() for buffer, count in used)
        settings, n_levels = self.settings, self.binned.n_levels.copy()
        ensemble = Ensemble(nodes, stats, values, listed, *starts, n_levels, average=True)
        if settings.prunes:
            pruned = [_pruned(tree, settings) for tree in ensemble.trees()]
            return Ensemble.from_trees(pruned, n_levels, average=True)
        return ensemble

    def _grown(self, starts: tuple[Array, Array]) -> Grown:
        nodes, stats, values, listed = self.buffers
        return Grown(nodes.view(NODE)[:, 0], stats, values, listed, *starts)

    def _make_room(self, state: Record) -> None:
        needs = (2, 2, 1, len(self.scratch.levels))
        for i, (count, need) in enumerate(zip(_used(state), needs, strict=True)):
            old = self.buffers[i]
            if count + need > len(old):
                self.buffers[i] = np.empty((4 * len(old), *old.shape[1:]), old.dtype)
                self.buffers[i][:count] = old[:count]


def _pruned(tree: Tree, settings: Settings) -> Tree:
    if settings.ccp_alpha > 0:
        tree = prune(tree, impurity_risks(tree), settings.ccp_alpha)
    if settings.cp is not None:
        risks = complexity_risks(tree)
        tree = prune(tree, risks, settings.cp * risks[0])
    return tree


def _used(state: Record) -> list[int]:
    return [int(state[name]) for name in ("n_nodes", "n_nodes", "n_values", "n_listed")]


def _rules(settings: Settings, n_sampled: int) -> Record:
    criterion = CRITERIA[settings.criterion]
    max_leaves = settings.max_leaf_nodes or 0
    return new_record(
        RULES,
        criterion=criterion,
        n_classes=settings.n_classes,
        max_depth=min(settings.max_depth or n_sampled, n_sampled),
        min_split=max(settings.min_samples_split, 2 * settings.min_samples_leaf),
        min_leaf=settings.min_samples_leaf,
        max_features=settings.max_features,
        max_leaves=max_leaves if max_leaves < n_sampled else 0,
        free_levels=settings.free_levels,
        is_exact=settings.exact or criterion in (POISSON, ABSOLUTE_ERROR),
        is_random=settings.random_cuts,
        shuffles_columns=settings.shuffle_columns,
        balances_classes=settings.balance_classes,
        min_weight_fraction=settings.min_weight_fraction_leaf,
        min_decrease=settings.min_impurity_decrease,
        min_gain=settings.min_gain,
        # No subtree can save more than its root's risk, so pruning would undo these splits.
        min_risk_fraction=0.0 if settings.ccp_alpha else settings.cp or 0.0,
    )
