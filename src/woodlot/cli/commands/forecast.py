"""`woodlot forecast`."""

from typing import Annotated, Any

import woodlot
from woodlot.cli.files import check_output, related_sources
from woodlot.cli.options import (
    History,
    ModelFile,
    Output,
    Related,
    Verbatim,
    reads_tables,
    text_option,
)


@reads_tables
def forecast(
    model: ModelFile,
    history: History = None,
    output: Output = None,
    interval: Annotated[
        float, text_option("0.9", "The share of values that the interval covers.")
    ] = 0.9,
    verbatim: Verbatim = False,
    related: Related = None,
    options: Any = None,
) -> None:
    """Forecast each series for the coming periods."""
    program = woodlot.load_program(model)
    check_output(output, model, history, *related_sources(program, related))
    program = program.with_related(related, options)
    table = woodlot.workflow.forecast(program, history, interval=interval, options=options)
    woodlot.write_table(table, output, verbatim=verbatim)
