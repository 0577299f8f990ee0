"""Telling an id from a measurement, by its name and its values."""

import re

import numpy as np
import polars as pl

from woodlot.audit.strength import association
from woodlot.data.target import Target
from woodlot.tables.numbering import Codes

MIN_ROWS = 20
_SHORT_RUN = 4

# As of DNA, a peptide or a fingerprint's bits.
_SEQUENCE = r"^(?:\p{L}{8,}|[01]{8,})$"
_POSITION_NAME = re.compile(r"(?i)^unnamed|^(|#|index|idx|row[\W_]?(no|num|number|names?)?)$")
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(key|rowid)$)|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(r"(?i:^n[or]\.?$|[\W_](no|nr|num|number)\.?$)|[a-z](No|Nr|Num|Number)$")
_PERIOD_NAME = re.compile(r"(?i)(hour|day|week|month|quarter|year|period)[\W_]?n[a-z]+\.?$")


def rank_as_id(name: str) -> tuple[bool, bool, bool]:
    """Sort a name like an id's first, and a row number's last."""
    return bool(_POSITION_NAME.search(name)), not _KEY_NAME.search(name), not is_named_as_id(name)


def is_named_as_id(name: str) -> bool:
    """Whether a name is like `user_id`, `OrderNo` or `index`."""
    is_serial = _SERIAL_NAME.search(name) and not _PERIOD_NAME.search(name)
    return bool(is_serial or _KEY_NAME.search(name) or _POSITION_NAME.search(name))


def is_distinct(column: pl.Series, named: bool = False) -> bool:
    """Whether all values differ. A column that is `named` as an id may have a few repeats."""
    share = 0.95 if named else 1.0
    return len(column) > 2 and column.n_unique() >= share * len(column)


def identifier(
    column: pl.Series, sample: pl.Series, target: Target | None, named: bool
) -> str | None:
    """Tell labels that were handed out from measurements that happen to differ in every row."""
    if column.dtype == pl.Datetime or not (named or len(column) >= MIN_ROWS):
        return None
    if not is_distinct(sample, named):
        return None
    if column.dtype == pl.String:
        return "It is an id: every row has its own code." if named or _are_codes(sample) else None
    numbers = sample.drop_nulls().to_numpy().astype(np.float64)
    if (numbers % 1 != 0).any():
        return None
    span = np.ptp(numbers) + 1
    dense = span <= 3 * len(column)
    explained, z_score = association(sample, target) if target else (0.0, 0.0)
    if dense and 0 <= numbers.min() <= 10 * len(column) / len(sample):
        if named:
            return "It is an id: it just numbers the rows."
        # Whatever a row number says comes from how the file was sorted, unless it is a variable.
        is_trend = explained > 0.2
        if target is not None and target.task != "regression":
            classes = target.values[sample.arg_sort().to_numpy()]
            is_trend = explained > 0.1 and z_score >= 5 and _classes_mingle(classes)
        advice = "If it measures something, name it with --keep."
        return None if is_trend else f"It is an id: it just numbers the rows. {advice}"
    if named:
        is_id = dense or column.is_sorted() or z_score < 5 or explained > 0.5
    else:
        # Measurements this close together would have had ten ties.
        is_id = len(numbers) ** 2 / (2 * span) >= 10 and z_score < 3
    return "It is an id: every row has its own number." if is_id else None


def _are_codes(texts: pl.Series) -> bool:
    if texts.str.len_chars().n_unique() > 1 or texts.str.contains(_SEQUENCE).all():
        return False
    # Names and prose have spaces, or a script from Thai on that needs none. Amounts with a unit
    # have a decimal point.
    return not texts.str.contains(r"\s|\d[.,:]\d|[^\x00-\u0dff]{4}").any()


def _classes_mingle(classes: Codes) -> bool:
    """Along a noisy trend, classes alternate where they meet. Sorting leaves only long runs."""
    runs = np.diff(np.flatnonzero(np.r_[True, np.diff(classes) != 0, True]))
    # A stray label in a sorted file is a short run too, but anywhere, and between two long ones.
    if len(runs) > len(np.unique(classes)) + 1 and runs[1:-1].sum() <= len(classes) / 5:
        return True
    between_short_runs = np.maximum(runs[:-1], runs[1:]) <= _SHORT_RUN
    return bool(4 * between_short_runs.sum() >= len(runs) - 1)


def words_of(name: str) -> list[str]:
    """Split `YrSold` or `yr_sold` into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]
