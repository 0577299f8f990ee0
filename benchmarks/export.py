"""Whether exported models agree with Python, what `portable` costs, and DuckDB's speed.

Each table's first fold is fitted by default and in each portable form. The default model goes to
DuckDB, the SQL one to DuckDB and to the server at --postgres, and the ONNX one to ONNX Runtime.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import psycopg
from suite import add_suite_arguments, loss, tables_from
from tasks import Task

import woodlot as wl
from woodlot.errors import no_notices

CHECKED_ROWS, TIMED_ROWS = 300, 100_000
TYPES = {pl.String: "TEXT", pl.Datetime: "TIMESTAMP", pl.Int64: "BIGINT", pl.Float64: "FLOAT8"}


def exported(model, to):
    with tempfile.TemporaryDirectory() as folder:
        wl.export_model(model, path := Path(folder, "model"), to=to)
        return path.read_bytes()


def in_duckdb(model, rows, **related):
    """Return the view's rows, and the CPU seconds that its query took on one thread."""
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, frame in {"input": rows, **related}.items():
            connection.from_arrow(frame.to_arrow()).create(name)
        connection.execute(exported(model, "duckdb").decode())
        started = time.process_time()
        found = connection.sql("FROM predictions").pl()
        return found, time.process_time() - started


def in_postgres(model, rows, url):
    """Work in a schema of its own, which is dropped afterwards."""
    rows = rows.with_row_index("position").cast({"position": pl.Int64})
    columns = ", ".join(f'"{one.name}" {TYPES[type(one.dtype)]}' for one in rows)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA woodlot_benchmark; SET search_path = woodlot_benchmark")
        try:
            connection.execute(f"CREATE TABLE input ({columns})")
            with connection.cursor().copy("COPY input FROM STDIN") as copy:
                for row in rows.rows():
                    copy.write_row(row)
            connection.execute(exported(model, "postgres").decode())
            found = connection.execute("SELECT * FROM predictions ORDER BY position").fetchall()
        finally:
            connection.execute("ROLLBACK; DROP SCHEMA woodlot_benchmark CASCADE")
    return pl.DataFrame(found, orient="row", infer_schema_length=None)


def in_onnx(model, rows):
    def array(column):
        if column.dtype == pl.String:
            return column.fill_null("").to_numpy()
        if column.dtype.is_temporal():
            return column.dt.epoch("us").to_numpy() / 1e6
        return column.cast(pl.Float64).to_numpy()

    session, typed = (
        onnxruntime.InferenceSession(exported(model, "onnx")),
        model.program_.conform(rows),
    )
    return pl.DataFrame(
        session.run(None, {one.name: array(typed[one.name]) for one in session.get_inputs()})[-1]
    )


def gap(found, model, rows):
    expected = model.outputs(rows)
    return np.abs(found[:, -expected.shape[1] :].to_numpy() - expected).max()


def measure(table, args):
    (X, y), (train, test) = table.typed(), table.folds()[0]
    rows, losses, figures = X[test].head(CHECKED_ROWS), {}, {}
    for form in (None, *args.forms):
        model = table.estimator(portable=form, n_jobs=args.jobs).fit(X[train], y[train])
        losses[form] = loss(model.outputs(X[test]), getattr(model, "classes_", None), y[test])
        if form is None:
            figures["default gap"] = gap(in_duckdb(model, rows)[0], model, rows)
            continue
        figures[f"{form} loss ratio"] = losses[form] / losses[None]
        if form == "onnx":
            figures["onnx gap"] = gap(in_onnx(model, X[test]), model, X[test])
            continue
        many = X[test].sample(TIMED_ROWS, with_replacement=True, seed=0)
        found, figures["duckdb seconds"] = in_duckdb(model, many)
        figures["duckdb gap"] = gap(found, model, many)
        if args.postgres:
            figures["postgres gap"] = gap(in_postgres(model, rows, args.postgres), model, rows)
    return figures


def measure_related(task):
    (train, test), *_ = task.splits()
    model, rows = task.estimator(), test.sample(min(len(test), 2_000), seed=0)
    model.fit(
        train, task["target"], times=task.times(train), related=task.related(), links=task.links()
    )
    model = model.with_related(task.related())
    found, seconds = in_duckdb(model, rows, **model.program_.tables.frames)
    return {"default gap": gap(found, model, rows), "duckdb seconds": seconds}


def show(name, figures):
    print(name, *(f"{what} {one:.4g}" for what, one in figures.items()), sep="; ", flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    parser.add_argument("--forms", nargs="*", default=["sql", "onnx"])
    parser.add_argument("--postgres", metavar="URL", help="a server to make a schema in")
    parser.add_argument("--related", nargs="+", help="check these related tasks instead")
    args = parser.parse_args()
    if args.related:
        for spec in json.loads((args.data / "tasks" / "tasks.json").read_text()):
            if (name := spec["name"]) in args.related:
                show(name, measure_related(Task(args.data / "tasks" / name, spec)))
        return
    results = [show(table.name, measure(table, args)) for table in tables_from(args)]
    for name in (f"{form} loss ratio" for form in args.forms):
        print(f"geometric mean {name}: {geometric_mean(one[name] for one in results):.4f}")


if __name__ == "__main__":
    with no_notices():
        main()
