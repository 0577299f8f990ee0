"""`woodlot explain`."""

from typing import Annotated, Any

from typer import Option

import woodlot
from woodlot.cli import terminal
from woodlot.cli.files import load_model
from woodlot.cli.options import History, ModelFile, Related, TableFile, reads_tables


@reads_tables
def explain(
    model: ModelFile,
    file: TableFile,
    row: Annotated[int, Option(metavar="N", help="The row, counted from 1.")] = 1,
    related: Related = None,
    history: History = None,
    options: Any = None,
) -> None:
    """Show what each column adds to one row's prediction."""
    explanation = woodlot.workflow.explain_row(
        load_model(model, related, options, history), file, row, options=options
    )
    for line in str(explanation).split("\n"):
        terminal.say(line)
