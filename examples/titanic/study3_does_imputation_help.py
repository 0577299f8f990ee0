"""Does imputation help, and which features do? After Lois's study with scikit-learn."""

import numpy as np
from common import Study
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline

import woodlot as wl
from woodlot import features as f
from woodlot.evaluation import ablate, compare, cross_validate
from woodlot.selection import CompleteRows, importances

BASIC = ["Age", "PClass", "SexCode"]
SIX = [*BASIC, "NameLength", "AgeDecade", "prefix"]
STRATEGIES = ["mean", "median", "mode"]
TRIALS = {
    "folds": ShuffleSplit(100, test_size=0.25, random_state=0),
    "metrics": ["accuracy", "precision"],
}
# The split that train_test_split(test_size=0.25, random_state=1) makes.
STUDY_SPLIT = ShuffleSplit(1, test_size=0.25, random_state=1)


class ImputeAfresh(f.Impute):
    """The study's flaw: it learns again from whatever rows it is asked to fill."""

    def transform(self, X):
        return f.Impute(self.columns, self.strategy).fit_transform(X)


def passengers(study):
    """The study uses an older list of 1,313 passengers, whose classes read 1st, 2nd and 3rd."""
    if study.data is None:
        table = study.train.rename({"Pclass": "PClass"})
    else:
        table = wl.read_table(study.data / "passengers-1313.csv")
    return make_pipeline(
        f.Expression("Sex = 'female'", name="SexCode"),
        f.TextLength("Name", name="NameLength"),
        f.FixedWidthBins("Age", 10, labels=False, name="AgeDecade"),
        f.Extract("Name", r",\s*(\S+)", name="prefix"),
        f.OrdinalCodes(["PClass", "prefix"]),
    ).fit_transform(table)


def forest(n_trees=10, **options):
    return wl.ForestClassifier(n_trees, **options)


def imputation(study, table):
    X, y = table[BASIC], table["Survived"]
    models = {name: make_pipeline(f.Impute("Age", name), forest()) for name in STRATEGIES}
    models["complete rows"] = CompleteRows(make_pipeline(f.Impute("Age"), forest()))
    comparison = compare(models, X, y, **TRIALS)
    study.section("Four strategies, scored on the same rows", comparison)
    study.figure("\nVerdict", comparison.verdict, "no meaningful difference")
    study.plot("3-trials", wl.report.plot_trials(comparison))

    study.section("Mean accuracy as published, and sound")
    complete = table.drop_nulls("Age")
    flawed = {
        name: (make_pipeline(ImputeAfresh("Age", name), forest()), X, y) for name in STRATEGIES
    }
    flawed["complete rows"] = (forest(), complete[BASIC], complete["Survived"])
    for (name, arguments), sound in zip(flawed.items(), comparison.table["accuracy"], strict=True):
        published = cross_validate(*arguments, **TRIALS).scores["accuracy"].mean
        print(f"{name:14} {published:.4f}  {sound:.4f}")
    print("As published, the last line is scored on other rows than the rest.")


def study_split_accuracy(complete, columns, n_seeds=40):
    """One run of ten trees is noisy, so average the study's own split over many seeds."""
    splits = list(STUDY_SPLIT.split(complete)) * n_seeds
    runs = cross_validate(
        forest(), complete[columns], complete["Survived"], folds=splits, metrics="accuracy"
    )
    return runs.scores["accuracy"].mean


def features(study, complete):
    study.section("Dropping features by hand, on the study's one split")
    for dropped, published in {
        (): "0.77 in one run; scikit-learn's mean is 0.791",
        ("AgeDecade",): "0.79; 0.799",
        ("AgeDecade", "PClass"): "0.76; 0.752",
    }.items():
        accuracy = study_split_accuracy(complete, [name for name in SIX if name not in dropped])
        study.figure(f"Without {' and '.join(dropped) or 'nothing'}", accuracy, published)

    X, y = complete[SIX], complete["Survived"]
    train, _ = next(STUDY_SPLIT.split(X))
    model = forest(500, permutation_importance=True, random_state=0).fit(X[train], y[train])
    impurity, permutation = importances(model, kind="impurity"), importances(model)
    study.section(
        "Impurity favours columns of many values; permutation does not", impurity, permutation
    )
    shares = dict(zip(impurity.names, np.round(impurity.values, 2).tolist(), strict=True))
    published = "NameLength 0.27, Age 0.24, SexCode 0.17, PClass 0.13, prefix 0.12, AgeDecade 0.06"
    study.figure("\nImpurity", shares, published)
    study.plot("3-impurity", wl.report.plot_importances(impurity))
    study.plot("3-permutation", wl.report.plot_importances(permutation))

    ablation = ablate(forest(100), X, y, metrics="accuracy")
    study.section("Each feature left out in turn", ablation)
    study.plot("3-ablation", wl.report.plot_trials(ablation))

    honest = cross_validate(forest(300, min_samples_leaf=5), X, y, folds=10, metrics="accuracy")
    study.section("The study hoped for 90%. What a well-set forest can do", honest)


def main(study):
    table = passengers(study)
    imputation(study, table)
    features(study, table.drop_nulls("Age"))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
