"""A text column as the design matrix of a regression on its n-grams."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from woodlot.arrays import Floats
from woodlot.features.training import Training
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

_SUBWORD_LENGTH = 4
# A subword's variance beside a word's. With more, rare words in titles are blurred.
_SUBWORD_VARIANCE = 0.25


@dataclass(frozen=True)
class NgramDesign:
    """The matrix is `holds @ parts`, which is quicker to apply than their product.

    A term is a word or a pair of words. A token is a term or a subword that gets a weight.
    """

    terms: pl.Series
    tokens: pl.Series
    holds: Any
    """Sparse (rows, terms)."""
    parts: Any
    """Sparse (terms, tokens)."""
    penalties: Floats
    """(tokens, by fold): what amounts to tf-idf. It is infinite where a fold lacks the token."""
    squares: Floats
    """(tokens, by fold): about the diagonal of the Gram matrix."""

    @classmethod
    def of(cls, texts: pl.Series, training: Training, max_tokens: int) -> Self:
        """Keep the commonest tokens of the reference rows."""
        terms = Terms.of(column_of(words_in("text"), {"text": texts}), pairs=True)
        holds, seen = term_matrix(terms, (1 / terms.norms()).astype(np.float32)), training.seen
        used, tokens, parts, variances = _tokens(
            terms.distinct, holds[training.reference], seen, max_tokens
        )
        holds = holds[:, used]
        squares = parts.T @ (holds[training.reference].power(2).T @ seen)
        mean_square = (variances * squares).sum(axis=0) / seen.sum(axis=0).clip(1e-300)
        penalties = np.full(variances.shape, np.inf)
        np.divide(mean_square, variances, out=penalties, where=variances > 0)
        return cls(terms.distinct[used], tokens, holds, parts, penalties, squares)

    def term_weights(self, weights: Floats) -> Floats:
        """Add up the weights of each term's tokens, (tokens, by fold, outputs)."""
        _, n_folds, n_outputs = weights.shape
        totals = self.parts @ weights.reshape(len(weights), n_folds * n_outputs)
        return totals.reshape(len(totals), n_folds, n_outputs)

    def scorer(self, column: str, outputs: list[str], weights: Floats, bias: Floats) -> TokenSum:
        """Return the operation that scores new rows by the tokens' `weights`."""
        # A known word's weight takes in those of its subwords, so only new words are split.
        is_token = self.terms.is_in(self.tokens.implode()).to_numpy()
        weights = np.vstack([(self.parts @ weights)[is_token], weights[is_token.sum() :]])
        # Half precision keeps the file small, and makes sums exact in any order.
        weights = weights.clip(-6e4, 6e4).astype(np.float16).astype(float)
        settings: dict[str, Any] = {"pairs": True, "subwords": _SUBWORD_LENGTH, "normalised": True}
        return TokenSum(tuple(outputs), words_in(column), self.tokens, weights, bias, **settings)


def words_in(column: str, pattern: str = WORD) -> Formula:
    """Return the formula of a text's words in lower case."""
    return call("matches", call("lower", Slot(column, "level")), pattern)


def term_matrix(terms: Terms, by_row: Floats) -> Any:
    """Return a sparse (rows, terms), with a row's value of `by_row` where it holds a term."""
    entries = by_row[terms.rows], (terms.rows, terms.codes)
    return sparse.csr_array(entries, (terms.n_rows, len(terms.distinct)))


def _tokens(
    terms: pl.Series, holds: Any, seen: Floats, limit: int
) -> tuple[Any, pl.Series, Any, Floats]:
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
    kept = np.sort(kept[np.argsort(-n_rows[kept, -1], kind="stable")[:limit]])
    idf = 1 + np.log((is_seen.sum(axis=0) + 1) / (n_rows[kept] + 1)).clip(0)
    variances = is_known[kept] * idf**2 * np.where(kept < len(terms), 1, _SUBWORD_VARIANCE)[:, None]
    parts = sparse.hstack([sparse.eye_array(len(terms), dtype=np.float32), inside], "csr")[:, kept]
    return used, pl.concat([terms, subwords])[kept], parts, variances
