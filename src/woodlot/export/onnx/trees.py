"""Trees as ONNX's `TreeEnsemble`, in double precision."""

from collections import defaultdict
from typing import Any

import numpy as np

from woodlot.export.onnx.graph import Tensor
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.tree import Tree

_AT_MOST, _MEMBER = 0, 6
# ONNX Runtime 1.23 takes a root for a leaf if its children have one number, even where one is a
# split and the other a leaf. Unused leaves in front keep those numbers apart.
_N_UNUSED_LEAVES = 2


def ensemble_outputs(ensemble: Ensemble, matrix: Tensor) -> Tensor:
    """Return the sum or the mean of the trees' values."""
    trees = list(ensemble.trees())
    values = np.concatenate([tree.value[tree.is_leaf] for tree in trees])
    if np.count_nonzero(values, axis=1).max() <= 1:
        outputs = np.abs(values).argmax(axis=1)
        sums = _walked(trees, matrix, outputs, values.sum(axis=1), ensemble.n_outputs)
    else:
        # An ONNX leaf adds to one output. So each tree has its own, which is the leaf's number.
        owners = np.repeat(np.arange(len(trees)), [tree.is_leaf.sum() for tree in trees])
        leaves = _walked(trees, matrix, owners, np.arange(len(values), dtype=float), len(trees))
        sums = leaves.pick(values).summed()
    return sums / len(trees) if ensemble.average else sums


def _walked(trees: list[Tree], matrix: Tensor, outputs: Any, weights: Any, width: int) -> Tensor:
    """Add each row's leaves' `weights` to their `outputs`."""
    nodes: dict[str, list[Any]] = defaultdict(list)
    roots, members, n_splits, n_leaves = [], [], 0, _N_UNUSED_LEAVES
    for tree in trees:
        is_leaf = tree.is_leaf
        ids = np.where(is_leaf, n_leaves + is_leaf.cumsum(), n_splits + (~is_leaf).cumsum()) - 1
        # A tree that is one leaf still needs a split, which sends every row there.
        is_lone = tree.n_nodes == 1
        splits = np.flatnonzero(~is_leaf | is_lone)
        for side, children in (("true", tree.left[splits]), ("false", tree.right[splits])):
            is_unreached = is_lone and side == "false"
            nodes[f"nodes_{side}nodeids"] += [0] if is_unreached else ids[children].tolist()
            nodes[f"nodes_{side}leafs"] += is_leaf[children].astype(int).tolist()
        nodes["nodes_featureids"] += np.maximum(tree.feature[splits], 0).tolist()
        missing_left = tree.missing_left[splits] | is_lone
        nodes["nodes_missing_value_tracks_true"] += missing_left.astype(int).tolist()
        nodes["nodes_modes"] += np.where(
            np.isin(splits, list(tree.left_levels)), _MEMBER, _AT_MOST
        ).tolist()
        thresholds = np.where(np.isnan(tree.threshold) | is_leaf, np.inf, tree.threshold)
        nodes["nodes_splits"] += thresholds[splits].tolist()
        for _, levels in sorted(tree.left_levels.items()):
            members += [*(levels.tolist() or [-1]), np.nan]
        roots.append(n_splits)
        n_splits, n_leaves = n_splits + len(splits), n_leaves + int(is_leaf.sum())
    tensors = {
        "nodes_modes": np.array(nodes["nodes_modes"], np.uint8),
        "nodes_splits": np.array(nodes["nodes_splits"]),
        **({"membership_values": np.array(members)} if members else {}),
    }
    return matrix.op(
        "TreeEnsemble",
        n_targets=width,
        tree_roots=roots,
        leaf_targetids=np.pad(outputs, (_N_UNUSED_LEAVES, 0)).tolist(),
        leaf_weights=np.pad(weights, (_N_UNUSED_LEAVES, 0)),
        **(nodes | tensors),
    )
