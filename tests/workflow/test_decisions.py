import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix

import woodlot as wl
from woodlot.tables import iter_tables
from woodlot.workflow import evaluate, prediction_table, predictions


def loans(n_rows, seed):
    rng = np.random.default_rng(seed)
    debt, plan = rng.normal(size=n_rows).round(2), rng.choice(["=basic", "plus"], n_rows)
    is_late = rng.random(n_rows) < 1 / (1 + np.exp(2.5 - 1.5 * debt - (plan == "plus")))
    columns = {"id": np.arange(n_rows) + 7, "debt": debt, "plan": plan}
    return pl.DataFrame(columns | {"late": np.where(is_late, "yes", "no")})


LATER = loans(1500, 1).with_columns(phone=pl.format("007{}", "id"))


@pytest.fixture(scope="module")
def result():
    return wl.run(loans(1200, 0), "late", cost=(1, 5), folds=2, mine=False)


def test_a_cost_sets_the_threshold_is_saved_and_is_scored(result, tmp_path):
    wl.save(result.model, tmp_path / "model.woodlot")
    model = wl.load(tmp_path / "model.woodlot")
    (_, false_alarms), (misses, _) = confusion_matrix(LATER["late"], model.predict(LATER))

    assert np.array_equal(model.predict(LATER) == "yes", model.predict_proba(LATER)[:, 1] > 1 / 6)
    assessment = evaluate(model, LATER)
    assert assessment.scores["cost"].mean == pytest.approx((false_alarms + 5 * misses) / 1500)
    is_late = (LATER["late"] == "yes").mean()
    assert assessment.baseline["cost"].mean == pytest.approx(min(5 * is_late, 1 - is_late))
    assert result.scores["cost"].high < result.baseline["cost"].mean
    assert "--cost 1,5" in result.command
    assert "cost per row is" in repr(result)
    assert json.loads(json.dumps(result.metrics))["threshold"] == pytest.approx(1 / 6)
    for title in ("Precision against recall", "Lift", "Cost by cut-off", "Acting on the top rows"):
        assert f"<h3>{title}</h3>" in result.report
    assert "could not be" not in result.report


def test_a_threshold_is_about_the_positive_class():
    model = wl.AutoClassifier("tree", positive="no", threshold=0.9).fit(loans(400, 0), "late")

    assert np.array_equal(model.predict(LATER) == "no", model.predict_proba(LATER)[:, 0] >= 0.9)


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("late", {"cost": (1, -5)}, "two numbers above 0"),
        ("late", {"cost": "1;5"}, "two numbers above 0"),
        ("late", {"threshold": 20}, "a probability"),
        ("late", {"cost": (1, 5), "threshold": 0.2}, "not both"),
        ("debt", {"cost": (1, 5)}, "regression, which has no cost"),
    ],
)
def test_a_decision_that_cannot_be_made_is_refused(target, settings, message):
    with pytest.raises(wl.WoodlotError, match=message):
        wl.run(loans(60, 0), target, **settings)


def test_the_top_rows_are_those_of_a_full_sort_in_any_batches(result, monkeypatch):
    proba = result.model.predict_proba(LATER)[:, 1]
    best = np.argsort(-proba.round(10), kind="stable")[:40]
    monkeypatch.setattr(iter_tables, "__defaults__", (None, 97))

    [listed] = predictions(result.model, LATER, top=40, reasons=2, carry=["Phone", "late"])

    assert listed.columns == [
        *("rank", "id", "phone", "late_given", "late", "p_yes", "reason_1", "reason_2")
    ]
    assert listed["phone"].to_list() == LATER["phone"][best].to_list()
    assert listed["p_yes"].to_numpy() == pytest.approx(proba[best])
    [first] = result.model.explain(LATER[int(best[0])]).reasons(0)[:1]
    assert listed["reason_1"][0] == (
        f"debt is {first.value}, which raises the probability by {first.contribution:.2g}"
    )


def test_pandas_gets_its_index_back(result):
    frame = LATER.to_pandas().set_axis([f"loan {row}" for row in range(1500)])

    every = prediction_table(result.model, frame, proba=True, reasons=1)
    top = prediction_table(result.model, frame, top=3)

    assert every.index.equals(frame.index)
    assert top.index.tolist() == every["p_yes"].nlargest(3).index.tolist()
    assert every["reason_1"].str.fullmatch(r"(debt|plan) is \S+, which \w+ the \w+ by \S+").all()


def test_features_print_as_a_table_also_after_loading(result, tmp_path):
    wl.save(result.model, tmp_path / "model.woodlot")

    lines = repr(wl.load(tmp_path / "model.woodlot").features_).splitlines()

    assert lines[2].split() == ["feature", "from", "importance", "sd"]
    assert lines[3].startswith("debt")
