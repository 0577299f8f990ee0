import numpy as np
import polars as pl
import pytest

from woodlot.data.target import Target, class_position, guess_task, infer_task
from woodlot.errors import Notice, WoodlotError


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
        ([1.0, 2.0, -1e200], None, "from 1e-75 to 1e75"),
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


@pytest.mark.parametrize("n_rows", [200, 5_000])
@pytest.mark.parametrize(
    ("draw", "task"),
    [
        (lambda rng, n: rng.poisson(1, n), "regression"),
        (lambda rng, n: rng.poisson(3, n), "regression"),
        (lambda rng, n: rng.geometric(0.5, n), "regression"),
        (lambda rng, n: rng.poisson(4, n) * (rng.random(n) < 0.6), "regression"),
        (lambda rng, n: rng.choice(5, n, p=[0.1, 0.25, 0.35, 0.26, 0.04]) + 1, "multiclass"),
        (lambda rng, n: rng.integers(0, 4, n), "multiclass"),
        (lambda rng, n: rng.choice(3, n, p=[0.55, 0.28, 0.17]), "multiclass"),
        (lambda rng, n: rng.choice(6, n, p=[0.3, 0.2, 0.004, 0.1, 0.196, 0.2]) + 1, "multiclass"),
    ],
)
def test_samples_of_one_process_get_one_task(draw, task, n_rows):
    samples = (draw(np.random.default_rng(seed), n_rows) for seed in range(10))

    assert {infer_task(pl.Series(sample)) for sample in samples} == {task}


def test_the_guess_is_told_with_its_reason_and_option():
    sentence = guess_task(pl.Series([1, 2, 3] * 10)).sentence()

    assert all(part in sentence for part in ("multiclass", "1 to 3", "--task regression"))


def test_nearly_one_class_a_row_is_refused_unless_asked_for():
    y = pl.Series("size", [f"{n} ft {n % 12} in" for n in range(40)])

    with pytest.raises(WoodlotError, match=r"40 classes in 40 rows.*--task classification"):
        Target.of(y)
    with pytest.warns(Notice, match="40 classes in 40 rows"):
        assert Target.of(y, "classification").n_classes == 40
