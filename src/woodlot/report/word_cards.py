"""The part of the page that names the words behind each text score."""

from collections.abc import Iterator
from itertools import zip_longest

import polars as pl
from markupsafe import Markup

from woodlot.data.privacy import MIN_ROWS
from woodlot.data.tabulation import sample_rows
from woodlot.errors import no_notices
from woodlot.report.markup import parts
from woodlot.report.run import Run
from woodlot.report.wording import Phrase, named, phrase
from woodlot.runtime import operations
from woodlot.runtime.word_effects import word_scorers, word_weights

_SEEN_ROWS = 3_000
_N_WORDS = 8


def words(run: Run) -> Iterator[Markup]:
    """The words that raise and lower each text score most, among those that enough rows hold."""
    program, cards = run.model.program_, []
    table = run.mined.table[sample_rows(len(run.mined), _SEEN_ROWS)].to_dict()
    for scorer, features in word_scorers(program.operations).items():
        with no_notices():
            columns = operations.run(
                operations.needed_for(program.operations, scorer.reads()), table, program.tables
            )
        held, weights = word_weights(scorer, columns)
        for name, own in zip(features, weights.T, strict=True):
            if name in program.encoding.names and (rows := _strongest(held, pl.Series(own))):
                body = parts.table(("raises it", "lowers it"), rows, "words")
                cards.append(
                    parts.card(
                        named(name), phrase("in {}", named(scorer.reads()[0])), body, "third"
                    )
                )
    if cards:
        text = (
            "The words that move each text score most, by their weight and how often they occur. "
            "A word that fewer than five rows hold is not shown."
        )
        yield parts.gallery("Words that matter", text, cards)


def _strongest(held: pl.DataFrame, weights: pl.Series) -> list[tuple[Phrase, Phrase]]:
    effect = pl.col("weight").first() * pl.len().log()
    found = held.with_columns(weight=weights).group_by("word").agg(effect=effect, n=pl.len())
    found = found.filter(pl.col("n") >= MIN_ROWS).sort("effect", "word")
    up, down = found.filter(pl.col("effect") > 0).reverse(), found.filter(pl.col("effect") < 0)
    sides = (side["word"].head(_N_WORDS) for side in (up, down))
    return [(named(one), named(other)) for one, other in zip_longest(*sides, fillvalue="")]
