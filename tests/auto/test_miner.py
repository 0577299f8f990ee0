"""The miner finds planted structure, keeps nothing on noise, and leaks nothing."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import woodlot as wl
from woodlot.auto import miner as miner_module
from woodlot.errors import Notice, WoodlotError
from woodlot.features import Expression, Impute, OneHot, Recipe

N = 1_500


def generate(seed=0, n=N):
    """Return a table, and by name the effects that can be planted in its target."""
    rng = np.random.default_rng(seed)
    zone, serial = rng.integers(0, 6, n), rng.integers(1, 900, n)
    grams, hours, minutes = (
        rng.integers(50, 5_000, n),
        rng.integers(0, 9, n),
        rng.integers(0, 60, n),
    )
    moments = [datetime(2021, 1, 1) + timedelta(hours=int(h)) for h in rng.integers(0, 20_000, n)]
    household, words = rng.integers(0, n // 4, n), rng.integers(0, 150, (n, 4))
    width, height = rng.lognormal(size=(2, n))
    table = pl.DataFrame(
        {
            "code": [f"{'ABCDEF'[z]}/{s}" for z, s in zip(zone, serial, strict=True)],
            "weight": [f"{g} g" if g < 1_000 else f"{g / 1_000} kg" for g in grams],
            "wait": [f"{h}h {m}m" for h, m in zip(hours, minutes, strict=True)],
            "when": moments,
            "household": [f"h{number * 7919 % 10_007}" for number in household],
            "remark": [
                " ".join(chr(97 + w // 26) + chr(97 + w % 26) for w in row) for row in words
            ],
            "width": width,
            "height": height,
        }
    )
    effects = {
        "code: first part": rng.normal(size=6)[zone],
        "weight: total in g": grams,
        "wait in minutes": 60 * hours + minutes,
        "when: weekday": np.array([moment.weekday() > 4 for moment in moments]),
        "by household": rng.normal(size=n)[household],
        "by the words of remark": rng.normal(size=150)[words].sum(axis=1),
        " / ": np.log(width / height) > 0,
    }
    return (
        table,
        {name: (e - e.mean()) / e.std() for name, e in effects.items()},
        rng.normal(size=n),
    )


TABLE, EFFECTS, NOISE = generate()
Y = pl.Series("won", sum(EFFECTS.values()) + NOISE > 0)


@pytest.fixture(scope="module")
def mined():
    miner = wl.FeatureMiner(n_jobs=1)
    return miner, miner.fit_transform(TABLE, Y)


def names(miner):
    return [feature.name for feature in miner.features_]


@pytest.mark.parametrize("name", EFFECTS)
def test_planted_structure_is_the_best_feature(name):
    miner = wl.FeatureMiner(n_jobs=1).fit(TABLE, EFFECTS[name] + NOISE / 2)

    assert name in names(miner)[0]
    assert miner.features_[0].gain > 0.1


def test_noise_gives_next_to_nothing():
    targets = np.random.default_rng(1).integers(0, 2, (8, N))

    kept = [len(wl.FeatureMiner(n_jobs=1).fit(TABLE, y).features_) for y in targets]

    assert np.mean(kept) <= 0.5


def test_training_rows_look_like_new_rows():
    table, effects, noise = generate(1, 4_000)
    y = effects["by household"] + noise > 0
    miner = wl.FeatureMiner(n_jobs=1)

    trained, new = miner.fit_transform(table[:2_000], y[:2_000]), miner.transform(table[2_000:])

    name = names(miner)[0]
    before, after = (part[name].fill_null(trained[name].mean()) for part in (trained, new))
    assert roc_auc_score(y[2_000:], after) > 0.62
    assert roc_auc_score(y[:2_000], before) == pytest.approx(
        roc_auc_score(y[2_000:], after), abs=0.04
    )


def test_groups_rule_out_the_outcome_of_a_rows_own_group():
    y = EFFECTS["by household"] + NOISE / 2

    miner = wl.FeatureMiner(n_jobs=1).fit(TABLE, y, groups=TABLE["household"])

    assert miner.features_ == []


def test_rows_from_a_later_time_do_not_inherit_the_last_neighbours():
    rng = np.random.default_rng(0)
    when = pl.datetime_range(datetime(2021, 1, 1), datetime(2021, 4, 1), "1h", eager=True)
    weather = np.convolve(rng.normal(size=len(when)), np.ones(4), "same")
    y, table = when.dt.hour().to_numpy() / 3 + weather, when.to_frame("when")

    miner = wl.FeatureMiner(n_jobs=1).fit(table[:2_000], y[:2_000])

    nearby = [name for name in names(miner) if "nearest in when" in name]
    assert nearby
    assert not miner.transform(table[2_010:])[nearby].to_numpy().any()


def test_the_evidence_describes_the_table(mined):
    miner, table = mined
    weight = next(feature for feature in miner.features_ if feature.name == "weight: total in g")

    assert weight.sources == ("weight",)
    # Few rows share a weight, so the examples are masked and rounded.
    assert all(raw.startswith("•••") for raw, _ in weight.examples)
    spread = table[weight.name].head(2_000).unique().quantile
    assert [value for _, value in weight.examples] == pytest.approx(
        [spread(share) for share in (0.1, 0.5, 0.9)], rel=0.25
    )
    assert table.columns == list(miner.sources_) == list(miner.get_feature_names_out())
    assert all(f.coverage == table[f.name].count() / N for f in miner.features_)
    assert "remark" in miner.set_aside_
    assert "remark" not in table.columns


def test_a_row_is_the_same_alone_on_more_threads_and_after_saving(mined, tmp_path):
    miner, table = mined
    new = generate(2, 40)[0]
    wl.save(miner, tmp_path / "miner.woodlot")
    threaded = wl.FeatureMiner(n_jobs=3)

    expected = miner.transform(new)

    assert threaded.fit_transform(TABLE, Y).equals(table)
    assert pl.concat(miner.transform(new[row]) for row in range(40)).equals(expected)
    for other in (threaded, wl.load(tmp_path / "miner.woodlot"), pickle.loads(pickle.dumps(miner))):
        assert other.transform(new).equals(expected)


def test_an_export_gives_training_rows_their_cross_fitted_values(mined):
    miner, table = mined
    new = miner.schema_.conform(generate(2, 40)[0])
    export = miner.exporter()

    batches = [export(rows) for rows in (TABLE[700:], new, TABLE[:700])]

    assert pl.concat([batches[2], batches[0]]).equals(table)
    assert batches[1].equals(miner.transform(new))
    assert not table.equals(miner.transform(TABLE))


def test_an_export_tells_equal_rows_apart_across_batches():
    twice, y = pl.concat([TABLE[:500]] * 2), np.tile(NOISE[:500], 2)
    miner = wl.FeatureMiner(n_jobs=1)
    table = miner.fit_transform(twice, y)
    export = miner.exporter()

    assert miner.training_rows_ is not None
    assert export(twice[:500], labelled=False).equals(miner.transform(twice[:500]))
    assert pl.concat([export(twice[:500]), export(twice[500:])]).equals(table)


def test_its_recipe_gives_the_same_table_and_edits_hold(mined, tmp_path):
    miner, table = mined
    path, text = tmp_path / "recipe.toml", miner.recipe_.to_toml()
    path.write_text(text, encoding="utf-8")
    again = wl.FeatureMiner(recipe=path)
    assert again.fit_transform(TABLE, Y).equals(table)
    wl.save(again, tmp_path / "again.woodlot")

    blocks = [block for block in text.split("\n\n") if "wait in minutes" not in block]
    blocks.append('[[feature]]\nname = "area"\nsql = "width * height"')
    path.write_text("\n\n".join(blocks), encoding="utf-8")
    edited = wl.FeatureMiner(recipe=path).fit(TABLE, Y)

    assert "wait in minutes" not in edited.sources_
    assert edited.sources_["area"] == ("width", "height")


def test_a_mined_recipe_is_chosen_again_on_a_part_of_its_data_only(mined):
    recipe, noise = mined[0].recipe_, NOISE > 0

    on_a_fold = wl.FeatureMiner(recipe=recipe).fit(TABLE[:1_200], noise[:1_200])
    on_other_data = wl.FeatureMiner(recipe=recipe).fit(generate(3)[0], noise)

    assert len(on_a_fold.features_) <= 1
    assert set(names(on_other_data)) == set(names(mined[0]))


def test_a_recipe_may_not_read_the_target():
    with pytest.raises(WoodlotError, match="may not read the target, 'won'"):
        wl.FeatureMiner(recipe=Recipe([Expression("won + 1")])).fit(TABLE, Y)


def test_without_mining_or_time_the_raw_columns_pass_through():
    table = TABLE.with_columns(id=pl.int_range(N), same=1)

    for miner in (wl.FeatureMiner(mine=False), wl.FeatureMiner(time_limit=1e-9)):
        assert miner.fit_transform(table, Y).equals(TABLE)
        assert miner.schema_.names == TABLE.columns
    assert "id" in wl.FeatureMiner(mine=False, keep="id").fit_transform(table, Y)


def test_a_large_table_learns_from_a_bounded_number_of_rows(monkeypatch):
    monkeypatch.setattr(miner_module, "MAX_REFERENCE_ROWS", 1_000)
    y = EFFECTS["by household"] + NOISE / 2
    miner = wl.FeatureMiner(n_jobs=1)

    table = miner.fit_transform(TABLE, y)

    assert len(miner.training_rows_.digests) == 1_000
    assert table.select(pl.corr(names(miner)[0], pl.Series(y))).item() > 0.6


@pytest.mark.parametrize("n_rows", [2, 31, 200])
def test_awkward_tables_are_mined(n_rows):
    rng = np.random.default_rng(0)
    cells = ["", " ", "1e999", "9" * 50, "a\\b", "(", "[x]", "١٢ kg", "½", "ß-İ", "1:99", None]
    table = pl.DataFrame(
        {
            "*": [f"{a} {b}" for a, b in rng.choice(np.array(cells), (n_rows, 2))],
            "^a.*$": rng.choice([0, 1e300, -1e300, 1e-300], n_rows),
            "*: first word": rng.integers(0, 2**62, n_rows),
            "rare": ["7 kg", *[None] * (n_rows - 1)],
        }
    )
    miner = wl.FeatureMiner(n_jobs=1)

    trained = miner.fit_transform(table, np.arange(n_rows) % 3)

    assert trained.schema == miner.transform(table.head(1)).schema


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(wl.FeatureMiner(encode="one-hot"), LogisticRegression()),
        make_pipeline(
            wl.FeatureMiner(encode="ordinal"), HistGradientBoostingClassifier(max_iter=9)
        ),
        make_pipeline(wl.FeatureMiner(), HistGradientBoostingClassifier(max_iter=9)).set_output(
            transform="pandas"
        ),
        make_pipeline(wl.FeatureMiner(), OneHot(), Impute(), LogisticRegression()),
    ],
    ids=["one-hot", "ordinal", "pandas", "steps"],
)
def test_it_works_in_front_of_a_scikit_learn_model(model):
    table, y = TABLE.select("code").to_pandas(), EFFECTS["code: first part"] > 0

    assert cross_val_score(model, table, y, cv=2).min() > 0.95


def test_scikit_learns_global_output_setting_changes_nothing(mined):
    with config_context(transform_output="pandas"):
        assert wl.FeatureMiner().fit_transform(TABLE, Y).equals(mined[1])


@pytest.mark.parametrize("spelling", ["S{:04d}", "S{}", "{:05d}-X"])
@pytest.mark.parametrize("name", ["sample_id", "sample"])
def test_the_id_of_a_file_that_was_sorted_by_class_gives_nothing_away(name, spelling):
    order = np.random.default_rng(0).permutation(400)
    table = pl.DataFrame({name: [spelling.format(row) for row in order], "x": NOISE[:400]})

    assert wl.FeatureMiner().fit(table, order < 100).features_ == []


def test_a_column_whose_part_gives_the_outcome_away_is_a_suspect():
    notes = [f"ticket {row * 37} closed as {'won' if won else 'lost'}" for row, won in enumerate(Y)]

    miner = wl.FeatureMiner().fit(TABLE.select("width", note=pl.Series(notes)), Y)

    assert miner.audit_.suspects == ["note"]


def test_a_new_spelling_of_an_amount_is_told(mined):
    new = TABLE.head(3).with_columns(weight=pl.Series(["2 lb", "3 kg", None]))

    with pytest.warns(
        Notice, match="'weight' is not spelled as in training in 1 row, such as '2 lb'"
    ):
        assert mined[0].transform(new)["weight: total in g"].to_list() == [None, 3_000, None]


def test_times_may_be_named():
    table = TABLE[:300].with_columns(turn=np.arange(300))
    by_name, by_value = (
        wl.FeatureMiner().fit_transform(table, Y[:300], times=times)
        for times in ("turn", table["turn"])
    )

    assert by_name.equals(by_value)


def test_groups_and_times_may_have_any_name():
    order = pl.Series("^a.*$", np.arange(300))

    assert wl.FeatureMiner().fit_transform(TABLE[:300], Y[:300], None, order, order).height == 300


def test_a_feature_that_a_later_step_rewrites_is_listed_once():
    table = pl.DataFrame({"a": [None, *range(59)], "b": [n % 7 for n in range(60)]})
    recipe = wl.features.Recipe([wl.features.Expression("a + 1", "v"), wl.features.Impute()])

    miner = wl.FeatureMiner(mine=False, recipe=recipe).fit(table, table["b"] > 3)

    assert names(miner).count("v") == 1


def test_it_follows_scikit_learns_protocol():
    for check in (
        checks.check_estimator_cloneable,
        checks.check_no_attributes_set_in_init,
        checks.check_estimators_overwrite_params,
        checks.check_estimators_fit_returns_self,
        checks.check_transformers_unfitted,
        checks.check_requires_y_none,
        checks.check_n_features_in_after_fitting,
    ):
        check("FeatureMiner", wl.FeatureMiner())


def test_it_finds_the_well_known_features_of_the_titanic(data_dir):
    table = wl.read_table(data_dir / "titanic" / "train.csv")

    miner = wl.FeatureMiner().fit(table.drop("Survived"), table["Survived"])

    title = miner.features_[names(miner).index("Name: word before '.'")]
    assert max(map(len, names(miner))) <= 60
    assert [value for _, value in title.examples] == ["Mr", "Miss", "Mrs"]
    assert {"SibSp + Parch", "Cabin: first character"} <= set(miner.proposed_)
    assert "Survived rate by Ticket" in miner.proposed_
