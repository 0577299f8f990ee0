"""Reading the related tables that a model is given at prediction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from woodlot.errors import WoodlotError, suggestion
from woodlot.runtime.long_tables import PartitionedTable, long_partitions
from woodlot.runtime.related_tables import Tables
from woodlot.tables import ReadOptions, Schema
from woodlot.tables.collection import NamedTable, named_tables
from woodlot.tables.names import MissingColumn, match_names


def conform_tables(
    schemas: Mapping[str, Schema], related: Any, options: ReadOptions | None = None
) -> Tables:
    """Read the tables and columns of `schemas` as in training, and no others."""
    if isinstance(related, Tables):
        return related
    given = named_tables(related, options)
    try:
        names = match_names(list(schemas), list(given))
    except MissingColumn as error:
        name = error.names[0]
        advice = suggestion(name, given) or f" It has: {', '.join(given) or 'no table'}."
        raise WoodlotError(
            f"The model reads the related table {name!r}, which related= (--related) lacks."
            f"{advice} To name a file's table, write {name}=FILE."
        ) from None
    pairs = zip(schemas.items(), names, strict=True)
    return Tables({name: _conformed(name, given[own], schema) for (name, schema), own in pairs})


def _conformed(name: str, table: NamedTable, schema: Schema) -> Any:
    with naming_table(name):
        if partitions := long_partitions(table.source):
            return PartitionedTable(*partitions, schema, table.options)
        return schema.conform(table.source, table.options)


@contextmanager
def naming_table(name: str) -> Iterator[None]:
    """Say which table an error is about."""
    try:
        yield
    except WoodlotError as error:
        raise WoodlotError(f"Related table {name!r}: {error}") from None
