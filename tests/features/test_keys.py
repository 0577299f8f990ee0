import numpy as np
import polars as pl
import pytest

from woodlot.features.keys import KeyIndex


@pytest.mark.parametrize("n_keys", [0, 1, 500])
@pytest.mark.parametrize("n_rows", [1, 20_000])
def test_few_or_many_rows_find_their_keys(n_keys, n_rows):
    wanted = np.random.default_rng(0).integers(0, 1_000, n_rows)
    index = KeyIndex(pl.DataFrame({"key": np.arange(n_keys)}))
    found = index.find(pl.DataFrame({"key": wanted}))
    np.testing.assert_array_equal(found, np.where(wanted < n_keys, wanted, -1))
