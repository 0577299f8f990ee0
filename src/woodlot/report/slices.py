"""The groups of rows in which the model's error stands out."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri

from woodlot.report.groups import group_rows

MAX_ROWS = 50_000
MAX_SLICES = 5
MIN_SLICE_ROWS = 20
MIN_ERROR_RATIO = 1.2
# The chance of listing anything in a table where nothing stands out.
FALSE_ALARM = 0.01


class Slice(NamedTuple):
    """The rows with one value or range in one column, and their mean error."""

    column: str
    group: str
    n_rows: int
    error: float


class Slices(NamedTuple):
    """The worst slices, and the mean error of all rows."""

    worst: list[Slice]
    overall: float


class _Candidate(NamedTuple):
    z_score: float
    found: Slice
    groups: NDArray[np.int64]
    group: int


def worst_slices(table: pl.DataFrame, errors: NDArray[np.float64], scale: float = 1) -> list[Slice]:
    """Find the values or ranges of single columns where the mean error is clearly the highest.

    Each column gives at most one slice, and a slice is dropped if a worse one has most of its rows.
    If the table is a sample, each of its rows stands for `scale`.
    """
    if not np.ptp(errors):
        return []
    spread = errors.max() * (errors / errors.max()).std()  # A huge error's square would overflow.
    candidates, n_tests = [], 1
    for column in table:
        names, groups = group_rows(column, n_ranges=5, private=True)
        sizes = np.bincount(groups, minlength=len(names))
        means = np.bincount(groups, errors, len(names)) / np.maximum(sizes, 1)
        z_scores = (means - errors.mean()) * np.sqrt(sizes) / spread
        eligible = (sizes >= MIN_SLICE_ROWS) & (means >= MIN_ERROR_RATIO * errors.mean())
        n_tests += int((sizes >= MIN_SLICE_ROWS).sum())
        if eligible.any():
            best = int(np.where(eligible, z_scores, -np.inf).argmax())
            found = Slice(column.name, names[best], round(sizes[best] * scale), float(means[best]))
            candidates.append(_Candidate(z_scores[best], found, groups, best))
    chosen: list[tuple[Slice, NDArray[np.bool_]]] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.z_score):
        if len(chosen) == MAX_SLICES or candidate.z_score < -ndtri(FALSE_ALARM / n_tests):
            break
        inside = candidate.groups == candidate.group
        if all(
            (inside & other).sum() < 0.7 * max(inside.sum(), other.sum()) for _, other in chosen
        ):
            chosen.append((candidate.found, inside))
    return sorted((found for found, _ in chosen), key=lambda found: -found.error)
