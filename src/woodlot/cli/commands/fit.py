"""`woodlot fit`."""

import time
from typing import Annotated, Any, Literal

from typer import Argument, Option

import woodlot
from woodlot.cli import terminal
from woodlot.cli.options import (
    Related,
    Scheduler,
    Task,
    Verbatim,
    flag,
    reads_tables,
    text_option,
)
from woodlot.errors import notices_to

_STARTED = time.monotonic()
_AIM, _MODEL, _RUN = "Metric and decisions", "Features and model", "Scoring and resources"


def _column(help: str) -> Any:
    return text_option("COLUMN", help, "Columns")


def _forecast(metavar: str, help: str) -> Any:
    return text_option(metavar, help, "Forecasts")


def _choice(metavar: str, help: str) -> Any:
    return Option(case_sensitive=False, metavar=metavar, help=help, rich_help_panel=_MODEL)


def _costs(text: str) -> Any:
    """Return the numbers of `1,5`, or else the text, for `run` to refuse."""
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        return text


def _tell_unless_in_summary(message: str) -> None:
    # The summary lists the columns that were left out, whose names are quoted.
    if not message.startswith(("Left out '", 'Left out "')):
        terminal.tell("Notice", message)


@reads_tables
def fit(
    train: Annotated[str, Argument(metavar="TRAIN", help="The table to learn from.")],
    target: Annotated[str, text_option("COLUMN", "The column to predict.")],
    test: Annotated[str | None, text_option("FILE", "A table to write predictions for.")] = None,
    out: Annotated[str, Option(metavar="DIR", help="The folder for the outputs.")] = "run",
    model: Annotated[
        Literal["auto", "forest", "tree"],
        _choice("KIND", "auto (a blend), forest or tree."),
    ] = "auto",
    task: Task = None,
    drop: Annotated[list[str] | None, _column("Leave a column out. Repeat for more.")] = None,
    keep: Annotated[list[str] | None, _column("Use a column that the audit excludes.")] = None,
    id: Annotated[str | None, _column("Identifies each row in the predictions.")] = None,
    weight: Annotated[str | None, _column("Each row's weight.")] = None,
    group: Annotated[str | None, _column("Keep rows with the same value in one fold.")] = None,
    time_column: Annotated[
        str | None, _column("Score on later rows than those trained on.")
    ] = None,
    like_these: Annotated[
        bool, flag("--like-these", "New rows will be of the same subjects and period.", _RUN)
    ] = False,
    series: Annotated[
        list[str] | None, _forecast("COLUMN", "Tells one series from another. Repeat for more.")
    ] = None,
    horizon: Annotated[
        str | None, _forecast("13", "How far ahead: steps, or a length such as '91 days'.")
    ] = None,
    past_only: Annotated[
        list[str] | None,
        _forecast("COLUMN", "A column that is not known in advance. Repeat for more."),
    ] = None,
    holidays: Annotated[
        str | None, _forecast("COUNTRY", "Such as US or DE-BY, or none; else inferred.")
    ] = None,
    related: Related = None,
    metric: Annotated[
        str | None,
        text_option(
            "NAME", "What to optimise: log_loss, accuracy, f1, mcc, auc; rmse, mae, rmsle.", _AIM
        ),
    ] = None,
    positive: Annotated[
        str | None,
        text_option("CLASS", "The class to detect; by default the yes, or the rarer.", _AIM),
    ] = None,
    cost: Annotated[
        str | None, text_option("1,5", "The costs of a false alarm and of a miss.", _AIM)
    ] = None,
    threshold: Annotated[
        float | None, text_option("P", "Predict the positive class above this probability.", _AIM)
    ] = None,
    mine: Annotated[
        bool, flag("--mine/--no-mine", "Search for features, as by default.", _MODEL)
    ] = True,
    recipe: Annotated[
        str | None, text_option("FILE", "A recipe.toml to start from.", _MODEL)
    ] = None,
    text_model: Annotated[
        str | None,
        text_option("NAME", "A sentence model for free text: hub name or folder.", _MODEL),
    ] = None,
    effort: Annotated[
        Literal["normal", "high"],
        _choice("LEVEL", "normal, or high for a larger blend."),
    ] = "normal",
    portable: Annotated[
        Literal["sql", "onnx"] | None,
        _choice("FORM", "sql or onnx: keep to what exports compactly."),
    ] = None,
    folds: Annotated[
        int | None,
        text_option("N", "Cross-validation folds; 1 is a holdout, 0 skips the score.", _RUN),
    ] = None,
    time_limit: Annotated[
        float | None, text_option("S", "Seconds for the whole run.", _RUN)
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="Fixes the model and the folds.", rich_help_panel=_RUN)
    ] = 0,
    jobs: Annotated[int | None, text_option("N", "Threads; by default all cores.", _RUN)] = None,
    scheduler: Scheduler = None,
    report: Annotated[
        bool, flag("--report/--no-report", "Write report.html, as by default.")
    ] = True,
    verbatim: Verbatim = False,
    options: Any = None,
) -> None:
    """Train and score a model; write it with its report and predictions."""
    arguments = dict(locals())
    from woodlot.cli.compiling import compiling_ahead

    arguments.update(drop=drop or (), keep=keep or (), n_jobs=arguments.pop("jobs"))
    arguments.update(series=series or None, past_only=past_only or ())
    arguments.update(cost=None if cost is None else _costs(cost))
    with (
        compiling_ahead(jobs),
        terminal.progress_bar() as progress,
        notices_to(_tell_unless_in_summary),
    ):
        result = woodlot.run(**arguments, progress=progress, started=_STARTED)
    terminal.show_run(result)
