import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from woodlot import WoodlotError
from woodlot.evaluation import chi_square, correlations, level_counts, summarize

cells = st.one_of(st.integers(-3, 3).map(lambda value: value / 10), st.just(np.nan))


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@given(rows=st.lists(st.lists(cells, min_size=4, max_size=4), min_size=1, max_size=20))
def test_correlations_match_pandas_with_gaps_ties_and_constants(method, rows):
    table = pd.DataFrame(rows, columns=list("abcd"))

    result = correlations(table, method=method)

    np.testing.assert_allclose(result.matrix, table.corr(method), atol=1e-9)


def test_correlation_survives_a_large_offset():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    table = pl.DataFrame({"far": x + 1e9, "near": x + noise, "gappy": [None, *(x[1:] + 1e9)]})

    result = correlations(table)

    assert result["far", "near"] == pytest.approx(np.corrcoef(x, x + noise)[0, 1], abs=1e-6)
    assert result.table.row(0) == ("far", "gappy", pytest.approx(1.0))
    assert correlations(table, complete_rows=True).n_rows == 99


def test_chi_square_matches_scipy_and_counts_what_it_leaves_out():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice([1, 2, np.nan], 90), "b": rng.choice(list("xyz"), 90)})
    counts = pd.crosstab(table["a"], table["b"])
    expected = stats.chi2_contingency(counts, correction=False)

    result = chi_square(table, "a", "b")

    np.testing.assert_array_equal(result.counts, counts)
    assert (result.statistic, result.p_value, result.df) == pytest.approx(expected[:3])
    assert result.cramers_v == pytest.approx(stats.contingency.association(counts))
    assert f"missing value: {table['a'].isna().sum()} rows" in str(result)


def test_the_summary_tells_blank_from_missing():
    table = pl.DataFrame({"a": ["x", " ", None, "x"], "b": [1.0, 2.0, 2.0, np.nan]})

    summary = summarize(table)

    assert summary.table.rows() == [("a", 1, 1, 2), ("b", 1, 0, 2)]
    assert summary.n_complete == 1
    assert list(level_counts(table, "b").items()) == [(2.0, 2), (None, 1), (1.0, 1)]


def test_unusable_columns_are_named():
    table = pl.DataFrame({"town": ["a", "b"], "same": [1, 1]})

    with pytest.raises(WoodlotError, match="do not hold numbers: 'town'"):
        correlations(table, ["town", "same"])
    with pytest.raises(WoodlotError, match="'same' has 1 level"):
        chi_square(table, "same", "town")
