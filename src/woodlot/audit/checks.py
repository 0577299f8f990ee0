"""The checks that come before any learning: constants, ids, leaks and repeated rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.audit.derivations import find_derivation
from woodlot.audit.ids import MIN_ROWS, identifier, is_distinct, is_named_as_id, rank_as_id
from woodlot.audit.leaks import may_be_cause, recoding
from woodlot.audit.presence import Presence, marks_a_class, presence
from woodlot.audit.strength import association, predictability, predictability_by_class
from woodlot.data.tabulation import rank_codes, sample_rows
from woodlot.data.target import Target
from woodlot.display import html_summary
from woodlot.errors import counted, notify
from woodlot.features.base import without
from woodlot.tables import nameless
from woodlot.tables.numbering import Codes

# Every column is screened on a few rows; a finding must then hold on many.
SCREENED_ROWS = 3_000
JUDGED_ROWS = 100_000
ALMOST_PERFECT = {"binary": 0.9, "multiclass": 0.9, "regression": 0.97}
# A z-score that no column of a wide table reaches by chance.
_CLEARLY = 7
_MIN_CLASS_ROWS = 20


@dataclass(frozen=True)
class Exclusion:
    """A column that the model does not get. `minable` marks an id, whose parts may still count."""

    column: str
    reason: str
    minable: bool = False
    is_leak: bool = False
    repeats: bool = False
    """Marks the key of several rows, which names none of them."""


@dataclass(frozen=True)
class Audit:
    """What the checks found.

    `suspects` may give the target away, alone or through one mined feature, but stay.
    `n_duplicates` counts the rows that repeat an earlier one, target included and ids aside.
    """

    excluded: list[Exclusion] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    n_duplicates: int = 0

    @property
    def id_column(self) -> str | None:
        """The best of the excluded ids to name rows by: one named like an id, a row number last."""
        ids = [item.column for item in self.excluded if item.minable and not item.repeats]
        return min(ids, key=rank_as_id, default=None)

    def sentences(self) -> list[str]:
        """Return one finding per item."""
        lines = [f"Left out {item.column!r}. {item.reason}" for item in self.excluded]
        lines += [
            f"{name!r} may give the target away. It stays: check that it is known before the "
            "outcome is."
            for name in self.suspects
        ]
        if self.n_duplicates:
            lines.append(f"Found {counted(self.n_duplicates, 'duplicate row')}.")
        return lines

    def announce(self) -> None:
        """Tell of every exclusion and how to undo it. Columns with one reason share a notice."""
        by_reason: dict[str, list[str]] = {}
        for item in self.excluded:
            by_reason.setdefault(item.reason, []).append(repr(item.column))
        undo = " To use a column anyway, name it in keep (--keep)."
        for reason, names in by_reason.items():
            notify(f"Left out {', '.join(names)}. {reason}{undo * ('--keep' not in reason)}")

    def __str__(self) -> str:
        return "\n".join(self.sentences()) or "The audit found nothing."

    def _repr_html_(self) -> str:
        return html_summary("Audit", self.sentences() or ["Nothing found."])


def audit(table: pl.DataFrame, target: Target | None, keep: Iterable[str] = ()) -> Audit:
    """Find the columns of a typed table that would mislead a model, and say why.

    `table` does not hold the target. Columns named in `keep` are never excluded.
    """
    keep = set(keep)
    screened, judged = _samples(table, target)
    findings = (_exclusion(column, screened, judged) for column in table if column.name not in keep)
    excluded = list(filter(None, findings))
    causes = _causes(screened, excluded)
    excluded = [item for item in excluded if item.column not in causes]
    while terms := _formula_terms(screened, {item.column for item in excluded}, keep):
        excluded += terms
    left = without(screened.table, [item.column for item in excluded])
    suspects = [
        column.name
        for column in left
        if column.name in causes
        or _is_suspect(column, screened.target)
        or _presence(column.name, screened, judged)
    ]
    ids = {item.column for item in excluded if item.minable}
    compared = [column for column in table if column.name not in ids]
    if compared and target is not None:
        compared.append(pl.Series(target.values))
    n_duplicates = table.height - _row_hashes(compared).n_unique() if compared else 0
    return Audit(excluded, suspects, n_duplicates)


def find_suspects(table: pl.DataFrame, target: Target | None) -> list[str]:
    """Name the columns that alone predict almost perfectly, without the audit's other checks."""
    screened, _ = _samples(table, target)
    return [column.name for column in screened.table if _is_suspect(column, screened.target)]


def has_twin(train: pl.DataFrame, test: pl.DataFrame) -> NDArray[np.bool_]:
    """Mark the rows of `test` that equal some row of `train` in all of `train`'s columns."""
    if train.width == 0:
        return np.zeros(test.height, dtype=np.bool_)
    seen = _row_hashes(train.get_columns())
    asked = _row_hashes(
        [nameless(test[column.name]).cast(column.dtype, strict=False) for column in train]
    )
    return asked.is_in(seen.implode()).to_numpy()


@dataclass(frozen=True)
class _Sample:
    table: pl.DataFrame
    target: Target | None

    @classmethod
    def of(cls, table: pl.DataFrame, target: Target | None, rows: Codes) -> "_Sample":
        return cls(table[rows], target and target.take(rows))


def _samples(table: pl.DataFrame, target: Target | None) -> tuple[_Sample, _Sample]:
    """Return the rows that are screened, and those that a finding is judged on."""
    judged = _Sample.of(table, target, sample_rows(table.height, JUDGED_ROWS))
    return _Sample.of(judged.table, judged.target, _screening_rows(judged)), judged


def _screening_rows(sample: _Sample) -> Codes:
    """Draw rows in random order, topped up so that a rare class is well represented."""
    rows = np.random.default_rng(0).permutation(sample.table.height)
    if sample.target is None or sample.target.task == "regression":
        return rows[:SCREENED_ROWS]
    classes = sample.target.values[rows]
    counts = np.bincount(classes)
    rows_per_class = min(100, SCREENED_ROWS / len(counts))
    chance = np.maximum(SCREENED_ROWS / len(rows), rows_per_class / counts[classes])
    return rows[np.random.default_rng(1).random(len(rows)) < chance]


def _exclusion(column: pl.Series, screened: _Sample, judged: _Sample) -> Exclusion | None:
    name = column.name
    column, few, many = (
        nameless(each) for each in (column, screened.table[name], judged.table[name])
    )
    named = is_named_as_id(name)
    if column.null_count() == len(column):
        return Exclusion(name, "It is empty in every row.")
    if not column.has_nulls() and (few == few[0]).all() and (column == few[0]).all():
        return Exclusion(name, "It has the same value in every row.")
    if judged.table.width == 1:
        return None  # The user chose this one column on purpose.
    if screened.target is not None and judged.target is not None:
        if (told := _presence(name, screened, judged)) and told.is_leak:
            return Exclusion(name, told.reason, is_leak=True)
        found = recoding(few, screened.target) and not _counts_periods(many, judged.target)
        if found and (reason := recoding(many, judged.target)):
            return Exclusion(name, reason, is_leak=True)
    if is_distinct(few, named) and (reason := identifier(column, many, judged.target, named)):
        return Exclusion(name, reason, minable=True)
    return None


def _presence(name: str, screened: _Sample, judged: _Sample) -> Presence | None:
    if screened.target is None or judged.target is None:
        return None
    # A column that is seldom filled shows too little in the screened rows to be cleared by them.
    few, many = nameless(screened.table[name]), nameless(judged.table[name])
    is_dense = not many.has_nulls() and np.bincount(rank_codes(few)).max() < 0.9 * len(few)
    if is_dense and not presence(few, screened.target):
        return None
    return presence(many, judged.target)


def _causes(sample: _Sample, excluded: list[Exclusion]) -> list[str]:
    """Name the columns that rise with an amount because it follows from them, as postage does.

    One that is much finer than the target cannot have been made from it. Of any other, that is
    believed only if nothing else bears on the target.
    """
    target = sample.target
    if target is None or target.task != "regression":
        return []
    leaks = {item.column: nameless(sample.table[item.column]) for item in excluded if item.is_leak}
    rest = without(sample.table, [item.column for item in excluded])
    n_amounts = len(np.unique(target.values))
    return [
        name
        for name, column in leaks.items()
        if may_be_cause(column, target)
        and (column.n_unique() >= 2 * n_amounts or not _any_bears_on(rest, target))
    ]


def _any_bears_on(columns: Iterable[pl.Series], target: Target) -> bool:
    ranks = replace(target, values=rank_codes(pl.Series(target.values)))
    return any(association(column, ranks).z_score >= _CLEARLY for column in columns)


def _formula_terms(sample: _Sample, excluded: set[str], keep: set[str]) -> list[Exclusion]:
    """Exclude the columns that the target is worked out from, unless nothing else bears on it."""
    target = sample.target
    if target is None or target.task != "regression":
        return []
    columns = [column for column in sample.table if column.name not in excluded]
    formula = find_derivation([each for each in columns if each.dtype.is_numeric()], target.values)
    if formula is None:
        return []
    if not _any_bears_on((each for each in columns if each.name not in formula.columns), target):
        return []  # The formula is all that the table holds, so it is what the user wants learned.
    reason = (
        f"The target follows from {formula.text}. If one of these is known before the outcome, "
        "name it with --keep."
    )
    return [Exclusion(name, reason, is_leak=True) for name in formula.columns if name not in keep]


def _counts_periods(column: pl.Series, target: Target) -> bool:
    """Years in a row beside a growing amount share its order without being made from it."""
    if target.task != "regression" or column.dtype != pl.Int64 or column.has_nulls():
        return False
    numbers = column.to_numpy()
    consecutive = numbers.min() > 10 and np.median(np.diff(np.sort(numbers))) == 1
    return bool(consecutive and is_distinct(column) and not np.array_equal(numbers, target.values))


def _is_suspect(column: pl.Series, target: Target | None) -> bool:
    if target is None or len(column) < MIN_ROWS:
        return False
    codes, ordered = rank_codes(column), column.dtype != pl.String
    strengths = [predictability(codes, target, ordered=ordered)]
    if target.task == "multiclass":
        by_class = predictability_by_class(codes, target.values, ordered=ordered)
        strengths += by_class[np.bincount(target.values) >= _MIN_CLASS_ROWS].tolist()
    return max(strengths) >= ALMOST_PERFECT[target.task] or marks_a_class(column, target)


def _row_hashes(columns: list[pl.Series]) -> pl.Series:
    return pl.DataFrame({str(place): column for place, column in enumerate(columns)}).hash_rows()
