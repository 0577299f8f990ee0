"""`woodlot features`."""

from typing import Any

import woodlot
from woodlot.cli.files import check_output, load_model, related_sources
from woodlot.cli.options import ModelFile, Output, Related, TableFile, Verbatim, reads_tables


@reads_tables
def features(
    model: ModelFile,
    file: TableFile,
    output: Output = None,
    verbatim: Verbatim = False,
    related: Related = None,
    options: Any = None,
) -> None:
    """Write a table with the model's mined features, for use in any other tool."""
    fitted = load_model(model, related, options)
    check_output(output, model, file, *related_sources(fitted.program_, related))
    batches = woodlot.workflow.feature_tables(fitted, file, options=options)
    woodlot.write_table(batches, output, verbatim=verbatim)
