"""One column of a schema: its kind, and what training showed of how it is spelled."""

import math
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, get_args

import polars as pl

from woodlot.tables.parse.amounts import Notation
from woodlot.tables.parse.cells import is_blank
from woodlot.tables.parse.dates import FIRST_SHORT_YEAR
from woodlot.tables.parse.levels import find_level, index_levels
from woodlot.tables.parse.zones import DATE, HOUR

Kind = Literal["number", "category", "text", "date"]


@dataclass(frozen=True)
class Column:
    """What is kept of a training column in order to read the same column of later tables.

    Attributes:
        name: Its header.
        kind: "number", "category", "text" or "date".
        complete: Whether no value was missing.
        whole: Whether all its numbers were whole. Later ones are then Int64 too, unless a
            fraction among them calls for Float64.
        largest: The largest size of its numbers.
        sizes: The least and largest absolute value that a later number has without a notice.
        levels: A category's values, commonest first.
        code_width: The length of codes that are padded with zeros, or 0.
        curly: Whether its text had curly quotes or long dashes. If not, later ones are replaced.
        style: The decimal mark or date order of its text, if that showed one.
        signs: Which of `.,%` and the currency symbols its numbers were written with. For
            dates, the languages that their month names may be in, if not English.
        unit: What followed each number, as in `3 days` or a target's `71 kg`, or "".
        first_year: The start of the century in which two-digit years fall.
        notation: How else than plainly its values are written; see `read_amounts`. "clock" is
            for text such as `05:30:00`.
        float_bits: The width of its floats. Later numbers are rounded to it, and a narrow float
            is the decimal that it prints as. 0 takes every float exactly as it is.
        infinities: The numbers that stand for -inf and inf; empty if those are missing.
        zone: The time zone to whose clock a time with an offset is moved; "" to leave it.
        offset: The one offset that its times had, in microseconds. Times with it are not moved.
        utc_of: The column whose times this one repeats in UTC, if the table did not have it.
        has_offsets: Whether its times had offsets from UTC, or a zone.
        bound: For a time that decides which events a row sees, the moment that a vague cell stands
            for: a row's "earliest", or an event's "latest". With `utc_of`, `zone` and `offset` are
            then those of the cells that give none.
    """

    name: str
    kind: Kind
    complete: bool = field(default=False, repr=False)
    whole: bool = field(default=False, repr=False)
    largest: float = field(default=0.0, repr=False)
    levels: tuple[str, ...] = field(default=(), repr=False)
    code_width: int = field(default=0, repr=False)
    curly: bool = field(default=False, repr=False)
    style: str | None = field(default=None, repr=False)
    signs: str = field(default="", repr=False)
    unit: str = field(default="", repr=False)
    first_year: int = field(default=FIRST_SHORT_YEAR, repr=False)
    notation: Notation = field(default="", repr=False)
    float_bits: int = field(default=0, repr=False)
    infinities: tuple[float, ...] = field(default=(), repr=False)
    zone: str = field(default="UTC", repr=False)
    offset: int | None = field(default=None, repr=False)
    utc_of: str = field(default="", repr=False)
    sizes: tuple[float, ...] = field(default=(), repr=False)
    has_offsets: bool = field(default=False, repr=False)
    bound: Literal["", "earliest", "latest"] = field(default="", repr=False)

    @property
    def has_several_zones(self) -> bool:
        """Whether its times had offsets that no one zone gives."""
        return self.has_offsets and not self.zone and self.offset is None

    @cached_property
    def level_set(self) -> frozenset[str]:
        """The levels, for quick look-up."""
        return frozenset(self.levels)

    @cached_property
    def level_index(self) -> dict[str | float, str]:
        """The levels by what their other spellings have in common with them."""
        return index_levels(self.levels)

    def is_far_out(self, size: Any) -> Any:
        """Return whether an absolute value, or each of a series, is far outside training's."""
        least, largest = self.sizes or (0, 100 * self.largest)
        return ((size > 0) & (size < least)) | (size > (largest or math.inf))

    def level_of(self, text: str) -> str | None:
        """Return the level that tidy text spells, None if it means missing, or else itself."""
        level = text if text in self.level_set else find_level(text, self.level_index)
        # An unseen NA is the blank that training had: pandas turns one into the other.
        return level or (text if self.complete or not is_blank(text) else None)

    def instants(self, values: pl.Series) -> pl.Series:
        """Return this column's typed dates in UTC, to compare them with those of another zone."""
        if self.offset is not None or not self.zone:
            return (values.to_physical() - (self.offset or 0)).cast(DATE)
        # A time that the clock skipped in spring has the offset of the day before.
        own, before = (
            one.dt.replace_time_zone(
                self.zone, ambiguous=self.bound or "earliest", non_existent="null"
            ).to_physical()
            for one in (values, values - timedelta(days=1))
        )
        return own.fill_null(before + 24 * HOUR).cast(DATE)

    def spell(self, values: pl.Series) -> pl.Series:
        """Return class labels for writing: `1.0`, not `1`, where training spelled them so."""
        return values.cast(pl.Float64) if self.whole and self.signs == self.style == "." else values

    def check_loaded(self) -> None:
        """Refuse settings that no training table can have given."""
        if self.kind not in get_args(Kind) or not 0 <= self.code_width <= 1_000:
            raise ValueError(f"column {self.name!r} has impossible settings")
        if self.bound not in ("", "earliest", "latest"):
            raise ValueError(f"column {self.name!r} has an impossible bound")
        if self.float_bits not in (0, 16, 32, 64) or {len(self.infinities), len(self.sizes)} - {
            0,
            2,
        }:
            raise ValueError(f"column {self.name!r} has impossible numbers")
        texts = (self.name, self.signs, self.unit, self.zone, self.utc_of, *self.levels)
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"column {self.name!r} has a name or level that is not text")
