"""The commands as real processes, with streams that fail and signals that stop them."""

import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import woodlot as wl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs /dev/full and signals.")
WOODLOT = [sys.executable, "-m", "woodlot"]
PREDICT = [*WOODLOT, "predict", "model.woodlot"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pl.DataFrame({"Δx": [n % 7 for n in range(60)], "y": ["a", "b", "b"] * 20})
    rows.write_csv("rows.csv")
    wl.save(wl.AutoClassifier("tree", mine=False).fit(rows.drop("y"), rows["y"]), "model.woodlot")


def test_text_that_the_code_page_lacks_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = subprocess.run([*WOODLOT, "inspect", "rows.csv"], capture_output=True, check=True)
    assert rb"\u0394x" in done.stdout


@pytest.mark.parametrize("command", [[*PREDICT, "rows.csv"], [*WOODLOT, "--version"]])
def test_a_full_disk_is_one_message(command):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "Error: Cannot write the output: No space left on device.\n"
    assert done.returncode == 2


@pytest.mark.parametrize("command", [[*PREDICT, "rows.csv"], [*WOODLOT, "--version"]])
def test_a_closed_pipe_ends_a_command_in_silence(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_small_first_prediction_compiles_nothing_and_is_the_same(tmp_path):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"x": rng.normal(size=300), "shop": rng.choice(list("abcd"), 300)})
    odds = (
        rows["x"]
        + ((rows["x"].abs() > 1) & (rows["shop"] < "c")).cast(int) * 3
        + rng.logistic(size=300)
    )
    model = wl.AutoClassifier(mine=False).fit(rows, odds > 0)
    assert {"linear", "boosted trees"} <= {member.name for member in model.blend_.members}
    wl.save(model, "model.woodlot")
    rows.write_parquet("rows.parquet")

    command = [*PREDICT, "rows.parquet", "--proba", "--output", "out.parquet"]
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": "kernels"}, check=True)

    assert not list(tmp_path.rglob("*.nbc"))
    np.testing.assert_array_equal(pl.read_parquet("out.parquet")[:, -2:], model.predict_proba(rows))


def test_the_file_on_standard_input_is_not_overwritten(tmp_path):
    before = (tmp_path / "rows.csv").read_bytes()
    with (tmp_path / "rows.csv").open() as rows:
        command = [*PREDICT, "-", "--output", "rows.csv"]
        done = subprocess.run(command, stdin=rows, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "rows.csv").read_bytes()) == (2, before)
    assert "the file on standard input" in done.stderr


@pytest.mark.parametrize("stage", ["reading", "writing"])
def test_sigterm_leaves_no_copy_of_standard_input(stage, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*PREDICT, "-"], **pipes) as process:
        # More than a pipe holds, so the process is reading when this returns, and later blocks.
        process.stdin.write("Δx\n".encode() + b"1.5\n" * 400_000)
        if stage == "writing":
            process.stdin.close()
            process.stdout.readline()
        assert list(scratch.iterdir())
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert not list(scratch.iterdir())
