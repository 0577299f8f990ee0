"""Proposals from coordinates: rotations, distances, and squares of a grid as keys."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from woodlot.arrays import Floats
from woodlot.features.coordinates import (
    AXES,
    POINT,
    Distance,
    ExtractCoordinate,
    GridCell,
    Rotation,
)
from woodlot.mining.candidate import Candidate, MinedStep

Place = tuple[Candidate, Candidate]
"""A latitude and a longitude."""

MAX_PLACES = 3
BEARINGS = (30, 60, 120, 150)
N_CENTRES = 3
# The sides of a grid's squares, in standard deviations of the places.
_GRID_SIZES = (1 / 4, 1 / 16, 1 / 64)
_MIN_ROWS_AT_CENTRE = 20
_AXIS = re.compile(
    r"(?i)latitude|longitude|(?:(?<![a-z])|(?-i:(?=L)))(?:lat|long?|lng)(?-i:(?![a-z]))"
)


def coordinates_in(item: Candidate) -> list[MinedStep]:
    """Propose the two coordinates of texts that hold a pair of degrees and no other number."""
    if not item.sample.str.contains(POINT).any():
        return []
    pairs = item.sample.str.extract_groups(f"^[^0-9-]*{POINT}[^0-9]*$").struct.unnest().drop_nulls()
    has_fractions = pairs.select(one.str.contains("[.][0-9]{2}") for one in pairs).to_numpy()
    if has_fractions.all(axis=1).sum() <= 0.7 * len(item.sample):
        return []
    first, second = np.abs(pairs.to_numpy().astype(float)).max(axis=0)
    if min(first, second) > 90 or max(first, second) > 180:
        return []
    is_well_known_text = item.sample.str.contains("(?i)point").any()
    start = "longitude" if first > 90 or is_well_known_text else "latitude"
    return [ExtractCoordinate(item.name, axis, start) for axis in AXES]


def find_places(items: list[Candidate]) -> list[Place]:
    """Pair the columns whose names differ only in saying latitude or longitude."""
    by_stem: dict[str, dict[bool, Candidate]] = defaultdict(dict)
    for item in items:
        if item.is_number and (axes := _AXIS.findall(item.name)):
            is_north = axes[-1].lower().startswith("la")
            if np.mean(np.abs(item.numbers) > (90 if is_north else 360)) < 0.01:
                by_stem[_AXIS.sub("", item.name)][is_north] = item
    return [(one[True], one[False]) for one in by_stem.values() if len(one) == 2][:MAX_PLACES]


def place_features(places: list[Place]) -> Iterator[MinedStep]:
    """Propose the distances between places, and of each its rotations and distances to centres."""
    for start, end in combinations(places, 2):
        yield Distance([item.name for item in (*start, *end)])
    for place in places:
        names = [item.name for item in place]
        yield from (Rotation(names, bearing) for bearing in BEARINGS)
        yield from (Distance(names, centre) for centre in _centres(_points(place)))


def grid_cells(places: list[Place]) -> Iterator[MinedStep]:
    """Propose grids from coarse to fine."""
    for place in places:
        for size in _GRID_SIZES:
            if degrees := _side(_points(place), size):
                yield GridCell([item.name for item in place], degrees)


def _points(place: Place) -> Floats:
    points = np.column_stack([item.numbers for item in place])
    return points[np.isfinite(points).all(axis=1)]


def _side(points: Floats, size: float) -> float:
    """A round share of the places' spread, which stray points such as (0, 0) do not widen."""
    spread = np.ptp(np.quantile(points, [0.16, 0.84], axis=0), axis=0).mean() if len(points) else 0
    return float(f"{spread / 2 * size:.0e}")


def _centres(points: Floats) -> list[list[float]]:
    """The middles of the busiest squares that lie apart. None is the place of a few rows."""
    if not (side := _side(points, _GRID_SIZES[0] / 2)):
        return []
    cells, counts = np.unique(np.floor(points / side), axis=0, return_counts=True)
    centres: list[list[float]] = []
    while len(centres) < N_CENTRES and counts.max() >= _MIN_ROWS_AT_CENTRE:
        busiest = cells[counts.argmax()]
        centres.append([round(float(degrees), 8) for degrees in (busiest + 0.5) * side])
        counts[np.hypot(*(cells - busiest).T) < 4] = 0
    return centres
