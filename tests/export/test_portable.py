"""A portable model exports, is small, and does not list its training rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import woodlot as wl
from woodlot import features as f
from woodlot.export import portable
from woodlot.runtime.encoding import Encoding
from woodlot.runtime.lookups import Lookup
from woodlot.runtime.operations import run
from woodlot.runtime.program import Program
from woodlot.tables import Schema


def table(n_rows, seed):
    """The price follows a number inside a text, and the owner, who has one or two rows."""
    rng = np.random.default_rng(seed)
    size, owner = rng.integers(1, 120, n_rows), rng.integers(0, 700, n_rows)
    luck = np.random.default_rng(0).normal(size=700)
    x = rng.normal(size=n_rows)
    return pl.DataFrame(
        {
            "engine": [f"{one}cc turbo" for one in size],
            "owner": [f"secret{one:x}z" for one in owner],
            "x": x,
            "price": size / 20 + 2 * luck[owner] + np.sin(3 * x),
        }
    )


def nodes_in(model):
    first_layers = (member.layers[0] for member in model.blend_.members)
    return sum(len(one.nodes) for layer in first_layers for one in getattr(layer, "ensembles", ()))


@pytest.fixture(scope="module")
def models():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(portable.MAX_NODES, "sql", 1_500)
        forms = None, "sql", "onnx"
        return {form: wl.AutoRegressor(portable=form).fit(table(700, 1), "price") for form in forms}


def test_a_portable_model_predicts_the_same_after_saving(models, engine, tmp_path):
    model = models["onnx" if engine.name == "onnx" else "sql"]
    wl.save(model, tmp_path / "model.woodlot")
    rows = table(60, 2)
    rows = rows.with_columns(rows["engine"].scatter([0, 1], ["999cc", None]))

    found = engine(wl.load(tmp_path / "model.woodlot"), rows)

    assert any(feature.sources == ("engine",) for feature in model.miner_.features_)
    np.testing.assert_allclose(found["prediction"], model.predict(rows), atol=1e-9)


def test_only_the_default_model_lists_its_rows_or_passes_the_size(models):
    for form, model in models.items():
        lookups = [one for one in model.program_.operations if isinstance(one, Lookup)]
        members = " ".join(member.name for member in model.blend_.members)

        assert any(one.keys.height > 350 for one in lookups) == (form is None)
        assert form is None or not ("Gaussian" in members or "forest" in members)
    # Boosting stops only at a check, every ten rounds.
    assert 0 < nodes_in(models["sql"]) < 2_000 < nodes_in(models[None])


def test_onnx_reads_a_new_number_from_its_place_and_looks_up_the_exceptions():
    texts = [*(f"B/{size}kg/P" for size in range(200)), "about 7 kg", None]
    step = f.ExtractNumber("text", name="size").fit(training := pl.DataFrame({"text": texts}))

    lookup, _ = operations = portable.portable_form(step.operations_, training, "onnx")

    new = pl.Series(["C/1234.5kg/S", "about 7 kg", "about 8 kg", None])
    assert run(operations, {"text": new})["size"].to_list() == [1234.5, 7, None, None]
    assert lookup.keys.rows() == [("about 7 kg",)]


def test_identical_rows_are_found_by_a_checksum_that_shows_none_of_them(engine):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        rng.normal(size=(50, 4)) * [1e9, 1, 1, 1e-9], schema=list("abcd")
    ).with_columns(
        a=pl.when(pl.col("b") > 0).then("a"),
        kind=pl.Series(["x", "y'", None, "z", "x"] * 10),
        day=pl.datetime(2024, 1, pl.int_range(50) % 9 + 1),
    )
    schema, rows = Schema.settle(rows)
    step = f.GroupOutcome(rows.columns, name="same").fit(rows[:40], rng.normal(size=40))
    exact = Program(Encoding(("same",), (None,)), (), schema, tuple(step.operations_))

    operations = portable.portable_form(step.operations_, rows[:40], "sql")

    found = engine(replace(exact, operations=tuple(operations)), rows)["prediction"]
    np.testing.assert_array_equal(found.to_numpy(), exact.predict(rows))
    assert not set(operations[-1].keys["0"]) & set(rows.select("a", "b", "c", "d").to_numpy().flat)


def test_onnx_refuses_the_default_model_by_its_feature(models, tmp_path):
    with pytest.raises(wl.WoodlotError, match=r"the feature .*--portable onnx"):
        wl.export_model(models[None], tmp_path / "model.onnx", to="onnx")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"portable": "java"}, "Choose sql or onnx"),
        ({"portable": "sql", "model": "forest"}, "neither a forest"),
        ({"portable": "sql", "text_model": "any"}, "text model cannot be exported"),
        (
            {"portable": "sql", "recipe": f.Recipe([f.GroupSize("owner")])},
            "same owner.*training rows",
        ),
        ({"portable": "onnx", "recipe": f.Recipe([f.TextShape("owner", "form")])}, "'form'.*ONNX"),
    ],
)
def test_what_cannot_be_portable_is_refused(settings, message):
    with pytest.raises(wl.WoodlotError, match=message):
        wl.AutoRegressor(mine=False, **settings).fit(table(100, 1), "price")
