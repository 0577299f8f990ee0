"""The loop over rounds, and the stages of a round that visit every row."""

from functools import partial

import numpy as np

from woodlot.trees.boosting.gradients import (
    copy_codes,
    draw_rows,
    find_class_gradients,
    find_gradients,
)
from woodlot.trees.boosting.growing import grow, lay_out_bins, plant
from woodlot.trees.boosting.state import BLOCK_ROWS, COPIES, SOFTMAX, Rounds, Rows, Sample, Scratch
from woodlot.trees.jit import Array, Record, kernel, subkernel
from woodlot.trees.routing import ROUTED_ROWS, route
from woodlot.trees.sampling import seed_stream

# The stages of a round. All but GROW work on blocks of rows, which threads can share.
SAMPLE, GROW, ROUTE, SET_VALUES, UPDATE, N_STAGES = range(6)


@partial(kernel, allocates=False)
def boost(
    rows: Rows,
    kinds: Array,
    sample: Sample,
    scratch: Scratch,
    rules: Record,
    tree: Record,
    rounds: Rounds,
    stages: tuple[int, int],
    blocks: tuple[int, int],
) -> None:
    """Run a range of stages, numbered on through all `rounds`, on a range of blocks."""
    codes, targets, scores, terms, leaves, sums, totals = rows
    n_rows = len(targets)
    for step in range(stages[0], stages[1]):
        index, stage = step // N_STAGES, step % N_STAGES
        columns, values, seed = rounds.columns[index], rounds.values[index], rounds.seeds[index]
        if stage == GROW:
            seed_stream(scratch.stream, seed, 0)
            tree.n_bins = lay_out_bins(kinds, columns, scratch.kinds, scratch.starts)
            plant(sample, totals, rules, tree, scratch.leaves[0])
            splits = rounds.splits[index]
            grow(sample.codes, sample.places, sample.pairs, columns, scratch, rules, tree, splits)
            rounds.n_leaves[index] = tree.n_leaves
            for leaf in range(tree.n_leaves):
                rounds.leaf_nodes[index, leaf] = scratch.leaves[leaf].node
        elif stage == SET_VALUES:
            _set_values(sums, rules, rounds.splits[index, : tree.n_leaves - 1], values)
        for block in range(blocks[0], blocks[1]):
            start, stop = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, n_rows)
            if stage == SAMPLE:
                if rules.loss == SOFTMAX:
                    direction = rounds.directions[index]
                    find_class_gradients(targets, scores, terms, direction, start, stop)
                else:
                    find_gradients(targets, scores, terms, rules, start, stop)
                draw_rows(
                    terms, sample.drawn, sample.terms, rules, totals[block], seed, start, stop
                )
                drawn = sample.drawn[start : start + totals[block].n_sampled]
                copy_codes(codes, columns, drawn, sample.codes[start:])
            elif stage == ROUTE:
                for first in range(start, stop, ROUTED_ROWS):
                    route(codes, first, scratch.moves[: tree.n_moves], leaves[first:])
                for plane in range(sums.shape[1]):
                    own = sums[block, plane, : COPIES * tree.n_leaves]
                    _sum_by_leaf(terms[plane * n_rows + start :], leaves[start:stop], own)
            elif stage == UPDATE:
                for output in range(rules.n_outputs):
                    _add_values(
                        values[1 + output], leaves[start:stop], scores[output * n_rows + start :]
                    )


@subkernel
def _sum_by_leaf(terms: Array, leaves: Array, sums: Array) -> None:
    for i in range(len(sums)):
        sums[i] = 0.0
    for group in range(len(leaves) // COPIES):
        for copy in range(COPIES):
            row = np.uint64(COPIES * group + copy)
            sums[np.uint64(COPIES * leaves[row] + copy)] += terms[row]


@subkernel
def _set_values(sums: Array, rules: Record, splits: Array, values: Array) -> None:
    """Give each leaf its weight and its steps, from all its rows, sampled or not.

    A node's step is its parent's, plus the trusted share of the change in the Newton step.
    """
    totals, n_leaves = sums[0], len(splits) + 1
    for plane in range(len(totals)):
        for leaf in range(n_leaves):
            total = 0.0
            for block in range(len(sums)):
                for copy in range(COPIES):
                    total += sums[block, plane, COPIES * leaf + copy]
            totals[plane, leaf] = total
    for leaf in range(n_leaves):
        values[0, leaf] = totals[0, leaf]
    for output in range(rules.n_outputs):
        # Squared error has no plane of hessians to sum: they are the weights.
        gradients, hessians = totals[1 + 2 * output], totals[(2 + 2 * output) % len(totals)]
        steps = values[1 + output]
        # Undo the splits. The two children's changes wait in the left one's sums.
        for left in range(n_leaves - 1, 0, -1):
            right, trust = splits[left - 1].leaf, splits[left - 1].trust
            own = _newton_step(gradients[left], hessians[left], rules)
            other = _newton_step(gradients[right], hessians[right], rules)
            gradients[right] += gradients[left]
            hessians[right] += hessians[left]
            both = _newton_step(gradients[right], hessians[right], rules)
            gradients[left], hessians[left] = trust * (own - both), trust * (other - both)
        steps[0] = _newton_step(gradients[0], hessians[0], rules)
        for left in range(1, n_leaves):
            right = splits[left - 1].leaf
            steps[left], steps[right] = (
                steps[right] + gradients[left],
                steps[right] + hessians[left],
            )


@subkernel
def _newton_step(gradient: float, hessian: float, rules: Record) -> float:
    step = gradient / (hessian + rules.l2 + 1e-30)
    return float(rules.learning_rate * min(max(step, -rules.max_step), rules.max_step))


@subkernel
def _add_values(values: Array, leaves: Array, scores: Array) -> None:
    """Add each row's leaf's value to its score."""
    for i in range(len(leaves)):
        scores[i] += values[leaves[i]]
