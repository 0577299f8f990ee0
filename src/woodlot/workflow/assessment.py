"""Scoring a fitted model on a file that holds the answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from woodlot.auto.estimators import AutoClassifier, AutoModel
from woodlot.blend.problem import MIN_PROBABILITY
from woodlot.data.target import class_position
from woodlot.errors import WoodlotError, counted, no_notices, notify
from woodlot.evaluation.confusion import ConfusionMatrix
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.result import Result
from woodlot.tables import ReadOptions, Schema, col, iter_tables
from woodlot.workflow.scoring import Replicates, confusion_of, constant_scored
from woodlot.workflow.summary import SCORE_HEADER, score_rows
from woodlot.workflow.training_file import source_name


@dataclass(frozen=True, repr=False)
class Assessment(Result):
    """Each metric with its 95% interval, beside the training rows' constant prediction."""

    source: str
    n_rows: int
    metric: str
    scores: dict[str, Score]
    baseline: dict[str, Score]
    confusion: ConfusionMatrix | None

    @property
    def table(self) -> pl.DataFrame:
        rows = score_rows(self.scores, self.baseline, self.metric)
        return pl.DataFrame(rows, SCORE_HEADER, orient="row")

    def describe(self) -> list[str]:
        return [f"Scored on {counted(self.n_rows, 'row')} of {self.source}."]


def evaluate(model: AutoModel, source: Any, *, options: ReadOptions | None = None) -> Assessment:
    """Score `model` on a path or frame that has the target. Rows without one are left out."""
    name = model.target_.name
    answers, batches, n_rows = [], [], 0
    for _, table in iter_tables(source, Schema((*model.schema_, model.target_)), options):
        known = table.filter(col(name).is_not_null())
        n_rows += table.height
        answers += known[name].to_list()
        with no_notices():
            batches.append(model.outputs(known))
    if not answers:
        raise WoodlotError(f"{source_name(source)}: the target {name!r} is empty in every row.")
    if n_rows > len(answers):
        notify(f"Left out {counted(n_rows - len(answers), 'row')} without a target.")
    outputs, constant, confusion = np.vstack(batches), model.constant_, None
    if isinstance(model, AutoClassifier):
        classes, truth = _class_codes(model, answers)
        scored = model.scored(outputs, truth, None)
        unseen = (0, len(classes) - len(constant))
        proba = np.pad(outputs, ((0, 0), unseen), constant_values=MIN_PROBABILITY)
        scored = replace(scored, proba=proba)
        constant = np.pad(constant, unseen, constant_values=MIN_PROBABILITY)
        confusion = confusion_of(scored, classes)
    else:
        scored = model.scored(outputs, np.array(answers, dtype=np.float64), None)
    baseline = constant_scored(scored, np.tile(constant, (len(answers), 1)))
    replicates = Replicates.of([len(answers)])
    scores, base = (replicates.scores(each, model.task_) for each in (scored, baseline))
    return Assessment(source_name(source), len(answers), model.metric_, scores, base, confusion)


def _class_codes(model: AutoClassifier, answers: list[Any]) -> tuple[list[Any], Any]:
    """A class that training never saw comes after the others, and its rows count as errors."""
    classes, codes = model.classes_.tolist(), {}
    for label in dict.fromkeys(answers):
        try:
            codes[label] = class_position(model.classes_, label)
        except WoodlotError:
            codes[label] = len(classes)
            classes.append(label)
        if len(classes) > 2 * len(model.classes_) + 10:
            raise WoodlotError(
                f"The target {model.target_.name!r} has many classes that training did not, such "
                f"as {label!r}. Check that this is the right column."
            )
    truth = np.array([codes[label] for label in answers])
    if n_unseen := int((truth >= len(model.classes_)).sum()):
        notify(f"Counted as errors: {counted(n_unseen, 'row')} of a class that training never saw.")
    return classes, truth
