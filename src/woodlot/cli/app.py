"""The `woodlot` program: its list of commands, and how it ends."""

import atexit
import gc
import sys
from functools import partial
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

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

_OBJECTS_PER_COLLECTION = 50_000


def _without_passwords(message: str) -> str:
    """A database's address may have been typed in the wrong place, and errors quote it."""
    return " ".join(map(without_password, message.split(" ")))


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):  # A usage error, whose class differs by Typer's release.
                error.message = _without_passwords(error.message)
            raise


app = Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)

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
    # Imports and compiling make many lasting objects, which the collector would keep walking.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        with guarded_output(), cleanup_on_signals(), notices_to(partial(terminal.tell, "Notice")):
            app(prog_name="woodlot")
    except WoodlotError as error:
        terminal.tell("Error", _without_passwords(str(error)))
        sys.exit(2)
    finally:
        # Python's last collections would take as long as a small fit, to free what exit frees.
        atexit.register(gc.freeze)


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
