"""Training a network until the validation loss settles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from woodlot.arrays import Floats
from woodlot.data.folds import Fold, make_folds
from woodlot.errors import WoodlotError
from woodlot.models.descent import Adam, Backpropagation, as_dense
from woodlot.runtime.dense import ACTIVATIONS, Array, Dense

_MIN_RELATIVE_GAIN = 0.005
_STEPS_PER_EPOCH = 8
_BATCH_SIZES = (16, 256)


@dataclass(frozen=True)
class TrainingSettings:
    """The shape of a network, and how long and how fast it learns."""

    hidden_layers: Sequence[int]
    activation: str
    learning_rate: float
    l2: float
    max_epochs: int
    patience: int

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise WoodlotError(
                f"activation cannot be {self.activation!r}. Choose from: {', '.join(ACTIVATIONS)}."
            )
        widths = list(self.hidden_layers) if np.ndim(self.hidden_layers) == 1 else []
        if not widths or not all(isinstance(n, Integral) and n > 0 for n in widths):
            raise WoodlotError(
                f"hidden_layers cannot be {self.hidden_layers!r}. List each layer's width, "
                "as in (16, 4, 16)."
            )
        if self.max_epochs < 1:
            raise WoodlotError(f"max_epochs is {self.max_epochs}. Allow at least one epoch.")
        if not 0 < self.learning_rate < math.inf:
            raise WoodlotError(f"learning_rate is {self.learning_rate}. Give a number above 0.")
        if not 0 <= self.l2 < math.inf:
            raise WoodlotError(f"l2 is {self.l2}. Give a number from 0.")

    def run(
        self,
        inputs: Floats,
        truth: NDArray[Any],
        split: Fold,
        rng: np.random.RandomState,
        start: Dense | None = None,
        class_weights: Floats | None = None,
    ) -> tuple[Dense, list[float]]:
        """Return the layers of the epoch with the least validation loss, and each epoch's loss.

        `truth` holds class codes if there are `class_weights`, else values. The hidden layers
        begin as those of `start`. Training is in float32, and the layers come back in float64.
        """
        train, held = split
        rows = _Examples.of(inputs[train], truth[train], class_weights)
        widths = [inputs.shape[1], *self.hidden_layers, rows.truth.shape[1]]
        network = Backpropagation(widths, self.activation, self.l2, class_weights is not None)
        self._initialise(network.layers, start, rng)
        adam, current = Adam(network.parameters, self.learning_rate), self._layers(network.layers)
        validation = inputs[held].astype(np.float32), truth[held], class_weights
        losses: list[float] = []
        best, least, last_gain = current, math.inf, 0
        while len(losses) < self.max_epochs and len(losses) - last_gain <= self.patience:
            with np.errstate(all="ignore"):
                for batch in rows.batches(rng):
                    adam.step(network.gradient(*batch))
                adam.drop_negligible()
                losses.append(loss := _loss(current, *validation))
            if not math.isfinite(loss):
                raise WoodlotError(
                    f"The network's weights overflowed at learning_rate={self.learning_rate}. "
                    "Lower it."
                )
            if loss < least * (1 - _MIN_RELATIVE_GAIN):
                last_gain = len(losses)
            if loss < least:
                best, least = self._layers([one.astype(float) for one in network.layers]), loss
        return best, losses

    def _initialise(
        self, layers: list[Array], start: Dense | None, rng: np.random.RandomState
    ) -> None:
        """Draw Glorot's uniform weights, also where `start` replaces them, so that seeds pair."""
        for layer in layers:
            n_links = sum(layer[:-1].shape)
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / n_links)
            layer[:] = rng.uniform(-bound, bound, layer.shape)
        if start is not None:
            for layer, weights, biases in zip(
                layers[:-1], start.weights, start.biases, strict=False
            ):
                layer[:-1], layer[-1] = weights, biases

    def _layers(self, layers: list[Array]) -> Dense:
        return as_dense(layers, self.activation)


@dataclass(frozen=True)
class _Examples:
    """The training rows, in the form that `Backpropagation` takes."""

    inputs: Array
    truth: Array
    weights: Array | None

    @classmethod
    def of(cls, inputs: Floats, truth: Array, class_weights: Floats | None) -> Self:
        with_ones = np.ones((len(inputs), inputs.shape[1] + 1), np.float32)
        with_ones[:, :-1] = inputs
        if class_weights is None:
            return cls(with_ones, truth.reshape(len(truth), -1).astype(np.float32), None)
        outputs = [1] if len(class_weights) == 2 else np.arange(len(class_weights))
        weights = class_weights.astype(np.float32)[truth] if (class_weights != 1).any() else None
        return cls(with_ones, truth[:, None] == outputs, weights)

    def batches(self, rng: np.random.RandomState) -> Iterator[tuple[Array, Array, Array | None]]:
        """Yield one epoch, in a new order."""
        order = rng.permutation(len(self.inputs))
        size = int(np.clip(len(order) // _STEPS_PER_EPOCH + 1, *_BATCH_SIZES))
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            weights = None if self.weights is None else self.weights[rows]
            yield self.inputs.take(rows, axis=0), self.truth.take(rows, axis=0), weights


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


def _loss(layers: Dense, inputs: Array, truth: Array, class_weights: Floats | None) -> float:
    if class_weights is None:
        return float(np.mean((layers.apply(inputs) - truth.reshape(len(truth), -1)) ** 2))
    logits = layers.apply(inputs)
    if logits.shape[1] == 1:  # Two classes share one output.
        logits = np.column_stack([np.zeros(len(logits)), logits])
    losses = -log_softmax(logits, axis=1)[np.arange(len(truth)), truth]
    return float(np.average(losses, weights=class_weights[truth]))
