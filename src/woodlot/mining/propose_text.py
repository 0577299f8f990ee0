"""Proposals from free text: scores of its n-grams and of its embedding, and flags for words."""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.data.privacy import MIN_ROWS
from woodlot.errors import notify
from woodlot.features.extract import HasWord
from woodlot.features.ngram_design import SPACED_WORD, words_in
from woodlot.features.proxy import BinnedColumn
from woodlot.features.text_scores import EmbeddingOutcome, NgramOutcome
from woodlot.mining.candidate import FEW_LEVELS, MAX_PLAIN_LEVELS, BinnedStep, Candidate, MinedStep
from woodlot.mining.screen import pick_in_turn
from woodlot.mining.search import Search
from woodlot.runtime.embedding import TextModel
from woodlot.runtime.ngrams import SINGLE_CHARACTER, Terms
from woodlot.runtime.operations import column_of

MAX_SCORED_COLUMNS = 5
_Z_OF_SCORE = 1.5
_Z_OF_JOINED = 3.0
_N_JOINED_CATEGORIES = 2
_N_FLAGS = 30
_COMMON = 0.15
_TIMED_TEXTS = 32
_PROSE_CHARACTERS = 70
# Two words, a list of four items, or what can only be several words without spaces.
_PHRASE = (
    r"\p{L}\w+[\W_]+\p{L}|\p{L} \p{L}\w|(?:\w+[ ,;|]+){3}\w|"
    rf"{SINGLE_CHARACTER}{{2}}|[\p{{L}}\p{{M}}]{{16}}"
)


def _has_phrases(item: Candidate) -> bool:
    """Tell whether a column's many values are often made of several words."""
    return _often_matches(item, _PHRASE)


def _often_matches(item: Candidate, pattern: str) -> bool:
    if not item.is_text or item.n_levels <= FEW_LEVELS:
        return False
    return item.sample.str.contains(pattern).sum() > _COMMON * len(item.sample)


def is_prose(item: Candidate) -> bool:
    """Tell whether a column holds sentences, in which a word's position means nothing."""
    if not (item.is_high_cardinality and _has_phrases(item)):
        return False
    patterns = r"[\p{L}\p{M} ]", SINGLE_CHARACTER, r"[^\p{L}\p{M}\s]"
    letters, wide, marks = (
        item.sample.str.count_matches(one).to_numpy().mean() for one in patterns
    )
    letters += 3 * wide  # An ideograph says as much as several letters.
    return bool(letters > max(_PROSE_CHARACTERS, 8 * marks))


def text_scores(search: Search, of_prose: bool) -> list[Candidate]:
    """Return the useful scores of the columns of sentences, or else of the other text."""
    varied = sorted(filter(_has_rare_levels, search.raw), key=lambda item: -item.n_levels)
    texts = list(filter(_has_phrases, varied))[:MAX_SCORED_COLUMNS]
    steps: list[MinedStep] = [NgramOutcome(one.name) for one in texts if is_prose(one) == of_prose]
    if search.text_model is not None:
        # A sentence model knows single words too.
        worded = [one for one in varied if _has_phrases(one) or _often_matches(one, r"^\p{L}{3,}$")]
        worded = [one for one in worded[:MAX_SCORED_COLUMNS] if is_prose(one) == of_prose]
        steps += _embedding_scores(search.text_model, worded, search)
    scores = search.pool.add_all(step for step in steps if search.budget.left)
    useful = _useful(search, scores)
    if of_prose or not (useful or any(map(is_prose, texts))):
        return useful
    return _useful(search, useful + _joint_score(search, texts))


def _joint_score(search: Search, texts: list[Candidate]) -> list[Candidate]:
    """Fitted together, a word is credited only with what the other columns do not say."""
    pool, relation = search.pool, search.trial.relation
    if not search.budget.left:
        return []
    texts = [item for item in texts if relation(pool.add(NgramOutcome(item.name))) > _Z_OF_JOINED]
    categories = [item for item in search.ranked() if item.is_text and item.step is None]
    joined = list(dict.fromkeys([*texts, *categories]))[: len(texts) + _N_JOINED_CATEGORIES]
    return pool.add_all([NgramOutcome([item.name for item in joined])] if len(texts) > 1 else [])


def _useful(search: Search, scores: list[Candidate]) -> list[Candidate]:
    """Screen each score by how it departs from the model's predictions, which it may repeat."""
    screen, training = search.trial.screen(), search.pool.training
    residuals = search.trial.result.residuals_by_fold[np.arange(training.n_rows), training.fold]
    predicted = training.scores - residuals
    predicted = predicted - predicted.mean(axis=0)

    def departure(item: Candidate) -> Floats:
        values = pl.DataFrame(item.columns).to_numpy()
        slopes = (values * predicted).sum(axis=0) / ((predicted**2).sum(axis=0) + 1e-300)
        return values - values.mean(axis=0) - slopes * predicted

    departures = {item: departure(item) for item in scores}
    return pick_in_turn(
        scores,
        lambda item: screen.slope_score(departures[item]),
        lambda item: screen.explain_by_slope(departures[item]),
        _Z_OF_SCORE,
        len(scores),
    )


def _has_rare_levels(item: Candidate) -> bool:
    """Tell whether a column has too few rows a level for a model to learn each by itself."""
    return item.is_text and item.n_levels > min(MAX_PLAIN_LEVELS, len(item.values) / 20)


def _embedding_scores(
    model: TextModel, items: list[Candidate], search: Search
) -> Iterator[MinedStep]:
    """Propose a score by the user's text model for each column that there is time to embed."""
    seconds = search.budget.left
    for item in items:
        needed = _seconds_to_embed(model, item, search) if search.budget.is_limited else 0.0
        if needed > seconds:
            notify(f"The time limit is too short to use the text model on {item.name!r}.")
        else:
            seconds -= needed
            yield EmbeddingOutcome(item.name, model.name)


def word_flags(item: Candidate) -> Iterator[BinnedStep]:
    """Propose a flag for each frequent word or list item."""
    if not _often_matches(item, r"[^\W_][\W_]+[^\W_]") or is_prose(item):
        return
    terms = Terms.of(column_of(words_in("text", SPACED_WORD), {"text": item.values}), pairs=False)
    counts = np.bincount(terms.codes, minlength=len(terms.distinct))
    is_frequent = (counts >= max(MIN_ROWS, terms.n_rows / 100)) & (counts <= 0.95 * terms.n_rows)
    is_present = item.values.is_not_null().to_numpy().astype(np.uint8)
    for code in np.argsort(-counts, kind="stable")[:_N_FLAGS].tolist():
        if is_frequent[code] and not (word := terms.distinct[code])[0].isdigit():
            bins = is_present.copy()
            bins[terms.rows[terms.codes == code]] = 2
            yield HasWord(item.name, word), [BinnedColumn(bins)]


def _seconds_to_embed(model: TextModel, item: Candidate, search: Search) -> float:
    texts, started = item.sample.unique(maintain_order=True).head(_TIMED_TEXTS), time.monotonic()
    model.embed(texts.to_list(), search.pool.training.n_jobs)
    n_texts = item.n_levels * search.n_rows / len(item.values)
    return (time.monotonic() - started) * n_texts / len(texts)
