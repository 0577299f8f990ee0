"""Steps that score free text against the target, out of fold."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from woodlot.arrays import Floats
from woodlot.features.base import enclosed, read, require_positive
from woodlot.features.groups import Crossed
from woodlot.features.ridge import ridge_by_fold
from woodlot.features.target_encoding import TargetEncoding
from woodlot.features.training import N_FOLDS, Training
from woodlot.runtime.embedding import EmbeddingScore, TextModel
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import TokenSum
from woodlot.runtime.ngrams import SINGLE_CHARACTER, Terms, subwords_of
from woodlot.runtime.operations import column_of
from woodlot.runtime.slots import Slot
from woodlot.tables.numbering import number_rows

# Ranges of code points mean the same to every regular expression engine and Unicode release.
# These are the alphabets with their marks, less their commonest punctuation.
_LETTERS = (
    "0-9a-z\xdf-\xf6\xf8-\u060b\u0620-\u06d3\u06d5-\u0963\u0966-\u0f0a\u0f15-\u1049\u104c-\u1360"
    "\u1369-\u17d3\u17d7-\u1fff\u2c00-\u2dff\ufb00-\ufdff\ufe70-\ufefc\uff10-\uff19\uff41-\uff5a"
)
WORD = f"[{_LETTERS}]+(?:[.][0-9]+)*|{SINGLE_CHARACTER}"
SPACED_WORD = r"[\p{L}\p{N}]+(?:\.[0-9]+)*"

MAX_WORDS = 50_000
MAX_TOKENS = 60_000
_SUBWORD_LENGTH = 4
# A subword's variance beside a word's. With more, rare words in titles are blurred.
_SUBWORD_VARIANCE = 0.25
_N_ITERATIONS = 12


class TextScore(TargetEncoding):
    """A linear score of one column's text. A skewed regression target gets a root or a log."""

    column: str
    smoothing: float

    def describe(self) -> str:
        return f"by the words of {enclosed(self.column)}"

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        require_positive("smoothing", self.smoothing)
        deviations, priors = training.centred(training.scores)
        texts = read(table, self.column, "level")
        operations, own = self.regress(texts, training, training.weighted(deviations), priors[-1])
        return operations, own + priors.take(training.fold, axis=0)

    def regress(self, texts: pl.Series, training: Training, stack: Floats, bias: Floats) -> Crossed:
        """Cross-fit on centred outcomes. Only the operations add `bias`."""
        raise NotImplementedError


class WordOutcome(TextScore):
    """A score for the words of a text: the sum of their weights in a ridge regression.

    `smoothing` is the ridge penalty. `NgramOutcome` usually predicts better.
    """

    def __init__(self, column: str, smoothing: float = 5.0, name: str | None = None) -> None:
        self.column = column
        self.smoothing = smoothing
        self.name = name

    def regress(self, texts: pl.Series, training: Training, stack: Floats, bias: Floats) -> Crossed:
        split = words_in(self.column, SPACED_WORD)
        terms = Terms.of(column_of(split, {self.column: texts}), pairs=False)
        holds = _matrix(terms, np.ones(len(texts)))
        counts = pl.DataFrame({"word": terms.distinct, "n": holds[training.reference].sum(axis=0)})
        counts = counts.with_row_index().filter(pl.col("n") > 0).sort("n", "word", descending=True)
        holds = holds[:, counts["index"].head(MAX_WORDS).to_numpy()]
        known = holds[training.reference]
        diagonal = known.T @ stack[:, :, 0] + self.smoothing
        weights = ridge_by_fold(known, stack, self.smoothing, diagonal, _N_ITERATIONS)
        tokens, final = counts["word"].head(MAX_WORDS), weights[:, -1].copy()
        scorer = TokenSum(tuple(self.outputs()), split, tokens, final, bias)
        return [scorer], _out_of_fold(holds, weights, training)


class NgramOutcome(TextScore):
    """A ridge regression's score for the tf-idf of a text's word and character n-grams.

    They are its words, its pairs of words, and the runs of four characters within its words.
    `smoothing` is the ridge penalty, for rows that are scaled to a mean squared length of 1.
    """

    def __init__(self, column: str, smoothing: float = 0.7, name: str | None = None) -> None:
        self.column = column
        self.smoothing = smoothing
        self.name = name

    def regress(self, texts: pl.Series, training: Training, stack: Floats, bias: Floats) -> Crossed:
        split = words_in(self.column)
        terms = Terms.of(column_of(split, {self.column: texts}), pairs=True)
        holds = _matrix(terms, (1 / terms.norms()).astype(np.float32))
        seen = stack[:, :, 0]
        used, tokens, parts, variances = _tokens(terms.distinct, holds[training.reference], seen)
        holds = holds[:, used]
        known = holds[training.reference]
        # The penalty of a token is the inverse of its prior variance, which is its idf squared.
        squares = parts.T @ (known.power(2).T @ seen)
        mean_square = (variances * squares).sum(axis=0) / seen.sum(axis=0).clip(1e-300)
        is_known = variances > 0
        penalties = self.smoothing * mean_square / np.where(is_known, variances, 1.0)
        diagonal = np.where(is_known, penalties + squares, np.inf)
        design = aslinearoperator(known) @ aslinearoperator(parts)
        weights = ridge_by_fold(design, stack.astype("f4"), penalties, diagonal, _N_ITERATIONS)
        by_term = (parts @ weights.reshape(len(tokens), stack[0, :, 1:].size)).reshape(
            len(used), *weights.shape[1:]
        )
        own = _out_of_fold(holds, by_term, training)
        # A known word's weight takes in those of its subwords, so only new words are split.
        final = weights[:, -1]
        is_token = terms.distinct[used].is_in(tokens.implode()).to_numpy()
        final[: is_token.sum()] = by_term[is_token, -1]
        # Half precision keeps the file small, and makes sums exact in any order.
        final = final.clip(-6e4, 6e4).astype(np.float16).astype(float)
        settings: dict[str, Any] = {"pairs": True, "subwords": _SUBWORD_LENGTH, "normalised": True}
        return [TokenSum(tuple(self.outputs()), split, tokens, final, bias, **settings)], own


class EmbeddingOutcome(TextScore):
    """A ridge regression's score for a text's embedding by a pretrained sentence `model`.

    That is a folder, or a hub's name for a model that is already on this machine. `smoothing` is
    as in `NgramOutcome`.
    """

    def __init__(
        self, column: str, model: str, smoothing: float = 2.0, name: str | None = None
    ) -> None:
        self.column = column
        self.model = model
        self.smoothing = smoothing
        self.name = name

    def describe(self) -> str:
        return f"by the meaning of {enclosed(self.column)}"

    def regress(self, texts: pl.Series, training: Training, stack: Floats, bias: Floats) -> Crossed:
        model = TextModel.find(self.model)
        distinct, codes = number_rows(texts)
        vectors = model.embed(distinct.to_list(), training.n_jobs).astype(np.float32)[codes]
        centre = training.of_reference(vectors).mean(axis=0)
        vectors -= centre
        known = training.of_reference(vectors)
        penalty = self.smoothing * (float(np.mean(known**2)) * known.shape[1] or 1.0)
        diagonal = np.ones((known.shape[1], N_FOLDS + 1))
        weights = ridge_by_fold(known, stack.astype("f4"), penalty, diagonal, 2 * _N_ITERATIONS)
        final, text = weights[:, -1].astype(float), Slot(self.column, "level")
        scorer = EmbeddingScore(tuple(self.outputs()), text, model, final, bias - centre @ final)
        return [scorer], _out_of_fold(vectors, weights, training)


def words_in(column: str, pattern: str = WORD) -> Formula:
    """Return the formula of a text's words in lower case."""
    return call("matches", call("lower", Slot(column, "level")), pattern)


def _matrix(terms: Terms, by_row: Floats) -> Any:
    entries = by_row[terms.rows], (terms.rows, terms.codes)
    return sparse.csr_array(entries, (terms.n_rows, len(terms.distinct)))


def _out_of_fold(design: Any, weights: Floats, training: Training) -> Floats:
    own = np.empty((training.n_rows, weights.shape[2]))
    for fold in range(N_FOLDS):
        own[training.fold == fold] = design[training.fold == fold] @ weights[:, fold]
    return own


def _tokens(terms: pl.Series, holds: Any, seen: Floats) -> tuple[Any, pl.Series, Any, Floats]:
    """Choose the terms, and then the subwords, that get a weight.

    Return the terms that have a token in them, the tokens, the matrix from the first to the
    second, and the tokens' prior variances by fold. A fold knows a pair from two rows and a
    subword from two words, as it would if no other rows existed.
    """
    is_seen = (seen > 0).astype(np.float32)
    holds = holds.sign()
    needed = 1 + terms.str.contains(" ", literal=True).to_numpy()
    used = np.flatnonzero(holds.T @ is_seen[:, -1] >= np.where(needed > 1, 2, 0))
    terms, needed, n_rows = terms[used], needed[used], holds[:, used].T @ is_seen
    owners, subwords = subwords_of(terms, _SUBWORD_LENGTH)
    subwords, codes = number_rows(subwords)
    entries = np.ones(len(codes), np.float32), (owners, codes)
    inside = sparse.csr_array(entries, (len(terms), len(subwords)))
    is_known = np.vstack([n_rows >= needed[:, None], inside.sign().T @ np.sign(n_rows) >= 2])
    n_rows = np.vstack([n_rows, inside.T @ n_rows])
    kept = np.flatnonzero(is_known[:, -1])
    kept = np.sort(kept[np.argsort(-n_rows[kept, -1], kind="stable")[:MAX_TOKENS]])
    idf = 1 + np.log((is_seen.sum(axis=0) + 1) / (n_rows[kept] + 1)).clip(0)
    variances = is_known[kept] * idf**2 * np.where(kept < len(terms), 1, _SUBWORD_VARIANCE)[:, None]
    parts = sparse.hstack([sparse.eye_array(len(terms), dtype=np.float32), inside], "csr")[:, kept]
    return used, pl.concat([terms, subwords])[kept], parts, variances
