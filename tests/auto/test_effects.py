import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.inspection import partial_dependence as reference

from woodlot.auto.effects import partial_dependence


def test_effects_match_scikit_learn():
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = ExtraTreesRegressor(5, random_state=0).fit(X, X[:, 0] * X[:, 1] + X[:, 2])

    def predict(table):
        return model.predict(table.to_numpy())[:, None]

    effects = partial_dependence(
        predict, pl.DataFrame(X, ["a", "b", "c"]), ["c", "a"], ["y"], False
    )

    for effect, column in zip(effects, [2, 0], strict=True):
        expected = reference(model, X, [column], custom_values={column: effect.values})
        np.testing.assert_allclose(effect.means, expected.average)


def test_the_levels_and_outputs_that_move_most_are_kept():
    levels = [f"l{number:02d}" for number in range(12)]
    table = pl.DataFrame({"level": [*levels * 10, *[None] * 10]})

    def predict(rows):
        marked = (rows["level"] == "l11").fill_null(True).to_numpy()
        return marked[:, None] * np.array([0.0, 3.0, 0.1, 2.0, 1.0])

    [effect] = partial_dependence(predict, table, ["level"], list("abcde"), True)

    assert effect.outputs == ["b", "d", "e"]
    assert len(effect.values) == 8
    assert effect.means[:, effect.values.index("l11")].tolist() == [3, 2, 1]
    assert None in effect.values
