"""Turning one table's cells into typed columns, batch by batch, and counting what was amiss."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from woodlot.errors import WoodlotError, counted, notify
from woodlot.parallel import map_threads
from woodlot.tables.cells import Parsed, as_text, distinct, is_blank, recode
from woodlot.tables.column import Column
from woodlot.tables.dates import FIRST_SHORT_YEAR, as_dates, read_dates
from woodlot.tables.frames import series_from_objects
from woodlot.tables.kinds import count_levels, is_category, may_be_serial_dates, read_if_typed
from woodlot.tables.levels import (
    code_width,
    find_level,
    has_curly,
    merge_spellings,
    pad_codes,
    straighten,
    tidy,
)
from woodlot.tables.limits import check_width
from woodlot.tables.names import match_names, nameless
from woodlot.tables.numbers import finite, read_numbers, whole_numbers
from woodlot.tables.sources import Source
from woodlot.tables.spelling import Spelling

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_ROWS_WORTH_THREADS = 20_000
_PROBLEMS = {
    "number": "that could not be read as a number, now missing",
    "date": "that could not be read as a date, now missing",
    "category": "with a value that training did not have",
    "blank": "left blank, where training had none",
}


@dataclass
class _Finding:
    count: int
    first_row: int
    example: Any


class Converter:
    """Types the batches of one table. Call `report` after the last, to give the notices."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._spelling = Spelling(source.options, source.point_is_usual, self._remark)
        self._remarks: dict[str, None] = {}
        self._findings: dict[str, dict[str, _Finding]] = defaultdict(dict)
        self._n_filled: Counter[str] = Counter()
        self._n_rows = 0
        self._may_look_ahead = True

    def settle(self, cells: pl.DataFrame) -> tuple[list[Column], pl.DataFrame]:
        """Decide each column's kind from all its cells. Return the columns and the typed frame."""
        check_width(cells.width)
        drafts = _each(self._draft, cells.get_columns(), len(cells))
        for column, _, parsed in drafts:
            if parsed is not None:
                self._spelling.observe(column, parsed)
        settled = _each(lambda draft: self._settle(*draft), drafts, len(cells))
        self._n_rows = len(cells)
        columns = [column for column, _ in settled]
        return columns, _frame(columns, [values for _, values in settled], cells)

    def conform(
        self, columns: Sequence[Column], cells: pl.DataFrame, is_batch: bool = False
    ) -> pl.DataFrame:
        """Read `cells` as `columns`. `is_batch` says that the source has other rows too."""
        drafts = self._parse_all(columns, cells)
        if is_batch and self._may_look_ahead:
            self._look_ahead([c for c, _, parsed in drafts if parsed and parsed.doubt], columns)
        typed = _each(lambda draft: self._conform(*draft), drafts, len(cells))
        self._n_rows += len(cells)
        return _frame(columns, typed, cells)

    def report(self, columns: Sequence[Column]) -> None:
        """Tell the user what was assumed, and of each cell that could not be used as it was."""
        for remark in sorted(self._remarks):
            notify(self._source.about(remark))
        for column in columns:
            for problem, found in self._findings.get(column.name, {}).items():
                example = "" if found.example is None else f", {str(found.example)[:60]!r}"
                message = (
                    f"Column {column.name!r} has {counted(found.count, 'cell')} "
                    f"{_PROBLEMS[problem]} (first in row {found.first_row:,}{example})."
                )
                notify(self._source.about(message))
            is_empty = self._n_filled.get(column.name) == 0 and self._n_rows >= 10
            if is_empty and column.name not in self._findings:
                message = f"Column {column.name!r} is empty in all {self._n_rows:,} rows."
                notify(self._source.about(message))

    def _draft(self, raw: pl.Series) -> tuple[Column, pl.Series, Parsed | None]:
        cells = _plain(raw)
        if cells.dtype == pl.UInt64 and (cells >= 2**63).any():
            cells = as_text(cells)
        if cells.dtype.is_numeric():
            return Column(raw.name, "number"), cells, None
        if cells.dtype in (pl.Date, pl.Datetime):
            return Column(raw.name, "date"), cells, None
        options, cells = self._source.options, as_text(cells)
        is_declared = raw.dtype in (pl.Categorical, pl.Enum, pl.Binary)
        typed = None if is_declared else read_if_typed(cells, options.decimal, options.date_order)
        if typed is None:
            return Column(raw.name, "text"), cells, None
        return Column(raw.name, typed[0]), cells, typed[1]

    def _settle(
        self, column: Column, cells: pl.Series, parsed: Parsed | None
    ) -> tuple[Column, pl.Series]:
        if column.kind == "text":
            column, values = self._settle_text(column, cells)
        elif parsed is None:
            values = as_dates(cells) if column.kind == "date" else self._numbers(column, cells)
        else:
            parsed = self._resolve(column, cells, parsed)
            style = parsed.style if parsed.doubt else self._spelling.shown(column)
            column, values = replace(column, style=style, signs=parsed.signs), parsed.values
        if column.kind == "number" and values.count():
            if values.dtype != pl.Int64 and (whole := whole_numbers(values, cells)) is not None:
                values = whole
            largest = max(abs(float(bound)) for bound in (values.min(), values.max()))  # type: ignore[arg-type]
            column = replace(column, whole=values.dtype == pl.Int64, largest=largest)
            if self._source.is_file and may_be_serial_dates(column.name, values):
                self._remark(
                    f"Column {column.name!r} is read as numbers. If they are a spreadsheet's "
                    "serial numbers, format the column as dates and save it again."
                )
        elif column.kind == "date" and values.count():
            first, last = values.sort().drop_nulls().gather([0, -1]).dt.year()
            column = replace(column, first_year=max(min(first, FIRST_SHORT_YEAR), last - 99))
        return replace(column, complete=not values.has_nulls()), values.rechunk()

    def _settle_text(self, column: Column, cells: pl.Series) -> tuple[Column, pl.Series]:
        raw_counts = count_levels(cells)
        if raw_counts is not None:
            spellings = pl.Series(list(raw_counts), dtype=pl.String)
            tidied = dict(zip(raw_counts, tidy(spellings).to_list(), strict=True))
            counts: Counter[str] = Counter()
            for raw, spelling in tidied.items():
                if spelling is not None:
                    counts[spelling] += raw_counts[raw]
            if is_category(len(counts), counts.total()):
                level_of = self._merge(column, counts)
                levels = tuple(dict.fromkeys(level_of.values()))
                width = code_width(pl.Series(levels, dtype=pl.String))
                values = _respell(cells, {raw: level_of.get(text) for raw, text in tidied.items()})
                return replace(column, kind="category", levels=levels, code_width=width), values
        values = tidy(cells)
        return replace(column, code_width=code_width(values), curly=has_curly(values)), values

    def _merge(self, column: Column, counts: Counter[str]) -> dict[str, str]:
        level_of = merge_spellings(counts)
        merges = [f"{old!r} as {new!r}" for old, new in level_of.items() if old != new]
        if merges:
            more = f", and {len(merges) - 5:,} more" if len(merges) > 5 else ""
            self._remark(
                f"Column {column.name!r} spells some values in several ways. "
                f"Read {', '.join(merges[:5])}{more}."
            )
        return level_of

    def _parse_all(
        self, columns: Sequence[Column], cells: pl.DataFrame
    ) -> list[tuple[Column, pl.Series, Parsed | None]]:
        by_name = dict(zip(cells.columns, cells.get_columns(), strict=True))
        headers = match_names([column.name for column in columns], list(by_name))
        pairs = list(zip(columns, map(by_name.__getitem__, headers), strict=True))
        drafts = _each(lambda pair: self._parse(*pair), pairs, len(cells))
        for column, _, parsed in drafts:
            if parsed is not None:
                self._spelling.observe(column, parsed)
        return drafts

    def _parse(self, column: Column, cells: pl.Series) -> tuple[Column, pl.Series, Parsed | None]:
        cells = _plain(cells)
        if (dtype := cells.dtype) != pl.String:
            if column.kind == "number" and (dtype.is_numeric() or dtype == pl.Boolean):
                return column, cells, None
            if column.kind == "date" and dtype in (pl.Date, pl.Datetime):
                return column, cells, None
            cells = as_text(cells)
        if column.kind in ("category", "text"):
            return column, cells, None
        return column, cells, _read(column, cells, self._spelling.given(column.kind), True)

    def _look_ahead(self, doubtful: list[Column], columns: Sequence[Column]) -> None:
        """Spelling is settled from a whole column, so read on until later rows show it."""
        if all(map(self._spelling.shown, doubtful)):
            return
        voters = [column for column in columns if column.kind in ("number", "date")]
        for cells in self._source.batches(quiet=True):
            self._parse_all(voters, cells)
            if all(map(self._spelling.shown, doubtful)):
                return
        self._may_look_ahead = False

    def _conform(self, column: Column, cells: pl.Series, parsed: Parsed | None) -> pl.Series:
        if parsed is not None:
            values = self._resolve(column, cells, parsed, is_trained=True).values
        elif column.kind == "number":
            values = self._numbers(column, cells)
        elif column.kind == "date":
            values = as_dates(cells)
        elif column.kind == "category":
            values = self._levels(column, cells)
        else:
            values = pad_codes(tidy(cells), column.code_width)
            values = values if column.curly else straighten(values)
        if column.kind == "number":
            values = self._fit_numbers(column, values, cells)
        n_missing = values.null_count()
        if n_missing and column.complete and column.kind not in self._findings.get(column.name, ()):
            self._found(column, "blank", values.is_null().arg_true(), values)
        self._n_filled[column.name] += len(values) - n_missing
        return values.rechunk()

    def _resolve(
        self, column: Column, cells: pl.Series, parsed: Parsed, is_trained: bool = False
    ) -> Parsed:
        """Read the doubtful cells in the table's style, and count the cells that are no value."""
        if parsed.doubt is not None:
            style = self._spelling.choose(column, parsed.doubt)
            if style != parsed.style:
                parsed = _read(column, cells, style, is_trained)
        for remark in parsed.remarks:
            self._remark(f"Column {column.name!r} {remark}.")
        if "%" in parsed.signs and "%" not in column.signs:
            self._remark(f"Column {column.name!r} has percentages; 15% is read as 0.15.")
        if len(parsed.unread) >= 5 and self._source.is_file and not parsed.values.count():
            row = parsed.unread[0]
            raise WoodlotError(
                f"Column {column.name!r} held {column.kind}s in training, but has none here: "
                f"row {self._n_rows + row + 1:,} is {cells[row][:60]!r}. Spell it as in training."
            )
        self._found(column, column.kind, parsed.unread, cells)
        return parsed

    def _numbers(self, column: Column, cells: pl.Series) -> pl.Series:
        dtype = cells.dtype
        if dtype == pl.Int64:
            return cells
        if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
            return cells.cast(pl.Int64)
        floats = cells if dtype == pl.Float64 else cells.cast(pl.Float64)
        values = finite(floats)
        if values is not floats:
            self._found(column, "number", floats.is_infinite().arg_true(), floats)
        return values

    def _fit_numbers(self, column: Column, values: pl.Series, cells: pl.Series) -> pl.Series:
        if len(values) >= 5 and 0 < 100 * column.largest < (values.min() or 0):  # type: ignore[operator]
            self._remark(
                f"Column {column.name!r} has numbers over 100 times the largest in training. "
                "Check that their unit is the same."
            )
        if column.whole == (values.dtype == pl.Int64):
            return values
        if not column.whole:
            return values.cast(pl.Float64)
        whole = whole_numbers(values, cells)
        return values if whole is None else whole

    def _levels(self, column: Column, cells: pl.Series) -> pl.Series:
        spellings = distinct(cells)
        strange = [spelling for spelling in spellings if spelling not in column.level_set]
        if not strange:
            return cells
        level_of: dict[str, str | None] = {spelling: spelling for spelling in spellings}
        unseen = []
        tidied = pad_codes(tidy(pl.Series(strange, dtype=pl.String)), column.code_width)
        for spelling, text in zip(strange, tidied.to_list(), strict=True):
            level = text
            if text is not None and text not in column.level_set:
                level = find_level(text, column.level_index)
                # An unseen NA is the blank that training had: pandas turns one into the other.
                if level is None and (column.complete or not is_blank(text)):
                    level = text
                    unseen.append(spelling)
            level_of[spelling] = level
        if unseen:
            self._found(column, "category", cells.is_in(unseen).arg_true(), cells)
        return _respell(cells, level_of)

    def _found(self, column: Column, problem: str, rows: pl.Series, cells: pl.Series) -> None:
        if len(rows):
            first = _Finding(0, self._n_rows + rows[0] + 1, cells[rows[0]])
            self._findings[column.name].setdefault(problem, first).count += len(rows)

    def _remark(self, message: str) -> None:
        self._remarks[message] = None


def _read(column: Column, cells: pl.Series, style: str | None, is_trained: bool) -> Parsed:
    if column.kind == "number":
        return read_numbers(cells, style)
    # No cell votes for the year first, so only the user or training can say that it is.
    style = style or ("ymd" if column.style == "ymd" else None)
    return read_dates(cells, style, first_year=column.first_year, numbers_too=is_trained)


def _plain(cells: pl.Series) -> pl.Series:
    """Return a column as numbers, dates or text, or refuse it."""
    dtype = cells.dtype
    if dtype.is_nested():
        raise WoodlotError(
            f"Column {cells.name!r} holds nested lists or records. Flatten it, or drop it."
        )
    if dtype == pl.Object:
        cells = series_from_objects(cells.name, cells.to_list())
    cells = nameless(cells)
    return cells.dt.total_seconds(fractional=True) if dtype == pl.Duration else cells


def _respell(cells: pl.Series, level_of: dict[str, str | None]) -> pl.Series:
    is_same = all(spelling == level for spelling, level in level_of.items())
    return cells if is_same else recode(cells, level_of, pl.String)


def _each(work: Callable[[Item], Outcome], items: Iterable[Item], n_rows: int) -> list[Outcome]:
    return map_threads(work, items, pl.thread_pool_size() if n_rows > _ROWS_WORTH_THREADS else 1)


def _frame(columns: Sequence[Column], typed: list[pl.Series], cells: pl.DataFrame) -> pl.DataFrame:
    if not columns:
        return pl.DataFrame(height=len(cells))
    return pl.DataFrame({c.name: values for c, values in zip(columns, typed, strict=True)})
