"""The `woodlot` program: its list of commands, and how it ends."""

import sys
from functools import partial
from typing import Annotated

from typer import Exit, Option, Typer

from woodlot.cli import terminal
from woodlot.cli.commands.check import check
from woodlot.cli.commands.demo import demo
from woodlot.cli.commands.evaluate import evaluate
from woodlot.cli.commands.explain import explain
from woodlot.cli.commands.export import export
from woodlot.cli.commands.features import features
from woodlot.cli.commands.fit import fit
from woodlot.cli.commands.forecast import forecast
from woodlot.cli.commands.inspect import inspect
from woodlot.cli.commands.predict import predict
from woodlot.cli.process import cleanup_on_signals, guarded_output
from woodlot.errors import WoodlotError, notices_to
from woodlot.tables.formats.databases import without_password

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

# In the order of the help.
app.command()(fit)
app.command()(predict)
app.command()(forecast)
app.command()(evaluate)
app.command()(check)
app.command()(explain)
app.command()(inspect)
app.command()(features)
app.command()(export)
app.command()(demo)


def main() -> None:
    """Run the command line. A user's mistake exits with 2 and one message."""
    try:
        with guarded_output(), cleanup_on_signals(), notices_to(partial(terminal.tell, "Notice")):
            app(prog_name="woodlot")
    except WoodlotError as error:
        # An address may have been given where a file's name belongs.
        terminal.tell("Error", " ".join(map(without_password, str(error).split(" "))))
        sys.exit(2)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"woodlot {version('woodlot')}")
        raise Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a raw table to a model you can read."""
