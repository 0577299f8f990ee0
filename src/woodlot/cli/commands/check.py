"""`woodlot check`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Exit

import woodlot
from woodlot.cli import terminal
from woodlot.cli.files import load_model, related_sources
from woodlot.cli.options import History, ModelFile, Related, TableFile, reads_tables, text_option
from woodlot.errors import WoodlotError

_MAX_COLUMNS_SHOWN = 15


@reads_tables
def check(
    model: ModelFile,
    file: TableFile,
    output: Annotated[
        list[str] | None, text_option("FILE", "Also write a .json or .html file. Repeat for both.")
    ] = None,
    related: Related = None,
    history: History = None,
    options: Any = None,
) -> None:
    """Check whether a table is still like the training rows. Exits with 1 if it is not."""
    from woodlot.tables import atomic_path, refuse_overwrite

    fitted = load_model(model, related, options, history)
    for path in output or ():
        refuse_overwrite(
            path,
            [model, file, *filter(None, [history]), *related_sources(fitted.program_, related)],
        )
        if Path(path).suffix.lower() not in (".json", ".html"):
            raise WoodlotError(f"Cannot write {path}. Give a name that ends in .json or .html.")
    result = woodlot.workflow.check(fitted, file, options=options)
    for path in output or ():
        if Path(path).suffix.lower() == ".json":
            text = json.dumps(result.to_dict(), indent=2, ensure_ascii=False) + "\n"
        else:
            from woodlot.report.check_page import render_check

            text = render_check(
                fitted.target_.name, result.describe(), result.verdict, result.columns
            )
        with atomic_path(path) as temporary:
            temporary.write_bytes(text.encode())
    for line in result.describe():
        terminal.say(line)
    if result.columns:
        terminal.show_frame(result.table.head(_MAX_COLUMNS_SHOWN), n_left=3)
    terminal.say()
    terminal.say(result.verdict, "bold")
    raise Exit(int(not result.passed))
