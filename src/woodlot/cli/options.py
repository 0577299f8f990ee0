"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from typer import Argument, Option


def text_option(metavar: str, help: str, panel: str | None = None) -> Any:
    """Declare an option whose value is shown as `metavar`."""
    return Option(metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def flag(names: str, help: str, panel: str | None = None) -> Any:
    """Declare an option that takes no value."""
    return Option(names, metavar="", help=help, rich_help_panel=panel, show_default=False)


ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file from 'woodlot fit'.")]
TableFile = Annotated[str, Argument(metavar="FILE", help="A table, or - for standard input.")]
Output = Annotated[
    str | None, text_option("FILE", "A .csv, .parquet or .xlsx file, in place of standard output.")
]
Verbatim = Annotated[
    bool, flag("--verbatim", "In CSV, do not put ' before text that looks like a formula.")
]
Task = Annotated[
    Literal["classification", "binary", "multiclass", "regression"] | None,
    Option(
        case_sensitive=False, metavar="TASK", help="classification or regression; else inferred."
    ),
]
Keep = Annotated[list[str] | None, text_option("COLUMN", "Use a column that the audit excludes.")]
Related = Annotated[
    list[str] | None,
    text_option("SOURCE", "Related tables: a file, NAME=FILE, folder, workbook or database."),
]
History = Annotated[str | None, text_option("FILE", "Newer actuals, for a forecast.")]
Scheduler = Annotated[str | None, text_option("ADDRESS", "A Dask scheduler, to work on a cluster.")]

_READING = {
    "encoding": (str, "NAME", "Such as utf-8 or cp1251."),
    "separator": (str, "CHARACTER", "One character, or 'tab'."),
    "decimal": (str, "MARK", "The decimal mark: . or ,"),
    "date_order": (str, "ORDER", "dmy, mdy or ymd."),
    "header_row": (int, "N", "The row with the column names; 0 if there is none."),
    "sheet": (str, "NAME", "A worksheet's name or position."),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options, which reach it together as `options`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        from woodlot.tables import ReadOptions

        options = ReadOptions(**{name: arguments.pop(name) for name in _READING})
        command(**arguments, options=options)

    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "options"
    ]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, text_option(metavar, help, "Reading (found from the file)")
            ],
        )
        for name, (kind, metavar, help) in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in own + added}
    return with_options
