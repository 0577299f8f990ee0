"""A network's weights as plain arrays, and training them with scikit-learn's MLP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax
from sklearn import config_context

from woodlot.errors import WoodlotError
from woodlot.evaluation.folds import Fold, make_folds

Floats = NDArray[np.float64]

_ACTIVATIONS: dict[str, Callable[..., Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x, out: np.maximum(x, 0.0, out=out),
    "logistic": expit,
}
_MIN_RELATIVE_GAIN = 0.005
_STEPS_PER_EPOCH = 8
_BATCH_SIZES = (16, 256)


@dataclass(frozen=True)
class Layers:
    """The weights and biases of the hidden layers and then of a linear output layer."""

    weights: list[Floats]
    biases: list[Floats]
    activation: str

    def hidden(self, inputs: Floats, depth: int) -> Floats:
        """Return the activations of the `depth`-th hidden layer."""
        for weights, biases in zip(self.weights[:depth], self.biases[:depth], strict=True):
            inputs = inputs @ weights
            inputs += biases
            _ACTIVATIONS[self.activation](inputs, out=inputs)
        return inputs

    def outputs(self, inputs: Floats) -> Floats:
        """Return the output layer's values: amounts, or the logits of classes."""
        return self.hidden(inputs, len(self.weights) - 1) @ self.weights[-1] + self.biases[-1]

    def log_proba(self, inputs: Floats) -> Floats:
        """Read the outputs as logits. Two classes share one output."""
        logits = self.outputs(inputs)
        if logits.shape[1] == 1:
            logits = np.column_stack([np.zeros(len(logits)), logits])
        return log_softmax(logits, axis=1)


@dataclass(frozen=True)
class Training:
    """The shape of a network, and how long and how fast it learns."""

    hidden_layers: Sequence[int]
    activation: str
    learning_rate: float
    l2: float
    max_epochs: int
    patience: int

    def __post_init__(self) -> None:
        if self.activation not in _ACTIVATIONS:
            raise WoodlotError(
                f"activation cannot be {self.activation!r}. Choose from: {', '.join(_ACTIVATIONS)}."
            )
        if np.ndim(self.hidden_layers) != 1 or min(self.hidden_layers, default=0) < 1:
            raise WoodlotError(
                f"hidden_layers cannot be {self.hidden_layers!r}. List each layer's width, "
                "as in (16, 4, 16)."
            )
        if self.max_epochs < 1:
            raise WoodlotError(f"max_epochs is {self.max_epochs}. Allow at least one epoch.")

    def run(
        self,
        inputs: Floats,
        truth: NDArray[Any],
        split: Fold,
        rng: np.random.RandomState,
        start: Layers | None = None,
        class_weights: Floats | None = None,
    ) -> tuple[Layers, list[float]]:
        """Return the layers of the epoch with the least validation loss, and each epoch's loss.

        `truth` holds class codes if there are `class_weights`, else amounts. The hidden layers
        begin as those of `start`.
        """
        train, held = split
        mlp = self._perceptron(len(train), class_weights is not None, rng)
        arguments = {"X": inputs[train], "y": truth[train]}
        if class_weights is not None and (class_weights != 1).any():
            arguments["sample_weight"] = class_weights[truth[train]]
        _allocate(mlp, arguments, class_weights, start)
        losses: list[float] = []
        best, last_gain = self._snapshot(mlp), 0
        while len(losses) < self.max_epochs and len(losses) - last_gain <= self.patience:
            _one_epoch(mlp, arguments)
            layers = self._snapshot(mlp)
            loss = _loss(layers, inputs[held], truth[held], class_weights)
            least = min(losses, default=np.inf)
            losses.append(loss)
            if loss < least:
                best = layers
            if loss < least * (1 - _MIN_RELATIVE_GAIN):
                last_gain = len(losses)
        return best, losses

    def _perceptron(self, n_rows: int, for_classes: bool, rng: np.random.RandomState) -> Any:
        # Predicting needs only the arrays, so it should not wait for this import.
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        return (MLPClassifier if for_classes else MLPRegressor)(
            hidden_layer_sizes=tuple(self.hidden_layers),
            activation=self.activation,
            alpha=self.l2,
            learning_rate_init=self.learning_rate,
            batch_size=min(n_rows, int(np.clip(n_rows // _STEPS_PER_EPOCH + 1, *_BATCH_SIZES))),
            n_iter_no_change=np.inf,
            random_state=rng,
        )

    def _snapshot(self, mlp: Any) -> Layers:
        weights, biases = (
            [part.copy() for part in parts] for parts in (mlp.coefs_, mlp.intercepts_)
        )
        return Layers(weights, biases, self.activation)


def validation_split(
    strata: NDArray[Any], fraction: float, rng: np.random.RandomState
) -> tuple[Fold, bool]:
    """Hold out about `fraction` of each stratum, and say whether any row could be spared.

    With none to spare, the training rows stand in for the validation rows.
    """
    if not 0 <= fraction <= 0.5:
        raise WoodlotError(f"validation_fraction is {fraction}. Give a share from 0 to 0.5.")
    rows = np.arange(len(strata))
    if fraction * len(strata) < 2:
        return (rows, rows), False
    train, held = make_folds(strata, round(1 / fraction), stratify=True, seed=rng.randint(2**31))[0]
    # A class of one row must still be learnt.
    held = held[np.isin(strata[held], strata[train])]
    return ((np.delete(rows, held), held), True) if len(held) else ((rows, rows), False)


def _allocate(
    mlp: Any, arguments: dict[str, Any], class_weights: Floats | None, start: Layers | None
) -> None:
    """Make the MLP's arrays by one step, which is the only public way, and fill in `start`."""
    batch = {name: values[: mlp.batch_size] for name, values in arguments.items()}
    classes = {} if class_weights is None else {"classes": np.arange(len(class_weights))}
    mlp.partial_fit(**batch, **classes)
    if start is not None:
        # In place, so that the optimiser keeps working on the same arrays.
        for depth in range(len(start.weights) - 1):
            mlp.coefs_[depth][:] = start.weights[depth]
            mlp.intercepts_[depth][:] = start.biases[depth]


def _one_epoch(mlp: Any, arguments: dict[str, Any]) -> None:
    n_done = len(mlp.loss_curve_)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        mlp.partial_fit(**arguments)
    if len(mlp.loss_curve_) == n_done:
        # The MLP swallows Ctrl-C, and returns without finishing the epoch.
        raise KeyboardInterrupt


def _loss(
    layers: Layers, inputs: Floats, truth: NDArray[Any], class_weights: Floats | None
) -> float:
    if class_weights is None:
        return float(np.mean((layers.outputs(inputs) - truth.reshape(len(truth), -1)) ** 2))
    surprise = -layers.log_proba(inputs)[np.arange(len(truth)), truth]
    return float(np.average(surprise, weights=class_weights[truth]))
