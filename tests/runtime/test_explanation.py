import numpy as np
import polars as pl
import pytest

from woodlot import AutoClassifier, AutoRegressor, TreeRegressor, WoodlotError
from woodlot.features import Expression, Recipe
from woodlot.runtime.explanation import explain
from woodlot.runtime.program import Program

RNG = np.random.default_rng(0)
SIZES, KINDS = RNG.integers(1, 100, 300), RNG.choice(["a", "b", "c"], 300)
TABLE = pl.DataFrame(
    {
        "id": np.arange(300),
        "<b>$size$": [f"{size} kg" for size in SIZES],
        "^kind$": pl.Series(KINDS).scatter(range(0, 300, 17), None),
        "noise": RNG.normal(size=300),
    }
)
AMOUNT = np.exp(SIZES / 30 + (KINDS == "b") + RNG.normal(size=300) / 4)
TARGETS = {
    "binary": np.where(np.median(AMOUNT) < AMOUNT, "yes", "no"),
    "multiclass": np.array(["low", "mid", "top"])[np.digitize(AMOUNT, [4, 14])],
    "regression": AMOUNT,
}


def fitted(task, model, **options):
    estimator = AutoRegressor if task == "regression" else AutoClassifier
    return estimator(model, n_jobs=1, **options).fit(TABLE, TARGETS[task])


def totals(explanation):
    return explanation.base + explanation.contributions.sum(axis=1)


@pytest.mark.parametrize("kind", ["tree", "forest", "auto"])
@pytest.mark.parametrize("task", TARGETS)
def test_contributions_by_source_column_add_up_to_the_prediction(task, kind):
    model, rows = fitted(task, kind), TABLE[:60]

    explanation = model.explain(rows)

    outputs = model.outputs(rows)
    expected = outputs.max(axis=1) if task == "multiclass" else outputs[:, -1]
    np.testing.assert_allclose(totals(explanation), expected, rtol=1e-10)
    # The base is the model's mean, and is not made to fit each row.
    assert len(np.unique(explanation.base.round(9))) <= len(set(explanation.outputs))
    assert explanation.method.startswith("approximate" if kind == "auto" else "exact TreeSHAP")
    sizes = dict(zip(explanation.columns, np.abs(explanation.contributions).mean(0), strict=True))
    assert sizes["<b>$size$"] > 3 * sizes.get("noise", 0)
    assert set(sizes) <= set(TABLE.columns)
    alone = model.explain(rows[7])
    np.testing.assert_allclose(alone.contributions[0], explanation.contributions[7], atol=1e-9)


def test_a_forest_keeps_its_shapley_values_through_calibration():
    model = fitted("multiclass", "forest", mine=False)
    [member] = model.blend_.members
    plain = Program(model.program_.encoding, member.layers, classes=model.classes_)
    features = model.miner_.transform(TABLE[:9])

    expected = explain(plain, features, "mid").contributions
    found = model.explain(TABLE[:9], "mid").contributions

    np.testing.assert_allclose(found, model.program_.layers[-1].factor * expected, atol=1e-9)


def test_a_column_that_never_moves_a_feature_gets_none_of_its_credit():
    table = pl.DataFrame({"house": SIZES, "pool": np.arange(300) == 0, "noise": TABLE["noise"]})
    recipe = Recipe([Expression("house + pool", "area")], drop=["house", "pool"])
    model = AutoRegressor("tree", mine=False, recipe=recipe).fit(table.cast({"pool": int}), AMOUNT)
    sizes = model.explain(table.cast({"pool": int})).table.select(pl.all().abs().mean())
    assert sizes["pool"][0] < sizes["house"][0] / 20


def test_a_logged_target_is_called_approximate_and_still_adds_up():
    model = fitted("regression", "tree", metric="rmsle")
    explanation = model.explain(TABLE[:20])
    assert explanation.method.startswith("approximate")
    np.testing.assert_allclose(totals(explanation), model.predict(TABLE[:20]))
    assert len(model.explain(TABLE[:0])) == 0
    with pytest.raises(WoodlotError, match="no class 'yes'"):
        model.explain(TABLE, of="yes")


def test_the_printed_account_shows_names_as_typed_and_sums_the_rest():
    X = pl.DataFrame(RNG.normal(size=(200, 20)), [f"<i>[red]{place}" for place in range(20)])
    y = 1e9 + X.to_numpy().sum(axis=1)
    explanation = TreeRegressor().fit(X, y).explain(X[0, ::-1])

    lines = str(explanation).splitlines()

    *parts, total = [float(line.split()[-1].replace(",", "")) for line in lines[3:-2]]
    assert sum(parts) == pytest.approx(total, abs=0.01)
    assert total == pytest.approx(y[0], abs=0.001)
    name, value, _ = lines[4].split()
    assert float(value) == X[name][0]
    assert lines[-4].startswith("5 other columns")
    assert lines[-1] == "Method: exact TreeSHAP."
    assert "&lt;i&gt;[red]" in explanation._repr_html_()
    assert "<i>" not in explanation._repr_html_()
