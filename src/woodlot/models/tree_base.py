"""What the tree models share: fitting's first steps, and all of predicting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from woodlot.annotations import Sometimes
from woodlot.errors import WoodlotError
from woodlot.models import tree_inputs
from woodlot.models.matrix import MatrixEncoder
from woodlot.runtime.explanation import Explanation, explain
from woodlot.runtime.layers import Trees
from woodlot.runtime.program import Program
from woodlot.tables import check_row_order, frame_of
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.growth import Settings
from woodlot.trees.tree import Tree

Array = NDArray[Any]


@dataclass
class TreeInput:
    """A checked table. `targets` holds values, or positions in `classes`."""

    encoder: MatrixEncoder
    matrix: Array
    targets: Array
    weights: Array | None
    classes: Array | None


class TreeModel(BaseEstimator):
    """An estimator whose fitted state is an encoder and an ensemble."""

    _criteria: ClassVar[tuple[str, ...]]
    encoder_: MatrixEncoder
    ensemble_: Ensemble
    n_features_in_: int
    n_outputs_: int
    max_features_: int
    feature_names_in_: Sometimes[Array]

    @property
    def program_(self) -> Program:
        """The fitted model as data."""
        trees, classes = Trees((self._fitted(),)), getattr(self, "classes_", None)
        return Program(self.encoder_.encoding, (trees,), classes=classes)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the drop in impurity. It favours columns with many values."""
        return self._fitted().impurity_importances()

    def explain(self, X: Any, of: Any = None) -> Explanation:
        """Return each column's contribution to each row's prediction; `of` names a class."""
        program, columns = self.program_, self.encoder_.columns(X)
        table = frame_of(list(map(pl.Series.alias, columns, self.encoder_.names_)))
        return explain(program, table, of, getattr(self, "n_jobs", None))

    def check_loaded(self) -> None:
        """Raise ValueError unless the encoder, the trees and the classes belong together."""
        self.program_.check_loaded()

    def __sklearn_is_fitted__(self) -> bool:
        return "ensemble_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not self._is_cache(name)}

    def _is_cache(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), cached_property)

    def _training(
        self, X: Any, y: Any, sample_weight: Any, encoder: MatrixEncoder | None = None
    ) -> TreeInput:
        check_row_order(X, y, sample_weight)
        if encoder is None:
            encoder = MatrixEncoder()
            matrix = encoder.fit_numbers(X, getattr(self, "n_jobs", None))
        else:
            matrix = encoder.numbers(X, type(self).__name__, getattr(self, "n_jobs", None))
        if len(matrix) == 0:
            raise WoodlotError("The table has no rows, so there is nothing to learn from.")
        weights = tree_inputs.row_weights(sample_weight, len(matrix))
        return TreeInput(encoder, matrix, *self._targets(y, len(matrix), weights))

    def _targets(
        self, y: Any, n_rows: int, weights: Array | None
    ) -> tuple[Array, Array | None, Array | None]:
        raise NotImplementedError

    def _settings(self, training: TreeInput, **own: Any) -> Settings:
        n_rows, n_columns = training.matrix.shape
        return Settings(
            criterion=self.criterion,
            n_classes=0 if training.classes is None else len(training.classes),
            max_features=self._column_count(n_columns),
            random_cuts=self.splitter == "random",
            max_depth=self.max_depth,
            min_samples_split=tree_inputs.row_count(self.min_samples_split, n_rows),
            min_samples_leaf=tree_inputs.row_count(self.min_samples_leaf, n_rows),
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            max_leaf_nodes=self.max_leaf_nodes,
            min_impurity_decrease=self.min_impurity_decrease,
            min_gain=self.min_gain,
            ccp_alpha=self.ccp_alpha,
            cp=self.cp,
            **own,
        )

    def _column_count(self, n_columns: int) -> int:
        return tree_inputs.column_count(self.max_features, n_columns)

    def _adopt(self, encoder: MatrixEncoder, classes: Array | None, ensemble: Ensemble) -> None:
        """Replace all that an earlier fit left."""
        for name in [name for name in vars(self) if name[-1] == "_"]:
            delattr(self, name)
        self.encoder_, self.ensemble_ = encoder, ensemble
        self.n_features_in_, self.n_outputs_ = len(encoder.names_), 1
        self.max_features_ = self._column_count(self.n_features_in_)
        if encoder.has_names_:
            self.feature_names_in_ = np.array(encoder.names_, object)
        if classes is not None:
            self.classes_, self.n_classes_ = classes, len(classes)

    def _fitted(self) -> Ensemble:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.ensemble_

    def _outputs(self, X: Any) -> Array:
        return self._fitted().predict(self._matrix(X), getattr(self, "n_jobs", None))

    def _leaves(self, X: Any) -> Array:
        return self._fitted().apply(self._matrix(X), getattr(self, "n_jobs", None))

    def _matrix(self, X: Any) -> Array:
        return self.encoder_.numbers(X, type(self).__name__, getattr(self, "n_jobs", None))


class TreeModelClassifier(ClassifierMixin, TreeModel):
    """The classifiers' half of `TreeModel`."""

    _criteria = ("gini", "entropy", "log_loss", "gain_ratio")
    classes_: Array
    n_classes_: int

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest class."""
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each of `classes_`."""
        return self._outputs(X)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._outputs(X))

    def _class_weight(self) -> Any:
        return self.class_weight

    def _targets(
        self, y: Any, n_rows: int, weights: Array | None
    ) -> tuple[Array, Array | None, Array]:
        classes, codes = tree_inputs.class_codes(y, n_rows)
        if (class_weight := self._class_weight()) is not None:
            factors = tree_inputs.class_weights(class_weight, classes, codes, weights)[codes]
            weights = tree_inputs.row_weights(factors * (1 if weights is None else weights), n_rows)
        return codes, weights, classes


class TreeModelRegressor(RegressorMixin, TreeModel):
    """The regressors' half of `TreeModel`."""

    _criteria = ("squared_error", "absolute_error", "poisson")

    def predict(self, X: Any) -> Array:
        """Return each row's predicted value."""
        return self._outputs(X)[:, 0]

    def _targets(
        self, y: Any, n_rows: int, weights: Array | None
    ) -> tuple[Array, Array | None, None]:
        return tree_inputs.amounts(y, n_rows, self.criterion), weights, None


def paths_to(tree: Tree, leaves: Array) -> csr_matrix:
    """Return (n_rows, n_nodes), with a 1 at each node between the root and the row's leaf."""
    parent, rows, nodes = tree.parent, [np.arange(len(leaves))], [leaves]
    while (climbs := nodes[-1] > 0).any():
        rows.append(rows[-1][climbs])
        nodes.append(parent[nodes[-1][climbs]])
    cells = np.concatenate(rows), np.concatenate(nodes)
    return csr_matrix((np.ones(len(cells[0]), np.intp), cells), (len(leaves), tree.n_nodes))


def store_parameters(estimator: BaseEstimator, arguments: dict[str, Any]) -> None:
    """Keep a constructor's `locals()` as attributes, as scikit-learn's protocol asks."""
    estimator.__dict__.update({name: value for name, value in arguments.items() if name != "self"})
