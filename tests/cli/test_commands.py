import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from woodlot.cli import main
from woodlot.workflow.demo import write_demo

AWKWARD = "[red]<b>$x$|"


@pytest.fixture
def woodlot(monkeypatch, capsys, tmp_path):
    """Run a command line in a folder with a small table; return its status and two outputs."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    size = rng.integers(20, 200, 120)
    columns = {"id": range(1, 121), AWKWARD: size, "town": rng.choice(["Ely", "Rye"], 120)}
    price = (size * rng.lognormal(0, 0.3, 120)).round(1)
    pl.DataFrame(columns | {"price": price}).write_csv("homes.csv")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["woodlot", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


FIT = "fit homes.csv --target price --model tree --no-report"


def test_predict_in_a_new_process_prints_what_fit_wrote(woodlot, tmp_path):
    status, out, _ = woodlot("fit homes.csv --target Price --test homes.csv --folds 2")
    assert status == 0
    assert "Predicting price (regression) from 120 rows" in out
    assert AWKWARD in out
    names = {"model.woodlot", "recipe.toml", "metrics.json", "report.html", "predictions.csv"}
    assert {path.name for path in (tmp_path / "run").iterdir()} == names
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert set(metrics["cv"]["rmse"]) == {"mean", "sd", "low", "high"}
    assert metrics["cv"]["rmse"]["mean"] < metrics["baseline"]["rmse"]["mean"]
    assert [each["column"] for each in metrics["excluded"]] == ["id"]
    command = [sys.executable, "-m", "woodlot", "predict", "run/model.woodlot", "homes.csv"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert printed == (tmp_path / "run/predictions.csv").read_bytes()


def test_the_recorded_command_repeats_the_run(woodlot, tmp_path):
    woodlot(f"{FIT} --drop town --seed 3 --folds 2 --metric mae --no-mine --separator ,")
    first = json.loads((tmp_path / "run/metrics.json").read_text())
    woodlot(first["command"].removeprefix("woodlot") + " --no-report --out again")
    assert json.loads((tmp_path / "again/metrics.json").read_text()) == first


def test_the_commands_that_use_a_model(woodlot):
    woodlot(f"{FIT} --folds 0")
    files = "run/model.woodlot homes.csv"
    assert woodlot(f"predict {files} --interval 0.8 --output out.parquet")[:2] == (0, "")
    table = pl.read_parquet("out.parquet")
    assert table.columns == ["id", "price", "price_low", "price_high"]
    assert table.select(pl.col("price").is_between("price_low", "price_high").all()).item()
    scores = woodlot(f"evaluate {files} --by town --against run/model.woodlot --group id")[1]
    assert all(part in scores for part in ("RMSE", "calibration_gap", "no clear difference"))
    assert AWKWARD in woodlot(f"explain {files} --row 120")[1]
    assert woodlot(f"features {files}")[1].startswith(f"id,{AWKWARD},town")
    assert "It is an id" in woodlot("inspect homes.csv --target price")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "fit homes.csv --target prize",
            "homes.csv: The table has no column 'prize'. Did you mean",
        ),
        ("fit gone.csv --target price", "gone.csv"),
        ("fit empty.csv --target price", "empty.csv"),
        ("fit one.csv --target y", "one class"),
        (f"{FIT} --test one.csv", "no column"),
        (f"{FIT} --drop price", "cannot be dropped"),
        (f"{FIT} --out homes.csv", "not a folder"),
        (f"{FIT} --weight town", "Weights are numbers"),
        (f"{FIT} --group town --folds 5", "2 groups cannot fill 5 folds"),
        ("predict cut.woodlot homes.csv", "cut.woodlot"),
        ("predict run/model.woodlot homes.csv --proba", "no class probabilities"),
        ("predict run/model.woodlot homes.csv --output homes.csv", "is an input"),
        ("explain run/model.woodlot homes.csv --row 121", "1 to 120"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_nothing(woodlot, tmp_path, line, message):
    woodlot(f"{FIT} --folds 0 --no-mine")
    (tmp_path / "empty.csv").touch()
    (tmp_path / "one.csv").write_text("x,y\n1,a\n2,a\n3,a\n")
    (tmp_path / "cut.woodlot").write_bytes((tmp_path / "run/model.woodlot").read_bytes()[:-40])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    status, out, err = woodlot(line)
    assert (status, out, err.count("Error: ")) == (2, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_the_demo_finds_the_leaks_by_itself(woodlot, tmp_path):
    status, out, _ = woodlot("demo --out here")
    assert (status, out.startswith("$ woodlot fit here/train.csv")) == (0, True)
    metrics = json.loads((tmp_path / "here/run/metrics.json").read_text())
    assert {"boat", "body"} <= {each["column"] for each in metrics["excluded"]}
    assert "--group" not in out
    assert 0.76 < metrics["cv"]["accuracy"]["mean"] < 0.88


def test_help_imports_nothing_heavy():
    code = "import sys, woodlot.cli; print(*{'numpy', 'polars', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_the_examples_on_the_commands_page_run(woodlot, tmp_path):
    write_demo(tmp_path)
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text("utf-8")
    lines = re.findall(r"^woodlot (.*)", page, re.MULTILINE)
    assert len(lines) >= 6
    assert [woodlot(line)[0] for line in lines] == [0] * len(lines)


@pytest.mark.parametrize("scale", [1e200, -1e150, 1e-200])
def test_a_target_beyond_the_range_of_the_scores_is_refused(woodlot, scale):
    pl.read_csv("homes.csv").with_columns(pl.col("price") * scale).write_csv("homes.csv")
    status, _, message = woodlot(FIT)
    assert status == 2
    assert "from 1e-75 to 1e75" in message


def test_check_exits_with_its_verdict_and_writes_json_and_a_page(woodlot, tmp_path):
    woodlot(f"{FIT} --folds 0")
    homes = pl.read_csv("homes.csv")
    homes.with_columns(homes[AWKWARD] * 100).write_csv("changed.csv")

    same = woodlot("check run/model.woodlot homes.csv")
    changed = woodlot("check run/model.woodlot changed.csv --output c.json --output c.html")

    assert (same[0], same[1].splitlines()[-1][:7]) == (0, "Passed:")
    assert changed[0] == 1
    assert changed[1].splitlines()[-1].startswith(f"Failed: {AWKWARD} has changed")
    assert json.loads((tmp_path / "c.json").read_text())["columns"][0]["status"] == "failed"
    assert "&lt;b&gt;" in (page := (tmp_path / "c.html").read_text())
    assert AWKWARD not in page


def test_predict_imports_no_scikit_learn(woodlot):
    woodlot(f"{FIT} --folds 0")
    line = "-X importtime -m woodlot predict run/model.woodlot homes.csv --top 3 --reasons 1"

    ran = subprocess.run(
        [sys.executable, *line.split()], capture_output=True, text=True, check=True
    )

    assert len(ran.stdout.splitlines()) == 4
    assert "woodlot.runtime" in ran.stderr
    assert "sklearn" not in ran.stderr
