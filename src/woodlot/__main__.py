"""`python -m woodlot` is the same as `woodlot`."""

from woodlot.cli import main

main()
