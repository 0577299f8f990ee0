"""`run`: everything that `woodlot fit` does."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from woodlot.auto.estimators import AutoClassifier, AutoModel, AutoRegressor
from woodlot.blend.lineup import Effort, ModelChoice
from woodlot.budget import Budget, check_time_limit
from woodlot.data.forecast_plan import Horizon
from woodlot.data.target import TaskChoice
from woodlot.errors import WoodlotError, recorded_notices
from woodlot.export.portable import Portable
from woodlot.features.base import as_names
from woodlot.forecast.panel import Panel
from woodlot.related.links import Link
from woodlot.tables import ReadOptions
from woodlot.tables.formats.databases import split_address, without_password
from woodlot.workflow.backtest import plan_backtests, score_backtests
from woodlot.workflow.cluster import connected
from woodlot.workflow.forecast_run import plan_forecast
from woodlot.workflow.linking import read_linked
from woodlot.workflow.outer import score_holdout, score_outside
from woodlot.workflow.outputs import check_folder, write_outputs
from woodlot.workflow.prediction import PredictionLayout
from woodlot.workflow.result import RunResult
from woodlot.workflow.splits import Plan, Split, plan_score
from woodlot.workflow.training_file import Roles, TrainingFile, source_name

Progress = Callable[[str, int, int], None]
"""Takes the name of a stage, and how many of how many steps of it are done."""

_REPORT_SECONDS = 3.0
_NO_BEARING = ("out", "n_jobs", "scheduler", "report", "verbatim", "progress", "started")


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
    _check_before_reading(train, test, out, seed)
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
        panel = Panel.of(file.dataset) if is_forecast else None
        backtests = plan_backtests(panel, folds) if panel else []
        plan = None if panel else plan_score(file.dataset, folds, seed, file.keep, like_these)
        spared = _spared_holdout(file, plan)
        fitted = _estimator(file, positive=positive, cost=cost, threshold=threshold).set_params(
            model=model,
            like_these=like_these,
            mine=mine,
            recipe=recipe,
            metric=metric,
            n_jobs=n_jobs,
            random_state=seed,
            text_model=text_model,
            portable=portable,
            effort=effort,
            extra_members=extra_members,
        )
        if time_limit is not None:
            if report and out is not None:
                budget = budget.less(min(_REPORT_SECONDS, time_limit / 2))
            n_refits = plan.n_fits if plan and not spared else len(backtests)
            # Equal shares, so that the folds score the kind of model that is returned.
            fitted.time_limit = max(0.95 * budget.left / (1 + n_refits), 1e-3)
        progress("Mining and training", 0, 1)
        learned = fitted.fit_dataset(
            file.dataset.take(spared.folds[0][0]) if spared else file.dataset
        )
        mined, features = learned.distinct()
        del learned
        test_table, predicted = None, None
        if test is not None:
            test_table, predicted = _predict(
                fitted.with_related(file.dataset.tables), test, options
            )
        outer = None if spared is None else score_holdout(fitted, spared)
        if plan and not spared:
            outer = score_outside(fitted, file.dataset, plan, budget, progress)
        elif panel and backtests:
            outer = score_backtests(fitted, panel, backtests, progress)
    if past := fitted.program_.past:
        arguments |= {"series": past.keys, "horizon": past.horizon}
    command = _command(arguments)
    fitted.audit_.announce()
    result = RunResult(
        fitted, file, mined, features, outer, test_table, predicted, seed, command, notices
    )
    if out is not None:
        progress("Writing", 0, 1)
        result.files = write_outputs(result, Path(out).expanduser(), report, verbatim)
    return result


def _spared_holdout(file: TrainingFile, plan: Plan | None) -> Split | None:
    """A long table's model can spare a holdout, unless that is its latest rows or one of two."""
    is_spared = plan and plan.n_fits == 1 and file.is_long and file.dataset.times is None
    return plan.headline if plan and is_spared else None


def _check_before_reading(train: Any, test: Any, out: Any, seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise WoodlotError(f"The seed is a whole number from 0 to {2**32 - 1}, not {seed}.")
    is_file = isinstance(test, str | PathLike) and test != "-" and not split_address(test)
    if is_file and not Path(test).expanduser().exists():
        raise WoodlotError(f"There is no file {source_name(test)}.")
    if out is not None:
        check_folder(Path(out).expanduser(), [train, test], has_test=test is not None)


def _estimator(file: TrainingFile, **for_classes: Any) -> AutoModel:
    if file.dataset.target.task != "regression":
        return AutoClassifier(keep=file.keep, **for_classes)
    if given := [name for name, value in for_classes.items() if value is not None]:
        name = given[0].replace("positive", "positive class")
        raise WoodlotError(f"The task is regression, which has no {name}.")
    return AutoRegressor(keep=file.keep)


def _predict(
    model: AutoModel, test: Any, options: ReadOptions | None
) -> tuple[pl.DataFrame | None, pl.DataFrame]:
    """Return the test table's first batch, for the report, and all its predictions."""
    first, batches = None, []
    for table, predicted in PredictionLayout.of(model).batches(test, options):
        first = table if first is None else first
        batches.append(predicted)
    return first, pl.concat(batches, how="vertical_relaxed")


def _command(arguments: dict[str, Any]) -> str:
    """Write the command line that makes the same model and scores."""

    def word(value: Any) -> str:
        if isinstance(value, tuple | list):
            return ",".join(map(word, value))
        is_plain = isinstance(value, str | int | float | PathLike)
        return without_password(str(value)) if is_plain else "FILE"

    defaults = run.__kwdefaults__ or {}
    words = ["woodlot", "fit", word(arguments.pop("train"))]
    words += ["--no-mine"] * (not arguments.pop("mine"))
    remark = "  # Extra members can only be given in Python." * bool(arguments.pop("extra_members"))
    related = arguments.pop("related")
    if isinstance(related, Mapping):
        related = [f"{name}={word(source)}" for name, source in related.items()]
    for source in related if isinstance(related, list | tuple) else [related]:
        words += [] if source is None else ["--related", word(source)]
    # The command line takes links from a recipe, such as the one that this run writes.
    if arguments.pop("links") and arguments["recipe"] is None:
        arguments["recipe"] = "recipe.toml"
    words += ["--like-these"] * bool(arguments.pop("like_these"))
    arguments |= asdict(arguments.pop("options") or ReadOptions())
    for name, given in arguments.items():
        if name in _NO_BEARING or given is None:
            continue
        if name in ("model", "effort", "seed") and given == defaults[name]:
            continue
        for value in (
            as_names(given) if name in ("drop", "keep", "series", "past_only") else [given]
        ):
            words += [f"--{name.replace('_', '-')}", word(value)]
    return shlex.join(words) + remark
