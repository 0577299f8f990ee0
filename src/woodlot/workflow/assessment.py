"""Scoring a fitted model on a file that holds the answers."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.auto.base import AutoModel
from woodlot.auto.estimators import AutoClassifier
from woodlot.blend.problem import MIN_PROBABILITY
from woodlot.data.target import class_position
from woodlot.errors import WoodlotError, counted, notify
from woodlot.evaluation.backtest import best_naive
from woodlot.evaluation.confusion import ConfusionMatrix, confusion_of
from woodlot.evaluation.intervals import Replicates, Score
from woodlot.evaluation.metrics import METRICS, Scored, constant_scored, metrics_for
from woodlot.evaluation.paired import PairedComparison
from woodlot.evaluation.subgroups import Subgroups
from woodlot.report.groups import MAX_LEVELS, group_rows
from woodlot.report.summary import SCORE_HEADER, score_rows
from woodlot.results import Result
from woodlot.tables import ReadOptions, Schema, find_column, nameless
from woodlot.workflow.batches import batches_for
from woodlot.workflow.training_file import source_name

MAX_SUBGROUPS = 60
N_RANGES = 5


@dataclass(frozen=True, repr=False)
class Assessment(Result):
    """Each metric with its 95% interval, beside the training rows' constant prediction.

    A forecast stands beside `naive`, the naive forecast that does best on these rows.
    `subgroups` and `comparison` are there if `by` and `against` were given.
    """

    source: str
    n_rows: int
    metric: str
    scores: dict[str, Score]
    baseline: dict[str, Score]
    confusion: ConfusionMatrix | None
    subgroups: Subgroups | None = None
    comparison: PairedComparison | None = None
    naive: str | None = None

    @property
    def table(self) -> pl.DataFrame:
        positive = self.confusion and self.confusion.positive
        rows = score_rows(self.scores, self.baseline, self.metric, positive)
        return pl.DataFrame(rows, SCORE_HEADER, orient="row")

    def describe(self) -> list[str]:
        against = f" The baseline is the {self.naive}." if self.naive else ""
        return [f"Scored on {counted(self.n_rows, 'row')} of {self.source}.{against}"]

    @property
    def details(self) -> list[Result]:
        """The further results that were asked for."""
        return [each for each in (self.subgroups, self.comparison) if each is not None]

    def __repr__(self) -> str:
        return "\n\n".join([super().__repr__(), *map(repr, self.details)])

    def _repr_html_(self) -> str:
        return super()._repr_html_() + "".join(each._repr_html_() for each in self.details)


class _Predicted(NamedTuple):
    answers: list[Any]
    outputs: Floats
    other_outputs: list[Floats]
    naive: dict[str, Floats]
    columns: dict[str, pl.Series]


def evaluate(
    model: AutoModel,
    source: Any,
    *,
    by: str | None = None,
    against: AutoModel | None = None,
    group: str | None = None,
    options: ReadOptions | None = None,
) -> Assessment:
    """Score `model` on a path or frame that has the target. Rows without one are left out.

    `by` names any column of the table, to score each of its levels or ranges. `against` is another
    model of the same target, to compare with on the same rows. `group` names a column whose rows
    belong together, such as a patient's visits, so that the intervals count each group once.
    """
    if against is not None:
        _check_comparable(model, against)
    wanted = [name for name in (by, group) if name is not None]
    answers, outputs, other_outputs, naive, columns = _predict(
        model, source, wanted, against, options
    )
    classes, truth = _truth(model, answers)
    scored = _scored(model, outputs, truth, classes)
    constants = np.tile(model.constant_, (len(truth), 1))
    baseline = constant_scored(scored, _padded(constants, classes))
    replicates = Replicates.of([len(truth)], None if group is None else columns[group])
    metric, metrics, best = METRICS[model.metric_], metrics_for(model.task_, scored.cost), None
    if naive:
        best, baseline = best_naive(scored, naive, metric)
        metrics = [*metrics, METRICS["wape"]]
    subgroups = comparison = None
    if by is not None:
        limit = MAX_SUBGROUPS if columns[by].dtype == pl.String else MAX_LEVELS
        names, codes = group_rows(columns[by], limit, N_RANGES)
        subgroups = Subgroups.of(
            columns[by].name, names, codes, scored, classes, metric, replicates
        )
    if against is not None:
        other = _aligned(against, np.vstack(other_outputs), scored, classes)
        compared = list(dict.fromkeys([metric, *metrics]))
        comparison = PairedComparison.of(scored, other, compared, replicates)
    return Assessment(
        source_name(source),
        len(truth),
        metric.name,
        replicates.scores(scored, metrics),
        replicates.scores(baseline, metrics),
        None if classes is None else confusion_of(scored, classes),
        subgroups,
        comparison,
        best,
    )


def score_of(model: AutoModel, answers: list[Any], outputs: Floats) -> Score | None:
    """Return the model's own metric for rows whose `outputs` are at hand."""
    classes, truth = _truth(model, answers)
    scored = _scored(model, outputs, truth, classes)
    return Replicates.of([len(truth)]).score(scored, METRICS[model.metric_])


def _check_comparable(model: AutoModel, other: object) -> None:
    if not isinstance(other, AutoModel) or not hasattr(other, "target_"):
        raise WoodlotError(
            f"`against` takes a fitted AutoClassifier or AutoRegressor, not this "
            f"{type(other).__name__}. For a model file, pass wl.load(path)."
        )
    ours, theirs = (
        f"{each.target_.name!r} as {'a number' if each.task_ == 'regression' else 'a class'}"
        for each in (model, other)
    )
    if ours.casefold() != theirs.casefold():
        raise WoodlotError(
            f"One model predicts {ours} and the other {theirs}. Compare models of one target."
        )


def _predict(
    model: AutoModel,
    source: Any,
    wanted: list[str],
    against: AutoModel | None,
    options: ReadOptions | None,
) -> _Predicted:
    """Return the answers, both models' outputs and the `wanted` columns, from one pass."""
    name, n_rows = model.target_.name, 0
    options = model.program_.reading(options)
    spelling = ReadOptions(decimal=options.decimal, date_order=options.date_order)
    answers, outputs, other_outputs = [], [], []
    parts: dict[str, list[pl.DataFrame]] = {label: [] for label in wanted}
    naive: dict[str, list[Floats]] = {label: [] for label in model.naive_ or ()}
    programs = [one.program_ for one in (model, against) if one is not None]
    schema = Schema((*model.schema_, model.target_))
    for cells, table in batches_for(programs, source, schema, options):
        n_rows += table.height
        is_known = nameless(table[name]).is_not_null()
        if against is not None and is_known.any():
            # It may read other columns, or the same ones as other kinds.
            other_outputs.append(against.outputs(cells, spelling)[is_known.to_numpy()])
        # A row without a target still counts in the trailing windows of the rows after it.
        program = model.program_.among(table)
        cells, table = cells.filter(is_known), table.filter(is_known)
        for label, batches in parts.items():
            header = find_column(cells.columns, label)
            batches.append((table if header in table else cells)[header].to_frame())
        answers += table[name].to_list()
        slots = program.columns(table)
        outputs.append(program.outputs_of(slots, model.n_jobs))
        for label, forecast in model.naive_forecasts(slots).items():
            naive[label].append(forecast)
    if not answers:
        raise WoodlotError(f"{source_name(source)}: the target {name!r} is empty in every row.")
    if n_rows > len(answers):
        notify(f"Left out {counted(n_rows - len(answers), 'row')} without a target.")
    columns = {}
    for label, batches in parts.items():
        column = pl.concat(batches, how="vertical_relaxed")
        is_typed = column.columns[0] in table
        columns[label] = (column if is_typed else Schema.settle(column, spelling)[1]).to_series()
    forecasts = {label: np.concatenate(own) for label, own in naive.items()}
    return _Predicted(answers, np.vstack(outputs), other_outputs, forecasts, columns)


def _truth(model: AutoModel, answers: list[Any]) -> tuple[list[Any] | None, NDArray[Any]]:
    """A class that training never saw comes after the others, and its rows count as errors."""
    if not isinstance(model, AutoClassifier):
        return None, np.array(answers, dtype=np.float64)
    classes, codes = model.classes_.tolist(), {}
    for label in dict.fromkeys(answers):
        codes[label] = _position(classes, label)
        if len(classes) > 2 * len(model.classes_) + 10:
            raise WoodlotError(
                f"The target {model.target_.name!r} has many classes that training did not, such "
                f"as {label!r}. Check that this is the right column."
            )
    truth = np.array([codes[label] for label in answers])
    if n_unseen := int((truth >= len(model.classes_)).sum()):
        notify(f"Counted as errors: {counted(n_unseen, 'row')} of a class that training never saw.")
    return classes, truth


def _position(classes: list[Any], label: Any) -> int:
    """Find `label` among `classes`, however it is spelled, or else add it to them."""
    try:
        return class_position(np.array(classes, dtype=object), label)
    except WoodlotError:
        classes.append(label)
        return len(classes) - 1


def _padded(outputs: Floats, classes: list[Any] | None) -> Floats:
    n_unseen = len(classes) - outputs.shape[1] if classes else 0
    return np.pad(outputs, ((0, 0), (0, n_unseen)), constant_values=MIN_PROBABILITY)


def _scored(
    model: AutoModel, outputs: Floats, truth: NDArray[Any], classes: list[Any] | None
) -> Scored:
    scored = model.scored(outputs, truth, None)
    return replace(scored, proba=_padded(outputs, classes)) if classes else scored


def _aligned(
    other: AutoModel, outputs: Floats, scored: Scored, classes: list[Any] | None
) -> Scored:
    """Return the other model's predictions in the classes, and positive class, of `scored`."""
    predicted = other.scored(outputs, scored.truth, None).predicted
    if classes is None:
        return replace(scored, predicted=predicted)
    known = list(classes)
    positions = np.array([_position(known, label) for label in other.classes_.tolist()])
    if (positions >= len(classes)).all():
        raise WoodlotError(
            f"The other model has classes such as {known[-1]!r}, and none like {known[0]!r}. "
            "Compare models of one target."
        )
    proba = np.full((len(outputs), len(known)), MIN_PROBABILITY)
    proba[:, positions] = outputs
    return replace(scored, predicted=positions[predicted], proba=proba)
