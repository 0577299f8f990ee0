"""Random forests and extra trees, with scikit-learn's interface."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix, hstack

from woodlot.annotations import Sometimes
from woodlot.errors import WoodlotError, counted, notify
from woodlot.models.tree import SingleTree, TreeClassifier, TreeRegressor
from woodlot.models.tree_base import (
    Array,
    TreeInput,
    TreeModel,
    TreeModelClassifier,
    TreeModelRegressor,
    paths_to,
    store_parameters,
)
from woodlot.models.tree_inputs import check_parameters, column_count, seed_from
from woodlot.trees.binning import bin_matrix
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.growth import Plan, grow_forest
from woodlot.trees.out_of_bag import permutation_importances, predict_out_of_bag
from woodlot.trees.sampling import Bag, drawn_rows

_MAX_DRAWS = 2**31 - 1


class Forest(TreeModel):
    """What the two forests share."""

    _tree_class: ClassVar[type[SingleTree]]
    bag_: dict[str, Any]
    oob_score_: Sometimes[float]
    oob_prediction_: Sometimes[Array]
    oob_decision_function_: Sometimes[Array]
    permutation_importances_: Sometimes[Array]
    permutation_importances_sd_: Sometimes[Array]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With a bootstrap, weights are the rows' chances of being drawn."""
        check_parameters(self, self._criteria)
        self._check_bootstrap()
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        training = self._training(X, y, sample_weight, self.encoder_ if is_warm else None)
        seed = self.bag_["seed"] if is_warm else seed_from(self.random_state)
        draws = {"seed": seed, "n_rows": len(training.matrix), "n_draws": self._n_draws(training)}
        bag = Bag.of(**draws, chances=training.weights)
        parts = [self._earlier_trees(training, bag)] if is_warm else []
        if trees := range(parts[0].n_trees if parts else 0, self.n_estimators):
            parts.append(self._grow(training, bag, trees))
        self._adopt(training.encoder, training.classes, Ensemble.merge(parts))
        has_chances = self.bootstrap and training.weights is not None
        self.bag_ = draws | {"chances": np.array(training.weights) if has_chances else None}
        if self.oob_score:
            self._score_out_of_bag(training, bag)
        if self.permutation_importance:
            self._permute_out_of_bag(training, bag)
        return self

    def apply(self, X: Any) -> Array:
        """Return (n_rows, n_trees): the number of each row's leaf in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[csr_matrix, Array]:
        """Return a sparse matrix of the nodes that each row passes, and where each tree starts."""
        leaves = self._leaves(X)
        paths = [paths_to(tree, leaves[:, i]) for i, tree in enumerate(self.ensemble_.trees())]
        return hstack(paths).tocsr(), self.ensemble_.node_starts.copy()

    @property
    def estimator_(self) -> SingleTree:
        """An unfitted tree with the forest's parameters."""
        self._fitted()
        names = set(self._tree_class._get_param_names()) - {"class_weight", "random_state"}
        return self._tree_class(**{name: getattr(self, name) for name in names})

    @cached_property
    def estimators_(self) -> list[SingleTree]:
        """The trees as estimators of their own, which share the forest's memory."""
        parameters, classes = vars(self.estimator_), getattr(self, "classes_", None)
        trees = [self._tree_class(**parameters) for _ in range(self.ensemble_.n_trees)]
        for index, tree in enumerate(trees):
            tree._adopt(self.encoder_, classes, self.ensemble_.single(index))
        return trees

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, repeats included."""
        n_trees, bag = self._fitted().n_trees, Bag.of(**self.bag_)
        return [drawn_rows(bag, tree) for tree in range(n_trees)]

    def __getitem__(self, index: int) -> SingleTree:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[SingleTree]:
        return iter(self.estimators_)

    def __len__(self) -> int:
        return self._fitted().n_trees

    def __bool__(self) -> bool:
        return True

    def _check_bootstrap(self) -> None:
        for name in ("oob_score", "permutation_importance", "max_samples"):
            if getattr(self, name) and not self.bootstrap:
                raise WoodlotError(f"{name} is only available if bootstrap=True.")

    def _n_draws(self, training: TreeInput) -> int:
        size = self.max_samples
        if size is None:
            return len(training.matrix) if self.bootstrap else 0
        if not isinstance(size, Integral):
            size *= len(training.matrix) if training.weights is None else training.weights.sum()
            if size < 10 and training.weights is not None:
                notify(
                    f"max_samples is a share of the total weight, so each tree draws only "
                    f"{counted(max(int(size), 1), 'row')}. Give it as a whole number instead."
                )
        if size > _MAX_DRAWS:
            raise WoodlotError(
                f"max_samples asks for {size:,.0f} draws a tree, and the limit is {_MAX_DRAWS:,}. "
                "Give it as a whole number, or scale the weights down."
            )
        return max(int(size), 1)

    def _earlier_trees(self, training: TreeInput, bag: Bag) -> Ensemble:
        n_trees = self.ensemble_.n_trees
        if self.n_estimators < n_trees:
            raise WoodlotError(
                f"With warm_start, n_estimators={self.n_estimators} must be at least the "
                f"{counted(n_trees, 'tree')} already grown."
            )
        if training.classes is not None and not np.array_equal(training.classes, self.classes_):
            raise WoodlotError("With warm_start, the target must keep the same classes.")
        earlier = Bag.of(**self.bag_)
        same_draws = bag[:3] == earlier[:3] and np.array_equal(bag.cumulative, earlier.cumulative)
        if (self.oob_score or self.permutation_importance) and not same_draws:
            raise WoodlotError(
                "Out-of-bag results need every tree to draw from the same rows in the same way. "
                "Fit again without warm_start."
            )
        if self.n_estimators == n_trees:
            notify("With warm_start and the same n_estimators, no new trees are grown.")
        return self.ensemble_

    def _grow(self, training: TreeInput, bag: Bag, trees: range) -> Ensemble:
        n_columns = training.matrix.shape[1]
        # With nothing drawn at random, nothing averages out the histogram search's buckets.
        exact = not self.bootstrap and self.splitter == "best"
        exact = exact and column_count(self.max_features, n_columns) == n_columns
        settings = self._settings(training, exact=exact, balance_classes=self._balances_each())
        n_levels = training.encoder.n_levels_
        binned = bin_matrix(training.matrix, n_levels, exact=exact, n_jobs=self.n_jobs)
        plan = Plan.of(binned, bag, settings, training.targets, training.weights)
        ensemble = grow_forest(plan, trees, self.n_jobs)
        if self.verbose:
            print(f"Grew {counted(len(trees), 'tree')}: {ensemble!r}", file=sys.stderr)
        return ensemble

    def _balances_each(self) -> bool:
        return self.bootstrap and getattr(self, "class_weight", None) == "balanced_subsample"

    def _score_out_of_bag(self, training: TreeInput, bag: Bag) -> None:
        outputs = predict_out_of_bag(self.ensemble_, training.matrix, bag, self.n_jobs)
        is_scored = ~np.isnan(outputs[:, 0])
        if not is_scored.all():
            notify(
                f"Every tree drew {counted(int(np.sum(~is_scored)), 'row')}, so there is no "
                "out-of-bag prediction there, and oob_score_ is over the rest. Grow more trees."
            )
        truth = training.targets[is_scored]
        if training.classes is None:
            self.oob_prediction_ = outputs[:, 0]
            predicted = outputs[is_scored, 0]
        else:
            self.oob_decision_function_ = outputs
            predicted = outputs[is_scored].argmax(axis=1)
        metric = self.oob_score if callable(self.oob_score) else self._default_metric
        self.oob_score_ = float(metric(truth, predicted)) if len(truth) else np.nan

    def _permute_out_of_bag(self, training: TreeInput, bag: Bag) -> None:
        rises = permutation_importances(
            self.ensemble_, training.matrix, training.targets, training.weights, bag, self.n_jobs
        )
        if len(rises) == 0:
            rises = np.zeros((1, self.n_features_in_))
        self.permutation_importances_ = rises.mean(axis=0)
        self.permutation_importances_sd_ = rises.std(axis=0, ddof=min(1, len(rises) - 1))


class ForestClassifier(TreeModelClassifier, Forest):
    """A random forest that takes text, categories and missing values as they are.

    Parameters and attributes are those of scikit-learn's `RandomForestClassifier`, except that
    `n_jobs=None` means every core. `criterion="gain_ratio"`, `min_gain` and `cp` are as in
    `TreeClassifier`.

    Args:
        splitter: "random" draws each column's threshold; with `bootstrap=False`, extra trees.
        permutation_importance: Whether to measure the two attributes below.

    Attributes:
        permutation_importances_: The rise in a tree's out-of-bag loss when a column is shuffled,
            averaged over trees. The loss is half the Brier score: for pure leaves, the error rate.
        permutation_importances_sd_: The standard deviation of that rise over trees.
    """

    _tree_class = TreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        cp: float | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        permutation_importance: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        random_state: Any = None,
        class_weight: Any = None,
        monotonic_cst: None = None,
    ) -> None:
        store_parameters(self, locals())

    def _class_weight(self) -> Any:
        if self.class_weight == "balanced_subsample":
            return None if self.bootstrap else "balanced"
        return self.class_weight

    def _default_metric(self, truth: Array, predicted: Array) -> float:
        return float(np.mean(truth == predicted))


class ForestRegressor(TreeModelRegressor, Forest):
    """A random forest for regression that takes text, categories and missing values as they are.

    Parameters and attributes are those of scikit-learn's `RandomForestRegressor`, with the
    additions of `ForestClassifier`. Permutation importances are rises in the squared error.
    """

    _tree_class = TreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        cp: float | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        permutation_importance: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        random_state: Any = None,
        monotonic_cst: None = None,
    ) -> None:
        store_parameters(self, locals())

    def _default_metric(self, truth: Array, predicted: Array) -> float:
        error, spread = np.mean((truth - predicted) ** 2), truth.var()
        return float(1.0 - error / spread if spread else error == 0)
