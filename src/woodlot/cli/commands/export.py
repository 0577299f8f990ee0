"""`woodlot export`."""

from typing import Annotated, Literal

from typer import Option

import woodlot
from woodlot.cli.options import ModelFile


def export(
    model: ModelFile,
    to: Annotated[
        Literal["duckdb", "postgres", "onnx"],
        Option(case_sensitive=False, metavar="FORMAT", help="duckdb, postgres or onnx."),
    ],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    table: Annotated[str, Option(metavar="NAME", help="The table that the SQL reads.")] = "input",
) -> None:
    """Write the model as SQL for a database, or as an ONNX graph."""
    from woodlot.tables import refuse_overwrite

    refuse_overwrite(output, [model])
    woodlot.export_model(woodlot.load(model), output, to=to, table=table)
