import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot import Notice, WoodlotError
from woodlot.features import BinaryCodes, OneHot, OrdinalCodes

levels = st.lists(st.text("abc*", max_size=2), min_size=1)


@given(levels, st.booleans())
def test_one_hot_matches_pandas(values, drop_first):
    table = pd.DataFrame({"n": range(len(values)), "x": values})
    expected = pd.get_dummies(table, prefix_sep="=", drop_first=drop_first, dtype=int)

    encoded = OneHot(drop_first=drop_first).fit_transform(table)

    assert encoded.to_dict(as_series=False) == expected.to_dict("list")


def test_one_hot_tells_missing_from_unseen():
    step = OneHot().fit({"x": ["a", None]})

    with pytest.warns(Notice, match="1 row with a level not seen in training, such as 'new'"):
        encoded = step.transform({"x": ["a", None, "new"]})

    assert encoded.to_dict(as_series=False) == {"x=a": [1, 0, 0], "x is missing": [0, 1, 0]}


def test_one_hot_refuses_an_id():
    with pytest.raises(WoodlotError, match="1,001 levels"):
        OneHot("id").fit({"id": range(1001)})


@given(levels)
def test_binary_codes_spell_each_levels_number(values):
    encoded = BinaryCodes().fit_transform({"x": [*values, None]})

    numbers = [sum(bit << place for place, bit in enumerate(row)) for row in encoded.rows()]
    assert numbers == [*(sorted(set(values)).index(value) + 1 for value in values), 0]


def test_ordinal_codes_follow_the_given_order_or_the_values():
    table = pl.DataFrame({"size": ["high", "low", None], "n": [10, 9, 100]})

    encoded = OrdinalCodes(["n"], order={"size": ["low", "mid", "high"]}).fit_transform(table)

    assert encoded.rows() == [(2, 1), (0, 0), (None, 2)]
    with pytest.raises(WoodlotError, match="lacks its level 'high'"):
        OrdinalCodes(order={"size": ["low"]}).fit(table)
