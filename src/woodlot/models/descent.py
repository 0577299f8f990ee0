"""Backpropagation and Adam, on one flat array of a network's parameters.

A step of a small network is mostly the fixed cost of its NumPy calls, so this makes few: the
biases are one more row of the weights, and Adam moves all the layers at once.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from woodlot.runtime.dense import ACTIVATIONS, Array, Dense, logistic

_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-8
_NEGLIGIBLE = 1e-30


def _softmax(logits: Array) -> None:
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)


class Backpropagation:
    """A network's `parameters`, and the gradient of its loss on a batch.

    The loss is a row's cross-entropy or half its squared error, summed, plus `l2` times half the
    squared weights, all over the number of rows. `layers` are views of `parameters`, each with a
    row for every input and a last row of biases.
    """

    def __init__(
        self,
        widths: Sequence[int],
        activation: str,
        l2: float,
        for_classes: bool,
        dtype: type = np.float32,
    ) -> None:
        self._shapes = [(n_in + 1, n_out) for n_in, n_out in pairwise(widths)]
        self._activation, self._for_classes = ACTIVATIONS[activation], for_classes
        size = sum(map(math.prod, self._shapes))
        self.parameters: Array = np.zeros(size, dtype)
        self._gradient, self._penalty = self.parameters.copy(), self.parameters.copy()
        self.layers, self._gradients = self.split(self.parameters), self.split(self._gradient)
        for penalty in self.split(self._penalty):
            penalty[:-1] = l2
        self._buffers: dict[int, list[Array]] = {}

    def gradient(self, inputs: Array, truth: Array, row_weights: Array | None = None) -> Array:
        """Return the gradient, which the next call overwrites.

        `inputs` end in a column of ones. `truth` has a column for each output: values, or 0 and 1.
        """
        signals = [inputs.T, *self._hidden_buffers(len(inputs))]
        for layer, below, above in zip(self.layers, signals, signals[1:], strict=False):
            self._activation.apply(np.matmul(layer.T, below, out=above[:-1]))
        errors = self.layers[-1].T @ signals[-1]
        if self._for_classes:
            (logistic if len(errors) == 1 else _softmax)(errors)
        errors -= truth.T
        if row_weights is not None:
            errors *= row_weights
        for depth in reversed(range(len(signals))):
            np.matmul(signals[depth], errors.T, out=self._gradients[depth])
            if depth:
                errors = np.dot(self.layers[depth][:-1], errors)
                errors *= self._activation.slope(signals[depth][:-1])
        self._gradient += self._penalty * self.parameters
        self._gradient /= len(inputs) if row_weights is None else row_weights.sum()
        return self._gradient

    def split(self, flat: Array) -> list[Array]:
        """Return views of an array like `parameters`, in the shapes of `layers`."""
        parts = np.split(flat, list(accumulate(map(math.prod, self._shapes[:-1]))))
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _hidden_buffers(self, n_rows: int) -> list[Array]:
        """Return each hidden layer's room: a row per unit, then a row of ones for the biases."""
        if n_rows not in self._buffers:
            dtype = self.parameters.dtype
            self._buffers[n_rows] = [np.ones((n, n_rows), dtype) for n, _ in self._shapes[1:]]
        return self._buffers[n_rows]


def as_dense(layers: list[Array], activation: str) -> Dense:
    """Return views of layers whose last rows are their biases."""
    return Dense([one[:-1] for one in layers], [one[-1] for one in layers], activation)


class Adam:
    """Moves `parameters`, in place, against running means of their gradient."""

    def __init__(self, parameters: Array, learning_rate: float) -> None:
        self._parameters, self._learning_rate = parameters, float(learning_rate)
        self._mean, self._square = np.zeros_like(parameters), np.zeros_like(parameters)
        self._n_steps = 0

    def step(self, gradient: Array, rate_share: float = 1.0) -> None:
        """Take one step, at a share of the learning rate."""
        self._n_steps += 1
        self._mean += (1 - _MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - _SQUARE_DECAY) * (gradient * gradient - self._square)
        bias_correction = math.sqrt(1 - _SQUARE_DECAY**self._n_steps) / (
            1 - _MEAN_DECAY**self._n_steps
        )
        step_size = self._learning_rate * rate_share * bias_correction
        self._parameters -= step_size * self._mean / (np.sqrt(self._square) + _EPSILON)

    def drop_negligible(self) -> None:
        """Zero what is fading away, as an unused input's weights do: subnormal floats are slow."""
        for values in (self._parameters, self._mean, self._square):
            values[np.abs(values) < _NEGLIGIBLE] = 0
