import polars as pl
import pytest

from woodlot.tables import Schema, iter_tables, write_table
from woodlot.tables.layout import grid


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(grid, "_CHUNK_CELLS", 50)


def streamed(source, schema):
    batches = list(iter_tables(source, schema, batch_rows=64))
    assert all(len(cells) == len(typed) <= 64 for cells, typed in batches)
    return pl.concat([typed for _, typed in batches], how="vertical_relaxed")


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".parquet", ".jsonl", ".xlsx"])
def test_batches_add_up_to_the_table(tmp_path, ending):
    table = pl.DataFrame({"n": [*range(499), 0.5], "c": ["a", None] * 250}, strict=False)
    write_table(table, tmp_path / f"table{ending}")

    assert streamed(tmp_path / f"table{ending}", Schema.settle(table)[0]).equals(table)


def test_the_last_rows_can_settle_the_spelling_of_the_first(file):
    schema, _ = Schema.settle({"day": ["31/01/2024"], "n": ["1,234.5"]})
    path = file("day;n\n" + "01/02/2024;1,234\n" * 500 + "01/31/2024;2,5\n" * 5)

    typed = streamed(path, schema)

    assert typed.equals(schema.conform(path))
    assert (typed["day"][0].month, typed["n"][0]) == (1, 1.234)


def test_notices_count_the_whole_file_once(file, notices):
    schema, _ = Schema.settle({"c": ["a", "a"], "n": [1, 500]})
    rows = "".join(f"{'new' if n % 100 == 99 else 'a'},{n}\n" for n in range(500))

    typed = streamed(file(f"c,n\n{rows}Total,{sum(range(500))}\n"), schema)

    assert len(typed) == 500
    total, unseen = notices
    assert "Total" in total
    assert "5 cells" in unseen
    assert "row 100" in unseen
