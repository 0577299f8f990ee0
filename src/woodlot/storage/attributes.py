"""The type of each attribute that a loaded model predicts with.

A dataclass declares its own. An estimator's are listed here, with other stored classes by name,
so that checking them imports nothing.
"""

import dataclasses
from collections.abc import Iterable
from functools import cache
from types import UnionType
from typing import Any, Literal, Protocol, Union, get_args, get_origin

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats


class _Predicts(Protocol):
    def predict(self, X: Any) -> Any: ...


class _Transforms(Protocol):
    def transform(self, X: Any) -> Any: ...


Names = list[str]
Integers = NDArray[np.int64]
_BY_KEY = {"keys_": pl.DataFrame, "values_": Floats}

# By class or base class. Fitting sets them all, so a model holds all of its own or none.
FITTED: dict[str, dict[str, Any]] = {
    "MatrixEncoder": {
        "names_": Names,
        "levels_": list[Names | None],
        "n_levels_": Integers,
        "dates_": Names,
        "has_names_": bool,
    },
    "DenseEncoder": {
        "columns_": "MatrixEncoder",
        "scales_": dict[int, tuple[float, float]],
        "slots_": dict[int, Integers],
    },
    "TreeModel": {"encoder_": "MatrixEncoder", "ensemble_": "Ensemble"},
    "ClassifierMixin": {"classes_": NDArray[Any]},
    "_Network": {"encoder_": "DenseEncoder", "layers_": "Layers"},
    "Autoencoder": {"mean_input_": Floats},
    "_PretrainedNetwork": {"prepare_": _Transforms | None},
    "PretrainedClassifier": {"threshold_": float},
    "PretrainedRegressor": {"target_mean_": float, "target_sd_": float},
    "Step": {"columns_in_": Names},
    "Selector": {"selected_": Names},
    "ApplyToColumns": {"inputs_": Names, "outputs_": Names, "transformer_": _Transforms},
    "Arithmetic": {"of_dates_": bool},
    "QuantileBins": {"cuts_": Floats, "levels_": Names},
    "_Encoder": {"levels_": dict[str, Names]},
    "OneHot": {"with_gaps_": Names},
    "MergeLevels": {"renamed_": dict[str, Any]},
    "MergeRareLevels": {"common_": dict[str, Names]},
    "Pairwise": {"operands_": Names},
    "Impute": {"fills_": dict[str, Any], "group_fills_": dict[str, pl.DataFrame]},
    "_PredictedImputer": {
        "models_": dict[str, _Predicts],
        "predictors_": dict[str, Names],
        "numbers_": Names,
    },
    "NearestRows": {"encoder_": "DenseEncoder", "points_": Floats, "values_": pl.Series},
    "GroupSize": _BY_KEY,
    "GroupStatistic": _BY_KEY,
    "Outcome": {"target_": str, "labels_": Names, "prior_": Floats},
    "GroupOutcome": _BY_KEY,
    "NearbyOutcome": {
        "marks_": Floats,
        "reach_": float | None,
        "places_": Integers,
        "totals_": Floats,
    },
    "WordOutcome": {"words_": pl.Series, "weights_": Floats},
    "Recipe": {
        "steps_": list["Step"],  # type: ignore[name-defined]  # noqa: F821
        "inputs_": Names,
        "derived_": Names,
        "sources_": dict[str, Names],
        "dependable_": dict[str, str],
    },
    "Wrapper": {"model_": _Predicts},
    "FeatureMiner": {
        "schema_": "Schema",
        "recipe_": "Recipe",
        "sources_": dict[str, Names],
        "encoder_": _Transforms | None,
        "n_features_in_": int,
    },
    "AutoModel": {
        "miner_": "FeatureMiner",
        "encoder_": "MatrixEncoder",
        "blend_": "Blend",
        "target_": "Column",
        "task_": str,
        "metric_": str,
    },
    "AutoClassifier": {"calibration_": "Calibration", "leanings_": Floats, "positive_": int | None},
    "AutoRegressor": {"stretch_": "Stretch", "bands_": "ErrorBands", "floor_": float | None},
}

_PLAIN: dict[Any, Any] = {
    float: int | float | np.integer | np.floating,
    int: int | np.integer,
    bool: bool | np.bool_,
}


def is_fitted(part: Any) -> bool:
    """Whether the part holds any of its declared attributes."""
    return not vars(part).keys().isdisjoint(_declared(part.__class__))


def check_types(part: Any) -> None:
    """Raise ValueError unless a fitted part has every declared attribute, each of its type."""
    state = vars(part)
    for name, declared in _declared(part.__class__).items():
        if name not in state or not fits(state[name], declared):
            raise ValueError(f"{type(part).__name__}.{name} is missing or of the wrong type")


@cache
def _declared(kind: type) -> dict[str, Any]:
    if dataclasses.is_dataclass(kind):
        return {field.name: field.type for field in dataclasses.fields(kind)}
    return {
        name: one for base in kind.__mro__ for name, one in FITTED.get(base.__name__, {}).items()
    }


def fits(value: Any, declared: Any) -> bool:
    """Whether a value is of an annotation's type. NumPy's scalars count as Python's."""
    origin, arguments = get_origin(declared), get_args(declared)
    if origin is None:
        return _is_instance(value, declared)
    if origin in (Union, UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is dict:
        keys, values = arguments
        return (
            isinstance(value, dict) and _all_fit(value, keys) and _all_fit(value.values(), values)
        )
    if origin in (list, tuple):
        if not isinstance(value, list | tuple):
            return False
        if origin is list or arguments[-1] is ...:
            return _all_fit(value, arguments[0])
        return len(value) == len(arguments) and all(map(fits, value, arguments))
    # What is left is an array, whose dtype comes last.
    scalar = (get_args(arguments[-1]) or arguments)[-1]
    kinds = "biuf" if scalar is np.float64 else "iu"
    return isinstance(value, np.ndarray) and (scalar is Any or value.dtype.kind in kinds)


def _all_fit(values: Iterable[Any], declared: Any) -> bool:
    if declared is str:
        # A column may have a million levels, and few types.
        return all(issubclass(kind, str) for kind in set(map(type, values)))
    return all(fits(value, declared) for value in values)


def _is_instance(value: Any, declared: Any) -> bool:
    if isinstance(declared, str):
        return any(base.__name__ == declared for base in type(value).__mro__)
    if declared is Any:
        return True
    if Protocol in declared.__bases__:
        return all(hasattr(value, name) for name in vars(declared) if not name.startswith("_"))
    return isinstance(value, _PLAIN.get(declared, declared))
