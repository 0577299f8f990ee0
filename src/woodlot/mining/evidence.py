"""What is shown about each feature: where it came from, some values, and what it gains."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from woodlot.display import format_value

_EXAMPLE_QUANTILES = (0.1, 0.5, 0.9)
_N_EXAMPLES = len(_EXAMPLE_QUANTILES)
_MAX_SHOWN_SOURCES = 5
_MAX_SHOWN_CHARACTERS = 80


@dataclass(frozen=True)
class MinedFeature:
    """A feature of the model's table, with the evidence for it.

    `examples` pairs the source columns' values, as text, with the feature's. `coverage` is the
    share of training rows that have a value. `gain` is the feature's part of the fall in a quick
    model's held-out loss, as a share of the loss without any feature, so gains add up.
    `mined` is False for a user's own feature.
    """

    name: str
    sources: tuple[str, ...]
    examples: list[tuple[str, Any]]
    coverage: float
    gain: float
    mined: bool = True

    def note(self) -> str:
        """Put the evidence in one line."""
        shown = "; ".join(f"{raw} -> {format_value(value)}" for raw, value in self.examples[:2])
        return f"Gain {self.gain:.1%}, covers {self.coverage:.0%} of rows. {shown}"


def describe(
    values: pl.Series, sources: tuple[str, ...], raw: pl.DataFrame, gain: float, mined: bool
) -> MinedFeature:
    """Gather the evidence for one column of the training table."""
    seen = values.head(2_000).to_frame("value").with_row_index("row").drop_nulls()
    distinct = seen.group_by("value", maintain_order=True).agg(pl.first("row"), n=pl.len())
    if values.dtype == pl.String or distinct.height <= _N_EXAMPLES:
        shown = distinct.sort("n", descending=True, maintain_order=True).head(_N_EXAMPLES)
    else:
        shown = distinct.sort("value")[[int(q * distinct.height) for q in _EXAMPLE_QUANTILES]]
    examples = [(_spelled(raw, sources, row), value) for value, row, _ in shown.iter_rows()]
    return MinedFeature(values.name, sources, examples, values.count() / len(values), gain, mined)


def _spelled(raw: pl.DataFrame, sources: tuple[str, ...], row: int) -> str:
    cells = [raw[name][row] for name in sources[:_MAX_SHOWN_SOURCES]]
    shown = ["(missing)" if cell is None else str(cell)[:_MAX_SHOWN_CHARACTERS] for cell in cells]
    return ", ".join(shown + ["..."] * (len(sources) > _MAX_SHOWN_SOURCES))
