"""`woodlot explain`."""

from typing import Annotated, Any

from typer import Option

import woodlot
from woodlot.cli import terminal
from woodlot.cli.files import load_model
from woodlot.cli.options import ModelFile, TableFile, reads_tables


@reads_tables
def explain(
    model: ModelFile,
    file: TableFile,
    row: Annotated[int, Option(metavar="N", help="The row, counted from 1.")] = 1,
    options: Any = None,
) -> None:
    """Show what each column adds to one row's prediction."""
    explanation = woodlot.workflow.explain_row(load_model(model), file, row, options=options)
    for line in str(explanation).split("\n"):
        terminal.say(line)
