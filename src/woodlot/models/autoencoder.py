"""An autoencoder, and what it shares with the networks that start from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from woodlot.arrays import Floats, require_shapes
from woodlot.display import format_value
from woodlot.errors import WoodlotError, counted
from woodlot.models.dense import DenseEncoder
from woodlot.models.perceptron import TrainingSettings, validation_split
from woodlot.parallel import one_blas_thread
from woodlot.results import Result
from woodlot.runtime.dense import Dense
from woodlot.tables import to_frame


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


class Network(BaseEstimator):
    """An estimator whose fitted state is an encoder and dense layers."""

    encoder_: DenseEncoder
    layers_: Dense
    losses_: list[float]

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the network reads."""
        return len(self.encoder_.columns_.names_)

    def _settings(self, shape: "Autoencoder") -> TrainingSettings:
        """Return this estimator's training settings, for the layers of `shape`."""
        own = self.learning_rate, self.l2, self.max_epochs, self.patience
        return TrainingSettings(shape.hidden_layers, shape.activation, *own)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Autoencoder(TransformerMixin, Network, auto_wrap_output_keys=None):  # type: ignore[call-arg]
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
        settings, rng = self._settings(self), check_random_state(self.random_state)
        self.encoder_ = DenseEncoder().fit(X)
        inputs = self.encoder_.transform(X)
        split, _ = validation_split(np.zeros(count_rows(inputs)), self.validation_fraction, rng)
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


def count_rows(X: Any) -> int:
    """Return the number of rows, or refuse a table without any."""
    if not (n_rows := to_frame(X).height):
        raise WoodlotError("The table has no rows, so there is nothing to learn.")
    return n_rows
