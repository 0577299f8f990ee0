"""Free text in any script is learned, and the words behind a prediction are named."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import woodlot as wl
from woodlot.features import NgramOutcome, text_scores
from woodlot.features.training import Training

# The first code point of an alphabet, its size, the length of a word, and what joins words.
SCRIPTS = {
    "Latin": (0x61, 26, 6, " "),
    "Chinese": (0x4E00, 300, 2, ""),
    "Thai": (0xE01, 46, 5, ""),
    "Latin without spaces": (0x61, 26, 6, ""),
}


def reviews(script, n=900):
    """Return texts, whether each is good, and the words that say so: the good, then the bad."""
    first, size, length, space = SCRIPTS[script]
    rng = np.random.default_rng(0)
    words = ["".join(map(chr, row)) for row in first + rng.integers(0, size, (200, length))]
    is_good, drawn = rng.random(n) < 0.5, rng.integers(6, 200, (n, 12))
    is_told = rng.random(n) < 0.7
    told = rng.integers(0, 3, n) + 3 * ~is_good
    drawn[is_told, rng.integers(0, 12, is_told.sum())] = told[is_told]
    texts = [space.join(words[at] for at in row) + "?" * (row[0] % 2) for row in drawn]
    return pl.DataFrame({"review": texts, "x": rng.normal(size=n)}), is_good, words[:6]


@pytest.mark.parametrize("script", SCRIPTS)
def test_any_script_is_learned_and_its_words_are_named(script):
    table, y, words = reviews(script)

    model = wl.AutoClassifier("forest", n_jobs=1).fit(table[:700], y[:700])

    assert roc_auc_score(y[700:], model.predict_proba(table[700:])[:, 1]) > 0.85
    praised = table[700:].filter(pl.col("review").str.contains(words[0]))
    explanation = model.explain(praised)
    named = [found[0] for found in explanation.words["review"]]
    assert np.mean([word in words[0] for word in named]) > 0.7
    assert explanation.reasons(0)[0].label.startswith(f"review = {named[0]!r}")
    reasons = wl.workflow.prediction_table(model, praised, reasons=1)["reason_1"]
    assert reasons[0].startswith(f"review has {named[0]!r}")


def test_columns_are_scored_together_and_each_names_its_words():
    table, y, words = reviews("Latin")
    halves = table.select(start=pl.col("review").str.head(41), end=pl.col("review").str.slice(42))
    recipe = wl.features.Recipe([NgramOutcome(["start", "end"])], drop=["start", "end"])

    model = wl.AutoClassifier("tree", mine=False, recipe=recipe).fit(halves[:700], y[:700])

    assert roc_auc_score(y[700:], model.predict_proba(halves[700:])[:, 1]) > 0.75
    assert min(model.importance_by_column().values()) > 0.25
    named = model.explain({"start": f"zz {words[0]}", "end": f"{words[1]} zz"}).words
    assert named == {"start": [[words[0]]], "end": [[words[1]]]}


def test_a_text_of_one_word_is_shown_as_it_is():
    table, y, words = reviews("Latin")
    recipe = wl.features.Recipe([NgramOutcome("review")], drop=["review"])
    model = wl.AutoClassifier("tree", mine=False, recipe=recipe).fit(table[:700], y[:700])
    rows = pl.DataFrame({"review": [words[0].title(), f"zz {words[0]}"], "x": 0.0})

    reasons = wl.workflow.prediction_table(model, rows, reasons=1)["reason_1"]

    assert reasons[0].startswith(f"review is {words[0].title()}, which")
    assert reasons[1].startswith(f"review has {words[0]!r}, which")


def test_shuffled_labels_find_nothing_in_text():
    table, y, _ = reviews("Latin")
    shuffles = [np.random.default_rng(seed).permutation(y) for seed in range(6)]

    assert sum(len(wl.FeatureMiner(n_jobs=1).fit(table, one).features_) for one in shuffles) <= 2


def test_the_score_is_a_ridge_regression_on_tf_idf(monkeypatch):
    monkeypatch.setattr(text_scores, "_N_ITERATIONS", 60)
    rng = np.random.default_rng(0)
    words = ["walk", "walked", "talked", "talk", "red", "bred"]
    texts = [list(rng.choice(words, rng.integers(1, 5))) for _ in range(60)] + [["stalked"]]
    y = (rng.random(60) < 0.5).astype(int)

    def subwords(word):
        return [f"<{word}>"[start : start + 4] for start in range(len(word) - 1)]

    shared = {one for word in words for one in subwords(word)}
    shared = {one for one in shared if sum(one in subwords(word) for word in words) > 1}
    counts, norms = [], []
    for text in texts:
        terms = {*text, *map(" ".join, zip(text, text[1:]))}  # noqa: B905, RUF007
        parts = [f"#{one}" for word in set(text) for one in subwords(word) if one in shared]
        counts.append({one: [*terms, *parts].count(one) for one in (*terms, *parts)})
        norms.append([sum(map(len, terms)) ** 0.5])
    vectorizer = DictVectorizer(sparse=False).fit(counts[:60])
    matrix, names = vectorizer.transform(counts), vectorizer.feature_names_
    n_rows = matrix[:60].sum(axis=0)
    scales = [0.5 if "#" in name else " " not in name or n > 1 for name, n in zip(names, n_rows)]  # noqa: B905
    matrix = matrix / norms * scales * (1 + np.log(61 / (n_rows + 1)).clip(0))
    table = pl.DataFrame({"text": list(map(" ".join, texts))})

    scores = NgramOutcome("text").fit(table[:60], y).transform(table)[:, -1]

    ridge = Ridge(0.7 * (matrix[:60] ** 2).sum() / 60, fit_intercept=False)
    expected = ridge.fit(matrix[:60], y - y.mean()).predict(matrix) + y.mean()
    np.testing.assert_allclose(scores, expected, atol=0.01)


def test_a_training_row_gets_what_a_fit_without_its_fold_would_give():
    table, y, _ = reviews("Thai", 240)
    fold = Training(240).fold == 3

    crossed = NgramOutcome("review").fit_transform(table, y)[:, -1].filter(fold)

    apart = NgramOutcome("review").fit(table.filter(~fold), y[~fold]).transform(table.filter(fold))
    np.testing.assert_allclose(crossed, apart[:, -1], atol=0.005)


@pytest.fixture(scope="module")
def scorer():
    table = pl.concat(reviews(script, 60)[0] for script in SCRIPTS)
    return NgramOutcome("review").fit(table, table["x"]).operations_[0], table["review"].to_list()


@given(st.integers(0, 239), st.text("aZ 1.\n#<İΣß😀好ก’", max_size=8), st.integers(0, 9))
def test_one_row_of_any_script_needs_no_batch_and_agrees_with_it(scorer, row, noise, at):
    operation, texts = scorer
    text = texts[row][:at] + noise + texts[row][at:]

    batch = operation.on_columns({"review": pl.Series([None, text, ""])})

    assert operation.on_row({"review": text}) == {name: one[1] for name, one in batch.items()}


@pytest.mark.parametrize("texts", [[None] * 4, ["", "?", "!", None], ["a"] * 4])
def test_texts_without_words_get_the_mean(texts):
    table = pl.DataFrame({"text": pl.Series(texts, dtype=pl.String)})

    step = NgramOutcome("text").fit(table, [0, 1, 1, 0])

    assert step.transform({"text": ["new words", None]})[:, -1].to_list() == [0.5, 0.5]


def test_the_report_names_common_words_and_no_rare_one(tmp_path):
    table, y, words = reviews("Latin", 400)
    rare = pl.Series(np.isin(np.arange(400), np.flatnonzero(y)[:4]))
    table = table.with_columns(
        review=pl.when(rare).then(pl.lit("zebediah")).otherwise("review"), stars=y + 9.5 * rare
    )

    wl.run(table, "stars", task="regression", out=tmp_path, folds=0, model="tree", n_jobs=1)

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    card = page.partition("Words that matter")[2].partition("</table>")[0]
    assert sum(word in card for word in words) >= 5
    assert "zebediah" not in page
