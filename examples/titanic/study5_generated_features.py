"""Hundreds of generated features, cut down by importance, after Dave Novelli's study."""

import math

import polars as pl
from common import Study
from scipy.stats import randint
from sklearn.decomposition import PCA
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import woodlot as wl
from woodlot import features as f
from woodlot.evaluation import compare, cross_validate, learning_curve
from woodlot.selection import DropCorrelated, GridSearch, RandomSearch, SelectByImportance

PLAIN = ["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked", "Title"]
NUMBERS = ["Age", "Fare", "Pclass", "Parch", "SibSp", "Names", "CabinNumber", "TicketNumber"]
NUMBERS += ["TicketDigits"]


def plain_steps(age_trees):
    return [
        f.Impute("Fare", "median"),
        f.Impute("Embarked", "mode"),
        f.Extract("Name", r"(\w+)\.", name="Title"),
        f.MergeRareLevels("Title"),
        f.ImputeByModel("Age", wl.ForestRegressor(age_trees, random_state=0), using=PLAIN),
    ]


def generating_steps(age_trees=2000):
    return make_pipeline(
        *plain_steps(age_trees),
        f.TextLength("Name", "words", name="Names"),
        f.ExtractPrefix("Cabin", name="CabinLetter"),
        f.Extract("Cabin", r"\d+", name="CabinNumber"),
        f.Expression("COALESCE(CAST(CabinNumber AS INT), 0)", name="CabinNumber"),
        f.Extract("Ticket", r"^[A-Za-z]+", name="TicketPrefix"),
        f.MergeRareLevels("TicketPrefix"),
        f.Extract("Ticket", r"\d+$", name="TicketNumber"),
        f.ExtractPrefix("TicketNumber", name="TicketStart"),
        f.Expression("COALESCE(LENGTH(TicketNumber), 0)", name="TicketDigits"),
        f.Expression("COALESCE(CAST(TicketNumber AS INT), 0)", name="TicketNumber"),
        f.QuantileBins("Age", 4),
        f.QuantileBins("Fare", 4),
        f.DropColumns(["PassengerId", "Name", "Ticket", "Cabin"]),
        f.OneHot(),
        f.ApplyToColumns(StandardScaler(), NUMBERS),
        f.Pairwise(NUMBERS),
        DropCorrelated(0.98),
    )


def select(n_trees, **options):
    return SelectByImportance(wl.ForestClassifier(n_trees, **options), 15, kind="impurity")


def generate(study):
    steps = generating_steps()
    table = steps.fit_transform(study.X)
    study.section("Generated features")
    study.figure("Generated", len(steps[-2].outputs()), "about 200")
    print(f"Dropped as correlated: {len(steps[-1].dropped_)}. Left in all: {table.width}.")
    scaled = f.ApplyToColumns(make_pipeline(StandardScaler(), PCA(0.99)))
    components = make_pipeline(f.Impute(), scaled).fit_transform(table)
    print(f"Principal components that hold 99% of the variance: {components.width}.")

    selector = select(10_000, oob_score=True).fit(table, study.y)
    study.section("Importance in a forest of 10,000 trees", selector.importances_)
    study.plot("5-importances", wl.report.plot_importances(selector.importances_, top=40))

    # The study fits every step on both files, so its features change with the test file.
    both = generating_steps().fit(pl.concat([study.X, study.test], how="vertical_relaxed"))
    published = select(10_000, oob_score=True).fit(both.transform(study.X), study.y)
    print(f"\nOut-of-bag accuracy, steps fitted on both files: {published.model_.oob_score_:.4f}")
    print(f"Out-of-bag accuracy, steps fitted on train.csv:  {selector.model_.oob_score_:.4f}")
    return table, selector.transform(table), selector.transform(steps.transform(study.test))


def tune(study, kept, test):
    root = math.isqrt(kept.width)
    forest = wl.ForestClassifier(500)
    grid = {"max_features": [root, root + 1, root + 2], "min_samples_split": [0.01, 0.03, 0.05]}
    search = GridSearch(forest, grid, folds="oob").fit(kept, study.y)
    space = {"max_features": randint(root, root + 3), "min_samples_split": randint(9, 46)}
    drawn = RandomSearch(forest, space, 9, folds="oob").fit(kept, study.y)
    study.section("Grid search and random search, out of bag", search.table_, drawn.table_)
    print("\nThese scores flatter: the same rows chose the columns. The ones below are sound.")
    study.submit("5-submission", search.predict(test))


def main(study):
    table, kept, test = generate(study)
    tune(study, kept, test)

    # Selection looks at the outcome, so from here on it is redone inside every split.
    forest = wl.ForestClassifier(200, min_samples_split=0.03)
    selected = make_pipeline(select(100), forest)
    curve = learning_curve(selected, table, study.y, sizes=20, folds=8)
    splits = ShuffleSplit(5, test_size=0.25, random_state=0)
    roc = cross_validate(selected, table, study.y, folds=splits).roc_curve()
    study.section("Curves", curve, roc)
    study.plot("5-learning-curve", wl.report.plot_learning_curve(curve))
    study.plot("5-roc", wl.report.plot_roc(roc))

    models = {
        "plain": make_pipeline(*plain_steps(100), f.SelectColumns(PLAIN), forest),
        "generated": make_pipeline(generating_steps(100), selected),
    }
    comparison = compare(models, study.X, study.y)
    study.section("Do generated features beat eight plain ones?", comparison)
    study.figure("\nVerdict", comparison.verdict, "the generated features did no better")
    study.plot("5-trials", wl.report.plot_trials(comparison))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
