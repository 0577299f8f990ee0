"""What the Auto estimators share: the fit, the importances and the leaderboard."""

import time
from collections.abc import Mapping, Sequence
from copy import copy
from os import PathLike
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from woodlot.arrays import Floats
from woodlot.audit.checks import Audit
from woodlot.auto.assembly import assemble_program
from woodlot.auto.forecasting import LearnedForecast, learn_forecast
from woodlot.auto.importance import FeatureImportance, rank_features
from woodlot.auto.learning import Learned, check_target, learn
from woodlot.auto.linking import linked_dataset
from woodlot.auto.miner import FeatureMiner
from woodlot.auto.reference import Reference
from woodlot.auto.subjects import audit_with_keys, with_known_subjects
from woodlot.blend.lineup import BlendSettings, Effort, ModelChoice
from woodlot.budget import Budget, check_time_limit
from woodlot.data.dataset import Dataset
from woodlot.data.forecast_plan import Horizon
from woodlot.data.target import Task, TaskChoice
from woodlot.display import NotebookSummary, html_summary
from woodlot.errors import WoodlotError, counted
from woodlot.evaluation.metrics import Metric, Scored, get_metric
from woodlot.export.portable import Portable
from woodlot.features.recipe import Recipe
from woodlot.forecast.planning import Names, planned
from woodlot.models.matrix import require_positions
from woodlot.parallel import one_blas_thread
from woodlot.related.links import TableLink
from woodlot.results import Listing
from woodlot.runtime.explanation import Explanation, explain
from woodlot.runtime.layers import Blend, Layer, apply_layers
from woodlot.runtime.program import Program
from woodlot.runtime.slots import Columns
from woodlot.tables import Column, ReadOptions, Schema, check_row_order
from woodlot.tables.collection import NamedTable

# Of a time limit: the miner's share, and that of the miner and the blend together.
# The rest of a time limit is for calibration and the importances.
_MINING_TIME_SHARE, _LEARNING_TIME_SHARE = 0.35, 0.88


class AutoModel(NotebookSummary, BaseEstimator):
    """What `AutoClassifier` and `AutoRegressor` share.

    Args:
        model: "auto" blends several learners; "forest" and "tree" fit just that.
        mine: Whether to search for features.
        recipe: A `Recipe`, or the path of one, to start from.
        keep: Columns to use although the audit would exclude them.
        like_these: New rows will be of the same subjects as these, so a key that fixes the target
            is a feature like any other.
        metric: What the blend and the threshold aim at; by default log loss or RMSE.
        time_limit: Seconds, after which the best model so far is returned.
        n_jobs: Threads; by default all cores. The model is the same on any number.
        random_state: The seed.
        decimal: "." or ",", for numbers such as 1,234 that could be either.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03 that could be either.
        text_model: A pretrained sentence model for free text, by its hub name or folder.
        portable: "sql" or "onnx" keeps to what exports compactly and holds no training rows.
        effort: "high" gives the blend more folds and more members.
        extra_members: Named scikit-learn estimators that join the blend. Such a model can be
            pickled, but not saved.

    Attributes:
        program_: All that predicts, as data.
        miner_: The fitted `FeatureMiner`; `schema_`, `audit_` and `recipe_` are its own.
        leaderboard_: Every learner's score on held-out training rows, and the blend's.
        features_: A `FeatureImportance` for each feature, the most important first.
        constant_: The training rows' class shares or mean, which is the baseline's prediction.
        naive_: Of a forecast, the layers of each naive forecast.
        reference_: Summaries of the training rows, for `woodlot.workflow.check`.
    """

    _task: TaskChoice
    _default_metric: str
    program_: Program
    miner_: FeatureMiner
    task_: Task
    metric_: str
    constant_: Floats
    n_rows_: int
    n_features_in_: int
    feature_names_in_: NDArray[Any]
    features_: Listing[FeatureImportance]
    leaderboard_: pl.DataFrame
    reference_: Reference | None = None
    naive_: dict[str, tuple[Layer, ...]] | None = None

    def __init__(
        self,
        model: ModelChoice = "auto",
        *,
        mine: bool = True,
        recipe: Any = None,
        keep: Sequence[str] = (),
        like_these: bool = False,
        metric: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        decimal: str | None = None,
        date_order: str | None = None,
        text_model: str | PathLike[str] | None = None,
        portable: Portable | None = None,
        effort: Effort = "normal",
        extra_members: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.mine = mine
        self.recipe = recipe
        self.keep = keep
        self.like_these = like_these
        self.metric = metric
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.decimal = decimal
        self.date_order = date_order
        self.text_model = text_model
        self.portable = portable
        self.effort = effort
        self.extra_members = extra_members

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        related: Any = None,
        links: Sequence[TableLink] | None = None,
        *,
        series: Names | None = None,
        horizon: Horizon | None = None,
        past_only: Names = (),
        holidays: str | None = None,
        **options: Any,
    ) -> Self:
        """Audit, mine and learn, in one pass. Rows without a target are left out.

        `X` is a path or a frame, and `y` the target's values or its name in `X`. Wherever the fit
        holds rows out, a group stays whole and `times` run forward. `options` are those of
        `ReadOptions`, for a path, such as `sheet="2024"`. `related` tables give look-ups and
        aggregates, along `links` or inferred ones, and must be given again to predict.
        With a `horizon`, a regressor forecasts each of the `series` from its history.
        """
        started = time.monotonic()
        check_row_order(X, y, sample_weight, groups, times)
        options = {"decimal": self.decimal, "date_order": self.date_order} | options
        reading = ReadOptions(**options)
        dataset = Dataset.read(X, y, self._task, reading, sample_weight, groups, times)
        cells = NamedTable(X, reading)
        dataset = linked_dataset(dataset, cells, related, links, self.recipe, reading, [X])
        self.fit_dataset(planned(dataset, series, horizon, past_only, holidays), started)
        self.audit_.announce()
        return self

    def fit_dataset(
        self,
        dataset: Dataset,
        started: float | None = None,
        ranks: bool = True,
        audited: Audit | None = None,
    ) -> Learned:
        """Fit on rows that are already typed and checked, and return the fit's by-products too.

        A model that is only to be scored needs no `ranks`: no importances and no reference.
        `audited` is the audit of these same rows, if the caller has made it.
        """
        metric, settings = self._check_settings(dataset), self._blend_settings
        budget = Budget.of(self.time_limit, started).share(_LEARNING_TIME_SHARE)
        miner = self._new_miner(dataset.target.task)
        if dataset.forecast is None:
            keep = miner.kept_names(dataset.table, dataset.related)
            found, subject = audit_with_keys(dataset, keep, self.like_these, audited)
            grouped = dataset if subject is None else subject.applied_to(dataset)
            learned = learn(grouped, found, miner, settings, metric, budget)
        else:
            learned, subject = learn_forecast(dataset, miner, settings, metric, budget), None
        self.miner_, self.task_, self.metric_ = miner, dataset.target.task, metric.name
        self.constant_ = dataset.constant()
        self.n_rows_, self.n_features_in_ = dataset.n_rows, dataset.table.width
        self.feature_names_in_ = np.array(dataset.table.columns, dtype=object)

        tested = learned.dataset.take(learned.problem.tested)
        program = assemble_program(dataset, miner, learned, with_shares=ranks)
        if isinstance(learned, LearnedForecast):
            self.program_, self.naive_ = learned.finished(program), learned.naive
        else:
            self.program_ = self._calibrated(program, learned.held_out, tested, metric)
            self.naive_ = None
        self.leaderboard_ = self._leaderboard(learned, tested, metric)
        self.features_, self.reference_ = Listing(), None
        if ranks:
            with one_blas_thread():
                self.features_ += rank_features(learned, self.program_)
                held_out = self._held_out(learned.held_out, tested)
                self.reference_ = Reference.of(learned, miner, held_out, metric)
        if subject is not None:
            self.program_ = with_known_subjects(self.program_, subject, learned, self.n_jobs)
            miner.schema_ = cast(Schema, self.program_.schema)
        return learned

    def _new_miner(self, task: Task) -> FeatureMiner:
        return FeatureMiner(
            task=task,
            mine=self.mine,
            recipe=self.recipe,
            keep=self.keep,
            time_limit=self.time_limit and _MINING_TIME_SHARE * self.time_limit,
            n_jobs=self.n_jobs,
            random_state=int(check_random_state(self.random_state).randint(2**30)),
            decimal=self.decimal,
            date_order=self.date_order,
            text_model=self.text_model,
            portable=self.portable,
        )

    def _check_settings(self, dataset: Dataset) -> Metric:
        """Refuse settings that cannot work on `dataset`, and return the metric."""
        self._blend_settings.check(dataset.target.classes is not None)
        check_time_limit(self.time_limit)
        metric = get_metric(self.metric or self._default_metric, dataset.target.task)
        if metric.name in ("precision", "recall"):
            raise WoodlotError(
                f"A useless model can have perfect {metric.name}. Aim at f1 instead."
            )
        check_target(dataset.target, metric.name)
        return metric

    @property
    def _blend_settings(self) -> BlendSettings:
        return BlendSettings(self.model, self.effort, self.extra_members, self.portable)

    @property
    def blend_(self) -> Blend:
        """The members that were kept, with their weights."""
        return cast(Blend, self.program_.layers[0])

    @property
    def target_(self) -> Column:
        """The training target's name and spelling."""
        return cast(Column, self.program_.target)

    @property
    def schema_(self) -> Schema:
        """The columns that a prediction needs, with their kinds."""
        return self.miner_.schema_

    @property
    def audit_(self) -> Audit:
        """The audit's findings."""
        return self.miner_.audit_

    @property
    def recipe_(self) -> Recipe:
        """The steps that make the features."""
        return self.miner_.recipe_

    @property
    def feature_importances_(self) -> Floats:
        """`importance_by_column`, in the order of `feature_names_in_`."""
        by_column = self.importance_by_column()
        return np.array([by_column.get(name, 0.0) for name in self.feature_names_in_])

    def importance_by_column(self) -> dict[str, float]:
        """Return the features' importances, rolled up to the raw columns that they came from."""
        totals: dict[str, float] = {}
        for feature in self.features_:
            for name, share in zip(feature.sources, feature.shares, strict=True):
                totals[name] = totals.get(name, 0.0) + share * feature.importance
        return totals

    def importance_by_table(self) -> dict[str, float]:
        """Return the importances of the main and the related tables, the largest first."""
        totals: dict[str, float] = {}
        for source, share in self.importance_by_column().items():
            table = self.program_.table_of(source)
            totals[table] = totals.get(table, 0.0) + share
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def with_related(self, related: Any, options: ReadOptions | None = None) -> Self:
        """Return a copy that has read its related tables, for any number of predictions."""
        check_is_fitted(self)
        model = copy(self)
        model.program_ = self.program_.with_related(related, options)
        return model

    def explain(self, rows: Any, of: Any = None, related: Any = None) -> Explanation:
        """Return each source column's contribution to the prediction for each of `rows`.

        `of` names the class whose probability is explained.
        """
        check_is_fitted(self)
        program = self.program_.with_related(related)
        return explain(program, program.conform(rows), of, self.n_jobs)

    def outputs(self, X: Any, options: ReadOptions | None = None, related: Any = None) -> Floats:
        """Return class probabilities, or values in one column, for a path or frame."""
        return self._program_for(X).with_related(related, options).outputs(X, options, self.n_jobs)

    def outputs_from_features(self, features: pl.DataFrame) -> Floats:
        """Like `outputs`, for a table that `miner_` has already transformed."""
        return self.program_.apply(self.program_.matrix(features.to_dict()), self.n_jobs)

    def naive_forecasts(self, columns: Columns) -> dict[str, Floats]:
        """Return each naive forecast, from what `program_.columns` gave. Other models have none."""
        if not self.naive_:
            return {}
        matrix = self.program_.matrix(columns, self.n_jobs)
        return {name: apply_layers(layers, matrix)[:, 0] for name, layers in self.naive_.items()}

    def scored(self, outputs: Floats, truth: NDArray[Any], weights: Floats | None) -> Scored:
        """Put `outputs` beside the truth, for the metrics."""
        raise NotImplementedError

    def _program_for(self, X: Any) -> Program:
        """Return the program, after the checks that scikit-learn's protocol asks for."""
        check_is_fitted(self)
        require_positions(X, self.n_features_in_, type(self).__name__)
        return self.program_

    def _calibrated(
        self, program: Program, held_out: Floats, tested: Dataset, metric: Metric
    ) -> Program:
        """Add the calibration, and the threshold or intervals, that the `tested` rows call for."""
        raise NotImplementedError

    def _held_out(self, blended: Floats, tested: Dataset) -> Scored:
        outputs = apply_layers(self.program_.layers[1:], blended)
        return self.scored(outputs, tested.target.values, tested.weights)

    def _leaderboard(self, learned: Learned, tested: Dataset, metric: Metric) -> pl.DataFrame:
        weights = {member.name: member.weight for member in self.blend_.members}
        entries = [
            (name, each.held_out, weights.get(name, 0.0)) for name, each in learned.results.items()
        ]
        if len(entries) > 1:
            entries.append(("blend", learned.held_out, 1.0))
        rows = [
            (name, metric.score(self._held_out(held_out, tested)), weight)
            for name, held_out, weight in entries
        ]
        board = pl.DataFrame(rows, schema=["member", metric.name, "weight"], orient="row")
        return board.sort(metric.name, descending=metric.greater_is_better, maintain_order=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _repr_html_(self) -> str:
        if not hasattr(self, "program_"):
            return html_summary(repr(self), ["Not fitted yet."])
        members = ", ".join(f"{each.name} {each.weight:.0%}" for each in self.blend_.members)
        lines = [f"Predicts {self.target_.name} from {counted(self.n_rows_, 'row')}: {members}."]
        rows = [(f.name, ", ".join(f.sources), f"{f.importance:.0%}") for f in self.features_[:10]]
        return html_summary(type(self).__name__, lines, ("feature", "from", "importance"), rows)
