"""`woodlot demo`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from woodlot.cli import terminal


def demo(
    context: Context,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to work in.")] = Path(
        "woodlot-demo"
    ),
) -> None:
    """Fit a model on the passenger list of the Titanic."""
    from woodlot.workflow.demo import TARGET, write_demo

    train, test = write_demo(out)
    words = ["fit", str(train), "--target", TARGET, "--test", str(test), "--out", str(out / "run")]
    terminal.say(f"$ woodlot {shlex.join(words)}", "bold")
    context.find_root().command.main(words, prog_name="woodlot")
