"""Gradient-boosted trees, with the interface of scikit-learn's histogram boosting."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from woodlot.errors import WoodlotError, counted
from woodlot.models import tree_inputs
from woodlot.models.matrix import MatrixEncoder
from woodlot.models.tree_base import (
    Array,
    TreeInput,
    TreeModel,
    TreeModelClassifier,
    TreeModelRegressor,
    store_parameters,
)
from woodlot.runtime.layers import LinkName, Trees, apply_link, linked
from woodlot.runtime.program import Program
from woodlot.trees.boosting.booster import Booster, Settings
from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.losses import Loss
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.routing import MAX_LEAVES

_MIN_VALIDATION_ROWS = 10
_ROUNDS_A_CHECK = 5


class Boosting(TreeModel):
    """What the two boosting estimators share."""

    _losses: ClassVar[tuple[str, ...]]
    link_: LinkName
    seed_: int
    n_iter_: int
    do_early_stopping_: bool
    validation_score_: Array
    gains_: Array

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Add trees until the loss on held-out rows, or on `X_val` and `y_val`, stops falling."""
        tree_inputs.check_boosting_parameters(self, self._losses)
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        rows = self._training(X, y, sample_weight, self.encoder_ if is_warm else self._encoder(X))
        loss, link = self._loss(rows)
        if is_warm and not (
            link == self.link_
            and (rows.classes is None or np.array_equal(rows.classes, self.classes_))
        ):
            raise WoodlotError("With warm_start, the loss and the classes must stay the same.")
        # A warm start must hold out the same rows again.
        seed = self.seed_ if is_warm else tree_inputs.seed_from(self.random_state)
        if X_val is None and y_val is None and sample_weight_val is None:
            held_out = self._draw_held_out(rows, seed)
        else:
            rows, held_out = self._with_validation(rows, X_val, y_val, sample_weight_val)
        parts, gains = ([self.ensemble_], self.gains_) if is_warm else ([], 0.0)
        n_before = parts[0].n_trees if parts else 0
        n_rounds = (self.max_iter or (1000 if len(held_out) else 100)) - n_before
        if n_rounds < 0:
            raise WoodlotError(
                f"With warm_start, max_iter must be at least the {counted(n_before, 'tree')} grown."
            )
        if n_rounds == 0:
            return self
        weights = _weights_of(rows).copy()
        held_out_weights, weights[held_out] = weights[held_out], 0.0
        settings = self._tree_settings(int(np.count_nonzero(weights)), rows)
        booster = Booster(
            CodedMatrix.of(rows.matrix, rows.encoder.n_levels_, self.n_jobs, self.max_bins),
            rows.targets,
            weights * (np.count_nonzero(weights) / weights.sum()),
            loss,
            settings,
            seed + n_before,
            parts[0].predict(rows.matrix, self.n_jobs) if parts else None,
        )
        n_rounds, losses = self._boost(booster, n_rounds, held_out, held_out_weights)
        ensemble = Ensemble.merge([*parts, booster.ensemble(n_rounds)])
        if not np.isfinite(ensemble.values).all():
            raise WoodlotError("Boosting diverged. Lower the learning_rate.")
        self._adopt(rows.encoder, rows.classes, ensemble)
        self.link_, self.seed_, self.n_iter_ = link, seed, ensemble.n_trees
        self.gains_ = gains + booster.gains(n_rounds)
        self.do_early_stopping_, self.validation_score_ = bool(len(held_out)), -losses
        if self.verbose:
            print(f"Kept {counted(self.n_iter_, 'tree')}: {self.ensemble_!r}", file=sys.stderr)
        return self

    @property
    def program_(self) -> Program:
        """The fitted model as data."""
        trees, classes = Trees((self._fitted(),)), getattr(self, "classes_", None)
        return Program(self.encoder_.encoding, linked(self.link_, trees), classes=classes)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the splits' gains. It favours columns with many values."""
        self._fitted()
        return self.gains_ / (self.gains_.sum() or 1.0)

    def _outputs(self, X: Any) -> Array:
        return apply_link(super()._outputs(X), self.link_)

    def _staged_outputs(self, X: Any) -> Iterator[Array]:
        ensemble, matrix = self._fitted(), self._matrix(X)
        scores = np.zeros((len(matrix), ensemble.n_outputs))
        for tree in range(ensemble.n_trees):
            scores = scores + ensemble.single(tree).predict(matrix, self.n_jobs)
            yield apply_link(scores, self.link_)

    def _loss(self, rows: TreeInput) -> tuple[Loss, LinkName]:
        raise NotImplementedError

    def _encoder(self, X: Any) -> MatrixEncoder | None:
        """Return an encoder that takes `categorical_features` as categories, if any are named."""
        if self.categorical_features is None or isinstance(self.categorical_features, str):
            return None
        encoder = MatrixEncoder().fit(X)
        return encoder.with_categories(
            X, tree_inputs.column_positions(self.categorical_features, encoder.names_)
        )

    def _draw_held_out(self, rows: TreeInput, seed: int) -> Array:
        """Hold out the same share of each class, rounded down, so that no class is lost."""
        if not self.early_stopping:
            return np.arange(0)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(_weights_of(rows)))
        share = _chosen(self.validation_fraction, _by_size(len(order), {1_000: 0.15, 20_000: 0.1}))
        share = share / len(order) if isinstance(share, int | np.integer) else share
        if share >= 1:
            raise WoodlotError("validation_fraction leaves no rows to learn from.")
        ranks = np.arange(len(order))
        if rows.classes is not None:
            labels = rows.targets[order].astype(np.min_scalar_type(len(rows.classes)))
            order, counts = order[np.argsort(labels, kind="stable")], np.bincount(labels)
            ranks -= np.repeat(np.cumsum(counts) - counts, counts)
        chosen = order[np.floor((ranks + 1) * share) > np.floor(ranks * share)]
        return np.sort(chosen) if len(chosen) >= _MIN_VALIDATION_ROWS else np.arange(0)

    def _with_validation(
        self, rows: TreeInput, X: Any, y: Any, sample_weight: Any
    ) -> tuple[TreeInput, Array]:
        """Return the training rows followed by the validation rows, and the latter's numbers."""
        if X is None or y is None or not self.early_stopping:
            raise WoodlotError("Give X_val and y_val together, and only with early stopping.")
        more = self._training(X, y, sample_weight, rows.encoder)
        if rows.classes is not None and more.classes is not None:
            places = {label: place for place, label in enumerate(rows.classes.tolist())}
            if strangers := [label for label in more.classes.tolist() if label not in places]:
                raise WoodlotError(f"y_val has the class {strangers[0]!r}, which y lacks.")
            more.targets = np.array([places[label] for label in more.classes.tolist()])[
                more.targets
            ]
        both = replace(
            rows,
            matrix=np.concatenate([rows.matrix, more.matrix]),
            targets=np.concatenate([rows.targets, more.targets]),
            weights=np.concatenate([_weights_of(rows), _weights_of(more)]),
        )
        return both, np.arange(len(rows.matrix), len(both.matrix))

    def _column_count(self, n_columns: int) -> int:
        is_automatic = isinstance(self.max_features, str)
        count = 2.5 * n_columns**0.5 if is_automatic else self.max_features * n_columns
        return int(np.clip(np.ceil(count), 1, n_columns))

    def _tree_settings(self, n_rows: int, rows: TreeInput) -> Settings:
        """Resolve "auto". A longer table is sampled more sparsely, and bears larger trees."""
        n_columns = rows.matrix.shape[1]
        small, middle = (0.12, 0.2) if rows.classes is None else (0.1, 0.17)
        rate = _by_size(n_rows, {1_000: small, 20_000: middle, 50_000: middle, 1_000_000: 0.1})
        n_free = int(np.clip(n_rows**0.5 * 0.35, 4, 127))
        return Settings(
            learning_rate=_chosen(self.learning_rate, rate),
            max_leaves=_chosen(self.max_leaf_nodes, max(n_free, 63)) or MAX_LEAVES,
            free_leaves=_chosen(self.max_leaf_nodes, n_free) or MAX_LEAVES,
            max_depth=min(self.max_depth or MAX_LEAVES, MAX_LEAVES),
            min_leaf=self.min_samples_leaf,
            l2=self.l2_regularization,
            row_share=_chosen(self.subsample, float(np.clip(25 / n_rows**0.5, 0.15, 0.7))),
            column_share=self._column_count(n_columns) / n_columns,
            group_penalty=0.7,
            noise_gain=0.0 if rows.classes is None else 2.0,
            random_cuts=self.splitter == "random",
        )

    def _boost(
        self, booster: Booster, max_rounds: int, held_out: Array, weights: Array
    ) -> tuple[int, Array]:
        """Return the number of rounds to keep, and the held-out loss after each round."""
        if not len(held_out):
            booster.advance(max_rounds, self.n_jobs)
            return max_rounds, np.empty(0)
        # The loss on few rows is noisy, and the loss on many can show small gains.
        patience = _chosen(self.n_iter_no_change, int(np.clip(3000 / len(held_out), 10, 25)))
        tol = _chosen(self.tol, float(np.clip(4 / len(held_out), 1e-4, 1e-3)))
        checks, losses, best = [0], [booster.loss_on(held_out, weights)], 0
        while checks[-1] < min(max_rounds, checks[best] + patience):
            step = min(_ROUNDS_A_CHECK, patience, max_rounds - checks[-1])
            booster.advance(step, self.n_jobs)
            checks.append(booster.n_rounds)
            losses.append(booster.loss_on(held_out, weights))
            # Outliers can make up nearly all of a loss, but not of its fall.
            if losses[-1] < losses[best] - tol * min(losses[best], losses[0] - losses[best]):
                best = len(checks) - 1
        n_kept = max(checks[int(np.nanargmin(losses))], 1)
        return n_kept, np.interp(np.arange(n_kept + 1), checks, losses)


def _chosen(value: Any, automatic: float) -> Any:
    return automatic if isinstance(value, str) else value


def _by_size(n_rows: int, values: dict[int, float]) -> float:
    """Interpolate between the values for some numbers of rows."""
    return float(np.interp(np.log(n_rows), np.log(list(values)), list(values.values())))


def _weights_of(rows: TreeInput) -> Array:
    return np.ones(len(rows.matrix)) if rows.weights is None else rows.weights


class BoostingClassifier(TreeModelClassifier, Boosting):
    """Gradient-boosted trees that take text, categories and missing values as they are.

    Parameters have the names of scikit-learn's `HistGradientBoostingClassifier`. These differ:

    Args:
        learning_rate: "auto" is from 0.1 to 0.2, by the number of rows.
        max_iter: The most trees; by default 1,000 with early stopping and 100 without. Each round
            grows one tree, whose leaves have a score for every class.
        max_leaf_nodes: Up to 256; "auto" is up to 127, and fewer in a small or noisy table.
        min_samples_leaf: Estimated from a leaf's share of the hessian.
        max_features: The share of the columns that each tree may use.
        subsample: The share of the rows that each tree's splits are chosen on.
        splitter: "random" tries each number at one random quantile only.
        tol: The held-out loss must fall within `n_iter_no_change` rounds by this share of
            itself, or of its fall so far if that is less. "auto" is 0.001, less in a long table.

    Attributes:
        n_iter_: The trees kept: those up to the least held-out loss.
        validation_score_: Minus the held-out loss after 0, 1, ... `n_iter_` rounds. It is
            measured every five rounds, and interpolated between.
    """

    _losses = ("log_loss",)

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float | str = "auto",
        max_iter: int | None = None,
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int = 5,
        l2_regularization: float = 0.1,
        max_features: float | str = "auto",
        subsample: float | str = "auto",
        splitter: str = "best",
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: None = None,
        interaction_cst: None = None,
        warm_start: bool = False,
        early_stopping: bool | str = True,
        scoring: str = "loss",
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
    ) -> None:
        store_parameters(self, locals())

    def decision_function(self, X: Any) -> Array:
        """Return the scores before the link: log odds for two classes, else one for each."""
        scores = self._fitted().predict(self._matrix(X), self.n_jobs)
        return scores[:, 0] if self.link_ == "logit" else scores

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` as it stands after each round."""
        return self._staged_outputs(X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` as it stands after each round."""
        return (self.classes_[proba.argmax(axis=1)] for proba in self._staged_outputs(X))

    def _loss(self, rows: TreeInput) -> tuple[Loss, LinkName]:
        assert rows.classes is not None
        return Loss.of_classes(len(rows.classes)), "logit" if len(rows.classes) == 2 else "softmax"


class BoostingRegressor(TreeModelRegressor, Boosting):
    """Gradient-boosted trees for regression; the parameters are those of `BoostingClassifier`.

    Args:
        loss: "squared_error", "absolute_error" or "quantile"; or, for a mean that changes by
            factors, "poisson", "gamma" or "tweedie".
        quantile: The quantile to predict, with `loss="quantile"`.
        power: The Tweedie power, from 1 (Poisson) to 2 (gamma).
    """

    _losses = ("squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie")

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        power: float = 1.5,
        learning_rate: float | str = "auto",
        max_iter: int | None = None,
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int = 5,
        l2_regularization: float = 0.1,
        max_features: float | str = "auto",
        subsample: float | str = "auto",
        splitter: str = "best",
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: None = None,
        interaction_cst: None = None,
        warm_start: bool = False,
        early_stopping: bool | str = True,
        scoring: str = "loss",
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        store_parameters(self, locals())

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` as it stands after each round."""
        return (outputs[:, 0] for outputs in self._staged_outputs(X))

    def _targets(
        self, y: Any, n_rows: int, weights: Array | None
    ) -> tuple[Array, Array | None, None]:
        values, power = tree_inputs.amounts(y, n_rows, "squared_error"), self._power()
        counted_values = values if weights is None else values[weights > 0]
        if power == 2 and values.min() <= 0:
            raise WoodlotError("The gamma loss needs a target that is always above 0.")
        if power and (values.min() < 0 or not counted_values.any()):
            raise WoodlotError(
                f"The {self.loss} loss needs a target that is never negative, nor all 0."
            )
        return values, weights, None

    def _power(self) -> float | None:
        return {"poisson": 1.0, "gamma": 2.0, "tweedie": self.power}.get(self.loss)

    def _loss(self, rows: TreeInput) -> tuple[Loss, LinkName]:
        if power := self._power():
            return Loss.tweedie(power), "log"
        if self.loss == "quantile" and self.quantile is None:
            raise WoodlotError("loss='quantile' needs a quantile between 0 and 1.")
        losses = {"absolute_error": Loss.quantile(), "quantile": Loss.quantile(self.quantile)}
        return losses.get(self.loss, Loss()), "identity"
