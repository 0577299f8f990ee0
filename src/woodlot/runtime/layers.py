"""Layers, which make a matrix from a matrix: a model's scores, links, weights and calibration."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats, require_shapes
from woodlot.errors import WoodlotError
from woodlot.trees.attribution import Attribution, attribute
from woodlot.trees.ensemble import Ensemble

LinkName = Literal["identity", "root", "log", "log1p", "logit", "softmax"]

_LARGEST_EXPONENT = 709.0
Method = Literal["auto", "exact", "path"]


class Layer:
    """Frozen data that maps (rows, inputs) to (rows, outputs), each row by itself."""

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        """Return the outputs, and leave `matrix` as it is."""
        raise NotImplementedError

    def width_after(self, width: int) -> int:
        """Return the number of outputs, or raise ValueError if it cannot take so many inputs."""
        return width

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        """Split the outputs into a base and each input's part: (rows, inputs, outputs)."""
        raise WoodlotError(f"A model that starts with {type(self).__name__} cannot be explained.")


@dataclass(frozen=True, eq=False)
class Trees(Layer):
    """The outputs of each ensemble, side by side, plus `offset`."""

    ensembles: tuple[Ensemble, ...]
    offset: float = 0.0

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        scores = [ensemble.predict(matrix, n_jobs) for ensemble in self.ensembles]
        joined = np.hstack(scores) if len(scores) > 1 else scores[0]
        return joined + self.offset if self.offset else joined

    def width_after(self, width: int) -> int:
        require_width(*(len(ensemble.n_levels) == width for ensemble in self.ensembles))
        return sum(ensemble.n_outputs for ensemble in self.ensembles)

    def contributions(
        self, matrix: Floats, n_jobs: int | None, method: Method = "auto"
    ) -> Attribution:
        bases, values, methods = zip(
            *(attribute(ensemble, matrix, None, method, n_jobs) for ensemble in self.ensembles),
            strict=True,
        )
        base, used = np.concatenate(bases) + self.offset, " and ".join(sorted(set(methods)))
        return Attribution(base, np.concatenate(values, axis=2), used)


@dataclass(frozen=True)
class Link(Layer):
    """From the scale on which scores add up to probabilities, or to the target's own units."""

    name: LinkName

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        return apply_link(matrix, self.name)

    def width_after(self, width: int) -> int:
        require_width(self.name != "logit" or width == 1)
        return 2 if self.name == "logit" else width


@dataclass(frozen=True, eq=False)
class Scale(Layer):
    """Each input times `factor`, plus its own `shift`."""

    factor: float
    shift: Floats

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        return self.factor * matrix + self.shift

    def width_after(self, width: int) -> int:
        require_shapes(shift=(self.shift, (width,)))
        return width


@dataclass(frozen=True)
class Clip(Layer):
    """Each input, held between `low` and `high`."""

    low: float = -np.inf
    high: float = np.inf

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        return np.minimum(np.maximum(matrix, self.low), self.high)


@dataclass(frozen=True)
class Temperature(Layer):
    """Probabilities of at least `least`, raised to `power` (1 / temperature), to add up to 1."""

    power: float
    least: float

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        odds = np.maximum(matrix, self.least) ** self.power
        return odds / np.add.reduce(odds, axis=1, keepdims=True)


@dataclass(frozen=True)
class Member:
    """A fitted learner, and its share of a blend."""

    name: str
    layers: tuple[Layer, ...]
    weight: float


@dataclass(frozen=True)
class Blend(Layer):
    """The weighted sum of its members' probabilities or values. A lone model is a blend of one."""

    members: tuple[Member, ...]

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        total: Any = 0.0
        for member in self.members:
            total = total + member.weight * apply_layers(member.layers, matrix, n_jobs)
        return total

    def width_after(self, width: int) -> int:
        widths = {width_after(member.layers, width) for member in self.members}
        require_width(len(widths) == 1)
        return widths.pop()


def linked(link: LinkName, *layers: Layer) -> tuple[Layer, ...]:
    """Return the layers of a learner whose scores are on the scale of `link`."""
    return layers if link == "identity" else (*layers, Link(link))


def apply_layers(layers: Iterable[Layer], matrix: Floats, n_jobs: int | None = 1) -> Floats:
    """Send a matrix through layers."""
    for layer in layers:
        matrix = layer.apply(matrix, n_jobs)
    return matrix


def width_after(layers: Iterable[Layer], width: int) -> int:
    """Return the last layer's number of outputs, or raise ValueError if two do not fit."""
    for layer in layers:
        width = layer.width_after(width)
    return width


def require_width(*conditions: bool | np.bool_) -> None:
    """Refuse a layer that does not fit the one before it."""
    if not all(conditions):
        raise ValueError("its layers do not fit together")


def require_columns(columns: NDArray[np.int64], width: int) -> None:
    """Refuse positions that a matrix of this width does not have."""
    require_width(columns.ndim == 1, ((columns >= 0) & (columns < width)).all())


def apply_link(scores: Floats, link: LinkName) -> Floats:
    """Turn scores into class probabilities, or into values of the target in one column."""
    match link:
        case "identity":
            return scores
        case "root":
            return np.maximum(scores, 0.0) ** 2
        case "log":
            return np.exp(scores)
        case "log1p":
            return np.expm1(scores)
        case "logit":
            return 1.0 / (
                1.0
                + np.exp(np.minimum(np.concatenate([scores, -scores], axis=1), _LARGEST_EXPONENT))
            )
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
