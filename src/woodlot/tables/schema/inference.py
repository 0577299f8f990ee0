"""Typing a training table, and keeping what later tables will need to be read alike."""

import sys
from dataclasses import replace
from datetime import datetime

import polars as pl

from woodlot.tables.formats.sources import Source
from woodlot.tables.limits import check_width
from woodlot.tables.parse.cells import NO_ROWS, Parsed, as_text, first_of, respell
from woodlot.tables.parse.dates import FIRST_SHORT_YEAR, year_range
from woodlot.tables.parse.durations import as_clock
from woodlot.tables.parse.levels import code_width, has_curly, merge_spellings, tidy
from woodlot.tables.parse.months import naming_column
from woodlot.tables.parse.numbers import (
    EXACT_IN_FLOAT,
    as_printed,
    infinite_signs,
    largest_size,
    whole_numbers,
)
from woodlot.tables.parse.zones import find_zone
from woodlot.tables.schema.codes import REPEATED, is_category
from woodlot.tables.schema.column import Column
from woodlot.tables.schema.conversion import Conversion, Draft, assemble, map_columns, plain
from woodlot.tables.schema.kinds import (
    count_levels,
    read_if_dates,
    read_if_typed,
)
from woodlot.tables.schema.ranges import plausible_sizes
from woodlot.tables.schema.targets import TargetRole

_MERGES_LISTED = 5
_USUAL_DATES = datetime(1800, 1, 2), datetime(2098, 12, 31)


class TypeInference(Conversion):
    """Decides each column's kind from all its cells."""

    def __init__(self, source: Source, target: TargetRole | None = None) -> None:
        super().__init__(source)
        self._target = target

    def infer(self, cells: pl.DataFrame) -> tuple[tuple[Column, ...], pl.DataFrame]:
        """Return the columns and the typed frame, and give the notices."""
        check_width(cells.width)
        drafts = self.observe(map_columns(self._draft, cells.get_columns(), len(cells)))
        inferred = map_columns(self._infer, drafts, len(cells))
        inferred += self._in_utc(drafts, [column for column, _ in inferred])
        columns = tuple(column for column, _ in inferred)
        self.findings.report(columns, self.source.tell)
        return columns, assemble(columns, (values for _, values in inferred), len(cells))

    def _draft(self, raw: pl.Series) -> Draft:
        cells, name = plain(raw), raw.name
        dtype = cells.dtype
        is_declared = dtype in (pl.Categorical, pl.Enum, pl.Binary)
        # Whole numbers that a float would round may be codes, which their digits will show.
        if dtype.is_float() or (dtype.is_numeric() and largest_size(cells) < EXACT_IN_FLOAT):
            bits = int(str(dtype).removeprefix("Float")) if dtype.is_float() else 64
            return Draft(Column(name, "number", float_bits=bits), cells)
        if dtype == pl.Duration:
            return Draft(Column(name, "number", notation="duration"), cells)
        if dtype in (pl.Date, pl.Datetime):
            return Draft(Column(name, "date"), cells)
        cells = as_clock(cells) if dtype == pl.Time else as_text(cells)
        column, parsed = Column(name, "text"), None
        if not is_declared:
            with naming_column(name):
                column, parsed = read_if_typed(name, cells, self.source.options)
        draft = Draft(column, cells, parsed)
        if self._target and self._target.name == name:
            return self._target.redraft(draft, is_declared, self)
        return draft

    def _infer(self, draft: Draft) -> tuple[Column, pl.Series]:
        column, cells, _ = draft
        if column.kind == "text":
            cells = as_clock(cells) if column.notation == "clock" else cells
            column, values = self._words(column, cells)
            # In a later file too, a missing-value word among classes is an unknown outcome.
            is_complete = not values.has_nulls() and not self._is_target(column)
            return replace(column, complete=is_complete), values.rechunk()
        parsed = self.resolve(draft)
        if draft.parsed is not None:
            self.tell_of_new_percentages(column, parsed)
            style = parsed.style if parsed.ambiguous else self.spelling.shown(column)
            column = replace(column, style=style, signs=parsed.signs)
        elif cells.dtype.is_float():
            column = replace(column, style=".")
        read = self._numbers if column.kind == "number" else self._dates
        column, values = read(column, cells, parsed)
        return replace(column, complete=not values.has_nulls()), values.rechunk()

    def _in_utc(self, drafts: list[Draft], columns: list[Column]) -> list[tuple[Column, pl.Series]]:
        """Repeat times from several places in UTC, if there is another date to subtract.

        A departure's local clock less an arrival's is not the length of the flight.
        """
        names, added = {column.name for column in columns}, []
        has_pair = sum(column.kind == "date" for column in columns) > 1
        for draft, column in zip(drafts, columns, strict=True):
            name = f"{column.name} (UTC)"
            is_mixed = draft.parsed and draft.parsed.offsets is not None and not column.zone
            if has_pair and is_mixed and column.offset is None and name not in names:
                column = replace(column, name=name, zone="UTC", utc_of=column.name)
                parsed = replace(self.resolve(draft), unread=NO_ROWS, remarks=[])
                values = self.finish(column, draft.cells, parsed).values
                self.findings.remark(column, "is added, to measure the time between dates")
                added.append((replace(column, complete=not values.has_nulls()), values))
        return added

    def _is_target(self, column: Column) -> bool:
        return self._target is not None and self._target.name == column.name

    def _dates(self, column: Column, cells: pl.Series, parsed: Parsed) -> tuple[Column, pl.Series]:
        zone, offset = getattr(cells.dtype, "time_zone", None) or "", None
        # A zone that is a bare offset says no more than text does.
        if parsed.offsets is not None and (not zone or zone.startswith("Etc/")):
            zone, seen = find_zone(parsed.values, parsed.offsets), parsed.offsets.drop_nulls()
            offset = seen[0] if seen.n_unique() == 1 else None
        has_offsets = parsed.offsets is not None and parsed.offsets.count() > 0
        column = replace(column, zone=zone, offset=offset, has_offsets=has_offsets)
        values = self.finish(column, cells, parsed).values
        # 0001-01-01 and 9999-12-31 mean "always" and "never", and say nothing of the century.
        usual = values.filter(values.is_between(*_USUAL_DATES))
        if len(usual):
            first, last = year_range(usual)
            column = replace(column, first_year=max(min(first, FIRST_SHORT_YEAR), last - 99))
        return column, values

    def _numbers(
        self, column: Column, cells: pl.Series, parsed: Parsed
    ) -> tuple[Column, pl.Series]:
        column = replace(column, float_bits=column.float_bits or 64)
        if len(parsed.unread) and not self._is_target(column):
            column = self._with_infinities(column, cells, parsed)
        values = self.finish(column, cells, parsed).values
        if not values.count():
            return column, values
        values = whole_numbers(values, cells)
        if column.unit:
            self.findings.remark(column, f"is read as numbers, without the unit {column.unit!r}")
        elif column.notation == "duration" and cells.dtype == pl.String:
            example = first_of(cells, values.is_not_null()), values.drop_nulls()[0]
            self.findings.remark(column, "has durations; {!r} is {:,} seconds".format(*example))
        may_be_dates = not (self._is_target(column) or column.notation)
        if may_be_dates and (found := read_if_dates(column.name, values)):
            dates, form = found
            number = values.drop_nulls()[0]
            self.findings.remark(column, f"has numbers such as {number}, read as dates: {form}")
            return self._dates(Column(column.name, "date"), cells, dates)
        column = replace(column, largest=largest_size(values), sizes=plausible_sizes(values))
        return replace(column, whole=values.dtype == pl.Int64), values

    def _with_infinities(self, column: Column, cells: pl.Series, parsed: Parsed) -> Column:
        """Place infinities beyond the other numbers, unless they are a few strays of one sign."""
        signs, values = infinite_signs(cells.gather(parsed.unread)), parsed.values
        has_both = {-1, 1} <= set(signs)
        if not values.count() or not (has_both or signs.abs().sum() >= REPEATED):
            return column
        finite = values.drop_nulls().to_numpy()
        if column.float_bits < 64:
            finite = as_printed(values.drop_nulls(), column.float_bits).to_numpy()
        low, high = float(finite.min()), float(finite.max())
        step = (high / 10 - low / 10) or abs(high) or 1.0
        low, high = max(low - step, -sys.float_info.max), min(high + step, sys.float_info.max)
        self.findings.remark(
            column, f"has infinities, read as {low:.6g} and {high:.6g}: beyond its other numbers"
        )
        return replace(column, infinities=(low, high))

    def _words(self, column: Column, cells: pl.Series) -> tuple[Column, pl.Series]:
        """Return a column that is neither numbers nor dates as a category or as text."""
        spellings, counts = count_levels(cells) or (cells, None)
        tidied = tidy(spellings)
        is_tidy = tidied is spellings
        if counts is not None:
            n_levels = tidied.count() if is_tidy else tidied.n_unique() - tidied.has_nulls()
            n_values = cells.count() if is_tidy else int(counts.filter(tidied.is_not_null()).sum())
            if is_category(n_levels, n_values):
                return self._category(column, cells, spellings, tidied, counts)
        values = cells if is_tidy else tidied if counts is None else tidy(cells)
        is_curly = not is_tidy and has_curly(tidied)
        return replace(column, code_width=code_width(tidied), curly=is_curly), values

    def _category(
        self,
        column: Column,
        cells: pl.Series,
        spellings: pl.Series,
        tidied: pl.Series,
        raw_counts: pl.Series,
    ) -> tuple[Column, pl.Series]:
        texts = tidied.to_list()
        counts = dict.fromkeys(texts, 0)
        for text, count in zip(texts, raw_counts.to_list(), strict=True):
            counts[text] += count
        counts.pop(None, None)
        level_of = merge_spellings(counts)
        if merges := [f"{old!r} as {new!r}" for old, new in level_of.items() if old != new]:
            listed, n_more = ", ".join(merges[:_MERGES_LISTED]), len(merges) - _MERGES_LISTED
            more = f", and {n_more:,} more" if n_more > 0 else ""
            self.findings.remark(column, f"spells some values in several ways. Read {listed}{more}")
        levels = tuple(dict.fromkeys(level_of.values()))
        if merges or tidied is not spellings:
            renamed = dict(zip(spellings.to_list(), map(level_of.get, texts), strict=True))
            renamed.pop(None, None)
            cells = respell(cells, renamed)
        width = code_width(pl.Series(levels, dtype=pl.String) if merges else tidied)
        return replace(column, kind="category", levels=levels, code_width=width), cells
