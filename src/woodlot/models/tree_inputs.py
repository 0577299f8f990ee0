"""Checking the parameters, targets and weights of the tree models."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from woodlot.errors import WoodlotError, counted
from woodlot.tables.frames import to_series
from woodlot.trees.routing import MAX_LEAVES

_LARGEST_TARGET = 1e150
# A test of a value, and what it asks for in words.
_Rule = tuple[Callable[[Any], bool], str]


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, int | np.integer) and int(value) >= least


def _is_share(value: Any, most: float = 1.0) -> bool:
    return isinstance(value, float | np.floating) and 0 < float(value) <= most


def _is_amount(value: Any) -> bool:
    return isinstance(value, float | int | np.number) and 0 <= float(value) < math.inf


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_one_of(value: Any, *choices: str) -> bool:
    return isinstance(value, str) and value in choices


_RULES: dict[str, _Rule] = {
    "n_estimators": (lambda x: _is_count(x, 1), "a whole number from 1"),
    "splitter": (lambda x: _is_one_of(x, "best", "random"), "'best' or 'random'"),
    "max_depth": (lambda x: x is None or _is_count(x, 1), "None or a whole number from 1"),
    "min_samples_split": (
        lambda x: _is_count(x, 2) or _is_share(x),
        "a whole number from 2, or a share of the rows",
    ),
    "min_samples_leaf": (
        lambda x: _is_count(x, 1) or (_is_share(x) and x < 1),
        "a whole number from 1, or a share of the rows",
    ),
    "min_weight_fraction_leaf": (lambda x: _is_amount(x) and x <= 0.5, "between 0 and 0.5"),
    "max_features": (
        lambda x: x is None or _is_one_of(x, "sqrt", "log2") or _is_count(x, 1) or _is_share(x),
        "'sqrt', 'log2', None, a whole number from 1, or a share of the columns",
    ),
    "max_leaf_nodes": (lambda x: x is None or _is_count(x, 2), "None or a whole number from 2"),
    "min_impurity_decrease": (_is_amount, "0 or more"),
    "min_gain": (_is_amount, "0 or more"),
    "ccp_alpha": (_is_amount, "0 or more"),
    "cp": (lambda x: x is None or _is_amount(x), "None, or 0 or more"),
    "bootstrap": (_is_flag, "True or False"),
    "warm_start": (_is_flag, "True or False"),
    "permutation_importance": (_is_flag, "True or False"),
    "oob_score": (lambda x: _is_flag(x) or callable(x), "True, False or a metric function"),
    "n_jobs": (lambda x: x is None or (isinstance(x, Integral) and x != 0), "None or a count"),
    "verbose": (lambda x: _is_count(x, 0), "a whole number from 0"),
    "random_state": (
        lambda x: x is None or _is_count(x, 0) or isinstance(x, np.random.RandomState),
        "None, a whole number from 0, or a numpy.random.RandomState",
    ),
    "max_samples": (
        lambda x: x is None or _is_count(x, 1) or _is_share(x, 1e300),
        "None, a whole number from 1, or a share of the rows",
    ),
    "monotonic_cst": (lambda x: x is None, "None, since woodlot has no monotonic constraints"),
}


_BOOSTING_RULES: dict[str, _Rule] = {
    "quantile": (lambda x: x is None or (_is_share(x) and x < 1), "between 0 and 1"),
    "power": (lambda x: _is_amount(x) and 1 <= x <= 2, "from 1 to 2"),
    "learning_rate": (
        lambda x: _is_one_of(x, "auto") or (_is_amount(x) and x > 0),
        "'auto' or above 0",
    ),
    "max_iter": (lambda x: x is None or _is_count(x, 1), "None or a whole number from 1"),
    "max_leaf_nodes": (
        lambda x: x is None or _is_one_of(x, "auto") or (_is_count(x, 2) and x <= MAX_LEAVES),
        f"'auto', None or a whole number from 2 to {MAX_LEAVES}",
    ),
    "min_samples_leaf": (lambda x: _is_count(x, 1), "a whole number from 1"),
    "l2_regularization": (_is_amount, "0 or more"),
    "max_features": (
        lambda x: _is_one_of(x, "auto") or _is_share(x),
        "'auto' or a share up to 1.0",
    ),
    "subsample": (lambda x: _is_one_of(x, "auto") or _is_share(x), "'auto' or a share up to 1.0"),
    "max_bins": (lambda x: _is_count(x, 2) and x <= 255, "a whole number from 2 to 255"),
    "categorical_features": (
        lambda x: x is None or _is_one_of(x, "from_dtype") or np.ndim(x) == 1,
        "'from_dtype', None, or a list of names, positions or flags",
    ),
    "interaction_cst": (lambda x: x is None, "None, since woodlot has no interaction constraints"),
    "early_stopping": (lambda x: _is_flag(x) or _is_one_of(x, "auto"), "True, False or 'auto'"),
    "scoring": (lambda x: _is_one_of(x, "loss"), "'loss', since early stopping watches the loss"),
    "validation_fraction": (
        lambda x: _is_one_of(x, "auto") or _is_count(x, 1) or (_is_share(x) and x < 1),
        "'auto', a share of the rows, or a whole number from 1",
    ),
    "n_iter_no_change": (
        lambda x: _is_one_of(x, "auto") or _is_count(x, 1),
        "'auto' or a whole number from 1",
    ),
    "tol": (lambda x: _is_one_of(x, "auto") or _is_amount(x), "'auto', or 0 or more"),
}


def check_parameters(estimator: Any, criteria: tuple[str, ...]) -> None:
    """Raise a WoodlotError that names the first parameter whose value cannot be used."""
    _check(estimator, _RULES | {"criterion": _choice(criteria)})


def check_boosting_parameters(estimator: Any, losses: tuple[str, ...]) -> None:
    """Like `check_parameters`, for boosting."""
    _check(estimator, _RULES | _BOOSTING_RULES | {"loss": _choice(losses)})


def _choice(choices: tuple[str, ...]) -> _Rule:
    return lambda x: _is_one_of(x, *choices), f"one of {', '.join(map(repr, choices))}"


def _check(estimator: Any, rules: dict[str, _Rule]) -> None:
    for name, value in vars(estimator).items():
        if name in rules and not rules[name][0](value):
            raise WoodlotError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rules[name][1]}, "
                f"not {value!r}."
            )


def row_count(value: float, n_rows: int) -> int:
    """Resolve a number of rows that may be given as a share."""
    count = int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)
    return min(count, n_rows + 1)


def column_count(max_features: float | str | None, n_columns: int) -> int:
    """Resolve `max_features`."""
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        count = math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)
    else:
        count = max_features * (1 if isinstance(max_features, Integral) else n_columns)
    return min(max(1, int(count)), n_columns)


def column_positions(chosen: Any, names: list[str]) -> list[int]:
    """Resolve `categorical_features`: names, positions, or a flag for each column."""
    chosen = np.asarray(chosen)
    if chosen.dtype == bool and len(chosen) == len(names):
        return np.flatnonzero(chosen).tolist()
    places = {key: place for place, name in enumerate(names) for key in (name, place)}
    if chosen.dtype == bool or any(key not in places for key in chosen.tolist()):
        raise WoodlotError(
            f"categorical_features is {chosen.tolist()}, but the columns are {names}."
        )
    return [places[key] for key in chosen.tolist()]


def seed_from(random_state: Any) -> int:
    """Return a forest's seed. None draws from NumPy's global state, as scikit-learn does."""
    if isinstance(random_state, Integral):
        return int(random_state) % 2**62
    return int((random_state or np.random).randint(2**31 - 1))


def class_codes(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the sorted classes and each row's position among them."""
    labels = _one_column(y, n_rows)
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        raise WoodlotError(
            "Unknown label type: continuous. The target holds fractions; use a regressor."
        )
    if labels.dtype.kind == "O":
        series = to_series(labels)
        classes = series.unique().sort()
        codes = series.replace_strict(classes, range(len(classes))).to_numpy()
        firsts = np.empty(len(classes), np.intp)
        firsts[codes] = np.arange(n_rows)
        return (labels[firsts] if series.dtype == pl.String else classes.to_numpy()), codes
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < n_rows:
        is_present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        positions = (np.cumsum(is_present) - 1).astype(np.min_scalar_type(len(is_present)))
        return np.flatnonzero(is_present).astype(labels.dtype), positions[labels]
    return np.unique(labels, return_inverse=True)


def amounts(y: Any, n_rows: int, criterion: str) -> NDArray[np.float64]:
    """Return a regression target."""
    column = _one_column(y, n_rows)
    try:
        values = np.asarray(column, np.float64)
    except (TypeError, ValueError) as error:
        raise WoodlotError(f"Regression needs a target of numbers: {error}.") from error
    if not np.abs(values).max() < _LARGEST_TARGET:
        raise WoodlotError(f"The target must be finite and under {_LARGEST_TARGET}. Rescale it.")
    if criterion == "poisson" and (values.min() < 0 or values.max() == 0):
        raise WoodlotError("Poisson regression needs a target that is never negative, nor all 0.")
    return values


def _one_column(y: Any, n_rows: int) -> NDArray[Any]:
    if y is None:
        raise WoodlotError("Fitting requires y to be passed, but the target y is None.")
    column = y.to_numpy() if isinstance(y, pl.Series) else np.asarray(y)
    if column.ndim == 2 and column.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. It was flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        column = column[:, 0]
    if column.ndim != 1:
        raise WoodlotError(
            f"The target has the shape {column.shape}, but several outputs are not supported. "
            "Fit one model for each, for example with sklearn.multioutput."
        )
    if len(column) != n_rows:
        raise WoodlotError(
            f"The table has {counted(n_rows, 'row')}, but the target has {len(column):,}."
        )
    if column.dtype.kind == "c":
        raise WoodlotError("Complex data not supported, and the target holds some.")
    if column.dtype.kind in "fO":
        is_float = column.dtype.kind == "f"
        is_absent = ~np.isfinite(column) if is_float else to_series(column).is_null().to_numpy()
        if is_absent.any():
            raise WoodlotError(
                f"The target is missing (NaN) or infinite in {counted(is_absent.sum(), 'row')}, "
                f"first in row {is_absent.argmax() + 1}. Leave those rows out."
            )
    return column


def row_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """Return one weight for each row, or None if none were given."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise WoodlotError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    if not (weights.min() >= 0 and weights.sum() < _LARGEST_TARGET):
        raise WoodlotError("Every sample_weight must be a finite number, 0 or more.")
    if not weights.any():
        raise WoodlotError("Every row's weight is zero, so there is nothing to learn from.")
    return weights


def class_weights(
    class_weight: Any, classes: NDArray[Any], codes: NDArray[Any], weights: NDArray[Any] | None
) -> NDArray[np.float64]:
    """Return each class's weight, for `class_weight="balanced"` or a dict."""
    if _is_one_of(class_weight, "balanced"):
        totals = np.bincount(codes, weights, len(classes)).astype(np.float64)
        even_share = totals.sum() / np.count_nonzero(totals)
        return np.divide(even_share, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise WoodlotError(
            "class_weight must be None, 'balanced', a dict from class to weight or, for a "
            f"forest, 'balanced_subsample', not {class_weight!r}."
        )
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A class may be absent from one fold; only a dict that also leaves a class out is a mistake.
    if unknown and len(class_weight) - len(unknown) < len(labels):
        raise WoodlotError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
