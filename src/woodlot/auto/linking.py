"""Giving a fit its related tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from woodlot.audit.checks import Audit
from woodlot.data.dataset import Dataset
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.features.recipe import Recipe
from woodlot.related.linked import Related
from woodlot.related.links import Link
from woodlot.related.reading import read_related
from woodlot.related.table import Table
from woodlot.tables import ReadOptions, Schema, nameless
from woodlot.tables.collection import NamedTable


def link_tables(
    main: Table,
    times: pl.Series | None,
    related: Any,
    links: Any,
    recipe: Any,
    options: ReadOptions | None,
    own_sources: Sequence[Any],
) -> Related | None:
    """Link `related` to the main table by `links`, or else by a recipe's, or else by inference."""
    if related is None or (isinstance(related, list | tuple | dict) and not related):
        if links:
            raise WoodlotError(
                "There are links, but no tables. Give those in related= (--related)."
            )
        return None
    if not links and recipe is not None:
        links = (recipe if isinstance(recipe, Recipe) else Recipe.read(recipe)).links
    links = [links] if isinstance(links, Link) else list(links or ())
    linked = read_related(
        main, _time_column(main, times, options), related, links, options, own_sources
    )
    for route in linked.routes.values():
        if route.is_loose or route.link not in links:
            notify(linked.sentence(route))
    return linked


def linked_dataset(
    dataset: Dataset, cells: NamedTable, *given: Any, aside: Table | None = None
) -> Dataset:
    """Like `link_tables`. `aside` has columns that are no features, but may be keys."""
    schema, rows = dataset.schema, dataset.table
    if aside is not None:
        schema = Schema((*schema, *aside.schema))
        rows = pl.DataFrame(rows.to_dict() | aside.rows.to_dict())
    related = link_tables(Table("", schema, rows, cells, kept=dataset.kept), dataset.times, *given)
    return replace(dataset, related=related, times=times_to_split_by(dataset.times, related))


def times_to_split_by(times: pl.Series | None, related: Related | None) -> pl.Series | None:
    """One cutoff for all rows hides the later events, but gives the folds no order."""
    return None if related and times is not None and times.n_unique() == 1 else times


def tell_of_use(related: Related, sources: Mapping[str, Sequence[str]], audit: Audit) -> None:
    """Tell if the features with these sources read no related table, or a column that leaks."""
    used = set(related.labels).intersection(name for own in sources.values() for name in own)
    if not used:
        notify("The model uses no related table, since the search was off or found no use for one.")
    for leak in audit.excluded:
        if leak.column in used:
            notify(f"The recipe reads {leak.column!r}, which is left out. {leak.reason}")


def _time_column(main: Table, times: pl.Series | None, options: ReadOptions | None) -> str | None:
    """Find the column that holds the rows' times, since new rows must bring theirs."""
    if times is None:
        return None
    # Numbers are read as dates or not by their column's name.
    with no_notices():
        _, typed = Schema.settle(pl.DataFrame({"time": times, "plain": times}), options)
    for column in sorted(main.rows, key=lambda column: column.name != times.name):
        if column.dtype != pl.String and any(map(nameless(column).equals, typed)):
            return column.name
    raise WoodlotError(
        "With related tables, the times must be a column of dates or numbers in the main table, "
        "because a prediction needs them too."
    )
