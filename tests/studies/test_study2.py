"""The figures of the rpart study, from the raw files to the predictions."""

import numpy as np
import pytest

from woodlot import TreeClassifier, read_table
from woodlot.evaluation import confusion_matrix, correlations, summarize
from woodlot.features import Impute


def leaves(model, table):
    """The rows and the prediction of each leaf, from the lowest prediction to the highest."""
    values, counts = np.unique(model.predict(table), return_counts=True)
    return counts.tolist(), values


def test_missing_counts(study):
    train, test = (summarize(table).missing for table in (study.train, study.test))

    found = {name: (train[name], test[name]) for name in test if train[name] or test[name]}

    assert found == {"Age": (177, 86), "Fare": (0, 1), "Cabin": (687, 327), "Embarked": (2, 0)}


def test_correlations(script, study):
    filler = Impute(["Fare", "Embarked"], "mean")

    pairs = correlations(filler.fit_transform(script(2).stack(study)), complete_rows=True)

    fills = filler.transform({"Fare": None, "Embarked": None}).row(0)
    assert fills == (pytest.approx(33.2954793, abs=5e-8), "S")
    assert pairs.n_rows == 1046
    assert pairs["Pclass", "Age"] == pytest.approx(-0.40810623, abs=5e-9)
    assert pairs["Age", "Fare"] == pytest.approx(0.17822909, abs=5e-9)
    assert pairs["PassengerId", "Survived"] == pytest.approx(-0.324201904, abs=5e-10)


def test_the_published_pipeline(script, study):
    filler, model, train, test = script(2).as_published(study)

    known = filler[:-1].transform(script(2).stack(study)).drop_nulls("Age")
    counts, ages = leaves(filler[-1].models_["Age"], known)

    assert counts == [16, 50, 37, 39, 374, 31, 39, 190, 17, 253]
    assert ages[[0, -1]] == pytest.approx([4.484375, 40.54743], abs=5e-6)
    assert confusion_matrix(study.y, model.predict(train)).counts.tolist() == [[508, 41], [98, 244]]
    assert model.predict(test).sum() == 150


def test_the_improvements_at_the_root(script, study):
    _, model, train, _ = script(2).as_published(study)
    table, y = model[:-1].transform(train), study.y.to_numpy()
    expected = {"Title": 133.28292, "Sex": 124.42633, "Pclass": 43.78183}
    expected |= {"Deck": 43.55901, "Fare": 37.94194}

    found = {}
    for name in expected:
        stump = TreeClassifier(max_depth=1, min_samples_leaf=7).fit(table[[name]], y)
        # For two classes, rows times Gini impurity is twice the sum of squares.
        found[name] = 2 * np.sum((stump.predict_proba(table[[name]])[:, 1] - y.mean()) ** 2)

    assert found == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("mother_has", ["SibSp", "Parch"])
def test_the_leak_free_pipeline_differs_in_one_passenger(script, study, mother_has):
    _, published, _, published_test = script(2).as_published(study)
    filler = script(2).fill_gaps(script(2).AGE_CLUES)
    train = filler.fit_transform(study.X)

    model = script(2).survival_tree(mother_has).fit(train, study.y)

    counts, _ = leaves(filler[-1].models_["Age"], train.filter(study.X["Age"].is_not_null()))
    assert counts == [40, 88, 22, 264, 123, 113, 13, 51]
    assert (model.predict(train) == study.y.to_numpy()).sum() == 749
    predicted = model.predict(filler.transform(study.test))
    assert predicted.sum() == 151
    assert (predicted != published.predict(published_test)).sum() == 1


def test_the_script_prints_the_published_figures_and_writes_a_submission(script, study, capsys):
    script(2).main(study)

    submission = read_table(study.out / "2-submission.csv")
    assert "Test survivors: 150   (published: 150)" in capsys.readouterr().out
    assert submission.columns == ["PassengerId", "Survived"]
    assert submission["PassengerId"].equals(study.test["PassengerId"])
    assert (study.out / "2-survival-tree-sound.png").exists()


def test_without_data_the_script_claims_no_published_figure(script, tmp_path, capsys):
    script(2).main(script(2).Study(None, tmp_path))

    printed = capsys.readouterr().out
    assert "published figures do not apply" in printed
    assert "(published:" not in printed
