"""The terms of an additive model: linear splines of numbers, and indicators of common levels."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.problem import Declined
from woodlot.budget import Budget
from woodlot.runtime.piecewise import Curves

TREND_SPANS = 2
"""A trend goes on for this many times the training period, and then stays level."""
_BLOCK_ROWS = 1024
_RANKED_SEGMENTS = 16

# How many rows need the term, then the arguments of `Curves.of_terms`.
_Term = tuple[float, int, float, float, float, float]


def choose_terms(
    matrix: Floats, n_levels: NDArray[Any], n_segments: int, most: int, clock: int | None = None
) -> Curves:
    """Keep the terms that the most rows need. The column `clock` gets just a long line."""
    candidates: list[_Term] = []
    for column, levels in enumerate(n_levels):
        values = matrix[:, column]
        present = values[~np.isnan(values)]
        if len(present) < len(values):
            candidates.append((len(values) - len(present), column, 0.0, 0.0, 0.0, 1.0))
        if column == clock:
            # Scaled up, so that the penalty leaves the trend to it and not to the year or month.
            width, scale = (1 + TREND_SPANS) * np.ptp(present), 50.0
            candidates.append(
                (np.inf, column, present.min(), width, scale, scale / (1 + TREND_SPANS))
            )
        elif levels:
            counts = np.bincount(present.astype(np.int64))
            common = np.flatnonzero(counts > 1).tolist()
            candidates += [(counts[code], column, code, 0.0, 1.0, 0.0) for code in common]
        elif len(present) and np.ptp(present) > 0:
            candidates += _ramps(column, present, n_segments)
    if not candidates:
        raise Declined
    kept = sorted(candidates, key=lambda term: -term[0])[:most]
    _, columns, *fields = np.array(kept, dtype=np.float64).T.copy()
    return Curves.of_terms(columns.astype(np.int64), *fields)


def choose_ranked_terms(
    matrix: Floats, n_levels: NDArray[Any], n_segments: int, most: int
) -> Curves:
    """Like `choose_terms`, with each number moved halfway to its rank, which tames long tails."""
    moved, moves = matrix.copy(), {}
    for column in np.flatnonzero(n_levels == 0):
        values = matrix[:, column]
        present = np.sort(values[np.isfinite(values)])
        if len(present) and present[0] < present[-1]:
            knots = np.unique(_knots(present, _RANKED_SEGMENTS))
            moves[column] = knots, halfway_to_rank(present, knots)
            moved[:, column] = np.interp(values, *moves[column])
    terms = choose_terms(moved, n_levels, n_segments, most)
    own_knots, heights = (np.split(one, terms.starts[1:-1]) for one in (terms.knots, terms.values))
    for term, column in enumerate(terms.columns):
        if column in moves:
            knots, places = moves[column]
            heights[term] = np.interp(places, own_knots[term], heights[term][:, 0])[:, None]
            own_knots[term] = knots
    starts = np.cumsum([0, *map(len, own_knots)])
    return replace(terms, starts=starts, knots=np.hstack(own_knots), values=np.vstack(heights))


def halfway_to_rank(values: Floats, knots: Floats) -> Floats:
    """Return standardised places for knots among sorted values, between their sizes and ranks."""

    def standardised(places: NDArray[Any]) -> NDArray[Any]:
        places = (places - places[len(knots) // 2]) / np.ptp(places)
        return places / np.interp(values, knots, places).std()

    ranks = np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")
    return standardised(standardised(knots) + standardised(ranks))


def _knots(values: Floats, n_segments: int) -> Floats:
    """Counting each distinct value again keeps knots apart when most rows share one value."""
    return np.quantile(np.r_[values, np.unique(values)], np.linspace(0, 1, n_segments + 1))


def _ramps(column: int, values: Floats, n_segments: int) -> list[_Term]:
    """One straight line over the usual range, and a bend for each segment of it."""
    low, median, high = np.quantile(values, [0.002, 0.5, 0.998])
    if low == high:
        low, high = values.min(), values.max()

    def ramp(need: float, start: float, end: float, scale: float) -> _Term:
        at_median = min(max((median - start) / (end - start), 0), 1) * scale
        return need, column, start, end - start, scale, at_median

    line = ramp(np.inf, low, high, 0.5 / ((values.clip(low, high) - low) / (high - low)).std())
    knots = np.unique(_knots(values, n_segments).clip(low, high))
    if len(knots) <= 2:
        return [line]
    need = len(values) / n_segments
    return [line, *(ramp(need, knots[i], knots[i + 1], 0.5) for i in range(len(knots) - 1))]


def term_values(
    terms: Curves, matrix: Floats, rows: NDArray[np.intp], budget: Budget
) -> NDArray[Any]:
    """Return the terms' values in some rows, as float32."""
    values = np.empty((len(rows), len(terms.columns)), dtype=np.float32)
    for start in range(0, len(rows), _BLOCK_ROWS):
        budget.require()
        block = slice(start, start + _BLOCK_ROWS)
        values[block] = terms.each(matrix[rows[block]])[:, :, 0]
    return values
