"""From rows of text to a table: below its titles, above its footnotes, and of one width."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, counted
from woodlot.tables.layout.header_footer import (
    COMMENT_MARKS,
    UNNAMED,
    Row,
    count_footer_rows,
    filled,
    find_header,
    is_units_row,
    tidy_names,
)
from woodlot.tables.layout.subtotals import without_subtotals
from woodlot.tables.limits import check_width
from woodlot.tables.names import check_repeats, distinct_names

Tell = Callable[[str], None]
NumberedRow = tuple[int, Row]
"""A row's cells, after the number of its last line."""

HEAD_ROWS = 100
_TAIL_ROWS = 100
_ROWS_NEAR_GAP = 5
# Python strings are handed to Polars while they are still in the processor's cache.
_CHUNK_CELLS = 10_000
_FRAME_CELLS = 200_000
BATCH_CELLS = 4_000_000


@dataclass(frozen=True)
class Layout:
    """What is known of a table before its rows are seen."""

    header_row: int | None
    needed: Collection[str] | None
    """For a later table, whose every row is to be predicted, the columns that the model reads."""
    starts_as_prose: bool = False
    """Whether the first line has a space after each separator, and the next has none."""

    def batches(
        self, rows: Iterator[NumberedRow], n_rows: int | None, tell: Tell
    ) -> Iterator[pl.DataFrame]:
        """Yield the table among `rows` as text columns, `n_rows` at a time or, for None, whole."""
        header, first_rows = _read_header(rows, self, tell)
        batches = _Body(header, self.needed).batches(chain(first_rows, rows), n_rows, tell)
        yield from without_subtotals(batches, tell)


def cut(cells: pl.DataFrame, n_rows: int | None) -> Iterator[pl.DataFrame]:
    """Yield `cells` in batches of at most `n_rows`; whole for None, or if it has no rows."""
    return cells.iter_slices(n_rows) if n_rows and len(cells) else iter([cells])


def drop_unnamed_empty(cells: pl.DataFrame, tell: Tell) -> pl.DataFrame:
    """Drop the columns that have neither a name nor a value."""
    empty = [name for name in cells.columns if name.startswith(UNNAMED) and not cells[name].count()]
    if not empty:
        return cells
    tell(f"Skipped {counted(len(empty), 'empty column')} without a name.")
    return cells.drop(empty)


def _read_header(
    numbered: Iterator[NumberedRow], layout: Layout, tell: Tell
) -> tuple[Row, list[NumberedRow]]:
    """Return the header, and the rows of data that were read to find it."""
    head, header_row = [], layout.header_row
    for line, row in islice(numbered, HEAD_ROWS + (header_row or 0)):
        check_width(len(row))
        head.append((line, row))
    lines, rows = [line for line, _ in head], [row for _, row in head]
    if not any(map(filled, rows)):
        raise WoodlotError("It is empty. Check that the export finished.")
    if header_row == 0:
        return [f"x{position}" for position in range(max(map(len, rows)))], head
    if header_row is None:
        position = find_header(rows, layout.starts_as_prose)
        if position:
            tell(
                f"Skipped {counted(position, 'row')} above the header in line "
                f"{lines[position]:,}; --header-row chooses another."
            )
    elif (position := header_row - 1) >= len(rows) or not filled(rows[position]):
        raise WoodlotError(f"Row {header_row:,} is empty, so it is no header. Check --header-row.")
    header, below = rows[position], rows[position + 1 :]
    if below and is_units_row(below[0], below[1:], layout.needed is not None):
        position += 1
        tell(f"Skipped line {lines[position]:,}, which holds units and no data.")
    return header, head[position + 1 :]


class _Body:
    """Collects the cells of data rows, and counts the rows that needed care."""

    def __init__(self, header: Row, needed: Collection[str] | None) -> None:
        self.header, self.width, self._needed = header, len(header), needed
        self._headers = tidy_names(header)
        self.names = distinct_names(self._headers)
        self.n_rows = self.n_taken = 0
        # Cells move from a list to flat series, row after row, and from those to columns.
        self._cells: list[str] = []
        self._flat = pl.Series(dtype=pl.String)
        self._frames: list[pl.DataFrame] = []
        self._skipped = self._n_short = self._first_short = self._first_skipped = 0
        self._late_short_rows: deque[int] = deque(maxlen=_TAIL_ROWS)
        self._late_gaps: deque[int] = deque(maxlen=_TAIL_ROWS)
        # The place and line of a later table's empty rows, which wait to be told from padding.
        self._empty_rows: deque[tuple[int, int]] = deque()

    def batches(
        self, rows: Iterable[NumberedRow], n_rows: int | None, tell: Tell
    ) -> Iterator[pl.DataFrame]:
        """Yield the rows of data, `n_rows` at a time or, for None, whole."""
        width, cells, first_name = self.width, self._cells, self.header[0]
        batch_rows = n_rows and min(n_rows, BATCH_CELLS // width)
        for line, row in rows:
            if len(row) == width and row[0].strip() and row[0] != first_name:
                cells += row
            else:
                self._add_irregular(row, line)
            if len(cells) >= _CHUNK_CELLS:
                self._flush()
                # The last rows wait, since some of them may turn out to be a footer.
                while batch_rows and self.n_rows - self.n_taken >= batch_rows + _TAIL_ROWS:
                    start = self.n_taken
                    yield from cut(self._with_empty_rows(self._take(batch_rows), start), n_rows)
        yield from cut(self._finish(tell), n_rows)

    def _add_irregular(self, row: Row, line: int) -> None:
        """Add, pad, skip or refuse a row."""
        position = self.n_rows + len(self._cells) // self.width
        is_comment = len(row) == 1 < self.width and row[0].startswith(COMMENT_MARKS)
        is_blank = not filled(row) and not (self.width == 1 and row)
        if is_blank or is_comment or (row == self.header and self.width > 1):
            self._late_gaps.append(position)
            # An empty line is a row only where rows have no separator to show.
            if is_blank and self._needed is not None and max(len(row), 1) >= self.width:
                self._empty_rows.append((position, line))
            else:
                self._skip(line)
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
        self._cells += row[: self.width] + [""] * (self.width - len(row))

    def _skip(self, line: int) -> None:
        self._skipped += 1
        self._first_skipped = min(self._first_skipped or line, line)

    def _with_empty_rows(self, cells: pl.DataFrame, start: int) -> pl.DataFrame:
        """Put the empty rows back among, and just after, the rows of data from `start` on."""
        places = []
        while self._empty_rows and self._empty_rows[0][0] <= start + len(cells):
            places.append(self._empty_rows.popleft()[0] - start)
        if not places:
            return cells
        return cells.vstack(cells.clear(1))[np.insert(np.arange(len(cells)), places, len(cells))]

    def _take(self, n_rows: int) -> pl.DataFrame:
        """Remove and return the first rows."""
        self._split_columns()
        cells = pl.concat(self._frames)
        self._frames, self.n_taken = [cells.slice(n_rows)], self.n_taken + n_rows
        if self._needed and self.names != self._headers:
            check_repeats(cells, self._headers, self._needed)
        return cells.head(n_rows)

    def _finish(self, tell: Tell) -> pl.DataFrame:
        """Return the last rows without any footer, and tell what was done."""
        self._flush()
        start = self.n_taken
        last = self._take(self.n_rows - start)
        near_gaps = (gap + step for gap in self._late_gaps for step in range(_ROWS_NEAR_GAP))
        apart = {position - start for position in chain(near_gaps, self._late_short_rows)}
        n_footer = count_footer_rows(last, apart, start == 0, self._needed is not None)
        n_data = self.n_rows - n_footer
        n_below = sum(position >= n_data for position, _ in self._empty_rows)
        # Spreadsheets pad a table with empty rows, and editors end a file with an empty line.
        if n_data and (n_below > 1 or n_footer or self.width == 1):
            for _ in range(n_below):
                self._skip(self._empty_rows.pop()[1])
        if renamed := [
            new for old, new in zip(self._headers, self.names, strict=True) if new != old
        ]:
            tell(
                f"Numbered {counted(len(renamed), 'repeated column name')} (first {renamed[0]!r})."
            )
        for row in map(last.row, range(len(last) - n_footer, len(last))):
            text = ", ".join(cell for cell in row if cell)
            tell(f"Skipped a total or note below the table: {text[:60]!r}.")
        if self._skipped:
            tell(
                f"Skipped {counted(self._skipped, 'row')} without data "
                f"(first in line {self._first_skipped:,})."
            )
        if n_short := self._n_short - sum(row >= n_data for row in self._late_short_rows):
            tell(
                f"Padded {counted(n_short, 'short row')} with empty cells "
                f"(first in line {self._first_short:,}). Check that no cell is in the wrong column."
            )
        return self._with_empty_rows(last.head(len(last) - n_footer), start)

    def _flush(self) -> None:
        self._flat.append(pl.Series(self._cells, dtype=pl.String))
        self.n_rows += len(self._cells) // self.width
        self._cells.clear()
        if len(self._flat) >= max(_FRAME_CELLS, 500 * self.width):
            self._split_columns()

    def _split_columns(self) -> None:
        flat, self._flat = self._flat.rechunk(), self._flat.clear()
        if (is_empty := flat == "").any():
            flat = flat.set(is_empty, None)
        rows = flat.reshape((len(flat) // self.width, self.width))
        frame = rows.arr.to_struct(list(map(str, range(self.width)))).struct.unnest()
        frame.columns = self.names
        self._frames.append(frame)
