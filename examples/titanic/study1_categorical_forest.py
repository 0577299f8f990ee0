"""Feature filters and a categorical forest, after the Titanic tutorial in the rapaio manual."""

from common import Study
from sklearn.pipeline import make_pipeline

import woodlot as wl
from woodlot import features as f
from woodlot.evaluation import chi_square, confusion_matrix, cross_validate, level_counts, summarize


class FamilySize(f.Feature):
    """A step of our own. Like the library's, it travels inside the model."""

    name = "FamilySize"

    def inputs(self):
        return ["SibSp", "Parch"]

    def compute(self, table):
        return 1 + table["SibSp"] + table["Parch"]


# The study files Ms under Mr, which is a slip.
PUBLISHED_TITLES = {
    "Mrs": ["Mrs", "Mme", "Lady", "Countess"],
    "Mr": ["Mr", "Sir", "Don", "Ms"],
    "Miss": ["Miss", "Mlle"],
    "Master": ["Master"],
    "Dr": ["Dr"],
    "Rev": ["Rev"],
    "Military": ["Col", "Major", "Jonkheer", "Capt"],
}
TITLES = {**PUBLISHED_TITLES, "Mr": ["Mr", "Sir", "Don"], "Miss": ["Miss", "Mlle", "Ms"]}


def steps(titles=PUBLISHED_TITLES):
    return [
        f.Extract("Name", r"(\w+)\.", name="RawTitle"),
        f.MergeLevels("RawTitle", titles, others="missing", name="Title"),
        FamilySize(),
        f.ExtractPrefix("Ticket", upper=True, name="TicketStart"),
        f.ExtractPrefix("Cabin", upper=True, name="Deck"),
        f.QuantileBins("Age", 10),
        f.QuantileBins("Fare", 10),
        f.QuantileBins("SibSp", 3),
        f.QuantileBins("Parch", 3),
        f.QuantileBins("FamilySize", 8),
    ]


def forest_a(titles=PUBLISHED_TITLES, seed=0):
    columns = f.SelectColumns(["Sex", "Pclass", "Embarked", "Title"])
    forest = wl.ForestClassifier(100, min_samples_leaf=3, random_state=seed)
    return make_pipeline(*steps(titles), columns, forest)


def forest_b(titles=PUBLISHED_TITLES, seed=0):
    more = ["Age bin", "Fare bin", "FamilySize bin", "TicketStart", "Deck"]
    columns = f.SelectColumns(["Sex", "Pclass", "Embarked", "Title", *more])
    forest = wl.ForestClassifier(
        200,
        criterion="gain_ratio",
        min_gain=0.001,
        max_features=4,
        max_samples=0.7,
        random_state=seed,
    )
    return make_pipeline(*steps(titles), columns, forest)


def explore(study):
    summary = summarize(study.train)
    study.section("The table", summary)
    study.figure("Complete rows", summary.n_complete, "183")

    table = make_pipeline(*steps()).fit_transform(study.train)
    study.section("Levels")
    for column, published in {
        "RawTitle": "Mr 517, Miss 182, Mrs 125, Master 40, Dr 7, Rev 6, ...",
        "TicketStart": "3: 301, 2: 183, 1: 146, P: 65, S: 65, C: 47, ...",
        "Deck": "missing 687, C 59, B 47, D 33, E 32, A 15, ...",
        "Age bin": "missing 177, -Inf~14: 77, 14~19: 87, 19~22: 67, ...",
        "Fare bin": "-Inf~7.55: 92, 7.55~7.854: 87, 7.854~8.05: 106, ...",
        "FamilySize bin": "537, 161, 102, 91",
    }.items():
        study.figure(column, level_counts(table, column), published)
    study.plot("1-titles", wl.report.plot_against_target(table, "Title", "Survived"))

    study.section("Does family matter?", chi_square(table, "FamilySize", "Survived"))
    for column, published in {
        "SibSp": 37.2717929,
        "Parch": 27.9257841,
        "FamilySize": 80.6723134,
    }.items():
        statistic = chi_square(table, column, "Survived").statistic
        study.figure(f"Chi-square of {column}", f"{statistic:.7f}", published)


def evaluate(study, name, forest, published_cv, published_training):
    held_out = cross_validate(forest(), study.X, study.y, folds=10, metrics="accuracy")
    model = forest().fit(study.X, study.y)
    training = confusion_matrix(study.y, model.predict(study.X), positive=0)
    study.section(f"Forest {name}", held_out, training)
    study.figure("10-fold accuracy", held_out.scores["accuracy"].mean, published_cv)
    study.figure("Training accuracy", training.accuracy, published_training)

    sound = cross_validate(forest(TITLES), study.X, study.y, folds=10, metrics="accuracy")
    print(f"10-fold accuracy with Ms under Miss: {sound.scores['accuracy'].mean:.7g}")
    study.plot(f"1-confusion-{name}", wl.report.plot_confusion(held_out.confusion_matrix()))
    study.submit(f"1-submission-{name}", forest(TITLES).fit(study.X, study.y).predict(study.test))


def main(study):
    explore(study)
    evaluate(study, "A", forest_a, "0.8227", "0.829")
    evaluate(study, "B", forest_b, "0.8339", "0.944")
    print("\nThe lesson is forest B's gap: accuracy on the training rows says little of new ones.")


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
