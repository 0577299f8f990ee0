"""The quick model that judges features."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict

from woodlot.data.target import Target
from woodlot.features.proxy import BinnedColumn, ProxyModel
from woodlot.features.training import Training


def cross_validate(table, y):
    proxy = ProxyModel(Training(len(y), Target.of(pl.Series(y))))
    return proxy.cross_validate([BinnedColumn.of(column) for column in table])


def test_it_is_as_good_as_scikit_learns_boosting_and_credits_the_right_columns():
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=(3_000, 3)), rng.integers(0, 12, 3_000)
    x[::5, 1] = np.nan
    logit = 2 * np.sin(2 * x[:, 0]) + np.nan_to_num(x[:, 1], nan=2) * (level % 2 - 0.2) * 2
    y = (rng.random(3_000) < 1 / (1 + np.exp(-logit))).astype(int)
    peer = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=12, categorical_features=[3])
    expected = cross_val_predict(peer, np.c_[x, level], y, cv=4, method="predict_proba")

    verdict = cross_validate(
        pl.DataFrame(x).with_columns(level=pl.Series(level).cast(pl.String)), y
    )

    assert verdict.losses.mean() < 1.02 * log_loss(y, expected)
    gains = verdict.contributions.mean(axis=0)
    assert gains[2] < 0.001 < 0.02 < gains[[0, 1, 3]].min()


def test_it_learns_next_to_nothing_from_noise():
    rng = np.random.default_rng(0)

    verdict = cross_validate(pl.DataFrame(rng.normal(size=(2_000, 10))), rng.integers(0, 2, 2_000))

    assert verdict.losses.mean() == pytest.approx(np.log(2), abs=0.01)


def test_bins_keep_the_order_and_set_missing_apart():
    values = np.r_[np.zeros(5_000), np.arange(500.0), np.nan]

    codes = BinnedColumn.of_numbers(values).codes.astype(int)

    assert codes[-1] == 0
    assert (np.diff(codes[:-1]) >= 0).all()
    assert 50 < len(np.unique(codes)) <= 66
