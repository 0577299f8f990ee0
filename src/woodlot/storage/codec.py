"""A model as JSON values and arrays, and back.

JSON's own values stand for themselves. Everything else is an object whose "$" names what it is.
"""

import math
import os
from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.storage.classes import name_of
from woodlot.storage.objects import state_of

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
        self._part_numbers: dict[int, int] = {}

    def encode(self, model: Any, parts: Sequence[Any] = ()) -> Any:
        """Return the JSON value of a model, or refuse the first thing in it that is not data.

        Where it holds one of `parts`, which are stored elsewhere, the value has just its number.
        """
        self._part_numbers = {id(part): number for number, part in enumerate(parts)}
        return self._object(model, type(model).__name__)

    def _encode(self, value: Any, where: str) -> Any:
        kind = type(value)
        if kind in _AS_THEY_ARE:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"$": "float", "text": repr(value)}
        if isinstance(value, list):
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
        if id(value) in self._part_numbers:
            return {"$": "part", "number": self._part_numbers[id(value)]}
        return self._object(value, where)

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

    def _object(self, value: Any, where: str) -> dict[str, Any]:
        name = name_of(type(value))
        if name is None:
            raise _refusal(value, where)
        parts = state_of(value).items()
        return {"$": name} | {key: self._encode(part, f"{name}.{key}") for key, part in parts}


class Decoder:
    """Rebuilds a model from an untrusted JSON value. It raises on anything unexpected."""

    def __init__(
        self,
        read_array: Callable[[int], NDArray[Any]],
        make: Callable[[str, dict[str, Any]], Any],
        parts: Callable[[], Sequence[Any]],
    ) -> None:
        self._read_array, self._make, self._parts = cache(read_array), make, cache(parts)

    def decode(self, node: Any) -> Any:
        """Return the value that a node stands for."""
        if type(node) is list:
            return [self.decode(item) if type(item) in (list, dict) else item for item in node]
        if type(node) is not dict:
            return node
        match tag := node["$"]:
            case "part":
                return self._parts()[int(node["number"])]
            case "array":
                return self._read_array(int(node["number"]))
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[tag](self.decode(node["items"]))
            case "dict":
                keys, values = self.decode(node["keys"]), self.decode(node["values"])
                return dict(zip(keys, values, strict=True))
            case "float":
                return float(node["text"])
            case "date" | "datetime":
                return _MOMENTS[tag].fromisoformat(node["text"])
            case "scalar":
                return _scalar(np.dtype(node["dtype"]), self.decode(node["value"]))
            case "objects":
                return np.fromiter(self.decode(node["items"]), object).reshape(node["shape"])
            case "series":
                return self._series(node)
            case "frame":
                return pl.DataFrame({c.name: c for c in map(self._series, node["columns"])})
            case "object":  # Format 1 spelled objects and pipelines so.
                return self.decode(node["state"] | {"$": node["class"]})
        state = {key: self.decode(part) for key, part in node.items() if key != "$"}
        return self._make("Pipeline" if tag == "pipeline" else tag, state)

    def _series(self, node: dict[str, Any]) -> pl.Series:
        dtype, values = _DTYPES[node["dtype"]], node["values"]
        if dtype in (pl.String, pl.Null):
            return pl.Series(node["name"], list(values), dtype)
        array = self.decode(values)
        if array.ndim != 1 or array.dtype.kind not in "biuf":
            raise ValueError("a column's values are not numbers")
        series = pl.Series(node["name"], array).cast(dtype)
        if "missing" not in node:
            return series
        return series.scatter(np.flatnonzero(self.decode(node["missing"])), None)


def _scalar(dtype: np.dtype[Any], value: Any) -> Any:
    if dtype.kind == "U":
        return np.str_(value)
    if dtype.kind not in "biufM":
        raise ValueError("it holds a scalar of an unknown type")
    return np.array(value, dtype)[()]


def _refusal(value: object, where: str) -> WoodlotError:
    name = getattr(value, "__name__", type(value).__name__)
    place = "" if name == where else f", which is in {where}"
    return WoodlotError(
        f"Cannot save {name}{place}. A model file holds only woodlot's own models and steps, as "
        "data, so that loading it runs no code. Write a step of your own as a SQL expression "
        "(woodlot.features.Expression), or save the model with pickle."
    )
