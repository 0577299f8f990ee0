"""Single decision trees, with scikit-learn's interface and rpart's pruning."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.utils import Bunch

from woodlot.models.rules import write_rules
from woodlot.models.tree_base import (
    Array,
    TreeModel,
    TreeModelClassifier,
    TreeModelRegressor,
    paths_to,
    store_parameters,
)
from woodlot.models.tree_inputs import check_parameters, column_count, seed_from
from woodlot.trees.binning import bin_matrix
from woodlot.trees.growth import Plan, grow_forest
from woodlot.trees.pruning import complexity_risks, cp_table, impurity_risks, pruning_path
from woodlot.trees.sampling import Bag

# Up to this many levels a node takes the best subset as it is, which is what rpart does.
_FREE_LEVELS = 32
_UNDEFINED = -2


class SingleTree(TreeModel):
    """What the two trees share."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, trying every cut, and prune it if `cp` or `ccp_alpha` is set."""
        check_parameters(self, self._criteria)
        training = self._training(X, y, sample_weight)
        n_rows, n_columns = training.matrix.shape
        draws_columns = column_count(self.max_features, n_columns) < n_columns
        settings = self._settings(
            training, exact=True, free_levels=_FREE_LEVELS, shuffle_columns=draws_columns
        )
        binned = bin_matrix(training.matrix, training.encoder.n_levels_, exact=True, n_jobs=None)
        bag = Bag.of(seed_from(self.random_state), n_rows, 0, None)
        plan = Plan.of(binned, bag, settings, training.targets, training.weights)
        self._adopt(training.encoder, training.classes, grow_forest(plan, range(1), 1))
        return self

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any) -> csr_matrix:
        """Return a sparse (n_rows, n_nodes) matrix of the nodes that each row passes."""
        return paths_to(self._fitted().tree(0), self.apply(X))

    def get_depth(self) -> int:
        """Return the longest path from the root to a leaf."""
        return int(self.tree_.max_depth)

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return (len(self._fitted().nodes) + 1) // 2

    def rules(self, max_depth: int | None = None) -> str:
        """Return the tree as indented text, down to `max_depth`. `*` marks a leaf."""
        tree = self._fitted().tree(0)
        return write_rules(tree, self.encoder_, getattr(self, "classes_", None), max_depth)

    @property
    def cp_table_(self) -> pl.DataFrame:
        """rpart's table of subtrees, the root first: `cp`, `n_splits` and `rel_error`."""
        tree = self._fitted().tree(0)
        cps, n_splits, errors = cp_table(tree, complexity_risks(tree), self.cp or 0.0)
        return pl.DataFrame({"cp": cps, "n_splits": n_splits, "rel_error": errors})

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which the unpruned tree shrinks, and its `impurities`."""
        whole = clone(self).set_params(ccp_alpha=0.0, cp=None).fit(X, y, sample_weight)
        tree = whole.ensemble_.tree(0)
        alphas, _, impurities = pruning_path(tree, impurity_risks(tree))
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @cached_property
    def tree_(self) -> Bunch:
        """The nodes under scikit-learn's names, and `left_levels` for the category nodes."""
        tree = self._fitted().tree(0)
        return Bunch(
            node_count=tree.n_nodes,
            n_leaves=self.get_n_leaves(),
            max_depth=int(tree.depth.max()),
            n_features=self.n_features_in_,
            n_outputs=1,
            n_classes=np.array([tree.value.shape[1]]),
            children_left=tree.left,
            children_right=tree.right,
            feature=np.where(tree.is_leaf, _UNDEFINED, tree.feature),
            threshold=np.where(tree.is_leaf, _UNDEFINED, tree.threshold),
            missing_go_to_left=tree.missing_left.astype(np.uint8),
            left_levels=tree.left_levels,
            value=tree.value[:, None, :],
            impurity=tree.impurity,
            n_node_samples=tree.n_rows,
            weighted_n_node_samples=tree.cover,
        )


class TreeClassifier(TreeModelClassifier, SingleTree):
    """A classification tree that takes text, categories and missing values as they are.

    Parameters and attributes are those of scikit-learn's `DecisionTreeClassifier`, and these:

    Args:
        criterion: Also "gain_ratio": information gain over the entropy of the children's shares.
        min_gain: The least score for a split, not weighted by the node's share of the rows.
        cp: Prune as rpart does: each split must cut the root's errors by more than this share.
            With `min_samples_split=20, min_samples_leaf=7, max_depth=30, cp=0.01` the tree is
            rpart's default one.
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        cp: float | None = None,
        random_state: Any = None,
        class_weight: Any = None,
        monotonic_cst: None = None,
    ) -> None:
        store_parameters(self, locals())


class TreeRegressor(TreeModelRegressor, SingleTree):
    """A regression tree that takes text, categories and missing values as they are.

    Parameters and attributes are those of scikit-learn's `DecisionTreeRegressor`, with `min_gain`
    and `cp` as in `TreeClassifier`.
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        cp: float | None = None,
        random_state: Any = None,
        monotonic_cst: None = None,
    ) -> None:
        store_parameters(self, locals())
