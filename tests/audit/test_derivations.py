import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import woodlot as wl
from woodlot.audit.checks import audit
from woodlot.audit.derivations import find_derivation
from woodlot.data.target import Target

N = 300
RNG = np.random.default_rng(0)
DEMAND = RNG.uniform(1, 5, N)
A, B, C = (RNG.poisson(30 * DEMAND * RNG.uniform(0.5, 2, N)) + 1.0 for _ in range(3))
TABLE = pl.DataFrame({"demand": DEMAND, "a": A, "noise": RNG.normal(size=N), "b": B, "c": C})
ROWS = np.arange(N)


def excluded(table, y, keep=()):
    found = audit(table, Target.of(pl.Series("y", y), "regression"), keep).excluded
    assert all(item.is_leak for item in found)
    return {item.column: item.reason for item in found}


@pytest.mark.parametrize(
    ("y", "text"),
    [
        (A + B, "a + b"),
        (A + B - C, "a + b - c"),
        (1000 - A - C, "a constant - a - c"),
        (A * B, "a * b"),
        ((100 * A * B / C).round(), "a * b / c"),
        (np.where(ROWS % 100 == 7, 9999, A + B), "a + b"),
    ],
    ids=["sum", "difference", "remainder", "product", "rounded percent", "sum with typos"],
)
def test_the_terms_of_the_target_are_excluded(y, text):
    reasons = excluded(TABLE, y)
    assert set(reasons) == set(text.removeprefix("a constant")) & set("abc")
    assert all(f"follows from {text}." in reason for reason in reasons.values())


def test_an_empty_part_counts_as_nil_and_a_repeated_one_goes_too():
    a = np.where(ROWS % 3, A, 0)
    table = TABLE.with_columns(a=pl.Series(a).replace(0, None), again=pl.Series(a))
    assert set(excluded(table, a + B, keep=["b"])) == {"a", "again"}


@pytest.mark.parametrize(
    "y",
    [A + B + RNG.normal(0, 2, N), 2 * A + 3 * B, A * B * RNG.lognormal(0, 0.05, N)],
    ids=["a sum with noise", "other weights", "a product with noise"],
)
def test_good_causes_stay(y):
    assert not excluded(TABLE, y)


def test_a_formula_with_nothing_beside_it_is_learned():
    assert not excluded(TABLE.select("a", "noise", "b"), A + B)


def test_more_columns_than_rows_with_a_target_other_than_nil():
    rng = np.random.default_rng(0)
    columns = [pl.Series(str(place), rng.normal(size=100)) for place in range(50)]
    assert find_derivation(columns, np.where(np.arange(100) < 35, rng.random(100), 0)) is None


@given(st.integers(0, 10_000), st.integers(30, 200), st.integers(3, 14))
def test_a_planted_sum_is_found_and_a_shuffled_one_is_not(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    table = rng.lognormal(size=(n_columns, n_rows)) * rng.uniform(1, 5, (n_columns, 1))
    signs = rng.permutation([1, 1, *rng.integers(-1, 2, n_columns - 2)])
    columns = [pl.Series(str(place), values) for place, values in enumerate(table)]
    found = find_derivation(columns, signs @ table)
    assert sorted(map(int, found.columns)) == np.flatnonzero(signs).tolist()
    assert find_derivation(columns, rng.permutation(signs @ table)) is None


def test_columns_whose_difference_decides_the_class_are_suspects():
    miner = wl.FeatureMiner().fit(TABLE, np.where(A > B, "home", "away"))
    assert sorted(miner.audit_.suspects) == ["a", "b"]
