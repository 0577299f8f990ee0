"""What is stored of an object, and how it is made again from that.

Of a dataclass, its fields. Of an estimator, its arguments and the fitted attributes that its class
annotates, such as `classes_: NDArray`; nothing else that it holds. Whatever has a default may be
absent from a file, so classes can gain arguments, fields and attributes.
"""

import dataclasses
import inspect
from functools import cache
from typing import Annotated, Any, get_origin, get_type_hints

from woodlot.annotations import fits
from woodlot.results import Listing
from woodlot.storage.classes import class_named

# What scikit-learn's `set_output` sets.
_OUTPUT_CHOICE = "_sklearn_output_config"


def state_of(value: Any) -> dict[str, Any]:
    """Return the parts of an object that are stored."""
    kind: type = type(value)
    if dataclasses.is_dataclass(kind):
        return {
            name: list(getattr(value, name)) if get_origin(hint) is tuple else getattr(value, name)
            for name, hint in _declared(kind).items()
        }
    return stored_among(kind, vars(value))


def stored_among(kind: type, held: dict[str, Any]) -> dict[str, Any]:
    """Return those of the attributes `held` that are stored of this class."""
    names = [*_arguments(kind), *_declared(kind), _OUTPUT_CHOICE]
    return {name: held[name] for name in names if name in held}


def build(name: str, state: dict[str, Any]) -> Any:
    """Make an object from untrusted parts, or raise. Parts that it no longer has are left out."""
    kind = class_named(name)
    declared = _declared(kind)
    parts = {key: state[key] for key in declared if key in state}
    for key, part in parts.items():
        if not fits(part, declared[key]):
            raise ValueError(f"{name}.{key} is of the wrong type")
        if (container := get_origin(declared[key])) in (tuple, Listing):
            parts[key] = container(part)
    if dataclasses.is_dataclass(kind):
        made = kind(**parts)
    else:
        made = kind(**{key: state[key] for key in _arguments(kind) if key in state})
        vars(made).update(parts, **{key: state[key] for key in state.keys() & {_OUTPUT_CHOICE}})
        if name == "Pipeline":
            _check_pipeline(made.steps)
        if not parts:
            return made
        for key, annotation in declared.items():
            if get_origin(annotation) is not Annotated and not hasattr(made, key):
                raise ValueError(f"{name}.{key} is missing")
    if hasattr(made, "check_loaded"):
        made.check_loaded()
    return made


@cache
def _arguments(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


@cache
def _declared(kind: type) -> dict[str, Any]:
    """Return the annotation of each field, or of each fitted attribute that is no property."""
    hints = get_type_hints(kind, include_extras=True)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind)}
    return {
        name: hint
        for name, hint in hints.items()
        if name.endswith("_") and not hasattr(inspect.getattr_static(kind, name, None), "__get__")
    }


def _check_pipeline(steps: list[Any]) -> None:
    for position, (name, step) in enumerate(steps, start=1):
        needed = "fit" if position == len(steps) else "transform"
        if not isinstance(name, str) or not (
            step in (None, "passthrough") or hasattr(step, needed)
        ):
            raise ValueError(f"step {position} of its pipeline is no step")
