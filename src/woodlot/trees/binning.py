"""Coding each column once, by rank, as small whole numbers."""

from typing import NamedTuple

import numpy as np

from woodlot.parallel import share_tasks, thread_count
from woodlot.trees.jit import Array, frozen, kernel, signed, subkernel
from woodlot.trees.simd import WIDTH, count_bits, load, to_bits

FOREST_BINS = 16_384
_SAMPLE_ROWS = 4 * FOREST_BINS
_BLOCK_CELLS = 1 << 19
_COLUMNS_PER_CACHE_LINE = 8
# Comparing a value with this many edges, in vectors, is quicker than any search.
_FEW_EDGES, _EDGES_AT_ONCE = 48, 8
# So many infinite edges follow a column's last.
_PADDING = WIDTH


class Binned(NamedTuple):
    """A matrix as codes. Code 0 is missing; a level's code is its own plus one.

    Attributes:
        codes: (n_columns, n_rows), uint16 unless a column needs more.
        edges: (n_columns, width): the largest value that each code stands for.
        is_exact: Whether each of the column's codes stands for one value.
        n_levels: The column's number of levels; 0 for a number.
        n_bins: The number's count of edges. Values above the last edge have one further code.
    """

    codes: Array
    edges: Array
    is_exact: Array
    n_levels: Array
    n_bins: Array


def bin_matrix(
    matrix: Array, n_levels: Array, *, exact: bool, n_jobs: int | None, max_bins: int = FOREST_BINS
) -> Binned:
    """Code `matrix`. Unless `exact`, a column of over `max_bins` values is cut at quantiles."""
    n_rows, n_columns = matrix.shape
    max_bins = n_rows if exact else min(n_rows, max_bins)
    is_wide = max(max_bins, n_levels.max()) > np.iinfo(np.uint16).max
    binned = Binned(
        np.empty((n_columns, n_rows), np.uint32 if is_wide else np.uint16),
        np.empty((n_columns, 1 + max_bins + _PADDING)),
        np.empty(n_columns, np.bool_),
        np.array(n_levels, np.int64),
        np.empty(n_columns, np.int64),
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

    share_tasks(bin_group, range(0, n_columns, width), n_threads)
    return binned


def padded_edges(thresholds: list[Array]) -> tuple[Array, Array]:
    """Return the `edges` and `n_bins` that stand for each column's sorted thresholds."""
    n_bins = np.array([len(own) for own in thresholds], np.int64)
    edges = np.full((len(n_bins), 1 + n_bins.max(initial=0) + _PADDING), np.inf)
    for row, own in zip(edges, thresholds, strict=True):
        row[1 : 1 + len(own)] = own
    return edges, n_bins


def codes_from_edges(columns: Array, edges: Array, n_bins: Array) -> Array:
    """Code the numbers of (n_columns, n_rows) `columns`."""
    codes, grid = np.empty(columns.shape, np.uint16), np.empty(edges.shape[1], np.uint32)
    _assign_codes(frozen(columns, np.float64), edges, n_bins, np.zeros_like(n_bins), grid, codes, 0)
    return codes


def _bin_columns(matrix: Array, sample: slice | Array, max_bins: int, binned: Binned) -> None:
    codes, edges, is_exact, n_levels, n_bins = binned
    ordered = np.array(matrix[sample].T, np.float64, order="C")
    ordered.sort()
    _choose_edges(ordered, max_bins, edges, n_bins, is_exact)
    if ordered.shape[1] < len(matrix):
        # A sample is enough for quantiles, but may miss a rare value of a column that has few.
        for column in np.flatnonzero(is_exact & (n_levels == 0)):
            one = slice(column, column + 1)
            ordered = np.array(matrix[:, one].T, np.float64, order="C")
            ordered.sort()
            _choose_edges(ordered, max_bins, edges[one], n_bins[one], is_exact[one])
    grid = np.empty(max_bins + 2, np.uint32)
    step = max(_BLOCK_CELLS // len(codes), max_bins)
    for start in range(0, len(matrix), step):
        block = frozen(matrix[start : start + step].T, np.float64)
        _assign_codes(block, edges, n_bins, n_levels, grid, codes, start)


@kernel
def _choose_edges(
    ordered: Array, max_bins: int, all_edges: Array, n_bins: Array, is_exact: Array
) -> None:
    """Fill in each column's distinct values, or its quantiles. NaN sorts last.

    A frequent value counts for one bin's rows at most, which leaves more bins to the others.
    """
    ends = np.empty(ordered.shape[1] + 1, np.int64)
    for column in range(len(ordered)):
        values, edges = ordered[column], all_edges[column]
        n_distinct = ends[0] = 0
        for i in range(len(values)):
            ends[n_distinct + 1] = i + 1
            n_distinct += values[i] < values[i + 1] if i + 1 < len(values) else 0
        n_values = ends[n_distinct]
        while n_values < len(values) and values[n_values] == values[n_values]:
            n_values += 1
        n_distinct += n_values > 0
        ends[n_distinct] = n_values
        is_exact[column] = n_distinct <= max_bins
        cap = mass = n_values
        while cap > 1 and cap > (mass + max_bins - 1) // max_bins:
            cap, mass = (mass + max_bins - 1) // max_bins, 0
            for i in range(n_distinct):
                mass += min(ends[i + 1] - ends[i], cap)
        count, below, edges[0] = 0, 0, np.nan
        for i in range(n_distinct):
            below += min(ends[i + 1] - ends[i], cap)
            if is_exact[column] or below * max_bins >= (count + 1) * mass:
                count += 1
                edges[count] = values[ends[i]]
        n_bins[column] = count
        for code in range(count + 1, count + 1 + _PADDING):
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
        if n_levels[column]:
            for i in range(len(values)):
                out[i] = int(values[i]) + 1 if 0 <= values[i] < n_levels[column] else 0
        elif n_bins[column] <= _FEW_EDGES:
            _count_edges(values, edges[column], n_bins[column], out)
        else:
            _search_edges(values, edges[column], n_bins[column], grid, out)


@subkernel
def _count_edges(values: Array, edges: Array, n_bins: int, out: Array) -> None:
    """Count the edges below each value, eight at a time."""
    for i in range(len(values)):
        out[i] = values[i] == values[i]
    for first in range(1, n_bins + 1, _EDGES_AT_ONCE):
        for i in range(len(values)):
            count = 0
            for ahead in range(_EDGES_AT_ONCE):
                count += edges[np.uint64(first + ahead)] < values[i]
            out[i] += count


@subkernel
def _search_edges(values: Array, edges: Array, n_bins: int, grid: Array, out: Array) -> None:
    """Find each value's first edge at or above it. An even grid leaves about a vector to search."""
    margin = n_bins // 64
    low, n_cells = edges[1 + margin], n_bins // 2 + 1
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
        is_present = value == value
        while (last - first) * is_present > WIDTH:
            half = (last - first) >> 1
            first += half * (edges[np.uint64(first + half - 1)] < value)
            last -= half * (edges[np.uint64(last - half)] >= value)
        code = first + count_bits(to_bits(value > load(edges, first)))
        out[i] = code * is_present


@subkernel
def _cell(value: float, low: float, scale: float, n_cells: int) -> np.uint64:
    place = (value - low) * scale
    # Written so that NaN, from a missing value or a degenerate scale, lands in the first cell.
    place = place if place > 0.0 else 0.0
    return np.uint64(signed(place if place < n_cells - 1.0 else n_cells - 1.0))
