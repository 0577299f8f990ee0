"""From rows of text to a table: below its titles, above its footnotes, and of one width."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import polars as pl

from woodlot.errors import WoodlotError, counted
from woodlot.tables.limits import check_width
from woodlot.tables.margins import (
    UNNAMED,
    Row,
    column_names,
    count_footer_rows,
    filled,
    find_header,
    is_units_row,
)

Tell = Callable[[str], None]

_HEAD_ROWS = 100
_TAIL_ROWS = 100
# Python strings are handed to Polars while they are still in the processor's cache.
_CHUNK_CELLS = 40_000
_BATCH_CELLS = 4_000_000


def table_batches(
    rows: Iterator[Row],
    line: Callable[[], int],
    header_row: int | None,
    n_rows: int | None,
    tell: Tell,
) -> Iterator[pl.DataFrame]:
    """Yield the table among `rows` as text columns. `line` gives the latest row's line number."""
    head = []
    for row in islice(rows, _HEAD_ROWS + (header_row or 0)):
        check_width(len(row))
        head.append((row, line()))
    header, head = _split_head(head, header_row, tell)
    body = _Body(header)
    for row, number in head:
        body.add_irregular(row, number)
    width, cells, first_name = body.width, body.cells, body.header[0]
    chunk_cells = max(_CHUNK_CELLS, _TAIL_ROWS * width) + _TAIL_ROWS * width
    batch_rows = n_rows and min(n_rows, _BATCH_CELLS // width)
    for row in rows:
        if len(row) == width and row[0] and row[0] != first_name:
            cells += row
        else:
            body.add_irregular(row, line())
        if len(cells) >= chunk_cells:
            body.flush(keep_rows=_TAIL_ROWS)
            # Stop short of a full batch, or each would be followed by a sliver.
            if batch_rows and body.n_flushed - body.n_taken + chunk_cells // width > batch_rows:
                yield from cut(body.take(), n_rows)
    yield from cut(body.finish(tell), n_rows)


def cut(cells: pl.DataFrame, n_rows: int | None) -> Iterator[pl.DataFrame]:
    """Yield `cells` in batches of at most `n_rows`; whole for None, or if it has no rows."""
    return cells.iter_slices(n_rows) if n_rows and len(cells) else iter([cells])


def drop_unnamed_empty(cells: pl.DataFrame, tell: Tell) -> pl.DataFrame:
    """Drop the columns that have neither a name nor a value."""
    empty = [c.name for c in cells.get_columns() if c.name.startswith(UNNAMED) and not c.count()]
    if not empty:
        return cells
    tell(f"Skipped {counted(len(empty), 'empty column')} without a name.")
    return cells.drop(empty)


def _split_head(
    head: list[tuple[Row, int]], header_row: int | None, tell: Tell
) -> tuple[Row, list[tuple[Row, int]]]:
    """Return the header, and the rows of the head that are data."""
    rows = [row for row, _ in head]
    if not any(map(filled, rows)):
        raise WoodlotError("It is empty. Check that the export finished.")
    if header_row == 0:
        return [f"x{position}" for position in range(max(map(len, rows)))], head
    if header_row is None:
        position = find_header(rows)
        if position:
            tell(
                f"Skipped {counted(position, 'row')} above the header in line "
                f"{head[position][1]:,}; --header-row chooses another."
            )
    elif (position := header_row - 1) >= len(rows) or not filled(rows[position]):
        raise WoodlotError(f"Row {header_row:,} is empty, so it is no header. Check --header-row.")
    header, below = rows[position], head[position + 1 :]
    if below and is_units_row(below[0][0], rows[position + 2 :]):
        tell(f"Skipped line {below[0][1]:,}, which holds units and no data.")
        below = below[1:]
    return header, below


class _Body:
    """Collects the cells of data rows, and counts the rows that needed care."""

    def __init__(self, header: Row) -> None:
        self.header, self.names, self.width = header, column_names(header), len(header)
        self.cells: list[str] = []
        self.n_flushed = self.n_taken = 0
        self._chunks: list[list[pl.Series]] = []
        self._skipped = self._n_short = self._first_short = self._first_skipped = 0
        self._late_short_rows: deque[int] = deque(maxlen=_TAIL_ROWS)
        self._late_gaps: deque[int] = deque(maxlen=_TAIL_ROWS)

    def add_irregular(self, row: Row, line: int) -> None:
        """Add, pad, skip or refuse a row."""
        position = self.n_flushed + len(self.cells) // self.width
        is_comment = len(row) == 1 < self.width and row[0].startswith(("# ", "```"))
        is_blank = not any(map(str.strip, row)) and not (self.width == 1 and row)
        if is_blank or is_comment or (row == self.header and self.width > 1):
            self._skipped += 1
            self._first_skipped = self._first_skipped or line
            self._late_gaps.append(position)
            return
        if len(row) > self.width and filled(row[self.width :]):
            raise WoodlotError(
                f"Line {line:,} has {len(row):,} fields, but the header has {self.width:,}. Put "
                "quotes around a cell that holds the separator, or check --separator."
            )
        if len(row) < self.width:
            self._n_short += 1
            self._first_short = self._first_short or line
            self._late_short_rows.append(position)
        self.cells += row[: self.width] + [""] * (self.width - len(row))

    def flush(self, keep_rows: int = 0) -> None:
        """Move all but the last rows into Polars."""
        n_cells = len(self.cells) - keep_rows * self.width
        self._chunks.append(
            [
                pl.Series(name, self.cells[position : n_cells : self.width], pl.String)
                for position, name in enumerate(self.names)
            ]
        )
        self.n_flushed += n_cells // self.width
        del self.cells[:n_cells]

    def take(self) -> pl.DataFrame:
        """Return the rows flushed since the last call, with null for an empty cell."""
        cells = pl.concat(map(pl.DataFrame, self._chunks), rechunk=True)
        self._chunks, self.n_taken = [], self.n_flushed
        return cells.select(pl.when(pl.all() != "").then(pl.all()))

    def finish(self, tell: Tell) -> pl.DataFrame:
        """Return the last rows without any footer, and tell what was done."""
        is_whole = self.n_taken == 0
        self.flush()
        last = self.take()
        gaps = {len(last) - (self.n_flushed - position) for position in self._late_gaps}
        n_footer = count_footer_rows(last, gaps, is_whole)
        for row in last.tail(n_footer).iter_rows():
            text = ", ".join(cell for cell in row if cell)
            tell(f"Skipped a total or note below the table: {text[:60]!r}.")
        if self._skipped:
            tell(
                f"Skipped {counted(self._skipped, 'row')} without data "
                f"(first in line {self._first_skipped:,})."
            )
        n_data = self.n_flushed - n_footer
        if n_short := self._n_short - sum(row >= n_data for row in self._late_short_rows):
            tell(
                f"Padded {counted(n_short, 'short row')} with empty cells "
                f"(first in line {self._first_short:,}). Check that no cell is in the wrong column."
            )
        return last.head(len(last) - n_footer)
