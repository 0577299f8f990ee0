import numpy as np
import polars as pl
import pytest

import woodlot
from woodlot.workflow.findings import gather
from woodlot.workflow.slices import shifted_columns, worst_slices


def noise(seed, n_rows=600):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "count": rng.poisson(1, n_rows),
            "shop": rng.choice(list("abcdef"), n_rows),
            "code": [f"c{number}" for number in rng.integers(0, 5000, n_rows)],
        }
    )


def run(table, y, **options):
    options = {"model": "tree", "mine": False, "folds": 3, "n_jobs": 1} | options
    return woodlot.run(table.with_columns(y=y), "y", **options)


def titles(remarks):
    return " | ".join(str(remark.title) for remark in remarks)


def test_a_planted_slice_is_found_once_with_its_own_error():
    table = noise(0).with_columns(twin=pl.col("shop") == "c").cast({"twin": pl.Int64})
    inside = table["twin"].to_numpy() == 1
    errors = (np.random.default_rng(1).random(600) < np.where(inside, 0.5, 0.1)).astype(float)
    [found] = worst_slices(table, errors)
    assert (found.column, found.group, found.n_rows) == ("shop", "c", inside.sum())
    assert found.error == pytest.approx(errors[inside].mean())


def test_chance_alone_rarely_gives_a_slice_or_a_shift():
    errors = (np.random.default_rng(99).random(600) < 0.2).astype(float)
    assert sum(bool(worst_slices(noise(seed), errors)) for seed in range(40)) <= 2
    assert sum(bool(shifted_columns(noise(seed), noise(seed + 50, 90))) for seed in range(40)) <= 2


def test_new_levels_and_missing_values_are_shifts():
    first_half = pl.int_range(pl.len()) < 300
    test = noise(1).with_columns(
        shop=pl.when(first_half).then("shop").otherwise(pl.lit("new")),
        size=pl.when(first_half).then("size"),
        count=pl.col("count").cast(pl.Float64),
    )
    shifts = {shift.column: shift for shift in shifted_columns(noise(0), test)}
    assert {name: shift.group for name, shift in shifts.items()} == {
        "shop": "new",
        "size": "(missing)",
    }
    assert (shifts["shop"].train_share, shifts["shop"].test_share) == (0, 0.5)
    assert shifts["shop"].distance == pytest.approx(0.5)


def test_a_model_at_chance_is_called_so():
    result = run(noise(0), np.random.default_rng(5).integers(0, 2, 600))
    page = gather(result)
    assert "not clearly better" in page.summary[0]
    assert page.checks[0].tone == "warning"
    assert "better columns" in page.advice[0].title
    assert "not clearly better" in result.report


def test_the_page_states_the_runs_own_figures_and_findings():
    table = noise(0).with_columns(copy=(pl.col("size") > 0).cast(pl.Int64))
    result = run(table, table["copy"], test=table.with_columns(pl.col("size") + 3), seed=7)
    page = gather(result)
    assert f"{result.scores['accuracy'].mean:.1%}" in page.summary[0]
    assert f"{result.baseline['accuracy'].mean:.1%}" in page.summary[0]
    assert page.summary[2].striptags().startswith("The audit left out copy, which would give")
    assert (page.roles["copy"], page.roles["size"]) == ("left out", "suspect")
    assert f"{result.outer.without_suspects.mean:.3f} without" in page.checks[0].text
    assert "--drop size" in page.advice[0].text
    assert [shift.column for shift in page.shifts] == ["size"]
    assert "test file differs" in titles(page.advice)
    assert page.sketch.root.question.startswith("size ≤")
    assert sum(bar.share for bar in page.column_bars) == pytest.approx(1)
    assert "--seed 7" in result.report


def test_the_same_run_gives_the_same_page():
    table = noise(0, 100)
    first, second = (run(table, table["size"] * table["count"]).report for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("n_rows", "classes", "options", "expected"),
    [
        (200, 2, {"folds": 0}, "There is no score"),
        (200, 2, {"folds": 1}, "a holdout of"),
        (200, 2, {"keep": ["shop"]}, "Kept on request"),
        (6, 2, {}, "Add rows of the rarest classes"),
        (300, 40, {}, "29 others"),
    ],
)
def test_unusual_runs_get_a_report(n_rows, classes, options, expected):
    y = pl.Series([f"class {row % classes}" for row in range(n_rows)])
    assert expected in run(noise(0, n_rows), y, **options).report
