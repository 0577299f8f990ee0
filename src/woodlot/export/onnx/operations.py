"""A program's operations in ONNX."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from woodlot.export.lowering import Exporter, compute, filling
from woodlot.export.onnx.functions import position
from woodlot.export.onnx.graph import Onnx, Tensor, last_passing
from woodlot.runtime.embedding import EmbeddingScore
from woodlot.runtime.events import History
from woodlot.runtime.lookups import AsOf, Lookup, TokenSum
from woodlot.runtime.operations import Compute, Fill, Python, Watch
from woodlot.runtime.past import Past
from woodlot.runtime.slots import is_date

Slots = Mapping[str, Tensor]


def _lookup(onnx: Onnx, lookup: Lookup, slots: Slots) -> Slots:
    """Number each key column's values, and then their combinations, one column at a time."""
    (first, *others), (keys, *other_keys) = lookup.by, lookup.keys.get_columns()
    found, codes = _numbered(onnx.formula(first, slots), keys)
    for formula, keys in zip(others, other_keys, strict=True):
        own, own_codes = _numbered(onnx.formula(formula, slots), keys)
        # The spare number keeps a -1 from standing for another combination.
        base = len(keys) + 1.0
        found, codes = _numbered(found * base + own, pl.Series(codes * base + own_codes))
    return _gathered(lookup.values, found)


def _numbered(tensor: Tensor, keys: pl.Series) -> tuple[Tensor, np.ndarray]:
    """Number values, and the keys themselves, by the first key that equals them."""
    rows = pl.DataFrame({"key": keys}).with_row_index()
    return position(tensor, keys), rows.select(pl.col("index").min().over("key"))[
        "index"
    ].to_numpy()


def _as_of(onnx: Onnx, as_of: AsOf, slots: Slots) -> Slots:
    place = onnx.formula(as_of.position, slots)
    zeros = place.is_missing().where(0.0, 0.0)
    group = zeros if as_of.group is None else onnx.formula(as_of.group, slots)
    # An entry before all the others is for rows that find none.
    starts = np.append(np.nan, as_of.starts)
    groups = np.append(
        np.nan, np.zeros_like(as_of.starts) if as_of.groups is None else as_of.groups
    )

    def is_before(entry: Tensor) -> Tensor:
        own = entry.pick(groups)
        return (own < group) | (own.equals(group) & (entry.pick(starts) <= place))

    entry = last_passing(is_before, zeros, np.array(len(starts)))
    return _gathered(as_of.values, entry.pick(groups).equals(group).where(entry - 1, -1.0))


def _gathered(values: pl.DataFrame, rows: Tensor) -> Slots:
    def gathered(column: pl.Series) -> Tensor:
        if is_date(column):
            return rows.pick(column.dt.epoch("us").cast(pl.Float64).to_numpy()).of_kind("date")
        if not column.dtype.is_numeric():
            return rows.pick(column.cast(pl.String).fill_null("").to_numpy()).of_kind("text")
        numbers = rows.pick(column.cast(pl.Float64).to_numpy())
        return numbers.of_kind("number" if column.dtype.is_float() else "whole")

    return {column.name: gathered(column) for column in values}


OPERATIONS: dict[type, Exporter] = {
    Compute: compute,
    Watch: lambda onnx, watch, slots: {},
    Lookup: _lookup,
    AsOf: _as_of,
    Fill: filling,
    TokenSum: "ONNX cannot find the words of a text",
    History: "an ONNX graph cannot read a related table",
    EmbeddingScore: "it runs a pretrained text model",
    Past: "it reads the history of a series",
    Python: "it runs Python code",
}
