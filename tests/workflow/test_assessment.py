import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import woodlot as wl
from woodlot.workflow import evaluate


def customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n_rows))
    region = rng.choice(["north", "south", None], n_rows, p=[0.6, 0.3, 0.1])
    amount = 2 * a + 2 * (region == "south") + rng.normal(size=n_rows)
    left = np.where(amount > 1.5, "gone", "stayed")
    return pl.DataFrame({"a": a, "b": b, "region": region.tolist(), "amount": amount, "left": left})


TRAIN, NEW = customers(300, 0), customers(600, 1)


def fitted(columns, y):
    kind = wl.AutoRegressor if y.dtype.is_float() else wl.AutoClassifier
    return kind("tree", mine=False, keep=columns).fit(TRAIN[columns], y)


@pytest.fixture(scope="module")
def model():
    return fitted(["a"], TRAIN["left"])


def test_subgroups_of_a_column_that_is_no_feature_match_scikit_learn(model):
    south = NEW.filter(region="south")
    actual, proba = south["left"].to_numpy(), model.predict_proba(south)
    code = model.positive_
    is_positive, is_called = (x == model.classes_[code] for x in (actual, model.predict(south)))

    subgroups = evaluate(model, NEW, by="Region").subgroups

    assert [group.name for group in subgroups.groups] == ["north", "south", "(missing)"]
    assert subgroups["south"].n_rows == south.height
    assert {name: score.mean for name, score in subgroups["south"].scores.items()} == pytest.approx(
        {
            "log_loss": metrics.log_loss(actual, proba),
            "accuracy": np.mean(is_positive == is_called),
            "roc_auc": metrics.roc_auc_score(is_positive, proba[:, code]),
            "precision": is_positive[is_called].mean(),
            "false_negative_rate": 1 - is_called[is_positive].mean(),
            "false_positive_rate": is_called[~is_positive].mean(),
            "calibration_gap": proba[:, code].mean() - is_positive.mean(),
        }
    )


def test_a_subgroup_that_is_predicted_too_low_stands_out():
    subgroups = evaluate(fitted(["a"], TRAIN["amount"]), NEW, by="region").subgroups
    north, south = (subgroups[name].scores["calibration_gap"] for name in ("north", "south"))
    assert south.high < 0 < north.low


def test_a_file_gives_the_subgroups_of_its_frame_and_numbers_come_in_ranges(model, tmp_path):
    unanswered = NEW.head(9).with_columns(left=None)
    pl.concat([unanswered, NEW], how="vertical_relaxed").write_csv(tmp_path / "new.csv")
    with pytest.warns(UserWarning, match="9 rows without a target"):
        from_file = evaluate(model, tmp_path / "new.csv", by="b").subgroups
    assert from_file.table.equals(evaluate(model, NEW, by="b").subgroups.table)
    assert [group.n_rows for group in from_file.groups] == [120] * 5


def test_a_subgroup_of_one_row_or_one_class_claims_nothing(model):
    table = NEW.with_columns(team=pl.Series(["alone"] + ["rest"] * 599))
    alone = evaluate(model, table, by="team").subgroups["alone"].scores
    assert (alone["accuracy"].low, alone["accuracy"].high) == (0, 1)
    assert "roc_auc" not in evaluate(model, NEW, by="left").subgroups["gone"].scores


def test_the_comparison_is_paired_and_has_a_verdict():
    good, poor = (fitted([name], TRAIN["amount"]) for name in "ab")
    ours, theirs = (np.abs(each.predict(NEW) - NEW["amount"].to_numpy()) for each in (good, poor))
    low, high = stats.ttest_rel(theirs, ours).confidence_interval()

    result = evaluate(good, NEW, against=poor)

    gain = result.comparison.gains["mae"]
    assert (gain.low, gain.high) == pytest.approx((low, high), abs=0.15 * (high - low))
    assert "clearly better than the other in RMSE" in str(result)
    assert evaluate(poor, NEW, against=good).comparison.verdict == "worse"


def test_copies_of_a_groups_rows_do_not_narrow_the_interval(model):
    once = NEW.with_row_index("person")
    plain = evaluate(model, once).scores["accuracy"]
    copied = evaluate(model, pl.concat([once] * 9), group="person").scores["accuracy"]
    assert (copied.low, copied.high) == pytest.approx((plain.low, plain.high), abs=0.005)


def test_a_model_does_not_differ_from_itself(model):
    table = evaluate(model, NEW, against=model).comparison.table
    assert set(table["verdict"]) == {"no clear difference"}


def test_classes_are_matched_by_name_between_the_models(model):
    labels = TRAIN["left"].str.to_uppercase().scatter(range(30), "ASKED")
    other = fitted(["a", "b"], labels)
    right = np.char.lower(other.predict(NEW).astype(str)) == NEW["left"].to_numpy()
    comparison = evaluate(model, NEW, against=other).comparison
    assert comparison.other["accuracy"] == pytest.approx(right.mean())


def test_bad_requests_are_explained(model):
    for options, message in [
        ({"by": "regoin"}, "Did you mean 'region'"),
        ({"against": "old.woodlot"}, r"wl.load\(path\)"),
        ({"against": fitted(["a"], TRAIN["amount"])}, "'left' as a class and the other 'amount'"),
        ({"against": fitted(["a"], (TRAIN["a"] > 0).alias("left"))}, "none like 'gone'"),
    ]:
        with pytest.raises(wl.WoodlotError, match=message):
            evaluate(model, NEW, **options)
