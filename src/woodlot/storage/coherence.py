"""Checking that a loaded model's parts fit together, so that it can predict.

A trial prediction would say so too, but it would start Polars' threads, and a server that loads
its model and then forks would hang. These checks use NumPy alone, and no compiled kernel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from woodlot.storage.attributes import check_types, fits, is_fitted

# A user gives these, so 2.0 may stand for 2, and any collection for a list.
_SETTINGS = {int: float, float: float, str: str, str | None: str | None}


def check_part(part: Any) -> None:
    """Raise unless a part, whose own parts have passed, is unfitted or coherent."""
    if not is_fitted(part):
        return
    check_types(part)
    for base in type(part).__mro__:
        if base.__name__ in RULES and not RULES[base.__name__](part):
            raise ValueError(f"the parts of its {type(part).__name__} do not fit together")


def check_pipeline(steps: list[Any]) -> None:
    """Raise unless these are named steps, each of which hands a table to the next."""
    for position, (name, step) in enumerate(steps, start=1):
        needed = "fit" if position == len(steps) else "transform"
        if not isinstance(name, str) or not (
            step in (None, "passthrough") or hasattr(step, needed)
        ):
            raise ValueError(f"step {position} of its pipeline is no step")


def _step_names_its_columns(step: Any) -> bool:
    return all(isinstance(name, str) for name in (*step.inputs(), *step.outputs()))


def _settings_are_of_their_types(step: Any) -> bool:
    declared = type(step).__init__.__annotations__
    return all(
        fits(getattr(step, name), _SETTINGS[kind])
        for name, kind in declared.items()
        if kind in _SETTINGS and name != "name"
    )


def _recipe_has_what_it_reads(recipe: Any) -> bool:
    known = set(recipe.inputs_)
    for step in recipe.steps_:
        if not (_step_names_its_columns(step) and known.issuperset(step.inputs())):
            return False
        known.update(step.outputs())
    return known.issuperset([*recipe.derived_, *recipe.dependable_, *recipe.dependable_.values()])


def _miner_has_what_it_reads(miner: Any) -> bool:
    raw = set(miner.schema_.names)
    made = raw.union(miner.recipe_.derived_)
    return raw.issuperset(miner.recipe_.inputs_) and made.issuperset(miner.sources_)


def _auto_blends_its_features(model: Any) -> bool:
    names = model.encoder_.names_
    for member in model.blend_.members:
        # Linear and similarity models pick their columns by position.
        picker = getattr(member.model, "terms", None) or getattr(member.model, "space", None)
        if picker is not None and not np.isin(picker.column, range(len(names))).all():
            return False
    outputs = model.finish(model.blend_.predict(np.empty((0, len(names))), 1))
    if hasattr(model, "decide"):
        model.decide(outputs)
    n_outputs = len(getattr(model, "classes_", [0]))
    return model.miner_.sources_.keys() >= set(names) and outputs.shape == (0, n_outputs)


def _dense_encodes_each_column(encoder: Any) -> bool:
    positions = sorted([*encoder.scales_, *encoder.slots_])
    levels = encoder.columns_.levels_
    return positions == list(range(len(levels))) and all(
        slots.ndim == 1 and np.isin(slots, range(len(levels[position]))).all()
        for position, slots in encoder.slots_.items()
    )


def _network_has_its_widths(network: Any) -> bool:
    n_inputs, layers = len(network.encoder_.names()), network.layers_
    n_classes = len(getattr(network, "classes_", ()))
    n_targets = n_classes if n_classes > 2 else 1
    n_outputs = n_targets if hasattr(network, "predict") else n_inputs
    return layers.outputs(np.zeros((1, n_inputs))).shape == (1, n_outputs) and all(
        biases.shape == weights.shape[1:]
        for weights, biases in zip(layers.weights, layers.biases, strict=True)
    )


def _has_a_row_per_key(step: Any) -> bool:
    if "keys_" not in vars(step) and not step.keys:
        return True
    n_keys, width = step.keys_.shape
    # The last row is for keys that training did not see.
    shape = (n_keys + 1, len(step.outputs()))
    return width == len([step.keys] if isinstance(step.keys, str) else step.keys) and (
        "values_" not in vars(step) or step.values_.shape == shape
    )


# By class or base class.
RULES: dict[str, Callable[[Any], bool]] = {
    "Step": _step_names_its_columns,
    "Formula": _settings_are_of_their_types,
    "Recipe": _recipe_has_what_it_reads,
    "FeatureMiner": _miner_has_what_it_reads,
    "AutoModel": _auto_blends_its_features,
    "DenseEncoder": _dense_encodes_each_column,
    "_Network": _network_has_its_widths,
    "Keyed": _has_a_row_per_key,
    "QuantileBins": lambda step: step.cuts_.shape == (len(step.levels_) - 1,),
    "NearbyOutcome": lambda step: (
        step.marks_.ndim == step.places_.ndim == 1
        and step.totals_.shape == (len(step.places_) + 1, len(step.outputs()) + 1)
    ),
    "WordOutcome": lambda step: step.weights_.shape == (len(step.words_), *step.prior_.shape),
    "_PredictedImputer": lambda step: step.models_.keys() == step.predictors_.keys(),
    "NearestRows": lambda rows: (
        rows.points_.shape == (len(rows.values_), len(rows.encoder_.names()))
    ),
}
