import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

from woodlot import WoodlotError
from woodlot.features import ApplyToColumns, DropColumns, Pairwise, SelectColumns

TABLE = pl.DataFrame({"a": [1, 4, None], "town": ["x", "y", "x"], "*": [2.0, 0.0, 1.0]})


def test_pairwise_names_its_results_and_has_no_infinities():
    made = Pairwise().fit_transform(TABLE.rename({"*": "b - c"}))[:, 3:]

    assert made.to_dict(as_series=False) == {
        "a + (b - c)": [3, 4, None],
        "a - (b - c)": [-1, 4, None],
        "a × (b - c)": [2, 0, None],
        "a / (b - c)": [0.5, None, None],
        "(b - c) / a": [2, 0, None],
    }


def test_pairwise_refuses_a_wide_table():
    with pytest.raises(WoodlotError, match="makes 24,750 more"):
        Pairwise().fit(np.zeros((2, 100)))


@pytest.mark.parametrize("step", [SelectColumns(["a", "*"]), DropColumns("town")])
def test_chosen_columns_are_found_by_name_in_a_later_table(step):
    later = pl.DataFrame({"*": [5.0], "extra": [0], "a": [6]})

    chosen = step.fit(TABLE).transform(later)

    assert chosen.rows() == [(6, 5.0)]
    assert chosen.columns == step.get_feature_names_out().tolist()


def test_a_misspelt_column_is_not_dropped_in_silence():
    with pytest.raises(WoodlotError, match="Did you mean 'town'"):
        DropColumns("twon").fit(TABLE)


def test_a_scaler_replaces_its_columns_or_stands_beside_them():
    replaced = ApplyToColumns(StandardScaler(), "a").fit_transform(TABLE)
    beside = ApplyToColumns(StandardScaler(), "a", keep=True).fit(TABLE).transform(TABLE)

    assert replaced.equals(TABLE.with_columns(a=pl.Series([-1.0, 1.0, None])))
    assert beside.columns == [*TABLE.columns, "a (StandardScaler)"]


def test_components_take_the_place_of_their_inputs():
    X = np.random.default_rng(0).normal(size=(30, 3))

    made = ApplyToColumns(PCA(1), ["x0", "x1"]).fit(X).transform(X)

    assert made.columns == ["x2", "pca0"]
    np.testing.assert_allclose(made["pca0"], PCA(1).fit_transform(X[:, :2])[:, 0])


def test_a_users_function_names_its_own_outputs():
    shout = FunctionTransformer(lambda table: table.select(loud=pl.col("town").str.to_uppercase()))

    made = ApplyToColumns(shout, "town").fit_transform(TABLE)

    assert made["loud"].to_list() == ["X", "Y", "X"]


def test_a_cross_fitted_transformer_stays_cross_fitted():
    y = np.random.default_rng(0).normal(size=100)
    step = ApplyToColumns(TargetEncoder(smooth=0.0))

    encoded = step.fit_transform({"id": [f"r{row}" for row in range(100)]}, y)

    assert np.corrcoef(encoded["id"], y)[0, 1] < 0.2
