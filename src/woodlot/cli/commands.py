"""The commands. Each imports what it needs when it runs, so that help comes at once."""

import shlex
import sys
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

import woodlot
from woodlot.cli import terminal
from woodlot.cli.options import (
    Keep,
    ModelFile,
    Output,
    TableFile,
    Task,
    Verbatim,
    reads_tables,
    text_option,
)
from woodlot.errors import WoodlotError, notices_to

if TYPE_CHECKING:
    from woodlot.auto.estimators import AutoModel

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_STARTED = time.monotonic()

Scheduler = Annotated[str | None, text_option("ADDRESS", "A Dask scheduler, to work on a cluster.")]


def main() -> None:
    """Run the command line. A user's mistake exits with 2 and one message."""
    try:
        with notices_to(partial(terminal.tell, "Notice")):
            app(prog_name="woodlot")
    except WoodlotError as error:
        terminal.tell("Error", str(error))
        sys.exit(2)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"woodlot {version('woodlot')}")
        raise Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a raw table to a model you can read."""


def _column(help: str) -> Any:
    return text_option("COLUMN", help, "Columns")


@app.command()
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
    metric: Annotated[
        str | None, text_option("NAME", "log_loss, accuracy, f1, mcc, auc; rmse, mae, rmsle.")
    ] = None,
    positive: Annotated[str | None, text_option("CLASS", "The class that F1 is about.")] = None,
    mine: Annotated[bool, Option(help="Search for features.")] = True,
    recipe: Annotated[str | None, text_option("FILE", "A recipe.toml to start from.")] = None,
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
    with terminal.progress_bar() as progress:
        result = woodlot.run(**arguments, progress=progress, started=_STARTED)
    terminal.show_run(result)


@app.command()
@reads_tables
def predict(
    model: ModelFile,
    file: TableFile,
    output: Output = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None, text_option("0.9", "Add an interval that covers this share of amounts.")
    ] = None,
    scheduler: Scheduler = None,
    verbatim: Verbatim = False,
    options: Any = None,
) -> None:
    """Predict the target for each row of a table."""
    from woodlot.workflow.cluster import connected

    _check_output(output, model, file)
    batches = woodlot.workflow.predictions(
        _load(model), file, proba=proba, interval=interval, options=options
    )
    with connected(scheduler):
        woodlot.write_table(batches, output, verbatim=verbatim)


@app.command()
@reads_tables
def evaluate(model: ModelFile, file: TableFile, options: Any = None) -> None:
    """Score a model on a table that holds the answers."""
    assessment = woodlot.workflow.evaluate(_load(model), file, options=options)
    terminal.say(assessment.describe()[0], "bold")
    terminal.show_frame(assessment.table)
    terminal.show_confusion(assessment.confusion)


@app.command()
@reads_tables
def explain(
    model: ModelFile,
    file: TableFile,
    row: Annotated[int, Option(metavar="N", help="The row, counted from 1.")] = 1,
    options: Any = None,
) -> None:
    """Show what each column adds to one row's prediction."""
    explanation = woodlot.workflow.explain_row(_load(model), file, row, options=options)
    for line in str(explanation).split("\n"):
        terminal.say(line)


@app.command()
@reads_tables
def inspect(
    file: TableFile,
    target: Annotated[str | None, text_option("COLUMN", "Also look for leaks of this.")] = None,
    task: Task = None,
    keep: Keep = None,
    options: Any = None,
) -> None:
    """Show how a table's columns are read, and which would be excluded."""
    inspection = woodlot.workflow.inspect(file, target, task=task, keep=keep or (), options=options)
    title, *findings = inspection.describe()
    terminal.say(title, "bold")
    terminal.show_frame(inspection.table, n_left=2)
    for line in ["", *findings] if findings else []:
        terminal.say(line)


@app.command()
@reads_tables
def features(
    model: ModelFile,
    file: TableFile,
    output: Output = None,
    verbatim: Verbatim = False,
    options: Any = None,
) -> None:
    """Write a table with the model's mined features, for use in any other tool."""
    _check_output(output, model, file)
    batches = woodlot.workflow.feature_tables(_load(model), file, options=options)
    woodlot.write_table(batches, output, verbatim=verbatim)


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to work in.")] = Path(
        "woodlot-demo"
    ),
) -> None:
    """Fit a model on the passenger list of the Titanic."""
    from woodlot.workflow.demo import TARGET, write_demo

    train, test = write_demo(out)
    words = ["fit", str(train), "--target", TARGET, "--test", str(test), "--out", str(out / "run")]
    terminal.say(f"$ woodlot {shlex.join(words)}", "bold")
    app(words, prog_name="woodlot")


def _load(path: str) -> "AutoModel":
    from woodlot.auto.estimators import AutoModel

    model = woodlot.load(path)
    if not isinstance(model, AutoModel):
        raise WoodlotError(
            f"{path} holds a {type(model).__name__}, which only Python can use. The commands take "
            "models from 'woodlot fit', AutoClassifier or AutoRegressor."
        )
    return model


def _check_output(output: str | None, *inputs: str) -> None:
    from woodlot.tables import check_ending, refuse_overwrite

    if output not in (None, "-"):
        refuse_overwrite(str(output), inputs)
        check_ending(str(output))
