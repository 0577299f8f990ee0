"""The estimators."""

from dataclasses import replace

from sklearn import (
    ensemble,
    neural_network,
    preprocessing,
    tree,
)

import woodlot as wl
from woodlot import models

from .case import EPOCHS, LEVELS, MIXED, NUMBERS, Case, forest, learner, step, usual_forest


def estimators():
    layers = {"hidden_layer_sizes": (64, 16, 64), "activation": "tanh", "max_iter": EPOCHS}
    coder = models.Autoencoder(max_epochs=EPOCHS, random_state=0)
    plain = {"autoencoder": coder, "pretrain": False, "max_epochs": EPOCHS, "random_state": 0}

    def batched(kind, X):
        """The MLP with our layers and batch size, so that both take as many steps."""
        return kind(**layers, early_stopping=True, batch_size=min(int(0.9 * len(X)) // 8 + 1, 256))

    def network(made, kind):
        return replace(
            learner(made, None, 20_000),
            tool=f"{kind.__name__}, same layers and batches",
            theirs=lambda X, y: batched(kind, X).fit(X, y).predict(X),
        )

    return [
        learner(forest(), usual_forest(), 20_000),
        learner(wl.ForestRegressor(20), ensemble.RandomForestRegressor(20, n_jobs=-1), 10_000),
        learner(wl.TreeClassifier(), tree.DecisionTreeClassifier(), 50_000),
        learner(wl.TreeRegressor(), tree.DecisionTreeRegressor(), 50_000),
        learner(wl.AutoClassifier(), None, 10_000, MIXED),
        learner(wl.AutoRegressor(), None, 10_000, MIXED),
        network(models.PretrainedClassifier(**plain), neural_network.MLPClassifier),
        network(models.PretrainedRegressor(**plain), neural_network.MLPRegressor),
        Case(
            "Autoencoder",
            NUMBERS,
            lambda X, y: coder.fit(X),
            "MLPRegressor, same layers and batches",
            lambda X, y: batched(neural_network.MLPRegressor, X).fit(X, X),
            20_000,
        ),
        step(wl.FeatureMiner(), MIXED, large=20_000),
        step(models.MatrixEncoder(), LEVELS, "OrdinalEncoder", preprocessing.OrdinalEncoder()),
    ]
