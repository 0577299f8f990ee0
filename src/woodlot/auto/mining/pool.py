"""The columns of a search: the raw ones, and every candidate that was computed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from woodlot.features.base import Feature
from woodlot.features.groups import CrossFitted
from woodlot.features.keys import Codes, level_codes
from woodlot.features.outcomes import Outcome
from woodlot.features.probe import Binned
from woodlot.features.training import Training

MinedStep = Feature | CrossFitted

# A category with more levels, of which many are rare, serves better as a key than as it is.
MAX_PLAIN_LEVELS = 40
_MIN_ROWS_PER_LEVEL = 20
_MAX_SHARE_IN_RARE_LEVELS = 0.25


@dataclass(eq=False)
class Item:
    """A raw column, or a candidate with the step that makes it. Few steps make several columns."""

    name: str
    columns: list[pl.Series]
    sources: tuple[str, ...]
    step: MinedStep | None = None
    is_evident: bool = False

    @property
    def values(self) -> pl.Series:
        """The first column, without a name that Polars could read as a pattern."""
        return self.columns[0].alias("")

    @property
    def is_text(self) -> bool:
        """Whether it holds categories or text."""
        return self.values.dtype == pl.String

    @property
    def is_number(self) -> bool:
        """Whether it holds numbers."""
        return self.values.dtype.is_numeric()

    @cached_property
    def binned(self) -> list[Binned]:
        """The columns as the probe takes them."""
        return [Binned.of(column) for column in self.columns]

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
    def is_scattered(self) -> bool:
        """Whether it is a text with so many rare levels that splitting on them would fit noise."""
        if not self.is_text or self.n_levels <= MAX_PLAIN_LEVELS:
            return False
        in_rare_levels = self.counts[self.counts < _MIN_ROWS_PER_LEVEL].sum()
        return bool(in_rare_levels > _MAX_SHARE_IN_RARE_LEVELS * self.counts.sum())


class Pool:
    """Computes candidates on the search's rows, and remembers how each was made."""

    def __init__(self, table: pl.DataFrame, training: Training) -> None:
        self.training = training
        self.items = {column.name: Item(column.name, [column], (column.name,)) for column in table}
        self.proposed: dict[str, None] = {}
        self.taken: set[str] = set()

    def propose(self, step: MinedStep) -> str:
        """Name a step, and note that it was considered."""
        if step.name is None:
            target = self.training.required_target().name
            step.name = step.name_for(target) if isinstance(step, Outcome) else step.default_name()
            while step.name in self.taken:
                step.name += " (mined)"
        self.proposed[step.name] = None
        return step.name

    def add(self, step: MinedStep) -> Item:
        """Compute a step, or return the item that already has its name."""
        name = self.propose(step)
        if name not in self.items:
            inputs = [self.items[column] for column in dict.fromkeys(step.inputs())]
            table = pl.DataFrame([item.columns[0] for item in inputs])
            if isinstance(step, CrossFitted):
                columns = step.fit_with(table, self.training)
            else:
                columns = [table.with_columns(step.fit(table).derive(table))[name]]
            sources = dict.fromkeys(source for item in inputs for source in item.sources)
            self.items[name] = Item(name, columns, tuple(sources), step)
        return self.items[name]

    def add_all(self, steps: Iterable[MinedStep]) -> list[Item]:
        """Compute steps, and return those that vary and whose name no raw column has."""
        items = dict.fromkeys(self.add(step) for step in steps)
        return [item for item in items if item.step is not None and _varies(item)]

    def with_helpers(self, items: Iterable[Item]) -> list[Item]:
        """Return the candidates among `items` and those that they read, each after its inputs."""
        needed = {item.name for item in items}
        for item in reversed(self.items.values()):
            if item.name in needed and item.step is not None:
                needed.update(item.step.inputs())
        return [item for item in self.items.values() if item.name in needed and item.step]


def _varies(item: Item) -> bool:
    codes = item.binned[0].codes
    return item.is_scattered or len(codes) - np.bincount(codes).max() >= max(3, len(codes) / 500)
