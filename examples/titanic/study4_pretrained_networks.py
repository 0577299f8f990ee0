"""Networks that also learn from the unlabelled test rows, after Loic Merckel's study with H2O."""

from common import Study
from sklearn.pipeline import make_pipeline

import woodlot as wl
from woodlot import features as f
from woodlot.evaluation import compare
from woodlot.models import Autoencoder, PretrainedClassifier
from woodlot.selection import GridSearch, SelectStepwise, search_layouts

CHOSEN = ["Title", "Fare", "EmbarkedQorS", "TicketNum", "FamilyMembers", "Pclass"]
CANDIDATES = [*CHOSEN, "Age", "Sex", "SibSp", "Parch"]
LAYOUTS = [(11, 4, 11), (10, 4, 10), (9, 5, 9), (9, 4, 9), (7, 4, 7), (8, 5, 8), (8, 4, 8)]
LAYOUTS += [(8, 3, 8), (7, 3, 7)]
PUBLISHED_ERRORS = {"9-5-9": 0.002695, "10-4-10": 0.002812, "11-4-11": 0.003175, "7-4-7": 0.003811}

TICKET_NUMBER = "COALESCE(TRY_CAST(COALESCE(SecondToken, FirstToken) AS DOUBLE), -1)"
TITLE = """CASE WHEN Called = 'Master' OR Age < 10 THEN 'Child'
                WHEN Sex = 'male' THEN 'Mr'
                WHEN Called IN ('Miss', 'Mlle', 'Ms') THEN 'Miss'
                WHEN Called IN ('Mrs', 'Mme', 'Lady', 'Dona') OR SibSp > 0 THEN 'Mrs'
                ELSE 'Miss' END"""


def steps(columns):
    near = ["Pclass", "Sex", "SibSp", "Parch", "Age", "Fare", "Embarked", "Title"]
    return make_pipeline(
        f.Expression("Embarked IN ('Q', 'S')", name="EmbarkedQorS"),
        f.Expression("SibSp + Parch", name="FamilyMembers"),
        f.ExtractToken("Ticket", 1, name="FirstToken"),
        f.ExtractToken("Ticket", 2, name="SecondToken"),
        f.Expression(TICKET_NUMBER, name="TicketNum"),
        f.Expression("CASE WHEN TicketNum <= 1500000 THEN TicketNum END", name="TicketNum"),
        f.Impute("TicketNum", "median"),
        f.Extract("Name", r"(\w+)\.", name="Called"),
        f.Extract("Name", r"(\w+)\.", name="Title"),
        f.MergeRareLevels("Title"),
        f.ImputeByNeighbours(["Age", "Fare"], 8, using=near),
        f.Expression(TITLE, name="Title"),
        f.SelectColumns(columns),
    )


def network(**options):
    return PretrainedClassifier(
        Autoencoder((9, 5, 9)), prepare=steps(CHOSEN), balance=True, **options
    )


def labelled(study):
    train = study.train.drop_nulls("Embarked")
    return train.drop("Survived"), train["Survived"]


def choose_columns(study, X, y):
    table = steps(CANDIDATES).fit_transform(X)
    for column in CHOSEN:
        chart = wl.report.plot_against_target(table.with_columns(y), column, "Survived")
        study.plot(f"4-{column}", chart)
    titles = table[["Title"]].unique(maintain_order=True)
    study.section(f"Three ways to spell {', '.join(titles['Title'])} in numbers")
    for encoder in (f.OneHot(), f.BinaryCodes(), f.OrdinalCodes()):
        print(f"{encoder}: {encoder.fit_transform(titles).rows()}")

    forest = wl.ForestClassifier(200, min_samples_leaf=3)
    for direction in ("forward", "backward"):
        selector = SelectStepwise(forest, direction, metric="roc_auc", folds="oob", patience=4)
        path = selector.fit(table, y).path_
        study.section(f"Stepwise, {direction}", path)
        study.plot(f"4-stepwise-{direction}", wl.report.plot_stepwise(path))
    study.figure("\nBackward selection keeps", ", ".join(path.selected), ", ".join(CHOSEN))

    grid = {"n_estimators": [50, 200, 500], "min_samples_leaf": [1, 3, 5]}
    small = wl.ForestClassifier(max_features=2, max_leaf_nodes=12)
    search = GridSearch(small, grid, metric="roc_auc", folds="oob").fit(table[CHOSEN], y)
    study.section("A grid of forests on the study's columns", search.table_)


def rank_layouts(study, X, y):
    model = network(thresholds=[0.4, 0.5, 0.6], validation_fraction=0.05)
    ranking = search_layouts(model, LAYOUTS, X, y, unlabelled=study.test)
    study.section("Nine layouts, ranked as published: on 5% of the rows", ranking)
    errors = dict(ranking.table["layout", "reconstruction error"].rows())
    print()
    for layout, published in PUBLISHED_ERRORS.items():
        study.figure(f"Reconstruction error of {layout}", errors[layout], published)

    best = ranking.models[0]
    by_row = best.autoencoder_.errors(best.prepare_.transform(X))
    study.figure("Error of predicting the mean", by_row.baseline, "0.110")
    study.figure("Best validation accuracy", best.validation_score_, "41 of 46 = 0.891")
    print("One passenger is worth two points of that score, so the ranking is mostly luck.")
    study.plot("4-reconstruction", wl.report.plot_reconstruction(by_row))
    study.submit("4-submission", best.predict(study.test))


def main(study):
    X, y = labelled(study)
    choose_columns(study, X, y)
    rank_layouts(study, X, y)

    models = {"random start": network(pretrain=False), "pretrained": network()}
    comparison = compare(models, X, y, repeats=1, fit_params={"unlabelled": study.test})
    study.section("The sound score: cross-validated, with and without pretraining", comparison)
    study.plot("4-pretraining", wl.report.plot_trials(comparison))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
