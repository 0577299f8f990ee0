"""The command line: arguments, progress and messages."""

from woodlot.cli.app import main

__all__ = ["main"]
