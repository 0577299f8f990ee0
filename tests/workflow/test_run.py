import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, log_loss

import woodlot as wl
from woodlot.workflow import evaluate, feature_tables, outputs, predictions

QUICK = {"model": "tree", "mine": False, "report": False}


def people(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, n_rows)
    return pl.DataFrame(
        {
            "id": [f"{1000 * seed + row:05d}" for row in range(n_rows)],
            "age": age,
            "town": rng.choice(["Ely", "Rye", "Wem"], n_rows),
            "bought": np.where(age + 15 * rng.normal(size=n_rows) > 50, "Yes", "No"),
        }
    )


def test_the_titanic_scores_well_and_gives_a_submission(data_dir):
    folder = data_dir / "titanic"
    result = wl.run(folder / "train.csv", "Survived", test=folder / "test.csv")
    assert result.scores["accuracy"].mean >= 0.80
    assert result.baseline["accuracy"].mean == pytest.approx(549 / 891, abs=1e-3)
    assert result.confusion.counts.sum(axis=1).tolist() == [549, 342]
    assert result.predictions.columns == ["PassengerId", "Survived"]
    assert result.predictions["PassengerId"].to_list() == [str(n) for n in range(892, 1310)]
    assert set(result.predictions["Survived"]) == {0, 1}


def test_shuffled_labels_score_at_chance():
    rng = np.random.default_rng(0)
    codes = {
        f"c{n}": [f"{rng.integers(60)}-{rng.integers(9)}x" for _ in range(300)] for n in range(3)
    }
    table = people(300).with_columns(
        pl.col("bought").shuffle(0), **{k: pl.Series(v) for k, v in codes.items()}
    )
    result = wl.run(table, "bought", folds=3)
    assert result.scores["roc_auc"].low < 0.5 < result.scores["roc_auc"].high
    assert result.scores["log_loss"].mean > result.baseline["log_loss"].mean - 0.01


def test_a_group_stays_in_one_fold_and_twins_are_pointed_out():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(80), 5)
    table = pl.DataFrame(rng.normal(size=(80, 3))[subject]).with_columns(
        subject=subject, y=rng.integers(2, size=80)[subject]
    )
    settings = QUICK | {"model": "forest"}
    grouped = wl.run(table, "y", group="Subject", **settings)
    assert grouped.scores["accuracy"].mean < 0.7
    assert grouped.outer.method == "5-fold cross-validation, by subject"
    twice = pl.concat([table.drop("subject").unique(maintain_order=True)] * 2)
    mixed = wl.run(twice, "y", like_these=True, **settings)
    assert mixed.outer.without_twins.mean > 2 * mixed.scores["log_loss"].mean


def test_a_time_column_scores_only_later_rows():
    table = people().with_columns(day=pl.int_range(200, 0, -1) // 2)
    outer = wl.run(table, "bought", time_column="day", folds=3, **QUICK).outer
    untested = np.setdiff1d(np.arange(200), outer.rows)
    assert table["day"][untested].max() < table["day"][outer.rows].min()


def test_a_column_that_is_almost_perfect_is_scored_both_ways():
    table = people(300)
    hint = (table["bought"] == "Yes").to_numpy() + np.random.default_rng(0).normal(0, 0.2, 300)
    result = wl.run(table.with_columns(hint=hint), "bought", **QUICK)
    assert result.metrics["suspects"] == ["hint"]
    assert result.outer.without_suspects.mean > 3 * result.scores["log_loss"].mean


@pytest.mark.parametrize("folds", [None, 1])
def test_a_class_of_one_row_gives_finite_scores(folds):
    table = people(40).with_columns(bought=pl.Series(["No"] * 39 + ["Yes"]))
    result = wl.run(table, "bought", folds=folds, **QUICK)
    assert result.model.classes_.tolist() == ["No", "Yes"]
    assert np.isfinite([list(vars(score).values()) for score in result.scores.values()]).all()


def test_rows_without_a_target_are_counted():
    table = people().with_columns(pl.when(pl.int_range(200) >= 7).then("bought"))
    metrics = wl.run(table, "bought", folds=0, **QUICK).metrics
    assert (metrics["rows"], metrics["rows_left_out"], metrics["cv"]) == (193, 7, {})


def test_predictions_keep_ids_as_typed_and_rows_in_order():
    model, new = wl.run(people(), "bought", folds=0, **QUICK).model, people(30, 1).reverse()
    [table] = predictions(model, new, proba=True)
    assert table.columns == ["id", "bought", "p_No", "p_Yes"]
    assert table["id"].equals(new["id"])
    assert table["bought"].to_list() == model.predict(new).tolist()
    [numbered] = predictions(model, new.drop("id"))
    assert numbered["row"].to_list() == list(range(1, 31))


def test_evaluate_matches_scikit_learn_and_counts_a_new_class_as_wrong():
    model, new = wl.run(people(), "bought", folds=0, **QUICK).model, people(100, 1)
    scores = evaluate(model, new.with_columns(pl.col("bought").str.to_uppercase())).scores
    assert scores["accuracy"].mean == accuracy_score(new["bought"], model.predict(new))
    assert scores["log_loss"].mean == pytest.approx(
        log_loss(new["bought"], model.predict_proba(new))
    )
    more = pl.concat([new, new.with_columns(bought=pl.lit("Later"))])
    assert evaluate(model, more).scores["accuracy"].mean == scores["accuracy"].mean / 2


def test_the_exported_training_table_is_the_one_that_was_trained_on(data_dir):
    train = data_dir / "titanic" / "train.csv"
    result = wl.run(train, "Survived", model="tree", folds=0)
    [table] = feature_tables(result.model, train)
    assert table.drop("PassengerId", "Survived").equals(result.features)


def test_a_failed_write_leaves_the_earlier_outputs_whole(tmp_path, monkeypatch):
    wl.run(people(), "bought", test=people(20, 1), out=tmp_path, folds=0, **QUICK)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def fill_the_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(outputs, "write_table", fill_the_disk)
    with pytest.raises(wl.WoodlotError, match="No space left"):
        wl.run(people(90, 2), "bought", test=people(20, 1), out=tmp_path, folds=0, **QUICK)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_output_never_replaces_an_input(tmp_path):
    people(20, 1).write_csv(tmp_path / "predictions.csv")
    with pytest.raises(wl.WoodlotError, match="which is an input"):
        wl.run(people(), "bought", test=tmp_path / "predictions.csv", out=tmp_path, **QUICK)


@pytest.mark.parametrize("is_passed_back", [True, False])
def test_an_edited_recipe_is_kept(tmp_path, is_passed_back):
    for _ in range(2):
        wl.run(people(), "bought", out=tmp_path, folds=0, **QUICK)
    recipe = tmp_path / "recipe.toml"
    assert list(tmp_path.glob("*.toml")) == [recipe]
    edited = wl.features.Recipe([wl.features.Expression("age * 2", name="twice")]).to_toml()
    recipe.write_text(edited)
    wl.run(people(), "bought", out=tmp_path, recipe=recipe if is_passed_back else None, **QUICK)
    assert recipe.read_text() == edited
    features = json.loads((tmp_path / "metrics.json").read_text())["features"]
    assert ("twice" in [feature["name"] for feature in features]) == is_passed_back
    assert ("twice" in (tmp_path / "recipe.new.toml").read_text()) == is_passed_back


def test_a_leak_that_only_the_whole_table_proves_does_not_reach_the_score():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"noise": rng.random(35), "y": rng.normal(50, 9, 35).round(2)})
    result = wl.run(table.with_columns(with_tax=1.2 * pl.col("y")), "y", **QUICK)
    assert [each.column for each in result.excluded] == ["with_tax"]
    assert result.scores["r2"].mean < 0.1


def test_the_only_column_may_be_a_suspect():
    table = pl.DataFrame({"x": np.arange(100) / 7, "y": np.arange(100) // 50})
    assert wl.run(table, "y", **QUICK).outer.without_suspects.mean == pytest.approx(np.log(2))


@pytest.mark.parametrize("labels", [[False, True], ["1", "2"]])
def test_a_frames_labels_come_back_as_they_were_given(labels):
    table = people().with_columns(bought=pl.Series(labels)[np.arange(200) % 2])
    model = wl.run(table, "bought", folds=0, **QUICK).model
    assert model.classes_.tolist() == labels
    assert evaluate(model, table).scores["accuracy"].mean == model.score(table, table["bought"])


def test_repeat_visits_and_dates_are_pointed_out_and_plain_rows_are_not():
    rng = np.random.default_rng(0)
    patient = np.repeat(rng.permutation(80), 5)
    visits = pl.DataFrame({"patient": patient, "x": rng.random(400), "y": rng.random(80)[patient]})
    assert "for a new patient" in str(wl.run(visits, "y", **QUICK))
    day = np.arange(200)
    sales = pl.DataFrame(
        {"sold": np.datetime64("2020-01-01") + day, "y": day + 60 * rng.random(200)}
    )
    assert "--time-column sold" in str(wl.run(sales, "y", **QUICK))
    assert "too good" not in str(wl.run(people(), "bought", **QUICK))


@pytest.mark.parametrize(
    "labels", [["+1", "-1"], ["10%", "20%"], ["0.0", "1.0"], ["TRUE", "FALSE"]]
)
def test_a_files_classes_are_written_as_they_were_typed(labels, tmp_path):
    file = tmp_path / "people.csv"
    people().with_columns(pl.col("bought").replace(["Yes", "No"], labels)).write_csv(file)
    wl.run(file, "bought", test=file, out=tmp_path, folds=0, **QUICK)
    written = pl.read_csv(tmp_path / "predictions.csv", infer_schema=False)
    assert set(written["bought"]) == set(labels)


def test_the_report_takes_classes_that_are_fractions():
    table = people().with_columns(dose=pl.col("age") // 30 + 0.5).drop("bought")

    result = wl.run(table, "dose", task="classification", model="tree", mine=False, folds=0)

    assert "2.5" in result.report
