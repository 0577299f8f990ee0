import json
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import woodlot as wl
from woodlot.storage.classes import MODULE_OF, class_named, name_of

SAVED = Path(__file__).with_name("saved")
MAKE = runpy.run_path(str(SAVED / "make.py"))
outputs = MAKE["outputs"]


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.woodlot")), ids=lambda path: path.stem)
def test_a_model_saved_earlier_gives_what_it_gave_then(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    rows = wl.read_table(path.with_name("rows.csv"))

    model = wl.load(path)
    given = outputs(model, expected["method"], rows)
    wl.save(model, tmp_path / "again.woodlot")

    close = [pytest.approx(v, rel=1e-9) if type(v) is float else v for v in expected["outputs"]]
    assert given == close
    assert outputs(wl.load(tmp_path / "again.woodlot"), expected["method"], rows) == given


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/recipe.toml")), ids=lambda p: p.parent.name)
def test_a_recipe_saved_earlier_opens_whole_and_makes_its_features(path):
    written = tomllib.loads(path.read_text(encoding="utf-8"))
    table, _, amount = MAKE["make_table"]()
    related = {"times": table["day"], "related": {"events": MAKE["make_events"]()}}

    recipe = wl.features.Recipe.read(path)
    miner = wl.FeatureMiner(recipe=path).fit(table, amount, **(related if recipe.links else {}))

    assert tomllib.loads(recipe.to_toml())["feature"] == written["feature"]
    assert {entry["name"] for entry in written["feature"] if "name" in entry} <= {
        name for step in miner.recipe_.steps_ for name in step.outputs()
    }


def test_every_listed_class_exists_where_it_is_listed():
    assert [name_of(class_named(name)) for name in MODULE_OF] == list(MODULE_OF)


@pytest.mark.parametrize(
    "name",
    ["auto-classifier", "auto-regressor", "forest-classifier", "network-regressor", "selectors"],
)
def test_a_program_predicts_as_its_model_does_from_a_frame_a_file_or_a_dict(name, tmp_path):
    path, rows = SAVED / "format-1" / f"{name}.woodlot", SAVED / "format-1" / "rows.csv"
    model, table = wl.load(path), wl.read_table(rows)
    wl.save(model, tmp_path / "again.woodlot")
    expected = [
        pytest.approx(v, rel=1e-12) if type(v) is float else v
        for v in model.predict(table).tolist()
    ]

    for program in map(wl.load_program, (path, tmp_path / "again.woodlot")):
        assert program.predict(table).tolist() == expected
        assert program.predict(rows).tolist() == expected
        assert [program.predict(row)[0] for row in table.to_dicts()] == expected


def test_a_file_without_a_program_says_so():
    with pytest.raises(wl.WoodlotError, match=r"holds no program.*woodlot.load"):
        wl.load_program(SAVED / "format-1" / "steps.woodlot")


def test_a_program_needs_no_scikit_learn_and_nothing_that_trains(tmp_path):
    old = SAVED / "format-1" / "auto-classifier.woodlot"
    wl.save(wl.load(old), tmp_path / "new.woodlot")
    script = f"""
import sys, woodlot as wl
for path in {[str(old), str(tmp_path / "new.woodlot")]!r}:
    wl.load_program(path).predict({str(old.with_name("rows.csv"))!r})
print(*sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)

    packages = ["features", "models", "blend", "mining", "auto", "trees.grow", "trees.boosting"]
    unwanted = ("sklearn", "pandas", *(f"woodlot.{name}" for name in packages))
    assert [name for name in ran.stdout.split() if name.startswith(unwanted)] == []


@pytest.mark.skipif(sys.platform != "linux", reason="Forking with threads is sound only there.")
def test_a_process_may_load_models_and_then_fork():
    script = f"""
import glob, os, signal, polars as pl, woodlot as wl
models = [wl.load(path) for path in glob.glob({str(SAVED / "*" / "*.woodlot")!r})]
if os.fork():
    raise SystemExit(os.wait()[1] != 0)
signal.alarm(30)
pl.DataFrame({{"a": range(100_000)}}).group_by(pl.col("a") % 7).len()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_estimator_and_step_can_be_saved():
    packages = (wl, wl.features, wl.models, wl.selection)
    public = [getattr(package, name) for package in packages for name in package.__all__]
    estimators = [k for k in public if isinstance(k, type) and issubclass(k, BaseEstimator)]

    # Those two are bases for a user's own steps.
    assert {kind.__name__ for kind in estimators if not name_of(kind)} == {"Feature", "Step"}
