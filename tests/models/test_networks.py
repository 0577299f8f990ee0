import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA

import woodlot as wl
from woodlot import WoodlotError
from woodlot.features import Impute
from woodlot.models import Autoencoder, PretrainedClassifier, PretrainedRegressor
from woodlot.selection import search_layouts

RNG = np.random.default_rng(0)
LATENT = RNG.uniform(-1, 1, (300, 2))
X = LATENT @ RNG.normal(size=(2, 6)) + RNG.normal(0, 0.02, (300, 6))
SMALL = Autoencoder((6, 2, 6), max_epochs=15)
QUICK = {"max_epochs": 15, "learning_rate": 0.02, "random_state": 0}


def test_a_flat_cloud_is_reproduced_almost_as_well_as_by_pca_and_an_outlier_is_not():
    scaled = (X - X.mean(axis=0)) / np.ptp(X, axis=0)
    pca = PCA(2).fit(scaled)
    least = np.mean((pca.inverse_transform(pca.transform(scaled)) - scaled) ** 2)

    model = Autoencoder((2,), max_epochs=150, random_state=0).fit(X)

    errors = model.errors(X)
    assert errors.baseline == pytest.approx(scaled.var(axis=0).mean())
    assert errors.mean < least + 0.02 * errors.baseline
    assert errors.mean == pytest.approx(np.mean((model.reconstruct(X).to_numpy() - scaled) ** 2))
    assert model.errors(np.vstack([X, RNG.normal(size=6)])).table["row"][0] == 300
    assert model.transform(X).shape == (300, 2)


def test_the_classifier_starts_from_the_autoencoders_hidden_layers():
    frozen = {"max_epochs": 1, "learning_rate": 1e-12}

    model = PretrainedClassifier(SMALL, **frozen).fit(X, LATENT[:, 0] > 0)

    pairs = zip(model.layers_.weights[:3], model.autoencoder_.layers_.weights, strict=False)
    for ours, pretrained in pairs:
        np.testing.assert_allclose(ours, pretrained, atol=1e-9)
    assert model.layers_.weights[3].shape == (6, 1)


def test_unlabelled_rows_are_prepared_by_steps_fitted_on_the_labelled_ones():
    labelled = pl.DataFrame({"n": [0.0, 0.0, 2.0, 2.0], "town": ["a", "b", "a", "b"]})
    unlabelled = pl.DataFrame({"town": ["c", "c"], "n": [None, 7]})
    model = PretrainedClassifier(SMALL, prepare=Impute(strategy="mean"), **QUICK)

    encoder = model.fit(labelled, [0, 0, 1, 1], unlabelled=unlabelled).autoencoder_.encoder_

    assert encoder.scales_ == {0: (2.0, 7.0)}
    assert "town=c" in encoder.names()


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.7, 0.2, 0.1]])
def test_balanced_training_gives_back_the_true_shares(shares):
    y = np.repeat(np.arange(len(shares)), np.multiply(shares, 300).round().astype(int))
    model = PretrainedClassifier(SMALL, pretrain=False, balance=True, **QUICK)

    proba = model.fit(np.zeros((300, 1)), y).predict_proba(np.zeros((1, 1)))

    np.testing.assert_allclose(proba[0], shares, atol=0.04)


def test_the_threshold_that_is_best_on_the_validation_rows_decides():
    y = np.arange(300) % 10 < 7
    model = PretrainedClassifier(SMALL, pretrain=False, thresholds=[0.9, 0.02], **QUICK)

    model.fit(np.zeros((300, 1)), y)

    assert (model.threshold_, model.validation_score_) == (0.02, pytest.approx(0.7))


def test_the_regressor_learns_a_target_far_from_zero():
    y = 1e9 + LATENT[:, 0]

    model = PretrainedRegressor(SMALL, **QUICK).fit(X[:200], y[:200], unlabelled=X[200:])

    assert model.score(X[200:], y[200:]) > 0.9
    assert model.validation_score_ > 0.9


def test_a_row_is_predicted_the_same_alone_and_after_saving(tmp_path):
    y = np.array(["low", "mid", "high"])[np.digitize(LATENT[:, 0], [-0.4, 0.4])]
    model = PretrainedClassifier(SMALL, **QUICK).fit(X, y)

    wl.save(model, tmp_path / "network.woodlot")
    loaded = wl.load(tmp_path / "network.woodlot")

    assert model.score(X, y) > 0.8
    np.testing.assert_allclose(loaded.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-12)


def test_layouts_are_ranked_the_same_on_any_number_of_threads():
    one, two = (search_layouts(SMALL, [(1,), (4,)], X, n_jobs=n_jobs) for n_jobs in (1, 2))

    assert one.table["layout"].to_list() == ["4", "1"]
    assert one.table.equals(two.table)
    assert one.models[0].errors(X).mean == pytest.approx(one.table["reconstruction error"][0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PretrainedClassifier(Autoencoder(8)), "List each layer's width"),
        (PretrainedClassifier(Autoencoder(activation="swish")), "Choose from: tanh"),
        (PretrainedClassifier(SMALL, thresholds=[0.5]), "needs two classes"),
    ],
)
def test_bad_settings_are_explained(model, message):
    with pytest.raises(WoodlotError, match=message):
        model.fit(X, np.arange(300) % 3)
