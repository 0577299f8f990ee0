from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy.stats import f_oneway

from woodlot.audit.profile import profile
from woodlot.audit.strength import source_shares
from woodlot.data.target import Target
from woodlot.tables import Schema, read_cells


def test_blank_and_missing_cells_are_counted_apart():
    cells = pl.DataFrame(
        {
            "^n.*$": ["1", "2", "3", "4", "10", "NA", " ", None],
            "level": ["b", "a", "b", "b", "c", "c", "b", "b"],
            "day": [f"2024-01-0{day}" for day in range(1, 9)],
            "empty": pl.Series([None] * 8, dtype=pl.String),
        }
    )
    number, level, day, empty = profile(cells, Schema.settle(cells)[1])
    assert (number.kind, number.n_missing, number.n_blank) == ("number", 3, 2)
    assert number.quantiles == [1, 2, 3, 4, 10]
    assert level.summary == "b (5), c (2), a (1)"
    assert (day.kind, day.quantiles[-1]) == ("date", datetime(2024, 1, 8))
    assert day.summary.startswith("2024-01-01 to 2024-01-08")
    assert (empty.n_missing, empty.n_distinct, empty.summary) == (8, 0, "")


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_association_is_the_root_of_epsilon_squared(task):
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 5, 300)
    y = groups + 3 * rng.normal(size=300)
    y = y if task == "regression" else (y > 2).astype(int)
    [found] = profile(None, pl.DataFrame({"a": [f"g{g}" for g in groups]}), Target.of(pl.Series(y)))
    f_value = f_oneway(*(y[groups == group] for group in range(5))).statistic
    assert found.association**2 == pytest.approx(4 * (f_value - 1) / (4 * f_value + 295))


def test_a_feature_is_credited_to_the_sources_that_move_it():
    rng = np.random.default_rng(0)
    large, small, nil = (
        pl.Series(2 * rng.normal(size=999)),
        pl.Series(rng.normal(size=999)),
        pl.Series([0.0] * 999),
    )
    shares = source_shares(large + small + nil, [large.alias("^a.*$"), small, nil])
    np.testing.assert_allclose(shares, [0.8, 0.2, 0.0], atol=0.05)


def test_the_published_counts_of_missing_values(data_dir):
    cells = read_cells(data_dir / "titanic" / "train.csv")
    missing = {each.name: each.n_missing for each in profile(cells, Schema.settle(cells)[1])}
    assert {name: n for name, n in missing.items() if n} == {
        "Age": 177,
        "Cabin": 687,
        "Embarked": 2,
    }


def test_a_declared_category_of_numbers_is_shown_as_one():
    _, typed = Schema.settle({"store": pl.Series(["1", "2"] * 9, dtype=pl.Categorical)})

    assert profile(None, typed)[0].kind == "category"
