"""Keys that a model would learn by heart: it is trained for new ones, and looks the known up."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.audit.checks import Audit, Exclusion, audit
from woodlot.audit.dependence import Dependence, find_fixing_subject, passing_keys
from woodlot.auto.learning import Learned
from woodlot.data.dataset import Dataset
from woodlot.runtime.lookups import Lookup, number_frame
from woodlot.runtime.program import Adjustment, Program
from woodlot.runtime.slots import Slot
from woodlot.tables import Schema, nameless
from woodlot.tables.keys import KeyIndex, key_frame, number_keys
from woodlot.tables.numbering import Codes

_FIXES = (
    "It all but fixes the target, so the model is trained for new values and looks up known ones."
)
_PASSES = "It is a key, and later rows bring new values, so only what is mined from it is used."
_MAX_WORDS_IN_A_NAME = 4
# Scripts from Thai on may have no spaces, so each of their characters counts.
_WORD = r"[^\x00-\u0dff]|[!-\u0dff]+"


def audit_with_keys(
    dataset: Dataset, keep: list[str], like_these: bool, audited: Audit | None = None
) -> tuple[Audit, Dependence | None]:
    """Audit a dataset, also set aside such keys, and return the subject that fixes the target."""
    found = audited or audit(dataset.table, dataset.target, keep)
    usable, subject = dataset.without([each.column for each in found.excluded]), None
    keys, reason = passing_keys(usable), _PASSES
    if not like_these and dataset.groups is None and dataset.times is None:
        subject = find_fixing_subject(usable)
    if subject is not None and len(subject.columns) == 1:
        keys = [name for name in subject.columns if not _is_prose(usable.table[name])]
        reason = _FIXES
    keys = [name for name in keys if name not in keep and len(keys) < usable.table.width]
    excluded = [Exclusion(name, reason, minable=True, repeats=True) for name in keys]
    suspects = [name for name in found.suspects if name not in keys]
    return replace(found, excluded=found.excluded + excluded, suspects=suspects), subject


def with_known_subjects(
    program: Program, subject: Dependence, learned: Learned, n_jobs: int | None
) -> Program:
    """Move the prediction for a known subject toward what that subject's rows showed.

    The more rows and the more alike they are, the further it moves, as a random intercept does.
    """
    assert program.schema is not None
    assert subject.likeness is not None
    dataset = learned.dataset
    keys, codes = number_keys(key_frame(dataset.table, subject.columns))
    # Leaves out the rows whose key is missing or a placeholder.
    is_keyed = (codes >= 0) & ~_is_scattered(codes, np.asarray(dataset.groups))
    known, codes = np.unique(codes[is_keyed], return_inverse=True)
    keys, y, weights = keys[known], dataset.target.values, dataset.unit_weights[is_keyed]
    if is_regression := dataset.target.classes is None:
        shown = y[:, None] - program.apply(learned.problem.rows.matrix, n_jobs)
    else:
        shown = y[:, None] == np.arange(dataset.target.n_classes)
    sums = np.column_stack([np.bincount(codes, weights * each) for each in shown[is_keyed].T])
    sizes = np.bincount(codes)
    trust = sizes / (sizes + subject.likeness.prior_rows) * (1 - _chance_of_a_match(keys))
    shifts = (trust / np.bincount(codes, weights))[:, None] * sums
    values: Floats = np.column_stack([np.ones(len(keys)) if is_regression else 1 - trust, shifts])
    stem = f"known {', '.join(subject.columns)}"
    names = [f"{stem}: factor", *(f"{stem}: shift {n}" for n in range(shifts.shape[1]))]
    unseen = np.arange(len(names)) == 0
    by = tuple(Slot(name, "key") for name in subject.columns)
    lookup = Lookup(by, keys, number_frame(names, np.vstack([values, unseen])))
    # A table without names goes by position, so the columns keep their order.
    needed = {*program.schema.names, *subject.columns}
    columns = {
        each.name: each for each in (*dataset.schema, *program.schema) if each.name in needed
    }
    return replace(
        program,
        schema=Schema(tuple(columns.values())),
        operations=(*program.operations, lookup),
        adjustment=Adjustment(names[0], tuple(names[1:])),
    )


def _is_scattered(codes: Codes, groups: Codes) -> NDArray[np.bool_]:
    """Mark the rows whose key is spread over several groups, because it names nobody."""
    return np.bincount(codes + 1)[codes + 1] > np.bincount(groups)[groups]


def _chance_of_a_match(keys: pl.DataFrame) -> float:
    """Estimate how often a new subject's attributes are, by coincidence, a known subject's."""
    if keys.width == 1:
        return 0.0
    rng = np.random.default_rng(0)
    shuffled = pl.DataFrame([column[rng.permutation(keys.height)] for column in keys])
    return float(np.mean(KeyIndex(keys).find(shuffled) >= 0))


def _is_prose(column: pl.Series) -> bool:
    """The words of a repeated text say something about new texts too."""
    if column.dtype != pl.String:
        return False
    n_words = nameless(column).head(1_000).drop_nulls().str.count_matches(_WORD)
    return bool(np.median(n_words.to_numpy()) > _MAX_WORDS_IN_A_NAME)
