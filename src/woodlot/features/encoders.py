"""Steps that turn categories into numbers, for models that need numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import Operations, Step, read
from woodlot.features.levels import category_names
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import by_level
from woodlot.runtime.operations import Compute
from woodlot.runtime.slots import Slot, scratch
from woodlot.tables.numbering import number_rows
from woodlot.tables.parse.cells import as_levels

MAX_ONE_HOT_LEVELS = 1000


class _Encoder(Step):
    """Replaces each column, by default each text column, with numbers made from its levels."""

    columns: str | Sequence[str] | None

    def dropped(self) -> list[str]:
        outputs = set(self.outputs())
        return [name for name in self.inputs() if name not in outputs]

    def _levels(self, table: pl.DataFrame) -> dict[str, list[str]]:
        found = {}
        for name in category_names(table, self.columns):
            # Numbers sort as numbers, so that 10 comes after 9.
            column = read(table, name, "value")
            column = column if column.dtype.is_numeric() else as_levels(column)
            ordered = number_rows(column)[0].drop_nulls().sort(multithreaded=False)
            found[name] = as_levels(ordered).to_list()
        return found


class OneHot(_Encoder):
    """Replace a category with a 0/1 column for each level, named `column=level`.

    A column with missing values in training also gets `column is missing`. An unseen level is all
    zeros. `drop_first` leaves out the first level, so that two levels make one flag.
    """

    def __init__(self, columns: str | Sequence[str] | None = None, drop_first: bool = False):
        self.columns = columns
        self.drop_first = drop_first

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        lookups = []
        flags: dict[str, Formula] = {}
        for name, levels in self._levels(table).items():
            if len(levels) > MAX_ONE_HOT_LEVELS:
                raise WoodlotError(
                    f"Column {name!r} has {len(levels):,} levels, and OneHot takes at most "
                    f"{MAX_ONE_HOT_LEVELS:,}. Use MergeRareLevels first, or BinaryCodes."
                )
            code = Slot(scratch(f"code of {name}"))
            codes = {code.name: np.arange(len(levels) + 2.0)}
            lookups.append(by_level(name, [*levels, None], codes, tells=True))
            flagged = {
                f"{name}={level}": at for at, level in enumerate(levels) if at >= self.drop_first
            }
            if read(table, name, "value").has_nulls():
                flagged[f"{name} is missing"] = len(levels)
            flags |= {flag: call("equals", code, at) for flag, at in flagged.items()}
        return [*lookups, Compute(flags)]


class BinaryCodes(_Encoder):
    """Replace a category with the binary digits of its level's number: 8 columns for 255 levels.

    Levels count from 1 in sorted order; missing and unseen levels are all zeros.
    """

    def __init__(self, columns: str | Sequence[str] | None = None) -> None:
        self.columns = columns

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        lookups = []
        for name, levels in self._levels(table).items():
            numbers = np.append(np.arange(len(levels) + 1), 0)
            bits = {f"{name} bit {at}": numbers >> at & 1 for at in range(len(levels).bit_length())}
            lookups.append(by_level(name, [None, *levels], bits, tells=True))
        return lookups


class OrdinalCodes(_Encoder):
    """Replace each level with its position, from 0; missing and unseen levels become missing.

    Levels are sorted, unless `order` maps the column to a list of its levels, lowest first.
    """

    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        order: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self.columns = columns
        self.order = order

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        ordered = self._levels(table)
        for name, order in (self.order or {}).items():
            levels = as_levels(pl.Series(order, strict=False)).unique(maintain_order=True).to_list()
            if left_out := set(read(table, name, "level").drop_nulls()) - set(levels):
                raise WoodlotError(
                    f"The order for {name!r} lacks its level {min(left_out)!r}. Add it to the list."
                )
            ordered[name] = levels
        return [
            by_level(name, [*levels, None], {name: [*range(len(levels)), None, None]}, tells=True)
            for name, levels in ordered.items()
        ]
