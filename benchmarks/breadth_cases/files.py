"""Reading files."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import woodlot as wl

from .case import (
    MIXED,
    Case,
)

FOLDER = TemporaryDirectory()


def reading():
    def written(X, y):
        path = Path(FOLDER.name, "rows.csv")
        wl.tables.to_frame(X).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
        return path

    return Case(
        "read_table",
        [*MIXED, "ordered"],
        lambda path, y: wl.read_table(path),
        "pandas.read_csv",
        lambda path, y: pd.read_csv(path),
        prepare=written,
    )
