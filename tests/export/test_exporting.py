"""Names, values and types of the user's table, refusals, and the command."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import woodlot as wl
from woodlot import features as f
from woodlot.runtime.encoding import Encoding
from woodlot.runtime.program import Program
from woodlot.tables import Column, Schema

TEXTS = [
    *["it's", 'say "no"', "back\\slash\\", "'); DROP TABLE input; --", "/* open", "$code0$"],
    *["名前", "two\nlines", "%s {0} :name $1", "v1"],
]


def test_names_values_and_classes_stay_text(database):
    rng = np.random.default_rng(0)
    names = [*TEXTS, "given", "row", "ä" * 40]
    table = pl.DataFrame({name: rng.choice(TEXTS, 200) for name in names})
    model = wl.ForestClassifier(3, random_state=0).fit(table, table["it's"])

    found = database(model, table, table='it\'s -- "my"\ntable')

    assert found["prediction"].to_list() == model.predict(table).tolist()
    assert found.columns[: len(names) - 1] == names[:-1]
    assert found.columns[len(names) :] == ["prediction", *(f"p_{one}" for one in model.classes_)]
    assert found[:, : len(names)].rows() == table.rows()


def test_names_that_a_database_cannot_tell_apart_are_numbered(database):
    long = "x" * 70
    table = pl.DataFrame({"size": [0.0, 0, 0, 0] * 5, "Size": [1.0, 2, 3, 4] * 5})
    model = wl.TreeClassifier(min_samples_leaf=1).fit(table, ["A", "a", long, long + "y"] * 5)

    with pytest.warns(wl.Notice, match="cannot hold the name"):
        found = database(model, table)

    expected = {
        "duckdb": ["p_A", "p_a_1", f"p_{long}", f"p_{long}y"],
        "postgres": ["p_A", "p_a", f"p_{long[:61]}", f"p_{long[:59]}_1"],
    }
    assert found.columns[3:] == expected[database.name]
    np.testing.assert_allclose(found[:, 3:].to_numpy(), model.predict_proba(table))


def test_an_input_called_prediction_makes_way(engine):
    table = pl.DataFrame({"prediction": [1.0, 2, 3, 4] * 5, "p_b": 7})
    model = wl.TreeClassifier().fit(table.drop("p_b"), list("aabb") * 5)

    found = engine(model, table)

    assert found["prediction"].to_list() == list("aabb") * 5
    if engine.name != "onnx":
        assert found.columns == ["input_prediction", "input_p_b", "prediction", "p_a", "p_b"]


LEVELS = ("Male", "it's", "007", "True", "1.50", "Straße", "a b", "é")
CELLS = {
    "respelled levels": (
        Column("x", "category", levels=LEVELS),
        [*LEVELS, " male\t", "MALE.", "it’s", "7", "7.0", "1", "STRASSE", "a\xa0 B", "e\u0301"],
    ),
    "other forms": (Column("x", "category", levels=LEVELS), ["1.5", "01.500", "1.55", "ｍａｌｅ"]),
    "blank and unseen levels": (
        Column("x", "category", levels=LEVELS),
        [None, "", " ", "?", "NA", "null", "#N/A", "new", " new "],
    ),
    "padded codes as numbers": (Column("x", "category", levels=LEVELS, code_width=3), [7.0, 8.0]),
    "truth values as levels": (Column("x", "category", levels=("False", "True")), [True, False]),
    "text": (Column("x", "text"), [" “a”\r\nb… ", "nan", "NA", "\u200bc", "e\u0301"]),
    "numbers": (Column("x", "number"), [0.1, None, np.nan, np.inf, -1e300]),
    "infinities": (Column("x", "number", infinities=(-9.0, 9.0)), [np.inf, -np.inf, 1.0]),
    "truth values": (Column("x", "number", whole=True), [True, False, None]),
    "narrow floats": (Column("x", "number", float_bits=64), pl.Series([0.1], dtype=pl.Float32)),
    "trained on narrow floats": (Column("x", "number", float_bits=32), [0.1 + 1e-9, 0.0]),
    "dates": (Column("x", "date"), [datetime(2024, 2, 29).date(), None]),
    "zones": (
        Column("x", "date", zone="Europe/Paris"),
        [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=days) for days in (0, 180)],
    ),
}


@pytest.mark.parametrize("case", CELLS)
def test_cells_are_read_as_the_schema_reads_them(case, database):
    column, cells = CELLS[case]
    schema, table = Schema((column,)), pl.DataFrame({"x": cells})
    typed = schema.conform(table)["x"]
    levels = tuple(typed.drop_nulls().unique()) if typed.dtype == pl.String else None
    program = Program(Encoding(("x",), (levels,)), (), schema)

    found = database(program, table)["prediction"].cast(pl.Float64)

    np.testing.assert_array_equal(found.to_numpy(), program.predict(table))


def test_the_view_follows_its_table_and_a_script_replaces_the_last(database):
    table = pl.DataFrame({"x": np.arange(20.0)})
    database(wl.TreeClassifier().fit(table, table["x"] > 9), table)
    wl.export_model(
        wl.TreeRegressor().fit(table, table["x"] // 10),
        path := database.folder / "second.sql",
        to=database.name,
    )

    database.connection.execute(path.read_text("utf-8"))
    database.connection.execute("INSERT INTO input VALUES (50)")

    assert database.query("SELECT * FROM predictions WHERE x > 19").rows() == [(50, 1)]


def test_a_pipeline_is_exported_with_its_steps(engine):
    table = pl.DataFrame({"a": np.arange(40) % 7, "b": ["x/y", "z/w"] * 20})
    steps = f.ExtractToken("b", 2, "/"), f.Arithmetic(["a", "a"], "product"), f.DropColumns("b")
    model = make_pipeline(*steps, wl.TreeRegressor()).fit(table, np.arange(40) % 14)

    np.testing.assert_allclose(engine(model, table)["prediction"], model.predict(table))


@pytest.mark.parametrize(
    ("step", "to", "message"),
    [
        (f.ExtractNumber("b", name="size"), "onnx", "'size' to ONNX.*match.*--portable onnx"),
        (f.Extract("b", r"\Bx", name="odd"), "duckdb", r"'odd' to DuckDB.*\\B.*--portable sql"),
        (f.ImputeByNeighbours("a"), "postgres", "'a' to PostgreSQL.*ImputeByModel"),
        (f.Impute(), "sqlite", "no format 'sqlite'"),
    ],
)
def test_a_refusal_names_the_feature_and_writes_nothing(step, to, message, tmp_path):
    table = pl.DataFrame({"a": [None, *range(19)], "b": ["1x", "2x"] * 10})
    model = make_pipeline(step, wl.TreeRegressor()).fit(table, np.arange(20))

    with pytest.raises(wl.WoodlotError, match=message):
        wl.export_model(model, tmp_path / "out", to=to)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", [wl.TreeRegressor(), wl.AutoClassifier(), LinearRegression()])
def test_only_a_fitted_model_of_ours_is_exported(model, tmp_path):
    with pytest.raises(wl.WoodlotError, match="unfitted"):
        wl.export_model(model, tmp_path / "out", to="duckdb")


def test_the_command_reads_a_table_of_another_schema(tmp_path):
    table = pl.DataFrame({"x": np.arange(20.0)})
    wl.save(wl.TreeRegressor().fit(table, table["x"] // 10), tmp_path / "m.woodlot")
    command = [sys.executable, "-m", "woodlot", "export", "m.woodlot", "--to", "duckdb"]

    subprocess.run(
        [*command, "--output", "m.sql", "--table", 'shop."a.b"'], cwd=tmp_path, check=True
    )

    with duckdb.connect() as connection:
        connection.execute('CREATE SCHEMA shop; CREATE TABLE shop."a.b" AS SELECT 15 AS x')
        connection.execute((tmp_path / "m.sql").read_text("utf-8"))
        assert connection.execute("FROM predictions").fetchall() == [(15, 1)]
