"""Dividing rows into groups, and measuring how alike the outcomes within a group are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.tables.numbering import Codes, number_rows

# A value this much commoner than the next, such as "guest", names nobody.
_PLACEHOLDER_EXCESS = 5
_N_PROBES = 40
_PROBED_ROWS = 100_000


class Likeness(NamedTuple):
    """The intraclass correlation of the outcomes, and how far that is from chance."""

    correlation: float
    z_score: float

    @property
    def prior_rows(self) -> float:
        """How many rows the prior is worth, when a group's mean is shrunk toward it."""
        return (1 - self.correlation) / max(self.correlation, 1e-6) + 0.01


@dataclass(frozen=True)
class Grouping:
    """The rows that agree in some columns. A row that names nobody is a group of its own."""

    columns: list[str]
    codes: Codes

    @classmethod
    def by(cls, columns: Sequence[pl.Series]) -> Self:
        """Group the rows by their values in `columns`."""
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        codes = number_rows(frame)[1]
        is_alone = np.all([column.is_null().to_numpy() for column in frame], axis=0)
        sizes = np.bincount(codes, minlength=2)
        if sizes.max() > max(_PLACEHOLDER_EXCESS * np.partition(sizes, -2)[-2], len(codes) / 50):
            is_alone |= codes == sizes.argmax()
        if is_alone.any():
            codes = np.where(is_alone, -1 - np.arange(len(codes)), codes)
            codes = number_rows(pl.Series(codes))[1]
        return cls([column.name for column in columns], codes)

    @cached_property
    def sizes(self) -> Codes:
        """The number of rows in each group."""
        return np.bincount(self.codes)

    @property
    def n_repeated(self) -> int:
        """The number of groups with several rows."""
        return int((self.sizes > 1).sum())

    @property
    def coverage(self) -> float:
        """The share of rows that are not alone in their group."""
        return float(self.sizes[self.sizes > 1].sum() / len(self.codes))

    def sums(self, values: Floats) -> Floats:
        """Add up (rows, outputs) by group."""
        return np.column_stack([np.bincount(self.codes, column) for column in values.T])

    def likeness(self, outcomes: Floats) -> Likeness:
        """Compare the variance within groups to that of all the centred `outcomes`."""
        n_rows, sizes = len(self.codes), self.sizes
        total = (outcomes**2).sum()
        if not total or len(sizes) == n_rows:
            return Likeness(0.0, 0.0)
        squared_sums = (self.sums(outcomes) ** 2).sum(axis=1)
        within = (total - (squared_sums / sizes).sum()) / (n_rows - len(sizes))
        covariance = outcomes.T @ outcomes / n_rows
        chance_sd = np.sqrt(2 * (sizes * (sizes - 1.0)).sum() * (covariance**2).sum())
        correlation = np.clip(1 - within * n_rows / total, 0, 1)
        return Likeness(float(correlation), float((squared_sums.sum() - total) / chance_sd))

    def follows_from(self, key: "Grouping") -> bool:
        """Whether the rows of one group of `key` nearly always share a group here too."""
        n_crossed = len(np.unique(key.codes * len(self.sizes) + self.codes))
        return n_crossed - len(key.sizes) <= 0.2 * key.n_repeated

    def take(self, rows: Codes) -> "Grouping":
        """Return the grouping of some rows."""
        return Grouping(self.columns, np.unique(self.codes[rows], return_inverse=True)[1])


def repeats_beyond_chance(columns: Sequence[pl.Series], grouping: Grouping) -> bool:
    """Whether rows agree in all `columns` far more often than with each column shuffled.

    A few columns with few values repeat by coincidence, and will in new rows too.
    """
    rng = np.random.default_rng(0)
    shuffled = Grouping.by([column[rng.permutation(len(column))] for column in columns])
    by_chance, found = ((each.sizes * (each.sizes - 1.0)).sum() for each in (shuffled, grouping))
    return bool(found > 5 * by_chance)


def repeated_attributes(table: pl.DataFrame, outcomes: Floats) -> list[pl.Series]:
    """Return the columns that repeat together, as a customer's do on each of their orders.

    A few rows each find the row that agrees with them in the rarest values. The attributes are the
    columns in which nearly all those pairs agree.
    """
    codes = np.array([number_rows(column.head(_PROBED_ROWS))[1] for column in table])
    surprise = [-np.log(np.bincount(column) / len(column)) for column in codes]
    agreements = []
    for probe in np.random.default_rng(0).integers(codes.shape[1], size=_N_PROBES):
        agrees = codes == codes[:, probe, None]
        weights = [each[code] for each, code in zip(surprise, codes[:, probe], strict=True)]
        closeness = np.array(weights, np.float32) @ agrees
        closeness[probe] = -1
        agreements.append(agrees[:, closeness.argmax()])
    # The furthest pairs are left out: some subjects have a single row.
    closest = np.argsort([-each.sum() for each in agreements])[: 3 * _N_PROBES // 4]
    shares = np.mean(np.array(agreements)[closest], axis=0)
    columns = [column for column, share in zip(table, shares, strict=True) if share >= 0.95]
    return _without_subdividers(columns, outcomes) if 1 < len(columns) < table.width else []


def _without_subdividers(columns: list[pl.Series], outcomes: Floats) -> list[pl.Series]:
    """Among a subject's many rows, the closest pair also shares a weekday. Leave such out."""
    grouping = Grouping.by(columns)
    if grouping.likeness(outcomes).correlation < 0.5:
        return columns
    for column in sorted(columns, key=lambda column: column.n_unique()):
        rest = [each for each in columns if each is not column]
        coarser = Grouping.by(rest or columns)
        loss = grouping.likeness(outcomes).correlation - coarser.likeness(outcomes).correlation
        if len(coarser.sizes) < 0.9 * len(grouping.sizes) and loss < 0.03:
            columns, grouping = rest, coarser
    return columns
