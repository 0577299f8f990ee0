"""What was assumed or amiss in a table's cells, counted over all its batches and told once."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from woodlot.errors import counted
from woodlot.tables.schema.column import Column

_PROBLEMS = {
    "number": "that could not be read as a number, now missing",
    "date": "that could not be read as a date, now missing",
    "far": "far outside the range of training, perhaps in another unit",
    "unseen": "with a value that training did not have",
    "blank": "left blank, where training had none",
}


@dataclass
class _Cells:
    count: int
    first_row: int
    example: object


class Findings:
    """Kept by column, so that threads do not change the order. `n_rows` came before this batch."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.has_values: set[str] = set()
        self._remarks: dict[str, dict[str, str]] = defaultdict(dict)
        self._cells: dict[str, dict[str, _Cells]] = defaultdict(dict)

    def remark(self, column: Column, remark: str) -> None:
        """Note the rest of a sentence that starts with the column's name."""
        # Each batch would quote an example of its own.
        self._remarks[column.name].setdefault(remark.partition("such as")[0], remark)

    def count(self, column: Column, problem: str, rows: pl.Series, cells: pl.Series) -> None:
        """Note the positions in `cells` that have a problem."""
        if len(rows):
            self.add(column, problem, cells[rows[0]], rows[0], len(rows))

    def add(
        self, column: Column, problem: str, example: object, row: int = 0, n_cells: int = 1
    ) -> None:
        """Note cells that have a problem. The first is `example`, at position `row`."""
        first = _Cells(0, self.n_rows + row + 1, example)
        self._cells[column.name].setdefault(problem, first).count += n_cells

    def absorb(self, later: "Findings") -> None:
        """Add what was found, elsewhere, in the rows that follow."""
        for name, remarks in later._remarks.items():
            self._remarks[name] = remarks | self._remarks[name]
        for name, problems in later._cells.items():
            for problem, cells in problems.items():
                first = _Cells(0, self.n_rows + cells.first_row, cells.example)
                self._cells[name].setdefault(problem, first).count += cells.count
        self.has_values |= later.has_values
        self.n_rows += later.n_rows

    def report(
        self, columns: Iterable[Column], tell: Callable[[str], None], numbered: bool = True
    ) -> None:
        """Tell everything. Only rows that came in the table's own order can be `numbered`."""
        for column in columns if self._remarks or self._cells else ():
            for remark in self._remarks.get(column.name, {}).values():
                tell(f"Column {column.name!r} {remark}.")
            for problem, cells in self._cells.get(column.name, {}).items():
                example = "" if cells.example is None else f", {str(cells.example)[:60]!r}"
                first = f" (first in row {cells.first_row:,}{example})" if numbered else ""
                tell(
                    f"Column {column.name!r} has {counted(cells.count, 'cell')} "
                    f"{_PROBLEMS[problem]}{first}."
                )
