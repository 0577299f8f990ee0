import json
import re

import numpy as np
import polars as pl
import pytest

import woodlot as wl

QUICK = {"model": "forest", "mine": False, "report": False}


def orders(key="customer", n_keys=150):
    """Five orders a customer, whose label is a coin flip."""
    rng = np.random.default_rng(0)
    who = np.arange(5 * n_keys) % n_keys
    columns = {key: [f"K{each}" for each in who], "age": rng.normal(size=n_keys)[who]}
    return pl.DataFrame(
        columns | {"x": rng.random(len(who)), "y": rng.integers(2, size=n_keys)[who]}
    )


def oversampled():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"a": rng.random(400), "b": rng.random(400), "y": rng.random(400) < 0.15})
    return pl.concat([table, table.filter("y").sample(280, with_replacement=True, seed=0)])


@pytest.mark.parametrize(("table", "kind"), [(orders(), "subject"), (oversampled(), "copies")])
def test_noise_scores_at_chance_although_rows_give_each_other_away(table, kind):
    result = wl.run(table, "y", **QUICK)
    both = result.outer.dependence
    assert (both.kind, both.headline) == (kind, "unrelated")
    assert result.scores["roc_auc"].mean < 0.62
    assert both.unrelated.scores == result.scores
    assert both.like_these.scores["roc_auc"].mean > 0.85


def test_both_figures_stand_side_by_side_in_every_output(tmp_path):
    result = wl.run(orders(), "y", out=tmp_path, **QUICK | {"report": True})
    both = json.loads((tmp_path / "metrics.json").read_text())["dependence"]
    for way in (both["unrelated"], both["like_these"]):
        figure = re.escape(f"{way['scores']['accuracy']['mean']:.3f}")
        for text in (str(result), result.report):
            assert re.search(rf"{figure} \([\d. to]+\) {way['applies']}", text)
    assert both["unrelated"]["applies"] == "for a new customer"


def test_a_random_walk_is_scored_on_later_months():
    rng, month = np.random.default_rng(0), np.arange(600) // 5
    y = rng.normal(size=120).cumsum()[month] + 0.1 * rng.normal(size=600)
    table = pl.DataFrame({"year": 2010 + month // 12, "month": 1 + month % 12, "y": y})
    outer = wl.run(table, "y", **QUICK).outer
    assert outer.method == "5-fold cross-validation, forward in year, month"
    assert outer.scores["rmse"].mean > 3 * outer.dependence.like_these.scores["rmse"].mean


@pytest.mark.parametrize(("key", "like_these"), [("customer", True), ("brand", False)])
def test_the_random_split_leads_for_a_category_or_on_request(key, like_these):
    result = wl.run(orders(key), "y", like_these=like_these, **QUICK)
    assert result.outer.method == "5-fold cross-validation"
    assert result.scores["roc_auc"].mean > 0.85
    assert result.outer.dependence.unrelated.scores["roc_auc"].mean < 0.7
    assert ("--like-these" in result.command) == like_these


def test_the_second_score_takes_one_fit_and_none_on_independent_rows():
    def n_fits(table):
        totals = []
        wl.run(table, "y", progress=lambda _, done, total: totals.append(total), **QUICK)
        return max(totals)

    assert (n_fits(oversampled()), n_fits(oversampled().head(400))) == (6, 5)


def test_more_folds_than_subjects_are_no_error():
    table = pl.concat([orders("patient", 8).with_columns(pl.col("x") + n) for n in range(4)])
    assert wl.run(table, "y", folds=10, **QUICK).outer.n_folds == 8


def test_an_id_that_repeats_stays_a_feature():
    rng, store = np.random.default_rng(0), np.arange(300) % 10
    y = rng.normal(size=10)[store] + 0.1 * rng.normal(size=300)
    table = pl.DataFrame({"store": [f"S{each}" for each in store], "x": rng.random(300), "y": y})
    result = wl.run(table, "y", id="store", test=table, **QUICK)
    assert result.scores["r2"].mean > 0.9
    assert result.predictions.columns[0] == "store"
