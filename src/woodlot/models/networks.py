"""An autoencoder, and networks that start from its weights so as to learn from unlabelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from woodlot.arrays import Floats, require_shapes
from woodlot.data.folds import Rows
from woodlot.data.target import MAX_CLASSES
from woodlot.display import format_value
from woodlot.errors import WoodlotError, counted
from woodlot.models.dense import DenseEncoder
from woodlot.models.perceptron import TrainingSettings, validation_split
from woodlot.models.tree_inputs import amounts, class_codes
from woodlot.parallel import one_blas_thread
from woodlot.results import Result
from woodlot.runtime.dense import Dense
from woodlot.runtime.layers import Layer, Link, Scale, apply_layers
from woodlot.runtime.program import Program, preceded_by
from woodlot.tables import check_row_order, to_frame
from woodlot.tables.subsets import select_columns


@dataclass(frozen=True, repr=False, eq=False)
class ReconstructionErrors(Result):
    """Each row's mean squared error over the inputs, and the error of always giving the mean."""

    errors: Floats
    baseline: float

    @property
    def mean(self) -> float:
        """The mean error over the rows."""
        return float(self.errors.mean())

    @property
    def table(self) -> pl.DataFrame:
        """The rows by position, from 0, with the most unusual first."""
        order = np.argsort(-self.errors, kind="stable")
        return pl.DataFrame({"row": order, "error": self.errors[order]})

    def describe(self) -> list[str]:
        return [
            f"Reconstruction errors of {counted(len(self.errors), 'row')}",
            f"Mean {format_value(self.mean)}; the mean row gives {format_value(self.baseline)}.",
        ]


class _Network(BaseEstimator):
    encoder_: DenseEncoder
    layers_: Dense
    losses_: list[float]

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the network reads."""
        return len(self.encoder_.columns_.names_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Autoencoder(TransformerMixin, _Network, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A network that learns to reproduce its input through a narrow layer.

    It takes a table as it is: see `DenseEncoder` for the inputs that it makes of it. Training
    stops after `patience` epochs without a gain on `validation_fraction` of the rows; the wait
    is long because the error falls in steps, with plateaus between.
    """

    mean_input_: Floats
    error_: float

    def __init__(
        self,
        hidden_layers: Sequence[int] = (64, 16, 64),
        *,
        activation: str = "tanh",
        learning_rate: float = 0.01,
        l2: float = 1e-4,
        max_epochs: int = 800,
        patience: int = 60,
        validation_fraction: float = 0.1,
        random_state: Any = None,
    ) -> None:
        self.hidden_layers = hidden_layers
        self.activation = activation
        self.learning_rate = learning_rate
        self.l2 = l2
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    @one_blas_thread()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to reproduce the rows of `X`."""
        settings, rng = _settings(self, self), check_random_state(self.random_state)
        self.encoder_ = DenseEncoder().fit(X)
        inputs = self.encoder_.transform(X)
        split, _ = validation_split(np.zeros(_height(inputs)), self.validation_fraction, rng)
        self.layers_, self.losses_ = settings.run(inputs, inputs, split, rng)
        self.mean_input_ = inputs.mean(axis=0)
        self.error_ = float(np.mean((self.layers_.apply(inputs) - inputs) ** 2))
        return self

    def transform(self, X: Any) -> pl.DataFrame:
        """Return each row's code: the activations of the narrowest layer."""
        inputs = self._inputs(X)
        codes = self.layers_.activations(inputs, int(np.argmin(self.hidden_layers)) + 1)
        return pl.DataFrame(codes, schema=self.get_feature_names_out().tolist(), orient="row")

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of the code."""
        return np.array([f"code {i + 1}" for i in range(min(self.hidden_layers))], dtype=object)

    def reconstruct(self, X: Any) -> pl.DataFrame:
        """Return the network's copy of each row's scaled inputs."""
        inputs = self._inputs(X)
        return pl.DataFrame(self.layers_.apply(inputs), self.encoder_.names(), orient="row")

    def errors(self, X: Any) -> ReconstructionErrors:
        """Return each row's reconstruction error. A large one marks an unusual row."""
        inputs = self._inputs(X)
        errors = np.mean((self.layers_.apply(inputs) - inputs) ** 2, axis=1)
        return ReconstructionErrors(errors, float(np.mean((inputs - self.mean_input_) ** 2)))

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the mean reconstruction error, so that greater is better."""
        return -self.errors(X).mean

    def check_loaded(self) -> None:
        """Refuse layers that do not give back as many values as they take."""
        n_inputs = len(self.encoder_.names())
        require_shapes(mean_input_=(self.mean_input_, (self.layers_.width_after(n_inputs),)))

    def _inputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.encoder_.transform(X, type(self).__name__)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []  # The codes are a Polars frame.
        return tags


class _PretrainedNetwork(_Network):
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
            autoencoder = clone(self._shape())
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
        settings = _settings(self._shape(), self)
        # The seed is drawn even when unused, so that with and without pretraining pair up.
        inputs = self._pretrain(X, y, unlabelled, rng.randint(2**31))
        strata = np.zeros(len(inputs)) if class_weights is None else truth
        split, has_validation = validation_split(strata, self.validation_fraction, rng)
        start = None if self.autoencoder_ is None else self.autoencoder_.layers_
        self.layers_, self.losses_ = settings.run(inputs, truth, split, rng, start, class_weights)
        return inputs, split[1] if has_validation else None

    def _shape(self) -> Autoencoder:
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
        self.classes_, codes = class_codes(y, _height(X))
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
        values = amounts(y, _height(X), "squared_error")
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


def _settings(shape: Autoencoder, pace: Autoencoder | _PretrainedNetwork) -> TrainingSettings:
    return TrainingSettings(
        shape.hidden_layers,
        shape.activation,
        pace.learning_rate,
        pace.l2,
        pace.max_epochs,
        pace.patience,
    )


def _height(X: Any) -> int:
    if not (n_rows := to_frame(X).height):
        raise WoodlotError("The table has no rows, so there is nothing to learn.")
    return n_rows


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
