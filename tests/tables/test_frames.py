import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from woodlot import WoodlotError
from woodlot.tables import Schema, check_row_order, find_column, read_source, to_frame, to_series
from woodlot.tables.frames import to_cells

COLUMNS = {"n": [1, None], "text": ["a", None], "at": [datetime(2024, 1, 31), None]}


@pytest.mark.parametrize(
    "make",
    [
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        dict,
        lambda columns: pl.DataFrame(columns).to_dicts(),
        lambda columns: pd.DataFrame(columns, dtype=object),
        lambda columns: pd.DataFrame(columns, index=[7, 3]).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_every_kind_of_table_gives_the_same_frame(make):
    assert to_frame(make(COLUMNS)).to_dict(as_series=False) == COLUMNS


def test_arrays_and_rows_get_numbered_names():
    for rows in ([[1, "a"], [2, "b"]], np.array([[1, "a"], [2, "b"]], dtype=object)):
        assert to_frame(rows).to_dict(as_series=False) == {"x0": [1, 2], "x1": ["a", "b"]}
    assert to_frame(pd.DataFrame(np.eye(2))).equals(to_frame(np.eye(2)))


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pl.Series, pd.DataFrame])
def test_a_target_becomes_a_series_with_nulls(make):
    assert to_series(make([1.5, float("nan")])).to_list() == [1.5, None]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones(3), "Reshape"),
        (sparse.eye(2).tocsr(), "sparse"),
        (sparse.eye(2).todok(), "sparse"),
        (np.ones((2, 2), complex), "Complex"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        (pd.DataFrame({"a": [{"b": 1}]}), "'a' holds lists or records"),
    ],
)
def test_what_is_no_table_gets_a_message(table, message):
    with pytest.raises(WoodlotError, match=message):
        to_frame(table)


def test_pandas_needs_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd; from woodlot import read_table\n"
        "frame = pd.DataFrame({'a': ['x', None], 'b': pd.Categorical(['u', 'v'])})\n"
        "print(read_table(frame).rows())"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert printed.stdout == "[('x', 'u'), (None, 'v')]\n"


@pytest.mark.parametrize("labels", [[1, None, 0], [True, None, False], ["1", None, "0"]])
def test_a_categorical_target_keeps_its_type_and_a_feature_stays_a_category(labels):
    frame = pd.DataFrame({"y": pd.Categorical(labels)})

    for y in (frame, frame["y"]):
        assert to_series(y).equals(pl.Series("y", labels), check_dtypes=True, check_names=True)
    assert Schema.settle(frame)[0]["y"].kind == "category"


def test_a_name_in_place_of_values_gets_advice():
    with pytest.raises(WoodlotError, match=r"table\['sick'\].*woodlot.run"):
        to_series("sick")


def test_a_column_may_be_asked_for_by_any_label():
    assert find_column(to_frame(pd.DataFrame({2020: [1], 3: [2]})).columns, 3) == "3"
    assert find_column(to_frame(pd.DataFrame(np.eye(4))).columns, 3) == "x3"
    with pytest.raises(WoodlotError, match="no column '3'"):
        find_column(["a"], 3)


def test_a_column_that_is_the_index_gets_advice():
    frame = pd.DataFrame({"day": [1, 2], "x": [3, 4]})
    schema, indexed = Schema.settle(frame)[0], frame.set_index("day")

    with pytest.raises(WoodlotError, match=r"'day'.*reset_index"):
        schema.conform(indexed)
    with pytest.raises(WoodlotError, match=r"'day'.*reset_index"):
        read_source(indexed, target="day")
    with pytest.raises(WoodlotError, match="no column 'other'"):
        read_source(indexed, target="other")


@pytest.mark.parametrize("other", [1, 2**200, 1.5, True, b"x", datetime(2024, 1, 31)])
def test_a_mixture_is_spelled_as_text_whichever_value_comes_first(other):
    assert to_series(["a", other, pd.NA, np.nan]).to_list() == ["a", str(other), None, None]
    assert to_series([other, "a"]).to_list() == [str(other), "a"]


def test_datetime_objects_keep_their_microseconds():
    moments = [datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime.max]

    assert to_series(np.array(moments)).to_list() == moments


def test_nan_becomes_null_under_any_name():
    assert to_series(pl.Series("^a.*$", [np.inf, np.nan])).to_list() == [np.inf, None]


def test_a_column_of_lists_is_refused_only_if_it_is_used():
    cells = to_cells(pd.DataFrame({"x": [1, 2], "tags": [["a"], []]}))
    schema = read_source(cells, skip=["tags"]).schema

    assert schema.conform(cells).to_dict(as_series=False) == {"x": [1, 2]}
    with pytest.raises(WoodlotError, match="'tags' holds lists"):
        Schema.settle(cells)


def test_the_same_index_labels_in_another_order_are_refused():
    X = pd.DataFrame({"x": [3, 1, 2]}, index=["c", "a", "b"])

    with pytest.raises(WoodlotError, match=r"index.*y.loc\[X.index\]"):
        check_row_order(X, [0, 1, 2], X["x"].sort_index())
    check_row_order(X, X["x"], X["x"].reset_index(drop=True), X["x"].to_numpy(), None)


def test_repeated_names_are_numbered_as_in_a_file():
    assert to_frame(pd.DataFrame([[1, 2]], columns=["a", "a"])).to_dicts() == [{"a": 1, "a.1": 2}]
