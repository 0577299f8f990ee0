"""What every step promises, whatever it computes."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.base import clone

import woodlot as wl
from woodlot import features as f
from woodlot import selection
from woodlot.features.arithmetic import OPERATIONS
from woodlot.features.dates import PARTS
from woodlot.runtime.operations import Python, run
from woodlot.runtime.slots import NeedsBatch

# Polars reads both of these names as patterns.
NUMBER, TEXT = "^n.*$", "*"
RNG = np.random.default_rng(0)
NOTES = ["Mr. Smith, 12 kg", "2h 50m", "10:30 pm", "B/42", "-$1,200.50 a b", "1.234,5 x", None]
TABLE = pl.DataFrame(
    {
        NUMBER: [None, *RNG.integers(0, 9, 39).tolist()],
        TEXT: ["a", None, *RNG.choice(list("abc"), 38).tolist()],
        "other": RNG.normal(size=40),
        "note": [NOTES[row % len(NOTES)] for row in range(40)],
        "day": [datetime(2024, 1, 1) + timedelta(hours=211 * row) for row in range(40)],
        "since": [datetime(2020, 2, 29) + timedelta(days=row % 5) for row in range(40)],
    }
)
Y = TABLE["other"] > 0
STEPS = [
    f.Extract("note", r"(\w+)\."),
    f.Extract("note", r"[a-z]{2,}$|\d\b"),
    f.ExtractToken("note"),
    f.ExtractToken("note", -1, ","),
    f.ExtractToken("note", -2, count=2),
    f.ExtractToken(NUMBER, 2, ".", 3),
    f.ExtractPrefix("note", 3, upper=True),
    f.ExtractNumber("note"),
    f.ExtractNumber("note", -1, "kg", ","),
    f.ExtractQuantity("note", {"h": 60, "m": 1, "": 0.1}),
    f.ClockTime("note"),
    f.TextLength("note"),
    f.TextLength("note", "words"),
    f.TextShape("note"),
    f.HasWord("note", "mr"),
    *(f.DatePart("day", part) for part in PARTS),
    *(f.Arithmetic([NUMBER, "other", NUMBER], how) for how in OPERATIONS),
    f.Arithmetic(["day", "since"], "difference"),
    *(f.RowStatistic([NUMBER, "other", NUMBER], how) for how in ("trend", "range", "positives")),
    f.ExtractCoordinate("note", "longitude"),
    f.Distance([NUMBER, "other"], to=[1, 2.5]),
    f.Rotation([NUMBER, "other"], 30),
    f.GridCell([NUMBER, "other"], 0.1),
    f.AsCategory(NUMBER),
    f.Pairwise(),
    f.CountValue([NUMBER, TEXT]),
    f.CountValue([NUMBER, "other"], 3),
    f.CountValue([TEXT, "note"], "a"),
    f.Cross([TEXT, NUMBER, "other"]),
    f.Expression('other / 3 + length("*")'),
    f.GroupSize([TEXT, NUMBER]),
    f.GroupStatistic("since", "other", "max"),
    f.GroupStatistic(TEXT, NUMBER, compare="ratio"),
    f.GroupOutcome(NUMBER),
    f.NearbyOutcome("day", 2),
    f.NearbyOutcome(NUMBER, 1, TEXT),
    f.WordOutcome("note"),
    f.NgramOutcome("note"),
    f.NgramOutcome([TEXT, "note"]),
    f.MergeLevels(TEXT, {"ab": ["a", "b"]}, "rest"),
    f.MergeLevels(NUMBER, {"few": [1, 2]}),
    f.MergeRareLevels(min_rows=12),
    f.QuantileBins(NUMBER),
    f.FixedWidthBins(NUMBER, 3),
    f.OneHot([TEXT, NUMBER]),
    f.BinaryCodes(),
    f.OrdinalCodes(),
    f.Impute(),
    f.Impute(NUMBER, "mode", by=TEXT),
    f.ImputeByNeighbours([NUMBER, TEXT]),
    f.ImputeByModel([NUMBER, TEXT]),
    f.SelectColumns([TEXT, NUMBER]),
    f.DropColumns(TEXT),
    f.ApplyToColumns(f.OneHot(), TEXT),
    f.Recipe([f.ExtractNumber("note", name="size"), f.Impute("size")], drop=["note"]),
    selection.DropCorrelated(),
    selection.SelectByImportance(wl.ForestClassifier(10)),
    selection.SelectStepwise(wl.ForestClassifier(10), folds="oob", max_steps=2),
]
PIECES = [*"aA bMr.,:-$€()/\t\n\xa0éßµİ名→’", *"0123459", "kg", "pm", "h", "m", ".0", "mr", "10:30"]
NUMBERS = st.sampled_from([0.0, -0.0, 1e-5, 1e300]) | st.floats(-20, 20)
ROWS = st.fixed_dictionaries(
    {
        name: st.none() | values | st.sampled_from(TABLE[name].to_list())
        for name, values in {
            NUMBER: st.integers(-3, 12),
            TEXT: st.sampled_from(["d", "A", "1.0"]),
            "other": NUMBERS,
            "note": st.lists(st.sampled_from(PIECES), max_size=9).map("".join),
            "day": st.datetimes(),
            "since": st.datetimes(datetime(2020, 2, 27), datetime(2020, 3, 9)),
        }.items()
    }
)


@pytest.fixture(scope="module", params=STEPS, ids=lambda step: type(step).__name__)
def step(request):
    return clone(request.param).fit(TABLE, Y)


def test_the_checklist_has_every_step():
    """The step that needs a download has its own checks, in test_text_model.py."""
    public = [getattr(package, name) for package in (f, selection) for name in package.__all__]
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, f.Step)}

    # A step that reads related tables cannot be fitted alone, and is checked in tests/related.
    assert kinds - set(map(type, STEPS)) == {
        f.Step,
        f.Feature,
        f.RelatedAggregate,
        f.RelatedOutcome,
        f.EmbeddingOutcome,
    }


@settings(max_examples=6)
@given(st.lists(ROWS, min_size=12, max_size=12))
def test_each_operation_gives_a_row_what_it_gives_it_in_a_batch(step, rows):
    columns = pl.DataFrame(rows, schema=TABLE.schema).to_dict()

    for operation in step.operations_:
        before, columns = columns, run([operation], columns)
        for position in range(len(rows)):
            try:
                written = operation.on_row({name: one[position] for name, one in before.items()})
            except NeedsBatch:
                continue
            assert written == {name: columns[name][position] for name in operation.sources()}


def test_a_step_is_data_and_shows_what_it_learned(step):
    is_code = any(isinstance(operation, Python) for operation in step.operations_)

    assert is_code == isinstance(step, f.ApplyToColumns)
    assert step.learned().height
    assert {name for names in step.sources().values() for name in names} <= set(step.inputs())
    assert list(step.sources()) == step.outputs()


def test_a_row_is_the_same_alone_and_in_a_batch(step):
    batch = step.transform(TABLE)

    for position in range(3):
        alone = step.transform(TABLE.row(position, named=True))
        assert alone.rows() == batch[position].rows()
    assert step.transform(TABLE[:0]).schema == batch.schema
    assert batch.columns == step.get_feature_names_out().tolist()


def test_pandas_gives_the_same_values(step):
    frame = pd.DataFrame(TABLE.to_dict(as_series=False))

    made = clone(step).fit(frame, Y).transform(frame).to_pandas()

    pd.testing.assert_frame_equal(made, step.transform(TABLE).to_pandas(), check_dtype=False)


def test_a_step_survives_the_model_file(step, tmp_path):
    wl.save(step, tmp_path / "step.woodlot")

    for copy in (wl.load(tmp_path / "step.woodlot"), pickle.loads(pickle.dumps(step))):
        assert_frame_equal(copy.transform(TABLE), step.transform(TABLE))
        assert vars(copy).keys() >= {name for name in vars(step) if name.endswith("_")}


def test_a_missing_input_is_named(step):
    with pytest.raises(wl.WoodlotError, match="has no column"):
        step.transform({"unrelated": [1]})


def test_the_input_is_left_as_it_was(step):
    table, before = TABLE.clone(), TABLE.rows()

    step.transform(table)

    assert_frame_equal(table, pl.DataFrame(before, TABLE.schema, orient="row"))
