"""The command line: arguments, progress and messages."""

from woodlot.cli.commands import main

__all__ = ["main"]
