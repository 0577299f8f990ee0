"""A table as complete numbers on one scale, for networks and for distances between rows."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from woodlot.models.matrix import MatrixEncoder
from woodlot.runtime.dense import Standardise

MAX_SLOTS = 100


def fit_standardise(
    matrix: NDArray[Any], is_category: Iterable[bool], spread: Callable[[NDArray[Any]], Any]
) -> Standardise:
    """Learn each number's mean and `spread`, and each category's commonest codes."""
    scales, codes = {}, {}
    for position, (values, has_levels) in enumerate(zip(matrix.T, is_category, strict=True)):
        known = values[np.isfinite(values)]
        if has_levels:
            commonest = np.argsort(-np.bincount(known.astype(np.intp)), kind="stable")
            codes[position] = np.sort(commonest[:MAX_SLOTS])
        elif len(known) and np.ptp(known) > 0:
            scales[position] = (float(known.mean()), float(spread(known)))
        else:
            # Nothing can be learnt from a constant, so no later value may move a prediction.
            scales[position] = (0.0, 0.0)
    return Standardise(scales, codes)


class DenseEncoder(BaseEstimator):
    """Scale each number to (x - mean) / range, and give each level of a category a 0/1 slot.

    A missing number becomes the mean. A category has slots for its `MAX_SLOTS` commonest levels,
    and one more that any other level shares with missing.
    """

    columns_: MatrixEncoder
    scales_: dict[int, tuple[float, float]]
    slots_: dict[int, NDArray[np.int64]]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the means, ranges and levels."""
        self.columns_ = MatrixEncoder()
        matrix = self.columns_.fit_transform(X)
        is_category = [levels is not None for levels in self.columns_.levels_]
        layer = fit_standardise(matrix, is_category, np.ptp)
        self.scales_, self.slots_ = layer.scales, layer.codes
        return self

    def transform(self, X: Any, owner: str = "the model") -> NDArray[np.float64]:
        """Return the inputs, in the order of `names`."""
        return self.layer.apply(np.asarray(self.columns_.numbers(X, owner), np.float64))

    @property
    def layer(self) -> Standardise:
        """What was learned, as a program holds it."""
        return Standardise(self.scales_, self.slots_)

    def check_loaded(self) -> None:
        """Refuse scales and slots that are not one for each column."""
        self.layer.width_after(len(self.columns_.names_))

    def names(self) -> list[str]:
        """Name the inputs."""
        names = []
        for position, name in enumerate(self.columns_.names_):
            levels = self.columns_.levels_[position]
            if levels is None:
                names.append(name)
            else:
                names += [f"{name}={levels[code]}" for code in self.slots_[position]]
                names.append(f"{name} is missing or other")
        return names
