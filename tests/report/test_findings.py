import numpy as np
import polars as pl
import pytest
from markupsafe import Markup, escape

import woodlot
from woodlot import features
from woodlot.cli.terminal import show_run
from woodlot.report.findings import CHECKS, Finding, findings, stored_values
from woodlot.report.shifts import shifted_columns
from woodlot.report.slices import worst_slices
from woodlot.report.wording import code, listed, phrase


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


def page_text(result):
    return Markup(result.report).striptags()


def test_a_phrase_is_plain_text_and_escaped_html():
    made = phrase("Drop {} with {}.", listed(["<a>", "{b}"]), code("--drop", "x y"))
    assert made == "Drop <a> and {b} with --drop 'x y'."
    assert Markup(escape(made)).striptags() == made
    assert "&lt;a&gt;</bdi>" in escape(made)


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
    for text in (str(result), page_text(result)):
        assert "not clearly better" in text
        assert "better columns" in text


def test_python_and_the_page_state_the_same_figures_and_findings():
    table = noise(0).with_columns(copy=(pl.col("size") > 0).cast(pl.Int64))
    result = run(table, table["copy"], test=table.with_columns(pl.col("size") + 3), seed=7)
    page = page_text(result)
    found = [each for each in findings(result, CHECKS) if each.place != "page"]
    for text in (str(result), page):
        assert f"accuracy is {result.scores['accuracy'].mean:.3f}" in text
        assert f"gives {result.baseline['accuracy'].mean:.3f}" in text
        assert f"{result.outer.without_suspects.mean:.3f} without" in text
        assert "Left out copy as a leak" in text
        assert "--keep" in text
        assert "--drop size" in text
        assert "differs from the training file in size" in text
        assert all(part in text for each in found for part in (each.evidence, each.advice))
    assert all(part in page for part in ("copy left out", "size suspect", "size ≤", "--seed 7"))


def everywhere(result, capsys):
    show_run(result)
    return [capsys.readouterr().out, str(result), page_text(result)]


def test_a_new_finding_is_one_function_and_one_entry(tmp_path, capsys):
    CHECKS.append(lambda run: [Finding("Mind the gap", "It is wide.", place="lead")])
    try:
        texts = everywhere(run(noise(0, 60), noise(0, 60)["size"] > 0, out=tmp_path), capsys)
    finally:
        CHECKS.pop()
    for text in texts:
        assert text.index("not seen") < text.index("Mind the gap. It is wide.") < text.index("F1")


@pytest.mark.parametrize("metric", [None, "accuracy"])
def test_a_rare_class_is_judged_by_its_ranking_and_named(tmp_path, capsys, metric):
    table = noise(0, 2500).select("size")
    is_fraud = np.random.default_rng(1).random(2500) < 1 / (
        1 + np.exp(3.6 - table["size"].to_numpy())
    )
    y = np.where(is_fraud, "fraud", "legit")
    result = run(table, y, out=tmp_path, positive="fraud", metric=metric, model="forest")
    assert result.scores["accuracy"].low < result.baseline["accuracy"].mean
    assert result.metrics["positive"] == "fraud"
    for text in everywhere(result, capsys):
        assert f"the model's ROC AUC is {result.scores['roc_auc'].mean:.3f}" in text
        assert "not clearly" not in text
        assert f"fraud is {result.scores['lift'].mean:.1f} times as common" in text
        assert "F1 (class fraud)" in text
        assert "average precision (class fraud)" in text


def test_the_task_is_told_and_names_send_no_escape_codes(tmp_path, capsys):
    table = noise(0, 60).rename({"size": "\x1b[2Jsize"})
    y = np.where(table[:, 0] > 0, "\x1b]0;yes\x07", "\x9b1mno")
    result = run(table, y, out=tmp_path)
    terminal, python, page = everywhere(result, capsys)
    assert all("--task regression" in text for text in (terminal, python, page))
    assert not {"\x1b", "\x07", "\x9b"} & set(terminal + python)
    assert "\\x1b[2Jsize" in python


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


def stored(result):
    return " ".join(each.evidence for each in stored_values(result))


def test_rows_that_overlapping_cells_store_twice_are_counted_once():
    table = noise(0, 2_500).select("size", "count")
    result = run(table, np.sin(3 * table["size"]), model="auto", folds=1)
    assert "the features of up to 2,500 training rows" in stored(result)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (features.NearbyOutcome("size"), "It predicts with values of size."),
        (features.ImputeByNeighbours(["size"]), "It predicts with values of size and count."),
        (features.QuantileBins("size", 3), ""),
    ],
)
def test_steps_that_store_single_values_are_named(step, expected):
    table = noise(0, 200).select("size", "count")
    y = table["size"] + table["count"] + np.random.default_rng(1).normal(size=200)
    assert stored(run(table, y, recipe=features.Recipe([step]))) == expected
