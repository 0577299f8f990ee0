"""Typing a training table, and keeping what later tables will need to be read alike."""

from dataclasses import replace

import polars as pl

from woodlot.tables.formats.sources import Source
from woodlot.tables.limits import check_width
from woodlot.tables.parse.cells import as_text, respell
from woodlot.tables.parse.dates import FIRST_SHORT_YEAR, year_range
from woodlot.tables.parse.levels import code_width, has_curly, merge_spellings, tidy
from woodlot.tables.parse.months import naming_column
from woodlot.tables.parse.numbers import largest_size, whole_numbers
from woodlot.tables.schema.column import Column
from woodlot.tables.schema.conversion import Conversion, Draft, assemble, map_columns, plain
from woodlot.tables.schema.kinds import (
    count_levels,
    is_category,
    may_be_serial_dates,
    read_if_dates,
    read_if_typed,
)
from woodlot.tables.schema.targets import TargetRole

_MERGES_LISTED = 5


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
        columns = tuple(column for column, _ in inferred)
        self.findings.report(columns, self.source.tell)
        return columns, assemble(columns, (values for _, values in inferred), len(cells))

    def _draft(self, raw: pl.Series) -> Draft:
        cells = plain(raw)
        if cells.dtype == pl.UInt64 and (cells >= 2**63).any():
            cells = as_text(cells)
        if cells.dtype.is_numeric():
            return Draft(Column(raw.name, "number"), cells)
        if cells.dtype in (pl.Date, pl.Datetime):
            return Draft(Column(raw.name, "date"), cells)
        options, cells = self.source.options, as_text(cells)
        is_declared = raw.dtype in (pl.Categorical, pl.Enum, pl.Binary)
        with naming_column(raw.name):
            typed = (
                None if is_declared else read_if_typed(cells, options.decimal, options.date_order)
            )
        kind, parsed = typed or ("text", None)
        draft = Draft(Column(raw.name, kind), cells, parsed)
        if self._target and self._target.name == raw.name and not is_declared:
            return self._target.redraft(draft, options)
        return draft

    def _infer(self, draft: Draft) -> tuple[Column, pl.Series]:
        column, cells, _ = draft
        if column.kind == "text":
            column, values = self._words(column, cells)
        else:
            parsed = self.finish(draft)
            values = parsed.values
            if draft.parsed is not None:
                style = parsed.style if parsed.ambiguous else self.spelling.shown(column)
                column = replace(column, style=style, signs=parsed.signs)
        if column.kind == "number" and values.count():
            column, values = self._numbers(column, whole_numbers(values, cells))
        if column.kind == "date" and values.count():
            first, last = year_range(values)
            column = replace(column, first_year=max(min(first, FIRST_SHORT_YEAR), last - 99))
        return replace(column, complete=not values.has_nulls()), values.rechunk()

    def _numbers(self, column: Column, values: pl.Series) -> tuple[Column, pl.Series]:
        is_target = self._target is not None and self._target.name == column.name
        if column.unit:
            self.findings.remark(column, f"is read as numbers, without the unit {column.unit!r}")
        may_be_dates = values.dtype == pl.Int64 and not is_target
        if may_be_dates and (found := read_if_dates(column.name, values)):
            dates, form = found
            example = values.drop_nulls()[0]
            self.findings.remark(column, f"has numbers such as {example}, read as dates: {form}")
            return Column(column.name, "date"), dates
        if self.source.is_file and may_be_serial_dates(column.name, values):
            self.findings.remark(
                column,
                "is read as numbers. If they are a spreadsheet's serial numbers, "
                "format the column as dates and save it again",
            )
        return replace(column, whole=values.dtype == pl.Int64, largest=largest_size(values)), values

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
