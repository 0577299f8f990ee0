"""Dropping the subtotals in the middle of a table.

A subtotal has a label such as `Subtotal`, `Total North` or `North Total`. But `Total loss` may be a
level, and one sum may come out by chance, so most rows that are labelled alike have to add up.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.errors import counted
from woodlot.tables.layout.header_footer import SUM_TOLERANCE, SUM_WORD
from woodlot.tables.names import nameless
from woodlot.tables.parse.cells import distinct, is_blank, matches
from woodlot.tables.parse.numbers import is_number, read_numbers

_HINT = re.compile(f"(?i){SUM_WORD}")
_LABEL = re.compile(rf"(?i){SUM_WORD}(?:[ :].{{0,40}})?|.{{1,40}} {SUM_WORD}:?")
# A subtotal's words are its label and the name of its group.
_MOST_WORDS = 2
_LABEL_COLUMNS = 4
_CELLS_HELD = 1_000_000
_GROUPS_HELD = 1_000
_LABELS_TO_TRY = 100


def without_subtotals(
    batches: Iterable[pl.DataFrame], tell: Callable[[str], None]
) -> Iterator[pl.DataFrame]:
    """Yield each batch of a table's cells without its subtotals, and tell of them at the end."""
    ledger = _Ledger()
    yield from map(ledger.sift, batches)
    if ledger.dropped:
        tell(f"Skipped {counted(len(ledger.dropped), 'subtotal')} (first {ledger.dropped[0]!r}).")
    if ledger.kept and (ledger.dropped or ledger.kept[0].lower().startswith("sub")):
        tell(
            f"Kept {counted(len(ledger.kept), 'row')} with a label such as {ledger.kept[0]!r}, "
            "whose figures are not the sums of the rows above. Remove any that is not data."
        )


class _Ledger:
    """Checks labelled rows against running tallies: of each column's sum, and of its terms."""

    def __init__(self) -> None:
        self.dropped: list[str] = []
        self.kept: list[str] = []
        self._n_labelled = self._n_sums = self._n_long_sums = 0
        # Numbers are parsed only once a label turns up, which in most tables none does.
        self._untallied: deque[pl.DataFrame] = deque()
        self._tally: Floats = np.zeros((2, 1))
        self._group_starts: deque[Floats] = deque(maxlen=_GROUPS_HELD)

    def sift(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the next batch without its subtotals."""
        labels = {} if self._has_given_up() else _find_labels(cells)
        if not labels:
            self._hold(cells)
            return cells
        sums = self._find_sums(cells, list(labels))
        sums = sums if self._is_convinced() else set()
        for row, label in labels.items():
            (self.dropped if row in sums else self.kept).append(label)
        return cells.filter(~np.isin(np.arange(len(cells)), list(sums)))

    def _is_convinced(self) -> bool:
        n_labelled = self._n_labelled
        return 4 * self._n_sums >= 3 * n_labelled and 2 * self._n_long_sums >= n_labelled

    def _has_given_up(self) -> bool:
        return self._n_labelled >= _LABELS_TO_TRY and not self._is_convinced()

    def _hold(self, cells: pl.DataFrame) -> None:
        self._untallied.append(cells)
        while sum(map(len, islice(self._untallied, 1, None))) * cells.width > _CELLS_HELD:
            self._untallied.popleft()

    def _find_sums(self, cells: pl.DataFrame, labelled: list[int]) -> set[int]:
        if not self._group_starts:
            self._tally = np.zeros((2, cells.width))
            self._group_starts.append(self._tally)
        while self._untallied:
            self._count(_figures(self._untallied.popleft()))
        figures, start, sums = _figures(cells), 0, set()
        for row in labelled:
            if self._has_given_up():
                break
            self._count(figures[start:row])
            n_terms = self._terms_of(figures[row], figures[row - 1])
            if n_terms:
                sums.add(row)
            else:
                self._count(figures[row : row + 1])
            self._n_labelled += 1
            self._n_sums += n_terms > 0
            self._n_long_sums += n_terms > 1
            self._group_starts.append(self._tally)
            start = row + 1
        self._count(figures[start:])
        return sums

    def _count(self, figures: Floats) -> None:
        self._tally = self._tally + np.stack([figures.sum(0), (figures != 0).sum(0)])

    def _terms_of(self, row: Floats, above: Floats) -> int:
        """Return the number of terms in a group whose sums `row` has, or 0 if there is none."""
        # A total of several groups starts where an earlier one did, and a grand total at the top.
        starts = np.stack([np.zeros_like(self._tally), *self._group_starts])
        sums, terms = (self._tally - starts).swapaxes(0, 1)
        is_sum = (row != 0) & (np.abs(sums - row) <= SUM_TOLERANCE * np.abs(row))
        # The others may be averages, or the group's key, such as a year.
        is_other = (row != 0) & ~is_sum & (row != above)
        fits = is_sum.sum(1) >= np.maximum(1, is_other.sum(1))
        return int((terms * is_sum)[fits].max(initial=0))


def _find_labels(cells: pl.DataFrame) -> dict[int, str]:
    """Return, in order, the rows that have a total's label, unless all have too many words."""
    if cells.width < 2 or cells.is_empty():
        return {}
    searched: list[pl.Series] = []
    n_always_words = 0
    for position, (column, first) in enumerate(zip(cells, cells.row(0), strict=True)):
        n_always_words += not column.has_nulls() and _is_word(first)
        if n_always_words > _MOST_WORDS:
            return {}
        if len(searched) < _LABEL_COLUMNS and not (position and first and is_number(first)):
            searched.append(nameless(column))
    labels: dict[int, str] = {}
    for column in searched:
        hinted = distinct(column.filter(matches(column, _HINT)))
        if found := [cell for cell in hinted if _LABEL.fullmatch(cell.strip())]:
            labels |= {row: column[row].strip() for row in column.is_in(found).arg_true()}
    return dict(sorted(labels.items()))


def _is_word(cell: str | None) -> bool:
    return cell is not None and not is_number(cell) and not is_blank(cell)


def _figures(cells: pl.DataFrame) -> Floats:
    """Return the cells as numbers, with 0 for any that is none."""
    columns = (read_numbers(nameless(column)).values.cast(pl.Float64) for column in cells)
    return np.column_stack([column.fill_null(0).to_numpy() for column in columns])
