"""What the formats whose columns come named and typed, Parquet and JSON, have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.limits import MAX_CELL_CHARACTERS, check_width, long_cell_error
from woodlot.tables.names import nameless


def checked_batches(batches: Iterator[pl.DataFrame], form: str) -> Iterator[pl.DataFrame]:
    """Yield the batches if they are within the limits."""
    with read_as(form):
        for cells in batches:
            check_width(cells.width)
            for column in cells if cells.estimated_size() > MAX_CELL_CHARACTERS else ():
                if column.dtype == pl.String and _has_long_cell(nameless(column)):
                    raise long_cell_error(f"Column {column.name!r}")
            yield cells


@contextmanager
def read_as(form: str) -> Iterator[None]:
    """Explain Polars' errors as the file not being `form`."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise WoodlotError(f"It cannot be read as {form} ({reason}). Export it again.") from error


def _has_long_cell(text: pl.Series) -> bool:
    # Bytes are at hand, while characters have to be counted.
    lengths = (text.str.len_bytes, text.str.len_chars)
    return all((length() > MAX_CELL_CHARACTERS).any() for length in lengths)
