"""`woodlot features`."""

from typing import Any

import woodlot
from woodlot.cli.files import check_output, load_model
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
    check_output(output, model, file, *related or ())
    batches = woodlot.workflow.feature_tables(
        load_model(model, related, options), file, options=options
    )
    woodlot.write_table(batches, output, verbatim=verbatim)
