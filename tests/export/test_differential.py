"""Python, DuckDB, PostgreSQL and ONNX Runtime give the same for every operation and layer."""

import importlib.util
import pkgutil
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from sklearn.base import clone

import woodlot as wl
from woodlot import features as f
from woodlot import models, runtime
from woodlot.export.onnx.lowering import OnnxLowering
from woodlot.export.sql import trees
from woodlot.export.sql.lowering import SqlLowering
from woodlot.related.table import key_formulas
from woodlot.runtime.dense import Dense, Networks
from woodlot.runtime.encoding import Encoding
from woodlot.runtime.events import Aggregate, History, Statistic
from woodlot.runtime.formulas import ALL_FUNCTIONS
from woodlot.runtime.layers import Blend, Clip, Layer, Link, Member, Scale
from woodlot.runtime.neighbours import Kernel, Space
from woodlot.runtime.operations import Compute, Operation, run
from woodlot.runtime.piecewise import Curves, Piecewise
from woodlot.runtime.program import Adjustment, Program
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slots import Slot
from woodlot.tables import Column, Schema

spec = importlib.util.spec_from_file_location(
    "checklist", Path(__file__).parents[1] / "features" / "test_step_checklist.py"
)
checklist = importlib.util.module_from_spec(spec)
spec.loader.exec_module(checklist)
TABLE, NUMBER, TEXT = checklist.TABLE, checklist.NUMBER, checklist.TEXT

AWKWARD_NOTES = [
    *['it\'s "12 kg" -- /* \\', "ΟΔΟΣ Σ. İstanbul", "3 kgé 5kg", "名前/4 h -2h", "straße 1,5 kg"],
    *["12:05 AM", "9:15 pmé", "a\tb  c", "Mrs. ǅ 1,23,456.7", "٣ h 7", "$code0$ %s :x", "x,,y, z"],
]
EXPRESSIONS = [
    'other % 2 + "^n.*$" / other',
    'CASE WHEN other / "^n.*$" > 1 OR other IS NULL THEN sqrt(other) ELSE -ln(other) END',
    'coalesce(other, 1) BETWEEN -1 AND 2 AND NOT "^n.*$" IN (1, -2, 3)',
    'pow(other, "^n.*$") + exp(other) * abs(floor(other)) - ceil(log10(other)) + log1p(other)',
    'round(other) + round(other / 3, 1) + sign(other) + least(other, "^n.*$", 2) + (other > 0)',
    'greatest(sqrt(other), 1) + cbrt(other) + log2(nullif("^n.*$", 2)) + sin(other / 1e290)',
    "upper(left(note, 3)) || right(note, -2) || lower(note) || length(note)",
    "note || other || greatest(other, 0)",
    "substr(note, 0, 3) || substr(note, 2) || split_part(note, ',', -1) || ltrim(note, 'a ')",
    "if(note LIKE '%k_' OR note ILIKE 'MR%', 'it''s \\', rtrim(note)) || (note < 'b')",
    "strpos(note, 'a') + starts_with(note, 'a') + ends_with(note, 'g') + regexp_like(note, '\\bm')",
    "try_cast(left(note, 2) AS INT) + try_cast(other AS BIGINT)",
    "year(day) + date_part('dow', day) + date_part('week', day) + (day > '2024-06-01')",
    "CAST(day AS DATE) - since",
]
PATTERNS = [
    r"(Mr|Mrs)",
    r"(.*?)\s",
    r"(a?)(?:a b)?",
    r"\b(\w{1,2}?)\w?\b",
    r"(?i)ſ[[:alpha:]]+|\d*$",
]
STEPS = [
    *checklist.STEPS,
    *map(f.Expression, EXPRESSIONS),
    *(f.Extract("note", pattern) for pattern in PATTERNS),
    f.FixedWidthBins("other", 0.1, labels=False),
    f.Cross([TEXT, NUMBER]),
    f.ImputeByModel([NUMBER, TEXT], using=["other", "day"]),
]
REFUSED_BY_DATABASES = (f.ApplyToColumns, f.ImputeByNeighbours)
REFUSED_BY_ONNX = (
    *REFUSED_BY_DATABASES,
    *(f.Extract, f.ExtractPrefix, f.ExtractNumber, f.ExtractQuantity, f.ClockTime, f.TextShape),
    *(f.WordOutcome, f.NgramOutcome, f.Recipe, f.Distance, f.ExtractCoordinate),
)
SCHEMA = Schema(
    tuple(
        Column(name, kind, whole=name == NUMBER, curly=True)
        for name, kind in zip(
            TABLE.columns, ["number", "text", "number", "text", "date", "date"], strict=True
        )
    )
)


@cache
def rows():
    drawn = []
    settings(max_examples=100, database=None)(
        given(checklist.ROWS)(lambda row: drawn.append(row))
    )()
    table = pl.concat([TABLE, pl.DataFrame(drawn, TABLE.schema)])
    awkward = TABLE.head(len(AWKWARD_NOTES)).with_columns(
        note=pl.Series(AWKWARD_NOTES), other=pl.int_range(pl.len()) / 10
    )
    return pl.concat([table, awkward])


def revealing(operations, features, **parts):
    """Return a program whose "probabilities" are the features, with a text's code in its place."""
    levels = tuple(
        tuple(one.drop_nulls().unique().sort()) if one.dtype == pl.String else None
        for one in features.values()
    )
    encoding, classes = Encoding(tuple(features), levels), np.arange(len(features))
    return Program(encoding, (), SCHEMA, tuple(operations), classes=classes, **parts)


def outputs_in(found, width):
    return found[:, -width:].cast(pl.Float64).to_numpy()


def is_beyond_onnx(step):
    return (
        isinstance(step, REFUSED_BY_ONNX)
        or (isinstance(step, f.Expression) and step.sql not in EXPRESSIONS[:4])
        or (isinstance(step, f.ExtractToken) and step.count > 1)
        or (isinstance(step, f.TextLength) and step.unit == "characters")
        or (isinstance(step, f.FixedWidthBins) and step.labels)
        or (isinstance(step, f.Cross) and "other" in step.columns)
    )


@pytest.fixture(scope="module", params=STEPS, ids=lambda step: type(step).__name__)
def step(request):
    return clone(request.param).fit(TABLE, checklist.Y)


def test_a_step_gives_the_same_features(step, engine):
    typed = SCHEMA.conform(rows())
    columns = run(step.operations_, typed.to_dict())
    refuses = (
        is_beyond_onnx(step) if engine.name == "onnx" else isinstance(step, REFUSED_BY_DATABASES)
    )
    features = {name: columns[name] for name in step.outputs() or [NUMBER]}
    program = revealing(step.operations_, features)
    if refuses:
        with pytest.raises(wl.WoodlotError, match=r"the feature ['\"].*--portable"):
            engine(program, typed)
    else:
        found = outputs_in(
            engine(program, typed if engine.name == "onnx" else rows()), len(features)
        )
        np.testing.assert_allclose(found, program.run(typed), 1e-9, 1e-9)


def test_every_statistic_of_related_events_is_the_same(database):
    rng, start = np.random.default_rng(0), datetime(2024, 1, 1)

    def some(values, size):
        return [values[at] for at in rng.integers(len(values), size=size)]

    days = [None, *(start + timedelta(hours=12 * step) for step in range(12))]
    table = rows().head(40).with_columns(day=pl.Series(some(days, 40)))
    orders = pl.DataFrame(
        {
            "who": some([None, 1.0, 2.0, 3.0, 4.0, 7.5], 300),
            "at": some(days, 300),
            "item": some([None, "a'", "B", "b", "名"], 300),
            "amount": some([None, 0.1, 0.2, -0.1, -0.3, 1e3], 300),
        }
    )
    items = pl.DataFrame({"item": ["00A'", "b.0", "名"], "price": [1.5, None, 4.0]})
    at = Slot("at", "date")
    code = key_formulas(["item"], loosely=True)
    price = History("items", code, code, (Aggregate("price", "last", Slot("price")),))
    aggregates = [
        Aggregate(f"{name} {window}", name, Slot("amount"), *window)
        for name in get_args(Statistic)
        for window in [(None, 0.0), (Slot(NUMBER), 0.5)][: 1 if name == "distinct" else 2]
    ]
    aggregates += [Aggregate("n", "count"), Aggregate("spent", "sum", Slot("price"))]
    aggregates += [Aggregate("latest", "last", Slot("item", "level"))]
    keys = (Slot("who", "value"),), (Slot(NUMBER, "value"),)
    history = History("orders", *keys, tuple(aggregates), at, Slot("day", "date"), (price,))
    kinds = {"at": "date", "item": "text"}
    frames = {"orders": orders, "items": items}
    related = {
        name: Schema(tuple(Column(one, kinds.get(one, "number")) for one in frame.columns))
        for name, frame in frames.items()
    }
    # As the probabilities of as many classes, all come out of one view.
    names = tuple(one.name for one in aggregates)
    levels = tuple(("B", "a'", "b", "名") if name == "latest" else None for name in names)
    program = Program(
        Encoding(names, levels),
        (),
        SCHEMA,
        (history,),
        classes=np.array(names),
        related=related,
        tables=Tables(frames),
    )

    found = database(program, table, **frames)

    for name, expected in zip(names, program.outputs(table).T, strict=True):
        np.testing.assert_array_equal(
            found[f"p_{name}"].cast(pl.Float64).to_numpy(), expected, name
        )


@cache
def training():
    rng = np.random.default_rng(1)
    X = pl.DataFrame(
        {
            "x": rng.normal(size=300),
            "few": rng.choice(["a'", 'b"', "名"], 300),
            "many": [f"level {at}" for at in rng.integers(70, size=300)],
            "gaps": pl.Series(np.where(rng.random(300) < 0.3, np.nan, rng.random(300))).fill_nan(
                None
            ),
        }
    )
    score = X["x"] + (X["few"] == "名") + X["gaps"].fill_null(2) + X["many"].str.ends_with("1")
    new = X.head(60).with_columns(
        x=pl.when(pl.int_range(60) % 7 > 0).then(pl.col("x") * 1.5),
        few=pl.Series(["unseen", None, *X["few"][2:60]]),
        many=pl.Series([*X["many"][2:60], "unseen", None]),
    )
    return X, (score + rng.normal(size=300) / 3).to_numpy(), new


@cache
def fitted(name):
    X, y, _ = training()
    classes = np.array(["lo'w", "mid", "高"])[np.digitize(y, [1, 2])]
    model, target = {
        "blend of amounts": (wl.AutoRegressor(metric="rmsle"), np.exp(y)),
        "blend of two classes": (wl.AutoClassifier(metric="f1"), y > 2.5),
        "forest": (wl.ForestClassifier(8, min_samples_leaf=3, random_state=0), classes),
        "stump": (wl.TreeRegressor(), np.ones(len(y))),
        "booster": (models.BoostingClassifier(max_iter=10), classes),
        "network": (models.PretrainedClassifier(pretrain=False, max_epochs=3), classes),
    }[name]
    return model.fit(X, target)


def assert_predicts_as_python(engine, program, table):
    found, expected = engine(program, table), program.outputs(table)
    np.testing.assert_allclose(found[:, -expected.shape[1] :].to_numpy(), expected, 1e-9, 1e-9)
    if program.classes is not None:
        assert found["prediction"].to_list() == program.predict(table).tolist()


@pytest.mark.parametrize(
    "name", ["blend of amounts", "blend of two classes", "forest", "stump", "booster", "network"]
)
def test_a_model_predicts_the_same(name, engine):
    assert_predicts_as_python(engine, fitted(name).program_, training()[2])


@pytest.mark.parametrize("name", ["forest", "stump", "booster"])
def test_a_table_of_nodes_predicts_the_same(name, database, monkeypatch):
    monkeypatch.setattr(trees, "MAX_NESTED_NODES", 0)

    assert_predicts_as_python(database, fitted(name).program_, training()[2])


@pytest.mark.parametrize("n_cells", [0, 3])
def test_kernels_and_networks_are_the_same(n_cells, engine):
    rng, (X, _, new) = np.random.default_rng(2), training()
    encoding = models.MatrixEncoder().fit(X).encoding
    knots = np.array([[-1.0, 0.5, 2], [0, 1, 2], [0.2, 0.2, 0.9]])
    curves = Curves.of(np.array([0, 1, 3]), knots, knots, np.array([0.0, -1, 0.3]))
    space = Space(curves, np.array([0, 0.7, 0]), 1.5, rng.random(3), smoothness=n_cells / 3)
    points = rng.integers(-1, 3, (3, 12)) + rng.random((3, 12)) * [[1], [0], [1]]
    centres = points[:, :n_cells] if n_cells else None
    kernel = Kernel(space, points, rng.normal(size=(12, 2)), np.ones(2), centres)
    vectors = replace(curves, values=rng.normal(size=(9, 4)), if_missing=rng.normal(size=(3, 4)))
    head = Dense(
        [rng.normal(size=(4, 3)), rng.normal(size=(3, 2))], [np.ones(3), np.ones(2)], "relu"
    )
    networks = Networks(
        (Piecewise(vectors, np.zeros(4)), Piecewise(vectors, np.ones(4))), (head, head)
    )
    blend = Blend((Member("kernel", (kernel,), 0.5), Member("networks", (networks,), 0.5)))

    assert_predicts_as_python(engine, Program(encoding, (blend,), classes=np.arange(2)), new)


def test_links_and_the_adjustment_are_the_same(engine):
    members = [Member(name, (Link(name),), 0.25) for name in ("identity", "root", "log", "log1p")]
    layers = Clip(-3, 2), Blend(tuple(members)), Scale(2.0, np.array([1.0]))
    program = replace(
        revealing([Compute({"factor": Slot(NUMBER)})], {"other": TABLE["other"]}),
        classes=None,
        layers=layers,
        adjustment=Adjustment("factor", ("other",)),
    )

    assert_predicts_as_python(engine, program, TABLE.drop_nulls(NUMBER))


def subclasses(kind):
    return {one for own in kind.__subclasses__() for one in (own, *subclasses(own))}


@pytest.mark.parametrize("lowering", [SqlLowering, OnnxLowering])
def test_everything_has_an_exporter_or_a_reason_against_one(lowering):
    for module in pkgutil.walk_packages(runtime.__path__, "woodlot.runtime."):
        importlib.import_module(module.name)
    operations, layers = (
        {kind for kind in subclasses(base) if kind.__module__.startswith("woodlot.")}
        for base in (Operation, Layer)
    )

    assert set(lowering.exporters.functions) == set(ALL_FUNCTIONS)
    assert set(lowering.exporters.operations) == operations
    assert set(lowering.exporters.layers) == layers
