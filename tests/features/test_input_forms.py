"""A step's values depend neither on how a table marks its gaps nor on how long it is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_series_equal

from woodlot import features as f
from woodlot.errors import WoodlotError
from woodlot.features.dates import PARTS


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (f.CountValue(["a", "b"]), [0, 1, 1]),
        (f.Cross(["a", "b"]), ["1 & 1", "missing & 2", "missing & 2"]),
        (f.GroupSize("a"), [1, None, None]),
        (f.GroupStatistic("a", "b"), [None, None, None]),
        (f.ExtractPrefix("a"), ["1", None, None]),
        (f.Expression("coalesce(a, 0)"), [1, 0, 0]),
        (f.Expression("a > 5"), [0, None, None]),
    ],
    ids=str,
)
def test_nan_is_a_missing_value(step, expected):
    table = pd.DataFrame({"a": [1, np.nan, np.nan], "b": [1, 2, 2]})

    assert step.fit_transform(table)[:, -1].to_list() == expected


def test_a_number_is_not_counted_in_text():
    with pytest.raises(WoodlotError, match="'a' holds text"):
        f.CountValue("a", 3).fit_transform({"a": ["x"]})


RNG = np.random.default_rng(0)
SHORT = pl.DataFrame(
    {
        "moment": pl.Series([*RNG.integers(-(10**13), 10**13, 99), None]).cast(pl.Datetime("us")),
        "number": [0.0, -0.0, None, *RNG.normal(size=97)],
        "text": [None, "", " b", *RNG.choice(["a 1", "b", "é"], 97).tolist()],
    }
)


@pytest.mark.parametrize(
    "step",
    [
        *(f.DatePart("moment", part) for part in PARTS),
        f.Cross(["number", "text"]),
        f.FixedWidthBins("number", 0.1),
        f.MergeLevels("text", {"ab": ["a 1", "b"]}, name="merged"),
        f.TextShape("text"),
    ],
    ids=str,
)
def test_a_long_table_gets_the_values_of_a_short_one(step):
    short = step.fit_transform(SHORT)[:, -1]

    assert_series_equal(step.transform(pl.concat([SHORT] * 250))[:, -1], pl.concat([short] * 250))


def test_many_distinct_texts_keep_their_rows():
    numbers = RNG.permutation(12_000)

    found = f.ExtractNumber("text").fit_transform({"text": [f"{n} g" for n in numbers]})

    np.testing.assert_array_equal(found[:, -1], numbers)
