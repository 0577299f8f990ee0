import numpy as np
import polars as pl
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from woodlot import Notice, WoodlotError
from woodlot.features import Impute, ImputeByModel, ImputeByNeighbours


@pytest.fixture
def table():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    return pl.DataFrame({"a": a, "b": 100 * b, "sum": a + b, "side": np.where(a > 0, "up", "down")})


def with_gaps(table, name):
    return table.with_columns(table[name].clone().scatter(range(40), None))


@pytest.mark.parametrize(
    ("ours", "theirs"), [("mean", "mean"), ("median", "median"), ("mode", "most_frequent")]
)
def test_simple_fills_match_scikit_learn_and_come_from_the_training_rows(ours, theirs):
    train, test = np.random.default_rng(0).choice([1, 2, 5, 9, np.nan], (2, 12, 6))

    filled = Impute(strategy=ours).fit(train).transform(test)

    np.testing.assert_allclose(filled, SimpleImputer(strategy=theirs).fit(train).transform(test))


def test_a_mean_is_not_rounded_into_a_column_of_whole_numbers():
    step = Impute(strategy="mean").fit({"n": [1, 2, None], "town": ["b", "a", None]})

    assert step.transform({"n": None, "town": None}).rows() == [(1.5, "a")]


def test_a_group_without_a_value_falls_back_on_all_rows():
    train = {"team": ["a", "a", "b", None, "c"], "pay": [1.0, 3.0, 10.0, 50.0, None]}
    step = Impute("pay", "mean", by="team").fit(train)

    filled = step.transform({"team": ["b", "new", "a", None, "c", "a"], "pay": [None] * 5 + [7.0]})

    assert filled["pay"].to_list() == [10, 16, 2, 50, 16, 7]


def test_an_empty_column_is_told_and_kept():
    with pytest.warns(Notice, match="'empty' has no value"):
        filled = Impute().fit_transform({"empty": [None, None], "n": [1, None]})

    assert filled.rows() == [(None, 1.0), (None, 1.0)]


def test_neighbours_match_scikit_learn_on_range_scaled_columns(table):
    points = table["a", "b"].to_numpy()
    points = points / np.ptp(points[40:], axis=0)
    expected = KNeighborsRegressor(8).fit(points[40:], table["sum"][40:]).predict(points[:40])

    filled = ImputeByNeighbours("sum", 8, ["a", "b"]).fit_transform(with_gaps(table, "sum"))

    np.testing.assert_allclose(filled["sum"], [*expected, *table["sum"][40:]])


def test_any_estimator_can_impute(table):
    step = ImputeByModel("sum", LinearRegression(), using=["a", "b"])

    np.testing.assert_allclose(step.fit_transform(with_gaps(table, "sum"))["sum"], table["sum"])


@pytest.mark.parametrize("imputer", [ImputeByModel, ImputeByNeighbours])
def test_categories_are_predicted_the_same_alone_and_in_a_batch(imputer, table):
    gappy = with_gaps(table, "side")
    step = imputer("side").fit(gappy)

    filled = step.transform(gappy)

    assert (filled["side"] == table["side"])[:40].mean() > 0.85
    assert pl.concat(step.transform(gappy[row]) for row in range(5)).equals(filled[:5])
    assert gappy["side"].null_count() == 40


def test_a_lone_column_cannot_be_predicted():
    with pytest.raises(WoodlotError, match="Use Impute instead"):
        ImputeByModel("x").fit({"x": [1.0, None]})
