"""`run`: everything that `woodlot fit` does."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from woodlot.auto.base import AutoModel
from woodlot.auto.estimators import AutoClassifier, AutoRegressor
from woodlot.blend.lineup import Effort, ModelChoice
from woodlot.budget import Budget, check_time_limit
from woodlot.data.dataset import Dataset
from woodlot.data.forecast_plan import Horizon
from woodlot.data.target import TaskChoice
from woodlot.errors import WoodlotError, recorded_notices
from woodlot.export.portable import Portable
from woodlot.features.base import as_names
from woodlot.parallel.scheduler import connected
from woodlot.related.links import Link
from woodlot.tables import ReadOptions
from woodlot.tables.collection import named_tables
from woodlot.tables.formats.databases import split_address
from woodlot.workflow.command_line import command_for
from woodlot.workflow.forecast_run import plan_forecast
from woodlot.workflow.linking import read_linked
from woodlot.workflow.outer import Progress
from woodlot.workflow.outputs import check_folder, write_outputs
from woodlot.workflow.prediction import PredictionLayout
from woodlot.workflow.result import RunResult
from woodlot.workflow.scoring import plan_scoring
from woodlot.workflow.training_file import Roles, TrainingFile, source_name

_REPORT_SECONDS = 3.0
_FITTING_TIME_SHARE = 0.95
_ABOUT_CLASSES = {"positive": "positive class", "cost": "cost", "threshold": "threshold"}


def run(
    train: Any,
    target: str,
    *,
    test: Any = None,
    out: str | PathLike[str] | None = None,
    model: ModelChoice = "auto",
    task: TaskChoice | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    id: str | None = None,
    weight: str | None = None,
    group: str | None = None,
    time_column: str | None = None,
    series: Sequence[str] | None = None,
    horizon: Horizon | None = None,
    past_only: Sequence[str] = (),
    holidays: str | None = None,
    related: Any = None,
    links: Sequence[Link] | None = None,
    like_these: bool = False,
    metric: str | None = None,
    positive: Any = None,
    cost: tuple[float, float] | None = None,
    threshold: float | None = None,
    mine: bool = True,
    recipe: Any = None,
    text_model: str | PathLike[str] | None = None,
    portable: Portable | None = None,
    effort: Effort = "normal",
    extra_members: Mapping[str, Any] | None = None,
    folds: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    report: bool = True,
    verbatim: bool = False,
    options: ReadOptions | None = None,
    progress: Progress = lambda stage, done, total: None,
    started: float | None = None,
) -> RunResult:
    """Read `train`, fit a model, score the whole pipeline on unseen rows, and predict `test`.

    `train` and `test` are paths or frames. With `out`, the model, recipe, metrics, report and
    predictions are written into that folder. The other arguments are the options of `woodlot fit`.
    `time_limit` counts from `started`, in `time.monotonic` seconds, by default now. `scheduler` is
    the address of a Dask cluster to work on; without it, an active Dask client is used.
    """
    arguments = dict(locals())
    check_time_limit(time_limit)
    budget = Budget.of(time_limit, started)
    _check_before_reading(train, test, related, out, seed)
    if extra_members and out is not None:
        raise WoodlotError(
            "A model with extra_members cannot be saved. Omit `out`, and pickle result.model."
        )
    with recorded_notices() as notices, connected(scheduler):
        progress("Reading", 0, 1)
        is_forecast = series is not None or horizon is not None
        roles = Roles(
            target, as_names(drop), as_names(keep), id, weight, group, time_column, is_forecast
        )
        task = task or ("regression" if is_forecast else None)
        file = read_linked([train, test], roles, task, options, seed, related, links, recipe)
        file, test = plan_forecast(file, test, options, series, horizon, past_only, holidays)
        scoring = plan_scoring(file, folds, seed, like_these)
        fitted = _estimator(file, arguments)
        if time_limit is not None:
            if report and out is not None:
                budget = budget.less(min(_REPORT_SECONDS, time_limit / 2))
            # Equal shares, so that the folds score the kind of model that is returned.
            seconds = _FITTING_TIME_SHARE * budget.left / (1 + scoring.n_refits)
            fitted.time_limit = max(seconds, 1e-3)
        progress("Mining and training", 0, 1)
        mined, features = scoring.fit(fitted, file.dataset).distinct()
        test_table, predicted = _predict(fitted, file.dataset, test, options)
        outer = scoring.score(fitted, budget, progress)
    if past := fitted.program_.past:
        is_typed = horizon is not None and not isinstance(horizon, timedelta)
        spanned = past.clock.spell(past.horizon).replace(",", "")
        arguments |= {"series": past.keys, "horizon": str(horizon) if is_typed else spanned}
    command = command_for(arguments, run.__kwdefaults__ or {})
    fitted.audit_.announce()
    result = RunResult(
        fitted, file, mined, features, outer, test_table, predicted, seed, command, notices
    )
    if out is not None:
        progress("Writing", 0, 1)
        result.files = write_outputs(result, Path(out).expanduser(), report, verbatim)
    return result


def _check_before_reading(train: Any, test: Any, related: Any, out: Any, seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise WoodlotError(f"The seed is a whole number from 0 to {2**32 - 1}, not {seed}.")
    is_file = isinstance(test, str | PathLike) and test != "-" and not split_address(test)
    if is_file and not Path(test).expanduser().exists():
        raise WoodlotError(f"There is no file {source_name(test)}.")
    if out is not None:
        tables = named_tables([] if related is None else related).values()
        inputs = [train, test, *(table.source for table in tables)]
        check_folder(Path(out).expanduser(), inputs, has_test=test is not None)


def _estimator(file: TrainingFile, arguments: dict[str, Any]) -> AutoModel:
    """Return the task's estimator, with each argument of `run` that it shares."""
    is_regression = file.dataset.target.task == "regression"
    for name, noun in _ABOUT_CLASSES.items():
        if is_regression and arguments[name] is not None:
            raise WoodlotError(f"The task is regression, which has no {noun}.")
    model = AutoRegressor() if is_regression else AutoClassifier()
    shared = {name: arguments[name] for name in model.get_params() if name in arguments}
    return model.set_params(**shared | {"keep": file.keep, "random_state": arguments["seed"]})


def _predict(
    model: AutoModel, train: Dataset, test: Any, options: ReadOptions | None
) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    """Return the test table's first batch, for the report, and all its predictions."""
    if test is None:
        return None, None
    layout = PredictionLayout.of(model.with_related(train.tables))
    first, batches = None, []
    for table, predicted in layout.batches(test, options):
        first = table if first is None else first
        batches.append(predicted)
    return first, pl.concat(batches, how="vertical_relaxed")
