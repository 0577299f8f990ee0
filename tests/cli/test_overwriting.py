"""No output replaces a related table that is read, however the table was named."""

import shutil

import numpy as np
import polars as pl
import pytest

import woodlot as wl
from woodlot.cli.app import app


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    income, town = rng.normal(size=100), rng.integers(0, 100, 300)
    homes = pl.DataFrame({"town": town, "rooms": town % 3, "price": income[town] + 9})
    towns = pl.DataFrame({"town": range(100), "income": income})
    (folder / "tables").mkdir()
    homes.write_csv(folder / "homes.csv")
    towns.write_ndjson(folder / "towns.json")
    for name in ("tables/towns.csv", "predictions.csv"):
        towns.write_csv(folder / name)
    model = wl.AutoRegressor("tree", like_these=True)
    model.fit(homes, "price", related={"towns": towns}, links=[wl.Link("towns", on="town")])
    wl.save(model, folder / "m.woodlot")
    return folder


@pytest.fixture
def woodlot(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "copy"))
    return lambda line: app(line.split(), standalone_mode=False)


@pytest.mark.parametrize(
    "line",
    [
        "predict m.woodlot homes.csv --related towns=tables/towns.csv --output tables/towns.csv",
        "predict m.woodlot homes.csv --related tables --output tables/towns.csv",
        "features m.woodlot homes.csv --related tables --output tables/towns.csv",
        "check m.woodlot homes.csv --related towns.json --output towns.json",
        "fit homes.csv --target price --related towns=predictions.csv --test homes.csv --out . "
        "--model tree --folds 0 --no-report",
    ],
)
def test_an_output_that_is_a_related_table_is_refused(woodlot, line):
    with pytest.raises(wl.WoodlotError, match="which is an input"):
        woodlot(line)


def test_predictions_beside_the_related_tables_can_be_written_again(woodlot):
    for _ in range(2):
        woodlot("predict m.woodlot homes.csv --related tables --output tables/out.csv")

    assert pl.read_csv("tables/out.csv").height == 300
