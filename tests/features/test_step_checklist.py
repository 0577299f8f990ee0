"""What every step for use by hand promises, whatever it computes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import woodlot as wl
from woodlot import features as f
from woodlot import selection

# Polars reads both of these names as patterns.
NUMBER, TEXT = "^n.*$", "*"
RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        NUMBER: [None, *RNG.integers(0, 9, 39).tolist()],
        TEXT: ["a", None, *RNG.choice(list("abc"), 38).tolist()],
        "other": RNG.normal(size=40),
    }
)
Y = TABLE["other"] > 0
STEPS = [
    f.MergeLevels(TEXT, {"ab": ["a", "b"]}, "rest"),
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
    f.Pairwise(),
    f.SelectColumns([TEXT, NUMBER]),
    f.DropColumns(TEXT),
    selection.DropCorrelated(),
    selection.SelectByImportance(wl.ForestClassifier(10)),
    selection.SelectStepwise(wl.ForestClassifier(10), folds="oob"),
]


@pytest.fixture(scope="module", params=STEPS, ids=lambda step: type(step).__name__)
def step(request):
    return clone(request.param).fit(TABLE, Y)


def test_a_row_is_the_same_alone_and_in_a_batch(step):
    batch = step.transform(TABLE)

    for position in range(3):
        alone = step.transform(TABLE.row(position, named=True))
        assert alone.rows() == batch[position].rows()
    assert step.transform(TABLE[:0]).schema == batch.schema
    assert batch.columns == step.get_feature_names_out().tolist()


def test_pandas_gives_the_same_values(step):
    frame = pd.DataFrame(TABLE.to_dict(as_series=False))

    made = clone(step).fit_transform(frame, Y).to_pandas()

    pd.testing.assert_frame_equal(made, step.transform(TABLE).to_pandas(), check_dtype=False)


def test_a_step_survives_the_model_file(step, tmp_path):
    wl.save(step, tmp_path / "step.woodlot")

    assert_frame_equal(wl.load(tmp_path / "step.woodlot").transform(TABLE), step.transform(TABLE))


def test_a_missing_input_is_named(step):
    with pytest.raises(wl.WoodlotError, match="has no column"):
        step.transform({"unrelated": [1]})


def test_the_input_is_left_as_it_was(step):
    table = TABLE.clone()

    step.transform(table)

    assert table.null_count().row(0) == (1, 1, 0)
    assert table.schema == TABLE.schema
