"""Word and character n-grams, for a column of word lists and for one row's words."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.tables.numbering import Codes, number_rows

# Ideographs, syllables and emoji. Each is a word, so that pairs of words are character bigrams.
SINGLE_CHARACTER = "[\u2600-\u27bf\u3040-\ud7ff\uf900-\ufaff\uff66-\uff9f\U00010000-\U0010ffff]"


@dataclass(frozen=True)
class Terms:
    """Which row holds which term, each once: row `rows[i]` holds `distinct[codes[i]]`."""

    n_rows: int
    rows: Codes
    codes: Codes
    distinct: pl.Series

    @classmethod
    def of(cls, lists: pl.Series, pairs: bool) -> Self:
        """Find the words and, with `pairs`, each two in a row, joined by a space."""
        rows = np.repeat(np.arange(len(lists)), lists.list.len().fill_null(0).to_numpy())
        distinct, codes = number_rows(lists.explode().drop_nulls())
        if pairs:
            starts, n_words = np.flatnonzero(rows[1:] == rows[:-1]), max(len(distinct), 1)
            keys, pair_codes = number_rows(pl.Series(codes[starts] * n_words + codes[starts + 1]))
            rows, codes = np.r_[rows, rows[starts]], np.r_[codes, len(distinct) + pair_codes]
            joined = distinct[keys // n_words] + " " + distinct[keys % n_words]
            distinct = pl.concat([distinct, joined])
        is_first = pl.Series(rows * len(distinct) + codes).is_first_distinct().to_numpy()
        return cls(len(lists), rows[is_first], codes[is_first], distinct)

    def norms(self) -> Floats:
        """Return the root of the number of characters in each row's terms, or else 1."""
        lengths = self.distinct.str.len_chars().to_numpy()[self.codes]
        return np.sqrt(np.bincount(self.rows, lengths, self.n_rows).clip(1))


def terms_in(words: list[str], pairs: bool) -> list[str]:
    """Return one row's terms, in the order of `Terms`."""
    return list(dict.fromkeys([*words, *map(" ".join, pairwise(words) if pairs else ())]))


def subwords_of(terms: pl.Series, length: int) -> tuple[Codes, pl.Series]:
    """Return `subwords_in` of all terms end to end, after the term that each belongs to."""
    sizes = terms.str.len_chars().to_numpy().astype(np.intp) + 3 - length
    sizes = np.where(terms.str.contains(" ", literal=True).to_numpy(), 0, sizes.clip(0))
    owners = np.repeat(np.arange(len(terms)), sizes)
    starts = np.arange(len(owners)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return owners, "#" + ("<" + terms + ">")[owners].str.slice(pl.Series(starts), length)


def subwords_in(term: str, length: int) -> list[str]:
    """Return a word's character n-grams: `#<cat` and `#cat>`. A pair of words has none."""
    marked = "" if " " in term else f"<{term}>"
    return [f"#{marked[start : start + length]}" for start in range(len(marked) + 1 - length)]
