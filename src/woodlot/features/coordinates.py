"""Steps on places. Their `columns` are a latitude and a longitude, in degrees."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import (
    Feature,
    Operations,
    enclosed,
    require_choice,
    require_positive,
    slot,
)
from woodlot.features.extract import TextFeature
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.slots import Slot

_DEGREES = "-?[0-9]+(?:[.][0-9]+)?"
POINT = f"({_DEGREES})[ ,;°]+({_DEGREES})"
AXES = ("latitude", "longitude")
# More than the cells around the globe, at any size that makes sense.
_CELLS_PER_ROW = 1e8


class ExtractCoordinate(TextFeature):
    """The "latitude" or "longitude" of a text such as `(40.71, -74.01)`.

    `first` says which comes first: "longitude" in `POINT (-74.01 40.71)`.
    """

    def __init__(
        self, column: str, axis: str, first: str = "latitude", name: str | None = None
    ) -> None:
        self.column = column
        self.axis = axis
        self.first = first
        self.name = name

    def describe(self) -> str:
        return self.axis

    def formula(self, text: Slot) -> Formula:
        require_choice("axis", self.axis, AXES)
        require_choice("first", self.first, AXES)
        return call("number", call("extract", text, POINT, 1 + (self.axis != self.first)), ".")


class Distance(Feature):
    """The great-circle distance in kilometres between two places, given as four columns.

    With `to`, a latitude and a longitude, `columns` are only two.
    """

    def __init__(
        self, columns: Sequence[str], to: Sequence[float] = (), name: str | None = None
    ) -> None:
        self.columns = columns
        self.to = to
        self.name = name

    def default_name(self) -> str:
        names = list(map(enclosed, self.inputs()))
        end = ", ".join(names[2:] or [f"{degrees:g}" for degrees in self.to])
        return f"km from ({', '.join(names[:2])}) to ({end})"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        if len(self.to) not in (0, 2):
            raise WoodlotError("to is a latitude and a longitude.")
        cells = _slots(table, self.inputs(), 4 - len(self.to))
        return self._computed_by(call("kilometres", *cells, *map(float, self.to)))


class Rotation(Feature):
    """How far a place lies along a compass `bearing`, so that a tree can split on a slant."""

    def __init__(self, columns: Sequence[str], bearing: float, name: str | None = None) -> None:
        self.columns = columns
        self.bearing = bearing
        self.name = name

    def default_name(self) -> str:
        return f"({', '.join(map(enclosed, self.inputs()))}) rotated by {self.bearing:g}°"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        (north, east), angle = _slots(table, self.inputs(), 2), math.radians(self.bearing)
        terms = call("multiply", north, math.cos(angle)), call("multiply", east, math.sin(angle))
        return self._computed_by(call("add", *terms))


class GridCell(Feature):
    """The number of a place's square, in a grid of `degrees`. It serves as a key."""

    def __init__(self, columns: Sequence[str], degrees: float, name: str | None = None) -> None:
        self.columns = columns
        self.degrees = degrees
        self.name = name

    def default_name(self) -> str:
        return f"{self.degrees:g}° square of ({', '.join(map(enclosed, self.inputs()))})"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        require_positive("degrees", self.degrees)
        cells = _slots(table, self.inputs(), 2)
        row, column = (call("bin", cell, 0.0, float(self.degrees)) for cell in cells)
        return self._computed_by(call("add", call("multiply", row, _CELLS_PER_ROW), column))


def _slots(table: pl.DataFrame, names: list[str], count: int) -> list[Slot]:
    if len(names) != count:
        raise WoodlotError(f"columns has {len(names)} names, and this step needs {count}.")
    return [slot(table, name) for name in names]
