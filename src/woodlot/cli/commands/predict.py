"""`woodlot predict`."""

from typing import Annotated, Any

import woodlot
from woodlot.cli.files import check_output, related_sources
from woodlot.cli.options import (
    History,
    ModelFile,
    Output,
    Related,
    Scheduler,
    TableFile,
    Verbatim,
    flag,
    reads_tables,
    text_option,
)


@reads_tables
def predict(
    model: ModelFile,
    file: TableFile,
    output: Output = None,
    proba: Annotated[bool, flag("--proba", "Add each class's probability.")] = False,
    interval: Annotated[
        float | None, text_option("0.9", "For regression, add an interval of this coverage.")
    ] = None,
    top: Annotated[int | None, text_option("N", "Keep the N rows that rank highest.")] = None,
    reasons: Annotated[int, text_option("N", "Add each row's N main reasons.")] = 0,
    carry: Annotated[
        list[str] | None, text_option("COLUMN", "Copy a column. Repeat for more.")
    ] = None,
    scheduler: Scheduler = None,
    verbatim: Verbatim = False,
    related: Related = None,
    history: History = None,
    options: Any = None,
) -> None:
    """Predict the target for each row of a table."""
    from woodlot.parallel.scheduler import connected
    from woodlot.trees.jit import compiling_if_it_pays

    program = woodlot.load_program(model)
    check_output(output, model, file, history, *related_sources(program, related))
    batches = woodlot.workflow.predictions(
        program.with_related(related, options).with_history(history, options),
        file,
        proba=proba,
        interval=interval,
        top=top,
        reasons=reasons,
        carry=carry or (),
        options=options,
    )
    with connected(scheduler), compiling_if_it_pays():
        woodlot.write_table(batches, output, verbatim=verbatim)
