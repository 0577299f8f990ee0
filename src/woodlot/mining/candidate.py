"""A column of a search, with what the proposers ask about it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.features.base import Feature
from woodlot.features.groups import CrossFitted
from woodlot.features.proxy import BinnedColumn
from woodlot.features.target_encoding import TargetEncoding
from woodlot.tables import nameless
from woodlot.tables.numbering import Codes, level_codes

MinedStep = Feature | CrossFitted
BinnedStep = tuple[MinedStep, list[BinnedColumn]]
"""A step, with its values computed only as far as the screen needs."""

# A category with more levels, of which many are rare, serves better as a key than as it is.
MAX_PLAIN_LEVELS = 40
# A model can group this many levels by itself, so only numbers are taken out of them.
FEW_LEVELS = 12
_N_SAMPLED = 400
_MAX_SAMPLED_CHARACTERS = 200
_STEPS_PER_SD = 32
_MIN_ROWS_PER_LEVEL = 20
_MAX_SHARE_IN_RARE_LEVELS = 0.25


@dataclass(eq=False)
class Candidate:
    """A raw column, or a candidate with the step that makes it. Few steps make several columns."""

    name: str
    columns: list[pl.Series]
    sources: tuple[str, ...]
    step: MinedStep | None = None
    is_evident: bool = False
    """Whether a person would make it at first sight."""
    is_code: bool = False
    """Whether its whole numbers are labels, whose order means nothing."""
    difficulty: int = 0
    """How hard it is to read, from 0."""

    @cached_property
    def values(self) -> pl.Series:
        """The first column, without a name that Polars could read as a pattern."""
        return nameless(self.columns[0])

    @cached_property
    def is_text(self) -> bool:
        """Whether it holds categories or text."""
        return self.values.dtype == pl.String

    @property
    def is_number(self) -> bool:
        """Whether it holds numbers."""
        return self.values.dtype.is_numeric()

    @cached_property
    def numbers(self) -> Floats:
        """Its numbers, with NaN for missing."""
        return self.values.cast(pl.Float64).to_numpy()

    @cached_property
    def sample(self) -> pl.Series:
        """The beginnings of a few hundred of its texts."""
        texts = self.values.drop_nulls()
        return texts.gather_every(max(1, len(texts) // _N_SAMPLED)).str.head(
            _MAX_SAMPLED_CHARACTERS
        )

    @cached_property
    def binned(self) -> list[BinnedColumn]:
        """The columns as the proxy model takes them."""
        if not isinstance(self.step, TargetEncoding):
            return [BinnedColumn.of(column) for column in self.columns]
        # Values that differ only by their fold's prior must share a bin, since the proxy holds
        # out whole folds and would meet bins that it has never seen.
        values = [column.to_numpy() for column in self.columns]
        return [BinnedColumn.of_numbers(_coarse(column)) for column in values]

    @cached_property
    def codes(self) -> Codes:
        """Each row's level, with -1 for missing."""
        return level_codes(self.values)

    @cached_property
    def counts(self) -> Codes:
        """The rows of each level."""
        return np.bincount(self.codes + 1)[1:]

    @property
    def n_levels(self) -> int:
        """The number of distinct values."""
        return len(self.counts)

    @cached_property
    def is_high_cardinality(self) -> bool:
        """Whether it is a text with so many rare levels that splitting on them would fit noise."""
        if not self.is_text or self.n_levels <= MAX_PLAIN_LEVELS:
            return False
        in_rare_levels = self.counts[self.counts < _MIN_ROWS_PER_LEVEL].sum()
        return bool(in_rare_levels > _MAX_SHARE_IN_RARE_LEVELS * self.counts.sum())


def _coarse(values: Floats) -> Floats:
    known = values[np.isfinite(values)]
    spread = float(known.std()) if len(known) else 0.0
    return np.rint(values * (_STEPS_PER_SD / (spread or 1.0)))
