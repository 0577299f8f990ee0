"""The operation that gives each row of a series what was known before it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, counted, notify
from woodlot.runtime.clock import Clock
from woodlot.runtime.events import table_needs
from woodlot.runtime.operations import Operation, needs, run
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slots import Columns, Slot, is_scratch, scratch
from woodlot.tables import ReadOptions, Schema, nameless
from woodlot.tables.numbering import Codes, number_rows

ACTUALS, KNOWN = "actuals", "known in advance"
"""The tables that the inner operations read: the history, and that with the given rows."""
PERIOD, CUTOFF = scratch("period"), scratch("first unknown period")
STEPS_AHEAD = "steps ahead"
OWN_LAST = scratch("periods since the last actual")
_SERIES = scratch("series")


@dataclass(frozen=True, eq=False)
class Past(Operation):
    """Runs `operations` on the history of each row's series, strictly before the row's cutoff.

    The cutoff is the row's own period, unless a backtest gives an earlier one as the slot `CUTOFF`.

    Attributes:
        keys: The columns that name a series.
        schema: Of the history: keys, time, target and the other columns that are looked back on.
        series: A row for each series: its keys, and the columns that never change within it.
        codes: For each of `rows`, its position in `series`.
        rows: The history, with the slot `PERIOD` in place of the keys and the time.
        outputs: Each feature with the column that it comes from.
        horizon: The most steps ahead that the model was trained and scored for.
        among: All the rows to forecast, where only some of them are given at a time.
    """

    clock: Clock
    keys: tuple[str, ...]
    target: str
    schema: Schema
    series: pl.DataFrame
    codes: Codes
    rows: pl.DataFrame
    operations: tuple[Operation, ...]
    outputs: dict[str, str]
    horizon: int
    among: pl.DataFrame | None = None

    def sources(self) -> dict[str, list[str]]:
        return {name: [source] for name, source in self.outputs.items()}

    def reads(self) -> list[str]:
        known = table_needs(self.operations).get(KNOWN, [])
        names = [*self.keys, *self.clock.columns, *known, *needs(self.operations)]
        return [name for name in dict.fromkeys(names) if not is_scratch(name)]

    def on_columns(self, columns: Columns) -> Columns:
        made = self.made(columns)
        self._watch(made)
        return {name: made[name] for name in self.outputs}

    def made(self, columns: Columns) -> Columns:
        """Return every slot that the inner operations write, and tell nothing."""
        columns, tables = self._placed(columns), self._tables
        if needed := table_needs(self.operations).get(KNOWN):
            rows = columns if self.among is None else self._placed(self.among.to_dict())
            given = pl.DataFrame({name: rows[name] for name in needed})
            known = _replaced(tables[ACTUALS], given, (*map(key_slot, self.keys), PERIOD))
            tables = Tables({ACTUALS: tables[ACTUALS], KNOWN: known})
        return run(self.operations, columns, tables)

    @property
    def history(self) -> pl.DataFrame:
        """`rows`, each with the columns of its series."""
        return pl.DataFrame(self.series[self.codes].to_dict() | self.rows.to_dict())

    def holding(self, history: pl.DataFrame, fixed: list[str]) -> Self:
        """Return the operation with another history. `fixed` are the columns of `series`."""
        codes = series_codes(history, self.keys)
        last = np.zeros(codes.max(initial=-1) + 1, np.intp)
        last[codes] = np.arange(len(codes))
        series = {name: history[name][last] for name in fixed} or {_SERIES: pl.Series(last)}
        rows = {one.name: one for one in history if one.name not in series}
        return replace(self, series=pl.DataFrame(series), codes=codes, rows=pl.DataFrame(rows))

    def extended(self, source: Any, options: ReadOptions | None = None) -> Self:
        """Add the rows of a file or frame, which replace those of the same series and period."""
        given = self.schema.conform(source, options).to_dict()
        periods = self._timed(given, "A row of the history")[PERIOD]
        given = {name: one for name, one in given.items() if name not in self.clock.columns}
        given[PERIOD] = periods
        newer = pl.DataFrame(given).filter(nameless(given[self.target]).is_not_null())
        if not newer.height:
            notify(f"The history has no value of {self.target!r}, so it changes nothing.")
        fixed = [name for name in self.series.columns if name != _SERIES]
        # A series keeps its fixed columns, and a new one has none.
        places = series_codes(_stacked(self.series, newer), self.keys)
        places = places[self.series.height :].clip(max=self.series.height)
        kept = {name: self.series[name].extend_constant(None, 1)[places] for name in fixed}
        newer = pl.DataFrame(kept | newer.to_dict())
        return self.holding(_replaced(self.history, newer, (*self.keys, PERIOD)), fixed)

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"feature": list(self.outputs), "from": list(self.outputs.values())})

    def check_loaded(self) -> None:
        """Refuse a history whose parts do not belong together."""
        held = {*map(key_slot, self.keys), *self.rows.columns}
        is_sound = (
            self.codes.shape == (self.rows.height,)
            and ((self.codes >= 0) & (self.codes < self.series.height)).all()
            and set(self.keys) <= set(self.series.columns)
            and all(held.issuperset(names) for names in table_needs(self.operations).values())
        )
        if not is_sound:
            raise ValueError("its history is damaged")

    @cached_property
    def _tables(self) -> Tables:
        keys = {key_slot(name): self._key_codes(name)[self.codes] for name in self.keys}
        return Tables({ACTUALS: pl.DataFrame(keys | self.rows.to_dict())})

    def _placed(self, columns: Columns) -> Columns:
        columns = columns | self._timed(columns, "A row to forecast")
        periods = columns[PERIOD]
        # A new series must get the same code in `among` as in `columns`.
        others = [] if self.among is None else [self.among]
        keys = {
            key_slot(name): self._key_codes(
                name, *(one[name] for one in others), columns[name]
            ).tail(len(periods))
            for name in self.keys
        }
        return {CUTOFF: periods} | columns | keys

    def _key_codes(self, name: str, *given: pl.Series) -> pl.Series:
        """Number a key's values in `series` and then in `given`. Missing is a value too."""
        levels = [Slot(name, "level").column({name: one}) for one in (self.series[name], *given)]
        return pl.Series(number_rows(pl.concat(levels))[1])

    def _timed(self, columns: Columns, what: str) -> Columns:
        timed = {self.clock.column: self.clock.read(columns)}
        periods = self.clock.period.column(timed)
        if periods.has_nulls():
            row, names = periods.is_null().arg_true()[0] + 1, map(repr, self.clock.columns)
            raise WoodlotError(
                f"{what} needs a time in {' and '.join(names)}, and row {row} has none."
            )
        return timed | {PERIOD: periods}

    def _watch(self, made: Columns) -> None:
        ahead, is_new = made[STEPS_AHEAD].to_numpy(), made[OWN_LAST].is_null().to_numpy()
        if n_far := int(np.count_nonzero(ahead > self.horizon)):
            notify(
                f"The model was trained and scored up to {self.clock.spell(self.horizon)} after a "
                f"series' last actual, and forecasts {counted(n_far, 'row')} further ahead, up to "
                f"{self.clock.spell(int(np.nanmax(ahead)))}. Give newer actuals with history= "
                "(--history), or fit with a longer horizon."
            )
        if n_new := int(is_new.sum()):
            notify(
                f"The model holds no earlier actual of the series in {counted(n_new, 'row')}, and "
                "starts from the mean of other series there."
            )


def key_slot(name: str) -> str:
    """Name the slot in which the inner operations find a key's codes."""
    return scratch(f"key {name}")


def _stacked(older: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([older, newer], how="diagonal_relaxed")


def _replaced(older: pl.DataFrame, newer: pl.DataFrame, by: tuple[str, ...]) -> pl.DataFrame:
    """Return the newer rows, after those older ones that none of them equals in `by`."""
    both = _stacked(older, newer)
    cells = series_codes(both, by)
    is_replaced = np.isin(cells, cells[older.height :])
    is_replaced[older.height :] = False
    return both.filter(~is_replaced)


def series_codes(table: pl.DataFrame, keys: tuple[str, ...]) -> Codes:
    """Number the rows' combinations of `keys`, in order of first appearance."""
    if not keys:
        return np.zeros(table.height, np.intp)
    return number_rows(pl.DataFrame({str(at): table[name] for at, name in enumerate(keys)}))[1]
