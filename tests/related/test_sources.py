import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from datetime import datetime

import polars as pl
import psycopg
import pytest
import xlsxwriter

import woodlot as wl
from woodlot.tables.collection import declared_keys, named_tables
from woodlot.tables.formats.databases import without_password

TABLE = pl.DataFrame({"id": [1, 2], "amount": [1.5, None]})
SCRIPT = """
create table "my people" (id integer primary key, "na""me" text);
create table visits (who integer references "my people" (id), at timestamp, paid numeric(6, 2));
insert into "my people" values (2, 'Bo'), (1, 'Al');
insert into visits values (1, '2024-01-02 03:04:05', 1.25), (2, null, null);
"""


def read_all(related):
    return {
        name: wl.read_table(table.source, sheet=table.options.sheet)
        for name, table in named_tables(related).items()
    }


def test_folders_workbooks_and_named_files(tmp_path):
    TABLE.write_csv(tmp_path / "a.csv")
    TABLE.write_parquet(tmp_path / "b.parquet")
    (tmp_path / "c").mkdir()
    for at in range(2):
        TABLE[at].write_parquet(tmp_path / "c" / f"part-{at}.parquet")
    (tmp_path / "notes.md").write_text("no table")
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for sheet in "de":
            TABLE.write_excel(book, sheet)

    tables = read_all([tmp_path, f"f={tmp_path / 'a.csv'}"])

    assert sorted(tables) == list("abcdef")
    assert all(table.equals(TABLE) for table in tables.values())
    with pytest.raises(wl.WoodlotError, match="Two related tables are called 'a'"):
        named_tables([tmp_path, f"a={tmp_path / 'b.parquet'}"])
    with pytest.raises(wl.WoodlotError, match="needs a name"):
        named_tables([TABLE])


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
            connection.executescript(SCRIPT)
        return str(tmp_path / "shop.db")
    url = request.getfixturevalue("postgres_url")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("create database sources")
    with psycopg.connect(url := url.removesuffix("postgres") + "sources") as connection:
        connection.execute(SCRIPT)
    return url


def test_a_database_gives_its_tables_and_foreign_keys(database):
    tables = read_all(database)

    assert tables["my people"].rows(named=True)[0] == {"id": 1, 'na"me': "Al"}
    assert tables["visits"].rows() == [(1, datetime(2024, 1, 2, 3, 4, 5), 1.25), (2, None, None)]
    sources = {name: table.source for name, table in named_tables(database).items()}
    assert declared_keys(sources) == [("visits", ["who"], "my people", ["id"])]
    with pytest.raises(wl.WoodlotError, match="Did you mean 'visits'"):
        wl.read_table(f"{database}#visit")


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun#t/er:2"])
def test_a_wrong_password_reaches_no_message(postgres_url, password):
    server = postgres_url.rpartition("@")[2]
    for url in (f"tester:{password}@{server}", f"tester@{server}?password={password}"):
        with pytest.raises(wl.WoodlotError, match="authentication failed") as raised:
            wl.read_table(f"postgresql://{url}#visits")
        shown = "".join(traceback.format_exception(raised.value))
        assert "hun" not in shown
        assert "er2" not in shown


def test_only_the_password_is_hidden():
    assert without_password("postgresql://a:b@c:1/d#e") == "postgresql://a:***@c:1/d#e"
    assert without_password("postgresql://a@c:1/d") == "postgresql://a@c:1/d"
    assert without_password("C:/a:b@c.csv") == "C:/a:b@c.csv"


@pytest.mark.parametrize("before", [[], ["model.woodlot", "rows.csv"]])
def test_a_misplaced_address_shows_no_password(before):
    words = ["predict", *before, "postgresql://me:hunter2@127.0.0.1/shop", "rows.csv"]
    done = subprocess.run([sys.executable, "-m", "woodlot", *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert "me:***@" in done.stderr
    assert "hunter2" not in done.stderr
