"""Checking a later file against what a model was trained on."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.auto.base import AutoModel
from woodlot.auto.reference import Reference
from woodlot.display import format_label, format_value, html_summary, percent, printable
from woodlot.errors import WoodlotError, counted
from woodlot.evaluation.drift import Drift, Kind
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS
from woodlot.report.wording import figure, interval
from woodlot.results import Result
from woodlot.runtime.slots import typed
from woodlot.tables import ReadOptions, Schema
from woodlot.tables.names import MissingColumn, optional_column
from woodlot.tables.schema.conforming import ChangedKind
from woodlot.workflow.assessment import score_of
from woodlot.workflow.batches import batches_for
from woodlot.workflow.training_file import source_name

# The chance that anything fails in a file that is like the training rows.
_FALSE_ALARM = 0.01
# A column fails if its importance times its distance reaches this, or if it is one of the model's
# three leading columns and has moved by `_FAR`.
_MATERIAL, _FAR, _N_LEADING = 0.02, 0.2, 3
# In standard deviations of the training predictions, and as a share of the training score.
_PREDICTION_SHIFT, _SCORE_LOSS = 0.25, 0.1


@dataclass(frozen=True)
class ColumnCheck:
    """How far a column has moved, from 0 to 1, and what changed most."""

    column: str
    status: str
    """"failed", "moved" (clearly, but it matters little) or "ok"."""
    change: str
    importance: float
    distance: float


@dataclass(frozen=True, repr=False)
class Check(Result):
    """A file beside a model's training rows. It `passed` if there are no `failures`."""

    source: str
    n_rows: int
    failures: list[str]
    columns: list[ColumnCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    score: Score | None = None

    @property
    def passed(self) -> bool:
        """Whether the model can be used on the file as it is."""
        return not self.failures

    @property
    def verdict(self) -> str:
        """The outcome in one line."""
        if self.passed:
            return "Passed: nothing that the model relies on has clearly changed."
        return f"Failed: {' '.join(self.failures)}"

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame(list(map(asdict, self.columns)), list(ColumnCheck.__annotations__))

    def describe(self) -> list[str]:
        return [f"Checked {counted(self.n_rows, 'row')} of {self.source}.", *self.notes]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--output FILE.json` holds."""
        return {"passed": self.passed, "verdict": self.verdict} | asdict(self)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{printable(self.verdict)}"

    def _repr_html_(self) -> str:
        return super()._repr_html_() + html_summary(self.verdict)


def check(model: AutoModel, source: Any, *, options: ReadOptions | None = None) -> Check:
    """Compare a path or frame with the model's training rows: its columns, predictions and score.

    The score is checked only if the table has the target.
    """
    if (reference := model.reference_) is None:
        raise WoodlotError(
            "This model was saved by woodlot 0.1, which kept no summaries of its training rows. "
            "Fit it again to check files against them."
        )
    try:
        counts, outputs, answers = _read(model, reference, source, options)
    except (MissingColumn, ChangedKind) as error:
        return Check(source_name(source), 0, [str(error)])
    if not len(outputs):
        return Check(source_name(source), 0, ["The table has no rows."])
    columns = _column_checks(model, reference, counts)
    failures = [
        f"{one.column} has changed ({one.change})." for one in columns if one.status == "failed"
    ]
    notes: list[str] = []
    sentence, has_moved = _predictions(model, reference, outputs)
    # A forecast is meant to follow its series' trends and seasons.
    (failures if has_moved and model.program_.past is None else notes).append(sentence)
    known = np.flatnonzero([answer is not None for answer in answers])
    score = score_of(model, [answers[row] for row in known], outputs[known]) if len(known) else None
    if score is not None and reference.score is not None:
        sentence, has_fallen = _score(model, reference.score, score)
        (failures if has_fallen else notes).append(sentence)
    return Check(source_name(source), len(outputs), failures, columns, notes, score)


def _read(
    model: AutoModel, reference: Reference, source: Any, options: ReadOptions | None
) -> tuple[dict[str, Floats], Floats, list[Any]]:
    """Return each histogram's counts, the outputs and the targets, if any, from one pass."""
    program, histograms = model.program_, reference.histograms
    options = program.reading(options)
    spelling = ReadOptions(decimal=options.decimal, date_order=options.date_order)
    counts = {name: np.zeros_like(one.counts) for name, one in histograms.items()}
    outputs = [np.empty((0, len(reference.mean)))]
    answers: list[Any] = []
    for cells, table in batches_for([program], source, model.schema_, options):
        columns = program.columns(table)
        for name, histogram in histograms.items():
            counts[name] += histogram.count(typed(columns[name]))
        outputs.append(program.outputs_of(columns, model.n_jobs))
        if (target := optional_column(cells, model.target_.name)) is not None:
            known = Schema((model.target_,)).conform(target.to_frame(), spelling)
            answers += known.to_series().to_list()
    return counts, np.concatenate(outputs), answers


def _column_checks(
    model: AutoModel, reference: Reference, counts: dict[str, Floats]
) -> list[ColumnCheck]:
    """Judge each column by the clearest drift in itself or in a feature read out of it."""
    importance = model.importance_by_column()
    leading = sorted(importance, key=lambda name: -importance[name])[:_N_LEADING]
    found: dict[str, ColumnCheck] = {}
    for name, histogram in reference.histograms.items():
        if (past := model.program_.past) and name in past.clock.columns:
            continue  # Later times are what a forecast is for.
        drift = histogram.drift(counts[name], _FALSE_ALARM / len(counts))
        column = name if name in model.schema_ else model.miner_.sources_[name][0]
        share, status, change = importance.get(column, 0.0), "ok", ""
        if drift.is_clear:
            is_far = column in leading and drift.distance >= _FAR
            status = "failed" if is_far or share * drift.distance >= _MATERIAL else "moved"
            change = "" if name == column else f"{name} is "
            change += f"{_rows_that_grew(drift, histogram.kind)} in {percent(drift.after)} of rows"
            change += f", against {percent(drift.before)} in training"
        one = ColumnCheck(column, status, change, share, drift.distance)
        if column not in found or (drift.is_clear and _severity(one) > _severity(found[column])):
            found[column] = one
    return sorted(found.values(), key=_severity, reverse=True)


def _rows_that_grew(drift: Drift, kind: Kind) -> str:
    if drift.relation in ("above", "at most"):
        unit = " characters long" if kind == "length" else ""
        return f"{drift.relation} {format_label(drift.value)}{unit}"
    if drift.relation == "level":
        return repr(drift.value)
    return "a rare or new value" if drift.relation == "other" else drift.relation


def _severity(one: ColumnCheck) -> tuple[int, float, float]:
    weight = one.importance * (1 if one.status == "ok" else one.distance)
    return ["ok", "moved", "failed"].index(one.status), weight, one.distance


def _predictions(model: AutoModel, reference: Reference, outputs: Floats) -> tuple[str, bool]:
    means = outputs.mean(axis=0)
    shifts = np.abs(means - reference.mean) / reference.sd.clip(1e-300)
    at = int(shifts.argmax()) if model.program_.positive is None else model.program_.positive
    classes = model.program_.classes
    what = "prediction" if classes is None else f"probability of {classes[at]}"
    now, then = format_value(float(means[at])), format_value(float(reference.mean[at]))
    has_moved = shifts[at] > _PREDICTION_SHIFT + 4 / np.sqrt(len(outputs))
    return f"The mean {what} is {now}, against {then} in training.", bool(has_moved)


def _score(model: AutoModel, then: Score, now: Score) -> tuple[str, bool]:
    metric = METRICS[model.metric_]
    is_apart = now.high < then.low if metric.greater_is_better else now.low > then.high
    sentence = (
        f"The {metric.label} is {figure(now)} ({interval(now)}), against {figure(then)} on "
        "held-out training rows."
    )
    return sentence, is_apart and abs(now.mean - then.mean) > _SCORE_LOSS * abs(then.mean)
