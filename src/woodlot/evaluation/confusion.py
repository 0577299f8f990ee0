"""The confusion matrix and the metrics that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.data.target import MAX_CLASSES, class_position
from woodlot.errors import WoodlotError, counted
from woodlot.evaluation.counts import count_table, cross_counts
from woodlot.evaluation.metrics import METRICS, Scored
from woodlot.results import Result
from woodlot.tables import check_row_order, to_series
from woodlot.tables.numbering import number_sorted
from woodlot.tables.parse.answers import read_answer


@dataclass(frozen=True, repr=False, eq=False)
class ConfusionMatrix(Result):
    """Counts of rows by actual class (down) and predicted class (across).

    Precision, recall, F1 and G are about the `positive` class. Without one they are averaged
    over the classes.
    """

    classes: list[Any]
    counts: NDArray[Any]
    positive: Any = None

    @property
    def accuracy(self) -> float:
        """The share of rows predicted right."""
        return self._metric("accuracy")

    @property
    def precision(self) -> float:
        """The share of rows called positive that are."""
        return self._metric("precision")

    @property
    def recall(self) -> float:
        """The share of positive rows that are found."""
        return self._metric("recall")

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return self._metric("f1")

    @property
    def g(self) -> float:
        """The geometric mean of precision and recall."""
        return (self.precision * self.recall) ** 0.5

    @property
    def mcc(self) -> float:
        """Matthews' correlation between the actual and the predicted classes."""
        return self._metric("mcc")

    @property
    def table(self) -> pl.DataFrame:
        counts = np.asarray(self.counts).tolist()
        return count_table("actual \\ predicted", self.classes, self.classes, counts)

    def describe(self) -> list[str]:
        about = "Mean over classes" if self.positive is None else f"Class {self.positive}"
        return [
            f"Confusion matrix of {counted(round(np.sum(self.counts)), 'row')}",
            f"Accuracy {self.accuracy:.4f}, MCC {self.mcc:.4f}.",
            f"{about}: precision {self.precision:.4f}, recall {self.recall:.4f}, "
            f"F1 {self.f1:.4f}, G {self.g:.4f}.",
        ]

    def _metric(self, name: str) -> float:
        # Each cell stands for one row, weighted by its count.
        weights = np.asarray(self.counts, dtype=np.float64)
        truth, predicted = np.indices(weights.shape).reshape(2, -1)
        positive = None if self.positive is None else self.classes.index(self.positive)
        return METRICS[name].score(Scored(truth, predicted, None, weights.ravel(), positive))


def confusion_matrix(
    actual: Any, predicted: Any, positive: Any = None, classes: Sequence[Any] | None = None
) -> ConfusionMatrix:
    """Count each pair of actual and predicted class. See `positive_position` for the default."""
    check_row_order(actual, predicted)
    columns = [_labels(actual, "actual"), _labels(predicted, "predicted")]
    if len(columns[0]) != len(columns[1]):
        raise WoodlotError(
            f"There are {len(columns[0]):,} actual classes and {len(columns[1]):,} predictions. "
            "Give one prediction for each row."
        )
    if (columns[0].dtype == pl.String) != (columns[1].dtype == pl.String):
        raise WoodlotError(
            f"The actual classes look like {columns[0][0]!r} and the predictions like "
            f"{columns[1][0]!r}. Spell both the same way."
        )
    labels = pl.concat([column.to_frame("class") for column in columns], how="vertical_relaxed")
    distinct, codes = number_sorted(labels["class"])
    found = distinct.to_list()
    if len(found) > MAX_CLASSES:
        raise WoodlotError(
            f"There are {len(found):,} classes, and the limit is {MAX_CLASSES:,}. A confusion "
            "matrix is for classes, not for continuous values or probabilities."
        )
    names = found if classes is None else to_series(classes).to_list()
    if unlisted := [label for label in found if label not in names]:
        raise WoodlotError(f"The class {unlisted[0]!r} is not in `classes`. Add it to the list.")
    truth, called = np.array([names.index(label) for label in found]).take(codes).reshape(2, -1)
    position = positive_position(np.array(names, dtype=object), positive, truth)
    return confusion_of(Scored(truth, called, positive=position), names)


def confusion_of(scored: Scored, classes: list[Any]) -> ConfusionMatrix:
    """Count the rows of each actual and predicted class."""
    counts = cross_counts(scored.truth, scored.predicted, (len(classes), len(classes)))
    positive = None if scored.positive is None else classes[scored.positive]
    return ConfusionMatrix(classes, counts, positive)


def positive_position(
    classes: NDArray[Any] | None, positive: Any, codes: NDArray[Any] | None = None
) -> int | None:
    """Find the positive class: the one named or, of two, the yes, the rarer or the later.

    `codes` are the rows' actual classes, as positions in `classes`.
    """
    if classes is None:
        return None
    if positive is not None:
        return class_position(classes, positive)
    if len(classes) != 2:
        return None
    answers = [read_answer(label) for label in classes.tolist()]
    if set(answers) == {True, False}:
        return answers.index(True)
    return 0 if codes is not None and np.mean(codes) > 0.5 else 1


def _labels(values: Any, role: str) -> pl.Series:
    labels = to_series(values)
    if labels.is_empty() or labels.has_nulls():
        raise WoodlotError(
            f"The {role} class is missing in {labels.null_count():,} of "
            f"{counted(len(labels), 'row')}. Give rows that all have one."
        )
    return labels.cast(pl.String) if labels.dtype in (pl.Categorical, pl.Enum) else labels
