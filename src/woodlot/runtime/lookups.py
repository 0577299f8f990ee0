"""Operations that find a row's values in a table that training left."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from woodlot.arrays import Floats, require_shapes
from woodlot.errors import counted, notify
from woodlot.runtime.formulas import Formula, spelled
from woodlot.runtime.ngrams import Terms, subwords_in, subwords_of, terms_in
from woodlot.runtime.operations import Operation, column_of, names_in
from woodlot.runtime.slots import Columns, NeedsBatch, Row, Slot
from woodlot.tables.keys import KeyIndex
from woodlot.tables.numbering import Codes

_MAX_SUBWORD_LENGTH = 16


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    """Exact keys to values. A missing key is a key like any other.

    `values` has a column for each slot that is written, a row for each of `keys`, and a last row
    for all other keys. With `tells`, those others get a notice.
    """

    by: tuple[Formula, ...]
    keys: pl.DataFrame
    values: pl.DataFrame
    tells: bool = False

    def sources(self) -> dict[str, list[str]]:
        return dict.fromkeys(self.values.columns, self.reads())

    def reads(self) -> list[str]:
        return names_in(*self.by)

    def on_columns(self, columns: Columns) -> Columns:
        given = [formula.column(columns) for formula in self.by]
        # Nothing tells the type of a column without values, and types differ in their hashes.
        alike = {
            name: one if one.count() else one.cast(dtype)
            for one, (name, dtype) in zip(given, self.keys.schema.items(), strict=True)
        }
        found = self._index.find(pl.DataFrame(alike))
        if self.tells and len(unseen := np.flatnonzero(found < 0)):
            notify(
                f"Column {spelled(self.by[0])!r} has {counted(len(unseen), 'row')} with a level "
                f"not seen in training, such as {given[0][int(unseen[0])]!r}."
            )
        return _gathered(self.values, found)

    def on_row(self, row: Row) -> Row:
        found = self._positions.get(tuple(formula.cell(row) for formula in self.by), -1)
        if self.tells and found < 0:
            raise NeedsBatch
        return self.values.row(found, named=True) if self.values.width else {}

    def table(self) -> pl.DataFrame:
        """Each key with its values. The last row, without a key, is for all other keys."""
        pairs = zip(map(spelled, self.by), self.keys, strict=True)
        keys = {f"key: {name}": column.alias("").extend_constant(None, 1) for name, column in pairs}
        return pl.DataFrame(keys | self.values.to_dict())

    def check_loaded(self) -> None:
        """Refuse tables that do not belong together."""
        n_keys = self.values.height - 1 if self.values.width else self.keys.height
        if self.keys.shape != (n_keys, len(self.by)) or not self.by:
            raise ValueError("a look-up's keys do not fit its values")

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @cached_property
    def _positions(self) -> dict[tuple[Any, ...], int]:
        return {key: position for position, key in enumerate(self.keys.rows())}


@dataclass(frozen=True, eq=False)
class AsOf(Operation):
    """The values of the last entry in a row's `group` that starts at or before its `position`.

    Entries are sorted by `groups`, then `starts`. `values` has a last row for rows that find none.
    """

    position: Formula
    starts: Floats
    values: pl.DataFrame
    group: Formula | None = None
    groups: Floats | None = None

    def sources(self) -> dict[str, list[str]]:
        return dict.fromkeys(
            self.values.columns, names_in(*filter(None, (self.position, self.group)))
        )

    def on_columns(self, columns: Columns) -> Columns:
        groups = 0.0 if self.group is None else self.group.column(columns).to_numpy()
        return _gathered(self.values, self._find(groups, self.position.column(columns).to_numpy()))

    def on_row(self, row: Row) -> Row:
        group = 0.0 if self.group is None else self.group.cell(row)
        found = self._find(*np.array([[group], [self.position.cell(row)]], np.float64))
        return self.values.row(int(found[0]), named=True)

    def table(self) -> pl.DataFrame:
        starts = {"group": self.groups, f"from: {spelled(self.position)}": self.starts}
        known = {name: one for name, one in starts.items() if one is not None}
        return pl.DataFrame(known | self.values.head(-1).to_dict())

    def check_loaded(self) -> None:
        """Refuse tables that do not belong together."""
        if self._entries.shape != (self.values.height - 1,):
            raise ValueError("an as-of look-up's starts do not fit its values")

    def _find(self, groups: Floats | float, positions: Floats) -> Codes:
        before = self._entries.searchsorted(_pairs(groups, positions), side="right") - 1
        is_found = (self._entry_groups[before] == groups) & ~np.isnan(positions)
        return np.where(is_found, before, -1)

    @cached_property
    def _entries(self) -> Any:
        return _pairs(0.0 if self.groups is None else self.groups, self.starts)

    @cached_property
    def _entry_groups(self) -> Floats:
        return np.append(self._entries.real, np.nan)


@dataclass(frozen=True, eq=False)
class TokenSum(Operation):
    """`bias` plus the `weights` of the distinct terms in the list that `split` makes of a row."""

    outputs: tuple[str, ...]
    split: Formula
    tokens: pl.Series
    weights: Floats
    """(tokens, outputs)"""
    bias: Floats
    pairs: bool = False
    """Whether each two words in a row are a term too."""
    subwords: int = 0
    """If not 0, a word that is no token weighs as much as its character n-grams of this length."""
    normalised: bool = False
    """Whether the sum is divided by the root of the number of characters in the terms."""

    def sources(self) -> dict[str, list[str]]:
        return dict.fromkeys(self.outputs, names_in(self.split))

    def on_columns(self, columns: Columns) -> Columns:
        terms, weights = self.weighed_terms(columns)
        norms = terms.norms() if self.normalised else 1.0
        return {
            name: pl.Series(np.bincount(terms.rows, own[terms.codes], terms.n_rows) / norms + bias)
            for name, own, bias in zip(self.outputs, weights.T, self.bias, strict=True)
        }

    def on_row(self, row: Row) -> Row:
        terms, known = terms_in(self.split.cell(row) or [], self.pairs), self._codes
        codes = [known[term] for term in terms if term in known]
        if self.subwords:
            parts = (subwords_in(term, self.subwords) for term in terms if term not in known)
            codes += [known[part] for part in chain.from_iterable(parts) if part in known]
        # Unlike `sum`, this adds in the order of a batch.
        total = self.weights[codes].cumsum(axis=0)[-1] if codes else 0.0
        norm = math.sqrt(sum(map(len, terms)) or 1) if self.normalised else 1.0
        return dict(zip(self.outputs, (total / norm + self.bias).tolist(), strict=True))

    def weighed_terms(self, columns: Columns) -> tuple[Terms, Floats]:
        """Return the rows' terms, and the weights of the distinct ones: (terms, outputs)."""
        terms = Terms.of(column_of(self.split, columns), self.pairs)
        weights = self.weights_of(terms.distinct)
        if self.subwords:
            unknown = np.flatnonzero(self._index.find(terms.distinct) < 0)
            owners, parts = subwords_of(terms.distinct[unknown], self.subwords)
            np.add.at(weights, unknown[owners], self.weights_of(parts))
        return terms, weights

    def weights_of(self, tokens: pl.Series) -> Floats:
        """Return the weights of `tokens`, with 0 for an unknown one."""
        codes, weights = self._index.find(tokens), np.zeros((len(tokens), len(self.outputs)))
        weights[codes >= 0] = self.weights[codes[codes >= 0]]
        return weights

    def table(self) -> pl.DataFrame:
        weights = dict(zip(self.outputs, self.weights.T, strict=True))
        return pl.DataFrame({"token": self.tokens} | weights)

    def check_loaded(self) -> None:
        """Refuse arrays that do not belong together."""
        if not 0 <= self.subwords <= _MAX_SUBWORD_LENGTH:
            raise ValueError("its subwords have no usable length")
        width = len(self.outputs)
        require_shapes(
            weights=(self.weights, (len(self.tokens), width)), bias=(self.bias, (width,))
        )

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.tokens)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {token: code for code, token in enumerate(self.tokens.to_list())}


def by_level(
    column: str, levels: Sequence[str | None], values: Mapping[str, Any], tells: bool = False
) -> Lookup:
    """Return the look-up of one column's levels. Each of `values` ends in that of other levels."""
    keys = pl.DataFrame({"0": pl.Series(levels, dtype=pl.String)})
    return Lookup((Slot(column, "level"),), keys, pl.DataFrame(values), tells)


def number_frame(names: list[str], values: Floats) -> pl.DataFrame:
    """Return a matrix as the `values` of a look-up, with null for NaN."""
    pairs = zip(names, values.T, strict=True)
    return pl.DataFrame({name: pl.Series(column, nan_to_null=True) for name, column in pairs})


def _gathered(values: pl.DataFrame, found: Codes) -> Columns:
    rows = pl.Series(np.where(found < 0, values.height - 1, found), dtype=pl.get_index_type())
    return {column.name: column[rows] for column in values}


def _pairs(first: Floats | float, second: Floats) -> Any:
    """NumPy orders complex numbers by their real parts, and then by their imaginary ones."""
    pairs = np.empty(len(second), np.complex128)
    pairs.real, pairs.imag = first, second
    return pairs
