"""The words behind a text's score."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.runtime.lookups import TokenSum
from woodlot.runtime.ngrams import SINGLE_CHARACTER, subwords_of
from woodlot.runtime.operations import Operation
from woodlot.runtime.slots import Columns, is_scratch

N_WORDS = 3
# A longer term is a clause in a script without spaces, and is named by its subwords.
_MAX_CHARACTERS = 24
# The share of the strongest word's weight that another needs, to be worth naming.
_MIN_SHARE = 0.2


def word_weights(scorer: TokenSum, columns: Columns) -> tuple[pl.DataFrame, Floats]:
    """Return each `row` with each `word` that it holds, and their weights: (entries, outputs)."""
    terms, weights = scorer.weighed_terms(columns)
    shown = terms.distinct.alias("word").to_frame().with_row_index("term")
    shown = shown.with_columns(entry="term")
    if scorer.subwords:
        is_long = terms.distinct.str.len_chars() > _MAX_CHARACTERS
        long = shown.filter(is_long)
        owners, subwords = subwords_of(long["word"], scorer.subwords)
        parts = long[owners].with_columns(
            word=subwords.str.strip_chars("#<>"),
            entry=pl.int_range(pl.len(), dtype=pl.get_index_type()) + len(weights),
        )
        shown = pl.concat([shown.filter(~is_long), parts])
        weights = np.vstack([weights, scorer.weights_of(subwords)])
    between = f"({SINGLE_CHARACTER}) ({SINGLE_CHARACTER})"
    shown = shown.with_columns(pl.col("word").str.replace(between, "${1}${2}"))
    held = pl.DataFrame({"row": terms.rows, "term": pl.Series(terms.codes, dtype=shown.dtypes[0])})
    held = held.join(shown, "term", maintain_order="left_right")
    held = held.unique(["row", "word"], keep="first", maintain_order=True)
    return held.select("row", "word"), weights[held["entry"].to_numpy()]


def word_scorers(operations: Sequence[Operation]) -> dict[TokenSum, list[str]]:
    """Map the first scorer of each text column to the features that its outputs are, or add to."""
    sources = [one for operation in operations for one in operation.sources().items()]
    totals = {part: name for name, parts in sources for part in parts if is_scratch(part)}
    scorers = {one.reads()[0]: one for one in reversed(operations) if isinstance(one, TokenSum)}
    return {
        one: [totals.get(name, name) for name in one.outputs] for one in reversed(scorers.values())
    }


def driving_words(
    operations: Sequence[Operation], columns: Columns, contributions: Mapping[str, Floats]
) -> dict[str, list[list[str]]]:
    """Name, by text column and row, the words that did most to move its score the way it went.

    `contributions` are the features'. Of a score for each class, the one that contributes most
    to the row is taken. A text that is all one term, as a category's level is, needs no words.
    """
    found: dict[str, list[list[str]]] = {}
    for scorer, features in word_scorers(operations).items():
        if not set(features) <= set(contributions):
            continue
        sizes = np.abs([contributions[name] for name in features])
        moves = np.array([columns[name].to_numpy() for name in scorer.outputs]).T - scorer.bias
        held, weights = word_weights(scorer, columns)
        rows = held["row"].to_numpy()
        outputs = sizes.argmax(axis=0)[rows]
        pushes = weights[np.arange(len(rows)), outputs] * np.sign(moves[rows, outputs])
        held = held.with_columns(push=pl.Series(pushes * (sizes[outputs, rows] > 0)))
        held = held.filter(pl.col("push") > _MIN_SHARE * pl.col("push").max().over("row").clip(0))
        best = held.sort("push", descending=True, maintain_order=True).group_by("row")
        words = dict(best.agg(pl.col("word").head(N_WORDS)).rows())
        column = scorer.reads()[0]
        found[column] = [
            [] if str(text).lower() in (own := words.get(row, [])) else own
            for row, text in enumerate(columns[column])
        ]
    return found
