"""The layers of a neural network, and the scaling that comes before them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats, require_shapes
from woodlot.runtime.layers import Layer, require_width
from woodlot.runtime.piecewise import Piecewise
from woodlot.trees.attribution import Attribution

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


@dataclass(frozen=True, eq=False)
class Networks(Layer):
    """The mean of networks that each send an embedding through a ReLU and then through a head.

    An embedding sums a vector for each column: a level's own, or a number's point on a curve.
    """

    embeddings: tuple[Piecewise, ...]
    heads: tuple[Dense, ...]

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        pairs = zip(self.embeddings, self.heads, strict=True)
        scores = [head.apply(np.maximum(embedding.apply(matrix), 0)) for embedding, head in pairs]
        return np.add.reduce(scores) / len(scores)

    def width_after(self, width: int) -> int:
        pairs = zip(self.embeddings, self.heads, strict=True)
        widths = {head.width_after(embedding.width_after(width)) for embedding, head in pairs}
        require_width(len(widths) == 1, *(head.activation == "relu" for head in self.heads))
        return widths.pop()

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        """Pass each column's vector on at each unit's mean slope from the average row."""
        n_networks, bases = len(self.heads), []
        values = np.zeros((*matrix.shape, len(self.heads[0].biases[-1])))
        for embedding, head in zip(self.embeddings, self.heads, strict=True):
            for start in range(0, len(matrix), _BLOCK_ROWS):
                rows, curves = slice(start, start + _BLOCK_ROWS), embedding.curves
                vectors = curves.each(matrix[rows])
                slopes = _mean_slopes(head, embedding.intercept, vectors.sum(axis=1))
                values[rows] += np.eye(matrix.shape[1])[:, curves.columns] @ (vectors @ slopes)
            bases.append(head.apply(np.maximum(embedding.intercept[None], 0))[0])
        return Attribution(np.mean(bases, axis=0), values / n_networks, "DeepLIFT")


def _mean_slopes(head: Dense, start: Floats, moves: Floats) -> Floats:
    """Return (rows, inputs, outputs): what turns `moves` from `start` into those of the outputs."""
    by_unit = []
    for weights, biases in zip(head.weights, head.biases, strict=True):
        rises = np.maximum(start + moves, 0) - np.maximum(start, 0)
        by_unit.append(rises / np.where(moves == 0, 1.0, moves))
        start, moves = np.maximum(start, 0) @ weights + biases, rises @ weights
    slopes = np.eye(len(start))[None]
    for weights, own in zip(head.weights[::-1], by_unit[::-1], strict=True):
        slopes = own[:, :, None] * (weights @ slopes)
    return slopes
