"""`woodlot inspect`."""

from typing import Annotated, Any

import woodlot
from woodlot.cli import terminal
from woodlot.cli.options import Keep, Related, TableFile, Task, reads_tables, text_option


@reads_tables
def inspect(
    file: TableFile,
    target: Annotated[str | None, text_option("COLUMN", "The target, to look for leaks.")] = None,
    task: Task = None,
    keep: Keep = None,
    time_column: Annotated[
        str | None, text_option("COLUMN", "Each row's time, for related events.")
    ] = None,
    related: Related = None,
    recipe: Annotated[str | None, text_option("FILE", "A recipe.toml with links.")] = None,
    options: Any = None,
) -> None:
    """Show how a table's columns are read, and which would be excluded."""
    inspection = woodlot.workflow.inspect(
        file,
        target,
        task=task,
        keep=keep or (),
        time_column=time_column,
        related=related,
        links=None if recipe is None else woodlot.features.Recipe.read(recipe).links,
        options=options,
    )
    title, *findings = inspection.describe()
    terminal.say(title, "bold")
    terminal.show_frame(inspection.table, n_left=2)
    for line in ["", *findings] if findings else []:
        terminal.say(line)
