import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from woodlot.trees.binning import FOREST_BINS, bin_matrix


def codes_of(x, exact):
    binned = bin_matrix(x[:, None], np.array([0]), exact=exact, n_jobs=1)
    return binned.codes[0], binned


def ranks_of(x):
    return np.where(np.isnan(x), 0, np.unique(x, return_inverse=True)[1] + 1)


@given(arrays(np.float64, st.integers(1, 200), elements=st.floats()))
def test_codes_are_ranks_for_any_floats(x):
    np.testing.assert_array_equal(codes_of(x, exact=False)[0], ranks_of(x))


def test_many_values_are_cut_at_quantiles_in_order():
    x = np.random.default_rng(0).lognormal(0, 4, 100_000)
    codes, binned = codes_of(x, exact=False)
    assert not binned.is_exact[0]
    assert (x <= binned.edges[0, codes]).all()
    assert not (x <= binned.edges[0, codes - 1]).any()
    assert np.bincount(codes).max() < 10 * len(x) / FOREST_BINS


def test_a_value_that_occurs_once_in_a_long_column_keeps_its_own_code():
    x = np.full(300_000, 20240103.0)
    x[::10_000] += np.arange(30)
    np.testing.assert_array_equal(codes_of(x, exact=False)[0], ranks_of(x))


def test_exact_codes_outgrow_sixteen_bits():
    x = np.random.default_rng(0).normal(size=70_000)
    np.testing.assert_array_equal(codes_of(x, exact=True)[0], ranks_of(x))
