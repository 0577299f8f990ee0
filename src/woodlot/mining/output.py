"""The forms in which the miner hands its table to someone else's model."""

from typing import Any, Literal

import polars as pl

from woodlot.errors import no_notices
from woodlot.features.base import require_choice
from woodlot.models.dense import DenseEncoder
from woodlot.models.matrix import MatrixEncoder

EncodeChoice = Literal["ordinal", "one-hot"]
Encoder = MatrixEncoder | DenseEncoder


def fit_encoder(table: pl.DataFrame, encoding: EncodeChoice) -> Encoder:
    """Learn to turn `table` into plain numbers."""
    require_choice("encode", encoding, ("ordinal", "one-hot"))
    return (MatrixEncoder() if encoding == "ordinal" else DenseEncoder()).fit(table)


def encoded_names(encoder: Encoder) -> list[str]:
    """Name the encoder's outputs."""
    return encoder.names() if isinstance(encoder, DenseEncoder) else list(encoder.names_)


def encoded(table: pl.DataFrame, encoder: Encoder) -> pl.DataFrame:
    """Return `table` as floats."""
    with no_notices():  # The schema has told of unseen levels, in the user's own names.
        matrix = encoder.transform(table)
    return pl.DataFrame(matrix, encoded_names(encoder), orient="row", nan_to_null=True)


def as_pandas(table: pl.DataFrame, original: Any) -> Any:
    """Convert without pyarrow, with text as categories, on the index of a pandas `original`."""
    import pandas as pd

    columns = {
        column.name: pd.Categorical(column.to_list())
        if column.dtype == pl.String
        else column.to_numpy()
        for column in table
    }
    return pd.DataFrame(columns, original.index if isinstance(original, pd.DataFrame) else None)
