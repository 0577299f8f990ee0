"""Steps that score free text against the target, out of fold."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from woodlot.arrays import Floats
from woodlot.features.arithmetic import at_least
from woodlot.features.base import enclosed, read, require_positive
from woodlot.features.groups import Crossed
from woodlot.features.ngram_design import SPACED_WORD, NgramDesign, term_matrix, words_in
from woodlot.features.ridge import ridge_by_fold
from woodlot.features.target_encoding import TargetEncoding
from woodlot.features.training import N_FOLDS, Training
from woodlot.runtime.embedding import EmbeddingScore, TextModel
from woodlot.runtime.formulas import call
from woodlot.runtime.lookups import TokenSum
from woodlot.runtime.ngrams import Terms
from woodlot.runtime.operations import Compute, column_of
from woodlot.runtime.slots import Slot, scratch
from woodlot.tables.numbering import number_rows

MAX_WORDS = 50_000
MAX_TOKENS = 60_000
_N_ITERATIONS = 12


class TextScore(TargetEncoding):
    """A linear score of text. A skewed regression target gets a root or a log."""

    smoothing: float

    def describe(self) -> str:
        names = list(map(enclosed, self.inputs()))
        return (
            f"by the words of {' and '.join(names) if len(names) < 3 else f'{len(names)} columns'}"
        )

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        require_positive("smoothing", self.smoothing)
        deviations, priors = training.centred(training.scores)
        operations, own = self.regress(table, training, training.weighted(deviations), priors[-1])
        return operations, own + priors.take(training.fold, axis=0)

    def regress(
        self, table: pl.DataFrame, training: Training, stack: Floats, bias: Floats
    ) -> Crossed:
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

    def regress(
        self, table: pl.DataFrame, training: Training, stack: Floats, bias: Floats
    ) -> Crossed:
        texts, split = read(table, self.column, "level"), words_in(self.column, SPACED_WORD)
        terms = Terms.of(column_of(split, {self.column: texts}), pairs=False)
        holds = term_matrix(terms, np.ones(len(texts)))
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
    Several `columns` are fitted together, each with weights of its own. `smoothing` is the ridge
    penalty, for one column whose rows are scaled to a mean squared length of 1.
    """

    shares_: dict[str, float]
    """Each column's share of the score's variance."""

    def __init__(
        self, columns: str | Sequence[str], smoothing: float = 0.7, name: str | None = None
    ) -> None:
        self.columns = columns
        self.smoothing = smoothing
        self.name = name

    def regress(
        self, table: pl.DataFrame, training: Training, stack: Floats, bias: Floats
    ) -> Crossed:
        names, outputs = at_least(1, list(dict.fromkeys(self.inputs()))), self.outputs()
        texts = [read(table, name, "level") for name in names]
        # The columns share the room for tokens, and a longer text gets more.
        sizes = np.sqrt([float(one.str.len_bytes().sum()) + 1 for one in texts])
        designs = [
            NgramDesign.of(one, training, int(MAX_TOKENS * size / sizes.sum()))
            for one, size in zip(texts, sizes, strict=True)
        ]
        holds = sparse.hstack([one.holds for one in designs], "csr")
        parts = sparse.block_diag([one.parts for one in designs], "csr")
        penalties = np.vstack([one.penalties for one in designs])
        penalties *= self.smoothing * np.sqrt(len(names))
        diagonal = penalties + np.vstack([one.squares for one in designs])
        design = aslinearoperator(holds[training.reference]) @ aslinearoperator(parts)
        weights = ridge_by_fold(design, stack.astype("f4"), penalties, diagonal, _N_ITERATIONS)
        by_column = np.split(weights, np.cumsum([len(one.tokens) for one in designs])[:-1])
        scores = np.array(
            [
                _out_of_fold(one.holds, one.term_weights(its), training)
                for one, its in zip(designs, by_column, strict=True)
            ]
        )
        own, finals = scores.sum(axis=0), [its[:, -1] for its in by_column]
        shares = np.einsum("cro,ro->c", scores, own - own.mean(axis=0)).clip(1e-300)
        self.shares_ = dict(zip(names, (shares / shares.sum()).tolist(), strict=True))
        if len(names) == 1:
            return [designs[0].scorer(names[0], outputs, finals[0], bias)], own
        slots = [[scratch(f"{output}: {name}") for output in outputs] for name in names]
        scorers = map(NgramDesign.scorer, designs, names, slots, finals, repeat(0 * bias))
        sums = (
            call("add", *map(Slot, its), float(one)) for one, *its in zip(bias, *slots, strict=True)
        )
        return [*scorers, Compute(dict(zip(outputs, sums, strict=True)))], own


class EmbeddingOutcome(TextScore):
    """A ridge regression's score for a text's embedding by a pretrained sentence `model`.

    That is a folder, or a hub's name for a model that is already on this machine. `smoothing` is
    as in `NgramOutcome`.
    """

    def __init__(
        self, column: str, model: str, smoothing: float = 5.0, name: str | None = None
    ) -> None:
        self.column = column
        self.model = model
        self.smoothing = smoothing
        self.name = name

    def describe(self) -> str:
        return f"by the meaning of {enclosed(self.column)}"

    def regress(
        self, table: pl.DataFrame, training: Training, stack: Floats, bias: Floats
    ) -> Crossed:
        model = TextModel.find(self.model)
        distinct, codes = number_rows(read(table, self.column, "level"))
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


def _out_of_fold(design: Any, weights: Floats, training: Training) -> Floats:
    own = np.empty((training.n_rows, weights.shape[2]))
    for fold in range(N_FOLDS):
        own[training.fold == fold] = design[training.fold == fold] @ weights[:, fold]
    return own
