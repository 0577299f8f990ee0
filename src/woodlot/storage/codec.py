"""A model's attributes as JSON values and arrays, and back.

JSON's own values stand for themselves. Everything else is an object whose "$" names what it is.
"""

import dataclasses
import inspect
import math
import os
import sys
from collections.abc import Callable
from dataclasses import MISSING
from datetime import date, datetime
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.storage.classes import class_named, name_of
from woodlot.storage.coherence import check_part, check_pipeline

_AS_THEY_ARE = frozenset({type(None), bool, int, str})
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MOMENTS: dict[str, Any] = {"date": date, "datetime": datetime}
_DTYPES = {
    str(dtype): dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Null, pl.Date, pl.Datetime("us")),
    )
}


class Encoder:
    """Turns a model into a JSON value, and collects its arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._array_numbers: dict[int, int] = {}

    def encode_model(self, model: Any) -> Any:
        """Return the JSON value of a model, or refuse the first part that is not data."""
        where = type(model).__name__
        if name_of(type(model)) is None and not _is_pipeline(model):
            raise _refusal(model, where)
        return self._encode(model, where)

    def _encode(self, value: Any, where: str) -> Any:
        kind = type(value)
        if kind in _AS_THEY_ARE:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"$": "float", "text": repr(value)}
        if kind is list:
            return self._items(value, where)
        if kind in _COLLECTIONS.values():
            items = value if kind is tuple else sorted(value, key=repr)
            return {"$": kind.__name__, "items": self._items(items, where)}
        if isinstance(value, dict):
            keys, values = self._items(value, where), self._items(value.values(), where)
            return {"$": "dict", "keys": keys, "values": values}
        if kind in _MOMENTS.values():
            return {"$": kind.__name__, "text": value.isoformat()}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if kind is np.ndarray or isinstance(value, np.generic):
            return self._array(value, where)
        if kind is pl.Series:
            return self._series(value, where)
        if kind is pl.DataFrame:
            return {"$": "frame", "columns": self._items(value.get_columns(), where)}
        if _is_pipeline(value):
            return {"$": "pipeline", "steps": self._items(value.steps, where)}
        return self._instance(value, where)

    def _items(self, items: Any, where: str) -> list[Any]:
        return [item if type(item) in _AS_THEY_ARE else self._encode(item, where) for item in items]

    def _array(self, array: Any, where: str) -> dict[str, Any]:
        if isinstance(array, np.generic):
            return {
                "$": "scalar",
                "dtype": array.dtype.str,
                "value": self._encode(array.item(), where),
            }
        if array.dtype.kind in "OT":
            items = self._items(array.ravel().tolist(), where)
            return {"$": "objects", "shape": list(array.shape), "items": items}
        if id(array) not in self._array_numbers:
            self._array_numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"$": "array", "number": self._array_numbers[id(array)]}

    def _series(self, series: pl.Series, where: str) -> dict[str, Any]:
        if str(series.dtype) not in _DTYPES:
            raise WoodlotError(f"Cannot save {where}: it holds a column of {series.dtype}.")
        node: dict[str, Any] = {"$": "series", "name": series.name, "dtype": str(series.dtype)}
        if series.dtype in (pl.String, pl.Null):
            return node | {"values": series.to_list()}
        if series.has_nulls():
            node["missing"] = self._array(series.is_null().to_numpy(), where)
        values = series.to_physical().fill_null(strategy="zero").to_numpy()
        return node | {"values": self._array(values, where)}

    def _instance(self, value: Any, where: str) -> dict[str, Any]:
        name = name_of(type(value))
        if name is None:
            raise _refusal(value, where)
        state = {
            attribute: self._encode(held, f"{name}.{attribute}")
            for attribute, held in vars(value).items()
            if not isinstance(getattr(type(value), attribute, None), cached_property)
        }
        if problem := _misfit(type(value), state):
            raise WoodlotError(f"Cannot save {where}: {problem}.")
        return {"$": "object", "class": name, "state": state}


class Decoder:
    """Rebuilds a model from an untrusted JSON value. It raises on anything unexpected."""

    def __init__(self, read_array: Callable[[int], NDArray[Any]]) -> None:
        self._read_array = cache(read_array)

    def decode_model(self, node: Any) -> Any:
        """Return the model, each part of which has passed `check_loaded` and `check_part`."""
        if node["$"] not in ("object", "pipeline"):
            raise ValueError("it holds no model")
        return self._decode(node)

    def _decode(self, node: Any) -> Any:
        if type(node) is list:
            return [self._decode(item) if type(item) in (list, dict) else item for item in node]
        if type(node) is not dict:
            return node
        match tag := node["$"]:
            case "object":
                return self._instance(class_named(node["class"]), node["state"])
            case "array":
                return self._read_array(int(node["number"]))
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[tag](self._decode(node["items"]))
            case "dict":
                keys, values = self._decode(node["keys"]), self._decode(node["values"])
                return dict(zip(keys, values, strict=True))
            case "float":
                return float(node["text"])
            case "date" | "datetime":
                return _MOMENTS[tag].fromisoformat(node["text"])
            case "scalar":
                return _scalar(np.dtype(node["dtype"]), self._decode(node["value"]))
            case "objects":
                return np.fromiter(self._decode(node["items"]), object).reshape(node["shape"])
            case "series":
                return self._series(node)
            case "frame":
                return pl.DataFrame({c.name: c for c in map(self._series, node["columns"])})
            case "pipeline":
                return _pipeline(self._decode(node["steps"]))
        raise ValueError(f"it holds a value of the unknown kind {tag!r}")

    def _series(self, node: dict[str, Any]) -> pl.Series:
        dtype, values = _DTYPES[node["dtype"]], node["values"]
        if dtype in (pl.String, pl.Null):
            return pl.Series(node["name"], list(values), dtype)
        array = self._decode(values)
        if array.ndim != 1 or array.dtype.kind not in "biuf":
            raise ValueError("a column's values are not numbers")
        series = pl.Series(node["name"], array).cast(dtype)
        if "missing" not in node:
            return series
        return series.scatter(np.flatnonzero(self._decode(node["missing"])), None)

    def _instance(self, kind: type, state: dict[str, Any]) -> Any:
        defaults = _defaults(kind)
        if problem := _misfit(kind, defaults | state):
            raise ValueError(problem)
        instance: Any = object.__new__(kind)
        vars(instance).update(defaults)
        vars(instance).update({attribute: self._decode(held) for attribute, held in state.items()})
        if state and hasattr(kind, "check_loaded"):
            instance.check_loaded()
        check_part(instance)
        return instance


def _pipeline(steps: list[Any]) -> Any:
    from sklearn.pipeline import Pipeline

    check_pipeline(steps)
    return Pipeline(steps)


def _scalar(dtype: np.dtype[Any], value: Any) -> Any:
    if dtype.kind == "U":
        return np.str_(value)
    if dtype.kind not in "biufM":
        raise ValueError("it holds a scalar of an unknown type")
    return np.array(value, dtype)[()]


def _misfit(kind: type, state: dict[str, Any]) -> str | None:
    """Say what is wrong with these attributes for this class, if anything.

    Data must not stand in for a method, nor let one class pass for another, which would get
    around that one's `check_loaded`.
    """
    required = _required_attributes(kind)
    if absent := required - state.keys():
        return f"a {kind.__name__} lacks {min(absent)!r}"
    for name in state.keys() - required:
        is_fitted_state = name.endswith("_") or name.startswith("_")
        if not is_fitted_state or hasattr(inspect.getattr_static(kind, name, None), "__get__"):
            return f"a {kind.__name__} may not store {name!r}"
    return None


def _defaults(kind: type) -> dict[str, Any]:
    """Return what an argument or field stands for in a file that was saved before it existed."""
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        made = {one.name: one.default_factory() for one in fields if callable(one.default_factory)}
        return made | {one.name: one.default for one in fields if one.default is not MISSING}
    arguments = inspect.signature(kind).parameters.values()
    return {one.name: one.default for one in arguments if one.default is not one.empty}


@cache
def _required_attributes(kind: type) -> set[str]:
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind)}
    return set(getattr(kind, "_get_param_names", list)())


def _is_pipeline(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("sklearn.pipeline"), "Pipeline", None)


def _refusal(value: object, where: str) -> WoodlotError:
    name = getattr(value, "__name__", type(value).__name__)
    place = "" if name == where else f", which is in {where}"
    return WoodlotError(
        f"Cannot save {name}{place}. A model file holds only woodlot's own models and steps, as "
        "data, so that loading it runs no code. Write a step of your own as a SQL expression "
        "(woodlot.features.Expression), or save the model with pickle."
    )
