"""Imputation by a tree, and one pruned tree, after James Hilton Jr.'s study with R's rpart."""

import polars as pl
from common import Study
from sklearn.pipeline import make_pipeline

import woodlot as wl
from woodlot import features as f
from woodlot.evaluation import confusion_matrix, correlations, cross_validate, summarize

RPART = {"min_samples_split": 20, "min_samples_leaf": 7, "max_depth": 30, "cp": 0.01}
AGE_CLUES = ["Pclass", "Sex", "SibSp", "Parch", "Fare", "Embarked"]
COLUMNS = ["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]
COLUMNS += ["Mother", "Title", "Deck", "FamilySize"]


def fill_gaps(age_clues):
    return make_pipeline(
        f.Impute("Embarked", "mode"),
        f.Impute("Fare", "mean"),
        f.ImputeByModel("Age", wl.TreeRegressor(**RPART), using=age_clues),
    )


def survival_tree(mother_has):
    """The study's mother has a sibling or spouse aboard (SibSp), where it means a child (Parch)."""
    titles = {"Sir": ["Capt", "Don", "Major"], "Lady": ["Dona", "Jonkheer"]}
    return make_pipeline(
        f.Extract("Name", r",([^.]*)\.", name="Title"),
        f.MergeLevels("Title", titles),
        f.Expression("COALESCE(LEFT(Cabin, 1), 'unknown')", name="Deck"),
        f.Expression("SibSp + Parch", name="FamilySize"),
        f.Expression(f"Sex = 'female' AND {mother_has} > 0 AND Age >= 18", name="Mother"),
        f.SelectColumns(COLUMNS),
        wl.TreeClassifier(**RPART),
    )


def stack(study):
    """Both files as one, with the study's invention that every test passenger died."""
    return pl.concat([study.train, study.test.with_columns(Survived=0)], how="diagonal_relaxed")


def as_published(study):
    """Ages are predicted from the outcome and the test rows, so the outcome leaks into them."""
    filler = fill_gaps(["PassengerId", "Survived", *AGE_CLUES])
    filled = filler.fit_transform(stack(study))
    train, test = filled[: study.train.height], filled[study.train.height :]
    return filler, survival_tree("SibSp").fit(train, study.y), train, test


def sound():
    return make_pipeline(fill_gaps(AGE_CLUES), survival_tree("Parch"))


def explore(study):
    study.section("What is missing", summarize(study.train), summarize(study.test))
    ages = [summarize(table).missing["Age"] for table in (study.train, study.test)]
    study.figure("Missing ages", ages, "177, 86")

    both = f.Impute("Fare", "mean").fit_transform(stack(study))
    pairs = correlations(both, complete_rows=True)
    study.section("Correlations", pairs)
    study.figure("Pclass with Age", pairs["Pclass", "Age"], "-0.40810623")
    study.figure("Age with Fare", pairs["Age", "Fare"], "0.17822909")
    label = "PassengerId with Survived, an artefact of the invented zeros"
    study.figure(label, pairs["PassengerId", "Survived"], "-0.324201904")
    study.plot("2-correlations", wl.report.plot_correlations(pairs))
    study.plot("2-ages", wl.report.plot_histogram(study.train, "Age"))

    # A simpler way to fill ages than a tree: the median of each class and sex.
    by_group = f.Impute("Age", "median", by=["Pclass", "Sex"]).fit_transform(study.train)
    study.plot("2-ages-filled-by-group", wl.report.plot_histogram(by_group, "Age"))


def show_trees(study, name, filler, model):
    ages, survival = filler[-1].models_["Age"], model[-1]
    study.section(f"The {name} trees", ages.rules(), survival.rules(), survival.cp_table_)
    study.plot(f"2-age-tree-{name}", wl.report.plot_tree(ages))
    study.plot(f"2-survival-tree-{name}", wl.report.plot_tree(survival))


def main(study):
    explore(study)

    filler, model, train, test = as_published(study)
    show_trees(study, "published", filler, model)
    training = confusion_matrix(study.y, model.predict(train))
    study.figure("Training accuracy", training.accuracy, "0.843996")
    study.figure("Confusion", training.counts.tolist(), "[[508, 41], [98, 244]]")
    study.figure("Test survivors", model.predict(test).sum(), "150")

    model = sound().fit(study.X, study.y)
    show_trees(study, "sound", *model)
    study.figure("Training accuracy", model.score(study.X, study.y), "0.840629", "rpart")
    study.figure("Test survivors", model.predict(study.test).sum(), "151", "rpart")
    held_out = cross_validate(sound(), study.X, study.y, folds=10, metrics="accuracy")
    study.section("The sound tree on rows that it has not seen", held_out)
    study.submit("2-submission", model.predict(study.test))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
