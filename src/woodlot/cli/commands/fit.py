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
    reads_tables,
    text_option,
)
from woodlot.errors import notices_to

_STARTED = time.monotonic()


def _column(help: str) -> Any:
    return text_option("COLUMN", help, "Columns")


def _forecast(metavar: str, help: str) -> Any:
    return text_option(metavar, help, "Forecasts")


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
        Option(case_sensitive=False, metavar="KIND", help="auto (a blend), forest or tree."),
    ] = "auto",
    task: Task = None,
    drop: Annotated[list[str] | None, _column("Leave a column out. Repeat for more.")] = None,
    keep: Annotated[list[str] | None, _column("Use a column that the audit excludes.")] = None,
    id: Annotated[str | None, _column("Names each row in the predictions.")] = None,
    weight: Annotated[str | None, _column("Each row's weight.")] = None,
    group: Annotated[str | None, _column("Rows that share it stay in one fold.")] = None,
    time_column: Annotated[
        str | None, _column("Score on later rows than those trained on.")
    ] = None,
    like_these: Annotated[
        bool, Option("--like-these", help="New rows will share these rows' subjects and period.")
    ] = False,
    series: Annotated[
        list[str] | None, _forecast("COLUMN", "Tells one series from another. Repeat for more.")
    ] = None,
    horizon: Annotated[
        str | None, _forecast("13", "How far ahead: steps, or a length such as '91 days'.")
    ] = None,
    past_only: Annotated[
        list[str] | None, _forecast("COLUMN", "Is not known in advance. Repeat for more.")
    ] = None,
    holidays: Annotated[
        str | None, _forecast("COUNTRY", "Such as US or DE-BY, or none; else inferred.")
    ] = None,
    related: Related = None,
    metric: Annotated[
        str | None, text_option("NAME", "log_loss, accuracy, f1, mcc, auc; rmse, mae, rmsle.")
    ] = None,
    positive: Annotated[str | None, text_option("CLASS", "The class that F1 is about.")] = None,
    cost: Annotated[
        str | None, text_option("1,5", "The costs of a false alarm and of a miss.")
    ] = None,
    threshold: Annotated[
        float | None, text_option("P", "Predict the positive class above this probability.")
    ] = None,
    mine: Annotated[bool, Option(help="Search for features.")] = True,
    recipe: Annotated[str | None, text_option("FILE", "A recipe.toml to start from.")] = None,
    text_model: Annotated[
        str | None, text_option("NAME", "A sentence model for free text: hub name or folder.")
    ] = None,
    effort: Annotated[
        Literal["normal", "high"],
        Option(case_sensitive=False, metavar="LEVEL", help="normal, or high for a larger blend."),
    ] = "normal",
    portable: Annotated[
        Literal["sql", "onnx"] | None,
        Option(
            case_sensitive=False, metavar="FORM", help="sql or onnx: keep to what exports well."
        ),
    ] = None,
    folds: Annotated[
        int | None, text_option("N", "Folds to score on; 1 holds out, 0 skips.")
    ] = None,
    time_limit: Annotated[float | None, text_option("S", "Seconds for the whole run.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the model and the folds.")] = 0,
    jobs: Annotated[int | None, text_option("N", "Threads; by default all cores.")] = None,
    scheduler: Scheduler = None,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    verbatim: Verbatim = False,
    options: Any = None,
) -> None:
    """Train and score a model; write it with its report and predictions."""
    arguments = dict(locals())
    arguments.update(drop=drop or (), keep=keep or (), n_jobs=arguments.pop("jobs"))
    arguments.update(series=series or None, past_only=past_only or ())
    arguments.update(cost=None if cost is None else _costs(cost))
    with terminal.progress_bar() as progress, notices_to(_tell_unless_in_summary):
        result = woodlot.run(**arguments, progress=progress, started=_STARTED)
    terminal.show_run(result)
