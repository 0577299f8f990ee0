import pickle

import numpy as np
import polars as pl
import pytest

from woodlot.tables import keys
from woodlot.tables.keys import KeyIndex


@pytest.mark.parametrize("n_keys", [0, 1, 500, 30_000])
@pytest.mark.parametrize("n_rows", [1, 20_000])
def test_few_or_many_rows_find_their_keys(n_keys, n_rows):
    wanted = np.random.default_rng(0).integers(0, 2 * n_keys + 2, n_rows)
    index = KeyIndex(pl.DataFrame({"key": np.arange(n_keys)}))
    found = index.find(pl.DataFrame({"key": wanted}))
    np.testing.assert_array_equal(found, np.where(wanted < n_keys, wanted, -1))


def test_a_pickled_index_works_where_hashes_differ(monkeypatch):
    pickled = pickle.dumps(KeyIndex(pl.Series(["a", "b"])))
    monkeypatch.setattr(keys, "hashes_of", lambda rows: rows.hash(seed=7).to_numpy())

    assert pickle.loads(pickled).find(pl.Series(["b", "c", "a"])).tolist() == [1, -1, 0]
