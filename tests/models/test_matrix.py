from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from woodlot import Notice, WoodlotError
from woodlot.errors import notices_to
from woodlot.models import MatrixEncoder
from woodlot.tables import to_frame

TABLE = pl.DataFrame(
    {
        "^port.*$": ["S", None, "C"],
        "age": [None, 2**53, 3],
        "^day$": [date(1970, 1, 2), None, date(1969, 12, 31)],
        "adult": [True, False, None],
    }
)
MATRIX = np.array([[1, np.nan, 86400, 1], [np.nan, 2**53, np.nan, 0], [0, 3, -86400, np.nan]])


@pytest.mark.parametrize("copies", [1, 10, 500])
def test_tables_of_any_length_are_encoded_alike(copies):
    matrix = MatrixEncoder().fit(TABLE).transform(pl.concat([TABLE] * copies))
    np.testing.assert_array_equal(matrix, np.tile(MATRIX, (copies, 1)))


def test_pandas_is_encoded_as_polars_is():
    np.testing.assert_array_equal(MatrixEncoder().fit_transform(TABLE.to_pandas()), MATRIX)


def test_columns_are_matched_by_name():
    encoder = MatrixEncoder().fit(TABLE)
    shuffled = pl.DataFrame([pl.Series("extra", [1, 2, 3]), *TABLE.get_columns()[::-1]])
    np.testing.assert_array_equal(encoder.transform(shuffled), MATRIX)
    with pytest.raises(WoodlotError, match="'age'"):
        encoder.transform(TABLE.drop("age"))


@pytest.mark.parametrize("copies", [1, 20, 600])
def test_an_unseen_level_is_missing_and_counted(copies):
    encoder = MatrixEncoder().fit({"port": ["S", "C"]})
    with pytest.warns(Notice, match=f"'port' has {copies} value"):
        matrix = encoder.transform({"port": ["Q", "S", None] * copies})
    np.testing.assert_array_equal(matrix[:3, 0], [np.nan, 1, np.nan])


def test_codes_that_arrive_as_floats_keep_their_level():
    encoder = MatrixEncoder().fit({"deck": ["1", "20"]})
    np.testing.assert_array_equal(encoder.transform({"deck": [20.0, np.nan]}), [[1], [np.nan]])


def test_text_in_a_number_column_is_refused_with_its_row():
    with pytest.raises(WoodlotError, match=r"'age'.*row 2.*'old'"):
        MatrixEncoder().fit({"age": [1, 2]}).transform({"age": ["3", "old"]})


@pytest.mark.parametrize(
    "codes", [[0, 12, 3], [3.0, np.nan, 12.0], [0.5, 3, 3], [-0.0, 0, 1e9], [True, False, True]]
)
def test_category_codes_are_encoded_as_their_text_is(codes):
    port = pd.Categorical(["S", None, ""], ["unused", "S", "", "Q"])
    train = pd.DataFrame({"port": port, "code": codes, "age": np.float32([0.1, np.nan, np.inf])})
    new = train.assign(port=pd.Categorical(["Q", "S", None]), code=[3, 7, 12], extra=1).iloc[
        :, ::-1
    ]
    results = []
    for convert in (pd.DataFrame, to_frame):
        encoder, notices = MatrixEncoder().fit(convert(train)), []
        encoder.with_categories(convert(train), [1])
        with notices_to(notices.append):
            matrices = [encoder.transform(convert(table)) for table in (train, new, new[:0])]
        results.append((encoder.levels_, notices, matrices))
    np.testing.assert_equal(*results)
    assert "'port' has 1 value" in results[0][1][0]
