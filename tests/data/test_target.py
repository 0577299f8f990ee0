import polars as pl
import pytest

from woodlot.data.target import Target, class_position, infer_task
from woodlot.errors import WoodlotError


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b"], "binary"),
        ([2.5, 7.0], "binary"),
        (["a", "b", "c"], "multiclass"),
        ([0, 1, 2] * 10, "multiclass"),
        ([0, 1, 2], "regression"),
        ([10, 20, 50] * 10, "regression"),
    ],
)
def test_the_task_is_inferred(values, task):
    assert infer_task(pl.Series(values)) == task


@pytest.mark.parametrize("values", [["b", "a", "b"], [True, False, True], [7, 3, 7]])
def test_codes_lead_back_to_the_labels(values):
    target = Target.of(pl.Series(values))
    assert target.classes[target.values].tolist() == values


@pytest.mark.parametrize(
    ("values", "task", "message"),
    [
        (["a", "a"], None, "one class"),
        ([1.0, float("nan"), 2.0], None, "missing in 1 row, first in row 2"),
        (["1", "x"], "regression", "'x' in row 2"),
        ([1, 2, 3], "binary", "not binary"),
        (list(range(1001)), "classification", "limit is 1,000"),
    ],
)
def test_an_unusable_target_is_refused(values, task, message):
    with pytest.raises(WoodlotError, match=message):
        Target.of(pl.Series("y", values), task)


def test_a_class_is_found_in_another_spelling():
    assert class_position(Target.of(pl.Series(["No", "Yes"])).classes, " yes") == 1
    assert class_position(Target.of(pl.Series([0, 1])).classes, "0.0") == 0
