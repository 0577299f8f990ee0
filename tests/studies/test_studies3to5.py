"""The figures of the two scikit-learn studies and of the H2O study."""

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import train_test_split

from woodlot.evaluation import level_counts
from woodlot.features import Impute
from woodlot.models import Autoencoder
from woodlot.selection import importances


@pytest.fixture(scope="module")
def passengers(script, study):
    return script(3).passengers(study)


def test_the_older_list_of_passengers(passengers):
    fills = [
        Impute("Age", how).fit(passengers).transform({"Age": None}).item()
        for how in ("mean", "median", "mode")
    ]

    assert fills == pytest.approx([30.398, 28, 22], abs=5e-4)
    assert (passengers["Age"].null_count(), passengers["Age"].count()) == (557, 756)


def test_the_held_out_rows(script, passengers):
    complete = passengers.drop_nulls("Age")

    _, test = next(script(3).STUDY_SPLIT.split(complete))

    assert complete[test].equals(train_test_split(complete, test_size=0.25, random_state=1)[1])
    assert level_counts(complete[test], "Survived") == {0: 109, 1: 80}


@pytest.mark.parametrize(
    ("dropped", "expected"), [([], 0.791), (["AgeDecade"], 0.799), (["AgeDecade", "PClass"], 0.752)]
)
def test_accuracy_as_features_are_dropped(script, passengers, dropped, expected):
    columns = [name for name in script(3).SIX if name not in dropped]

    accuracy = script(3).study_split_accuracy(passengers.drop_nulls("Age"), columns)

    assert accuracy == pytest.approx(expected, abs=0.02)


def test_impurity_importances(script, passengers):
    train, _ = train_test_split(passengers.drop_nulls("Age"), test_size=0.25, random_state=1)
    # As many trees as ten seeds of the study's ten.
    forest = script(3).forest(100, random_state=0).fit(train[script(3).SIX], train["Survived"])

    ranking = importances(forest, kind="impurity")

    expected = {"NameLength": 0.27, "Age": 0.24, "SexCode": 0.17, "PClass": 0.13}
    expected |= {"prefix": 0.12, "AgeDecade": 0.06}
    assert dict(zip(ranking.names, ranking.values, strict=True)) == pytest.approx(
        expected, abs=0.03
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_autoencoder_reaches_the_published_error(script, study, seed):
    X, _ = script(4).labelled(study)
    steps = script(4).steps(script(4).CHOSEN).fit(X)
    rows = pl.concat([steps.transform(X), steps.transform(study.test)])

    model = Autoencoder((9, 5, 9), random_state=seed).fit(rows)

    assert model.reconstruct(rows).shape == (889 + 418, 10)
    assert model.errors(rows).mean <= 0.0027
    assert model.errors(rows).baseline == pytest.approx(0.110, abs=0.005)


def test_no_two_generated_features_are_correlated_above_the_limit(script, study):
    steps = script(5).generating_steps(age_trees=20)

    table = steps.fit_transform(study.X).to_pandas()

    assert len(steps[-2].outputs()) == 180
    assert np.nanmax(np.triu(table.corr("spearman").abs(), 1)) <= 0.98
