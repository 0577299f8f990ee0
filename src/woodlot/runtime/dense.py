"""The layers of a neural network, and the scaling that comes before them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats, require_shapes
from woodlot.runtime.layers import Layer, require_width

Array = NDArray[Any]

# A block's activations stay in the processor's cache.
_BLOCK_ROWS = 512


class Activation(NamedTuple):
    """A function that works in place, and its slope in terms of its own output."""

    apply: Callable[[Array], object]
    slope: Callable[[Array], Array]


def logistic(values: Array) -> None:
    """Apply the logistic function in place: through tanh, which cannot overflow."""
    values *= 0.5
    np.tanh(values, out=values)
    values += 1
    values *= 0.5


ACTIVATIONS = {
    "tanh": Activation(lambda x: np.tanh(x, out=x), lambda y: 1 - y * y),
    "relu": Activation(lambda x: np.maximum(x, 0, out=x), lambda y: y > 0),
    "logistic": Activation(logistic, lambda y: y - y * y),
}


@dataclass(frozen=True, eq=False)
class Standardise(Layer):
    """Complete numbers on one scale. Each input is a key of one of the two dicts.

    A number becomes (x - mean) / spread by `scales`, or 0 if that is not finite. A category
    becomes a 0/1 output for each of its `codes`, and one more for any other code or none.
    """

    scales: dict[int, tuple[float, float]]
    codes: dict[int, NDArray[np.int64]]

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        blocks = []
        for position, values in enumerate(matrix.T):
            if position in self.codes:
                matches = values[:, None] == self.codes[position]
                blocks += [matches, ~matches.any(axis=1)]
            else:
                mean, spread = self.scales[position]
                scaled = (values - mean) / (spread or np.inf)
                blocks.append(np.where(np.isfinite(scaled), scaled, 0.0))
        return np.column_stack(blocks).astype(np.float64, copy=False)

    def width_after(self, width: int) -> int:
        require_width(sorted([*self.scales, *self.codes]) == list(range(width)))
        require_width(*(codes.ndim == 1 for codes in self.codes.values()))
        return width + sum(map(len, self.codes.values()))


@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """The weights and biases of hidden layers with one `activation`, then of a linear layer."""

    weights: list[Floats]
    biases: list[Floats]
    activation: str

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        return self.activations(matrix, len(self.weights))

    def activations(self, inputs: Array, depth: int) -> Array:
        """Return the values of the `depth`-th layer, counting from 1."""
        layers = list(zip(self.weights, self.biases, strict=True))[:depth]
        result = np.empty((len(inputs), len(layers[-1][1])), inputs.dtype)
        for start in range(0, len(inputs), _BLOCK_ROWS):
            values = inputs[start : start + _BLOCK_ROWS]
            for number, (weights, biases) in enumerate(layers, 1):
                values = values @ weights
                values += biases
                if number < len(self.weights):
                    ACTIVATIONS[self.activation].apply(values)
            result[start : start + _BLOCK_ROWS] = values
        return result

    def width_after(self, width: int) -> int:
        require_width(self.activation in ACTIVATIONS, len(self.weights) > 0)
        for weights, biases in zip(self.weights, self.biases, strict=True):
            require_shapes(weights=(weights, (width, *biases.shape)))
            width = len(biases)
        return width
