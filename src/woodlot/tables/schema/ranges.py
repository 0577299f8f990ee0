"""The sizes beyond which a later number is more likely in another unit than in a long tail."""

import math

import numpy as np
import polars as pl

_MARGIN = 10
_TAIL_ROWS = 10


def plausible_sizes(values: pl.Series) -> tuple[float, float]:
    """Return the least and the largest plausible absolute value, zero aside.

    Each is a factor of ten beyond training's. The longer the upper tail, the more room it gets.
    """
    sizes = np.abs(values.drop_nulls().to_numpy(), dtype=np.float64)
    sizes.sort()
    sizes = sizes[sizes.searchsorted(0, side="right") :]
    if len(sizes) < 2 * _TAIL_ROWS:
        return 0.0, _MARGIN**2 * float(sizes.max(initial=0))
    least, low, high, largest = sizes[[0, _TAIL_ROWS - 1, -_TAIL_ROWS, -1]].tolist()
    # Numbers that trail off towards zero may come as close to it as they like.
    has_floor = low <= 2 * least
    return least / _MARGIN if has_floor else 0.0, _MARGIN * largest * math.sqrt(largest / high)
