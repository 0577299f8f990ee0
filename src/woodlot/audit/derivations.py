"""Finding columns from which the target follows by arithmetic, as a total does from its parts.

If all of them were known beforehand there would be nothing to predict, so one of them is a leak.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.data.tabulation import sample_rows

MIN_ROWS = 30
_FITTED_ROWS = 400
_ROWS_A_COLUMN = 2
# A formula holds in this share of rows, to within rounding: this share of the target's spread.
_HOLDS_IN = 0.98
_ROUNDING = 0.005


class Derivation(NamedTuple):
    """The columns that make up the target, and how, such as "a + b - c" or "a * b"."""

    columns: list[str]
    text: str


def find_derivation(numbers: list[pl.Series], target: Floats) -> Derivation | None:
    """Look for a sum or product of several columns. A term may be taken away or divided by."""
    numbers = numbers[: _FITTED_ROWS // _ROWS_A_COLUMN]
    if len(numbers) < 2 or len(target) < MIN_ROWS:
        return None
    table = np.array([column.to_numpy() for column in numbers], dtype=np.float64)
    names = np.array([column.name for column in numbers], dtype=object)
    # People leave a part empty where it is nil.
    if (signs := _signs(np.nan_to_num(table), target)) is not None:
        return _written(names, signs, " + ", " - ")
    rows = target != 0
    with np.errstate(divide="ignore"):
        logs = np.nan_to_num(np.log(np.abs(table[:, rows])), neginf=0.0)
    signs = _signs(logs, np.log(np.abs(target[rows])))
    return None if signs is None else _written(names, signs, " * ", " / ")


def _signs(table: Floats, target: Floats) -> Floats | None:
    """Return 1, -1 or 0 for each row of `table`, if with those it sums to the target."""
    # Where most rows have one target, a formula could hold by telling nothing.
    if len(target) < MIN_ROWS or np.mean(target == np.median(target)) > 0.9:
        return None
    rows = sample_rows(len(target), _FITTED_ROWS)
    slopes, n_fitted = np.zeros(len(table)), len(rows) // _ROWS_A_COLUMN
    slopes[:n_fitted] = _slopes(table[:n_fitted, rows].T, target[rows])
    signs = np.where(np.abs(np.abs(slopes) - 1) < 0.1, np.sign(slopes), 0.0)
    tolerance = _ROUNDING * np.abs(target - np.median(target)).mean()

    def holds(terms: NDArray[np.bool_]) -> bool:
        rest = target - signs[terms] @ table[terms]
        return bool(np.mean(np.abs(rest - np.median(rest)) <= tolerance) >= _HOLDS_IN)

    if np.count_nonzero(signs) < 2 or not holds(signs != 0):
        return None
    # A column that hardly varies may have come near a slope of 1 by chance.
    for term in np.flatnonzero(signs):
        if holds((signs != 0) & (np.arange(len(signs)) != term)):
            signs[term] = 0
    return signs if np.count_nonzero(signs) > 1 else None


def _slopes(table: Floats, target: Floats) -> Floats:
    """Fit the target by least squares, again and again with less weight on the rows that stray."""
    sizes = np.maximum(np.abs(table).max(axis=0), 1e-300)
    design = np.column_stack([np.ones(len(table)), table / sizes])
    # A column that repeats earlier ones would share their slopes.
    kept = np.abs(np.diag(np.linalg.qr(design, mode="r"))) > 1e-9
    design, weights = design[:, kept], np.ones(len(table))
    for _ in range(4):
        fitted = np.linalg.lstsq(design * weights[:, None], target * weights)[0]
        errors = np.abs(target - design @ fitted)
        weights = (errors <= 5 * np.quantile(errors, 0.75)).astype(np.float64)
        if weights.all():
            break
    slopes = np.zeros(len(kept))
    slopes[kept] = fitted
    return slopes[1:] / sizes


def _written(names: NDArray[np.object_], signs: Floats, with_: str, against: str) -> Derivation:
    added, taken = names[signs > 0].tolist(), names[signs < 0].tolist()
    first = with_.join(added) or "a constant"
    return Derivation([*added, *taken], against.join([first, *taken]))
