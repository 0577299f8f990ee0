"""Holding a value from a file to a type annotation."""

from collections.abc import Iterable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np

_Value = TypeVar("_Value")
Sometimes = Annotated[_Value, "sometimes"]
"""Marks a fitted attribute that only some fits set."""

_WITH_NUMPY: dict[Any, Any] = {
    float: int | float | np.integer | np.floating,
    int: int | np.integer,
    bool: bool | np.bool_,
}


def fits(value: Any, declared: Any) -> bool:
    """Tell whether a value is of an annotation's type. NumPy's scalars count as Python's."""
    origin, arguments = get_origin(declared), get_args(declared)
    if declared is Any:
        return True
    if origin is None:
        is_flag_for_number = isinstance(value, bool) and declared in (int, float)
        return isinstance(value, _WITH_NUMPY.get(declared, declared)) and not is_flag_for_number
    if origin is Annotated:
        return fits(value, arguments[0])
    if origin in (Union, UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin in (dict, Mapping):
        keys, values = arguments
        return (
            isinstance(value, dict) and _all_fit(value, keys) and _all_fit(value.values(), values)
        )
    if issubclass(origin, Sequence):
        if not isinstance(value, list | tuple):
            return False
        if origin is not tuple or arguments[-1] is ...:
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
