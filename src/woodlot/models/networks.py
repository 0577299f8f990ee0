"""Networks that start from an autoencoder's weights, so as to learn from unlabelled rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from woodlot.arrays import Floats
from woodlot.data.folds import Rows
from woodlot.data.target import MAX_CLASSES
from woodlot.errors import WoodlotError
from woodlot.models.autoencoder import Autoencoder, Network, count_rows
from woodlot.models.dense import DenseEncoder
from woodlot.models.perceptron import validation_split
from woodlot.models.tree_inputs import amounts, class_codes
from woodlot.parallel import one_blas_thread
from woodlot.runtime.layers import Layer, Link, Scale, apply_layers
from woodlot.runtime.program import Program, preceded_by
from woodlot.tables import check_row_order, to_frame
from woodlot.tables.subsets import select_columns


class _PretrainedNetwork(Network):
    prepare_: Any
    autoencoder_: Autoencoder | None
    validation_score_: float | None

    def __init__(
        self,
        autoencoder: Autoencoder | None = None,
        *,
        pretrain: bool = True,
        prepare: Any = None,
        learning_rate: float = 0.003,
        l2: float = 1e-4,
        max_epochs: int = 200,
        patience: int = 20,
        validation_fraction: float = 0.1,
        random_state: Any = None,
    ) -> None:
        self.autoencoder = autoencoder
        self.pretrain = pretrain
        self.prepare = prepare
        self.learning_rate = learning_rate
        self.l2 = l2
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def _pretrain(self, X: Any, y: Any, unlabelled: Any, seed: int) -> Floats:
        """Fit the steps, the encoder and the autoencoder; return the labelled rows' inputs."""
        self.prepare_ = None if self.prepare is None else clone(self.prepare)
        labelled = to_frame(X if self.prepare_ is None else self.prepare_.fit_transform(X, y))
        rows = labelled
        if unlabelled is not None:
            others = select_columns(to_frame(self._prepared(unlabelled)), labelled.columns)
            rows = _stacked(labelled, others)
        self.autoencoder_ = None
        if self.pretrain:
            autoencoder = clone(self._autoencoder())
            if autoencoder.random_state is None:
                autoencoder.random_state = seed
            self.autoencoder_ = autoencoder.fit(rows)
        self.encoder_ = (
            self.autoencoder_.encoder_ if self.autoencoder_ else DenseEncoder().fit(rows)
        )
        return self.encoder_.transform(labelled)

    def _fit(
        self,
        X: Any,
        y: Any,
        unlabelled: Any,
        truth: NDArray[Any],
        class_weights: Floats | None = None,
    ) -> tuple[Floats, Rows | None]:
        """Train the layers on `truth`; return the inputs and the validation rows, if any."""
        check_row_order(X, y)
        rng = check_random_state(self.random_state)
        settings = self._settings(self._autoencoder())
        # The seed is drawn even when unused, so that with and without pretraining pair up.
        inputs = self._pretrain(X, y, unlabelled, rng.randint(2**31))
        strata = np.zeros(len(inputs)) if class_weights is None else truth
        split, has_validation = validation_split(strata, self.validation_fraction, rng)
        start = None if self.autoencoder_ is None else self.autoencoder_.layers_
        self.layers_, self.losses_ = settings.run(inputs, truth, split, rng, start, class_weights)
        return inputs, split[1] if has_validation else None

    def _autoencoder(self) -> Autoencoder:
        return Autoencoder() if self.autoencoder is None else self.autoencoder

    def _prepared(self, X: Any) -> Any:
        return X if self.prepare_ is None else self.prepare_.transform(X)

    @property
    def program_(self) -> Program | None:
        """The fitted network as data, unless `prepare` runs code of its own."""
        return preceded_by([self.prepare_], self._unprepared())

    def check_loaded(self) -> None:
        """Refuse layers that do not fit the inputs or the outputs."""
        self._unprepared().check_loaded()

    def _unprepared(self) -> Program:
        layers = (self.encoder_.layer, self.layers_, self._last_layer())
        return Program(self.encoder_.columns_.encoding, layers)

    def _last_layer(self) -> Layer:
        raise NotImplementedError

    def _outputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        inputs = self.encoder_.transform(self._prepared(X), type(self).__name__)
        return apply_layers((self.layers_, self._last_layer()), inputs)


class PretrainedClassifier(ClassifierMixin, _PretrainedNetwork):
    """A classifier that takes over an autoencoder's hidden layers and gets a new output layer.

    `fit` trains the `autoencoder` on the labelled and any `unlabelled` rows, and then all layers
    on the labels. `pretrain=False` gives the same network from random weights. `prepare` is a
    transformer that is fitted on the labelled rows and applied to both kinds. `balance` weights
    the classes equally in training and corrects the probabilities back to their true shares.
    Of `thresholds` for the second of two classes, the most accurate on the validation rows is
    kept as `threshold_`; `validation_score_` is the accuracy there.
    """

    classes_: NDArray[Any]
    threshold_: float

    def __init__(
        self,
        autoencoder: Autoencoder | None = None,
        *,
        pretrain: bool = True,
        prepare: Any = None,
        balance: bool = False,
        thresholds: Sequence[float] | None = None,
        learning_rate: float = 0.003,
        l2: float = 1e-4,
        max_epochs: int = 200,
        patience: int = 20,
        validation_fraction: float = 0.1,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            autoencoder,
            pretrain=pretrain,
            prepare=prepare,
            learning_rate=learning_rate,
            l2=l2,
            max_epochs=max_epochs,
            patience=patience,
            validation_fraction=validation_fraction,
            random_state=random_state,
        )
        self.balance = balance
        self.thresholds = thresholds

    @one_blas_thread()
    def fit(self, X: Any, y: Any, unlabelled: Any = None) -> Self:
        """Pretrain on all rows, then train on the labelled ones."""
        self.classes_, codes = class_codes(y, count_rows(X))
        counts = np.bincount(codes)
        if not 2 <= len(counts) <= MAX_CLASSES:
            found = "one class" if len(counts) == 1 else f"{len(counts):,} classes"
            raise WoodlotError(f"The target has {found}. A network takes 2 to {MAX_CLASSES:,}.")
        if self.thresholds is not None and len(counts) > 2:
            raise WoodlotError(f"A threshold needs two classes, and there are {len(counts)}.")
        weights = counts.mean() / counts if self.balance else np.ones(len(counts))
        inputs, held = self._fit(X, y, unlabelled, codes, weights)
        # Weighting a class multiplies its odds, so dividing them again restores the true prior.
        shift = -np.log(weights) if len(counts) > 2 else np.log(weights[:1] / weights[1:])
        *hidden, output = self.layers_.biases
        self.layers_ = replace(self.layers_, biases=[*hidden, output + shift])
        self.threshold_ = 0.5
        self.validation_score_ = None
        if held is not None:
            proba = apply_layers((self.layers_, self._last_layer()), inputs[held])
            self._choose_threshold(proba, codes[held])
        elif self.thresholds is not None:
            raise WoodlotError(
                "No rows are held out to pick a threshold. Raise validation_fraction."
            )
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability, in the order of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class or, of two, the second where it passes `threshold_`."""
        codes = _decide(self.predict_proba(X), self.threshold_)
        return self.classes_[codes]

    def _last_layer(self) -> Layer:
        return Link("logit" if len(self.classes_) == 2 else "softmax")

    def _unprepared(self) -> Program:
        weights = (
            np.array([self.threshold_, 1 - self.threshold_]) if len(self.classes_) == 2 else None
        )
        return replace(super()._unprepared(), classes=self.classes_, decision_weights=weights)

    def _choose_threshold(self, proba: Floats, truth: NDArray[Any]) -> None:
        # In this order, a tie goes to the threshold that is nearest to one half.
        candidates = sorted([0.5] if self.thresholds is None else self.thresholds, key=_from_half)
        if not candidates or _from_half(candidates[-1]) >= 0.5:
            raise WoodlotError(f"thresholds cannot be {self.thresholds!r}. Give shares, like 0.4.")
        accuracies = [float(np.mean(_decide(proba, cut) == truth)) for cut in candidates]
        self.threshold_ = float(candidates[np.argmax(accuracies)])
        self.validation_score_ = max(accuracies)


class PretrainedRegressor(RegressorMixin, _PretrainedNetwork):
    """`PretrainedClassifier` for regression. `validation_score_` is R² on the validation rows."""

    target_mean_: float
    target_sd_: float

    @one_blas_thread()
    def fit(self, X: Any, y: Any, unlabelled: Any = None) -> Self:
        """Pretrain on all rows, then train on the labelled ones."""
        values = amounts(y, count_rows(X), "squared_error")
        self.target_mean_, self.target_sd_ = float(values.mean()), float(values.std())
        scaled = (values - self.target_mean_) / (self.target_sd_ or 1.0)
        _, held = self._fit(X, y, unlabelled, scaled)
        spread = 0.0 if held is None else float(scaled[held].var())
        self.validation_score_ = 1 - min(self.losses_) / spread if spread else None
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predicted values."""
        return self._outputs(X)[:, 0]

    def _last_layer(self) -> Layer:
        return Scale(self.target_sd_, np.array([self.target_mean_]))


def _stacked(labelled: pl.DataFrame, unlabelled: pl.DataFrame) -> pl.DataFrame:
    for ours, theirs in zip(labelled, unlabelled, strict=True):
        if ours.dtype.is_numeric() != theirs.dtype.is_numeric() and theirs.count():
            raise WoodlotError(
                f"Column {ours.name!r} holds numbers in only one of the labelled and the "
                "unlabelled rows. Read both tables the same way."
            )
    alike = [
        theirs if theirs.count() else theirs.cast(ours.dtype)
        for ours, theirs in zip(labelled, unlabelled, strict=True)
    ]
    return pl.concat([labelled, pl.DataFrame(alike)], how="vertical_relaxed")


def _decide(proba: Floats, threshold: float) -> NDArray[np.intp]:
    if proba.shape[1] == 2:
        return (proba[:, 1] > threshold).astype(np.intp)
    return proba.argmax(axis=1)


def _from_half(threshold: float) -> float:
    return abs(threshold - 0.5)
