"""Each row's main reasons, in plain words."""

import numpy as np
import polars as pl

from woodlot.parallel import map_threads, one_blas_thread
from woodlot.runtime.explanation import Explanation, explain
from woodlot.runtime.layers import Method
from woodlot.runtime.program import MAIN_TABLE, Program
from woodlot.runtime.slots import Columns
from woodlot.tables import nameless
from woodlot.tables.parse.cells import as_text

# Up to this many rows get exact Shapley values from trees; more follow their own paths.
EXACT_ROWS = 1_000
# A block's contributions, by row, feature and class, take at most about 25 MB.
_BLOCK_CELLS = 1_000_000
_MAX_CHARACTERS = 60


def reason_columns(
    program: Program,
    table: pl.DataFrame,
    slots: Columns,
    count: int,
    is_long: bool,
    n_jobs: int | None,
) -> list[pl.Series]:
    """Return `reason_1` and so on: `tenure is 2, which raises it by 0.18`.

    `slots` are what the program's operations made of the typed `table`.
    """
    method: Method = "path" if is_long else "auto"
    n_outputs = 1 if program.classes is None else len(program.classes)
    step = max(_BLOCK_CELLS // (max(len(program.encoding.names), 32) * n_outputs), 1)
    starts = range(0, table.height or 1, step)

    def of_block(start: int) -> pl.DataFrame:
        own = {name: column.slice(start, step) for name, column in slots.items()}
        n_threads = n_jobs if len(starts) == 1 else 1
        return _worded(
            explain(program, table.slice(start, step), None, n_threads, method, own), count
        )

    with one_blas_thread():
        return pl.concat(map_threads(of_block, starts, n_jobs)).get_columns()


def _facts(column: pl.Series, words: list[list[str]] | None, is_related: bool) -> pl.Series:
    """Say what each row holds: its value or, of free text, the words that drove its score."""
    if is_related:
        return f"{column.name} gives " + nameless(column)
    values = as_text(nameless(column)).str.head(_MAX_CHARACTERS).fill_null("missing")
    facts = f"{column.name} is " + values
    if words is None:
        return facts
    named = [f"{column.name} has {', '.join(map(repr, own))}" if own else None for own in words]
    return pl.Series(named, dtype=pl.String).fill_null(facts)


def _worded(explanation: Explanation, count: int) -> pl.DataFrame:
    sizes, n_rows = explanation.contributions, len(explanation)
    facts = pl.concat(
        _facts(one, explanation.words.get(one.name), table != MAIN_TABLE)
        for one, table in zip(explanation.values, explanation.tables, strict=True)
    )
    order = np.argsort(-np.abs(sizes), axis=1, kind="stable")
    what = "the probability" if explanation.is_probability else "the prediction"
    reasons = {}
    for rank, chosen in enumerate(order.T[:count], start=1):
        rows = pl.DataFrame(
            {
                "fact": facts[chosen * n_rows + np.arange(n_rows)],
                "size": sizes[np.arange(n_rows), chosen],
            }
        )
        size = pl.col("size")
        verb = pl.when(size > 0).then(pl.lit("raises")).otherwise(pl.lit("lowers"))
        amount = size.abs().round_sig_figs(2).cast(pl.String).str.strip_suffix(".0")
        text = pl.format(f"{{}}, which {{}} {what} by {{}}", "fact", verb, amount)
        reasons[f"reason_{rank}"] = rows.select(pl.when(size != 0).then(text)).to_series()
    return pl.DataFrame(reasons)
