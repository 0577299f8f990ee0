"""Single trees against scikit-learn's, and against trees fitted with rpart 4.1.19."""

import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.fixes import parse_version

from woodlot import TreeClassifier, TreeRegressor

RPART = {"min_samples_split": 20, "min_samples_leaf": 7, "max_depth": 30, "cp": 0.01}
AGE_COLUMNS = ["Pclass", "Sex", "SibSp", "Parch", "Fare", "Embarked"]


@parametrize_with_checks([TreeClassifier(), TreeRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def numbers(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = np.exp(X[:, 0] / 2 + X[:, 1] * X[:, 2] / 4 + rng.normal(0, 0.3, n_rows))
    return X, y, rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"]
)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.08},
        {"min_impurity_decrease": 0.008},
        {"ccp_alpha": 0.008},
    ],
    ids=lambda limits: next(iter(limits)),
)
def test_the_tree_is_scikit_learns(criterion, limits):
    if criterion == "absolute_error" and parse_version(sklearn.__version__) < parse_version("1.8"):
        pytest.skip("scikit-learn 1.7 computes this criterion otherwise than its later releases")
    X, y, w = numbers(1)
    ours, theirs, predict = TreeRegressor, DecisionTreeRegressor, "predict"
    limits = limits | {"criterion": criterion, "min_samples_leaf": 10}
    if criterion in ("gini", "entropy"):
        ours, theirs, predict = TreeClassifier, DecisionTreeClassifier, "predict_proba"
        y, limits = np.digitize(y, [0.8, 1.4]), limits | {"class_weight": {0: 2, 1: 1, 2: 0.7}}
    ours, theirs = (tree(**limits).fit(X, y, w) for tree in (ours, theirs))

    new = numbers(2)[0]
    np.testing.assert_allclose(getattr(ours, predict)(new), getattr(theirs, predict)(new))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    np.testing.assert_array_equal(*(tree.decision_path(new).sum(axis=1) for tree in (ours, theirs)))
    for name in ("impurity", "n_node_samples", "weighted_n_node_samples", "value"):
        own, other = (np.sort(getattr(tree.tree_, name), axis=None) for tree in (ours, theirs))
        np.testing.assert_allclose(own, other, atol=1e-9, err_msg=name)


def test_the_pruning_path_is_scikit_learns():
    ours, theirs = (
        tree(min_samples_leaf=5).cost_complexity_pruning_path(*numbers(3))
        for tree in (TreeRegressor, DecisionTreeRegressor)
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(ours.impurities, theirs.impurities)


@pytest.mark.parametrize(("min_gain", "n_leaves"), [(0.49, 3), (0.51, 2)])
def test_min_gain_is_not_weighted_by_the_nodes_share(min_gain, n_leaves):
    y = np.repeat([0.0, 2**0.5, 100], [5, 5, 90])
    tree = TreeRegressor(min_gain=min_gain).fit(np.arange(100)[:, None], y)
    assert tree.get_n_leaves() == n_leaves


def test_a_name_column_is_not_memorised():
    y = np.random.default_rng(0).integers(2, size=2000)
    names = pl.DataFrame({"name": [f"person {i}" for i in range(2000)]})
    assert TreeClassifier().fit(names, y).get_n_leaves() == 1


def test_rules_read_as_sentences():
    table = pl.DataFrame(
        {
            "port": ["a", "b", "c", "c", "c", "c", "c", "c"],
            "day": [20240103] * 5 + [20240104, None, 20240103],
        }
    )
    y = ["sea", "sea", "air", "air", "air", "road", "road", "air"]
    assert TreeClassifier().fit(table, y).rules().splitlines() == [
        "all rows: air (50%, n=8)",
        "  port in {a, b}: sea (100%, n=2) *",
        "  port = c: air (67%, n=6)",
        "    day <= 20240103.5: air (100%, n=4) *",
        "    day > 20240103.5 or missing: road (100%, n=2) *",
    ]


@pytest.fixture(scope="module")
def passengers(data_dir):
    """Both files stacked, as the published study prepared them."""
    train, test = (pl.read_csv(data_dir / "titanic" / f"{name}.csv") for name in ("train", "test"))
    both = pl.concat([train, test.with_columns(Survived=0)], how="diagonal_relaxed")
    merged = {"Capt": "Sir", "Don": "Sir", "Major": "Sir", "Dona": "Lady", "Jonkheer": "Lady"}
    return both.with_columns(
        pl.col("Embarked").fill_null("S"),
        pl.col("Fare").fill_null(strategy="mean"),
        Title=pl.col("Name").str.extract(r",([^.]*)\.").str.replace_all(" ", "").replace(merged),
        Deck=pl.col("Cabin").str.head(1).fill_null("unknown"),
        FamilySize=pl.col("SibSp") + pl.col("Parch"),
    )


def age_tree(passengers, name):
    columns = ["PassengerId", "Survived", *AGE_COLUMNS] if name == "A" else AGE_COLUMNS
    known = (passengers if name == "A" else passengers[:891]).drop_nulls("Age")
    return TreeRegressor(**RPART).fit(known[columns], known["Age"])


def published_tree(passengers, name):
    if name in "AB":
        return age_tree(passengers, name), passengers
    columns = AGE_COLUMNS[:5]
    if name in ("C", "C'"):
        ages = age_tree(passengers, "A" if name == "C" else "B").predict(passengers)
        passengers = passengers.with_columns(pl.col("Age").fill_null(pl.Series(ages))).with_columns(
            Mother=(pl.col("Sex") == "female") & (pl.col("SibSp") > 0) & (pl.col("Age") >= 18)
        )
        columns = [*columns[:2], "Age", *AGE_COLUMNS[2:], "Mother", "Title", "Deck", "FamilySize"]
    tree = TreeRegressor(**RPART) if name == "E" else TreeClassifier(**RPART)
    return tree.fit(passengers[:891][columns], passengers["Survived"][:891]), passengers


# Each tree's leaves as (rows, mean), its splits as (rows, column, threshold), and its cp table.
# fmt: off
C_LEAVES = [(535, 86 / 535), (45, 4 / 45), (184, 173 / 184)]
C_SPLITS = [(891, "Title", None), (356, "Pclass", 2.5), (172, "FamilySize", 3.5)]
PUBLISHED = {
    "A": (
        [(50, 9.6), (16, 4.484375), (39, 21.07692), (37, 17.36486), (39, 28.82051),
         (17, 37.35294), (374, 27.43182), (190, 32.10263), (31, 27.83613), (253, 40.54743)],
        [(1046, "Pclass", 1.5), (762, "Parch", 0.5), (198, "Parch", 2.5), (181, "SibSp", 1.5),
         (131, "Survived", 0.5), (55, "Sex", None), (76, "PassengerId", 956.5),
         (564, "Pclass", 2.5), (284, "Parch", 1.5)],
        [(.1546049, 0, 1), (.0666757, 1, .8453951), (.0286430, 2, .7787195),
         (.0205537, 3, .7500764), (.0191101, 4, .7295228), (.0126612, 5, .7104126),
         (.0110178, 6, .6977514), (.01, 9, .6646980)],
    ),
    "B": (
        [(40, 8.2125), (88, 21.05398), (13, 38.07692), (264, 27.83523), (123, 33.08130),
         (22, 23.90545), (113, 37.72566), (51, 45.53922)],
        [(714, "Pclass", 1.5), (528, "Parch", 0.5), (141, "SibSp", 1.5), (101, "Parch", 2.5),
         (387, "Pclass", 2.5), (186, "Parch", 1.5), (164, "Fare", 38.95)],
        [(.1217598, 0, 1), (.0760481, 1, .8782402), (.0430344, 2, .8021920),
         (.0340448, 3, .7591576), (.0218154, 4, .7251128), (.0153481, 5, .7032974),
         (.0142590, 6, .6879493), (.01, 7, .6736902)],
    ),
    "C": (
        [*C_LEAVES, (26, 8 / 26), (101, 71 / 101)],
        [*C_SPLITS, (127, "Age", 27.71591)],
        [(.4561404, 0, 1), (.0540936, 1, .5438596), (.0292398, 3, .4356725), (.01, 4, .4064327)],
    ),
    "C'": (
        [*C_LEAVES, (23, 8 / 23), (104, 71 / 104)],
        [*C_SPLITS, (127, "Age", 27.91761)],
        [(.4561404, 0, 1), (.0540936, 1, .5438596), (.0204678, 3, .4356725), (.01, 4, .4152047)],
    ),
    "D": (
        [(577, 109 / 577), (27, 3 / 27), (12, 2 / 12), (25, 8 / 25), (8, 1), (30, 21 / 30),
         (42, 30 / 42), (170, 161 / 170)],
        [(891, "Sex", None), (314, "Pclass", 2.5), (144, "Fare", 23.35), (117, "Fare", 7.8875),
         (75, "Fare", 15.3729), (45, "Fare", 13.90835), (33, "Fare", 10.825)],
        [(.4444444, 0, 1), (.0307018, 1, .5555556), (.0131579, 3, .4941520),
         (.0116959, 5, .4678363), (.01, 7, .4444444)],
    ),
    "E": (
        [(380, .1026316), (35, .4285714), (23, .04347826), (139, .3884892), (27, .1111111),
         (117, .5897436), (170, .9470588)],
        [(891, "Sex", None), (577, "Fare", 26.26875), (415, "Parch", 0.5), (162, "SibSp", 2.5),
         (314, "Pclass", 2.5), (144, "Fare", 23.35)],
        [(.2952307, 0, 1), (.0739419, 1, .7047693), (.0242416, 2, .6308274),
         (.0238490, 3, .6065859), (.0161569, 4, .5827368), (.0111474, 5, .5665799),
         (.01, 6, .5554326)],
    ),
}
# fmt: on


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_tree_and_its_cp_table_are_rparts(passengers, name):
    leaves, splits, cp_table = PUBLISHED[name]

    model, _ = published_tree(passengers, name)

    tree, names = model.ensemble_.tree(0), model.feature_names_in_
    own_leaves = np.column_stack([tree.n_rows, tree.value[:, -1]])[tree.is_leaf]
    np.testing.assert_allclose(sorted(own_leaves.tolist()), sorted(leaves), rtol=1e-6)
    assert set(splits) == {
        (tree.n_rows[node], names[tree.feature[node]], None if np.isnan(cut) else round(cut, 5))
        for node, cut in enumerate(tree.threshold)
        if not tree.is_leaf[node]
    }
    np.testing.assert_allclose(model.cp_table_.rows(), cp_table, atol=6e-8)


@pytest.mark.parametrize(("name", "n_survivors"), [("C", 150), ("C'", 151)])
def test_the_survival_trees_predict_as_rparts_do(passengers, name, n_survivors):
    model, table = published_tree(passengers, name)
    assert "Title in {Dr, Mr, Rev, Sir}: 0 (84%, n=535) *" in model.rules()
    assert model.predict(table[891:]).sum() == n_survivors
