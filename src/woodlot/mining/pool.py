"""The columns of a search: the raw ones, and every candidate that was computed."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from woodlot.export.lowering import Unsupported
from woodlot.export.portable import Portable, portable_form
from woodlot.features.groups import CrossFitted
from woodlot.features.target_encoding import TargetEncoding
from woodlot.features.training import Training
from woodlot.mining.candidate import Candidate, MinedStep
from woodlot.mining.readability import difficulty, short_name


class Pool:
    """Computes candidates on the search's rows, and remembers how each was made."""

    def __init__(
        self,
        columns: list[pl.Series],
        training: Training,
        taken: Iterable[str],
        portable: Portable | None = None,
    ) -> None:
        self.training, self.portable = training, portable
        self.items = {
            column.name: Candidate(column.name, [column], (column.name,)) for column in columns
        }
        self.taken = set(taken)
        self.proposed: dict[str, None] = {}
        self._full_names: dict[str, str] = {}

    def propose(self, step: MinedStep) -> str:
        """Give a step a name that is not taken, and note that it was considered."""
        name = step.name or self._name(step)
        while name in self.taken:
            name += " (mined)"
        step.name, self.proposed[name] = name, None
        return name

    def _name(self, step: MinedStep) -> str:
        target = self.training.required_target().name
        full = step.name_for(target) if isinstance(step, TargetEncoding) else step.default_name()
        name = short_name(step, self._inputs(step), self.training)
        # Of two steps with one short name, the second keeps its full one.
        return name if self._full_names.setdefault(name, full) == full else full

    def _inputs(self, step: MinedStep) -> list[Candidate]:
        return [self.items[name] for name in step.inputs() if name in self.items]

    def difficulty_of(self, step: MinedStep) -> int:
        """Tell how hard a step's feature is to read, from 0."""
        return difficulty(step, self._inputs(step))

    def inputs_of(self, step: MinedStep) -> pl.DataFrame:
        """Return the columns that a step reads."""
        return pl.DataFrame([self.items[name].columns[0] for name in dict.fromkeys(step.inputs())])

    def add(self, step: MinedStep) -> Candidate:
        """Compute a step, or return the item that already has its name."""
        name = self.propose(step)
        if name not in self.items:
            table = self.inputs_of(step)
            if isinstance(step, CrossFitted):
                columns = step.fit_with(table, self.training)
            else:
                columns = [step.fit_transform(table)[name]]
            sources = (source for item in table.columns for source in self.items[item].sources)
            self.items[name] = Candidate(name, columns, tuple(dict.fromkeys(sources)), step)
            self.items[name].difficulty = self.difficulty_of(step)
        return self.items[name]

    def add_all(self, steps: Iterable[MinedStep]) -> list[Candidate]:
        """Compute steps, and return those that vary and that the model may hold."""
        items = dict.fromkeys(map(self.add, steps))
        return [item for item in items if _varies(item) and self._is_allowed(item)]

    def _is_allowed(self, item: Candidate) -> bool:
        if self.portable is None or item.step is None:
            return True
        try:
            portable_form(item.step.operations_, self.inputs_of(item.step), self.portable)
        except Unsupported:
            return False
        return True

    def with_helpers(self, items: Iterable[Candidate]) -> list[Candidate]:
        """Return the candidates among `items` and those that they read, each after its inputs."""
        needed = {item.name for item in items}
        for item in reversed(self.items.values()):
            if item.name in needed and item.step is not None:
                needed.update(item.step.inputs())
        return [item for item in self.items.values() if item.name in needed and item.step]


def _varies(item: Candidate) -> bool:
    n_rows = len(item.values)
    n_unusual = max(n_rows - np.bincount(column.codes).max() for column in item.binned)
    return item.is_high_cardinality or n_unusual >= max(3, n_rows / 500)
