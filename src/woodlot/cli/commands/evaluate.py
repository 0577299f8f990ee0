"""`woodlot evaluate`."""

from typing import Any

import woodlot
from woodlot.cli import terminal
from woodlot.cli.files import load_model
from woodlot.cli.options import ModelFile, TableFile, reads_tables


@reads_tables
def evaluate(model: ModelFile, file: TableFile, options: Any = None) -> None:
    """Score a model on a table that holds the answers."""
    assessment = woodlot.workflow.evaluate(load_model(model), file, options=options)
    terminal.say(assessment.describe()[0], "bold")
    terminal.show_frame(assessment.table)
    terminal.show_confusion(assessment.confusion)
