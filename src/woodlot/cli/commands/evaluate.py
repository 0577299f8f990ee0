"""`woodlot evaluate`."""

from typing import Annotated, Any

import woodlot
from woodlot.cli import terminal
from woodlot.cli.files import load_model
from woodlot.cli.options import History, ModelFile, Related, TableFile, reads_tables, text_option


@reads_tables
def evaluate(
    model: ModelFile,
    file: TableFile,
    by: Annotated[
        str | None, text_option("COLUMN", "Also score each subgroup of a column.")
    ] = None,
    against: Annotated[
        str | None, text_option("MODEL", "Also compare with another model on the same rows.")
    ] = None,
    group: Annotated[
        str | None, text_option("COLUMN", "Count rows with the same value as one in intervals.")
    ] = None,
    related: Related = None,
    history: History = None,
    options: Any = None,
) -> None:
    """Score a model on a table that holds the target."""
    other = None if against is None else load_model(against, related, options)
    if other is not None and other.program_.past is not None:
        other.program_ = other.program_.with_history(history, options)
    assessment = woodlot.workflow.evaluate(
        load_model(model, related, options, history),
        file,
        by=by,
        against=other,
        group=group,
        options=options,
    )
    terminal.say(assessment.describe()[0], "bold")
    terminal.show_frame(assessment.table)
    terminal.show_confusion(assessment.confusion)
    for result in assessment.details:
        title, explanation = result.describe()
        terminal.say()
        terminal.say(title, "bold")
        terminal.say(explanation)
        terminal.show_frame(result.table, n_left=2)
