"""Each engine is a function from a model and typed tables to what its export predicts."""

import re
import uuid

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import psycopg
import pytest

import woodlot as wl

TYPES = {
    pl.Int64: "BIGINT",
    pl.Int32: "INTEGER",
    pl.Float64: "FLOAT8",
    pl.Float32: "REAL",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class DuckDB:
    name = "duckdb"

    def __init__(self, folder):
        self.folder, self.connection = folder, duckdb.connect(config={"threads": 1})

    def load(self, name, frame):
        self.connection.register("frame", frame.to_arrow())
        self.connection.execute(f"CREATE OR REPLACE TABLE {quoted(name)} AS FROM frame")

    def __call__(self, model, rows, table="input", **related):
        for name, frame in {table: rows, **related}.items():
            self.load(name, frame)
        wl.export_model(model, self.folder / "model.sql", to=self.name, table=table)
        self.connection.execute((self.folder / "model.sql").read_text("utf-8"))
        return self.query("SELECT * FROM predictions")

    def query(self, sql):
        found = self.connection.execute(sql)
        names = [column[0] for column in found.description]
        return pl.DataFrame(found.fetchall(), names, orient="row", infer_schema_length=None)


class Postgres(DuckDB):
    name = "postgres"

    def __init__(self, folder, url):
        self.folder, self.connection = folder, psycopg.connect(url, autocommit=True)
        schema = quoted(f"Test {uuid.uuid4()}")
        self.connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")

    def load(self, name, frame):
        columns = ", ".join(
            f"{quoted(one.name)} {TYPES[type(one.dtype)]}"
            + "TZ" * bool(getattr(one.dtype, "time_zone", None))
            for one in frame
        )
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(name)} CASCADE")
        self.connection.execute(f"CREATE TABLE {quoted(name)} ({columns})")
        with self.connection.cursor().copy(f"COPY {quoted(name)} FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)


class Onnx:
    name = "onnx"

    def __init__(self, folder):
        self.path = folder / "model.onnx"

    def __call__(self, model, rows, **related):
        wl.export_model(model, self.path, to="onnx")
        onnx.checker.check_model(self.path, full_check=True)
        session = onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
        given = {
            one.name: self.array(rows[re.sub("^input_(?=prediction)", "", one.name)])
            for one in session.get_inputs()
        }
        predicted, *probabilities = session.run(None, given)
        columns = {f"p_{at}": one for both in probabilities for at, one in enumerate(both.T)}
        return pl.DataFrame({"prediction": predicted.tolist()} | columns)

    def array(self, column):
        column = column.alias("")
        if column.dtype == pl.String:
            return column.fill_null("").to_numpy()
        if column.dtype.is_temporal():
            return column.dt.epoch("us").to_numpy() / 1e6
        return np.array(column.cast(pl.Float64))


def make(request, tmp_path):
    if request.param == "postgres":
        engine = Postgres(tmp_path, request.getfixturevalue("postgres_url"))
    else:
        engine = {"duckdb": DuckDB, "onnx": Onnx}[request.param](tmp_path)
    if hasattr(engine, "connection"):
        request.addfinalizer(engine.connection.close)
    return engine


@pytest.fixture(params=["duckdb", "postgres", "onnx"])
def engine(request, tmp_path):
    return make(request, tmp_path)


@pytest.fixture(params=["duckdb", "postgres"])
def database(request, tmp_path):
    return make(request, tmp_path)
