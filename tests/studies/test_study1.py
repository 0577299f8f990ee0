"""The figures of the rapaio manual's study."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from woodlot.evaluation import (
    CrossValidation,
    chi_square,
    confusion_matrix,
    cross_validate,
    level_counts,
    summarize,
)
from woodlot.evaluation.intervals import Replicates
from woodlot.features import QuantileBins


@pytest.fixture(scope="module")
def table(script, study):
    return make_pipeline(*script(1).steps()).fit_transform(study.train)


def test_complete_rows(study):
    summary = summarize(study.train)

    assert (summary.n_complete, summary.n_rows) == (183, 891)


def test_level_counts(table):
    single = ["Don", "Mme", "Ms", "Lady", "Sir", "Capt", "Countess", "Jonkheer"]
    common = {"Mr": 517, "Miss": 182, "Mrs": 125, "Master": 40, "Dr": 7, "Rev": 6}
    tickets = {"3": 301, "2": 183, "1": 146, "P": 65, "S": 65, "C": 47}
    decks = {None: 687, "C": 59, "B": 47, "D": 33, "E": 32, "A": 15}

    rare = {"Major": 2, "Mlle": 2, "Col": 2, **dict.fromkeys(single, 1)}
    assert level_counts(table, "RawTitle") == common | rare
    assert level_counts(table, "Title") == common | {
        "Mr": 520,
        "Miss": 184,
        "Mrs": 128,
        "Military": 6,
    }
    assert list(level_counts(table, "TicketStart").items())[:6] == list(tickets.items())
    assert list(level_counts(table, "Deck").items())[:6] == list(decks.items())


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("SibSp", "37.2717929 6 1.558581e-06"),
        ("Parch", "27.9257841 6 9.703526e-05"),
        ("FamilySize", "80.6723134 8 3.579669e-14"),
    ],
)
def test_chi_square(table, column, expected):
    test = chi_square(table, column, "Survived")

    assert f"{test.statistic:.7f} {test.df} {test.p_value:.6e}" == expected


@pytest.mark.parametrize(
    ("column", "n_bins", "cuts", "counts"),
    [
        (
            "Age",
            10,
            [14, 19, 22, 25, 28, 31.8, 36, 41, 50],
            [77, 87, 67, 70, 61, 66, 91, 53, 78, 64],
        ),
        (
            "Fare",
            10,
            [7.55, 7.8542, 8.05, 10.5, 14.4542, 21.6792, 27, 39.6875, 77.9583],
            [92, 87, 106, 78, 84, 88, 89, 91, 89, 87],
        ),
        ("SibSp", 3, [0], [608, 283]),
        ("Parch", 3, [0], [678, 213]),
        ("FamilySize", 8, [1, 2, 3], [537, 161, 102, 91]),
    ],
)
def test_quantile_bins(table, column, n_bins, cuts, counts):
    step = QuantileBins(column, n_bins).fit(table)

    found = level_counts(table, f"{column} bin")

    starts, levels = step.learned()
    np.testing.assert_allclose(starts[1:], cuts, atol=1e-12)
    assert [found[level] for level in levels] == counts
    assert found.get(None, 0) == (177 if column == "Age" else 0)


def test_bin_labels(table):
    assert "-Inf~14" in table["Age bin"]
    assert "27~39.688" in table["Fare bin"]


def test_confusion_metrics():
    cells = [520, 29, 123, 219]

    found = confusion_matrix(np.repeat([0, 0, 1, 1], cells), np.repeat([0, 1, 0, 1], cells), 0)

    figures = [found.accuracy, found.f1, found.mcc, found.precision, found.recall, found.g]
    expected = [0.8294052, 0.8724832, 0.6375234, 0.8087092, 0.9471767, 0.8752088]
    assert figures == pytest.approx(expected, abs=5e-8)


def test_the_running_sd():
    scores = {"accuracy": np.array([75 / 90, 74 / 89])}

    rows = [np.arange(90), np.arange(89)]
    result = CrossValidation(scores, 0.1, rows, [], None, Replicates.of([90, 89]))

    assert result.table["sd"][1] == pytest.approx(0.001324, abs=5e-7)


@pytest.mark.parametrize(
    ("forest", "held_out", "training", "tolerance"),
    [("forest_a", 0.8227, 0.829, 0.015), ("forest_b", 0.8339, 0.944, 0.02)],
)
def test_forest_accuracy_over_ten_seeds(script, study, forest, held_out, training, tolerance):
    models = [getattr(script(1), forest)(seed=seed) for seed in range(10)]

    runs = [
        cross_validate(model, study.X, study.y, folds=10, metrics="accuracy", random_state=seed)
        for seed, model in enumerate(models)
    ]
    fits = [model.fit(study.X, study.y).score(study.X, study.y) for model in models]

    found = np.mean([run.values["accuracy"] for run in runs]), np.mean(fits)
    assert found == pytest.approx((held_out, training), abs=tolerance)
