"""The type of nearly every array of numbers, and the check of a loaded one."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


def require_shapes(**arrays: tuple[NDArray[Any], tuple[int, ...]]) -> None:
    """Check the numbers of a loaded model, given as `name=(array, expected shape)`."""
    for name, (array, shape) in arrays.items():
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} does not fit the rest of the model")
