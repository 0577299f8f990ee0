"""Features of other rows: equal to brute force, and blind to what a new row could not know."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge

from woodlot.data.target import Target
from woodlot.errors import WoodlotError
from woodlot.features import (
    GroupOutcome,
    GroupSize,
    GroupStatistic,
    NearbyOutcome,
    NgramOutcome,
    WordOutcome,
)
from woodlot.features.training import N_FOLDS, Training

N = 240
RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "key": [None if k == 0 else f"k{k}" for k in RNG.integers(0, 50, N)],
        "side": RNG.integers(0, 2, N),
        "x": RNG.normal(size=N),
        "text": [" ".join(RNG.choice(list("abcdefghijkl"), 3)) for _ in range(N)],
    }
)
Y = RNG.normal(size=N)
TRAIN, NEW = TABLE[:200], TABLE[200:]
OUTCOMES = [
    GroupOutcome(["key", "side"]),
    NearbyOutcome("x", 3, "side"),
    WordOutcome("text"),
    NgramOutcome("text"),
]


def last(table):
    return table[:, -1].to_numpy()


def mates(table, row):
    return np.array([key is not None and key == row["key"] for key in table["key"]])


def test_group_size_means_the_same_in_training_and_later():
    step = GroupSize("key")
    trained = last(step.fit_transform(TRAIN))

    for row in range(20):
        without_it = pl.concat([TRAIN[:row], TRAIN[row + 1 :]])
        np.testing.assert_equal(
            last(GroupSize("key").fit(without_it).transform(TRAIN[row])), trained[row]
        )
    expected = [mates(TRAIN, row).sum() + 1 if row["key"] else np.nan for row in NEW.to_dicts()]
    np.testing.assert_equal(last(step.transform(NEW)), expected)
    assert last(step.transform(pl.DataFrame({"key": ["unseen"]}))) == [1]


@pytest.mark.parametrize("statistic", ["mean", "median", "min", "max", "std"])
def test_group_statistics_match_pandas(statistic):
    known = TRAIN.to_pandas().groupby("key")["x"].agg(statistic)
    expected = NEW.to_pandas()["key"].map(known).to_numpy(float)

    plain = GroupStatistic("key", "x", statistic).fit(TRAIN)
    compared = GroupStatistic("key", "x", statistic, "difference").fit(TRAIN)

    np.testing.assert_allclose(last(plain.transform(NEW)), expected)
    np.testing.assert_allclose(last(compared.transform(NEW)), NEW["x"].to_numpy() - expected)


def test_group_outcome_is_a_shrunken_weighted_mean():
    y, weights = Y[:200], np.tile([0.5, 1.5], 100)
    step = GroupOutcome("key", smoothing=2).fit(TRAIN, y, sample_weight=weights)

    prior = np.average(y, weights=weights)
    expected = [
        ((weights * y)[rows].sum() + 2 * prior) / (weights[rows].sum() + 2)
        if rows.any()
        else np.nan
        for rows in (mates(TRAIN, row) for row in NEW.to_dicts())
    ]
    np.testing.assert_allclose(last(step.transform(NEW)), expected)


def test_nearby_outcome_averages_the_residuals_on_either_side():
    x, y = TRAIN["x"].to_numpy(), Y[:200]
    training = Training(200, Target.of(pl.Series(y)))
    training.residuals.append(np.tile(y[:, None, None], (1, N_FOLDS + 1, 1)))
    step, new = NearbyOutcome("x", 3, "side"), NEW.filter(pl.col("x").abs() < 1.5)
    step.fit_with(TRAIN, training)

    expected = []
    for row in new.to_dicts():
        order = [i for i in np.argsort(x) if TRAIN["side"][int(i)] == row["side"]]
        below, above = [i for i in order if x[i] < row["x"]], [i for i in order if x[i] > row["x"]]
        expected.append(y[below[-3:] + above[:3]].mean())
    np.testing.assert_allclose(last(step.transform(new)), expected)
    assert last(step.transform(pl.DataFrame({"x": [50.0, None], "side": 0}))).tolist() == [0, 0]


def test_word_outcome_is_a_ridge_regression():
    y = (Y[:200] > 0).astype(int)
    words = CountVectorizer(token_pattern=r"\w+", binary=True).fit(TRAIN["text"])
    ridge = Ridge(5.0, fit_intercept=False, solver="svd")
    ridge.fit(words.transform(TRAIN["text"]).toarray(), y - y.mean())

    scores = last(WordOutcome("text").fit(TRAIN, y).transform(NEW))

    expected = ridge.predict(words.transform(NEW["text"]).toarray()) + y.mean()
    np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_a_training_row_gets_what_a_fit_without_its_fold_would_give():
    fold = Training(N).fold == 3
    for step in (GroupOutcome("key"), GroupOutcome("x", fill=True), GroupStatistic("key", "x")):
        crossed = last(clone(step).fit_transform(TABLE, Y))[fold]
        apart = clone(step).fit(TABLE.filter(~fold), Y[~fold]).transform(TABLE.filter(fold))
        np.testing.assert_allclose(crossed, last(apart), atol=1e-12)


@pytest.mark.parametrize("step", OUTCOMES, ids=repr)
@pytest.mark.parametrize("scheme", ["rows", "groups", "times", "both"])
def test_no_feature_depends_on_outcomes_that_its_row_may_not_know(step, scheme):
    row, subject, time = 150, np.arange(N) % 30, np.arange(N) // 4
    rows, unknown = {}, np.arange(N) == row
    if scheme in ("groups", "both"):
        rows["groups"], unknown = subject, unknown | (subject == subject[row])
    if scheme in ("times", "both"):
        rows["times"], unknown = time, unknown | (time >= time[row])
    y = (Y > 0).astype(int)

    before = last(clone(step).fit_transform(TABLE, y, **rows))
    after = last(clone(step).fit_transform(TABLE, np.where(unknown, 1 - y, y), **rows))

    np.testing.assert_equal(after[row], before[row])
    assert not np.array_equal(after, before, equal_nan=True) or scheme == "both"


@pytest.mark.parametrize("step", OUTCOMES, ids=repr)
def test_a_row_alone_gets_what_it_gets_in_a_batch(step):
    step = clone(step).fit(TRAIN, pl.Series("kind", ["a", "b", "c", "a"] * 50))
    batch = step.transform(NEW)

    assert batch.columns[-1].endswith(": c")
    assert pl.concat(step.transform(NEW[row]) for row in range(NEW.height)).equals(batch)
    assert step.transform(NEW.head(0)).columns == batch.columns


def test_whole_numbers_and_floats_are_the_same_key():
    step = GroupSize("key").fit(pl.DataFrame({"key": [20240103, 20240103, 20240104]}))

    sizes = step.transform(pl.DataFrame({"key": [20240103.0, 20240104.0, 20240104.5]}))

    assert last(sizes).tolist() == [3, 2, 1]


def test_an_outcome_needs_a_target_for_each_row():
    with pytest.raises(WoodlotError, match="Pass y"):
        GroupOutcome("key").fit(TABLE)
    with pytest.raises(WoodlotError, match="y has 10 values for 240 rows"):
        GroupOutcome("key").fit(TABLE, Y[:10])


@pytest.mark.parametrize(("statistic", "of_one"), [("mean", 5), ("max", 5), ("std", np.nan)])
def test_a_group_of_one_row_serves_new_rows_but_not_itself(statistic, of_one):
    table = pl.DataFrame({"key": ["a", "b", None, "c", "c"], "x": [5.0, None, 7.0, 1.0, 2.0]})
    step = GroupStatistic("key", "x", statistic)

    assert np.isnan(last(step.fit_transform(table))[:3]).all()
    np.testing.assert_equal(last(step.transform(table))[:3], [of_one, np.nan, np.nan])


def test_a_mean_of_equal_values_is_that_value_whatever_its_own_fold_holds():
    fold = Training(N).fold
    table = pl.DataFrame({"key": "a", "x": np.where(fold == 3, -1e18, 0.1)})

    means = last(GroupStatistic("key", "x").fit_transform(table))

    assert set(means[fold == 3]) == {0.1}
