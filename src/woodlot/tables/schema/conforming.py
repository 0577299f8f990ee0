"""Reading a later table, batch by batch, as the columns that training had."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.formats.sources import Source
from woodlot.tables.names import match_names
from woodlot.tables.parse.cells import NO_ROWS, as_text, distinct, matches, respell
from woodlot.tables.parse.durations import as_clock
from woodlot.tables.parse.levels import pad_codes, straighten, tidy
from woodlot.tables.parse.numbers import CURRENCIES, largest_size, whole_numbers
from woodlot.tables.schema.column import Column
from woodlot.tables.schema.conversion import Conversion, Draft, assemble, map_columns, plain

# Fewer cells than this say nothing about their whole column.
_TELLING_ROWS = 5
_TRUTH_VALUES = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
_PERCENT = re.compile("[%％]")


class ChangedKind(WoodlotError):
    """A column that held numbers or dates in training holds none."""


class Conformer(Conversion):
    """Types the batches of one table. Call `report` after the last, to give the notices."""

    reads_serial_dates = True

    def __init__(self, source: Source, columns: Sequence[Column]) -> None:
        super().__init__(source)
        self._columns = columns
        self._has_seen_all = False

    def conform(self, cells: pl.DataFrame, is_batch: bool = False) -> pl.DataFrame:
        """Return the typed frame. `is_batch` says that the source has other rows too."""
        drafts = self._draft_all(self._columns, cells)
        if is_batch and not self._has_seen_all:
            self._look_ahead(
                [column for column, _, parsed in drafts if parsed and parsed.ambiguous]
            )
        typed = map_columns(self._conform, drafts, len(cells))
        self.findings.n_rows += len(cells)
        return assemble(self._columns, typed, len(cells))

    def report(self) -> None:
        """Tell the user what was assumed, and of each cell that could not be used as it was."""
        n_rows = self.findings.n_rows
        for column in self._columns if n_rows >= _TELLING_ROWS else ():
            if not column.complete and column.name not in self.findings.has_values:
                self.findings.remark(column, f"is empty in all {n_rows:,} rows")
        self.findings.report(self._columns, self.source.tell)

    def _draft_all(self, columns: Sequence[Column], cells: pl.DataFrame) -> list[Draft]:
        by_name = dict(zip(cells.columns, cells.get_columns(), strict=True))
        # A typed table has its columns in UTC already.
        columns = [
            replace(c, utc_of="", bound="", zone="UTC") if c.utc_of and c.name in by_name else c
            for c in columns
        ]
        names = list(dict.fromkeys(column.utc_of or column.name for column in columns))
        header_of = dict(zip(names, match_names(names, list(by_name)), strict=True))
        pairs = ((column, by_name[header_of[column.utc_of or column.name]]) for column in columns)
        drafts = map_columns(lambda pair: self._draft(*pair), pairs, len(cells))
        return drafts if self._has_seen_all else self.observe(drafts)

    def _draft(self, column: Column, raw: pl.Series) -> Draft:
        cells = plain(raw)
        dtype = cells.dtype
        if column.kind in ("category", "text"):
            is_clock = column.notation == "clock" or dtype == pl.Duration
            return Draft(column, as_clock(cells) if is_clock else as_text(cells))
        if column.kind == "number" and (dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration)):
            return Draft(column, cells)
        if column.kind == "date" and dtype in (pl.Date, pl.Datetime):
            return Draft(column, cells)
        cells = as_text(cells)
        if column.whole and column.largest == 1:
            cells = cells.replace(_TRUTH_VALUES)
        return Draft(column, cells, self.parse(column, cells, self.spelling.given(column.kind)))

    def _look_ahead(self, ambiguous: list[Column]) -> None:
        """Spelling belongs to a whole column, so read all rows if those so far leave it open."""
        if all(map(self.spelling.shown, ambiguous)):
            return
        voters = [column for column in self._columns if column.kind in ("number", "date")]
        self.spelling = self.new_spelling()
        for cells in self.source.batches(quiet=True):
            self._draft_all(voters, cells)
        self._has_seen_all = True

    def _conform(self, draft: Draft) -> pl.Series:
        column, cells, _ = draft
        unread = NO_ROWS
        if column.kind == "category":
            values = self._levels(column, cells)
        elif column.kind == "text":
            values = tidy(cells)
            values = values if column.curly or values is cells else straighten(values)
            values = pad_codes(values, column.code_width)
        else:
            parsed = self.finish(column, cells, self.resolve(draft))
            values, unread = parsed.values, parsed.unread
            if len(unread) >= _TELLING_ROWS and self.source.is_file and not values.count():
                raise self._another_kind(column, cells, unread[0])
            if column.kind == "number":
                self._check_currency(column, parsed.signs)
                self.tell_of_new_percentages(column, parsed)
                if "%" in column.signs:
                    self._check_percentages(column, values, cells, parsed.signs)
                values = self._numbers(column, values, cells)
            elif not (column.zone or column.utc_of) and _are_all_utc(parsed.offsets):
                self.findings.remark(
                    column,
                    "has times in UTC. They are taken for the local clock, since training showed "
                    "no single time zone",
                )
        n_missing = values.null_count()
        if n_missing < len(values):
            self.findings.has_values.add(column.name)
        if column.complete and n_missing > len(unread):
            blank = values.is_null().scatter(unread, False)
            self.findings.count(column, "blank", blank.arg_true(), values)
        return values.rechunk()

    def _another_kind(self, column: Column, cells: pl.Series, row: int) -> ChangedKind:
        return ChangedKind(
            f"Column {column.name!r} held {column.kind}s in training, but has none here: row "
            f"{self.findings.n_rows + row + 1:,} is {str(cells[row])[:60]!r}. "
            "Spell it as in training."
        )

    def _check_currency(self, column: Column, signs: str) -> None:
        trained = [sign for sign in column.signs if sign in CURRENCIES]
        others = [sign for sign in signs if sign in CURRENCIES and sign not in trained]
        if trained and others:
            self.findings.remark(
                column,
                f"has amounts in {others[0]}, where training had {trained[0]}. "
                "They are not converted",
            )

    def _check_percentages(
        self, column: Column, values: pl.Series, cells: pl.Series, signs: str
    ) -> None:
        """Tell of bare numbers where training had percentages: 15 is not read as 15%."""
        bare = values.filter(~matches(cells, _PERCENT)) if "%" in signs else values
        # Frames and workbooks hold 15% as 0.15, so there only the size can show a lost sign.
        lost_its_signs = self.source.is_delimited and "%" not in signs
        if largest_size(bare) > (0 if lost_its_signs else 2 * column.largest):
            self.findings.remark(
                column,
                "had percentages in training, but has numbers without a % sign. "
                "They are read as they stand: write 15% or 0.15, not 15",
            )

    def _numbers(self, column: Column, values: pl.Series, cells: pl.Series) -> pl.Series:
        floats = values.cast(pl.Float64)
        self.findings.count(column, "far", column.is_far_out(floats.abs()).arg_true(), floats)
        return whole_numbers(values, cells) if column.whole else floats

    def _levels(self, column: Column, cells: pl.Series) -> pl.Series:
        spellings = distinct(cells)
        strange = [spelling for spelling in spellings if spelling not in column.level_set]
        if not strange:
            return cells
        level_of: dict[str, str | None] = {spelling: spelling for spelling in spellings}
        tidied = pad_codes(tidy(pl.Series(strange, dtype=pl.String)), column.code_width)
        for spelling, text in zip(strange, tidied.to_list(), strict=True):
            level_of[spelling] = text and column.level_of(text)
        unseen = [old for old, new in level_of.items() if new and new not in column.level_set]
        if unseen:
            self.findings.count(column, "unseen", cells.is_in(unseen).arg_true(), cells)
        return respell(cells, level_of)


def _are_all_utc(offsets: pl.Series | None) -> bool:
    return offsets is not None and offsets.count() >= _TELLING_ROWS and not offsets.ne(0).any()
