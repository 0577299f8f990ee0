import json
from datetime import date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from woodlot import WoodlotError, read_table
from woodlot.tables import read_cells
from woodlot.tables.partitions import Partitions, read_partition


def write(folder, parts):
    for name, values in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": values}).write_parquet(folder / name)
    return folder


def read(folder):
    """Return the cells, which the partitions must add up to."""
    cells = read_cells(folder)
    assert pl.concat(map(read_partition, Partitions.of(folder).parts)).equals(cells)
    return cells


def commit(folder, version, *actions):
    (folder / "_delta_log").mkdir(exist_ok=True)
    (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_parts_are_found_by_their_content_and_come_in_natural_order(tmp_path):
    parts = {"p2": [2], "p10.pq": [10], "p1.parquet/0.parquet": [1], "_temporary/p.parquet": [0]}
    folder = write(tmp_path / "orders.parquet", parts)
    (folder / "README").write_text("Orders")

    assert read(folder)["x"].to_list() == [1, 2, 10]
    (folder / "p3.parquet").write_bytes(b"")
    with pytest.raises(WoodlotError, match="Parquet"):
        read_table(folder)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pl.Series([1], dtype=pl.Int8), [2**40], [1, 2**40]),
        ([1], [2.5], [1, 2.5]),
        (pl.Series([0.1], dtype=pl.Float32), [0.1], [0.1, 0.1]),
        ([2**53 + 1], [0.5], [str(2**53 + 1), "0.5"]),
        ([7], ["A7"], ["7", "A7"]),
        (pl.Series(["a"], dtype=pl.Categorical), ["b"], ["a", "b"]),
        ([date(2024, 1, 2)], [datetime(2024, 1, 2, 3)], [datetime(2024, 1, 2, h) for h in (0, 3)]),
        ([None], ["a"], [None, "a"]),
        (pl.Series([None], dtype=pl.Float64), [date(2024, 1, 2)], [None, date(2024, 1, 2)]),
        (pl.Series([None], dtype=pl.String), [True], [None, True]),
        (pl.Series([], dtype=pl.String), [1], [1]),
    ],
)
def test_types_widen_to_hold_every_part(tmp_path, first, second, expected):
    assert read(write(tmp_path, {"0": first, "1": second}))["x"].to_list() == expected


def test_only_folders_inside_the_data_set_give_columns(tmp_path):
    parts = {
        "month=10/zip=02134/town=New%20York/0": [2],
        "month=9/zip=90210/town=__HIVE_DEFAULT_PARTITION__/0": [1],
    }
    folder = write(tmp_path / "run=7" / "x=3", parts)

    assert read(folder).rows() == [(1, 9, "90210", None), (2, 10, "02134", "New York")]
    assert read(folder / next(iter(parts))).columns == ["x"]


def test_columns_may_change_order_but_another_table_is_refused(tmp_path):
    pl.DataFrame({"a": [1], "b": [2]}).write_parquet(tmp_path / "0")
    pl.DataFrame({"b": [4], "a": [3]}).write_parquet(tmp_path / "1")
    pd.DataFrame({"a": [5], "b": [6]}, index=["i"]).to_parquet(tmp_path / "2")
    assert read(tmp_path).rows() == [(1, 2), (3, 4), (5, 6)]

    pl.DataFrame({"a": [5]}).write_parquet(tmp_path / "other")
    with pytest.raises(WoodlotError, match="'other' lacks the column 'b'"):
        read_table(tmp_path)


@pytest.mark.parametrize("offset", ["+05:30", "-03:30", "-08:00"])
def test_a_fixed_offset_reads_as_its_csv_does(tmp_path, offset):
    table = pd.DataFrame({"at": pd.to_datetime([f"2024-01-31 23:45{offset}", None]), "n": [1, 2]})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_csv(tmp_path / "t.csv", index=False)

    assert read_table(tmp_path / "t.parquet").rows() == read_table(tmp_path / "t.csv").rows()


@pytest.mark.skipif(not hasattr(pl, "Extension"), reason="This Polars cannot open such a file.")
def test_a_pandas_period_is_read_as_its_start(tmp_path):
    moments = pd.DatetimeIndex(["1961-02-03 04:05:06", "2024-11-30 23:59:59", None])
    frequencies = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min", "s"]
    table = pd.DataFrame({frequency: moments.to_period(frequency) for frequency in frequencies})
    table.to_parquet(tmp_path / "t.parquet")

    for column in read_table(tmp_path / "t.parquet"):
        assert column.to_list() == [*table[column.name].dt.start_time[:2], None], column.name
    plain = table[["Q", "M", "W", "W-WED", "D"]]
    for source in (plain, pa.Table.from_pandas(plain)):
        assert read_table(source).equals(read_table(tmp_path / "t.parquet")[[*plain]])


def test_a_delta_table_is_its_last_version(tmp_path):
    folder = write(tmp_path / "table", {"k=1/old": [0], "k=1/a b": [1], "k=2/c": [2], "stray": [9]})
    commit(folder, 0, {"add": {"path": "k=1/old"}}, {"add": {"path": "k=2/c"}})
    commit(folder, 1, {"add": {"path": "k=1/a%20b"}}, {"remove": {"path": "k=1/old"}})

    assert read(folder).rows() == read(tmp_path).rows() == [(1, 1), (2, 2)]
    assert read(folder / "k=1").rows() == [(1,)]

    (folder / "_delta_log" / f"{0:020}.json").unlink()
    with pytest.raises(WoodlotError, match="Delta table whose log has gaps"):
        read_table(folder)
    added = pl.DataFrame({"add": [{"path": "k=1/old"}, None, {"path": "k=2/c"}]})
    added.write_parquet(folder / "_delta_log" / f"{0:020}.checkpoint.parquet")
    assert read(folder).rows() == [(1, 1), (2, 2)]


def test_rows_that_other_files_mark_as_deleted_are_not_read(tmp_path):
    delta, iceberg = (write(tmp_path / name, {"a": [1, 2]}) for name in ("delta", "iceberg"))
    commit(delta, 0, {"add": {"path": "a"}})
    marked = {"path": "a", "deletionVector": {"cardinality": 1}}
    commit(delta, 1, {"add": marked}, {"remove": {"path": "a"}})
    (iceberg / "metadata").mkdir()
    (iceberg / "metadata" / "v1.metadata.json").write_text("{}")

    with pytest.raises(WoodlotError, match="Delta table with deletion vectors"):
        read_table(delta)
    with pytest.raises(WoodlotError, match="Iceberg"):
        read_table(iceberg)
