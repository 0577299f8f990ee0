"""Reading and writing files. Both sides end with the dates parsed."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import polars as pl

import woodlot as wl

from .case import MIXED, Case

FOLDER = TemporaryDirectory()
COLUMNS = [*MIXED, "ordered"]
DATE = f"x{len(MIXED)}"
WIDE_COPIES = 40


def place(ending):
    return Path(FOLDER.name, f"rows{ending}")


def written(ending):
    def write(X, y):
        wl.write_table(X, place(ending))
        return place(ending)

    return write


def written_wide(X, y):
    """Write the table beside shuffled copies of its other columns than the date."""
    table = wl.tables.to_frame(X)
    copies = (
        pl.exclude(DATE).shuffle(seed).name.suffix(f"_{seed}") for seed in range(1, WIDE_COPIES)
    )
    return written(".csv")(table.with_columns(copies), y)


def written_with_schema(X, y):
    return written(".csv")(X, y), wl.tables.Schema.settle(X)[0]


def read_csv(path):
    return pd.read_csv(path, parse_dates=[DATE])


def read(label, prepare, tool, usual, **options):
    return Case(
        f"read_table{label}",
        COLUMNS,
        lambda path, y: wl.read_table(path),
        f"pandas.{tool}",
        lambda path, y: usual(path),
        prepare=prepare,
        **options,
    )


def write(label, ending, method, **options):
    return Case(
        f"write_table{label}",
        COLUMNS,
        lambda X, y: wl.write_table(X, place(ending)),
        f"pandas {method}",
        lambda X, y: getattr(X, method)(place(ending), index=False),
        **options,
    )


def read_workbook(path):
    return pd.read_excel(path, engine="calamine")


def files():
    later = Case(
        "read_table, like a schema",
        COLUMNS,
        lambda pair, y: wl.read_table(pair[0], like=pair[1]),
        "pandas.read_csv",
        lambda pair, y: read_csv(pair[0]),
        prepare=written_with_schema,
    )
    width = len(MIXED) * WIDE_COPIES + 1
    return [
        read("", written(".csv"), "read_csv", read_csv),
        read(f", {width} columns", written_wide, "read_csv", read_csv, large=20_000),
        later,
        read(", Parquet", written(".parquet"), "read_parquet", pd.read_parquet),
        read(", xlsx", written(".xlsx"), "read_excel", read_workbook, large=10_000),
        write("", ".csv", "to_csv"),
        write(", Parquet", ".parquet", "to_parquet"),
        write(", xlsx", ".xlsx", "to_excel", large=10_000),
    ]
