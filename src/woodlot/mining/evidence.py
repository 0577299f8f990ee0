"""What is shown about each feature: where it came from, some values, and what it gains."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from woodlot.data.privacy import (
    MASK,
    MIN_ROWS,
    RARE,
    generalised,
    in_common_rows,
    is_common,
    masked,
)
from woodlot.display import format_label, format_value
from woodlot.features.recipe import Recipe
from woodlot.results import Listing

_EXAMPLE_QUANTILES = (0.1, 0.5, 0.9)
_N_EXAMPLES = len(_EXAMPLE_QUANTILES)
_SEEN_ROWS = 2_000
_MAX_SHOWN_SOURCES = 5
_MAX_SHOWN_CHARACTERS = 80


@dataclass(frozen=True)
class MinedFeature:
    """A feature of the model's table, with the evidence for it.

    `examples` pairs the source columns' values, as text, with the feature's; what fewer than
    five rows hold is masked or rounded. `coverage` is the share of training rows that have a
    value. `gain` is the feature's part of the fall in a quick model's held-out loss, as a share of
    the loss without any feature, so gains add up. `mined` is False for a user's own feature.
    """

    name: str
    sources: tuple[str, ...]
    examples: list[tuple[str, Any]]
    coverage: float
    gain: float
    mined: bool = True

    def as_row(self) -> dict[str, Any]:
        """Return the feature's line in a table."""
        sources = ", ".join(self.sources)
        return {"feature": self.name, "from": sources, "covers": self.coverage, "gain": self.gain}

    def note(self) -> str:
        """Put the evidence in one line."""
        shown = "; ".join(f"{raw} -> {format_value(value)}" for raw, value in self.examples[:2])
        return f"Gain {self.gain:.1%}, covers {self.coverage:.0%} of rows. {shown}"


def describe_recipe(
    recipe: Recipe, raw: pl.DataFrame, table: pl.DataFrame, gains: dict[str, float]
) -> tuple[Listing[MinedFeature], dict[str, str]]:
    """Return a fitted recipe's features, the largest gain first, and a note for each named step."""
    found: dict[str, MinedFeature] = {}
    notes = {}
    for step in recipe.steps_:
        name = getattr(step, "name", None)
        is_mined = name in recipe.mined
        made = [
            _describe(table[column], recipe.sources_[column], raw, gains.get(column, 0.0), is_mined)
            for column in step.outputs()
            # A step that rewrites a feature, as an imputer does, makes no second one.
            if column in recipe.sources_ and column not in found
        ]
        found |= {feature.name: feature for feature in made}
        if made and name:
            notes[name] = max(made, key=lambda feature: feature.gain).note()
    return Listing(sorted(found.values(), key=lambda feature: -feature.gain)), notes


def _describe(
    values: pl.Series, sources: list[str], raw: pl.DataFrame, gain: float, mined: bool
) -> MinedFeature:
    seen = values.head(_SEEN_ROWS)
    cells = [raw[name].head(_SEEN_ROWS) for name in sources[:_MAX_SHOWN_SOURCES] if name in raw]
    examples = []
    for row in _example_rows(seen, cells):
        value = seen[row]
        if not is_common(value, seen):
            [value] = [RARE] if seen.dtype == pl.String else generalised([value], seen)
        shown = [_spelled(column, row, values.name, value) for column in cells]
        if shown and len(sources) > len(cells):
            shown.append("...")
        examples.append((", ".join(shown) if shown else "a row", value))
    coverage = values.count() / len(values)
    return MinedFeature(values.name, tuple(sources), examples, coverage, gain, mined)


def _example_rows(values: pl.Series, cells: list[pl.Series]) -> list[int]:
    """Pick common levels or a spread of numbers, each in the row that needs the least masking."""
    n_shown = sum(in_common_rows(column).to_numpy() for column in cells)
    seen = values.to_frame("value").with_row_index("row").with_columns(n_shown=n_shown).drop_nulls()
    first = pl.col("row").get(pl.col("n_shown").arg_max())
    distinct = seen.group_by("value", maintain_order=True).agg(first, pl.max("n_shown"), n=pl.len())
    for preference in (pl.col("n") >= MIN_ROWS, pl.col("n_shown") == pl.max("n_shown")):
        if (kept := distinct.filter(preference)).height >= _N_EXAMPLES:
            distinct = kept
    if values.dtype == pl.String or distinct.height <= _N_EXAMPLES:
        shown = distinct.sort("n", descending=True, maintain_order=True).head(_N_EXAMPLES)
    else:
        shown = distinct.sort("value")[[int(q * distinct.height) for q in _EXAMPLE_QUANTILES]]
    return shown["row"].to_list()


def _spelled(column: pl.Series, row: int, feature: str, value: Any) -> str:
    """Write a source's cell. Of one that few rows hold, keep only the part that was mined."""
    cell = column[row]
    if is_common(cell, column):
        text = "(missing)" if cell is None else str(cell)
    elif column.dtype.is_numeric():
        [rounded] = generalised([cell], column)
        is_near = rounded != RARE and math.isclose(rounded, cell, rel_tol=0.1)
        text = f"≈{format_label(rounded)}" if is_near else MASK
    elif isinstance(value, str):
        text = masked(str(cell), part=value, words=feature)
    else:
        number = format_value(value).replace(",", "")
        text = masked(str(cell), words=f"{feature} {number} {number.zfill(2)}")
    return text[:_MAX_SHOWN_CHARACTERS]
