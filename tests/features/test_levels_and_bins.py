import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot import WoodlotError
from woodlot.features import FixedWidthBins, MergeLevels, MergeRareLevels, QuantileBins


@pytest.mark.parametrize(("others", "expected"), [("keep", "c"), ("missing", None), ("z", "z")])
def test_merging_by_a_map_leaves_missing_alone(others, expected):
    step = MergeLevels("x", {"ab": ["a", "b"]}, others)

    merged = step.fit_transform({"x": ["a", "b", "c", None]})

    assert merged["x"].to_list() == ["ab", "ab", expected, None]


def test_a_number_is_the_same_level_as_an_integer_and_as_a_float():
    step = MergeLevels("x", {"low": [1, 2]}).fit({"x": [1, 2, 3]})

    assert step.transform({"x": [2.0, 3.0, 0.5]})["x"].to_list() == ["low", "3", "0.5"]


def test_a_level_in_two_groups_is_refused():
    with pytest.raises(WoodlotError, match="'a' of 'x' is under both"):
        MergeLevels("x", {"p": ["a"], "q": ["a"]}).fit({"x": ["a"]})


def test_rarity_is_judged_on_the_training_rows():
    step = MergeRareLevels(min_rows=2).fit({"x": ["b", "a", "a", None], "n": [1, 2, 3, 4]})

    merged = step.transform({"x": ["a", "b", "b", "new", None], "n": range(5)})

    assert merged["x"].to_list() == ["a", "rare", "rare", "rare", None]
    assert merged["n"].to_list() == [0, 1, 2, 3, 4]


@given(st.lists(st.integers(-20, 20), min_size=1), st.integers(2, 12))
def test_quantile_bins_match_numpy_and_pandas(values, n_bins):
    cuts = np.unique(np.quantile(values, np.arange(1, n_bins) / n_bins).round(9))
    later = [*values, -99, 99]

    step = QuantileBins("x", n_bins, labels=False).fit({"x": values})

    np.testing.assert_allclose(step.learned()[1:, 0], cuts, atol=1e-9)
    expected = pd.cut(later, [-np.inf, *cuts, np.inf], labels=False)
    assert step.transform({"x": [*later, None]})["x bin"].to_list() == [*expected, None]


def test_many_bins_share_the_rows_evenly():
    binned = QuantileBins("x", 50, labels=False).fit_transform({"x": range(101)})

    assert binned["x bin"].to_list() == [0, *np.repeat(range(50), 2)]


def test_bins_of_tiny_numbers_get_different_labels():
    binned = QuantileBins("x", 3).fit_transform({"x": [0.0, 1e-5, 2e-5, 3e-5]})

    assert binned["x bin"].to_list()[1:] == ["-Inf~0.00001", "0.00001~0.00002", "0.00002~Inf"]


def test_fixed_width_bins_hold_their_lower_edge():
    table = pl.DataFrame({"x": [0.3, 0.29, -0.01, 0.0, None, np.inf]})

    labels = FixedWidthBins("x", 0.1, name="b").fit_transform(table)["b"]
    numbers = FixedWidthBins("x", 0.1, labels=False, name="b").fit_transform(table)["b"]

    assert labels.to_list() == ["0.3~0.4", "0.2~0.3", "-0.1~0", "0~0.1", None, None]
    assert numbers.to_list() == [3, 2, -1, 0, None, None]
