"""Coding each column once, by rank, as small whole numbers."""

from typing import NamedTuple

import numpy as np

from woodlot.parallel import map_threads, thread_count
from woodlot.trees.jit import Array, frozen, kernel, signed, subkernel

FOREST_BINS = 16_384
_SAMPLE_ROWS = 4 * FOREST_BINS
_BLOCK_CELLS = 1 << 19
_COLUMNS_PER_CACHE_LINE = 8
_SHORT_SEARCH = 4


class Binned(NamedTuple):
    """A matrix as codes. Code 0 is missing; a level's code is its own plus one.

    Attributes:
        codes: (n_columns, n_rows), uint16 unless a column needs more.
        edges: (n_columns, width): the largest value that each code stands for.
        is_exact: Whether each of the column's codes stands for one value.
        n_levels: The column's number of levels; 0 for a number.
    """

    codes: Array
    edges: Array
    is_exact: Array
    n_levels: Array


def bin_matrix(matrix: Array, n_levels: Array, *, exact: bool, n_jobs: int | None) -> Binned:
    """Code `matrix`. Unless `exact`, a column of over `FOREST_BINS` values is cut at quantiles."""
    n_rows, n_columns = matrix.shape
    max_bins = n_rows if exact else min(n_rows, FOREST_BINS)
    is_wide = max(max_bins, n_levels.max()) > np.iinfo(np.uint16).max
    binned = Binned(
        np.empty((n_columns, n_rows), np.uint32 if is_wide else np.uint16),
        np.empty((n_columns, 1 + max_bins + _SHORT_SEARCH)),
        np.empty(n_columns, np.bool_),
        np.array(n_levels, np.int64),
    )
    sample: slice | Array = slice(None)
    if not exact and n_rows > _SAMPLE_ROWS:
        sample = np.sort(np.random.default_rng(0).integers(n_rows, size=_SAMPLE_ROWS))
    n_threads = thread_count(n_jobs) if matrix.size > _BLOCK_CELLS // 8 else 1
    width = max(_COLUMNS_PER_CACHE_LINE, _BLOCK_CELLS // 8 // n_rows)
    width = min(width, -(-n_columns // n_threads))

    def bin_group(start: int) -> None:
        group = slice(start, start + width)
        _bin_columns(matrix[:, group], sample, max_bins, Binned(*(part[group] for part in binned)))

    map_threads(bin_group, range(0, n_columns, width), n_threads)
    return binned


def _bin_columns(matrix: Array, sample: slice | Array, max_bins: int, binned: Binned) -> None:
    codes, edges, is_exact, n_levels = binned
    ordered = np.array(matrix[sample].T, np.float64, order="C")
    ordered.sort()
    n_bins = np.empty(len(codes), np.int64)
    _choose_edges(ordered, max_bins, edges, n_bins, is_exact)
    if ordered.shape[1] < len(matrix):
        # A sample is enough for quantiles, but may miss a rare value of a column that has few.
        for column in np.flatnonzero(is_exact & (n_levels == 0)):
            one = slice(column, column + 1)
            ordered = np.array(matrix[:, one].T, np.float64, order="C")
            ordered.sort()
            _choose_edges(ordered, max_bins, edges[one], n_bins[one], is_exact[one])
    grid = np.empty(2 * max_bins + 2, np.uint32)
    step = max(_BLOCK_CELLS // len(codes), max_bins)
    for start in range(0, len(matrix), step):
        block = frozen(matrix[start : start + step].T, np.float64)
        _assign_codes(block, edges, n_bins, n_levels, grid, codes, start)


@kernel
def _choose_edges(
    ordered: Array, max_bins: int, all_edges: Array, n_bins: Array, is_exact: Array
) -> None:
    """Fill in each column's distinct values, or its quantiles. NaN sorts last."""
    for column in range(len(ordered)):
        values, edges = ordered[column], all_edges[column]
        n_values = n_distinct = 0
        for i in range(len(values)):
            n_values += values[i] == values[i]
        for i in range(n_values):
            n_distinct += i == 0 or values[i] != values[i - 1]
        is_exact[column] = n_distinct <= max_bins
        n_picks = n_values if is_exact[column] else max_bins
        count, edges[0] = 0, np.nan
        for pick in range(n_picks):
            value = values[pick if is_exact[column] else (pick + 1) * n_values // n_picks - 1]
            edges[count + 1] = value
            count += value != edges[count]
        n_bins[column] = count
        for code in range(count + 1, count + 1 + _SHORT_SEARCH):
            edges[code] = np.inf


@kernel
def _assign_codes(
    block: Array,
    edges: Array,
    n_bins: Array,
    n_levels: Array,
    grid: Array,
    codes: Array,
    start: int,
) -> None:
    for column in range(len(block)):
        values, out = block[column], codes[column, start:]
        if n_levels[column] == 0:
            _search_edges(values, edges[column], n_bins[column], grid, out)
            continue
        for i in range(len(values)):
            out[i] = int(values[i]) + 1 if 0 <= values[i] < n_levels[column] else 0


@subkernel
def _search_edges(values: Array, edges: Array, n_bins: int, grid: Array, out: Array) -> None:
    """Find each value's first edge at or above it. An even grid leaves few edges to search."""
    margin = n_bins // 64
    low, n_cells = edges[1 + margin], 2 * n_bins + 1
    scale = n_cells / (edges[n_bins - margin] - low)
    for cell in range(n_cells + 1):
        grid[cell] = 0
    for code in range(1, n_bins + 1):
        grid[_cell(edges[code], low, scale, n_cells) + np.uint64(1)] += 1
    before = 1
    for cell in range(n_cells + 1):
        before += grid[cell]
        grid[cell] = before
    for i in range(len(values)):
        value = values[i]
        own = _cell(value, low, scale, n_cells)
        first, last = signed(grid[own]), signed(grid[own + np.uint64(1)])
        while last - first > _SHORT_SEARCH:
            half = (last - first) >> 1
            first += half * (edges[np.uint64(first + half - 1)] < value)
            last -= half * (edges[np.uint64(last - half)] >= value or value != value)
        code = first
        for ahead in range(_SHORT_SEARCH):
            code += edges[np.uint64(first + ahead)] < value
        out[i] = code if value == value else 0


@subkernel
def _cell(value: float, low: float, scale: float, n_cells: int) -> np.uint64:
    place = (value - low) * scale
    # Written so that NaN, from a missing value or a degenerate scale, lands in the first cell.
    place = place if place > 0.0 else 0.0
    return np.uint64(signed(place if place < n_cells - 1.0 else n_cells - 1.0))
