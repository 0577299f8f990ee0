"""Numbering rows by their distinct values, against Python's own dictionaries."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from woodlot.errors import WoodlotError
from woodlot.tables.numbering import count_distinct, number_rows, number_sorted

COLUMNS = st.one_of(
    st.lists(st.none() | values).map(lambda cells, dtype=dtype: pl.Series("^a.*$", cells, dtype))
    for values, dtype in [
        (st.text("a é\0", max_size=14), pl.String),
        (st.floats(allow_nan=False), pl.Float64),
        (st.integers(-3, 3), pl.Int64),
        (st.booleans(), pl.Boolean),
    ]
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(COLUMNS)
def test_values_are_numbered_by_appearance_or_in_order(column):
    cells = column.to_list()
    appearing, ordered = list(dict.fromkeys(cells)), sorted(set(cells) - {None})

    distinct, codes = number_rows(column)
    levels, ranks = number_sorted(column)

    assert distinct.to_list() == appearing
    assert codes.tolist() == [appearing.index(cell) for cell in cells]
    assert levels.to_list() == ordered
    assert ranks.tolist() == [-1 if cell is None else ordered.index(cell) for cell in cells]
    assert count_distinct(column) == len(ordered)


def test_rows_that_compete_for_a_slot_are_told_apart():
    pairs = np.random.default_rng(0).integers(0, 300, (60_000, 2))
    table = pl.DataFrame(pairs).cast(pl.String)

    distinct, codes = number_rows(table)

    assert distinct.equals(table.unique(maintain_order=True))
    assert distinct[codes].equals(table)


def test_python_objects_are_refused():
    with pytest.raises(WoodlotError, match="Python objects"):
        number_sorted(pl.Series([object()], dtype=pl.Object))
