import numpy as np
import polars as pl
import pytest
from scipy.special import expit, log_softmax
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import woodlot as wl
from woodlot import WoodlotError
from woodlot.features import Impute
from woodlot.models import Autoencoder, PretrainedClassifier, PretrainedRegressor
from woodlot.models.descent import Backpropagation
from woodlot.models.perceptron import TrainingSettings
from woodlot.selection import search_layouts

RNG = np.random.default_rng(0)
LATENT = RNG.uniform(-1, 1, (300, 2))
X = LATENT @ RNG.normal(size=(2, 6)) + RNG.normal(0, 0.02, (300, 6))
SMALL = Autoencoder((6, 2, 6), max_epochs=15)
QUICK = {"max_epochs": 15, "learning_rate": 0.02, "random_state": 0}


@parametrize_with_checks(
    [
        Autoencoder((3,), max_epochs=2),
        PretrainedClassifier(Autoencoder((8,), max_epochs=1), **QUICK),
        PretrainedRegressor(Autoencoder((8,), max_epochs=1), **QUICK),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("activation", ["tanh", "relu", "logistic"])
@pytest.mark.parametrize(("for_classes", "n_outputs"), [(False, 2), (True, 1), (True, 3)])
def test_the_gradient_matches_finite_differences(activation, for_classes, n_outputs):
    rng = np.random.default_rng(0)
    network = Backpropagation([6, 4, 3, n_outputs], activation, 0.3, for_classes, np.float64)
    network.parameters[:] = rng.normal(size=len(network.parameters))
    rows, weights = X[:9], rng.uniform(0.5, 2, 9)
    classes = np.eye(max(n_outputs, 2))[np.arange(9) % max(n_outputs, 2)]
    truth = classes[:, -n_outputs:] if for_classes else LATENT[:9]
    bend = {"tanh": np.tanh, "relu": lambda x: x.clip(0), "logistic": expit}[activation]

    def loss(position, shift):
        network.parameters[position] += shift
        values = rows
        for layer in network.layers:
            sums = values @ layer[:-1] + layer[-1]
            values = bend(sums)
        logits = np.pad(sums, [(0, 0), (n_outputs == 1, 0)])
        each = -classes * log_softmax(logits, axis=1) if for_classes else (sums - truth) ** 2 / 2
        penalty = 0.3 / 2 * sum((layer[:-1] ** 2).sum() for layer in network.layers)
        network.parameters[position] -= shift
        return (weights @ each.sum(axis=1) + penalty) / weights.sum()

    gradient = network.gradient(np.c_[rows, np.ones(9)], truth, weights)

    slopes = [(loss(i, 1e-6) - loss(i, -1e-6)) / 2e-6 for i in range(len(gradient))]
    np.testing.assert_allclose(gradient, slopes, atol=1e-7)


@pytest.mark.parametrize("activation", ["tanh", "relu", "logistic"])
@pytest.mark.parametrize("class_weights", [None, [1.0, 3.0], [1.0, 1.0, 1.0]])
def test_training_follows_scikit_learns_perceptron_epoch_by_epoch(activation, class_weights):
    train, held = np.arange(250), np.arange(250, 300)
    settings = {"activation": activation, "alpha": 0.01, "learning_rate_init": 0.01}
    settings |= {"batch_size": 32, "random_state": np.random.RandomState(0)}
    if class_weights is None:
        y, extras, mlp = LATENT, {}, MLPRegressor(hidden_layer_sizes=(5, 3), **settings)
    else:
        class_weights, mlp = np.array(class_weights), MLPClassifier((5, 3), **settings)
        y = ((LATENT[:, 0] + 1) / 2 * len(class_weights)).astype(int)
        extras = {"classes": np.unique(y), "sample_weight": class_weights[y[train]]}

    def next_loss():
        mlp.partial_fit(X[train], y[train], **extras)
        if class_weights is None:
            return np.mean((mlp.predict(X[held]) - y[held]) ** 2)
        surprise = -mlp.predict_log_proba(X[held])[np.arange(50), y[held]]
        return np.average(surprise, weights=class_weights[y[held]])

    _, losses = TrainingSettings((5, 3), activation, 0.01, 0.01, max_epochs=8, patience=8).run(
        X, y, (train, held), np.random.RandomState(0), class_weights=class_weights
    )

    np.testing.assert_allclose(losses, [next_loss() for _ in range(8)], rtol=1e-4)


def test_a_seed_fixes_a_wide_network_on_any_number_of_threads_and_in_any_batch():
    rows = np.tile(X, (7, 1))
    predictions = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            model = PretrainedRegressor(Autoencoder((301, 203)), pretrain=False, **QUICK)
            model.set_params(max_epochs=1).fit(rows, rows[:, 0])
        predictions.append(model.predict(rows))

    np.testing.assert_array_equal(*predictions)
    np.testing.assert_allclose(model.predict(rows[-1:]), predictions[0][-1:], rtol=0, atol=1e-12)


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
        (PretrainedClassifier(Autoencoder((2.5,))), "List each layer's width"),
        (PretrainedClassifier(SMALL, learning_rate=0), "learning_rate is 0"),
        (PretrainedClassifier(SMALL, l2=-1), "l2 is -1"),
        (PretrainedClassifier(Autoencoder(activation="relu", learning_rate=1e20)), "overflowed"),
    ],
)
def test_bad_settings_are_explained(model, message):
    with pytest.raises(WoodlotError, match=message):
        model.fit(X, np.arange(300) % 3)
