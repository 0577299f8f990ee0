"""Dropping columns that repeat an earlier one."""

from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.evaluation.association import correlations
from woodlot.selection.selector import LearningSelector

_MIN_SHARED = 0.9


class DropCorrelated(LearningSelector):
    """Going left to right, let each kept column drop those correlated above `threshold` with it.

    The correlation is "spearman" or "pearson", in absolute value. A column only stands in for
    another if it has a value in nine tenths of the rows where that one does. Text passes through.
    `dropped_` maps each dropped column to the one that stands in for it and their correlation.
    """

    dropped_: dict[str, tuple[str, float]]

    def __init__(self, threshold: float = 0.98, method: str = "spearman") -> None:
        self.threshold = threshold
        self.method = method

    def select(self, table: pl.DataFrame, y: Any) -> list[str]:
        if not 0 < self.threshold < 1:
            raise WoodlotError(f"The threshold is {self.threshold}. Give one between 0 and 1.")
        self.dropped_ = {}
        names = [name for name, dtype in table.schema.items() if dtype.is_numeric()]
        if names:
            self._find_repeats(table, names)
        return [name for name in table.columns if name not in self.dropped_]

    def _find_repeats(self, table: pl.DataFrame, names: list[str]) -> None:
        matrix = correlations(table, names, method=self.method).matrix
        present = np.array([np.isfinite(table[name].to_numpy()) for name in names])
        for position, name in enumerate(names):
            if name in self.dropped_:
                continue
            for other in np.flatnonzero(np.abs(matrix[position]) > self.threshold):
                if other > position and present[position, present[other]].mean() >= _MIN_SHARED:
                    self.dropped_.setdefault(names[other], (name, float(matrix[position, other])))
